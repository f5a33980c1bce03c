//! Races between a launch's threads and other work, and the flags that pass between them.
//!
//! A thread's vector clock holds three sorts of entry: other threads of its launch, threads of other launches, and whole
//! pieces of work. So one happens-before order covers them all. Only a page that unordered work has touched comes here.

use std::ops::Range;

use super::access::Access;
use crate::address::PageId;
use crate::kernel::Flavour;
use crate::lanes;
use crate::report::Action;
use crate::shadow::clock::Clock;
use crate::shadow::footprint::{READS, Strength};
use crate::shadow::history::{AccessEvent, Observer};
use crate::shadow::streams::{Accessor, Mode, PageUses, Segment, SegmentAccess, StreamConflict, Use};
use crate::shadow::vector_clock::VectorClock;

/// Where a launch stands among other work.
#[derive(Clone)]
pub(crate) struct LaunchOrder {
    pub segment: Segment,
    /// What all its threads come after.
    pub start: Clock,
    /// With what `griddepcontrol.wait` adds to that.
    pub full: Clock,
    /// What the thread that launched it knew, if a kernel did.
    pub inherited: VectorClock,
    /// What its threads have been told through flags. Later work in its stream comes after that too.
    pub learned: Clock,
    /// Whether a block has waited for the kernel before, and only then let the next one start.
    pub waits_first: bool,
    pub reaches_system: bool,
}

pub(crate) struct Overlap {
    pub launch_order: LaunchOrder,
    /// The races since they were last taken, each pair of sites once.
    pub stream_conflicts: Vec<(PageId, StreamConflict)>,
}

fn bytes_of(access: &Access<'_>, lane: usize) -> Range<usize> {
    let start = access.span.offsets[lane] as usize;
    start..start + access.span.bytes as usize
}

impl LaunchOrder {
    pub fn is_concurrent(&self, other: &Segment) -> bool {
        let number = |segment: &Segment| {
            if let Accessor::Launch { number, .. } = segment.accessor { Some(number) } else { None }
        };
        !self.start.covers(other.moment) && number(other) != number(&self.segment)
    }

    fn mode(&self, access: &Access<'_>, writes: bool) -> Mode {
        Mode { accessor: self.segment.accessor, strength: Strength::of(access.transfer), writes }
    }
}

impl Overlap {
    /// Whether a whole warp comes after every concurrent use of a page.
    pub fn is_after_all(&self, uses: &PageUses, by: &Observer<'_>) -> bool {
        let concurrent_uses = uses.earlier.iter().filter(|old| self.launch_order.is_concurrent(&old.by));
        concurrent_uses
            .map(|old| old.by.moment.entry())
            .all(|(key, stamp)| by.warp.all_know(by.block, key, stamp))
    }

    /// Notes a race with each concurrent use of the page. Returns whether the access may read a flag of one.
    #[cold]
    pub fn meet(&mut self, uses: &PageUses, access: &Access<'_>, by: &Observer<'_>) -> bool {
        let (launch_order, writes) = (&self.launch_order, access.action != Action::Read);
        let (mode, mut may_observe) = (launch_order.mode(access, writes), false);
        for old in uses.earlier.iter().filter(|old| launch_order.is_concurrent(&old.by)) {
            let (key, stamp) = old.by.moment.entry();
            if by.warp.all_know(by.block, key, stamp) {
                continue;
            }
            may_observe |= old.flags(mode) != [0; 3];
            // A kernel has done the reads that come before it lets its dependents start.
            let has_read = launch_order.full.covers(old.by.moment) && !old.reads_late();
            let conflicting = old
                .conflicting(mode)
                .map(|directions| if has_read { directions & !READS } else { directions });
            if conflicting == [0; 3] {
                continue;
            }
            let Some((earlier, offset)) = lanes::each(access.span.lanes).find_map(|lane| {
                let (touch, offset) = old.against(conflicting, bytes_of(access, lane))?;
                Some((unordered(old, touch, access, by, lane)?, offset))
            }) else {
                continue;
            };
            let later = launch_order.segment.touch(writes, access.site);
            let sites =
                |earlier: SegmentAccess, later: SegmentAccess| (earlier.work, earlier.site, later.site);
            if self
                .stream_conflicts
                .iter()
                .all(|(_, it)| sites(it.earlier, it.later) != sites(earlier, later))
            {
                self.stream_conflicts.push((access.page, StreamConflict { earlier, later, offset }));
            }
        }
        may_observe && access.may_read_flag()
    }

    /// What a strong read of this address is told by the flags of other work.
    #[cold]
    pub fn observe(&mut self, uses: &mut PageUses, access: &Access<'_>, address: u64) -> VectorClock {
        let (launch_order, mut vector_clock) = (&mut self.launch_order, VectorClock::default());
        let (mode, offset) = (
            launch_order.mode(access, access.action != Action::Read),
            (address - access.page_address) as usize,
        );
        for old in &mut uses.earlier {
            let bytes = offset..offset + usize::from(access.transfer.element_bytes);
            if !launch_order.is_concurrent(&old.by) || old.against(old.flags(mode), bytes).is_none() {
                continue;
            }
            old.is_observed = true;
            let is_local = match (old.by.accessor, mode.accessor) {
                (Accessor::Launch { device, .. }, Accessor::Launch { device: own, .. }) => device == own,
                _ => true,
            };
            if let Some(publication) = &old.by.publication {
                let published = &mut *publication.state.lock();
                published.vouch(old.by.moment, Some(address), is_local, &mut launch_order.learned);
                vector_clock.join(&published.clock_at(old.by.moment, address, is_local, publication.actors));
            } else {
                let (key, stamp) = old.by.moment.entry();
                launch_order.learned.raise(old.by.moment);
                vector_clock.raise(key, stamp);
            }
        }
        vector_clock
    }
}

/// The access behind a footprint that a lane is not ordered after, if there is one.
fn unordered(
    old: &Use,
    touch: SegmentAccess,
    access: &Access<'_>,
    by: &Observer<'_>,
    lane: usize,
) -> Option<SegmentAccess> {
    let (thread, writes) = (access.span.thread(lane), access.action != Action::Read);
    // As within a launch, a store and a volatile load need no fence after the flag.
    let needs_no_fence = writes || access.transfer.flavour == Flavour::Volatile;
    let knows = |keys: &[u64], stamp| {
        by.warp.has_acquired(by.block, thread, keys, stamp)
            || needs_no_fence && by.warp.has_seen(by.block, keys, stamp)
    };
    let (key, stamp) = old.by.moment.entry();
    if knows(&[key], stamp) {
        return None;
    }
    let Some((publication, actors)) = old.by.publication.as_ref().and_then(|it| Some((it, it.actors?)))
    else {
        return Some(touch);
    };
    let (published, has_heard) = (&mut *publication.state.lock(), knows(&[actors.launch_key()], 1));
    let Some(history) = &mut published.history else { return (!has_heard).then_some(touch) };
    let is_strong = Strength::of(access.transfer) != Strength::Weak;
    let races = |(event, lane): &(AccessEvent, usize)| {
        (writes || event.kind.writes())
            && !(is_strong && event.kind.reaches_device())
            && !knows(&event.keys(actors, *lane), event.stamp)
    };
    let found = history.last_accesses(access.page, bytes_of(access, lane)).find(races);
    let exact = found.map(|(event, _)| old.by.touch(event.kind.writes(), event.site));
    exact.or((!has_heard).then_some(touch))
}
