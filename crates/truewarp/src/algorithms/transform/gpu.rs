use crate::gpu::{Call, Input, Reader};
use crate::kernel::{Dev, DevicePtr, block, device};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::{Memory, SCATTERED_READ_BYTES};
use crate::{Result, Source};

const POLICY: Policy = Policy::named("transform");

/// For look-ups. Left to itself, the compiler saves registers by spacing out the loads of one bucket.
const SCATTERED: Policy = Policy::named("transform_scattered");

type Arguments<S> = (Input<<S as Source>::Params>, DevicePtr<<S as Source>::Item>, bool);

pub fn tuning<S: Source>(call: &Call, _: &S, len: usize) -> Tuning {
    call.tuning(
        if S::LOADED > SCATTERED_READ_BYTES { &SCATTERED } else { &POLICY },
        Workload::packed::<S, S::Item>(len),
    )
}

pub unsafe fn write<S: Source>(call: &Call, source: S, len: usize, output: Memory<S::Item>) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { launch::<S, false>(call, tuning(call, &source, len), source, len, output) }
}

/// As [`write`], for a source that reads the output, each tile of `tuning` only its own part.
pub unsafe fn overwrite<S: Source>(
    call: &Call,
    tuning: Tuning,
    source: S,
    len: usize,
    output: Memory<S::Item>,
) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { launch::<S, true>(call, tuning, source, len, output) }
}

unsafe fn launch<S: Source, const IN_PLACE: bool>(
    call: &Call,
    tuning: Tuning,
    source: S,
    len: usize,
    output: Memory<S::Item>,
) -> Result<()> {
    let kernel = call.exact_kernel::<Arguments<S>, _>("transform", tuning, move |tuning, arguments| {
        transform(tuning, source, IN_PLACE, arguments);
    })?;
    let arguments = (
        call.input(&source, len, tuning.tile),
        output.params(),
        output.is_aligned(tuning.tile.width as usize),
    );
    // SAFETY: each block writes its own tile of the output.
    unsafe { call.launch(&kernel, tuning.tiles(len), arguments) }
}

#[device]
fn transform<S: Source>(
    tuning: Tuning,
    source: S,
    in_place: bool,
    (input, output, aligned): Dev<Arguments<S>>,
) {
    let reader = Reader::new(source, input);
    let tile = reader.tile(tuning.tile, block::index() as u64);
    let items = reader.load(&tile);
    if in_place {
        block::barrier();
    }
    tile.store(output, aligned, &items);
}
