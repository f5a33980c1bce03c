//! One launch. Each block adds digits to limbs in shared memory, where each lane has a bank to itself, so the time does
//! not depend on the data. The last block to add its limbs to the total rounds that.

use super::rounding::{ByteCarrier, CARRY_STEPS, absorb, flags_of, rounded};
use super::{DIGIT_BITS, Format, LIMB_STEP};
use crate::erased::{AnySource, Input, Reader};
use crate::gpu::Call;
use crate::kernel::Primitive;
use crate::kernel::kind::Kind;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, Ordering, Ptr, Scope, Shared, Val, block, device, shared, thread};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Float, Integer, Op, Result, bf16, f16};

const POLICY: Policy = Policy::named("reproducible_sum");

/// One lane's limb takes at most one digit of each of its items, and has 31 bits and a sign.
const MAX_BLOCK_ITEMS: usize = (LANES as usize) << (31 - DIGIT_BITS);

type Arguments = (Input, DevicePtr<i64>, DevicePtr<u32>, DevicePtr<u8>);

/// There is at least one item. They are `f64` if the result, a float of this kind, is that, and otherwise `f32`.
pub unsafe fn sum(
    call: &Call,
    source: &dyn AnySource,
    len: usize,
    (kind, result): (Kind, u64),
) -> Result<()> {
    let (format, variant, sum_block): (_, _, fn(_, _, _)) = match kind {
        f64::KIND => (Format::of::<f64>(), 0, sum_block::<f64, f64>),
        f32::KIND => (Format::of::<f32>(), 1, sum_block::<f32, f32>),
        f16::KIND => (Format::of::<f32>(), 2, sum_block::<f32, f16>),
        _ => (Format::of::<f32>(), 3, sum_block::<f32, bf16>),
    };
    let tuning = Tuning { variant, ..call.tuning(&POLICY, Workload::streamed(source.size(), len)) };
    let kernel = call.erased_kernel::<Arguments, _>(
        "reproducible_sum",
        tuning,
        &[source],
        &|tuning, arguments, values| {
            sum_block(tuning, Reader::new(source, values[0], arguments.0), arguments);
        },
    )?;
    let (tile, tiles) = (kernel.tuning.tile, kernel.tuning.tiles(len));
    let fewest = tiles.div_ceil(MAX_BLOCK_ITEMS / tile.items() as usize);
    let blocks = tiles.min(call.multiprocessors() * kernel.tuning.blocks_each() as usize).max(fewest);
    // The flags follow the limbs.
    let words = format.limbs() as usize + 1;
    let total = call.scratch(words)?;
    // SAFETY: blocks add to the total atomically, and only the last to arrive reads it and writes the result.
    unsafe {
        call.fill_bytes(total, words, 0)?;
        let arguments =
            (call.input(source, len, tile), total, call.queue().arrivals(), DevicePtr::new(result));
        call.launch_erased(&kernel, blocks, arguments, &[source])
    }
}

#[device]
fn sum_block<T: Float, R: Float>(
    tuning: Tuning,
    reader: Reader,
    (_, total, arrivals, result): Dev<Arguments>,
) {
    add_block::<T>(tuning, reader, total);
    if block::is_last_to_arrive(arrivals) {
        round::<T, R>(total, result.cast());
    }
}

#[device]
fn add_block<T: Float>(tuning: Tuning, reader: Reader, total: Ptr<i64>) {
    let format = Format::of::<T>();
    let limbs = shared::<i32>(format.limbs() * LANES);
    block::for_each_index(Val::new(format.limbs() * LANES), &|limb| limbs.at(limb).store(0));
    block::barrier();

    let (own, mut not_finite) = (limbs.at(warp::lane()), 0f32);
    reader.for_each(tuning.tile, &|item| {
        let item = item.typed::<T>();
        let is_finite = match size_of::<T>() {
            4 => add_digits(format, (item as f32).to_bits() as i32, own),
            _ => add_digits(format, (item as f64).to_bits() as i64, own),
        };
        if !is_finite {
            not_finite += item as f32;
        }
    });
    if not_finite != 0.0 {
        total.at(format.limbs()).fetch_or(
            flags_of::trace(not_finite) as i64,
            Ordering::Relaxed,
            Scope::Device,
        );
    }

    block::barrier();
    block::for_each_index(Val::new(format.limbs()), &|limb| {
        let of_lane = |lane| limbs.at(limb * LANES + (thread::index() + lane) % LANES).load() as i64;
        let sum = (0..LANES).map(of_lane).fold(Val::new(0), |sum, part| sum + part);
        if sum != 0 {
            total.at(limb).add_atomic(sum, Scope::Device);
        }
    });
}

/// Adds the float with these `bits` to a lane's limbs, and says whether it is finite. If not, the limbs mean nothing.
#[device]
fn add_digits<I: Integer>(format: Format, bits: Val<I>, limbs: Ptr<i32, Shared>) -> Val<bool> {
    let (one, width) = (Val::new(1u8) as I, 8 * size_of::<I>() as u32);
    let exponent = (bits >> format.fraction_bits) as u32 & format.top_exponent;
    let fraction = bits & ((one << format.fraction_bits) - one);
    let position = exponent.max(1);
    let magnitude = (fraction | (exponent.min(1) as I) << format.fraction_bits) << (position % LIMB_STEP);
    let value = if bits < I::zeroed() { magnitude.wrapping_neg() } else { magnitude };

    let lowest = limbs.at(position / LIMB_STEP * LANES);
    for shift in (0..width).step_by(DIGIT_BITS as usize) {
        // Only the top digit has a sign.
        let mask: i32 = if shift + DIGIT_BITS == width { -1 } else { (1 << DIGIT_BITS) - 1 };
        lowest.at(shift / LIMB_STEP * LANES).add_atomic((value >> shift) as i32 & mask, Scope::Block);
    }
    exponent != format.top_exponent
}

/// One thread goes through the limbs, so the block first finds the few that are in use.
#[device]
fn round<T: Float, R: Float>(total: Ptr<i64>, result: Ptr<R>) {
    let format = Format::of::<T>();
    let (limbs, none) = (shared::<i64>(format.limbs() + CARRY_STEPS), (format.limbs(), 0u32));
    let mut used = none;
    block::for_each_index(Val::new(format.limbs() + CARRY_STEPS), &|place| {
        let limb = if place < format.limbs() { total.at(place).load() } else { 0 };
        limbs.at(place).store(limb);
        if limb != 0 {
            used = (used.0.min(place), place + 1);
        }
    });
    let (first, end) = block::reduce(used, block::threads(), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    if thread::index() == 0 {
        let (mut bytes, mut place) = ([ByteCarrier::zeroed().constant(); 2], first);
        while place < end + CARRY_STEPS {
            bytes = absorb::trace(bytes, limbs.at(place).load(), place);
            place += 1;
        }
        let (flags, rounded) = (total.at(format.limbs()).load() as u32, rounded::<T, R>());
        result.store(rounded.trace(rounded.captures().constant(), (bytes, Val::new(format.unit()), flags)));
    }
}
