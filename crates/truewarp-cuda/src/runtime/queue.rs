//! Hands work to the virtual GPU's queues, does each piece when it is due, and passes on the GPU's events.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use truewarp_vgpu::modules::ChildWork;
pub use truewarp_vgpu::system::Signal;
use truewarp_vgpu::system::{Event, Origin, Payload};

use super::Runtime;
use super::call::Call;
use super::modules::refused;
use super::transfers::Memcpy;
use super::work::{ValueOperation, Work};
use crate::handles::Handle;
use crate::host::process;
use crate::status::{Result, Status};

/// One of the virtual GPU's streams. A CUDA stream has one, and a graph one for each branch.
pub use truewarp_driver::Stream as Channel;

/// Work in a queue.
pub struct QueuedWork {
    pub origin: Origin,
    pub work: Work,
    /// How many pieces of work its kernel and that kernel's children have queued.
    pub descendants: AtomicUsize,
}

impl QueuedWork {
    pub fn of(payload: &Payload) -> &QueuedWork {
        payload.downcast_ref().expect("only jobs are queued")
    }
}

impl Runtime {
    /// Whether more than callbacks is left to run.
    pub fn holds_work(&self) -> bool {
        self.gpu.queued().any(|job| {
            !matches!(QueuedWork::of(job).work, Work::Callback(_) | Work::Allocate(_) | Work::Free(_))
        })
    }

    /// The point that a channel's queue has reached.
    pub fn signal(&mut self, channel: Channel) -> Signal {
        self.gpu.signal(channel)
    }

    pub fn await_signal(&mut self, channel: Channel, signal: Signal) {
        self.gpu.await_signal(channel, &signal, false);
    }

    pub fn order(&mut self, earlier: Channel, later: Channel) {
        let signal = self.signal(earlier);
        self.await_signal(later, signal);
    }
}

impl Call {
    /// Queues work. It fails here if it can be seen to.
    pub fn perform(&mut self, channel: Channel, origin: Origin, work: Work) -> Result {
        match work {
            Work::Nothing | Work::Graph(_) | Work::Conditional(_) => return Ok(()),
            Work::Record(event) => return self.record_on(channel, event),
            Work::Wait(event) => return self.wait_on(channel, event),
            Work::Launch(_) | Work::Routine(_) => self.count_launch(),
            Work::Allocate(number) => self.book_allocation(number),
            Work::Free(address) => self.book_free(origin, address)?,
            // A wait holds up those that follow it.
            Work::Values(all) if all.len() != 1 => {
                return all
                    .iter()
                    .try_for_each(|&one| self.perform(channel, origin, Work::Values([one].into())));
            }
            _ => {}
        }
        let job: Payload = Arc::new(QueuedWork { origin, work, descendants: AtomicUsize::new(0) });
        self.note_runner();
        let outcome = match (self.gpu.submit(channel, &job), &QueuedWork::of(&job).work) {
            (false, _) => Ok(()),
            (true, &Work::Callback(callback)) => {
                self.put_off_callback(channel, origin, callback);
                Ok(())
            }
            (true, _) => self.run(channel, &job, None),
        };
        self.run_ready();
        outcome
    }

    /// Runs all work that can run.
    pub fn run_ready(&mut self) {
        self.note_runner();
        while let Some(event) = self.gpu.next_event() {
            self.handle(event);
        }
    }

    pub(super) fn handle(&mut self, event: Event) {
        match event {
            // The call that queued it has returned, and a transfer that fails has its own finding.
            Event::Due { stream, payload, child } => _ = self.run(stream, &payload, child),
            Event::Found(found) => self.report_found(&found),
            Event::Progress(progress) => self.launches.show(progress),
            Event::Profile(traffic) => super::profile::send(traffic),
            Event::Printed(text) => {
                self.launches.erase_progress();
                process::print(&text);
            }
            Event::Condition { handle, value } => {
                self.graphs.conditions.0.entry(Handle(handle as usize)).and_modify(|it| it.value = value);
            }
            Event::Done { kernel, is_checked, ending } => self.end_launch(&kernel, is_checked, ending),
        }
    }

    fn run(&mut self, channel: Channel, payload: &Payload, child: Option<ChildWork>) -> Result {
        let QueuedWork { origin, work, .. } = QueuedWork::of(payload);
        self.waits.note_change();
        let outcome = match (child, work) {
            (None, &Work::Callback(callback)) => {
                self.start_callback(channel, *origin, callback);
                return Ok(());
            }
            _ if self.sticky_error.status.is_some() => Ok(()),
            (Some(child), _) => {
                self.run_child(channel, payload, child);
                Ok(())
            }
            (None, Work::Launch(launch)) => self.begin_launch(channel, payload, launch),
            (None, work) => self.run_other(channel, *origin, work),
        };
        self.gpu.finish(channel);
        outcome
    }

    fn run_other(&mut self, channel: Channel, origin: Origin, work: &Work) -> Result {
        match work {
            Work::Copy(copy, owners) => self.run_copy(copy, channel, origin, owners)?,
            Work::StagedCopy(copy, bytes) => {
                let from = truewarp_vgpu::system::Rows {
                    address: bytes.as_ptr().expose_provenance() as u64,
                    ..copy.from
                };
                self.run_copy(&Memcpy { from, ..*copy }, channel, origin, &Default::default())?
            }
            Work::DeferredCopy(copy) => self.run_deferred_copy(copy, channel, origin)?,
            Work::Routine(routine) => routine.run(self, channel, origin)?,
            Work::Fill(fill) => self.run_fill(fill, channel, origin)?,
            Work::Values(one) => match one[0] {
                ValueOperation::Wait(word, comparison) => {
                    self.gpu.await_value(origin, channel, word, comparison)
                }
                ValueOperation::Write(word) => self
                    .gpu
                    .write_value(origin, channel, word)
                    .map_err(|refusal| refused(origin.name, refusal))?,
            },
            &Work::Allocate(number) if !self.gpu.allocate_in_order(origin, channel, number) => {
                return Err(Status::OutOfMemory.because("the graph's memory does not fit"));
            }
            &Work::Free(address) => {
                if let Some(found) = self.gpu.locate(address).filter(|it| !it.freed) {
                    self.allocations.get(found.number).inspect(|allocation| self.report_unused(allocation));
                    self.gpu.free_in_order(origin, channel, found.number);
                    self.allocations
                        .get(found.number)
                        .inspect(|allocation| self.allocations.retire(allocation));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
