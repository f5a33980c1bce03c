//! Scalar types as data, for code that is not generic in them.

/// How a scalar's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// `bool`.
    Bool,
    /// Unsigned integers.
    Unsigned,
    /// Two's complement integers.
    Signed,
    /// IEEE 754 floats.
    Float,
    /// [`bf16`](crate::bf16).
    BrainFloat,
}

/// A scalar type as data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// How the bits are read.
    pub family: Family,
    /// The size in memory.
    pub bits: u32,
}

impl Kind {
    /// Whether this is any of the four float types.
    pub const fn is_float(self) -> bool {
        matches!(self.family, Family::Float | Family::BrainFloat)
    }

    pub(crate) fn is_signed(self) -> bool {
        self.family == Family::Signed
    }

    /// 16-bit floats are kept as bits and computed as `f32`.
    pub const fn is_half(self) -> bool {
        self.is_float() && self.bits == 16
    }

    /// The PTX type that arithmetic on one register uses.
    pub(crate) fn suffix(self) -> &'static str {
        let [narrow, wide] = match self.family {
            Family::Bool => ["pred"; 2],
            Family::Unsigned => ["u32", "u64"],
            Family::Signed => ["s32", "s64"],
            Family::Float | Family::BrainFloat => ["f32", "f64"],
        };
        if self.bits <= 32 { narrow } else { wide }
    }
}

/// The part of an element that one register holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Field {
    pub offset: usize,
    pub kind: Kind,
}

impl Field {
    /// The same field, `bytes` further on. The offset wraps.
    pub fn shifted(self, bytes: usize) -> Field {
        Field { offset: self.offset.wrapping_add(bytes), ..self }
    }
}
