//! The loop that runs a warp's operations.

use smallvec::SmallVec;

use super::state::paths::{Path, State};
use super::state::{Next, WarpContext};
use super::{profiling, recording};
use crate::alu::Alu;
use crate::checks::livelock::NextOp;
use crate::checks::seam::Sync;
use crate::exec::memory::{access, atomic, copies, mbarriers, remote, textures};
use crate::exec::ops::{arithmetic, calls, collective, matrix, runtime, services, special, warpgroup};
use crate::kernel::{Code, FIRST_CONSTANT, Features, NONE, Op, Reach, Warpgroup};
use crate::lanes::{self, ALL, Lanes, vectorised};
use crate::report::{Abort, Decision};
use crate::shadow::definedness::Shadow;

/// A path that has used up this many turns lets the warp's other paths run, in case it waits for them.
const TURNS_BEFORE_YIELDING: u32 = 64;
/// PTX's own limit, in nanoseconds.
const LONGEST_SLEEP: u32 = 1_000_000;

/// Runs until the warp waits, yields, or has run about `quantum` operations.
pub(super) fn run_turn(cx: &mut WarpContext<'_, '_>, quantum: u64) {
    vectorised(
        #[inline(always)]
        || run_paths(cx, quantum),
    );
}

#[inline(always)]
fn run_paths(cx: &mut WarpContext<'_, '_>, quantum: u64) {
    let deadline = cx.run.instructions + quantum;
    let mut paused = false;
    loop {
        if !cx.warp.paths.any(State::Ready) && cx.warp.paths.any(State::AtCollective) {
            collective::meet_waiting_lanes(cx);
        }
        if paused {
            return;
        }
        if !cx.warp.paths.any(State::Ready) && cx.warp.paths.any(State::Yielded) {
            cx.warp.paths.resume(State::Yielded, ALL, 0);
        }
        let Some((path, meeting_point)) = cx.warp.paths.take_ready(&cx.warp.frames) else { return };
        let frame = &cx.warp.frames[path.frame];
        (cx.frame, cx.trace, cx.warp.registers.base) = (path.frame, frame.trace, frame.base as usize);
        let budget = cx.run.machine.config.instruction_budget;
        if cx.run.instructions > budget {
            cx.give_up(path.pc, format_args!("the launch did not end within {budget} instructions"));
        }
        paused =
            cx.run.ending.is_some() || !matches!(run_path(cx, path, meeting_point, deadline), Next::Continue);
        cx.warp.registers.base = 0;
    }
}

/// Runs some lanes until they split, wait, call, return or reach `meeting_point`, and files them again.
#[inline(always)]
fn run_path(
    cx: &mut WarpContext<'_, '_>,
    Path { mut pc, lanes, .. }: Path,
    meeting_point: u32,
    deadline: u64,
) -> Next {
    let (ops, is_watched) = (&cx.run.launch.kernel.ops[..], cx.run.detector.is_some());
    let is_recorded = cx.block.checks.trail(cx.warp.index).is_some();
    let takes_shortcuts = cx.run.machine.config.shortcuts && !is_watched;
    while pc < meeting_point {
        if matches!(&ops[pc as usize].code, Code::Alu(alu) if alu.is_common()) && takes_shortcuts {
            let rest = &ops[pc as usize..ops.len().min(meeting_point as usize)];
            let done = match is_recorded {
                false => cx.warp.registers.run_common(rest, lanes),
                true => recording::run_common_and_record(cx, rest, pc, lanes),
            };
            (pc, cx.run.instructions) = (pc + done, cx.run.instructions + u64::from(done));
            if pc == meeting_point {
                break;
            }
        }
        let op = &ops[pc as usize];
        if op.reach != Reach::Block {
            // A probe is not counted, held or shown to the checks. Testing for it here spares most operations.
            if let Code::Probe(transfer, probe) = op.code {
                profiling::probe(cx, op, pc, transfer, probe, lanes);
                pc += 1;
                continue;
            }
            if !cx.run.machine.permits(op.reach) || op.reach == Reach::Product && cx.run.runs_held_warps {
                cx.warp.is_held = op.reach == Reach::Machine;
                add_path(cx, pc, lanes, State::Ready);
                return Next::Pause(State::Ready);
            }
        }
        cx.run.instructions += 1;
        let mut active = lanes;
        if op.guard != NONE {
            let truth = cx.warp.registers.truth(op.guard);
            active &= if op.guard_negated { !truth } else { truth };
            let doubtful = cx.warp.registers.undefined(op.guard) & lanes;
            if doubtful != 0 {
                active &= !undefined_guard(cx, op, pc, doubtful);
            }
        }
        if is_watched {
            watch(cx, op, pc, lanes, active);
        }
        if is_recorded {
            recording::record(cx, op, pc, lanes, active);
        }
        if active == 0 {
            pc += 1;
            continue;
        }
        let mut next = Next::Continue;
        match op.code {
            Code::Alu(Alu::Move) => cx.warp.registers.copy(op.outputs[0], op.inputs[0], active),
            Code::Alu(ref alu) => arithmetic::execute(&mut cx.warp.registers, alu, op, active),
            Code::Special(special) => vectorised(
                #[inline(always)]
                || special::read_register(cx, special, op, active),
            ),
            Code::Parameter(offset) => {
                let word = cx.run.launch.parameter_word(offset as usize);
                cx.warp.registers.write(op.outputs[0], &[word; 32], active);
            }
            Code::Load(transfer) => {
                next = vectorised(
                    #[inline(always)]
                    || access::load(cx, op, pc, transfer, active),
                )
            }
            Code::Store(transfer) => {
                next = vectorised(
                    #[inline(always)]
                    || access::store(cx, op, pc, transfer, active),
                )
            }
            Code::Atomic(transfer, update) => {
                next = vectorised(
                    #[inline(always)]
                    || atomic::execute(cx, op, pc, transfer, update, active),
                )
            }
            Code::Probe(..) => unreachable!("its reach is not the block"),
            Code::InSpace(space, in_cluster) => special::test_space(cx, space, in_cluster, op, active),
            Code::Fence(fence) => synchronise(cx, Sync::Fence(fence), active),
            Code::Dependency(dependency) => {
                synchronise(cx, Sync::Dependency { dependency, alive: cx.warp.alive }, active)
            }
            Code::ProxyFence(fence) => copies::proxy_fence(cx, fence, op, pc, active),
            Code::Branch(target) => {
                let out_of_time = target <= pc && cx.run.instructions >= deadline;
                if active == lanes && !out_of_time {
                    pc = target;
                    continue;
                }
                add_path(cx, pc + 1, lanes & !active, State::Ready);
                let state = if out_of_time { preempt(cx) } else { State::Ready };
                add_path(cx, target, active, state);
                return if out_of_time { Next::Pause(state) } else { Next::Continue };
            }
            Code::Call(_) | Code::CallThrough(_) | Code::Return | Code::Exit => {
                add_path(cx, pc + 1, lanes & !active, State::Ready);
                vectorised(
                    #[inline(always)]
                    || leave_function(cx, op, pc, active),
                );
                return Next::Continue;
            }
            Code::Stack(stack) => {
                vectorised(
                    #[inline(always)]
                    || calls::stack_operation(cx, stack, op, pc, active),
                );
                next = cx.unless_ended();
            }
            Code::Service(service) => {
                services::execute(cx, service, op, pc, active);
                next = cx.unless_ended();
            }
            Code::Barrier(_) => {
                cx.require_defined(&[op.inputs[0], op.inputs[4]], pc, active, Decision::Barrier);
                return split(cx, pc, lanes, active, State::AtBarrier);
            }
            Code::ClusterBarrier(step) => next = remote::cluster_barrier(cx, step, pc, active),
            Code::Collective(collective) => {
                let waiting = vectorised(
                    #[inline(always)]
                    || collective::arrive(cx, collective, op, pc, active),
                );
                if waiting != 0 {
                    return split(cx, pc, lanes, waiting, State::AtCollective);
                }
            }
            Code::Mbarrier(operation) => next = mbarriers::execute(cx, operation, op, pc, active),
            Code::Copy(copying) => {
                copies::execute(cx, copying, op, pc, active);
                next = cx.unless_ended();
            }
            Code::WholeWarp => matrix::require_whole_warp(cx, pc, active),
            Code::Multiply(ref product) => vectorised(
                #[inline(always)]
                || matrix::multiply(cx, product, op, active),
            ),
            Code::Warpgroup(ref step) => next = warpgroup::execute(cx, step, op, pc, active),
            Code::Texture(geometry, fetch) => {
                textures::fetch(cx, geometry, fetch, op, pc, active);
                next = cx.unless_ended();
            }
            Code::Surface(access) => {
                textures::address_surface(cx, access, op, pc, active);
                next = cx.unless_ended();
            }
            Code::Runtime(call) => {
                runtime::execute(cx, call, op, pc, active);
                next = cx.unless_ended();
            }
            Code::Sleep => {
                let time = cx.warp.registers.read(op.inputs[0])[lanes::first(active)];
                cx.run.machine.alone().time += u64::from(time.min(LONGEST_SLEEP));
                next = Next::Pause(State::Yielded);
            }
            Code::Trap => {
                cx.abort(pc, active, Abort::Trap);
                next = Next::Pause(State::Ready);
            }
        }
        match next {
            Next::Continue => pc += 1,
            Next::Pause(state) => {
                cx.warp.is_held = op.reach == Reach::Machine;
                add_path(cx, pc + 1, lanes, state);
                return next;
            }
            Next::Wait(waiting) => {
                cx.warp.polls.poll((cx.trace, pc), cx.run.progress_count);
                split(cx, pc, lanes, waiting, State::Yielded);
                return next;
            }
            Next::MachineAccess(held) => {
                cx.warp.is_held = true;
                split(cx, pc, lanes, held, State::Ready);
                return next;
            }
        }
    }
    add_path(cx, pc, lanes, State::Ready);
    Next::Continue
}

#[inline(never)]
fn synchronise(cx: &mut WarpContext<'_, '_>, sync: Sync, active: Lanes) {
    cx.checks().on_sync(sync, active);
}

/// Takes lanes out of the running function.
#[inline(always)]
fn leave_function(cx: &mut WarpContext<'_, '_>, op: &Op, pc: u32, active: Lanes) {
    match op.code {
        Code::Call(routine) => calls::call(cx, routine, pc, active),
        Code::CallThrough(signature) => calls::call_through(cx, signature, op, pc, active),
        Code::Return => calls::return_from_call(cx, active),
        _ => {
            cx.warp.alive &= !active;
            cx.run.progress_count.advance_if(true);
            if cx.run.launch.kernel.features != Features::default() {
                remote::note_exit(cx, active);
            }
        }
    }
}

#[inline(always)]
fn add_path(cx: &mut WarpContext<'_, '_>, pc: u32, lanes: Lanes, state: State) {
    cx.warp.paths.add(cx.frame, pc, lanes, state);
}

/// Leaves the `waiting` lanes at `pc`, and lets the others go on.
fn split(cx: &mut WarpContext<'_, '_>, pc: u32, lanes: Lanes, waiting: Lanes, state: State) -> Next {
    add_path(cx, pc, waiting, state);
    add_path(cx, pc + 1, lanes & !waiting, State::Ready);
    Next::Continue
}

fn preempt(cx: &mut WarpContext<'_, '_>) -> State {
    cx.warp.preemptions = cx.warp.preemptions.wrapping_add(1);
    if cx.warp.preemptions.is_multiple_of(TURNS_BEFORE_YIELDING) || cx.run.detector.is_some() {
        State::Yielded
    } else {
        State::Ready
    }
}

#[cold]
fn watch(cx: &mut WarpContext<'_, '_>, op: &Op, pc: u32, lanes: Lanes, active: Lanes) {
    let (registers, Some(detector)) = (&cx.warp.registers, &mut cx.run.detector) else { return };
    let mut inputs = SmallVec::<[_; 4]>::new();
    for &slot in op.inputs.iter().filter(|&&slot| slot < FIRST_CONSTANT) {
        let mut lane_vector = [0; 32];
        lanes::blend(&mut lane_vector, registers.read(slot), lanes);
        inputs.push(lane_vector);
    }
    let (actor, base) = (cx.run.actors.of(cx.block.index, cx.warp.index), registers.base);
    detector.see(NextOp { actor, trace: cx.trace, pc, op, lanes, active, base, inputs: &inputs });
}

/// Returns the lanes that should skip the operation.
#[cold]
fn undefined_guard(cx: &mut WarpContext<'_, '_>, op: &Op, pc: u32, doubtful: Lanes) -> Lanes {
    let decides = match op.code {
        // Guarded arithmetic is a select, whose result matters only if it is used.
        Code::Alu(_) | Code::Special(_) | Code::Parameter(_) | Code::Warpgroup(Warpgroup::Track(_)) => {
            for lane in lanes::each(doubtful) {
                let shadow = Shadow::whole(cx.warp.registers.shadow(op.guard, lane).origin.computed());
                op.outputs.iter().for_each(|&output| cx.warp.registers.taint(output, lane, shadow));
            }
            return doubtful;
        }
        Code::Branch(_) | Code::Exit | Code::Return | Code::Stack(_) => Decision::Branch,
        _ => Decision::Guard,
    };
    cx.require_defined(&[op.guard], pc, doubtful, decides);
    0
}
