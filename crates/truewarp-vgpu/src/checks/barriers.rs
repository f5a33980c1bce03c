//! The rules for threads that meet: at a block's barrier, or at a warp's collective operation.
//!
//! Threads that have exited are not waited for, as on the hardware.

use crate::kernel::Barrier;
use crate::lanes::{self, Lanes, Plane};

/// Some lanes that wait at a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub warp: usize,
    pub lane: usize,
    pub pc: u32,
    pub number: u32,
    pub barrier: Barrier,
}

pub(crate) enum Meeting {
    Proper,
    /// The hardware would let these through, but what they then do is undefined.
    Divergent(Arrival, Arrival),
    /// They wait at barriers with different numbers, and neither can complete.
    Impossible,
}

/// Judges the arrivals of all of a block's living threads.
pub(crate) fn judge(mut arrivals: impl Iterator<Item = Arrival>) -> Meeting {
    let (Some(first), mut meeting) = (arrivals.next(), Meeting::Proper) else { return Meeting::Proper };
    for other in arrivals {
        if other.number != first.number {
            return Meeting::Impossible;
        }
        let must_match = first.barrier.aligned || other.barrier.aligned || first.barrier != other.barrier;
        if other.pc != first.pc && must_match {
            meeting = Meeting::Divergent(first, other);
        }
    }
    meeting
}

/// Lanes that have come to a collective operation with the same member mask.
pub(crate) struct Party {
    pub lanes: Lanes,
    pub mask: Lanes,
}

impl Party {
    /// The party of the lowest lane of `arrived`.
    #[inline(always)]
    pub fn first(arrived: Lanes, masks: &Plane) -> Party {
        let mask = masks[lanes::first(arrived)];
        Party { lanes: arrived & lanes::select(|lane| masks[lane] == mask), mask }
    }

    #[inline(always)]
    pub fn is_complete(&self, alive: Lanes) -> bool {
        self.mask & alive & !self.lanes == 0
    }

    /// Lanes that left themselves out of their own mask.
    #[inline(always)]
    pub fn intruders(&self) -> Lanes {
        self.lanes & !self.mask
    }
}
