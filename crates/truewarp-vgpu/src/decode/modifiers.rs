//! An instruction's modifiers as a set that decoding uses up.

use smallvec::SmallVec;
use truewarp_ptx::Instruction;

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub class: Class,
    pub bits: u32,
}

pub(super) const PREDICATE: Type = Type { class: Class::Bits, bits: 1 };
pub(super) const B32: Type = Type { class: Class::Bits, bits: 32 };
pub(super) const B64: Type = Type { class: Class::Bits, bits: 64 };

impl Type {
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

#[derive(Clone, Default)]
pub(super) struct Modifiers<'a>(SmallVec<[&'a str; 8]>);

impl<'a> Modifiers<'a> {
    pub fn of(instruction: &Instruction<'a>) -> Self {
        Self(SmallVec::from_slice(&instruction.modifiers))
    }

    pub fn imply(&mut self, name: &'a str) {
        if !self.0.contains(&name) {
            self.0.push(name);
        }
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_any(&[name]).is_some()
    }

    pub fn take_any(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take_with(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes the first modifier that `read` makes something of.
    pub fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.0.iter().enumerate().find_map(|(index, name)| Some((index, read(name)?)))?;
        self.0.remove(index);
        Some(value)
    }

    pub fn require(&mut self, names: &[&str]) -> Result<&'a str> {
        self.take_any(names).ok_or_else(|| format!("supported only with `.{}`", names.join("` or `.")))
    }

    pub fn take_type(&mut self) -> Result<Type> {
        self.take_with(Type::named).ok_or_else(|| "the type is missing or not supported".into())
    }

    pub fn finish(&self) -> Result<()> {
        self.0.first().map_or(Ok(()), |left| Err(format!("`.{left}` is not supported here")))
    }
}
