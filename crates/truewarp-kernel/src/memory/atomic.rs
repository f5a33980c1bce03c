//! Atomic accesses and fences, under PTX's scoped memory model.

use super::{Ptr, Space, layout};
use crate::record::{self, Effect, Instruction, Word, emit};
use crate::scalar::{Integer, Number};
use crate::{Dev, Element, IntoVal, Val};

/// What an atomic access orders, as in `std::sync::atomic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// Only the access itself is atomic.
    Relaxed,
    /// Later accesses see what the matching release published. Not for stores.
    Acquire,
    /// Publishes earlier accesses. Not for loads.
    Release,
    /// Both. Only for accesses that read and write.
    AcqRel,
}

/// The threads that an atomic access or a fence synchronises with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those of this block.
    Block,
    /// Those of this GPU.
    Device,
    /// The host and other GPUs too.
    System,
}

impl Ordering {
    fn name(self) -> &'static str {
        ["relaxed", "acquire", "release", "acq_rel"][self as usize]
    }
}

impl Scope {
    fn name(self) -> &'static str {
        ["cta", "gpu", "sys"][self as usize]
    }
}

/// A number that can be accessed atomically: 32 or 64 bits wide.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no atomic operations",
    note = "use a 32- or 64-bit number"
)]
pub trait Atomic: Number {}

impl Atomic for u32 {}
impl Atomic for i32 {}
impl Atomic for f32 {}
impl Atomic for u64 {}
impl Atomic for i64 {}
impl Atomic for f64 {}

/// An acquire and release fence.
#[track_caller]
pub fn fence(scope: Scope) {
    emit(Instruction::new(format!("fence.acq_rel.{}", scope.name()), Effect::Visible));
}

impl<T: Atomic, S: Space> Ptr<T, S> {
    /// Reads atomically.
    #[track_caller]
    pub fn load_atomic(self, ordering: Ordering, scope: Scope) -> Val<T> {
        if matches!(ordering, Ordering::Release | Ordering::AcqRel) {
            record::fail("a load is `Relaxed` or `Acquire`");
        }
        Self::result_of(self.access("ld", ordering, scope, Self::bits()))
    }

    /// Writes atomically.
    #[track_caller]
    pub fn store_atomic(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) {
        if matches!(ordering, Ordering::Acquire | Ordering::AcqRel) {
            record::fail("a store is `Relaxed` or `Release`");
        }
        emit(self.access("st", ordering, scope, Self::bits()).input(value.lift().word()));
    }

    /// Adds, and gives the value before. An `f32` in global memory flushes subnormals to zero.
    #[track_caller]
    pub fn fetch_add(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        self.update("add", &Self::addition_type(), &[value.lift().word()], ordering, scope)
    }

    /// A relaxed [`fetch_add`](Self::fetch_add) that does not wait for the value before.
    #[track_caller]
    pub fn add_atomic(self, value: impl IntoVal<T>, scope: Scope) {
        let ending = format!("add.{}", Self::addition_type());
        emit(self.access("red", Ordering::Relaxed, scope, &ending).input(value.lift().word()));
    }

    /// Writes, and gives the value before.
    #[track_caller]
    pub fn swap(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        self.update("exch", Self::bits(), &[value.lift().word()], ordering, scope)
    }

    /// Writes `new` if the bits there are those of `expected`, and gives the value before.
    #[track_caller]
    pub fn compare_and_swap(
        self,
        expected: impl IntoVal<T>,
        new: impl IntoVal<T>,
        ordering: Ordering,
        scope: Scope,
    ) -> Val<T> {
        self.update("cas", Self::bits(), &[expected.lift().word(), new.lift().word()], ordering, scope)
    }

    /// PTX has no signed 64-bit atomic addition, and needs none.
    fn addition_type() -> String {
        T::KIND.suffix().replace('s', "u")
    }

    fn bits() -> &'static str {
        T::KIND.class().suffix()
    }

    #[track_caller]
    fn access(self, verb: &str, ordering: Ordering, scope: Scope, ending: &str) -> Instruction {
        let opcode = format!("{verb}.{}.{}.{}.{ending}", ordering.name(), scope.name(), S::NAME);
        Instruction::new(opcode, Effect::Visible).input(self.place().operand(0))
    }

    #[track_caller]
    fn update(self, name: &str, suffix: &str, values: &[Word], ordering: Ordering, scope: Scope) -> Val<T> {
        let access = self.access("atom", ordering, scope, &format!("{name}.{suffix}"));
        Self::result_of(values.iter().fold(access, |access, &value| access.input(value)))
    }

    fn result_of(access: Instruction) -> Val<T> {
        let result = record::with(|trace| trace.register(T::KIND.class()));
        emit(access.output(result));
        Val::from_word(result.into())
    }
}

macro_rules! integer_updates {
    ($($(#[$doc:meta])* $method:ident: $name:literal, $suffix:expr;)*) => {
        impl<T: Atomic + Integer, S: Space> Ptr<T, S> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
                self.update($name, $suffix, &[value.lift().word()], ordering, scope)
            }
        )*}
    };
}

integer_updates! {
    /// Keeps the smaller, and gives the value before.
    fetch_min: "min", T::KIND.suffix();
    /// Keeps the larger, and gives the value before.
    fetch_max: "max", T::KIND.suffix();
    /// Clears bits, and gives the value before.
    fetch_and: "and", Self::bits();
    /// Sets bits, and gives the value before.
    fetch_or: "or", Self::bits();
    /// Flips bits, and gives the value before.
    fetch_xor: "xor", Self::bits();
}

impl<T: Element> Ptr<T> {
    /// Writes an item that is one scalar of up to eight bytes, as a relaxed atomic store of device scope.
    #[doc(hidden)]
    #[track_caller]
    pub fn store_relaxed(self, value: Dev<T>) {
        let place = layout::Place::Memory {
            space: "relaxed.gpu.global",
            base: self.base.word(),
            offset: self.offset,
        };
        layout::store::<T>(place, &[value], align_of::<T>());
    }
}

impl<S: Space> Ptr<u32, S> {
    /// Counts up, from `last` back to zero, and gives the value before. A counter that `last + 1`
    /// threads step through is ready for the next launch with no clearing.
    #[track_caller]
    pub fn fetch_cycle(self, last: impl IntoVal<u32>, ordering: Ordering, scope: Scope) -> Val<u32> {
        self.update("inc", "u32", &[last.lift().word()], ordering, scope)
    }
}
