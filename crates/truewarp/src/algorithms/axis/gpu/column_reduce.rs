//! Reducing columns, in one launch. Neighbouring threads read neighbouring packs of columns, and several threads
//! share each column. Where that cannot fill the GPU, the columns are cut into parts for several blocks, of which
//! the last to finish combines them.

use super::reduction::{self, LineReduction, Reducer, Totals, checked_parts, fold_strided};
use super::{RESIDENT_THREADS, THREADS};
use crate::algorithms::lines::Lines;
use crate::gpu::{Call, Variant, VariantKey};
use crate::kernel::erased::Erased;
use crate::kernel::{BlockShape, Dev, DevicePtr, Global, Maybe, Shared, Val, block, device, shared, thread};
use crate::tuning::width_for;
use crate::{Element, Result};

/// What a thread loads before it combines anything, and the most rows that this may be.
pub const WORDS_IN_FLIGHT: u32 = 32;
pub const MOST_ROWS: u32 = 8;

/// The blocks for each multiprocessor that keep its memory busy.
const FILLING_BLOCKS: usize = 3;

/// The bytes of a cache line. A block reads no less of a row, if the row has them.
const LINE_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Shape {
    /// The columns of one thread.
    pub width: u32,
    /// The rows that a thread has in flight.
    pub unroll: u32,
    pub is_aligned: bool,
    pub has_parts: bool,
    pub form: u32,
}

impl Variant for Shape {
    fn key(self) -> VariantKey {
        [self.width, self.unroll, self.is_aligned.into(), self.has_parts.into(), self.form, 0, 0, 0]
    }

    fn block(self) -> BlockShape {
        THREADS.into()
    }

    fn smaller(self, _: bool) -> Option<Shape> {
        (self.unroll > 1).then_some(Shape { unroll: self.unroll / 2, ..self })
    }
}

/// How the threads lie on the array. A *group* is `across` by `down` threads, and a block holds one or more.
#[derive(Clone, Copy, Element)]
pub struct Grid {
    /// Threads side by side, each with a pack of columns.
    pub across: u32,
    /// Threads that share a pack of columns.
    pub down: u32,
    groups_per_block: u32,
    /// The groups side by side that cover a row.
    groups_across: u64,
    /// The blocks that cover one part of every column.
    blocks: u32,
    pub parts: u32,
    pub part_len: u32,
    pub partials: DevicePtr<u32>,
    arrivals: DevicePtr<u32>,
}

impl Grid {
    /// For threads that each take `width` columns of `bytes` an item, and `rows` rows at a time. The columns are cut
    /// into parts unless there are `filling` blocks for each multiprocessor anyway.
    pub fn new(
        call: &Call,
        lines: Lines,
        (width, rows): (u32, u32),
        bytes: usize,
        filling: usize,
    ) -> Result<Grid> {
        let (packs, threads) = (lines.inner / width as usize, THREADS as usize);
        let (most_down, sms) = (lines.len.div_ceil(rows as usize), call.multiprocessors());
        let fewest_across = (LINE_BYTES / (width as usize * bytes.max(1))).clamp(1, 32);
        let layout = |most_across: usize| {
            let across = packs.div_ceil(packs.div_ceil(most_across));
            // A thread does best to keep its columns to itself, as long as there are enough threads.
            let enough =
                (RESIDENT_THREADS * sms).div_ceil(lines.outer * packs).max(fewest_across.div_ceil(across));
            let down = (threads / across).min(most_down).min(enough.next_power_of_two());
            let groups_across = packs.div_ceil(across);
            (across, down, groups_across, (lines.outer * groups_across).div_ceil(threads / (across * down)))
        };
        let mut most_across = 32;
        while most_across > fewest_across && layout(most_across).3 < (FILLING_BLOCKS + 1) * sms {
            most_across /= 2;
        }
        let (across, down, groups_across, blocks) = layout(most_across);
        let rounds = most_down.div_ceil(down);
        let wanted =
            if blocks >= filling * sms { 1 } else { (FILLING_BLOCKS * sms / blocks).min(rounds / 2).max(1) };
        let part_len = lines.len.div_ceil(checked_parts(wanted, lines.len, blocks)?).next_multiple_of(down);
        Ok(Grid {
            across: across as u32,
            down: down as u32,
            groups_per_block: (threads / (across * down)) as u32,
            groups_across: groups_across as u64,
            blocks: crate::gpu::checked_blocks(blocks)? as u32,
            parts: lines.len.div_ceil(part_len) as u32,
            part_len: part_len as u32,
            partials: DevicePtr::new(0),
            arrivals: call.queue().arrivals(),
        })
    }

    pub fn all_blocks(&self) -> usize {
        self.blocks as usize * self.parts as usize
    }

    /// The same, with room for the totals of its parts, each of `words` words.
    pub fn with_partials(self, call: &Call, words: u32) -> Result<Grid> {
        let count = self.all_blocks() * (self.groups_per_block * self.across) as usize;
        Ok(if self.parts > 1 {
            Grid { partials: call.scratch(count * (words as usize + 1))?, ..self }
        } else {
            self
        })
    }
}

/// The widest pack of columns for which a thread holds no more than `registers`.
pub fn pack_width(job: &LineReduction, widest: usize, registers: u32) -> u32 {
    let fitting = 1 << (registers / job.total_words()).max(1).ilog2();
    width_for(widest).min(fitting).min(1 << job.lines.inner.trailing_zeros().min(8))
}

/// # Safety
///
/// As for [`reduction::reduce`].
pub unsafe fn run(call: &Call, job: LineReduction) -> Result<()> {
    let size = job.source.size();
    let width = pack_width(&job, size.widest, 16);
    let unroll = (WORDS_IN_FLIGHT
        / (width * (size.loaded as u32).div_ceil(4).max(size.item.words.div_ceil(2))))
    .clamp(1, MOST_ROWS);
    let grid = Grid::new(call, job.lines, (width, unroll), size.loaded, FILLING_BLOCKS)?
        .with_partials(call, width * job.total_words())?;
    let is_aligned = job.source.is_aligned(width) && job.are_outputs_aligned(width);
    let shape = Shape { width, unroll, is_aligned, has_parts: grid.parts > 1, form: job.form() };
    // SAFETY: passed on to the caller.
    unsafe { launch(call, job, shape, grid, true) }
}

/// Unless it `delivers` the results, it stops once it has written the totals of the parts.
///
/// # Safety
///
/// As for [`reduction::reduce`]. The grid was made for these lines and this width, and has its partial totals.
pub unsafe fn launch(
    call: &Call,
    job: LineReduction,
    shape: Shape,
    grid: Grid,
    delivers: bool,
) -> Result<()> {
    let (parameters, shape) =
        (job.parameters(), Shape { form: shape.form << 1 | u32::from(delivers), ..shape });
    let kernel =
        call.erased_kernel("reduce_columns", shape, &parameters, &|shape, (arguments, grid), values| {
            let reducer = Reducer::new(job, arguments, values);
            reduce_columns(&Columns::new(shape, &reducer, grid), delivers);
        })?;
    let arguments: (reduction::Arguments, Grid) = (job.arguments(call), grid);
    // SAFETY: each part has its own partial totals, and one thread writes a column's result.
    unsafe { call.launch_erased(&kernel, grid.all_blocks(), arguments, &parameters) }
}

/// One thread's columns.
pub struct Columns<'a> {
    pub shape: Shape,
    pub reducer: &'a Reducer<'a>,
    pub grid: Dev<Grid>,
    /// Its place among the threads that share them.
    pub depth: Val<u32>,
    /// Threads that lie outside the array have no rows, but meet the others at barriers.
    is_real: Val<bool>,
    /// The number of the first column, and the index of its first item.
    line: Val<u64>,
    pub start: Val<u64>,
    pub part: Val<u32>,
    /// Where among each part's totals theirs are.
    slot: Val<u32>,
    pub slots: Totals<Shared>,
}

impl<'a> Columns<'a> {
    #[device]
    pub fn new(shape: Shape, reducer: &'a Reducer<'a>, grid: Dev<Grid>) -> Columns<'a> {
        let (outer, len, inner) = (reducer.arguments.outer, reducer.arguments.len, reducer.arguments.inner);
        let (place, row) = (thread::index() % grid.across, thread::index() / grid.across);
        let (depth, in_block) = (row % grid.down, row / grid.down);
        let (part, block) = match shape.has_parts {
            true => (block::index() / grid.blocks, block::index() % grid.blocks),
            false => (Val::new(0), block::index()),
        };
        let group = block as u64 * grid.groups_per_block as u64 + in_block as u64;
        let slab = group / grid.groups_across;
        let column = ((group - slab * grid.groups_across) * grid.across as u64 + place as u64)
            * u64::from(shape.width);
        let like = reducer.none(shape.width);
        Columns {
            shape,
            reducer,
            grid,
            depth,
            is_real: (in_block < grid.groups_per_block) & (slab < outer) & (column < inner),
            line: slab * inner + column,
            start: slab * len * inner + column,
            part,
            slot: (block * grid.groups_per_block + in_block) * grid.across + place,
            slots: Totals {
                words: shared(THREADS * Totals::<Shared>::words_of(like)),
                count: Val::new(THREADS),
                like,
            },
        }
    }

    /// The first row of this block's part, and the number of its rows.
    #[device]
    pub fn rows(&self) -> (Val<u64>, Val<u32>) {
        let first = self.part as u64 * self.grid.part_len as u64;
        (first, (self.reducer.arguments.len - first).min(self.grid.part_len as u64) as u32)
    }

    /// `count`, or none for a thread outside the array.
    #[device]
    pub fn if_real(&self, count: Val<u32>) -> Val<u32> {
        if self.is_real { count } else { 0 }
    }

    /// The totals of the single items in this row.
    #[device]
    pub fn load(&self, first: Val<u64>, row: Val<u32>) -> Erased {
        let (inner, shape) = (self.reducer.arguments.inner, self.shape);
        let reader = self.reducer.reader.skipping(self.start + first * inner);
        let items = reader.pack(row as u64 * inner, shape.width, shape.is_aligned);
        Erased::join(
            &items.into_iter().map(|item| self.reducer.start(item, first + row as u64)).collect::<Vec<_>>(),
        )
    }

    #[device]
    pub fn then(&self, a: Erased, b: Erased) -> Erased {
        self.reducer.combine_each(a, b, self.shape.width, true)
    }

    #[device]
    fn partials(&self) -> (Totals<Global>, Val<u32>) {
        let each = self.grid.blocks * self.grid.groups_per_block * self.grid.across;
        (Totals { words: self.grid.partials, count: each * self.grid.parts, like: self.slots.like }, each)
    }

    /// The total of the first `count` parts, at depth 0.
    #[device]
    pub fn fold_parts(&self, count: Val<u32>) -> Maybe<Erased> {
        let (partials, each) = self.partials();
        self.fold(count, &|part| partials.load(part * each + self.slot).value)
    }

    /// The total of what `load` gives for the numbers below `count`, at depth 0. The whole block calls it.
    #[device]
    fn fold(&self, count: Val<u32>, load: &dyn Fn(Val<u32>) -> Erased) -> Maybe<Erased> {
        let (down, count) = (self.grid.down, self.if_real(count));
        let share = match self.reducer.may_reorder() {
            true => (self.depth, count, down),
            false => {
                let each = (count + down - 1) / down;
                (self.depth * each, count.min((self.depth + 1) * each), Val::new(1))
            }
        };
        let mut total =
            fold_strided(self.slots.like, share, self.shape.unroll, load, &|a, b| self.then(a, b));
        // A thread's slot is written in the round in which it drops out, so one barrier a round is enough.
        let mut distance = 1u32;
        while distance < down {
            let role = self.depth & (2 * distance - 1);
            if role == distance {
                self.slots.store(thread::index(), total);
            }
            block::barrier();
            if (role == 0) & (self.depth + distance < down) & self.is_real {
                let later = self.slots.load(thread::index() + distance * self.grid.across);
                total =
                    total.then_maybe(later, |a, b| self.reducer.combine_each(a, b, self.shape.width, false));
            }
            distance *= 2;
        }
        total
    }
}

#[device]
fn reduce_columns(columns: &Columns, delivers: bool) {
    let (shape, is_first) = (columns.shape, columns.is_real & (columns.depth == 0));
    let deliver = |total: Maybe<Erased>| {
        if is_first {
            let line = (columns.start, columns.reducer.arguments.inner);
            columns.reducer.deliver(&total.value.split(shape.width), columns.line, line, shape.is_aligned);
        }
    };
    let (first, rows) = columns.rows();
    let total = columns.fold(rows, &|row| columns.load(first, row));
    if shape.has_parts {
        let (partials, each) = columns.partials();
        if is_first {
            partials.store(columns.part * each + columns.slot, total);
        }
        if delivers
            && block::is_last_of(
                columns.grid.parts,
                columns.grid.arrivals.at(block::index() % columns.grid.blocks),
            )
        {
            deliver(columns.fold_parts(columns.grid.parts));
        }
    } else {
        deliver(total);
    }
}
