//! Turns parsed PTX into operations. Every modifier must be understood, or the kernel is refused.
//!
//! There are three layers, and each uses only those below it:
//!
//! - [`assembly`] builds a kernel, function by function, with source [`lines`] and allocated [`slots`].
//! - [`instructions`] has a module for each family of instructions, and dispatches on the opcode.
//! - [`decoder`] has what they work with: modifiers, operands, variables and the emitter of operations.

mod assembly;
mod decoder;
mod instructions;
mod lines;
mod slots;

pub(crate) use assembly::decode;
