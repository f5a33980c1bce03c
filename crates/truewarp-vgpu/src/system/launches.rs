//! A launch from its start to the end of its last child.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use truewarp_driver::{Function, Launch, Stream};

use super::kernels::live;
use super::queues::{Head, QueueEntry, Signal};
use super::task::report_stream_conflict;
use super::{Event, Origin, Payload, System};
use crate::address::PageId;
use crate::checks::overlap::LaunchOrder;
use crate::checks::progress::ProgressCount;
use crate::exec::launch::{Grid, LaunchSpec};
use crate::exec::{Child, DeviceStream, SpinLimit, Status};
use crate::memory::Memory;
use crate::modules::{ChildWork, Ending, KernelError};
use crate::shadow::clock::Clock;
use crate::shadow::publication::Publication;
use crate::shadow::streams::{Accessor, Segment, Work};

/// The most launches that may be paused or waiting for their children at once.
pub const MAX_PAUSED: usize = 1024;

/// What to launch, and how.
pub struct LaunchRequest {
    /// The kernel.
    pub function: Function,
    /// Its grid, blocks and shared memory.
    pub shape: Launch,
    /// Packed as the kernel has them.
    pub parameters: Arc<[u8]>,
    /// Whether all its blocks must be resident together.
    pub cooperative: bool,
    /// The shape of its clusters, if the launch gives one.
    pub cluster: Option<[u32; 3]>,
    /// Whether it may start before the kernel before it in the stream has ended.
    pub starts_early: bool,
    /// Otherwise only what aborts it is reported, and all that it writes is defined.
    pub is_checked: bool,
    /// The call that queued it.
    pub origin: Option<Origin>,
    /// Comes back with its children.
    pub payload: Payload,
}

pub(super) struct Live {
    pub grid: Grid,
    pub status: Status,
    origin: Option<Origin>,
    is_checked: bool,
    payload: Payload,
    /// The system's count of changes when it paused, unless the host has made one since.
    pub seen: Option<u64>,
    /// Its own when it resumed.
    progress_count: ProgressCount,
    /// The hash of each page of the host's that it polls.
    polled: Vec<(PageId, u64)>,
    /// What its children come after, and what comes after them.
    start: Clock,
    end: Clock,
    /// How many of them have a queue, the end of the last in each of its streams, and its tail launches.
    pub outstanding: usize,
    latest: FxHashMap<DeviceStream, Signal>,
    tails: Vec<Child>,
    has_children: bool,
}

fn hash_of(memory: &Memory, page: PageId) -> u64 {
    let allocation = &memory.allocations[page.region];
    let host = allocation.region.host.as_ref().filter(|_| !allocation.freed);
    host.map_or(0, |host| FxBuildHasher.hash_one(host.present(page.index).as_flattened()))
}

impl Live {
    pub fn is_done(&self) -> bool {
        matches!(self.status, Status::Done(_))
    }

    pub fn polls_host(&self) -> bool {
        !self.polled.is_empty()
    }

    /// Wakes it if the host may have changed what it polls. Returns whether it has.
    pub fn look_at_host(&mut self, memory: &Memory) -> bool {
        let has_changed = self.polled.iter().any(|&(page, hash)| hash_of(memory, page) != hash);
        if has_changed || self.grid.polled.is_full() {
            self.seen = None;
        }
        has_changed
    }
}

impl System {
    /// Begins a launch on a stream whose work is due. It runs as the client asks for events.
    pub fn launch(&mut self, stream: Stream, request: LaunchRequest) -> Result<(), KernelError> {
        let LaunchRequest {
            function,
            shape,
            parameters,
            cooperative,
            cluster,
            starts_early,
            is_checked,
            origin,
            payload,
        } = request;
        self.check_launch(function, shape, cooperative)?;
        let cluster = self.cluster_shape(function, shape.grid, cluster)?;
        let kernel_index = function.0 - 1;
        let kernel = live(&self.kernels, kernel_index)?.kernel.clone();
        let (wanted, given) = (kernel.parameter_bytes, parameters.len());
        let parameters = match parameters.get(..wanted) {
            Some(first) if wanted < given => first.into(),
            Some(_) => parameters,
            None => {
                return Err(KernelError::InvalidValue(format!(
                    "the kernel takes {wanted} bytes of parameters, not {given}"
                )));
            }
        };
        if self.live_launches >= MAX_PAUSED {
            return Err(KernelError::Unfinished(format!(
                "`{}` was not checked: {MAX_PAUSED} launches are already waiting for other work or for their children",
                kernel.name
            )));
        }
        self.launches += 1;
        let may_signal = kernel.blocks_communicate || !kernel.launchable.is_empty();
        let spec = LaunchSpec {
            kernel,
            kernel_index,
            shape,
            parameters,
            cooperative,
            cluster,
            number: self.launches,
        };

        let queue = self.queues.get_mut(stream.0);
        let inherited = if let Head::Handed(vector_clock) = &queue.head {
            vector_clock.clone()
        } else {
            Default::default()
        };
        let mut start = queue.early.take().filter(|_| starts_early).unwrap_or_else(|| queue.clock.clone());
        start.join(&self.host.waited);
        queue.clock.join(&start);
        queue.clock.join(&std::mem::take(&mut queue.deferred));
        let (full, timeline) = (queue.clock.clone(), queue.timeline);
        let device = spec.view().kernel.device;
        let segment = Segment {
            work: Work::Kernel(kernel_index),
            moment: Default::default(),
            stream: stream.0,
            call: origin.map(|it| it.call),
            accessor: Accessor::Launch { number: spec.number as u32, device, has_waited: false },
            publication: may_signal.then(|| Publication::new(Some(spec.view().actors()), full.clone())),
        };
        // A launch that starts early may yet read a flag of the one before it.
        self.trim_retained(Some(timeline).filter(|_| start.includes(&full)));
        let (learned, waits_first, reaches_system) = Default::default();
        let launch_order = LaunchOrder {
            segment,
            start: start.clone(),
            full,
            inherited,
            learned,
            waits_first,
            reaches_system,
        };
        let grid = Grid::new(&mut self.machine, spec, launch_order)?;
        let (seen, progress_count, polled, end, outstanding, latest, tails, has_children) =
            Default::default();
        let status = Status::Running;
        let live = Live {
            grid,
            status,
            origin,
            is_checked,
            payload,
            seen,
            progress_count,
            polled,
            start,
            end,
            outstanding,
            latest,
            tails,
            has_children,
        };
        self.queues.get_mut(stream.0).head = Head::Launch(Box::new(live));
        self.queues.busy.insert(stream.0);
        self.live_launches += 1;
        self.resume(stream.0, SpinLimit::Short);
        Ok(())
    }

    pub(super) fn trim_retained(&mut self, timeline: Option<usize>) {
        let spare = self.retained.trim(&self.host.waited, timeline);
        self.machine.spare_checks.global = self.machine.spare_checks.global.take().or(spare);
    }

    /// Lends out the launch at the head of a queue.
    pub(super) fn with_launch<T>(&mut self, id: usize, visit: impl FnOnce(&mut Self, &mut Live) -> T) -> T {
        let Head::Launch(mut live) = std::mem::take(&mut self.queues.get_mut(id).head) else {
            unreachable!("the queue has a launch")
        };
        let result = visit(self, &mut live);
        self.queues.get_mut(id).head = Head::Launch(live);
        result
    }

    /// Makes a launch the one that runs.
    pub(super) fn resume(&mut self, id: usize, spin_limit: SpinLimit) {
        self.with_launch(id, |system, live| {
            let moment = system.queues.ticks.advance(system.queues.get(id).timeline);
            let launch_order = live.grid.checks().launch_order();
            // The host may have told it, by a flag, of all that the host has waited for.
            launch_order.start.join(&system.host.waited);
            launch_order.segment.moment = moment;
            system.resumptions += 1;
            live.grid.checks().on_resume(system.resumptions);
            if live.seen != Some(system.changes) {
                live.grid.wake();
            }
            live.grid.polled.host_pages.clear();
            (live.status, live.progress_count) = (Status::Running, live.grid.progress_count());
            (system.machine.log.now, system.machine.log.is_muted) = (moment, !live.is_checked);
            system.outbox.open_batch(live.origin, live.grid.spec.shape.block);
        });
        self.running = Some((id, spin_limit));
    }

    /// Runs a slice of the running launch, as `slice` says.
    pub(super) fn run_slice(&mut self, id: usize, slice: impl FnOnce(&mut Self, &mut Grid) -> Status) {
        self.with_launch(id, |system, live| {
            live.status = slice(system, &mut live.grid);
            for (page, stream_conflict) in live.grid.checks().take_stream_conflicts() {
                report_stream_conflict(
                    &mut system.machine,
                    &system.kernels,
                    (page.region, page.index),
                    stream_conflict,
                );
            }
            if live.status == Status::Running {
                system.outbox.add_findings(&mut system.machine.log);
                return system.outbox.events.push_back(Event::Progress(live.grid.progress()));
            }
            system.pause(id, live);
        });
    }

    fn pause(&mut self, id: usize, live: &mut Live) {
        live.has_children |= !live.grid.requests.children.is_empty();
        let is_needed = live.has_children || !live.is_done();
        let touched = live.grid.checks().on_pause(is_needed);
        let launch_order = live.grid.checks().launch_order();
        if let Accessor::Launch { has_waited, .. } = &mut launch_order.segment.accessor {
            *has_waited |= matches!(live.status, Status::Spinning | Status::Stuck);
        }
        let (segment, queue) = (launch_order.segment.clone(), self.queues.get_mut(id));
        queue.clock.join(&launch_order.start);
        queue.clock.join(&launch_order.learned);
        queue.clock.raise(segment.moment);
        queue.early =
            Some(if launch_order.waits_first { &launch_order.full } else { &launch_order.start }.clone());
        let (clock, reaches_system) = (queue.clock.clone(), launch_order.reaches_system);
        let touched = touched.into_iter().filter(|&(allocation, _)| !live.grid.owns(allocation));
        // The host may write as soon as it sees a flag, so pages count as they were when this launch last saw them.
        let (memory, pages) =
            (&mut self.machine.memory, live.grid.polled.host_pages.iter().filter(|_| !live.is_done()));
        let hash = |&page: &PageId| {
            (page, FxBuildHasher.hash_one(memory.page(page.region, page.index).words.as_flattened()))
        };
        let polled = pages.map(hash).collect();

        let mut task = self.task(segment.clone(), clock);
        for (allocation, index) in touched {
            let memory = &mut task.machine.memory;
            let (is_on_host, page) =
                (memory.allocations[allocation].region.host.is_some(), memory.page(allocation, index));
            if !live.is_checked {
                page.uses.current.writes().for_each(|(word, bytes)| page.shadow.define(word, bytes));
            }
            // Programs count on an atomic of any scope, with a fence for the system, to reach the host.
            if is_on_host && reaches_system {
                page.uses.current.widen_scope();
            }
            if let Some(site) = page.uses.last_writer() {
                memory.allocations[allocation].last_writer = Some((live.grid.spec.kernel_index as u32, site));
            }
            task.commit(allocation, index);
        }
        drop(task);
        self.changes += u64::from(live.grid.progress_count() != live.progress_count);
        (live.seen, live.polled, self.running, self.machine.log.is_muted) =
            (Some(self.changes), polled, None, false);

        let events = &mut self.outbox.events;
        let printed = std::mem::take(&mut self.machine.printed);
        events.extend((!printed.is_empty()).then_some(Event::Printed(printed)));
        let traffic = self.machine.profile.take(&live.grid.spec.kernel);
        events.extend((live.is_checked && !traffic.is_empty()).then_some(Event::Profile(traffic)));
        events.extend(
            live.grid.requests.conditions.drain(..).map(|(handle, value)| Event::Condition { handle, value }),
        );
        if let Status::Done(ending) = &live.status {
            let (kernel, is_checked) = (live.grid.spec.kernel.name.clone(), live.is_checked);
            events.push_back(Event::Done { kernel, is_checked, ending: ending.clone() });
            if *ending != Ok(Ending::Completed) {
                live.grid.requests.children.clear();
                live.tails.clear();
            }
            live.grid.retire(&mut self.machine, ending);
            if let Some(publication) = segment.publication.filter(|it| it.state.lock().history.is_some()) {
                self.retained.add(segment.moment, publication);
            }
        }
    }

    /// Gives the launch's next child a queue of its own.
    pub(super) fn start_child(&mut self, id: usize, live: &mut Live, child: Child) {
        if child.stream == DeviceStream::Tail {
            return live.tails.push(child);
        }
        // Only a kernel has threads that can hold part of its parent's work.
        let is_kernel = matches!(child.work, ChildWork::Kernel { .. });
        let clock = if is_kernel { &live.start } else { &self.queues.get(id).clock }.clone();
        let own = self.queues.add_child(id, clock);
        let stream = if live.grid.requests.uses_events { DeviceStream::Named(0) } else { child.stream };
        let end = Signal::default();
        if stream != DeviceStream::FireAndForget
            && let Some(signal) = live.latest.insert(stream, end.clone())
        {
            self.queues.push(own, QueueEntry::Await { signal, is_early: false });
        }
        self.queues.push(own, QueueEntry::Work(live.payload.clone(), Some((child.work, child.inherited))));
        self.queues.push(own, QueueEntry::Set(end));
        live.outstanding += 1;
    }

    /// A child's queue has run empty.
    pub(super) fn end_child(&mut self, parent: usize, clock: &Clock) {
        self.with_launch(parent, |_, live| {
            live.end.join(clock);
            live.outstanding -= 1;
        });
    }

    /// A launch and its children are done, so its tail launches take its place.
    pub(super) fn end_launch(&mut self, id: usize) {
        let queue = self.queues.get_mut(id);
        let Head::Launch(live) = std::mem::take(&mut queue.head) else {
            unreachable!("the queue has a launch")
        };
        queue.clock.join(&live.end);
        for tail in live.tails.into_iter().rev() {
            queue.steps.push_front(QueueEntry::Work(live.payload.clone(), Some((tail.work, tail.inherited))));
        }
        self.live_launches -= 1;
    }
}
