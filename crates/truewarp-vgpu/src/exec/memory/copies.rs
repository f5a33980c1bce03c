//! `cp.async` and bulk copies. `checks::copies` says how they are judged.

use super::access::page_of;
use super::request::{Group, Request};
use crate::alu::Value;
use crate::checks::copies::{Due, Flight};
use crate::checks::definedness::Shadow;
use crate::checks::race::{Event, Standpoint};
use crate::exec::Turn;
use crate::kernel::{Copying, Op, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::report::{Abort, Action, Decision, Pattern};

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
            Copying::Commit { bulk } => {
                let committed = &mut self.warp.committed[usize::from(bulk)];
                lanes::each(active).for_each(|lane| committed[lane] = committed[lane].wrapping_add(1));
            }
            Copying::Wait { bulk, spared, only_reads } => {
                let (actor, committed) = (self.warp.order.actor, self.warp.committed[usize::from(bulk)]);
                self.land(|flight| {
                    let is_ours = flight.event.actor == actor && flight.due.bulk_group == Some(bulk);
                    if !is_ours || only_reads && flight.event.manner.writes() {
                        return 0;
                    }
                    flight.lanes_of(
                        active
                            & lanes::select(|it| {
                                committed[it].wrapping_sub(flight.groups[it]) > spared.into()
                            }),
                    )
                });
            }
        }
        if self.block.flights.len() > MAX_FLIGHTS {
            self.give_up(pc, format_args!("a block has begun {MAX_FLIGHTS} copies without waiting for them"));
        }
    }

    fn start_copy(&mut self, bytes: u8, op: &Op, pc: u32, active: Lanes) {
        let planes =
            |operand: usize| [0, 1].map(|half| *self.warp.registers.read(op.inputs[2 * operand + half]));
        let (target, source, sizes) = (planes(TARGET), planes(SOURCE), planes(SIZE)[0]);
        let whole = active & lanes::select(|lane| sizes[lane] >= bytes.into());
        // The bytes past a shorter source are zero.
        let mut parts = [Column::default(); 4];
        for lane in lanes::each(active & !whole) {
            for offset in 0..sizes[lane] {
                let address = u64::join(source[0][lane], source[1][lane]).wrapping_add(offset.into());
                let Some(byte) = self.fetch(pc, lane, address, 1) else { break };
                let (column, shift) = (&mut parts[offset as usize / 4], offset % 4 * 8);
                column.values[lane] |= (byte.value as u32) << shift;
                if byte.undefined != 0 {
                    let bits = column.shadow(lane).bits | (byte.undefined as u32) << shift;
                    column.taint(lane, Shadow { bits, origin: byte.origin });
                }
            }
        }
        let due = Due { bulk_group: Some(false), ..Due::default() };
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

    /// Checks an access against the copies in flight, and adds it to them if it is one.
    #[inline(never)]
    pub(in crate::exec) fn track_flights(&mut self, request: &Request<'_>, group: Group, event: Event) {
        let span = request.span(group);
        for (lane, copy, copier) in self.block.flights.met_by(group.page, &span, event.manner.writes()) {
            self.report_race(
                (copy, copier),
                (event, span.thread(lane)),
                request.address(lane),
                Pattern::InFlight,
            );
        }
        if let Some(due) = request.due {
            self.block.flights.begin(Flight {
                event,
                page: group.page,
                offsets: request.offsets,
                lanes: group.lanes,
                bytes: span.bytes,
                layout: group.layout,
                sole: request.sole,
                due: due.clone(),
                groups: self.warp.committed[usize::from(due.bulk_group == Some(true))],
            });
        }
    }

    /// Ends the chosen lanes of each flight. Those that an `mbarrier` tracks are known only through it.
    pub(in crate::exec) fn land(&mut self, choose: impl Fn(&Flight) -> Lanes) {
        for flight in self.block.flights.take(choose) {
            let (Event { actor, site, manner, .. }, span) = (flight.event, flight.span());
            let mut standpoint =
                Standpoint::new(self.run.actors, &self.block.order, &self.warp.order, site, manner);
            if !flight.due.phases.is_empty() {
                let (mut view, order) = (Default::default(), &mut self.block.order);
                standpoint = standpoint.detached(actor, order.now());
                lanes::each(span.lanes)
                    .for_each(|lane| order.add_copies(&mut view, actor, span.thread(lane)));
                for (address, _) in &flight.due.phases {
                    self.block.phased.entry(*address).and_modify(|barrier| barrier.complete.join(&view));
                }
                if actor == self.warp.order.actor && flight.due.bulk_group.is_some() {
                    lanes::each(span.lanes).for_each(|lane| self.warp.order.acquire_lane(lane, &view));
                }
            }
            let (page, history) = page_of(&mut self.run.machine, self.block, flight.page);
            history.enrol(&mut page.ticket);
            history.record(page.ticket, &span, &standpoint);
        }
    }
}
