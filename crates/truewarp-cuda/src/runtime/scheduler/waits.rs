//! The host's waits and queries, and the thread that runs paused work while the host does neither.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, MutexGuard};
use truewarp_vgpu::system::{Marker, Signal};

use super::{callbacks, queue, stalls};
use crate::handles::Handle;
use crate::host::tasks::{self, Task};
use crate::host::{faults, watch};
use crate::runtime::Runtime;
use crate::runtime::call::{self, Call};
use crate::runtime::streams::callbacks::is_awaited;
use crate::status::{Result, Status};

/// How often the host's flags are looked at.
const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// A launch that could go on by itself waits this long for the program's next call, which keeps most runs repeatable.
const GRACE: Duration = Duration::from_millis(20);
/// A card takes time, so this many queries of work that the host has not waited for are told that it is not ready.
const REFUSALS: u8 = 3;
/// Unless the host has left the card alone for this long.
const LONG_ABSENCE: Duration = Duration::from_millis(200);

/// How long one wait, and all of them together, hold back for the host's other threads.
const LINGER: Duration = Duration::from_millis(20);
const ALL_LINGERING: Duration = Duration::from_millis(500);

static PROGRESS: Condvar = Condvar::new();

/// The host is now ordered after a marker, or with none after all work.
pub(super) fn note_wait(runtime: &mut Runtime, marker: Option<&Marker>) {
    runtime.deferred_reads.check(&runtime.gpu, false);
    runtime.gpu.wait(marker);
}

/// Call this last, when other threads are about to run again.
pub(super) fn before_unlock(runtime: &mut Runtime) {
    watch::apply();
    PROGRESS.notify_all();
    if !runtime.gpu.is_idle() && runtime.waits.background.is_none() {
        runtime.waits.background = Some(None);
        tasks::spawn_without_signals(|| call::locked("work between calls", work_in_background));
    }
}

/// The same, for one of the program's own calls.
pub fn before_return(call: &mut Call) {
    callbacks::before_return(call);
    call.waits.note_return();
    before_unlock(call);
}

fn work_in_background(call: &mut Call) {
    call.waits.background = Some(Some(Task::current()));
    while !call.gpu.is_idle() {
        if let Some(queuer) = call.callbacks.queuer() {
            watch::apply();
            let is_awaited = MutexGuard::unlocked(&mut call.runtime, || is_awaited(queuer));
            // An access that has faulted came before the callback, though its thread may now sleep on the lock.
            if is_awaited && !faults::is_judging() && call.callbacks.queuer() == Some(queuer) {
                callbacks::start_deferred(call);
            }
        }
        if call.waits.has_waiters() {
            sleep_while(call, |_| true, POLL_INTERVAL);
        } else {
            let may_nudge = call.waits.absence() >= GRACE || call.waits.has_pollers();
            take_turn(call, may_nudge, true);
        }
    }
    call.waits.background = None;
}

/// Runs paused work for a while if any can run, and else sleeps. Other threads get their turn either way.
/// Returns whether any ran.
fn take_turn(call: &mut Call, may_nudge: bool, judges_stalls: bool) -> bool {
    let has_signalled = call.gpu.look_at_host();
    let has_moved = has_signalled || may_nudge && call.gpu.nudge();
    if has_moved {
        call.waits.note_change();
        queue::run_ready(call);
        if has_signalled {
            call.waits.note_return();
        }
        before_unlock(call);
        MutexGuard::bump(&mut call.runtime);
    } else if !(may_nudge && judges_stalls && stalls::check(call)) {
        watch::apply();
        PROGRESS.wait_for(&mut call.runtime, POLL_INTERVAL);
    }
    has_moved
}

pub(super) fn sleep_while(call: &mut Call, holds: impl Fn(&Runtime) -> bool, limit: Duration) {
    watch::apply();
    PROGRESS.wait_while_for(&mut call.runtime, |runtime| holds(runtime), limit);
}

/// A wait that nothing can end is reported, and all work is then given up.
fn wait_until(call: &mut Call, is_over: impl Fn(&Runtime) -> bool) {
    if is_over(call) {
        return;
    }
    let (thread, origin) = (Task::current(), call.origin());
    while !is_over(call) {
        callbacks::start_deferred(call);
        call.waits.note_waiting(thread, origin);
        take_turn(call, true, true);
    }
    call.waits.stop_waiting(thread);
}

/// As a wait, but it ends when nothing has run for `limit`, or after 30 times that. Returns whether work can still run.
pub fn try_to_wait(call: &mut Call, is_over: impl Fn(&Runtime) -> bool, limit: Duration) -> bool {
    let (start, mut moved) = (Instant::now(), Instant::now());
    while !is_over(call) && moved.elapsed() < limit {
        if start.elapsed() > 30 * limit {
            return true;
        }
        callbacks::start_deferred(call);
        if take_turn(call, true, false) {
            moved = Instant::now();
        }
    }
    false
}

/// A thread may pass on what it has waited for by means that cannot be seen, but not before its wait has returned.
/// So a wait holds back while other threads run, and what they do meanwhile is known to be unordered.
fn linger(call: &mut Call) {
    if call.waits.lingered > ALL_LINGERING || tasks::is_alone() {
        return;
    }
    let (start, own) = (Instant::now(), [Some(Task::current()), call.waits.background.flatten()]);
    before_unlock(call);
    MutexGuard::unlocked_fair(&mut call.runtime, || {
        while start.elapsed() < LINGER && tasks::all().any(|it| !own.contains(&Some(it)) && !it.is_asleep()) {
            std::thread::sleep(POLL_INTERVAL);
        }
    });
    call.waits.lingered += start.elapsed();
}

/// Waits until no channel is held up.
pub fn drain(call: &mut Call) {
    wait_until(call, |runtime| runtime.gpu.is_idle());
}

pub fn for_signal(call: &mut Call, signal: &Signal) -> Result {
    wait_until(call, |_| signal.marker().is_some());
    if signal.marker().is_some_and(|marker| !call.gpu.has_waited_for(marker)) {
        linger(call);
    }
    note_wait(call, signal.marker());
    deliver_sticky_error(call)
}

/// A program that is told of an end has waited for it. `refusals` counts the answers so far about this object.
pub fn query(call: &mut Call, signal: Option<&Signal>, refusals: &mut u8) -> Result {
    let Some(marker) = signal.and_then(Signal::marker) else {
        let origin = call.origin();
        call.waits.note_poll(origin);
        return Err(Status::NotReady.quietly());
    };
    let may_be_running = !call.gpu.has_waited_for(marker) && call.waits.absence() < LONG_ABSENCE;
    if may_be_running && *refusals < REFUSALS {
        *refusals += 1;
        return Err(Status::NotReady.quietly());
    }
    *refusals = 0;
    note_wait(call, Some(marker));
    deliver_sticky_error(call)
}

pub fn for_all(call: &mut Call) -> Result {
    linger(call);
    drain(call);
    note_wait(call, None);
    deliver_sticky_error(call)
}

/// Waits for all the work of one context, that of destroyed streams included.
pub fn for_context(call: &mut Call, context: Handle) -> Result {
    if call.streams.is_only_user(context) {
        return for_all(call);
    }
    let channels = call.streams.channels_of(context);
    let ends: Vec<_> = channels.into_iter().map(|channel| call.gpu.signal(channel)).collect();
    ends.iter().map(|end| for_signal(call, end)).fold(Ok(()), Result::and)
}

/// A wait is how the program learns that a kernel was aborted.
fn deliver_sticky_error(call: &mut Call) -> Result {
    call.sticky_error.is_known = call.sticky_error.status.is_some();
    call.check_healthy()
}
