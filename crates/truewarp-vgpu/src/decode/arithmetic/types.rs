//! The types and roundings that only arithmetic names.

use crate::alu::{Format, Rounding};
use crate::decode::modifiers::{Class, Type};
use crate::decode::{Decoder, Result};

pub(super) const S32: Type = Type { class: Class::Signed, bits: 32 };
pub(super) const S64: Type = Type { class: Class::Signed, bits: 64 };

pub(super) fn integer(signed: bool, bits: u32) -> Type {
    Type { class: if signed { Class::Signed } else { Class::Unsigned }, bits }
}

/// One float, or two side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Real {
    pub format: Format,
    pub paired: bool,
}

impl Real {
    pub fn named(name: &str) -> Option<Real> {
        let (name, paired) = name.strip_suffix("x2").map_or((name, false), |name| (name, true));
        let format = match (name, paired) {
            ("f64", false) => Format::F64,
            ("tf32", false) => Format::Tf32,
            ("f32", _) => Format::F32,
            ("f16", _) => Format::F16,
            ("bf16", _) => Format::Bf16,
            ("e5m2", true) => Format::E5m2,
            ("e4m3", true) => Format::E4m3,
            ("e3m2", true) => Format::E3m2,
            ("e2m3", true) => Format::E2m3,
            ("e2m1", true) => Format::E2m1,
            _ => return None,
        };
        Some(Real { format, paired })
    }

    /// The room that each value takes.
    pub fn element_bits(self) -> u32 {
        (self.format.sign().ilog2() + 1).next_power_of_two()
    }

    /// The type of a register that holds it.
    pub fn storage(self) -> Type {
        let class = if self.is_native() { Class::Float } else { Class::Bits };
        Type { class, bits: self.element_bits() << u32::from(self.paired) }
    }

    /// Whether it is one value that the host can compute with.
    pub fn is_native(self) -> bool {
        matches!(self.format, Format::F32 | Format::F64) && !self.paired
    }

    pub fn is_half(self) -> bool {
        matches!(self.format, Format::F16 | Format::Bf16)
    }

    /// Whether its arithmetic takes `.ftz` and `.sat`.
    pub fn can_flush(self) -> bool {
        matches!(self.format, Format::F32 | Format::F16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Numeric {
    Integer(Type),
    Real(Real),
}

impl Numeric {
    pub fn storage(self) -> Type {
        match self {
            Numeric::Integer(of) => of,
            Numeric::Real(of) => of.storage(),
        }
    }
}

fn rounding_named(name: &str) -> Option<Rounding> {
    Some(match name {
        "rn" => Rounding::NearestEven,
        "rz" => Rounding::Zero,
        "rm" => Rounding::Down,
        "rp" => Rounding::Up,
        _ => return None,
    })
}

impl Decoder<'_, '_> {
    pub(super) fn take_numeric(&mut self) -> Result<Numeric> {
        let named = |name| Real::named(name).map(Numeric::Real).or(Type::named(name).map(Numeric::Integer));
        self.modifiers.take_with(named).ok_or_else(|| "the type is missing or not supported".into())
    }

    /// Whether the next type, which must be a word, is signed.
    pub(super) fn take_signedness(&mut self) -> Result<bool> {
        Ok(self.modifiers.require(&["u32", "s32"])? == "s32")
    }

    pub(in crate::decode) fn take_rounding(&mut self) -> Option<Rounding> {
        self.modifiers.take_with(rounding_named)
    }

    pub(super) fn require_rounding(&mut self) -> Result<Rounding> {
        self.take_rounding().ok_or_else(|| "a rounding such as `.rn` is required".into())
    }

    /// A rounding to a whole number, such as `.rzi`.
    pub(super) fn take_integer_rounding(&mut self) -> Option<Rounding> {
        self.modifiers.take_with(|name| rounding_named(name.strip_suffix('i')?))
    }
}
