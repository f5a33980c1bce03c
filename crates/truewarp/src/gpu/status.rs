//! Which results a fault belongs to.
//!
//! Each call that can raise a fault has a [`Status`], which links to those of the calls that made its inputs. Memory
//! links to the status of the call that wrote it. So queuing work only adds links, and never waits. Once a call is
//! known to have run, its status is settled: the links are replaced by the faults, if any, that they lead to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::slot::{RESULT_BYTES, Slot};
use crate::Fault;
use crate::fault::decode;

/// Set by the host in a word that it has decoded, to tell that fault from a later one in the same word.
const SEEN: u64 = 1 << 62;

/// A thread that never synchronises keeps only this many of the faults that it caused.
const MAX_UNREPORTED: usize = 64;

/// One occurrence of a fault.
struct Raised {
    fault: Fault,
    is_reported: AtomicBool,
}

impl Raised {
    fn is_new(&self) -> bool {
        !self.is_reported.load(Relaxed)
    }

    fn report(&self) -> Fault {
        self.is_reported.store(true, Relaxed);
        self.fault
    }
}

/// The faults that one thread's calls have raised, each with the number of its queue.
type ThreadFaults = Mutex<Vec<(u64, Arc<Raised>)>>;

thread_local! {
    static OF_THIS_THREAD: Arc<ThreadFaults> = Arc::default();
}

/// Fails with the first fault of this thread's calls on that queue that nothing has reported, and forgets them all.
pub fn report_own(queue: u64) -> Result<(), Fault> {
    let take = |faults: &Arc<ThreadFaults>| faults.lock().extract_if(.., |own| own.0 == queue).collect();
    let own: Vec<_> = OF_THIS_THREAD.try_with(take).unwrap_or_default();
    own.iter().find(|(_, raised)| raised.is_new()).map_or(Ok(()), |(_, raised)| Err(raised.report()))
}

/// What a result has against it.
#[derive(Clone, Default)]
struct Faults {
    /// The result is meaningless, so every read fails.
    lasting: Option<Arc<Raised>>,
    /// Something did not fit, and what did is right. Reads fail until somebody has been told.
    until_reported: Option<Arc<Raised>>,
}

impl Faults {
    fn or(self, other: Faults) -> Faults {
        let until_reported = [self.until_reported, other.until_reported].into_iter().flatten();
        Faults {
            lasting: self.lasting.or(other.lasting),
            until_reported: { until_reported }.find(|it| it.is_new()),
        }
    }
}

#[derive(Clone, Default)]
struct Outcome {
    /// What its inputs had against them, and its own fault of bad data.
    faults: Faults,
    /// Its own fault of too little room.
    no_room: Option<Arc<Raised>>,
    result: [u64; RESULT_BYTES / 8],
}

struct Unsettled {
    /// `None` for a call that only passes on the faults of its inputs.
    slot: Option<Slot>,
    inputs: Vec<Link>,
    /// More work may still be queued under it, as when a graph is launched again.
    is_open: bool,
    /// What each word held when it was last decoded.
    seen: [Option<Arc<Raised>>; 2],
    queue: u64,
    thread: Option<Arc<ThreadFaults>>,
}

impl Unsettled {
    fn own_outcome(&mut self) -> Outcome {
        let Some(words) = self.slot.as_ref().map(Slot::words) else { return Outcome::default() };
        for (word, seen) in words.faults.iter().zip(&mut self.seen) {
            let bits = word.load(Relaxed);
            if bits & SEEN != 0 {
                continue;
            }
            *seen = decode(bits).err().map(|fault| Arc::new(Raised { fault, is_reported: false.into() }));
            if let Some(raised) = seen {
                word.store(bits | SEEN, Relaxed);
                if let Some(mut faults) = self.thread.as_ref().map(|faults| faults.lock()) {
                    let excess = (faults.len() + 1).saturating_sub(MAX_UNREPORTED);
                    faults.drain(..excess);
                    faults.push((self.queue, raised.clone()));
                }
            }
        }
        let ([lasting, no_room], result) =
            (self.seen.clone(), words.result.each_ref().map(|it| it.load(Relaxed)));
        Outcome { faults: Faults { lasting, until_reported: None }, no_room, result }
    }
}

enum State {
    Unsettled(Unsettled),
    Settled(Outcome),
}

/// What has become of one call.
pub struct Status(Mutex<State>);

impl Status {
    /// For a call that this thread has made on the queue of this number.
    pub fn new(queue: u64, slot: Option<Slot>, inputs: Vec<Link>, is_open: bool) -> Arc<Status> {
        let thread = slot.as_ref().and_then(|_| OF_THIS_THREAD.try_with(Arc::clone).ok());
        let unsettled = Unsettled { slot, inputs, is_open, seen: [None, None], queue, thread };
        Arc::new(Status(Mutex::new(State::Unsettled(unsettled))))
    }

    /// Adds to the inputs of an open status.
    pub fn depend_on(&self, inputs: impl IntoIterator<Item = Link>) {
        if let State::Unsettled(own) = &mut *self.0.lock() {
            own.inputs.extend(inputs.into_iter().filter(|input| !std::ptr::eq(&*input.status, self)));
        }
    }

    /// Says that no more work will be queued under it.
    pub fn close(&self) {
        if let State::Unsettled(own) = &mut *self.0.lock() {
            own.is_open = false;
        }
    }

    /// Settles it, or if it is open, notes what it has raised so far. The call must have run.
    pub fn settle(self: &Arc<Status>) {
        self.outcome();
    }

    /// The bytes of the result that the call, which must have run, left in its slot.
    pub fn result(self: &Arc<Status>) -> [u64; RESULT_BYTES / 8] {
        self.outcome().result
    }

    /// Walks the links in post-order, with a stack of its own: a chain is as long as the work that was queued.
    fn outcome(self: &Arc<Status>) -> Outcome {
        // Open statuses, and those that they lead to. A launcher may have gained an input that has not run yet.
        let mut provisional = FxHashMap::<*const Status, Outcome>::default();
        let (mut stack, mut next) = (Vec::new(), Some((self.clone(), true)));
        let mut last = Outcome::default();
        while let Some((status, may_settle)) = next.take().or_else(|| stack.pop()) {
            let inputs = match &*status.0.lock() {
                State::Settled(outcome) => {
                    last = outcome.clone();
                    continue;
                }
                State::Unsettled(own) => (own.inputs.clone(), own.is_open),
            };
            let (inputs, may_settle) = (inputs.0, may_settle && !inputs.1);
            let known =
                |link: &Link| link.settled().or_else(|| provisional.get(&Arc::as_ptr(&link.status)).cloned());
            if let Some(unknown) = inputs.iter().find(|link| known(link).is_none()) {
                next = Some((unknown.status.clone(), may_settle));
                // A launcher can read what was made from its own output. This entry ends such a cycle.
                provisional.insert(Arc::as_ptr(&status), Outcome::default());
                stack.push((status, may_settle));
                continue;
            }
            let inherited = inputs.iter().filter_map(|link| Some(link.faults_in(known(link)?)));
            let inherited = inherited.fold(Faults::default(), Faults::or);
            let mut state = status.0.lock();
            last = match &mut *state {
                State::Settled(outcome) => outcome.clone(),
                State::Unsettled(own) => {
                    let own = own.own_outcome();
                    Outcome { faults: inherited.or(own.faults), ..own }
                }
            };
            if may_settle {
                *state = State::Settled(last.clone());
            } else {
                provisional.insert(Arc::as_ptr(&status), last.clone());
            }
        }
        last
    }
}

impl Drop for Status {
    /// The statuses of a graph are never settled, and a recursive drop of their chain could overflow the stack.
    fn drop(&mut self) {
        let take_inputs = |status: &mut Status| match status.0.get_mut() {
            State::Unsettled(own) => std::mem::take(&mut own.inputs),
            State::Settled(_) => Vec::new(),
        };
        let mut links = take_inputs(self);
        while let Some(link) = links.pop() {
            links.extend(Arc::into_inner(link.status).iter_mut().flat_map(take_inputs));
        }
    }
}

/// Leads from data to the call that made it.
#[derive(Clone)]
pub struct Link {
    pub status: Arc<Status>,
    /// Whether the data is the call's count or other single result, which too little room makes wrong for good.
    pub is_count: bool,
}

impl Link {
    fn settled(&self) -> Option<Outcome> {
        match &*self.status.0.lock() {
            State::Settled(outcome) => Some(outcome.clone()),
            State::Unsettled(_) => None,
        }
    }

    fn faults_in(&self, Outcome { faults, no_room, .. }: Outcome) -> Faults {
        let (lasting, until_reported) = if self.is_count { (no_room, None) } else { (None, no_room) };
        faults.or(Faults { lasting, until_reported })
    }

    /// Whether it is known that it leads to no fault, and so can be dropped.
    pub fn is_clean(&self) -> bool {
        let faults = self.settled().map(|outcome| self.faults_in(outcome));
        faults.is_some_and(|faults| faults.lasting.is_none() && faults.until_reported.is_none())
    }

    /// Fails if the data has a fault. The call that made it must have run.
    pub fn check(&self) -> Result<(), Fault> {
        let Faults { lasting, until_reported } = self.faults_in(self.status.outcome());
        lasting.or(until_reported).map_or(Ok(()), |raised| Err(raised.report()))
    }
}
