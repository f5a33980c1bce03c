//! What an operation works on: one warp, its block and its launch. Operations report through it.

use super::paths::State;
use super::run::Run;
use super::warp::{BlockState, Warp};
use crate::address::Object;
use crate::address::layout::{self, LocalAddress, Window};
use crate::checks::log::Cause;
use crate::checks::seam::Checks;
use crate::kernel::{Slot, Trace};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Variable;
use crate::modules::Ending;
use crate::report::{Abort, Decision, Defect, Misuse, Place, Source, Thread, Violation};
use crate::shadow::definedness::UninitOrigin;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// What a path does after an operation.
pub(in crate::exec) enum Next {
    Continue,
    /// Ends the warp's turn, leaving the path in this state.
    Pause(State),
    /// Ends the warp's turn. These lanes must do the operation again, once the machine is theirs alone.
    MachineAccess(Lanes),
    /// Ends the warp's turn. These lanes wait for other warps, and try the operation again.
    Wait(Lanes),
}

pub(in crate::exec) struct WarpContext<'t, 'a> {
    pub run: &'t mut Run<'a>,
    pub block: &'t mut BlockState,
    pub warp: &'t mut Warp,
    /// Those of the path that is running.
    pub frame: u32,
    pub trace: Trace,
}

impl WarpContext<'_, '_> {
    #[inline(always)]
    pub fn checks(&mut self) -> Checks<'_> {
        self.block.checks.for_warp(self.warp.index, &mut self.block.shared, self.run.machine.global())
    }

    /// The site of an operation of the running path.
    #[inline(always)]
    pub fn site(&self, pc: u32) -> u32 {
        self.run.sites.number(&self.run.launch.kernel.sites, self.trace, pc)
    }

    pub fn thread(&self, lane: usize, site: u32) -> Thread {
        self.run.launch.thread(self.block.coordinates, self.warp.index, lane, site)
    }

    /// What names a lane's thread in the high word of its local addresses.
    #[inline(always)]
    pub fn thread_bits(&self, lane: usize) -> u32 {
        self.block.owner.thread_bits(32 * self.warp.index + lane as u32)
    }

    #[inline(always)]
    pub fn unless_ended(&self) -> Next {
        if self.run.ending.is_some() { Next::Pause(State::Ready) } else { Next::Continue }
    }

    /// Reports lanes in which these slots are undefined, and returns the rest.
    #[inline(always)]
    pub fn require_defined(&mut self, slots: &[Slot], pc: u32, active: Lanes, decides: Decision) -> Lanes {
        let undefined = self.warp.registers.undefined_in(slots) & active;
        if undefined != 0 {
            self.report_undefined(slots, pc, undefined, decides);
        }
        active & !undefined
    }

    /// The origin of never-written bytes that this operation loads.
    pub fn unwritten_origin(&mut self, pc: u32, object: Object, bytes: u8) -> UninitOrigin {
        let (launch, site, target) = (self.run.launch, self.site(pc), self.run.target(object));
        let object = if let Object::Heap(_) = object { Object::Heap(0) } else { object };
        self.run.machine.origins.lock().intern((launch.kernel_index, site), Some((object, bytes)), || {
            Source::Load(launch.kernel.site(site), target, bytes)
        })
    }

    #[cold]
    pub fn report_use(&mut self, origin: UninitOrigin, pc: u32, users: Lanes, decides: Decision) {
        let (launch, site, (log, origins)) =
            (self.run.launch, self.site(pc), self.run.machine.log_and_origins());
        let origins = origins.lock();
        let source = origins.source(origin);
        let (first, place) = (origins.cause(origin), launch.kernel.sites.innermost(pc));
        let cause = match source.site() {
            Some(_) => Cause::Origin(first),
            None => Cause::Register(launch.work(), FxBuildHasher.hash_one(place)),
        };
        log.record_variant(Cause::Use(launch.work(), [site, first]), cause, users.count_ones(), || {
            let by = launch.thread(self.block.coordinates, self.warp.index, lanes::first(users), site);
            Defect::UndefinedUse { by, decides, source: source.clone() }
        });
    }

    /// Ends the launch, as a card would.
    #[cold]
    pub fn abort(&mut self, pc: u32, active: Lanes, abort: Abort) {
        let (site, is_assertion) = (self.site(pc), matches!(abort, Abort::Assertion(_)));
        let (cause, by) =
            (Cause::Halt(self.run.launch.work(), site), self.thread(lanes::first(active), site));
        self.run.machine.log().record(cause, 1, || Defect::Trap { by, abort });
        self.run.ending = Some(Ok(if is_assertion { Ending::Assertion } else { Ending::Trap }));
    }

    #[cold]
    pub fn give_up(&mut self, pc: u32, why: std::fmt::Arguments<'_>) {
        let site = self.run.launch.kernel.site(self.site(pc));
        self.run.give_up(format_args!("{why}, at {}", site.frames[0]));
    }

    /// What a lane's address points at or near, and why the lane can use none of that, if it cannot.
    pub fn place_of(&self, address: u64, lane: usize) -> (Place, Option<Violation>) {
        let (high, (place, freed)) = ((address >> 32) as u32, self.run.place_of(address));
        match layout::window(high) {
            Window::Shared
                if matches!(place, Place::Within(..)) && !self.block.owner.reaches_shared(address) =>
            {
                (place, Some(Violation::OtherBlock))
            }
            Window::Local if high & LocalAddress::THREAD != self.thread_bits(lane) => {
                (place, Some(Violation::OtherThread))
            }
            Window::Local => {
                let local = LocalAddress::unpack(address);
                let Some((Variable { start, bytes, .. }, live)) = self.warp.stacks.variable(local) else {
                    return (place, None);
                };
                let place = Place::Within(
                    self.run.target(Object::Local(bytes)),
                    i64::from(local.at) - i64::from(start),
                );
                (place, (!lanes::contains(live, lane)).then_some(Violation::Returned))
            }
            _ if freed => (place, Some(Violation::Freed)),
            _ => (place, self.run.machine.memory.foreign_access(address, self.run.launch.kernel.device)),
        }
    }

    #[cold]
    pub fn report_misuse(&mut self, pc: u32, lane: usize, misuse: Misuse) {
        let (actor, site) = (self.run.actors.of(self.block.index, self.warp.index), self.site(pc));
        self.run.report_misuse((actor, lane, site), misuse);
    }

    #[cold]
    fn report_undefined(&mut self, slots: &[Slot], pc: u32, undefined: Lanes, decides: Decision) {
        let mut shadows = slots.iter().map(|&slot| self.warp.registers.shadow(slot, lanes::first(undefined)));
        let origin = shadows.find(|shadow| shadow.bits != 0).unwrap_or_default().origin;
        self.report_use(origin, pc, undefined, decides);
    }
}
