//! NumPy's types as data, and the ways from there to Rust's.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Bool,
    Int,
    Uint,
    Float,
    BFloat,
}

/// A `bool` is handled as a `u8`, so no byte is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DType(pub Family, pub usize);

pub const BOOL: DType = DType(Family::Bool, 1);
pub const I64: DType = DType(Family::Int, 8);
pub const U64: DType = DType(Family::Uint, 8);
pub const BF16: DType = DType(Family::BFloat, 2);
pub const F32: DType = DType(Family::Float, 4);

const NAMES: [(&str, DType); 13] = [
    ("bool", BOOL),
    ("int8", DType(Family::Int, 1)),
    ("int16", DType(Family::Int, 2)),
    ("int32", DType(Family::Int, 4)),
    ("int64", I64),
    ("uint8", DType(Family::Uint, 1)),
    ("uint16", DType(Family::Uint, 2)),
    ("uint32", DType(Family::Uint, 4)),
    ("uint64", U64),
    ("float16", DType(Family::Float, 2)),
    ("float32", F32),
    ("float64", DType(Family::Float, 8)),
    ("bfloat16", BF16),
];

impl DType {
    pub fn named(name: &str) -> PyResult<DType> {
        let found = NAMES.iter().find(|(known, _)| *known == name);
        found.map(|&(_, dtype)| dtype).ok_or_else(|| unsupported(name))
    }

    pub fn all() -> impl Iterator<Item = DType> {
        NAMES.iter().map(|&(_, dtype)| dtype)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, known)| *known == self).expect("every type comes from the table").0
    }

    pub fn size(self) -> usize {
        self.1
    }

    /// What NumPy adds it up as.
    pub fn of_sums(self) -> DType {
        match self.0 {
            Family::Bool | Family::Int => I64,
            Family::Uint => U64,
            Family::Float | Family::BFloat => self,
        }
    }
}

pub fn unsupported(name: &str) -> PyErr {
    PyTypeError::new_err(format!("the dtype {name} is not supported here"))
}

/// Evaluates `$body` with `$T` as the Rust type that a group has for `$dtype`, or returns a `TypeError`.
macro_rules! with_type {
    ($dtype:expr, $T:ident in [$($family:pat, $size:literal => $type:ty;)*] $body:expr) => {{
        #[allow(unused_imports, reason = "some groups go by size alone")]
        use $crate::dtype::Family::*;
        let dtype: $crate::dtype::DType = $dtype;
        match dtype {
            $($crate::dtype::DType($family, $size) => {
                type $T = $type;
                $body
            })*
            _ => return Err($crate::dtype::unsupported(dtype.name()).into()),
        }
    }};
    ($dtype:expr, $T:ident in numbers, $body:expr) => {
        with_type!($dtype, $T in [
            Int, 1 => i8; Int, 2 => i16; Int, 4 => i32; Int, 8 => i64;
            Bool | Uint, 1 => u8; Uint, 2 => u16; Uint, 4 => u32; Uint, 8 => u64;
            Float, 2 => truewarp::f16; BFloat, 2 => truewarp::bf16; Float, 4 => f32; Float, 8 => f64;
        ] $body)
    };
    // Each type fits one of these.
    ($dtype:expr, $T:ident in wide, $body:expr) => {
        with_type!($dtype, $T in [Int, 4 => i32; Int, 8 => i64; Uint, 8 => u64; Float, 4 => f32; Float, 8 => f64;] $body)
    };
    ($dtype:expr, $T:ident in sums, $body:expr) => {
        with_type!($dtype, $T in [Int | Uint, 8 => u64; Float, 4 => f32; Float, 8 => f64;] $body)
    };
    ($dtype:expr, $T:ident in bits, $body:expr) => {
        with_type!($dtype, $T in [_, 1 => u8; _, 2 => u16; _, 4 => u32; _, 8 => u64;] $body)
    };
}
