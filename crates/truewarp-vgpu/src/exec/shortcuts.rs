//! Quick ways through the commonest arithmetic. Each gives way to the general code, having changed
//! nothing, as soon as there might be something to report or to propagate.
//! `Config::shortcuts` turns these and the others off.

use super::state::registers::{Registers, Slots};
use crate::alu::{Alu, Apply, Float, Subset, Value, on_lane_vectors};
use crate::kernel::{Code, NONE, Op};
use crate::lanes::{self, Lanes, vectorised};

struct OnDefined<'a, 'r> {
    alu: &'a Alu,
    op: &'a Op,
    active: Lanes,
    slots: &'a mut Slots<'r>,
}

impl Apply for OnDefined<'_, '_> {
    /// Whether it was done.
    type Output = bool;
    const SUBSET: Subset = Subset::Common;

    #[inline(always)]
    fn apply<A: Value, B: Value, C: Value, D: Value, R: Value>(
        self,
        formula: impl Fn(A, B, C, D) -> R,
    ) -> bool {
        let OnDefined { alu, op, active, slots } = self;
        let (words, mut lane_vectors, mut undefined) =
            ([A::WORDS, B::WORDS, C::WORDS, D::WORDS], [&[0; 32]; 8], 0);
        for (index, lane_vector) in lane_vectors.iter_mut().enumerate() {
            if index % 2 < words[index / 2] {
                *lane_vector = slots.read(op.inputs[index], &mut undefined);
            }
        }
        if undefined & active != 0 {
            return false;
        }
        let [low, high] = on_lane_vectors(alu, lane_vectors, active, formula);
        slots.write(op.outputs[0], &low, active);
        if R::WORDS == 2 {
            slots.write(op.outputs[1], &high, active);
        }
        true
    }

    #[inline(always)]
    fn apply_scalar(self, _: Float) -> bool {
        false
    }

    #[inline(always)]
    fn decline(self) -> bool {
        false
    }
}

impl Registers {
    /// Runs the first operations, for as long as they are common arithmetic on defined values, all in
    /// one function. Returns how many that was.
    #[inline(always)]
    pub fn run_common(&mut self, ops: &[Op], lanes: Lanes) -> u32 {
        vectorised(
            #[inline(always)]
            move || {
                let (mut slots, mut done) = (self.slots(), 0);
                while done < ops.len() && try_common(&mut slots, &ops[done], lanes) {
                    done += 1;
                }
                done as u32
            },
        )
    }
}

#[inline(always)]
fn try_common(slots: &mut Slots<'_>, op: &Op, mut active: Lanes) -> bool {
    let Code::Alu(alu) = &op.code else { return false };
    if op.guard != NONE {
        let mut undefined = 0;
        let guard = slots.read(op.guard, &mut undefined);
        if undefined & active != 0 {
            return false;
        }
        let truth = lanes::select(|lane| guard[lane] != 0);
        active &= if op.guard_negated { !truth } else { truth };
    }
    alu.dispatch(OnDefined { alu, op, active, slots })
}
