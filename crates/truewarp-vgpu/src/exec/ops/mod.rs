//! The operations that work on registers, and the calls that the driver answers.

pub(super) mod arithmetic;
pub(super) mod calls;
pub(super) mod collective;
pub(super) mod matrix;
mod print;
pub(super) mod runtime;
pub(super) mod services;
pub(super) mod special;
pub(super) mod warpgroup;
