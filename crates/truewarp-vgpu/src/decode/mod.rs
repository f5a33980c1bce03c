//! Turns a parsed kernel into [`Op`]s. Every modifier must be understood, or the kernel is refused.

mod arithmetic;
mod control;
mod convert;
mod memory;
mod modifiers;
mod operands;
mod slots;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use truewarp_ptx::{Body, Function, Instruction, Operand, StateSpace};

use crate::alu::Alu;
use crate::kernel::{Code, Frame, Kernel, MAX_OPERATIONS, NONE, Op, SharedArray, Slot};
use crate::link::{Id, Placer, Program};
use crate::modules::Refusal;
use crate::report::Location;
use modifiers::Modifiers;

/// The error says why the kernel cannot run.
type Result<T> = std::result::Result<T, String>;
/// The low and high planes of a value.
type Pair = [Slot; 2];
const ZERO: Pair = [NONE; 2];
/// Until slots are assigned, constants are numbered from here.
const FIRST_CONSTANT: Slot = 1 << 31;
const MAX_PARAMETER_BYTES: u64 = 32_764;

struct Decoder<'m, 'a> {
    placer: Placer<'a>,
    unit: usize,
    body: &'m Body<'a>,
    ops: Vec<Op>,
    /// Register `r` has planes `2r` and `2r + 1`. Temporaries follow, up to here.
    planes: Slot,
    /// The flag that `add.cc` sets. It outlives an instruction, so it is not a temporary.
    carry: Slot,
    constants: FxHashMap<u32, Slot>,
    parameter_offsets: Vec<u64>,
    shared: Vec<SharedArray>,
    /// By position in the text; all dynamic arrays are one, under `None`.
    shared_indices: FxHashMap<Option<(u32, u32, &'a str)>, usize>,
    guard: (Slot, bool),
    modifiers: Modifiers<'a>,
}

pub(crate) fn decode(placer: Placer<'_>, entry: Id) -> std::result::Result<Kernel, Refusal> {
    let body = placer.program.function(entry).parse_body()?;
    decode_body(placer, entry, &body).map_err(Refusal::Unsupported)
}

fn decode_body<'a>(placer: Placer<'a>, entry: Id, body: &Body<'a>) -> Result<Kernel> {
    let (program, function) = (placer.program, placer.program.function(entry));
    let (parameter_offsets, parameter_bytes) = lay_out_parameters(function)?;
    let (required_block, max_threads) = block_limits(function)?;
    let carry = 2 * body.registers.len() as Slot;
    let first_temporary = carry + 1;
    let mut decoder = Decoder {
        placer,
        unit: entry.unit,
        body,
        ops: Vec::with_capacity(body.instructions.len() * 5 / 4),
        planes: first_temporary,
        carry,
        constants: FxHashMap::default(),
        parameter_offsets,
        shared: Vec::new(),
        shared_indices: FxHashMap::default(),
        guard: (NONE, false),
        modifiers: Modifiers::default(),
    };

    let mut frames = source_frames(program, entry, body);
    let ptx_file: Arc<str> = "<ptx>".into();
    let mut place_in_ptx = |position: truewarp_ptx::Position| {
        let location = Location {
            file: ptx_file.clone(),
            line: position.line,
            column: position.column,
            function: None,
            inlined: false,
        };
        frames.push(Frame { location, caller: None });
        frames.len() as u32 - 1
    };
    let (mut starts, mut frame_indices) = (Vec::new(), Vec::new());
    for instruction in &body.instructions {
        starts.push(decoder.ops.len() as u32);
        decoder.instruction(instruction).map_err(|why| {
            format!("line {}: `{}`: {why}", instruction.position.line, instruction.mnemonic())
        })?;
        let place =
            instruction.location.map_or_else(|| place_in_ptx(instruction.position), |index| index as u32);
        frame_indices.resize(decoder.ops.len(), place);
        if decoder.ops.len() >= MAX_OPERATIONS {
            return Err(format!("the kernel needs more than {MAX_OPERATIONS} operations"));
        }
    }
    starts.push(decoder.ops.len() as u32);
    decoder.guard = (NONE, false);
    decoder.emit(Code::Exit, &[], &[]);
    frame_indices.push(place_in_ptx(function.position));

    let Decoder { mut ops, planes, constants: constant_slots, shared, parameter_offsets, .. } = decoder;
    for op in &mut ops {
        if let Code::Branch(target) = &mut op.code {
            *target = starts[*target as usize];
        }
    }
    let (slots, unwritten_slots) = slots::assign(&mut ops, first_temporary, planes)?;
    let mut constants = vec![[0; 32]; constant_slots.len()];
    for (value, slot) in constant_slots {
        constants[(slot - FIRST_CONSTANT) as usize] = [value; 32];
    }
    let mut first_at = vec![None; frames.len()];
    let places =
        (0..).zip(&frame_indices).map(|(pc, &frame)| *first_at[frame as usize].get_or_insert(pc)).collect();
    Ok(Kernel {
        name: function.name.into(),
        parameters: parameter_offsets
            .iter()
            .zip(&function.parameters)
            .map(|(&at, it)| (at as usize, it.bytes.unwrap_or(0) as usize))
            .collect(),
        local_bytes: 0,
        constant_bytes: 0,
        signals_host: false,
        location: frames[0].location.clone(),
        blocks_communicate: ops.iter().any(memory::reaches_other_blocks),
        ops,
        slots,
        constants: constants.into(),
        unwritten_slots,
        parameter_bytes,
        shared,
        required_block,
        max_threads,
        places,
        frame_indices,
        frames,
    })
}

fn source_frames(program: &Program, id: Id, body: &Body<'_>) -> Vec<Frame> {
    let frame = |at: &truewarp_ptx::Location<'_>| {
        let name =
            at.function_name.map_or(Some(program.function(id).name), |it| program.debug_string(id.unit, it));
        let (file, function, inlined) =
            (program.file(id.unit, at.file), name.map(Arc::from), at.inlined_at.is_some());
        let location = Location { file, line: at.line, column: at.column, function, inlined };
        Frame { location, caller: at.inlined_at.map(|index| index as u32) }
    };
    body.locations.iter().map(frame).collect()
}

fn lay_out_parameters(function: &Function<'_>) -> Result<(Vec<u64>, usize)> {
    let (mut offsets, mut end) = (Vec::new(), 0u64);
    for parameter in &function.parameters {
        let (StateSpace::Parameter, Some(bytes)) = (parameter.space, parameter.bytes) else {
            return Err(format!("`{}` is not a `.param` of known size", parameter.name));
        };
        let offset = end.next_multiple_of(parameter.align.into());
        offsets.push(offset);
        end = offset.saturating_add(bytes);
        if end > MAX_PARAMETER_BYTES {
            return Err(format!("the parameters take more than {MAX_PARAMETER_BYTES} bytes"));
        }
    }
    Ok((offsets, end as usize))
}

fn block_limits(function: &Function<'_>) -> Result<(Option<[u32; 3]>, Option<u64>)> {
    let (mut required, mut most) = (None, None);
    for (name, numbers) in &function.directives {
        let shape = [0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(1));
        match *name {
            "reqntid" => required = Some(shape),
            "maxntid" => most = Some(shape.iter().fold(1u64, |all, &n| all.saturating_mul(n.into()))),
            "minnctapersm" | "maxnreg" => {}
            _ => return Err(format!("line {}: `.{name}` is not supported", function.position.line)),
        }
    }
    Ok((required, most))
}

impl<'a> Decoder<'_, 'a> {
    fn instruction(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        self.modifiers = Modifiers::of(instruction);
        self.set_guard(instruction)?;
        let (opcode, operands) = (instruction.opcode, instruction.operands.as_slice());
        match opcode {
            "mov" => self.mov(operands),
            "cvta" => self.convert_address(operands),
            "ld" => self.load(operands),
            "st" => self.store(operands),
            "atom" | "red" => self.atomic(opcode == "atom", operands),
            "fence" | "membar" => self.fence(operands),
            "bar" | "barrier" => self.barrier(opcode == "bar", operands),
            "shfl" | "vote" | "match" | "redux" => self.collective(opcode, operands),
            "bra" | "ret" | "exit" | "trap" | "nanosleep" | "activemask" | "griddepcontrol" => {
                self.control(opcode, operands)
            }
            _ => self.arithmetic(opcode, operands),
        }?;
        self.modifiers.finish()
    }

    fn set_guard(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        self.guard = (NONE, false);
        let (register, negated) = match &instruction.guard {
            None => return Ok(()),
            Some(Operand::Not(register)) => (&**register, true),
            Some(register) => (register, false),
        };
        let mut guard = self.register(register, modifiers::PREDICATE)?;
        // The first of two results might overwrite the guard of the second.
        if matches!(instruction.operands.first(), Some(Operand::Pair(_))) {
            guard = self.compute(Alu::Move, &[guard]);
        }
        self.guard = (guard[0], negated);
        Ok(())
    }

    fn emit(&mut self, code: Code, outputs: &[Slot], inputs: &[Slot]) {
        let (guard, guard_negated) = self.guard;
        let mut op = Op { code, guard, guard_negated, outputs: [NONE; 4], inputs: [NONE; 8] };
        op.outputs[..outputs.len()].copy_from_slice(outputs);
        op.inputs[..inputs.len()].copy_from_slice(inputs);
        self.ops.push(op);
    }

    fn alu(&mut self, alu: Alu, output: Pair, inputs: &[Pair]) {
        self.emit(Code::Alu(alu), &output, inputs.as_flattened());
    }

    /// Applies a 32-bit operation to each plane of the output by itself.
    fn planewise(&mut self, alu: Alu, output: Pair, inputs: &[Pair]) {
        for half in (0..2).filter(|&half| output[half] != NONE) {
            let halves = [0, 1, 2].map(|index| [inputs.get(index).map_or(NONE, |input| input[half]), NONE]);
            self.alu(alu, [output[half], NONE], &halves);
        }
    }

    /// Computes a temporary as wide as the operation's result.
    fn compute(&mut self, alu: Alu, inputs: &[Pair]) -> Pair {
        let output = [self.temporary(), if alu.is_wide() { self.temporary() } else { NONE }];
        self.alu(alu, output, inputs);
        output
    }

    fn temporary(&mut self) -> Slot {
        self.planes += 1;
        self.planes - 1
    }

    fn constant(&mut self, value: u64) -> Pair {
        [value as u32, (value >> 32) as u32].map(|word| {
            let next = FIRST_CONSTANT + self.constants.len() as Slot;
            if word == 0 { NONE } else { *self.constants.entry(word).or_insert(next) }
        })
    }
}

/// The operands, if there are exactly `N`.
fn exactly<'o, 'a, const N: usize>(operands: &'o [Operand<'a>]) -> Result<&'o [Operand<'a>; N]> {
    operands.try_into().map_err(|_| format!("expected {N} operands, found {}", operands.len()))
}

fn unsupported<T>() -> Result<T> {
    Err("this form is not supported".into())
}
