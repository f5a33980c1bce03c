//! Drops most repeats from a long array on a GPU, so that little is left to sort for its distinct values.
//!
//! At most two passes on a hash bring equal items near each other, and each tile then keeps about one of each.

use crate::kernel::Ordering::Relaxed;
use crate::kernel::{Dev, DevicePtr, Scope, Val, block, device, shared, thread};
use crate::view::Memory;
use crate::{Buffer, Element, HyperLogLog, Integer, Order, Result, View, op, operator};

const THREADS: u32 = 512;
const TILE: u32 = 8 * THREADS;

/// The hash bits that items are grouped by, and the odd factor of that hash.
const GROUP_BITS: u32 = 16;
const GROUP_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// For each election in a tile, the bits of a cell's number and the odd factor of its hash.
const ROUNDS: [(u32, u64); 2] = [(12, 0xbf58_476d_1ce4_e5b9), (10, 0x94d0_49bb_1331_11eb)];

/// With more distinct values in a group, too many of them share a cell or span two tiles.
const MAX_DISTINCT_IN_GROUP: u64 = 512;

/// One item in this many, from the start, decides what is done. A wrong guess costs only time.
const SAMPLED: usize = 8;

/// The share of such a sample that is distinct when each value comes four times. With more, sorting all is as fast.
const MAX_DISTINCT_SHARE: f64 = 0.8;

/// Some of the items in some order, among them one of each, or `None` if too few repeat. Waits.
pub fn with_fewer_repeats<T: Integer>(items: View<Memory<T>>) -> Result<Option<Buffer<T>>> {
    let (mut sketch, sampled) = (HyperLogLog::new(items.device(), 12)?, items.len() / SAMPLED);
    sketch.add(items.clone().first(sampled))?;
    let distinct = sketch.estimate()?.get()?;
    let bits = distinct.div_ceil(MAX_DISTINCT_IN_GROUP).next_power_of_two().ilog2().next_multiple_of(8);
    if bits > GROUP_BITS || distinct as f64 >= MAX_DISTINCT_SHARE * sampled as f64 {
        return Ok(None);
    }
    if bits == 0 {
        return thin_tiles(&items).map(Some);
    }
    // The sort skips a byte that is the same in every key.
    let group = op!(|item: T| hash(item as u64, GROUP_FACTOR, bits) as u16);
    // SAFETY: a sort writes every item.
    let grouped = unsafe { items.new_output(|to| items.sort_by_key_into(group, Order::Ascending, to))? };
    thin_tiles(&grouped.iter()).map(Some)
}

#[operator]
fn hash(item: u64, factor: u64, bits: u32) -> u32 {
    ((item * factor) >> 32u32) as u32 >> (32 - bits)
}

#[derive(Clone, Copy, Element)]
struct Arguments<T> {
    items: DevicePtr<T>,
    len: u64,
    kept: DevicePtr<T>,
    count: DevicePtr<u64>,
}

fn thin_tiles<T: Integer>(items: &View<Memory<T>>) -> Result<Buffer<T>> {
    let (device, len) = (items.device(), items.len());
    let (launcher, mut count) = (device.launcher()?, device.zeros::<u64>(1)?);
    let kernel = launcher
        .kernel::<Arguments<T>, _>("thin", THREADS, 0, |_, arguments| deduplicate_tile::<T>(arguments))?;
    // SAFETY: each block claims room for no more items than it has, and what stays unwritten is cut off.
    unsafe {
        let mut kept = device.unwritten(len)?;
        let arguments = Arguments {
            items: launcher.reads(items)?,
            len: len as u64,
            kept: launcher.writes(&mut kept)?,
            count: launcher.writes(&mut count)?,
        };
        kernel.launch(len.div_ceil(TILE as usize), arguments)?;
        kept.truncate(count.to_vec()?[0] as usize);
        Ok(kept)
    }
}

/// Items elect one of those that share a cell. It is kept and its equals are dropped, and the rest try again or stay.
#[device]
fn deduplicate_tile<T: Integer>(arguments: Dev<Arguments<T>>) {
    let start = block::index() as u64 * u64::from(TILE);
    let len = (arguments.len - start).min(u64::from(TILE)) as u32;
    let places: Vec<_> = (0..TILE / THREADS).map(|row| thread::index() + row * THREADS).collect();
    let (from, staged) = (arguments.items.at(start), shared::<T>(TILE));
    let items: Vec<_> = places.iter().map(|&place| from.at(place.min(len - 1)).load()).collect();
    for (&place, &item) in places.iter().zip(&items) {
        staged.at(place).store(item);
    }

    let real: Vec<_> = places.iter().map(|&place| (place < len, place < len)).collect();
    let verdicts = ROUNDS.iter().fold(real, |verdicts, &(bits, factor)| {
        let cells = shared::<u32>(1 << bits);
        let cell_of = |item: Val<T>| cells.at(hash::trace(item as u64, Val::new(factor), Val::new(bits)));
        let candidates = || places.iter().zip(&items).zip(&verdicts);
        for ((&place, &item), &(is_open, _)) in candidates() {
            if is_open {
                // An atomic store would do, but compute-sanitizer takes those for races.
                _ = cell_of(item).swap(place, Relaxed, Scope::Block);
            }
        }
        block::barrier();
        let judge =
            |((&place, &item), &(is_open, is_kept)): ((&Val<u32>, &Val<T>), &(Val<bool>, Val<bool>))| {
                let elected = if is_open { cell_of(item).load() } else { place };
                let is_settled = staged.at(elected).load() == item;
                (!is_settled, is_kept & (!is_settled | (elected == place)))
            };
        candidates().map(judge).collect()
    });

    let own = verdicts.iter().fold(Val::new(0), |sum, &(_, is_kept)| sum + is_kept as u32);
    let (before, first) = (block::exclusive_sum(own), shared::<u64>(1));
    if thread::index() == THREADS - 1 {
        first.store(arguments.count.fetch_add((before + own) as u64, Relaxed, Scope::Device));
    }
    block::barrier();
    let mut next = first.load() + before as u64;
    for (&item, &(_, is_kept)) in items.iter().zip(&verdicts) {
        if is_kept {
            arguments.kept.at(next).store(item);
            next += 1;
        }
    }
}
