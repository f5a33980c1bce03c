//! The recorder behind every traced value: instructions in, PTX text out.

mod instruction;
mod optimize;
mod origins;
mod print;
mod replay;
mod spill;
mod trace;

pub use instruction::Word;
pub(crate) use instruction::{Class, Instruction, Label, Operand, Register, SideEffect};
pub(crate) use origins::Origin;
pub(crate) use print::{OLDEST_TARGET, print};
pub(crate) use replay::{ControlRegion, Fact, checked};
pub(crate) use spill::slot_bytes;
pub(crate) use trace::{
    Evaluation, FunctionResult, Recording, SharedArray, Site, TraceScope, compute, emit, fail, fail_at,
    record, same_each_time, with,
};
pub use trace::{TraceError, inlined};

/// The instructions that `body` records. Those whose results go unused are dropped later.
pub fn instructions_in(body: impl FnOnce()) -> usize {
    let so_far = || with(|trace| trace.recording.body.len());
    let before = so_far();
    body();
    so_far() - before
}
