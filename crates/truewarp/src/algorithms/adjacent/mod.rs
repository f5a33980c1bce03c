//! Each item combined with its neighbour.

mod cpu;
mod gpu;
mod neighbours;

use neighbours::Neighbours;
pub(crate) use neighbours::{LEFT, RIGHT};

use crate::{Element, Op, Result, Slice, Source, View, fault, op};

impl<'a, S: Source> View<'a, S> {
    /// `op(item, the one before it)` for each item. The first is kept as it is.
    ///
    /// With [`Subtract`](crate::ops::Subtract), this undoes an inclusive sum.
    pub fn adjacent_difference<O>(self, op: O) -> View<'a, impl Source<Item = S::Item> + use<S, O>>
    where
        O: Op<(S::Item, S::Item), Output = S::Item>,
    {
        self.with_neighbours::<LEFT>().map(difference(op))
    }

    /// `op(item, the one after it)` for each item. The last is kept as it is.
    pub fn adjacent_difference_right<O>(self, op: O) -> View<'a, impl Source<Item = S::Item> + use<S, O>>
    where
        O: Op<(S::Item, S::Item), Output = S::Item>,
    {
        self.with_neighbours::<RIGHT>().map(difference(op))
    }

    pub(crate) fn with_neighbours<const SIDE: bool>(self) -> View<'a, Neighbours<S, SIDE>> {
        let len = self.len();
        self.adapt(|source| Neighbours::new(source, len))
    }
}

impl<T: Element> Slice<T> {
    /// As [`View::adjacent_difference`], in place.
    pub fn adjacent_difference_in_place(&mut self, op: impl Op<(T, T), Output = T>) -> Result<()> {
        self.differences_in_place::<LEFT>(op)
    }

    /// As [`View::adjacent_difference_right`], in place.
    pub fn adjacent_difference_right_in_place(&mut self, op: impl Op<(T, T), Output = T>) -> Result<()> {
        self.differences_in_place::<RIGHT>(op)
    }

    fn differences_in_place<const SIDE: bool>(&mut self, op: impl Op<(T, T), Output = T>) -> Result<()> {
        self.device().require_captures(&op)?;
        if self.len() < 2 {
            return Ok(());
        }
        // SAFETY: the slice holds `len` items on its device, and is borrowed for writing.
        unsafe {
            match self.iter().begin(self.allocation())? {
                Some(call) => gpu::in_place::<T, SIDE>(&call, self.memory(), self.len(), difference(op)),
                None => fault::watch(|| cpu::in_place::<T, SIDE>(self.memory(), self.len(), op))?,
            }
        }
    }
}

/// From what [`Neighbours`] gives to the result.
fn difference<T: Element, O: Op<(T, T), Output = T>>(op: O) -> impl Op<((T, T, bool),), Output = T> {
    op!(|(item, neighbour, exists): (T, T, bool)| if exists { op.call((item, neighbour)) } else { item })
}
