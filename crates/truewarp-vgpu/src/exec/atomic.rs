//! Atomic updates, and the synchronisation that all strong accesses carry.

use super::Turn;
use super::access::{Group, Request, page_of};
use super::interpreter::Next;
use super::paths::State;
use super::registers::Taint;
use crate::alu::{Alu, Value};
use crate::checks::definedness::Origin;
use crate::checks::propagation::{self, Tracked};
use crate::kernel::{Op, Transfer, Update};
use crate::lanes::{self, Lanes, Plane};
use crate::report::Action;

impl Turn<'_, '_> {
    #[inline(always)]
    pub(super) fn atomic(
        &mut self,
        op: &Op,
        pc: u32,
        transfer: Transfer,
        update: Update,
        active: Lanes,
    ) -> Next {
        let mut request = self.request(op, pc, transfer, Action::Atomic, active);
        let (returns, before) = (request.returns(), self.run.epoch);
        let mut found = [[0; 32]; 2];
        while let Some(group) = self.next_group(&mut request) {
            self.update_group(&request, group, update, &mut found);
        }
        let leader = lanes::first(active);
        self.warp.polls.note(request.address(leader) as u32 ^ self.warp.registers.read(op.inputs[2])[leader]);
        self.warp.registers.write(op.outputs[0], &found[0], active);
        self.warp.registers.write(op.outputs[1], &found[1], active);
        self.apply_taints(op);
        // An exchange that changes nothing is how a lock is waited for.
        if returns && self.run.epoch == before && self.warp.polls.poll(pc, before) {
            return Next::Pause(State::Yielded);
        }
        self.after_write(transfer)
    }

    #[inline(never)]
    fn update_group(&mut self, request: &Request<'_>, group: Group, update: Update, found: &mut [Plane; 2]) {
        let words = usize::from(request.transfer.bytes / 4);
        if words == 2 {
            self.track::<2, true>(request, group, false)
        } else {
            self.track::<1, true>(request, group, false)
        }
        let page = page_of(&mut self.run.machine.memory, self.block, group);
        let synchronises = self.warp.order.may_release(request.transfer)
            || page.tracks.as_ref().is_some_and(|it| it.has_releases);
        let (inputs, registers) = (&request.op.inputs, &self.warp.registers);
        let operand = [registers.read(inputs[2]), registers.read(inputs[3])];
        let (undefined, mut slow) = (registers.undefined_in(&inputs[2..6]), group.lanes);
        if let (Update::Combine(alu), false, 1) = (update, synchronises, words) {
            // Counting is by far the commonest use, and needs no shadows.
            for lane in lanes::each(group.lanes) {
                let word = request.offsets[lane] as usize / 4;
                if lanes::contains(undefined, lane) || !page.shadow.is_defined(word, 15) {
                    break;
                }
                let (old, value) = (u32::from_le_bytes(page.words[word]), operand[0][lane]);
                let new = match alu {
                    Alu::Add32 => old.wrapping_add(value),
                    _ => alu.evaluate([old.into(), value.into(), 0, 0]) as u32,
                };
                (found[0][lane], page.words[word]) = (old, new.to_le_bytes());
                self.run.epoch.advance_if(old != new);
                slow &= !(1 << lane);
            }
        }
        for lane in lanes::each(slow) {
            let old = self.update_lane(request, group, update, lane);
            [found[0][lane], found[1][lane]] = old.value.split();
            if old.undefined != 0 {
                let taints = old.shadows().into_iter().enumerate();
                self.run.taints.extend(taints.map(|(output, shadow)| Taint { output, lane, shadow }));
            }
            if synchronises {
                if request.returns() {
                    self.observe(request, group, lane);
                }
                self.publish(request, group, lane);
            }
        }
    }

    /// Returns what the lane found in memory.
    fn update_lane(&mut self, request: &Request<'_>, group: Group, update: Update, lane: usize) -> Tracked {
        let (first, words) = (request.offsets[lane] as usize / 4, usize::from(request.transfer.bytes / 4));
        let page = page_of(&mut self.run.machine.memory, self.block, group);
        let (mut values, mut shadows) = ([0; 2], [Default::default(); 2]);
        for index in 0..words {
            values[index] = u32::from_le_bytes(page.words[first + index]);
            shadows[index] = page.shadow.get(first + index, 15);
        }
        let mut old = Tracked::join(values, shadows);
        if old.undefined != 0 && old.origin == Origin::MEMORY {
            old.origin = self.unwritten_origin(request.pc, group);
        }
        let operand = |index| self.warp.registers.operand(&request.op.inputs, index, lane);
        let new = updated(update, old, operand(1), operand(2));
        let page = page_of(&mut self.run.machine.memory, self.block, group);
        for index in 0..words {
            self.run.epoch.advance_if(values[index] != new[index].value as u32);
            page.words[first + index] = (new[index].value as u32).to_le_bytes();
            page.shadow.set(first + index, 15, new[index].shadows()[0]);
        }
        old
    }

    /// A strong read takes what was released at its address.
    pub(super) fn observe(&mut self, request: &Request<'_>, group: Group, lane: usize) {
        let releases = if group.shared { &self.block.releases } else { &self.run.releases };
        if releases.is_empty() {
            return;
        }
        for release in elements(request, lane).filter_map(|address| releases.get(&address)) {
            self.warp.order.observe(&self.block.order, lane, request.transfer, release);
        }
    }

    /// A store replaces what was released at its address; an atomic adds to it.
    pub(super) fn publish(&mut self, request: &Request<'_>, group: Group, lane: usize) {
        let releases = if group.shared { &mut self.block.releases } else { &mut self.run.releases };
        let transfer = request.transfer;
        let may_release = transfer.scope.is_some() && self.warp.order.may_release(transfer);
        for address in elements(request, lane) {
            if request.action == Action::Write && !releases.is_empty() {
                releases.remove(&address);
            }
            if may_release {
                self.warp.order.publish(
                    &mut self.block.order,
                    lane,
                    transfer,
                    releases.entry(address).or_default(),
                );
            }
        }
        if may_release
            && let Some(tracks) = &mut page_of(&mut self.run.machine.memory, self.block, group).tracks
        {
            tracks.has_releases = true;
        }
    }
}

/// The address of each element of a lane's vector.
fn elements(request: &Request<'_>, lane: usize) -> impl Iterator<Item = u64> {
    let start = request.address(lane);
    (start..start + u64::from(request.transfer.bytes)).step_by(request.transfer.element_bytes.into())
}

/// The low and high words that an update leaves in memory.
fn updated(update: Update, old: Tracked, a: Tracked, b: Tracked) -> [Tracked; 2] {
    let none = Tracked::default();
    let wordwise = |alu, x: Tracked, y: Tracked, z| {
        [0, 1].map(|it| propagation::evaluate(alu, [x.half(it), y.half(it), z, none]))
    };
    let whole = match update {
        Update::Combine(alu @ (Alu::And | Alu::Or | Alu::Xor)) => return wordwise(alu, old, a, none),
        Update::Combine(alu) => propagation::evaluate(alu, [old, a, none, none]),
        Update::Exchange => a,
        Update::CompareAndSwap => {
            return wordwise(Alu::Select, b, old, propagation::evaluate(Alu::Eq64, [old, a, none, none]));
        }
    };
    [whole.half(0), whole.half(1)]
}
