//! A resident block: its warps and what they share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cluster::ClusterState;
use crate::address::layout::Owner;
use crate::checks::barriers::BarrierArrivals;
use crate::checks::progress::Polls;
use crate::exec::state::Run;
use crate::exec::state::frames::Frames;
use crate::exec::state::paths::{Path, Paths, State};
use crate::exec::state::warp::{BlockState, Warp};
use crate::kernel::{SharedArray, SharedSize};
use crate::lanes::ALL;
use crate::memory::Region;

pub(in crate::exec) struct Block {
    pub state: BlockState,
    pub warps: Vec<Warp>,
    /// By the barrier's number, as far as they have been used.
    pub gatherings: Vec<BarrierArrivals>,
    /// What it shares with its peers, if it has any.
    pub cluster_state: Option<Arc<Mutex<ClusterState>>>,
}

impl Block {
    pub fn start(run: &mut Run<'_>, index: u32) -> Self {
        let launch = run.launch;
        let start_warp = |index: u32| {
            let alive = !ALL.unbounded_shl(launch.threads() - 32 * index);
            let (mut registers, mut stacks) = run.machine.alone().spare_warps.pop().unwrap_or_default();
            registers.reset(launch.kernel);
            stacks.reset(launch.kernel_index);
            let mut paths = Paths::default();
            paths.add(0, 0, alive, State::Ready);
            Warp {
                index,
                alive,
                paths,
                frames: Frames::new(launch.kernel),
                registers,
                stacks,
                polls: Polls::default(),
                preemptions: 0,
                is_held: false,
            }
        };
        let warps: Vec<Warp> = (0..run.actors.per_block).map(start_warp).collect();
        let region = |array: &SharedArray| {
            let mut region = Region::new(u64::from(array.offset) + launch.bytes_of(array));
            (region.offset, region.starts_zeroed) = (array.offset, array.size == SharedSize::Reserved);
            region
        };
        let (machine, threads) = (run.machine.alone(), warps.iter().map(|warp| warp.alive));
        let mut shared = machine.spare_blocks.pop().unwrap_or_default();
        shared.arrays.extend(launch.kernel.shared.iter().map(region));
        let owner = Owner::new(launch.number, index);
        let state = BlockState {
            index,
            coordinates: launch.coordinates_of(index),
            owner: if launch.kernel.features.ranks {
                owner.with_rank(index % launch.cluster_size())
            } else {
                owner
            },
            shared,
            checks: machine.checks().on_block_start(
                launch.kernel,
                (run.actors, index),
                threads,
                run.instructions,
            ),
        };
        Self { state, warps, gatherings: Vec::new(), cluster_state: None }
    }

    pub fn retire(mut self, run: &mut Run<'_>) {
        if self.has_ended() {
            for (event, lane, misuse) in self.in_cluster(|block| block.state.checks.on_exit()) {
                run.report_misuse((event.actor, lane, event.site), misuse);
            }
        }
        let BlockState { mut shared, checks, .. } = self.state;
        let machine = run.machine.alone();
        shared.clear();
        machine.spare_blocks.push(shared);
        machine.spare_warps.extend(self.warps.into_iter().map(|warp| (warp.registers, warp.stacks)));
        machine.checks().on_block_end(run.launch.kernel, checks);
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
