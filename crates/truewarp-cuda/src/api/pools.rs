//! Stream-ordered memory and its pools.

use truewarp_vgpu::system::DeviceId;

use super::locations::{Access, Location};
use super::prelude::*;
use crate::runtime::Runtime;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::memory::pools::{DevicePools, Pool};
use crate::runtime::ops::{capture, pools, streams};

/// By the numbers of the attributes of graph memory.
const OF_GRAPHS: [usize; 4] = [Pool::USED, Pool::USED_HIGH, Pool::RESERVED, Pool::RESERVED_HIGH];

/// `cudaMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: i32,
    handle_types: i32,
    location: Location,
    security: usize,
    max_bytes: u64,
    reserved: [u8; 56],
}

const _: () = assert!(size_of::<PoolProperties>() == 88);

impl PoolProperties {
    pub fn device(&self, call: &Call) -> Result<DeviceId> {
        require(matches!(self.handle_types, 0 | 1), "a pool can be shared only by a file descriptor")?;
        let device = self.location.for_allocating(call, self.allocation_type);
        device.map_err(|error| Error { status: Status::InvalidValue, ..error })
    }
}

fn pools_of(call: &mut Call, ordinal: i32) -> Result<&mut DevicePools> {
    let device = call.device(ordinal)?;
    Ok(&mut call.pools.by_device[device.index()])
}

/// No call on a pool is allowed beside a strict capture.
fn given(call: &mut Call, pool: Handle) -> Result<&mut Pool> {
    capture::forbid_strict(call)?;
    call.pools.table.get(pool)
}

exports!(
    #[export(cudaMallocAsync, cudaMallocAsync_ptsz, cuMemAllocAsync, cuMemAllocAsync_ptsz)]
    fn allocate(call: &mut Call, address: Out<u64>, bytes: u64, stream: Handle) -> Result {
        let context = call.stream(stream)?.context;
        let device = call.contexts.device_of(context)?;
        allocate_from(call, address, bytes, call.pools.by_device[device.index()].current, stream)
    }

    #[export(
        cudaMallocFromPoolAsync,
        cudaMallocFromPoolAsync_ptsz,
        cuMemAllocFromPoolAsync,
        cuMemAllocFromPoolAsync_ptsz
    )]
    fn allocate_from(call: &mut Call, address: Out<u64>, bytes: u64, pool: Handle, stream: Handle) -> Result {
        address.set(0)?;
        address.set(pools::allocate(call, pool, bytes, stream)?)
    }

    #[export(cudaFreeAsync, cudaFreeAsync_ptsz, cuMemFreeAsync, cuMemFreeAsync_ptsz)]
    fn free(call: &mut Call, address: u64, stream: Handle) -> Result {
        let is_captured = call.stream(stream)?.capturing.is_some();
        if !is_captured {
            capture::forbid_wait_on(call, stream)?;
        }
        if address == 0 {
            return Ok(());
        }
        if is_captured {
            call.memory().require_graph_memory(address)?;
        }
        let near = call.memory().allocation_near(address);
        if near.is_some_and(|it| it.kind == Kind::Managed && it.address == address) {
            return Err(Status::NotSupported.because("managed memory cannot be freed in a stream's order"));
        }
        streams::submit(call, stream, Work::Free(address))
    }

    #[export(cudaMemPoolCreate, cuMemPoolCreate)]
    fn create(call: &mut Call, pool: Out<Handle>, properties: In<PoolProperties>) -> Result {
        let properties = properties.get()?;
        let device = capture::forbid_strict(call).and(pool.check()).and(properties.device(call))?;
        pool.set(call.pools.table.add(Pool::new(device, properties.max_bytes)))
    }

    /// Its allocations stay valid.
    #[export(cudaMemPoolDestroy, cuMemPoolDestroy)]
    fn destroy(call: &mut Call, pool: Handle) -> Result {
        let device = given(call, pool)?.device;
        let pools = &mut call.pools.by_device[device.index()];
        require(pool != pools.default, "the default pool cannot be destroyed")?;
        pools.current = if pools.current == pool { pools.default } else { pools.current };
        call.pools.table.remove(pool)?;
        Ok(())
    }

    #[export(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool)]
    fn default(call: &mut Call, pool: Out<Handle>, device: i32) -> Result {
        pool.set(pools_of(call, device)?.default)
    }

    #[export(cudaDeviceGetMemPool, cuDeviceGetMemPool)]
    fn current(call: &mut Call, pool: Out<Handle>, device: i32) -> Result {
        pool.set(pools_of(call, device)?.current)
    }

    #[export(cudaDeviceSetMemPool, cuDeviceSetMemPool)]
    fn set_current(call: &mut Call, device: i32, pool: Handle) -> Result {
        require(i32::from(given(call, pool)?.device.0) == device, "the pool is not on that device")?;
        pools_of(call, device)?.current = pool;
        Ok(())
    }

    #[export(cudaMemGetDefaultMemPool, cuMemGetDefaultMemPool)]
    fn default_at(
        call: &mut Call,
        pool: Out<Handle>,
        location: In<Location>,
        allocation_type: i32,
    ) -> Result {
        let device = location.get()?.for_allocating(call, allocation_type)?;
        default(call, pool, device.0.into())
    }

    #[export(cudaMemGetMemPool, cuMemGetMemPool)]
    fn current_at(
        call: &mut Call,
        pool: Out<Handle>,
        location: In<Location>,
        allocation_type: i32,
    ) -> Result {
        let device = location.get()?.for_allocating(call, allocation_type)?;
        current(call, pool, device.0.into())
    }

    #[export(cudaMemSetMemPool, cuMemSetMemPool)]
    fn set_current_at(call: &mut Call, location: In<Location>, allocation_type: i32, pool: Handle) -> Result {
        let device = location.get()?.for_allocating(call, allocation_type)?;
        set_current(call, device.0.into(), pool)
    }

    #[export(cudaMemPoolGetAttribute, cuMemPoolGetAttribute)]
    fn attribute(call: &mut Call, pool: Handle, number: u32, value: Out<u64>) -> Result {
        let (attributes, number) = (given(call, pool)?.attributes, number as usize);
        require((1..attributes.len()).contains(&number), "there is no such attribute")?;
        match number < Pool::RELEASE_THRESHOLD {
            true => value.cast().set(attributes[number] as u32),
            false => value.set(attributes[number]),
        }
    }

    #[export(cudaMemPoolSetAttribute, cuMemPoolSetAttribute)]
    fn set_attribute(call: &mut Call, pool: Handle, number: u32, value: In<u64>) -> Result {
        let (attributes, number) = (&mut given(call, pool)?.attributes, number as usize);
        attributes[number] = match number {
            1..Pool::RELEASE_THRESHOLD => value.cast::<u32>().get()?.into(),
            Pool::RELEASE_THRESHOLD => value.get()?,
            Pool::RESERVED_HIGH | Pool::USED_HIGH if value.get()? == 0 => attributes[Pool::USED],
            _ => return Err(Status::InvalidValue.because("the attribute cannot be set to that")),
        };
        Ok(())
    }

    /// A pool keeps nothing in reserve.
    #[export(cudaMemPoolTrimTo, cuMemPoolTrimTo)]
    fn trim(call: &mut Call, pool: Handle) -> Result {
        given(call, pool).map(drop)
    }

    #[export(cudaMemPoolSetAccess, cuMemPoolSetAccess)]
    fn set_access(call: &mut Call, pool: Handle, grants: In<Access>, count: usize) -> Result {
        given(call, pool)?;
        grants.list(count)?.into_iter().try_for_each(|Access { location, flags }| {
            if location.kind != Location::DEVICE || !matches!(flags, Access::NONE | Access::READ_AND_WRITE) {
                return Err(Status::NotSupported.because("a pool gives a device full access or none"));
            }
            let user = call.device(location.id)?;
            let Runtime { pools, gpu, allocations, .. } = &mut **call;
            pools.set_access(gpu, allocations, pool, user, flags != Access::NONE)
        })
    }

    #[export(cudaMemPoolGetAccess, cuMemPoolGetAccess)]
    fn access(call: &mut Call, flags: Out<u32>, pool: Handle, location: In<Location>) -> Result {
        let is_allowed = given(call, pool)?.users.has(location.get()?.device(call)?);
        flags.set(if is_allowed { Access::READ_AND_WRITE } else { Access::NONE })
    }

    #[export(cudaDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute)]
    fn graph_memory(call: &mut Call, device: i32, number: u32, value: Out<u64>) -> Result {
        require((number as usize) < OF_GRAPHS.len(), "there is no such attribute")?;
        value.set(pools_of(call, device)?.of_graphs.attributes[OF_GRAPHS[number as usize]])
    }

    #[export(cudaDeviceSetGraphMemAttribute, cuDeviceSetGraphMemAttribute)]
    fn set_graph_memory(call: &mut Call, device: i32, number: u32, value: In<u64>) -> Result {
        require(matches!(number, 1 | 3) && value.get()? == 0, "the attribute cannot be set to that")?;
        let attributes = &mut pools_of(call, device)?.of_graphs.attributes;
        attributes[OF_GRAPHS[number as usize]] = attributes[Pool::USED];
        Ok(())
    }

    #[export(cudaDeviceGraphMemTrim, cuDeviceGraphMemTrim)]
    fn trim_graph_memory(call: &mut Call, device: i32) -> Result {
        call.device(device).map(drop)
    }
);
