//! Scanning columns. The threads lie as in their reduction. Each scans a few rows in registers, and those that share
//! a column then pass their totals on. Where the columns are cut into parts, a first launch totals each part.

use super::column_reduce::{self, Columns, Grid, MOST_ROWS, Shape, WORDS_IN_FLIGHT, pack_width};
use super::reduction::{self, LineReduction, Reducer, Reduction};
use crate::Result;
use crate::algorithms::lines::Lines;
use crate::algorithms::scan::gpu::Scan;
use crate::gpu::Call;
use crate::kernel::erased::Erased;
use crate::kernel::{DevicePtr, Maybe, Ptr, Val, block, device, thread};

/// Columns up to this long are best scanned by one thread each, given this many threads for each multiprocessor.
const MAX_SHORT_COLUMN: usize = 64;
const COLUMN_THREADS: usize = 1024;

/// # Safety
///
/// The scan's source and output hold the lines, which are not empty, and are apart.
pub(crate) unsafe fn scan_columns(call: &Call, scan: Scan, lines: Lines) -> Result<()> {
    let Scan { source, initial, op, finish, output } = scan;
    let (job, size) = (
        LineReduction { source, lines, reduction: Reduction::Fold { op, finish, output }, mapped: None },
        source.size(),
    );
    // Narrower packs give more threads a column of their own, which is cheaper than to share one.
    let plenty = (lines.count() / (COLUMN_THREADS * call.multiprocessors())).clamp(1, 16) as u32;
    let narrowest = (4 / size.widest.max(1)).max(1) as u32;
    let width = pack_width(&job, size.widest.max(finish.output_size().bytes), 8);
    let width =
        if lines.len <= MAX_SHORT_COLUMN { width.min((1 << plenty.ilog2()).max(narrowest)) } else { width };
    let unroll = (WORDS_IN_FLIGHT / (width * job.total_words())).clamp(1, MOST_ROWS);
    let grid = Grid::new(call, lines, (width, unroll), size.loaded, 0)?;
    // Parts cost a second read of the input, so a GPU that is three quarters full does without.
    let enough = 4 * grid.all_blocks() >= 3 * call.multiprocessors();
    let grid = if enough { grid } else { Grid::new(call, lines, (width, unroll), size.loaded, 1)? };
    let grid = grid.with_partials(call, width * job.total_words())?;
    let is_aligned = source.is_aligned(width) && job.are_outputs_aligned(width);
    let shape = Shape { width, unroll, is_aligned, has_parts: grid.parts > 1, form: 0 };

    let mut parameters = job.parameters();
    parameters.extend(initial);
    let kernel =
        call.erased_kernel("scan_columns", shape, &parameters, &|shape, (arguments, grid, to), values| {
            let reducer = Reducer::new(job, arguments, values);
            let (columns, layout) = (Columns::new(shape, &reducer, grid), finish.output());
            scan_part(&columns, values.get(3).copied(), &|index, totals| {
                let results: Vec<_> =
                    totals.split(shape.width).into_iter().map(|it| finish.trace(values[2], &[it])).collect();
                let to = layout.array(to as Ptr<u8>).at(index);
                match shape.is_aligned && shape.width > 1 {
                    true => to.store_pack(&results),
                    false => (0u32..).zip(results).for_each(|(column, result)| to.at(column).store(result)),
                }
            });
        })?;
    let arguments: (reduction::Arguments, Grid, DevicePtr<u8>) =
        (job.arguments(call), grid, DevicePtr::new(output));
    // SAFETY: the first launch writes only the partial totals, and in the second each item has one thread.
    unsafe {
        if shape.has_parts {
            column_reduce::launch(call, job, shape, grid, false)?;
        }
        call.launch_erased(&kernel, grid.all_blocks(), arguments, &parameters)
    }
}

/// A scan is exclusive if it has an `initial` value. `write` takes an index and the totals from there on.
#[device]
fn scan_part(columns: &Columns, initial: Option<Erased>, write: &dyn Fn(Val<u64>, Erased)) {
    let (shape, grid, then) = (columns.shape, columns.grid, |a, b| columns.then(a, b));
    let ((first, rows), inner) = (columns.rows(), columns.reducer.arguments.inner);
    let (real_rows, top) = (columns.if_real(rows), thread::index() - columns.depth * grid.across);
    let start =
        initial.map_or(columns.slots.like, |it| Maybe::some(Erased::join(&vec![it; shape.width as usize])));
    let mut carry = match shape.has_parts {
        true => {
            let earlier = columns.fold_parts(columns.part);
            block::barrier();
            start.then_maybe(from_thread(columns, earlier, top), then)
        }
        false => start,
    };
    let mut next = 0u32;
    while next < rows {
        let own = next + columns.depth * shape.unroll;
        let is_real = |row: u32| own + row < real_rows;
        let through = if is_real(0) {
            let items: Vec<_> =
                (0..shape.unroll).map(|row| columns.load(first, (own + row).min(rows - 1))).collect();
            let running =
                (0u32..).zip(items).scan(None, |total: &mut Option<Erased>, (row, item)| {
                    Some(*total.insert(
                        total.map_or(item, |total| if is_real(row) { then(total, item) } else { total }),
                    ))
                });
            running.collect::<Vec<_>>()
        } else {
            vec![columns.slots.like.value; shape.unroll as usize]
        };
        let (earlier, all) =
            scan_depths(columns, Maybe { value: through[through.len() - 1], present: is_real(0) }, top);
        let before = carry.then_maybe(earlier, then);
        for row in 0..shape.unroll {
            if is_real(row) {
                let total = match (initial, row as usize) {
                    (Some(_), 0) => before.value,
                    (Some(_), row) => then(before.value, through[row - 1]),
                    (None, row) => before.then(through[row], then),
                };
                write(columns.start + first * inner + (own + row) as u64 * inner, total);
            }
        }
        carry = carry.then_maybe(all, then);
        next += grid.down * shape.unroll;
    }
}

/// What the thread of this index has. Two barriers.
#[device]
fn from_thread(columns: &Columns, own: Maybe<Erased>, index: Val<u32>) -> Maybe<Erased> {
    columns.slots.store(thread::index(), own);
    block::barrier();
    let theirs = columns.slots.load(index);
    block::barrier();
    theirs
}

/// The total of the threads above this one in its columns, of which `top` is the first, and that of them all.
#[device]
fn scan_depths(columns: &Columns, own: Maybe<Erased>, top: Val<u32>) -> (Maybe<Erased>, Maybe<Erased>) {
    let (grid, depth) = (columns.grid, columns.depth);
    let at_depth = |depth: Val<u32>| (top + depth * grid.across).min(block::threads() - 1);
    if grid.down > 1 {
        let (mut through, mut distance) = (own, 1u32);
        while distance < grid.down {
            let above = from_thread(columns, through, at_depth(depth.saturating_sub(distance)));
            through = above.filter(depth >= distance).then_maybe(through, |a, b| columns.then(a, b));
            distance *= 2;
        }
        columns.slots.store(thread::index(), through);
        block::barrier();
        let earlier = columns.slots.load(at_depth(depth.saturating_sub(1))).filter(depth > 0);
        let all = columns.slots.load(at_depth(grid.down - 1));
        block::barrier();
        (earlier, all)
    } else {
        (Maybe::none(own.value), own)
    }
}
