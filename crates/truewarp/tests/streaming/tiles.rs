//! The paths that a real GPU takes only on long inputs, brought within the virtual device's reach.

use truewarp::{Device, Result};

use crate::lengths::Lengths;
use crate::support::properties::Property;
use crate::support::{assert_every_row_runs, shrink, virtual_gpu};
use crate::{histograms, moves, reproducible_sum, runs, scatters, segments};

on_virtual!(
    every_row_of_every_policy,
    look_back_across_many_groups,
    many_tiles_for_each_warp,
    most_bins_that_a_block_holds
);
alone_on_cuda!(lengths_that_reach_the_largest_tiles);

const PROPERTIES: [Property; 9] = [
    |device, len| segments::sum(device, len, Lengths::Mixed),
    |device, len| segments::prefix_sums(device, len, Lengths::Mixed),
    |device, len| runs::encode(device, len, Lengths::Mixed),
    |device, len| runs::ordered_reduce(device, len, Lengths::Mixed),
    |device, len| scatters::sum(device, len, 100),
    |device, len| scatters::sum(device, len, 20_000),
    histograms::bytes,
    histograms::words,
    reproducible_sum::whole_numbers,
];

fn every_row_of_every_policy(_: &Device) -> Result<()> {
    PROPERTIES.into_iter().try_for_each(assert_every_row_runs)
}

fn lengths_that_reach_the_largest_tiles(device: &Device) -> Result<()> {
    PROPERTIES.into_iter().try_for_each(|check| check(device, (9 << 20) + 1))?;
    runs::decode(device, 1 << 23, Lengths::Mixed)?;
    moves::copy_shuffled::<u8>(device, 1 << 23, Lengths::Mixed)?;
    [9000, 1 << 20].into_iter().try_for_each(|bins| histograms::many_bins(device, 1 << 21, bins))
}

fn look_back_across_many_groups(device: &Device) -> Result<()> {
    for (policy, value) in [("segmented_reduce", 100), ("segmented_scan", 20), ("reduce_by_key", 20)] {
        shrink(device, policy, 32, 1, value);
    }
    for lengths in [Lengths::Whole, Lengths::Mixed] {
        let len = 32 * 200 - fastrand::usize(..2);
        segments::ordered_reduce(device, len, lengths)?;
        segments::ordered_scan(device, len, lengths)?;
        runs::ordered_reduce(device, len, lengths)?;
    }
    Ok(())
}

fn many_tiles_for_each_warp(device: &Device) -> Result<()> {
    for policy in ["segmented_reduce", "expand"] {
        shrink(device, policy, 64, 8, 1);
    }
    for lengths in Lengths::ALL {
        segments::sum(device, 20_000, lengths)?;
        segments::ordered_reduce(device, 5000, lengths)?;
        runs::decode(device, 5000, lengths)?;
    }
    Ok(())
}

/// The older card has too little shared memory for them.
fn most_bins_that_a_block_holds(_: &Device) -> Result<()> {
    for compute_capability in [90, 75] {
        let device = virtual_gpu(|config| {
            (config.compute_capability, config.multiprocessors) = (compute_capability, 1)
        });
        histograms::many_bins(&device, 50_000, 49_152)?;
    }
    Ok(())
}
