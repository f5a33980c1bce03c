//! One block for each group. It drops repeated keys through a small table of their indices, puts the rest
//! in its own copy of the buckets, and writes that out.

use super::{MAX_GROUP_ENTRIES, OVERFLOWED};
use crate::erased::{AnyOp, Applied, Value};
use crate::gpu::{AnyParameter, Call, Exact};
use crate::kernel::Ordering::Relaxed;
use crate::kernel::erased::{self, Array, Erased};
use crate::kernel::{Dev, DevicePtr, Global, Ptr, Scope, Shared, Val, block, device, select, shared, thread};
use crate::table::gpu::{BucketWords, Words, count_pass, pack_entry};
use crate::table::layout::*;
use crate::tuning::{ItemSize, Policy, Tuning, Workload};
use crate::{Element, Op, Pending, Result, Slice};

/// Only the threads and the resident blocks count. A block always has room for the largest group.
const POLICY: Policy = Policy::named("table_build");

/// The table of indices is at most half full. Afterwards its memory holds the heads.
const CELLS: u32 = MAX_GROUP_HEAD_WORDS as u32;
/// A cell is zero, or this bit, low bits of a hash, and an index that is inverted so that the first is largest.
const TAKEN: u32 = 1 << 31;
const INDEX: u32 = MAX_GROUP_ENTRIES - 1;

#[derive(Clone, Copy, Element)]
struct Arguments {
    ends: DevicePtr<u64>,
    buckets: Buckets,
    keys: DevicePtr<u64>,
}

/// The type of a table's entries.
struct Entries {
    in_memory: fn() -> erased::Layout,
    /// Gives an entry's key, and its words in a table.
    split: fn(Erased) -> (Erased, Words),
    narrow: Option<BucketLayout>,
    wide: BucketLayout,
}

/// As [`super::cpu::fill`].
pub unsafe fn fill<K: Element, V: Element, H: Op<(K,), Output = u32>>(
    call: &Call,
    entries: &Slice<(K, V)>,
    ends: &Slice<u64>,
    buckets: Buckets,
    hasher: H,
) -> Result<Pending<u64>> {
    let of = Entries {
        in_memory: erased::Layout::of::<(K, V)>,
        split: |entry| (Erased::new(entry.typed::<(K, V)>().0), pack_entry::<K, V>(entry.typed::<(K, V)>())),
        narrow: BucketLayout::narrow::<K, V>(),
        wide: BucketLayout::wide::<K, V>(),
    };
    let address = Value(entries.as_device_ptr());
    // SAFETY: passed on to the caller.
    unsafe { launch(call, (&address, entries.len()), &of, ends, buckets, &Applied::new(hasher)) }
}

/// `address` is that of the entries, with their type.
unsafe fn launch(
    call: &Call,
    (address, len): (&dyn AnyParameter, usize),
    entries: &Entries,
    ends: &Slice<u64>,
    buckets: Buckets,
    hasher: &dyn AnyOp,
) -> Result<Pending<u64>> {
    let mut tuning = call.tuning(&POLICY, Workload::striped(ItemSize::of::<u32>(), len));
    // The entries wait in registers.
    tuning.resident /= entries.wide.entry_words.div_ceil(2) as u32;
    let layout = entries.narrow.filter(|_| buckets.is_narrow).unwrap_or(entries.wide);
    let (variant, parameters) =
        (Exact(Tuning { variant: layout.is_narrow().into(), ..tuning }), [address, hasher]);
    let kernel =
        call.erased_kernel::<Arguments, _>("table_build", variant, &parameters, &|_, arguments, values| {
            let (in_memory, hash) =
                ((entries.in_memory)(), |key| hasher.trace(values[1], &[key]).typed::<u32>());
            fill_group(
                layout,
                arguments,
                in_memory.array(values[0].typed::<DevicePtr<u8>>()),
                entries.split,
                &hash,
            );
        })?;
    // SAFETY: each block writes its own group, and adds to the number of keys atomically.
    unsafe {
        Pending::written_by(ends.device(), |keys| {
            let keys = keys.as_device_ptr();
            call.fill_bytes(keys, 1, 0)?;
            call.launch_erased(
                &kernel,
                ends.len(),
                Arguments { ends: ends.as_device_ptr(), buckets, keys },
                &parameters,
            )
        })
    }
}

#[device]
fn fill_group(
    layout: BucketLayout,
    arguments: Dev<Arguments>,
    all: Array<Global>,
    split: fn(Erased) -> (Erased, Words),
    hash: &dyn Fn(Erased) -> Val<u32>,
) {
    let (group, shape) = (block::index(), arguments.buckets.shape);
    let start = select(group > 0, arguments.ends.at(group.max(1) - 1).load(), 0);
    let len = (arguments.ends.at(group).load() - start) as u32;
    // An empty group after the last entry reads that one instead.
    let from = all.at(start - ((len == 0) & (start > 0)) as u64);
    let indices: Vec<_> = (0..MAX_GROUP_ENTRIES)
        .step_by(block::threads() as usize)
        .map(|first| thread::index() + first)
        .collect();
    let entries: Vec<_> =
        indices.iter().map(|&index| split(from.at(index.min(len.max(1) - 1)).load())).collect();

    let (buckets, tail_words) = (layout.group() as u32, layout.tail_words() as u32);
    let (cells, repeated) = (zeroed(CELLS), zeroed(MAX_GROUP_ENTRIES / u32::BITS));
    let (headers, tails) = (zeroed(buckets), zeroed(buckets * tail_words));
    block::barrier();

    for (&index, entry) in indices.iter().zip(&entries) {
        if index < len {
            let is_same = |other| {
                let theirs = split(from.at(other).load()).1;
                theirs
                    .iter()
                    .zip(&entry.1[..layout.key_words])
                    .fold(Val::new(true), |all, (&a, &b)| all & (a == b))
            };
            note_key(cells, repeated, index, hash(entry.0), is_same);
        }
    }
    block::barrier();

    let slots = BucketWords::new(cells, tails, layout);
    let mut keys = 0u32;
    let mut overflowed = false;
    for (&index, entry) in indices.iter().zip(&entries) {
        if index < len && (repeated.at(index / u32::BITS).load() >> index) & 1 == 0 {
            let (bucket, slot) = claim(headers, shape, hash(entry.0), layout.slots as u32);
            if slot == ABSENT {
                overflowed = true;
            } else {
                slots.set_entry(bucket, slot, &entry.1);
                keys += 1;
            }
        }
    }
    let (keys, overflowed) =
        block::reduce((keys, overflowed), block::threads(), |a, b| (a.0 + b.0, a.1 | b.1));
    if thread::index() == 0 {
        arguments.keys.add_atomic(select(overflowed, OVERFLOWED, keys as u64), Scope::Device);
    }

    // The reduction's barrier has ordered the slots.
    let first = group * (shape.group_mask + 1);
    let real = (shape.buckets - first).min(shape.group_mask + 1);
    write_heads(
        layout,
        cells,
        headers,
        real,
        arguments.buckets.heads.at(first as u64 * layout.head_words as u64),
    );
    let mut word = thread::index();
    while word < real * tail_words {
        arguments
            .buckets
            .tails
            .at(first as u64 * u64::from(tail_words))
            .at(word)
            .store(tails.at(word).load());
        word += block::threads();
    }
}

/// Shared words that are zero after the next barrier. Their number is a multiple of four.
#[device]
fn zeroed(words: u32) -> Ptr<u32, Shared> {
    let array = shared::<u32>(words);
    for first in (0..words).step_by(4 * block::threads() as usize) {
        let word = 4 * thread::index() + first;
        if first + 4 * block::threads() <= words || word < words {
            array.at(word).store_pack(&[Val::new(0); 4]);
        }
    }
    array
}

/// Enters the key of entry `index`. Of two entries with one key, the later gets its bit in `repeated`.
#[device]
fn note_key(
    cells: Ptr<u32, Shared>,
    repeated: Ptr<u32, Shared>,
    index: Val<u32>,
    hash: Val<u32>,
    is_same: impl Fn(Val<u32>) -> Val<bool>,
) {
    let own = TAKEN | hash << INDEX.count_ones() | (index ^ INDEX);
    let mut cell = remixed::trace(hash) >> (u32::BITS - CELLS.ilog2());
    loop {
        let seen = cells.at(cell).compare_and_swap(0, own, Relaxed, Scope::Block);
        if seen == 0 {
            break;
        }
        if (seen ^ own) <= INDEX && is_same(!seen & INDEX) {
            let later = !cells.at(cell).fetch_max(own, Relaxed, Scope::Block).min(own) & INDEX;
            repeated.at(later / u32::BITS).fetch_or(1 << later, Relaxed, Scope::Block);
            break;
        }
        cell = (cell + 1) % CELLS;
    }
}

/// A bucket of the group and a slot in it. Here the low half of a header counts the keys that asked.
#[device]
fn claim(
    headers: Ptr<u32, Shared>,
    shape: Dev<TableShape>,
    hash: Val<u32>,
    slots: u32,
) -> (Val<u32>, Val<u32>) {
    let mut probe = first_probe::trace(shape, hash);
    let mut slot = ABSENT;
    loop {
        let header = headers.at(probe.bucket & shape.group_mask);
        slot = header.fetch_add(1, Relaxed, Scope::Block) & 0xffff;
        if slot < slots {
            break;
        }
        count_pass(header, hash, 1, Scope::Block);
        probe = next_probe::trace(shape, probe);
        if probe.round > shape.group_mask {
            slot = ABSENT;
            break;
        }
    }
    (probe.bucket & shape.group_mask, slot)
}

/// A slot that no key took still holds cells, which its header hides.
#[device]
fn write_heads(
    layout: BucketLayout,
    heads: Ptr<u32, Shared>,
    headers: Ptr<u32, Shared>,
    buckets: Val<u32>,
    to: Ptr<u32>,
) {
    let mut word = 4 * thread::index();
    while word < buckets * layout.head_words as u32 {
        let (pack, counted) =
            (heads.at(word).load_pack(4), headers.at(word / layout.head_words as u32).load());
        let occupied = (1u32 << (counted & 0xffff).min(layout.slots as u32)) - 1;
        let first = select(word % layout.head_words as u32 == 0, counted & !0xffff | occupied, pack[0]);
        to.at(word).store_pack(&[first, pack[1], pack[2], pack[3]]);
        word += 4 * block::threads();
    }
}
