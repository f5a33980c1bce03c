//! One pass: each warp packs its items in shared memory, part after part, and writes them out once the look-back
//! says where.

use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, Val, block, device, shared, thread, warp};
use crate::kernel_parts::{Flags, stage, write_out};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Storage;
use crate::{Element, Result, Source};

const POLICY: Policy = Policy::named("select");

#[derive(Clone, Copy, Element)]
struct Arguments {
    counts: DevicePtr<u64>,
    states: DevicePtr<u64>,
    epoch: u32,
}

/// Where each part goes, and the room there.
type Outputs<D, const PARTS: usize> = [(<D as Source>::Params, u64); PARTS];

/// `len` is at least one.
pub unsafe fn split<D: Storage, S: Source<Item = (D::Item, [bool; PARTS])>, const PARTS: usize>(
    call: &Call,
    source: S,
    len: usize,
    outputs: [(D, usize); PARTS],
    counts: DevicePtr<u64>,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, Outputs<D, PARTS>, Arguments), _>(
        "select",
        call.tuning(&POLICY, Workload::packed::<S, D::Item>(len)),
        move |tuning, (input, outputs, arguments)| {
            split_tile::<D, S, PARTS>(tuning, &Reader::new(source, input), outputs, arguments);
        },
    )?;
    let (input, tiles) = (call.input(&source, len, kernel.tuning.tile), kernel.tuning.tiles(len));
    let outputs = outputs.map(|(output, capacity)| (output.params(), capacity as u64));
    call.with_look_back(LookBack::words::<[u64; PARTS]>(tiles), |states, epoch| {
        // SAFETY: each warp writes a range of its own in each output, cut off at the capacity.
        unsafe { call.launch(&kernel, tiles, (input, outputs, Arguments { counts, states, epoch })) }
    })
}

#[device]
fn split_tile<D: Storage, S: Source<Item = (D::Item, [bool; PARTS])>, const PARTS: usize>(
    tuning: Tuning,
    reader: &Reader<S>,
    outputs: Dev<Outputs<D, PARTS>>,
    arguments: Dev<Arguments>,
) {
    let staged = shared::<D::Item>(tuning.tile.items()).at(warp::index() * tuning.tile.items_per_warp());
    let after = |counts: &[Val<u32>]| counts.iter().fold(staged, |place, &count| place.at(count));
    let counts = reader.read(&reader.tile(tuning.tile, block::index() as u64), |tile, items| {
        let (values, mut counts) = (items.iter().map(|item| item.0).collect::<Vec<_>>(), Vec::new());
        for part in 0..PARTS {
            let kept =
                Flags::new((0..).zip(&items).map(|(item, (_, parts))| parts[part] & tile.is_real(item)));
            counts.push(stage(tuning.tile, &values, &kept, after(&counts)));
        }
        counts
    });

    let add = |a: [Val<u64>; PARTS], b: [Val<u64>; PARTS]| std::array::from_fn(|part| a[part] + b[part]);
    let look_back = LookBack {
        states: arguments.states,
        epoch: arguments.epoch,
        pause_nanoseconds: tuning.pause_nanoseconds(),
    };
    let own = std::array::from_fn(|part| counts[part] as u64);
    let before = block::scan_warps(own, block::warps(), add, |total| {
        let earlier =
            look_back.totals_before(total, add, || fault::raise(reader.fault_word(), Code::Stalled, 0));
        Maybe::some([Val::new(0); PARTS]).then_maybe(earlier, add)
    });

    for (part, (output, capacity)) in outputs.into_iter().enumerate() {
        let (first, staged) = (before.value[part], after(&counts[..part]));
        write_out::<D>((output, capacity), first, counts[part], |slot| staged.at(slot).load());
        if (block::index() == block::count() - 1) & (thread::index() == block::threads() - 1) {
            fault::report_count(reader.fault_word(), arguments.counts.at(part), first + own[part], capacity);
        }
    }
}
