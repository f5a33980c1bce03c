//! The streams' callbacks that are due or running.
//!
//! Once it has started, a callback may tell any thread that its stream has got this far, by means that cannot be
//! seen. So it is deferred until something needs it, and what the host does until then is still unordered.

use std::collections::BTreeMap;
use std::time::Duration;

use truewarp_vgpu::system::{Origin, System};

use crate::host::tasks::Task;
use crate::runtime::work::{Callback, Channel, holds_work};

/// A thread that computes for this long outside CUDA, or makes this many calls, may be polling for the callback.
const BUSY_TIME: Duration = Duration::from_millis(5);
const BUSY_CALLS: u32 = 64;

/// A callback that its channel has reached.
pub type DueCallback = (Channel, Origin, Callback);

#[derive(Default)]
pub struct Callbacks {
    deferred: Vec<DueCallback>,
    /// The thread that queued the latest of those, and its processor time when its last call returned.
    queuer: Option<(Task, Duration)>,
    calls: u32,
    /// By the number of the channel.
    running: BTreeMap<usize, Origin>,
    has_started: bool,
}

/// Whether the thread that queued a callback seems to be waiting for it. Call this with the runtime unlocked.
pub fn is_awaited((thread, since): (Task, Duration)) -> bool {
    let sleeps = || thread.is_asleep();
    thread.processor_time().is_none_or(|time| time > since + BUSY_TIME)
        || sleeps() && {
            std::thread::sleep(Duration::from_micros(500));
            sleeps()
        }
}

impl Callbacks {
    pub fn defer(&mut self, callback: DueCallback) {
        self.deferred.push(callback);
        self.queuer = Some((Task::current(), Duration::MAX - BUSY_TIME));
    }

    pub fn take_deferred(&mut self) -> Vec<DueCallback> {
        (self.queuer, self.calls) = (None, 0);
        std::mem::take(&mut self.deferred)
    }

    /// The callback that was deferred last, if it is this channel's.
    pub fn take_latest(&mut self, channel: Channel) -> Option<DueCallback> {
        self.deferred.pop_if(|it| it.0 == channel)
    }

    pub fn queuer(&self) -> Option<(Task, Duration)> {
        self.queuer
    }

    /// Counts a call that is returning, and gives whether the deferred callbacks must start now. Work can be checked
    /// against the host only once it has run, so they must if they hold any up.
    pub fn count_call(&mut self, gpu: &System) -> bool {
        let Some((thread, _)) = self.queuer else { return false };
        self.calls += 1;
        let must_start = self.calls > BUSY_CALLS || holds_work(gpu);
        if !must_start && thread == Task::current() {
            self.queuer = thread.processor_time().map(|time| (thread, time));
        }
        must_start
    }

    pub fn note_start(&mut self, channel: Channel, origin: Origin) {
        self.has_started = true;
        self.running.insert(channel.0, origin);
    }

    /// Returns whether it was still counted as running.
    pub fn note_end(&mut self, channel: Channel) -> bool {
        self.running.remove(&channel.0).is_some()
    }

    /// Whether any has started since this was last asked.
    pub fn take_has_started(&mut self) -> bool {
        std::mem::take(&mut self.has_started)
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn running(&self) -> impl Iterator<Item = (Channel, Origin)> {
        self.running.iter().map(|(&number, &origin)| (Channel(number), origin))
    }
}
