//! Describes what the checks have objected to, in terms of threads, places and objects.

use super::run::Run;
use crate::address::Object;
use crate::address::layout::{self, Window};
use crate::checks::bounds;
use crate::checks::log::Cause;
use crate::checks::race::classify::Side;
use crate::checks::race::uses::Verdict;
use crate::report::{Access, Action, Agent, Defect, MemoryObject, Misuse, Place, Thread};

impl Run<'_> {
    fn thread(&self, (actor, lane, site): (u32, usize, u32)) -> Thread {
        let (block, warp) = self.actors.locate(actor);
        self.launch.thread(self.launch.coordinates_of(block), warp, lane, site)
    }

    pub fn target(&self, object: Object) -> MemoryObject {
        let memory = &self.machine.memory;
        match object {
            Object::Shared(index) => {
                let array =
                    &self.launch.kernel.shared[self.launch.array_in(index).expect("it has been accessed")];
                MemoryObject::Shared { name: array.name.clone(), bytes: self.launch.bytes_of(array) }
            }
            Object::Global(index) => memory.allocations[index].target(index),
            Object::Heap(index) => memory.heap.blocks[index].target(),
            Object::Local(bytes) => MemoryObject::Local { bytes: bytes.into() },
        }
    }

    /// What an address outside the stacks points at or near, and whether that has been freed.
    pub(super) fn place_of(&self, address: u64) -> (Place, bool) {
        let memory = &self.machine.memory;
        match layout::window((address >> 32) as u32) {
            Window::Shared => match layout::split_shared(address as u32) {
                (region, offset) if let Some(index) = self.launch.array_in(region) => (
                    Place::Within(
                        self.target(Object::Shared(index)),
                        offset - i64::from(self.launch.kernel.shared[index].offset),
                    ),
                    false,
                ),
                _ => (Place::Wild(address % (1 << 32)), false),
            },
            Window::Parameters => {
                let target = MemoryObject::Parameters { bytes: self.launch.parameters.len() as u64 };
                (Place::Within(target, address.wrapping_sub(layout::PARAMETERS) as i64), false)
            }
            Window::Heap => {
                memory.heap_block(address).map_or((Place::Wild(address), false), |(_, block, offset)| {
                    (Place::Within(block.target(), offset), block.freed)
                })
            }
            Window::Local | Window::Other => bounds::global_place(memory, address),
        }
    }

    /// `by` is an actor, a lane and a site.
    #[cold]
    pub fn report_misuse(&mut self, by: (u32, usize, u32), misuse: Misuse) {
        let (cause, by) = (Cause::Misuse(self.launch.work(), by.2), self.thread(by));
        self.machine.log().record(cause, 1, || Defect::Misuse { by, misuse });
    }

    pub fn report_races(&mut self, verdicts: Vec<Verdict>) {
        for Verdict { race, count } in verdicts {
            let access = |Side { event, lane }: Side| Access {
                by: Agent::Thread(self.thread((event.actor, lane, event.site))),
                action: if event.kind.is_atomic() {
                    Action::Atomic
                } else {
                    Action::plain(event.kind.writes())
                },
            };
            let (earlier, later, place) =
                (access(race.earlier), access(race.later), self.place_of(race.address).0);
            let (sites, pattern) = race.key();
            let defect = Defect::Race { earlier, later, place, pattern };
            self.machine.log().record(Cause::Race(self.launch.work(), sites, pattern), count, || defect);
        }
    }
}
