//! Applies an arithmetic operation to a whole warp.

use super::Turn;
use super::registers::{Registers, Taint};
use crate::alu::{Alu, Apply, Float, Flow, Value};
use crate::checks::definedness::Shadow;
use crate::checks::propagation::{self, Tracked};
use crate::kernel::{NONE, Op};
use crate::lanes::{self, Lanes};

struct AllLanes<'a> {
    alu: Alu,
    op: &'a Op,
    active: Lanes,
    registers: &'a mut Registers,
    taints: &'a mut Vec<Taint>,
}

impl Apply for AllLanes<'_> {
    type Output = ();

    /// Computes idle lanes too, since that is what lets the loop vectorise.
    #[inline(always)]
    fn apply<A: Value, B: Value, C: Value, D: Value, R: Value>(self, formula: impl Fn(A, B, C, D) -> R) {
        let AllLanes { alu, op, active, registers, taints } = self;
        let inputs = &op.inputs;
        let undefined = registers.undefined_in(&inputs[..A::WORDS])
            | registers.undefined_in(&inputs[2..2 + B::WORDS])
            | registers.undefined_in(&inputs[4..4 + C::WORDS])
            | registers.undefined_in(&inputs[6..6 + D::WORDS]);
        if undefined & active != 0 {
            propagate(alu, op, undefined & active, registers, taints);
        }
        let plane = |index: usize| registers.read(inputs[index]);
        let (a, b, c, d) =
            ([plane(0), plane(1)], [plane(2), plane(3)], [plane(4), plane(5)], [plane(6), plane(7)]);
        let (mut low, mut high) = ([0; 32], [0; 32]);
        for lane in 0..32 {
            let (a, b) = (A::join(a[0][lane], a[1][lane]), B::join(b[0][lane], b[1][lane]));
            let (c, d) = (C::join(c[0][lane], c[1][lane]), D::join(d[0][lane], d[1][lane]));
            [low[lane], high[lane]] = formula(a, b, c, d).split();
        }
        registers.write(op.outputs[0], &low, active);
        if R::WORDS == 2 {
            registers.write(op.outputs[1], &high, active);
        }
    }

    #[inline(never)]
    fn apply_scalar(self, float: Float) {
        let AllLanes { alu, op, active, registers, taints } = self;
        let undefined = registers.undefined_in(&op.inputs) & active;
        if undefined != 0 {
            propagate(alu, op, undefined, registers, taints);
        }
        let (inputs, mut results) = (op.inputs.map(|slot| registers.read(slot)), [[0; 32]; 2]);
        for lane in lanes::each(active) {
            let operands = [0, 2, 4].map(|low| u64::join(inputs[low][lane], inputs[low + 1][lane]));
            [results[0][lane], results[1][lane]] = float.evaluate(operands).split();
        }
        registers.write(op.outputs[0], &results[0], active);
        registers.write(op.outputs[1], &results[1], active);
    }
}

#[inline(never)]
fn propagate(alu: Alu, op: &Op, affected: Lanes, registers: &Registers, taints: &mut Vec<Taint>) {
    // Padding mostly meets selects, which need no formula.
    if alu.flow() == Flow::Select && registers.undefined(op.inputs[4]) & affected == 0 {
        let second = !registers.truth(op.inputs[4]);
        let taint = |lane| {
            let shadow = registers.shadow(op.inputs[2 * usize::from(lanes::contains(second, lane))], lane);
            Taint { output: 0, lane, shadow }
        };
        return taints.extend(lanes::each(affected).map(taint));
    }
    let (flow, mut operands) = (alu.flow(), [[Tracked::default(); 4]; 32]);
    for (input, &slot) in op.inputs.iter().enumerate() {
        if slot != NONE {
            registers.load_plane(slot, input, affected, &mut operands);
        }
    }
    for lane in lanes::each(affected) {
        let (undefined, origin) = propagation::undefined_bits(alu, flow, &operands[lane]);
        let [low, high] = undefined.split();
        taints.push(Taint { output: 0, lane, shadow: Shadow { bits: low, origin } });
        if op.outputs[1] != NONE {
            taints.push(Taint { output: 1, lane, shadow: Shadow { bits: high, origin } });
        }
    }
}

impl Turn<'_, '_> {
    #[inline(always)]
    pub(super) fn arithmetic(&mut self, alu: Alu, op: &Op, active: Lanes) {
        alu.dispatch(AllLanes {
            alu,
            op,
            active,
            registers: &mut self.warp.registers,
            taints: &mut self.run.taints,
        });
        self.apply_taints(op);
    }

    #[inline(always)]
    pub(super) fn apply_taints(&mut self, op: &Op) {
        if !self.run.taints.is_empty() {
            self.warp.registers.apply(&op.outputs, &mut self.run.taints);
        }
    }
}
