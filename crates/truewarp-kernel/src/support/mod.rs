//! What the macros expand to. None of it is public API.

#![allow(missing_docs, reason = "only the macros name these items")]

pub mod device;
pub mod flow;
pub mod indexing;
pub mod items;
pub mod mutation;
pub mod operator;
pub mod stage;

pub use crate::control::{Target, Var, escapable, if_else, repeat, when};
pub use crate::counting::Counter;
pub use crate::kind::Kind;
pub use crate::op::{Closure, Op, capture, slices};
pub use crate::record::{Word, inlined};
pub use crate::{Dev, Element, Lift, Ordered, Traced, Val};

pub mod host {
    pub use crate::value::ascii::Ascii;
    pub use crate::value::functions::{FloatFunctions, HighProduct, IntegerFunctions};
    pub use crate::value::host::*;
}
