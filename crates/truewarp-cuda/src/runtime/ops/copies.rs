//! Queueing copies and fills: which of them make the host wait, and their order with other devices' work.

use truewarp_diagnostics::Action;
use truewarp_vgpu::system::Rows;

use super::{graphs, streams};
use crate::handles::Handle;
use crate::host::{pages, watch};
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::memory::buffers;
use crate::runtime::memory::transfers::{Fill, Memcpy, bytes_before};
use crate::runtime::streams::order;
use crate::runtime::work::Work;
use crate::status::Result;

/// Makes any copy. One with no stream that touches another device's memory is ordered as on that device's
/// legacy stream too. CUDA promises that one between two devices is ordered with all their work.
pub fn route_copy(call: &mut Call, copy: Memcpy, stream: Option<Handle>) -> Result {
    if copy.extent.contains(&0) {
        return call.resolve_stream(stream.unwrap_or_default()).map(drop);
    }
    if call.stream(stream.unwrap_or_default())?.capturing.is_some() {
        graphs::refuse_overrun(call, Work::copy(copy))?;
    }
    let sides = [copy.from.address, copy.to.address];
    let mut contexts = if stream.is_none() { foreign_owners(call, &sides)? } else { Vec::new() };
    let device =
        |address| call.gpu.locate(address).filter(|_| pages::is_device_address(address)).map(|it| it.device);
    let streams =
        if contexts.is_empty() || sides.map(device).into_iter().flatten().is_sorted_by(|a, b| a == b) {
            contexts.into_iter().map(|context| call.legacy_stream(context)).collect::<Result<_>>()?
        } else {
            contexts.push(call.context()?);
            call.streams.select(|it| contexts.contains(&it.context) && it.capturing.is_none())
        };
    serialised(call, streams, |call| submit(call, copy, stream))
}

/// Makes any fill, which is ordered as such a copy is.
pub fn route_fill(call: &mut Call, fill: Fill, stream: Option<Handle>) -> Result {
    if fill.extent.contains(&0) {
        return call.resolve_stream(stream.unwrap_or_default()).map(drop);
    }
    let contexts = if stream.is_none() { foreign_owners(call, &[fill.to.address])? } else { Vec::new() };
    let streams = contexts.into_iter().map(|context| call.legacy_stream(context)).collect::<Result<_>>()?;
    serialised(call, streams, |call| submit_fill(call, fill, stream))
}

/// The contexts of other devices that own these addresses.
fn foreign_owners(call: &mut Call, addresses: &[u64]) -> Result<Vec<Handle>> {
    if call.visible.cards().len() == 1 {
        return Ok(Vec::new());
    }
    let own = call.context().and_then(|context| call.contexts.device_of(context))?;
    let owner = |&address: &u64| {
        let found =
            call.gpu.locate(address).filter(|it| pages::is_device_address(address) && it.device != own)?;
        Some(call.allocations.owner_of(&call.contexts, found))
            .filter(|it| call.contexts.find(*it).is_some_and(|it| it.is_active))
    };
    Ok(addresses.iter().filter_map(owner).collect())
}

/// Queues work on the null stream, between the earlier and the later work of these streams.
fn serialised(call: &mut Call, streams: Vec<Handle>, queue: impl FnOnce(&mut Call) -> Result) -> Result {
    if streams.is_empty() {
        return queue(call);
    }
    let own = streams::channel(call, Handle::NULL)?;
    for &stream in &streams {
        let other = streams::channel(call, stream)?;
        order(&mut call.gpu, other, own);
    }
    queue(call)?;
    for &stream in &streams {
        let other = streams::channel(call, stream)?;
        order(&mut call.gpu, own, other);
    }
    Ok(())
}

/// With no stream, the call is one of those that are not named `Async`.
pub fn submit(call: &mut Call, copy: Memcpy, stream: Option<Handle>) -> Result {
    let [from, to] = [copy.from.address, copy.to.address].map(|address| call.memory().kind_near(address));
    let [from_device, to_device] = [copy.from.address, copy.to.address].map(pages::is_device_address);
    let is_on_host = |kind: Option<Kind>| kind.is_none_or(|kind| !kind.is_on_device());
    let waits = match stream {
        None => !from_device || !to_device,
        Some(_) => to.is_none() || is_on_host(from) && is_on_host(to),
    };
    let stream = stream.unwrap_or(Handle::NULL);
    if call.stream(stream)?.capturing.is_some() || copy.extent.contains(&0) {
        return streams::submit(call, stream, Work::copy(copy));
    }
    // It returns once the bytes are staged, which may be before they land.
    if waits && from.is_none() && to_device {
        streams::channel(call, stream).and_then(|_| streams::synchronize(call, stream))?;
    } else if waits {
        return streams::submit(call, stream, Work::copy(copy))
            .and_then(|()| streams::synchronize(call, stream));
    }
    // The program may reuse an ordinary source at once.
    let channel = streams::channel(call, stream)?;
    let work = if from.is_none() && call.gpu.is_busy(channel) { stage(call, copy) } else { Work::copy(copy) };
    streams::submit(call, stream, work)
}

/// A copy of a batch, which may read its source at any time until the stream gets past it.
pub fn submit_deferred(call: &mut Call, copy: Memcpy, stream: Handle) -> Result {
    let memory = call.memory();
    let is_upload =
        memory.kind_near(copy.from.address).is_none() && memory.kind_near(copy.to.address).is_some();
    if is_upload && copy.extent[0] > 0 {
        streams::submit(call, stream, Work::DeferredCopy(copy))
    } else {
        submit(call, copy, Some(stream))
    }
}

fn stage(call: &mut Call, copy: Memcpy) -> Work {
    let (Rows { address, .. }, origin) = (copy.from, call.origin());
    let mut bytes = vec![0; copy.from.span(copy.extent) as usize];
    let end = buffers::check(address, bytes.len() as u64, Action::Read, None, origin).unwrap_or(u64::MAX);
    let inside = bytes_before(end, address, bytes.len());
    watch::open(address..address + inside as u64);
    // SAFETY: the program offered these bytes, and they were found to be mapped when the copy was made.
    unsafe { pages::read(address, &mut bytes[..inside]) };
    Work::StagedCopy(copy, bytes.into())
}

/// With no stream, the call is one of those that are not named `Async`.
fn submit_fill(call: &mut Call, fill: Fill, stream: Option<Handle>) -> Result {
    streams::submit(call, stream.unwrap_or(Handle::NULL), Work::Fill(fill))?;
    if stream.is_none() && !pages::is_device_address(fill.to.address) {
        streams::synchronize(call, Handle::NULL)?;
    }
    Ok(())
}
