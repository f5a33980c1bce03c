//! Conversions between scalars, with the meaning of Rust's `as`.

use half::bf16;

use super::scalar::{Number, Primitive};
use super::{Val, fold, select, wide};
use crate::kind::Family;
use crate::record::{Class, compute};

impl<T: Primitive> Val<T> {
    /// `self as U`. Casts to the 16-bit floats round to `f32` first.
    #[track_caller]
    #[inline(never)]
    pub fn cast<U: Number>(self) -> Val<U> {
        fold!(|value| U::narrow(T::widen(value)), self);
        let (from, to) = (T::KIND, U::KIND);
        match (from.is_float(), to.is_float()) {
            _ if from == to => self.retype(),
            _ if from.family == Family::Bool => {
                select(self.retype(), Val::new(1u8).cast::<U>(), Val::new(0u8).cast::<U>())
            }
            _ if from.is_half() => self.half_to_f32().cast(),
            _ if to.is_half() => self.cast::<f32>().rounded_to_half(),
            (false, false) => self.resized(),
            (false, true) if Self::IS_WIDE => wide::to_float(self),
            (true, false) => self.truncated(),
            (true, true) if to.bits == 64 => Val::compute("cvt.f64.f32", [self.word()]),
            (_, true) => Val::compute(format!("cvt.rn.{}.{}", to.suffix(), from.suffix()), [self.word()]),
        }
    }

    /// Integer to integer.
    #[track_caller]
    fn resized<U: Number>(self) -> Val<U> {
        let (from, to) = (T::KIND, U::KIND);
        match (from.bits, to.bits) {
            (128, 128) | (64, 64) => self.retype(),
            (128, _) => wide::halves(self).0.cast(),
            (_, 128) if from.is_signed() => wide::join(self.cast(), (self.cast::<i64>() >> 63u32).retype()),
            (_, 128) => wide::join(self.cast(), Val::new(0)),
            (64, _) => Val::compute("cvt.u32.u64", [self.word()]).wrapped(),
            (_, 64) if from.is_signed() => Val::compute("cvt.s64.s32", [self.word()]),
            (_, 64) => Val::compute("cvt.u64.u32", [self.word()]),
            _ if from.bits < to.bits && (to.is_signed() || !from.is_signed()) => self.retype(),
            _ => self.retype::<U>().wrapped(),
        }
    }

    /// `f32` or `f64` to integer. The instruction saturates, but what it makes of NaN varies.
    #[track_caller]
    fn truncated<U: Number>(self) -> Val<U> {
        let (from, to) = (T::KIND, U::KIND);
        let value = if Val::<U>::IS_WIDE {
            wide::from_float(self.cast())
        } else {
            let value =
                Val::<U>::compute(format!("cvt.rzi.{}.{}", to.suffix(), from.suffix()), [self.word()]);
            match (to.bits, to.is_signed()) {
                (32.., _) => value,
                (bits, true) => {
                    value.retype::<i32>().max(-1 << (bits - 1)).min((1 << (bits - 1)) - 1).retype()
                }
                (bits, false) => value.retype::<u32>().min((1 << bits) - 1).retype(),
            }
        };
        select(self.eq(self), value, U::default())
    }

    #[track_caller]
    fn half_to_f32(self) -> Val<f32> {
        if T::KIND.family == Family::BrainFloat {
            return (self.retype::<u32>() << 16u32).retype();
        }
        Val::compute("cvt.f32.f16", [compute("cvt.u16.u32", Class::Bits16, [self.word()])])
    }
}

impl Val<f32> {
    #[track_caller]
    fn rounded_to_half<U: Number>(self) -> Val<U> {
        if U::KIND != bf16::KIND {
            return Val::compute("cvt.u32.u16", [compute("cvt.rn.f16.f32", Class::Bits16, [self.word()])]);
        }
        // Compute capability 7.5 has no instruction for this.
        let bits = self.to_bits();
        let top = bits >> 16u32;
        let nearest_even = (bits + 0x7fff + (top & 1)) >> 16u32;
        select(self.is_nan(), top | 0x40, nearest_even).retype()
    }
}
