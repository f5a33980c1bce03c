//! What the built-in addition takes.

use crate::value::host::Arithmetic;
use crate::{Dev, Element, Number};

/// A number, or a tuple or array of such, which is added part by part.
///
/// A part cannot be a 16-bit float, since those are added in `f32`: cast it first.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be added",
    label = "not a number, or a tuple or array of numbers",
    note = "to count the `bool`s that are true, write `.cast::<u64>().sum()`, or `.count(op!(|x: T| ...))` in place of the `map`",
    note = "to add structs, give `reduce` an operator: `op!(|a: T, b: T| ...)`"
)]
pub trait Summable: Element + sealed::Sealed {
    /// Whether it is a 16-bit float.
    #[doc(hidden)]
    const IS_HALF: bool = false;

    #[doc(hidden)]
    fn sum_of(a: Self, b: Self) -> Self;

    #[doc(hidden)]
    fn traced_sum_of(a: Dev<Self>, b: Dev<Self>) -> Dev<Self>;
}

mod sealed {
    /// The built-in addition takes both forms for the same pure function.
    pub trait Sealed {}
}

impl<T: Number> sealed::Sealed for T {}

#[diagnostic::do_not_recommend]
impl<T: Number> Summable for T {
    const IS_HALF: bool = T::KIND.is_half();

    #[inline(always)]
    fn sum_of(a: T, b: T) -> T {
        Arithmetic::add(a, b)
    }

    fn traced_sum_of(a: Dev<T>, b: Dev<T>) -> Dev<T> {
        a + b
    }
}

#[inline(always)]
fn sum_of_parts<T: Summable>(a: T, b: T) -> T {
    const { assert!(!T::IS_HALF, "a tuple or array of 16-bit floats would lose its sums: cast them to `f32`") };
    T::sum_of(a, b)
}

impl<T: Summable, const N: usize> sealed::Sealed for [T; N] {}

impl<T: Summable, const N: usize> Summable for [T; N] {
    #[inline(always)]
    fn sum_of(mut a: Self, b: Self) -> Self {
        for index in 0..N {
            a[index] = sum_of_parts(a[index], b[index]);
        }
        a
    }

    fn traced_sum_of(a: Dev<Self>, b: Dev<Self>) -> Dev<Self> {
        std::array::from_fn(|index| T::traced_sum_of(a[index], b[index]))
    }
}

macro_rules! tuples {
    ([$($T:ident $index:tt)*]) => {};
    ([$($T:ident $index:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        impl<$($T: Summable,)* $Next: Summable> sealed::Sealed for ($($T,)* $Next,) {}

        impl<$($T: Summable,)* $Next: Summable> Summable for ($($T,)* $Next,) {
            #[inline(always)]
            fn sum_of(a: Self, b: Self) -> Self {
                ($(sum_of_parts(a.$index, b.$index),)* sum_of_parts(a.$next, b.$next),)
            }

            fn traced_sum_of(a: Dev<Self>, b: Dev<Self>) -> Dev<Self> {
                ($($T::traced_sum_of(a.$index, b.$index),)* $Next::traced_sum_of(a.$next, b.$next),)
            }
        }

        tuples!([$($T $index)* $Next $next] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
