//! Queueing work on a stream, and waiting for it.

use super::capture;
use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::scheduler::{queue, waits};
use crate::runtime::work::{Channel, Work};
use crate::status::Result;

pub fn destroy(call: &mut Call, stream: Handle) -> Result {
    if let Some(capturing) = call.streams.remove(stream)? {
        capture::leave(call, stream, capturing);
    }
    Ok(())
}

pub(super) fn destroy_all_of(call: &mut Call, context: Handle) {
    for stream in call.streams.select(|it| it.context == context) {
        destroy(call, stream).expect("it was just listed");
    }
    call.streams.forget_context(context);
}

/// Gets a stream ready for work that is to run, and returns its channel.
pub fn channel(call: &mut Call, stream: Handle) -> Result<Channel> {
    let stream = capture::resolve_uncaptured(call, stream)?;
    let context = call.streams.get(stream)?.context;
    let legacy = call.legacy_stream(context)?;
    let Runtime { streams, gpu, .. } = &mut **call;
    streams.prepare(gpu, stream, legacy)
}

/// Queues work on a stream, or adds it to the graph that the stream is capturing.
pub fn submit(call: &mut Call, stream: Handle, work: Work) -> Result {
    let (stream, origin) = (call.resolve_stream(stream)?, call.origin());
    if call.streams.get(stream)?.capturing.is_some() {
        return capture::add_work(call, stream, origin, work);
    }
    let channel = channel(call, stream)?;
    queue::enqueue(call, channel, origin, work)
}

/// The channel to wait for, if the host waits for a stream.
fn awaited_channel(call: &mut Call, stream: Handle) -> Result<Channel> {
    let stream = capture::resolve_uncaptured(call, stream)?;
    // Only its next work would make a blocking stream wait for the legacy stream.
    if call.is_legacy(stream) { channel(call, stream) } else { Ok(call.streams.get(stream)?.channel) }
}

pub fn query(call: &mut Call, stream: Handle) -> Result {
    let (channel, mut refusals) = (awaited_channel(call, stream)?, call.stream(stream)?.refusals);
    let end = (!call.gpu.is_busy(channel)).then(|| call.gpu.signal(channel));
    let outcome = waits::query(call, end.as_ref(), &mut refusals);
    call.stream(stream)?.refusals = refusals;
    outcome
}

pub fn synchronize(call: &mut Call, stream: Handle) -> Result {
    let channel = awaited_channel(call, stream)?;
    let end = call.gpu.signal(channel);
    waits::for_signal(call, &end)
}
