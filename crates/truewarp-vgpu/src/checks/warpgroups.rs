//! The rules of `wgmma`: four warps issue each product together, and its registers are its own until a wait.
//!
//! A product is computed when it is issued. Its reads of shared memory stay in flight like a copy's (see `copies`).
//! It is one operation of the whole warpgroup, so a warp that has waited for it is ordered after all four warps'
//! reads, and after what they did before they committed it. CUTLASS relies on that.
//!
//! # What it can miss
//!
//! Compilers move arithmetic past a `wgmma.fence` that does not name its registers, and the assembler mends that.
//! So a fence counts for all that follows it up to the next wait. A move of a register is not a use of it.

use std::collections::VecDeque;

use crate::kernel::RegisterUse;
use crate::report::Hazard;
use crate::shadow::vector_clock::VectorClock;

pub(crate) const WARPS: usize = 4;
/// Past this many groups that nobody has waited for, the oldest counts as complete for the order of other accesses.
const MAX_GROUPS: usize = 256;

/// What has last been done to a register.
#[derive(Clone, Copy, Default)]
struct Register {
    /// The group of the last product that used it, counting from 1, and that product's site.
    group: u32,
    product: u32,
    is_sum: bool,
    /// If anything else has used it since: how many fences the warp had run, and the site.
    touched: Option<(u32, u32)>,
}

/// One warp's part.
#[derive(Default)]
pub(crate) struct Member {
    /// How many products it has come to, and the site of the last.
    arrivals: u32,
    site: u32,
    pub committed: u32,
    /// How many groups it has waited for.
    pub completed: u32,
    fences: u32,
    has_waited_since_fence: bool,
    pub has_exited: bool,
    registers: Vec<Register>,
}

impl Member {
    pub fn fence(&mut self) {
        (self.fences, self.has_waited_since_fence) = (self.fences.saturating_add(1), false);
    }

    pub fn complete(&mut self, groups: u32) {
        self.has_waited_since_fence |= groups > self.completed;
        self.completed = self.completed.max(groups);
    }

    fn register(&mut self, number: u32) -> &mut Register {
        if self.registers.len() <= number as usize {
            self.registers.resize(number as usize + 1, Register::default());
        }
        &mut self.registers[number as usize]
    }

    /// Returns the rule that the operation at `site` breaks, with the site of the earlier one, if there is one.
    pub fn track(&mut self, register_use: &RegisterUse, site: u32) -> Option<(Hazard, Option<u32>)> {
        let (completed, touched, mut found) = (self.completed, Some((self.fences, site)), None);
        match *register_use {
            RegisterUse::Move { to, from: None } => {
                *self.register(to) = Register { touched, ..Register::default() }
            }
            RegisterUse::Move { to, from: Some(from) } => {
                let source = *self.register(from);
                *self.register(to) =
                    Register { group: if source.is_sum { source.group } else { 0 }, ..source };
            }
            RegisterUse::Other { ref reads, ref writes } => {
                for (numbers, hazard) in [(reads, Hazard::Read), (writes, Hazard::Write)] {
                    for &number in numbers {
                        let register = self.register(number);
                        if register.is_sum || hazard == Hazard::Write {
                            found = found
                                .or((register.group > completed).then_some((hazard, Some(register.product))));
                            register.touched = touched;
                        }
                    }
                }
            }
            RegisterUse::Product { ref sums, ref factors } => {
                let (group, fences, is_stale) =
                    (self.committed + 1, self.fences, self.has_waited_since_fence);
                for (numbers, is_sum) in [(factors, false), (sums, true)] {
                    for &number in numbers {
                        let new = Register { group, product: site, is_sum, touched: None };
                        let old = std::mem::replace(self.register(number), new);
                        let is_unfinished = !is_sum && old.is_sum && old.group > completed;
                        let unfenced = old.touched.filter(|it| is_stale && it.0 == fences);
                        found = found
                            .or(is_unfinished.then_some((Hazard::Read, Some(old.product))))
                            .or(unfenced.map(|it| (Hazard::Unfenced, Some(it.1))));
                    }
                }
                found = found.or((fences == 0).then_some((Hazard::Unfenced, None)));
            }
        }
        found
    }
}

#[derive(Default)]
pub(crate) struct WarpgroupState {
    pub members: [Member; WARPS],
    /// How many groups any warp has waited for.
    pub landed: u32,
    /// What the warps had done when they committed each later group, and all those before.
    unfinished: VecDeque<VectorClock>,
    first_unfinished: u32,
    pub complete: VectorClock,
}

impl WarpgroupState {
    /// Returns whether a warp that is already there stands at another product.
    pub fn arrive(&mut self, member: usize, site: u32) -> bool {
        let arrivals = self.members[member].arrivals + 1;
        (self.members[member].arrivals, self.members[member].site) = (arrivals, site);
        self.members.iter().any(|it| it.arrivals == arrivals && it.site != site)
    }

    /// The warps that have yet to come to this one's product.
    pub fn stragglers(&self, member: usize) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |it| it.arrivals < self.members[member].arrivals)
    }

    pub fn commit(&mut self, member: usize, done: &VectorClock) {
        self.members[member].committed += 1;
        let Some(index) = (self.members[member].committed - 1).checked_sub(self.first_unfinished) else {
            return self.complete.join(done);
        };
        self.unfinished.resize(self.unfinished.len().max(index as usize + 1), VectorClock::default());
        self.unfinished[index as usize].join(done);
        if self.unfinished.len() > MAX_GROUPS {
            self.finish(self.first_unfinished + 1);
        }
    }

    /// Takes in what was committed with the first so many groups.
    pub fn finish(&mut self, groups: u32) {
        while let Some(vector_clock) = self.unfinished.pop_front_if(|_| self.first_unfinished < groups) {
            self.complete.join(&vector_clock);
            self.first_unfinished += 1;
        }
    }
}
