//! Decides where a function's variables and parameters live.
//!
//! A `.param` of a call is a row of lane vectors, unless its address is taken, which moves it to the stack.

use truewarp_ptx::{Body, Operand, StateSpace};

use super::frame::StackFrame;
use super::registers::RegisterMap;
use super::scope::{FunctionScope, VariableId};
use super::{Emitter, Result};

/// Gives lane vectors to all that outlives an instruction.
pub(crate) fn allocate<'a>(
    scope: FunctionScope<'a>,
    body: &'a Body<'_>,
    emitter: &mut Emitter,
) -> Result<(RegisterMap<'a>, StackFrame<'a>)> {
    let mut registers = RegisterMap::new(scope.function, body, emitter)?;
    let mut frame = StackFrame::new(scope, body);
    if !scope.is_entry() {
        for instruction in body.instructions.iter().filter(|it| matches!(it.opcode, "mov" | "cvta")) {
            if let [_, operand @ Operand::Parameter(index)] = &instruction.operands[..]
                && registers.width(operand) == 0
            {
                let id = VariableId::Parameter(*index);
                frame.add(id, registers.remove_param(id), emitter)?;
            }
        }
    }
    for (id, variable) in (0..).map(VariableId::Variable).zip(&body.variables) {
        match variable.space {
            _ if variable.initializer.is_some() => {
                return Err(format!("`{}` is initialised inside a function", variable.name));
            }
            StateSpace::Local => frame.add(id, None, emitter)?,
            StateSpace::Parameter => registers.add_param(id, variable, emitter)?,
            _ => {}
        }
    }
    frame.finish(body, emitter);
    Ok((registers, frame))
}
