//! Running a view for its effects. Other algorithms may compute an item twice or not at all; this one
//! computes each exactly once, and adds them up.

mod gpu;

use crate::compose::host_load;
use crate::cpu::{map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::kernel::DevicePtr;
use crate::view::Storage;
use crate::{Pending, Result, Source, View, op};

impl<S: Source<Item = u64>> View<'_, S> {
    /// The sum of the items, or of as many as the number at `limit` says.
    ///
    /// # Safety
    ///
    /// The items may be computed in any order and at the same time. What they write, and the limit, are
    /// on this view's device and ordered with its stream, and no item writes the limit.
    pub(crate) unsafe fn tally(&self, limit: Option<DevicePtr<u64>>) -> Result<Pending<u64>> {
        let (source, len) = (self.source()?, self.len());
        // SAFETY: the source holds `len` items on this device, and both forms write the result.
        unsafe {
            Pending::written_by(self.device(), |result| match self.begin([])? {
                Some(call) => gpu::tally(&call, source, len, limit, result.as_device_ptr()),
                None => {
                    let len = limit.map_or(len, |limit| len.min(host_load(limit, 0) as usize));
                    on_cpu(source, len).map(|sum| result.memory().set(0, sum))
                }
            })
        }
    }
}

impl<S: Source> View<'_, S> {
    /// As [`tally`](View::tally), for the effects alone.
    ///
    /// # Safety
    ///
    /// As for that.
    pub(crate) unsafe fn run(self, limit: Option<DevicePtr<u64>>) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.map(op!(|_: S::Item| 0u64)).tally(limit) }.map(drop)
    }
}

unsafe fn on_cpu<S: Source<Item = u64>>(source: S, len: usize) -> Result<u64> {
    let sums = HostFaults::watch(|faults| {
        map_chunks(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    let mut sum = 0;
                    for index in chunk {
                        // SAFETY: the index is below `len`.
                        sum += unsafe { source.get(index, faults) };
                    }
                    sum
                },
            )
        })
    });
    Ok(sums??.into_iter().sum())
}
