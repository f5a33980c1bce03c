//! Finds the planes behind an operand.
//!
//! A value narrower than 32 bits has junk above it, so whoever needs those bits extends it first.

use truewarp_ptx::{Linkage, Operand, StateSpace, Variable};

use super::modifiers::{B32, B64, PREDICATE, Type};
use super::{Decoder, Pair, Result, ZERO};
use crate::alu::Alu;
use crate::kernel::{Code, NONE, SharedArray, Slot, Special};
use crate::link::Symbol;
use crate::memory::layout;

fn special(name: &str, axis: Option<&str>) -> Option<Special> {
    if let Some(axis) = axis {
        let axis = ["x", "y", "z"].iter().position(|known| *known == axis)? as u8;
        return match name {
            "%tid" => Some(Special::Thread(axis)),
            "%ntid" => Some(Special::BlockSize(axis)),
            "%ctaid" => Some(Special::Block(axis)),
            "%nctaid" => Some(Special::GridSize(axis)),
            _ => None,
        };
    }
    let mask = |below, equal, above| Special::LaneMask { below, equal, above };
    Some(match name {
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%lanemask_lt" => mask(true, false, false),
        "%lanemask_le" => mask(true, true, false),
        "%lanemask_eq" => mask(false, true, false),
        "%lanemask_ge" => mask(false, true, true),
        "%lanemask_gt" => mask(false, false, true),
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        _ => return None,
    })
}

impl<'a> Decoder<'_, 'a> {
    /// The width of a register, or 0 for any other operand.
    pub(super) fn width(&self, operand: &Operand<'a>) -> u32 {
        if let Operand::Register(index) = operand { self.body.registers[*index].bits } else { 0 }
    }

    /// A register of exactly this width.
    pub(super) fn register(&self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        match *operand {
            Operand::Register(index)
                if self.width(operand) == of.bits && self.body.registers[index].vector == 1 =>
            {
                Ok([2 * index as Slot, of.by_width(NONE, 2 * index as Slot + 1)])
            }
            Operand::Symbol(name) => Err(format!("`{name}` is not a declared register")),
            _ if of == PREDICATE => Err("expected a predicate register".into()),
            _ => Err(format!("expected a {}-bit register", of.bits)),
        }
    }

    pub(super) fn output(&self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        if *operand == Operand::Sink { Ok(ZERO) } else { self.register(operand, of) }
    }

    /// The output of a load or conversion, which may be wider than its type.
    pub(super) fn loose_output(&self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        self.output(operand, Type { bits: self.width(operand).clamp(of.bits, 64), ..of })
    }

    /// The input of a store or conversion, which may be wider than its type.
    pub(super) fn loose_input(&mut self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        let [low, high] = self.input(operand, Type { bits: self.width(operand).clamp(of.bits, 64), ..of })?;
        Ok([low, of.by_width(NONE, high)])
    }

    pub(super) fn input(&mut self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        let value = match *operand {
            Operand::Register(_) => return self.register(operand, of),
            Operand::Not(ref inner) if of == PREDICATE => {
                let inputs = [self.input(inner, of)?, self.constant(u32::MAX.into())];
                return Ok(self.compute(Alu::Xor, &inputs));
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
            Operand::Symbol(name) if name.starts_with('%') => return self.special(name, None),
            Operand::Component(ref base, axis) if let Operand::Symbol(name) = **base => {
                return self.special(name, Some(axis));
            }
            Operand::Offset(ref base, offset) => self.address_of(base)?.wrapping_add_signed(offset),
            _ => self.address_of(operand)?,
        };
        Ok(self.constant(of.by_width(value & 0xffff_ffff, value)))
    }

    /// An input extended to at least 32 bits.
    pub(super) fn widened(&mut self, operand: &Operand<'a>, of: Type) -> Result<Pair> {
        let value = self.input(operand, of)?;
        Ok(self.widen(value, of))
    }

    pub(super) fn widen(&mut self, value: Pair, of: Type) -> Pair {
        if of.bits >= 32 {
            return value;
        }
        let output = [self.temporary(), NONE];
        self.extend(output, value, of);
        output
    }

    /// Writes a value to all of `output`, extended as its type says.
    pub(super) fn extend(&mut self, output: Pair, value: Pair, of: Type) {
        let low = [output[0], NONE];
        match (of.bits, of.is_signed()) {
            (64, _) => return self.planewise(Alu::Move, output, &[value]),
            (32, _) if output[0] == value[0] => {}
            (32, _) => self.planewise(Alu::Move, low, &[value]),
            (bits, true) => {
                let length = self.constant(bits.into());
                self.alu(Alu::ExtractS32, low, &[value, ZERO, length]);
            }
            (bits, false) => {
                let mask = self.constant((1 << bits) - 1);
                self.alu(Alu::And, low, &[value, mask]);
            }
        }
        if output[1] != NONE {
            let (sign, shift) = (if of.is_signed() { low } else { ZERO }, self.constant(31));
            self.alu(Alu::ShrS32, [output[1], NONE], &[sign, shift]);
        }
    }

    fn special(&mut self, name: &str, axis: Option<&str>) -> Result<Pair> {
        let special =
            special(name, axis).ok_or_else(|| format!("`{name}` is not declared or not supported"))?;
        let output = [self.temporary(), NONE];
        self.emit(Code::Special(special), &output, &[]);
        Ok(output)
    }

    /// The base and offset of `[base+offset]`.
    pub(super) fn address(&mut self, operand: &Operand<'a>) -> Result<(Pair, i32)> {
        let (base, offset) = match operand {
            Operand::Address(parts) if let [Operand::Offset(base, offset)] = &parts[..] => (&**base, *offset),
            Operand::Address(parts) if let [base] = &parts[..] => (base, 0),
            _ => return Err("expected an address in brackets".into()),
        };
        let base = self.input(base, if self.width(base) == 32 { B32 } else { B64 })?;
        Ok((base, offset.try_into().map_err(|_| "the offset does not fit in 32 bits")?))
    }

    fn address_of(&mut self, operand: &Operand<'a>) -> Result<u64> {
        let (program, body) = (self.placer.program, self.body);
        match *operand {
            Operand::Parameter(index) => Ok(self.parameter_offsets[index]),
            Operand::Variable(index) => self.shared_address(&body.variables[index]),
            Operand::Symbol(name) => match program.resolve(self.unit, name) {
                Some(Symbol::Function(id)) => Ok(program.function_address(id)),
                Some(Symbol::Variable(id)) if program.variable(id).space == StateSpace::Shared => {
                    self.shared_address(program.variable(id))
                }
                Some(Symbol::Variable(id)) => self.placer.address(id).map_err(|why| why.to_string()),
                None => Err(format!("`{name}` is not a declared variable")),
            },
            _ => Err("an operand has a form that is not supported here".into()),
        }
    }

    fn shared_address(&mut self, variable: &Variable<'a>) -> Result<u64> {
        let name = variable.name;
        let bytes = match (variable.space, variable.linkage, variable.bytes) {
            (StateSpace::Shared, Linkage::Extern, None) => None,
            (StateSpace::Shared, _, Some(bytes)) => Some(u32::try_from(bytes).unwrap_or(u32::MAX)),
            _ => return Err(format!("`{name}` is not a `.shared` variable, and no others are supported")),
        };
        let key = bytes.map(|_| (variable.position.line, variable.position.column, name));
        let index = *self.shared_indices.entry(key).or_insert_with(|| {
            self.shared.push(SharedArray { name: name.into(), bytes });
            self.shared.len() - 1
        });
        layout::shared_address(index).ok_or_else(|| "the kernel has too many shared arrays".into())
    }
}
