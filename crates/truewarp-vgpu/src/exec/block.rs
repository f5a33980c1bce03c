//! A resident block: its warps, its shared memory and its barrier.

use super::paths::{Path, Paths, State};
use super::registers::Registers;
use super::{Run, coordinates};
use crate::checks::barriers::{self, Arrival, Meeting};
use crate::checks::definedness::{Origin, Shadow};
use crate::checks::ordering::{BlockOrder, Releases, WarpOrder};
use crate::checks::progress::Polls;
use crate::kernel::{Code, Tally};
use crate::lanes::{self, ALL, Lanes};
use crate::memory::Region;
use crate::report::{Cause, Fault};

pub(super) struct Warp {
    pub index: u32,
    pub alive: Lanes,
    pub paths: Paths,
    pub registers: Registers,
    pub order: WarpOrder,
    pub polls: Polls,
    /// How many of its turns have run out of time.
    pub preemptions: u32,
}

/// What the warps of a block share.
pub(super) struct BlockState {
    pub coordinates: [u32; 3],
    pub shared: Vec<Region>,
    pub order: BlockOrder,
    pub releases: Releases,
}

pub(super) struct Block {
    pub state: BlockState,
    pub warps: Vec<Warp>,
}

impl Warp {
    pub fn can_run(&self) -> bool {
        self.paths.iter().any(|path| matches!(path.state, State::Ready | State::Yielded))
    }
}

impl Block {
    pub fn start(run: &mut Run<'_>, index: u32) -> Self {
        let job = run.job;
        let first_actor = run.actors.first + index * run.actors.per_block;
        let start_warp = |index: u32| {
            let alive = !ALL.unbounded_shl(job.threads() - 32 * index);
            let (mut paths, mut registers) =
                (Paths::default(), run.machine.spare_registers.pop().unwrap_or_default());
            paths.add(0, alive, State::Ready);
            registers.reset(job.kernel);
            let order = WarpOrder::new(first_actor + index);
            Warp { index, alive, paths, registers, order, polls: Polls::default(), preemptions: 0 }
        };
        let warps = (0..run.actors.per_block).map(start_warp).collect();
        let sizes =
            job.kernel.shared.iter().map(|array| array.bytes.unwrap_or(job.shape.dynamic_shared_bytes));
        let state = BlockState {
            coordinates: coordinates(index, job.shape.grid),
            shared: sizes.map(|bytes| Region::new(bytes.into())).collect(),
            order: BlockOrder::new(first_actor),
            releases: Releases::default(),
        };
        Self { state, warps }
    }

    pub fn retire(mut self, run: &mut Run<'_>) {
        self.state.shared.iter_mut().for_each(|region| run.machine.memory.spares.keep_pages(region));
        run.machine.spare_registers.extend(self.warps.into_iter().map(|warp| warp.registers));
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.alive == 0)
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Warp, Path)> {
        self.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, path)))
    }

    /// Lets the threads through their barrier, if they are all at one that can complete.
    pub fn pass_barrier(&mut self, run: &mut Run<'_>) -> bool {
        if self.paths().any(|(_, path)| path.state != State::AtBarrier) {
            return false;
        }
        let kernel = run.job.kernel;
        let arrivals = self.paths().filter_map(|(warp, Path { pc, lanes, .. })| {
            let (op, lane) = (&kernel.ops[pc as usize], lanes::first(lanes));
            let Code::Barrier(barrier) = op.code else { return None };
            Some(Arrival {
                warp: warp.index as usize,
                lane,
                pc,
                number: warp.registers.read(op.inputs[0])[lane],
                barrier,
            })
        });
        match barriers::judge(arrivals) {
            Meeting::Proper => {}
            Meeting::Impossible => return false,
            Meeting::Divergent(first, second) => {
                let (job, block) = (run.job, self.state.coordinates);
                let thread = |at: Arrival| job.thread(block, at.warp as u32, at.lane, at.pc);
                let cause = Cause::Barriers(job.work(), job.places([first.pc, second.pc]));
                run.machine.log.record(cause, 1, || Fault::DivergentBarrier {
                    first: thread(first),
                    second: thread(second),
                });
            }
        }
        if self.paths().any(|(_, path)| tally_of(kernel.ops[path.pc as usize].code).is_some()) {
            self.tally(run);
        }
        self.state.order.barrier(self.warps.iter_mut().map(|warp| &mut warp.order));
        self.warps.iter_mut().for_each(|warp| warp.paths.resume(State::AtBarrier, ALL, 1));
        true
    }

    /// Gives every thread at a reducing barrier its result.
    fn tally(&mut self, run: &Run<'_>) {
        let ops = &run.job.kernel.ops;
        let (mut yes, mut no, mut doubt) = (0, 0, None::<Origin>);
        for (Warp { registers, .. }, path) in self.paths() {
            let vote = ops[path.pc as usize].inputs[2];
            let unsure = registers.undefined(vote) & path.lanes;
            yes += (registers.truth(vote) & path.lanes & !unsure).count_ones();
            no += (!registers.truth(vote) & path.lanes & !unsure).count_ones();
            doubt = doubt.or(lanes::each(unsure).next().map(|lane| registers.shadow(vote, lane).origin));
        }
        for Warp { paths, registers, .. } in &mut self.warps {
            for path in paths.iter() {
                let op = &ops[path.pc as usize];
                let (result, decided) = match tally_of(op.code) {
                    None => continue,
                    Some(Tally::Any) => (if yes > 0 { !0 } else { 0 }, yes > 0),
                    Some(Tally::All) => (if no == 0 { !0 } else { 0 }, no > 0),
                    Some(Tally::Count) => (yes, false),
                };
                registers.write(op.outputs[0], &[result; 32], path.lanes);
                if let (Some(origin), false) = (doubt, decided) {
                    let shadow = Shadow::whole(origin.computed());
                    lanes::each(path.lanes).for_each(|lane| registers.taint(op.outputs[0], lane, shadow));
                }
            }
        }
    }
}

fn tally_of(code: Code) -> Option<Tally> {
    if let Code::Barrier(barrier) = code { barrier.tally } else { None }
}
