//! Combining the items of each line into one.

use super::{cpu, gpu};
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::lines::{Extreme, is_plain};
use crate::algorithms::{identity, require_stageable};
use crate::caller::Caller;
use crate::erased::{Applied, Sourced};
use crate::ops::{Add, ArgMax, ArgMin, Max, Min};
use crate::{Along, Buffer, Element, Error, Number, Op, Result, Scalar, Slice, Source, op};

impl<S: Source> Along<'_, S> {
    /// [`View::reduce`](crate::View::reduce) of each line. An empty one gives `initial`.
    ///
    /// The grouping is fixed by the device, the shape and the view's type, so every run gives the same bits.
    #[track_caller]
    pub fn reduce(
        &self,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|output| self.reduce_into(initial, op, output)) }
    }

    /// As [`reduce`](Self::reduce), into an `output` with an item for each line.
    #[track_caller]
    pub fn reduce_into<O: Op<(S::Item, S::Item), Output = S::Item>>(
        &self,
        initial: S::Item,
        op: O,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        if const { O::ADDS_HALVES } {
            let (start, round) = (Widen.call((initial,)), Round::<S::Item>::NEAREST);
            let finish = op!(|total: f32| round.call((start + total,)));
            self.adapt(|view| view.map(Widen)).fold(Add, finish, Ok(initial), output)
        } else {
            self.fold(op, op!(|total: S::Item| op.call((initial, total))), Ok(initial), output)
        }
    }

    /// `finish` of the combination of each line's items, or `if_empty`.
    pub(super) fn fold<O, F>(
        &self,
        op: O,
        finish: F,
        if_empty: Result<F::Output>,
        output: &mut Slice<F::Output>,
    ) -> Result<()>
    where
        O: Op<(S::Item, S::Item), Output = S::Item>,
        F: Op<(S::Item,)>,
    {
        self.require_output(1, output)?;
        require_stageable::<S::Item>("a reduction along an axis")?;
        let (source, lines, to) = (self.view.source()?, self.lines, output.memory());
        if lines.items() == 0 {
            let value = if lines.len == 0 { if_empty? } else { Element::zeroed() };
            return self.view.device().repeat(value, lines.count()).write_into(output);
        }
        // SAFETY: the source holds the lines and the output an item for each, on this device and apart.
        unsafe {
            match self.view.begin(output.allocation())? {
                Some(call) => {
                    let (op, finish, output) =
                        (&Applied::new(op), &Applied::new(finish), to.params().address());
                    gpu::reduce(&call, &Sourced(source), lines, gpu::Reduction::Fold { op, finish, output })
                }
                None => cpu::fold(source, lines, op, finish, to),
            }
        }
    }
}

impl<T: Number, S: Source<Item = T>> Along<'_, S> {
    /// [`View::sum`](crate::View::sum) of each line.
    pub fn sum(&self) -> Result<Buffer<T>> {
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|output| self.sum_into(output)) }
    }

    /// As [`sum`](Self::sum), into an `output` with an item for each line.
    pub fn sum_into(&self, output: &mut Slice<T>) -> Result<()> {
        if const { T::KIND.is_half() } {
            self.adapt(|view| view.map(Widen)).fold(Add, Round::NEAREST, Ok(T::zeroed()), output)
        } else {
            self.fold(Add, identity(), Ok(T::zeroed()), output)
        }
    }
}

impl<T: Scalar, S: Source<Item = T>> Along<'_, S> {
    /// The smallest item of each line. As in NumPy, a NaN wins, a tie goes to the first, and an axis of no length
    /// is an error.
    pub fn min(&self) -> Result<Buffer<T>> {
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|output| self.min_into(output)) }
    }

    /// As [`min`](Self::min), into an `output` with an item for each line.
    pub fn min_into(&self, output: &mut Slice<T>) -> Result<()> {
        if const { is_plain::<T>() } {
            self.best("min", Extreme::Smallest, Some(output), None)
        } else {
            self.fold(Min, identity(), Err(Error::Empty("min")), output)
        }
    }

    /// The largest item of each line, by the rules of [`min`](Self::min).
    pub fn max(&self) -> Result<Buffer<T>> {
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|output| self.max_into(output)) }
    }

    /// As [`max`](Self::max), into an `output` with an item for each line.
    pub fn max_into(&self, output: &mut Slice<T>) -> Result<()> {
        if const { is_plain::<T>() } {
            self.best("max", Extreme::Largest, Some(output), None)
        } else {
            self.fold(Max, identity(), Err(Error::Empty("max")), output)
        }
    }

    /// For each line, the index along the axis of the item that [`min`](Self::min) gives.
    pub fn argmin(&self) -> Result<Buffer<u64>> {
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|indices| self.argmin_into(indices)) }
    }

    /// As [`argmin`](Self::argmin), into `indices` with an item for each line.
    pub fn argmin_into(&self, indices: &mut Slice<u64>) -> Result<()> {
        if const { is_plain::<T>() } {
            self.best("argmin", Extreme::Smallest, None, Some(indices))
        } else {
            self.best_of_pairs("argmin", ArgMin, indices)
        }
    }

    /// For each line, the index along the axis of the item that [`max`](Self::max) gives.
    pub fn argmax(&self) -> Result<Buffer<u64>> {
        // SAFETY: a reduction writes every item.
        unsafe { self.one_per_line(|indices| self.argmax_into(indices)) }
    }

    /// As [`argmax`](Self::argmax), into `indices` with an item for each line.
    pub fn argmax_into(&self, indices: &mut Slice<u64>) -> Result<()> {
        if const { is_plain::<T>() } {
            self.best("argmax", Extreme::Largest, None, Some(indices))
        } else {
            self.best_of_pairs("argmax", ArgMax, indices)
        }
    }

    /// Writes the first extreme item of each line, or its index. The items are [plain](is_plain).
    fn best(
        &self,
        name: &'static str,
        extreme: Extreme,
        values: Option<&mut Slice<T>>,
        indices: Option<&mut Slice<u64>>,
    ) -> Result<()> {
        let (values, indices) = (values.as_deref(), indices.as_deref());
        values.map_or(Ok(()), |values| self.require_output(1, values))?;
        indices.map_or(Ok(()), |indices| self.require_output(1, indices))?;
        let (source, lines) = (self.view.source()?, self.lines);
        if lines.items() == 0 {
            return if lines.len == 0 { Err(Error::Empty(name)) } else { Ok(()) };
        }
        let writes = [values.and_then(Slice::allocation), indices.and_then(Slice::allocation)];
        let (values, indices) = (values.map(Slice::memory), indices.map(Slice::memory));
        // SAFETY: the source holds the lines and each output an item for each, on this device and apart.
        unsafe {
            match self.view.begin(writes.into_iter().flatten())? {
                Some(call) => {
                    let (values, indices) =
                        (values.map(|it| it.params().address()), indices.map(|it| it.params().address()));
                    gpu::reduce(
                        &call,
                        &Sourced(source),
                        lines,
                        gpu::Reduction::Best { extreme, values, indices },
                    )
                }
                None => cpu::best(source, lines, extreme, values, indices),
            }
        }
    }

    /// For integers of 16 bytes.
    fn best_of_pairs(
        &self,
        name: &'static str,
        better: impl Op<((u64, T), (u64, T)), Output = (u64, T)>,
        indices: &mut Slice<u64>,
    ) -> Result<()> {
        let (len, inner) = (self.lines.len as u64, self.lines.inner as u64);
        let along_axis = op!(|(index, _): (u64, T)| index / inner % len);
        self.adapt(|view| view.enumerate()).fold(better, along_axis, Err(Error::Empty(name)), indices)
    }
}
