//! Lazy arrays, and the sources that they are made of.

mod capture;
mod chain;
mod checked;
mod columns;
mod filtered;
mod gather;
mod generate;
mod host;
mod items;
mod map;
mod memory;
mod part;
mod reverse;
mod scattered;
mod source;
mod windows;
mod zip;

use std::fmt;

pub use chain::Chain;
pub use columns::{Columns, Unzip, zip};
pub use filtered::Filtered;
pub use gather::Gather;
pub use generate::{Range, Repeat};
pub use items::Items;
pub use map::Map;
pub use memory::Memory;
pub use part::Part;
pub use reverse::Reverse;
pub(crate) use scattered::{Locate, SCATTERED_READ_BYTES, Scattered};
pub use source::Source;
pub(crate) use source::{Access, BATCH, Storage};
pub use windows::Windows;
pub use zip::Zip;

use crate::gpu::{Call, Region};
use crate::{Buffer, Device, Element, Error, Pending, Result, Slice, SliceMut};

/// An array that is computed where it is read. Adaptors cost nothing until an algorithm consumes the
/// view, and then fuse into its kernel.
///
/// An adaptor's error, such as zipping different lengths, comes back from that algorithm.
///
/// Where a call takes a second array, pass a view, `&view` or `&buffer`. Adaptors take their view by value:
/// `clone` it to use it again, which copies no items.
///
/// ```
/// use truewarp::{Device, op, zip};
///
/// let device = Device::virtual_gpu()?;
/// let (mut heat, flow) = (device.upload(&[0.0f32, 8.0, 4.0, 0.0])?, device.upload(&[1.0f32; 4])?);
///
/// // A stencil, with a zero beyond each end.
/// let padded = device.repeat(0.0, 1).chain(&heat).chain(device.repeat(0.0, 1));
/// let change = padded.windows().map(op!(|[left, own, right]: [f32; 3]| left - 2.0 * own + right)).collect()?;
/// heat.transform_with(change.iter().zip(&flow), op!(|own: f32, (change, flow): (f32, f32)| own + change / 4.0 + flow))?;
/// assert_eq!(heat.to_vec()?, [3.0, 6.0, 5.0, 2.0]);
///
/// let rows = zip((device.range(0..4), &heat, &change));
/// let (cells, _, changes) = rows.filter(op!(|(_, heat, _): (u64, f32, f32)| heat > 4.0)).unzip()?;
/// assert_eq!((cells.to_vec()?, changes.to_vec()?), (vec![1, 2], vec![-12.0, 0.0]));
/// # Ok::<(), truewarp::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a view does nothing until an algorithm consumes it"]
pub struct View<'a, S> {
    device: Device,
    /// Every index below `len` may be read, unless there is an `error`.
    source: S,
    len: usize,
    reads: Vec<Region<'a>>,
    error: Option<Error>,
}

impl<'a, S: Source> View<'a, S> {
    pub(crate) fn new(device: &Device, source: S, len: usize, reads: Option<Region<'a>>) -> View<'a, S> {
        View { device: device.clone(), source, len, reads: reads.into_iter().collect(), error: None }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device whose stream runs the algorithms that consume this view: that of its first part.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The same view, consumed on another stream of the same GPU.
    pub fn on(self, stream: &Device) -> View<'a, S> {
        let same = stream.require_same_memory(&self.device);
        View { device: stream.clone(), ..self.requiring(same) }
    }

    pub(crate) fn failed(self, error: Error) -> View<'a, S> {
        self.requiring(Err(error))
    }

    fn requiring(self, condition: Result<()>) -> View<'a, S> {
        View { error: self.error.or(condition.err()), ..self }
    }

    /// The same view, for operators that read `memory` through its address.
    pub(crate) fn reading<T: Element>(mut self, memory: &'a Slice<T>) -> View<'a, S> {
        let same = self.device.require_same_memory(memory.device());
        self.reads.extend(memory.allocation());
        self.requiring(same)
    }

    /// The first `len` items, or all if there are fewer.
    pub(crate) fn first(self, len: usize) -> View<'a, S> {
        View { len: self.len.min(len), ..self }
    }

    /// A view of the same length and memory.
    pub(crate) fn adapt<N>(self, wrap: impl FnOnce(S) -> N) -> View<'a, N> {
        View {
            device: self.device,
            source: wrap(self.source),
            len: self.len,
            reads: self.reads,
            error: self.error,
        }
    }

    /// A view of this one's length that also reads `other`.
    pub(crate) fn join<O, N>(mut self, other: View<'a, O>, wrap: impl FnOnce(S, O) -> N) -> View<'a, N> {
        let same = self.device.require_same_memory(&other.device);
        self.reads.extend(other.reads);
        self.requiring(other.error.map_or(same, Err)).adapt(|source| wrap(source, other.source))
    }

    /// The source, unless an adaptor failed.
    pub(crate) fn source(&self) -> Result<S> {
        self.error.clone().map_or(Ok(self.source), Err)
    }

    /// Checks that `output` can take one item for each of this view's.
    pub(crate) fn require_output<T: Element>(&self, output: &Slice<T>) -> Result<()> {
        self.source()?;
        self.device.require_same_memory(output.device())?;
        crate::error::same_length(self.len, output.len())
    }

    /// The memory that it reads.
    pub(crate) fn regions(&self) -> impl Iterator<Item = Region<'a>> {
        self.reads.iter().copied()
    }

    /// Begins a call that reads this view and writes `writes`. `None` on the CPU.
    ///
    /// Faults pass from what is read to `writes`, so those must list every buffer that the call writes.
    pub(crate) fn begin<'s>(
        &'s self,
        writes: impl IntoIterator<Item = Region<'s>>,
    ) -> Result<Option<Call<'s>>> {
        self.device.queue().map(|queue| Call::new(queue, self.reads.iter().copied(), writes)).transpose()
    }

    /// A buffer of this view's length, all of which `write` writes.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::written_by`].
    pub(crate) unsafe fn new_output<T: Element>(
        &self,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Buffer<T>> {
        self.source()?;
        // SAFETY: passed on to the caller.
        unsafe { Buffer::written_by(&self.device, self.len, write) }
    }

    /// Room for a result of up to `most` items, in a call that waits to learn how long that is.
    ///
    /// # Safety
    ///
    /// It is cut to the items that were written before it is read or given out.
    pub(crate) unsafe fn room_for<T: Element>(&self, most: usize) -> Result<Buffer<T>> {
        self.source()?;
        self.device.require_able_to_wait()?;
        // SAFETY: passed on to the caller.
        unsafe { self.device.unwritten(most) }
    }

    /// What `write` puts at the start of room for `most` items. Waits.
    ///
    /// # Safety
    ///
    /// `write` writes as many items as it says, and reads none first.
    pub(crate) unsafe fn collect_some<T: Element>(
        &self,
        most: usize,
        write: impl FnOnce(&mut Slice<T>) -> Result<Pending<u64>>,
    ) -> Result<Buffer<T>> {
        // SAFETY: it is cut below.
        let mut kept = unsafe { self.room_for(most)? };
        let count = write(&mut kept)?.get()?;
        kept.cut_to(count).map(|()| kept)
    }

    /// Two results of one length, up to this view's. Waits.
    ///
    /// # Safety
    ///
    /// `write` writes as many items to the start of both outputs as it says.
    pub(crate) unsafe fn collect_pairs<A: Element, B: Element>(
        &self,
        write: impl FnOnce(&mut Slice<A>, &mut Slice<B>) -> Result<Pending<u64>>,
    ) -> Result<(Buffer<A>, Buffer<B>)> {
        // SAFETY: both are cut below.
        let (mut first, mut second) = unsafe { (self.room_for(self.len)?, self.room_for(self.len)?) };
        let count = write(&mut first, &mut second)?.get()?;
        first.cut_to(count).and(second.cut_to(count)).map(|()| (first, second))
    }

    /// Checks that two outputs are on this view's device, and equally long.
    pub(crate) fn require_paired_outputs<A: Element, B: Element>(
        &self,
        first: &Slice<A>,
        second: &Slice<B>,
    ) -> Result<()> {
        self.device.require_same_memory(first.device())?;
        self.device.require_same_memory(second.device())?;
        crate::error::same_length(first.len(), second.len())
    }
}

impl<S> fmt::Debug for View<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("len", &self.len).field("device", &self.device).finish_non_exhaustive()
    }
}

/// A view, a reference to one or to something that can be viewed whole, or a tuple of such [columns](zip()).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of known length on a device",
    label = "expected a view or `&buffer`",
    note = "a filter has no length yet: `collect()?` it first, and pass a reference to that",
    note = "bring a host's slice or `Vec` over with `device.upload(&items)?`"
)]
pub trait IntoView<'a> {
    /// What the view is made of.
    type Source: Source;

    /// The view.
    fn into_view(self) -> View<'a, Self::Source>;
}

impl<'a, 'v: 'a, S: Source> IntoView<'a> for View<'v, S> {
    type Source = S;

    fn into_view(self) -> View<'a, S> {
        self
    }
}

impl<'a, 'v: 'a, S: Source> IntoView<'a> for &View<'v, S> {
    type Source = S;

    fn into_view(self) -> View<'a, S> {
        self.clone()
    }
}

macro_rules! viewed_whole {
    ($($owner:ty),*) => {$(
        impl<'a, 'r: 'a, T: Element> IntoView<'a> for &'r $owner {
            type Source = Memory<T>;

            fn into_view(self) -> View<'a, Memory<T>> {
                self.iter()
            }
        }
    )*};
}

#[cfg(feature = "cudarc")]
pub(crate) use viewed_whole;

viewed_whole!(Slice<T>, Buffer<T>, SliceMut<'_, T>);
