//! Describes what the checks have objected to, in terms of threads, places and objects.

use super::access::{Group, Request, page_of};
use super::{Job, Turn, coordinates};
use crate::checks::bounds;
use crate::checks::definedness::bits_of;
use crate::checks::race::{Conflict, Record};
use crate::checks::streams::Work;
use crate::kernel::{Slot, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::{PAGE_BYTES, layout};
use crate::report::{Access, Action, Agent, Cause, Decision, Fault, Pattern, Place, Target, Thread};

impl Job<'_> {
    pub(super) fn work(&self) -> Work {
        Work::Kernel(self.kernel_index)
    }

    #[inline(always)]
    pub(super) fn place(&self, pc: u32) -> u32 {
        self.kernel.places[pc as usize]
    }

    /// The places of two operations, in an order that does not depend on which came first.
    pub(super) fn places(&self, pcs: [u32; 2]) -> [u32; 2] {
        let [a, b] = pcs.map(|pc| self.place(pc));
        [a.min(b), a.max(b)]
    }

    pub(super) fn thread(&self, block: [u32; 3], warp: u32, lane: usize, pc: u32) -> Thread {
        Thread { site: self.kernel.site(pc), block, warp, lane: lane as u32 }
    }
}

impl Turn<'_, '_> {
    /// Reports lanes in which these slots are undefined, and returns the rest.
    #[inline(always)]
    pub(super) fn require_defined(
        &mut self,
        slots: &[Slot],
        pc: u32,
        active: Lanes,
        decides: Decision,
    ) -> Lanes {
        let undefined = self.warp.registers.undefined_in(slots) & active;
        if undefined != 0 {
            self.report_undefined(slots, pc, undefined, decides);
        }
        active & !undefined
    }

    #[cold]
    fn report_undefined(&mut self, slots: &[Slot], pc: u32, undefined: Lanes, decides: Decision) {
        let (job, lane, machine) = (self.run.job, lanes::first(undefined), &mut *self.run.machine);
        let mut shadows = slots.iter().map(|&slot| self.warp.registers.shadow(slot, lane));
        let origin = shadows.find(|shadow| shadow.bits != 0).unwrap_or_default().origin;
        let source = machine.origins.source(origin);
        let cause = if source.site().is_some() {
            Cause::Origin(origin.index())
        } else {
            Cause::Use(job.work(), job.place(pc))
        };
        machine.log.record(cause, undefined.count_ones(), || {
            let by = job.thread(self.block.coordinates, self.warp.index, lane, pc);
            Fault::UndefinedUse { by, decides, source: source.clone() }
        });
    }

    /// Ends the launch.
    #[cold]
    pub(super) fn halt(&mut self, pc: u32, active: Lanes, fault: impl FnOnce(Thread) -> Fault) {
        let job = self.run.job;
        let by = job.thread(self.block.coordinates, self.warp.index, lanes::first(active), pc);
        self.run.machine.log.record(Cause::Halt(job.work(), job.place(pc)), 1, || fault(by));
        self.run.halted = true;
    }

    pub(super) fn target(&self, shared: bool, object: usize) -> Target {
        match shared {
            true => Target::Shared {
                name: self.run.job.kernel.shared[object].name.clone(),
                bytes: self.block.shared[object].bytes,
            },
            false => self.run.machine.memory.allocations[object].target(object),
        }
    }

    #[cold]
    pub(super) fn report_refused(&mut self, request: &Request<'_>, shared: bool, refused: Lanes) {
        let address = request.address(lanes::first(refused));
        let (object, offset) = layout::split_shared(address as u32);
        let found = match shared {
            false => bounds::global_place(&self.run.machine.memory, address),
            true if object < self.block.shared.len() => {
                (Place::Within(self.target(true, object), offset), false)
            }
            true => (Place::Wild(address - layout::SHARED_WINDOW), false),
        };
        self.report_access(request.pc, refused, request.action, request.transfer, found);
    }

    #[cold]
    pub(super) fn report_access(
        &mut self,
        pc: u32,
        refused: Lanes,
        action: Action,
        transfer: Transfer,
        found: (Place, bool),
    ) {
        let (job, bytes, (place, freed)) = (self.run.job, transfer.bytes.into(), found);
        let violation = bounds::violation(&place, bytes, freed);
        self.run.machine.log.record(
            Cause::Access(job.work(), job.place(pc), violation),
            refused.count_ones(),
            || {
                let by = Agent::Thread(job.thread(
                    self.block.coordinates,
                    self.warp.index,
                    lanes::first(refused),
                    pc,
                ));
                Fault::BadAccess { violation, access: Access { by, action }, bytes, place }
            },
        );
    }

    /// Call this before the access changes memory.
    #[cold]
    pub(super) fn report_conflicts(&mut self, request: &Request<'_>, group: Group) {
        let (job, actors, target) = (self.run.job, self.run.actors, self.target(group.shared, group.object));
        let access = |record: Record| {
            let (block, warp) = actors.locate(record.actor);
            let by = job.thread(
                coordinates(block, job.shape.grid),
                warp,
                lanes::first(record.lanes),
                record.manner.pc(),
            );
            let action = if record.manner.is_atomic() {
                Action::Atomic
            } else {
                Action::plain(record.manner.writes())
            };
            Access { by: Agent::Thread(by), action }
        };
        for conflict in std::mem::take(&mut self.run.conflicts) {
            let (pattern, Conflict { earlier, later, word }) =
                (self.pattern(request, group, &conflict), conflict);
            let byte = (earlier.manner.bytes() & later.manner.bytes()).trailing_zeros() as usize;
            let cause =
                Cause::Race(job.work(), job.places([earlier.manner.pc(), later.manner.pc()]), pattern);
            self.run.machine.log.record(cause, 1, || {
                let place = Place::Within(target.clone(), (group.page * PAGE_BYTES + 4 * word + byte) as i64);
                Fault::Race { earlier: access(earlier), later: access(later), place, pattern }
            });
        }
    }

    fn pattern(&mut self, request: &Request<'_>, group: Group, conflict: &Conflict) -> Pattern {
        let (earlier, later) = (conflict.earlier.manner, conflict.later.manner);
        let (reader, writer) = if earlier.writes() { (later, earlier) } else { (earlier, later) };
        let both_store = reader.writes() && !reader.is_atomic() && !writer.is_atomic();
        if earlier.is_strong() && later.is_strong() {
            Pattern::Mismatched
        } else if !reader.writes() && writer.is_atomic() && reader.has_size_of(writer) {
            Pattern::Probe
        } else if both_store && self.stores_same_value(request, group, conflict) {
            Pattern::SameValue
        } else {
            Pattern::Unordered
        }
    }

    fn stores_same_value(&mut self, request: &Request<'_>, group: Group, conflict: &Conflict) -> bool {
        let Conflict { earlier, later, word } = conflict;
        let (lane, other) = (lanes::first(later.lanes), lanes::first(earlier.lanes));
        let offset = request.offsets[lane] as usize;
        let values = self.warp.registers.read(request.op.inputs[2 + word - offset / 4]);
        let stored = |lane: usize| values[lane] << (offset % 4 * 8);
        // Another lane of this very store has not reached memory yet.
        let is_this_store = (earlier.actor, earlier.manner.pc()) == (later.actor, later.manner.pc())
            && lanes::contains(group.lanes, other)
            && request.offsets[other] as usize == offset;
        let present = match is_this_store {
            true => stored(other),
            false => {
                u32::from_le_bytes(page_of(&mut self.run.machine.memory, self.block, group).words[*word])
            }
        };
        (present ^ stored(lane)) & bits_of(earlier.manner.bytes() & later.manner.bytes()) == 0
    }
}
