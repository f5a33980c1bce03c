//! Instantiating, launching and destroying graphs.
//!
//! Each branch of a launch runs on a channel of its own, so unordered nodes are checked for races.

use truewarp_vgpu::system::{Rows, Signal};

use super::{capture, streams};
use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::graphs::execs::{AUTO_FREE_ON_LAUNCH, GraphExec, Mismatch, Stage};
use crate::runtime::graphs::user_objects::UserObject;
use crate::runtime::scheduler::stalls::LAST_WAIT;
use crate::runtime::scheduler::{callbacks, queue, waits};
use crate::runtime::work::{Channel, Conditional, Work};
use crate::status::{Result, Status, require};

/// Branches beyond this many share channels, which can hide a race between them.
const MAX_CHANNELS: usize = 64;
/// Ends a loop that never would.
const MAX_ROUNDS: usize = 1 << 20;

/// A card refuses a node whose copy or fill leaves its allocation. It is run here for the finding, and moves nothing.
pub fn refuse_overrun(call: &mut Call, work: Work) -> Result<Work> {
    let (sides, extent) = match &work {
        Work::Copy(copy, _) => (vec![copy.from, copy.to], copy.extent),
        Work::Fill(fill) => (vec![fill.to], fill.extent),
        _ => return Ok(work),
    };
    let overruns = |rows: Rows| {
        let found = call.gpu.locate(rows.address);
        found.is_some_and(|it| {
            rows.address.wrapping_sub(it.start).saturating_add(rows.span(extent)) > it.bytes
        })
    };
    if !sides.into_iter().any(overruns) {
        return Ok(work);
    }
    let (channel, origin) = (queue::temporary_channel(call), call.origin());
    queue::enqueue(call, channel, origin, work).and(Err(Status::InvalidValue.quietly()))
}

pub fn destroy(call: &mut Call, graph: Handle) {
    call.graphs.destroy(graph).into_iter().for_each(|object| _ = destroy_object(call, object));
}

pub fn destroy_node(call: &mut Call, node: Handle) -> Result {
    call.graphs.remove_node(node)?.graphs().iter().for_each(|&child| destroy(call, child));
    Ok(())
}

pub fn instantiate(call: &mut Call, graph: Handle, flags: u64) -> Result<Handle> {
    call.context()?;
    capture::forbid_strict(call)?;
    call.graphs.instantiate(graph, flags)
}

pub fn destroy_exec(call: &mut Call, exec: Handle) -> Result {
    let GraphExec { channels, stages, objects, last_launch, .. } = call.graphs.execs.remove(exec)?;
    objects.into_iter().try_for_each(|object| release_object(call, object, 1, last_launch.clone()))?;
    channels.into_iter().for_each(|channel| call.streams.retire_channel(channel));
    stages.into_iter().flat_map(|stage| stage.bodies).try_for_each(|body| destroy_exec(call, body))
}

/// Takes the work of a graph of the same shape, or says which of its nodes is in the way.
pub fn update_exec(call: &mut Call, exec: Handle, graph: Handle) -> Result<Option<(Mismatch, Handle)>> {
    let new = call.graphs.stages(graph)?;
    if new.iter().any(|stage| matches!(stage.work, Work::Conditional(_))) {
        call.unsupported("a graph that has conditional nodes");
    }
    let mismatch = call.graphs.execs.get(exec)?.update(new);
    if mismatch.is_none() {
        let (objects, found) = (call.graphs.hold_objects(graph)?, call.graphs.execs.get(exec)?);
        let (objects, last_launch) =
            (std::mem::replace(&mut found.objects, objects), found.last_launch.clone());
        objects.into_iter().try_for_each(|object| release_object(call, object, 1, last_launch.clone()))?;
    }
    Ok(mismatch)
}

pub fn launch(call: &mut Call, exec: Handle, stream: Handle) -> Result {
    let trunk = streams::channel(call, stream)?;
    call.graphs.reset_conditions(exec)?;
    run_exec(call, exec, trunk)
}

fn run_exec(call: &mut Call, exec: Handle, trunk: Channel) -> Result {
    let found = call.graphs.execs.get(exec)?;
    let (stages, flags, last_launch) = (found.stages.clone(), found.flags, found.last_launch.clone());
    last_launch.into_iter().for_each(|signal| call.gpu.await_signal(trunk, &signal, false));
    reclaim(call, &stages, flags, trunk)?;

    let (start, mut channels) =
        (call.gpu.signal(trunk), std::mem::take(&mut call.graphs.execs.get(exec)?.channels));
    // The last stage on each channel, and the end of each stage.
    let (mut tails, mut ends) = (Vec::<usize>::new(), Vec::<Signal>::new());
    let mut outcome = Ok(());
    for (index, mut stage) in stages.into_iter().enumerate() {
        let continued = tails.iter().position(|tail| stage.after.binary_search(tail).is_ok());
        let branch =
            continued.unwrap_or(if tails.len() < MAX_CHANNELS { tails.len() } else { index % MAX_CHANNELS });
        if branch == channels.len() {
            let Runtime { streams, gpu, .. } = &mut **call;
            channels.push(streams.take_channel(gpu));
        }
        if branch == tails.len() {
            tails.push(index);
            call.gpu.await_signal(channels[branch], &start, false);
        }
        tails[branch] = index;
        for earlier in &stage.after {
            call.gpu.await_signal(channels[branch], &ends[*earlier], stage.early.contains(earlier));
        }
        if let Work::Launch(launch) = &mut stage.work {
            launch.starts_early = !stage.early.is_empty();
        }
        if let Work::Conditional(conditional) = &stage.work {
            outcome = outcome.and(run_conditional(call, channels[branch], conditional, &stage.bodies));
        } else if stage.is_enabled {
            outcome = outcome.and(queue::enqueue(call, channels[branch], stage.origin, stage.work));
        }
        ends.push(call.gpu.signal(channels[branch]));
    }
    tails.into_iter().for_each(|tail| call.gpu.await_signal(trunk, &ends[tail], false));
    let end = call.gpu.signal(trunk);
    let found = call.graphs.execs.get(exec)?;
    (found.channels, found.last_launch) = (channels, Some(end));
    outcome
}

fn run_conditional(call: &mut Call, channel: Channel, conditional: &Conditional, execs: &[Handle]) -> Result {
    for _ in 0..MAX_ROUNDS {
        while waits::try_to_wait(call, |runtime| !runtime.gpu.is_busy(channel), LAST_WAIT) {}
        if call.gpu.is_busy(channel) {
            call.unsupported("a conditional node behind work that waits for the host or for later work");
        }
        let value = call.graphs.conditions.get(conditional.condition)?.value;
        let chosen = execs.get(conditional.body_for(value));
        let Some(&exec) = chosen.filter(|_| call.sticky_error.status.is_none()) else { return Ok(()) };
        run_exec(call, exec, channel)?;
        if !conditional.is_loop() {
            return Ok(());
        }
    }
    call.unsupported(&format!("a loop of more than {MAX_ROUNDS} rounds"))
}

/// Deals with what an earlier launch allocated and nobody has freed.
fn reclaim(call: &mut Call, stages: &[Stage], flags: u64, channel: Channel) -> Result {
    for stage in stages {
        if let Work::Allocate(number) = stage.work
            && let Some(allocation) =
                call.allocations.get(number).filter(|allocation| allocation.freed.is_none())
        {
            require(
                flags & AUTO_FREE_ON_LAUNCH != 0,
                "memory from the graph's last launch is still allocated",
            )?;
            let origin = call.origin();
            queue::enqueue(call, channel, origin, Work::Free(allocation.address))?;
        }
    }
    Ok(())
}

pub fn release_object(call: &mut Call, object: Handle, count: u32, last_use: Option<Signal>) -> Result {
    call.graphs.user_objects.release(object, count, last_use)?.map_or(Ok(()), |it| destroy_object(call, it))
}

/// The destructor runs as a callback, after the last use by every holder.
fn destroy_object(call: &mut Call, UserObject { destructor, uses, .. }: UserObject) -> Result {
    let channel = queue::temporary_channel(call);
    uses.into_iter().for_each(|signal| call.gpu.await_signal(channel, &signal, false));
    let origin = call.origin();
    queue::enqueue(call, channel, origin, Work::Callback(destructor))?;
    callbacks::start_now(call, channel);
    Ok(())
}
