//! Finds the lane vectors behind an operand.

use truewarp_ptx::Operand;

use super::types::{PREDICATE, Type};
use super::{Decoder, Pair, Result, ZERO, special};
use crate::alu::Alu;
use crate::kernel::NONE;

/// The operands, if there are exactly `N`.
pub(crate) fn exactly<'o, 'a, const N: usize>(operands: &'o [Operand<'a>]) -> Result<&'o [Operand<'a>; N]> {
    operands.try_into().map_err(|_| format!("expected {N} operands, found {}", operands.len()))
}

/// The elements of a vector of this length, or a scalar as its only element.
pub(crate) fn elements<'o, 'a>(operand: &'o Operand<'a>, count: usize) -> Result<&'o [Operand<'a>]> {
    let elements =
        if let Operand::Vector(elements) = operand { elements } else { std::slice::from_ref(operand) };
    if elements.len() == count { Ok(elements) } else { Err(format!("expected {count} elements")) }
}

impl Decoder<'_> {
    pub fn output(&self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        if *operand == Operand::Sink { Ok(ZERO) } else { self.registers.get(operand, of) }
    }

    /// The output of a load or conversion, which may be wider than its type.
    pub fn loose_output(&self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        self.output(operand, self.loosened(operand, of))
    }

    /// The input of a store or conversion, which may be wider than its type.
    pub fn loose_input(&mut self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        let [low, high] = self.input(operand, self.loosened(operand, of))?;
        Ok([low, of.by_width(NONE, high)])
    }

    fn loosened(&self, operand: &Operand<'_>, of: Type) -> Type {
        Type { bits: self.registers.width(operand).clamp(of.bits, 64), ..of }
    }

    pub fn input(&mut self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        let value = match *operand {
            Operand::Register(_) => return self.registers.get(operand, of),
            _ if self.registers.width(operand) != 0 => return self.registers.get(operand, of),
            Operand::Not(ref inner) if of == PREDICATE => {
                let inputs = [self.input(inner, of)?, self.emitter.constant(u32::MAX.into())];
                return Ok(self.emitter.compute(Alu::Xor, &inputs));
            }
            Operand::Integer(value) if of == PREDICATE => u64::from(value != 0).wrapping_neg(),
            Operand::Integer(value) if !of.is_float() => value as u64,
            Operand::Single(bits) if of.bits == 32 => bits.into(),
            Operand::Single(bits) if of.bits == 64 && of.is_float() => {
                f64::from(f32::from_bits(bits)).to_bits()
            }
            Operand::Double(bits) if of.bits == 64 => bits,
            Operand::Double(bits) if of.bits == 32 && of.is_float() => {
                (f64::from_bits(bits) as f32).to_bits().into()
            }
            Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => {
                return Err("a literal does not suit the instruction's type".into());
            }
            Operand::Symbol("WARP_SZ") => 32,
            Operand::Symbol(name) if name.starts_with('%') => {
                return special::read(self.emitter, &mut self.kernel.shared, name, None);
            }
            Operand::Component(ref base, axis) if let Operand::Symbol(name) = **base => {
                return special::read(self.emitter, &mut self.kernel.shared, name, Some(axis));
            }
            _ => return self.address_value(operand, of),
        };
        Ok(self.emitter.constant(of.by_width(value & 0xffff_ffff, value)))
    }

    /// An input extended to at least 32 bits.
    pub fn widened(&mut self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        let value = self.input(operand, of)?;
        Ok(self.emitter.widen(value, of))
    }

    /// The `N` operands that follow the result.
    pub fn sources<const N: usize>(&mut self, operands: &[Operand<'_>], of: Type) -> Result<[Pair; N]> {
        if operands.len() != N + 1 {
            return Err(format!("expected {} operands, found {}", N + 1, operands.len()));
        }
        let mut inputs = [ZERO; N];
        for (input, operand) in inputs.iter_mut().zip(&operands[1..]) {
            *input = self.input(operand, of)?;
        }
        Ok(inputs)
    }

    pub fn assign(&mut self, d: &Operand<'_>, of: Type, value: Pair) -> Result<()> {
        self.emitter.copy(&self.output(d, of)?, &value);
        Ok(())
    }
}
