//! What the macros expand to. None of it is public API.

#![allow(missing_docs, reason = "only the macros name these items")]

pub mod capture;
pub mod device;
pub mod flow;
pub mod indexing;
pub mod items;
pub mod mutation;
pub mod operator;
pub mod slices;
pub mod stage;

pub use crate::control::{Target, Var, escapable, if_else, repeat, when};
pub use crate::counting::Counter;
pub use crate::kernel::user_kernel;
pub use crate::memory::layout::copy_fields;
pub use crate::op::{BuiltIn, Closure, Op};
pub use crate::record::{Word, inlined};
pub use crate::scalar::{Family, Kind, Primitive};
pub use crate::{Dev, Element, Lift, Ordered, Traced, Val};

pub mod erased {
    pub use crate::erased::*;
}

pub mod packed {
    pub use crate::packed::*;
}

pub mod host {
    pub use crate::host::*;
    pub use crate::math::{Ascii, FloatFunctions, HighProduct, IntegerFunctions};
}

/// The instructions that `body` records. Those whose results go unused are dropped later.
pub fn instructions_in(body: impl FnOnce()) -> usize {
    let so_far = || crate::record::with(|trace| trace.recording.body.len());
    let before = so_far();
    body();
    so_far() - before
}
