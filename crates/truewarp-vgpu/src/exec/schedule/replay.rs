//! Empties the journals of a step into the machine.
//!
//! Accesses to different pages cannot affect one another, so each page's are checked and made on any thread, in the
//! order of the journals. From a page's first access that anything comes of, such as a race, the rest are left to the
//! launch's own thread. The outcome is as if that had replayed them all.

use rustc_hash::FxHashMap;

use super::block::Block;
use super::workers::WorkerPool;
use crate::checks::seam::{BlockSummary, LaunchChecks, LentPage};
use crate::exec::memory::access;
use crate::exec::memory::pages::write_page;
use crate::exec::state::journal::{Entry, Journal, NO_MORE};
use crate::exec::state::{Run, WarpContext};
use crate::lanes::vectorised;
use crate::memory::headroom::PAGE_COST;
use crate::report::Action;

/// A thread takes this many pages at a time.
const BATCH: usize = 4;

/// Where a page's groups begin in one journal, in the list of that page.
#[derive(Clone, Copy)]
struct Link {
    journal: u32,
    group: u32,
    next: u32,
}

struct PageWork {
    lent: LentPage,
    /// Its first group that has not been dealt with.
    cursor: Option<Link>,
    has_changed: bool,
}

/// The journals of a step, with the number of each one's first event.
struct StepJournals<'s> {
    journals: &'s [(&'s Journal, BlockSummary)],
    first_events: Vec<u32>,
    links: Vec<Link>,
}

impl StepJournals<'_> {
    #[inline(always)]
    fn after(&self, link: &Link) -> Option<Link> {
        match self.journals[link.journal as usize].0.next[link.group as usize] {
            NO_MORE => self.links.get(link.next as usize).copied(),
            group => Some(Link { group, ..*link }),
        }
    }

    #[inline(always)]
    fn replay_page(&self, work: &mut PageWork, checks: &LaunchChecks) {
        while let Some(link) = work.cursor {
            let (journal, summary) = self.journals[link.journal as usize];
            let (entry, group) = journal.groups[link.group as usize];
            let Entry { request, knowledge, columns, .. } = &journal.entries[entry];
            let access = request.access(group, journal.events[entry].site);
            let event = self.first_events[link.journal as usize] + entry as u32;
            if !checks.on_quiet_access(&mut work.lent, &access, (summary, knowledge), event) {
                return;
            }
            if request.action == Action::Write {
                work.has_changed |=
                    write_page(&mut work.lent.page, &access.span, &journal.columns[columns.clone()]);
            }
            work.cursor = self.after(&link);
        }
    }
}

/// Returns, for each journal, the indices of the groups that are left.
pub(super) fn replay_by_page(
    run: &mut Run<'_>,
    journals: &[(&Journal, BlockSummary)],
    workers: &WorkerPool,
) -> Vec<Vec<usize>> {
    let (memory, checks) = run.machine.global().expect("nothing runs ahead");
    let first_events = checks.number_events(journals.iter().map(|it| &it.0.events[..]));
    let mut step = StepJournals { journals, first_events, links: Vec::new() };
    let (mut works, mut heads, mut new_pages) = (Vec::new(), FxHashMap::default(), 0);
    // Backwards, since each link goes at the head of its list.
    for (number, (journal, _)) in journals.iter().enumerate().rev() {
        for (&page, &group) in &journal.firsts {
            let next = heads.insert(page, step.links.len() as u32).unwrap_or(NO_MORE);
            step.links.push(Link { journal: number as u32, group, next });
        }
    }
    for (page, head) in heads {
        let (lent, is_new) = checks.lend_page(memory, page);
        works.push(PageWork { lent, cursor: Some(step.links[head as usize]), has_changed: false });
        new_pages += usize::from(is_new);
    }

    let shared = &*checks;
    workers.for_each(&mut Vec::from_iter(works.chunks_mut(BATCH)), |batch| {
        vectorised(
            #[inline(always)]
            || {
                for work in batch.iter_mut() {
                    step.replay_page(work, shared);
                }
            },
        )
    });

    let mut left = vec![Vec::new(); journals.len()];
    for PageWork { lent, cursor, has_changed } in works {
        checks.return_page(memory, lent);
        run.progress_count.advance_if(has_changed);
        let rest = std::iter::successors(cursor, |link| step.after(link));
        rest.for_each(|link| left[link.journal as usize].push(link.group as usize));
    }
    left.iter_mut().for_each(|groups| groups.sort_unstable());
    run.tracked += journals.iter().map(|it| it.0.accesses() as u64).sum::<u64>();
    run.spend(PAGE_COST * new_pages);
    left
}

/// Replays these groups, by the same code that other accesses go through.
pub(super) fn replay(
    run: &mut Run<'_>,
    journal: &mut Journal,
    groups: impl IntoIterator<Item = usize>,
    block: &mut Block,
) {
    let mut groups = groups.into_iter().map(|index| journal.groups[index]).peekable();
    while let Some(&(entry, _)) = groups.peek() {
        let Entry { request, warp, trace, knowledge, columns } = &mut journal.entries[entry];
        let warp = &mut block.warps[*warp as usize];
        let cx = &mut WarpContext { run, block: &mut block.state, warp, frame: 0, trace: *trace };
        cx.block.checks.swap_knowledge(cx.warp.index, knowledge);
        cx.run.staging[..columns.len()].copy_from_slice(&journal.columns[columns.clone()]);
        while let Some((_, group)) = groups.next_if(|it| it.0 == entry) {
            match request.action {
                Action::Write => access::replay_store(cx, request, group),
                _ => _ = access::track(cx, request, group),
            }
        }
        cx.block.checks.swap_knowledge(cx.warp.index, knowledge);
    }
}
