//! Applies an arithmetic operation to a whole warp.

use crate::alu::{Alu, Apply, Float, Value, lane_by_lane, on_lane_vectors};
use crate::exec::state::registers::Registers;
use crate::kernel::Op;
use crate::lanes::{self, LaneVector, Lanes};

struct AllLanes<'a> {
    alu: &'a Alu,
    op: &'a Op,
    active: Lanes,
    registers: &'a mut Registers,
}

impl AllLanes<'_> {
    /// Writes what `compute` makes of the inputs. `words` is as [`Alu::words`] gives it.
    #[inline(always)]
    fn run(self, words: [usize; 5], compute: impl FnOnce([&LaneVector; 8]) -> [LaneVector; 2]) {
        let AllLanes { alu, op, active, registers } = self;
        let inputs = &op.inputs;
        let undefined = registers.undefined_in(&inputs[..words[0]])
            | registers.undefined_in(&inputs[2..2 + words[1]])
            | registers.undefined_in(&inputs[4..4 + words[2]])
            | registers.undefined_in(&inputs[6..6 + words[3]]);
        let affected = undefined & active;
        let tainted = if affected == 0 { [0; 2] } else { registers.propagate(*alu, op, affected) };
        let [low, high] = compute(registers.lane_vectors(op, words));
        registers.write_tainted(op.outputs[0], &low, active, tainted[0]);
        if words[4] == 2 {
            registers.write_tainted(op.outputs[1], &high, active, tainted[1]);
        }
    }
}

impl Apply for AllLanes<'_> {
    type Output = ();

    #[inline(always)]
    fn apply<A: Value, B: Value, C: Value, D: Value, R: Value>(self, formula: impl Fn(A, B, C, D) -> R) {
        let words = || [A::WORDS, B::WORDS, C::WORDS, D::WORDS, R::WORDS];
        lanes::vectorised(
            #[inline(always)]
            move || {
                let (alu, active) = (self.alu, self.active);
                self.run(
                    words(),
                    #[inline(always)]
                    |lane_vectors| on_lane_vectors(alu, lane_vectors, active, formula),
                )
            },
        );
    }

    #[inline(never)]
    fn apply_scalar(self, _: Float) {
        let (alu, active) = (self.alu, self.active);
        self.run(alu.words(), |lane_vectors| lane_by_lane(*alu, &lane_vectors, active));
    }
}

#[inline(always)]
pub(in crate::exec) fn execute(registers: &mut Registers, alu: &Alu, op: &Op, active: Lanes) {
    alu.dispatch(AllLanes { alu, op, active, registers });
}
