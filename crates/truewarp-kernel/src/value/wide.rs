//! 128-bit integers, as two 64-bit halves.

use std::marker::PhantomData;

use super::scalar::{Integer, Number, Primitive};
use super::{Val, select};
use crate::device;

const TWO_TO_THE_64: f64 = (1u128 << 64) as f64;

pub(super) fn halves<T>(value: Val<T>) -> (Val<u64>, Val<u64>) {
    (Val::from_word(value.words[0]), Val::from_word(value.words[1]))
}

pub(super) fn join<T>(low: Val<u64>, high: Val<u64>) -> Val<T> {
    Val { words: [low.word(), high.word()], scalar: PhantomData }
}

pub(super) fn add(a: Val<u128>, b: Val<u128>) -> Val<u128> {
    let ((a_low, a_high), (b_low, b_high)) = (halves(a), halves(b));
    let low = a_low + b_low;
    join(low, a_high + b_high + low.lt(a_low).cast::<u64>())
}

pub(super) fn sub(a: Val<u128>, b: Val<u128>) -> Val<u128> {
    let ((a_low, a_high), (b_low, b_high)) = (halves(a), halves(b));
    join(a_low - b_low, a_high - b_high - a_low.lt(b_low).cast::<u64>())
}

pub(super) fn mul(a: Val<u128>, b: Val<u128>) -> Val<u128> {
    let ((a_low, a_high), (b_low, b_high)) = (halves(a), halves(b));
    let carry = Val::<u64>::compute("mul.hi.u64", [a_low.word(), b_low.word()]);
    join(a_low * b_low, carry + a_low * b_high + a_high * b_low)
}

/// Long division, one bit a round. The quotient fills the bits that the dividend vacates.
#[device]
pub(super) fn divide(dividend: Val<u128>, divisor: Val<u128>) -> (Val<u128>, Val<u128>) {
    let mut quotient = dividend;
    let mut remainder = 0u128;
    let mut round = 0u32;
    while round < 128 {
        let overflows = remainder >> 127u32 == 1;
        remainder = (remainder << 1u32) | (quotient >> 127u32);
        quotient <<= 1u32;
        if overflows | (remainder >= divisor) {
            remainder -= divisor;
            quotient |= 1;
        }
        round += 1;
    }
    (quotient, remainder)
}

/// `amount` is below 128. The bits that cross are shifted in two steps, as one of 64 would wrap.
pub(super) fn shift_left<T: Integer>(value: Val<T>, amount: Val<u32>) -> Val<T> {
    let (low, high) = halves(value);
    let near = (low << amount, (high << amount) | (low >> 1u32 >> !amount));
    let (low, high) = select(amount.lt(64), near, (0u64, low << amount));
    join(low, high)
}

pub(super) fn shift_right<T: Integer>(value: Val<T>, amount: Val<u32>) -> Val<T> {
    let (low, high) = halves(value);
    let (shifted_high, fill) = match T::KIND.is_signed() {
        true => ((high.retype::<i64>() >> amount).retype(), (high.retype::<i64>() >> 63u32).retype()),
        false => (high >> amount, Val::new(0)),
    };
    let near = ((low >> amount) | (high << 1u32 << !amount), shifted_high);
    let (low, high) = select(amount.lt(64), near, (shifted_high, fill));
    join(low, high)
}

/// Converts the top 64 bits, with the lowest set if any below is, so that it rounds only once.
pub(super) fn to_float<T: Primitive, U: Number>(value: Val<T>) -> Val<U> {
    let negative = value.lt(T::default());
    let magnitude = select(negative, value.retype::<u128>().wrapping_neg(), value.retype::<u128>());
    let excess = 64 - halves(magnitude).1.leading_zeros();
    let top = magnitude >> excess;
    let sticky = (top << excess).ne(magnitude).cast::<u64>();
    let scale = Val::<f64>::from_bits((excess + 1023).cast::<u64>() << 52u32).cast::<U>();
    let result = (halves(top).0 | sticky).cast::<U>() * scale;
    select(negative, -result, result)
}

pub(super) fn from_float<U: Number>(value: Val<f64>) -> Val<U> {
    let magnitude = if U::KIND.is_signed() { value.abs() } else { value };
    let high = (magnitude * (1.0 / TWO_TO_THE_64)).cast::<u64>();
    let low = (magnitude - high.cast::<f64>() * TWO_TO_THE_64).cast::<u64>();
    let whole = select(high.eq(u64::MAX), u128::MAX, join::<u128>(low, high));
    if !U::KIND.is_signed() {
        return whole.retype();
    }
    select(value.lt(0.0), whole.min(1u128 << 127).wrapping_neg(), whole.min(u128::MAX >> 1)).retype()
}
