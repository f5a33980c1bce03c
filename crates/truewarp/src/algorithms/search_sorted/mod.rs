//! Searching sorted numbers for many needles at once. Both devices' forms see only the numbers' ranks.

mod cpu;
mod gpu;

use crate::erased::Sourced;
use crate::order::{Radix, layout, with_radix};
use crate::view::{Map, Zip};
use crate::{Buffer, IntoView, Number, Order, Result, Slice, Source, View, op};

/// Which end of a run of equal items a search gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// The place before them, as [`View::lower_bound`].
    #[default]
    Left,
    /// The place after them, as [`View::upper_bound`].
    Right,
}

impl<'a, T: Number, S: Source<Item = T>> View<'a, S> {
    /// For each needle, the place at which it could be put among these numbers, which are sorted in `order`. If they
    /// are not, it is some place from 0 to their number.
    ///
    /// It gives what [`lower_bound`](Self::lower_bound) or [`upper_bound`](Self::upper_bound) does, and is faster
    /// for many needles, since their searches share work.
    #[doc(alias = "searchsorted")]
    pub fn search_sorted(
        &self,
        needles: impl IntoView<'a, Source: Source<Item = T>>,
        order: Order,
        side: Side,
    ) -> Result<Buffer<u64>> {
        let needles = needles.into_view().on(self.device());
        // SAFETY: a search writes every item.
        unsafe { needles.new_output(|places| self.search_sorted_into(needles.clone(), order, side, places)) }
    }

    /// As [`search_sorted`](Self::search_sorted), into `places` with an item for each needle.
    pub fn search_sorted_into(
        &self,
        needles: impl IntoView<'a, Source: Source<Item = T>>,
        order: Order,
        side: Side,
        places: &mut Slice<u64>,
    ) -> Result<()> {
        let needles = needles.into_view().on(self.device());
        let both = needles.clone().join(self.clone(), |needles, sorted| Zip(sorted, needles));
        both.require_output(places)?;
        if self.is_empty() || needles.is_empty() {
            return places.fill(0);
        }
        with_radix!(R in [u32, u64] for T => {
            let (sources, rank) = (both.source()?, Radix::<T, R>::new(order));
            let (sorted, lengths) = (Map::new(sources.0, rank), [self.len(), needles.len()]);
            // SAFETY: each source holds its items and `places` one for each needle, on this device and apart.
            unsafe {
                match both.begin(places.allocation())? {
                    Some(call) => {
                        let (needles, to) = (Sourced(Map::new(sources.1, rank)), places.as_device_ptr().address());
                        gpu::search(&call, [&Sourced(sorted), &needles], lengths, gpu::Answer::Place(side), to)
                    }
                    None => cpu::search(sorted, (sources.1, rank), lengths, side, places.memory()),
                }
            }
        }, else {
            let is_right = side == Side::Right;
            let goes_first = op!(|item: T, needle: T| match is_right {
                true => !order.call((needle, item)),
                false => order.call((item, needle)),
            });
            self.clone().lower_bound(needles, goes_first).write_into(places)
        })
    }

    /// Whether each needle equals one of these numbers, which are ascending and have up to eight bytes. The view is
    /// on a GPU, and neither is empty.
    pub(crate) fn contains_sorted(&self, needles: &View<'a, impl Source<Item = T>>) -> Result<Buffer<bool>> {
        let both = needles.clone().join(self.clone(), |needles, sorted| Zip(sorted, needles));
        let (sources, (is_float, all, ..)) = (both.source()?, layout::<u64>(T::KIND));
        let (lengths, answer) =
            ([self.len(), needles.len()], gpu::Answer::Presence { nan: is_float.then_some(all) });
        // SAFETY: each source holds its items, and the search writes a flag for each needle.
        with_radix!(R in [u32, u64] for T => unsafe {
            both.new_output(|flags: &mut Slice<bool>| {
                let (call, rank) = (both.begin(flags.allocation())?, Radix::<T, R>::new(Order::Ascending));
                let (sorted, needles) = (Sourced(Map::new(sources.0, rank)), Sourced(Map::new(sources.1, rank)));
                let call = call.expect("the view is on a GPU");
                gpu::search(&call, [&sorted, &needles], lengths, answer, flags.as_device_ptr().address())
            })
        }, else unreachable!("the numbers have up to eight bytes"))
    }
}
