//! Calls in `#[device]` functions. An `#[operator]` function runs on the host if all its arguments are host values, and
//! is traced otherwise.

use std::any::Any;

use crate::value::scalar::Primitive;
use crate::{Dev, Element, Ptr, Space, Val};

/// Stands for any other function. The macro finds one of the two by importing the variant of an enum that has the
/// function's name.
#[allow(non_upper_case_globals, reason = "it stands in for a variant")]
pub const __Operator: PlainCall = PlainCall;

pub struct PlainCall;

impl PlainCall {
    #[inline(always)]
    pub fn callable<F>(self, function: F) -> F {
        function
    }
}

/// When a value exists.
pub trait Stage {
    type With<Other: Stage>: Stage;
    type Value<T: Element>;

    fn choose<T: Element>(host: impl FnOnce() -> T, traced: impl FnOnce() -> Dev<T>) -> Self::Value<T>;
}

pub enum WhileTracing {}
pub enum InKernel {}

impl Stage for WhileTracing {
    type With<Other: Stage> = Other;
    type Value<T: Element> = T;

    fn choose<T: Element>(host: impl FnOnce() -> T, _: impl FnOnce() -> Dev<T>) -> T {
        host()
    }
}

impl Stage for InKernel {
    type With<Other: Stage> = InKernel;
    type Value<T: Element> = Dev<T>;

    fn choose<T: Element>(_: impl FnOnce() -> T, traced: impl FnOnce() -> Dev<T>) -> Dev<T> {
        traced()
    }
}

pub trait Staged: Copy + 'static {
    type Stage: Stage;
}

/// The argument itself, where the stage shows that it is of the host.
pub fn on_host<T: Element>(argument: impl Staged) -> T {
    *(&argument as &dyn Any).downcast_ref().expect("a host value that lifts to the twin of `T` is a `T`")
}

impl<T: Primitive> Staged for T {
    type Stage = WhileTracing;
}

impl<T: 'static> Staged for crate::DevicePtr<T> {
    type Stage = WhileTracing;
}

impl<T: Primitive> Staged for Val<T> {
    type Stage = InKernel;
}

impl<T: Element, S: Space> Staged for Ptr<T, S> {
    type Stage = InKernel;
}

impl<T: Staged, const N: usize> Staged for [T; N] {
    type Stage = T::Stage;
}

impl Staged for () {
    type Stage = WhileTracing;
}

macro_rules! tuples {
    () => {};
    ($First:ident $($Rest:ident)*) => {
        impl<$First: Staged, $($Rest: Staged),*> Staged for ($First, $($Rest,)*) {
            type Stage = <$First::Stage as Stage>::With<<($($Rest,)*) as Staged>::Stage>;
        }
        tuples!($($Rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
