//! Uses of barriers and asynchronous copies that PTX leaves undefined, and their words.

use std::fmt::{Display, Formatter, Result};

use crate::Kind;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Misuse {
    /// Two warps give these numbers of threads for one barrier.
    BarrierCounts([u32; 2]),
    MixedReduction,
    /// An `mbarrier` is initialised for this many arrivals.
    Count(u32),
    PendingBytes(i64),
    TooManyArrivals {
        count: u32,
        pending: u32,
    },
    /// An arrival that says it will not complete its phase does.
    Completes,
    /// No thread has seen the phase before this one end.
    EarlyArrival,
    Overwritten,
    /// The sizes that a `cp.async` is given.
    CopySource {
        read: u32,
        copied: u32,
    },
    CopyOutlivesBlock,
}

impl Misuse {
    pub(crate) fn kind(self) -> Kind {
        match self {
            Misuse::CopySource { .. } => Kind::OutOfBounds,
            Misuse::CopyOutlivesBlock => Kind::UseAfterFree,
            _ => Kind::BarrierDivergence,
        }
    }

    pub(crate) fn hint(self) -> &'static str {
        match self {
            Misuse::BarrierCounts(_) => {
                "give every warp the same count: all the threads that wait or only arrive"
            }
            Misuse::MixedReduction => "let every warp reduce, or give the reduction a barrier of its own",
            Misuse::Count(_) | Misuse::TooManyArrivals { .. } => {
                "initialise it with the number of arrivals in one phase, from 1 to 2^20 - 1"
            }
            Misuse::PendingBytes(_) => {
                "expect just the bytes that the phase's copies bring, at most 2^20 - 1"
            }
            Misuse::Completes => "leave out `.noComplete` from the last arrival of a phase",
            Misuse::EarlyArrival => {
                "count every thread that arrives when you initialise it, and wait for each phase before arriving again"
            }
            Misuse::Overwritten => "keep the object apart from other shared data, or initialise it again",
            Misuse::CopySource { .. } => "clamp the size of the source to that of the copy",
            Misuse::CopyOutlivesBlock => {
                "wait for it before exiting: with `cp.async.bulk.wait_group.read` for a store, or at its `mbarrier` for a load"
            }
        }
    }
}

impl Display for Misuse {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Misuse::BarrierCounts([first, second]) => {
                write!(f, "warps meet at one barrier with thread counts of {first} and {second}")
            }
            Misuse::MixedReduction => f.write_str("only some of the warps at a barrier reduce a predicate"),
            Misuse::Count(count) => {
                write!(f, "an `mbarrier` is initialised with an invalid count of {count}")
            }
            Misuse::PendingBytes(bytes) => {
                write!(f, "an `mbarrier` is left waiting for {bytes} bytes, which it cannot count")
            }
            Misuse::TooManyArrivals { count, pending } => {
                write!(f, "an arrival of {count} at an `mbarrier` whose phase expects only {pending} more")
            }
            Misuse::Completes => f.write_str("a `.noComplete` arrival completes the phase of an `mbarrier`"),
            Misuse::EarlyArrival => f.write_str(
                "an arrival at an `mbarrier` falls in its next phase, before any wait for the last has ended",
            ),
            Misuse::Overwritten => f.write_str("an `mbarrier` is used after a store has overwritten it"),
            Misuse::CopySource { read, copied } => {
                write!(f, "an asynchronous copy of {copied} bytes is given a source of {read}")
            }
            Misuse::CopyOutlivesBlock => {
                f.write_str("a block exits while a bulk copy still uses its shared memory")
            }
        }
    }
}
