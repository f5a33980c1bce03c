//! Events.

use super::call::Call;
use super::queue::{Channel, Signal};
use super::work::Work;
use crate::handles::{Handle, Object};
use crate::status::{Error, Result, Status};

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

fn outside_capture() -> Error {
    Status::IllegalState.because("the external flag is only for a stream that is capturing")
}

impl Call {
    /// In a capture, an external record is a node, and any other only links streams.
    pub fn record(&mut self, event: Handle, stream: Handle, is_external: bool) -> Result {
        let context = self.events.get(event)?.context;
        if context != self.stream(stream)?.context {
            return Err(Status::InvalidHandle
                .because("the event and the stream belong to different devices or contexts"));
        }
        match self.stream(stream)?.capturing.clone() {
            None if is_external => Err(outside_capture()),
            Some(capturing) if !is_external => {
                self.valid_capture(capturing.capture)?;
                let found = self.events.get(event)?;
                (found.state, found.is_early) =
                    (EventState::Captured(capturing.capture, capturing.after), false);
                Ok(())
            }
            _ => self.submit(stream, Work::Record(event)),
        }
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle, is_external: bool) -> Result {
        let (stream, state) = (self.resolve(stream)?, self.events.get(event).map(|it| it.state.clone()));
        let state = state.map_err(|error| self.invalidate_capture_of(stream, error))?;
        let capture = self.streams.table.get(stream)?.capturing.as_ref().map(|it| it.capture);
        match (state, capture) {
            (_, None) if is_external => Err(outside_capture()),
            (EventState::Captured(capture, nodes), _) if !is_external => {
                let is_early = self.events.get(event)?.is_early;
                self.join_capture(stream, capture, nodes, is_early)
            }
            (EventState::Recorded(_), Some(capture)) if !is_external => Err(self.invalidate(
                capture,
                Status::CaptureIsolation.because("the event was recorded outside the capture"),
            )),
            (EventState::Unrecorded, Some(_)) if !is_external => Ok(()),
            _ => self.submit(stream, Work::Wait(event)),
        }
    }

    pub fn record_on(&mut self, channel: Channel, event: Handle) -> Result {
        let signal = self.signal(channel);
        let found = self.events.get(event)?;
        (found.state, found.is_early) = (EventState::Recorded(signal), false);
        Ok(())
    }

    pub fn wait_on(&mut self, channel: Channel, event: Handle) -> Result {
        if let EventState::Recorded(signal) = self.events.get(event)?.state.clone() {
            let is_early = self.events.get(event)?.is_early;
            self.gpu.await_signal(channel, &signal, is_early);
        }
        Ok(())
    }

    pub fn query_event(&mut self, event: Handle) -> Result {
        let (Some(signal), mut refusals) = (self.event_signal(event)?, self.events.get(event)?.refusals)
        else {
            return Ok(());
        };
        let outcome = self.query(Some(&signal), &mut refusals);
        self.events.get(event)?.refusals = refusals;
        outcome
    }

    /// What the host would wait for, unless the event was never recorded.
    pub fn event_signal(&mut self, event: Handle) -> Result<Option<Signal>> {
        self.healthy()?;
        match self.events.get(event)?.state.clone() {
            EventState::Unrecorded => Ok(None),
            EventState::Recorded(signal) => Ok(Some(signal)),
            EventState::Captured(capture, _) => {
                self.captures.get(capture)?;
                Err(Status::CapturedEvent.because("the event was last recorded in a capture"))
            }
        }
    }

    /// The same, for a call that waits or asks whether it would have to. No capture allows that of its own events.
    pub fn awaited_signal(&mut self, event: Handle) -> Result<Option<Signal>> {
        match (self.event_signal(event), &self.events.get(event)?.state) {
            (Err(error), &EventState::Captured(capture, _)) => Err(self.invalidate(capture, error)),
            (signal, _) => signal.and_then(|signal| self.forbid_strict_capture().map(|()| signal)),
        }
    }
}
