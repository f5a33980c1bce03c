//! Sorts of short lines and their top-k, by sorting networks in registers. The time does not depend on the data.
//!
//! A team of threads holds a power of two of keys. For top-k it sorts one such chunk of the line after another, and
//! keeps the better half of that and what it had. Several teams can share a line, and then merge in the same way.

use super::bitonic::{BitonicNetwork, SharedKeys};
use super::keys::Key;
use super::line_sort::{self, LineSort, Placed, Sorter};
use super::{Divisor, THREADS, divided};
use crate::gpu::{self, Call, Variant};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{BlockShape, Dev, Val, block, device, select, thread};
use crate::{Element, Result};

/// The threads for each multiprocessor over which few lines are spread.
const FILLING_THREADS: usize = 512;

#[derive(Clone, Copy)]
struct Shape {
    /// The keys of each thread.
    keys: u32,
    position_bits: u32,
    crosses_warps: bool,
    has_chunks: bool,
    form: u32,
}

impl Variant for Shape {
    fn key(self) -> gpu::VariantKey {
        [self.keys, self.position_bits, self.crosses_warps.into(), self.has_chunks.into(), self.form, 0, 0, 0]
    }

    fn block(self) -> BlockShape {
        THREADS.into()
    }

    fn smaller(self, _: bool) -> Option<Shape> {
        None
    }
}

#[derive(Clone, Copy, Element)]
struct Teams {
    /// The threads of a team, and of all the teams of a line. Both are powers of two.
    threads: u32,
    line_threads: u32,
    /// Longer segments get only padding here.
    longest: u32,
    k: Divisor,
}

/// How a task would run here.
#[derive(Clone, Copy)]
pub struct NetworkConfig {
    shape: Shape,
    teams: Teams,
    /// About how many instructions a line takes, over all its threads.
    pub cost: usize,
}

/// The plan for lines of `len` items, or segments of about that many and up to `longest`, unless `k` is too large.
pub fn plan(call: &Call, task: &LineSort, len: usize, longest: usize) -> Option<NetworkConfig> {
    let (words, chunk) = (task.key_words(longest), task.k.next_power_of_two());
    // Moving the items takes registers too.
    let moves_items = matches!(task.items, line_sort::ItemOutput::Moved(..));
    let (most_keys, most_threads) = (
        if words < 3 && (!moves_items || chunk > 8 * THREADS as usize) { 16 } else { 8 },
        if task.is_ragged() { LANES } else { THREADS },
    );
    // Keys in one thread are the cheapest to compare, but few lines finish sooner on many threads.
    let threads_per_line = (FILLING_THREADS * call.multiprocessors() / task.lines()).max(1);
    let wanted =
        (len / threads_per_line).next_power_of_two().max(4).max(chunk.div_ceil(most_threads as usize));
    let keys = wanted.min(most_keys as usize).min(chunk.max(if len > chunk { 8 } else { 4 }));
    let (chunk, threads) = (chunk.max(keys), chunk.div_ceil(keys));
    if threads > most_threads as usize {
        return None;
    }
    // More teams read wider stretches of a row, and cost a merge each.
    let (chunks, widest) = (len.div_ceil(chunk).max(1), if task.is_strided() { 1 } else { 8 / threads });
    let teams = (threads_per_line / threads)
        .max(widest.min(chunks / 4))
        .min(chunks)
        .clamp(1, most_threads as usize / threads);
    let teams = 1usize << teams.ilog2();

    let (within, across) = if words == 1 { (2, 5) } else { (3 * words as usize, 5 * words as usize) };
    let (key_steps, thread_steps) = (keys.ilog2() as usize, threads.ilog2() as usize);
    let merge = within * key_steps + across * thread_steps;
    let sort = within * key_steps * (key_steps + 1 + 2 * thread_steps) / 2
        + across * thread_steps * (thread_steps + 1) / 2;
    let has_chunks = longest > chunk;
    let rounds = chunks.div_ceil(teams) * (sort + 24)
        + if has_chunks { (chunks.div_ceil(teams) + teams.ilog2() as usize) * (merge + across) } else { 0 };

    let line_threads = (threads * teams) as u32;
    let (position_bits, crosses_warps) = (task.position_bits(longest), line_threads > LANES);
    Some(NetworkConfig {
        shape: Shape { keys: keys as u32, position_bits, crosses_warps, has_chunks, form: task.form() },
        teams: Teams {
            threads: threads as u32,
            line_threads,
            longest: longest as u32,
            k: Divisor::new(task.k),
        },
        cost: rounds * chunk * teams / 2,
    })
}

/// # Safety
///
/// The task's sources hold its lines, its outputs `k` items for each, and the plan was made for it.
pub unsafe fn run(
    call: &Call,
    task: LineSort,
    NetworkConfig { shape, teams, .. }: NetworkConfig,
) -> Result<()> {
    let parameters = task.parameters();
    let kernel =
        call.erased_kernel("sort_network", shape, &parameters, &|shape, (arguments, teams), values| {
            sort_lines(shape, &Sorter::new(task, shape.position_bits, arguments, values), teams);
        })?;
    let arguments: (line_sort::Arguments, Teams) = (task.arguments(call), teams);
    // SAFETY: a block has lines of its own, and writes each of their results once, after all its reads.
    unsafe {
        call.launch_erased(
            &kernel,
            task.lines().div_ceil((THREADS / teams.line_threads) as usize),
            arguments,
            &parameters,
        )
    }
}

#[device]
fn sort_lines(shape: Shape, sorter: &Sorter, teams: Dev<Teams>) {
    let (lines, shift) = (sorter.arguments.lines, teams.line_threads.trailing_zeros());
    let (own_lines, member) = (Val::new(THREADS) >> shift, thread::index() & (teams.line_threads - 1));
    let first_line = block::index() as u64 * own_lines as u64;
    let line_of = |number: Val<u32>| {
        let line = sorter.line((first_line + number as u64).min(lines - 1));
        line_sort::Line {
            len: select((line.len <= teams.longest as u64) | !sorter.task.is_ragged(), line.len, 0),
            ..line
        }
    };
    let words = (sorter.task.ranking().kind.bits + shape.position_bits).div_ceil(32) as usize;
    // One word in 33 is skipped, so that threads that write neighbouring keys each get a bank of their own.
    let padded = |index: Val<u32>| index + index / LANES;
    let staged_words = if shape.crosses_warps || !sorter.task.has_positions() { words } else { 1 };
    let room = SharedKeys::new(staged_words, THREADS * shape.keys / LANES * (LANES + 1));
    let network = BitonicNetwork(shape.crosses_warps.then_some(&room));

    let line = line_of(thread::index() >> shift);
    let sorted_chunk = |start: Val<u32>| {
        let positions = (0..shape.keys).map(|row| start + member + teams.line_threads * row);
        network.sort(sorter.keys_at(line, line.len as u32, positions), teams.threads)
    };
    let keys = match shape.has_chunks {
        true => least_of_chunks(shape, network, teams, line.len as u32, words, &sorted_chunk),
        false => sorted_chunk(Val::new(0)),
    };

    // The results pass through shared memory, so that neighbouring threads write neighbouring ones.
    (0u32..)
        .zip(&keys)
        .for_each(|(index, key)| room.store(padded(thread::index() * shape.keys + index), key));
    block::barrier();
    let column = line_of(thread::index() & (own_lines - 1));
    let placed = |row: u32| {
        let slot = thread::index() + row * THREADS;
        let (number, place) = match sorter.task.is_strided() {
            true => (slot & (own_lines - 1), slot >> own_lines.trailing_zeros()),
            false => divided(slot, teams.k),
        };
        let is_wanted =
            (number < own_lines) & (place < teams.k.value) & (first_line + (number as u64) < lines);
        let line = if sorter.task.is_strided() { column } else { line_of(number) };
        Placed {
            is_wanted,
            line,
            place,
            key: room.load(select(is_wanted, padded((number << shift) * shape.keys + place), 0)),
        }
    };
    sorter.write(&(0..shape.keys).map(placed).collect::<Vec<_>>());
}

/// The least keys of a line of `len` items, in order, in each of its teams.
#[device]
fn least_of_chunks(
    shape: Shape,
    network: BitonicNetwork,
    teams: Dev<Teams>,
    len: Val<u32>,
    words: usize,
    sorted_chunk: &dyn Fn(Val<u32>) -> Vec<Key>,
) -> Vec<Key> {
    let (mut least, mut start) = (vec![vec![Val::new(u32::MAX); words]; shape.keys as usize], 0u32);
    while warp::any(start < len) {
        let chunk = sorted_chunk(start);
        least = if start == 0 { chunk.clone() } else { network.least_of(&least, &chunk, teams.threads) };
        start += teams.line_threads * shape.keys;
    }
    let mut distance = teams.threads;
    while distance < teams.line_threads {
        least = network.least_of_teams(&least, distance, teams.threads);
        distance *= 2;
    }
    least
}
