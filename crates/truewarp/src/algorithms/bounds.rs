//! Binary searches of a sorted view for many needles. The result is a view too, so it fuses.

use std::ops::Range;

use crate::fault::HostFaults;
use crate::kernel::{Dev, Val, device, select};
use crate::view::{Access, BATCH, SCATTERED_READ_BYTES};
use crate::{IntoView, Op, Source, View, op};

impl<'a, S: Source> View<'a, S> {
    /// For each needle, the first place at which it could be put among these items, which are sorted by an
    /// [`Order`](crate::Order) or a comparator. If they are not, it is some place from 0 to their number.
    #[doc(alias = "binary_search")]
    pub fn lower_bound<N, O>(
        self,
        needles: N,
        less: O,
    ) -> View<'a, impl Source<Item = u64> + use<'a, S, N, O>>
    where
        N: IntoView<'a, Source: Source<Item = S::Item>>,
        O: Op<(S::Item, S::Item), Output = bool>,
    {
        let (len, device) = (self.len() as u64, self.device().clone());
        needles.into_view().on(&device).join(self, |needles, sorted| Bounds { sorted, len, needles, less })
    }

    /// As [`lower_bound`](Self::lower_bound), but the last such place: that after all equal items.
    pub fn upper_bound<N, O>(
        self,
        needles: N,
        less: O,
    ) -> View<'a, impl Source<Item = u64> + use<'a, S, N, O>>
    where
        N: IntoView<'a, Source: Source<Item = S::Item>>,
        O: Op<(S::Item, S::Item), Output = bool>,
    {
        self.lower_bound(needles, op!(|item: S::Item, needle: S::Item| !less.call((needle, item))))
    }
}

#[derive(Clone, Copy, Debug)]
struct Bounds<S, N, O> {
    sorted: S,
    len: u64,
    needles: N,
    less: O,
}

/// The first index of `range` that fails `passes`, or its end. It takes no branch on the answers.
#[inline(always)]
pub(crate) fn partition_point(range: Range<usize>, passes: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut size) = (range.start, range.len());
    while size > 0 {
        low += std::hint::select_unpredictable(passes(low + size / 2), size - size / 2, 0);
        size /= 2;
    }
    low
}

/// For each needle, the number of the `len` items that go first. The searches take their steps in turn, so that their
/// cache misses overlap.
#[inline(always)]
pub(super) fn lower_bounds<T: Copy>(
    len: u64,
    needles: [T; BATCH],
    item: impl Fn(usize) -> T,
    goes_first: impl Fn(T, T) -> bool,
) -> [u64; BATCH] {
    let (mut lows, mut items, mut size) = ([0; BATCH], needles, len);
    while size > 0 {
        // Loading all first leaves a loop that the compiler vectorises, with no branch on a comparison.
        for search in 0..BATCH {
            items[search] = item((lows[search] + size / 2) as usize);
        }
        for search in 0..BATCH {
            let passes = goes_first(items[search], needles[search]);
            lows[search] += (size - size / 2) & u64::from(passes).wrapping_neg();
        }
        size /= 2;
    }
    lows
}

/// As [`partition_point`], for several searches at once, so that their loads overlap. Each is a first index
/// and a size. One that is over may still ask about the index that it ended at.
#[device]
pub(crate) fn partition_points(
    searches: Vec<(Val<u64>, Val<u64>)>,
    passes: &dyn Fn(usize, Val<u64>) -> Val<bool>,
) -> Vec<Val<u64>> {
    let mut searches = searches;
    while searches.iter().fold(Val::new(0), |any, &(_, size)| any | size) != 0 {
        let halve = |(search, (low, size)): (usize, (Val<u64>, Val<u64>))| {
            let half = size >> 1u32;
            (select(passes(search, low + half), low + (size - half), low), half)
        };
        searches = searches.into_iter().enumerate().map(halve).collect::<Vec<(Val<u64>, _)>>();
    }
    searches.into_iter().map(|(low, _)| low).collect()
}

impl<S, N, O> Source for Bounds<S, N, O>
where
    S: Source,
    N: Source<Item = S::Item>,
    O: Op<(S::Item, S::Item), Output = bool>,
{
    type Item = u64;
    type Params = (S::Params, u64, N::Params, O::Captures);

    const WIDEST: usize = N::WIDEST;
    const LOADED: usize = N::LOADED + SCATTERED_READ_BYTES;
    const PREFERS_BATCHES: bool = true;

    fn params(&self) -> Self::Params {
        (self.sorted.params(), self.len, self.needles.params(), self.less.captures())
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.needles.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> u64 {
        // SAFETY: the view is as long as its needles, and the search stays below the sorted items' length.
        unsafe {
            let (needle, range) = (self.needles.get(index, faults), 0..self.len as usize);
            partition_point(range, |probe| self.less.call((self.sorted.get(probe, faults), needle))) as u64
        }
    }

    #[inline(always)]
    unsafe fn get_batch(&self, first: usize, faults: &HostFaults) -> [u64; BATCH] {
        // SAFETY: the view is as long as its needles.
        let needles = unsafe { self.needles.get_batch(first, faults) };
        // SAFETY: the searches stay below the sorted items' length.
        let item = |index| unsafe { self.sorted.get(index, faults) };
        lower_bounds(self.len, needles, item, |item, needle| self.less.call((item, needle)))
    }

    fn read(&self, (sorted, len, needles, captures): Dev<Self::Params>, access: Access) -> Vec<Val<u64>> {
        let needles = self.needles.read(needles, access);
        partition_points(vec![(Val::new(0), len); needles.len()], &|search, probe| {
            let item = self.sorted.read(sorted, access.single(probe.min(len - 1)))[0];
            self.less.trace(captures, (item, needles[search]))
        })
    }
}
