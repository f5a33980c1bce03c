//! How many of a kernel's blocks a multiprocessor holds, by the rule of CUDA's occupancy calculator.

use truewarp_vgpu::modules::KernelInfo;

use super::kernels::Settings;
use super::registers::Registers;
use crate::runtime::devices::attributes::{MAX_THREADS_PER_BLOCK, SHARED_BYTES_PER_BLOCK};
use crate::runtime::devices::card;
use crate::runtime::devices::contexts::CachePreference;
use crate::status::{Result, require};

/// All that a kernel's occupancy depends on, apart from the launch.
pub struct ResourceUsage {
    pub info: KernelInfo,
    pub registers: Registers,
    carveout: u32,
}

impl ResourceUsage {
    /// `fallback` is the context's preference, which counts if the kernel has none.
    pub fn new(
        info: KernelInfo,
        registers: Registers,
        settings: &Settings,
        fallback: CachePreference,
    ) -> Self {
        let carveout = settings.carveout.or(settings.cache.carveout()).or(fallback.carveout());
        Self { info, registers, carveout: carveout.unwrap_or(100) }
    }

    /// The largest block that can be launched.
    pub fn max_threads(&self) -> u32 {
        self.info.max_threads.min(self.registers.max_threads())
    }

    /// As on a card, launch bounds do not count, nor does a limit on dynamic shared memory that was lowered.
    pub fn resident_blocks(&self, threads: u32, dynamic_bytes: usize) -> u32 {
        let fixed = self.info.static_shared_bytes;
        let limit = self.info.dynamic_shared_limit.max(SHARED_BYTES_PER_BLOCK - fixed);
        if !(1..=MAX_THREADS_PER_BLOCK).contains(&threads) || dynamic_bytes > limit as usize {
            return 0;
        }
        let by_registers = self.registers.max_threads() / threads.next_multiple_of(32);
        card::card().resident_blocks(threads, fixed + dynamic_bytes as u32, self.carveout).min(by_registers)
    }

    /// The dynamic shared memory that each of this many blocks can have. A card leaves its own reserve out of this.
    pub fn spare_shared_bytes(&self, blocks: u32, threads: u32) -> Result<u32> {
        let is_possible = (1..=self.resident_blocks(threads, 0)).contains(&blocks);
        require(is_possible, "a multiprocessor cannot hold that many such blocks")?;
        let card = card::card();
        let all =
            if blocks == 1 { card.shared_bytes() } else { card.carveout(self.carveout, card.reserved_bytes) };
        let each = all / blocks / card.shared_unit * card.shared_unit;
        Ok(each.saturating_sub(self.info.static_shared_bytes).min(self.info.dynamic_shared_limit))
    }
}
