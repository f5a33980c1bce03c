//! Combining all items into one.

pub(super) mod cpu;
pub(super) mod gpu;

use super::accumulate::{Round, Widen};
use super::identity;
use crate::algorithms::lines::{Extreme, is_plain};
use crate::erased::{Applied, Sourced};
use crate::ops::{Add, ArgMax, ArgMin, Max, Min};
use crate::view::Storage;
use crate::{Element, Error, Op, Pending, Result, Scalar, Source, Summable, View, op};

impl<'a, S: Source> View<'a, S> {
    /// Combines `initial` and then every item, in order.
    ///
    /// `op` must be associative. It sees only `initial`, real items and its own results, always with the
    /// earlier on the left, so `initial` need not be an identity. Wrapping it in [`Commutative`](crate::Commutative) lets
    /// items be reordered, which can be faster.
    #[track_caller]
    pub fn reduce<O>(&self, initial: S::Item, op: O) -> Result<Pending<S::Item>>
    where
        O: Op<(S::Item, S::Item), Output = S::Item>,
    {
        if const { O::ADDS_HALVES } {
            let (start, round) = (Widen.call((initial,)), Round::<S::Item>::NEAREST);
            let rounded = op!(|total: f32| round.call((start + total,)));
            return self.clone().map(Widen).reduce_then(Add, rounded, Ok(initial));
        }
        let after_initial = op!(|total: S::Item| op.call((initial, total)));
        self.reduce_then(op, after_initial, Ok(initial))
    }

    /// The sum, which is zero for no items. Integers wrap: [`cast`](Self::cast) first for a wider sum.
    ///
    /// Floats are added in an order that is fixed by the device and the length, so every run gives the
    /// same bits. 16-bit floats are added as `f32` and rounded once. Tuples and arrays are added part by part.
    #[track_caller]
    pub fn sum(&self) -> Result<Pending<S::Item>>
    where
        S::Item: Summable,
    {
        let zero = Ok(S::Item::zeroed());
        if const { S::Item::IS_HALF } {
            return self.clone().map(Widen).reduce_then(Add, Round::NEAREST, zero);
        }
        self.reduce_then(Add, identity(), zero)
    }

    /// The smallest item. As in NumPy, a NaN wins, a tie goes to the first, and no items is an error.
    pub fn min(&self) -> Result<Pending<S::Item>>
    where
        S::Item: Scalar,
    {
        self.best_value(Min, Extreme::Smallest, "min")
    }

    /// The largest item, by the rules of [`min`](Self::min).
    pub fn max(&self) -> Result<Pending<S::Item>>
    where
        S::Item: Scalar,
    {
        self.best_value(Max, Extreme::Largest, "max")
    }

    /// The index and the value of the item that [`min`](Self::min) gives.
    pub fn argmin(&self) -> Result<Pending<(u64, S::Item)>>
    where
        S::Item: Scalar,
    {
        self.best(ArgMin, Extreme::Smallest, "argmin")
    }

    /// The index and the value of the item that [`max`](Self::max) gives.
    pub fn argmax(&self) -> Result<Pending<(u64, S::Item)>>
    where
        S::Item: Scalar,
    {
        self.best(ArgMax, Extreme::Largest, "argmax")
    }

    /// The number of items that pass `test`.
    pub fn count(&self, test: impl Op<(S::Item,), Output = bool>) -> Result<Pending<u64>> {
        self.clone().map(test).cast::<u64>().sum()
    }

    fn best<T: Element>(
        &self,
        pick_first: impl Op<((u64, T), (u64, T)), Output = (u64, T)>,
        extreme: Extreme,
        name: &'static str,
    ) -> Result<Pending<(u64, T)>>
    where
        S: Source<Item = T>,
    {
        if const { !is_plain::<T>() } || self.device().queue().is_some() || self.is_empty() {
            return self.clone().enumerate().reduce_then(pick_first, identity(), Err(Error::Empty(name)));
        }
        // SAFETY: the source holds `len` plain items on the CPU.
        Pending::known(self.device(), unsafe { cpu::best(self.source()?, self.len(), extreme)? })
    }

    fn best_value<T: Element, O: Op<(T, T), Output = T>>(
        &self,
        pick: O,
        extreme: Extreme,
        name: &'static str,
    ) -> Result<Pending<T>>
    where
        S: Source<Item = T>,
    {
        if const { O::COMMUTATIVE } || self.device().queue().is_some() || self.is_empty() {
            return self.reduce_then(pick, identity(), Err(Error::Empty(name)));
        }
        // SAFETY: the source holds `len` floats on the CPU.
        Pending::known(self.device(), unsafe { cpu::best(self.source()?, self.len(), extreme)?.1 })
    }

    /// `finish` of the combination of all items, or `if_empty`.
    #[track_caller]
    pub(super) fn reduce_then<O, F>(
        &self,
        op: O,
        finish: F,
        if_empty: Result<F::Output>,
    ) -> Result<Pending<F::Output>>
    where
        O: Op<(S::Item, S::Item), Output = S::Item>,
        F: Op<(S::Item,)>,
    {
        let source = self.source()?;
        super::require_combinable::<S::Item>("a reduction")?;
        if self.is_empty() {
            return Pending::known(self.device(), if_empty?);
        }
        // SAFETY: the source holds `len` items on this device, and both forms write the result.
        unsafe {
            Pending::written_by(self.device(), |result| match self.begin(result.as_count())? {
                Some(call) => gpu::reduce(
                    &call,
                    &Sourced(source),
                    self.len(),
                    &Applied::new(op),
                    &Applied::new(finish),
                    result.as_device_ptr().address(),
                ),
                None => cpu::reduce(source, self.len(), op)
                    .and_then(|total| crate::fault::watch(|| result.memory().set(0, finish.call((total,))))),
            })
            .map(|total| total.mirrored())
        }
    }
}
