//! What only floats have. All of it is exactly rounded, so every device gives the same bits.

use super::scalar::{Float, Number};
use super::{IntoVal, Val, select};
use crate::record::compute;

impl<T: Number> Val<T> {
    #[track_caller]
    pub(super) fn float_operation<const N: usize>(name: &str, inputs: [Val<T>; N]) -> Val<T> {
        if T::KIND.is_half() {
            return Val::<f32>::float_operation(name, inputs.map(Val::cast)).cast();
        }
        Val::compute(format!("{name}.{}", T::KIND.suffix()), inputs.map(Val::word))
    }
}

impl<T: Float> Val<T> {
    /// The square root.
    #[track_caller]
    pub fn sqrt(self) -> Val<T> {
        Self::float_operation("sqrt.rn", [self])
    }

    /// `self * factor + term`, rounded once (for 16-bit floats, once to `f32`).
    #[track_caller]
    pub fn mul_add(self, factor: impl IntoVal<T>, term: impl IntoVal<T>) -> Val<T> {
        Self::float_operation("fma.rn", [self, factor.lift(), term.lift()])
    }

    /// The nearest whole number at or below.
    #[track_caller]
    pub fn floor(self) -> Val<T> {
        self.whole("rmi")
    }

    /// The nearest whole number at or above.
    #[track_caller]
    pub fn ceil(self) -> Val<T> {
        self.whole("rpi")
    }

    /// The whole part.
    #[track_caller]
    pub fn trunc(self) -> Val<T> {
        self.whole("rzi")
    }

    /// The nearest whole number, and the even one at a tie.
    #[track_caller]
    pub fn round_ties_even(self) -> Val<T> {
        self.whole("rni")
    }

    /// The nearest whole number, away from zero at a tie.
    #[track_caller]
    pub fn round(self) -> Val<T> {
        let (whole, half, one) = (self.trunc(), Val::new(0.5f32).cast::<T>(), Val::new(1u8).cast::<T>());
        select((self - whole).abs().ge(half), whole + one.copysign(self), whole)
    }

    /// Whether this is a NaN.
    #[track_caller]
    pub fn is_nan(self) -> Val<bool> {
        self.ne(self)
    }

    /// Whether this is either infinity.
    #[track_caller]
    pub fn is_infinite(self) -> Val<bool> {
        self.abs().eq(Val::new(f32::INFINITY).cast::<T>())
    }

    /// Whether this is neither infinite nor a NaN.
    #[track_caller]
    pub fn is_finite(self) -> Val<bool> {
        self.abs().lt(Val::new(f32::INFINITY).cast::<T>())
    }

    /// Whether the sign bit is set.
    #[track_caller]
    pub fn is_sign_negative(self) -> Val<bool> {
        self.to_bits().ge(Self::sign_bit().to_bits())
    }

    /// This magnitude with the sign of `sign`.
    #[track_caller]
    pub fn copysign(self, sign: impl IntoVal<T>) -> Val<T> {
        self.abs().logic("or", sign.lift().logic("and", Self::sign_bit()))
    }

    /// The bits, as an unsigned integer.
    pub fn to_bits(self) -> Val<T::Bits> {
        self.retype()
    }

    /// The float with these bits.
    pub fn from_bits(bits: impl IntoVal<T::Bits>) -> Val<T> {
        bits.lift().retype()
    }

    #[track_caller]
    fn whole(self, rounding: &str) -> Val<T> {
        if T::KIND.is_half() {
            return self.cast::<f32>().whole(rounding).cast();
        }
        let suffix = T::KIND.suffix();
        Val::from_word(compute(format!("cvt.{rounding}.{suffix}.{suffix}"), T::KIND.class(), [self.word()]))
    }
}
