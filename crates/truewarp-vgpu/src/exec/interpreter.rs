//! The loop that runs a warp's operations.

use super::paths::State;
use super::{Turn, coordinates};
use crate::checks::definedness::Shadow;
use crate::kernel::{Code, NONE, Op, Special};
use crate::lanes::{self, ALL, Lanes, Plane};
use crate::report::{Decision, Fault};

/// A path that has used up this many turns lets the warp's other paths run, in case it waits for them.
const TURNS_BEFORE_YIELDING: u32 = 64;

/// What a path does after an operation.
pub(super) enum Next {
    Continue,
    /// Ends the warp's turn, leaving the path in this state.
    Pause(State),
}

impl Turn<'_, '_> {
    /// Runs until the warp waits, yields, or has run about `quantum` operations.
    pub(super) fn take(&mut self, quantum: u64) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
            fn take_with_avx2(turn: &mut Turn<'_, '_>, quantum: u64) {
                turn.run_paths(quantum);
            }
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
            {
                // SAFETY: this processor has every feature that the function is compiled for.
                return unsafe { take_with_avx2(self, quantum) };
            }
        }
        self.run_paths(quantum);
    }

    // Whatever vectorises is inlined from here down, so that it is compiled once for each instruction set.
    #[inline(always)]
    fn run_paths(&mut self, quantum: u64) {
        let deadline = self.run.instructions + quantum;
        let mut paused = false;
        loop {
            if !self.warp.paths.any(State::Ready) && self.warp.paths.any(State::AtCollective) {
                self.meet_waiting_lanes();
            }
            if paused {
                return;
            }
            if !self.warp.paths.any(State::Ready) && self.warp.paths.any(State::Yielded) {
                self.warp.paths.resume(State::Yielded, ALL, 0);
            }
            let Some((path, meeting_point)) = self.warp.paths.take_ready() else { return };
            self.check_budget(path.pc, path.lanes);
            paused = self.run.halted
                || matches!(self.run_path(path.pc, path.lanes, meeting_point, deadline), Next::Pause(_));
        }
    }

    /// Runs some lanes until they split, wait, or reach `meeting_point`, and files them again.
    #[inline(always)]
    fn run_path(&mut self, mut pc: u32, lanes: Lanes, meeting_point: u32, deadline: u64) -> Next {
        let ops = &self.run.job.kernel.ops[..];
        while pc < meeting_point {
            let op = &ops[pc as usize];
            self.run.instructions += 1;
            let mut active = lanes;
            if op.guard != NONE {
                let truth = self.warp.registers.truth(op.guard);
                active &= if op.guard_negated { !truth } else { truth };
                let doubtful = self.warp.registers.undefined(op.guard) & lanes;
                if doubtful != 0 {
                    active &= !self.doubtful_guard(op, pc, doubtful);
                }
                if active == 0 {
                    pc += 1;
                    continue;
                }
            }
            let mut next = Next::Continue;
            match op.code {
                Code::Alu(alu) => self.arithmetic(alu, op, active),
                Code::Special(special) => {
                    let plane = self.special(special, active);
                    self.warp.registers.write(op.outputs[0], &plane, active);
                }
                Code::Load(transfer) => next = self.load(op, pc, transfer, active),
                Code::Store(transfer) => next = self.store(op, pc, transfer, active),
                Code::Atomic(transfer, update) => next = self.atomic(op, pc, transfer, update, active),
                Code::Fence(scope) => self.warp.order.fence(&mut self.block.order, active, scope),
                Code::Sleep => next = Next::Pause(State::Yielded),
                Code::Branch(target) => {
                    let out_of_time = target <= pc && self.run.instructions >= deadline;
                    if active == lanes && !out_of_time {
                        pc = target;
                        continue;
                    }
                    self.warp.paths.add(pc + 1, lanes & !active, State::Ready);
                    let state = if out_of_time { self.preempt() } else { State::Ready };
                    self.warp.paths.add(target, active, state);
                    return if out_of_time { Next::Pause(state) } else { Next::Continue };
                }
                Code::Barrier(_) => {
                    self.require_defined(&op.inputs[..1], pc, active, Decision::Barrier);
                    return self.split(pc, lanes, active, State::AtBarrier);
                }
                Code::Collective(collective) => {
                    let waiting = self.arrive(collective, op, pc, active);
                    if waiting != 0 {
                        return self.split(pc, lanes, waiting, State::AtCollective);
                    }
                }
                Code::Exit => {
                    self.warp.alive &= !active;
                    self.run.epoch.advance_if(true);
                    self.warp.paths.add(pc + 1, lanes & !active, State::Ready);
                    return Next::Continue;
                }
                Code::Trap => {
                    self.halt(pc, active, |by| Fault::Trap { by });
                    next = Next::Pause(State::Ready);
                }
            }
            pc += 1;
            if let Next::Pause(state) = next {
                self.warp.paths.add(pc, lanes, state);
                return next;
            }
        }
        self.warp.paths.add(pc, lanes, State::Ready);
        Next::Continue
    }

    /// Leaves the `waiting` lanes at `pc`, and lets the others go on.
    fn split(&mut self, pc: u32, lanes: Lanes, waiting: Lanes, state: State) -> Next {
        self.warp.paths.add(pc, waiting, state);
        self.warp.paths.add(pc + 1, lanes & !waiting, State::Ready);
        Next::Continue
    }

    fn preempt(&mut self) -> State {
        self.warp.preemptions += 1;
        if self.warp.preemptions.is_multiple_of(TURNS_BEFORE_YIELDING) {
            State::Yielded
        } else {
            State::Ready
        }
    }

    #[inline(always)]
    fn check_budget(&mut self, pc: u32, active: Lanes) {
        let budget = self.run.machine.config.instruction_budget;
        if self.run.instructions > budget {
            self.halt(pc, active, |by| Fault::OverBudget { by, budget });
        }
    }

    /// Returns the lanes that should skip the operation.
    #[cold]
    fn doubtful_guard(&mut self, op: &Op, pc: u32, doubtful: Lanes) -> Lanes {
        // Guarded arithmetic is a select, whose result matters only if it is used.
        if matches!(op.code, Code::Alu(_) | Code::Special(_)) {
            for lane in lanes::each(doubtful) {
                let shadow = Shadow::whole(self.warp.registers.shadow(op.guard, lane).origin.computed());
                op.outputs.iter().for_each(|&output| self.warp.registers.taint(output, lane, shadow));
            }
            return doubtful;
        }
        let decides =
            if matches!(op.code, Code::Branch(_) | Code::Exit) { Decision::Branch } else { Decision::Guard };
        self.require_defined(&[op.guard], pc, doubtful, decides);
        0
    }

    #[inline(always)]
    fn special(&self, special: Special, active: Lanes) -> Plane {
        let (shape, first_thread) = (self.run.job.shape, 32 * self.warp.index);
        let uniform = match special {
            Special::Thread(0) if shape.block[1..] == [1, 1] => {
                return lanes::plane(|lane| first_thread + lane as u32);
            }
            Special::Thread(axis) => {
                return lanes::plane(|lane| {
                    coordinates(first_thread + lane as u32, shape.block)[usize::from(axis)]
                });
            }
            Special::Lane => return lanes::plane(|lane| lane as u32),
            Special::LaneMask { below, equal, above } => {
                let [below, equal, above] = [below, equal, above].map(|chosen| if chosen { ALL } else { 0 });
                return lanes::plane(|lane| below & !(ALL << lane) | equal & 1 << lane | above & !1 << lane);
            }
            Special::BlockSize(axis) => shape.block[usize::from(axis)],
            Special::Block(axis) => self.block.coordinates[usize::from(axis)],
            Special::GridSize(axis) => shape.grid[usize::from(axis)],
            Special::Warp => self.warp.index,
            Special::ActiveMask => active,
            Special::DynamicSharedBytes => shape.dynamic_shared_bytes,
        };
        [uniform; 32]
    }
}
