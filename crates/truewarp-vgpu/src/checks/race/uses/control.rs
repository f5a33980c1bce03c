//! What the control-flow graph says: which operations a branch decides, and whether a slot is live.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Code, FIRST_CONSTANT, Kernel, NONE, Op, Service, Slot, Warpgroup};

/// Stands for the end of the function.
const END: u32 = u32::MAX;

/// The operations that are control dependent on a branch: those between it and its immediate post-dominator.
#[derive(Default)]
pub(super) struct ControlRegion {
    /// Where the two sides meet, unless that is at the function's end.
    pub join: Option<u32>,
    /// These two include what it calls.
    pub has_atomic: bool,
    has_strong_read: bool,
    has_loop: bool,
    /// Whether it does anything but compute and load.
    has_effect: bool,
    pub written: Vec<Slot>,
}

/// A path that traps leads nowhere, so that an assertion does not make all that follows it dependent.
fn successors(op: &Op, pc: u32) -> impl Iterator<Item = u32> + use<> {
    let taken = match op.code {
        Code::Branch(target) => Some(target),
        Code::Exit | Code::Return => Some(END),
        Code::Trap | Code::Service(Service::FailAssertion) => None,
        _ => Some(pc + 1),
    };
    taken.into_iter().chain((op.guard != NONE && taken != Some(pc + 1)).then_some(pc + 1))
}

/// The operations after `start` on a shortest way to the function's end, and then [`END`].
fn way_out(ops: &[Op], start: u32) -> Vec<u32> {
    let (mut came_from, mut queue) = (FxHashMap::default(), std::collections::VecDeque::from([start]));
    while let Some(pc) = queue.pop_front().filter(|&pc| pc != END) {
        for next in successors(&ops[pc as usize], pc).filter(|&next| next != start) {
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                pc
            });
        }
    }
    let backwards = std::iter::successors(Some(END), |pc| came_from.get(pc).copied());
    let mut way: Vec<_> = backwards.filter(|&pc| pc != start).collect();
    way.reverse();
    way
}

impl ControlRegion {
    /// Every post-dominator lies on any one way out. The first is that which no detour passes by.
    pub fn of(kernel: &Kernel, branch: u32) -> Self {
        let way = way_out(&kernel.ops, branch);
        let positions: FxHashMap<u32, usize> = way.iter().copied().zip(0..).collect();
        let (mut region, mut seen, mut called) =
            (Self::default(), FxHashSet::from_iter([branch]), Vec::new());
        let (mut pending, mut farthest) = (vec![branch], 0);
        for (position, &candidate) in way.iter().enumerate() {
            while let Some(pc) = pending.pop() {
                let op = &kernel.ops[pc as usize];
                region.include(op, pc, &mut called);
                for next in successors(op, pc) {
                    match positions.get(&next) {
                        Some(&reached) => farthest = farthest.max(reached),
                        None => pending.extend(seen.insert(next).then_some(next)),
                    }
                }
            }
            if farthest <= position || candidate == END {
                region.join = Some(candidate).filter(|&it| it != END);
                break;
            }
            pending.push(candidate);
        }
        region.include_callees(kernel, called);
        region.written.sort_unstable();
        region.written.dedup();
        region
    }

    fn include(&mut self, op: &Op, pc: u32, called: &mut Vec<u32>) {
        self.note_memory(op, called);
        self.written.extend(op.outputs.iter().filter(|&&slot| slot < FIRST_CONSTANT));
        match op.code {
            Code::Branch(target) => self.has_loop |= target <= pc,
            Code::Alu(_) | Code::Special(_) | Code::Parameter(_) | Code::InSpace(..) | Code::Load(_) => {}
            Code::Return | Code::Exit | Code::Warpgroup(Warpgroup::Track(_)) | Code::Probe(..) => {}
            _ => self.has_effect = true,
        }
    }

    fn note_memory(&mut self, op: &Op, called: &mut Vec<u32>) {
        match op.code {
            Code::Atomic(..) => (self.has_atomic, self.has_strong_read) = (true, true),
            Code::Load(transfer) => self.has_strong_read |= transfer.scope.is_some(),
            Code::Call(routine) => called.push(routine),
            _ => {}
        }
    }

    fn include_callees(&mut self, kernel: &Kernel, mut called: Vec<u32>) {
        let mut seen = FxHashSet::default();
        while let Some(routine) = called.pop() {
            if seen.insert(routine) {
                kernel.ops_of(routine).iter().for_each(|op| self.note_memory(op, &mut called));
            }
        }
    }

    /// Whether the branch only chooses the values of some registers, as a select does.
    pub fn is_select(&self) -> bool {
        !self.has_effect && !self.has_loop
    }

    /// Whether the branch decides to poll again.
    pub fn polls(&self) -> bool {
        self.has_loop && self.has_strong_read
    }
}

/// Whether the function may read a slot after `pc`, before it has written it again.
pub(super) fn is_live(kernel: &Kernel, pc: u32, slot: Slot) -> bool {
    let routine = kernel.routine_at(pc);
    let (mut pending, mut seen) =
        (Vec::from_iter(successors(&kernel.ops[pc as usize], pc)), FxHashSet::default());
    while let Some(pc) = pending.pop() {
        let Some(op) = kernel.ops.get(pc as usize).filter(|_| seen.insert(pc)) else { continue };
        let is_passed = match op.code {
            Code::Call(_) | Code::CallThrough(_) => slot >= routine.slots,
            Code::Return => slot < routine.signature.results,
            _ => false,
        };
        if is_passed || op.guard == slot || op.inputs.contains(&slot) {
            return true;
        }
        if op.guard != NONE || !op.outputs.contains(&slot) {
            pending.extend(successors(op, pc));
        }
    }
    false
}
