use crate::erased::{AnySource, Input, Reader, store_packs, store_singly};
use crate::gpu::{Call, Exact};
use crate::kernel::{Dev, DevicePtr, block, device};
use crate::tuning::{Policy, SourceSize, Tuning, Workload};
use crate::view::SCATTERED_READ_BYTES;
use crate::{Element, Result};

const POLICY: Policy = Policy::named("transform");

/// For look-ups. Left to itself, the compiler saves registers by spacing out the loads of one bucket.
const SCATTERED: Policy = Policy::named("transform_scattered");

#[derive(Clone, Copy, Element)]
struct Arguments {
    input: Input,
    output: DevicePtr<u8>,
    is_output_aligned: bool,
}

pub fn tuning(call: &Call, source: SourceSize, len: usize) -> Tuning {
    let policy = if source.loaded > SCATTERED_READ_BYTES { &SCATTERED } else { &POLICY };
    call.tuning(policy, Workload::packed(source, source.item, len))
}

pub unsafe fn write(call: &Call, source: &dyn AnySource, len: usize, output: u64) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { launch(call, tuning(call, source.size(), len), source, len, output, false) }
}

/// As [`write()`], for a source that reads the output, each tile of `tuning` only its own part.
pub unsafe fn overwrite(
    call: &Call,
    tuning: Tuning,
    source: &dyn AnySource,
    len: usize,
    output: u64,
) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { launch(call, tuning, source, len, output, true) }
}

unsafe fn launch(
    call: &Call,
    tuning: Tuning,
    source: &dyn AnySource,
    len: usize,
    output: u64,
    is_in_place: bool,
) -> Result<()> {
    let variant = Exact(Tuning { variant: is_in_place.into(), ..tuning });
    let kernel =
        call.erased_kernel("transform", variant, &[source], &|_, arguments: Dev<Arguments>, values| {
            transform(tuning, Reader::new(source, values[0], arguments.input), is_in_place, arguments);
        })?;
    let arguments = Arguments {
        input: call.input(source, len, tuning.tile),
        output: DevicePtr::new(output),
        is_output_aligned: source.size().item.is_aligned(output, tuning.tile.width),
    };
    // SAFETY: each block writes its own tile of the output.
    unsafe { call.launch_erased(&kernel, tuning.tiles(len), arguments, &[source]) }
}

#[device]
fn transform(tuning: Tuning, reader: Reader, is_in_place: bool, arguments: Dev<Arguments>) {
    let (tile, layout) = (reader.tile(tuning.tile, block::index() as u64), reader.source().item());
    let (items, output) = (reader.load(&tile), layout.array(arguments.output));
    if is_in_place {
        block::barrier();
    }
    if tile.is_full() & arguments.is_output_aligned {
        store_packs(&tile, output, &items);
    } else {
        store_singly(&tile, output, 0, &items);
    }
}
