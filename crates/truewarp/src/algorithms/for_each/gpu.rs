use crate::effect::Effect;
use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, Ptr, Scope, Val, block, device, thread};
use crate::tuning::{Policy, Workload};
use crate::{Result, Source};

/// Each thread takes one item at a time. The number of blocks for each multiprocessor
/// is bounded because the limit may be far below the length.
const POLICY: Policy = Policy::named("tally");

type Arguments<S, C> = (Input<<S as Source>::Params>, C, (DevicePtr<u64>, bool), DevicePtr<u64>);

pub unsafe fn tally<S: Source, E: Effect<S::Item, Output = u64>>(
    call: &Call,
    source: S,
    len: usize,
    effect: E,
    limit: Option<DevicePtr<u64>>,
    sum: DevicePtr<u64>,
) -> Result<()> {
    let tuning = call.tuning(&POLICY, Workload::striped::<u64>(len));
    let kernel = call.exact_kernel::<Arguments<S, E::Captures>, _>(
        "tally",
        tuning,
        move |_, (input, captures, limit, sum)| {
            add_up(&Reader::new(source, input), |item| effect.trace(captures, item), limit, sum);
        },
    )?;
    let blocks = tuning.tiles(len).min(call.multiprocessors() * tuning.blocks_each() as usize);
    let arguments = (
        call.input(&source, len, tuning.tile),
        effect.captures(),
        (limit.unwrap_or(sum), limit.is_some()),
        sum,
    );
    // SAFETY: each index goes to one thread, and the sum is only added to, atomically.
    unsafe {
        call.fill_bytes(sum, 1, 0)?;
        call.launch(&kernel, blocks, arguments)
    }
}

#[device]
fn add_up<S: Source>(
    reader: &Reader<S>,
    effect: impl Fn(Dev<S::Item>) -> Val<u64>,
    (limit, is_limited): (Ptr<u64>, Val<bool>),
    sum: Ptr<u64>,
) {
    let len = if is_limited { limit.load().min(reader.len()) } else { reader.len() };
    // Each block takes one unbroken run, so that neighbouring items meet in one cache.
    let threads = u64::from(block::threads());
    let share = (len / (block::count() as u64 * threads) + 1) * threads;
    let start = block::index() as u64 * share;
    let (mut index, mut own) = (start + thread::index() as u64, 0u64);
    while index < (start + share).min(len) {
        own += effect(reader.item(index));
        index += threads;
    }
    let of_block = block::reduce(own, block::threads(), |a, b| a + b);
    if (thread::index() == 0) & (of_block != 0) {
        sum.add_atomic(of_block, Scope::Device);
    }
}
