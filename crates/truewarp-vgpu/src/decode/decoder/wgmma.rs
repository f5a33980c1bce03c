//! Notes what each operation does with the registers of a `wgmma`, so that the checks see one touched too soon.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use truewarp_ptx::{Instruction, Operand};

use crate::alu::Alu;
use crate::kernel::{Code, FIRST_CONSTANT, RegisterUse, Slot, Space};

#[derive(Default)]
pub(super) struct WgmmaRegisters {
    /// The number of each lane vector that a `wgmma` of this function may use.
    numbers: FxHashMap<Slot, u32>,
    /// Numbers run on through all of a kernel's functions.
    next_number: u32,
}

impl WgmmaRegisters {
    /// Numbers the registers of a function's products, and those that moves join to them. The assembler gives
    /// both ends of such a move one register.
    pub fn number(&mut self, instructions: &[Instruction<'_>]) {
        let mut pending = Vec::new();
        for operand in instructions.iter().filter(|it| it.opcode == "wgmma").flat_map(|it| &it.operands) {
            let Operand::Vector(parts) = operand else { continue };
            for part in parts {
                if let Operand::Register(register) = *part {
                    pending.push(register);
                }
            }
        }
        if pending.is_empty() {
            return;
        }
        let mut joined = FxHashMap::<usize, Vec<usize>>::default();
        for instruction in instructions.iter().filter(|it| it.opcode == "mov") {
            if let [Operand::Register(to), Operand::Register(from)] = instruction.operands[..] {
                joined.entry(to).or_default().push(from);
                joined.entry(from).or_default().push(to);
            }
        }
        while let Some(register) = pending.pop() {
            self.numbers.entry(2 * register as Slot).or_insert_with(|| {
                self.next_number += 1;
                self.next_number - 1
            });
            pending.extend(joined.remove(&register).unwrap_or_default());
        }
    }

    pub fn end_function(&mut self) {
        self.numbers.clear();
    }

    pub fn product(&self, sums: &[Slot], factors: &[Slot]) -> RegisterUse {
        RegisterUse::Product { sums: self.numbers_of(sums), factors: self.numbers_of(factors) }
    }

    /// What any other operation does with them, if that matters.
    pub fn use_by(&self, code: Code, outputs: &[Slot], inputs: &[Slot]) -> Option<RegisterUse> {
        if self.numbers.is_empty() {
            return None;
        }
        let (reads, writes): (SmallVec<_>, SmallVec<_>) = (self.numbers_of(inputs), self.numbers_of(outputs));
        Some(match (code, &reads[..], &writes[..]) {
            (Code::Warpgroup(_), ..) | (_, [], []) => return None,
            // The assembler waits before it spills.
            (Code::Store(transfer), ..) if transfer.space == Space::Local => return None,
            (Code::Alu(Alu::Move), &[from], &[to]) => RegisterUse::Move { to, from: Some(from) },
            (Code::Alu(Alu::Move), [], &[to]) if inputs[0] >= FIRST_CONSTANT => {
                RegisterUse::Move { to, from: None }
            }
            _ => RegisterUse::Other { reads, writes },
        })
    }

    fn numbers_of<C: FromIterator<u32>>(&self, lane_vectors: &[Slot]) -> C {
        lane_vectors.iter().filter_map(|lane_vector| self.numbers.get(lane_vector).copied()).collect()
    }
}
