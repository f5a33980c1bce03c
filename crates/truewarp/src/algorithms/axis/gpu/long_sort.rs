//! Sorts of lines that do not fit one block, by the radix sort of whole arrays, which takes many rows at once.
//! Columns are turned into rows first: each pass would otherwise move a sector for each item.

use super::plain::{array_of, with_kind};
use super::sorting::SortOutput;
use super::transpose::{PaddedArray, transpose};
use crate::algorithms::destination::Placement;
use crate::algorithms::key_of;
use crate::algorithms::key_sort::gpu as onesweep;
use crate::algorithms::lines::Lines;
use crate::compose::chain;
use crate::erased::{AnyOp, AnySource, AnyStorage, Applied, Sourced};
use crate::gpu::Call;
use crate::kernel::DevicePtr;
use crate::kernel::kind::Kind;
use crate::order::{Radix, with_radix};
use crate::view::{Map, Memory, Zip};
use crate::{Element, Error, Order, Result, op};

/// Each row needs a table of counts. Rows are sorted in batches whose tables are at most this share of all the data,
const TABLE_SHARE: usize = 100;
/// unless that would make a batch smaller than this, and so slow.
const MIN_BATCH_BYTES: usize = 64 << 20;

/// # Safety
///
/// As for [`super::sort`].
pub unsafe fn sort(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    order: Order,
    to: SortOutput,
) -> Result<()> {
    let kind = kind_of(source);
    let output = match to {
        SortOutput::Stable(address) | SortOutput::Unstable(address) => array_of(kind, address),
        SortOutput::Indices(to) => {
            // SAFETY: passed on to the caller.
            return unsafe { first_of_sorted(call, source, lines, lines.len, order, None, to) };
        }
    };
    let radix = with_kind!(kind, T => radix::<T>(order));
    // SAFETY: passed on to the caller. The output is spare room until the last step writes it.
    unsafe {
        if lines.inner == 1 {
            return sort_rows(call, Some((source, false)), lines, &*radix, &*output, None);
        }
        let rows = output.scratch(call, lines.items())?;
        transpose(call, PaddedArray::dense(source, lines), &*rows)?;
        sort_rows(call, None, lines, &*radix, &*rows, Some(&*output))?;
        transpose(call, first_of_rows(&*rows, lines, lines.len), &*output)
    }
}

/// Sorts every line with its positions, and writes the first `k` of those, and of the items if they have an address.
///
/// # Safety
///
/// The source holds the lines, and each output `k` items for each. All are apart.
pub unsafe fn first_of_sorted(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    k: usize,
    order: Order,
    values: Option<u64>,
    indices: u64,
) -> Result<()> {
    if u32::try_from(lines.len).is_err() {
        return Err(Error::Unsupported(format!(
            "this call takes an axis of fewer than 2^32 items, not {}",
            lines.len
        )));
    }
    // Narrow positions move so much faster that widening them afterwards pays.
    let (kind, items) = (kind_of(source), lines.items());
    let (keys, positions) = (
        call.scratch::<u8>(items.saturating_mul(kind.bits as usize / 8))?.address(),
        call.scratch::<u32>(items)?,
    );
    let (pairs, radix) = with_kind!(kind, T => pairs::<T>(keys, positions, order));
    let widened = Sourced(Map::new(Memory::new(positions), op!(|position: u32| u64::from(position))));
    // SAFETY: passed on to the caller. Indices as many as the items are room for those until the last step.
    unsafe {
        let rows = match (lines.inner, k == lines.len) {
            (1, _) => None,
            (_, true) => Some(array_of(kind, indices)),
            (_, false) => Some(array_of(kind, 0).scratch(call, items)?),
        };
        rows.as_deref().map_or(Ok(()), |rows| transpose(call, PaddedArray::dense(source, lines), rows))?;
        sort_rows(
            call,
            Some((rows.as_deref().map_or(source, |rows| rows), true)),
            lines,
            &*radix,
            &*pairs,
            None,
        )?;
        if let Some(values) = values {
            transpose(call, first_of_rows(&*array_of(kind, keys), lines, k), &*array_of(kind, values))?;
        }
        transpose(
            call,
            first_of_rows(&widened, lines, k),
            &Sourced(Memory::<u64>::new(DevicePtr::new(indices))),
        )
    }
}

/// Sorts rows of keys of this kind in place, in rising order, and moves each position with its key.
///
/// # Safety
///
/// Both arrays hold the rows.
pub unsafe fn sort_pairs(
    call: &Call,
    kind: Kind,
    keys: u64,
    positions: DevicePtr<u32>,
    rows: Lines,
) -> Result<()> {
    let (pairs, radix) = with_kind!(kind, T => pairs::<T>(keys, positions, Order::Ascending));
    // SAFETY: passed on to the caller.
    unsafe { sort_rows(call, None, rows, &*radix, &*pairs, None) }
}

fn kind_of(source: &dyn AnySource) -> Kind {
    source.size().item.kind.expect("the items are plain")
}

/// The first `k` of each of the lines, which lie as rows in `items`.
fn first_of_rows(items: &dyn AnySource, lines: Lines, k: usize) -> PaddedArray<'_> {
    PaddedArray { items, shape: Lines { outer: lines.outer, len: lines.inner, inner: k }, pitch: lines.len }
}

fn radix<T: Element>(order: Order) -> Box<dyn AnyOp> {
    with_radix!(R in [u8, u16, u32, u64] for T => Box::new(Applied::new(Radix::<T, R>::new(order))), else unreachable!("it is plain"))
}

fn pairs<T: Element>(
    keys: u64,
    positions: DevicePtr<u32>,
    order: Order,
) -> (Box<dyn AnyStorage>, Box<dyn AnyOp>) {
    let radix: Box<dyn AnyOp> = with_radix!(R in [u8, u16, u32, u64] for T => {
        Box::new(Applied::new(chain(key_of::<T, u32>(), Radix::<T, R>::new(order))))
    }, else unreachable!("it is plain"));
    (Box::new(Sourced(Zip(Memory::<T>::new(DevicePtr::new(keys)), Memory::new(positions)))), radix)
}

/// Sorts the lines, which lie as rows in the source, or with none in the output. With `true`, the source's items are
/// paired with their positions.
///
/// # Safety
///
/// Each of the three holds the rows, and they are apart.
unsafe fn sort_rows(
    call: &Call,
    source: Option<(&dyn AnySource, bool)>,
    lines: Lines,
    radix: &dyn AnyOp,
    output: &dyn AnyStorage,
    spare: Option<&dyn AnyStorage>,
) -> Result<()> {
    let (count, len, bytes) = (lines.count(), lines.len, radix.output_size().bytes);
    let row_bytes = len * output.size().loaded;
    let most = (count * row_bytes / TABLE_SHARE / onesweep::table_bytes(bytes))
        .max(MIN_BATCH_BYTES / row_bytes)
        .max(1);
    let batch = count.div_ceil(count.div_ceil(most));
    let own_spare = if spare.is_none() && (bytes > 1 || source.is_none()) {
        Some(output.scratch(call, batch * len)?)
    } else {
        None
    };
    let room = onesweep::SortScratch::new(spare.or(own_spare.as_deref()));
    (0..count).step_by(batch).try_for_each(|first| {
        let output = output.skipped(first * len);
        let job = onesweep::Onesweep {
            source: source.map_or(&*output, |(source, _)| source),
            skipped: if source.is_some() { first * len } else { 0 },
            is_numbered: source.is_some_and(|(_, is_numbered)| is_numbered),
            rows: batch.min(count - first),
            len,
            radix,
            bytes,
            output: &*output,
            placement: if source.is_some() { Placement::Apart } else { Placement::InPlace },
        };
        // SAFETY: passed on to the caller. No batch is larger than the first.
        unsafe { onesweep::sort(call, job, &room) }
    })
}
