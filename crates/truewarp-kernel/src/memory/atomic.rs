//! Atomic accesses and fences, under PTX's scoped memory model.

use half::{bf16, f16};

use super::{Ptr, Space, layout};
use crate::record::{self, Class, Instruction, SideEffect, Word, compute, emit};
use crate::value::scalar::{Integer, Number, Primitive};
use crate::{Dev, Element, IntoVal, Val, device};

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

/// A number that can be accessed atomically: 16, 32 or 64 bits wide.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no atomic operations",
    note = "use a number of 16, 32 or 64 bits"
)]
pub trait Atomic: Number {}

impl Atomic for u16 {}
impl Atomic for i16 {}
impl Atomic for f16 {}
impl Atomic for bf16 {}
impl Atomic for u32 {}
impl Atomic for i32 {}
impl Atomic for f32 {}
impl Atomic for u64 {}
impl Atomic for i64 {}
impl Atomic for f64 {}
impl Atomic for usize {}
impl Atomic for isize {}

/// An acquire and release fence.
#[track_caller]
pub fn fence(scope: Scope) {
    emit(Instruction::new(format!("fence.acq_rel.{}", scope.name()), SideEffect::Visible));
}

impl<T: Atomic, S: Space> Ptr<T, S> {
    /// Reads atomically.
    #[track_caller]
    pub fn load_atomic(self, ordering: Ordering, scope: Scope) -> Val<T> {
        if matches!(ordering, Ordering::Release | Ordering::AcqRel) {
            record::fail("a load is `Relaxed` or `Acquire`");
        }
        let of = match (Self::IS_NARROW, T::KIND.is_signed()) {
            (true, true) => "s16",
            (true, false) => "u16",
            _ => Self::bits(),
        };
        Val::from_word(result_of(self.access("ld", ordering, scope, of), T::KIND.class()))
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
        if Self::IS_NARROW && T::KIND != f16::KIND {
            let value = value.lift();
            return self.fetch_update(ordering, scope, |old| old + value);
        }
        self.update(Self::addition(), &Self::addition_type(), &[value.lift().word()], ordering, scope)
    }

    /// A relaxed [`fetch_add`](Self::fetch_add) that does not wait for the value before.
    #[track_caller]
    pub fn add_atomic(self, value: impl IntoVal<T>, scope: Scope) {
        if Self::IS_NARROW && T::KIND != f16::KIND {
            self.fetch_add(value, Ordering::Relaxed, scope);
            return;
        }
        let ending = format!("{}.{}", Self::addition(), Self::addition_type());
        emit(self.access("red", Ordering::Relaxed, scope, &ending).input(Self::operand(value.lift().word())));
    }

    /// Writes, and gives the value before.
    #[track_caller]
    pub fn swap(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        if Self::IS_NARROW {
            let value = value.lift();
            return self.fetch_update(ordering, scope, |_| value);
        }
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

    /// Replaces the value by `change` of it, and gives the value before. It tries again while other threads come between.
    #[device]
    pub fn fetch_update(self, ordering: Ordering, scope: Scope, change: impl Fn(Val<T>) -> Val<T>) -> Val<T> {
        let mut old = self.load_atomic(Ordering::Relaxed, scope);
        loop {
            let (expected, new) = (old, change(old));
            // A write that changes nothing and orders nothing can be left out.
            if ordering == Ordering::Relaxed && same_bits(new, expected) {
                break;
            }
            old = self.compare_and_swap(expected, new, ordering, scope);
            if same_bits(old, expected) {
                break;
            }
        }
        old
    }

    /// Keeps the smaller, and gives the value before. Of floats, a NaN loses and -0 is below +0.
    #[track_caller]
    pub fn fetch_min(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        self.keep_extreme(false, value.lift(), ordering, scope)
    }

    /// As [`fetch_min`](Self::fetch_min), for the larger.
    #[track_caller]
    pub fn fetch_max(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        self.keep_extreme(true, value.lift(), ordering, scope)
    }

    #[track_caller]
    fn keep_extreme(self, is_max: bool, value: Val<T>, ordering: Ordering, scope: Scope) -> Val<T> {
        let by_loop =
            || self.fetch_update(ordering, scope, |old| if is_max { old.max(value) } else { old.min(value) });
        match T::KIND.bits {
            16 => by_loop(),
            32 if T::KIND.is_float() => self.keep_float::<i32, u32>(is_max, value, ordering, scope, &by_loop),
            _ if T::KIND.is_float() => self.keep_float::<i64, u64>(is_max, value, ordering, scope, &by_loop),
            _ => self.update(
                if is_max { "max" } else { "min" },
                T::KIND.suffix(),
                &[value.word()],
                ordering,
                scope,
            ),
        }
    }

    /// Floats are in the order of their bits as signed integers if they are positive, and in the reverse order of their
    /// bits as unsigned ones if not. So one integer atomic does, and only a NaN needs the loop.
    #[device]
    fn keep_float<I: Integer, U: Integer>(
        self,
        is_max: bool,
        value: Val<T>,
        ordering: Ordering,
        scope: Scope,
        by_loop: &dyn Fn() -> Val<T>,
    ) -> Val<T> {
        let (signed, unsigned) = (Val::<I>::from_word(value.word()), Val::<U>::from_word(value.word()));
        let [forwards, backwards] = if is_max { ["max", "min"] } else { ["min", "max"] };
        let (old, is_done) = if value != value {
            (value, Val::new(false))
        } else if signed >= I::default() {
            let old = self.update(forwards, I::KIND.suffix(), &[value.word()], ordering, scope);
            (old, (old == old) | ((Val::<I>::from_word(old.word()) < signed) == is_max))
        } else {
            let old = self.update(backwards, U::KIND.suffix(), &[value.word()], ordering, scope);
            (old, (old == old) | ((Val::<U>::from_word(old.word()) > unsigned) == is_max))
        };
        if is_done { old } else { by_loop() }
    }

    /// PTX can only load, store and compare-and-swap these, and add `f16`.
    const IS_NARROW: bool = T::KIND.bits == 16;

    fn addition() -> &'static str {
        if Self::IS_NARROW { "add.noftz" } else { "add" }
    }

    /// PTX has no signed 64-bit atomic addition, and needs none.
    fn addition_type() -> String {
        if Self::IS_NARROW { "f16".into() } else { T::KIND.suffix().replace('s', "u") }
    }

    fn bits() -> &'static str {
        if Self::IS_NARROW { "b16" } else { T::KIND.class().suffix() }
    }

    /// A value in a register of its own width, as `atom` wants it.
    #[track_caller]
    fn operand(value: Word) -> Word {
        if Self::IS_NARROW { compute("cvt.u16.u32", Class::Bits16, [value]) } else { value }
    }

    #[track_caller]
    fn access(self, verb: &str, ordering: Ordering, scope: Scope, ending: &str) -> Instruction {
        let opcode = format!("{verb}.{}.{}.{}.{ending}", ordering.name(), scope.name(), S::NAME);
        Instruction::new(opcode, SideEffect::Visible).input(self.place().operand(0))
    }

    #[track_caller]
    fn update(self, name: &str, suffix: &str, values: &[Word], ordering: Ordering, scope: Scope) -> Val<T> {
        let access = self.access("atom", ordering, scope, &format!("{name}.{suffix}"));
        let access = values.iter().fold(access, |access, &value| access.input(Self::operand(value)));
        if !Self::IS_NARROW {
            return Val::from_word(result_of(access, T::KIND.class()));
        }
        let widening = if T::KIND.is_signed() { "cvt.s32.s16" } else { "cvt.u32.u16" };
        Val::compute(widening, [result_of(access, Class::Bits16)])
    }
}

fn result_of(access: Instruction, class: Class) -> Word {
    let result = record::with(|trace| trace.register(class));
    emit(access.output(result));
    result.into()
}

#[track_caller]
fn same_bits<T: Primitive>(a: Val<T>, b: Val<T>) -> Val<bool> {
    match T::KIND.class() {
        Class::Bits64 => Val::<u64>::from_word(a.word()).eq(Val::from_word(b.word())),
        _ => Val::<u32>::from_word(a.word()).eq(Val::from_word(b.word())),
    }
}

macro_rules! integer_updates {
    ($($(#[$doc:meta])* $method:ident: $name:literal, $operator:tt;)*) => {
        impl<T: Atomic + Integer, S: Space> Ptr<T, S> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, value: impl IntoVal<T>, ordering: Ordering, scope: Scope) -> Val<T> {
                let value = value.lift();
                if Self::IS_NARROW {
                    return self.fetch_update(ordering, scope, |old| old $operator value);
                }
                self.update($name, Self::bits(), &[value.word()], ordering, scope)
            }
        )*}
    };
}

integer_updates! {
    /// Clears bits, and gives the value before.
    fetch_and: "and", &;
    /// Sets bits, and gives the value before.
    fetch_or: "or", |;
    /// Flips bits, and gives the value before.
    fetch_xor: "xor", ^;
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
