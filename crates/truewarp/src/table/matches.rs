//! Results with any number of items for each row of the input.

use std::fmt;

use crate::algorithms::identity;
use crate::compose::first_above;
use crate::effect::store;
use crate::fault::Code;
use crate::kernel::DevicePtr;
use crate::ops::Add;
use crate::{Buffer, Device, Element, Op, Pending, Result, Slice, Source, View, op};

/// What a join or a listing of a container with repeated keys gives. Rows keep their order, and so do
/// the values of one key.
///
/// The keys have been looked up already. Writing takes one thread for each result, so its time does
/// not depend on how the results are spread over the keys.
#[must_use = "matches are not written until they are consumed"]
pub struct Matches<'a, T>(Result<Box<dyn Results<T> + Send + Sync + 'a>>);

trait Results<T> {
    fn device(&self) -> &Device;
    /// The number of results, and a fault if that is above `room`.
    fn count(&self, room: u64) -> Result<Pending<u64>>;
    fn write(&self, output: &mut Slice<T>) -> Result<()>;
}

impl<'a, T: Element> Matches<'a, T> {
    /// Each of the `rows` gives a number of results and what they share. `result` makes one from the row's
    /// index, an ordinal below that number, and the shared part. It may read `memory`.
    pub(super) fn new<R: Element>(
        rows: View<'_, impl Source<Item = (u64, R)>>,
        result: impl Op<((u64, u64, R),), Output = T> + 'a,
        memory: Option<&'a Slice<u32>>,
    ) -> Self {
        Matches(Rows::new(&rows).map(|rows| Box::new(Lazy { rows, result, memory }) as _))
    }

    fn results(&self) -> Result<&(dyn Results<T> + 'a)> {
        self.0.as_ref().map(|results| &**results as _).map_err(Clone::clone)
    }

    /// The number of results.
    pub fn count(&self) -> Result<Pending<u64>> {
        self.results()?.count(u64::MAX)
    }

    /// The results, in a new buffer. Waits, to learn how many there are.
    pub fn collect(&self) -> Result<Buffer<T>> {
        let results = self.results()?;
        results.device().require_able_to_wait()?;
        // SAFETY: there is a result for every item.
        unsafe {
            Buffer::written_by(results.device(), self.count()?.get()? as usize, |output| {
                results.write(output)
            })
        }
    }

    /// The results, on the host. Waits.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.collect()?.to_vec()
    }

    /// Writes the results to the start of `output` and gives their number, with no wait.
    ///
    /// The rest of `output` is left alone. If it is too short, that is
    /// [`Fault::OutputTooShort`](crate::Fault::OutputTooShort).
    pub fn write_into(&self, output: &mut Slice<T>) -> Result<Pending<u64>> {
        let results = self.results()?;
        results.device().require_same_memory(output.device())?;
        results.write(output)?;
        results.count(output.len() as u64)
    }
}

impl<T> fmt::Debug for Matches<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Matches").field(&self.0.as_ref().map(|results| results.device())).finish()
    }
}

struct Lazy<'a, R, O> {
    rows: Rows<R>,
    result: O,
    memory: Option<&'a Slice<u32>>,
}

impl<R: Element, O: Op<((u64, u64, R),)>> Results<O::Output> for Lazy<'_, R, O> {
    fn device(&self) -> &Device {
        self.rows.ends.device()
    }

    fn count(&self, room: u64) -> Result<Pending<u64>> {
        let Some(last) = self.rows.ends.len().checked_sub(1) else { return Pending::known(self.device(), 0) };
        let total = self.rows.ends.slice(last..).map(op!(|total: u64| (total, total <= room, total)));
        total.checked(Code::OutputTooShort).sum()
    }

    fn write(&self, output: &mut Slice<O::Output>) -> Result<()> {
        let results = self.rows.expanded(output.len()).map(self.result);
        let results = self.memory.into_iter().fold(results, View::reading);
        let results = results.reading(&self.rows.ends);
        // SAFETY: each result goes to its own item of the output, which is borrowed for writing.
        unsafe {
            results.enumerate().for_each(
                store(output.as_device_ptr()),
                self.rows.total(),
                output.allocation(),
            )
        }
    }
}

/// Rows that each stand for a number of items.
pub(super) struct Rows<R> {
    rows: Buffer<(u64, R)>,
    ends: Buffer<u64>,
}

impl<R: Element> Rows<R> {
    pub fn new(rows: &View<'_, impl Source<Item = (u64, R)>>) -> Result<Self> {
        let rows = rows.collect()?;
        let ends = rows.iter().map(items()).inclusive_sum()?;
        Ok(Rows { rows, ends })
    }

    /// Takes as many other rows, with no more memory.
    pub fn replace(&mut self, rows: &View<'_, impl Source<Item = (u64, R)>>) -> Result<()> {
        rows.write_into(&mut self.rows)?;
        self.rows.iter().map(items()).inclusive_scan_into(Add, &mut self.ends)
    }

    /// Where the number of items is, unless there are no rows.
    pub fn total(&self) -> Option<DevicePtr<u64>> {
        self.ends.len().checked_sub(1).map(|last| self.ends.as_device_ptr().wrapping_add(last))
    }

    /// Up to `bound` items as row, ordinal and shared part. Those past the total raise a fault.
    pub fn expanded(&self, bound: usize) -> View<'_, impl Source<Item = (u64, u64, R)>> {
        let numbers = self.ends.device().range(0..if self.ends.is_empty() { 0 } else { bound as u64 });
        let row_of = first_above(&self.ends, identity());
        let rows = self.rows.iter().zip(&self.ends).enumerate().gather(numbers.map(row_of));
        rows.enumerate().map(op!(|(number, (row, ((items, shared), end))): (u64, (u64, ((u64, R), u64)))| {
            (row, number - (end - items), shared)
        }))
    }
}

fn items<R: Element>() -> impl Op<((u64, R),), Output = u64> {
    op!(|(items, _): (u64, R)| items)
}
