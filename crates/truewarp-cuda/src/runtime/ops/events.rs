//! Recording events, and waiting for them.

use truewarp_vgpu::system::Signal;

use super::{capture, streams};
use crate::handles::Handle;
use crate::runtime::call::Call;
use crate::runtime::scheduler::waits;
use crate::runtime::streams::events::EventState;
use crate::runtime::work::Work;
use crate::status::{Error, Result, Status};

fn outside_capture() -> Error {
    Status::IllegalState.because("the external flag is only for a stream that is capturing")
}

/// In a capture, an external record is a node, and any other only links streams.
pub fn record(call: &mut Call, event: Handle, stream: Handle, is_external: bool) -> Result {
    let context = call.events.get(event)?.context;
    if context != call.stream(stream)?.context {
        return Err(
            Status::InvalidHandle.because("the event and the stream belong to different devices or contexts")
        );
    }
    match call.stream(stream)?.capturing.clone() {
        None if is_external => Err(outside_capture()),
        Some(capturing) if !is_external => {
            call.captures.valid_graph(capturing.capture)?;
            let found = call.events.get(event)?;
            (found.state, found.is_early) = (EventState::Captured(capturing.capture, capturing.after), false);
            Ok(())
        }
        _ => streams::submit(call, stream, Work::Record(event)),
    }
}

pub fn wait_on_stream(call: &mut Call, stream: Handle, event: Handle, is_external: bool) -> Result {
    let (stream, state) = (call.resolve_stream(stream)?, call.events.get(event).map(|it| it.state.clone()));
    let state = state.map_err(|error| capture::invalidate_on(call, stream, error))?;
    let capture = call.streams.get(stream)?.capturing.as_ref().map(|it| it.capture);
    match (state, capture) {
        (_, None) if is_external => Err(outside_capture()),
        (EventState::Captured(capture, nodes), _) if !is_external => {
            let is_early = call.events.get(event)?.is_early;
            capture::join(call, stream, capture, nodes, is_early)
        }
        (EventState::Recorded(_), Some(capture)) if !is_external => Err(call.captures.invalidate(
            capture,
            Status::CaptureIsolation.because("the event was recorded outside the capture"),
        )),
        (EventState::Unrecorded, Some(_)) if !is_external => Ok(()),
        _ => streams::submit(call, stream, Work::Wait(event)),
    }
}

pub fn query(call: &mut Call, event: Handle) -> Result {
    let (Some(signal), mut refusals) = (signal(call, event)?, call.events.get(event)?.refusals) else {
        return Ok(());
    };
    let outcome = waits::query(call, Some(&signal), &mut refusals);
    call.events.get(event)?.refusals = refusals;
    outcome
}

/// What the host would wait for, unless the event was never recorded.
pub fn signal(call: &mut Call, event: Handle) -> Result<Option<Signal>> {
    call.check_healthy()?;
    match call.events.get(event)?.state.clone() {
        EventState::Unrecorded => Ok(None),
        EventState::Recorded(signal) => Ok(Some(signal)),
        EventState::Captured(capture, _) => {
            call.captures.get(capture)?;
            Err(Status::CapturedEvent.because("the event was last recorded in a capture"))
        }
    }
}

/// The same, for a call that waits or asks whether it would have to. No capture allows that of its own events.
pub fn awaited_signal(call: &mut Call, event: Handle) -> Result<Option<Signal>> {
    match (signal(call, event), &call.events.get(event)?.state) {
        (Err(error), &EventState::Captured(capture, _)) => Err(call.captures.invalidate(capture, error)),
        (signal, _) => signal.and_then(|signal| capture::forbid_strict(call).map(|()| signal)),
    }
}
