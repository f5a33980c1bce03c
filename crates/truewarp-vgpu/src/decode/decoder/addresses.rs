//! Resolves the operands that are addresses: names of variables, and `[base+offset]`.

use truewarp_ptx::{Operand, StateSpace};

use super::scope::VariableId;
use super::shared::SharedKey;
use super::types::{B32, B64, Type};
use super::{Decoder, Pair, Result};
use crate::address::layout::{CLUSTER_WINDOW, PARAMETERS, SHARED_WINDOW};
use crate::alu::Alu;
use crate::kernel::Space;
use crate::link::Symbol;

/// The base and offset of `[base+offset]`.
pub(crate) fn split_address<'o, 'a>(operand: &'o Operand<'a>) -> Result<(&'o Operand<'a>, i32)> {
    let (base, offset) = match operand {
        Operand::Address(parts) if let [Operand::Offset(base, offset)] = &parts[..] => (&**base, *offset),
        Operand::Address(parts) if let [base] = &parts[..] => (base, 0),
        _ => return Err("expected an address in brackets".into()),
    };
    Ok((base, offset.try_into().map_err(|_| "the offset does not fit in 32 bits")?))
}

impl Decoder<'_> {
    /// The lane vectors of a generic address, and an offset to add.
    pub fn address(&mut self, operand: &Operand<'_>, space: Space) -> Result<(Pair, i32)> {
        let (base, offset) = split_address(operand)?;
        let width = self.registers.width(base);
        let is_short = width == 32;
        let [low, high] = self.input(base, if is_short { B32 } else { B64 })?;
        let is_shared_name = width == 0 && self.fixed_address(base).is_ok_and(|address| address < 1 << 32);
        let window = match space {
            Space::Shared if self.modifiers.reaches_cluster() => CLUSTER_WINDOW,
            Space::Shared => SHARED_WINDOW,
            Space::Generic if is_shared_name => SHARED_WINDOW,
            Space::Parameter if is_short => PARAMETERS,
            Space::Local | Space::Constant if is_short => {
                return Err("32-bit addresses of local and constant memory are not supported".into());
            }
            _ => return Ok(([low, high], offset)),
        };
        Ok(([low, self.emitter.constant(window)[1]], offset))
    }

    /// An address with its offset added.
    pub fn whole_address(&mut self, operand: &Operand<'_>, space: Space) -> Result<Pair> {
        let (base, offset) = self.address(operand, space)?;
        let inputs = [base, self.emitter.constant(i64::from(offset) as u64)];
        Ok(match space {
            _ if offset == 0 => base,
            Space::Shared => [self.emitter.compute(Alu::Add32, &inputs)[0], base[1]],
            _ => self.emitter.compute(Alu::Add64, &inputs),
        })
    }

    /// The address of a variable or function, perhaps with an offset.
    pub(super) fn address_value(&mut self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        let (base, offset) =
            if let Operand::Offset(base, offset) = operand { (&**base, *offset) } else { (operand, 0) };
        let too_short = || Err("only shared and parameter addresses are supported in 32 bits".into());
        if let Some(address) = self.frame.address(base) {
            let inputs = [address, self.emitter.constant(offset as u64)];
            return match (of.bits, offset) {
                (64, 0) => Ok(address),
                (64, _) => Ok(self.emitter.compute(Alu::Add64, &inputs)),
                _ => too_short(),
            };
        }
        let address = self.fixed_address(base)?;
        if of.bits < 64 && address >= 1 << 32 && !matches!(base, Operand::Parameter(_)) {
            return too_short();
        }
        let (is_shared, address) = (address < 1 << 32, address.wrapping_add_signed(offset));
        let address = of.by_width(address & 0xffff_ffff, address);
        Ok(match is_shared {
            true => self.kernel.shared.in_own_block(self.emitter, address),
            false => self.emitter.constant(address),
        })
    }

    /// The address of a variable or function that does not move.
    fn fixed_address(&mut self, operand: &Operand<'_>) -> Result<u64> {
        let (program, scope, kernel) = (self.placer.program, self.scope, &mut *self.kernel);
        match *operand {
            Operand::Parameter(index) if scope.is_entry() => {
                Ok(PARAMETERS + kernel.parameters.offset(index) as u64)
            }
            Operand::Variable(index)
                if let variable = scope.declaration(VariableId::Variable(index))
                    && variable.space == StateSpace::Shared =>
            {
                kernel.shared.variable(SharedKey::OfFunction(scope.id, index), variable)
            }
            Operand::Symbol(name) => match program.resolve(scope.id.unit, name) {
                None => Err(format!("`{name}` is not a declared variable")),
                Some(Symbol::Function(id)) => Ok(program.function_address(id)),
                Some(Symbol::Variable(id)) => match program.variable(id).space {
                    StateSpace::Shared => {
                        kernel.shared.variable(SharedKey::OfModule(id), program.variable(id))
                    }
                    space => {
                        kernel.constant_variables.extend((space == StateSpace::Constant).then_some(id));
                        self.placer.address(id).map_err(|why| why.to_string())
                    }
                },
            },
            _ => Err("an operand has a form that is not supported here".into()),
        }
    }
}
