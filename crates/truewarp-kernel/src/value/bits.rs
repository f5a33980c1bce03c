//! Logic, shifts and bit counts.

use super::host::IntegerMath;
use super::scalar::{Integer, Primitive};
use super::{IntoVal, Val, fold, select, wide, word32};

impl<T: Primitive> Val<T> {
    /// `and`, `or` or `xor` of the bits.
    #[track_caller]
    #[inline(never)]
    pub(super) fn logic(self, name: &'static str, other: Val<T>) -> Val<T> {
        let on_constants = |a: T, b: T| {
            let (a, b) = (T::to_raw(a), T::to_raw(b));
            T::from_raw(match name {
                "and" => a & b,
                "or" => a | b,
                _ => a ^ b,
            })
        };
        fold!(on_constants, self, other);
        if self.as_constant().is_some() {
            return other.logic(name, self);
        }
        match (name, other.is(0), other.is(u128::MAX)) {
            ("and", true, _) | ("or", _, true) => other,
            ("and", _, true) | (_, true, _) => self,
            ("xor", _, true) => self.complement(),
            _ if Self::IS_WIDE => {
                let ((low, high), (other_low, other_high)) = (wide::halves(self), wide::halves(other));
                wide::join(low.logic(name, other_low), high.logic(name, other_high))
            }
            _ => Val::compute(format!("{name}.{}", T::KIND.class().suffix()), [self.word(), other.word()]),
        }
    }

    #[track_caller]
    #[inline(never)]
    pub(super) fn complement(self) -> Val<T> {
        fold!(|a| T::from_raw(!T::to_raw(a)), self);
        match T::KIND.class().suffix() {
            _ if Self::IS_WIDE => {
                let (low, high) = wide::halves(self);
                wide::join(!low, !high)
            }
            "b32" if T::KIND.bits < 32 => {
                Val::compute("xor.b32", [self.word(), Self::from_raw(u128::MAX).word()])
            }
            suffix => Val::compute(format!("not.{suffix}"), [self.word()]),
        }
    }
}

impl<T: Integer> Val<T> {
    const BITS: u32 = T::KIND.bits;

    /// `self << amount`, with the amount taken modulo the width.
    #[track_caller]
    #[inline(never)]
    pub fn wrapping_shl(self, amount: impl IntoVal<u32>) -> Val<T> {
        let amount = amount.lift() & (Self::BITS - 1);
        fold!(IntegerMath::wrapping_shl, self, amount);
        match T::KIND.class().suffix() {
            _ if amount.is(0) => self,
            _ if Self::IS_WIDE => wide::shift_left(self, amount),
            suffix => Val::compute(format!("shl.{suffix}"), [self.word(), amount.word()]).wrapped(),
        }
    }

    /// `self >> amount`, with the amount taken modulo the width.
    #[track_caller]
    #[inline(never)]
    pub fn wrapping_shr(self, amount: impl IntoVal<u32>) -> Val<T> {
        let amount = amount.lift() & (Self::BITS - 1);
        fold!(IntegerMath::wrapping_shr, self, amount);
        match T::KIND.suffix() {
            _ if amount.is(0) => self,
            _ if Self::IS_WIDE => wide::shift_right(self, amount),
            suffix => Val::compute(format!("shr.{suffix}"), [self.word(), amount.word()]),
        }
    }

    /// Rotates the bits towards the top.
    #[track_caller]
    pub fn rotate_left(self, amount: impl IntoVal<u32>) -> Val<T> {
        let amount = amount.lift();
        fold!(IntegerMath::rotate_left, self, amount);
        if Self::BITS == 32 {
            return Val::compute("shf.l.wrap.b32", [self.word(), self.word(), amount.word()]);
        }
        // Two funnel shifts, where the general form takes six instructions. Hashes are full of these.
        if let (64, Some(bits)) = (Self::BITS, amount.as_constant()) {
            let (low, high) = self.retype::<u64>().split();
            let (low, high) = if bits & 32 == 0 { (low, high) } else { (high, low) };
            let funnel = |from: Val<u32>, into: Val<u32>| {
                Val::compute("shf.l.wrap.b32", [from.word(), into.word(), amount.word()])
            };
            return Val::join(funnel(high, low), funnel(low, high)).retype();
        }
        let back = amount.wrapping_neg();
        let wrapped_around: Val<T> = match Self::BITS {
            128 => (self.retype::<u128>() >> back).retype(),
            64 => (self.retype::<u64>() >> back).retype(),
            _ => (self.zero_extended() >> (back & (Self::BITS - 1))).cast(),
        };
        (self << amount) | wrapped_around
    }

    /// Rotates the bits towards the bottom.
    #[track_caller]
    pub fn rotate_right(self, amount: impl IntoVal<u32>) -> Val<T> {
        self.rotate_left(amount.lift().wrapping_neg())
    }

    /// The number of set bits.
    #[track_caller]
    pub fn count_ones(self) -> Val<u32> {
        fold!(IntegerMath::count_ones, self);
        match Self::BITS {
            128 => wide::halves(self).0.count_ones() + wide::halves(self).1.count_ones(),
            64 => Val::compute("popc.b64", [self.word()]),
            _ => Val::compute("popc.b32", [self.zero_extended().word()]),
        }
    }

    /// The number of clear bits above the highest set one.
    #[track_caller]
    pub fn leading_zeros(self) -> Val<u32> {
        fold!(IntegerMath::leading_zeros, self);
        match Self::BITS {
            128 => {
                let (low, high) = wide::halves(self);
                select(high.eq(0), low.leading_zeros() + 64, high.leading_zeros())
            }
            64 => Val::compute("clz.b64", [self.word()]),
            bits => Val::<u32>::compute("clz.b32", [self.zero_extended().word()]) - (32 - bits),
        }
    }

    /// The number of clear bits below the lowest set one.
    #[track_caller]
    pub fn trailing_zeros(self) -> Val<u32> {
        self.reverse_bits().leading_zeros()
    }

    /// The bits in reverse order.
    #[track_caller]
    pub fn reverse_bits(self) -> Val<T> {
        fold!(IntegerMath::reverse_bits, self);
        match Self::BITS {
            128 => wide::join(wide::halves(self).1.reverse_bits(), wide::halves(self).0.reverse_bits()),
            64 => Val::compute("brev.b64", [self.word()]),
            bits => Val::from_top_of(Val::compute("brev.b32", [self.word()]), bits),
        }
    }

    /// The bytes in reverse order.
    #[track_caller]
    pub fn swap_bytes(self) -> Val<T> {
        fold!(IntegerMath::swap_bytes, self);
        match Self::BITS {
            128 => wide::join(wide::halves(self).1.swap_bytes(), wide::halves(self).0.swap_bytes()),
            64 => {
                let (low, high) = self.retype::<u64>().split();
                Val::join(high.swap_bytes(), low.swap_bytes()).retype()
            }
            bits => {
                Val::from_top_of(Val::compute("prmt.b32", [self.word(), word32(0), word32(0x0123)]), bits)
            }
        }
    }

    /// The bits of a value of up to 32 bits, with nothing above them.
    #[track_caller]
    fn zero_extended(self) -> Val<u32> {
        self.retype::<u32>() & if T::KIND.is_signed() { u32::MAX >> (32 - Self::BITS) } else { u32::MAX }
    }

    #[track_caller]
    fn from_top_of(word: Val<u32>, bits: u32) -> Val<T> {
        (word >> (32 - bits)).cast()
    }
}

impl Val<u32> {
    /// The index of the highest set bit, or all ones if there is none. One instruction.
    #[track_caller]
    pub fn highest_bit(self) -> Val<u32> {
        Val::compute("bfind.u32", [self.word()])
    }

    /// The upper half of the 64-bit product. One instruction.
    #[track_caller]
    pub fn high_product(self, other: impl IntoVal<u32>) -> Val<u32> {
        Val::compute("mul.hi.u32", [self.word(), other.lift().word()])
    }

    /// Byte `index`, counted from the lowest, for an index below 4. One instruction.
    #[track_caller]
    pub fn byte(self, index: impl IntoVal<u32>) -> Val<u32> {
        self.permute_bytes(0, index.lift() | 0x4440)
    }

    /// Picks four of the eight bytes of `self` (0 to 3) and `high` (4 to 7), one for each hexadecimal
    /// digit of `selector`.
    #[track_caller]
    pub fn permute_bytes(self, high: impl IntoVal<u32>, selector: impl IntoVal<u32>) -> Val<u32> {
        Val::compute("prmt.b32", [self.word(), high.lift().word(), selector.lift().word()])
    }
}

impl Val<u64> {
    /// The low and the high half.
    #[track_caller]
    pub fn split(self) -> (Val<u32>, Val<u32>) {
        (self.cast(), (self >> 32u32).cast())
    }

    /// The value with these halves.
    #[track_caller]
    pub fn join(low: Val<u32>, high: Val<u32>) -> Val<u64> {
        fold!(|low, high| u64::from(high) << 32 | u64::from(low), low, high);
        let halves = crate::record::Operand::Vector(vec![low.word(), high.word()]);
        Val::from_word(crate::record::compute("mov.b64", u64::KIND.class(), [halves]))
    }
}
