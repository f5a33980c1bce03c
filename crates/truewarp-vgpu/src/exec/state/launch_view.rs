//! What a launch was given, and the shapes that follow from it.

use crate::address::layout::ARRAYS_PER_RANK;
use crate::checks::seam::Actors;
use crate::kernel::{Kernel, RESERVED_SHARED_BYTES, SharedArray, SharedSize};
use crate::report::Thread;
use crate::shadow::streams::Work;
use truewarp_driver::Launch;

/// A launch's `LaunchSpec`, borrowed.
#[derive(Clone, Copy)]
pub(crate) struct LaunchView<'a> {
    pub kernel: &'a Kernel,
    pub kernel_index: usize,
    pub shape: Launch,
    pub parameters: &'a [u8],
    /// Whether all its blocks must be resident together.
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    pub number: u64,
}

impl LaunchView<'_> {
    pub fn actors(&self) -> Actors {
        let per_block = self.threads().div_ceil(32);
        Actors {
            launch: self.number as u32,
            count: self.shape.grid.iter().product::<u32>() * per_block,
            per_block,
            per_cluster: self.cluster_size() * per_block,
        }
    }

    pub fn threads(&self) -> u32 {
        self.shape.block.iter().product()
    }

    pub fn bytes_of(&self, array: &SharedArray) -> u64 {
        u64::from(match array.size {
            SharedSize::Static(bytes) => bytes,
            SharedSize::Dynamic => self.shape.dynamic_shared_bytes,
            SharedSize::Reserved => RESERVED_SHARED_BYTES,
        })
    }

    pub fn work(&self) -> Work {
        Work::Kernel(self.kernel_index)
    }

    pub fn thread(&self, block: [u32; 3], warp: u32, lane: usize, site: u32) -> Thread {
        Thread { site: self.kernel.site(site), block, warp, lane: lane as u32 }
    }

    /// The four bytes of the parameters from this offset on, as far as they go.
    #[inline(always)]
    pub fn parameter_word(&self, offset: usize) -> u32 {
        let rest = &self.parameters[offset..];
        rest.first_chunk().copied().map_or_else(
            || rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
            u32::from_le_bytes,
        )
    }

    pub fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    pub fn cluster_size(&self) -> u32 {
        self.cluster_shape().iter().product()
    }

    /// Whether a block's instructions can tell that it has peers.
    pub fn has_peers(&self) -> bool {
        self.kernel.features.ranks && self.cluster_size() > 1
    }

    /// Blocks are numbered cluster by cluster.
    pub fn coordinates_of(&self, block: u32) -> [u32; 3] {
        let (shape, size) = (self.cluster_shape(), self.cluster_size());
        let clusters = std::array::from_fn(|axis| self.shape.grid[axis] / shape[axis]);
        let (outer, inner) = (coordinates(block / size, clusters), coordinates(block % size, shape));
        std::array::from_fn(|axis| outer[axis] * shape[axis] + inner[axis])
    }

    /// Which of the kernel's shared arrays a region holds.
    pub fn array_in(&self, region: usize) -> Option<usize> {
        let has_rank = self.has_peers() && region / ARRAYS_PER_RANK < self.cluster_size() as usize;
        Some(if has_rank { region % ARRAYS_PER_RANK } else { region })
            .filter(|&it| it < self.kernel.shared.len())
    }
}

/// Splits a linear index into x, y and z.
pub(in crate::exec) fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}
