//! One pass, as in a filter that keeps the heads. Each head is staged with the total of the run before it, so
//! only a warp's first needs anything from earlier warps.

use crate::fault::{self, Code};
use crate::gpu::{Call, Input, Reader, Tuned};
use crate::kernel::{Dev, DevicePtr, LookBack, Maybe, Val, block, device, shared, warp};
use crate::kernel_parts::{heads_of, join_runs, scan_runs, stage, write_out};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::{Memory, Zip};
use crate::{Element, Op, Result, Source};

const POLICY: Policy = Policy::named("reduce_by_key");

#[derive(Clone, Copy, Element)]
pub struct Arguments<K, V> {
    pub keys: DevicePtr<K>,
    pub totals: DevicePtr<V>,
    pub capacity: u64,
    pub count: DevicePtr<u64>,
    pub states: DevicePtr<u64>,
    pub epoch: u32,
}

/// With the source's parameters and the operator's captures.
type AllArguments<P, K, V, C> = (Input<P>, Arguments<K, V>, C);

/// `len` is at least one.
pub unsafe fn reduce<
    K: Element,
    V: Element,
    S: Source<Item = ((K, bool), V)>,
    O: Op<(V, V), Output = V>,
    F: Op<(V,)>,
>(
    call: &Call,
    source: S,
    len: usize,
    (op, finish): (O, F),
    output: (Zip<Memory<K>, Memory<F::Output>>, usize),
    count: DevicePtr<u64>,
) -> Result<()> {
    let kernel = call.kernel::<AllArguments<S::Params, K, F::Output, (O::Captures, F::Captures)>, _>(
        "reduce_by_key",
        call.tuning(&POLICY, Workload::paired::<S, (K, V)>(len)),
        move |tuning, (input, arguments, captures)| {
            let (op, finish) =
                (|a, b| op.trace(captures.0, (a, b)), |total| finish.trace(captures.1, (total,)));
            reduce_tile::<K, V, S, F::Output>(tuning, &Reader::new(source, input), arguments, &op, &finish);
        },
    )?;
    // SAFETY: passed on to the caller.
    unsafe { launch(call, &kernel, (source, len), output, count, (op.captures(), finish.captures())) }
}

/// Launches this kernel or that for run lengths. A running total takes no more 32-bit words than a `V`.
pub unsafe fn launch<K: Element, V: Element, S: Source, C: Element>(
    call: &Call,
    kernel: &Tuned<AllArguments<S::Params, K, V, C>>,
    (source, len): (S, usize),
    (output, capacity): (Zip<Memory<K>, Memory<V>>, usize),
    count: DevicePtr<u64>,
    captures: C,
) -> Result<()> {
    let (input, tiles) = (call.input(&source, len, kernel.tuning.tile), kernel.tuning.tiles(len));
    let ((keys, totals), capacity) = (output.params(), capacity as u64);
    call.with_look_back(LookBack::words::<(V, u64)>(tiles), |states, epoch| {
        let arguments = Arguments { keys, totals, capacity, count, states, epoch };
        // SAFETY: each warp writes a range of its own in both outputs, cut off at the capacity.
        unsafe { call.launch(kernel, tiles, (input, arguments, captures)) }
    })
}

#[device]
fn reduce_tile<K: Element, V: Element, S: Source<Item = ((K, bool), V)>, R: Element>(
    tuning: Tuning,
    reader: &Reader<S>,
    arguments: Dev<Arguments<K, R>>,
    op: &impl Fn(Dev<V>, Dev<V>) -> Dev<V>,
    finish: &dyn Fn(Dev<V>) -> Dev<R>,
) {
    // A slot after the last warp's holds the total of the last run, which no head follows.
    let staged = shared::<(K, V)>(tuning.tile.items() + 1).at(warp::index() * tuning.tile.items_per_warp());
    let tile = reader.tile(tuning.tile, block::index() as u64);
    // Padding counts as heads, and is taken off the count below.
    let (last_total, heads, starts_with_head) = reader.read(&tile, |tile, items| {
        let heads = heads_of(tile, items.iter().map(|item| item.0.1));
        let (keys, values): (Vec<_>, Vec<_>) =
            items.into_iter().map(|((key, _), value)| (key, value)).unzip();
        let scan = scan_runs(tuning.tile, &values, &heads, Maybe::none(values[0]), op);
        let slots: Vec<_> =
            keys.into_iter().zip(scan.previous).map(|(key, total)| (key, total.value)).collect();
        (scan.total.0, stage(tuning.tile, &slots, &heads, staged), heads.get(0))
    });

    let join = |a: (Dev<V>, Val<u64>), b: (Dev<V>, Val<u64>)| {
        (join_runs((a.0, a.1 != 0), (b.0, b.1 != 0), op).0, a.1 + b.1)
    };
    let look_back = LookBack {
        states: arguments.states,
        epoch: arguments.epoch,
        pause_nanoseconds: tuning.pause_nanoseconds(),
    };
    let before = block::scan_warps((last_total, heads as u64), block::warps(), join, |total| {
        look_back.totals_before(total, join, || fault::raise(reader.fault_word(), Code::Stalled, 0))
    });

    let first = if before.present { before.value.1 } else { 0 };
    let padding = ((warp::index() + 1) * tuning.tile.items_per_warp()).saturating_sub(tile.len());
    let runs = first + heads as u64 - padding as u64;
    let is_last = (block::index() == block::count() - 1) & (warp::index() == block::warps() - 1);
    let slots = heads + is_last as u32;
    if warp::lane() == 0 {
        if is_last {
            staged.at(heads).store((K::zeroed().constant(), last_total));
            fault::report_count(reader.fault_word(), arguments.count, runs, arguments.capacity);
        }
        if before.present & (slots > 0) {
            let (key, own_part) = staged.load();
            staged.store((key, if starts_with_head { before.value.0 } else { op(before.value.0, own_part) }));
        }
    }
    warp::barrier();

    let end = runs.min(arguments.capacity);
    write_out::<Memory<K>>((arguments.keys, end), first, heads, |slot| staged.at(slot).load().0);
    // No run comes before the very first head.
    let skipped = !before.present as u32;
    let (first, staged) = (first + skipped as u64 - 1, staged.at(skipped));
    write_out::<Memory<R>>((arguments.totals, end), first, slots - skipped, |slot| {
        finish(staged.at(slot).load().1)
    });
}
