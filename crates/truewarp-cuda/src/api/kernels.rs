//! A kernel's handle, attributes and occupancy.

use truewarp_vgpu::modules::KernelInfo;

use super::prelude::*;
use crate::runtime::code::occupancy::ResourceUsage;
use crate::runtime::devices::card;
use crate::runtime::devices::contexts::CachePreference;
use crate::runtime::ops::kernels;
use crate::runtime::reports::refusals::refused;

const DYNAMIC_SHARED_BYTES: i32 = 8;
const CARVEOUT: i32 = 9;
/// The height and depth follow it.
const CLUSTER_WIDTH: i32 = 11;
const LARGE_CLUSTERS: i32 = 14;
const CLUSTER_POLICY: i32 = 15;
/// The one flag of the occupancy calls.
const DISABLE_CACHING_OVERRIDE: u32 = 1;

/// `cudaFuncAttributes`, less the end that is reserved.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelAttributes {
    /// Shared, constant and local.
    bytes: [u64; 3],
    rest: [i32; 13],
}

const _: () = assert!(size_of::<KernelAttributes>() == 80);

/// A kernel, and the context to take it in. The calls for a `CUkernel` name a device, and the rest none.
fn find(call: &mut Call, given: usize, device: Option<i32>) -> Result<(Handle, Handle)> {
    let kernel = call.modules.resolve_kernel(given)?;
    let home = kernels::home_of(call, kernel)?;
    match device.map(|ordinal| call.device(ordinal)).transpose()? {
        Some(device) if device != call.contexts.device_of(home)? => {
            Ok((kernel, call.contexts.primary(device)))
        }
        _ => Ok((kernel, home)),
    }
}

pub fn resource_usage(call: &mut Call, given: usize) -> Result<ResourceUsage> {
    find(call, given, None).and_then(|(kernel, context)| kernels::resource_usage(call, kernel, context))
}

/// In the order of the driver's numbers.
fn all_attributes(call: &mut Call, given: usize, device: Option<i32>) -> Result<[i32; 16]> {
    let (kernel, context) = find(call, given, device)?;
    let (usage, device) =
        (kernels::resource_usage(call, kernel, context)?, call.contexts.device_of(context)?);
    let ResourceUsage { info, registers, .. } = &usage;
    let clusters = info.clusters;
    Ok([
        usage.max_threads() as i32,
        info.static_shared_bytes as i32,
        info.constant_bytes as i32,
        info.local_bytes as i32,
        registers.0 as i32,
        info.target as i32,
        card::compute_capability() as i32,
        0,
        info.dynamic_shared_limit as i32,
        call.modules.kernel(kernel)?.settings(device).carveout.map_or(-1, |it| it as i32),
        clusters.is_explicit.into(),
        clusters.shape[0] as i32,
        clusters.shape[1] as i32,
        clusters.shape[2] as i32,
        clusters.allows_large.into(),
        clusters.policy as i32,
    ])
}

fn read_attribute(call: &mut Call, number: u32, given: usize, device: Option<i32>) -> Result<i32> {
    let found = all_attributes(call, given, device)?.get(number as usize).copied();
    found.ok_or_else(|| Status::InvalidValue.because("a kernel has no such attribute"))
}

fn change_attribute(call: &mut Call, given: usize, number: i32, value: i32, device: Option<i32>) -> Result {
    let (kernel, context) = find(call, given, device)?;
    let device = call.contexts.device_of(context)?;
    match (number, value) {
        (DYNAMIC_SHARED_BYTES, 0..) => kernels::set_dynamic_shared_limit(call, kernel, context, value as u32),
        (CARVEOUT, -1..=100) => {
            call.modules.kernel(kernel).map(|it| it.settings(device).carveout = value.try_into().ok())
        }
        (CLUSTER_WIDTH..=CLUSTER_POLICY, 0..) => {
            let (function, KernelInfo { mut clusters, .. }) = kernels::decode_in(call, kernel, context)?;
            match number {
                LARGE_CLUSTERS => clusters.allows_large = value != 0,
                CLUSTER_POLICY => clusters.policy = value as u32,
                _ => clusters.shape[(number - CLUSTER_WIDTH) as usize] = value as u32,
            }
            call.gpu.set_cluster_rules(function, clusters).map_err(|refusal| refused("a kernel", refusal))
        }
        _ => Err(Status::InvalidValue.because(format_args!("attribute {number} cannot be set to {value}"))),
    }
}

fn prefer_cache(call: &mut Call, given: usize, config: u32, device: Option<i32>) -> Result {
    let (kernel, context) = find(call, given, device)?;
    let device = call.contexts.device_of(context)?;
    call.modules.kernel(kernel)?.settings(device).cache = CachePreference::from_code(config)?;
    Ok(())
}

exports!(
    #[export(__cudaGetKernel, cudaGetKernel, cudaGetFuncBySymbol, cuKernelGetFunction)]
    fn handle(call: &mut Call, kernel: Out<Handle>, given: usize) -> Result {
        kernel.set(call.modules.resolve_kernel(given)?)
    }

    #[export(cudaFuncGetName, cuFuncGetName, cuKernelGetName)]
    fn name(call: &mut Call, name: Out<*const c_char>, given: usize) -> Result {
        let kernel = call.modules.resolve_kernel(given)?;
        name.set(call.modules.kernel(kernel)?.name.as_ptr())
    }

    #[export(cuFuncGetModule, cuKernelGetLibrary)]
    fn module(call: &mut Call, module: Out<Handle>, kernel: Handle) -> Result {
        module.set(call.modules.kernel(kernel)?.module)
    }

    /// Failing is how this says that there are no more.
    #[export(cudaFuncGetParamInfo, cuFuncGetParamInfo, cuKernelGetParamInfo)]
    fn parameter(
        call: &mut Call,
        given: usize,
        index: usize,
        offset: Out<usize>,
        bytes: Out<usize>,
    ) -> Result {
        let kernel = call.modules.resolve_kernel(given)?;
        let (_, info) = kernels::decode(call, kernel)?;
        let found = info.parameters.get(index).copied().ok_or(Status::InvalidValue.quietly())?;
        offset.set(found.0).and(bytes.set_if_wanted(found.1))
    }

    #[export(cudaFuncGetAttributes)]
    fn attributes(call: &mut Call, attributes: Out<KernelAttributes>, given: usize) -> Result {
        let [threads, shared, constant, local, mut rest @ ..] = all_attributes(call, given, None)?;
        // The runtime has the last two the other way round.
        rest.swap(10, 11);
        let rest = std::array::from_fn(|index| if index == 0 { threads } else { rest[index - 1] });
        attributes.set(KernelAttributes { bytes: [shared, constant, local].map(|bytes| bytes as u64), rest })
    }

    #[export(cuFuncGetAttribute)]
    fn attribute(call: &mut Call, value: Out<i32>, number: u32, given: usize) -> Result {
        value.set(read_attribute(call, number, given, None)?)
    }

    #[export(cuKernelGetAttribute)]
    fn attribute_on(call: &mut Call, value: Out<i32>, number: u32, given: usize, device: i32) -> Result {
        value.set(read_attribute(call, number, given, Some(device))?)
    }

    #[export(cudaFuncSetAttribute, cuFuncSetAttribute)]
    fn set_attribute(call: &mut Call, given: usize, number: i32, value: i32) -> Result {
        change_attribute(call, given, number, value, None)
    }

    #[export(cudaKernelSetAttributeForDevice)]
    fn set_attribute_on(call: &mut Call, given: usize, number: i32, value: i32, device: i32) -> Result {
        change_attribute(call, given, number, value, Some(device))
    }

    #[export(cuKernelSetAttribute)]
    fn driver_set_attribute_on(
        call: &mut Call,
        number: i32,
        value: i32,
        given: usize,
        device: i32,
    ) -> Result {
        change_attribute(call, given, number, value, Some(device))
    }

    #[export(cudaFuncSetCacheConfig, cuFuncSetCacheConfig)]
    fn set_cache(call: &mut Call, given: usize, config: u32) -> Result {
        prefer_cache(call, given, config, None)
    }

    #[export(cuKernelSetCacheConfig)]
    fn set_cache_on(call: &mut Call, given: usize, config: u32, device: i32) -> Result {
        prefer_cache(call, given, config, Some(device))
    }

    /// Hints that change no result.
    #[export(cudaFuncSetSharedMemConfig, cuFuncSetSharedMemConfig, cuFuncSetBlockShape, cuFuncLoad)]
    fn hint(call: &mut Call, given: usize) -> Result {
        call.modules.resolve_kernel(given).map(drop)
    }

    #[export(cuFuncIsLoaded)]
    fn is_loaded(call: &mut Call, state: Out<i32>, given: usize) -> Result {
        call.modules.resolve_kernel(given).and_then(|_| state.set(1))
    }

    #[export(
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    )]
    fn occupancy_with_flags(
        call: &mut Call,
        blocks: Out<u32>,
        given: usize,
        threads: i32,
        shared_bytes: usize,
        flags: u32,
    ) -> Result {
        require(flags <= DISABLE_CACHING_OVERRIDE, "a flag is unknown")?;
        occupancy(call, blocks, given, threads, shared_bytes)
    }

    #[export(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor)]
    fn occupancy(
        call: &mut Call,
        blocks: Out<u32>,
        given: usize,
        threads: i32,
        shared_bytes: usize,
    ) -> Result {
        require(threads > 0, "a block needs a thread")?;
        blocks.set(resource_usage(call, given)?.resident_blocks(threads as u32, shared_bytes))
    }

    #[export(cudaOccupancyAvailableDynamicSMemPerBlock, cuOccupancyAvailableDynamicSMemPerBlock)]
    fn spare_shared_memory(
        call: &mut Call,
        bytes: Out<usize>,
        given: usize,
        blocks: i32,
        threads: i32,
    ) -> Result {
        bytes.set(resource_usage(call, given)?.spare_shared_bytes(blocks as u32, threads as u32)? as usize)
    }

    /// The largest block that fills a multiprocessor best.
    #[export(cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags)]
    fn best_block(
        call: &mut Call,
        grid: Out<u32>,
        block: Out<u32>,
        given: usize,
        shared_bytes_of: Option<extern "C" fn(u32) -> usize>,
        shared_bytes: usize,
        limit: i32,
    ) -> Result {
        require(limit >= 0, "the limit on the block is negative")?;
        let usage = resource_usage(call, given)?;
        let limit = usage.max_threads().min(if limit == 0 { u32::MAX } else { limit as u32 });
        let mut best = (0, 0, 0);
        for threads in (1..=limit.div_ceil(32)).map(|warps| limit.min(32 * warps)) {
            let shared_bytes = shared_bytes_of.map_or(shared_bytes, |of| call.call_back(|| of(threads)));
            let blocks = usage.resident_blocks(threads, shared_bytes);
            best = best.max((blocks * threads, threads * blocks.min(1), blocks));
        }
        grid.set(best.2 * card::card().multiprocessors).and(block.set(best.1))
    }
);
