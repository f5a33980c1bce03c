//! Where a thread is, and what it can do alone.

use crate::position::{flat, special};
pub use crate::position::{global_position, thread_position as position};
use crate::record::{self, Instruction, SideEffect, emit};
use crate::{IntoVal, Val};

/// This thread's index in its block.
#[track_caller]
pub fn index() -> Val<u32> {
    special("tid.x")
}

/// This thread's index among all the threads of the launch.
#[track_caller]
pub fn global_index() -> Val<u64> {
    let threads = record::with(|trace| trace.recording.threads);
    flat("ctaid").cast::<u64>() * u64::from(threads) + index().cast::<u64>()
}

/// Pauses for up to twice `nanoseconds`. It orders no memory.
#[track_caller]
pub fn sleep(nanoseconds: impl IntoVal<u32>) {
    emit(Instruction::new("nanosleep.u32", SideEffect::Visible).input(nanoseconds.lift().word()));
}
