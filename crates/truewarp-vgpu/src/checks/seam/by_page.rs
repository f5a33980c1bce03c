//! Plain accesses to global memory, checked a page at a time on any thread.
//!
//! This handles only an access that nothing comes of. Any other is left, with nothing changed, for [`Checks::on_access`](super::Checks::on_access).

use super::access::mark_use;
use super::{Actors, BlockChecks, LaunchChecks, OrderSnapshot};
use crate::address::PageId;
use crate::checks::access::Access;
use crate::kernel::Transfer;
use crate::memory::{Memory, Page};
use crate::report::Action;
use crate::shadow::history::{AccessContext, AccessEvent, AccessKind, Observer, Tracks};

/// A page with all that the checks know of it, which is out of memory until it is given back.
pub(crate) struct LentPage {
    id: PageId,
    pub page: Box<Page>,
    tracks: Tracks,
}

/// What the checks need to know of an access's block.
#[derive(Clone, Copy)]
pub(crate) struct BlockSummary {
    actors: Actors,
    has_triggered: bool,
    has_copies_pending: bool,
}

impl BlockChecks {
    pub fn summary(&self) -> BlockSummary {
        let common = &self.common;
        BlockSummary {
            actors: common.actors,
            has_triggered: common.has_triggered,
            has_copies_pending: !common.pending_copies.is_empty(),
        }
    }
}

impl OrderSnapshot {
    /// That of an access which was made with this knowledge. `at` is its site and time.
    #[inline(always)]
    pub fn event(
        &self,
        block: BlockSummary,
        at: (u32, u32),
        transfer: Transfer,
        action: Action,
    ) -> AccessEvent {
        AccessContext::new(
            block.actors,
            &self.0,
            &self.1,
            at,
            AccessKind::new(transfer, action == Action::Write),
        )
        .event
    }
}

impl LaunchChecks {
    /// Numbers the events of a step, and returns the first number of each list.
    pub fn number_events<'e>(&mut self, lists: impl Iterator<Item = &'e [AccessEvent]>) -> Vec<u32> {
        self.global.number(lists)
    }

    /// Also returns whether the launch has not touched the page since it last paused.
    pub fn lend_page(&mut self, memory: &mut Memory, id: PageId) -> (LentPage, bool) {
        let (mut page, mut tracks) = (memory.take_page(id), Tracks::default());
        let is_new = self.enrol(id, &mut page);
        self.global.swap_tracks(page.history_index, &mut tracks);
        (LentPage { id, page, tracks }, is_new)
    }

    pub fn return_page(&mut self, memory: &mut Memory, LentPage { id, page, mut tracks }: LentPage) {
        self.global.swap_tracks(page.history_index, &mut tracks);
        memory.put_page(id, page);
    }

    /// Returns whether it has dealt with the access. Call this before memory changes.
    #[inline(always)]
    pub fn on_quiet_access(
        &self,
        lent: &mut LentPage,
        access: &Access<'_>,
        (block, known): (BlockSummary, &OrderSnapshot),
        number: u32,
    ) -> bool {
        let (actors, kind) = (block.actors, access.kind());
        let context = AccessContext::new(actors, &known.0, &known.1, (access.site, access.time), kind);
        let observer = Observer { context, actors, block: &known.0, warp: &known.1 };
        let is_alone = !block.has_copies_pending
            && !kind.is_asynchronous()
            && access.proxy().is_none()
            && !(kind.writes() && (lent.tracks.has_releases || access.span.has_twins()))
            && (!lent.page.uses.is_contested(kind.writes())
                || self.overlap.is_after_all(&lent.page.uses, &observer));
        let is_quiet =
            is_alone && self.global.record_if_quiet(&mut lent.tracks, number, &access.span, &observer);
        if is_quiet {
            mark_use(&mut lent.page, access, block.has_triggered);
        }
        is_quiet
    }
}
