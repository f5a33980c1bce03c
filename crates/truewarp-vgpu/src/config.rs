//! The settings of a virtual GPU, and the limits of the card that it imitates.

use truewarp_driver::Properties;

use crate::memory::layout::MAX_ALLOCATION_BYTES;

/// The settings of a [`VirtualGpu`](crate::VirtualGpu). Start from the default and change fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Chooses how blocks and warps interleave. The same seed and calls give the same results.
    pub seed: u64,
    /// The card whose limits apply, such as 75 or 90 (the default).
    pub compute_capability: u32,
    /// Bounds how many blocks are resident at once. The default is 4.
    pub multiprocessors: u32,
    /// The size of global memory, at most 128 GiB. The default is 2 GiB. Untouched memory costs little.
    pub memory_bytes: u64,
    /// How many instructions the warps of one launch may run in all before it is stopped with an error.
    /// The default is 2^28, or about 8 billion thread-instructions.
    pub instruction_budget: u64,
    /// The most host threads that one launch may use, or 0 (the default) for one on each core.
    /// Findings and results are the same for any number.
    pub threads: usize,
    /// Whether the interpreter takes its quick ways through common operations. Tests turn them off, to see
    /// that nothing else changes.
    #[doc(hidden)]
    pub shortcuts: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            compute_capability: 90,
            multiprocessors: 4,
            memory_bytes: 2 << 30,
            instruction_budget: 1 << 28,
            threads: 0,
            shortcuts: true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub shared_bytes: u32,
    /// What the system takes from `shared_bytes` for each block.
    pub reserved_bytes: u32,
}

impl Config {
    pub(crate) fn multiprocessor(&self) -> Multiprocessor {
        let (threads, blocks, shared_kib, reserved_bytes) = match self.compute_capability {
            ..80 => (1024, 16, 64, 0),
            80..86 => (2048, 32, 164, 1024),
            87 => (1536, 16, 164, 1024),
            86 | 88 => (1536, 16, 100, 1024),
            90..120 => (2048, 32, 228, 1024),
            89 | 120.. => (1536, 24, 100, 1024),
        };
        Multiprocessor { threads, blocks, shared_bytes: shared_kib << 10, reserved_bytes }
    }

    pub(crate) fn properties(&self) -> Properties {
        let multiprocessor = self.multiprocessor();
        Properties {
            name: format!("Truewarp virtual GPU (sm_{})", self.compute_capability),
            compute_capability: self.compute_capability,
            multiprocessors: self.multiprocessors.max(1),
            threads_per_multiprocessor: multiprocessor.threads,
            shared_bytes_per_block: multiprocessor.shared_bytes - multiprocessor.reserved_bytes,
            memory_bytes: self.memory_bytes.min(MAX_ALLOCATION_BYTES),
        }
    }

    pub(crate) fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> u32 {
        let limits = self.multiprocessor();
        let by_threads = limits.threads / threads.next_multiple_of(32);
        let by_shared = limits.shared_bytes / (shared_bytes + limits.reserved_bytes).max(1);
        limits.blocks.min(by_threads).min(by_shared)
    }

    /// How many blocks of this size the card holds at once.
    pub(crate) fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> usize {
        (self.blocks_per_multiprocessor(threads, shared_bytes) as usize * self.multiprocessors as usize)
            .max(1)
    }
}
