//! Keeps a frequent key from sending every one of its copies to the same word of global memory.

use crate::kernel::Ordering::Relaxed;
use crate::kernel::{Ptr, Scope, Shared, Val, block, device, shared};

const SLOTS: u32 = 512;

/// The hashes that a block dealt with last, in a direct-mapped cache.
#[derive(Clone, Copy)]
pub struct Recent(Ptr<u64, Shared>);

impl Recent {
    pub const BYTES: u32 = SLOTS * u64::BITS / 8;

    /// An empty cache, which is ready after the next block barrier.
    #[device]
    pub fn new() -> Recent {
        let slots = shared::<u64>(SLOTS);
        // No hash that belongs in a slot has these low bits.
        block::for_each_index(Val::new(SLOTS), &|slot| slots.at(slot).store((!slot) as u64));
        Recent(slots)
    }

    /// Whether this thread must deal with `hash`. If not, another thread of the block does.
    #[device]
    pub fn claim(self, hash: Val<u64>) -> Val<bool> {
        let slot = self.0.at(hash as u32 % SLOTS);
        // Lanes can load one word together, but take turns to swap it.
        slot.load_atomic(Relaxed, Scope::Block) != hash && slot.swap(hash, Relaxed, Scope::Block) != hash
    }
}
