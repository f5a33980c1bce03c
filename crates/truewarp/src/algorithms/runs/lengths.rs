//! Run lengths in one pass, with no scan: a run's length is the distance from its head to the next. Warps stage only
//! where their heads are, and read those items again, so that a tile can be far longer than for a reduction by key.

use super::gpu::{Arguments, launch};
use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, Val, block, device, shared, thread, warp};
use crate::kernel_parts::{Flags, stage, write_out};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::{Memory, Zip};
use crate::{Element, Integer, Result, Source};

/// A tile has at most 2^16 items.
const POLICY: Policy = Policy::named("run_length_encode");

/// `len` is at least one, and `L` holds it.
pub unsafe fn encode<K: Element, L: Integer, S: Source<Item = (K, bool)>>(
    call: &Call,
    source: S,
    len: usize,
    output: (Zip<Memory<K>, Memory<L>>, usize),
    count: DevicePtr<u64>,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, Arguments<K, L>, ()), _>(
        "run_length_encode",
        call.tuning(&POLICY, Workload::packed::<S, K>(len)),
        move |tuning, (input, arguments, ())| {
            encode_tile::<K, L, S>(tuning, &Reader::new(source, input), arguments)
        },
    )?;
    // SAFETY: passed on to the caller.
    unsafe { launch(call, &kernel, (source, len), output, count, ()) }
}

#[device]
fn encode_tile<K: Element, L: Integer, S: Source<Item = (K, bool)>>(
    tuning: Tuning,
    reader: &Reader<S>,
    arguments: Dev<Arguments<K, L>>,
) {
    let staged = shared::<u16>(tuning.tile.items()).at(warp::index() * tuning.tile.items_per_warp());
    let tile = reader.tile(tuning.tile, block::index() as u64);
    let heads = reader.read(&tile, |tile, items| {
        let heads = Flags::new((0..).zip(&items).map(|(item, &(_, is_head))| is_head & tile.is_real(item)));
        let offsets: Vec<_> =
            (0..tuning.tile.items_per_thread()).map(|item| tile.offset(item) as u16).collect();
        stage(tuning.tile, &offsets, &heads, staged)
    });
    warp::barrier();
    let head = |slot: Val<u32>| tile.start() + staged.at(slot).load() as u64;

    // Where the latest head is, and how many there have been.
    let join = |a: (Val<L>, Val<u64>), b: (Val<L>, Val<u64>)| (a.0.max(b.0), a.1 + b.1);
    let last_head = (if heads > 0 { head(heads - 1) } else { 0 }) as L;
    let look_back = LookBack {
        states: arguments.states,
        epoch: arguments.epoch,
        pause_nanoseconds: tuning.pause_nanoseconds(),
    };
    let before = block::scan_warps((last_head, heads as u64), block::warps(), join, |total| {
        let earlier =
            look_back.totals_before(total, join, || fault::raise(reader.fault_word(), Code::Stalled, 0));
        Maybe::some(<(L, u64)>::zeroed().constant()).then_maybe(earlier, join)
    });
    let (earlier_head, first) = before.value;

    let keys = (arguments.keys, arguments.capacity);
    write_out::<Memory<K>>(keys, first, heads, |slot| reader.item(head(slot)).0);
    // Each head ends the run before it, but the very first.
    let skipped = (first == 0) as u32;
    let lengths = (arguments.totals, arguments.capacity);
    write_out::<Memory<L>>(lengths, first + skipped as u64 - 1, heads - skipped, |slot| {
        let (slot, previous) = (slot + skipped, head((slot + skipped).max(1) - 1) as L);
        head(slot) as L - if slot == 0 { earlier_head } else { previous }
    });
    if (block::index() == block::count() - 1) & (thread::index() == block::threads() - 1) {
        let runs = first + heads as u64;
        fault::report_count(reader.fault_word(), arguments.count, runs, arguments.capacity);
        if runs <= arguments.capacity {
            arguments.totals.at(runs - 1).store(reader.len() as L - earlier_head.max(last_head));
        }
    }
}
