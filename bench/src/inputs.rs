//! The inputs of `bench/peers/cub_bench.cu`, value for value.

use truewarp::{Buffer, Device, Number, Result, op, operator};

#[operator]
pub fn mix64(index: u64) -> u64 {
    let x = index + 0x9e37_79b9_7f4a_7c15;
    let x = (x ^ (x >> 30)) * 0xbf58_476d_1ce4_e5b9;
    let x = (x ^ (x >> 27)) * 0x94d0_49bb_1331_11eb;
    x ^ (x >> 31)
}

#[operator]
fn mix32(index: u32) -> u32 {
    let x = (index ^ (index >> 16)) * 0x7feb_352d;
    let x = (x ^ (x >> 15)) * 0x846c_a68b;
    x ^ (x >> 16)
}

/// Random bits under `mask`.
pub fn bits<T: Number>(device: &Device, len: usize, mask: u64) -> Result<Buffer<T>> {
    device.range(0..len as u64).map(op!(|index: u64| (mix64(index) & mask) as T)).collect()
}

/// Floats in [-1, 1) or integers in [-1000, 1000], so that no sum overflows.
pub fn small<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    let indices = device.range(0..len as u64);
    if is_float::<T>() {
        indices.map(op!(|index: u64| ((mix64(index) >> 11) as f64 * f64::EPSILON - 1.0) as T)).collect()
    } else {
        indices.map(op!(|index: u64| ((mix64(index) % 2001) as i64 - 1000) as T)).collect()
    }
}

pub fn is_float<T>() -> bool {
    std::any::type_name::<T>().starts_with('f')
}

/// Runs of equal keys, where each item starts a new run with probability 1/8.
pub fn runs(device: &Device, len: usize) -> Result<Buffer<i32>> {
    let head_of_run = op!(|index: u64| {
        let mut head = index;
        while head > 0 && mix64(head) % 8 != 0 {
            head -= 1;
        }
        mix32(head as u32) as i32
    });
    device.range(0..len as u64).map(head_of_run).collect()
}

/// An output that fails its check unless it is written.
pub fn poisoned<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    device.repeat(0xa5a5_a5a5_a5a5_a5a5u64, len).cast::<T>().collect()
}
