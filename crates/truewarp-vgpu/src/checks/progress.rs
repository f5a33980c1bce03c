//! Tells waiting from working, so that a spinning warp yields and a hopeless one is reported.
//!
//! A warp *spins* when it repeats a strong read, having loaded from the same addresses since the
//! last one, while nothing in the launch has changed memory or exited. Registers are ignored: a loop
//! that only counts its attempts is still waiting.

use smallvec::SmallVec;

/// Deadlock needs every warp that can run to have spun this often...
const HOPELESS_SPINS: u32 = 256;
/// ...and the launch to have run this many instructions, with nothing changing.
const HOPELESS_INSTRUCTIONS: u64 = 1 << 21;
/// A loop with more strong reads than this is left to the instruction budget.
const MAX_POLLS: usize = 64;

/// Counts the changes in a launch that could end a wait.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    #[inline(always)]
    pub fn advance_if(&mut self, changed: bool) {
        self.0 += u64::from(changed);
    }
}

#[derive(Default)]
pub(crate) struct Polls {
    /// A hash of the addresses loaded since the last strong read.
    trail: u64,
    seen: SmallVec<[u64; 4]>,
    epoch: Epoch,
    spins: u32,
    latest: Option<u32>,
}

impl Polls {
    #[inline(always)]
    pub fn note(&mut self, word: u32) {
        self.trail = (self.trail.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// Notes a strong read, and returns whether it is a spin.
    pub fn poll(&mut self, pc: u32, epoch: Epoch) -> bool {
        self.note(pc);
        self.latest = Some(pc);
        let trail = std::mem::take(&mut self.trail);
        if self.epoch != epoch || self.seen.len() == MAX_POLLS {
            self.epoch = epoch;
            self.seen.clear();
        }
        let repeated = self.seen.contains(&trail);
        self.spins = if repeated { self.spins.saturating_add(1) } else { 0 };
        if !repeated {
            self.seen.push(trail);
        }
        repeated
    }

    /// The operation that last polled.
    pub fn latest(&self) -> Option<u32> {
        self.latest
    }

    /// How many times in a row it has spun since the last change.
    pub fn spins(&self, epoch: Epoch) -> u32 {
        if self.epoch == epoch { self.spins } else { 0 }
    }
}

pub(crate) fn is_hopeless(fewest_spins: u32, idle_instructions: u64) -> bool {
    fewest_spins >= HOPELESS_SPINS && idle_instructions >= HOPELESS_INSTRUCTIONS
}
