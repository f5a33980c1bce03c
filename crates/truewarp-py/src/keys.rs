//! Numbers as keys. Only their bits are compared, so one table or sketch serves every type of a size.

use truewarp::{Integer, Op, bf16, f16, op};

use crate::dtype::{DType, Family};

/// The bits of a float's magnitude, of infinity and of the standard NaN.
fn float_bits(dtype: DType) -> Option<[u64; 3]> {
    let [infinity, nan] = match dtype {
        DType(Family::Float, 2) => [f16::INFINITY, f16::NAN].map(|value| value.to_bits().into()),
        DType(Family::BFloat, _) => [bf16::INFINITY, bf16::NAN].map(|value| value.to_bits().into()),
        DType(Family::Float, 4) => [f32::INFINITY, f32::NAN].map(|value| value.to_bits().into()),
        DType(Family::Float, _) => [f64::INFINITY, f64::NAN].map(f64::to_bits),
        _ => return None,
    };
    Some([u64::MAX >> (65 - 8 * dtype.size()), infinity, nan])
}

/// The bits of which one is set in any number but zero.
pub fn magnitude_bits(dtype: DType) -> u64 {
    float_bits(dtype).map_or(u64::MAX, |[magnitude, ..]| magnitude)
}

/// Makes both zeros one key and all NaNs another, as the library does for floats.
pub fn canonical<T: Integer>(dtype: DType) -> impl Op<(T,), Output = T> {
    let [magnitude, infinity, nan] = float_bits(dtype).unwrap_or([u64::MAX; 3]);
    op!(|bits: T| {
        let size = bits & magnitude as T;
        if size > infinity as T {
            nan as T
        } else if size == 0 as T {
            size
        } else {
            bits
        }
    })
}

/// A container of keys of four bytes, or of eight.
pub enum BySize<N, W> {
    Narrow(N),
    Wide(W),
}

macro_rules! by_size {
    ($either:expr, $name:ident => $body:expr) => {
        match $either {
            $crate::keys::BySize::Narrow($name) => $body,
            $crate::keys::BySize::Wide($name) => $body,
        }
    };
}

pub(crate) use by_size;
