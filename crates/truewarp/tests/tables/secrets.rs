//! The default hasher's secret defeats chosen keys, and changes no result.

use truewarp::hash::{Multilinear, XxHash32};
use truewarp::ops::Add;
use truewarp::{Device, DeviceKind, HashMap, HashSet, Op, Result, bf16, f16};

use crate::support::virtual_gpu;

on_every_device!(
    chosen_keys_do_not_collide,
    every_word_of_a_key_counts,
    float_totals_do_not_depend_on_the_secret,
    halves_are_added_in_f32,
);
alone_on_gpus!(a_new_secret_compiles_nothing);

/// Keys whose second word undoes the first in XXH32 with seed 0. Under any other seed they have at most four hashes.
fn against_xxhash(count: u32) -> Vec<u64> {
    const PRIME_3: u32 = 0xc2b2_ae3d;
    const PRIME_4: u32 = 0x27d4_eb2f;
    const START: u32 = 0x1656_67b1 + 8;
    let inverse = (0..5).fold(PRIME_3, |x, _| x.wrapping_mul(2u32.wrapping_sub(PRIME_3.wrapping_mul(x))));
    let key = |first: u32| {
        let state = START.wrapping_add(first.wrapping_mul(PRIME_3)).rotate_left(17).wrapping_mul(PRIME_4);
        u64::from(state.wrapping_neg().wrapping_mul(inverse)) << 32 | u64::from(first)
    };
    (0..count).map(key).collect()
}

fn chosen_keys_do_not_collide(device: &Device) -> Result<()> {
    let chosen = against_xxhash(3000);
    assert!(
        chosen.iter().all(|&key| XxHash32::default().call((key,)) == XxHash32::default().call((chosen[0],)))
    );
    let spaced = |shift: u32| (0..3000u64).map(|key| key << shift).collect();
    for keys in [chosen, spaced(0), spaced(20), spaced(52)] {
        let keys = device.upload(&keys)?;
        let buckets: u32 = HashSet::build(&keys)?.probe_lengths(&keys)?.iter().sum();
        assert!(buckets < 4500, "3000 searches read {buckets} buckets");
    }
    Ok(())
}

fn every_word_of_a_key_counts(device: &Device) -> Result<()> {
    let with_bit = |bit: usize| std::array::from_fn(|word| u32::from(word == bit / 32) << (bit % 32));
    let keys: Vec<[u32; 5]> = (0..=160).map(with_bit).collect();
    let hasher = Multilinear::new(3);
    let hashes = device.upload(&keys)?.iter().map(hasher).to_vec()?;
    assert_eq!(hashes, keys.iter().map(|&key| hasher.call((key,))).collect::<Vec<_>>());
    assert_eq!(hashes.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
    Ok(())
}

#[test]
fn each_table_has_its_own_secret_except_on_the_virtual_device() -> Result<()> {
    let order = |device: &Device| HashSet::build(&device.range(0..200).collect()?)?.keys().to_vec();
    assert_ne!(order(&Device::cpu())?, order(&Device::cpu())?);
    let same_schedule = || virtual_gpu(|config| config.seed = 1);
    assert_eq!(order(&same_schedule())?, order(&same_schedule())?);
    Ok(())
}

fn float_totals_do_not_depend_on_the_secret(device: &Device) -> Result<()> {
    // The longer batch has enough keys to be sorted again, by hash.
    let (keys, len) = if device.kind() == DeviceKind::Virtual { (40, 5000) } else { (140_000, 600_000) };
    let key = |index: u32| if index.is_multiple_of(2) { index / 2 % keys } else { index % 7 };
    let entries: Vec<_> = (0..len).map(|index| (key(index), fastrand::f32())).collect();
    let (batch, asked) = (device.upload(&entries)?, device.upload(&(0..keys).collect::<Vec<_>>())?);
    let totals = |seed| {
        let mut map = HashMap::with_capacity_and_hasher(device, 0, Multilinear::new(seed))?;
        map.insert_or_combine(&batch, Add)?;
        map.find(&asked).to_vec()
    };
    let (first, mut exact) = (totals(1)?, vec![0.0; keys as usize]);
    assert!(first == totals(2)?);
    entries.iter().for_each(|&(key, value)| exact[key as usize] += f64::from(value));
    assert!(
        first.iter().zip(exact).all(|(&(total, _), exact)| (f64::from(total) - exact).abs() <= 1e-4 * exact)
    );
    Ok(())
}

fn halves_are_added_in_f32(device: &Device) -> Result<()> {
    let mut map = HashMap::new(device)?;
    map.insert_or_combine(device.repeat((7u32, bf16::ONE), 4096), Add)?;
    assert_eq!(map.entries().to_vec()?, [(7, bf16::from_f32(4096.0))]);

    // Rounding the batch's 2049 before it meets the stored 1 would give 2048.
    let mut map = HashMap::new(device)?;
    for len in [1, 2049] {
        map.insert_or_combine(device.repeat((7u32, f16::ONE), len), Add)?;
    }
    assert_eq!(map.entries().to_vec()?, [(7, f16::from_f32(2050.0))]);
    Ok(())
}

fn a_new_secret_compiles_nothing(device: &Device) -> Result<()> {
    let keys = device.range(0..100).collect()?;
    let kernels_after = |hasher| -> Result<_> {
        let mut set = HashSet::with_capacity_and_hasher(device, 0, hasher)?;
        set.insert(&keys)?;
        assert_eq!(set.count(&keys).sum()?.get()?, 100);
        Ok(device.statistics().map(|statistics| statistics.kernels))
    };
    assert_eq!(kernels_after(Multilinear::random())?, kernels_after(Multilinear::random())?);
    Ok(())
}
