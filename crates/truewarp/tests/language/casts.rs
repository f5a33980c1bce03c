//! `as` from every scalar to every number.

#![forbid(unsafe_code)]

use truewarp::{Device, bf16, f16, op};

use crate::harness::{check, check_with_constants};
use crate::operands::Operands;

/// `$plain` gives the same value in a type that Rust's `as` takes.
macro_rules! casts {
    ($($name:ident: $T:ty => $plain:expr),* $(,)?) => {$(
        fn $name(device: &Device) {
            let operator = op!(|x: $T, _: $T| (
                (x as u8, x as u16, x as u32, x as u64, x as u128, x as usize),
                (x as i8, x as i16, x as i32, x as i64, x as i128, x as isize),
                (x as f16, x as bf16, x as f32, x as f64),
                // A second cast shows whether the first left stray bits in the register.
                [x as u8 as i64, x as u16 as i64, x as i8 as i64, x as i16 as i64],
            ));
            let expected = |x: $T, _: $T| {
                let x = $plain(x);
                (
                    (x as u8, x as u16, x as u32, x as u64, x as u128, x as usize),
                    (x as i8, x as i16, x as i32, x as i64, x as i128, x as isize),
                    (f16::from_f32(x as f32), bf16::from_f32(x as f32), x as f32, x as f64),
                    [x as u8 as i64, x as u16 as i64, x as i8 as i64, x as i16 as i64],
                )
            };
            let inputs: Vec<_> = <$T>::singles().into_iter().map(|x| (x, x)).collect();
            check(device, &inputs, operator, |(x, _)| expected(x, x));
            let constants: Vec<_> = <$T>::edges().into_iter().step_by(3).collect();
            check_with_constants(device, &constants[..1], &constants, operator, expected);
        }

        on_all_devices!($name);
    )*};
}

casts! {
    from_bool: bool => u8::from,
    from_u8: u8 => u8::from, from_u16: u16 => u16::from, from_u32: u32 => u32::from,
    from_u64: u64 => u64::from, from_u128: u128 => u128::from, from_usize: usize => usize::from,
    from_i8: i8 => i8::from, from_i16: i16 => i16::from, from_i32: i32 => i32::from,
    from_i64: i64 => i64::from, from_i128: i128 => i128::from, from_isize: isize => isize::from,
    from_f16: f16 => f32::from, from_bf16: bf16 => f32::from, from_f32: f32 => f32::from, from_f64: f64 => f64::from,
}
