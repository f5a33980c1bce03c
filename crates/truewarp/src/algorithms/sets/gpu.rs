//! Each block takes the items between two cuts into shared memory. Its threads cut those again and walk their parts,
//! and a look-back says where the results go.

use std::cell::Cell;

use super::Keeps;
use crate::algorithms::merge::{Less, Staged};
use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, TileShape, Val, block, device, select, shared, thread};
use crate::kernel_parts::{Flags, write_out};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Memory;
use crate::{Element, Integer, Op, Result, Source};

/// The knob is the pause between polls, in nanoseconds. An odd number of items for each thread keeps neighbouring
/// threads in different banks of shared memory.
const POLICY: Policy = Policy::named("sets");

const CUTTING: Tuning = Tuning { tile: TileShape { threads: 64, rows: 1, width: 1 }, resident: 0, knob: 0 };

/// Up to this many tiles for each multiprocessor, all run at once. They then find their own cuts, which takes no
/// longer than a kernel for that and saves its launch.
const MAX_TILES_THAT_CUT: usize = 2;

/// In a number of results, says that a cut fell, so that later results do not count.
const FELL: u64 = 1 << 63;

#[derive(Clone, Copy, Element)]
struct Path {
    lens: [u64; 2],
    /// The items from one cut to the next, before balancing.
    step: u64,
    /// The cut before each tile and after the last, unless `is_listed` is false.
    cuts: DevicePtr<[u64; 2]>,
    is_listed: bool,
}

#[derive(Clone, Copy, Element)]
struct Results<T> {
    keeps: Keeps,
    output: DevicePtr<T>,
    capacity: u64,
    count: DevicePtr<u64>,
    states: DevicePtr<u64>,
    epoch: u32,
}

/// `source` is the left items and then the right ones, of which there is at least one in all.
pub unsafe fn combine<S: Source, O: Op<(S::Item, S::Item), Output = bool>>(
    call: &Call,
    source: S,
    lens: [usize; 2],
    less: O,
    keeps: Keeps,
    (output, capacity): (Memory<S::Item>, usize),
    count: DevicePtr<u64>,
) -> Result<()> {
    let len = lens[0] + lens[1];
    let kernel = call.kernel::<(Input<S::Params>, O::Captures, Path, Results<S::Item>), _>(
        "set_operation",
        call.tuning(&POLICY, Workload::striped::<S::Item>(len)),
        move |tuning, (input, captures, path, results)| {
            combine_tile(
                tuning,
                &Reader::new(source, input),
                &|a, b| less.trace(captures, (a, b)),
                path,
                results,
            );
        },
    )?;
    // A tile has room for the one more item that balancing may give it.
    let step = kernel.tuning.tile.items() as usize - 1;
    let (input, tiles) = (call.input(&source, len, kernel.tuning.tile), len.div_ceil(step));
    let is_listed = tiles > MAX_TILES_THAT_CUT * call.multiprocessors();
    let cuts = if is_listed { call.scratch(tiles + 1)? } else { DevicePtr::new(0) };
    let path = Path { lens: lens.map(|len| len as u64), step: step as u64, cuts, is_listed };
    if is_listed {
        let cutter = call.exact_kernel::<(Input<S::Params>, O::Captures, Path, u64), _>(
            "set_cuts",
            CUTTING,
            move |_, (input, captures, path, tiles)| {
                list_cuts(&Reader::new(source, input), &|a, b| less.trace(captures, (a, b)), path, tiles);
            },
        )?;
        // SAFETY: each thread writes one cut, and there is room for all.
        unsafe {
            call.launch(&cutter, CUTTING.tiles(tiles + 1), (input, less.captures(), path, tiles as u64))?
        };
    }
    call.with_look_back(LookBack::words::<u64>(tiles), |states, epoch| {
        let results =
            Results { keeps, output: output.params(), capacity: capacity as u64, count, states, epoch };
        // SAFETY: each warp writes a range of its own in the output, cut off at the capacity.
        unsafe { call.launch(&kernel, tiles, (input, less.captures(), path, results)) }
    })
}

#[device]
fn list_cuts<S: Source>(reader: &Reader<S>, less: Less<S::Item>, path: Dev<Path>, tiles: Val<u64>) {
    let tile = thread::global_index();
    if tile <= tiles {
        path.cuts.at(tile).store(cut_before(reader, less, path, tile));
    }
}

#[device]
fn cut_before<S: Source>(
    reader: &Reader<S>,
    less: Less<S::Item>,
    path: Dev<Path>,
    tile: Val<u64>,
) -> [Val<u64>; 2] {
    cut::<S::Item, u64>(&|index| reader.item(index), less, path.lens, (tile * path.step).min(reader.len()))
}

/// Where the balanced path stands on each side after `taken` items, or one more. `item_at` gives the left items and
/// then the right ones.
#[device]
fn cut<T: Element, I: Integer>(
    item_at: &dyn Fn(Val<I>) -> Dev<T>,
    less: Less<T>,
    lens: [Val<I>; 2],
    taken: Val<I>,
) -> [Val<I>; 2] {
    let (one, right) = (Val::new(1u8).cast::<I>(), |index: Val<I>| item_at(lens[0] + index));
    let (mut a, mut high) = (taken.saturating_sub(lens[1]), taken.min(lens[0]));
    while a < high {
        let probe = (a + high) >> 1u32;
        if less(right(taken - one - probe), item_at(probe)) { high = probe } else { a = probe + one }
    }
    let b = taken - a;
    if b < lens[1] {
        let key = right(b);
        let of_left = run_length(a, &|back| !less(item_at(a - one - back), key));
        let excess = of_left - run_length(of_left.min(b), &|back| !less(right(b - one - back), key));
        let wanted = ((excess + one) >> 1u32).min(lens[1] - b);
        let partners = run_length(wanted, &|ahead| !less(key, right(b + ahead)));
        [a - partners.min(excess >> 1u32), b + partners]
    } else {
        [a, b]
    }
}

/// How many numbers from zero on `pass`, up to `limit`. It gallops, since most runs are short.
#[device]
fn run_length<I: Integer>(limit: Val<I>, passes: &dyn Fn(Val<I>) -> Val<bool>) -> Val<I> {
    let (mut low, mut high) = (Val::new(I::zeroed()), limit);
    while low < high {
        let probe = (low + low).min((low + high) >> 1u32);
        if passes(probe) { low = probe + Val::new(1u8).cast::<I>() } else { high = probe }
    }
    low
}

#[device]
fn combine_tile<S: Source>(
    tuning: Tuning,
    reader: &Reader<S>,
    less: Less<S::Item>,
    path: Dev<Path>,
    results: Dev<Results<S::Item>>,
) {
    let per_thread = tuning.tile.items_per_thread();
    let staged = Staged::<S::Item>::new(per_thread);

    // Take the tile's items, the left ones first.
    let [from, until] = cuts_of_tile(reader, less, path);
    let tile_rises = (from[0] <= until[0]) & (from[1] <= until[1]);
    let lens = [0, 1].map(|side| select(tile_rises, (until[side] - from[side]) as u32, 0));
    let (len, right_shift) = (lens[0] + lens[1], path.lens[0] + from[1] - lens[0] as u64);
    // An empty tile reads the very first item.
    let shifts: [Val<u64>; 2] = select(len > 0, [from[0], right_shift], [Val::new(0); 2]);
    staged
        .load(len.max(1), &|place| reader.item(select(place < lens[0], shifts[0], shifts[1]) + place as u64));

    // Find this thread's part, which ends where the next thread's begins.
    let item_at = |place: Val<u32>| staged.slots.at(place).load();
    let start = cut::<S::Item, u32>(&item_at, less, lens, (thread::index() * per_thread).min(len));
    let starts = shared::<u64>(block::threads());
    starts.at(thread::index()).store(Val::join(start[0], start[1]));
    block::barrier();
    let is_last = thread::index() == block::threads() - 1;
    let next = starts.at((thread::index() + 1).min(block::threads() - 1)).load().split();
    let end: [Val<u32>; 2] = select(is_last, lens, [next.0, next.1]);
    let rises = warp::all(tile_rises & (start[0] <= end[0]) & (start[1] <= end[1]));

    let sides = [(start[0], end[0]), (lens[0] + start[1], lens[0] + end[1])];
    let (items, kept) = walk::<S::Item>(per_thread, &item_at, less, sides, results.keeps);
    let own = (0..per_thread)
        .step_by(u32::BITS as usize)
        .fold(Val::new(0), |own, first| own + kept.count(first..per_thread.min(first + u32::BITS)));
    let through_lane = warp::inclusive_scan(own, true, |a, b| a + b);
    let of_warp = warp::shuffle(through_lane, LANES - 1);

    // Learn where the warp's results go. The barriers in this also end the reading of the slots.
    let add = |a: Val<u64>, b: Val<u64>| select(a >= FELL, a, a + b);
    let look_back = LookBack { states: results.states, epoch: results.epoch, pause_nanoseconds: tuning.knob };
    let total = select(rises, of_warp as u64, FELL);
    let before = block::scan_warps(total, block::warps(), add, |of_block| {
        let earlier =
            look_back.totals_before(of_block, add, || fault::raise(reader.fault_word(), Code::Stalled, 0));
        Maybe::some(Val::new(0)).then_maybe(earlier, add)
    });
    let through_warp = add(before.value, total);
    if (block::index() == block::count() - 1) & is_last {
        fault::report_count(reader.fault_word(), results.count, through_warp & !FELL, results.capacity);
    }

    // Put them side by side, and write them out.
    let packed = staged.slots.at(warp::index() * tuning.tile.items_per_warp());
    let mut place = packed.at(through_lane - own);
    for (step, item) in (0..).zip(items) {
        if kept.get(step) {
            place.store_pack(&[item]);
            place = place.at(1);
        }
    }
    warp::barrier();
    let count = select(through_warp < FELL, of_warp, 0);
    write_out::<Memory<S::Item>>((results.output, results.capacity), before.value, count, |slot| {
        packed.at(slot).load()
    });
}

/// The cuts before and after this block's tile.
#[device]
fn cuts_of_tile<S: Source>(reader: &Reader<S>, less: Less<S::Item>, path: Dev<Path>) -> [[Val<u64>; 2]; 2] {
    let (tile, found) = (block::index() as u64, shared::<[u64; 2]>(2));
    if path.is_listed {
        [path.cuts.at(tile).load(), path.cuts.at(tile + 1).load()]
    } else {
        if thread::index() < 2 {
            found.at(thread::index()).store(cut_before(reader, less, path, tile + thread::index() as u64));
        }
        block::barrier();
        [found.load(), found.at(1).load()]
    }
}

/// Takes a lone item or a pair in each of `steps` steps, from a range of places on each side. Gives each step's item,
/// and whether it is kept. It reads the item after each range too.
#[device]
fn walk<T: Element>(
    steps: u32,
    item_at: &dyn Fn(Val<u32>) -> Dev<T>,
    less: Less<T>,
    [(left_start, left_end), (right_start, right_end)]: [(Val<u32>, Val<u32>); 2],
    keeps: Dev<Keeps>,
) -> (Vec<Dev<T>>, Flags) {
    let cursors = Cell::new([left_start, right_start].map(|place| (place, item_at(place))));
    let mut items = Vec::new();
    let kept = Flags::new((0..steps).map(|_| {
        let [left, right] = cursors.get();
        let (has_left, has_right) = (left.0 < left_end, right.0 < right_end);
        let takes_left = has_left & !(has_right & less(right.1, left.1));
        let takes_right = has_right & !(takes_left & less(left.1, right.1));
        items.push(select::<Dev<T>>(takes_left, left.1, right.1));
        cursors.set(
            [(left, takes_left), (right, takes_right)]
                .map(|(cursor, takes)| if takes { (cursor.0 + 1, item_at(cursor.0 + 1)) } else { cursor }),
        );
        let if_left = (takes_right & keeps.paired) | (!takes_right & keeps.lone_left);
        (takes_left & if_left) | (!takes_left & takes_right & keeps.lone_right)
    }));
    (items, kept)
}
