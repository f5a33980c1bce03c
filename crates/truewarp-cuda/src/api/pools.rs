//! Stream-ordered memory and its pools.

use super::prelude::*;
use crate::runtime::pools::Pool;

const PINNED: i32 = 1;
const ON_DEVICE: i32 = 1;
const READ_AND_WRITE: i32 = 3;
/// By the numbers of the attributes of graph memory.
const OF_GRAPHS: [usize; 4] = [Pool::USED, Pool::USED_HIGH, Pool::RESERVED, Pool::RESERVED_HIGH];

/// `cudaMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: i32,
    handle_types: i32,
    location: [i32; 2],
    security: usize,
    max_bytes: u64,
    reserved: [u8; 56],
}

pub fn check_place(call: &Call, allocation_type: i32, [location_type, device]: [i32; 2]) -> Result {
    require(allocation_type != 0 && location_type != 0, "the type of allocation or location is invalid")?;
    if (allocation_type, location_type) != (PINNED, ON_DEVICE) {
        call.unsupported("host or managed memory");
    }
    call.device(device)
}

impl PoolProperties {
    pub fn check(&self, call: &Call) -> Result {
        require(matches!(self.handle_types, 0 | 1), "a pool can be shared only by a file descriptor")?;
        check_place(call, self.allocation_type, self.location)
    }
}

exports!(
    #[export(cudaMallocAsync, cudaMallocAsync_ptsz, cuMemAllocAsync, cuMemAllocAsync_ptsz)]
    fn allocate(call: &mut Call, address: Out<u64>, bytes: u64, stream: Handle) -> Result {
        allocate_from(call, address, bytes, call.pools.current, stream)
    }

    #[export(
        cudaMallocFromPoolAsync,
        cudaMallocFromPoolAsync_ptsz,
        cuMemAllocFromPoolAsync,
        cuMemAllocFromPoolAsync_ptsz
    )]
    fn allocate_from(call: &mut Call, address: Out<u64>, bytes: u64, pool: Handle, stream: Handle) -> Result {
        address.set(0)?;
        address.set(call.allocate_in_order(pool, bytes, stream)?)
    }

    #[export(cudaFreeAsync, cudaFreeAsync_ptsz, cuMemFreeAsync, cuMemFreeAsync_ptsz)]
    fn free(call: &mut Call, address: u64, stream: Handle) -> Result {
        if address == 0 { call.resolve(stream).map(drop) } else { call.submit(stream, Work::Free(address)) }
    }

    #[export(cudaMemPoolCreate, cuMemPoolCreate)]
    fn create(call: &mut Call, pool: Out<Handle>, properties: In<PoolProperties>) -> Result {
        let properties = properties.get()?;
        properties.check(call).and(pool.check())?;
        pool.set(call.pools.table.add(Pool::new(properties.max_bytes)))
    }

    /// Its allocations stay valid.
    #[export(cudaMemPoolDestroy, cuMemPoolDestroy)]
    fn destroy(call: &mut Call, pool: Handle) -> Result {
        let pools = &mut call.pools;
        require(pool != pools.default, "the default pool cannot be destroyed")?;
        pools.table.remove(pool)?;
        pools.current = if pools.current == pool { pools.default } else { pools.current };
        Ok(())
    }

    #[export(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool)]
    fn default(call: &mut Call, pool: Out<Handle>, device: i32) -> Result {
        call.device(device).and_then(|()| pool.set(call.pools.default))
    }

    #[export(cudaDeviceGetMemPool, cuDeviceGetMemPool)]
    fn current(call: &mut Call, pool: Out<Handle>, device: i32) -> Result {
        call.device(device).and_then(|()| pool.set(call.pools.current))
    }

    #[export(cudaDeviceSetMemPool, cuDeviceSetMemPool)]
    fn set_current(call: &mut Call, device: i32, pool: Handle) -> Result {
        call.device(device).and(call.pools.table.get(pool).map(drop))?;
        call.pools.current = pool;
        Ok(())
    }

    #[export(cudaMemGetDefaultMemPool, cuMemGetDefaultMemPool)]
    fn default_at(
        call: &mut Call,
        pool: Out<Handle>,
        location: In<[i32; 2]>,
        allocation_type: i32,
    ) -> Result {
        check_place(call, allocation_type, location.get()?).and_then(|()| default(call, pool, 0))
    }

    #[export(cudaMemGetMemPool, cuMemGetMemPool)]
    fn current_at(
        call: &mut Call,
        pool: Out<Handle>,
        location: In<[i32; 2]>,
        allocation_type: i32,
    ) -> Result {
        check_place(call, allocation_type, location.get()?).and_then(|()| current(call, pool, 0))
    }

    #[export(cudaMemSetMemPool, cuMemSetMemPool)]
    fn set_current_at(call: &mut Call, location: In<[i32; 2]>, allocation_type: i32, pool: Handle) -> Result {
        check_place(call, allocation_type, location.get()?).and_then(|()| set_current(call, 0, pool))
    }

    #[export(cudaMemPoolGetAttribute, cuMemPoolGetAttribute)]
    fn attribute(call: &mut Call, pool: Handle, number: u32, value: Out<u64>) -> Result {
        let (attributes, number) = (call.pools.table.get(pool)?.attributes, number as usize);
        require((1..attributes.len()).contains(&number), "there is no such attribute")?;
        match number < Pool::RELEASE_THRESHOLD {
            true => value.cast().set(attributes[number] as u32),
            false => value.set(attributes[number]),
        }
    }

    #[export(cudaMemPoolSetAttribute, cuMemPoolSetAttribute)]
    fn set_attribute(call: &mut Call, pool: Handle, number: u32, value: In<u64>) -> Result {
        let (attributes, number) = (&mut call.pools.table.get(pool)?.attributes, number as usize);
        attributes[number] = match number {
            1..Pool::RELEASE_THRESHOLD => value.cast::<u32>().get()?.into(),
            Pool::RELEASE_THRESHOLD => value.get()?,
            Pool::RESERVED_HIGH | Pool::USED_HIGH if value.get()? == 0 => attributes[Pool::USED],
            _ => return Err(Status::InvalidValue.because("the attribute cannot be set to that")),
        };
        Ok(())
    }

    /// A pool keeps nothing in reserve, and the one device can always reach it.
    #[export(cudaMemPoolTrimTo, cuMemPoolTrimTo, cudaMemPoolSetAccess, cuMemPoolSetAccess)]
    fn leave_as_it_is(call: &mut Call, pool: Handle) -> Result {
        call.pools.table.get(pool).map(drop)
    }

    #[export(cudaMemPoolGetAccess, cuMemPoolGetAccess)]
    fn access(call: &mut Call, flags: Out<i32>, pool: Handle, location: In<[i32; 2]>) -> Result {
        call.pools.table.get(pool)?;
        flags.set(if location.get()? == [ON_DEVICE, 0] { READ_AND_WRITE } else { 0 })
    }

    #[export(cudaDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute)]
    fn graph_memory(call: &mut Call, device: i32, number: u32, value: Out<u64>) -> Result {
        call.device(device).and(require(number < 4, "there is no such attribute"))?;
        value.set(call.pools.of_graphs.attributes[OF_GRAPHS[number as usize]])
    }

    #[export(cudaDeviceSetGraphMemAttribute, cuDeviceSetGraphMemAttribute)]
    fn set_graph_memory(call: &mut Call, device: i32, number: u32, value: In<u64>) -> Result {
        call.device(device)?;
        require(matches!(number, 1 | 3) && value.get()? == 0, "the attribute cannot be set to that")?;
        let attributes = &mut call.pools.of_graphs.attributes;
        attributes[OF_GRAPHS[number as usize]] = attributes[Pool::USED];
        Ok(())
    }

    #[export(cudaDeviceGraphMemTrim, cuDeviceGraphMemTrim)]
    fn trim_graph_memory(call: &mut Call, device: i32) -> Result {
        call.device(device)
    }
);
