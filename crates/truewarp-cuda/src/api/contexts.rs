//! Contexts, and waiting for or resetting the device.

use super::prelude::*;
use crate::runtime::card;
use crate::runtime::contexts::Context;

/// Mapping host memory is always on.
const MAP_HOST: u32 = 8;

fn create(call: &mut Call, context: Out<Handle>, flags: u32, device: i32) -> Result {
    call.device(device).and(context.check())?;
    let created = call.contexts.table.add(Context { flags, ..Context::default() });
    call.thread().contexts.push(created);
    context.set(created)
}

/// Null stands for the current one.
fn given(call: &mut Call, context: Handle) -> Result<Handle> {
    if context == Handle::NULL { call.context() } else { call.contexts.table.get(context).map(|_| context) }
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
        if context == call.contexts.primary {
            return Err(Status::InvalidContext.because("the primary context is released, not destroyed"));
        }
        call.contexts.table.remove(context)?;
        call.clear_context(context);
        call.thread().contexts.pop_if(|current| *current == context);
        Ok(())
    }

    #[export(cuCtxPushCurrent, cuCtxPushCurrent_v2)]
    fn push(call: &mut Call, context: Handle) -> Result {
        call.initialised().and(call.contexts.table.get(context).map(drop))?;
        call.thread().contexts.push(context);
        Ok(())
    }

    #[export(cuCtxPopCurrent, cuCtxPopCurrent_v2)]
    fn pop(call: &mut Call, context: Out<Handle>) -> Result {
        call.initialised()?;
        let popped = call.thread().contexts.pop();
        context.set_if_wanted(popped.ok_or_else(|| Status::InvalidContext.because("no context is current"))?)
    }

    #[export(cuCtxSetCurrent)]
    fn set_current(call: &mut Call, context: Handle) -> Result {
        call.initialised()?;
        let context = (context != Handle::NULL).then(|| given(call, context)).transpose()?;
        call.thread().contexts.pop();
        call.thread().contexts.extend(context);
        Ok(())
    }

    #[export(cuCtxGetCurrent)]
    fn get_current(call: &mut Call, context: Out<Handle>) -> Result {
        call.initialised()?;
        context.set(call.thread().contexts.last().copied().unwrap_or_default())
    }

    #[export(cuCtxGetDevice)]
    fn device(call: &mut Call, device: Out<i32>) -> Result {
        call.context().and_then(|_| device.set(0))
    }

    #[export(cuCtxGetDevice_v2)]
    fn device_of(call: &mut Call, device: Out<i32>, context: Handle) -> Result {
        given(call, context).and_then(|_| device.set(0))
    }

    #[export(cuCtxGetId)]
    fn id(call: &mut Call, context: Handle, id: Out<Handle>) -> Result {
        id.set(given(call, context)?)
    }

    #[export(cuCtxGetApiVersion)]
    fn api_version(call: &mut Call, context: Handle, version: Out<i32>) -> Result {
        given(call, context).and_then(|_| version.set(card::VERSION))
    }

    #[export(cudaGetDeviceFlags, cuCtxGetFlags)]
    fn flags(call: &mut Call, flags: Out<u32>) -> Result {
        flags.set(call.settings()?.flags | if call.api == Api::Runtime { MAP_HOST } else { 0 })
    }

    #[export(cudaSetDeviceFlags, cuCtxSetFlags)]
    fn set_flags(call: &mut Call, flags: u32) -> Result {
        require(flags <= 0xff, "a flag is unknown")?;
        call.settings().map(|settings| settings.flags = flags)
    }

    #[export(cuDevicePrimaryCtxRetain)]
    fn retain_primary(call: &mut Call, context: Out<Handle>, device: i32) -> Result {
        call.device(device).and_then(|()| context.set(call.contexts.primary))?;
        call.contexts.primary_holders += 1;
        Ok(())
    }

    #[export(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2)]
    fn release_primary(call: &mut Call, device: i32) -> Result {
        call.device(device)?;
        let holders = call.contexts.primary_holders.checked_sub(1);
        call.contexts.primary_holders =
            holders.ok_or_else(|| Status::InvalidContext.because("it is not retained"))?;
        if holders == Some(0) { reset(call) } else { Ok(()) }
    }

    #[export(cuDevicePrimaryCtxGetState)]
    fn primary_state(call: &mut Call, device: i32, flags: Out<u32>, is_active: Out<i32>) -> Result {
        call.device(device)?;
        let contexts = &mut call.contexts;
        flags
            .set(contexts.table.get(contexts.primary)?.flags)
            .and(is_active.set((contexts.primary_holders > 0).into()))
    }

    #[export(cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2)]
    fn set_primary_flags(call: &mut Call, device: i32, flags: u32) -> Result {
        call.device(device)?;
        let contexts = &mut call.contexts;
        contexts.table.get(contexts.primary).map(|settings| settings.flags = flags)
    }

    #[export(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2)]
    fn reset_primary(call: &mut Call, device: i32) -> Result {
        call.device(device).and_then(|()| reset(call))
    }

    #[export(cudaDeviceReset, cudaThreadExit)]
    fn reset(call: &mut Call) -> Result {
        call.clear_context(call.contexts.primary);
        Ok(())
    }

    #[export(cudaDeviceSynchronize, cudaThreadSynchronize, cuCtxSynchronize)]
    fn synchronize(call: &mut Call) -> Result {
        synchronize_given(call, Handle::NULL)
    }

    #[export(cuCtxSynchronize_v2)]
    fn synchronize_given(call: &mut Call, context: Handle) -> Result {
        given(call, context)?;
        call.forbid_any_capture()?;
        call.wait_for_all()
    }
);
