//! How running work reports bad data: it leaves one word, which the host reads when it next waits.

use std::sync::atomic::{self, AtomicU64};

use crate::kernel::{IntoVal, Ordering, Ptr, Scope, device};

/// Bad data that work met while it ran. A GPU reports it at the next wait on that stream, the CPU at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An index of a `gather` is negative or past the end.
    #[error("`gather` was given an index out of range, at position {position} of its indices")]
    IndexOutOfRange {
        /// Where in the indices it stands. If several are bad, this is one of them.
        position: u64,
    },
    /// More items were selected than the output holds. It holds the first of them.
    #[error("the output is too short for the {needed} items that were selected")]
    OutputTooShort {
        /// The length that would have sufficed.
        needed: u64,
    },
    /// A block gave up waiting for an earlier one.
    #[error("a kernel gave up waiting for one of its earlier blocks; an operator may be taking too long")]
    Stalled,
}

/// The top byte of the word. The rest is the fault's number.
#[derive(Clone, Copy)]
pub(crate) enum Code {
    IndexOutOfRange = 1,
    OutputTooShort = 2,
    Stalled = 3,
}

const CODE_SHIFT: u32 = 56;

impl Code {
    fn bits(self) -> u64 {
        (self as u64) << CODE_SHIFT
    }
}

pub(crate) fn decode(word: u64) -> Result<(), Fault> {
    let number = word & ((1 << CODE_SHIFT) - 1);
    match word - number {
        0 => Ok(()),
        code if code == Code::IndexOutOfRange.bits() => Err(Fault::IndexOutOfRange { position: number }),
        code if code == Code::OutputTooShort.bits() => Err(Fault::OutputTooShort { needed: number }),
        _ => Err(Fault::Stalled),
    }
}

/// Reports a fault from a kernel.
#[device]
pub(crate) fn raise(word: Ptr<u64>, code: Code, number: impl IntoVal<u64>) {
    word.store_atomic(number.lift() | code.bits(), Ordering::Relaxed, Scope::Device);
}

/// The fault word of one call on the CPU.
#[derive(Debug, Default)]
pub struct HostFaults(AtomicU64);

impl HostFaults {
    #[cold]
    pub(crate) fn raise(&self, code: Code, number: u64) {
        self.0.store(number | code.bits(), atomic::Ordering::Relaxed);
    }

    /// Runs `work`, and gives its result unless it raised a fault.
    pub(crate) fn watch<R>(work: impl FnOnce(&HostFaults) -> R) -> crate::Result<R> {
        let faults = HostFaults::default();
        let result = work(&faults);
        decode(faults.0.into_inner())?;
        Ok(result)
    }
}
