//! The types that modifiers name.

use crate::alu::Format;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Type {
    pub class: Class,
    pub bits: u32,
}

pub(crate) const PREDICATE: Type = Type { class: Class::Bits, bits: 1 };
pub(crate) const B16: Type = Type { class: Class::Bits, bits: 16 };
pub(crate) const B32: Type = Type { class: Class::Bits, bits: 32 };
pub(crate) const B64: Type = Type { class: Class::Bits, bits: 64 };
pub(crate) const S32: Type = Type { class: Class::Signed, bits: 32 };
pub(crate) const S64: Type = Type { class: Class::Signed, bits: 64 };

impl Type {
    pub fn integer(signed: bool, bits: u32) -> Type {
        Type { class: if signed { Class::Signed } else { Class::Unsigned }, bits }
    }

    pub fn named(name: &str) -> Option<Type> {
        let (class, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(PREDICATE),
            ("b", bits) => (Class::Bits, bits),
            ("u", bits) => (Class::Unsigned, bits),
            ("s", bits) => (Class::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) => (Class::Float, bits),
            _ => return None,
        };
        Some(Type { class, bits: bits.parse().ok().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))? })
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    /// Chooses between the 32-bit and 64-bit forms.
    pub fn by_width<T>(self, narrow: T, wide: T) -> T {
        if self.bits == 64 { wide } else { narrow }
    }

    /// Chooses among the forms for u32, u64, s32 and s64.
    pub fn by_sign_and_width<T: Copy>(self, forms: [T; 4]) -> T {
        forms[2 * usize::from(self.is_signed()) + self.by_width(0, 1)]
    }
}

/// One float, or two side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Real {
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
pub(crate) enum Numeric {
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
