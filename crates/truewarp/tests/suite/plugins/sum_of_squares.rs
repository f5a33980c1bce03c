//! A shared library for the test suite, which sums squares.

mod export;

use truewarp::{Op, op};

fn term() -> impl Op<(u32,), Output = u64> {
    op!(|item: u32| item as u64 * item as u64)
}
