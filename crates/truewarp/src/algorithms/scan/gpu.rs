//! One pass: each block scans its tile in registers, and looks back for what precedes it.

use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, block, device};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Memory;
use crate::{Element, Op, Result, Source};

/// The knob is the pause between polls, in nanoseconds.
const POLICY: Policy = Policy::named("scan");

#[derive(Clone, Copy, Element)]
struct Arguments<T, R> {
    initial: T,
    output: DevicePtr<R>,
    output_aligned: bool,
    states: DevicePtr<u64>,
    epoch: u32,
}

pub unsafe fn scan<S: Source, O, F: Op<(S::Item,)>, const EXCLUSIVE: bool>(
    call: &Call,
    source: S,
    len: usize,
    initial: S::Item,
    op: O,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    let kernel = call
        .kernel::<(Input<S::Params>, Arguments<S::Item, F::Output>, O::Captures, F::Captures), _>(
            "scan",
            call.tuning(&POLICY, Workload::packed::<S, S::Item>(len)),
            move |tuning, (input, arguments, captures, finish_captures)| {
                let op = |a, b| op.trace(captures, (a, b));
                let (reader, finish) =
                    (Reader::new(source, input), |total| finish.trace(finish_captures, (total,)));
                scan_tile::<S, F::Output>(
                    tuning,
                    &reader,
                    arguments,
                    EXCLUSIVE,
                    O::MAY_SEE_PADDING,
                    &op,
                    &finish,
                );
            },
        )?;
    let (tile, tiles) = (kernel.tuning.tile, kernel.tuning.tiles(len));
    let (output, output_aligned) = (output.params(), output.is_aligned(tile.width as usize));
    call.with_look_back(LookBack::words::<S::Item>(tiles), |states, epoch| {
        let arguments = Arguments { initial, output, output_aligned, states, epoch };
        // SAFETY: each block writes its own tile, after a barrier that follows all its reads.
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
fn scan_tile<S: Source, R: Element>(
    tuning: Tuning,
    reader: &Reader<S>,
    arguments: Dev<Arguments<S::Item, R>>,
    exclusive: bool,
    may_see_padding: bool,
    op: &impl Fn(Dev<S::Item>, Dev<S::Item>) -> Dev<S::Item>,
    finish: &dyn Fn(Dev<S::Item>) -> Dev<R>,
) {
    let tile = reader.tile(tuning.tile, block::index() as u64);
    let items = reader.load(&tile);

    let look_back =
        LookBack { states: arguments.states, epoch: arguments.epoch, pause_nanoseconds: tuning.knob };
    let earlier_tiles =
        |total| look_back.totals_before(total, op, || fault::raise(reader.fault_word(), Code::Stalled, 0));
    let scanned = if may_see_padding { tile.padded() } else { tile };
    let results = if exclusive {
        let from_initial = |total| Maybe::some(arguments.initial).then_maybe(earlier_tiles(total), op).value;
        block::exclusive_scan(&scanned, &items, op, from_initial)
    } else {
        block::inclusive_scan(&scanned, &items, op, earlier_tiles)
    };
    tile.store(
        arguments.output,
        arguments.output_aligned,
        &results.into_iter().map(finish).collect::<Vec<_>>(),
    );
}
