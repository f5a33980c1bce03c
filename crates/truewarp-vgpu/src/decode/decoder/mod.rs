//! The parts that decoding works with, and the [`Decoder`] that lends them to an instruction.

mod addresses;
mod callees;
mod emitter;
mod frame;
mod modifiers;
mod operands;
mod parameters;
mod registers;
mod scope;
mod shared;
mod special;
pub(super) mod types;
pub(super) mod variables;
mod wgmma;

use rustc_hash::FxHashSet;

use crate::kernel::{Features, NONE, Slot};
use crate::link::{Id, Placer};
pub(super) use addresses::split_address;
pub(super) use callees::Callees;
pub(super) use emitter::{Emitter, FunctionCode};
use frame::StackFrame;
pub(super) use modifiers::Modifiers;
pub(super) use operands::{elements, exactly};
pub(super) use parameters::KernelParameters;
pub(super) use registers::{RegisterMap, signature};
pub(super) use scope::FunctionScope;
pub(super) use shared::{SharedArrays, SharedLayout};

/// The error says why the kernel cannot run.
pub(super) type Result<T> = std::result::Result<T, String>;
/// The low and high lane vectors of a value.
pub(super) type Pair = [Slot; 2];
pub(super) const ZERO: Pair = [NONE; 2];

/// Bounds a function's registers to a few megabytes for each warp.
pub(super) const MAX_SLOTS: u32 = 1 << 14;
/// Until slots are assigned, these number the function's own results and parameters, and its callee's.
pub(super) const FIRST_OWN: Slot = 1 << 29;
pub(super) const FIRST_OUTGOING: Slot = 1 << 30;

/// What decoding one instruction can use. Its methods only resolve operands, which takes several parts.
pub(super) struct Decoder<'a> {
    /// The index of the instruction in its function.
    pub index: usize,
    /// What is left to understand of it.
    pub modifiers: Modifiers<'a>,
    pub emitter: &'a mut Emitter,
    pub scope: FunctionScope<'a>,
    pub registers: &'a RegisterMap<'a>,
    pub frame: &'a StackFrame<'a>,
    pub kernel: &'a mut KernelResources,
    pub placer: Placer<'a>,
}

/// What the functions of one kernel share.
pub(super) struct KernelResources {
    pub parameters: KernelParameters,
    pub shared: SharedArrays,
    pub callees: Callees,
    pub constant_variables: FxHashSet<Id>,
    pub features: Features,
}

pub(super) fn unsupported<T>() -> Result<T> {
    Err("this form is not supported".into())
}
