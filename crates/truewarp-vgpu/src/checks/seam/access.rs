//! What the checks do when a warp touches a page.

use super::{BlockChecks, Checks, Common, clusters, enrol};
use crate::address::PAGE_WORDS;
use crate::checks::access::Access;
use crate::checks::race::classify::ConflictingAccess;
use crate::kernel::{Scope, Transfer};
use crate::lanes::{self, vectorised};
use crate::memory::Page;
use crate::memory::stack::Column;
use crate::report::{Action, Misuse};
use crate::shadow::footprint::Strength;
use crate::shadow::history::{AccessContext, AccessEvent, AccessKind, Layout, Observer, Span};

/// What execution must know of an access.
#[derive(Clone, Copy, Default)]
pub(crate) struct AccessOutcome {
    /// Whether it is the launch's first to a page of global memory since it last paused.
    pub is_new_page: bool,
    /// Whether anything can pass through it. Otherwise `on_observe` and `on_publish` may be left out.
    pub synchronises: bool,
    /// The rule that it breaks by reaching another block's shared memory.
    pub misuse: Option<Misuse>,
}

impl BlockChecks {
    /// Takes the place of [`Checks::on_access`] for a plain read of shared memory that nothing can race with yet,
    /// which only goes on a list. Otherwise it returns false, and the read is yet to be shown.
    #[inline(always)]
    pub fn on_quiet_read(
        &mut self,
        warp: u32,
        page: &mut Page,
        span: &Span<'_>,
        transfer: Transfer,
        at: (u32, u32),
    ) -> bool {
        let Common {
            actors, history, order, pending_copies, exited_writes, ordinary_writes, cluster, ..
        } = &mut self.common;
        if !pending_copies.is_empty()
            || !exited_writes.is_empty()
            || ordinary_writes.is_some()
            || cluster.is_some()
        {
            return false;
        }
        history.enrol(&mut page.history_index);
        let context = AccessContext::new(
            *actors,
            order,
            &self.warps[warp as usize].order,
            at,
            AccessKind::new(transfer, false),
        );
        history.defer(page.history_index, span, &context)
    }
}

impl Checks<'_> {
    /// Call this before memory changes. `stored` is what a store is about to write.
    #[inline(always)]
    pub fn on_access(&mut self, access: &Access<'_>, stored: &[Column; 4]) -> AccessOutcome {
        vectorised(
            #[inline(always)]
            || self.examine(access, stored),
        )
    }

    #[inline(always)]
    fn examine(&mut self, access: &Access<'_>, stored: &[Column; 4]) -> AccessOutcome {
        let (mut kind, span, id) = (access.kind(), &access.span, access.page);
        if kind.is_volatile_read()
            && self.global.as_ref().is_some_and(|it| it.1.judge.reads_flag(access.site))
        {
            kind = kind.relaxed();
        }
        let Common {
            actors,
            history,
            order,
            conflicts,
            pending_copies,
            exited_writes,
            observed_writes,
            mbarriers,
            races,
            has_triggered,
            ordinary_writes,
            cluster,
            ..
        } = &mut *self.block;
        let (page, history, is_new) = enrol(&mut self.global, (self.shared, history), id);
        let context = AccessContext::new(*actors, order, &self.warp.order, (access.site, access.time), kind);
        let mut observer = Observer { context, actors: *actors, block: order, warp: &self.warp.order };
        if let Some(swaps) = access.swaps {
            history.note_claims(page.history_index, span, swaps);
        }
        let misuse =
            cluster.as_mut().filter(|_| id.shared).and_then(|it| clusters::visit(it, access, &observer));
        match ordinary_writes {
            Some(writes) if id.shared && !access.is_mbarrier => writes.meet(id, span, &observer, conflicts),
            Some(_) if !id.shared => {
                access
                    .proxy()
                    .inspect(|&it| history.meet_through(it, page.history_index, span, &observer, conflicts));
                if kind.is_asynchronous() && kind.writes() {
                    observer.context.event.stamp = AccessEvent::UNFINISHED;
                }
            }
            _ => {}
        }
        history.access(page.history_index, span, &observer, conflicts);
        if !id.shared {
            mark_use(page, access, *has_triggered);
        } else if !exited_writes.is_empty() {
            exited_writes.meet(id, span, &observer, conflicts);
        }
        if !pending_copies.is_empty() {
            pending_copies.meet(id, span, kind, conflicts);
        }
        if !conflicts.is_empty() {
            ConflictingAccess {
                access,
                observer: &observer,
                page,
                history,
                stored,
                observed_writes,
                mbarriers,
            }
            .classify(conflicts, races);
        }
        if kind.is_strong() && !kind.writes() {
            observed_writes.note(actors.locate(context.event.actor).1, context.event, access);
        }
        let has_releases = *history.has_releases(page.history_index);
        if let Some(due) = access.due {
            let groups = &self.warp.committed[usize::from(due.bulk_group == Some(true))];
            pending_copies.begin(context.event, (due, groups), id, span);
        }
        let mut meets_flags = false;
        if page.uses.is_contested(kind.writes())
            && let Some((memory, launch)) = &mut self.global
        {
            meets_flags = launch.overlap.meet(&memory.page(id.region, id.index).uses, access, &observer);
        }
        let synchronises =
            has_releases || meets_flags || kind.writes() && self.may_release(access.transfer, access.action);
        AccessOutcome { is_new_page: is_new, synchronises, misuse }
    }

    #[inline(always)]
    fn may_release(&self, transfer: Transfer, action: Action) -> bool {
        self.warp.order.may_release(&self.block.order, transfer, action == Action::Write)
    }

    /// A lane's strong read takes what was released at its addresses.
    pub fn on_observe(&mut self, access: &Access<'_>, lane: usize) {
        for address in access.elements(lane) {
            if let (Some((memory, launch)), false) = (&mut self.global, access.page.shared) {
                let uses = &mut memory.page(access.page.region, access.page.index).uses;
                if uses.is_contested(false) && access.may_read_flag() {
                    let vector_clock = launch.overlap.observe(uses, access, address);
                    self.warp.order.observe_outside(lane, access.transfer, address, vector_clock);
                }
            }
            let releases = [
                Some(&self.block.releases),
                self.block.cluster.as_ref().map(|it| &it.releases),
                self.global.as_ref().map(|(_, launch)| &launch.releases),
            ];
            self.warp.order.observe(lane, access.narrowed(), address, releases);
        }
    }

    /// A lane's store replaces what was released at its addresses, and an atomic adds to it.
    pub fn on_publish(&mut self, access: &Access<'_>, lane: usize) {
        let may_release = self.may_release(access.transfer, access.action);
        for address in access.elements(lane) {
            let mut releases = [
                Some(&mut self.block.releases),
                self.block.cluster.as_mut().map(|it| &mut it.releases),
                self.global.as_mut().map(|(_, launch)| &mut launch.releases),
            ];
            if access.action == Action::Write {
                releases
                    .iter_mut()
                    .flatten()
                    .filter(|it| !it.is_empty())
                    .for_each(|it| _ = it.remove(&address));
            }
            if may_release {
                self.warp.order.publish(&mut self.block.order, lane, access.narrowed(), address, releases);
            }
        }
        self.block.reaches_system |= access.transfer.release && access.transfer.scope == Some(Scope::System);
        let (page, history, _) = enrol(&mut self.global, (self.shared, &mut self.block.history), access.page);
        *history.has_releases(page.history_index) |= may_release;
    }
}

/// Notes an access for the check of races between streams.
#[inline(always)]
pub(super) fn mark_use(page: &mut Page, access: &Access<'_>, has_triggered: bool) {
    let (span, writes, footprint) = (&access.span, access.action != Action::Read, &mut page.uses.current);
    footprint.sites[usize::from(writes)] = access.site;
    footprint.reads_late |= has_triggered && !writes;
    let (words, marks) = (span.bytes.div_ceil(4) as usize, footprint.layer(Strength::of(access.transfer)));
    page.shadow.note_store(if writes { span.bytes.into() } else { 0 });
    if span.layout == Layout::Run && span.bytes >= 4 {
        let first = span.offsets[0] as usize / 4;
        return marks.mark_words(first..first + 32 * words, writes);
    }
    let chosen = if span.layout == Layout::Same { 1 << lanes::first(span.lanes) } else { span.lanes };
    if span.bytes == 4 {
        return lanes::each(chosen)
            .for_each(|lane| marks.mark(span.offsets[lane] as usize / 4 % PAGE_WORDS, 15, writes));
    }
    for lane in lanes::each(chosen) {
        let (words, bytes) = span.words(lane);
        words.for_each(|word| marks.mark(word % PAGE_WORDS, bytes, writes));
    }
}
