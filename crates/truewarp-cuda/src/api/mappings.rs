//! Virtual memory management.

use super::locations::{Access, Location};
use super::prelude::*;
use crate::runtime::Runtime;
use crate::runtime::memory::mappings::{GRANULARITY, Properties};
use crate::runtime::scheduler::waits;

/// The other option is the minimum, which is the same here.
const RECOMMENDED_GRANULARITY: u32 = 1;

exports!(
    #[export(cuMemGetAllocationGranularity)]
    fn granularity(call: &mut Call, bytes: Out<u64>, properties: In<Properties>, option: u32) -> Result {
        call.check_initialised()
            .and(properties.get())
            .and(require(option <= RECOMMENDED_GRANULARITY, "the option is unknown"))?;
        bytes.set(GRANULARITY)
    }

    /// Every reservation is aligned to more than it can hold, and the wanted address is only a hint.
    #[export(cuMemAddressReserve)]
    fn reserve(
        call: &mut Call,
        address: Out<u64>,
        bytes: u64,
        alignment: u64,
        _wanted: u64,
        flags: u64,
    ) -> Result {
        call.check_healthy().and(address.check()).and(require(flags == 0, "the flags must be zero"))?;
        require(alignment.count_ones() < 2, "the alignment is not a power of two")?;
        let Runtime { mappings, gpu, .. } = &mut **call;
        address.set(mappings.reserve_addresses(gpu, bytes)?)
    }

    #[export(cuMemAddressFree)]
    fn unreserve(call: &mut Call, address: u64, bytes: u64) -> Result {
        let Runtime { mappings, gpu, allocations, .. } = &mut **call;
        mappings.free_addresses(gpu, allocations, address, bytes)
    }

    #[export(cuMemCreate)]
    fn create(
        call: &mut Call,
        physical: Out<Handle>,
        bytes: u64,
        properties: In<Properties>,
        flags: u64,
    ) -> Result {
        let properties =
            physical.check().and(require(flags == 0, "the flags must be zero")).and(properties.get())?;
        let [kind, id] = properties.location;
        let device = Location { kind, id }.for_allocating(call, properties.allocation_type)?;
        let Runtime { mappings, gpu, .. } = &mut **call;
        physical.set(mappings.create_physical(gpu, device, bytes, properties)?)
    }

    #[export(cuMemRelease)]
    fn release(call: &mut Call, physical: Handle) -> Result {
        let Runtime { mappings, gpu, allocations, .. } = &mut **call;
        mappings.release_physical(gpu, allocations, physical)
    }

    #[export(cuMemRetainAllocationHandle)]
    fn retain(call: &mut Call, physical: Out<Handle>, address: u64) -> Result {
        let found = call.mappings.at(address)?.physical;
        physical.set(found).and_then(|()| call.mappings.retain_physical(found))
    }

    #[export(cuMemGetAllocationPropertiesFromHandle)]
    fn properties(call: &mut Call, properties: Out<Properties>, physical: Handle) -> Result {
        properties.set(call.mappings.properties(physical)?)
    }

    #[export(cuMemMap)]
    fn map(call: &mut Call, address: u64, bytes: u64, offset: u64, physical: Handle, flags: u64) -> Result {
        require(flags == 0, "the flags must be zero")?;
        if offset != 0 {
            return Err(Status::NotSupported.because("the offset must be zero"));
        }
        call.mappings.check_map(address, bytes, physical)?;
        if call.mappings.is_mapped(physical) {
            call.unsupported("memory that is already mapped at another address");
        }
        let Runtime { mappings, gpu, .. } = &mut **call;
        mappings.map(gpu, address, bytes, physical)
    }

    #[export(cuMemUnmap)]
    fn unmap(call: &mut Call, address: u64, bytes: u64) -> Result {
        waits::drain(call);
        let Runtime { mappings, gpu, allocations, .. } = &mut **call;
        mappings.unmap(gpu, allocations, address, bytes)
    }

    #[export(cuMemSetAccess)]
    fn set_access(call: &mut Call, address: u64, bytes: u64, grants: In<Access>, count: usize) -> Result {
        grants.list(count)?.into_iter().try_for_each(|Access { location, flags }| {
            require(
                matches!(flags, Access::NONE | Access::READ | Access::READ_AND_WRITE),
                "the flags are invalid",
            )?;
            let user = location.device(call)?;
            let Runtime { mappings, gpu, .. } = &mut **call;
            mappings.set_access(gpu, address, bytes, user, flags)
        })
    }

    #[export(cuMemGetAccess)]
    fn access(call: &mut Call, flags: Out<u64>, location: In<Location>, address: u64) -> Result {
        let (mapping, user) = (call.mappings.at(address)?, location.get()?.device(call)?);
        flags.set(u64::from(mapping.readers.has(user)) | u64::from(mapping.writers.has(user)) << 1)
    }
);
