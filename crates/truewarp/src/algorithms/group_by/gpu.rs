//! A block is one warp with a table in shared memory. It takes 32 items at a time: lanes with one key combine their
//! values by shuffles, and the first of them updates the slot. A second kernel combines the tables.

use super::Slot;
use crate::gpu::{Call, Input, Queue, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, Maybe, Ptr, Shared, TileShape, Val, Var, block, device, select, shared};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Integer, Op, Result, Source};

/// The registers are for each of two batches of rows.
const POLICY: Policy = Policy::named("group_by");

const COMBINING: Tuning = Tuning::fixed(512, 8);

/// A kernel's table is as large as leaves room for one of these numbers of warps on a multiprocessor, so that few
/// kernels serve every span of keys.
const WARPS: [u32; 8] = [32, 16, 8, 6, 4, 3, 2, 1];

/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: u32 = 1024;

/// A warp takes at least this many items, and half as many as it has slots to clear and write out.
const MIN_STRETCH: usize = 256;

/// The slots of each warp's table, if `warps` of them share a multiprocessor.
fn slots_for<V>(queue: &Queue, warps: u32) -> usize {
    let bytes = (queue.gpu().properties().shared_bytes_per_block / warps).saturating_sub(RESERVED_BYTES);
    bytes as usize / (size_of::<V>() + size_of::<bool>()) / size_of::<u32>() * size_of::<u32>()
}

pub fn most_slots<V>(queue: &Queue) -> usize {
    slots_for::<V>(queue, 1)
}

#[derive(Clone, Copy, Element)]
struct Tables<V> {
    /// One table after another.
    first: DevicePtr<Slot<V>>,
    count: u32,
    slots: u32,
}

/// As [`super::cpu::group`], for at most [`most_slots`].
pub unsafe fn group<K: Integer, V: Element, S: Source<Item = (K, V)>, O: Op<(V, V), Output = V>>(
    call: &Call,
    (source, len): (S, usize),
    (least, slots): (K, usize),
    op: O,
    result: DevicePtr<Slot<V>>,
) -> Result<()> {
    let asked = call.tuning(&POLICY, Workload::striped::<(K, V)>(len));
    let fits = |&warps: &u32| warps <= asked.most_warps() && slots <= slots_for::<V>(call.queue(), warps);
    let warps = WARPS.into_iter().find(fits).unwrap_or(1);
    let tile = TileShape { threads: LANES, ..asked.tile };
    let kernel = call.kernel::<(Input<S::Params>, (K, u64), Tables<V>, O::Captures), _>(
        "group_by",
        Tuning { tile, variant: slots_for::<V>(call.queue(), warps) as u32, ..Tuning::fixed(1, 1) },
        move |tuning, (input, (least, stretch), tables, captures)| {
            let op = |a, b| op.trace(captures, (a, b));
            fill_table(tuning, &Reader::new(source, input), (least, stretch), tables, &op);
        },
    )?;
    let stretch = len.div_ceil(call.multiprocessors() * warps as usize).max(MIN_STRETCH).max(slots / 2);
    let stretch = stretch.next_multiple_of(kernel.tuning.tile.items() as usize);
    let count = len.div_ceil(stretch);
    let first = if count == 1 { result } else { call.scratch(count * slots)? };
    let (input, tables) =
        (call.input(&source, len, tile), Tables { first, count: count as u32, slots: slots as u32 });
    // SAFETY: each block writes its own table.
    unsafe { call.launch(&kernel, count, (input, (least, stretch as u64), tables, op.captures()))? };
    if count == 1 {
        return Ok(());
    }
    let combiner = call.kernel::<(Tables<V>, DevicePtr<Slot<V>>, O::Captures), _>(
        "group_by_tables",
        COMBINING,
        move |tuning, (tables, result, captures)| {
            combine_tables::<V>(tuning, tables, result, &|a, b| op.trace(captures, (a, b)));
        },
    )?;
    // SAFETY: each block writes its own slots of the result.
    unsafe { call.launch(&combiner, slots.div_ceil(LANES as usize), (tables, result, op.captures())) }
}

type Combine<'a, V> = &'a dyn Fn(Dev<V>, Dev<V>) -> Dev<V>;

/// The variant is the room in the table.
#[device]
fn fill_table<K: Integer, V: Element, S: Source<Item = (K, V)>>(
    tuning: Tuning,
    reader: &Reader<S>,
    (least, stretch): (Val<K>, Val<u64>),
    tables: Dev<Tables<V>>,
    op: Combine<V>,
) {
    let (totals, flag_words) = (shared::<V>(tuning.variant), shared::<u32>(tuning.variant / 4));
    block::for_each_index((tables.slots + 3) / 4, &|word| flag_words.at(word).store(0));
    warp::barrier();

    // Few warps fit a multiprocessor, so each loads its next rows while it works on these.
    let (start, batch) = (block::index() as u64 * stretch, u64::from(tuning.tile.items()));
    let end = (start + stretch).min(reader.len());
    let offsets = || (0..tuning.tile.rows).map(|row| warp::lane() + row * LANES);
    let len_at = |position: Val<u64>| (end - position).min(batch) as u32;
    let load = |position: Val<u64>| -> Vec<Dev<(K, V)>> {
        let last = len_at(position) - 1;
        offsets().map(|offset| reader.item(position + offset.min(last) as u64)).collect()
    };
    let (mut position, mut rows) = (start, load(start));
    while position < end {
        let (next, len) = (load((position + batch).min(end - 1)), len_at(position));
        let with_peers = |(offset, (key, value)): (Val<u32>, Dev<(K, V)>)| {
            let slot = (key as u32 - least as u32).min(tables.slots - 1);
            let is_real = (offset < len) & (key as u32 - least as u32 == slot);
            let alike = warp::peers(slot, tuning.variant.next_power_of_two().ilog2());
            (slot, value, select(is_real, alike & warp::ballot(is_real), 0))
        };
        for (slot, value, peers) in offsets().zip(rows).map(with_peers).collect::<Vec<_>>() {
            append_row::<V>((totals.at(slot), flag_words.cast::<bool>().at(slot)), value, peers, op);
        }
        rows = next;
        position += batch;
    }

    let own = tables.first.at(block::index() as u64 * tables.slots as u64);
    block::for_each_index(tables.slots, &|slot| {
        let exists = flag_words.cast::<bool>().at(slot).load();
        own.at(slot)
            .store((select::<Dev<V>>(exists, totals.at(slot).load(), V::zeroed().constant()), exists));
    });
}

/// Appends each real lane's value to its slot, in the order of the lanes. `peers` are the real lanes with that slot.
#[device]
fn append_row<V: Element>(
    (total, exists): (Ptr<V, Shared>, Ptr<bool, Shared>),
    value: Dev<V>,
    peers: Val<u32>,
    op: Combine<V>,
) {
    let before = Maybe { value: total.load(), present: exists.load() };
    // Pointer jumping: each round doubles the number of peers, from this lane on, that its value stands for.
    let from_here = Var::<Dev<V>>::new(value);
    let mut left_over = peers & !warp::lanes_up_to();
    while warp::any(left_over != 0) {
        let (later, after) = warp::shuffle((from_here.get(), left_over), left_over.trailing_zeros() % LANES);
        if left_over != 0 {
            from_here.set(op(from_here.get(), later));
            left_over = after;
        }
    }
    // All lanes have read their slots before any is written.
    warp::barrier();
    if peers & warp::lanes_up_to() == 1u32 << warp::lane() {
        total.store_pack(&[before.then(from_here.get(), op)]);
        exists.store(true);
    }
    warp::barrier();
}

/// A block takes 32 slots, one for each lane, and each of its warps a stretch of the tables.
#[device]
fn combine_tables<V: Element>(tuning: Tuning, tables: Dev<Tables<V>>, result: Ptr<Slot<V>>, op: Combine<V>) {
    let slot = block::index() * LANES + warp::lane();
    let column = tables.first.at(slot.min(tables.slots - 1));
    let share = (tables.count + (block::warps() - 1)) / block::warps();
    let (start, end) = (warp::index() * share, ((warp::index() + 1) * share).min(tables.count));
    let read = |table: Val<u32>| column.at(table as u64 * tables.slots as u64).load();
    let of_warps = shared::<Slot<V>>(block::threads()).at(warp::lane());
    of_warps.at(warp::index() * LANES).store(fold_slots::<V>(tuning.tile.rows, (start, end), &read, op));
    block::barrier();
    if (warp::index() == 0) & (slot < tables.slots) {
        let warps = (Val::new(0), Val::new(block::warps()));
        result.at(slot).store(fold_slots::<V>(1, warps, &|warp| of_warps.at(warp * LANES).load(), op));
    }
}

/// Combines the slots that `read` gives from `start` to `end`, with `batch` reads in flight at once.
#[device]
fn fold_slots<V: Element>(
    batch: u32,
    (start, end): (Val<u32>, Val<u32>),
    read: &dyn Fn(Val<u32>) -> Dev<Slot<V>>,
    op: Combine<V>,
) -> Dev<Slot<V>> {
    let total = Var::<Maybe<Dev<V>>>::new(Maybe::none(V::zeroed().constant()));
    let mut first = start;
    while first < end {
        let slots: Vec<_> =
            (0..batch).map(|ahead| (first + ahead, read((first + ahead).min(end - 1)))).collect();
        total.set(slots.into_iter().fold(total.get(), |total, (number, (value, exists))| {
            total.then_maybe(Maybe { value, present: exists & (number < end) }, op)
        }));
        first += batch;
    }
    (total.get().value, total.get().present)
}
