use std::fmt;

use super::lines::Lines;
use crate::error::same_length;
use crate::{Buffer, Element, Result, Slice, Source, View};

/// A view as an array of several dimensions, with one axis chosen to work along. [`View::along`] makes it.
///
/// A *line* is the items that differ only in their index on that axis. Each call treats every line on its own, and
/// gives its results in C order: in the array's shape, or with that axis removed or shortened.
///
/// No call waits. Indices are `u64`, counted along the axis. For an array in Fortran order, reverse the shape
/// and count the axis from the other end.
///
/// # Limits
///
/// - Reductions and scans take items of up to 192 bytes.
/// - Sorts and top-k are fast for numbers of up to eight bytes and for `bool`. Other items, of up to 184 bytes,
///   are copied out with their indices and take the merge sort, with scratch of twice the size of both.
/// - On a GPU, a top-k with `k` in the thousands may read its input up to eight times, and an argsort of several
///   lines takes an axis of fewer than 2^32 items.
///
/// # Examples
///
/// ```
/// use truewarp::{Device, Order, op};
///
/// let device = Device::best();
/// let scores = device.upload(&[
///     0.5f32, 3.0, 1.0, 3.0,
///     2.0,   -1.0, 4.0, 0.0,
/// ])?;
/// let (rows, columns) = (scores.iter().along(&[2, 4], 1), scores.iter().along(&[2, 4], 0));
///
/// assert_eq!(columns.sum()?.to_vec()?, [2.5, 2.0, 5.0, 3.0]);
/// assert_eq!(rows.argmax()?.to_vec()?, [1, 2]);
/// assert_eq!(rows.inclusive_sum()?.to_vec()?, [0.5, 3.5, 4.5, 7.5, 2.0, 1.0, 5.0, 5.0]);
/// assert_eq!(columns.argsort(Order::Ascending)?.to_vec()?, [0, 1, 0, 1, 1, 0, 1, 0]);
///
/// let (values, indices) = rows.top_k(2, Order::Descending)?;
/// assert_eq!((values.to_vec()?, indices.to_vec()?), (vec![3.0, 3.0, 4.0, 2.0], vec![1, 3, 2, 0]));
///
/// // Views fuse here too, so the squared norms of the rows take one pass.
/// let norms = scores.iter().map(op!(|x: f32| x * x)).along(&[2, 4], 1).sum()?;
/// assert_eq!(norms.to_vec()?, [19.25, 21.0]);
/// # Ok::<(), truewarp::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "it does nothing until an algorithm consumes it"]
pub struct Along<'a, S> {
    /// It has as many items as the lines, unless it holds an error.
    pub(super) view: View<'a, S>,
    pub(super) lines: Lines,
}

impl<'a, S: Source> View<'a, S> {
    /// These items as an array of `shape` in C order, to reduce, scan or sort along `axis`.
    ///
    /// A shape that does not hold exactly these items, or has no such axis, gives [`Error::BadShape`](crate::Error::BadShape) from the call
    /// that consumes the result.
    ///
    /// ```
    /// let matrix = truewarp::Device::cpu().upload(&[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(matrix.iter().along(&[2, 3], 0).sum()?.to_vec()?, [5, 7, 9]);
    /// assert_eq!(matrix.iter().along(&[2, 3], 1).sum()?.to_vec()?, [6, 15]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    #[doc(alias = "axis")]
    pub fn along(self, shape: &[usize], axis: usize) -> Along<'a, S> {
        match Lines::of(shape, axis, self.len()) {
            Ok(lines) => Along { view: self, lines },
            Err(error) => Along { view: self.failed(error), lines: Lines::NONE },
        }
    }
}

impl<'a, S: Source> Along<'a, S> {
    /// The same lines of a view that is as long.
    pub(super) fn adapt<N>(&self, adapt: impl FnOnce(View<'a, S>) -> View<'a, N>) -> Along<'a, N> {
        Along { view: adapt(self.view.clone()), lines: self.lines }
    }

    /// Whether this is a single line for the view's own algorithm. The CPU keeps one that it does faster here.
    pub(super) fn is_left_to_one_line(&self, is_faster_on_cpu: bool) -> bool {
        self.lines.count() == 1 && !(is_faster_on_cpu && self.view.device().queue().is_none())
    }

    /// Checks that `output` can take `per_line` results for each line, which is one or at most their length.
    pub(super) fn require_output<T: Element>(&self, per_line: usize, output: &Slice<T>) -> Result<()> {
        self.view.source()?;
        self.view.device().require_same_memory(output.device())?;
        same_length(self.lines.count() * per_line, output.len())
    }

    /// A buffer with one result for each line.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::written_by`].
    pub(super) unsafe fn one_per_line<T: Element>(
        &self,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Buffer<T>> {
        self.view.source()?;
        // SAFETY: passed on to the caller.
        unsafe { Buffer::written_by(self.view.device(), self.lines.count(), write) }
    }
}

impl<S> fmt::Debug for Along<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Along").field("view", &self.view).field("lines", &self.lines).finish()
    }
}
