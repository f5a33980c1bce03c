//! Describes what the checks have objected to, in terms of threads, places and objects.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::memory::access::page_of;
use super::memory::request::{Group, Request, reaches};
use super::{Job, Turn, coordinates};
use crate::checks::bounds;
use crate::checks::definedness::Origin;
use crate::checks::race::{Conflict, Event};
use crate::checks::streams::Work;
use crate::kernel::Slot;
use crate::lanes::{self, Lanes};
use crate::memory::Object;
use crate::memory::layout::{self, LocalAddress, Window};
use crate::memory::stack::Variable;
use crate::modules::Ending;
use crate::report::{
    Abort, Access, Action, Agent, Cause, Decision, Fault, Pattern, Place, Target, Thread, Violation,
};

impl Job<'_> {
    pub(super) fn work(&self) -> Work {
        Work::Kernel(self.kernel_index)
    }

    pub(super) fn thread(&self, block: [u32; 3], warp: u32, lane: usize, site: u32) -> Thread {
        Thread { site: self.kernel.site(site), block, warp, lane: lane as u32 }
    }
}

impl Turn<'_, '_> {
    /// The site of an operation of the running path.
    #[inline(always)]
    pub(super) fn site(&self, pc: u32) -> u32 {
        self.run.sites.number(&self.run.job.kernel.sites, self.trace, pc)
    }

    pub(super) fn thread(&self, lane: usize, site: u32) -> Thread {
        self.run.job.thread(self.block.coordinates, self.warp.index, lane, site)
    }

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
        let mut shadows = slots.iter().map(|&slot| self.warp.registers.shadow(slot, lanes::first(undefined)));
        let origin = shadows.find(|shadow| shadow.bits != 0).unwrap_or_default().origin;
        self.report_use(origin, pc, undefined, decides);
    }

    #[cold]
    pub(super) fn report_use(&mut self, origin: Origin, pc: u32, users: Lanes, decides: Decision) {
        let (job, site, (log, origins)) = (self.run.job, self.site(pc), self.run.machine.log_and_origins());
        let origins = origins.lock();
        let source = origins.source(origin);
        let (first, place) = (origins.cause(origin), job.kernel.sites.innermost(pc));
        let cause = match source.site() {
            Some(_) => Cause::Origin(first),
            None => Cause::Register(job.work(), FxBuildHasher.hash_one(place)),
        };
        log.record_variant(Cause::Use(job.work(), [site, first]), cause, users.count_ones(), || {
            let by = job.thread(self.block.coordinates, self.warp.index, lanes::first(users), site);
            Fault::UndefinedUse { by, decides, source: source.clone() }
        });
    }

    /// Ends the launch, as a card would.
    #[cold]
    pub(super) fn abort(&mut self, pc: u32, active: Lanes, abort: Abort) {
        let (site, is_assertion) = (self.site(pc), matches!(abort, Abort::Assertion(_)));
        let (cause, by) = (Cause::Halt(self.run.job.work(), site), self.thread(lanes::first(active), site));
        self.run.machine.log().record(cause, 1, || Fault::Trap { by, abort });
        self.run.ending = Some(Ok(if is_assertion { Ending::Assertion } else { Ending::Trap }));
    }

    #[cold]
    pub(super) fn give_up(&mut self, pc: u32, why: std::fmt::Arguments<'_>) {
        let site = self.run.job.kernel.site(self.site(pc));
        self.run.give_up(format_args!("{why}, at {}", site.frames[0]));
    }

    pub(super) fn target(&self, object: Object) -> Target {
        let memory = &self.run.machine.memory;
        match object {
            Object::Shared(index) => Target::Shared {
                name: self.run.job.kernel.shared[index].name.clone(),
                bytes: self.block.shared[index].bytes - self.block.shared[index].start(),
            },
            Object::Global(index) => memory.allocations[index].target(index),
            Object::Heap(index) => memory.heap.blocks[index].target(),
            Object::Local(bytes) => Target::Local { bytes: bytes.into() },
        }
    }

    /// What a lane's address points at or near, and why that no longer exists, if it does not.
    pub(super) fn place_of(&self, address: u64, lane: usize) -> (Place, Option<Violation>) {
        let memory = &self.run.machine.memory;
        match layout::window((address >> 32) as u32) {
            Window::Shared => match layout::split_shared(address as u32) {
                (index, offset) if let Some(array) = self.block.shared.get(index) => (
                    Place::Within(self.target(Object::Shared(index)), offset - i64::from(array.skew)),
                    (!self.block.owner.reaches_shared(address)).then_some(Violation::Forbidden),
                ),
                _ => (Place::Wild(address % (1 << 32)), None),
            },
            Window::Parameters => {
                let target = Target::Parameters { bytes: self.run.job.parameters.len() as u64 };
                (Place::Within(target, address.wrapping_sub(layout::PARAMETERS) as i64), None)
            }
            Window::Local => {
                let local = LocalAddress::unpack(address);
                let is_foreign = (address >> 32) as u32 & LocalAddress::THREAD != self.thread_bits(lane);
                let foreign = is_foreign.then_some(Violation::Forbidden);
                let Some((Variable { start, bytes, .. }, live)) = self.warp.stacks.variable(local) else {
                    return (Place::Wild(address), foreign);
                };
                let place =
                    Place::Within(self.target(Object::Local(bytes)), i64::from(local.at) - i64::from(start));
                (place, foreign.or((!lanes::contains(live, lane)).then_some(Violation::Returned)))
            }
            Window::Heap => {
                memory.heap_block(address).map_or((Place::Wild(address), None), |(_, block, offset)| {
                    (Place::Within(block.target(), offset), block.freed.then_some(Violation::Freed))
                })
            }
            Window::Other => {
                let (place, freed) = bounds::global_place(memory, address);
                (place, freed.then_some(Violation::Freed))
            }
        }
    }

    /// Reports lanes that may not make their access. Returns those that should be judged again, since
    /// one page of the host's can hold several allocations.
    #[cold]
    pub(super) fn refuse(&mut self, request: &Request<'_>, leader: usize, mut refused: Lanes) -> Lanes {
        let owner = |lane: usize| self.run.machine.memory.locate(request.address(lane)).0;
        let strangers = refused & lanes::select(|lane| owner(lane) != owner(leader));
        refused &= !strangers;
        if refused == 0 {
            return strangers;
        }
        let (lane, transfer, action) = (lanes::first(refused), request.transfer, request.action);
        let (address, bytes, site) =
            (request.address(lane), u64::from(transfer.bytes), self.site(request.pc));
        let (place, gone) = self.place_of(address, lane);
        let violation = gone.unwrap_or_else(|| match bounds::violation(&place, bytes, false) {
            Violation::Misaligned if address.is_multiple_of(transfer.align.into()) => {
                let is_before_start = matches!(place, Place::Within(Target::Allocation { .. }, _))
                    && reaches(transfer.space, layout::window((address >> 32) as u32));
                if is_before_start { Violation::Outside } else { Violation::Forbidden }
            }
            violation => violation,
        });
        let (job, block, warp) = (self.run.job, self.block.coordinates, self.warp.index);
        self.run.machine.log().record(
            Cause::Access(job.work(), site, violation),
            refused.count_ones(),
            || {
                let by = Agent::Thread(job.thread(block, warp, request.sole.unwrap_or(lane), site));
                let bytes = if violation == Violation::Misaligned { transfer.align.into() } else { bytes };
                Fault::BadAccess { violation, access: Access { by, action }, bytes, place }
            },
        );
        strangers
    }

    /// Call this before the access changes memory.
    #[cold]
    pub(super) fn report_conflicts(&mut self, request: &Request<'_>, group: Group, later: Event) {
        let mut conflicts = std::mem::take(&mut self.run.conflicts);
        for conflict in conflicts.drain(..) {
            let (pattern, lane) = (self.pattern(request, group, later, &conflict), conflict.lane);
            let address =
                request.address(lane) - u64::from(request.offsets[lane]) + conflict.bytes.start as u64;
            let later = (later, request.sole.unwrap_or(lane));
            self.report_race((conflict.earlier, conflict.earlier_lane), later, address, pattern);
        }
        self.run.conflicts = conflicts;
    }

    #[cold]
    pub(super) fn report_race(
        &mut self,
        earlier: (Event, usize),
        later: (Event, usize),
        address: u64,
        pattern: Pattern,
    ) {
        let (job, actors, place) = (self.run.job, self.run.actors, self.place_of(address, later.1).0);
        let access = |(Event { actor, site, manner, .. }, lane): (Event, usize)| {
            let (block, warp) = actors.locate(actor);
            let by = Agent::Thread(job.thread(coordinates(block, job.shape.grid), warp, lane, site));
            Access {
                by,
                action: if manner.is_atomic() { Action::Atomic } else { Action::plain(manner.writes()) },
            }
        };
        let [a, b] = [earlier.0.site, later.0.site];
        self.run.machine.log().record(Cause::Race(job.work(), [a.min(b), a.max(b)], pattern), 1, || {
            Fault::Race { earlier: access(earlier), later: access(later), place, pattern }
        });
    }

    fn pattern(&mut self, request: &Request<'_>, group: Group, event: Event, conflict: &Conflict) -> Pattern {
        let (earlier, later) = (conflict.earlier.manner, event.manner);
        let (reader, writer) = if earlier.writes() { (later, earlier) } else { (earlier, later) };
        let both_store = reader.writes() && !reader.is_atomic() && !writer.is_atomic();
        // A table's slot is claimed whole, while its key and value are read and updated apart.
        let is_table = self.run.job.kernel.claims_slots;
        let is_probe = writer.is_atomic()
            && reader.has_size_of(writer)
            && !writer.counts_within_block(group.page.shared);
        let (actors, Event { actor, stamp, .. }) = (self.run.actors, conflict.earlier);
        let shares_block = actors.locate(actor).0 == actors.locate(event.actor).0;
        if earlier.is_strong() && later.is_strong() {
            let shares_scope = shares_block || earlier.reaches_device() && later.reaches_device();
            let has_atomic = earlier.is_atomic() || later.is_atomic();
            if is_table && shares_scope && has_atomic { Pattern::Piecewise } else { Pattern::Mismatched }
        } else if !reader.writes() && (is_probe || is_table && writer.is_strong()) {
            Pattern::Probe
        } else if both_store && self.stores_same_value(request, group, event, conflict) {
            Pattern::SameValue
        } else if later.writes()
            && self.warp.order.has_seen_release(
                &self.block.order,
                actors,
                (actor, conflict.earlier_lane, stamp),
            )
        {
            Pattern::Unacquired
        } else {
            Pattern::Unordered
        }
    }

    fn stores_same_value(
        &mut self,
        request: &Request<'_>,
        group: Group,
        event: Event,
        conflict: &Conflict,
    ) -> bool {
        let (lane, other, cargo) = (conflict.lane, conflict.earlier_lane, &self.run.cargo);
        let stored = |lane: usize, index: usize| cargo[index / 4].values[lane].to_le_bytes()[index % 4];
        // Another lane of this very store has not reached memory yet.
        let is_this_store = conflict.earlier == event
            && lanes::contains(group.lanes, other)
            && request.offsets[other] == request.offsets[lane];
        let page = page_of(&mut self.run.machine, self.block, group.page).0;
        let present =
            &page.words.as_flattened()[request.offsets[lane] as usize..][..request.transfer.bytes.into()];
        let mut indices = 0..present.len();
        indices.all(|it| stored(lane, it) == if is_this_store { stored(other, it) } else { present[it] })
    }
}
