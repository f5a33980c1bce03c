//! Running totals of each line.

use super::{cpu, gpu};
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::lines::is_plain;
use crate::algorithms::{identity, require_stageable, scan, segmented_scan};
use crate::caller::Caller;
use crate::ops::Add;
use crate::{Along, Buffer, Element, Number, Op, Result, Slice, Source};

impl<T: Element, S: Source<Item = T>> Along<'_, S> {
    /// [`View::inclusive_scan`](crate::View::inclusive_scan) of each line, in the array's shape.
    ///
    /// The grouping is fixed by the device, the shape and the view's type, so every run gives the same bits.
    #[track_caller]
    pub fn inclusive_scan(&self, op: impl Op<(T, T), Output = T>) -> Result<Buffer<T>> {
        let _caller = Caller::enter();
        // SAFETY: a scan writes every item.
        unsafe { self.view.new_output(|output| self.inclusive_scan_into(op, output)) }
    }

    /// As [`inclusive_scan`](Self::inclusive_scan), into an `output` as long as the view.
    #[track_caller]
    pub fn inclusive_scan_into(&self, op: impl Op<(T, T), Output = T>, output: &mut Slice<T>) -> Result<()> {
        let _caller = Caller::enter();
        if self.is_left_to_one_line(is_plain::<T>()) {
            return self.view.inclusive_scan_into(op, output);
        }
        self.scan_lines::<false, _>(T::zeroed(), op, output)
    }

    /// [`View::exclusive_scan`](crate::View::exclusive_scan) of each line, each from `initial`.
    #[track_caller]
    pub fn exclusive_scan(&self, initial: T, op: impl Op<(T, T), Output = T>) -> Result<Buffer<T>> {
        let _caller = Caller::enter();
        // SAFETY: a scan writes every item.
        unsafe { self.view.new_output(|output| self.exclusive_scan_into(initial, op, output)) }
    }

    /// As [`exclusive_scan`](Self::exclusive_scan), into an `output` as long as the view.
    #[track_caller]
    pub fn exclusive_scan_into(
        &self,
        initial: T,
        op: impl Op<(T, T), Output = T>,
        output: &mut Slice<T>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        if self.is_left_to_one_line(is_plain::<T>()) {
            return self.view.exclusive_scan_into(initial, op, output);
        }
        self.scan_lines::<true, _>(initial, op, output)
    }

    fn scan_lines<const EXCLUSIVE: bool, O: Op<(T, T), Output = T>>(
        &self,
        initial: T,
        op: O,
        output: &mut Slice<T>,
    ) -> Result<()> {
        if const { O::ADDS_HALVES } {
            let widened = self.adapt(|view| view.map(Widen));
            widened.scan::<EXCLUSIVE, _>(Widen.call((initial,)), Add, Round::NEAREST, output)
        } else {
            self.scan::<EXCLUSIVE, _>(initial, op, identity(), output)
        }
    }

    /// Writes `finish` of each running total. An inclusive scan ignores `initial`.
    fn scan<const EXCLUSIVE: bool, F: Op<(T,)>>(
        &self,
        initial: T,
        op: impl Op<(T, T), Output = T>,
        finish: F,
        output: &mut Slice<F::Output>,
    ) -> Result<()> {
        self.view.require_output(output)?;
        require_stageable::<T>("a scan along an axis")?;
        let (source, lines, to) = (self.view.source()?, self.lines, output.memory());
        if lines.items() == 0 {
            return Ok(());
        }
        // SAFETY: both hold the lines on this device, and the borrows keep them apart.
        unsafe {
            match self.view.begin(output.allocation())? {
                Some(call) => {
                    scan::on_gpu(source, EXCLUSIVE.then_some(initial), op, finish, to, &|scan| match lines
                        .inner
                    {
                        1 => segmented_scan::gpu::scan(&call, scan, lines.items(), Some(lines.len)),
                        _ => gpu::scan_columns(&call, scan, lines),
                    })
                }
                None => cpu::scan(source, lines, EXCLUSIVE.then_some(initial), op, finish, to),
            }
        }
    }
}

impl<T: Number, S: Source<Item = T>> Along<'_, S> {
    /// The inclusive scan with [`Add`].
    #[doc(alias = "cumsum")]
    pub fn inclusive_sum(&self) -> Result<Buffer<T>> {
        self.inclusive_scan(Add)
    }

    /// As [`inclusive_sum`](Self::inclusive_sum), into an `output` as long as the view.
    pub fn inclusive_sum_into(&self, output: &mut Slice<T>) -> Result<()> {
        self.inclusive_scan_into(Add, output)
    }
}
