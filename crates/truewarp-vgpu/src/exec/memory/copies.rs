//! `cp.async` and bulk copies. `checks::copies` says how they are judged.

use super::request::Request;
use crate::alu::Value;
use crate::checks::copies::Due;
use crate::checks::definedness::Shadow;
use crate::checks::seam::Sync;
use crate::exec::Turn;
use crate::kernel::{Copying, Op, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::report::{Abort, Action, Decision, Misuse};

/// Indices of an operation's operands.
const TARGET: usize = 0;
const SOURCE: usize = 1;
const SIZE: usize = 2;
const BARRIER: usize = 3;
const BULK_PIECE_BYTES: u8 = 16;
/// Far more than shared memory has room for, so only a block that never waits can reach it.
const MAX_FLIGHTS: usize = 1 << 16;

impl Turn<'_, '_> {
    #[inline(never)]
    pub(in crate::exec) fn copy(&mut self, copying: Copying, op: &Op, pc: u32, active: Lanes) {
        let active = self.require_defined(&op.inputs, pc, active, Decision::Address);
        match copying {
            Copying::Start { bytes } => self.start_copy(bytes, op, pc, active),
            Copying::Bulk { to_shared } => {
                lanes::each(active).for_each(|lane| self.copy_bulk(to_shared, op, pc, lane))
            }
            Copying::Commit { bulk } => self.checks().on_sync(Sync::CommitCopies { bulk }, active),
            Copying::Wait { bulk, spared, only_reads } => {
                self.checks().on_sync(Sync::WaitForCopies { bulk, spared, only_reads }, active)
            }
        }
        if self.block.checks.pending_copies() > MAX_FLIGHTS {
            self.give_up(pc, format_args!("a block has begun {MAX_FLIGHTS} copies without waiting for them"));
        }
    }

    fn start_copy(&mut self, bytes: u8, op: &Op, pc: u32, active: Lanes) {
        let planes =
            |operand: usize| [0, 1].map(|half| *self.warp.registers.read(op.inputs[2 * operand + half]));
        let (target, source, sizes) = (planes(TARGET), planes(SOURCE), planes(SIZE)[0]);
        let whole = active & lanes::select(|lane| sizes[lane] >= bytes.into());
        for lane in lanes::each(active).filter(|&lane| sizes[lane] > bytes.into()) {
            self.report_misuse(pc, lane, Misuse::CopySource { read: sizes[lane], copied: bytes.into() });
        }
        let (due, mut parts) = (Due { bulk_group: Some(false), ..Due::default() }, [Column::default(); 4]);
        for lane in lanes::each(active & !whole) {
            let start = u64::join(source[0][lane], source[1][lane]);
            self.read_part(pc, (lane, start), [sizes[lane], bytes.into()], &due, &mut parts);
        }
        let mut read = Request::new(pc, Transfer::plain(Space::Global, bytes), Action::Read, whole, source);
        read.due = Some(&due);
        self.carry_out(read);
        for (column, part) in self.run.cargo.iter_mut().zip(&parts) {
            lanes::blend(&mut column.values, &part.values, !whole);
            lanes::each(part.undefined).for_each(|lane| column.taint(lane, part.shadows.get(lane)));
        }
        let mut write =
            Request::new(pc, Transfer::plain(Space::Shared, bytes), Action::Write, active, target);
        write.due = Some(&due);
        self.carry_out(write);
    }

    /// Reads the first `size` bytes of one lane's copy of `bytes`, which must be aligned all the same. The rest stay zero.
    fn read_part(
        &mut self,
        pc: u32,
        (lane, start): (usize, u64),
        [size, bytes]: [u32; 2],
        due: &Due,
        parts: &mut [Column; 4],
    ) {
        let mut offset = 0;
        while offset < size {
            let piece = if size - offset >= 4 { 4 } else { 1 };
            let align = if offset == 0 { bytes as u8 } else { piece };
            let transfer = Transfer { align, ..Transfer::plain(Space::Global, piece) };
            let mut read =
                Request::single(pc, transfer, Action::Read, lane, start.wrapping_add(offset.into()));
            read.due = Some(due);
            if self.carry_out(read) == 0 {
                return;
            }
            let (column, shift, found) =
                (&mut parts[offset as usize / 4], offset % 4 * 8, &self.run.cargo[0]);
            column.values[lane] |= found.values[lane] << shift;
            if let Shadow { bits: bits @ 1.., origin } = found.shadow(lane) {
                column.taint(lane, Shadow { bits: column.shadow(lane).bits | bits << shift, origin });
            }
            offset += u32::from(piece);
        }
    }

    fn copy_bulk(&mut self, to_shared: bool, op: &Op, pc: u32, lane: usize) {
        let [target, source, size, barrier] = [TARGET, SOURCE, SIZE, BARRIER]
            .map(|index| self.warp.registers.operand(&op.inputs, index, lane).value);
        if !size.is_multiple_of(BULK_PIECE_BYTES.into()) {
            return self.abort(pc, 1 << lane, Abort::CopySize(size));
        }
        let due = match to_shared {
            true => Due {
                bulk_group: None,
                phases: self.deliver_bytes(pc, lane, barrier, size as u32).into_iter().collect(),
            },
            false => Due { bulk_group: Some(true), ..Due::default() },
        };
        let (transfer, piece) =
            (Transfer::plain(Space::Generic, BULK_PIECE_BYTES), u64::from(BULK_PIECE_BYTES));
        for done in (0..size).step_by(32 * piece as usize) {
            let count = ((size - done) / piece).min(32) as u32;
            let moved = [(Action::Read, source), (Action::Write, target)].map(|(action, start)| {
                let mut request =
                    Request::for_thread(pc, transfer, action, lane, start.wrapping_add(done), count);
                request.due = Some(&due).filter(|due| due.bulk_group.is_some() || !due.phases.is_empty());
                self.carry_out(request).count_ones()
            });
            if moved != [count; 2] {
                break;
            }
        }
    }
}
