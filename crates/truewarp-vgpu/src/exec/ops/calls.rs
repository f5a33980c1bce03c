//! Calls, returns and the stack.

use smallvec::SmallVec;

use crate::address::layout::{LocalAddress, MAX_STACK_BYTES};
use crate::alu::{Alu, Value};
use crate::exec::state::WarpContext;
use crate::exec::state::frames::Frame;
use crate::exec::state::paths::State;
use crate::kernel::{Code, Op, Signature, Stack};
use crate::lanes::{self, Lanes};
use crate::memory::stack::{Declaration, StackFull};
use crate::modules::Limit;
use crate::report::{Abort, Decision};

const MAX_DEPTH: u32 = 4096;
/// The least that a call which must return keeps on a card's stack.
const RETURN_ADDRESS_BYTES: i32 = 8;
/// For all the calls that one thread is in.
const MAX_SLOTS: u32 = 1 << 17;

/// Whether the caller only returns after a call, so that a compiler may make a jump of it.
fn is_tail_call(ops: &[Op], pc: u32) -> bool {
    let mut rest = ops[pc as usize + 1..].iter().map(|op| op.code);
    rest.find(|code| !matches!(code, Code::Alu(Alu::Move) | Code::Stack(Stack::Restore)))
        == Some(Code::Return)
}

#[inline(always)]
pub(in crate::exec) fn call(cx: &mut WarpContext<'_, '_>, routine: u32, pc: u32, callers: Lanes) {
    let (kernel, caller) = (cx.run.launch.kernel, &cx.warp.frames[cx.frame]);
    let (callee, depth) = (&kernel.routines[routine as usize], caller.depth + 1);
    let base = caller.base + kernel.routines[caller.routine as usize].slots;
    if depth > MAX_DEPTH || base + callee.reach > MAX_SLOTS {
        return cx.give_up(
            pc,
            format_args!("calls nest deeper than {MAX_DEPTH}, or hold more than {MAX_SLOTS} registers"),
        );
    }
    let (parent, trace, children) =
        (cx.frame, cx.run.sites.enter(&kernel.sites, cx.trace, pc), SmallVec::new());
    let (routines, is_recursive) =
        (caller.routines | 1 << (routine % 64), cx.warp.frames.is_inside(parent, routine));
    let allowance = caller.allowance.saturating_add(match is_recursive {
        true if is_tail_call(&kernel.ops, pc) => 0,
        true => -RETURN_ADDRESS_BYTES,
        false => callee.stack_bytes as i32,
    });
    if is_recursive && overflows_stack(cx, pc, callers, allowance) {
        return;
    }
    let frame = Frame {
        base,
        trace,
        routine,
        parent,
        call_pc: pc,
        depth,
        routines,
        allowance,
        lanes: callers,
        children,
    };
    let frame = cx.warp.frames.enter(frame);
    cx.warp.registers.enter(base as usize, callee, callers);
    cx.warp.paths.add(frame, callee.start, callers, State::Ready);
}

/// Ends the launch if the PTX alone shows that a lane has passed the limit. Machine code needs more still.
#[inline(always)]
fn overflows_stack(cx: &mut WarpContext<'_, '_>, pc: u32, active: Lanes, allowance: i32) -> bool {
    let (limit, tops) = (
        cx.run.machine.limits[cx.run.launch.kernel.device.index()][Limit::StackBytes as usize],
        &cx.warp.stacks.tops,
    );
    let needed = |lane: usize| (tops[lane] as i32).saturating_sub(allowance);
    let over = active & lanes::select(|lane| needed(lane) > limit as i32);
    if over != 0 {
        cx.abort(pc, over, Abort::Stack { bytes: needed(lanes::first(over)) as u64, limit });
    }
    over != 0
}

#[inline(never)]
pub(in crate::exec) fn call_through(
    cx: &mut WarpContext<'_, '_>,
    signature: Signature,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    cx.require_defined(&op.inputs[..2], pc, active, Decision::Branch);
    let (kernel, mut remaining) = (cx.run.launch.kernel, active);
    let [low, high] = [0, 1].map(|half| *cx.warp.registers.read(op.inputs[half]));
    while remaining != 0 {
        let leader = lanes::first(remaining);
        let alike = remaining & lanes::select(|lane| (low[lane], high[lane]) == (low[leader], high[leader]));
        let address = u64::join(low[leader], high[leader]);
        match kernel
            .pointable
            .get(&address)
            .filter(|&&it| kernel.routines[it as usize].signature == signature)
        {
            Some(&routine) => call(cx, routine, pc, alike),
            None => return cx.abort(pc, alike, Abort::Call(address)),
        }
        remaining &= !alike;
    }
}

#[inline(always)]
pub(in crate::exec) fn return_from_call(cx: &mut WarpContext<'_, '_>, leaving: Lanes) {
    let (frame, pc) = cx.warp.frames.leave(cx.frame, leaving);
    cx.warp.paths.add(frame, pc, leaving, State::Ready);
}

#[inline(always)]
pub(in crate::exec) fn stack_operation(
    cx: &mut WarpContext<'_, '_>,
    stack: Stack,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let (registers, stacks) = (&mut cx.warp.registers, &mut cx.warp.stacks);
    match stack {
        Stack::Save => {
            registers.write(op.outputs[0], &stacks.tops, active);
            registers.write(op.outputs[1], &[0; 32], active);
        }
        Stack::Restore => stacks.release(active, registers.read(op.inputs[0])),
        Stack::Allocate { align, is_frame } => allocate_local(cx, align, is_frame, op, pc, active),
    }
}

#[inline(always)]
fn allocate_local(
    cx: &mut WarpContext<'_, '_>,
    align: u32,
    is_frame: bool,
    op: &Op,
    pc: u32,
    mut remaining: Lanes,
) {
    let routine = &cx.run.launch.kernel.routines[cx.warp.frames[cx.frame].routine as usize];
    let parts = if is_frame { &routine.frame_parts[..] } else { &[] };
    cx.require_defined(&op.inputs[..2], pc, remaining, Decision::Size);
    let [low, high] = [0, 1].map(|half| *cx.warp.registers.read(op.inputs[half]));
    while remaining != 0 {
        let (leader, tops) = (lanes::first(remaining), &cx.warp.stacks.tops);
        let is_alike =
            |it: usize| (low[it] == low[leader]) & (high[it] == high[leader]) & (tops[it] == tops[leader]);
        let alike = remaining & lanes::select(is_alike);
        let declared = Declaration { pc, bytes: u64::join(low[leader], high[leader]), align, parts };
        let [low, high] = match cx.warp.stacks.allocate(alike, declared) {
            Ok(address) => address.pack().split(),
            Err(StackFull::Bytes) => {
                return cx.give_up(pc, format_args!("a thread's stack outgrew {MAX_STACK_BYTES} bytes"));
            }
            Err(StackFull::Variables) => {
                let most = LocalAddress::MAX_VARIABLES;
                return cx.give_up(pc, format_args!("a warp has made {most} different local variables"));
            }
        };
        let lane_vectors = [[low; 32], lanes::lane_vector(|lane| high | cx.thread_bits(lane))];
        cx.warp.registers.write_outputs(op, &lane_vectors, alike);
        if overflows_stack(cx, pc, alike, cx.warp.frames[cx.frame].allowance) {
            return;
        }
        remaining &= !alike;
    }
}
