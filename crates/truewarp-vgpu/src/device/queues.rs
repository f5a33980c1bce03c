//! Streams, and the order of the work queued on them.

use truewarp_driver::{Result, Stream};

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
    host: Clock,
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

    pub fn order(&mut self, earlier: Stream, later: Stream) -> Result<()> {
        let done = self.clock(earlier, "order")?.clone();
        self.clock(later, "order")?.join(&done);
        Ok(())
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

impl State {
    pub(super) fn queue(&mut self, stream: Stream, work: Work) -> Result<Task<'_>> {
        let Queues { clocks, host } = &mut self.queues;
        let clock = live_clock(clocks, stream, if let Work::Call(name) = work { name } else { "launch" })?;
        clock.join(host);
        let moment = clock.advance(stream.0);
        self.machine.log.now = moment;
        Ok(Task {
            machine: &mut self.machine,
            kernels: &self.kernels,
            running: Running { work, moment, clock, host },
        })
    }
}

impl Task<'_> {
    /// Checks this work's use of a page against other streams.
    pub fn commit(&mut self, allocation: usize, page: usize) {
        if let Some(clash) = self.machine.memory.page(allocation, page).uses.commit(&self.running) {
            self.report_clash(allocation, page, clash);
        }
    }

    pub fn report_clash(&mut self, allocation: usize, page: usize, Clash { earlier, later, offset }: Clash) {
        let target = self.machine.memory.allocations[allocation].target(allocation);
        let place = Place::Within(target, (page * PAGE_BYTES + offset) as i64);
        let fault = Fault::StreamRace { earlier: self.access(earlier), later: self.access(later), place };
        self.machine.log.record(Cause::StreamRace([earlier.work, later.work]), 1, || fault);
    }

    pub fn access(&self, Touch { work, stream, writes, pc }: Touch) -> Access {
        let by = match work {
            Work::Kernel(index) => Agent::Kernel { site: self.kernels[index].kernel.site(pc), stream },
            Work::Call(name) => Agent::Call { name, stream },
        };
        Access { by, action: Action::plain(writes) }
    }
}
