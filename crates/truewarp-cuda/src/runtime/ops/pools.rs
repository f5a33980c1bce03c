//! Allocation in a stream's order.

use truewarp_vgpu::system::{DeviceId, DeviceSet};

use super::{capture, memory, streams};
use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::{Allocation, Kind, out_of_memory};
use crate::runtime::memory::pools::Pool;
use crate::runtime::work::Work;
use crate::status::Result;

/// Memory that exists only from when its allocation runs.
pub fn reserve(
    call: &mut Call,
    pool: Handle,
    device: DeviceId,
    users: DeviceSet,
    bytes: u64,
) -> Result<Allocation> {
    call.context()?;
    let Runtime { allocations, gpu, .. } = &mut **call;
    allocations.trim(gpu);
    let address = gpu.allocate(device, bytes).ok_or_else(|| out_of_memory(bytes))?;
    gpu.grant(address, device, users.with(device, true));
    memory::record(call, Kind::Ordered(pool), address, bytes)
        .inspect(|&allocation| memory::discard(call, allocation))
}

pub fn allocate(call: &mut Call, pool: Handle, bytes: u64, stream: Handle) -> Result<u64> {
    let is_captured = call.stream(stream)?.capturing.is_some();
    if !is_captured {
        capture::forbid_wait_on(call, stream)?;
    }
    let found @ &Pool { device, users, .. } = call.pools.table.lookup(pool)?;
    if bytes == 0 {
        return Ok(0);
    }
    if !found.has_room_for(bytes) {
        return Err(out_of_memory(bytes));
    }
    let allocation = reserve(call, if is_captured { Handle::NULL } else { pool }, device, users, bytes)?;
    streams::submit(call, stream, Work::Allocate(allocation.number))?;
    Ok(allocation.address)
}
