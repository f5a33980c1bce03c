//! Maps each key to an unsigned integer that sorts as the key should.

use crate::{Integer, Op, Scalar, bf16, f16, op};

/// The direction of a sort. Both are stable, and both put NaNs last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Smallest first.
    #[default]
    Ascending,
    /// Largest first.
    Descending,
}

/// What a radix sort can order by: every number, and `bool`.
#[diagnostic::on_unimplemented(
    message = "a radix sort cannot order by `{Self}`",
    note = "keys are numbers or `bool`: use `sort_by_key` to sort by one field"
)]
pub trait SortKey: Scalar {
    /// The unsigned integer of the same size.
    #[doc(hidden)]
    type Radix: Integer;

    #[doc(hidden)]
    fn radix(order: Order) -> impl Op<(Self,), Output = Self::Radix>;
}

/// The bits to invert: all of them to descend.
fn flip<R: Integer>(order: Order) -> R {
    if order == Order::Descending { !R::zeroed() } else { R::zeroed() }
}

macro_rules! integer_keys {
    ($($key:ty => $radix:ty),*) => {$(
        impl SortKey for $key {
            type Radix = $radix;

            fn radix(order: Order) -> impl Op<(Self,), Output = $radix> {
                // The least value has just the sign bit set, if there is one, and must map to zero.
                let flip = flip::<$radix>(order) ^ <$key>::MIN as $radix;
                op!(|key: $key| key as $radix ^ flip)
            }
        }
    )*};
}

macro_rules! float_keys {
    ($($key:ty => $radix:ty, $signed:ty),*) => {$(
        impl SortKey for $key {
            type Radix = $radix;

            fn radix(order: Order) -> impl Op<(Self,), Output = $radix> {
                let flip = flip::<$radix>(order) ^ <$signed>::MIN as $radix;
                op!(|key: $key| {
                    // From sign and magnitude to two's complement, in which the zeros are one number.
                    let magnitude = key.abs().to_bits();
                    let signed = if key.is_sign_negative() { magnitude.wrapping_neg() } else { magnitude };
                    if key.is_nan() { <$radix>::MAX } else { signed ^ flip }
                })
            }
        }
    )*};
}

integer_keys! {
    u8 => u8, u16 => u16, u32 => u32, u64 => u64, u128 => u128, usize => u64,
    i8 => u8, i16 => u16, i32 => u32, i64 => u64, i128 => u128, isize => u64
}

float_keys!(f16 => u16, i16, bf16 => u16, i16, f32 => u32, i32, f64 => u64, i64);

impl SortKey for bool {
    type Radix = u8;

    fn radix(order: Order) -> impl Op<(bool,), Output = u8> {
        let flip = flip::<u8>(order);
        op!(|key: bool| key as u8 ^ flip)
    }
}
