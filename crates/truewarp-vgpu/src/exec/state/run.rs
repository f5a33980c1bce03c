//! The state of a launch while it runs.

use super::launch_view::LaunchView;
use super::machine_access::MachineAccess;
use super::polled::Polled;
use super::registers::Taint;
use crate::checks::livelock::LivelockDetector;
use crate::checks::progress::ProgressCount;
use crate::checks::seam::Actors;
use crate::kernel::SiteCache;
use crate::memory::stack::Column;
use crate::modules::{Ending, KernelError};

/// A slice of a launch, or one block's part in it while that runs ahead.
pub(in crate::exec) struct Run<'a> {
    pub machine: MachineAccess<'a>,
    pub launch: LaunchView<'a>,
    pub random: fastrand::Rng,
    pub sites: SiteCache,
    pub actors: Actors,
    pub progress_count: ProgressCount,
    pub instructions: u64,
    /// How many accesses to a page the race check has seen, which are the dearest part of the work.
    pub tracked: u64,
    /// The bytes that its instructions and accesses so far are estimated to have allocated.
    pub cost: u64,
    /// Set when the launch must stop early.
    pub ending: Option<Result<Ending, KernelError>>,
    pub detector: Option<LivelockDetector>,
    pub polled: Polled,
    /// Whether it is at the end of a step, where only the warps that could not run ahead take turns.
    pub runs_held_warps: bool,
    pub workspace: u64,
    /// Scratch for one operation. The staging buffer holds what is on its way between registers and memory.
    pub taints: Vec<Taint>,
    pub staging: [Column; 4],
}

impl<'a> Run<'a> {
    pub fn new(
        machine: MachineAccess<'a>,
        launch: LaunchView<'a>,
        workspace: u64,
        random: fastrand::Rng,
    ) -> Self {
        Run {
            machine,
            launch,
            random,
            sites: SiteCache::default(),
            actors: launch.actors(),
            progress_count: ProgressCount::default(),
            instructions: 0,
            tracked: 0,
            cost: 0,
            ending: None,
            detector: None,
            polled: Polled::default(),
            runs_held_warps: false,
            workspace,
            taints: Vec::new(),
            staging: Default::default(),
        }
    }

    /// The count of instructions, as the checks keep it.
    #[inline(always)]
    pub fn time(&self) -> u32 {
        self.instructions as u32
    }

    /// Stops the launch at one of the virtual GPU's own limits, which is no verdict on the kernel.
    #[cold]
    pub fn give_up(&mut self, why: impl std::fmt::Display) {
        let reason = format!("`{}` was not fully checked: {why}", self.launch.kernel.name);
        self.ending.get_or_insert(Err(KernelError::Unfinished(reason)));
    }
}
