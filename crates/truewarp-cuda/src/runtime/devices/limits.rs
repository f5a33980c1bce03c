//! A context's limits, rounded and bounded as a card does it.

use truewarp_vgpu::modules::{KernelInfo, Limit};
use truewarp_vgpu::system::{DeviceId, System};

use super::attributes::DeviceAttribute;
use super::card;
use crate::runtime::reports::refusals::refused;
use crate::status::{Result, Status, require};

// CUDA's numbers.
pub const STACK: usize = 0;
const PRINT_BUFFER: usize = 1;
const HEAP: usize = 2;
const SYNC_DEPTH: usize = 3;
const PENDING_LAUNCHES: usize = 4;
const FETCH_GRANULARITY: usize = 5;
const PERSISTING_CACHE: usize = 6;
const SHARED_MEMORY: usize = 7;
/// Whether the context shares the card with graphics.
const CIG_ENABLED: usize = 8;
const COUNT: usize = 9;

/// Kernels run under those for the stack and the heap. The rest are only kept.
#[derive(Default)]
pub struct Limits {
    values: [Option<u64>; COUNT],
    /// Whether a kernel that needs it has been launched, which fixes it.
    is_fixed: [bool; COUNT],
}

fn most_persisting_bytes() -> u64 {
    DeviceAttribute::MaxPersistingL2CacheSize.value(0) as u64
}

fn default(limit: usize) -> Result<u64> {
    Ok(match limit {
        STACK => 1 << 10,
        PRINT_BUFFER => u64::from(card::card().multiprocessors) << 16,
        HEAP => 8 << 20,
        SYNC_DEPTH if card::compute_capability() < 90 => 2,
        PENDING_LAUNCHES => 2048,
        FETCH_GRANULARITY => 64,
        PERSISTING_CACHE => most_persisting_bytes() / 10 * 3,
        SHARED_MEMORY => DeviceAttribute::MaxSharedMemoryPerBlockOptin.value(0) as u64,
        CIG_ENABLED => 0,
        SYNC_DEPTH | COUNT => return Err(Status::UnsupportedLimit.because("this card has no such limit")),
        _ => return Err(Status::InvalidValue.because(format_args!("{limit} is not a limit"))),
    })
}

fn apply(gpu: &mut System, device: DeviceId, limit: usize, value: u64) -> Result {
    let limit = match limit {
        STACK => Limit::StackBytes,
        HEAP => Limit::HeapBytes,
        _ => return Ok(()),
    };
    gpu.set_limit(device, limit, value).map_err(|refusal| refused("the limit", refusal))
}

/// The value that a card takes when it is asked for `wanted`.
pub fn rounded(limit: usize, wanted: u64) -> Result<u64> {
    default(limit)?;
    let round = |least: u64, unit: u64| wanted.max(least).checked_next_multiple_of(unit).unwrap_or(u64::MAX);
    let (value, most) = match limit {
        STACK => (round(0, 16), u64::MAX),
        PRINT_BUFFER => (round(512 << 10, 256), card::card().memory_bytes),
        HEAP => (round(4 << 20, 64 << 10), u64::MAX),
        SYNC_DEPTH => (wanted, 24),
        PENDING_LAUNCHES => (round(32, 1), u64::MAX),
        FETCH_GRANULARITY => (wanted, 128),
        PERSISTING_CACHE => (round(0, (most_persisting_bytes() / 10).max(1)), most_persisting_bytes()),
        _ => return Err(Status::NotPermitted.because("the limit can only be read")),
    };
    require(value <= most, &format!("the limit can be at most {most}"))?;
    Ok(value)
}

impl Limits {
    pub fn get(&self, limit: usize) -> Result<u64> {
        default(limit).map(|usual| self.values[limit].unwrap_or(usual))
    }

    pub fn note_launch(&mut self, kernel: &KernelInfo) {
        self.is_fixed[HEAP] |= kernel.uses_heap;
        self.is_fixed[PRINT_BUFFER] |= kernel.prints;
    }

    /// For a context that ends.
    pub fn restore(&self, gpu: &mut System, device: DeviceId) {
        for limit in [STACK, HEAP].into_iter().filter(|&limit| self.values[limit].is_some()) {
            default(limit).and_then(|usual| apply(gpu, device, limit, usual)).expect("a default is allowed");
        }
    }

    /// The value must be [`rounded`].
    pub fn set(&mut self, gpu: &mut System, device: DeviceId, limit: usize, value: u64) -> Result {
        require(!self.is_fixed[limit], "a kernel that depends on the limit has been launched")?;
        apply(gpu, device, limit, value)?;
        self.values[limit] = Some(value);
        Ok(())
    }
}
