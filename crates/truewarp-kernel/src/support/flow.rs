//! `for` and `return` in `#[device]` functions.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};

use crate::control::{Target, Var, each_round_alike, escapable, escapable_giving};
use crate::counting::Counter;
use crate::record::{self, FunctionResult, Word};
use crate::value::element::{assemble, words};
use crate::value::scalar::{Integer, Primitive};
use crate::{Lift, Traced, Val};

/// The ends of a range. If either is traced, the loop runs in the kernel.
#[diagnostic::on_unimplemented(message = "a `for` cannot count from `{Self}` to `{End}`")]
pub trait Bounds<End> {
    type Exclusive: Rounds;
    type Inclusive: Rounds;

    fn exclusive(start: Self, end: End) -> Self::Exclusive;
    fn inclusive(start: Self, end: End) -> Self::Inclusive;
}

/// The range of a `for`, which has `rev` and `step_by`.
pub trait Rounds {
    type Item;

    /// Tells the body's closure its parameter's type, which no bound can without also deciding its kind.
    fn item_type(_rounds: &Self) -> PhantomData<Self::Item> {
        PhantomData
    }
}

pub fn of_type<T>(_: PhantomData<T>, item: T) -> T {
    item
}

impl<I: Iterator> Rounds for I {
    type Item = I::Item;
}

impl<T: Integer> Rounds for TracedRange<T> {
    type Item = Val<T>;
}

impl<T: Primitive> Bounds<T> for T
where
    Range<T>: Iterator,
    RangeInclusive<T>: Iterator,
{
    type Exclusive = Range<T>;
    type Inclusive = RangeInclusive<T>;

    fn exclusive(start: T, end: T) -> Range<T> {
        start..end
    }

    fn inclusive(start: T, end: T) -> RangeInclusive<T> {
        start..=end
    }
}

pub struct TracedRange<T>(Counter<T>);

impl<T: Integer> TracedRange<T> {
    pub fn rev(self) -> Self {
        TracedRange(self.0.rev())
    }

    #[track_caller]
    pub fn step_by<I: Integer>(self, step: impl Lift<Lifted = Val<I>>) -> Self {
        TracedRange(self.0.step_by(step.lift()))
    }
}

macro_rules! traced_bounds {
    ($($Start:ty, $End:ty;)*) => {$(
        impl<T: Integer> Bounds<$End> for $Start {
            type Exclusive = TracedRange<T>;
            type Inclusive = TracedRange<T>;

            fn exclusive(start: Self, end: $End) -> TracedRange<T> {
                TracedRange(Counter::new(start.into(), end.into(), false))
            }

            fn inclusive(start: Self, end: $End) -> TracedRange<T> {
                TracedRange(Counter::new(start.into(), end.into(), true))
            }
        }
    )*};
}

traced_bounds! {
    T, Val<T>;
    Val<T>, T;
    Val<T>, Val<T>;
}

/// A `for` with no `break` or `continue`. On the host it is plain Rust, so its body may change anything.
pub trait For<F> {
    #[track_caller]
    fn run(rounds: Self, body: F);
}

impl<I: Iterator, F: FnMut(I::Item)> For<F> for I {
    fn run(rounds: I, mut body: F) {
        for item in rounds {
            body(item);
        }
    }
}

impl<T: Integer, F: Fn(Val<T>)> For<F> for TracedRange<T> {
    fn run(rounds: Self, body: F) {
        Leavable::run(rounds, &|index, _, _| body(index));
    }
}

/// A `for` whose body gets the targets of `break` and `continue`.
pub trait Leavable: Rounds {
    #[track_caller]
    fn run(rounds: Self, body: &dyn Fn(Self::Item, Target, Target));
}

impl<I: Iterator> Leavable for I {
    fn run(mut rounds: I, body: &dyn Fn(I::Item, Target, Target)) {
        escapable(|end| {
            // After a `break` that the host decided, later rounds may not make sense.
            rounds.find_map(|item| {
                let has_left = escapable_giving(|next| {
                    body(item, end, next);
                    Val::new(end.is_surely_taken_before(next))
                });
                (has_left.as_constant() == Some(true)).then_some(())
            });
        });
    }
}

impl<T: Integer> Leavable for TracedRange<T> {
    fn run(rounds: Self, body: &dyn Fn(Val<T>, Target, Target)) {
        let location = std::panic::Location::caller();
        rounds
            .0
            .rolled(&|index, end, next| each_round_alike(location, &mut || body(index, end, next)), |_| ());
    }
}

/// Where `return` leaves its value and goes.
pub struct Exit<V> {
    /// A value of the result's shape. Its registers are kept in the trace, which may go back or leave a `return` out.
    like: Cell<Option<V>>,
    scope: usize,
    end: Target,
}

/// Runs the rest of a function, from its first `return` on. It gives `None` if it does not reach its end.
#[track_caller]
pub fn returning<V: Traced>(rest: impl FnOnce(&Exit<V>) -> Option<V>) -> V {
    let scope = record::with(|trace| trace.scope());
    let mut result: Vec<V> = escapable_giving(|end| {
        let exit = Exit { like: Cell::new(None), scope, end };
        if let Some(value) = rest(&exit) {
            exit.assign(value);
        }
        let registers = exit.result().and_then(|FunctionResult { lengths, registers, .. }| {
            Some(assemble(&exit.like.take().or_else(|| V::with_lengths(&mut lengths.iter()))?, registers))
        });
        registers.into_iter().collect()
    });
    Var::part(&result.pop().expect("the function has a `return`, so it has a result")).get()
}

impl<V: Traced> Exit<V> {
    fn result(&self) -> Option<FunctionResult> {
        record::with(|trace| trace.results.iter().rfind(|result| result.end == self.end.label).cloned())
    }

    #[track_caller]
    fn assign(&self, value: V) {
        let mut lengths = Vec::new();
        value.lengths(&mut lengths);
        let result = self.result().unwrap_or_else(|| {
            let fresh = |word: Word| record::with(|trace| trace.register_in(self.scope, word.class())).into();
            let registers = words(&value).into_iter().map(fresh).collect();
            let result = FunctionResult { end: self.end.label, lengths: lengths.clone(), registers };
            record::with(|trace| trace.results.push(result.clone()));
            result
        });
        if lengths != result.lengths {
            return record::fail("this gives a vector of another length than an earlier `return`");
        }
        let registers = assemble(&value, result.registers);
        Var::part(&registers).set(value);
        self.like.set(Some(registers));
    }

    #[track_caller]
    pub fn leave(&self, value: impl Lift<Lifted = V>) {
        self.assign(value.lift());
        self.end.jump();
    }

    /// Whether the host has decided on a `return`, so that the statements after it must not run.
    pub fn is_taken(&self) -> bool {
        self.end.is_surely_taken()
    }
}
