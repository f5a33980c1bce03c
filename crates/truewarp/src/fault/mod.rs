//! How running work reports bad data. A kernel sets a word of its call and goes on within bounds, and the host
//! finds that word when it reads a result of the call. `gpu/status.rs` tracks which results have which faults.

mod host;

use std::cell::Cell;
use std::sync::atomic::{self, AtomicU64};

pub(crate) use host::{HostScope, ignoring_reads, refuse_read, watch};

use crate::Fault;
use crate::kernel::{IntoVal, Ordering, Ptr, Scope, Val, device};

/// The faults that a kernel of your own can raise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// [`Fault::Stalled`], which has no number.
    Stalled,
    /// [`Fault::Truncated`].
    Truncated,
    /// [`Fault::Damaged`].
    Damaged,
    /// [`Fault::Custom`].
    Custom,
}

impl FaultKind {
    /// Gives this fault to what the launcher writes. It holds the low 56 bits of `number`.
    /// `word` is [`Launcher::fault_word`](crate::Launcher::fault_word). The kernel goes on.
    #[device]
    pub fn raise(self, word: Ptr<u64>, number: impl IntoVal<u64>) {
        let code = match self {
            FaultKind::Stalled => Code::Stalled,
            FaultKind::Truncated => Code::Truncated,
            FaultKind::Damaged => Code::Damaged,
            FaultKind::Custom => Code::Custom,
        };
        raise(word, code, number.lift() & (u64::MAX >> (u64::BITS - CODE_SHIFT)));
    }
}

/// The top byte of the word. The rest is the fault's number. The top bit marks faults of too little room, which go
/// to a second word so that they cannot hide bad data, and the next bit is the host's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Code {
    IndexOutOfRange = 1,
    OutputTooShort = 0x82,
    Stalled = 3,
    TableFull = 0x84,
    NothingKept = 12,
    Truncated = 16,
    Damaged = 17,
    Custom = 18,
    ReadOutOfRange = 19,
    BadOffset = 5,
    UnsortedEdges = 6,
    BadRange = 7,
}

const CODE_SHIFT: u32 = 56;
const MAX_NUMBER: u64 = (1 << CODE_SHIFT) - 1;

impl Code {
    pub fn bits(self) -> u64 {
        (self as u64) << CODE_SHIFT
    }
}

pub(crate) fn decode(word: u64) -> Result<(), Fault> {
    let number = word & MAX_NUMBER;
    match word - number {
        0 => Ok(()),
        code if code == Code::IndexOutOfRange.bits() => Err(Fault::IndexOutOfRange { position: number }),
        code if code == Code::OutputTooShort.bits() => Err(Fault::OutputTooShort { needed: number }),
        code if code == Code::TableFull.bits() => Err(Fault::TableFull { needed: number }),
        code if code == Code::BadOffset.bits() => Err(Fault::BadOffset { position: number }),
        code if code == Code::NothingKept.bits() => Err(Fault::NothingKept),
        code if code == Code::Truncated.bits() => Err(Fault::Truncated { needed: number }),
        code if code == Code::Damaged.bits() => Err(Fault::Damaged { part: number }),
        code if code == Code::Custom.bits() => Err(Fault::Custom { number }),
        code if code == Code::UnsortedEdges.bits() => Err(Fault::UnsortedEdges { position: number }),
        code if code == Code::BadRange.bits() => Err(Fault::BadRange { position: number }),
        code if code == Code::ReadOutOfRange.bits() => {
            Err(Fault::ReadOutOfRange { index: decoded_index(number) })
        }
        _ => Err(Fault::Stalled),
    }
}

fn decoded_index(number: u64) -> u64 {
    if number == MAX_NUMBER { u64::MAX } else { number }
}

/// Reports from a kernel that an operator had a bad index.
pub(crate) fn raise_bad_read(word: Ptr<u64>, index: Val<u64>) {
    HAS_RAISED.set(true);
    word.store_atomic(index.min(MAX_NUMBER) | Code::ReadOutOfRange.bits(), Ordering::Relaxed, Scope::Device);
}

/// Reports a fault from a kernel.
#[device]
pub(crate) fn raise(word: Ptr<u64>, code: Code, number: impl IntoVal<u64>) {
    raise_bits(word, number.lift() | code.bits());
}

/// As [`raise`], with the code's bits and the number joined.
#[device]
pub(crate) fn raise_bits(word: Ptr<u64>, bits: Val<u64>) {
    HAS_RAISED.set(true);
    word.at(bits >> 63u32).store_atomic(bits, Ordering::Relaxed, Scope::Device);
}

thread_local! {
    static HAS_RAISED: Cell<bool> = const { Cell::new(false) };
}

/// Also says whether the kernel that `trace` records can raise a fault. Calls whose kernels cannot need no status.
pub(crate) fn is_raised_in<R>(trace: impl FnOnce() -> R) -> (R, bool) {
    HAS_RAISED.set(false);
    (trace(), HAS_RAISED.get())
}

/// Writes the number of a result's items to `count`, and reports it if the output had no room for them all.
#[device]
pub(crate) fn report_count(word: Ptr<u64>, count: Ptr<u64>, total: Val<u64>, capacity: Val<u64>) {
    count.store(total);
    if total > capacity {
        raise(word, Code::OutputTooShort, total.min(MAX_NUMBER));
    }
}

/// The fault word of one call on the CPU.
#[derive(Debug, Default)]
pub struct HostFaults {
    word: AtomicU64,
    are_ignored: bool,
}

impl HostFaults {
    /// For an item that is computed ahead of time, and may never be wanted.
    #[inline(always)]
    pub(crate) fn ignored() -> HostFaults {
        HostFaults { word: AtomicU64::new(0), are_ignored: true }
    }

    #[inline(always)]
    pub(crate) fn are_ignored(&self) -> bool {
        self.are_ignored
    }

    #[cold]
    pub(crate) fn raise(&self, code: Code, number: u64) {
        self.word.store(number | code.bits(), atomic::Ordering::Relaxed);
    }

    /// Gives back `total`, the number of a result's items, and reports it if the output had no room for them all.
    pub(crate) fn counted(&self, total: u64, capacity: usize) -> u64 {
        if total > capacity as u64 {
            self.raise(Code::OutputTooShort, total.min(MAX_NUMBER));
        }
        total
    }

    /// Runs `work`, and gives its result unless it raised a fault or an operator made a bad read.
    pub(crate) fn watch<R>(work: impl FnOnce(&HostFaults) -> R) -> crate::Result<R> {
        let faults = HostFaults::default();
        let result = watch(|| work(&faults))?;
        decode(faults.word.into_inner())?;
        Ok(result)
    }
}
