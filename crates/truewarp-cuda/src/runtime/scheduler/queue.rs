//! Hands work to the virtual GPU's queues, does each piece when it is due, and passes on the GPU's events.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use truewarp_vgpu::modules::ChildWork;
use truewarp_vgpu::system::{Event, HostAccess, Origin, Payload, Rows};

use super::{callbacks, children, conversion, profile, transfers};
use crate::handles::Handle;
use crate::host::process;
use crate::host::stacks::{self, StackId};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::memory::transfers::Memcpy;
use crate::runtime::reports::refusals::refused;
use crate::runtime::work::{Channel, QueuedWork, ValueOperation, Work};
use crate::status::{Result, Status};

/// A channel for one piece of work that belongs to no stream.
pub fn temporary_channel(runtime: &mut Runtime) -> Channel {
    let channel = runtime.streams.take_channel(&mut runtime.gpu);
    runtime.streams.retire_channel(channel);
    channel
}

/// Queues work. It fails here if it can be seen to.
pub fn enqueue(call: &mut Call, channel: Channel, origin: Origin, work: Work) -> Result {
    let runtime = &mut **call;
    match work {
        Work::Nothing | Work::Graph(_) | Work::Conditional(_) => return Ok(()),
        Work::Record(event) => return runtime.events.record(&mut runtime.gpu, channel, event),
        Work::Wait(event) => return runtime.events.wait(&mut runtime.gpu, channel, event),
        Work::Launch(_) | Work::Routine(_) => runtime.launches.count(),
        Work::Allocate(number) => record_allocation(runtime, number),
        Work::Free(address) => record_free(runtime, origin, address)?,
        // A wait holds up those that follow it.
        Work::Values(all) if all.len() != 1 => {
            return all
                .iter()
                .try_for_each(|&one| enqueue(call, channel, origin, Work::Values([one].into())));
        }
        _ => {}
    }
    let payload: Payload = Arc::new(QueuedWork { origin, work, descendants: AtomicUsize::new(0) });
    note_runner(call);
    let outcome = match (call.gpu.submit(channel, &payload), &QueuedWork::of(&payload).work) {
        (false, _) => Ok(()),
        (true, &Work::Callback(callback)) => {
            call.callbacks.defer((channel, origin, callback));
            Ok(())
        }
        (true, _) => run(call, channel, &payload, None),
    };
    run_ready(call);
    outcome
}

fn note_runner(runtime: &mut Runtime) {
    runtime.waits.note_runner(&mut runtime.gpu);
}

/// The host's record of an allocation that is being queued.
fn record_allocation(runtime: &mut Runtime, number: usize) {
    runtime.allocations.set_freed(number, None);
    let allocation = runtime.allocations.get(number).expect("it was reserved");
    runtime.pools.count(&runtime.gpu, allocation, 1);
}

/// The host's record of a free that is being queued.
fn record_free(runtime: &mut Runtime, by: Origin, address: u64) -> Result {
    let allocation =
        runtime.memory().freeable(by, address, |kind| matches!(kind, Kind::Device | Kind::Ordered(_)))?;
    runtime.allocations.set_freed(allocation.number, Some(StackId(by.call)));
    runtime.pools.count(&runtime.gpu, allocation, -1);
    Ok(())
}

/// Judges the host's own access to pinned or managed memory, and returns whether it is a fault.
pub fn host_access(call: &mut Call, access: HostAccess) -> bool {
    note_runner(call);
    let is_defect = call.gpu.host_access(access, || stacks::capture().0);
    run_ready(call);
    is_defect
}

/// Runs all work that can run.
pub(super) fn run_ready(call: &mut Call) {
    note_runner(call);
    while let Some(event) = call.gpu.next_event() {
        handle(call, event);
    }
}

pub(super) fn handle(call: &mut Call, event: Event) {
    match event {
        // The call that queued it has returned, and a transfer that fails has its own finding.
        Event::Due { stream, payload, child } => _ = run(call, stream, &payload, child),
        Event::Found(found) => conversion::report(&call.allocations, &found),
        Event::Progress(progress) => call.launches.show(progress),
        Event::Profile(traffic) => profile::send(traffic),
        Event::Printed(text) => {
            call.launches.erase_progress();
            process::print(&text);
        }
        Event::Condition { handle, value } => {
            call.graphs.conditions.0.entry(Handle(handle as usize)).and_modify(|it| it.value = value);
        }
        Event::Done { kernel, is_checked, ending } => {
            let status = call.launches.end(&kernel, is_checked, ending);
            if status.is_some() && call.sticky_error.status.is_none() {
                call.sticky_error.status = status;
                call.gpu.abandon_waits(false);
            }
        }
    }
}

fn run(call: &mut Call, channel: Channel, payload: &Payload, child: Option<ChildWork>) -> Result {
    let QueuedWork { origin, work, .. } = QueuedWork::of(payload);
    call.waits.note_change();
    let outcome = match (child, work) {
        (None, &Work::Callback(callback)) => {
            callbacks::start(call, channel, *origin, callback);
            return Ok(());
        }
        _ if call.sticky_error.status.is_some() => Ok(()),
        (Some(child), _) => {
            children::run(call, channel, payload, child);
            Ok(())
        }
        (None, Work::Launch(launch)) => {
            let Runtime { launches, gpu, .. } = &mut **call;
            launches.begin(gpu, channel, payload, launch)
        }
        (None, work) => run_other(call, channel, *origin, work),
    };
    call.gpu.finish(channel);
    outcome
}

fn run_other(runtime: &mut Runtime, channel: Channel, origin: Origin, work: &Work) -> Result {
    match work {
        Work::Copy(copy, owners) => transfers::run_copy(runtime, copy, channel, origin, owners)?,
        Work::StagedCopy(copy, bytes) => {
            let from = Rows { address: bytes.as_ptr().expose_provenance() as u64, ..copy.from };
            transfers::run_copy(runtime, &Memcpy { from, ..*copy }, channel, origin, &Default::default())?
        }
        Work::DeferredCopy(copy) => {
            transfers::run_copy(runtime, copy, channel, origin, &Default::default())?;
            runtime.deferred_reads.add(copy, origin, runtime.gpu.position(channel));
        }
        Work::Routine(routine) => routine.run(&mut runtime.gpu, &mut runtime.launches, channel, origin)?,
        Work::Fill(fill) => transfers::run_fill(runtime, fill, channel, origin)?,
        Work::Values(one) => match one[0] {
            ValueOperation::Wait(word, comparison) => {
                runtime.gpu.await_value(origin, channel, word, comparison)
            }
            ValueOperation::Write(word) => runtime
                .gpu
                .write_value(origin, channel, word)
                .map_err(|refusal| refused(origin.name, refusal))?,
        },
        &Work::Allocate(number) if !runtime.gpu.allocate_in_order(origin, channel, number) => {
            return Err(Status::OutOfMemory.because("the graph's memory does not fit"));
        }
        &Work::Free(address) => {
            if let Some(found) = runtime.gpu.locate(address).filter(|it| !it.freed) {
                let Runtime { allocations, gpu, .. } = runtime;
                allocations.get(found.number).inspect(|it| allocations.report_unused(gpu, it));
                gpu.free_in_order(origin, channel, found.number);
                allocations.get(found.number).inspect(|it| allocations.retire(it));
            }
        }
        _ => {}
    }
    Ok(())
}
