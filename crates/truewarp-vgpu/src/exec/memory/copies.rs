//! `cp.async`, and the groups of all copies. `checks::copies` says how they are judged.

use super::{access, bulk, remote};
use crate::alu::Value;
use crate::checks::copies::Completion;
use crate::checks::seam::Sync;
use crate::exec::state::WarpContext;
use crate::exec::state::request::Request;
use crate::kernel::{Copying, Op, ProxyFence, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::report::{Action, Decision, Misuse};
use crate::shadow::definedness::Shadow;

/// Indices of an operation's operands.
const TARGET: usize = 0;
const SOURCE: usize = 1;
const SIZE: usize = 2;
/// Far more than shared memory has room for, so only a block that never waits can reach it.
const MAX_PENDING_COPIES: usize = 1 << 16;

#[inline(never)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    copying: Copying,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    // A remote store may move undefined bits.
    let deciding = if matches!(copying, Copying::Remote { .. }) { &op.inputs[..2] } else { &op.inputs };
    let active = cx.require_defined(deciding, pc, active, Decision::Address);
    match copying {
        Copying::Start { bytes } => start_copy(cx, bytes, op, pc, active),
        Copying::Bulk(bulk) => lanes::each(active).for_each(|lane| bulk::copy(cx, bulk, op, pc, lane)),
        Copying::Remote { bytes, update } => {
            lanes::each(active).for_each(|lane| remote::store(cx, (bytes, update), op, pc, lane))
        }
        Copying::Clear => lanes::each(active).for_each(|lane| bulk::clear(cx, op, pc, lane)),
        Copying::Commit { bulk } => cx.checks().on_sync(Sync::CommitCopies { bulk }, active),
        Copying::Wait { bulk, spared, only_reads } => {
            cx.checks().on_sync(Sync::WaitForCopies { bulk, spared, only_reads }, active)
        }
    }
    limit_pending_copies(cx, pc);
}

#[inline(never)]
pub(in crate::exec) fn proxy_fence(
    cx: &mut WarpContext<'_, '_>,
    fence: ProxyFence,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let mut remaining = cx.require_defined(&op.inputs[..2], pc, active, Decision::Address);
    while remaining != 0 {
        let address = |lane| cx.warp.registers.operand(&op.inputs, 0, lane).value;
        let map = address(lanes::first(remaining));
        let alike = remaining & lanes::select(|lane| address(lane) == map);
        cx.checks().on_proxy_fence(fence, map, alike);
        remaining &= !alike;
    }
}

pub(in crate::exec) fn limit_pending_copies(cx: &mut WarpContext<'_, '_>, pc: u32) {
    if cx.block.checks.pending_copies() > MAX_PENDING_COPIES {
        cx.give_up(
            pc,
            format_args!(
                "a block has begun {MAX_PENDING_COPIES} copies or products without waiting for them"
            ),
        );
    }
}

fn start_copy(cx: &mut WarpContext<'_, '_>, bytes: u8, op: &Op, pc: u32, active: Lanes) {
    let lane_vectors =
        |operand: usize| [0, 1].map(|half| *cx.warp.registers.read(op.inputs[2 * operand + half]));
    let (target, source, sizes) = (lane_vectors(TARGET), lane_vectors(SOURCE), lane_vectors(SIZE)[0]);
    let whole = active & lanes::select(|lane| sizes[lane] >= bytes.into());
    for lane in lanes::each(active).filter(|&lane| sizes[lane] > bytes.into()) {
        cx.report_misuse(pc, lane, Misuse::CopySource { read: sizes[lane], copied: bytes.into() });
    }
    let (due, mut parts) =
        (Completion { bulk_group: Some(false), ..Completion::default() }, [Column::default(); 4]);
    for lane in lanes::each(active & !whole) {
        let start = u64::join(source[0][lane], source[1][lane]);
        read_part(cx, pc, (lane, start), [sizes[lane], bytes.into()], &due, &mut parts);
    }
    let mut read = Request::new(pc, Transfer::plain(Space::Global, bytes), Action::Read, whole, source);
    read.due = Some(&due);
    access::perform(cx, read);
    for (column, part) in cx.run.staging.iter_mut().zip(&parts) {
        lanes::blend(&mut column.values, &part.values, !whole);
        lanes::each(part.undefined).for_each(|lane| column.taint(lane, part.shadows.get(lane)));
    }
    let mut write = Request::new(pc, Transfer::plain(Space::Shared, bytes), Action::Write, active, target);
    write.due = Some(&due);
    access::perform(cx, write);
}

/// Reads the first `size` bytes of one lane's copy of `bytes`, which must be aligned all the same. The rest stay zero.
fn read_part(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    (lane, start): (usize, u64),
    [size, bytes]: [u32; 2],
    due: &Completion,
    parts: &mut [Column; 4],
) {
    let mut offset = 0;
    while offset < size {
        let piece = if size - offset >= 4 { 4 } else { 1 };
        let align = if offset == 0 { bytes as u8 } else { piece };
        let transfer = Transfer { align, ..Transfer::plain(Space::Global, piece) };
        let mut read = Request::single(pc, transfer, Action::Read, lane, start.wrapping_add(offset.into()));
        read.due = Some(due);
        if access::perform(cx, read) == 0 {
            return;
        }
        let (column, shift, found) = (&mut parts[offset as usize / 4], offset % 4 * 8, &cx.run.staging[0]);
        column.values[lane] |= found.values[lane] << shift;
        if let Shadow { bits: bits @ 1.., origin } = found.shadow(lane) {
            column.taint(lane, Shadow { bits: column.shadow(lane).bits | bits << shift, origin });
        }
        offset += u32::from(piece);
    }
}
