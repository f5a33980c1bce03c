//! Top-k of long lines, with a block for each line or each part of one.
//!
//! The block reads its items once, at the memory's speed, and keeps only the best rank of each short group of them.
//! The first `k` items lie in the first `k` groups, so it selects those, reads their items again, and sorts the few
//! that are no worse than the last group's best. A key ends in its position, so ties need no case of their own, and
//! no buffer can overflow: when too many items pass, the bound is tightened and they are gathered again.

use super::bitonic::{BitonicNetwork, SharedKeys};
use super::block_select::bound;
use super::keys::{Key, is_less};
use super::line_sort::{self, Line, LineSort, NO_INDEX, Sorter};
use crate::gpu::{self, Call, Variant};
use crate::kernel::erased::Erased;
use crate::kernel::packed::Bits;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{
    Atomic, BlockShape, Dev, DevicePtr, Ordering, Ptr, Scope, Shared, Val, block, device, select, shared,
    thread,
};
use crate::tuning::width_for;
use crate::{Element, Integer, Result};

/// Up to this many winners each count those before them, which takes fewer barriers than a sort.
const COUNTED: u32 = 256;

/// The candidates that a thread has in flight.
const CANDIDATE_UNROLL: u32 = 4;

#[derive(Clone, Copy)]
pub struct Shape {
    threads: u32,
    width: u32,
    /// The packs that a thread has in flight.
    unroll: u32,
    /// The most groups. The winners take their place, once the groups are chosen.
    groups: u32,
    /// The most winners that it can put in order.
    sorted: u32,
    form: u32,
}

impl Variant for Shape {
    fn key(self) -> gpu::VariantKey {
        [self.threads, self.width, self.unroll, self.groups, self.sorted, self.form, 0, 0]
    }

    fn block(self) -> BlockShape {
        BlockShape::new(self.threads).min_resident(1024 / self.threads)
    }

    fn smaller(self, _: bool) -> Option<Shape> {
        (self.unroll > 1).then_some(Shape { unroll: self.unroll / 2, ..self })
    }
}

impl Shape {
    /// For `blocks` blocks that each take about `len` items. `None` if `k` is too large.
    pub fn new(call: &Call, task: &LineSort, len: usize, blocks: usize) -> Option<Shape> {
        let (size, words) = (task.keys.size(), 1 + task.ranking().kind.bits.div_ceil(32));
        let sorted = u32::try_from(task.k + task.k / 4)
            .ok()
            .filter(|&it| it <= COUNTED)
            .map_or(task.k.next_power_of_two().max(2 * COUNTED as usize), |_| COUNTED as usize);
        let width = Some(width_for(size.widest))
            .filter(|&it| !task.is_strided() && task.keys.is_aligned(it))
            .unwrap_or(1);
        let most_threads =
            if blocks <= call.multiprocessors() && sorted > COUNTED as usize { 1024 } else { 512 };
        let packs_per_thread = if blocks <= call.multiprocessors() { 2 } else { 32 };
        let threads = (len / width_for(size.widest) as usize / packs_per_thread)
            .next_power_of_two()
            .clamp(128, most_threads as usize)
            .max(sorted / 8);
        let groups =
            (2 * len.saturating_mul(task.k).isqrt()).next_power_of_two().clamp(2048, 8192).max(2 * sorted);
        let shared_bytes =
            4 * (groups * (words as usize - 1) + sorted * (words as usize + 2) + 2 * threads) + 2048;
        let unroll =
            if width == 1 { 16 } else { 8 } / (size.loaded.div_ceil(size.widest.max(4)) as u32).clamp(1, 4);
        let [threads, groups, sorted] = [threads, groups, sorted].map(|count| count.min(1 << 30) as u32);
        (threads <= 1024 && shared_bytes <= call.shared_bytes() as usize).then_some(Shape {
            threads,
            width,
            unroll,
            groups,
            sorted,
            form: task.form(),
        })
    }
}

/// What a launch does beyond its task.
#[derive(Clone, Copy, Element)]
pub struct Stage {
    /// Each line is cut into this many, and the first `k` of each go to a row of their own.
    pub parts: u32,
    /// The number of lines side by side in the output.
    pub output_inner: u64,
    /// Null, or for each item the index that it had in an earlier stage's input.
    pub origins: DevicePtr<u64>,
    /// The bits of the item that stands for a result that a segment lacks.
    pub padding: u64,
    /// Unless this is zero, only longer segments are taken. Block `b` takes one in which the first multiple of
    /// this length is the `b`-th.
    pub shortest: u64,
}

/// # Safety
///
/// The task's source holds its lines, with fewer than 2^31 items in a part, and the outputs `k` items for each part.
/// The task moves its keys and writes their indices.
pub unsafe fn run(call: &Call, task: LineSort, shape: Shape, stage: Stage, blocks: usize) -> Result<()> {
    let parameters = task.parameters();
    let kernel = call.erased_kernel("top_k", shape, &parameters, &|shape, (arguments, stage), values| {
        let sorter = Sorter::new(task, 32, arguments, values);
        match task.ranking().kind.bits {
            64 => top_of_part::<u64, u128>(shape, &sorter, stage),
            _ => top_of_part::<u32, u64>(shape, &sorter, stage),
        }
    })?;
    let arguments: (line_sort::Arguments, Stage) = (task.arguments(call), stage);
    // SAFETY: each part has one block, which writes each of its results once.
    unsafe { call.launch_erased(&kernel, blocks, arguments, &parameters) }
}

/// One block's items.
struct BlockItems<'a> {
    sorter: &'a Sorter<'a>,
    line: Line,
    /// The position in the line of position 0 here, which starts a pack and may lie just before the line.
    origin: Val<u64>,
    /// The real items' positions.
    first: Val<u32>,
    end: Val<u32>,
}

impl BlockItems<'_> {
    #[device]
    fn item(&self, position: Val<u32>) -> Erased {
        self.sorter.keys.item(self.line.start + (self.origin + position as u64) * self.sorter.stride())
    }

    #[device]
    fn rank<R: Integer>(&self, position: Val<u32>) -> Val<R> {
        self.sorter.task.ranking().rank(self.item(position)).cast()
    }
}

#[device]
fn key_of<R: Integer, K: Integer>(rank: Val<R>, position: Val<u32>) -> Val<K> {
    (rank as K) << 32u32 | position as K
}

/// `R` holds a rank, and `K` a rank above a position.
#[device]
fn top_of_part<R: Integer + Atomic, K: Integer>(shape: Shape, sorter: &Sorter, stage: Dev<Stage>) {
    let (number, is_taken) = own_line(sorter, stage);
    let (line, part_number, k) = (sorter.line(number), block::index() % stage.parts, sorter.arguments.k);
    // Only the last part that has items may have fewer than `k`, so that padding comes after every real result.
    let part_len = ((line.len + stage.parts as u64 - 1) / stage.parts as u64).max(k as u64);
    let skipped = (part_number as u64 * part_len).min(line.len);
    let first = (line.start + skipped) as u32 % shape.width;
    let len = (line.len - skipped).min(part_len) as u32;
    let part = BlockItems { sorter, line, origin: skipped - first as u64, first, end: first + len };

    let row = number * stage.parts as u64 + part_number as u64;
    let slab = row / stage.output_inner;
    let output = slab * k as u64 * stage.output_inner + (row - slab * stage.output_inner);
    let write = |place: Val<u32>, position: Val<u32>, exists: Val<bool>| {
        let position = part.origin + position as u64;
        let index = if !exists {
            Val::new(NO_INDEX)
        } else if Erased::new(stage.origins).typed::<u64>() == 0 {
            position
        } else {
            stage.origins.at(line.start + position).load()
        };
        let item = if index == NO_INDEX {
            super::plain::item_of_bits(stage.padding, sorter.task.ranking().kind)
        } else {
            sorter.moved_item(line, position)
        };
        let to = output + place as u64 * stage.output_inner;
        sorter.write_item(to, item);
        sorter.arguments.indices.at(to).store(index);
    };
    if is_taken & ((line.len > stage.shortest) | (stage.shortest == 0)) {
        if len > 0 {
            let (winners, count) = gather_winners::<R, K>(shape, &part, k.min(len));
            put_in_order(shape, &winners, count, &|place, position| {
                if place < k {
                    write(place, position, Val::new(true));
                }
            });
        }
        block::for_each_index(k.saturating_sub(len), &|index| {
            write(len + index, Val::new(0), Val::new(false))
        });
    }
}

/// The number of this block's line, and whether that is its to take.
#[device]
fn own_line(sorter: &Sorter, stage: Dev<Stage>) -> (Val<u64>, Val<bool>) {
    let number = (block::index() / stage.parts) as u64;
    match sorter.task.is_ragged() {
        false => (number, Val::new(true)),
        true => {
            if stage.shortest == 0 {
                (number, Val::new(true))
            } else {
                let (probe, mut low, mut high) = (number * stage.shortest, 0u64, sorter.arguments.lines - 1);
                while low < high {
                    let middle = (low + high + 1) / 2;
                    if sorter.offset(middle) <= probe { low = middle } else { high = middle - 1 }
                }
                (low, probe - sorter.offset(low) < stage.shortest)
            }
        }
    }
}

/// Leaves the keys of the first `k` items in shared memory, among at most `shape.sorted`, and gives their number.
#[device]
fn gather_winners<R: Integer + Atomic, K: Integer>(
    shape: Shape,
    part: &BlockItems,
    k: Val<u32>,
) -> (SharedKeys, Val<u32>) {
    let words = 1 + R::KIND.bits as usize / 32;
    let capacity = (shape.groups * (words as u32 - 1) / words as u32).min(2 * shape.sorted);
    let (minima, chosen, counter) =
        (shared::<R>(shape.groups), shared::<u32>(2 * shape.sorted), shared::<u32>(2));
    let winners = SharedKeys::within(minima.cast(), words, capacity);
    let claim = |counter: Ptr<u32, Shared>| counter.fetch_add(1, Ordering::Relaxed, Scope::Block);

    // Groups of about the square root of len / k balance the choice of groups against that of items.
    let (len, fitting) = (part.end - part.first, (part.end - 1) / shape.groups);
    let balanced = (len.highest_bit() - k.highest_bit()) / 2;
    let group_bits = balanced.max(32 - fitting.leading_zeros()).max(shape.width.ilog2());
    let groups = ((part.end - 1) >> group_bits) + 1;
    let most_groups = k + k / 8 + 8;
    let has_groups = (groups > most_groups + k / 2) & (group_bits > 1) & (len > shape.sorted);
    if thread::index() < 2 {
        counter.at(thread::index()).store(0);
    }
    let (candidates, loose_limit) = if has_groups {
        find_minima(shape, part, group_bits, groups, minima);
        let sweep = |visit: &dyn Fn(Val<K>, Val<bool>)| {
            block::for_each_index(groups, &|group| {
                visit(key_of(minima.at(group).load(), group), Val::new(true))
            });
        };
        let last = bound(&sweep, Val::new(!K::zeroed()), k, most_groups);
        block::for_each_index(groups, &|group| {
            if key_of::<R, K>(minima.at(group).load(), group) <= last {
                chosen.at(claim(counter.at(1u32))).store(group << group_bits);
            }
        });
        block::barrier();
        let last_position = (((last as u32).min(groups - 1) + 1) << group_bits) - 1;
        (counter.at(1u32).load() << group_bits, key_of::<R, K>((last >> 32u32) as R, last_position))
    } else {
        block::barrier();
        (part.end, Val::new(!K::zeroed()))
    };

    let sweep_candidates = |visit: &dyn Fn(Val<K>, Val<bool>)| {
        let mut next = thread::index();
        while next < candidates {
            let load = |row: u32| {
                let number = next + row * shape.threads;
                let position = if has_groups {
                    chosen.at(number.min(candidates - 1) >> group_bits).load()
                        + (number & ((1u32 << group_bits) - 1))
                } else {
                    number
                };
                let is_real = (number < candidates) & (position - part.first < len);
                (key_of(part.rank::<R>(select(is_real, position, part.first)), position), is_real)
            };
            (0..CANDIDATE_UNROLL)
                .map(load)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|(key, is_real)| visit(key, is_real));
            next += CANDIDATE_UNROLL * shape.threads;
        }
    };
    let (mut limit, mut count) = (loose_limit, len);
    // The second round, if there is one, finds no more than can be sorted.
    let mut is_gathered = has_groups | (len <= capacity);
    loop {
        if is_gathered {
            sweep_candidates(&|key, is_real| {
                if is_real & (key <= limit) {
                    let slot = claim(counter);
                    if slot < capacity {
                        winners.store(
                            slot,
                            &(0..words as u32).map(|word| (key >> (32 * word)) as u32).collect::<Vec<_>>(),
                        );
                    }
                }
            });
            block::barrier();
            count = counter.load();
            if count <= shape.sorted {
                break;
            }
        }
        let sweep = |visit: &dyn Fn(Val<K>, Val<bool>)| {
            if count <= capacity {
                let joined = |words: Key| {
                    words.into_iter().rfold(Val::new(K::zeroed()), |key, word| key << 32u32 | word as K)
                };
                block::for_each_index(count, &|slot| visit(joined(winners.load(slot)), Val::new(true)));
            } else {
                sweep_candidates(visit);
            }
        };
        limit = bound(
            &sweep,
            limit,
            k,
            if shape.sorted == COUNTED { (k + k / 4 + 8).min(COUNTED) } else { Val::new(shape.sorted) },
        );
        if thread::index() == 0 {
            counter.store(0);
        }
        block::barrier();
        is_gathered = true;
    }
    (winners.clone(), count)
}

/// Writes the least rank of each group of 2^`group_bits` positions, which is at least a pack. Two barriers.
#[device]
fn find_minima<R: Integer + Atomic>(
    shape: Shape,
    part: &BlockItems,
    group_bits: Val<u32>,
    groups: Val<u32>,
    minima: Ptr<R, Shared>,
) {
    let (ranking, width, most) = (part.sorter.task.ranking(), shape.width, !R::zeroed());
    let lower = |position: Val<u32>, rank: Val<R>| {
        _ = minima.at(position >> group_bits).fetch_min(rank, Ordering::Relaxed, Scope::Block)
    };
    block::for_each_index(groups, &|group| minima.at(group).store(most));
    block::barrier();

    // The part has several whole packs. Its first warp also takes the items before and after those.
    let (first_pack, end_pack) = ((part.first + (width - 1)) / width, part.end / width);
    let edge = select(thread::index() < width, thread::index(), end_pack * width + thread::index() - width);
    if (thread::index() < 2 * width) & (part.first <= edge) & (edge < part.end) & (width > 1) {
        lower(edge, part.rank(edge));
    }
    let lanes = (1u32 << (group_bits - width.ilog2()).min(LANES.ilog2()));
    let reader = part.sorter.keys.skipping(part.line.start + part.origin * part.sorter.stride());
    let mut next = warp::index() * (LANES * shape.unroll);
    while next < end_pack {
        let packs: Vec<_> = (0..shape.unroll).map(|row| next + warp::lane() + row * LANES).collect();
        let is_whole = |pack: Val<u32>| pack - first_pack < end_pack - first_pack;
        let load = |&pack: &Val<u32>| {
            let first = (pack.max(first_pack).min(end_pack - 1) * width) as u64 * part.sorter.stride();
            reader.pack(first, width, true)
        };
        let items: Vec<_> = packs.iter().map(load).collect();
        let least_of = |(items, &pack): (&Vec<Erased>, &Val<u32>)| {
            let rank: Bits = if width == 1 { ranking.rank(items[0]) } else { ranking.least_rank(items) };
            select(is_whole(pack), rank.cast::<R>(), most)
        };
        let (mut least, mut distance) = (items.iter().zip(&packs).map(least_of).collect::<Vec<_>>(), 1u32);
        while distance < lanes {
            least =
                least.into_iter().map(|own| own.min(warp::shuffle_down(own, distance))).collect::<Vec<_>>();
            distance *= 2;
        }
        if warp::lane() & (lanes - 1) == 0 {
            for (rank, &pack) in least.into_iter().zip(&packs) {
                lower(pack.min(end_pack - 1) * width, rank);
            }
        }
        next += shape.threads * shape.unroll;
    }
    block::barrier();
}

/// Calls `write` with the place and the position of each of the `count` winners.
#[device]
fn put_in_order(shape: Shape, winners: &SharedKeys, count: Val<u32>, write: &dyn Fn(Val<u32>, Val<u32>)) {
    if shape.sorted == COUNTED {
        block::for_each_index(count, &|slot| {
            let (own, mut place, mut other) = (winners.load(slot), 0u32, 0u32);
            while other < count {
                let is_before = |row: u32| {
                    is_less(&winners.load((other + row).min(count - 1)), &own) & (other + row < count)
                };
                place = (0..4).fold(place, |place, row| place + is_before(row) as u32);
                other += 4;
            }
            write(place, own[0]);
        });
    } else {
        let each = (shape.sorted / shape.threads).max(1);
        let load = |row: u32| {
            let slot = thread::index() + row * shape.threads;
            let key = winners.load(slot.min(count - 1));
            select(slot < count, key.clone(), vec![Val::new(u32::MAX); key.len()])
        };
        let keys: Vec<_> = (0..each).map(load).collect();
        block::barrier();
        let room = if shape.sorted >= shape.threads {
            winners.clone()
        } else {
            SharedKeys::new(keys[0].len(), shape.threads)
        };
        let sorted = BitonicNetwork(Some(&room)).sort(keys, Val::new(shape.sorted / each));
        (0u32..).zip(&sorted).for_each(|(row, key)| room.store(thread::index() * each + row, &key[..1]));
        block::barrier();
        block::for_each_index(count, &|place| write(place, room.load(place)[0]));
    }
}
