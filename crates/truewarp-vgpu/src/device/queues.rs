//! Streams, and the order of the work queued on them.

use rustc_hash::FxHashMap;
use truewarp_driver::{Event, Result, Stream};

use super::kernels::Loaded;
use super::{State, refused};
use crate::checks::streams::{Clash, Clock, Moment, Running, Touch, Work};
use crate::exec::Machine;
use crate::memory::PAGE_BYTES;
use crate::report::{Access, Action, Agent, Cause, Fault, Place};

#[derive(Default)]
pub(super) struct Queues {
    /// Stream `n` is at `n - 1`, until it is destroyed.
    clocks: Vec<Option<Clock>>,
    /// What the host has waited for.
    pub host: Clock,
    events: FxHashMap<Event, Clock>,
    recorded: usize,
}

impl Queues {
    pub fn create(&mut self) -> Stream {
        self.clocks.push(Some(Clock::default()));
        Stream(self.clocks.len())
    }

    pub fn destroy(&mut self, stream: Stream) -> Result<()> {
        self.clock(stream, "destroy_stream")?;
        self.clocks[stream.0 - 1] = None;
        Ok(())
    }

    pub fn clock(&mut self, stream: Stream, call: &'static str) -> Result<&mut Clock> {
        live_clock(&mut self.clocks, stream, call)
    }

    pub fn live(&mut self, stream: Stream) -> &mut Clock {
        self.clock(stream, "").expect("the stream is live")
    }

    /// Notes that the host has waited for this much, or with nothing for every live stream.
    pub fn wait(&mut self, done: Option<&Clock>) {
        match done {
            Some(done) => self.host.join(done),
            None => {
                let streams = self.clocks.iter().zip(1..);
                streams
                    .for_each(|(done, stream)| done.iter().for_each(|done| self.host.join_one(done, stream)));
            }
        }
    }

    pub fn order(&mut self, earlier: Stream, later: Stream) -> Result<()> {
        let done = self.clock(earlier, "order")?.clone();
        self.clock(later, "order")?.join(&done);
        Ok(())
    }

    pub fn record(&mut self, stream: Stream) -> Result<Event> {
        let done = self.clock(stream, "record")?.clone();
        self.recorded += 1;
        self.events.insert(Event(self.recorded), done);
        Ok(Event(self.recorded))
    }

    /// Notes that the host has seen the event pass.
    pub fn pass(&mut self, event: Event) -> Result<()> {
        self.host.join(self.events.get(&event).ok_or_else(|| refused("has_passed", "no such event"))?);
        Ok(())
    }

    pub fn destroy_event(&mut self, event: Event) -> Result<()> {
        self.events.remove(&event).map(drop).ok_or_else(|| refused("destroy_event", "no such event"))
    }

    pub fn synchronize(&mut self, stream: Stream) -> Result<()> {
        self.host.join(live_clock(&mut self.clocks, stream, "synchronize")?);
        Ok(())
    }

    /// Whether the findings of this work should be handed over. Nobody can wait for a destroyed stream.
    pub fn is_due(&self, moment: Moment) -> bool {
        self.host.covers(moment) || self.clocks[moment.stream - 1].is_none()
    }
}

fn live_clock<'c>(
    clocks: &'c mut [Option<Clock>],
    stream: Stream,
    call: &'static str,
) -> Result<&'c mut Clock> {
    let clock = clocks.get_mut(stream.0.wrapping_sub(1)).and_then(Option::as_mut);
    clock.ok_or_else(|| refused(call, "no such stream"))
}

/// One piece of work as it runs.
pub(super) struct Task<'a> {
    pub machine: &'a mut Machine,
    pub kernels: &'a [Loaded],
    pub running: Running<'a>,
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        self.machine.memory.end_work(self.running.host);
    }
}

impl State {
    pub(super) fn queue(&mut self, stream: Stream, work: Work) -> Result<Task<'_>> {
        let Queues { clocks, host, .. } = &mut self.queues;
        let clock = live_clock(clocks, stream, if let Work::Call(name) = work { name } else { "launch" })?;
        clock.join(host);
        let moment = clock.advance(stream.0);
        self.machine.log.now = moment;
        Ok(Task {
            machine: &mut self.machine,
            kernels: &self.kernels,
            running: Running { work, moment, clock, host, call: None, signals_host: false },
        })
    }
}

impl Task<'_> {
    /// Checks this work's use of a page against other streams.
    pub fn commit(&mut self, allocation: usize, page: usize) {
        let memory = &mut self.machine.memory;
        memory.note_use(allocation);
        if let Some((_, birth)) =
            memory.allocations[allocation].birth.filter(|it| !self.running.clock.covers(it.0))
            && let Some((later, offset)) = memory.page(allocation, page).uses.first_marked(&self.running)
        {
            let earlier = Access { action: Action::Allocate, ..self.access(birth) };
            let place = self.place(allocation, page, offset);
            let fault = Fault::StreamRace { earlier, later: self.access(later), place };
            self.machine.log.record(Cause::StreamRace([birth.work, later.work]), 1, || fault);
        }
        if let Some(clash) = self.machine.memory.page(allocation, page).uses.commit(&self.running) {
            self.report_clash(allocation, page, clash);
        }
    }

    /// Frees a live allocation, which no work that this is not ordered after may use.
    pub fn free(&mut self, allocation: usize) {
        self.machine.memory.unpack(allocation);
        let mut pages = self.machine.memory.allocations[allocation].region.touched_pages();
        let clash = pages.find_map(|(index, page)| Some((index, page.uses.hand_over(&self.running)?)));
        drop(pages);
        if let Some((page, Clash { earlier, later, offset })) = clash {
            let free = Access { action: Action::Free, ..self.access(later) };
            let place = self.place(allocation, page, offset);
            let fault = Fault::FreedInUse { access: self.access(earlier), free, place };
            self.machine.log.record(Cause::StreamRace([earlier.work, later.work]), 1, || fault);
        }
        self.machine.memory.free(allocation);
    }

    fn place(&self, allocation: usize, page: usize, offset: usize) -> Place {
        self.machine.memory.allocations[allocation].place(allocation, (page * PAGE_BYTES + offset) as i64)
    }

    pub fn report_clash(&mut self, allocation: usize, page: usize, Clash { earlier, later, offset }: Clash) {
        let place = self.place(allocation, page, offset);
        let fault = Fault::StreamRace { earlier: self.access(earlier), later: self.access(later), place };
        self.machine.log.record(Cause::StreamRace([earlier.work, later.work]), 1, || fault);
    }

    pub fn access(&self, touch: Touch) -> Access {
        access(self.kernels, touch)
    }
}

pub(super) fn access(kernels: &[Loaded], Touch { work, stream, writes, pc, call }: Touch) -> Access {
    let by = match work {
        Work::Kernel(index) => Agent::Kernel { site: kernels[index].kernel.site(pc), stream, call },
        Work::Call(name) => Agent::Call { name: name.into(), stream, call },
    };
    Access { by, action: Action::plain(writes) }
}
