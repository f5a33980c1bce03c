//! Every operator and method of the integers and of `bool`.

#![forbid(unsafe_code)]

use truewarp::{Device, op};

use crate::harness::{check_pairs, check_with_constants};
use crate::operands::Operands;

macro_rules! integers {
    ($($name:ident: $T:ty),*) => {$(
        fn $name(device: &Device) {
            let operator = op!(|a: $T, b: $T| (
                [a + b, a - b, a * b, a / b, a % b, -a],
                [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_div(b), a.wrapping_rem(b), a.wrapping_neg()],
                [a & b, a | b, a ^ b, !a, a.reverse_bits(), a.swap_bytes()],
                [a << b, a >> b, a.wrapping_shl(b as u32), a.wrapping_shr(b as u32)],
                [a.rotate_left(b as u32), a.rotate_right(b as u32)],
                [a.abs(), a.min(b), a.max(b), a.clamp(b, 100), a.saturating_add(b), a.saturating_sub(b)],
                [a.count_ones(), a.leading_zeros(), a.trailing_zeros()],
                [a == b, a != b, a < b, a <= b, a > b, a >= b],
                // The builder moves constants outwards, and a cast shows a narrow register's upper bits.
                [(a + 3) - (b - 5), 7 - (a + 1), (a + 1) - 1, (a + 100) * 2],
                [(a + b) as i64, (a << b) as i64, !a as i64, (a / b) as i64],
            ));
            let expected = |a: $T, b: $T| {
                let (quotient, remainder) = if b == 0 { (0, a) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
                let (sum, left, right) = (a.wrapping_add(b), a.wrapping_shl(b as u32), a.wrapping_shr(b as u32));
                let arithmetic = [sum, a.wrapping_sub(b), a.wrapping_mul(b), quotient, remainder, a.wrapping_neg()];
                let magnitude = if a > 0 { a } else if <$T>::MIN == 0 { 0 } else { a.wrapping_neg() };
                (
                    arithmetic,
                    arithmetic,
                    [a & b, a | b, a ^ b, !a, a.reverse_bits(), a.swap_bytes()],
                    [left, right, left, right],
                    [a.rotate_left(b as u32), a.rotate_right(b as u32)],
                    [magnitude, a.min(b), a.max(b), a.max(b).min(100), a.saturating_add(b), a.saturating_sub(b)],
                    [a.count_ones(), a.leading_zeros(), a.trailing_zeros()],
                    [a == b, a != b, a < b, a <= b, a > b, a >= b],
                    [a.wrapping_sub(b).wrapping_add(8), a.wrapping_neg().wrapping_add(6), a, a.wrapping_add(100).wrapping_mul(2)],
                    [sum as i64, left as i64, !a as i64, quotient as i64],
                )
            };
            check_pairs(device, &<$T>::pairs(), operator, expected);
            let constants = [0, 1, 8, 7, !0, <$T>::MAX / 2 + 1, 64, 1 << (<$T>::BITS - 1)];
            check_with_constants(device, &<$T>::edges(), &constants, operator, expected);
        }

        on_all_devices!($name);
    )*};
}

integers!(of_u8: u8, of_u16: u16, of_u32: u32, of_u64: u64, of_u128: u128, of_usize: usize);
integers!(of_i8: i8, of_i16: i16, of_i32: i32, of_i64: i64, of_i128: i128, of_isize: isize);

#[allow(clippy::bool_comparison, reason = "the comparisons are under test")]
fn of_bool(device: &Device) {
    let operator = op!(|a: bool, b: bool| (
        [a & b, a | b, a ^ b, !a, a && b, a || b, if a { b } else { !b }],
        [a == b, a != b, a < b, a <= b, a > b, a >= b],
    ));
    let expected = |a: bool, b: bool| {
        ([a & b, a | b, a ^ b, !a, a && b, a || b, a == b], [a == b, a != b, a < b, a <= b, a > b, a >= b])
    };
    check_pairs(device, &bool::pairs(), operator, expected);
    check_with_constants(device, &bool::edges(), &bool::edges(), operator, expected);
}

fn shift_amounts_of_any_type(device: &Device) {
    let inputs: Vec<_> =
        u64::edges().into_iter().flat_map(|a| i8::edges().into_iter().map(move |b| (a, b))).collect();
    let operator = op!(|a: u64, b: i8| (a << b, a >> (b as u128), b << a, 1u8 << b, a << 65));
    check_pairs(device, &inputs, operator, |a, b| {
        (a << (b & 63), a >> (b & 63), b << (a & 7), 1 << (b & 7), a << 1)
    });
}

on_all_devices!(of_bool, shift_amounts_of_any_type);
