//! One pass: each warp scans its runs in registers, and looks back for what precedes its first head.

use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, block, device, select};
use crate::kernel_parts::{heads_of, join_runs, scan_runs};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Memory;
use crate::{Element, Op, Result, Source};

/// The knob is the pause between polls, in nanoseconds.
const POLICY: Policy = Policy::named("segmented_scan");

#[derive(Clone, Copy, Element)]
struct Arguments<T, R> {
    initial: T,
    output: DevicePtr<R>,
    output_aligned: bool,
    states: DevicePtr<u64>,
    epoch: u32,
}

pub unsafe fn scan<
    T: Element,
    S: Source<Item = (T, bool)>,
    O: Op<(T, T), Output = T>,
    F: Op<(T,)>,
    const EXCLUSIVE: bool,
>(
    call: &Call,
    source: S,
    len: usize,
    initial: T,
    op: O,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, Arguments<T, F::Output>, O::Captures, F::Captures), _>(
        "segmented_scan",
        call.tuning(&POLICY, Workload::packed::<S, T>(len)),
        move |tuning, (input, arguments, captures, finish_captures)| {
            let op = |a, b| op.trace(captures, (a, b));
            let finish = |total| finish.trace(finish_captures, (total,));
            scan_tile::<T, S, F::Output>(
                tuning,
                &Reader::new(source, input),
                arguments,
                EXCLUSIVE,
                &op,
                &finish,
            );
        },
    )?;
    let (tile, tiles) = (kernel.tuning.tile, kernel.tuning.tiles(len));
    let (output, output_aligned) = (output.params(), output.is_aligned(tile.width as usize));
    call.with_look_back(LookBack::words::<(T, bool)>(tiles), |states, epoch| {
        let arguments = Arguments { initial, output, output_aligned, states, epoch };
        // SAFETY: each block writes its own tile.
        unsafe {
            call.launch(
                &kernel,
                tiles,
                (call.input(&source, len, tile), arguments, op.captures(), finish.captures()),
            )
        }
    })
}

#[device]
fn scan_tile<T: Element, S: Source<Item = (T, bool)>, R: Element>(
    tuning: Tuning,
    reader: &Reader<S>,
    arguments: Dev<Arguments<T, R>>,
    exclusive: bool,
    op: &impl Fn(Dev<T>, Dev<T>) -> Dev<T>,
    finish: &dyn Fn(Dev<T>) -> Dev<R>,
) {
    let tile = reader.tile(tuning.tile, block::index() as u64);
    let (in_warp, total, open_items) = reader.read(&tile, |tile, items| {
        let heads = heads_of(tile, items.iter().map(|item| item.1));
        let with_initial = |(item, (value, _))| {
            Maybe::some(arguments.initial)
                .filter(heads.get(item) & tile.is_real(item) & exclusive)
                .then(value, op)
        };
        let values: Vec<_> = (0..).zip(items).map(with_initial).collect();
        let scan = scan_runs(tuning.tile, &values, &heads, Maybe::none(values[0]), op);
        let before_item = |(item, previous): (u32, Maybe<_>)| Maybe {
            value: select(heads.get(item), arguments.initial, previous.value),
            present: heads.get(item) | previous.present,
        };
        let results: Vec<_> = match exclusive {
            true => (0..).zip(scan.previous).map(before_item).collect(),
            false => scan.through.into_iter().map(Maybe::some).collect(),
        };
        (results, scan.total, scan.open_items)
    });

    let join = |a, b| join_runs(a, b, op);
    let look_back =
        LookBack { states: arguments.states, epoch: arguments.epoch, pause_nanoseconds: tuning.knob };
    let before = block::scan_warps(total, block::warps(), join, |total| {
        look_back.totals_before(total, join, || fault::raise(reader.fault_word(), Code::Stalled, 0))
    });
    // The first item of all is a head, so something precedes every open item.
    let finished = |(item, own): (u32, _)| {
        finish(Maybe { value: before.value.0, present: open_items > item }.then_maybe(own, op).value)
    };
    tile.store(
        arguments.output,
        arguments.output_aligned,
        &(0..).zip(in_warp).map(finished).collect::<Vec<_>>(),
    );
}
