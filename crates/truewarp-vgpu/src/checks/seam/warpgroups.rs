//! What the checks do at each step of a `wgmma`.

use super::Checks;
use crate::checks::copies::Completion;
use crate::checks::warpgroups::{WARPS, WarpgroupState};
use crate::kernel::RegisterUse;
use crate::lanes::ALL;
use crate::report::Hazard;

/// Whether the other warps of a warpgroup have come to a product.
#[derive(PartialEq)]
pub(crate) enum GroupArrival {
    Full,
    Awaited,
    /// Some have exited, or the block does not have them.
    Short,
}

impl Checks<'_> {
    /// The warp's group, and its place there.
    fn warpgroup(&mut self) -> (&mut WarpgroupState, usize) {
        let (actors, groups) = (self.block.actors, &mut self.block.warpgroups);
        if groups.is_empty() {
            groups.resize_with((actors.per_block as usize).div_ceil(WARPS), WarpgroupState::default);
            let members = groups.iter_mut().flat_map(|group| &mut group.members);
            members.skip(actors.per_block as usize).for_each(|absent| absent.has_exited = true);
        }
        let warp = (self.warp.order.actor - self.block.order.first_actor) as usize;
        (&mut groups[warp / WARPS], warp % WARPS)
    }

    pub fn on_warp_exit(&mut self) {
        let (group, member) = self.warpgroup();
        group.members[member].has_exited = true;
    }

    pub fn on_product_fence(&mut self) {
        let (group, member) = self.warpgroup();
        group.members[member].fence();
    }

    /// Returns the rule that is broken, and the site of the other operation.
    pub fn on_register_use(
        &mut self,
        register_use: &RegisterUse,
        site: u32,
    ) -> Option<(Hazard, Option<u32>)> {
        let (group, member) = self.warpgroup();
        group.members[member].track(register_use, site)
    }

    /// Returns whether another warp of the group is at a different product.
    pub fn on_product_arrival(&mut self, site: u32) -> bool {
        let (group, member) = self.warpgroup();
        group.arrive(member, site)
    }

    pub fn group_arrival(&mut self) -> GroupArrival {
        let (group, member) = self.warpgroup();
        match group.stragglers(member).map(|it| it.has_exited).min() {
            None => GroupArrival::Full,
            Some(false) => GroupArrival::Awaited,
            Some(true) => GroupArrival::Short,
        }
    }

    /// What will complete the product that the warp now issues.
    pub fn product_due(&mut self) -> Completion {
        let (group, member) = self.warpgroup();
        Completion { product_group: Some(group.members[member].committed + 1), ..Completion::default() }
    }

    pub fn on_product_commit(&mut self) {
        let done = self.warp.order.release_warp(&mut self.block.order);
        let (group, member) = self.warpgroup();
        group.commit(member, &done);
    }

    /// Waits for all but the latest `spared` groups. Returns false if other warps have yet to commit them.
    pub fn on_product_wait(&mut self, spared: u16) -> bool {
        let (actor, (group, member)) = (self.warp.order.actor, self.warpgroup());
        let wanted = group.members[member].committed.saturating_sub(spared.into());
        if group.members.iter().any(|it| it.committed < wanted && !it.has_exited) {
            return false;
        }
        group.members[member].complete(wanted);
        if wanted > group.landed {
            group.landed = wanted;
            group.finish(wanted);
            let warps = actor - member as u32..actor - member as u32 + WARPS as u32;
            let landed = self.land(|batch| {
                let is_due = batch.due.product_group.is_some_and(|it| it <= wanted);
                if is_due && warps.contains(&batch.event.actor) { ALL } else { 0 }
            });
            self.warpgroup().0.complete.join(&landed);
        }
        let complete = self.warpgroup().0.complete.clone();
        self.warp.order.acquire_warp(&complete);
        true
    }
}
