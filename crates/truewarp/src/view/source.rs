use crate::fault::HostFaults;
use crate::gpu::Call;
use crate::kernel::{Dev, Ptr, Val};
use crate::{Element, Result};

/// The items that [`Source::get_batch`] gives.
pub(crate) const BATCH: usize = 32;

/// The recipe of a [`View`](crate::View): how to get the item at an index, on the host and in a kernel.
///
/// Only Truewarp implements it. Name it to take any view, as in `&View<impl Source<Item = f32>>`.
pub trait Source: Copy + Send + Sync {
    /// What it gives.
    type Item: Element;

    /// What a kernel needs to be told: addresses, lengths and captured values. All else that `read`
    /// records follows from the type, which is what kernels are cached by.
    #[doc(hidden)]
    type Params: Element;

    /// The size of the largest thing that it loads in order.
    #[doc(hidden)]
    const WIDEST: usize;

    /// The bytes that it loads for one item.
    #[doc(hidden)]
    const LOADED: usize;

    /// Whether it is [`Memory`](super::Memory).
    #[doc(hidden)]
    const IS_STORED: bool = false;

    /// Whether `get_inner` is faster than `get`.
    #[doc(hidden)]
    const HAS_SPECIAL_ENDS: bool = false;

    /// Whether it is the offsets of [`Device::equal_segments`](crate::Device::equal_segments).
    #[doc(hidden)]
    const IS_EQUAL_OFFSETS: bool = false;

    /// Whether `get_batch` is faster than `get`.
    #[doc(hidden)]
    const PREFERS_BATCHES: bool = false;

    #[doc(hidden)]
    fn params(&self) -> Self::Params;

    /// Whether it can be read in packs of `width` that start at multiples of `width`.
    #[doc(hidden)]
    fn is_aligned(&self, width: usize) -> bool;

    /// # Safety
    ///
    /// The source is on the CPU, its memory is still borrowed, and `index` is within its view.
    #[doc(hidden)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> Self::Item;

    /// # Safety
    ///
    /// As for `get`, and `index` is neither the first nor the last of its view.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn get_inner(&self, index: usize, faults: &HostFaults) -> Self::Item {
        // SAFETY: passed on to the caller.
        unsafe { self.get(index, faults) }
    }

    /// # Safety
    ///
    /// As for `get`, for each index of the batch.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn get_batch(&self, first: usize, faults: &HostFaults) -> [Self::Item; BATCH] {
        // SAFETY: passed on to the caller.
        std::array::from_fn(|offset| unsafe { self.get(first + offset, faults) })
    }

    #[doc(hidden)]
    fn read(&self, params: Dev<Self::Params>, access: Access) -> Vec<Dev<Self::Item>>;
}

/// One read by one thread. All of it lies within the view.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub(crate) first: Val<u64>,
    /// The width of an aligned pack, or `None` for one item.
    pub(crate) pack: Option<u32>,
    /// Whether `first` is known not to be zero.
    pub(crate) is_past_start: bool,
    pub(crate) fault_word: Ptr<u64>,
}

impl Access {
    pub(crate) fn count(self) -> u32 {
        self.pack.unwrap_or(1)
    }

    pub(crate) fn single(self, index: Val<u64>) -> Access {
        Access { first: index, pack: None, is_past_start: false, ..self }
    }

    /// `item` of each number below the count. A `collect` compiles to several times as much, for every source.
    pub(crate) fn each<T>(self, item: &dyn Fn(usize) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while items.len() < self.count() as usize {
            items.push(item(items.len()));
        }
        items
    }

    /// The index of the item of this number.
    #[track_caller]
    pub(crate) fn index(self, item: usize) -> Val<u64> {
        self.first + item as u64
    }

    pub(crate) fn indices(self) -> impl Iterator<Item = Val<u64>> {
        (0..self.count()).map(move |offset| self.first + u64::from(offset))
    }
}

/// A source that is plain memory, in one array or several, and so can be written too.
pub(crate) trait Storage: Source + 'static {
    /// What keeps host scratch alive.
    type HostScratch;

    /// Unwritten room for `len` items on the CPU, and its owner.
    fn host_scratch(len: usize) -> Result<(Self, Self::HostScratch)>;

    /// Unwritten room for `len` items, for the work that `call` queues.
    fn scratch(call: &Call, len: usize) -> Result<Self>;

    /// As [`Source::get`], with the same needs. Plain memory raises no faults.
    #[inline(always)]
    unsafe fn item(&self, index: usize) -> Self::Item {
        // SAFETY: passed on to the caller.
        unsafe { self.get(index, &HostFaults::default()) }
    }

    /// # Safety
    ///
    /// As for [`Source::get`], and nothing else accesses this item meanwhile.
    unsafe fn set(&self, index: usize, item: Self::Item);

    /// The same arrays, `count` items further on.
    fn skipped(self, count: usize) -> Self;

    /// As [`skipped`](Self::skipped), in a kernel.
    fn advanced(params: Dev<Self::Params>, count: Val<u64>) -> Dev<Self::Params>;

    /// Writes the first item of the arrays.
    fn write(params: Dev<Self::Params>, item: Dev<Self::Item>);
}
