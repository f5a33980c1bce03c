//! One pass: each warp packs its kept items in shared memory, and writes them out once the look-back
//! says where.

use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, Ptr, Shared, Tile, Val, block, device, shared, thread};
use crate::tuning::{Policy, Setting, Tuning, Workload};
use crate::view::Memory;
use crate::{Element, Result, Source};

/// The knob is the pause between polls, in nanoseconds.
const POLICY: Policy = Policy {
    name: "select",
    settings: &[
        (0, Setting::new(128, 16, 0, 20)),
        (1 << 13, Setting::new(256, 32, 0, 50)),
        (1 << 17, Setting::new(512, 24, 0, 50)),
    ],
};

#[derive(Clone, Copy, Element)]
struct Arguments<T> {
    output: DevicePtr<T>,
    capacity: u64,
    count: DevicePtr<u64>,
    states: DevicePtr<u64>,
    epoch: u32,
}

/// `len` is at least one.
pub unsafe fn select<T: Element, S: Source<Item = (T, bool)>>(
    call: &Call,
    source: S,
    len: usize,
    output: Memory<T>,
    capacity: usize,
    count: DevicePtr<u64>,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, Arguments<T>), _>(
        "select",
        call.tuning(&POLICY, Workload::packed::<S, T>(len)),
        move |tuning, (input, arguments)| select_tile(tuning, &Reader::new(source, input), arguments),
    )?;
    let tiles = kernel.tuning.tiles(len);
    call.with_look_back(LookBack::words::<u64>(tiles), |states, epoch| {
        let arguments =
            Arguments { output: output.params(), capacity: capacity as u64, count, states, epoch };
        // SAFETY: each warp writes a range of its own, cut off at the capacity.
        unsafe { call.launch(&kernel, tiles, (call.input(&source, len, kernel.tuning.tile), arguments)) }
    })
}

#[device]
fn select_tile<T: Element, S: Source<Item = (T, bool)>>(
    tuning: Tuning,
    reader: &Reader<S>,
    arguments: Dev<Arguments<T>>,
) {
    let staged = shared::<T>(tuning.tile.items()).at(warp::index() * tuning.tile.items_per_warp());
    let tile = reader.tile(tuning.tile, block::index() as u64);
    let kept = reader.read(&tile, |tile, items| stage(tile, &items, staged));

    let add = |a: Val<u64>, b| a + b;
    let look_back =
        LookBack { states: arguments.states, epoch: arguments.epoch, pause_nanoseconds: tuning.knob };
    let before = block::scan_warps(kept as u64, block::warps(), add, |total| {
        let earlier =
            look_back.totals_before(total, add, || fault::raise(reader.fault_word(), Code::Stalled, 0));
        Maybe::some(Val::new(0)).then_maybe(earlier, add)
    });

    let fitting = arguments.capacity.saturating_sub(before.value).min(kept as u64) as u32;
    write_out(staged, fitting, arguments.output, before.value);

    if (block::index() == block::count() - 1) & (thread::index() == block::threads() - 1) {
        let total = before.value + kept as u64;
        arguments.count.store(total);
        if total > arguments.capacity {
            fault::raise(reader.fault_word(), Code::OutputTooShort, total);
        }
    }
}

/// Puts the warp's kept items side by side at `staged`, and gives their number.
#[device]
fn stage<T: Element>(tile: &Tile, items: &[Dev<(T, bool)>], staged: Ptr<T, Shared>) -> Val<u32> {
    let width = tile.shape().width;
    (0..).zip(items.chunks(width as usize)).fold(Val::new(0), |rows_before, (row, pack)| {
        let pack: Vec<_> = (row * width..)
            .zip(pack)
            .map(|(item, &(value, kept))| (value, kept & tile.is_real(item)))
            .collect();
        let own = pack.iter().fold(Val::new(0), |count, &(_, kept)| count + kept as u32);
        let through_lane = warp::inclusive_scan(own, true, |a, b| a + b);
        let mut place = staged.at(rows_before + through_lane - own);
        for (value, kept) in pack {
            if kept {
                place.store(value);
                place = place.at(1);
            }
        }
        rows_before + warp::shuffle(through_lane, LANES - 1)
    })
}

/// Copies `count` staged items to `output` from index `first` on.
#[device]
fn write_out<T: Element>(staged: Ptr<T, Shared>, count: Val<u32>, output: Ptr<T>, first: Val<u64>) {
    // Each lane keeps to its own column of the output, so that no store straddles two cache lines.
    let skew = first as u32 % LANES;
    let mut next = warp::lane() - skew;
    let mut to = output.at(first - skew as u64).at(warp::lane());
    while (next as i32) < count as i32 {
        for offset in (0..4).map(|round| round * LANES) {
            if next + offset < count {
                to.at(offset).store(staged.at(next + offset).load());
            }
        }
        next += 4 * LANES;
        to = to.at(4 * LANES);
    }
}
