//! Sorts by key.
//!
//! `sort_x` works in place on a slice. On a view, `sorted_x` gives a new buffer and `sort_x_into` writes to the caller's.
//!
//! Every form is one algorithm: move items from a source to storage, in the order of an unsigned radix
//! that an operator computes from each. Keys too long for a radix go to the merge sort.

use super::destination::{Destination, Placement};
use super::key_sort::{HostSort, cpu, gpu, top_down};
use super::{axis, identity, key_of, require_stageable};
use crate::algorithms::lines::{Lines, is_plain};
use crate::caller::Caller;
use crate::compose::{chain, on_keys};
use crate::erased::{AnySource, Applied, Sourced};
use crate::gpu::Call;
use crate::kernel::host::cast;
use crate::order::{Order, Radix, with_radix};
use crate::view::{Map, Memory, Storage};
use crate::{Buffer, Element, Error, Integer, IntoView, Op, Result, Slice, Source, View};

const STABLE: bool = true;
const UNSTABLE: bool = false;

impl<T: Element> Slice<T> {
    /// Sorts in ascending [`Order`], and keeps equal items in their order.
    ///
    /// Like every sort here, it keeps every value's bits. It takes scratch of the size of the data, and from
    /// 4 MiB of it, under 5% more. It skips the bytes in which no two keys differ, and sorted input.
    ///
    /// On a GPU this is a radix sort with one pass for each byte of the key. A computed view always pays for its
    /// lowest byte. Keys of more than eight bytes, padding apart, take the merge sort, which then needs fewer
    /// passes.
    ///
    /// On a CPU with AVX2 or AVX-512, numbers of four or eight bytes take a vectorised quicksort, and other
    /// items a radix sort.
    #[track_caller]
    pub fn sort(&mut self) -> Result<()> {
        let _caller = Caller::enter();
        self.sort_whole::<STABLE>(Order::Ascending)
    }

    /// Sorts in descending order. Equal keys keep their order, and NaNs are still last.
    #[track_caller]
    pub fn sort_descending(&mut self) -> Result<()> {
        let _caller = Caller::enter();
        self.sort_whole::<STABLE>(Order::Descending)
    }

    /// Sorts by `key` of each item, which is computed anew wherever it is needed.
    #[track_caller]
    pub fn sort_by_key(&mut self, key: impl Op<(T,)>, order: Order) -> Result<()> {
        let _caller = Caller::enter();
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().sort_to::<STABLE, _>(self.as_destination(Placement::InPlace), key, order) }
    }

    /// Sorts these keys, and moves each of `values`, of which there must be as many, with its key.
    #[track_caller]
    pub fn sort_pairs<V: Element>(&mut self, values: &mut Slice<V>, order: Order) -> Result<()> {
        let _caller = Caller::enter();
        let (pairs, target) =
            (self.iter().zip(&*values), self.as_destination_with(values, Placement::InPlace));
        // SAFETY: both slices are borrowed for writing, and `zip` checks their lengths and devices.
        unsafe { pairs.sort_to::<STABLE, _>(target, key_of(), order) }
    }

    /// As [`sort`](Self::sort), but equal items may end in any order, and in another on each run.
    ///
    /// On a GPU it is faster for millions of keys of four to eight bytes that spread evenly over some range.
    /// It judges that on the device, from a sample and then a count, and gives other keys to the stable sort. So it
    /// does with items of over 16 bytes, and on an H100 with lengths outside about 4 million to 270 million.
    #[track_caller]
    pub fn sort_unstable(&mut self) -> Result<()> {
        let _caller = Caller::enter();
        self.sort_whole::<UNSTABLE>(Order::Ascending)
    }

    /// As [`sort_unstable`](Self::sort_unstable), by `key` of each item.
    #[track_caller]
    pub fn sort_unstable_by_key(&mut self, key: impl Op<(T,)>, order: Order) -> Result<()> {
        let _caller = Caller::enter();
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().sort_to::<UNSTABLE, _>(self.as_destination(Placement::InPlace), key, order) }
    }

    fn sort_whole<const IS_STABLE: bool>(&mut self, order: Order) -> Result<()> {
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().sort_whole_to::<IS_STABLE>(self.as_destination(Placement::InPlace), order) }
    }
}

impl<'a, S: Source> View<'a, S> {
    /// The items in a new buffer, sorted as by [`Slice::sort`].
    #[track_caller]
    pub fn sorted(&self, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_into(order, output)) }
    }

    /// Writes the items in sorted order to `output`, which must be as long.
    #[track_caller]
    pub fn sort_into(&self, order: Order, output: &mut Slice<S::Item>) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_whole_to::<STABLE>(output.as_destination(Placement::Apart), order) }
    }

    /// The items in a new buffer, sorted as by [`Slice::sort_by_key`].
    #[track_caller]
    pub fn sorted_by_key(&self, key: impl Op<(S::Item,)>, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_by_key_into(key, order, output)) }
    }

    /// As [`Slice::sort_by_key`], into an `output` of the same length.
    #[track_caller]
    pub fn sort_by_key_into(
        &self,
        key: impl Op<(S::Item,)>,
        order: Order,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_to::<STABLE, _>(output.as_destination(Placement::Apart), key, order) }
    }

    /// The items in a new buffer, sorted as by [`Slice::sort_unstable`].
    #[track_caller]
    pub fn sorted_unstable(&self, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_unstable_into(order, output)) }
    }

    /// As [`Slice::sort_unstable`], into an `output` of the same length.
    #[track_caller]
    pub fn sort_unstable_into(&self, order: Order, output: &mut Slice<S::Item>) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_whole_to::<UNSTABLE>(output.as_destination(Placement::Apart), order) }
    }

    /// The items in a new buffer, sorted as by [`Slice::sort_unstable_by_key`].
    #[track_caller]
    pub fn sorted_unstable_by_key(&self, key: impl Op<(S::Item,)>, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_unstable_by_key_into(key, order, output)) }
    }

    /// As [`Slice::sort_unstable_by_key`], into an `output` of the same length.
    #[track_caller]
    pub fn sort_unstable_by_key_into(
        &self,
        key: impl Op<(S::Item,)>,
        order: Order,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_to::<UNSTABLE, _>(output.as_destination(Placement::Apart), key, order) }
    }

    /// These keys and their `values` in new buffers, sorted as by [`Slice::sort_pairs`].
    #[track_caller]
    pub fn sorted_pairs<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        order: Order,
    ) -> Result<(Buffer<S::Item>, Buffer<V>)> {
        let _caller = Caller::enter();
        self.source()?;
        // SAFETY: a sort writes every item before it reads any, and neither buffer is given out if it fails.
        unsafe {
            let mut sorted_values = self.device().unwritten(self.len())?;
            let keys =
                self.new_output(|keys| self.sort_pairs_into(values, order, keys, &mut sorted_values))?;
            Ok((keys, sorted_values))
        }
    }

    /// As [`Slice::sort_pairs`], into outputs of the same length.
    #[track_caller]
    pub fn sort_pairs_into<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        order: Order,
        sorted_keys: &mut Slice<S::Item>,
        sorted_values: &mut Slice<V>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        let pairs = self.clone().zip(values);
        pairs.require_output(sorted_keys)?;
        pairs.require_output(sorted_values)?;
        let target = sorted_keys.as_destination_with(sorted_values, Placement::Apart);
        // SAFETY: the outputs were just checked, and are borrowed for writing.
        unsafe { pairs.sort_to::<STABLE, _>(target, key_of(), order) }
    }

    /// The indices that would sort the items, equal ones in their first order.
    #[track_caller]
    pub fn argsort(&self, order: Order) -> Result<Buffer<u64>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|indices| self.argsort_into(order, indices)) }
    }

    /// As [`argsort`](Self::argsort), into `indices` of any integer type that can hold them all.
    /// Narrower ones are faster.
    #[track_caller]
    pub fn argsort_into<I: Integer>(&self, order: Order, indices: &mut Slice<I>) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(indices)?;
        let last = self.len().saturating_sub(1);
        if cast::<I, i128>(cast(last)) != last as i128 {
            return Err(Error::Unsupported(format!(
                "`{}` cannot hold the index {last}",
                std::any::type_name::<I>()
            )));
        }
        if const { is_plain::<S::Item>() && size_of::<I>() == size_of::<u64>() }
            && u32::try_from(self.len()).is_ok_and(|len| len > 0)
            && let Some(call) = self.begin(indices.allocation())?
        {
            let (source, to) =
                (Sourced(self.source()?), axis::gpu::SortOutput::Indices(indices.as_device_ptr().address()));
            // SAFETY: the indices were just checked, and are borrowed for writing.
            return unsafe { axis::gpu::sort(&call, &source, Lines::one(self.len()), order, to) };
        }
        let positions = self.device().range(0..self.len() as u64).cast::<I>();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|keys| self.sort_pairs_into(positions, order, keys, indices)) }.map(drop)
    }

    /// Sorts items that are their own keys.
    ///
    /// # Safety
    ///
    /// As for [`sort_to`](Self::sort_to).
    unsafe fn sort_whole_to<const IS_STABLE: bool>(
        &self,
        target: Destination<Memory<S::Item>>,
        order: Order,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if let (None, Some(quicksort)) =
                (self.device().queue(), super::key_sort::quick::Quicksort::of::<S::Item>(IS_STABLE))
            {
                if target.placement == Placement::Apart {
                    super::transform::cpu::write(self.source()?, self.len(), target.storage)?;
                }
                return quicksort.sort(target.storage, self.len(), order);
            }
            if const { is_plain::<S::Item>() }
                && !self.is_empty()
                && let Some(call) = self.begin(target.writes.into_iter().flatten())?
            {
                let role =
                    if IS_STABLE { axis::gpu::SortOutput::Stable } else { axis::gpu::SortOutput::Unstable };
                let (source, to) = (Sourced(self.source()?), role(target.storage.params().address()));
                if axis::gpu::sort_if_short(&call, &source, Lines::one(self.len()), order, to)? {
                    return Ok(());
                }
            }
            self.sort_to::<IS_STABLE, _>(target, identity(), order)
        }
    }

    /// # Safety
    ///
    /// The target holds `len` items on this device, and may be written. If the sort is in place, the view is
    /// just those items; otherwise it reads none of them.
    unsafe fn sort_to<const IS_STABLE: bool, K: Element>(
        &self,
        target: Destination<impl Storage<Item = S::Item>>,
        key: impl Op<(S::Item,), Output = K>,
        order: Order,
    ) -> Result<()> {
        let bytes = K::SCALAR_BYTES.max(1);
        // SAFETY: passed on to the caller.
        unsafe {
            with_radix!(R in [u8, u16, u32, u64] for K => {
                self.sort_by_radix::<IS_STABLE, R>(target, chain(key, Radix::new(order)), bytes)
            }, else self.merge_sort_to(target, None, on_keys(key, order)))
        }
    }

    /// Writes the items to `output`, ordered by a `radix` that lies within its low `bytes`, at least one.
    pub(crate) fn sort_by_low_bytes_into(
        &self,
        radix: impl Op<(S::Item,), Output = u32>,
        bytes: usize,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_by_radix::<STABLE, _>(output.as_destination(Placement::Apart), radix, bytes) }
    }

    /// # Safety
    ///
    /// As for [`sort_to`](Self::sort_to).
    unsafe fn sort_by_radix<const IS_STABLE: bool, R: Integer>(
        &self,
        Destination { storage: output, writes, placement }: Destination<impl Storage<Item = S::Item>>,
        radix: impl Op<(S::Item,), Output = R>,
        bytes: usize,
    ) -> Result<()> {
        let job = HostSort { source: self.source()?, len: self.len(), radix, bytes, output, placement };
        require_stageable::<S::Item>("a sort")?;
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            let Some(call) = self.begin(writes.into_iter().flatten())? else {
                return crate::fault::watch(|| cpu::sort(job))?;
            };
            let (source, output, len) = (&Sourced(job.source), &Sourced(output), job.len);
            let (keys, radix) = (Sourced(Map::new(job.source, radix)), &Applied::new(radix));
            let job = gpu::Onesweep::of_one_row((source, len), (radix, bytes), output, placement);
            sort_on_gpu(&call, job, &keys, IS_STABLE)
        }
    }
}

/// `keys` are the radices of the job's one row.
///
/// # Safety
///
/// As for [`gpu::sort`].
pub(super) unsafe fn sort_on_gpu(
    call: &Call,
    job: gpu::Onesweep,
    keys: &dyn AnySource,
    is_stable: bool,
) -> Result<()> {
    // SAFETY: passed on to the caller.
    call.compiling_together(&|| unsafe {
        if axis::gpu::sort_by_key_if_short(call, keys, (job.source, job.output), job.len)? {
            return Ok(());
        }
        match if is_stable { None } else { top_down::attempt(call, job)? } {
            Some(attempt) => {
                gpu::sort(call, job, &gpu::SortScratch::after_attempt(&*attempt.spare, attempt.is_done))
            }
            None => gpu::sort(call, job, &gpu::SortScratch::new(None)),
        }
    })
}
