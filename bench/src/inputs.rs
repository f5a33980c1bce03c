//! The inputs of `bench/peers`, value for value, and skewed keys that the peers are not given.

use truewarp::{Buffer, Device, Number, Op, Order, Result, op, operator};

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

/// Normal to within the tails: the sum of twelve uniform numbers, less six.
#[operator]
pub fn normal_float(index: u64) -> f64 {
    let mut sum = 0u64;
    for draw in 0..12u64 {
        sum += mix64(12 * index + draw) >> 12;
    }
    sum as f64 * f64::EPSILON - 6.0
}

/// For exponents from 0 to 63.
#[operator]
fn exp2(exponent: f64) -> f64 {
    let fraction = (exponent - exponent.floor()) * std::f64::consts::LN_2;
    let (mut term, mut power) = (1.0f64, 1.0f64);
    for order in 1..14u32 {
        term *= fraction / order as f64;
        power += term;
    }
    power * (1u64 << exponent as u32) as f64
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

/// Gives key number `index` of a sequence of distinct keys of four or eight bytes.
pub fn distinct_key<T: Number>() -> impl Op<(u64,), Output = T> {
    let narrow = size_of::<T>() == 4;
    op!(|index: u64| if narrow { mix32(index as u32) as T } else { mix64(index) as T })
}

/// The first `len` of those keys.
pub fn distinct<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    device.range(0..len as u64).map(distinct_key()).collect()
}

/// The keys of [`distinct`] in another order.
pub fn present<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    let len = len as u64;
    // The factor is a prime, so this is a permutation.
    device.range(0..len).map(op!(|index: u64| index * 2_654_435_761 % len)).map(distinct_key()).collect()
}

/// As many keys, none of them among those of [`distinct`].
pub fn absent<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    device.range(len as u64..2 * len as u64).map(distinct_key()).collect()
}

/// The first key of [`distinct`], `len` times.
pub fn one_key<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    device.repeat(0u64, len).map(distinct_key()).collect()
}

/// `len` draws from the keys of [`distinct`], where the k-th has a weight close to 1/k: Zipf's law with
/// exponent 1.
pub fn zipf<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    // Twice the rank is log-uniform from 1 to 2 `len` + 1.
    let (octaves, last) = ((2.0 * len as f64 + 1.0).log2(), len as u64 - 1);
    let rank = op!(|index: u64| {
        let exponent = (mix64(!index) >> 12) as f64 * f64::EPSILON * octaves;
        (((exp2(exponent) - 1.0) / 2.0) as u64).min(last)
    });
    device.range(0..len as u64).map(rank).map(distinct_key()).collect()
}

/// Offsets that cut `len` items into segments whose lengths are log-uniform from 1 to `longest`, at least 64.
/// With `giant`, the first to start in the second half has a quarter of the items.
pub fn segment_offsets(device: &Device, len: usize, longest: u32, giant: bool) -> Result<Buffer<i32>> {
    let (len, octaves) = (len as u64, f64::from(longest + 1).log2());
    let offsets_with = |giant: u64| {
        let length = op!(|number: u64| {
            let exponent = (mix64(number + 1) >> 11) as f64 * (f64::EPSILON / 2.0) * octaves;
            if number == giant { len / 4 } else { exp2(exponent) as u64 }
        });
        device.range(0..len / 4).map(length).exclusive_sum()
    };
    let first_from = |offsets: &Buffer<u64>, least: u64| -> Result<u64> {
        Ok(offsets.iter().lower_bound(device.repeat(least, 1), Order::Ascending).to_vec()?[0])
    };
    let offsets = offsets_with(u64::MAX)?;
    let offsets = if giant { offsets_with(first_from(&offsets, len / 2)?)? } else { offsets };
    let last = first_from(&offsets, len)? as usize;
    offsets.slice(..=last).map(op!(|offset: u64| offset.min(len) as i32)).collect()
}

/// An output that fails its check unless it is written.
pub fn poisoned<T: Number>(device: &Device, len: usize) -> Result<Buffer<T>> {
    device.repeat(0xa5a5_a5a5_a5a5_a5a5u64, len).cast::<T>().collect()
}
