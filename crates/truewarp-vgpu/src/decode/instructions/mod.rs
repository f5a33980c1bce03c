//! Dispatches each instruction to the module of its family.
//!
//! A family is a set of plain functions. One that needs a single part of the [`Decoder`] takes only that part.

mod arithmetic;
mod asynchronous;
mod atomic;
mod bulk;
mod calls;
mod cluster;
mod control;
mod legacy;
mod matrix;
mod memory;
mod moves;
mod probes;
mod textures;

use truewarp_ptx::{Instruction, Operand};

use super::decoder::types::PREDICATE;
use super::decoder::{Decoder, Result};
use crate::alu::Alu;

/// The part of the hardware that an instruction needs, if the virtual GPU lacks it.
fn missing_feature(instruction: &Instruction<'_>) -> Option<&'static str> {
    let has = |modifier| instruction.has(modifier);
    Some(match instruction.opcode {
        "tcgen05" => "Blackwell's tensor cores",
        "mma" | "wgmma" if has("sp") || has("sp::ordered_metadata") => "sparse matrices",
        "txq" | "suq" | "istypep" | "sured" => "queries and reductions on textures and surfaces",
        "clusterlaunchcontrol" => "Blackwell's ways to cancel a cluster",
        "multimem" => "several GPUs",
        _ => return None,
    })
}

pub(super) fn decode(mut decoder: Decoder<'_>, instruction: &Instruction<'_>) -> Result<()> {
    if let Some(feature) = missing_feature(instruction) {
        return Err(format!("{feature} are not supported"));
    }
    decoder.kernel.features.ranks |= decoder.modifiers.reaches_cluster() || instruction.has("cluster");
    let target = decoder.placer.program.target_of(decoder.scope.id);
    legacy::imply_modifiers(&mut decoder.modifiers, instruction, target)?;
    decoder.emitter.begin_instruction(decoder.index);
    apply_guard(&mut decoder, instruction)?;
    dispatch(&mut decoder, instruction)?;
    decoder.modifiers.finish()
}

fn apply_guard(decoder: &mut Decoder<'_>, instruction: &Instruction<'_>) -> Result<()> {
    let (register, negated) = match &instruction.guard {
        None => return Ok(()),
        Some(Operand::Not(register)) => (&**register, true),
        Some(register) => (register, false),
    };
    let mut guard = decoder.registers.get(register, PREDICATE)?;
    // The first of two results might overwrite the guard of the second.
    if matches!(instruction.operands.first(), Some(Operand::Pair(_))) {
        guard = decoder.emitter.compute(Alu::Move, &[guard]);
    }
    decoder.emitter.set_guard(guard[0], negated);
    Ok(())
}

fn dispatch(decoder: &mut Decoder<'_>, instruction: &Instruction<'_>) -> Result<()> {
    let (opcode, mut operands) = (instruction.opcode, instruction.operands.as_slice());
    if decoder.modifiers.take("L2::cache_hint") {
        operands = operands.split_last().ok_or("expected a cache policy")?.1;
    }
    match opcode {
        "mov" if decoder.modifiers.take("b128") => moves::mov_b128(decoder, operands),
        "mov" => moves::mov(decoder, operands),
        "add" if let Some(narrowing) = decoder.frame.narrowing(instruction) => {
            memory::frame_address(decoder, narrowing, operands)
        }
        "cvta" => memory::convert_address(decoder, operands),
        "isspacep" => memory::test_space(decoder, operands),
        "ld" | "ldu" => memory::load(decoder, operands),
        "st" | "red" if decoder.modifiers.take("async") => {
            cluster::remote_store(decoder, opcode == "red", operands)
        }
        "mapa" | "getctarank" => cluster::rank_in_address(decoder, opcode == "mapa", operands),
        "barrier" if decoder.modifiers.take("cluster") => cluster::barrier(decoder, operands),
        "st" if decoder.modifiers.take("bulk") => bulk::clear(decoder, operands),
        "st" => memory::store(decoder, operands),
        "atom" | "red" => atomic::decode(decoder, opcode == "atom", operands),
        "fence" | "membar" => memory::fence(decoder, operands),
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" => {
            memory::cache_control(decoder, opcode, operands)
        }
        "bar" | "barrier" => control::barrier(decoder, opcode == "bar", operands),
        "mbarrier" => asynchronous::mbarrier(decoder, operands),
        "cp" => asynchronous::copy(decoder, operands),
        "shfl" | "vote" | "match" | "redux" | "elect" => control::collective(decoder, opcode, operands),
        "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" => matrix::decode(decoder, opcode, operands),
        "wgmma" => matrix::warpgroup::decode(decoder, operands),
        "tensormap" => bulk::tensor_map(decoder, operands),
        "tex" | "tld4" => textures::texture(decoder, opcode == "tld4", operands),
        "suld" | "sust" => textures::surface(decoder, opcode == "sust", operands),
        "call" => calls::call(decoder, operands),
        "alloca" | "stacksave" | "stackrestore" => calls::stack(decoder, opcode, operands),
        "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep" | "activemask" | "griddepcontrol"
        | "setmaxnreg" | "pmevent" => control::decode(decoder, opcode, operands),
        _ => arithmetic::decode(decoder, opcode, operands),
    }
}
