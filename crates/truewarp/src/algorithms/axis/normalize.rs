//! Mapping each item with the total of its line, as a softmax or a layer norm does.

use super::gpu;
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::{identity, require_stageable};
use crate::caller::Caller;
use crate::erased::{Applied, Sourced};
use crate::ops::Add;
use crate::view::Map;
use crate::{Along, Buffer, Element, Op, Result, Slice, Source, op};

impl<T: Element, S: Source<Item = T>> Along<'_, S> {
    /// `finish` of each item and its line's total, in the array's own shape. The total is the combination by `op`
    /// of `start` of each item, as in [`reduce`](Self::reduce).
    ///
    /// On a GPU, many rows are read from memory only once.
    ///
    /// Columns, and a few very long rows, take two passes. This is a softmax:
    ///
    /// ```
    /// use truewarp::{Commutative, Device, op};
    ///
    /// let scores = Device::best().upload(&[1.0f32, 1.0, 500.0, 300.0])?;
    /// // A total is the greatest score, and the sum of the powers relative to it.
    /// let merge = op!(|a: (f32, f32), b: (f32, f32)| {
    ///     let (high, low) = if a.0 < b.0 { (b, a) } else { (a, b) };
    ///     (high.0, low.1.mul_add((low.0 - high.0).exp(), high.1))
    /// });
    /// let shares = scores.iter().along(&[2, 2], 1).normalize(
    ///     op!(|score: f32| (score.max(f32::MIN), 1.0f32)),
    ///     Commutative(merge),
    ///     op!(|score: f32, (greatest, sum): (f32, f32)| (score - greatest).exp() * (1.0 / sum)),
    /// )?;
    /// assert_eq!(shares.to_vec()?, [0.5, 0.5, 1.0, 0.0]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    #[doc(alias = "softmax")]
    #[doc(alias = "layer_norm")]
    #[doc(alias = "keepdims")]
    #[track_caller]
    pub fn normalize<A: Element, U: Element>(
        &self,
        start: impl Op<(T,), Output = A>,
        op: impl Op<(A, A), Output = A>,
        finish: impl Op<(T, A), Output = U>,
    ) -> Result<Buffer<U>> {
        let _caller = Caller::enter();
        // SAFETY: the call writes every item.
        unsafe { self.view.new_output(|output| self.normalize_into(start, op, finish, output)) }
    }

    /// As [`normalize`](Self::normalize), into an `output` as long as the array.
    #[track_caller]
    pub fn normalize_into<A: Element, U: Element, O: Op<(A, A), Output = A>>(
        &self,
        start: impl Op<(T,), Output = A>,
        op: O,
        finish: impl Op<(T, A), Output = U>,
        output: &mut Slice<U>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(self.lines.len, output)?;
        require_stageable::<A>("a reduction along an axis")?;
        let (source, lines) = (self.view.source()?, self.lines);
        if output.is_empty() {
            return Ok(());
        }
        if const { !O::ADDS_HALVES }
            && let Some(call) = self.view.begin(output.allocation())?
        {
            let (op, finish, output) =
                (&Applied::new(op), &Applied::new(finish), output.as_device_ptr().address());
            let sources = (&Sourced(Map::new(source, start)) as _, &Sourced(source) as _);
            // SAFETY: the source and the output hold the lines, on this device and apart.
            if unsafe {
                gpu::reduce_then_map(&call, sources, lines, gpu::Reduction::Fold { op, finish, output })?
            } {
                return Ok(());
            }
        }
        // SAFETY: a fold writes every item, and the buffer ends with this call.
        let mut totals = unsafe { Buffer::<A>::scratch(self.view.device(), lines.count())? };
        let started = self.adapt(|view| view.map(start));
        if const { O::ADDS_HALVES } {
            started.adapt(|view| view.map(Widen)).fold(Add, Round::NEAREST, Ok(A::zeroed()), &mut totals)?;
        } else {
            started.fold(op, identity(), Ok(A::zeroed()), &mut totals)?;
        }
        let (slab, inner) = (lines.len * lines.inner, lines.inner);
        let finished = op!(|(index, item): (u64, T)| {
            let (outer, within) = (index as usize / slab, index as usize % slab);
            finish.call((item, totals[if inner == 1 { outer } else { outer * inner + within % inner }]))
        });
        self.view.clone().enumerate().map(finished).write_into(output)
    }
}
