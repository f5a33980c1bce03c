//! Tells waiting from working, so that a spinning warp yields and an idle launch is put on probation.
//!
//! A warp *spins* when it repeats a strong read, having loaded from the same addresses since the
//! last one, while nothing in the launch has changed memory or exited. Registers are ignored: a loop
//! that only counts its attempts is still waiting.

use smallvec::SmallVec;

use crate::kernel::Trace;

/// How many instructions a launch may run with nothing changing before it is first watched.
const FIRST_PATIENCE: u64 = 1 << 21;
/// Bounds the memory that watching takes.
const LONGEST_SPELL: u64 = 1 << 21;
/// A loop with more strong reads than this does not yield at each.
const MAX_POLLS: usize = 64;

/// Counts the changes in a launch that could end a wait.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    #[inline(always)]
    pub fn advance_if(&mut self, changed: bool) {
        self.0 += u64::from(changed);
    }

    /// Adds the changes that led from one epoch to another.
    pub fn advance_as(&mut self, from: Epoch, to: Epoch) {
        self.0 += to.0 - from.0;
    }
}

#[derive(Default)]
pub(crate) struct Polls {
    /// A hash of the addresses loaded since the last strong read.
    trail: u64,
    seen: SmallVec<[u64; 4]>,
    epoch: Epoch,
    spins: u32,
    latest: Option<(Trace, u32)>,
}

impl Polls {
    #[inline(always)]
    pub fn note(&mut self, word: u32) {
        self.trail = (self.trail.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// Notes a strong read, and returns whether it is a spin.
    pub fn poll(&mut self, at: (Trace, u32), epoch: Epoch) -> bool {
        self.note(at.1);
        self.latest = Some(at);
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

    /// The operation that last polled, if one has since the last change.
    pub fn latest(&self, epoch: Epoch) -> Option<(Trace, u32)> {
        self.latest.filter(|_| self.epoch == epoch)
    }

    /// How many times in a row it has spun since the last change.
    pub fn spins(&self, epoch: Epoch) -> u32 {
        if self.epoch == epoch { self.spins } else { 0 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Resting,
    Learning,
    Judging,
    Verdict,
}

/// Says when to watch a launch. Watching is slow, so each acquittal makes the next wait longer.
pub(crate) struct Vigil {
    epoch: Epoch,
    stage: Stage,
    /// The count of instructions at which the stage began.
    since: u64,
    patience: u64,
}

impl Vigil {
    pub fn new(epoch: Epoch, instructions: u64) -> Self {
        Self { epoch, stage: Stage::Resting, since: instructions, patience: FIRST_PATIENCE }
    }

    pub fn advance(&mut self, epoch: Epoch, instructions: u64) -> Stage {
        if epoch != self.epoch {
            *self = Vigil::new(epoch, instructions);
        }
        let (spent, spell) = (instructions - self.since, (self.patience / 64).min(LONGEST_SPELL));
        self.stage = match self.stage {
            Stage::Resting if spent >= self.patience => Stage::Learning,
            Stage::Learning if spent >= spell => Stage::Judging,
            Stage::Judging if spent >= spell => Stage::Verdict,
            Stage::Verdict => {
                self.patience = self.patience.saturating_mul(2);
                Stage::Resting
            }
            unchanged => return unchanged,
        };
        self.since = instructions;
        self.stage
    }
}
