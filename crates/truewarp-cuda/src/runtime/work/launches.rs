//! A launch's start and end: whether the user's filter takes it, its progress, and what aborted it.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use truewarp_vgpu::modules::{Ending, KernelError, Progress};
use truewarp_vgpu::system::{LaunchRequest, Payload, System};

use super::{Channel, QueuedWork};
use crate::host::process;
use crate::protocol::{self, Event, Filter, POLL_INTERVAL};
use crate::runtime::code::kernels::Launch;
use crate::runtime::reports::refusals::{about, refused};
use crate::status::{Result, Status};

#[derive(Default)]
pub struct Launches {
    /// Whether the filter takes each kernel that has been launched.
    kernels: FxHashMap<Arc<str>, bool>,
    /// How many launches those that it takes have had.
    counted: u64,
    /// How many the host has queued in all.
    queued: u64,
    /// When the latest launch began or last sent its progress.
    silent_since: Option<Instant>,
    has_sent_progress: bool,
}

impl Launches {
    fn takes(&mut self, filter: &Filter, kernel: &Arc<str>) -> bool {
        let is_counted = *self.kernels.entry(kernel.clone()).or_insert_with(|| filter.takes_kernel(kernel));
        self.counted += u64::from(is_counted);
        is_counted && filter.takes_launch(self.counted - 1)
    }

    pub fn show(&mut self, Progress { blocks_done, blocks, instructions }: Progress) {
        let Some(interval) = protocol::settings().and_then(|settings| settings.progress_interval) else {
            return;
        };
        if self.silent_since.is_some_and(|since| since.elapsed() >= interval) {
            (self.silent_since, self.has_sent_progress) = (Some(Instant::now()), true);
            protocol::send(Event::Progress { blocks_done, blocks, instructions });
        }
    }

    /// The command must have erased its progress line before the program prints again.
    pub fn erase_progress(&mut self) {
        if std::mem::take(&mut self.has_sent_progress) {
            protocol::send(Event::ProgressEnded);
            std::thread::sleep(2 * POLL_INTERVAL);
        }
    }

    /// Ends the process in place of a launch past the user's limit. What it does with the last results is thus still checked.
    pub fn count(&mut self) {
        if protocol::settings().is_some_and(|it| it.stop_after == Some(self.queued)) {
            protocol::send(Event::Stopped);
            process::exit(0);
        }
        self.queued += 1;
    }

    /// Returns whether the filter takes it.
    pub fn announce(&mut self, kernel: &Arc<str>) -> bool {
        self.silent_since = Some(Instant::now());
        protocol::send(Event::KernelStarted(kernel.to_string()));
        protocol::settings().is_some_and(|it| self.takes(&it.filter, kernel))
    }

    /// `payload` holds this launch, or the one that it descends from.
    pub fn begin(
        &mut self,
        gpu: &mut System,
        channel: Channel,
        payload: &Payload,
        launch: &Launch,
    ) -> Result {
        let &Launch { function, shape, cooperative, cluster, starts_early, ref info, .. } = launch;
        let refused = |refusal| refused(&about(&info.name), refusal);
        // A graph may have outlived the module.
        gpu.check_launch(function, shape, cooperative).map_err(refused)?;
        let is_checked = self.announce(&info.name);
        let (parameters, origin, payload) =
            (launch.parameters.clone(), Some(QueuedWork::of(payload).origin), payload.clone());
        let request = LaunchRequest {
            function,
            shape,
            parameters,
            cooperative,
            cluster,
            starts_early,
            is_checked,
            origin,
            payload,
        };
        gpu.launch(channel, request).map_err(refused)
    }

    /// Returns the status of a kernel that was aborted.
    pub fn end(
        &mut self,
        kernel: &str,
        is_checked: bool,
        ending: std::result::Result<Ending, KernelError>,
    ) -> Option<Status> {
        self.erase_progress();
        let status = match ending.map_err(|refusal| refused(&about(kernel), refusal)) {
            Ok(Ending::Completed | Ending::Cancelled) => None,
            Ok(Ending::Trap) => Some(Status::LaunchFailure),
            Ok(Ending::Assertion) => Some(Status::Assert),
            Ok(Ending::Deadlock) => Some(Status::LaunchTimeout),
            Err(error) => Some(error.status),
        };
        protocol::send(if is_checked { Event::KernelChecked } else { Event::KernelSkipped });
        status
    }
}
