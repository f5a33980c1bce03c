//! A function's variables on the stack, and the prologue and epilogue that make and free them.

use rustc_hash::FxHashMap;
use truewarp_ptx::{Body, Instruction, Operand};

use super::registers::ParamSlots;
use super::scope::{FunctionScope, VariableId};
use super::{Emitter, Pair, Result};
use crate::address::layout::{LocalAddress, MAX_STACK_BYTES};
use crate::alu::Alu;
use crate::kernel::{Code, NONE, Slot, Space, Stack, Transfer};

pub(crate) struct StackFrame<'a> {
    scope: FunctionScope<'a>,
    /// What lives on the stack, in order. A parameter arrives in lane vectors, and is copied there.
    variables: Vec<(VariableId, Option<ParamSlots<'a>>)>,
    /// The lane vectors that hold their addresses.
    addresses: FxHashMap<VariableId, Pair>,
    local_bytes: u64,
    stack_bytes: u32,
    saved_top: Option<Slot>,
    depot: Option<Depot>,
}

impl<'a> StackFrame<'a> {
    pub(super) fn new(scope: FunctionScope<'a>, body: &Body<'_>) -> Self {
        Self {
            scope,
            variables: Vec::new(),
            addresses: FxHashMap::default(),
            local_bytes: 0,
            stack_bytes: 0,
            saved_top: None,
            depot: Depot::find(body),
        }
    }

    pub(super) fn add(
        &mut self,
        id: VariableId,
        param: Option<ParamSlots<'a>>,
        emitter: &mut Emitter,
    ) -> Result<()> {
        if self.addresses.contains_key(&id) {
            return Ok(());
        }
        let variable = self.scope.declaration(id);
        let room = variable.bytes.unwrap_or(u64::MAX).max(1);
        self.local_bytes = self.local_bytes.saturating_add(room);
        if self.local_bytes > MAX_STACK_BYTES.into() {
            return Err(format!("with `{}`, local memory exceeds {MAX_STACK_BYTES} bytes", variable.name));
        }
        self.stack_bytes = self.stack_bytes.saturating_add(room as u32 + variable.align.max(4));
        self.addresses.insert(id, emitter.wide_temporary());
        self.variables.push((id, param));
        Ok(())
    }

    /// A function that grows the stack needs a lane vector to restore it from.
    pub(super) fn finish(&mut self, body: &Body<'_>, emitter: &mut Emitter) {
        let grows = !self.variables.is_empty() || body.instructions.iter().any(|it| it.opcode == "alloca");
        self.saved_top = (grows && !self.scope.is_entry()).then(|| emitter.temporary());
    }

    pub fn local_bytes(&self) -> u64 {
        self.local_bytes
    }

    /// With the most padding that the variables' alignments can need.
    pub fn stack_bytes(&self) -> u32 {
        self.stack_bytes
    }

    /// The offsets at which the variables in the compiler's depot start, and the last one ends.
    pub fn into_parts(self) -> Vec<u32> {
        self.depot.map(|depot| depot.parts).unwrap_or_default()
    }

    /// The lane vectors that hold the address of a local variable.
    pub(super) fn address(&self, operand: &Operand<'_>) -> Option<Pair> {
        self.addresses.get(&VariableId::of(operand)?).copied()
    }

    /// If this takes the address of a variable in the depot, what it must add to the depot's.
    pub fn narrowing(&self, instruction: &Instruction<'_>) -> Option<u64> {
        let Depot { pointers, parts, .. } = self.depot.as_ref()?;
        let offset = offset_from(pointers, instruction)?;
        let part = parts.binary_search(&offset).ok().filter(|&part| part + 1 < parts.len())?;
        Some(LocalAddress::narrowing(part, offset))
    }

    pub fn prologue(&self, emitter: &mut Emitter) {
        if let Some(saved) = self.saved_top {
            emitter.emit(Code::Stack(Stack::Save), &[saved], &[]);
        }
        for &(id, param) in &self.variables {
            let (variable, address) = (self.scope.declaration(id), self.addresses[&id]);
            let (size, align) = (emitter.constant(variable.bytes.unwrap_or(0)), variable.align);
            let is_frame = self.depot.as_ref().is_some_and(|depot| depot.variable == id);
            emitter.emit(Code::Stack(Stack::Allocate { align, is_frame }), &address, &size);
            if let Some(param) = param {
                spill(emitter, param, address);
            }
        }
    }

    pub fn epilogue(&self, emitter: &mut Emitter) {
        if let Some(saved) = self.saved_top {
            emitter.emit(Code::Stack(Stack::Restore), &[], &[saved]);
        }
        emitter.emit(if self.scope.is_entry() { Code::Exit } else { Code::Return }, &[], &[]);
    }
}

fn spill(emitter: &mut Emitter, param: ParamSlots<'_>, address: Pair) {
    let unit = if param.bytes.is_multiple_of(4) { 4 } else { 1 };
    for offset in (0..param.bytes).step_by(unit) {
        let (word, shift) = ([param.first + offset / 4, NONE], emitter.constant(u64::from(offset % 4 * 8)));
        let value = if offset % 4 == 0 { word } else { emitter.compute(Alu::ShrU32, &[word, shift]) };
        let transfer = Transfer { offset: offset as i32, ..Transfer::plain(Space::Local, unit as u8) };
        emitter.emit(Code::Store(transfer), &[], &[address[0], address[1], value[0]]);
    }
}

/// LLVM merges a function's variables into one `__local_depot`, and takes the address of each with
/// `add.u64 _, %SP, offset`; its other sums are `add.s64`. So each such offset starts a variable.
struct Depot {
    variable: VariableId,
    /// The registers that point to it.
    pointers: Vec<usize>,
    parts: Vec<u32>,
}

impl Depot {
    fn find(body: &Body<'_>) -> Option<Self> {
        let index = body.variables.iter().position(|it| it.name.starts_with("__local_depot"))?;
        let bytes = body.variables[index].bytes?;
        let pointers = body.register_names.iter().filter(|(name, _)| matches!(*name, "%SP" | "%SPL"));
        let pointers: Vec<_> = pointers.map(|&(_, register)| register).collect();
        let starts = body.instructions.iter().filter_map(|it| offset_from(&pointers, it));
        let mut parts: Vec<_> =
            starts.filter(|&start| u64::from(start) < bytes).chain([bytes as u32]).collect();
        parts.sort_unstable();
        parts.dedup();
        Some(Self { variable: VariableId::Variable(index), pointers, parts })
    }
}

/// The constant that an `add.u64` adds to one of these registers.
fn offset_from(pointers: &[usize], instruction: &Instruction<'_>) -> Option<u32> {
    let ("add", ["u64"], [_, Operand::Register(base), Operand::Integer(offset)]) =
        (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..])
    else {
        return None;
    };
    u32::try_from(*offset).ok().filter(|_| pointers.contains(base))
}
