//! The built-in operators. Write others with [`op!`](crate::op).

use crate::__support::host::Arithmetic;
use crate::kernel::{Val, select};
use crate::{Number, Op, Scalar};

macro_rules! built_in {
    ($(#[$doc:meta])* $name:ident<$Bound:ident>, commutative: $commutative:expr, $call:expr, $trace:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        // SAFETY: both forms compute the same pure function of two scalars.
        unsafe impl<T: $Bound> Op<(T, T)> for $name {
            type Output = T;
            type Captures = ();

            const COMMUTATIVE: bool = $commutative;
            const MAY_SEE_PADDING: bool = true;

            fn captures(&self) {}

            #[inline(always)]
            fn call(&self, (a, b): (T, T)) -> T {
                ($call as fn(T, T) -> T)(a, b)
            }

            fn trace(&self, (): (), (a, b): (Val<T>, Val<T>)) -> Val<T> {
                ($trace as fn(Val<T>, Val<T>) -> Val<T>)(a, b)
            }
        }
    };
}

built_in! {
    /// `a + b`, wrapping.
    Add<Number>, commutative: true, Arithmetic::add, |a, b| a + b
}

built_in! {
    /// `a - b`, wrapping. It is for adjacent differences, not being associative.
    Subtract<Number>, commutative: false, Arithmetic::sub, |a, b| a - b
}

built_in! {
    /// `a * b`, wrapping.
    Multiply<Number>, commutative: true, Arithmetic::mul, |a, b| a * b
}

built_in! {
    /// The smaller, as in NumPy: a NaN wins, and a tie goes to the first.
    Min<Scalar>, commutative: !T::KIND.is_float(),
    |a, b| if (a <= b) | is_nan(a) { a } else { b },
    |a, b| select(a.le(b) | traced_is_nan(a), a, b)
}

built_in! {
    /// The larger, as in NumPy: a NaN wins, and a tie goes to the first.
    Max<Scalar>, commutative: !T::KIND.is_float(),
    |a, b| if (a >= b) | is_nan(a) { a } else { b },
    |a, b| select(a.ge(b) | traced_is_nan(a), a, b)
}

#[inline(always)]
fn is_nan<T: Scalar>(value: T) -> bool {
    !value.equals(value)
}

fn traced_is_nan<T: Scalar>(value: Val<T>) -> Val<bool> {
    value.ne(value) & T::KIND.is_float()
}
