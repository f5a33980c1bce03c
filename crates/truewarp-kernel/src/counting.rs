//! `for` over a range whose bounds are traced.

use crate::control::{Target, Var, escapable, splice, unchecked_repeat};
use crate::record::{self, TraceScope};
use crate::value::scalar::Integer;
use crate::{Val, when};

/// A loop with constant bounds and up to this many rounds is unrolled.
const MAX_UNROLLED: i128 = 16;
/// So is one of up to this many, if that makes the indices of long arrays constant.
const MAX_UNROLLED_FOR_INDICES: i128 = 256;

/// A loop's body, which gets the counter and the targets of `break` and `continue`.
pub type Body<'a, T> = &'a dyn Fn(Val<T>, Target, Target);

/// The values that a `for` counts through.
#[derive(Clone, Copy)]
pub struct Counter<T> {
    start: Val<T>,
    end: Val<T>,
    is_inclusive: bool,
    /// `None` for a step of one.
    step: Option<Val<u64>>,
    is_reversed: bool,
}

impl<T: Integer> Counter<T> {
    /// `start..end` or `start..=end`.
    pub fn new(start: Val<T>, end: Val<T>, is_inclusive: bool) -> Self {
        Counter { start, end, is_inclusive, step: None, is_reversed: false }
    }

    /// From last to first.
    pub fn rev(self) -> Self {
        Counter { is_reversed: true, ..self }
    }

    /// A step of zero counts as one.
    #[track_caller]
    pub fn step_by<I: Integer>(self, step: Val<I>) -> Self {
        Counter { step: Some(step.cast::<u64>().max(1)), ..self }
    }

    fn constant_rounds(self) -> Option<i128> {
        let is_in_order = self.start.as_constant()? <= self.end.as_constant()?;
        let span = (self.end.cast::<i128>() - self.start.cast::<i128>()).as_constant()?;
        let step = self.step.map_or(Some(1), Val::as_constant)?;
        let items = span.checked_add(self.is_inclusive.into()).filter(|_| is_in_order && span >= 0)?;
        Some((items as u128).div_ceil(step.into()) as i128)
    }

    /// The counter in this round of a constant loop.
    fn in_round(self, round: i128) -> Val<T> {
        let step = self.step.and_then(Val::as_constant).unwrap_or(1);
        match self.is_reversed {
            false => self.start + Val::new(round * i128::from(step)).cast::<T>(),
            true => self.end - Val::new(round + i128::from(!self.is_inclusive)).cast::<T>(),
        }
    }

    /// The loop of an operator. `after_round` may leave it, and runs only where the bounds are not constant.
    #[track_caller]
    pub(crate) fn unrolled_if_better(self, body: Body<T>, after_round: fn(Target)) {
        let unrolled = |rounds| {
            escapable(|stop| {
                (0..rounds).for_each(|round| escapable(|next| body(self.in_round(round), stop, next)))
            });
        };
        match self.constant_rounds() {
            Some(rounds) if rounds <= MAX_UNROLLED + i128::from(self.is_inclusive) => unrolled(rounds),
            Some(rounds @ ..=MAX_UNROLLED_FOR_INDICES) => {
                cheapest(&|| self.rolled(body, |_| ()), &|| unrolled(1), &|| unrolled(rounds));
            }
            Some(_) => self.rolled(body, |_| ()),
            None => self.rolled(body, after_round),
        }
    }

    #[track_caller]
    pub(crate) fn rolled(self, body: Body<T>, after_round: fn(Target)) {
        let Counter { start, end, is_inclusive, step, is_reversed } = self;
        let one = Val::new(1u8).cast::<T>();
        let counter = Var::new(if is_reversed { end } else { start });
        unchecked_repeat(|stop| {
            let at = counter.get();
            let (low, high) = if is_reversed { (start, at) } else { (at, end) };
            when(!if is_inclusive { low.le(high) } else { low.lt(high) }, || stop.jump());
            escapable(|next| body(if is_reversed && !is_inclusive { at - one } else { at }, stop, next));
            after_round(stop);
            // The counter must not wrap, even where the range ends at the type's limit.
            match step {
                Some(step) if T::KIND.bits == 128 => {
                    when((high - low).cast::<u128>().lt(step.cast()), || stop.jump())
                }
                Some(step) => when((high.cast::<u64>() - low.cast::<u64>()).lt(step), || stop.jump()),
                None if is_inclusive => when(low.eq(high), || stop.jump()),
                None => {}
            }
            counter.set(if is_reversed { at - one } else { at + step.map_or(one, Val::cast) });
        });
    }
}

/// Records a loop as `rolled`, unless a round with a constant counter has fewer slow indices.
fn cheapest(rolled: &dyn Fn(), first_round: &dyn Fn(), unrolled: &dyn Fn()) {
    let apart = |form: &dyn Fn()| {
        let (before, scope) =
            (record::with(|trace| std::mem::take(&mut trace.slow_indices)), TraceScope::open());
        form();
        (scope.close(), record::with(|trace| std::mem::replace(&mut trace.slow_indices, before)))
    };
    let (instructions, slow_indices) = apart(rolled);
    if slow_indices > 0 && apart(first_round).1 < slow_indices {
        return unrolled();
    }
    splice(instructions);
    record::with(|trace| trace.slow_indices += slow_indices);
}
