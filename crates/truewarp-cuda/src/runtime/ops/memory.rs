//! Allocating, registering and freeing memory.

use truewarp_vgpu::system::Start;

use super::capture;
use crate::host::watch::{self, Watched};
use crate::host::{blocks, pages};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::{Allocation, Kind, map_for_both, out_of_memory};
use crate::runtime::memory::buffers;
use crate::runtime::scheduler::{queue, waits};
use crate::runtime::work::Work;
use crate::status::{Api, Result, Status, require};

pub(super) fn record(call: &mut Call, kind: Kind, address: u64, bytes: u64) -> Result<Allocation> {
    let (number, context) =
        (call.gpu.locate(address).expect("it was just allocated").number, call.context()?);
    let allocation = Allocation { number, kind, address, bytes, context, made: call.stack(), freed: None };
    call.allocations.insert(allocation);
    Ok(allocation)
}

/// No bytes give the null address.
pub fn allocate(call: &mut Call, kind: Kind, bytes: u64) -> Result<u64> {
    let device = call.settings()?.device;
    if bytes == 0 {
        return Ok(0);
    }
    capture::forbid_strict(call)?;
    let Runtime { allocations, gpu, .. } = &mut **call;
    allocations.trim(gpu);
    let address = match kind {
        Kind::Pinned(_) if bytes <= pages::physical_bytes() => {
            Some(map_for_both(gpu, bytes, Start::Unwritten))
        }
        Kind::Managed if bytes <= gpu.properties().memory_bytes => {
            Some(map_for_both(gpu, bytes, Start::Unwritten))
        }
        Kind::Device | Kind::Array => gpu.allocate(device, bytes),
        _ => None,
    };
    Ok(record(call, kind, address.ok_or_else(|| out_of_memory(bytes))?, bytes)?.address)
}

pub fn register(call: &mut Call, address: u64, bytes: u64, flags: u32) -> Result {
    call.context()?;
    capture::forbid_strict(call)?;
    require(
        address != 0 && bytes != 0 && pages::is_mapped(address, bytes),
        "the range is empty or not mapped",
    )?;
    let addresses = address..address + bytes;
    let is_own = matches!(call.memory().kind_near(address), Some(Kind::Pinned(_) | Kind::Managed));
    require(!is_own, "CUDA allocated the memory, so it cannot be registered")?;
    if call.gpu.is_claimed(addresses.clone()) {
        return Err(Status::AlreadyRegistered.because("part of the range is pinned or managed already"));
    }
    let Runtime { allocations, gpu, .. } = &mut **call;
    allocations.trim(gpu);
    gpu.map_host(&Watched, addresses.clone(), addresses.clone(), Start::Written);
    watch::admit(addresses);
    record(call, Kind::Registered(flags), address, bytes).map(drop)
}

/// Frees memory of a kind that the call accepts, after waiting for the devices that can reach it.
pub fn free(call: &mut Call, address: u64, accepts: fn(Kind) -> bool) -> Result {
    match call.api {
        Api::Runtime => _ = call.context()?,
        // It finds the context from the address.
        Api::Driver => call.check_healthy()?,
    }
    capture::forbid_strict(call)?;
    if address == 0 {
        return Ok(());
    }
    let origin = call.origin();
    // Stream-ordered memory is freed with no wait, so the host must have waited for its users.
    let Allocation { kind, context, .. } = call.memory().freeable(origin, address, accepts)?;
    if let Kind::Ordered(_) = kind {
        let channel = queue::temporary_channel(call);
        queue::enqueue(call, channel, origin, Work::Free(address))?;
        let end = call.gpu.signal(channel);
        return waits::for_signal(call, &end);
    }
    if matches!(kind, Kind::Device | Kind::Array) {
        call.contexts.users_of(context).into_iter().try_for_each(|user| waits::for_context(call, user))?;
    } else {
        waits::for_all(call)?;
    }
    // Another thread may have run meanwhile.
    let allocation = call.memory().freeable(origin, address, accepts)?;
    release(call, allocation);
    Ok(())
}

/// Frees an allocation that no work uses.
pub(super) fn release(call: &mut Call, allocation: Allocation) {
    let Runtime { allocations, gpu, .. } = &mut **call;
    allocations.report_unused(gpu, &allocation);
    discard(call, allocation);
    call.allocations.retire(&allocation);
}

pub(super) fn discard(
    call: &mut Call,
    allocation @ Allocation { number, kind, address, bytes, .. }: Allocation,
) {
    buffers::check_canary(&allocation);
    let stack = call.stack();
    call.allocations.set_freed(number, Some(stack));
    call.gpu.release(number);
    match kind {
        Kind::Device | Kind::Ordered(_) | Kind::Array => {}
        Kind::Registered(_) => {
            watch::dismiss(address..address + bytes);
            call.gpu.unclaim(address);
        }
        // SAFETY: these blocks come from `blocks::allocate`, and this one is live.
        Kind::Managed | Kind::Pinned(_) => unsafe { blocks::free(address, bytes) },
    }
}
