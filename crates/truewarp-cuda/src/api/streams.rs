//! Streams and their callbacks.

use super::launch::MEMORY_DOMAIN;
use super::prelude::*;
use crate::runtime::Runtime;
use crate::runtime::devices::card::PRIORITIES;
use crate::runtime::ops::{capture, streams};
use crate::runtime::streams::{NON_BLOCKING, Stream};
use crate::runtime::work::{Callback, HostFunction, StreamCallback};

pub fn callback<F>(function: Option<F>) -> Result<F> {
    function.ok_or_else(|| Status::InvalidValue.because("the callback is null"))
}

const ACCESS_POLICY: u32 = 1;
const SYNCHRONIZATION_POLICY: u32 = 3;
const PRIORITY: u32 = 8;
const DOMAIN_MAP: u32 = 9;

/// For the queries that a card does not answer about a stream that is capturing.
fn uncaptured(call: &mut Call, stream: Handle) -> Result<&mut Stream> {
    capture::resolve_uncaptured(call, stream)?;
    call.stream(stream)
}

fn check_attribute(id: u32) -> Result {
    let is_known =
        matches!(id, ACCESS_POLICY | SYNCHRONIZATION_POLICY | PRIORITY | DOMAIN_MAP | MEMORY_DOMAIN);
    require(is_known, "a stream has no such attribute")
}

exports!(
    #[export(cudaStreamCreate)]
    fn create(call: &mut Call, stream: Out<Handle>) -> Result {
        create_with_priority(call, stream, 0, 0)
    }

    #[export(cudaStreamCreateWithFlags, cuStreamCreate)]
    fn create_with_flags(call: &mut Call, stream: Out<Handle>, flags: u32) -> Result {
        create_with_priority(call, stream, flags, 0)
    }

    #[export(cudaStreamCreateWithPriority, cuStreamCreateWithPriority)]
    fn create_with_priority(call: &mut Call, stream: Out<Handle>, flags: u32, priority: i32) -> Result {
        require(flags <= NON_BLOCKING, "a flag is unknown").and(stream.check())?;
        let (context, priority) = (call.context()?, priority.clamp(PRIORITIES.1, PRIORITIES.0));
        let Runtime { streams, gpu, .. } = &mut **call;
        stream.set(streams.create(gpu, context, flags, priority))
    }

    #[export(cudaStreamDestroy, cuStreamDestroy, cuStreamDestroy_v2)]
    fn destroy(call: &mut Call, stream: Handle) -> Result {
        if call.stream(stream)?.is_default {
            return Err(Status::InvalidHandle.because("a default stream cannot be destroyed"));
        }
        streams::destroy(call, stream)
    }

    #[export(
        cudaStreamSynchronize,
        cudaStreamSynchronize_ptsz,
        cuStreamSynchronize,
        cuStreamSynchronize_ptsz
    )]
    fn synchronize(call: &mut Call, stream: Handle) -> Result {
        capture::forbid_wait_on(call, stream)?;
        streams::synchronize(call, stream)
    }

    #[export(cudaStreamQuery, cudaStreamQuery_ptsz, cuStreamQuery, cuStreamQuery_ptsz)]
    fn query(call: &mut Call, stream: Handle) -> Result {
        capture::forbid_wait_on(call, stream)?;
        streams::query(call, stream)
    }

    #[export(cudaLaunchHostFunc, cudaLaunchHostFunc_ptsz, cuLaunchHostFunc, cuLaunchHostFunc_ptsz)]
    fn launch_on_host(
        call: &mut Call,
        stream: Handle,
        function: Option<HostFunction>,
        data: usize,
    ) -> Result {
        streams::submit(call, stream, Work::Callback(Callback::Plain(callback(function)?, data)))
    }

    #[export(
        cudaStreamAddCallback,
        cudaStreamAddCallback_ptsz,
        cuStreamAddCallback,
        cuStreamAddCallback_ptsz
    )]
    fn add_callback(
        call: &mut Call,
        stream: Handle,
        function: Option<StreamCallback>,
        data: usize,
        flags: u32,
    ) -> Result {
        require(flags == 0, "the flags must be zero")?;
        streams::submit(call, stream, Work::Callback(Callback::WithStatus(callback(function)?, stream, data)))
    }

    #[export(cudaStreamGetFlags, cudaStreamGetFlags_ptsz, cuStreamGetFlags, cuStreamGetFlags_ptsz)]
    fn flags(call: &mut Call, stream: Handle, flags: Out<u32>) -> Result {
        flags.set(uncaptured(call, stream)?.flags)
    }

    #[export(
        cudaStreamGetPriority,
        cudaStreamGetPriority_ptsz,
        cuStreamGetPriority,
        cuStreamGetPriority_ptsz
    )]
    fn priority(call: &mut Call, stream: Handle, priority: Out<i32>) -> Result {
        priority.set(call.stream(stream)?.priority)
    }

    #[export(cudaStreamGetId, cudaStreamGetId_ptsz, cuStreamGetId, cuStreamGetId_ptsz)]
    fn id(call: &mut Call, stream: Handle, id: Out<Handle>) -> Result {
        uncaptured(call, stream)?;
        id.set(call.resolve_stream(stream)?)
    }

    #[export(cudaStreamGetDevice, cudaStreamGetDevice_ptsz, cuStreamGetDevice, cuStreamGetDevice_ptsz)]
    fn device(call: &mut Call, stream: Handle, device: Out<i32>) -> Result {
        let context = uncaptured(call, stream)?.context;
        device.set(call.contexts.device_of(context)?.0.into())
    }

    #[export(cuStreamGetCtx, cuStreamGetCtx_ptsz)]
    fn context(call: &mut Call, stream: Handle, context: Out<Handle>) -> Result {
        context.set(call.stream(stream)?.context)
    }

    #[export(cuStreamGetCtx_v2, cuStreamGetCtx_v2_ptsz)]
    fn both_contexts(call: &mut Call, stream: Handle, context: Out<Handle>, green: Out<Handle>) -> Result {
        context.set_if_wanted(call.stream(stream)?.context).and(green.set_if_wanted(Handle::NULL))
    }

    #[export(
        cudaStreamGetAttribute,
        cudaStreamGetAttribute_ptsz,
        cuStreamGetAttribute,
        cuStreamGetAttribute_ptsz
    )]
    fn attribute(call: &mut Call, stream: Handle, id: u32, value: Out<[u8; 64]>) -> Result {
        match (id, check_attribute(id).and(call.stream(stream))?) {
            (PRIORITY, stream) => value.cast().set(stream.priority),
            (_, stream) if let Some(&kept) = stream.attributes.get(&id) => value.set(kept),
            (SYNCHRONIZATION_POLICY, _) => value.cast().set(-1),
            _ => value.set([0; 64]),
        }
    }

    #[export(
        cudaStreamSetAttribute,
        cudaStreamSetAttribute_ptsz,
        cuStreamSetAttribute,
        cuStreamSetAttribute_ptsz
    )]
    fn set_attribute(call: &mut Call, stream: Handle, id: u32, value: In<u8>) -> Result {
        let stream = check_attribute(id).and(call.stream(stream))?;
        match (id, value.cast::<i32>().get()?) {
            (PRIORITY, priority) => stream.priority = priority.clamp(PRIORITIES.1, PRIORITIES.0),
            (SYNCHRONIZATION_POLICY, ..1 | 5..) | (MEMORY_DOMAIN, ..0 | 2..) => {
                return Err(Status::InvalidValue.because("the attribute cannot have that value"));
            }
            _ => value.read(stream.attributes.entry(id).or_insert([0; 64]))?,
        }
        Ok(())
    }

    #[export(
        cudaStreamCopyAttributes,
        cudaStreamCopyAttributes_ptsz,
        cuStreamCopyAttributes,
        cuStreamCopyAttributes_ptsz
    )]
    fn copy_attributes(call: &mut Call, to: Handle, from: Handle) -> Result {
        let copied = call.stream(from).map(|it| (it.priority, it.attributes.clone()))?;
        call.stream(to).map(|it| (it.priority, it.attributes) = copied)
    }
);
