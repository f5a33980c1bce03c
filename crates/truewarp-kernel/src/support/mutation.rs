//! What `#[device]` uses to refuse changes that the tracer cannot see.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock};

use crate::control::{Target, escapable, repeat};
use crate::record;

/// The receiver of a variable's method. It has no `DerefMut`, since a change would be lost.
pub struct CopyOfKernelVariable<V>(pub V);

impl<V> Deref for CopyOfKernelVariable<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.0
    }
}

/// Runs a loop's body, which gets the targets of `break` and `continue`.
#[track_caller]
pub fn rounds(body: &dyn Fn(Target, Target)) {
    repeat(|end| escapable(|next| body(end, next)));
}

/// A method's receiver. `(&Receiver(&x)).note_change()` resolves to [`OfCell`] if it can, else to [`OfOther`].
pub struct Receiver<'a, T: ?Sized>(pub &'a T);

pub trait IsCell {}

impl<T: ?Sized> IsCell for Cell<T> {}
impl<T: ?Sized> IsCell for RefCell<T> {}
impl<T: ?Sized> IsCell for Mutex<T> {}
impl<T: ?Sized> IsCell for RwLock<T> {}
impl<T: IsCell + ?Sized> IsCell for &T {}
impl<T: IsCell + ?Sized> IsCell for Box<T> {}
impl<T: IsCell + ?Sized> IsCell for Rc<T> {}
impl<T: IsCell + ?Sized> IsCell for Arc<T> {}

pub trait OfCell {
    #[track_caller]
    fn note_change(&self) {
        if record::with(|trace| trace.is_under_control_flow()) {
            record::fail(
                "this changes a cell in a branch or loop of the kernel, where it would happen once and in \
                 every thread; keep the value in a `Var`, or in a `let mut` that is assigned",
            );
        }
    }
}

impl<T: IsCell + ?Sized> OfCell for Receiver<'_, T> {}

pub trait OfOther {
    fn note_change(&self) {}
}

impl<T: ?Sized> OfOther for &Receiver<'_, T> {}
