//! What differs between number types, with NumPy's rounding.

use truewarp::{Number, f16};

pub trait Value: Number {
    /// Holds the difference of two values: for integers, without overflow.
    type Step: Value;

    fn to_f64(self) -> f64;

    /// The mean of the one or two middle values.
    fn median(middle: &[Self]) -> f64;

    /// Text that reads back as exactly this value.
    fn show(self) -> String;
}

macro_rules! integers {
    ($($type:ty => $step:ty),*) => {$(
        impl Value for $type {
            type Step = $step;

            fn to_f64(self) -> f64 {
                self as f64
            }

            fn median(middle: &[Self]) -> f64 {
                middle.iter().map(|&value| value as f64).sum::<f64>() / middle.len() as f64
            }

            fn show(self) -> String {
                self.to_string()
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty => $sum:ty, $round:expr);*) => {$(
        impl Value for $type {
            type Step = Self;

            fn to_f64(self) -> f64 {
                self.into()
            }

            fn median(middle: &[Self]) -> f64 {
                let sum: $sum = middle.iter().map(|&value| <$sum>::from(value)).sum();
                $round(sum / middle.len() as $sum).into()
            }

            fn show(self) -> String {
                format!("{:?}", f64::from(self))
            }
        }
    )*};
}

integers!(i32 => i64, i64 => i128, u64 => i128, i128 => i128);
floats!(f16 => f32, f16::from_f32; f32 => f32, f32::from; f64 => f64, f64::from);
