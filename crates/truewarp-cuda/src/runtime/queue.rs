//! Runs work. It runs within the call that queues it, and vector clocks say what could have overlapped.
//!
//! The exception is a callback, which may wait for the very thread that queued it. It gets a thread
//! of its own, and holds up its stream and whatever waits for that.

use std::collections::{BTreeMap, VecDeque};
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Condvar;
use truewarp_vgpu::hosted::{Marker, Origin};

use super::work::{Callback, Work};
use super::{GPU, Runtime, findings, memory, stalls};
use crate::call::{self, Call};
use crate::host::watch;
use crate::status::{Result, Status};

/// A call waits this long for a callback that it started, so that most runs can be replayed exactly.
const PATIENCE: Duration = Duration::from_millis(50);

static PROGRESS: Condvar = Condvar::new();

/// One of the virtual GPU's streams. A CUDA stream has one, and a graph one for each branch.
pub use truewarp_driver::Stream as Lane;

/// A point in a lane, set when the lane gets there.
pub type Signal = Arc<OnceLock<(Marker, Instant)>>;

enum Step {
    Run(Origin, Work),
    Set(Signal),
    Await(Signal),
}

#[derive(Default)]
pub struct Queue {
    /// The steps of each lane that is held up, by its number. The first is what holds it.
    held: BTreeMap<usize, VecDeque<Step>>,
    has_started_callback: bool,
    /// Why a kernel was aborted. Nothing runs after that.
    pub fault: Option<Status>,
    is_fault_known: bool,
}

impl Queue {
    pub fn known_fault(&self) -> Option<Status> {
        self.fault.filter(|_| self.is_fault_known)
    }

    pub fn forget_fault(&mut self) {
        stalls::confirm();
        (self.fault, self.is_fault_known) = (None, false);
    }

    pub fn holds(&self, lane: Lane) -> bool {
        self.held.contains_key(&lane.0)
    }

    /// Whether more than callbacks is left to run.
    pub fn holds_work(&self) -> bool {
        let is_work =
            |step: &Step| matches!(step, Step::Run(_, Work::Launch(_) | Work::Copy(..) | Work::Fill(_)));
        self.held.values().flatten().any(is_work)
    }
}

impl Call {
    /// Queues work. It fails here if it can be seen to.
    pub fn perform(&mut self, lane: Lane, origin: Origin, work: Work) -> Result {
        match work {
            Work::Nothing | Work::Graph(_) | Work::Choose(_) => return Ok(()),
            Work::Record(event) => return self.record_on(lane, event),
            Work::Wait(event) => return self.wait_on(lane, event),
            Work::Allocate(number) => self.book_allocation(number),
            Work::Free(address) => self.book_free(origin, address)?,
            Work::Launch(_) | Work::Copy(..) | Work::Fill(_) | Work::Callback(_) => {}
        }
        self.push(lane, Step::Run(origin, work))
    }

    /// The point that a lane's queue has reached.
    pub fn signal(&mut self, lane: Lane) -> Signal {
        let signal = Signal::default();
        self.push(lane, Step::Set(signal.clone())).expect("only work fails");
        signal
    }

    pub fn await_signal(&mut self, lane: Lane, signal: Signal) {
        self.push(lane, Step::Await(signal)).expect("only work fails");
    }

    pub fn order(&mut self, earlier: Lane, later: Lane) {
        let signal = self.signal(earlier);
        self.await_signal(later, signal);
    }

    fn push(&mut self, lane: Lane, step: Step) -> Result {
        if self.queue.holds(lane) || !self.advance(lane, &step)? {
            self.queue.held.entry(lane.0).or_default().push_back(step);
        }
        Ok(())
    }

    /// Returns whether the step is over.
    fn advance(&mut self, lane: Lane, step: &Step) -> Result<bool> {
        match step {
            Step::Set(signal) => drop(signal.set((GPU.mark(lane), Instant::now()))),
            Step::Await(signal) => return Ok(signal.get().map(|it| GPU.await_marker(lane, &it.0)).is_some()),
            &Step::Run(_, Work::Callback(callback)) => {
                self.start_callback(lane, callback);
                return Ok(false);
            }
            Step::Run(..) if self.queue.fault.is_some() => {
                if stalls::is_beside(&GPU.mark(lane)) {
                    stalls::give_up();
                }
            }
            Step::Run(origin, work) => {
                findings::during(Some(*origin), || self.run(lane, *origin, work))?;
                stalls::place(lane);
            }
        }
        Ok(true)
    }

    fn run(&mut self, lane: Lane, origin: Origin, work: &Work) -> Result {
        match work {
            Work::Launch(launch) => self.queue.fault = self.run_family(lane, origin, launch)?,
            Work::Copy(copy, owners) => copy.run(lane, origin, owners)?,
            Work::Fill(fill) => fill.run(lane, origin)?,
            &Work::Allocate(number) if !GPU.allocate_in_order(origin, lane, number) => {
                return Err(Status::OutOfMemory.because("the graph's memory does not fit"));
            }
            &Work::Free(address) => {
                if let Some(found) = GPU.locate(address).filter(|it| !it.freed) {
                    memory::block(found.number).inspect(findings::unused);
                    GPU.free_in_order(origin, lane, found.number);
                    memory::block(found.number).inspect(memory::Block::retire);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn start_callback(&mut self, lane: Lane, callback: Callback) {
        // A callback may tell any thread that the stream has got this far.
        GPU.wait(Some(&GPU.mark(lane)));
        watch::apply();
        self.queue.has_started_callback = true;
        let status = self.queue.fault.unwrap_or(Status::Success);
        let run = move || {
            call::become_callback_thread();
            match callback {
                Callback::Plain(..) if status != Status::Success => {}
                Callback::Plain(function, data) => function(with_exposed_provenance_mut(data)),
                Callback::WithStatus(function, stream, data) => {
                    function(stream, status as i32, with_exposed_provenance_mut(data))
                }
            }
            call::locked("a callback", |call| call.resume(lane));
        };
        std::thread::Builder::new().stack_size(8 << 20).spawn(run).expect("a thread can start");
    }

    /// Goes on after a lane's callback, with that lane and all that were waiting for it.
    fn resume(&mut self, lane: Lane) {
        self.queue.held.get_mut(&lane.0).and_then(VecDeque::pop_front);
        let mut next = Some(lane.0);
        while let Some(number) = next {
            let mut steps = self.queue.held.remove(&number).unwrap_or_default();
            // The calls that queued these have returned, and a transfer that fails has its own finding.
            while steps.pop_front_if(|step| self.advance(Lane(number), step).unwrap_or(true)).is_some() {}
            if !steps.is_empty() {
                self.queue.held.insert(number, steps);
            }
            let is_free =
                |steps: &VecDeque<Step>| matches!(&steps[0], Step::Await(signal) if signal.get().is_some());
            next = self.queue.held.iter().find(|(_, steps)| is_free(steps)).map(|(&number, _)| number);
        }
        self.queue.has_started_callback = false;
        watch::apply();
        PROGRESS.notify_all();
    }

    /// Lets other threads run until no lane is held up, or the time is over.
    pub fn drain(&mut self, limit: Option<Duration>) {
        let is_busy = |runtime: &mut Runtime| !runtime.queue.held.is_empty();
        match limit {
            Some(limit) => _ = PROGRESS.wait_while_for(&mut self.runtime, is_busy, limit),
            None => PROGRESS.wait_while(&mut self.runtime, is_busy),
        }
    }

    pub fn await_callbacks(&mut self) {
        if std::mem::take(&mut self.queue.has_started_callback) {
            self.drain(Some(PATIENCE));
        }
    }

    pub fn wait_for(&mut self, signal: &Signal) -> Result {
        PROGRESS.wait_while(&mut self.runtime, |_| signal.get().is_none());
        self.poll(signal)
    }

    /// A program that is told of an end has waited for it.
    pub fn poll(&mut self, signal: &Signal) -> Result {
        let (marker, _) = signal.get().ok_or(Status::NotReady.quietly())?;
        GPU.wait(Some(marker));
        if stalls::is_beside(marker) { Ok(()) } else { self.learn_of_fault() }
    }

    pub fn wait_for_all(&mut self) -> Result {
        self.drain(None);
        GPU.wait(None);
        self.learn_of_fault()
    }

    fn learn_of_fault(&mut self) -> Result {
        stalls::confirm();
        self.queue.is_fault_known = self.queue.fault.is_some();
        self.healthy()
    }
}
