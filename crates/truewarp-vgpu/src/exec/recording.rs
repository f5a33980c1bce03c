//! Adds what a warp runs to its trail, from which the race check learns what becomes of a loaded value.

use super::state::WarpContext;
use crate::address::layout;
use crate::alu::Alu;
use crate::checks::race::uses::{Addresses, Step, Trail};
use crate::exec::memory::addressing;
use crate::kernel::{Code, NONE, Op, Space};
use crate::lanes::{self, Lanes, vectorised};

/// As `run_common`, as far as the first operation that lanes may do differently.
#[inline(never)]
pub(super) fn run_common_and_record(cx: &mut WarpContext<'_, '_>, ops: &[Op], pc: u32, lanes: Lanes) -> u32 {
    let is_plain = |op: &&Op| {
        op.guard == NONE && matches!(op.code, Code::Alu(alu) if alu.is_common() && alu != Alu::Select)
    };
    let count = cx.warp.registers.run_common(&ops[..ops.iter().take_while(is_plain).count()], lanes);
    let (time, base) = (cx.run.time().wrapping_add(count), cx.warp.registers.base as u32);
    if let (Some(trail), 1..) = (cx.block.checks.trail(cx.warp.index), count) {
        trail.push(Step { time, pc, count, base, lanes, active: lanes, detail: Trail::NO_DETAIL });
    }
    count
}

/// Call this before the operation runs.
#[inline(always)]
pub(super) fn record(cx: &mut WarpContext<'_, '_>, op: &Op, pc: u32, lanes: Lanes, active: Lanes) {
    vectorised(
        #[inline(always)]
        || {
            let addresses = addresses_to_record(cx, op);
            let (registers, Some(trail)) = (&cx.warp.registers, cx.block.checks.trail(cx.warp.index)) else {
                return;
            };
            let detail = match (op.code, addresses) {
                (Code::Alu(Alu::Select), _) => registers.truth(op.inputs[4]),
                (_, Some(addresses)) => trail.push_addresses(addresses),
                _ => Trail::NO_DETAIL,
            };
            trail.push(Step {
                time: cx.run.time(),
                pc,
                count: 1,
                base: registers.base as u32,
                lanes,
                active,
                detail,
            });
        },
    );
}

/// Where a store goes matters only if that is the stack.
#[inline(always)]
fn addresses_to_record(cx: &WarpContext<'_, '_>, op: &Op) -> Option<Addresses> {
    let (Code::Load(transfer) | Code::Store(transfer) | Code::Atomic(transfer, _)) = op.code else {
        return None;
    };
    let high = cx.warp.registers.read(op.inputs[1]);
    let may_be_local = || {
        !matches!(transfer.space, Space::Shared | Space::Global)
            && lanes::select(|lane| layout::is_local(high[lane])) != 0
    };
    if matches!(op.code, Code::Store(_)) && !may_be_local() {
        return None;
    }
    Some(Addresses::new(&addressing::addresses(cx, op, transfer), cx.block.checks.floor(), cx.trace))
}
