//! Scalars of up to eight bytes, whose type a kernel knows only as a [`Kind`].

use crate::erased::{AnyStorage, Sourced};
use crate::kernel::Primitive;
use crate::kernel::erased::Erased;
use crate::kernel::kind::{Family, Kind};
use crate::kernel::packed::Bits;
use crate::kernel::{DevicePtr, Val};
use crate::view::Memory;
use crate::{bf16, f16};

/// Evaluates `$body` with `$T` as a type of this kind.
macro_rules! with_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        with_kind!($kind, $T => $body; Bool 8 bool, Unsigned 8 u8, Unsigned 16 u16, Unsigned 32 u32, Unsigned 64 u64,
            Signed 8 i8, Signed 16 i16, Signed 32 i32, Signed 64 i64,
            Float 16 crate::f16, BrainFloat 16 crate::bf16, Float 32 f32, Float 64 f64)
    };
    ($kind:expr, $T:ident => $body:expr; $($family:ident $bits:literal $type:ty),*) => {
        match $kind {
            $(crate::kernel::kind::Kind { family: crate::kernel::kind::Family::$family, bits: $bits } => {
                type $T = $type;
                $body
            })*
            other => unreachable!("{other:?} is not a plain scalar"),
        }
    };
}

/// Evaluates `$body` with `$C` as the type in which [`comparable`] gives scalars of this kind.
macro_rules! with_comparable {
    ($kind:expr, $C:ident => $body:expr) => {
        with_kind!(super::plain::comparable_kind($kind), $C => $body;
            Unsigned 32 u32, Unsigned 64 u64, Signed 32 i32, Signed 64 i64, Float 32 f32, Float 64 f64)
    };
}

pub(super) use {with_comparable, with_kind};

pub fn comparable_kind(kind: Kind) -> Kind {
    let family = match kind.family {
        Family::Bool => Family::Unsigned,
        Family::BrainFloat => Family::Float,
        family => family,
    };
    Kind { family, bits: kind.bits.max(32) }
}

/// The same number in a type that the GPU compares natively. Narrow integers are kept extended anyway.
#[track_caller]
pub fn comparable(item: Erased, kind: Kind) -> Erased {
    match kind {
        bool::KIND => Erased::new(item.typed::<bool>().cast::<u32>()),
        f16::KIND => Erased::new(item.typed::<f16>().cast::<f32>()),
        bf16::KIND => Erased::new(item.typed::<bf16>().cast::<f32>()),
        _ => item,
    }
}

/// The inverse of [`comparable`], as bits. It may change a NaN's payload.
#[track_caller]
pub fn bits_of_comparable(number: Erased, kind: Kind) -> Bits {
    match kind {
        f16::KIND => bits_of(Erased::new(number.typed::<f32>().cast::<f16>()), kind),
        bf16::KIND => Bits::Narrow(number.typed::<u32>() >> 16u32),
        _ => bits_of(number, comparable_kind(kind)),
    }
}

#[track_caller]
pub fn bits_of(item: Erased, kind: Kind) -> Bits {
    match kind {
        bool::KIND => Bits::Narrow(item.typed::<bool>().cast()),
        Kind { bits: 64, .. } => Bits::Wide(item.typed::<u64>()),
        _ => Bits::Narrow(item.typed::<u32>()),
    }
}

/// The inverse of [`bits_of`].
#[track_caller]
pub fn item_of_bits(bits: Val<u64>, kind: Kind) -> Erased {
    match kind {
        bool::KIND => Erased::new(bits.ne(0)),
        Kind { bits: 64, .. } => Erased::new(bits),
        _ => Erased::new(bits.cast::<u32>()),
    }
}

/// The kind that stores the bits of this one.
pub fn unsigned(kind: Kind) -> Kind {
    Kind { family: Family::Unsigned, ..kind }
}

/// The array of such scalars at this address.
pub fn array_of(kind: Kind, address: u64) -> Box<dyn AnyStorage> {
    with_kind!(kind, T => Box::new(Sourced(Memory::<T>::new(DevicePtr::new(address)))))
}
