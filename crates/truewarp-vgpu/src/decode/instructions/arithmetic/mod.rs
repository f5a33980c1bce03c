//! Instructions that only compute: arithmetic, logic, comparisons and conversions.
//!
//! A common form is one operation. A rare one is built from several, which also gives it their rules
//! for undefined bits. Results go to temporaries until every input has been read.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod video;

use truewarp_ptx::Operand;

use crate::alu::Alu;
use crate::decode::decoder::types::{Numeric, Type};
use crate::decode::decoder::{Decoder, Result, ZERO};

pub(super) fn decode(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    match opcode {
        "cvt" => convert::decode(decoder, operands),
        "setp" => compare::set_predicate(decoder, operands),
        "set" => compare::set(decoder, operands),
        "testp" => compare::classify(decoder, operands),
        "selp" => compare::select(decoder, operands),
        "slct" => compare::select_by_sign(decoder, operands),
        "lop3" => bits::truth_table(decoder, operands),
        "and" | "or" | "xor" | "not" | "cnot" => bits::logic(decoder, opcode, operands),
        "shl" | "shr" | "shf" | "bfe" | "bfi" | "prmt" | "popc" | "clz" | "brev" | "bfind" | "bmsk"
        | "szext" | "fns" => bits::bit_field(decoder, opcode, operands),
        "dp4a" | "dp2a" => integer::dot_product(decoder, opcode, operands),
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rem" | "neg" | "abs" | "min" | "max" | "addc"
        | "subc" | "madc" | "mul24" | "mad24" | "sad" | "sqrt" | "rcp" | "rsqrt" | "sin" | "cos" | "lg2"
        | "ex2" | "tanh" | "copysign" => match decoder.modifiers.take_any(&["u16x2", "s16x2"]) {
            Some(of) => integer::paired(decoder, opcode, of == "s16x2", operands),
            None => match decoder.modifiers.take_numeric()? {
                Numeric::Integer(of) => integer::decode(decoder, opcode, of, operands),
                Numeric::Real(of) => float::decode(decoder, opcode, of, operands),
            },
        },
        _ if let Some((stem, elements)) = video::split(opcode) => {
            video::decode(decoder, stem, elements, operands)
        }
        _ => Err("this instruction is not supported".into()),
    }
}

/// The common case: one operation whose operands have these types, the result's first.
fn single_op(decoder: &mut Decoder<'_>, alu: Alu, operands: &[Operand<'_>], types: &[Type]) -> Result<()> {
    if operands.len() != types.len() {
        return Err(format!("expected {} operands, found {}", types.len(), operands.len()));
    }
    let mut inputs = [ZERO; 4];
    for (input, (operand, &of)) in inputs.iter_mut().zip(operands.iter().zip(types).skip(1)) {
        *input = decoder.widened(operand, of)?;
    }
    decoder.emitter.alu(alu, decoder.output(&operands[0], types[0])?, &inputs);
    Ok(())
}
