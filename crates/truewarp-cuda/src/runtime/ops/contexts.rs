//! Changing a context's limits and peers, and ending a context or the process.

use super::{capture, memory, modules, streams};
use crate::handles::Handle;
use crate::protocol::{self, Event, Unchecked};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::devices::limits;
use crate::runtime::memory::buffers;
use crate::runtime::scheduler::{stalls, waits};
use crate::runtime::work::holds_work;
use crate::status::{Result, Status};

pub fn set_limit(call: &mut Call, limit: usize, wanted: u64) -> Result {
    let context = call.context()?;
    capture::forbid_strict(call)?;
    let value = limits::rounded(limit, wanted)?;
    if limit == limits::STACK {
        waits::for_context(call, context)?;
    }
    let Runtime { contexts, gpu, .. } = &mut **call;
    let context = contexts.get(context)?;
    context.limits.set(gpu, context.device, limit, value)
}

/// Lets the current context's kernels reach another's memory, or stops them.
pub fn set_peer_access(call: &mut Call, peer: Handle, is_enabled: bool) -> Result {
    let (own, owner) = (call.context()?, call.contexts.device_of(peer)?);
    let context = call.contexts.get(own)?;
    match (is_enabled, context.peers.contains(&peer)) {
        (true, _) if context.device == owner => {
            return Err(Status::PeerAccessUnsupported.because("a device is not its own peer"));
        }
        (true, true) => return Err(Status::PeerAccessEnabled.because("it was enabled before")),
        (false, false) => return Err(Status::PeerAccessNotEnabled.because("it was never enabled")),
        (true, false) => _ = context.peers.insert(peer),
        (false, true) => {
            // Work that is already queued keeps its access.
            waits::for_context(call, own)?;
            call.contexts.get(own)?.peers.remove(&peer);
        }
    }
    let Runtime { contexts, gpu, .. } = &mut **call;
    contexts.publish_peers(gpu);
    Ok(())
}

/// Releases all that a context owns.
pub fn clear(call: &mut Call, context: Handle) {
    // A fault does not keep a context from ending.
    _ = waits::for_context(call, context);
    report_leaks(call, Some(context));
    for allocation in call.allocations.live(Some(context)) {
        memory::release(call, allocation);
    }
    let Runtime { events, images, gpu, .. } = &mut **call;
    events.remove_all_of(context);
    images.remove_all_of(gpu, context);
    streams::destroy_all_of(call, context);
    modules::unload_all_of(call, context);
    call.sticky_error = Default::default();
    let Runtime { contexts, gpu, .. } = &mut **call;
    contexts.reset(gpu, context);
}

/// After an aborted kernel a program cannot free anything, so nothing counts as leaked.
fn report_leaks(runtime: &Runtime, context: Option<Handle>) {
    if runtime.sticky_error.status.is_none() {
        runtime.allocations.report_leaks(context);
    }
}

/// The process is ending.
pub fn end_process(call: &mut Call) {
    stalls::finish_or_abandon(call);
    let Runtime { deferred_reads, gpu, .. } = &mut **call;
    deferred_reads.check(gpu, true);
    if holds_work(gpu) {
        protocol::send(Event::Unchecked(Unchecked {
            reason: "the program ended while work was waiting for a stream's callback".into(),
            remedy: "wait for the stream before the program ends".into(),
        }));
    }
    report_leaks(call, None);
    let Runtime { allocations, gpu, .. } = &mut **call;
    let live = allocations.live(None);
    live.iter().for_each(|allocation| allocations.report_unused(gpu, allocation));
    live.iter().for_each(buffers::check_canary);
    protocol::send(Event::Exiting);
}
