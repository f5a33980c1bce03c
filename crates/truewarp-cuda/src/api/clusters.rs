//! How many clusters of a kernel fit on the card, and how large they can be.

use super::kernels::resource_usage;
use super::launch::{Extended, cluster_of};
use super::prelude::*;
use crate::runtime::devices::card;
use crate::runtime::ops::kernels;
use crate::runtime::reports::refusals::refused;

/// An H100 gives a multiprocessor no more blocks than this when they are in clusters.
const MAX_BLOCKS: u32 = 8;

/// The blocks of each cluster of such a launch (0 if it has none), the most allowed, and how many blocks fit.
fn sizes(call: &mut Call, given: usize, config: Extended<usize>) -> Result<[u32; 3]> {
    let (kernel, usage) = (call.modules.resolve_kernel(given)?, resource_usage(call, given)?);
    let (function, rules, mut asked) = (kernels::decode(call, kernel)?.0, usage.info.clusters, None);
    for attribute in config.attributes()? {
        let (id, value) = attribute?;
        asked = cluster_of(id, value)?.or(asked);
    }
    let shape = match asked.is_some() || rules.shape != [0; 3] {
        true => {
            call.gpu.cluster_shape(function, config.grid.0, asked).map_err(|it| refused("a kernel", it))?
        }
        false => None,
    };
    let threads = config.block.0.iter().fold(1u32, |all, &size| all.saturating_mul(size));
    let blocks = usage.resident_blocks(threads, config.shared_bytes).min(MAX_BLOCKS);
    let all = blocks * card::card().multiprocessors;
    Ok([shape.map_or(0, |it| it.iter().product()), rules.limit().min(all), all])
}

exports!(
    #[export(cudaOccupancyMaxActiveClusters)]
    fn active(call: &mut Call, count: Out<u32>, given: usize, config: In<Extended<usize>>) -> Result {
        let [size, _, blocks] = sizes(call, given, config.get()?)?;
        count.set(blocks.checked_div(size).unwrap_or(0))
    }

    #[export(cuOccupancyMaxActiveClusters)]
    fn driver_active(call: &mut Call, count: Out<u32>, given: usize, config: In<Extended<u32>>) -> Result {
        let [size, _, blocks] = sizes(call, given, config.get()?.widened())?;
        count.set(blocks.checked_div(size).unwrap_or(0))
    }

    #[export(cudaOccupancyMaxPotentialClusterSize)]
    fn largest(call: &mut Call, size: Out<u32>, given: usize, config: In<Extended<usize>>) -> Result {
        size.set(sizes(call, given, config.get()?)?[1])
    }

    #[export(cuOccupancyMaxPotentialClusterSize)]
    fn driver_largest(call: &mut Call, size: Out<u32>, given: usize, config: In<Extended<u32>>) -> Result {
        size.set(sizes(call, given, config.get()?.widened())?[1])
    }
);
