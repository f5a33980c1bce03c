//! The paths that a real GPU takes only on long inputs, brought within the virtual device's reach.

use truewarp::{Device, Result};

use crate::support::properties::{self, Property};
use crate::support::{assert_every_row_runs, shrink, virtual_gpu};

on_virtual!(
    every_row_of_every_policy,
    look_back_across_many_groups,
    more_blocks_than_threads_in_a_reduction,
    sort_in_several_portions,
    other_schedules_and_cards,
);

fn every_row_of_every_policy(_: &Device) -> Result<()> {
    properties::ALL.into_iter().try_for_each(assert_every_row_runs)
}

fn look_back_across_many_groups(device: &Device) -> Result<()> {
    shrink(device, "scan", 32, 1, 20);
    shrink(device, "select", 32, 1, 20);
    let checks: [Property; 3] = [properties::prefix_sum, properties::ordered_scan, properties::select];
    // Tiles look back within groups of 32, and then over 32 groups at a time. The last length is short,
    // so that it meets the states that a longer launch left.
    for tiles in [32, 33, 34, 65, 32 * 32 + 1, 32 * 35 + 7, 40] {
        checks.into_iter().try_for_each(|check| check(device, 32 * tiles - fastrand::usize(..2)))?;
    }
    Ok(())
}

fn more_blocks_than_threads_in_a_reduction(device: &Device) -> Result<()> {
    shrink(device, "reduce", 64, 1, 100);
    for blocks in [2, 63, 64, 65, 129, 400, 401] {
        properties::sum(device, 64 * blocks - 1)?;
        properties::ordered_reduce(device, 64 * blocks - 1)?;
    }
    Ok(())
}

fn sort_in_several_portions(device: &Device) -> Result<()> {
    // A tile's states are as large as these tiles, so the limit on scratch allows few in one launch.
    shrink(device, "sort", 256, 1, 4);
    let len = 256 * 330 + 1;
    properties::stable_sort(device, len)?;
    device.trim()?;
    let before = device.statistics().map_or(0, |statistics| statistics.reserved_bytes);
    device.zeros::<u8>(len)?.sort()?;
    let taken = device.statistics().map_or(0, |statistics| statistics.reserved_bytes) - before;
    assert!(taken < 4 * len as u64, "{taken} bytes would hold the states of all tiles at once");
    Ok(())
}

fn other_schedules_and_cards(_: &Device) -> Result<()> {
    for (compute_capability, multiprocessors) in [(75, 1), (80, 2), (86, 7), (90, 132), (120, 16)] {
        let device = virtual_gpu(|config| {
            config.compute_capability = compute_capability;
            config.multiprocessors = multiprocessors;
        });
        properties::ALL.into_iter().try_for_each(|check| check(&device, fastrand::usize(10_000..20_000)))?;
    }
    Ok(())
}
