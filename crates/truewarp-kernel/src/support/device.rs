//! `#[device]` code mixes host values with traced ones. These traits tell them apart by type: what
//! involves only host values happens while tracing, as in plain Rust.

use crate::value::scalar::{Integer, Number, Primitive};
use crate::{IntoVal, Val, host};

/// The traits for `if`, `&&` and `||`, with this bound on the code that a traced condition guards.
macro_rules! conditions {
    ($Guarded:ident) => {
        use crate::{IntoVal, Lift, Traced, Val};

        #[diagnostic::on_unimplemented(message = "a condition is a `bool` or a `Val<bool>`, not `{Self}`")]
        pub trait Condition<F, G> {
            type Output;

            #[track_caller]
            fn branch(self, if_true: F, if_false: G) -> Self::Output;
        }

        impl<A, F: FnOnce() -> A, G: FnOnce() -> A> Condition<F, G> for bool {
            type Output = A;

            fn branch(self, if_true: F, if_false: G) -> A {
                if self { if_true() } else { if_false() }
            }
        }

        impl<V: Traced, A: Lift<Lifted = V>, B: Lift<Lifted = V>, F: $Guarded() -> A, G: $Guarded() -> B>
            Condition<F, G> for Val<bool>
        {
            type Output = V;

            fn branch(self, if_true: F, if_false: G) -> V {
                crate::if_else(self, if_true, if_false)
            }
        }

        /// The result is a host `bool` only if both sides are.
        #[diagnostic::on_unimplemented(
            message = "`&&` and `||` join a `bool` or a `Val<bool>`, not `{Self}`"
        )]
        pub trait ShortCircuit<F> {
            type Output;

            /// Gives `decided` if `self` is that, and otherwise `right()`.
            #[track_caller]
            fn unless_decided(self, decided: bool, right: F) -> Self::Output;
        }

        impl<R: From<bool>, F: FnOnce() -> R> ShortCircuit<F> for bool {
            type Output = R;

            fn unless_decided(self, decided: bool, right: F) -> R {
                if self == decided { decided.into() } else { right() }
            }
        }

        impl<R: IntoVal<bool>, F: $Guarded() -> R> ShortCircuit<F> for Val<bool> {
            type Output = Val<bool>;

            fn unless_decided(self, decided: bool, right: F) -> Val<bool> {
                if decided {
                    crate::if_else(self, || true, right)
                } else {
                    crate::if_else(self, right, || false)
                }
            }
        }
    };
}

/// For a function that has mutable state of the host, which a traced branch must not change.
pub mod borrowing {
    conditions!(Fn);
}

/// For a function that has none, whose traced branches may therefore consume values.
pub mod moving {
    conditions!(FnOnce);
}

macro_rules! comparisons {
    ($($Trait:ident: $Standard:ident { $($name:ident $operator:tt)* })*) => {$(
        #[diagnostic::on_unimplemented(message = "cannot compare `{Self}` with `{R}`")]
        pub trait $Trait<R> {
            type Output;
            $(#[track_caller] fn $name(left: &Self, right: &R) -> Self::Output;)*
        }

        impl<T: $Standard> $Trait<T> for T {
            type Output = bool;
            $(fn $name(left: &T, right: &T) -> bool { left $operator right })*
        }

        impl<T: Primitive, R: IntoVal<T> + Copy> $Trait<R> for Val<T> {
            type Output = Val<bool>;
            $(fn $name(left: &Val<T>, right: &R) -> Val<bool> { left.$name(*right) })*
        }

        impl<T: Primitive> $Trait<Val<T>> for T {
            type Output = Val<bool>;
            $(fn $name(left: &T, right: &Val<T>) -> Val<bool> { Val::new(*left).$name(*right) })*
        }
    )*};
}

comparisons! {
    Equality: PartialEq { eq == ne != }
    Order: PartialOrd { lt < le <= gt > ge >= }
}

/// A host or traced scalar, and the same sort of thing with another type.
#[diagnostic::on_unimplemented(message = "device code casts and shifts by numbers, not `{Self}`")]
pub trait Operand {
    type As<U>;

    #[track_caller]
    fn cast<U: Number>(self) -> Self::As<U>;

    /// `literal << self` or `literal >> self`, written so that the literal's type can be inferred.
    #[track_caller]
    fn shift<U: Integer>(self, literal: U, left: bool) -> Self::As<U>;
}

impl<T: Primitive> Operand for T {
    type As<U> = U;

    fn cast<U: Number>(self) -> U {
        U::narrow(T::widen(self))
    }

    fn shift<U: Integer>(self, literal: U, left: bool) -> U {
        let amount = Operand::cast::<u32>(self);
        if left { host::shl(literal, amount) } else { host::shr(literal, amount) }
    }
}

impl<T: Primitive> Operand for Val<T> {
    type As<U> = Val<U>;

    fn cast<U: Number>(self) -> Val<U> {
        Val::cast(self)
    }

    fn shift<U: Integer>(self, literal: U, left: bool) -> Val<U> {
        let amount = Val::cast::<u32>(self);
        if left { Val::new(literal) << amount } else { Val::new(literal) >> amount }
    }
}
