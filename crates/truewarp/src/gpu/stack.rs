//! Room to trace in. A traced scalar takes tens of bytes, and unoptimised code copies it often. So items and captures
//! that are small on the CPU can overflow an ordinary thread's stack while their kernel is traced.

use std::{panic, thread};

/// Only the pages that are touched take memory.
const TRACING_STACK_BYTES: usize = 256 << 20;

/// Runs `work` on a thread with a large stack, or on this one if the system refuses such a thread.
pub(super) fn with_room_to_trace<R: Send>(work: &(dyn Fn() -> R + Sync)) -> R {
    thread::scope(|scope| {
        match thread::Builder::new().stack_size(TRACING_STACK_BYTES).spawn_scoped(scope, work) {
            Ok(tracer) => tracer.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(_) => work(),
        }
    })
}
