//! Follows one loaded value along a thread's trail: a dynamic forward slice (Korel and Laski).
//!
//! The value is followed through registers, selects, calls, the thread's stack, and the shuffles and votes of
//! a whole warp, a word at a time. Once it is stored anywhere else, it counts as used.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::control::{self, ControlRegion};
use super::trail::{Step, Trail};
use crate::alu::Alu;
use crate::kernel::{Code, FIRST_CONSTANT, Kernel, Op, Service, Slot, Transfer, Update, Warpgroup};
use crate::lanes::{self, ALL, Lanes};

/// How many operations a used value is followed for, in case it turns out to be polled or validated.
const PATIENCE: u64 = 4096;
/// After this many operations, and each time that they double, dead registers are dropped.
const FIRST_SWEEP: u64 = 256;
/// A value that goes through more shuffles and votes than this counts as used.
const MAX_EXCHANGES: u32 = 64;

/// What a thread does with a value, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ValueUse {
    #[default]
    Discarded,
    /// It decides only whether or how the thread updates the same address atomically.
    Tested,
    /// It is only compared, but the outcome decides something else.
    Compared,
    Used,
}

#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub value_use: ValueUse,
    /// Whether it decides to poll again.
    pub is_polled: bool,
    /// False if the trail ended while the value was still held.
    pub is_complete: bool,
    /// The lanes of the same load for which all this holds too.
    pub lanes: Lanes,
    /// How many operations were followed.
    pub cost: u64,
}

/// How something depends on the value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Comparison,
    Value,
}

impl Dependence {
    /// That of a value which leaves the slice in this form.
    fn value_use(self) -> ValueUse {
        if self == Dependence::Value { ValueUse::Used } else { ValueUse::Compared }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    /// Counted from the warp's first.
    Slot(u32),
    StackByte(u32),
}

/// The thread is in a region that the value has decided, and that has an atomic.
struct Control {
    base: u32,
    join: Option<u32>,
    has_effect: bool,
}

/// The regions of the branches met so far.
pub(super) type Regions = FxHashMap<u32, ControlRegion>;

struct Slice<'s> {
    kernel: &'s Kernel,
    trail: &'s Trail,
    regions: &'s mut Regions,
    lane: usize,
    /// The load's keys, and its size.
    source: (&'s [u32; 32], u32),
    holders: FxHashMap<Holder, Dependence>,
    control: Option<Control>,
    /// The base and join of a region without one, in which all that is written depends on the value.
    choice: Option<(u32, Option<u32>)>,
    /// The steps at which it has been passed round the warp, and is yet to be followed in the other lanes.
    exchanges: BTreeMap<usize, Dependence>,
    /// Whether a compare-and-swap has made sure that the value is still there.
    is_validated: bool,
    outcome: Outcome,
}

/// Follows these words of what a lane loaded at step `start`.
pub(super) fn follow(
    kernel: &Kernel,
    regions: &mut Regions,
    (trail, start): (&Trail, usize),
    lane: usize,
    words: Range<usize>,
) -> Outcome {
    let load = &trail.steps[start];
    let op = &kernel.ops[load.pc as usize];
    let outcome = Outcome {
        value_use: ValueUse::Used,
        is_polled: false,
        is_complete: true,
        lanes: load.active,
        cost: 1,
    };
    let (Code::Load(transfer), Some(addresses)) = (op.code, trail.addresses(load)) else { return outcome };
    let mut slice = Slice {
        kernel,
        trail,
        regions,
        lane,
        source: (&addresses.keys, transfer.bytes.into()),
        holders: FxHashMap::default(),
        control: None,
        choice: None,
        exchanges: BTreeMap::new(),
        is_validated: false,
        outcome: Outcome { value_use: ValueUse::Discarded, ..outcome },
    };
    slice.write(load.base, &op.outputs[words], Some(Dependence::Value));
    slice.run(start);
    if slice.is_validated {
        return Outcome { value_use: ValueUse::Tested, ..slice.outcome };
    }
    let lanes = slice.outcome.lanes;
    slice.follow_exchanges();
    Outcome { lanes, ..slice.outcome }
}

impl Slice<'_> {
    /// Which lanes get the value from a shuffle is not recorded, so every lane is taken to.
    fn follow_exchanges(&mut self) {
        let mut followed = 0;
        while let Some((index, taint)) =
            self.exchanges.pop_first().filter(|_| self.outcome.value_use != ValueUse::Used)
        {
            followed += 1;
            if followed > MAX_EXCHANGES {
                return self.escape(self.exchanges.values().copied().max().max(Some(taint)));
            }
            let (step, mut remaining) = (&self.trail.steps[index], ALL);
            while remaining != 0 && self.outcome.value_use != ValueUse::Used {
                (self.lane, self.outcome.lanes) = (lanes::first(remaining), remaining);
                (self.control, self.choice, self.is_validated) = (None, None, false);
                self.holders.clear();
                self.write(step.base, &self.kernel.ops[step.pc as usize].outputs, Some(taint));
                self.run(index);
                remaining &= !self.outcome.lanes;
            }
        }
    }

    /// Follows the lane from after this step.
    fn run(&mut self, start: usize) {
        let (steps, mut cost) = (&self.trail.steps, 0);
        let (mut last, mut next_sweep, mut used_at) = (&steps[start], FIRST_SWEEP, None);
        for (index, step) in steps.iter().enumerate().skip(start + 1) {
            if self.is_spent() || self.is_validated {
                return;
            }
            if !self.holds(step.lanes) {
                continue;
            }
            for pc in step.pc..step.pc + step.count {
                self.leave_region(step.base, pc);
                self.apply(index, pc);
            }
            (last, cost) = (step, cost + u64::from(step.count));
            self.outcome.cost += u64::from(step.count);
            if self.outcome.value_use == ValueUse::Used && cost > *used_at.get_or_insert(cost) + PATIENCE {
                return;
            }
            if cost >= next_sweep {
                next_sweep *= 2;
                self.drop_dead(last);
                // Outcomes of comparisons can make it no worse.
                if self.outcome.value_use == ValueUse::Compared
                    && self.holders.values().all(|&it| it == Dependence::Comparison)
                {
                    return;
                }
            }
        }
        self.drop_dead(last);
        self.outcome.is_complete &= self.is_spent() || self.is_validated;
    }

    fn is_spent(&self) -> bool {
        self.holders.is_empty() && self.control.is_none() && self.choice.is_none()
    }

    /// Whether the lane is among these. Lanes for which the answer differs no longer share its outcome.
    fn holds(&mut self, mask: Lanes) -> bool {
        let holds = lanes::contains(mask, self.lane);
        self.outcome.lanes &= if holds { mask } else { !mask };
        holds
    }

    fn raise(&mut self, value_use: ValueUse) {
        self.outcome.value_use = self.outcome.value_use.max(value_use);
    }

    fn taint_of(&self, base: u32, slots: &[Slot]) -> Option<Dependence> {
        let registers = slots.iter().filter(|&&slot| slot < FIRST_CONSTANT);
        registers.filter_map(|&slot| self.holders.get(&Holder::Slot(base + slot)).copied()).max()
    }

    fn set(&mut self, holder: Holder, taint: Option<Dependence>) {
        match taint {
            Some(taint) => _ = self.holders.insert(holder, taint),
            None => _ = self.holders.remove(&holder),
        }
    }

    fn write(&mut self, base: u32, slots: &[Slot], taint: Option<Dependence>) {
        for &slot in slots.iter().filter(|&&slot| slot < FIRST_CONSTANT) {
            self.set(Holder::Slot(base + slot), taint);
        }
    }

    /// These slots depend on a comparison of the value, whether or not they are written now.
    fn decide(&mut self, base: u32, slots: &[Slot]) {
        for &slot in slots.iter().filter(|&&slot| slot < FIRST_CONSTANT) {
            self.holders.entry(Holder::Slot(base + slot)).or_insert(Dependence::Comparison);
        }
    }

    fn escape(&mut self, taint: Option<Dependence>) {
        self.raise(taint.map_or(ValueUse::Discarded, Dependence::value_use));
    }

    fn drop_dead(&mut self, step: &Step) {
        let pc = step.pc + step.count - 1;
        // After these the thread is in another function.
        if !matches!(self.kernel.ops[pc as usize].code, Code::Call(_) | Code::CallThrough(_) | Code::Return) {
            self.holders.retain(|&holder, _| match holder {
                Holder::Slot(slot) if slot >= step.base => {
                    control::is_live(self.kernel, pc, slot - step.base)
                }
                _ => true,
            });
        }
    }

    fn leave_region(&mut self, base: u32, pc: u32) {
        let has_left = |(inner, join)| base < inner || (base, Some(pc)) == (inner, join);
        self.choice.take_if(|it| has_left(*it));
        if self.control.as_ref().is_some_and(|it| has_left((it.base, it.join))) {
            self.end_control();
        }
    }

    /// What the region did is excused only by an update of the value's own address, which ends the control first.
    fn end_control(&mut self) {
        if self.control.take().is_some_and(|control| control.has_effect) {
            self.raise(ValueUse::Compared);
        }
    }

    fn note_effect(&mut self) {
        self.control.iter_mut().for_each(|control| control.has_effect = true);
    }

    fn apply(&mut self, index: usize, pc: u32) {
        let step = &self.trail.steps[index];
        let (op, base) = (&self.kernel.ops[pc as usize], step.base);
        if matches!(op.code, Code::Warpgroup(Warpgroup::Track(_))) {
            return;
        }
        let is_decided = self.taint_of(base, &[op.guard]).is_some();
        if is_decided {
            match op.code {
                Code::Branch(_) | Code::Return | Code::Exit => self.branch(base, pc),
                Code::Alu(_) | Code::Special(_) | Code::Parameter(_) | Code::Load(_) => {}
                Code::Atomic(transfer, _) if self.is_own_address(step, transfer) => {
                    self.raise(ValueUse::Tested)
                }
                _ => self.raise(ValueUse::Compared),
            }
        }
        if self.holds(step.active) {
            self.execute(index, pc, op);
        }
        if is_decided && !matches!(op.code, Code::Atomic(..)) {
            self.decide(base, &op.outputs);
        }
    }

    fn branch(&mut self, base: u32, pc: u32) {
        let region = self.regions.remove(&pc).unwrap_or_else(|| ControlRegion::of(self.kernel, pc));
        self.outcome.is_polled |= region.polls();
        if region.has_atomic {
            self.raise(ValueUse::Tested);
            self.control.get_or_insert(Control { base, join: region.join, has_effect: false });
        } else {
            self.decide(base, &region.written);
            self.raise(if region.is_select() { ValueUse::Discarded } else { ValueUse::Compared });
            self.choice.get_or_insert((base, region.join));
        }
        self.regions.insert(pc, region);
    }

    fn execute(&mut self, index: usize, pc: u32, op: &Op) {
        let step = &self.trail.steps[index];
        let base = step.base;
        let inputs = self.taint_of(base, &op.inputs);
        let result = match op.code {
            Code::Alu(Alu::Select) => {
                let chosen = if self.holds(step.detail) { op.inputs[0] } else { op.inputs[2] };
                self.taint_of(base, &[chosen])
                    .max(self.taint_of(base, &op.inputs[4..5]).map(|_| Dependence::Comparison))
            }
            Code::Alu(alu) if alu.compares() => inputs.map(|_| Dependence::Comparison),
            Code::Alu(_) | Code::Special(_) | Code::Parameter(_) | Code::InSpace(..) => inputs,
            Code::Load(transfer) => return self.load(step, op, transfer),
            Code::Store(transfer) => return self.store(step, op, transfer),
            Code::Atomic(transfer, update) => return self.atomic(step, op, transfer, update),
            Code::Collective(_) if step.active == ALL => {
                if let Some(taint) = inputs {
                    self.exchanges.entry(index).and_modify(|it| *it = taint.max(*it)).or_insert(taint);
                }
                inputs
            }
            Code::Return => {
                let end = base + self.kernel.routine_at(pc).signature.results;
                return self
                    .holders
                    .retain(|holder, _| !matches!(*holder, Holder::Slot(slot) if slot >= end));
            }
            Code::Exit => {
                self.end_control();
                self.choice = None;
                return self.holders.clear();
            }
            Code::Branch(_)
            | Code::Call(_)
            | Code::Fence(_)
            | Code::Dependency(_)
            | Code::WholeWarp
            | Code::Sleep => None,
            _ => {
                if matches!(
                    op.code,
                    Code::Service(_) | Code::Copy(_) | Code::Mbarrier(_) | Code::Runtime(_) | Code::Trap
                ) {
                    self.note_effect();
                }
                // `printf` reads its arguments from the stack.
                let stacked =
                    self.holders.iter().filter(|(holder, _)| matches!(holder, Holder::StackByte(_)));
                let printed =
                    stacked.map(|it| *it.1).max().filter(|_| op.code == Code::Service(Service::Print));
                self.escape(inputs.max(printed));
                inputs
            }
        };
        self.write(base, &op.outputs, result.max(self.implied()));
    }

    /// The lane's place in its stack, if that is where the step's address is.
    fn stack_place(&mut self, step: &Step) -> Option<u32> {
        let addresses = self.trail.addresses(step);
        let addresses = addresses.filter(|_| self.holds(addresses.map_or(0, |it| it.local)))?;
        let at = addresses.keys[self.lane];
        self.holds(lanes::select(|lane| addresses.keys[lane] == at));
        Some(at)
    }

    fn load(&mut self, step: &Step, op: &Op, transfer: Transfer) {
        // A load from where a comparison has chosen is only a longer select.
        let address = self.taint_of(step.base, &op.inputs[..2]);
        self.escape(address.filter(|&it| it == Dependence::Value));
        let at = self.stack_place(step);
        for (word, output) in (0..).zip(op.outputs[..transfer.words()].iter()) {
            let bytes = at.into_iter().flat_map(|at| {
                (0..transfer.bytes.min(4).into()).map(move |it: u32| at.wrapping_add(4 * word + it))
            });
            let taint = bytes.filter_map(|byte| self.holders.get(&Holder::StackByte(byte)).copied()).max();
            self.write(step.base, &[*output], taint.max(address).max(self.implied()));
        }
    }

    fn store(&mut self, step: &Step, op: &Op, transfer: Transfer) {
        self.escape(self.taint_of(step.base, &op.inputs[..2]));
        let Some(at) = self.stack_place(step) else {
            self.note_effect();
            return self.escape(self.taint_of(step.base, &op.inputs[2..]));
        };
        for byte in 0..u32::from(transfer.bytes) {
            let taint = self.taint_of(step.base, &[op.inputs[2 + byte as usize / 4]]);
            self.set(Holder::StackByte(at.wrapping_add(byte)), taint);
        }
    }

    fn is_own_address(&mut self, step: &Step, transfer: Transfer) -> bool {
        let (Some(addresses), (own, bytes)) = (self.trail.addresses(step), self.source) else { return false };
        self.holds(lanes::select(|lane| {
            let (own, other) = (own[lane], addresses.keys[lane]);
            other.wrapping_sub(own) < bytes || own.wrapping_sub(other) < transfer.bytes.into()
        }))
    }

    fn atomic(&mut self, step: &Step, op: &Op, transfer: Transfer, update: Update) {
        let (operand, operands) =
            (self.taint_of(step.base, &op.inputs[2..6]), self.taint_of(step.base, &op.inputs[2..]));
        self.escape(self.taint_of(step.base, &op.inputs[..2]));
        if self.is_own_address(step, transfer) {
            self.control = None;
            self.raise(match (update, operands) {
                (_, None) => ValueUse::Discarded,
                // It would overwrite whatever others have done since the read.
                (Update::Exchange, Some(Dependence::Value)) => ValueUse::Used,
                _ => ValueUse::Tested,
            });
            self.is_validated = update == Update::CompareAndSwap && operand == Some(Dependence::Value);
        } else {
            self.note_effect();
            // A lock-free algorithm offers what it has read, and goes on only if nothing has changed.
            self.escape(
                operands.map(|it| if update == Update::CompareAndSwap { Dependence::Comparison } else { it }),
            );
        }
        self.write(step.base, &op.outputs, None);
    }

    /// The least taint of whatever is written now.
    fn implied(&self) -> Option<Dependence> {
        self.choice.map(|_| Dependence::Comparison)
    }
}
