//! Moves to local memory the array variables that `memory::local` has indexed.
//!
//! Every other read of one of their registers gets a load before it, and every write a store after it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::optimize::loops;
use super::{Class, Effect, Instruction, Operand, Recording, Register, Word};

/// The bytes that each register of an array takes in memory.
pub(crate) fn slot_bytes(mut classes: impl Iterator<Item = Class>) -> usize {
    if classes.any(|class| class == Class::Bits64) { 8 } else { 4 }
}

/// The registers of the array that this instruction indexes.
fn indexed_array(instruction: &Instruction) -> Option<Vec<Register>> {
    match instruction.inputs.last()? {
        Operand::Vector(array) if instruction.opcode.starts_with("ld.local") => {
            Some(array.iter().filter_map(|word| word.as_register()).collect())
        }
        _ => instruction.opcode.starts_with("st.local").then(|| instruction.outputs.to_vec()),
    }
}

fn registers_read(instruction: &mut Instruction) -> Vec<Register> {
    instruction.reads().filter_map(|word| word.as_register()).collect()
}

/// The offset of each register in the frame, and the frame's size. Arrays that never live together share bytes, since an
/// operator is inlined once for each item.
fn lay_out(body: &mut [Instruction]) -> (FxHashMap<Register, usize>, usize) {
    let mut arrays: Vec<(Vec<Register>, Range<usize>)> = Vec::new();
    let mut array_of = FxHashMap::default();
    for array in body.iter().filter_map(indexed_array) {
        if !array_of.contains_key(&array[0]) {
            array_of.extend(array.iter().map(|&register| (register, arrays.len())));
            arrays.push((array, 0..0));
        }
    }
    if arrays.is_empty() {
        return Default::default();
    }
    for (position, instruction) in body.iter_mut().enumerate() {
        for register in registers_read(instruction).iter().chain(&instruction.outputs) {
            if let Some((_, life)) = array_of.get(register).map(|&array| &mut arrays[array]) {
                *life = if life.end == 0 { position } else { life.start }..position + 1;
            }
        }
    }
    let (loops, mut offsets, mut frame) = (loops(body), FxHashMap::default(), 0);
    let mut placed: Vec<(Range<usize>, usize)> = Vec::new();
    for (array, life) in arrays {
        // An array that is used in a later loop lives through all of that loop.
        let later = loops.iter().filter(|span| span.start > life.start && span.start < life.end);
        let life = life.start..later.fold(life.end, |end, span| end.max(span.end));
        let together = placed.iter().filter(|(other, _)| other.start < life.end && life.start < other.end);
        let start = together.map(|&(_, end)| end).max().unwrap_or(0);
        let slot = slot_bytes(array.iter().map(|register| register.class));
        let end = (start + slot * array.len()).next_multiple_of(8);
        offsets.extend(array.into_iter().zip((start..).step_by(slot)));
        placed.push((life, end));
        frame = frame.max(end);
    }
    (offsets, frame)
}

pub(super) fn spill(recording: &mut Recording) {
    let (offsets, frame_bytes) = lay_out(&mut recording.body);
    if offsets.is_empty() {
        return;
    }
    recording.local_bytes = frame_bytes;
    for mut instruction in std::mem::take(&mut recording.body) {
        let (site, guard) = (instruction.site, instruction.guard);
        let access = |verb: &str, register: Register, effect| {
            let opcode = format!("{verb}.local.{}", register.class.suffix()).into();
            let inputs = vec![Operand::Local(*offsets.get(&register)?)];
            Some(Instruction { opcode, effect, guard: None, outputs: Default::default(), inputs, site })
        };
        if let Some(array) = indexed_array(&instruction) {
            if instruction.effect == Effect::Load {
                instruction.inputs.pop();
            } else {
                instruction.outputs.clear();
            }
            if let Operand::Address(_, offset) = &mut instruction.inputs[0] {
                *offset += offsets[&array[0]] as i32;
            }
        }
        for register in registers_read(&mut instruction) {
            recording.body.extend(access("ld", register, Effect::Load).map(|load| load.output(register)));
        }
        let store = |&register: &Register| {
            Some(Instruction {
                guard,
                ..access("st", register, Effect::Visible)?.input(Word::from(register))
            })
        };
        let stores: Vec<_> = instruction.outputs.iter().filter_map(store).collect();
        recording.body.push(instruction);
        recording.body.extend(stores);
    }
}
