//! Runs a stream's callbacks. Each gets a thread of its own, since it may wait for the very thread that queued it.

use std::ptr::with_exposed_provenance_mut;
use std::time::Duration;

use truewarp_vgpu::system::Origin;

use super::{queue, waits};
use crate::host::watch;
use crate::runtime::Runtime;
use crate::runtime::call::{self, Call};
use crate::runtime::work::{Callback, Channel};
use crate::status::Status;

/// A call waits this long for a callback that it started, so that most runs can be replayed exactly.
const PATIENCE: Duration = Duration::from_millis(50);

pub(super) fn start_deferred(runtime: &mut Runtime) {
    for (channel, origin, callback) in runtime.callbacks.take_deferred() {
        start(runtime, channel, origin, callback);
    }
}

/// Starts the callback that has just been queued on a channel, if it is due.
pub fn start_now(runtime: &mut Runtime, channel: Channel) {
    if let Some((channel, origin, callback)) = runtime.callbacks.take_latest(channel) {
        start(runtime, channel, origin, callback);
    }
}

pub(super) fn start(runtime: &mut Runtime, channel: Channel, origin: Origin, callback: Callback) {
    let position = runtime.gpu.position(channel);
    waits::note_wait(runtime, Some(&position));
    watch::apply();
    runtime.callbacks.note_start(channel, origin);
    let status = runtime.sticky_error.status.unwrap_or(Status::Success);
    let run = move || {
        call::become_callback_thread();
        match callback {
            Callback::Plain(..) if status != Status::Success => {}
            Callback::Plain(function, data) => function(with_exposed_provenance_mut(data)),
            Callback::WithStatus(function, stream, data) => {
                function(stream, status as i32, with_exposed_provenance_mut(data))
            }
        }
        call::locked("a callback", |call| {
            end(call, channel);
            waits::before_unlock(call);
        });
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(run).expect("a thread can start");
}

/// Goes on with a channel whose callback has returned, or has been given up.
pub(super) fn end(call: &mut Call, channel: Channel) {
    if call.callbacks.note_end(channel) {
        call.gpu.finish(channel);
        call.waits.note_change();
        queue::run_ready(call);
    }
}

/// Call this as one of the program's calls returns.
pub(super) fn before_return(call: &mut Call) {
    let Runtime { callbacks, gpu, .. } = &mut **call;
    if callbacks.count_call(gpu) {
        start_deferred(call);
    }
    if call.callbacks.take_has_started() {
        waits::sleep_while(call, |runtime| runtime.callbacks.any_running(), PATIENCE);
        // Those that started meanwhile have had their share of that wait.
        call.callbacks.take_has_started();
    }
}
