//! Contexts, and waiting for or resetting the device.

use truewarp_vgpu::system::DeviceId;

use super::prelude::*;
use crate::runtime::ops::{capture, contexts};
use crate::runtime::scheduler::waits;

/// Mapping host memory is always on.
const MAP_HOST: u32 = 8;
/// At most one of these three says how the host waits.
const SCHEDULING: u32 = 7;
/// Those for core dumps, which the runtime takes and does not keep.
const CORE_DUMPS: u32 = 0x60;
/// What every context has said since CUDA 3.2.
const API_VERSION: i32 = 3020;

fn check_flags(flags: u32) -> Result {
    require(
        flags <= 0xff && (flags & SCHEDULING).count_ones() < 2,
        "a flag is unknown, or two say how to wait",
    )
}

fn create(call: &mut Call, context: Out<Handle>, flags: u32, device: i32) -> Result {
    let device = call.device(device)?;
    check_flags(flags).and(context.check())?;
    let created = call.contexts.create(device, flags);
    call.thread().contexts.push(created);
    call.activate(created).and(context.set(created))
}

fn reset_device(call: &mut Call, device: DeviceId) {
    contexts::clear(call, call.contexts.primary(device));
}

/// Null stands for the current one.
fn given(call: &mut Call, context: Handle) -> Result<Handle> {
    if context == Handle::NULL { call.context() } else { call.contexts.get(context).map(|_| context) }
}

exports!(
    #[export(cuCtxCreate_v2)]
    fn create_plain(call: &mut Call, context: Out<Handle>, flags: u32, device: i32) -> Result {
        create(call, context, flags, device)
    }

    #[export(cuCtxCreate_v3)]
    fn create_with_affinity(
        call: &mut Call,
        context: Out<Handle>,
        _list: usize,
        count: i32,
        flags: u32,
        device: i32,
    ) -> Result {
        if count != 0 {
            call.unsupported("execution affinity");
        }
        create(call, context, flags, device)
    }

    #[export(cuCtxCreate_v4)]
    fn create_with_options(
        call: &mut Call,
        context: Out<Handle>,
        options: In<[u32; 6]>,
        flags: u32,
        device: i32,
    ) -> Result {
        if options
            .get()
            .is_ok_and(|[_, _, affinities, _, graphics @ ..]| affinities != 0 || graphics != [0; 2])
        {
            call.unsupported("execution affinity or graphics");
        }
        create(call, context, flags, device)
    }

    #[export(cuCtxDestroy, cuCtxDestroy_v2, cuCtxDetach)]
    fn destroy(call: &mut Call, context: Handle) -> Result {
        if call.contexts.is_primary(context) {
            return Err(Status::InvalidContext.because("the primary context is released, not destroyed"));
        }
        call.contexts.get(context)?;
        contexts::clear(call, context);
        call.contexts.remove(context)?;
        call.thread().contexts.pop_if(|current| *current == context);
        Ok(())
    }

    #[export(cuCtxPushCurrent, cuCtxPushCurrent_v2)]
    fn push(call: &mut Call, context: Handle) -> Result {
        call.check_initialised().and(require(context != Handle::NULL, "the context is null"))?;
        call.contexts.get(context)?;
        call.thread().contexts.push(context);
        Ok(())
    }

    #[export(cuCtxPopCurrent, cuCtxPopCurrent_v2)]
    fn pop(call: &mut Call, context: Out<Handle>) -> Result {
        call.check_initialised()?;
        let popped = call.thread().contexts.pop();
        context.set_if_wanted(popped.ok_or_else(|| Status::InvalidContext.because("no context is current"))?)
    }

    #[export(cuCtxSetCurrent)]
    fn set_current(call: &mut Call, context: Handle) -> Result {
        call.check_initialised()?;
        let context = (context != Handle::NULL).then(|| given(call, context)).transpose()?;
        call.thread().contexts.pop();
        call.thread().contexts.extend(context);
        Ok(())
    }

    #[export(cuCtxGetCurrent)]
    fn get_current(call: &mut Call, context: Out<Handle>) -> Result {
        call.check_initialised()?;
        context.set(call.thread().contexts.last().copied().unwrap_or_default())
    }

    #[export(cuCtxGetDevice)]
    fn device(call: &mut Call, device: Out<i32>) -> Result {
        device_of(call, device, Handle::NULL)
    }

    #[export(cuCtxGetDevice_v2)]
    fn device_of(call: &mut Call, device: Out<i32>, context: Handle) -> Result {
        device.set(given(call, context).and_then(|context| call.contexts.device_of(context))?.0.into())
    }

    #[export(cuCtxGetId)]
    fn id(call: &mut Call, context: Handle, id: Out<Handle>) -> Result {
        id.set(given(call, context)?)
    }

    #[export(cuCtxGetApiVersion)]
    fn api_version(call: &mut Call, context: Handle, version: Out<i32>) -> Result {
        given(call, context).and_then(|_| version.set(API_VERSION))
    }

    #[export(cudaGetDeviceFlags, cuCtxGetFlags)]
    fn flags(call: &mut Call, flags: Out<u32>) -> Result {
        call.check_initialised()?;
        let context = if call.api == Api::Runtime { call.prospective_context() } else { call.context()? };
        flags.set(call.contexts.get(context)?.flags | MAP_HOST)
    }

    #[export(cudaSetDeviceFlags, cuCtxSetFlags)]
    fn set_flags(call: &mut Call, flags: u32) -> Result {
        let kept = if call.api == Api::Runtime { flags & !CORE_DUMPS } else { flags };
        check_flags(flags).and(call.settings()).map(|settings| settings.flags = kept)
    }

    #[export(cudaInitDevice)]
    fn start_primary(call: &mut Call, device: i32, flags: u32, are_flags_given: u32) -> Result {
        if are_flags_given == 1 {
            set_primary_flags(call, device, flags)?;
        }
        call.device(device).and_then(|device| call.hold_primary(device)).map(drop)
    }

    #[export(cuDevicePrimaryCtxRetain)]
    fn retain_primary(call: &mut Call, context: Out<Handle>, device: i32) -> Result {
        let device = call.device(device)?;
        context.set(call.contexts.primary(device))?;
        let primary = call.contexts.retain_primary(device);
        call.activate(primary)
    }

    #[export(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2)]
    fn release_primary(call: &mut Call, device: i32) -> Result {
        let device = call.device(device)?;
        if call.contexts.release_primary(device)? {
            reset_device(call, device);
        }
        Ok(())
    }

    #[export(cuDevicePrimaryCtxGetState)]
    fn primary_state(call: &mut Call, device: i32, flags: Out<u32>, is_active: Out<i32>) -> Result {
        let primary = call.contexts.primary(call.device(device)?);
        let primary = call.contexts.get(primary)?;
        flags.set(primary.flags).and(is_active.set(primary.is_active.into()))
    }

    #[export(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2)]
    fn set_primary_flags(call: &mut Call, device: i32, flags: u32) -> Result {
        let primary = call.contexts.primary(call.device(device)?);
        check_flags(flags).and(call.contexts.get(primary)).map(|settings| settings.flags = flags)
    }

    #[export(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2)]
    fn reset_primary(call: &mut Call, device: i32) -> Result {
        call.device(device).map(|device| reset_device(call, device))
    }

    #[export(cudaDeviceReset, cudaThreadExit)]
    fn reset(call: &mut Call) -> Result {
        let context = call.prospective_context();
        call.contexts.device_of(context).map(|device| reset_device(call, device))
    }

    #[export(cudaDeviceSynchronize, cudaThreadSynchronize, cuCtxSynchronize)]
    fn synchronize(call: &mut Call) -> Result {
        synchronize_given(call, Handle::NULL)
    }

    #[export(cuCtxSynchronize_v2)]
    fn synchronize_given(call: &mut Call, context: Handle) -> Result {
        let context = given(call, context)?;
        capture::forbid_in_context(call, context)?;
        waits::for_context(call, context)
    }
);
