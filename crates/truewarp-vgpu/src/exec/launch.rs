//! A launch as a value that runs a slice at a time, and can pause while other work runs.

use std::sync::Arc;

use truewarp_driver::Launch;

use super::schedule::scheduler::{Residency, SpinLimit, Status};
use super::state::device_runtime::Requests;
use super::state::machine_access::MachineAccess;
use super::state::polled::Polled;
use super::state::{LaunchView, Machine, Run};
use crate::checks::livelock::LivelockDetector;
use crate::checks::overlap::LaunchOrder;
use crate::checks::progress::ProgressCount;
use crate::checks::seam::LaunchChecks;
use crate::exec::schedule::scheduler;
use crate::kernel::{Kernel, SiteCache};
use crate::memory::headroom::PAGE_COST;
use crate::modules::{Ending, KernelError, Progress};

/// Cooperative groups keep the size of the workspace in its first word, and a barrier in its second.
const WORKSPACE_BYTES: u32 = 8;

/// What a launch is given. It has passed the device's checks of its shape.
pub(crate) struct LaunchSpec {
    pub kernel: Arc<Kernel>,
    pub kernel_index: usize,
    pub shape: Launch,
    pub parameters: Arc<[u8]>,
    pub cooperative: bool,
    /// The shape of its clusters, if it has been given one.
    pub cluster: Option<[u32; 3]>,
    /// Counts the machine's launches.
    pub number: u64,
}

pub(crate) struct Grid {
    pub spec: LaunchSpec,
    pub checks: Option<Box<LaunchChecks>>,
    pub polled: Polled,
    /// What it has asked of the device runtime.
    pub requests: Requests,
    /// The index and address of a cooperative launch's workspace.
    workspace: Option<(usize, u64)>,
    residency: Option<Residency>,
    sites: SiteCache,
    progress_count: ProgressCount,
    /// Of instructions and of tracked accesses, and their estimated cost.
    counts: [u64; 3],
    detector: Option<LivelockDetector>,
}

impl LaunchSpec {
    pub fn view(&self) -> LaunchView<'_> {
        let &LaunchSpec { ref kernel, kernel_index, shape, ref parameters, cooperative, cluster, number } =
            self;
        LaunchView { kernel, kernel_index, shape, parameters, cooperative, cluster, number }
    }
}

impl Grid {
    pub fn new(
        machine: &mut Machine,
        spec: LaunchSpec,
        launch_order: LaunchOrder,
    ) -> Result<Self, KernelError> {
        machine.memory.trim_heap();
        machine.memory.spend(PAGE_COST)?;
        Ok(Self {
            workspace: spec.cooperative.then(|| machine.make_workspace()).flatten(),
            spec,
            checks: Some(Box::new(LaunchChecks::new(
                launch_order,
                std::mem::take(&mut machine.spare_checks),
            ))),
            polled: Polled::default(),
            requests: Requests::default(),
            residency: None,
            sites: SiteCache::default(),
            progress_count: ProgressCount::default(),
            counts: [0; 3],
            detector: None,
        })
    }

    pub fn checks(&mut self) -> &mut LaunchChecks {
        self.checks.as_mut().expect("the machine holds them only during a slice")
    }

    /// Counts its changes to memory.
    pub fn progress_count(&self) -> ProgressCount {
        self.progress_count
    }

    /// Something else has changed memory, so what it was waiting for may have come.
    pub fn wake(&mut self) {
        self.progress_count.advance_if(true);
    }

    pub fn progress(&self) -> Progress {
        let blocks_done = self.residency.as_ref().map_or(0, Residency::blocks_done);
        Progress { blocks_done, blocks: self.spec.shape.grid.iter().product(), instructions: self.counts[0] }
    }

    pub fn step(&mut self, machine: &mut Machine, spin_limit: SpinLimit) -> Status {
        self.run(machine, |run, blocks| scheduler::run_slice(run, blocks, spin_limit))
    }

    /// Ends it where it is: as deadlocked, or else with no finding.
    pub fn stop(&mut self, machine: &mut Machine, is_deadlocked: bool) -> Status {
        self.run(machine, |run, blocks| {
            match is_deadlocked {
                true => scheduler::give_up_waiting(run, blocks),
                false => run.ending = Some(Ok(Ending::Cancelled)),
            }
            scheduler::run_slice(run, blocks, SpinLimit::Short)
        })
    }

    fn run(
        &mut self,
        machine: &mut Machine,
        slice: impl FnOnce(&mut Run<'_>, &mut Residency) -> Option<Status>,
    ) -> Status {
        std::mem::swap(&mut machine.requests, &mut self.requests);
        machine.checks = self.checks.take();
        let (random, workspace) = (machine.random.clone(), self.workspace.map_or(0, |(_, address)| address));
        let [instructions, tracked, cost] = self.counts;
        let mut run = Run {
            sites: std::mem::take(&mut self.sites),
            polled: std::mem::take(&mut self.polled),
            detector: self.detector.take(),
            progress_count: self.progress_count,
            instructions,
            tracked,
            cost,
            ..Run::new(MachineAccess::Alone(machine), self.spec.view(), workspace, random)
        };
        let blocks = self.residency.get_or_insert_with(|| scheduler::residency(&mut run));
        let status = slice(&mut run, blocks).unwrap_or_else(|| {
            let races = run.machine.alone().checks().on_launch_end(&self.spec.kernel);
            run.report_races(races);
            Status::Done(run.ending.take().unwrap_or(Ok(Ending::Completed)))
        });
        let Run { sites, polled, detector, progress_count, instructions, tracked, cost, random, .. } = run;
        (self.sites, self.polled, self.detector, self.progress_count) =
            (sites, polled, detector, progress_count);
        (self.counts, self.checks, machine.random) =
            ([instructions, tracked, cost], machine.checks.take(), random);
        std::mem::swap(&mut machine.requests, &mut self.requests);
        status
    }

    /// Call this once it is done, and its footprint has been filed.
    pub fn retire(&mut self, machine: &mut Machine, ending: &Result<Ending, KernelError>) {
        self.residency = None;
        machine.time += self.counts[0];
        machine.spare_checks = self.checks.take().map(|checks| checks.into_spare()).unwrap_or_default();
        if matches!(ending, Err(KernelError::OutOfHostMemory { .. })) {
            machine.shed();
        }
        if let Some((index, _)) = self.workspace {
            machine.memory.free(index);
            machine.memory.vacate(index);
        }
    }

    pub fn owns(&self, allocation: usize) -> bool {
        self.workspace.is_some_and(|(index, _)| index == allocation)
    }
}

impl Machine {
    fn make_workspace(&mut self) -> Option<(usize, u64)> {
        let (index, address) = self.memory.allocate_for_system(WORKSPACE_BYTES.into())?;
        self.memory.allocations[index].region.starts_zeroed = true;
        self.memory.page(index, 0).words[0] = WORKSPACE_BYTES.to_le_bytes();
        Some((index, address))
    }
}
