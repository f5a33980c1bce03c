//! The byte formats, and bytes that are not in them.

use truewarp::{BloomFilter, Device, Error, HyperLogLog, Result};

use crate::reference::{HEADER_BYTES, assert_registers, registers};
use crate::support::random;

on_every_device!(version_1_is_read_and_written, every_layout_round_trips, spark_layout);
on_virtual!(damage_is_refused_before_any_allocation, foreign_damage_is_refused);

/// Both hold the `u32` keys 0 to 99 with seed 7: at precision 6, and in 5 blocks.
const HYPERLOGLOG: &[u8] = include_bytes!("data/hyperloglog.v1");
const BLOOM: &[u8] = include_bytes!("data/bloom.v1");

fn version_1_is_read_and_written(device: &Device) -> Result<()> {
    let keys = device.upload(&(0..100u32).collect::<Vec<_>>())?;
    let (mut sketch, mut filter) =
        (HyperLogLog::with_seed(device, 6, 7)?, BloomFilter::with_blocks(device, 5, 7)?);
    sketch.add(&keys)?;
    filter.add(&keys)?;
    assert_eq!((&*sketch.to_bytes()?, &*filter.to_bytes()?), (HYPERLOGLOG, BLOOM));

    let (sketch, filter) =
        (HyperLogLog::<u32>::from_bytes(device, HYPERLOGLOG)?, BloomFilter::from_bytes(device, BLOOM)?);
    assert_eq!((sketch.precision(), sketch.seed(), filter.blocks(), filter.seed()), (6, 7, 5, 7));
    assert_eq!((&*sketch.to_bytes()?, &*filter.to_bytes()?), (HYPERLOGLOG, BLOOM));
    assert_eq!(filter.contains(&keys).to_vec()?, [true; 100]);
    Ok(())
}

fn every_layout_round_trips(device: &Device) -> Result<()> {
    for precision in [4, 5, 6, 7, 11, 16] {
        let (keys, seed) = (random::<u32>(2000), fastrand::u64(..));
        let mut sketch = HyperLogLog::with_seed(device, precision, seed)?;
        sketch.add(&device.upload(&keys[..1000])?)?;
        for mut copy in [
            HyperLogLog::from_bytes(device, &sketch.to_bytes()?)?,
            HyperLogLog::from_cuco_bytes(device, &sketch.to_cuco_bytes()?, seed)?,
            HyperLogLog::from_spark_bytes(device, &sketch.to_spark_bytes()?, seed)?,
        ] {
            copy.add(&device.upload(&keys[1000..])?)?;
            assert_registers(&copy, &registers(&keys, precision, seed))?;
        }
    }
    Ok(())
}

fn spark_layout(device: &Device) -> Result<()> {
    // Two octal digits are one register.
    let bytes = [0o12_11_10_07_06_05_04_03_02_01u64, 0o75_00_16_15_14_13].map(u64::to_le_bytes);
    let sketch = HyperLogLog::<u32>::from_spark_bytes(device, bytes.as_flattened(), 42)?;
    assert_registers(&sketch, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0, 61])?;
    assert_eq!(sketch.to_spark_bytes()?, bytes.as_flattened());
    // Spark's default precision.
    assert_eq!(HyperLogLog::<u32>::new(device, 9)?.to_spark_bytes()?.len(), 52 * 8);
    Ok(())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    assert!(matches!(&result, Err(Error::Malformed(why)) if why.contains(reason)), "{result:?}");
}

/// `bytes` with `new` written at `at`, and a checksum to match.
fn forged(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes[..bytes.len() - 4].to_vec();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn damage_is_refused_before_any_allocation(device: &Device) -> Result<()> {
    type Read = fn(&Device, &[u8]) -> Result<()>;
    let read_sketch: Read = |device, bytes| HyperLogLog::<u32>::from_bytes(device, bytes).map(drop);
    let read_filter: Read = |device, bytes| BloomFilter::<u32>::from_bytes(device, bytes).map(drop);
    let before = device.statistics();
    for (read, good, other) in [(read_sketch, HYPERLOGLOG, BLOOM), (read_filter, BLOOM, HYPERLOGLOG)] {
        for len in 0..good.len() {
            assert_refused(read(device, &good[..len]), "bytes");
        }
        for bit in 0..8 * good.len() {
            let mut damaged = good.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_refused(read(device, &damaged), if bit / 8 < 24 { "" } else { "checksum" });
        }
        assert_refused(read(device, &[good, &[0]].concat()), "calls for");
        assert_refused(read(device, other), "starts with");
        assert_refused(read(device, &forged(good, 8, &[2])), "version 2");
        assert_refused(read(device, &forged(good, 12, &[8])), "keys of 8 bytes");
        for shape in [0, 1 << 31, (1 << 32) + 6, 1 << 59, u64::MAX] {
            assert_refused(read(device, &forged(good, 16, &u64::to_le_bytes(shape))), "shape");
        }
    }
    assert_refused(read_filter(device, &forged(BLOOM, 16, &(1u64 << 30).to_le_bytes())), "calls for");
    assert_refused(read_sketch(device, &forged(HYPERLOGLOG, HEADER_BYTES + 9, &[60])), "register 9 holds 60");
    assert_eq!(device.statistics(), before);
    read_sketch(device, &forged(HYPERLOGLOG, HEADER_BYTES + 9, &[59]))
}

fn foreign_damage_is_refused(device: &Device) -> Result<()> {
    let cuco = |bytes: &[u8]| HyperLogLog::<u32>::from_cuco_bytes(device, bytes, 0);
    let spark = |words: [u64; 2]| {
        HyperLogLog::<u32>::from_spark_bytes(device, words.map(u64::to_le_bytes).as_flattened(), 42)
    };
    for len in [0, 8, 63, 65, 96, 4 << 19] {
        assert_refused(cuco(&vec![0; len]), "cuCollections");
        assert_refused(HyperLogLog::<u32>::from_spark_bytes(device, &vec![0; len], 42), "Spark");
    }
    for rank in [62, 256, -1i32] {
        assert_refused(cuco([rank.to_le_bytes(); 16].as_flattened()), "register 0");
    }
    assert_refused(spark([62 << 6, 0]), "register 1 holds 62");
    assert_refused(spark([1 << 60, 0]), "word 0");
    assert_refused(spark([0, 1 << 36]), "word 1");
    Ok(())
}
