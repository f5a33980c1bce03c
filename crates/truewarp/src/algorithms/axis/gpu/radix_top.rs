//! Top-k for many results, with scratch only for those.
//!
//! A radix selection finds each line's `k`-th rank, a digit for each read. The items up to it are gathered in the
//! order of their positions, so that a stable sort of them leaves ties as it should.

use super::line_sort::{self, Line, LineSort, NO_INDEX, Sorter};
use super::long_sort;
use super::plain::unsigned;
use crate::algorithms::lines::Lines;
use crate::gpu::{Call, Exact};
use crate::kernel::erased::{Erased, Layout};
use crate::kernel::{Dev, DevicePtr, Scope, Val, block, device, select, shared, thread};
use crate::tuning::Tuning;
use crate::{Element, Integer, Result};

const BLOCK: Tuning = Tuning::fixed(512, 4);

/// Each thread looks after as many digits as it holds items.
const DIGITS: u32 = BLOCK.tile.items();
const DIGIT_BITS: u32 = DIGITS.ilog2();

/// Lines are cut into parts until there are this many for each multiprocessor.
const BLOCKS_EACH: usize = 4;

/// The position of a result that a short segment lacks.
const NO_POSITION: u32 = u32::MAX;

/// What is known of a line's `k`-th rank: its high bits, and how many ranks have lower ones.
type Prefix = (u64, u32);

#[derive(Clone, Copy, Element)]
struct Scratch {
    parts: u32,
    /// These three start as zero. Each line has a count for each digit, a count of its blocks, and a prefix.
    totals: DevicePtr<u32>,
    arrivals: DevicePtr<u32>,
    prefixes: DevicePtr<Prefix>,
    /// For each part, its ranks below the `k`-th and those equal to it.
    counts: DevicePtr<[u32; 2]>,
    /// `k` of each for each line.
    ranks: DevicePtr<u8>,
    positions: DevicePtr<u32>,
}

#[derive(Clone, Copy)]
enum Step {
    CountDigits,
    CountChosen,
    Gather,
    Write,
}

/// From here on, a block's sort of its winners takes longer than all the launches of a selection.
const MANY_RESULTS: usize = 2049;

/// Whether a selection is faster than [blocks that each keep `k`](super::block_top). The bounds are from an H100.
pub fn beats_blocks(task: &LineSort, lines: Lines) -> bool {
    let bits = task.ranking().kind.bits;
    if task.is_strided() {
        false
    } else if task.k >= MANY_RESULTS {
        // Blocks read a line once, which pays for their sorts if it is very long.
        lines.len.saturating_mul(bits.div_ceil(DIGIT_BITS) as usize - 1) <= 100_000_000
    } else {
        // Narrow items take few digits here, and their ties take a block many rounds.
        task.k > 64 * bits as usize && lines.len >= 1 << 17 && lines.items() <= 1 << 24
    }
}

/// # Safety
///
/// The task's source holds its lines, of at most `longest` items, and the outputs `k` items for each. Both numbers
/// are below 2^32. The task moves its keys and writes their indices.
pub unsafe fn run(call: &Call, task: LineSort, longest: usize) -> Result<()> {
    let (lines, kind, parameters) = (task.lines(), unsigned(task.ranking().kind), task.parameters());
    let parts = (BLOCKS_EACH * call.multiprocessors() / lines)
        .min(longest / (2 * DIGITS as usize))
        .clamp(1, BLOCK.tile.threads as usize);
    let (results, counters) = (lines * task.k, lines * DIGITS as usize);
    let scratch = Scratch {
        parts: parts as u32,
        totals: call.scratch(counters)?,
        arrivals: call.scratch(lines)?,
        prefixes: call.scratch(lines)?,
        counts: call.scratch(lines * parts)?,
        ranks: call.scratch(results * kind.bits as usize / 8)?,
        positions: call.scratch(results)?,
    };
    let kernel = |step: Step| {
        let variant = Exact(Tuning { variant: task.form() << 2 | step as u32, ..BLOCK });
        call.erased_kernel("radix_top_k", variant, &parameters, &|_, arguments: Dev<Arguments>, values| {
            let trace = if kind.bits == u64::BITS { trace::<u64> } else { trace::<u32> };
            trace(step, &Sorter::new(task, 32, arguments.0, values), arguments.1, arguments.2);
        })
    };
    let (counter, arguments) =
        (kernel(Step::CountDigits)?, |unknown| (task.arguments(call), scratch, unknown));
    // SAFETY: blocks add to their line's totals atomically, and all else has one writer. At most `k` items are chosen.
    unsafe {
        call.fill_bytes(scratch.totals, counters, 0)?;
        call.fill_bytes(scratch.arrivals, lines, 0)?;
        call.fill_bytes(scratch.prefixes, lines, 0)?;
        for unknown in (1..=kind.bits).rev().step_by(DIGIT_BITS as usize) {
            call.launch_erased(&counter, lines * parts, arguments(unknown), &parameters)?;
        }
        if parts > 1 {
            call.launch_erased(&kernel(Step::CountChosen)?, lines * parts, arguments(0), &parameters)?;
        }
        call.launch_erased(&kernel(Step::Gather)?, lines * parts, arguments(0), &parameters)?;
        let rows = Lines { outer: lines, len: task.k, inner: 1 };
        long_sort::sort_pairs(call, kind, scratch.ranks.address(), scratch.positions, rows)?;
        let blocks = results.div_ceil(BLOCK.tile.threads as usize);
        call.launch_erased(&kernel(Step::Write)?, blocks, arguments(0), &parameters)
    }
}

/// The last is the number of a rank's low bits that are not in the prefix yet.
type Arguments = (line_sort::Arguments, Scratch, u32);

/// `R` holds a rank.
fn trace<R: Integer>(step: Step, sorter: &Sorter, scratch: Dev<Scratch>, unknown: Val<u32>) {
    match step {
        Step::CountDigits => BlockItems::<R>::new(sorter, scratch).count_digits(unknown),
        Step::CountChosen => BlockItems::<R>::new(sorter, scratch).count_chosen(),
        Step::Gather => BlockItems::<R>::new(sorter, scratch).gather(),
        Step::Write => write_result(sorter, scratch),
    }
}

/// An item's position, its rank, and whether it is real.
type Ranked<R> = (Val<u32>, Val<R>, Val<bool>);

/// One block's items.
struct BlockItems<'a, R: Integer> {
    sorter: &'a Sorter<'a>,
    scratch: Dev<Scratch>,
    number: Val<u64>,
    line: Line,
    first: Val<u64>,
    end: Val<u64>,
    prefix: Val<R>,
    below: Val<u32>,
    /// The results that the line has.
    wanted: Val<u32>,
}

impl<'a, R: Integer> BlockItems<'a, R> {
    #[device]
    fn new(sorter: &'a Sorter<'a>, scratch: Dev<Scratch>) -> BlockItems<'a, R> {
        let number = (block::index() / scratch.parts) as u64;
        let (line, (prefix, below)) = (sorter.line(number), scratch.prefixes.at(number).load());
        let len = (line.len + (scratch.parts - 1) as u64) / scratch.parts as u64;
        let first = (block::index() % scratch.parts) as u64 * len;
        let (end, wanted) = ((first + len).min(line.len), sorter.arguments.k.min(line.len as u32));
        BlockItems { sorter, scratch, number, line, first, end, prefix: prefix as R, below, wanted }
    }

    /// Visits this thread's neighbouring items of each tile. All threads take every turn.
    #[device]
    fn for_each_tile(&self, visit: &dyn Fn(&[Ranked<R>])) {
        let mut start = self.first;
        while start < self.end {
            let ranked = |item: u32| {
                let position = start + (thread::index() * BLOCK.tile.rows + item) as u64;
                // Clamped, not skipped: loads without branches can all be in flight at once.
                let index = self.line.start + position.min(self.end - 1) * self.sorter.stride();
                let rank = self.sorter.task.ranking().rank(self.sorter.keys.item(index));
                (position as u32, rank.cast::<R>(), position < self.end)
            };
            visit(&(0..BLOCK.tile.rows).map(ranked).collect::<Vec<_>>());
            start += u64::from(BLOCK.tile.items());
        }
    }

    /// The last of a line's blocks adds the next digit to its prefix, and clears the totals.
    #[device]
    fn count_digits(&self, unknown: Val<u32>) {
        let (counts, totals) =
            (shared::<u32>(DIGITS), self.scratch.totals.at(self.number * u64::from(DIGITS)));
        let shift = unknown.saturating_sub(DIGIT_BITS);
        block::for_each_index(Val::new(DIGITS), &|digit| counts.at(digit).store(0));
        block::barrier();
        self.for_each_tile(&|items| {
            for &(_, rank, is_real) in items {
                // In two steps, since a shift by the whole width would be none.
                if is_real & ((rank ^ self.prefix) >> (unknown - 1) >> 1u32 == R::zeroed()) {
                    counts.at((rank >> shift) as u32 % DIGITS).add_atomic(1, Scope::Block);
                }
            }
        });
        block::barrier();
        block::for_each_index(Val::new(DIGITS), &|digit| {
            let count = counts.at(digit).load();
            if count > 0 {
                totals.at(digit).add_atomic(count, Scope::Device);
            }
        });

        if block::is_last_of(self.scratch.parts, self.scratch.arrivals.at(self.number)) {
            let first = thread::index() * BLOCK.tile.rows;
            let own = totals.at(first).load_pack(BLOCK.tile.rows);
            totals.at(first).store_pack(&vec![Val::new(0); own.len()]);
            let before =
                self.below + block::exclusive_sum(own.iter().fold(Val::new(0), |sum, &count| sum + count));
            (0u32..).zip(own).fold(before, |before, (index, count)| {
                if (before < self.wanted) & (self.wanted - before <= count) {
                    let prefix = self.prefix as u64 | ((first + index) as u64) << shift;
                    self.scratch.prefixes.at(self.number).store((prefix, before));
                }
                before + count
            });
        }
    }

    /// Whether the item lies below the `k`-th rank, and whether it has that, as numbers.
    #[device]
    fn classes(&self, (_, rank, is_real): Ranked<R>) -> [Val<u32>; 2] {
        [(is_real & (rank < self.prefix)) as u32, (is_real & (rank == self.prefix)) as u32]
    }

    #[device]
    fn count_chosen(&self) {
        let mut own = [0u32; 2];
        self.for_each_tile(&|items| own = items.iter().fold(own, |own, &item| add(own, self.classes(item))));
        let counts = block::reduce(own, block::threads(), add);
        if thread::index() == 0 {
            self.scratch.counts.at(block::index()).store(counts);
        }
    }

    /// Writes the ranks and the positions of this part's results, after those of the parts before it.
    #[device]
    fn gather(&self) {
        let (scratch, k, own) = (self.scratch, self.sorter.arguments.k, block::index() % self.scratch.parts);
        let (rank_layout, ties) =
            (Layout::of_scalar(unsigned(self.sorter.task.ranking().kind)), self.wanted - self.below);
        let write = |slot: Val<u32>, rank: Val<R>, position: Val<u32>| {
            let index = self.number * k as u64 + slot as u64;
            rank_layout.array(scratch.ranks).at(index).store(Erased::new(rank));
            scratch.positions.at(index).store(position);
        };
        let of_earlier = if thread::index() < own {
            scratch.counts.at(block::index() - own + thread::index()).load()
        } else {
            [0; 2]
        };
        let mut before_tile = block::broadcast(block::reduce(of_earlier, block::threads(), add));
        let of_tile = shared::<[u32; 2]>(1);
        self.for_each_tile(&|items| {
            let [less, equal] =
                items.iter().fold([Val::new(0); 2], |sum, &item| add(sum, self.classes(item)));
            // Both counts of a tile fit one word, and so share a scan.
            let earlier = block::exclusive_sum(less | equal << 16u32);
            let start = add(before_tile, [earlier & 0xffff, earlier >> 16u32]);
            let end = items.iter().fold(start, |before, &item| {
                let [is_less, is_equal] = self.classes(item);
                if (is_less == 1) | ((is_equal == 1) & (before[1] < ties)) {
                    write(before[0] + before[1].min(ties), item.1, item.0);
                }
                add(before, [is_less, is_equal])
            });
            if thread::index() == block::threads() - 1 {
                of_tile.store(end);
            }
            block::barrier();
            before_tile = of_tile.load();
        });
        block::for_each_index(select(own == 0, k - self.wanted, 0), &|lacking| {
            write(self.wanted + lacking, Val::new(!R::zeroed()), Val::new(NO_POSITION));
        });
    }
}

fn add(a: [Val<u32>; 2], b: [Val<u32>; 2]) -> [Val<u32>; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

/// Each thread writes one item and its index, from the sorted positions.
#[device]
fn write_result(sorter: &Sorter, scratch: Dev<Scratch>) {
    let (own, k) = (thread::global_index(), sorter.arguments.k as u64);
    if own < sorter.arguments.lines * k {
        let (line, position) = (sorter.line(own / k), scratch.positions.at(own).load());
        let (to, exists) = (line.output + own % k * sorter.stride(), position != NO_POSITION);
        let item =
            if exists { sorter.moved_item(line, position as u64) } else { sorter.task.keys.item().zeroed() };
        sorter.write_item(to, item);
        sorter.arguments.indices.at(to).store(select(exists, position as u64, NO_INDEX));
    }
}
