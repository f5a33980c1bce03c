//! The instructions of tensor cores. All but the multiplication itself become shuffles, loads and stores.

mod fragments;
mod moves;
mod multiply;
pub(super) mod warpgroup;

use truewarp_ptx::Operand;

use crate::decode::decoder::{Decoder, Result};
use crate::kernel::{Code, Collective};

pub(super) fn decode(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["sync"])?;
    decoder.modifiers.take("aligned");
    decoder.emitter.guard_to_branch();
    let action =
        if opcode == "wmma" { decoder.modifiers.require(&["load", "store", "mma"])? } else { opcode };
    // Which lane touches which byte is the card's affair, so no lane's own access can race with these.
    let touches_memory = !matches!(action, "mma" | "movmatrix");
    decoder.emitter.converge(if touches_memory { Collective::Barrier } else { Collective::Ballot });
    decoder.emitter.emit(Code::WholeWarp, &[], &[]);
    match action {
        "mma" => multiply::decode(decoder, opcode == "wmma", operands),
        "movmatrix" => moves::move_matrix(decoder, operands),
        "ldmatrix" | "stmatrix" => moves::move_rows(decoder, action == "stmatrix", operands),
        _ => moves::move_fragment(decoder, action == "store", operands),
    }?;
    if touches_memory {
        decoder.emitter.converge(Collective::Barrier);
    }
    Ok(())
}
