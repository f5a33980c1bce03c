//! Streams: what each is ordered after, and the steps that wait in it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashMap;
use truewarp_driver::Stream;

use super::launches::Live;
use super::values::ValueWait;
use super::{Payload, System};
use crate::modules::ChildWork;
use crate::report::FIRST_CHILD_STREAM;
use crate::shadow::clock::{Clock, Moment};
use crate::shadow::vector_clock::VectorClock;

/// Children take turns at this many places in the clocks. Two that share one seem ordered, which can hide a race.
const CHILD_TIMELINES: usize = 64;

/// All the work that a stream was ordered after at one time.
#[derive(Clone, Default)]
pub struct Marker {
    pub(super) clock: Clock,
    /// What is complete when the last kernel lets its dependents start, if that is less.
    early: Option<Clock>,
}

/// A point in a stream, which is set when the stream gets there.
#[derive(Clone, Default)]
pub struct Signal(Arc<OnceLock<(Marker, Instant)>>);

impl Signal {
    /// What came before it, once it is set.
    pub fn marker(&self) -> Option<&Marker> {
        self.0.get().map(|it| &it.0)
    }

    /// When it was set.
    pub fn time(&self) -> Option<Instant> {
        self.0.get().map(|it| it.1)
    }
}

pub(super) enum QueueEntry {
    /// A child comes with what the thread that queued it knew.
    Work(Payload, Option<(ChildWork, VectorClock)>),
    Set(Signal),
    Await {
        signal: Signal,
        is_early: bool,
    },
}

/// What a queue is doing.
#[derive(Default)]
pub(super) enum Head {
    #[default]
    Free,
    /// The client has its work. The vector clock is a child's.
    Handed(VectorClock),
    Launch(Box<Live>),
    Value(ValueWait),
}

#[derive(Default)]
pub(super) struct Queue {
    pub clock: Clock,
    /// As in a marker.
    pub early: Option<Clock>,
    /// What its next work comes after, but a kernel only once it has waited for its prerequisites.
    pub deferred: Clock,
    /// Its place in the clocks.
    pub timeline: usize,
    pub head: Head,
    pub steps: VecDeque<QueueEntry>,
    /// The queue of the launch whose child it holds.
    pub parent: Option<usize>,
}

impl Queue {
    fn marker(&self) -> Marker {
        let mut clock = self.clock.clone();
        clock.join(&self.deferred);
        Marker { clock, early: self.early.clone() }
    }

    pub fn set(&self, signal: &Signal) {
        signal.0.get_or_init(|| (self.marker(), Instant::now()));
    }

    pub fn come_after(&mut self, marker: &Marker, is_early: bool) {
        let firm = marker.early.as_ref().filter(|_| is_early).unwrap_or(&marker.clock);
        self.clock.join(firm);
        self.early.iter_mut().for_each(|early| early.join(firm));
        if is_early {
            self.deferred.join(&marker.clock);
        }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    all: FxHashMap<usize, Queue>,
    /// Those that have a head or steps.
    pub busy: BTreeSet<usize>,
    /// All the work that has begun.
    pub ticks: Clock,
    timelines: usize,
    child_timelines: Vec<usize>,
    children: usize,
}

impl Queues {
    pub fn get(&self, id: usize) -> &Queue {
        &self.all[&id]
    }

    pub fn get_mut(&mut self, id: usize) -> &mut Queue {
        self.all.get_mut(&id).expect("the stream is live")
    }

    pub fn remove(&mut self, id: usize) -> Option<Queue> {
        self.busy.remove(&id);
        self.all.remove(&id)
    }

    pub fn push(&mut self, id: usize, step: QueueEntry) {
        self.get_mut(id).steps.push_back(step);
        self.busy.insert(id);
    }

    /// Gives work other than a launch its moment, and all that it comes after.
    pub fn advance(&mut self, stream: Stream, host: &Clock) -> (Moment, Clock) {
        let queue = self.all.get_mut(&stream.0).expect("the stream is live");
        let moment = self.ticks.advance(queue.timeline);
        queue.clock.join(host);
        queue.clock.join(&std::mem::take(&mut queue.deferred));
        queue.clock.raise(moment);
        queue.early = None;
        (moment, queue.clock.clone())
    }

    /// Makes an empty queue for one piece of a launch's work.
    pub fn add_child(&mut self, parent: usize, clock: Clock) -> usize {
        if self.child_timelines.len() < CHILD_TIMELINES {
            self.timelines += 1;
            self.child_timelines.push(self.timelines);
        }
        let (id, timeline) =
            (FIRST_CHILD_STREAM + self.children, self.child_timelines[self.children % CHILD_TIMELINES]);
        self.children += 1;
        self.all.insert(id, Queue { clock, timeline, parent: Some(parent), ..Queue::default() });
        id
    }
}

impl System {
    /// A stream that is ordered after nothing but what the host has waited for.
    pub fn create_stream(&mut self) -> Stream {
        let queues = &mut self.queues;
        queues.timelines += 1;
        queues.all.insert(queues.timelines, Queue { timeline: queues.timelines, ..Queue::default() });
        Stream(queues.timelines)
    }

    pub(crate) fn is_live(&self, stream: Stream) -> bool {
        self.queues.all.contains_key(&stream.0)
    }

    /// It must not be busy.
    pub(crate) fn destroy_stream(&mut self, stream: Stream) {
        self.queues.remove(stream.0);
    }

    /// Whether work in the stream has yet to end.
    pub fn is_busy(&self, stream: Stream) -> bool {
        self.queues.busy.contains(&stream.0)
    }

    /// Whether no stream is busy.
    pub fn is_idle(&self) -> bool {
        self.queues.busy.is_empty()
    }

    /// Queues work. If this returns true the work is due at once; otherwise [`Event::Due`](super::Event::Due) says when.
    ///
    /// To do it, the client calls [`launch`](Self::launch), [`await_value`](Self::await_value), or any number of
    /// transfers. In any case it then calls [`finish`](Self::finish), which it may put off to hold the stream up.
    pub fn submit(&mut self, stream: Stream, payload: &Payload) -> bool {
        self.renew_wakes();
        let is_free = self.queues.busy.insert(stream.0);
        match is_free {
            true => self.queues.get_mut(stream.0).head = Head::Handed(VectorClock::default()),
            false => self.queues.push(stream.0, QueueEntry::Work(payload.clone(), None)),
        }
        is_free
    }

    /// The client has done its part of the stream's work.
    pub fn finish(&mut self, stream: Stream) {
        if let Some(queue) =
            self.queues.all.get_mut(&stream.0).filter(|it| matches!(it.head, Head::Handed(_)))
        {
            queue.head = Head::Free;
        }
    }

    /// What the stream has done so far, or is ordered after.
    pub fn position(&self, stream: Stream) -> Marker {
        self.queues.get(stream.0).marker()
    }

    /// The point that the stream's queue has reached.
    pub fn signal(&mut self, stream: Stream) -> Signal {
        let signal = Signal::default();
        match self.is_busy(stream) {
            true => self.queues.push(stream.0, QueueEntry::Set(signal.clone())),
            false => self.queues.get(stream.0).set(&signal),
        }
        signal
    }

    /// Orders the stream's later work after a signal. With `is_early`, its next kernel may start as soon as the kernel
    /// before the signal lets dependents do so.
    pub fn await_signal(&mut self, stream: Stream, signal: &Signal, is_early: bool) {
        match signal.marker().filter(|_| !self.is_busy(stream)) {
            Some(marker) => self.queues.get_mut(stream.0).come_after(marker, is_early),
            None => self.queues.push(stream.0, QueueEntry::Await { signal: signal.clone(), is_early }),
        }
    }

    /// The payloads of all work that is not yet due.
    pub fn queued(&self) -> impl Iterator<Item = &Payload> {
        let steps = self.queues.busy.iter().flat_map(|&id| &self.queues.get(id).steps);
        steps.filter_map(|step| if let QueueEntry::Work(payload, _) = step { Some(payload) } else { None })
    }
}
