//! A resident block: its warps and what they share.

use rustc_hash::FxHashMap;

use super::paths::{Path, Paths, State};
use crate::checks::barriers::{Gathering, PhasedBarrier};
use crate::checks::copies::Flights;
use crate::checks::ordering::{BlockOrder, Releases, WarpOrder};
use crate::checks::progress::Polls;
use crate::checks::race::History;
use crate::exec::ops::calls::Frames;
use crate::exec::registers::Registers;
use crate::exec::{Run, coordinates};
use crate::kernel::{RESERVED_SHARED_BYTES, SharedArray, SharedSize};
use crate::lanes::{ALL, Lanes, Plane};
use crate::memory::layout::Owner;
use crate::memory::stack::Stacks;
use crate::memory::{Region, Spares};

pub(in crate::exec) struct Warp {
    pub index: u32,
    pub alive: Lanes,
    pub paths: Paths,
    pub frames: Frames,
    pub registers: Registers,
    pub stacks: Stacks,
    pub order: WarpOrder,
    pub polls: Polls,
    /// How many groups of ordinary and of bulk copies each lane has committed.
    pub committed: [Plane; 2],
    /// How many of its turns have run out of time.
    pub preemptions: u32,
    /// Whether its last turn ended at or just after an operation that cannot run ahead.
    pub is_held: bool,
}

/// What the warps of a block share.
pub(in crate::exec) struct BlockState {
    pub index: u32,
    pub coordinates: [u32; 3],
    pub owner: Owner,
    pub shared: Vec<Region>,
    pub spares: Spares,
    pub history: History,
    pub order: BlockOrder,
    pub releases: Releases,
    /// By shared address.
    pub phased: FxHashMap<u32, PhasedBarrier>,
    pub flights: Flights,
}

pub(in crate::exec) struct Block {
    pub state: BlockState,
    pub warps: Vec<Warp>,
    /// By the barrier's number, as far as they have been used.
    pub gatherings: Vec<Gathering>,
}

impl Warp {
    pub fn runnable(&self) -> Lanes {
        let paths = self.paths.iter().filter(|path| matches!(path.state, State::Ready | State::Yielded));
        paths.fold(0, |lanes, path| lanes | path.lanes)
    }
}

impl Block {
    pub fn start(run: &mut Run<'_>, index: u32) -> Self {
        let (job, first_actor) = (run.job, index * run.actors.per_block);
        let start_warp = |index: u32| {
            let alive = !ALL.unbounded_shl(job.threads() - 32 * index);
            let (mut registers, mut stacks) = run.machine.alone().spare_warps.pop().unwrap_or_default();
            registers.reset(job.kernel);
            stacks.reset(job.kernel_index);
            let mut paths = Paths::default();
            paths.add(0, 0, alive, State::Ready);
            Warp {
                index,
                alive,
                paths,
                frames: Frames::new(),
                registers,
                stacks,
                order: WarpOrder::new(first_actor + index),
                polls: Polls::default(),
                committed: [[0; 32]; 2],
                preemptions: 0,
                is_held: false,
            }
        };
        let warps = (0..run.actors.per_block).map(start_warp).collect();
        let region = |array: &SharedArray| {
            let mut region = Region::new(
                u64::from(array.skew)
                    + u64::from(match array.size {
                        SharedSize::Static(bytes) => bytes,
                        SharedSize::Dynamic => job.shape.dynamic_shared_bytes,
                        SharedSize::Reserved => RESERVED_SHARED_BYTES,
                    }),
            );
            region.skew = array.skew;
            region.starts_zeroed = array.size == SharedSize::Reserved;
            region
        };
        let spare = run.machine.alone().spare_blocks.pop();
        let (history, spares) = spare.unwrap_or_else(|| (History::new(true), Spares::default()));
        let state = BlockState {
            index,
            coordinates: coordinates(index, job.shape.grid),
            owner: Owner::new(run.machine.launches, index),
            shared: job.kernel.shared.iter().map(region).collect(),
            spares,
            history,
            order: BlockOrder::new(first_actor),
            releases: Releases::default(),
            phased: FxHashMap::default(),
            flights: Flights::default(),
        };
        Self { state, warps, gatherings: Vec::new() }
    }

    pub fn retire(mut self, run: &mut Run<'_>) {
        let machine = run.machine.alone();
        self.state.shared.iter_mut().for_each(|region| self.state.spares.keep_pages(region));
        self.state.history.clear();
        machine.spare_blocks.push((self.state.history, self.state.spares));
        machine.spare_warps.extend(self.warps.into_iter().map(|warp| (warp.registers, warp.stacks)));
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.alive == 0)
    }

    pub fn is_held(&self) -> bool {
        self.warps.iter().any(|warp| warp.is_held)
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Warp, Path)> {
        self.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, path)))
    }
}
