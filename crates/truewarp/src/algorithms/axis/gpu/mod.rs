//! The kernels for work along an axis. None is generic: they take views and operators as trait objects.
//!
//! A line whose items are neighbours in memory is a *row*, and any other a *column*.

mod bitonic;
mod block_select;
mod block_sort;
mod block_top;
mod column_reduce;
mod column_scan;
mod keys;
mod line_sort;
mod long_sort;
mod network;
mod plain;
mod radix_top;
mod reduction;
mod row_reduce;
mod sorting;
mod transpose;

pub(crate) use column_scan::scan_columns;
pub(crate) use reduction::{Reduction, reduce, reduce_then_map};
pub(crate) use sorting::{
    SortOutput, sort, sort_by_key_if_short, sort_if_short, top_k, top_k_if_few, top_k_of_segments,
};

use crate::kernel::Val;

/// The threads of a block, in the kernels that have no reason to vary it.
const THREADS: u32 = 256;

/// Divides a number below 2^16 by one up to 2^15 with one multiplication.
#[derive(Clone, Copy, crate::Element)]
struct Divisor {
    value: u32,
    reciprocal: u32,
}

impl Divisor {
    fn new(value: usize) -> Divisor {
        Divisor { value: value as u32, reciprocal: (1u32 << 31).div_ceil(value as u32) }
    }
}

/// The quotient and the remainder.
#[track_caller]
fn divided(number: Val<u32>, divisor: crate::kernel::Dev<Divisor>) -> (Val<u32>, Val<u32>) {
    let quotient = (number * 2).high_product(divisor.reciprocal);
    (quotient, number - quotient * divisor.value)
}

/// The threads that a multiprocessor holds at once.
const RESIDENT_THREADS: usize = 2048;
