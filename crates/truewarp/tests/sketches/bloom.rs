//! The Bloom filter's bits, answers and rate.

use truewarp::{BloomFilter, Device, DeviceKind, Error, Result, op};

use crate::reference::{blocks, check_bloom, contents, is_fast};
use crate::support::{few_sizes, random};

on_every_device!(
    bits_at_every_length_and_size,
    measured_rate_is_near_the_requested_one,
    powers_of_two_are_no_worse,
    equal_floats_are_one_key,
    merge_is_union_and_clear_forgets,
    misuse_is_refused,
);
alone_on_gpus!(look_ups_fuse);

const RATES: [f64; 7] = [0.5, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6];
const TOLERANCE: f64 = 1.3;

fn bits_at_every_length_and_size(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        check_bloom(device, &random(len), len / 40 + 1)?;
    }
    [1, 2, 3, 4096].into_iter().try_for_each(|blocks| check_bloom(device, &random(100), blocks))
}

/// Adds `count` keys, and gives the share of `probes` other keys that the filter then claims.
fn measured_rate(filter: &mut BloomFilter<u64>, count: u64, probes: u64) -> Result<f64> {
    let device = filter.device().clone();
    filter.add(device.range(0..count))?;
    let claimed =
        filter.contains(device.range(count..count + probes)).count(op!(|found: bool| found))?.get()?;
    Ok(claimed as f64 / probes as f64)
}

fn measured_rate_is_near_the_requested_one(device: &Device) -> Result<()> {
    let (counts, rates): (&[u64], &[f64]) = match device.kind() {
        DeviceKind::Cuda => (&[0, 1, 24, 1000, 1 << 16, 1 << 20, 100_000_000], &RATES),
        DeviceKind::Cpu if is_fast(device) => (&[1000, 1 << 20], &RATES),
        DeviceKind::Cpu => (&[0, 1, 24, 1000, 1 << 16], &[0.5, 0.1, 0.01]),
        _ => (&[24, 4096], &[0.5, 0.05]),
    };
    for (&count, &rate) in counts.iter().flat_map(|count| rates.iter().map(move |rate| (count, rate))) {
        let mut filter = BloomFilter::with_seed(device, count as usize, rate, fastrand::u64(..))?;
        let measured = measured_rate(&mut filter, count, (400.0 / rate) as u64)?;
        assert!(measured <= TOLERANCE * rate, "{measured} for {rate}, with {count} keys");
        assert!(count < 1 << 20 || measured >= rate / TOLERANCE, "{measured} for {rate} wastes memory");
    }
    Ok(())
}

/// Low rates take too many probes to measure here, but follow from how full each block is.
#[test]
fn fill_gives_the_requested_rate_at_every_size() -> Result<()> {
    let device = Device::cpu();
    for rate in RATES {
        for count in (0..40).chain((6..=13).flat_map(|power| [1 << power, 3 << (power - 1)])) {
            let mut filter = BloomFilter::with_seed(&device, count, rate, count as u64)?;
            filter.add(device.range(0..count as u64))?;
            let bytes = filter.to_bytes()?;
            let fill = |&part: &[u8; 4]| f64::from(u32::from_le_bytes(part).count_ones()) / 32.0;
            let of_block = |parts: &[[u8; 4]]| parts.iter().map(fill).product::<f64>();
            let found =
                contents(&bytes).as_chunks().0.chunks(8).map(of_block).sum::<f64>() / filter.blocks() as f64;
            assert!(found <= TOLERANCE * rate, "{found} for {rate}, with {count} keys");
        }
    }
    Ok(())
}

/// A filter that takes both the block and the bits from the low end of the hash fails this.
fn powers_of_two_are_no_worse(device: &Device) -> Result<()> {
    /// By the formula, for 32 keys to a block.
    const RATE: f64 = 0.0332;
    let largest = match device.kind() {
        DeviceKind::Cuda => 22,
        DeviceKind::Cpu if is_fast(device) => 16,
        DeviceKind::Cpu => 12,
        _ => 8,
    };
    for blocks in (8..=largest).step_by(2).flat_map(|power| [(1 << power) - 1, 1 << power]) {
        let mut filter = BloomFilter::with_blocks(device, blocks, fastrand::u64(..))?;
        let measured = measured_rate(&mut filter, 32 * blocks as u64, 20_000)?;
        assert!((RATE / TOLERANCE..RATE * TOLERANCE).contains(&measured), "{measured} with {blocks} blocks");
    }
    Ok(())
}

fn look_ups_fuse(device: &Device) -> Result<()> {
    let mut filter = BloomFilter::new(device, 100, 1e-6)?;
    filter.add(device.range(500..600))?;
    let kernels = || device.statistics().map(|statistics| statistics.kernels);
    let (before, claimed) = (kernels(), filter.contains(device.range(0..3000)));
    // No other test has this predicate, or a shared GPU could have compiled the kernel already.
    let every_tenth = op!(|(key, found): (u64, bool)| found & (key % 10 == 3));
    assert_eq!(claimed.enumerate().count(every_tenth)?.get()?, 10);
    assert_eq!(kernels(), before.map(|before| before + 1));
    Ok(())
}

fn equal_floats_are_one_key(device: &Device) -> Result<()> {
    let mut filter = BloomFilter::new(device, 2, 1e-6)?;
    filter.add(&device.upload(&[-0.0, f32::from_bits(!0)])?)?;
    assert_eq!(filter.contains(&device.upload(&[0.0, f32::NAN, 1.0])?).to_vec()?, [true, true, false]);
    Ok(())
}

/// Each step is on another stream than the last, and nothing waits in between.
fn merge_is_union_and_clear_forgets(device: &Device) -> Result<()> {
    let (keys, streams) = (random::<u32>(6000), [device.new_stream()?, device.new_stream()?]);
    let uploaded = device.upload(&keys)?;
    let (mut own, mut other) =
        (BloomFilter::new(device, 6000, 0.01)?, BloomFilter::new(&streams[0], 6000, 0.01)?);
    own.add(uploaded.slice(..4000).on(&streams[0]))?;
    other.add(uploaded.slice(3000..).on(&streams[1]))?;
    own.merge(&other)?;
    other.clear()?;
    let answers = own.contains(uploaded.iter().on(&streams[1])).collect()?;
    let merged = own.to_bytes()?;
    own.clear()?;
    assert_eq!(contents(&merged), blocks(&keys, own.blocks(), 0));
    assert_eq!(answers.to_vec()?, [true; 6000]);
    assert_eq!(other.contains(&uploaded).to_vec()?, [false; 6000]);
    streams.iter().try_for_each(Device::synchronize)
}

fn misuse_is_refused(device: &Device) -> Result<()> {
    for rate in [0.0, -0.1, 9e-7, 0.51, f64::NAN, f64::INFINITY] {
        assert_fails!(BloomFilter::<u32>::new(device, 10, rate), Error::Unsupported(_));
    }
    for count in [1 << 36, usize::MAX] {
        assert_fails!(BloomFilter::<u32>::new(device, count, 0.01), Error::Unsupported(_));
    }
    for blocks in [0, (1 << 30) + 1, usize::MAX] {
        assert_fails!(BloomFilter::<u32>::with_blocks(device, blocks, 0), Error::Unsupported(_));
    }
    let (mut filter, keys) = (BloomFilter::with_blocks(device, 2, 0)?, device.upload(&[1u32, 2, 3])?);
    filter.add(&keys)?;
    assert_fails!(filter.merge(&BloomFilter::with_blocks(device, 3, 0)?), Error::Incompatible(_));
    assert_fails!(filter.merge(&BloomFilter::with_blocks(device, 2, 1)?), Error::Incompatible(_));
    let elsewhere = Device::virtual_gpu()?.upload(&[4u32])?;
    assert_fails!(
        filter.merge(&BloomFilter::with_blocks(elsewhere.device(), 2, 0)?),
        Error::WrongDevice { .. }
    );
    assert_fails!(filter.add(&elsewhere), Error::WrongDevice { .. });
    assert_fails!(filter.contains(&elsewhere).to_vec(), Error::WrongDevice { .. });
    assert_fails!(filter.contains(keys.slice(2..9)).to_vec(), Error::OutOfRange { .. });
    assert_eq!(contents(&filter.to_bytes()?), blocks(&[1, 2, 3], 2, 0));
    Ok(())
}
