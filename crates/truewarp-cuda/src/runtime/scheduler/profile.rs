//! Passes a launch's memory traffic on to the command.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use truewarp_diagnostics::{Route, Site, Traffic};

use crate::protocol::{self, Event, Stack};
use crate::runtime::reports::findings::frame;

/// A stack can be kilobytes long, so each is sent once.
pub(super) fn send(counts: Vec<(Site, Route, Traffic)>) {
    static SENT: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let (mut stacks, mut traffic) = (Vec::new(), Vec::new());
    for (Site { kernel, frames }, route, count) in counts {
        let stack = Stack::Device { kernel: kernel.to_string(), frames: frames.iter().map(frame).collect() };
        let id = protocol::hash(&stack);
        stacks.extend(SENT.lock().insert(id).then_some(stack));
        traffic.push((id, route, count));
    }
    protocol::send(Event::Profile { stacks, traffic });
}
