//! Allocating and freeing, apart from stream-ordered memory.

use super::prelude::*;
use super::shapes::{Pitched, RuntimeExtent};
use crate::runtime::devices::card::PITCH_ALIGNMENT;
use crate::runtime::memory::allocations::{Allocation, Kind};
use crate::runtime::ops::memory;

const PORTABLE: u32 = 1;
const MAPPED: u32 = 2;
/// Only for allocating.
const WRITE_COMBINED: u32 = 4;
/// These two are only for registering.
const IO_MEMORY: u32 = 4;
const READ_ONLY: u32 = 8;

fn allocate_into(call: &mut Call, address: Out<u64>, kind: Kind, bytes: u64) -> Result {
    address.set(0)?;
    require(bytes > 0 || call.api == Api::Runtime || matches!(kind, Kind::Pinned(_)), "the size is zero")?;
    address.set(memory::allocate(call, kind, bytes)?)
}

fn pitch_for(width: u64) -> u64 {
    width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(u64::MAX)
}

/// The flags of the pinned or registered memory at this address.
fn host_flags(call: &mut Call, address: u64) -> Result<u32> {
    call.check_healthy()?;
    let near = call.memory().allocation_near(address);
    match near.filter(|it| it.freed.is_none() && address.wrapping_sub(it.address) < it.bytes) {
        Some(Allocation { kind: Kind::Pinned(flags) | Kind::Registered(flags), .. }) => Ok(flags | MAPPED),
        _ => Err(Status::InvalidValue.because("the memory is neither pinned nor registered")),
    }
}

exports!(
    #[export(cudaMalloc, cuMemAlloc_v2)]
    fn allocate(call: &mut Call, address: Out<u64>, bytes: u64) -> Result {
        allocate_into(call, address, Kind::Device, bytes)
    }

    #[export(cuMemAllocPitch_v2)]
    fn driver_allocate_rows(
        call: &mut Call,
        address: Out<u64>,
        pitch: Out<u64>,
        width: u64,
        height: u64,
        element_bytes: u32,
    ) -> Result {
        require(matches!(element_bytes, 4 | 8 | 16), "an element must have 4, 8 or 16 bytes")?;
        allocate_rows(call, address, pitch, width, height)
    }

    #[export(cudaMallocPitch)]
    fn allocate_rows(call: &mut Call, address: Out<u64>, pitch: Out<u64>, width: u64, height: u64) -> Result {
        pitch.set(if height == 0 { 0 } else { pitch_for(width) })?;
        allocate(call, address, pitch_for(width).saturating_mul(height))
    }

    #[export(cudaMalloc3D)]
    fn allocate_slices(call: &mut Call, allocated: Out<Pitched>, extent: RuntimeExtent) -> Result {
        let (RuntimeExtent([width, height, depth]), pitch) = (extent, pitch_for(extent.0[0]));
        allocated.set(Pitched { address: 0, pitch, width, height })?;
        allocate(call, allocated.cast(), pitch.saturating_mul(height).saturating_mul(depth))
    }

    #[export(cudaMallocManaged, cuMemAllocManaged)]
    fn allocate_managed(call: &mut Call, address: Out<u64>, bytes: u64, flags: u32) -> Result {
        address.set(0)?;
        require(matches!(flags, 1 | 2) || bytes == 0, "the flags must attach it globally or to the host")?;
        allocate_into(call, address, Kind::Managed, bytes)
    }

    #[export(cudaMallocHost, cuMemAllocHost_v2)]
    fn allocate_pinned(call: &mut Call, address: Out<u64>, bytes: u64) -> Result {
        allocate_pinned_with(call, address, bytes, 0)
    }

    #[export(cudaHostAlloc, cuMemHostAlloc)]
    fn allocate_pinned_with(call: &mut Call, address: Out<u64>, bytes: u64, flags: u32) -> Result {
        address
            .set(0)
            .and(require(flags & !(PORTABLE | MAPPED | WRITE_COMBINED) == 0, "a flag is unknown"))?;
        allocate_into(call, address, Kind::Pinned(flags), bytes)
    }

    #[export(cudaFree, cuMemFree_v2)]
    fn free(call: &mut Call, address: u64) -> Result {
        memory::free(call, address, Kind::is_on_device)
    }

    #[export(cudaFreeHost, cuMemFreeHost)]
    fn free_pinned(call: &mut Call, address: u64) -> Result {
        memory::free(call, address, |kind| matches!(kind, Kind::Pinned(_)))
    }

    #[export(cudaHostRegister, cuMemHostRegister, cuMemHostRegister_v2)]
    fn register(call: &mut Call, address: u64, bytes: u64, flags: u32) -> Result {
        require(flags & !(PORTABLE | MAPPED | IO_MEMORY | READ_ONLY) == 0, "a flag is unknown")?;
        if flags & IO_MEMORY != 0 {
            return Err(Status::NotSupported.because("this device cannot register I/O memory"));
        }
        memory::register(call, address, bytes, flags)
    }

    #[export(cudaHostUnregister, cuMemHostUnregister)]
    fn unregister(call: &mut Call, address: u64) -> Result {
        require(address != 0, "the address is null")?;
        if call.memory().kind_near(address).is_none() {
            return Err(Status::NotRegistered.because("the memory is not registered"));
        }
        memory::free(call, address, |kind| matches!(kind, Kind::Registered(_)))
    }

    #[export(cudaHostGetDevicePointer, cuMemHostGetDevicePointer_v2)]
    fn device_pointer(call: &mut Call, mapped: Out<u64>, address: u64, flags: u32) -> Result {
        mapped.set(0).and(require(flags == 0, "the flags must be zero"))?;
        host_flags(call, address).and_then(|_| mapped.set(address))
    }

    #[export(cudaHostGetFlags, cuMemHostGetFlags)]
    fn flags(call: &mut Call, flags: Out<u32>, address: u64) -> Result {
        let is_managed = call.memory().kind_near(address) == Some(Kind::Managed);
        flags.set(if is_managed { MAPPED } else { host_flags(call, address)? })
    }

    #[export(cudaMemGetInfo, cuMemGetInfo_v2)]
    fn usage(call: &mut Call, free: Out<u64>, total: Out<u64>) -> Result {
        let device = call.settings()?.device;
        let bytes = call.gpu.properties().memory_bytes;
        free.set_if_wanted(bytes - call.gpu.used_bytes(device)).and(total.set_if_wanted(bytes))
    }
);
