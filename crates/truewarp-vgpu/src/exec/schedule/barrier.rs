//! A block's numbered barriers. As on the hardware, a warp arrives once all its living lanes have.

use smallvec::SmallVec;

use super::block::Block;
use crate::checks::barriers::{self, Arrival};
use crate::checks::log::Cause;
use crate::exec::state::Run;
use crate::exec::state::paths::{Path, State};
use crate::exec::state::warp::Warp;
use crate::kernel::{Code, Op, Tally};
use crate::lanes::{self, ALL, Lanes};
use crate::modules::Ending;
use crate::report::{Abort, Defect};
use crate::shadow::definedness::{Shadow, UninitOrigin};

/// Indices in an operation's inputs.
const NUMBER: usize = 0;
const VOTE: usize = 2;
const COUNT: usize = 4;

impl Warp {
    fn arrivals(&self, ops: &[Op]) -> impl Iterator<Item = Arrival> {
        self.paths.in_state(State::AtBarrier).filter_map(move |path| {
            let (op, lane) = (self.op_at(ops, path), lanes::first(path.lanes));
            let Code::Barrier(barrier) = op.code else { return None };
            let [number, count] = [NUMBER, COUNT].map(|input| self.registers.read(op.inputs[input])[lane]);
            let trace = self.frames[path.frame].trace;
            Some(Arrival { warp: self.index, lane, trace, pc: path.pc, number, count, barrier })
        })
    }

    /// Its first arrival, if all its lanes have come to the same barrier.
    fn arrival(&self, ops: &[Op]) -> Option<Arrival> {
        if self.paths.iter().any(|path| path.state != State::AtBarrier) {
            return None;
        }
        let mut arrivals = self.arrivals(ops);
        arrivals.next().filter(|first| arrivals.all(|other| other.number == first.number))
    }
}

impl Block {
    /// Counts the warps that have come to barriers, and returns whether any has gone through.
    pub fn advance_barriers(&mut self, run: &mut Run<'_>) -> bool {
        let counted =
            self.gatherings.iter().fold(0, |warps, barrier_arrivals| warps | barrier_arrivals.waiting);
        let living =
            self.warps.iter().fold(0, |warps, warp| warps | u32::from(warp.alive != 0) << warp.index);
        let mut moved = false;
        for index in lanes::each(living & !counted) {
            let Some(arrival) = self.warps[index].arrival(&run.launch.kernel.ops) else { continue };
            if !arrival.is_valid() {
                self.refuse(run, arrival);
                return true;
            }
            let number = arrival.number as usize;
            self.gatherings.resize_with(self.gatherings.len().max(number + 1), Default::default);
            if let Some(misuse) = self.gatherings[number].objection(&arrival, self.warps.len() as u32) {
                let site = run.launch.kernel.sites.number(arrival.trace, arrival.pc);
                run.report_misuse(
                    (run.actors.of(self.state.index, arrival.warp), arrival.lane, site),
                    misuse,
                );
            }
            self.gatherings[number].add(&arrival);
            if !arrival.barrier.waits {
                self.check_convergence(run, 1 << index);
                self.state.checks.on_arrive(&mut self.gatherings[number], index);
                self.warps[index].paths.resume(State::AtBarrier, ALL, 1);
                moved = true;
            }
            moved |= self.pass(run, number, living);
        }
        // The exit of a warp can complete a barrier too.
        (0..self.gatherings.len()).fold(moved, |moved, number| self.pass(run, number, living) || moved)
    }

    /// Lets the warps through a barrier, if it is complete.
    fn pass(&mut self, run: &mut Run<'_>, number: usize, living: u32) -> bool {
        if !self.gatherings[number].is_complete(living, self.warps.len() as u32) {
            return false;
        }
        let barrier_arrivals = std::mem::take(&mut self.gatherings[number]);
        let waiting = barrier_arrivals.waiting;
        let alive: SmallVec<[Lanes; 32]> = self.warps.iter().map(|warp| warp.alive).collect();
        self.state.checks.on_barrier(barrier_arrivals, &alive, &mut self.state.shared);
        self.check_convergence(run, waiting);
        self.tally(&run.launch.kernel.ops, waiting);
        lanes::each(waiting).for_each(|it| self.warps[it].paths.resume(State::AtBarrier, ALL, 1));
        true
    }

    fn check_convergence(&self, run: &mut Run<'_>, warps: u32) {
        let launch = run.launch;
        let arrivals = lanes::each(warps).flat_map(|index| self.warps[index].arrivals(&launch.kernel.ops));
        let Some((first, second)) = barriers::divergent(arrivals) else { return };
        let [a, b] = [first, second].map(|at| launch.kernel.sites.number(at.trace, at.pc));
        let thread = |at: Arrival, site| launch.thread(self.state.coordinates, at.warp, at.lane, site);
        run.machine.log().record(Cause::Barriers(launch.work(), [a.min(b), a.max(b)]), 1, || {
            Defect::DivergentBarrier { first: thread(first, a), second: thread(second, b) }
        });
    }

    #[cold]
    fn refuse(&self, run: &mut Run<'_>, Arrival { warp, lane, trace, pc, number, count, .. }: Arrival) {
        let (launch, site) = (run.launch, run.launch.kernel.sites.number(trace, pc));
        let (by, abort) =
            (launch.thread(self.state.coordinates, warp, lane, site), Abort::Barrier { number, count });
        run.machine.log().record(Cause::Halt(launch.work(), site), 1, || Defect::Trap { by, abort });
        run.ending = Some(Ok(Ending::Trap));
    }

    /// Gives every thread of these warps that is at a reducing barrier its result.
    fn tally(&mut self, ops: &[Op], warps: u32) {
        let tally_of =
            |path: Path| if let Code::Barrier(it) = ops[path.pc as usize].code { it.tally } else { None };
        let (mut yes, mut no, mut doubt, mut voters) = (0, 0, None::<UninitOrigin>, Vec::new());
        for (index, warp) in lanes::each(warps).map(|index| (index, &self.warps[index])) {
            for (path, tally) in warp.paths.iter().filter_map(|path| Some((path, tally_of(path)?))) {
                let (op, registers) = (warp.op_at(ops, path), &warp.registers);
                let (truth, unsure) =
                    (registers.truth(op.inputs[VOTE]), registers.undefined(op.inputs[VOTE]) & path.lanes);
                yes += (truth & path.lanes & !unsure).count_ones();
                no += (!truth & path.lanes & !unsure).count_ones();
                doubt = doubt.or(lanes::each(unsure)
                    .next()
                    .map(|lane| registers.shadow(op.inputs[VOTE], lane).origin));
                voters.push((index, path.lanes, op.outputs[0], tally));
            }
        }
        for (index, lanes, output, tally) in voters {
            let (result, decided) = match tally {
                Tally::Any => (if yes > 0 { !0 } else { 0 }, yes > 0),
                Tally::All => (if no == 0 { !0 } else { 0 }, no > 0),
                Tally::Count => (yes, false),
            };
            let registers = &mut self.warps[index].registers;
            registers.write(output, &[result; 32], lanes);
            if let (Some(origin), false) = (doubt, decided) {
                lanes::each(lanes)
                    .for_each(|lane| registers.taint(output, lane, Shadow::whole(origin.computed())));
            }
        }
    }
}
