//! Branches, barriers and warp collectives.

use truewarp_ptx::Operand;

use super::modifiers::{B32, PREDICATE};
use super::{Decoder, Result, ZERO, exactly, unsupported};
use crate::alu::Alu;
use crate::kernel::{Barrier, Code, Collective, NONE, Shuffle, Special, Tally};

impl<'a> Decoder<'_, 'a> {
    pub(super) fn control(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Result<()> {
        if matches!(opcode, "bra" | "ret") {
            self.modifiers.take("uni");
        }
        match (opcode, operands) {
            ("bra", &[Operand::Label(target)]) => self.emit(Code::Branch(target as u32), &[], &[]),
            ("bra", _) => return Err("expected a label that is defined".into()),
            ("ret" | "exit", []) => self.emit(Code::Exit, &[], &[]),
            ("trap", []) => self.emit(Code::Trap, &[], &[]),
            ("nanosleep", [time]) => {
                self.modifiers.require(&["u32"])?;
                self.input(time, B32)?;
                self.emit(Code::Sleep, &[], &[]);
            }
            ("activemask", [d]) => {
                self.modifiers.require(&["b32"])?;
                self.emit(Code::Special(Special::ActiveMask), &self.output(d, B32)?, &[]);
            }
            // A kernel starts only once its predecessors have ended, so there is nothing to wait for.
            ("griddepcontrol", []) => _ = self.modifiers.require(&["wait", "launch_dependents"])?,
            _ => return unsupported(),
        }
        Ok(())
    }

    pub(super) fn barrier(&mut self, always_aligned: bool, operands: &[Operand<'a>]) -> Result<()> {
        if self.modifiers.take("warp") {
            return self.collective("bar", operands);
        }
        self.modifiers.take("cta");
        let aligned = self.modifiers.take("aligned") || always_aligned;
        let (tally, d, number, vote) = match (self.modifiers.require(&["sync", "red"])?, operands) {
            ("sync", [number]) => (None, ZERO, number, ZERO),
            ("red", [d, number, vote]) => {
                let tally = match self.modifiers.require(&["or", "and", "popc"])? {
                    "or" => Tally::Any,
                    "and" => Tally::All,
                    _ => Tally::Count,
                };
                let (name, of) = if tally == Tally::Count { ("u32", B32) } else { ("pred", PREDICATE) };
                self.modifiers.require(&[name])?;
                (Some(tally), self.output(d, of)?, number, self.input(vote, PREDICATE)?)
            }
            _ => return Err("only barriers for the whole block are supported".into()),
        };
        let number = self.input(number, B32)?;
        self.emit(Code::Barrier(Barrier { aligned, tally }), &d, [number, vote].as_flattened());
        Ok(())
    }

    pub(super) fn collective(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Result<()> {
        self.modifiers.require(&["sync"])?;
        let Some((members, operands)) = operands.split_last() else { return unsupported() };
        let mut inputs = [self.input(members, B32)?, ZERO, ZERO, ZERO];
        let mut outputs = ZERO;
        let collective = match (opcode, operands) {
            ("bar", []) => Collective::Barrier,
            ("shfl", _) => {
                let [d, value, lane, limits] = exactly(operands)?;
                self.modifiers.require(&["b32"])?;
                for (input, operand) in inputs[1..].iter_mut().zip([value, lane, limits]) {
                    *input = self.input(operand, B32)?;
                }
                outputs = match d {
                    Operand::Pair(pair) => {
                        [self.output(&pair[0], B32)?[0], self.output(&pair[1], PREDICATE)?[0]]
                    }
                    _ => [self.output(d, B32)?[0], NONE],
                };
                Collective::Shuffle(match self.modifiers.require(&["up", "down", "bfly", "idx"])? {
                    "up" => Shuffle::Up,
                    "down" => Shuffle::Down,
                    "bfly" => Shuffle::Butterfly,
                    _ => Shuffle::Index,
                })
            }
            (_, [d, value]) => {
                let of = self.modifiers.take_type()?;
                let (collective, input, output) = match (opcode, of.bits) {
                    _ if of.is_float() => return unsupported(),
                    ("vote", 32) if self.modifiers.take("ballot") => (Collective::Ballot, PREDICATE, B32),
                    ("vote", 1) => match self.modifiers.require(&["any", "all", "uni"])? {
                        "any" => (Collective::Any, of, of),
                        "all" => (Collective::All, of, of),
                        _ => (Collective::Uniform, of, of),
                    },
                    ("match", 32 | 64) if self.modifiers.take("any") => (Collective::MatchAny, of, B32),
                    ("redux", 32) => (Collective::Reduce(self.reduction(of.is_signed())?), of, of),
                    _ => return unsupported(),
                };
                (inputs[1], outputs) = (self.input(value, input)?, self.output(d, output)?);
                collective
            }
            _ => return unsupported(),
        };
        self.emit(Code::Collective(collective), &outputs, inputs.as_flattened());
        Ok(())
    }

    fn reduction(&mut self, signed: bool) -> Result<Alu> {
        Ok(match (self.modifiers.require(&["add", "min", "max", "and", "or", "xor"])?, signed) {
            ("add", _) => Alu::Add32,
            ("min", false) => Alu::MinU32,
            ("min", true) => Alu::MinS32,
            ("max", false) => Alu::MaxU32,
            ("max", true) => Alu::MaxS32,
            ("and", _) => Alu::And,
            ("or", _) => Alu::Or,
            _ => Alu::Xor,
        })
    }
}
