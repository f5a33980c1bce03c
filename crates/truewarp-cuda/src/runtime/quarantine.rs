//! Freed allocations, remembered for a while so that a stale pointer is known for one.
//!
//! The oldest are forgotten as new ones are made, which keeps the checker's memory flat however long a program
//! goes on allocating and freeing.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::memory::{self, Block, Kind};
use super::{GPU, regions};
use crate::host::blocks;

/// How many are kept on the device, and on the host, where each may hold a mapping and a page table.
const LIMITS: [usize; 2] = [1 << 14, 1 << 11];

/// Their numbers, oldest first.
static FREED: Mutex<[VecDeque<usize>; 2]> = Mutex::new([VecDeque::new(), VecDeque::new()]);

fn host_block(number: usize) -> Option<Block> {
    memory::block(number).filter(|block| matches!(block.kind, Kind::Managed | Kind::Pinned(_)))
}

/// Takes an allocation that will not be made again, as a graph's is.
pub fn add(number: usize) {
    FREED.lock()[usize::from(host_block(number).is_some())].push_back(number);
}

/// Call this before allocating.
pub fn make_room() {
    for (freed, limit) in FREED.lock().iter_mut().zip(LIMITS) {
        freed.drain(..freed.len().saturating_sub(limit)).for_each(forget);
    }
}

fn forget(number: usize) {
    if let Some(Block { address, bytes, .. }) = host_block(number) {
        // SAFETY: such blocks come from `blocks::allocate`, and were freed before they came here.
        GPU.unclaim(unsafe { blocks::release(address, bytes) });
    }
    memory::forget(number);
    regions::forget(number);
    GPU.vacate(number);
}
