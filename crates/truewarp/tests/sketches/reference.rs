//! The sketches as plain sequential Rust, over another implementation of XXH64.

use truewarp::{BloomFilter, Device, DeviceKind, Element, HyperLogLog, Result};
use xxhash_rust::xxh64::xxh64;

use crate::support::{Guarded, assert_same};

pub const HEADER_BYTES: usize = 32;

pub fn hash(key: u32, seed: u64) -> u64 {
    xxh64(&key.to_le_bytes(), seed)
}

pub fn registers(keys: &[u32], precision: u32, seed: u64) -> Vec<u8> {
    let mut registers = vec![0; 1 << precision];
    for hash in keys.iter().map(|&key| hash(key, seed)) {
        let register = &mut registers[(hash >> (64 - precision)) as usize];
        *register = (*register).max((hash << precision).leading_zeros().min(64 - precision) as u8 + 1);
    }
    registers
}

/// The number of each bit that a key sets in a filter.
pub fn bits(key: u32, blocks: usize, seed: u64) -> impl Iterator<Item = usize> {
    const SALTS: [u32; 8] =
        [0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31];
    let hash = hash(key, seed);
    let block = ((hash >> 32) as usize * blocks) >> 32;
    (0..8).map(move |part| 256 * block + 32 * part + ((hash as u32).wrapping_mul(SALTS[part]) >> 27) as usize)
}

pub fn blocks(keys: &[u32], blocks: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; 32 * blocks];
    keys.iter().flat_map(|&key| bits(key, blocks, seed)).for_each(|bit| bytes[bit / 8] |= 1 << (bit % 8));
    bytes
}

/// What lies between the header and the checksum.
pub fn contents(bytes: &[u8]) -> &[u8] {
    &bytes[HEADER_BYTES..bytes.len() - 4]
}

#[track_caller]
pub fn assert_registers<K: Element>(sketch: &HyperLogLog<K>, expected: &[u8]) -> Result<()> {
    assert_same(contents(&sketch.to_bytes()?), expected);
    Ok(())
}

/// Adds the keys in two batches, and compares every register.
pub fn check_hyperloglog(device: &Device, keys: &[u32], precision: u32) -> Result<()> {
    let seed = fastrand::u64(..);
    let mut sketch = HyperLogLog::with_seed(device, precision, seed)?;
    for batch in <[_; 2]>::from(keys.split_at(keys.len() / 16)) {
        sketch.add(Guarded::new(device, batch)?.view())?;
    }
    assert_registers(&sketch, &registers(keys, precision, seed))
}

/// Adds the keys, and compares every bit, and the answers for some keys and for their neighbours.
pub fn check_bloom(device: &Device, keys: &[u32], count: usize) -> Result<()> {
    let seed = fastrand::u64(..);
    let (mut filter, expected) = (BloomFilter::with_blocks(device, count, seed)?, blocks(keys, count, seed));
    filter.add(Guarded::new(device, keys)?.view())?;
    assert!(contents(&filter.to_bytes()?) == expected, "{} keys in {count} blocks", keys.len());

    let probes: Vec<_> = keys.iter().take(2500).flat_map(|&key| [key, key ^ 1]).collect();
    let is_held = |&key: &u32| bits(key, count, seed).all(|bit| expected[bit / 8] >> (bit % 8) & 1 == 1);
    let answers = filter.contains(Guarded::new(device, &probes)?.view()).to_vec()?;
    assert_same(&answers, &probes.iter().map(is_held).collect::<Vec<_>>());
    Ok(())
}

/// Whether this device takes 10^8 keys in a moment. The CPU does under `cargo test --release`.
pub fn is_fast(device: &Device) -> bool {
    device.kind() == DeviceKind::Cuda || (device.kind() == DeviceKind::Cpu && !cfg!(debug_assertions))
}
