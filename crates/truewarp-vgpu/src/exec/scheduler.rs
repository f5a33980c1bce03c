//! Decides which blocks are resident and whose turn it is, from the seed alone.
//!
//! Blocks start in ascending order. Those that can observe one another run together at different
//! paces, so that protocols such as look-back meet unfinished neighbours. Others run one at a time,
//! which is kinder to the cache and hides no race, since races are judged by ordering and not by luck.

use super::block::Block;
use super::paths::State;
use super::{Run, Turn};
use crate::checks::progress::{self, Epoch};
use crate::lanes;
use crate::report::{Cause, Fault, Wait};

/// More blocks than this become resident only when these are all waiting.
const USUAL_RESIDENTS: usize = 32;
const MAX_WAITS_SHOWN: usize = 8;

struct Resident {
    block: Block,
    /// It runs in one round out of this many, on average.
    slowness: u8,
    /// How often it had spun, and in which epoch, after its last round.
    spins: (Epoch, u32),
}

impl Run<'_> {
    pub(super) fn schedule(&mut self) {
        let job = self.job;
        let shared_bytes = job.kernel.static_shared_bytes() as u32 + job.shape.dynamic_shared_bytes;
        let capacity = self.machine.config.resident_blocks(job.threads(), shared_bytes);
        let usual = capacity.min(USUAL_RESIDENTS);
        let mut wanted = if job.cooperative {
            capacity
        } else if job.kernel.blocks_communicate {
            self.machine.random.usize(usual.div_ceil(2)..=usual)
        } else {
            1
        };
        let mut unstarted = 0..self.actors.count / self.actors.per_block;
        let (mut residents, mut last_change) = (Vec::new(), (self.epoch, 0));
        while !self.halted {
            for index in unstarted.by_ref().take(wanted - residents.len()) {
                let slowness = if wanted == 1 { 1 } else { 1 << self.machine.random.u8(..4) };
                residents.push(Resident {
                    block: Block::start(self, index),
                    slowness,
                    spins: (self.epoch, 0),
                });
            }
            if residents.is_empty() {
                break;
            }
            self.machine.random.shuffle(&mut residents);
            for resident in &mut residents {
                if !self.halted && self.machine.random.u8(..resident.slowness) == 0 {
                    self.run_round(resident, unstarted.len());
                }
            }
            residents.extract_if(.., |it| it.block.has_ended()).for_each(|it| it.block.retire(self));

            if last_change.0 != self.epoch {
                last_change = (self.epoch, self.instructions);
            }
            let spins = |it: &Resident| if it.spins.0 == self.epoch { it.spins.1 } else { 0 };
            let fewest_spins = residents.iter().map(spins).min().unwrap_or(0);
            if fewest_spins > 1 && wanted < capacity && !unstarted.is_empty() {
                wanted = capacity.min(2 * wanted);
            } else if progress::is_hopeless(fewest_spins, self.instructions - last_change.1) {
                self.deadlock(residents.iter().map(|it| &it.block), unstarted.len());
            }
        }
        residents.into_iter().for_each(|it| it.block.retire(self));
    }

    /// Gives each warp of a block one turn.
    fn run_round(&mut self, resident: &mut Resident, unstarted: usize) {
        let block = &mut resident.block;
        let first = self.machine.random.usize(..block.warps.len());
        let (before, after) = block.warps.split_at_mut(first);
        for warp in after.iter_mut().chain(before).filter(|warp| warp.can_run()) {
            let quantum = 256 << self.machine.random.u8(..5);
            Turn { run: self, block: &mut block.state, warp }.take(quantum);
            if self.halted {
                return;
            }
        }
        // Warps at a barrier may be in a loop with one that polls for them all.
        let spins = || block.warps.iter().map(|warp| (warp.can_run(), warp.polls.spins(self.epoch)));
        let running = spins().filter_map(|(can_run, spins)| can_run.then_some(spins)).min();
        resident.spins = (self.epoch, running.or_else(|| spins().map(|(_, spins)| spins).max()).unwrap_or(0));
        if running.is_none() && !block.pass_barrier(self) {
            self.deadlock([&*block].into_iter(), unstarted);
        }
    }

    fn deadlock<'b>(&mut self, blocks: impl Iterator<Item = &'b Block>, unstarted: usize) {
        let job = self.job;
        let mut waits = Vec::new();
        for block in blocks {
            for (warp, path) in block.paths() {
                let (wait, pc) = match path.state {
                    State::AtBarrier => (Wait::Barrier, path.pc),
                    State::AtCollective => (Wait::Collective, path.pc),
                    State::Ready | State::Yielded => (Wait::Memory, warp.polls.latest().unwrap_or(path.pc)),
                };
                waits.push(((pc, block.state.coordinates, warp.index, lanes::first(path.lanes)), wait));
            }
        }
        // One thread for each place.
        waits.sort_by_key(|(thread, _)| *thread);
        waits.dedup_by_key(|((pc, ..), _)| job.place(*pc));
        let cause = Cause::Halt(job.work(), waits.first().map_or(0, |((pc, ..), _)| job.place(*pc)));
        let shown = waits.into_iter().take(MAX_WAITS_SHOWN);
        let waits =
            shown.map(|((pc, block, warp, lane), wait)| (job.thread(block, warp, lane, pc), wait)).collect();
        self.machine.log.record(cause, 1, || Fault::Deadlock { waits, unstarted_blocks: unstarted as u64 });
        self.halted = true;
    }
}
