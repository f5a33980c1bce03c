//! Stream capture: work becomes a graph's nodes, and a call that cannot invalidates the capture.

use truewarp_vgpu::system::Origin;

use super::graphs;
use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::graphs::{EarlyEdges, PROGRAMMATIC_EDGE};
use crate::runtime::streams::captures::{Capturing, Mode};
use crate::runtime::work::{Callback, Work};
use crate::status::{Error, Result, Status};

/// Captures into a new graph, or after some nodes of the one given.
pub fn begin(
    call: &mut Call,
    stream: Handle,
    mode: Mode,
    into: Option<(Handle, (Vec<Handle>, EarlyEdges))>,
) -> Result {
    let stream = call.resolve_stream(stream)?;
    if call.is_legacy(stream) {
        return Err(Status::CaptureUnsupported.because("the legacy default stream cannot be captured"));
    }
    if call.streams.get(stream)?.capturing.is_some() {
        return Err(Status::IllegalState.because("the stream is already capturing"));
    }
    let is_borrowed = into.is_some();
    let (graph, (after, early)) =
        into.unwrap_or_else(|| (call.graphs.table.add(Default::default()), Default::default()));
    call.graphs.check_members(graph, &after)?;
    let capture = call.captures.open(graph, is_borrowed, stream, mode);
    call.streams.get(stream)?.capturing = Some(Capturing::new(capture, after, early));
    Ok(())
}

pub fn end(call: &mut Call, stream: Handle) -> Result<Handle> {
    let stream = call.resolve_stream(stream)?;
    let capturing = call.streams.get(stream)?.capturing.clone();
    let Capturing { capture, after, .. } =
        capturing.ok_or_else(|| Status::IllegalState.because("the stream is not capturing"))?;
    let found = call.captures.get(capture)?;
    if stream != found.first_stream {
        let error = Status::CaptureUnmatched.because("the capture began on another stream");
        return Err(call.captures.invalidate(capture, error));
    }
    let joined = call.graphs.ancestors(after);
    let is_unjoined =
        |end: &Capturing| end.capture == capture && end.after.iter().any(|node| !joined.contains(node));
    let outcome = if !found.may_end_here() {
        Err(Status::CaptureWrongThread.because("another thread began the capture, and not in relaxed mode"))
    } else if call.streams.capturing().any(|(_, end)| is_unjoined(end)) {
        Err(Status::CaptureUnjoined.because("the stream has not waited for another that joined its capture"))
    } else {
        Ok(found.graph)
    };
    let outcome = call.captures.valid_graph(capture).and(outcome);
    close(call, capture, outcome.is_ok());
    outcome
}

fn close(call: &mut Call, capture: Handle, keeps_graph: bool) {
    call.streams.stop_capturing(capture);
    if let Some(graph) = call.captures.close(capture).filter(|_| !keeps_graph) {
        graphs::destroy(call, graph);
    }
}

/// For a stream that is being destroyed.
pub(super) fn leave(call: &mut Call, stream: Handle, Capturing { capture, .. }: Capturing) {
    if call.captures.get(capture).is_ok_and(|it| it.first_stream == stream) {
        close(call, capture, false);
    }
}

/// Adds a node for a capturing stream.
pub(super) fn add_work(runtime: &mut Runtime, stream: Handle, origin: Origin, work: Work) -> Result {
    if matches!(work, Work::Callback(Callback::WithStatus(..))) {
        return forbid_on(runtime, stream);
    }
    let Capturing { capture, after, mut early, last, .. } =
        runtime.streams.get(stream)?.capturing.clone().expect("it captures");
    let graph = runtime.captures.valid_graph(capture)?;
    match &work {
        Work::Launch(launch) if launch.starts_early && after.contains(&last) => early
            .extend(runtime.graphs.check_early_edge(last, &work).map(|()| (last, PROGRAMMATIC_EDGE)).ok()),
        Work::Launch(_) => {}
        _ => early.clear(),
    }
    let work = work.kept(runtime.memory());
    let node = runtime
        .graphs
        .add_node(graph, (after, early), origin, work)
        .map_err(|error| runtime.captures.invalidate(capture, error))?;
    runtime.streams.get(stream)?.capturing =
        Some(Capturing { last: node, ..Capturing::new(capture, vec![node], EarlyEdges::new()) });
    Ok(())
}

/// Makes a stream wait for nodes of a capture, which it joins if it has not yet.
pub(super) fn join(
    runtime: &mut Runtime,
    stream: Handle,
    capture: Handle,
    nodes: Vec<Handle>,
    is_early: bool,
) -> Result {
    runtime.captures.valid_graph(capture)?;
    if runtime.is_legacy(stream) {
        let error = Status::CaptureImplicit.because("the legacy stream cannot join a capture");
        return Err(runtime.captures.invalidate(capture, error));
    }
    let own = runtime.streams.get(stream)?.capturing.get_or_insert(Capturing::new(
        capture,
        Vec::new(),
        EarlyEdges::new(),
    ));
    if own.capture != capture {
        let (own, error) =
            (own.capture, Status::CaptureMerge.because("the event belongs to another capture"));
        let error = runtime.captures.invalidate(own, error);
        return Err(runtime.captures.invalidate(capture, error));
    }
    let early = nodes.iter().filter(|_| is_early).map(|&node| (node, PROGRAMMATIC_EDGE)).collect();
    own.extend(nodes, early);
    Ok(())
}

/// The capture that a stream would have to wait for, since it is a legacy stream.
pub fn blocking(runtime: &Runtime, stream: Handle) -> Option<Handle> {
    let context =
        runtime.streams.legacy_owner(&runtime.contexts, stream).filter(|_| !runtime.captures.is_empty())?;
    let blocking = runtime.streams.capturing().find(|(it, _)| it.context == context && it.is_blocking());
    blocking.map(|(_, part)| part.capture)
}

/// Resolves the stream of a call that needs its work to really run.
pub fn resolve_uncaptured(call: &mut Call, stream: Handle) -> Result<Handle> {
    let stream = call.resolve_stream(stream)?;
    forbid_on(call, stream)?;
    Ok(stream)
}

fn forbid_on(runtime: &mut Runtime, stream: Handle) -> Result {
    if let Some(&Capturing { capture, .. }) = runtime.streams.get(stream)?.capturing.as_ref() {
        let error = Status::CaptureUnsupported.because("the stream is capturing");
        return Err(runtime.captures.invalidate(capture, error));
    }
    match blocking(runtime, stream) {
        Some(capture) => {
            let cause = "the legacy stream would wait for a blocking stream that is capturing";
            Err(runtime.captures.invalidate(capture, Status::CaptureImplicit.because(cause)))
        }
        None => Ok(()),
    }
}

/// For a call that waits for a stream, or asks whether it would have to.
pub fn forbid_wait_on(call: &mut Call, stream: Handle) -> Result {
    resolve_uncaptured(call, stream)?;
    forbid_strict(call)
}

/// Invalidates the capture that a stream is in, if it is in one.
pub(super) fn invalidate_on(call: &mut Call, stream: Handle, error: Error) -> Error {
    match call.stream(stream).ok().and_then(|it| Some(it.capturing.as_ref()?.capture)) {
        Some(capture) => call.captures.invalidate(capture, error),
        None => error,
    }
}

/// For a call that waits for every stream of a context.
pub fn forbid_in_context(runtime: &mut Runtime, context: Handle) -> Result {
    let streams = runtime.streams.capturing().filter(|(it, _)| it.context == context);
    let captures: Vec<_> = streams.map(|(_, part)| part.capture).collect();
    runtime.captures.forbid(|capture, _| captures.contains(&capture))
}

/// For a call such as `cudaMalloc`, which would not be repeated when a graph is.
pub fn forbid_strict(runtime: &mut Runtime) -> Result {
    let mode = runtime.thread().capture_mode;
    runtime.captures.forbid_strict(mode)
}
