//! The formulas that are too long for the table of operations. Most are shaped to vectorise.

use super::{EQUAL, Format, GREATER, LESS, UNORDERED, Value};

/// The bits in which a truth table can give one, from those in which each input can be one and zero.
#[inline(always)]
pub(crate) fn possible_ones(ones: [u32; 3], zeros: [u32; 3], table: u32) -> u32 {
    let mut result = 0;
    for row in 0..8 {
        let input = |index: usize| if row & 4 >> index != 0 { ones[index] } else { zeros[index] };
        result |= input(0) & input(1) & input(2) & (table >> row & 1).wrapping_neg();
    }
    result
}

/// An `f64` result, with the bits that the hardware gives if it is a NaN.
#[derive(Clone, Copy)]
pub(super) struct Double(f64, u64);

impl Value for Double {
    const WORDS: usize = 2;
    const HAS_OWN_NAN: bool = true;

    fn join(low: u32, high: u32) -> Self {
        Double(f64::join(low, high), u64::join(low, high))
    }

    #[inline(always)]
    fn split(self) -> [u32; 2] {
        if self.0.is_nan() { self.1.split() } else { self.0.split() }
    }

    #[inline(always)]
    fn split_roughly(self) -> [u32; 2] {
        self.0.split()
    }
}

/// A NaN is the first among these operands, or else the default.
#[inline(always)]
pub(super) fn double_as_is<const N: usize>(result: f64, operands: [f64; N]) -> Double {
    let mut nan = Format::F64.nan();
    for index in (0..N).rev() {
        nan = if operands[index].is_nan() { operands[index].to_bits() } else { nan };
    }
    Double(result, nan)
}

/// The same with a NaN made quiet, as nearly every operation has it.
#[inline(always)]
pub(super) fn double<const N: usize>(result: f64, operands: [f64; N]) -> Double {
    Double(result, double_as_is(result, operands).1 | 1 << 51)
}

/// Applies `.ftz` to a result. It is flushed even if it became normal only by being rounded as a
/// subnormal, and `doubled`, the same computed at twice the size, keeps the digit that tells.
#[inline(always)]
fn flush_result(result: f32, doubled: f32) -> f32 {
    if doubled.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { flush(result) }
}

#[inline(always)]
pub(super) fn fuse_flushing(a: f32, b: f32, c: f32) -> f32 {
    let (a, b, c) = (flush(a), flush(b), flush(c));
    flush_result(a.mul_add(b, c), (a + a).mul_add(b, c + c))
}

#[inline(always)]
pub(super) fn divide_flushing(a: f32, b: f32) -> f32 {
    let (a, b) = (flush(a), flush(b));
    flush_result(a / b, (a + a) / b)
}

/// One of the two `f32`s beside `a * b + c`, and an error that has the sign of what it lacks.
#[inline(always)]
pub(super) fn fuse_with_error(a: f32, b: f32, c: f32) -> (f32, f64) {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let (near, addend) = (sum as f32, sum - product);
    // Knuth's two-sum gives the error of the addition.
    (near, (sum - f64::from(near)) + ((product - (sum - addend)) + (c - addend)))
}

/// Counts upwards from a bit, or downwards for a negative `n`. With zero, tests that bit alone.
#[inline(never)]
pub(super) fn nth_set_bit(bits: u32, from: u32, n: i32) -> u32 {
    let (is_set, skipped) = (|at: &u32| bits >> at & 1 != 0, n.unsigned_abs().saturating_sub(1) as usize);
    let found = match n {
        _ if from > 31 => None,
        0 => Some(from).filter(is_set),
        1.. => (from..32).filter(is_set).nth(skipped),
        _ => (0..=from).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(!0)
}

#[inline(always)]
pub(super) fn outcome(less: bool, equal: bool, greater: bool) -> u32 {
    match () {
        () if less => LESS,
        () if equal => EQUAL,
        () if greater => GREATER,
        () => UNORDERED,
    }
}

/// The direction is a [`Rounding`](super::Rounding).
#[inline(always)]
pub(super) fn round(a: f64, direction: u32) -> f64 {
    match direction {
        0 => a.round_ties_even(),
        1 => a.trunc(),
        2 => a.floor(),
        _ => a.ceil(),
    }
}

#[inline(always)]
pub(super) fn flush(a: f32) -> f32 {
    f32::from_bits(a.to_bits() & if a.abs() < f32::MIN_POSITIVE { 1 << 31 } else { !0 })
}

#[inline(always)]
pub(super) fn extract_signed(a: i64, at: u32, length: u32) -> i64 {
    let spare = 64 - length.min(64);
    if spare == 64 { 0 } else { a >> at.min(63) << spare >> spare }
}

#[inline(always)]
pub(super) fn insert(field: u64, into: u64, at: u32, length: u32) -> u64 {
    let mask = (!u64::MAX.unbounded_shl(length)).unbounded_shl(at);
    into & !mask | field.unbounded_shl(at) & mask
}

#[inline(always)]
pub(super) fn permute(bytes: u64, selectors: u32) -> u32 {
    let mut result = 0;
    for index in 0..4 {
        let selector = selectors >> (4 * index);
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        let byte = if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 };
        result |= u32::from(byte) << (8 * index);
    }
    result
}
