//! Events.

use super::prelude::*;
use crate::runtime::ops::events;
use crate::runtime::scheduler::waits;

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const EXTERNAL: u32 = 1;

exports!(
    #[export(cudaEventCreate)]
    fn create(call: &mut Call, event: Out<Handle>) -> Result {
        create_with_flags(call, event, 0)
    }

    #[export(cudaEventCreateWithFlags, cuEventCreate)]
    fn create_with_flags(call: &mut Call, event: Out<Handle>, flags: u32) -> Result {
        require(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0, "a flag is unknown")
            .and(event.check())?;
        require(
            flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS,
            "an event for other processes cannot be timed",
        )?;
        let context = call.context()?;
        event.set(call.events.create(context, flags & DISABLE_TIMING == 0))
    }

    #[export(cudaEventDestroy, cuEventDestroy, cuEventDestroy_v2)]
    fn destroy(call: &mut Call, event: Handle) -> Result {
        call.check_healthy()?;
        call.events.remove(event)
    }

    #[export(cudaEventRecord, cudaEventRecord_ptsz, cuEventRecord, cuEventRecord_ptsz)]
    fn record(call: &mut Call, event: Handle, stream: Handle) -> Result {
        events::record(call, event, stream, false)
    }

    #[export(
        cudaEventRecordWithFlags,
        cudaEventRecordWithFlags_ptsz,
        cuEventRecordWithFlags,
        cuEventRecordWithFlags_ptsz
    )]
    fn record_with_flags(call: &mut Call, event: Handle, stream: Handle, flags: u32) -> Result {
        call.events.get(event).and(require(flags <= EXTERNAL, "a flag is unknown"))?;
        events::record(call, event, stream, flags == EXTERNAL)
    }

    #[export(cudaStreamWaitEvent, cudaStreamWaitEvent_ptsz, cuStreamWaitEvent, cuStreamWaitEvent_ptsz)]
    fn wait_on_stream(call: &mut Call, stream: Handle, event: Handle, flags: u32) -> Result {
        require(flags <= EXTERNAL, "a flag is unknown")?;
        events::wait_on_stream(call, stream, event, flags == EXTERNAL)
    }

    #[export(cudaEventSynchronize, cuEventSynchronize)]
    fn synchronize(call: &mut Call, event: Handle) -> Result {
        events::awaited_signal(call, event)?.map_or(Ok(()), |signal| waits::for_signal(call, &signal))
    }

    #[export(cudaEventQuery, cuEventQuery)]
    fn query(call: &mut Call, event: Handle) -> Result {
        events::awaited_signal(call, event).and_then(|_| events::query(call, event))
    }

    /// The time is that which the host took, checks and all.
    #[export(cudaEventElapsedTime, cudaEventElapsedTime_v2, cuEventElapsedTime, cuEventElapsedTime_v2)]
    fn elapsed(call: &mut Call, milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
        let context = call.events.get(start)?.context;
        if context != call.events.get(end)?.context {
            return Err(Status::InvalidHandle.because("the events belong to different devices or contexts"));
        }
        let [start, end] = [start, end].map(|event| {
            let signal =
                events::signal(call, event)?.filter(|_| call.events.get(event).is_ok_and(|it| it.is_timed));
            let signal =
                signal.ok_or_else(|| Status::InvalidHandle.because("an event is untimed or unrecorded"))?;
            events::query(call, event).map(|()| signal.time().expect("it is ready"))
        });
        let (start, end) = (start?, end?);
        milliseconds.set(1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }
);
