//! What a kernel has asked of the device runtime, and that has yet to be done.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::modules::ChildWork;
use crate::shadow::vector_clock::VectorClock;

/// One of a launch's own streams.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum DeviceStream {
    /// The null stream of this block.
    Block(u32),
    /// By actor and lane.
    Thread(u32, usize),
    Named(u64),
    /// It orders nothing.
    FireAndForget,
    /// It waits for the launch and all else that the launch queues.
    Tail,
}

/// Work that a kernel has queued.
pub(crate) struct Child {
    pub work: ChildWork,
    pub stream: DeviceStream,
    /// What the thread that queued it knew.
    pub inherited: VectorClock,
}

/// What a launch has asked for.
#[derive(Default)]
pub(crate) struct Requests {
    pub children: VecDeque<Child>,
    /// The handle of a graph's condition, and its new value.
    pub conditions: Vec<(u64, u32)>,
    /// Whether it has used an event. Its children then all go in one order, which includes the event's.
    pub uses_events: bool,
    pub(in crate::exec) handles: u64,
    /// By the address of the buffer that their parameters are being written to.
    pub(in crate::exec) prepared: FxHashMap<u64, ChildWork>,
}
