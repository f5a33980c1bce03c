//! The benchmarks of the sketches.

use crate::cases::Case;

pub const ALL: &[Case] = &[];
