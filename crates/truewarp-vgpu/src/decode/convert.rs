//! Moves and conversions.

use truewarp_ptx::Operand;

use super::modifiers::{B64, Type};
use super::{Decoder, Pair, Result, ZERO, exactly, unsupported};
use crate::alu::Alu::*;
use crate::alu::DIRECTIONS;
use crate::kernel::{NONE, Slot};
use crate::memory::layout::SHARED_WINDOW;

impl<'a> Decoder<'_, 'a> {
    pub(super) fn mov(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        let part = |parts: &[Operand<'a>]| match parts.len() as u32 {
            count @ (2 | 4) if of.bits / count >= 8 => Ok(Type { bits: of.bits / count, ..B64 }),
            _ => unsupported(),
        };
        match exactly(operands)? {
            [Operand::Vector(parts), whole] => {
                let whole = self.input(whole, of)?;
                self.unpack(parts, part(parts)?, &whole)?;
            }
            [whole, Operand::Vector(parts)] => {
                let [low, high, ..] = self.pack(parts, part(parts)?)?;
                self.planewise(Move, self.output(whole, of)?, &[[low, high]]);
            }
            [d, a] => {
                let a = self.input(a, of)?;
                self.planewise(Move, self.output(d, of)?, &[a]);
            }
        }
        Ok(())
    }

    /// Lays at most 16 bytes of values side by side in words.
    pub(super) fn pack(&mut self, parts: &[Operand<'a>], of: Type) -> Result<[Slot; 4]> {
        let mut words = [NONE; 4];
        for (index, part) in parts.iter().enumerate() {
            let (value, start) = (self.loose_input(part, of)?, index * of.bits as usize);
            let (word, shift) = (start / 32, start % 32);
            if of.bits == 64 {
                words[word..word + 2].copy_from_slice(&value);
            } else if shift == 0 {
                words[word] = value[0];
            } else {
                let inputs =
                    [value, [words[word], NONE], self.constant(shift as u64), self.constant(of.bits.into())];
                words[word] = self.compute(Insert32, &inputs)[0];
            }
        }
        Ok(words)
    }

    /// The reverse of [`Self::pack`].
    pub(super) fn unpack(&mut self, parts: &[Operand<'a>], of: Type, words: &[Slot]) -> Result<()> {
        for (index, part) in parts.iter().enumerate() {
            let (output, start) = (self.loose_output(part, of)?, index * of.bits as usize);
            let mut value = [words[start / 32], if of.bits == 64 { words[start / 32 + 1] } else { NONE }];
            if !start.is_multiple_of(32) {
                let shift = self.constant(start as u64 % 32);
                value = self.compute(ShrU32, &[value, shift]);
            }
            self.extend(output, value, of);
        }
        Ok(())
    }

    pub(super) fn convert_address(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let [d, a] = exactly(operands)?;
        self.modifiers.require(&["u64"])?;
        let (d, a, from_generic) = (self.output(d, B64)?, self.input(a, B64)?, self.modifiers.take("to"));
        if self.modifiers.require(&["global", "shared", "shared::cta"])? == "global" {
            self.planewise(Move, d, &[a]);
        } else {
            let window = self.constant(SHARED_WINDOW);
            self.alu(if from_generic { Sub64 } else { Add64 }, d, &[a, window]);
        }
        Ok(())
    }

    pub(super) fn convert(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let (to, from) = (self.modifiers.take_type()?, self.modifiers.take_type()?);
        let [d, a] = exactly(operands)?;
        if to.bits < 8 || from.bits < 8 {
            return unsupported();
        }
        let (d, a) = (self.loose_output(d, to)?, self.loose_input(a, from)?);
        match (from.is_float(), to.is_float()) {
            (false, false) if to.bits <= from.bits => self.extend(d, a, to),
            // A register wider than the result is filled by the result's own sign.
            (false, false) if to.bits < 64 && to.is_signed() != from.is_signed() => {
                let wide = self.widen(a, from);
                self.extend(d, wide, to);
            }
            (false, false) => self.extend(d, a, from),
            (false, true) => self.integer_to_float(d, to, a, from)?,
            (true, false) => self.float_to_integer(d, to, a, from)?,
            (true, true) => {
                let mut value = self.as_double(a, from);
                if to.bits < from.bits {
                    self.modifiers.require(&["rn"])?;
                } else if to == from {
                    value = self.rounded(value).unwrap_or(value);
                }
                self.narrow_double(d, to, value);
            }
        }
        Ok(())
    }

    fn integer_to_float(&mut self, d: Pair, to: Type, a: Pair, from: Type) -> Result<()> {
        self.modifiers.require(&["rn"])?;
        let wide = [self.temporary(), self.temporary()];
        self.extend(wide, a, from);
        if to.bits == 32 {
            self.alu(if from.is_signed() { S64ToF32 } else { U64ToF32 }, [d[0], NONE], &[wide]);
            self.clear_high(d);
        } else {
            // An integer that a double must round is infinite as a half, so nothing is rounded twice.
            let double = self.compute_wide(if from.is_signed() { S64ToF64 } else { U64ToF64 }, &[wide]);
            self.narrow_double(d, to, double);
        }
        Ok(())
    }

    fn float_to_integer(&mut self, d: Pair, to: Type, a: Pair, from: Type) -> Result<()> {
        // These conversions saturate with or without the modifier.
        self.modifiers.take("sat");
        let double = self.as_double(a, from);
        let whole = self.rounded(double).ok_or("a rounding such as `.rzi` is required")?;
        let max = self.constant(u64::MAX >> (64 - to.bits + u32::from(to.is_signed())));
        let nan = if from.bits == 64 || to.bits == 64 { self.constant(1 << (to.bits - 1)) } else { ZERO };
        let integer = self.compute_wide(if to.is_signed() { F64ToS64 } else { F64ToU64 }, &[whole, max, nan]);
        self.extend(d, integer, to);
        Ok(())
    }

    /// Every float is exactly a double, so conversions need only start from that.
    fn as_double(&mut self, mut value: Pair, from: Type) -> Pair {
        if from.bits == 16 {
            let half = self.widen(value, from);
            value = self.compute(F16ToF32, &[half]);
        }
        if from.bits == 64 { value } else { self.compute_wide(F32ToF64, &[value]) }
    }

    fn rounded(&mut self, double: Pair) -> Option<Pair> {
        let direction =
            self.modifiers.take_with(|name| DIRECTIONS.iter().position(|known| *known == name))?;
        let direction = self.constant(direction as u64);
        Some(self.compute_wide(RoundF64, &[double, direction]))
    }

    fn narrow_double(&mut self, d: Pair, to: Type, double: Pair) {
        if to.bits == 64 {
            return self.planewise(Move, d, &[double]);
        }
        self.alu(if to.bits == 32 { F64ToF32 } else { F64ToF16 }, [d[0], NONE], &[double]);
        self.clear_high(d);
    }

    fn clear_high(&mut self, d: Pair) {
        self.planewise(Move, [NONE, d[1]], &[ZERO]);
    }
}
