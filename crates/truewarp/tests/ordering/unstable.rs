use std::sync::Arc;

use parking_lot::Mutex;
use truewarp::Order::{Ascending, Descending};
use truewarp::{Device, DeviceKind, Result, op};

use crate::support::{Guarded, few_sizes, random, shrink, virtual_gpu};

on_every_device!(short_inputs, keys_of_every_spread, items_keep_their_other_fields);
on_virtual!(many_groups_on_a_small_card, even_keys_skip_the_stable_passes);

/// A device on which this length is enough for the top-down sort.
fn long_enough(device: &Device) -> (Device, usize) {
    match device.kind() {
        DeviceKind::Virtual => {
            (virtual_gpu(|config| config.multiprocessors = 1), 33_000 + fastrand::usize(..999))
        }
        DeviceKind::Cuda => (device.clone(), 5_000_000 + fastrand::usize(..999)),
        _ => (device.clone(), 70_000),
    }
}

fn assert_sorts(device: &Device, keys: &[u32]) -> Result<()> {
    let mut expected = keys.to_vec();
    expected.sort_unstable();
    let (mut input, mut output) = (Guarded::new(device, keys)?, Guarded::output(device, keys.len())?);
    if fastrand::bool() {
        input.slice().sort_unstable()?;
        return input.assert_holds(&expected);
    }
    input.view().sort_unstable_into(Descending, &mut output.slice())?;
    expected.reverse();
    output.assert_holds(&expected)?;
    input.assert_holds(keys)
}

fn even_keys(len: usize) -> Vec<u32> {
    (0..len).map(|_| fastrand::u32(..)).collect()
}

fn short_inputs(device: &Device) -> Result<()> {
    few_sizes(device)[..4].iter().try_for_each(|&len| assert_sorts(device, &random(len)))
}

fn keys_of_every_spread(device: &Device) -> Result<()> {
    let (device, len) = long_enough(device);
    let step = u32::MAX / len as u32;
    let shapes: [&dyn Fn(u32) -> u32; 7] = [
        &|_| fastrand::u32(..),
        // A narrow range, and a few keys outside it that the sample misses.
        &|index| {
            if index % 9999 == 1 { fastrand::u32(..) } else { 1_000_000_000 + fastrand::u32(..len as u32) }
        },
        // Even, but with crowded bins: 48 keys within a few values of each other.
        &|index| index / 48 * 48 * step + index % 5,
        // Even enough for the sample, but too many in one group.
        &|index| if index % 250 == 0 { 0x7777_7777 } else { fastrand::u32(..) },
        &|_| fastrand::u32(..16) << 28,
        &|_| 7,
        &|index| index,
    ];
    for shape in shapes {
        let mut keys: Vec<_> = (0..len as u32).map(shape).collect();
        fastrand::shuffle(&mut keys);
        assert_sorts(&device, &keys)?;
    }
    assert_sorts(&device, &(0..len as u32).rev().collect::<Vec<_>>())
}

fn items_keep_their_other_fields(device: &Device) -> Result<()> {
    let (device, len) = long_enough(device);
    let keys: Vec<_> = (0..len).map(|_| fastrand::i64(..)).collect();
    let mut expected: Vec<_> = (0..len as u64).zip(keys.iter().copied()).collect();
    expected.sort_unstable_by_key(|item| item.1);
    let (input, mut output) = (Guarded::new(&device, &keys)?, Guarded::output(&device, len)?);
    let key = op!(|(_, key): (u64, i64)| key);
    input.view().enumerate().sort_unstable_by_key_into(key, Ascending, &mut output.slice())?;
    output.assert_holds(&expected)
}

fn many_groups_on_a_small_card(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| (config.multiprocessors, config.compute_capability) = (1, 75));
    shrink(&device, "sort_finish", 32, 3, 2);
    shrink(&device, "sort_split", 256, 2, 0);
    shrink(&device, "sort_count_groups", 32, 4, 0);
    assert_sorts(&device, &even_keys(40_001))?;

    // With groups this small, the one hot key that a sample tolerates overflows its own.
    let mut keys = even_keys(33_000);
    keys[..120].fill(0x1234_5678);
    fastrand::shuffle(&mut keys);
    assert_sorts(&device, &keys)
}

/// A wrong verdict would still sort, only slower. So break the stable passes, and see who needs them.
fn even_keys_skip_the_stable_passes(device: &Device) -> Result<()> {
    let (device, len) = long_enough(device);
    let broken = Arc::new(Mutex::new(false));
    let record = broken.clone();
    // SAFETY: the device is virtual.
    unsafe {
        truewarp::internals::intercept_ptx(&device, move |name, ptx| {
            *record.lock() |= name == "sort_pass";
            if name == "sort_pass" { ptx.replacen("{\n", "{\nret;\n", 1) } else { ptx.to_owned() }
        });
    }
    let sorts = |keys: Vec<u32>| {
        let mut keys = device.upload(&keys)?;
        keys.sort_unstable()?;
        keys.iter().is_sorted(Ascending)?.get()
    };
    let mut permutation: Vec<_> = (5000..5000 + len as u32).collect();
    fastrand::shuffle(&mut permutation);
    assert!(sorts(even_keys(len))? && sorts(permutation)? && *broken.lock());
    assert!(!sorts(even_keys(len).into_iter().map(|key| key & key << 1).collect())?);
    Ok(())
}
