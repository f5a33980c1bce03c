//! Arithmetic that integers and floats share, and the rest of the integers'.

use super::functions::traced_remainder;
use super::host::Arithmetic;
use super::scalar::{Integer, Number};
use super::{IntoVal, Val, fold, select, wide, word32};
use crate::kind::Family;
use crate::record::{self, Word};

impl<T: Number> Val<T> {
    /// `self + other`.
    #[track_caller]
    #[inline(never)]
    pub fn wrapping_add(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::add, self, other);
        match T::KIND.bits {
            _ if T::KIND.is_float() => Self::float_operation("add.rn", [self, other]),
            128 => wide::add(self.retype(), other.retype()).retype(),
            32 | 64 => self.sum("add", other, u64::wrapping_add),
            _ => self.integer_operation("add", other).wrapped(),
        }
    }

    /// `self - other`.
    #[track_caller]
    #[inline(never)]
    pub fn wrapping_sub(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::sub, self, other);
        match T::KIND.bits {
            _ if T::KIND.is_float() => Self::float_operation("sub.rn", [self, other]),
            128 => wide::sub(self.retype(), other.retype()).retype(),
            32 | 64 => self.sum("sub", other, u64::wrapping_sub),
            _ => self.integer_operation("sub", other).wrapped(),
        }
    }

    /// `self * other`.
    #[track_caller]
    #[inline(never)]
    pub fn wrapping_mul(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::mul, self, other);
        match T::KIND.bits {
            _ if T::KIND.is_float() => Self::float_operation("mul.rn", [self, other]),
            _ if other.is(1) => self,
            128 => wide::mul(self.retype(), other.retype()).retype(),
            _ => self.integer_operation("mul.lo", other).wrapped(),
        }
    }

    /// `self / other`.
    #[track_caller]
    pub fn wrapping_div(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::div, self, other);
        if T::KIND.is_float() {
            return Self::float_operation("div.rn", [self, other]);
        }
        self.divide(other).0
    }

    /// `self % other`.
    #[track_caller]
    pub fn wrapping_rem(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::rem, self, other);
        if const { T::KIND.is_float() } {
            return traced_remainder(self, other);
        }
        self.divide(other).1
    }

    /// `-self`.
    #[track_caller]
    pub fn wrapping_neg(self) -> Val<T> {
        if T::KIND.is_float() {
            self.logic("xor", Self::sign_bit())
        } else {
            Val::from_raw(0).wrapping_sub(self)
        }
    }

    /// The magnitude. The least signed integer stays as it is.
    #[track_caller]
    pub fn abs(self) -> Val<T> {
        match T::KIND.family {
            Family::Float | Family::BrainFloat => {
                self.logic("and", Val::from_raw((1 << (T::KIND.bits - 1)) - 1))
            }
            Family::Signed => select(self.lt(T::default()), self.wrapping_neg(), self),
            Family::Unsigned | Family::Bool => self,
        }
    }

    /// The smaller. Of floats, a NaN loses and -0 is below +0.
    #[track_caller]
    #[inline(never)]
    pub fn min(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::min, self, other);
        match T::KIND.bits {
            _ if T::KIND.is_float() => Self::float_operation("min", [self, other]),
            128 => select(other.lt(self), other, self),
            _ => self.integer_operation("min", other),
        }
    }

    /// The larger. Of floats, a NaN loses and -0 is below +0.
    #[track_caller]
    #[inline(never)]
    pub fn max(self, other: impl IntoVal<T>) -> Val<T> {
        let other = other.lift();
        fold!(Arithmetic::max, self, other);
        match T::KIND.bits {
            _ if T::KIND.is_float() => Self::float_operation("max", [self, other]),
            128 => select(other.gt(self), other, self),
            _ => self.integer_operation("max", other),
        }
    }

    /// Raises the value to `low`, then lowers it to `high`. A NaN stays.
    #[track_caller]
    pub fn clamp(self, low: impl IntoVal<T>, high: impl IntoVal<T>) -> Val<T> {
        let (low, high) = (low.lift(), high.lift());
        let raised = select(self.lt(low), low, self);
        select(raised.gt(high), high, raised)
    }

    pub(super) fn sign_bit() -> Val<T> {
        Val::from_raw(1 << (T::KIND.bits - 1))
    }

    #[track_caller]
    fn integer_operation(self, name: &str, other: Val<T>) -> Val<T> {
        Val::compute(format!("{name}.{}", T::KIND.suffix()), [self.word(), other.word()])
    }

    /// The value as a variable part, if any, plus a constant.
    pub(crate) fn split_constant(self) -> (Option<Val<T>>, u64) {
        let Some(register) = self.word().as_register() else {
            return (None, self.word().as_constant().unwrap_or_default());
        };
        let (variable, constant) =
            record::with(|trace| trace.sums.get(&register).copied()).unwrap_or((self.word(), 0));
        (Some(Val::from_word(variable)), constant)
    }

    /// Adds or subtracts with the constants moved outermost, where an address can absorb them.
    /// Unrolled accesses then share one base register.
    #[track_caller]
    fn sum(self, name: &str, other: Val<T>, on_constants: fn(u64, u64) -> u64) -> Val<T> {
        let ((left, left_constant), (right, right_constant)) =
            (self.split_constant(), other.split_constant());
        let variable = match (left, right) {
            (Some(left), Some(right)) => left.integer_operation(name, right),
            (Some(left), None) => left,
            (None, Some(right)) if name == "add" => right,
            (None, _) => return self.integer_operation(name, other),
        };
        let constant = Word::constant(on_constants(left_constant, right_constant), T::KIND.class());
        let Some(bits @ 1..) = constant.as_constant() else { return variable };
        let total = variable.integer_operation("add", Val::from_word(constant));
        record::with(|trace| {
            trace.sums.extend(total.word().as_register().zip(Some((variable.word(), bits))))
        });
        total
    }

    /// The quotient and remainder of integers. Whichever is unused is dropped later.
    #[track_caller]
    #[inline(never)]
    fn divide(self, divisor: Val<T>) -> (Val<T>, Val<T>) {
        let (zero, one) = (Val::from_raw(0), Val::from_raw(1));
        if let Some(power) = divisor.as_constant().map(T::to_raw).filter(|bits| bits.is_power_of_two())
            && !T::KIND.is_signed()
            && !Self::IS_WIDE
        {
            let shift = [self.word(), word32(power.ilog2())];
            return (
                Val::compute(format!("shr.{}", T::KIND.suffix()), shift),
                self.logic("and", divisor - one),
            );
        }
        let by_zero = divisor.eq(zero);
        // PTX leaves both x / 0 and MIN / -1 open, so neither may reach the instruction.
        let by_minus_one = divisor.eq(Val::from_raw(u128::MAX)) & T::KIND.is_signed();
        let safe = select(by_zero | by_minus_one, one, divisor);
        let (quotient, remainder) = if Self::IS_WIDE {
            let (quotient, remainder) = wide::divide(self.abs().retype(), safe.abs().retype());
            let (quotient, remainder): (Val<T>, Val<T>) = (quotient.retype(), remainder.retype());
            (
                select(self.lt(zero) ^ safe.lt(zero), quotient.wrapping_neg(), quotient),
                select(self.lt(zero), remainder.wrapping_neg(), remainder),
            )
        } else {
            (self.integer_operation("div", safe), self.integer_operation("rem", safe))
        };
        (
            select(by_zero, zero, select(by_minus_one, self.wrapping_neg(), quotient)),
            select(by_zero, self, remainder),
        )
    }
}

impl<T: Integer> Val<T> {
    /// The sum, held within the type's range.
    #[track_caller]
    pub fn saturating_add(self, other: impl IntoVal<T>) -> Val<T> {
        let (other, zero) = (other.lift(), T::default());
        let sum = self + other;
        if T::KIND.is_signed() {
            select(((sum ^ self) & (sum ^ other)).lt(zero), self.limit_on_this_side(), sum)
        } else {
            select(sum.lt(self), !zero, sum)
        }
    }

    /// The difference, held within the type's range.
    #[track_caller]
    #[inline(never)]
    pub fn saturating_sub(self, other: impl IntoVal<T>) -> Val<T> {
        let (other, zero) = (other.lift(), T::default());
        let difference = self - other;
        if T::KIND.is_signed() {
            select(((self ^ other) & (self ^ difference)).lt(zero), self.limit_on_this_side(), difference)
        } else {
            select(self.lt(other), zero, difference)
        }
    }

    #[track_caller]
    fn limit_on_this_side(self) -> Val<T> {
        select(self.lt(T::default()), Self::sign_bit(), !Self::sign_bit())
    }
}
