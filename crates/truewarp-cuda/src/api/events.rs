//! Events.

use super::prelude::*;
use crate::runtime::events::{Event, EventState};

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
        let created = Event {
            context: call.context()?,
            is_timed: flags & DISABLE_TIMING == 0,
            state: EventState::Unrecorded,
            is_early: false,
            refusals: 0,
        };
        event.set(call.events.add(created))
    }

    #[export(cudaEventDestroy, cuEventDestroy, cuEventDestroy_v2)]
    fn destroy(call: &mut Call, event: Handle) -> Result {
        call.healthy()?;
        call.events.remove(event).map(drop)
    }

    #[export(cudaEventRecord, cudaEventRecord_ptsz, cuEventRecord, cuEventRecord_ptsz)]
    fn record(call: &mut Call, event: Handle, stream: Handle) -> Result {
        call.record(event, stream, false)
    }

    #[export(
        cudaEventRecordWithFlags,
        cudaEventRecordWithFlags_ptsz,
        cuEventRecordWithFlags,
        cuEventRecordWithFlags_ptsz
    )]
    fn record_with_flags(call: &mut Call, event: Handle, stream: Handle, flags: u32) -> Result {
        call.events.get(event).and(require(flags <= EXTERNAL, "a flag is unknown"))?;
        call.record(event, stream, flags == EXTERNAL)
    }

    #[export(cudaStreamWaitEvent, cudaStreamWaitEvent_ptsz, cuStreamWaitEvent, cuStreamWaitEvent_ptsz)]
    fn wait_on_stream(call: &mut Call, stream: Handle, event: Handle, flags: u32) -> Result {
        require(flags <= EXTERNAL, "a flag is unknown")?;
        call.wait_for_event(stream, event, flags == EXTERNAL)
    }

    #[export(cudaEventSynchronize, cuEventSynchronize)]
    fn synchronize(call: &mut Call, event: Handle) -> Result {
        call.awaited_signal(event)?.map_or(Ok(()), |signal| call.wait_for(&signal))
    }

    #[export(cudaEventQuery, cuEventQuery)]
    fn query(call: &mut Call, event: Handle) -> Result {
        call.awaited_signal(event).and_then(|_| call.query_event(event))
    }

    /// The time is that which the host took, checks and all.
    #[export(cudaEventElapsedTime, cudaEventElapsedTime_v2, cuEventElapsedTime, cuEventElapsedTime_v2)]
    fn elapsed(call: &mut Call, milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
        let context = call.events.get(start)?.context;
        if context != call.events.get(end)?.context {
            return Err(Status::InvalidHandle.because("the events belong to different devices or contexts"));
        }
        let [start, end] = [start, end].map(|event| {
            let signal = call.event_signal(event)?.filter(|_| call.events.0[&event].is_timed);
            let signal =
                signal.ok_or_else(|| Status::InvalidHandle.because("an event is untimed or unrecorded"))?;
            call.query_event(event).map(|()| signal.time().expect("it is ready"))
        });
        let (start, end) = (start?, end?);
        milliseconds.set(1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }
);
