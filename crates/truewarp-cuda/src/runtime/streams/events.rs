//! Events.

use truewarp_vgpu::system::{Signal, System};

use crate::handles::{Handle, Object, Table};
use crate::runtime::work::Channel;
use crate::status::Result;

pub struct Event {
    pub context: Handle,
    pub is_timed: bool,
    pub state: EventState,
    /// Whether it fires when a kernel lets its dependents start, and not when that kernel ends.
    pub is_early: bool,
    /// How many queries in a row have been told that it is not ready.
    pub refusals: u8,
}

#[derive(Clone)]
pub enum EventState {
    Unrecorded,
    Recorded(Signal),
    /// It stands for these nodes of a capture's graph.
    Captured(Handle, Vec<Handle>),
}

impl Object for Event {
    const NOUN: &str = "event";
}

#[derive(Default)]
pub struct Events(Table<Event>);

impl Events {
    pub fn create(&mut self, context: Handle, is_timed: bool) -> Handle {
        self.0.add(Event { context, is_timed, state: EventState::Unrecorded, is_early: false, refusals: 0 })
    }

    pub fn get(&mut self, event: Handle) -> Result<&mut Event> {
        self.0.get(event)
    }

    pub fn remove(&mut self, event: Handle) -> Result {
        self.0.remove(event).map(drop)
    }

    pub fn remove_all_of(&mut self, context: Handle) {
        self.0.0.retain(|_, event| event.context != context);
    }

    pub fn record(&mut self, gpu: &mut System, channel: Channel, event: Handle) -> Result {
        let signal = gpu.signal(channel);
        let found = self.get(event)?;
        (found.state, found.is_early) = (EventState::Recorded(signal), false);
        Ok(())
    }

    /// Makes a channel wait for an event's latest record, if it has one.
    pub fn wait(&self, gpu: &mut System, channel: Channel, event: Handle) -> Result {
        if let Event { state: EventState::Recorded(signal), is_early, .. } = self.0.lookup(event)? {
            gpu.await_signal(channel, signal, *is_early);
        }
        Ok(())
    }
}
