//! Sorts of lines that fit one block: a radix sort in shared memory, lowest byte first, that skips the bytes in which
//! no two keys differ.

use super::bitonic::SharedKeys;
use super::keys::Key;
use super::line_sort::{self, LineSort, Placed, Sorter};
use crate::Result;
use crate::gpu::{self, Call, Variant};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{BlockShape, DigitRanks, Ordering, Scope, Val, block, device, select, shared, thread};

const MAX_THREADS: u32 = 1024;

#[derive(Clone, Copy)]
pub struct BlockSortConfig {
    threads: u32,
    /// The keys of each thread.
    keys: u32,
    position_bits: u32,
    form: u32,
    /// About how many instructions a line takes, over all its threads.
    pub cost: usize,
}

impl Variant for BlockSortConfig {
    fn key(self) -> gpu::VariantKey {
        [self.threads, self.keys, self.position_bits, self.form, 0, 0, 0, 0]
    }

    fn block(self) -> BlockShape {
        BlockShape::new(self.threads).min_resident(MAX_THREADS / self.threads)
    }

    fn smaller(self, _: bool) -> Option<BlockSortConfig> {
        None
    }
}

/// The plan for lines of `len` items, if they fit.
pub fn plan(call: &Call, task: &LineSort, len: usize) -> Option<BlockSortConfig> {
    let words = task.key_words(len);
    let most_keys = [24, 16, 10][words as usize - 1];
    let len = u32::try_from(len).ok().filter(|&len| len <= MAX_THREADS * most_keys)?;
    // A line that has a multiprocessor to itself finishes sooner on more threads.
    let usual_keys = if task.lines() <= call.multiprocessors() { 4 } else { most_keys.min(16) };
    let threads = len.div_ceil(usual_keys).next_power_of_two().clamp(DigitRanks::DIGITS, MAX_THREADS);
    let keys = len.div_ceil(threads).next_multiple_of(2);
    let shared_bytes = 4 * (threads * keys * words + threads / LANES * DigitRanks::DIGITS) + 1024;
    let cost = task.ranking().kind.bits / 8 * threads * (keys * (24 + 4 * words) + 100);
    let plan = BlockSortConfig {
        threads,
        keys,
        position_bits: task.position_bits(len as usize),
        form: task.form(),
        cost: cost as usize,
    };
    (shared_bytes <= call.shared_bytes()).then_some(plan)
}

/// # Safety
///
/// The task's sources hold its lines, its outputs `k` items for each, and the plan was made for it.
pub unsafe fn run(call: &Call, task: LineSort, plan: BlockSortConfig) -> Result<()> {
    let parameters = task.parameters();
    let kernel = call.erased_kernel::<line_sort::Arguments, _>(
        "sort_block",
        plan,
        &parameters,
        &|plan, arguments, values| {
            sort_line(plan, &Sorter::new(task, plan.position_bits, arguments, values));
        },
    )?;
    // SAFETY: a block has a line of its own, and writes each of its results once, after all its reads.
    unsafe { call.launch_erased(&kernel, task.lines(), task.arguments(call), &parameters) }
}

#[device]
fn sort_line(plan: BlockSortConfig, sorter: &Sorter) {
    let line = sorter.line(block::index() as u64);
    let (len, own) = (line.len as u32, warp::index() * (LANES * plan.keys) + warp::lane());
    let positions = || (0..plan.keys).map(|row| own + row * LANES);
    let unsorted = sorter.keys_at(line, len, positions());
    // Padding starts last and has the greatest digits, so it stays last whichever bytes are skipped.
    let first = sorter.keys_at(line, len, std::iter::once(Val::new(0))).remove(0);
    let differing = differing_bits(&unsorted, &first, positions().map(|position| position < len).collect());

    let room = SharedKeys::new(first.len(), plan.threads * plan.keys);
    let (first_byte, bytes) = (plan.position_bits / 8, sorter.task.ranking().kind.bits / 8);
    let (mut keys, mut byte) = (unsorted.clone(), first_byte);
    while byte < first_byte + bytes {
        let rank_words = first_byte as usize / 4;
        let digit_of = |key: &Key| {
            let word = select(byte / 4 > rank_words as u32, key[key.len() - 1], key[rank_words]);
            word.byte(byte % 4)
        };
        if digit_of(&differing) != 0 {
            let current = keys;
            let ranks = DigitRanks::new(&current.iter().map(digit_of).collect::<Vec<_>>(), |_| {});
            current.iter().for_each(|key| room.store(ranks.place(digit_of(key)), key));
            block::barrier();
            keys = positions().map(|position| room.load(position)).collect::<Vec<_>>();
        }
        byte += 1;
    }
    let placed =
        |(place, key): (Val<u32>, Key)| Placed { is_wanted: place < sorter.arguments.k, line, place, key };
    sorter.write(&positions().zip(keys).map(placed).collect::<Vec<_>>());
}

/// The bits in which any real key of the block differs from `first`. Two barriers.
#[device]
fn differing_bits(keys: &[Key], first: &Key, are_real: Vec<Val<bool>>) -> Key {
    let all = shared::<u32>(first.len() as u32);
    if thread::index() < first.len() as u32 {
        all.at(thread::index()).store(0);
    }
    block::barrier();
    for (word, &first) in first.iter().enumerate() {
        let own = keys
            .iter()
            .zip(&are_real)
            .fold(Val::new(0), |bits, (key, &is_real)| select(is_real, bits | (key[word] ^ first), bits));
        let in_warp = warp::reduce(own, LANES, |a, b| a | b);
        if warp::lane() == 0 {
            all.at(word).fetch_or(in_warp, Ordering::Relaxed, Scope::Block);
        }
    }
    block::barrier();
    (0..first.len()).map(|word| all.at(word).load()).collect()
}
