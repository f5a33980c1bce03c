//! What a pointer points to, symbols' addresses, and hints about managed memory.

use truewarp_vgpu::system::Located;

use super::locations::{Access, Location};
use super::prelude::*;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::ops::{capture, modules, streams};

/// `CUpointer_attribute`.
mod attribute {
    pub const CONTEXT: i32 = 1;
    pub const MEMORY_TYPE: i32 = 2;
    pub const DEVICE_POINTER: i32 = 3;
    pub const HOST_POINTER: i32 = 4;
    pub const SYNC_MEMOPS: i32 = 6;
    pub const BUFFER_ID: i32 = 7;
    pub const IS_MANAGED: i32 = 8;
    pub const DEVICE_ORDINAL: i32 = 9;
    pub const IS_LEGACY_IPC_CAPABLE: i32 = 10;
    pub const RANGE_START: i32 = 11;
    pub const RANGE_SIZE: i32 = 12;
    pub const MAPPED: i32 = 13;
    pub const ALLOWED_HANDLE_TYPES: i32 = 14;
    pub const IS_RDMA_CAPABLE: i32 = 15;
    pub const ACCESS_FLAGS: i32 = 16;
    pub const POOL: i32 = 17;
    pub const MAPPING_SIZE: i32 = 18;
    pub const MAPPING_START: i32 = 19;
    pub const MEMORY_BLOCK_ID: i32 = 20;
    pub const IS_DECOMPRESS_CAPABLE: i32 = 21;
}

/// `cudaMemoryType`. The driver has the same numbers for the host and the device.
mod memory_type {
    pub const UNREGISTERED: i32 = 0;
    pub const HOST: i32 = 1;
    pub const DEVICE: i32 = 2;
    pub const MANAGED: i32 = 3;
}

/// `cudaMemoryAdvise`.
mod advice {
    pub const SET_READ_MOSTLY: u32 = 1;
    pub const UNSET_READ_MOSTLY: u32 = 2;
    pub const SET_PREFERRED_LOCATION: u32 = 3;
    pub const UNSET_PREFERRED_LOCATION: u32 = 4;
    pub const SET_ACCESSED_BY: u32 = 5;
    pub const UNSET_ACCESSED_BY: u32 = 6;
}

const INVALID_DEVICE: i32 = -2;
const ATTACH_GLOBAL: u32 = 1;
const ATTACH_TO_HOST: u32 = 2;
const ATTACH_TO_STREAM: u32 = 4;

/// `cudaPointerAttributes`, less what CUDA 13 reserves at its end.
#[derive(Clone, Copy)]
#[repr(C)]
struct PointerAttributes {
    memory_type: i32,
    device: i32,
    device_pointer: u64,
    host_pointer: u64,
}

const _: () = assert!(size_of::<PointerAttributes>() == 24);

/// The live allocation that holds this address.
fn find(call: &Call, address: u64) -> Option<(Located, Kind)> {
    let found =
        call.gpu.locate(address).filter(|it| !it.freed && address.wrapping_sub(it.start) < it.bytes)?;
    Some((found, call.memory().kind_near(address)?))
}

fn require_managed(call: &mut Call, address: u64, bytes: u64) -> Result {
    call.check_healthy()?;
    let holds = |(found, kind): (Located, Kind)| {
        kind == Kind::Managed && (1..=found.start + found.bytes - address).contains(&bytes)
    };
    require(find(call, address).is_some_and(holds), "the range is empty, or not within managed memory")
}

/// The host's memory counts as that of the device that was current when it was allocated.
fn ordinal(call: &mut Call, allocation: Located) -> i32 {
    let owner = call.allocations.owner_of(&call.contexts, allocation);
    call.contexts.device_of(owner).unwrap_or_default().0.into()
}

/// A hint that takes a place in a stream, but which no graph can hold.
fn queue_hint(call: &mut Call, stream: Handle) -> Result {
    capture::resolve_uncaptured(call, stream)?;
    streams::submit(call, stream, Work::Nothing)
}

/// Memory that CUDA does not know has zero for every attribute.
fn write_attribute(call: &mut Call, value: Out<u64>, number: i32, address: u64) -> Result {
    use attribute::*;
    let found = find(call, address);
    let (wide, narrow) = (
        |wide: u64| value.set(found.map_or(0, |_| wide)),
        |it: u32| value.cast().set(found.map_or(0, |_| it)),
    );
    let (at, kind) = found.unwrap_or((
        Located { number: 0, start: 0, bytes: 0, freed: true, device: Default::default() },
        Kind::Device,
    ));
    match (number, kind) {
        (CONTEXT, Kind::Ordered(_)) => wide(0),
        (CONTEXT, _) => wide(call.allocations.owner_of(&call.contexts, at).0 as u64),
        (MEMORY_TYPE, _) => {
            narrow(if kind.is_on_device() { memory_type::DEVICE } else { memory_type::HOST } as u32)
        }
        (HOST_POINTER, Kind::Device | Kind::Ordered(_)) => wide(0),
        (DEVICE_POINTER | HOST_POINTER, _) => wide(address),
        (BUFFER_ID | MEMORY_BLOCK_ID, _) => wide(at.number as u64),
        (IS_MANAGED, _) => narrow((kind == Kind::Managed).into()),
        (DEVICE_ORDINAL, _) => value.cast().set(found.map_or(INVALID_DEVICE, |_| ordinal(call, at))),
        (RANGE_START | MAPPING_START, _) => wide(at.start),
        (RANGE_SIZE | MAPPING_SIZE, _) => wide(at.bytes),
        (SYNC_MEMOPS, _) => narrow((kind == Kind::Managed).into()),
        (IS_LEGACY_IPC_CAPABLE | IS_RDMA_CAPABLE | IS_DECOMPRESS_CAPABLE, _) => narrow(0),
        (MAPPED, _) => narrow(1),
        (ACCESS_FLAGS, _) => narrow(Access::READ_AND_WRITE),
        (POOL, Kind::Ordered(pool)) => wide(pool.0 as u64),
        (ALLOWED_HANDLE_TYPES | POOL, _) => wide(0),
        _ => Err(Status::InvalidValue.because(format_args!("{number} is not an attribute of this pointer"))),
    }
}

exports!(
    #[export(cudaPointerGetAttributes)]
    fn attributes(call: &mut Call, attributes: Out<PointerAttributes>, address: u64) -> Result {
        call.check_initialised()?;
        let (memory_type, device, device_pointer, host_pointer) = match find(call, address) {
            None => (memory_type::UNREGISTERED, INVALID_DEVICE, 0, address),
            Some((at, Kind::Pinned(_) | Kind::Registered(_))) => {
                (memory_type::HOST, ordinal(call, at), address, address)
            }
            Some((at, Kind::Device | Kind::Array | Kind::Ordered(_))) => {
                (memory_type::DEVICE, ordinal(call, at), address, 0)
            }
            Some((at, Kind::Managed)) => (memory_type::MANAGED, ordinal(call, at), address, address),
        };
        attributes.set(PointerAttributes { memory_type, device, device_pointer, host_pointer })
    }

    /// Failing is how this says that memory is the host's own.
    #[export(cuPointerGetAttribute)]
    fn attribute(call: &mut Call, value: Out<u64>, number: i32, address: u64) -> Result {
        call.check_initialised()?;
        // The device's own memory has no address on the host.
        let has_it = |(_, kind): &_| {
            number != attribute::HOST_POINTER || !matches!(kind, Kind::Device | Kind::Ordered(_))
        };
        find(call, address).filter(has_it).ok_or(Status::InvalidValue.quietly())?;
        write_attribute(call, value, number, address)
    }

    #[export(cuPointerGetAttributes)]
    fn several(call: &mut Call, count: u32, numbers: In<i32>, values: In<Out<u64>>, address: u64) -> Result {
        call.check_initialised()?;
        let mut wanted = numbers.list(count as usize)?.into_iter().zip(values.list(count as usize)?);
        wanted.try_for_each(|(number, value)| write_attribute(call, value, number, address))
    }

    #[export(cuMemGetAddressRange_v2)]
    fn range(call: &mut Call, start: Out<u64>, bytes: Out<u64>, address: u64) -> Result {
        call.check_initialised()?;
        let (found, _) =
            find(call, address).ok_or_else(|| Status::NotFound.because("no allocation holds the address"))?;
        start.set_if_wanted(found.start).and(bytes.set_if_wanted(found.bytes))
    }

    #[export(cudaGetSymbolAddress)]
    fn symbol_address(call: &mut Call, address: Out<u64>, symbol: usize) -> Result {
        address.set(modules::symbol(call, symbol)?.address)
    }

    #[export(cudaGetSymbolSize)]
    fn symbol_size(call: &mut Call, bytes: Out<u64>, symbol: usize) -> Result {
        bytes.set(modules::symbol(call, symbol)?.bytes)
    }

    /// Advice changes no result.
    #[export(cudaMemAdvise, cudaMemAdvise_v2, cuMemAdvise_v2)]
    fn advise(call: &mut Call, address: u64, bytes: u64, advice: u32, place: Location) -> Result {
        use advice::*;
        capture::forbid_strict(call)?;
        require_managed(call, address, bytes).and(place.check_kind())?;
        match (advice, place.kind) {
            (SET_PREFERRED_LOCATION | SET_ACCESSED_BY | UNSET_ACCESSED_BY, Location::DEVICE) => {
                place.device(call).map(drop)
            }
            (SET_READ_MOSTLY | UNSET_READ_MOSTLY | SET_PREFERRED_LOCATION | UNSET_PREFERRED_LOCATION, _)
            | (SET_ACCESSED_BY | UNSET_ACCESSED_BY, Location::HOST) => Ok(()),
            _ => Err(Status::InvalidValue.because("the advice is unknown, or does not suit the location")),
        }
    }

    #[export(cudaMemAdvise_cuda12, cuMemAdvise)]
    fn advise_12(call: &mut Call, address: u64, bytes: u64, advice: u32, device: i32) -> Result {
        advise(call, address, bytes, advice, Location::of_ordinal(device))
    }

    #[export(
        cudaMemPrefetchAsync,
        cudaMemPrefetchAsync_ptsz,
        cudaMemPrefetchAsync_v2,
        cudaMemPrefetchAsync_v2_ptsz,
        cuMemPrefetchAsync_v2,
        cuMemPrefetchAsync_v2_ptsz
    )]
    fn prefetch(
        call: &mut Call,
        address: u64,
        bytes: u64,
        to: Location,
        flags: u32,
        stream: Handle,
    ) -> Result {
        require_managed(call, address, bytes)
            .and(to.check_kind())
            .and(require(flags == 0, "the flags must be zero"))?;
        if to.kind == Location::DEVICE {
            call.device(to.id)?;
        }
        queue_hint(call, stream)
    }

    #[export(
        cudaMemPrefetchAsync_cuda12,
        cudaMemPrefetchAsync_ptsz_cuda12,
        cuMemPrefetchAsync,
        cuMemPrefetchAsync_ptsz
    )]
    fn prefetch_12(call: &mut Call, address: u64, bytes: u64, device: i32, stream: Handle) -> Result {
        prefetch(call, address, bytes, Location::of_ordinal(device), 0, stream)
    }

    #[export(
        cudaStreamAttachMemAsync,
        cudaStreamAttachMemAsync_ptsz,
        cuStreamAttachMemAsync,
        cuStreamAttachMemAsync_ptsz
    )]
    fn attach(call: &mut Call, stream: Handle, address: u64, bytes: u64, flags: u32) -> Result {
        capture::forbid_wait_on(call, stream)?;
        let is_whole = |(it, kind): (Located, Kind)| {
            kind == Kind::Managed && it.start == address && [0, it.bytes].contains(&bytes)
        };
        require(find(call, address).is_some_and(is_whole), "the range is not a whole managed allocation")?;
        require(matches!(flags, ATTACH_GLOBAL | ATTACH_TO_HOST | ATTACH_TO_STREAM), "the flags are invalid")?;
        let is_legacy = call.resolve_stream(stream).map(|stream| call.is_legacy(stream))?;
        require(
            flags != ATTACH_TO_STREAM || !is_legacy,
            "memory cannot be attached to the legacy stream alone",
        )?;
        queue_hint(call, stream)
    }
);
