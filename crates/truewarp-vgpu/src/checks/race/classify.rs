//! Says what sort of race each conflict is, from the two accesses and their address.
//!
//! That settles a race between two writes. For a read, `uses` goes on to see what becomes of the value.

use rustc_hash::FxHashMap;

use super::observed_writes::ObservedWrites;
use crate::checks::access::Access;
use crate::checks::barriers::Mbarrier;
use crate::kernel::{Flavour, Scope};
use crate::lanes;
use crate::memory::Page;
use crate::memory::stack::Column;
use crate::report::Pattern;
use crate::shadow::history::{AccessEvent, Claims, Conflict, History, Observer, Reason};

/// How many races between two sites one block keeps for judging, between two rounds of the scheduler.
const MAX_SAMPLES: usize = 4096;

/// One thread's part in an event.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub event: AccessEvent,
    pub lane: usize,
}

/// What compare-and-swap has to do with the bytes of a race.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    None,
    /// It has been aimed at them.
    Contested,
    /// It has changed them at most once, and the read has seen the result.
    Settled,
}

#[derive(Clone, Copy)]
pub(crate) struct Race {
    pub earlier: Side,
    pub later: Side,
    /// Where the bytes that both touch start, and how many there are.
    pub address: u64,
    pub bytes: u32,
    pub pattern: Pattern,
    pub claim: Claim,
}

/// Two sites in ascending order, and a pattern. Races that share one are one finding.
pub(crate) type RaceKey = ([u32; 2], Pattern);

impl Race {
    pub fn key(&self) -> RaceKey {
        let [a, b] = [self.earlier, self.later].map(|side| side.event.site);
        ([a.min(b), a.max(b)], self.pattern)
    }

    /// The read and the write, if the verdict depends on what becomes of the value that was read.
    pub fn read_and_write(&self) -> Option<(Side, Side)> {
        match (self.earlier.event.kind.writes(), self.later.event.kind.writes()) {
            _ if self.pattern.is_harmless() => None,
            (false, _) => Some((self.earlier, self.later)),
            (_, false) => Some((self.later, self.earlier)),
            _ => None,
        }
    }
}

pub(crate) struct RaceCount {
    pub count: u32,
    /// The first, and for reads as many more as there is room for.
    pub samples: Vec<Race>,
}

/// The races that a block has met, in order.
#[derive(Default)]
pub(crate) struct RaceCounts {
    pub all: Vec<RaceCount>,
    indices: FxHashMap<RaceKey, usize>,
}

impl RaceCounts {
    fn add(&mut self, race: Race, counts: bool) {
        let index = *self.indices.entry(race.key()).or_insert_with(|| {
            self.all.push(RaceCount { count: 0, samples: Vec::new() });
            self.all.len() - 1
        });
        let tally = &mut self.all[index];
        tally.count = tally.count.saturating_add(counts.into());
        if tally.samples.len() < if race.read_and_write().is_some() { MAX_SAMPLES } else { 1 } {
            tally.samples.push(race);
        }
    }
}

/// An access that has met conflicts, before it changes memory.
pub(crate) struct ConflictingAccess<'s> {
    pub access: &'s Access<'s>,
    pub observer: &'s Observer<'s>,
    pub page: &'s Page,
    pub history: &'s History,
    pub stored: &'s [Column; 4],
    pub observed_writes: &'s ObservedWrites,
    pub mbarriers: &'s FxHashMap<u32, Mbarrier>,
}

impl ConflictingAccess<'_> {
    /// A lane counts once. Its further conflicts matter only if they are about other bytes of a value,
    /// which may be used differently.
    #[cold]
    pub fn classify(&self, conflicts: &mut Vec<Conflict>, races: &mut RaceCounts) {
        let mut firsts: [Option<Race>; 32] = [None; 32];
        for conflict in conflicts.drain(..) {
            let Some(race) = self.race(&conflict) else { continue };
            match &firsts[conflict.lane] {
                None => races.add(*firsts[conflict.lane].insert(race), true),
                Some(first) if first.read_and_write().is_none() || race.read_and_write().is_none() => {}
                Some(first) if first.key() == race.key() => races.add(race, false),
                Some(first) if first.address != race.address => races.add(race, true),
                Some(_) => {}
            }
        }
    }

    fn race(&self, conflict: &Conflict) -> Option<Race> {
        let earlier = Side { event: conflict.earlier, lane: conflict.earlier_lane };
        let later = Side { event: self.observer.context.event, lane: self.access.span.thread(conflict.lane) };
        let claim = self.claim(conflict);
        let pattern = match conflict.reason {
            Reason::Unordered if conflict.earlier.stamp == AccessEvent::UNFINISHED => Pattern::InFlight,
            Reason::Unfenced if self.access.transfer.flavour == Flavour::TensorMap => Pattern::UnfencedMap,
            Reason::Unfenced => Pattern::Unfenced,
            Reason::InFlight if conflict.earlier.kind.is_product() => Pattern::ProductInFlight,
            Reason::Unordered => self.pattern(conflict, later.lane, claim)?,
            Reason::InFlight => Pattern::InFlight,
            Reason::Exited => Pattern::Exited,
        };
        let (address, bytes) =
            (self.access.page_address + conflict.bytes.start as u64, conflict.bytes.len() as u32);
        Some(Race { earlier, later, address, bytes, pattern, claim })
    }

    fn claim(&self, conflict: &Conflict) -> Claim {
        let (earlier, later) = (conflict.earlier.kind, self.observer.context.event.kind);
        let writer = if earlier.writes() { earlier } else { later };
        let has_missed_swap = self.access.swaps.is_some_and(|swaps| lanes::contains(swaps, conflict.lane));
        match self.history.claims(self.page.history_index, conflict.bytes.clone()) {
            _ if !writer.is_strong() => Claim::None,
            Claims::None => Claim::None,
            Claims::Tried | Claims::ChangedOnce if writer.is_swap() && !has_missed_swap => Claim::Settled,
            _ => Claim::Contested,
        }
    }

    /// Gives nothing if the accesses are ordered after all.
    fn pattern(&self, conflict: &Conflict, thread: usize, claim: Claim) -> Option<Pattern> {
        let (by, old) = (self.observer, &conflict.earlier);
        let (earlier, later) = (old.kind, by.context.event.kind);
        let has_seen_release = |narrowest| by.has_seen_release(old, conflict.earlier_lane, narrowest);
        if later.is_non_coherent() && by.is_after(thread, old, conflict.earlier_lane) {
            return Some(Pattern::NonCoherent);
        }
        let address = self.access.page_address + conflict.bytes.start as u64;
        if earlier.writes() && self.observed_writes.cover(old, address, by, thread) {
            return later.is_non_coherent().then_some(Pattern::NonCoherent);
        }
        if by.context.are_morally_strong(&by.context.event, old) {
            // One is a volatile read. No cache can make it stale, so the reader needs no fence of its own.
            return (!has_seen_release(Scope::Block)).then_some(Pattern::Volatile);
        }
        let both_store = [earlier, later].iter().all(|it| it.writes() && !it.is_atomic());
        Some(if earlier.is_strong() && later.is_strong() {
            // A table's slot is claimed whole, while its key and value are read and updated apart.
            let shares_scope =
                by.context.shares_block(old) || earlier.reaches_device() && later.reaches_device();
            let is_piecewise =
                claim != Claim::None && shares_scope && (earlier.is_atomic() || later.is_atomic());
            if is_piecewise { Pattern::Piecewise } else { Pattern::Mismatched }
        } else if both_store && self.stores_same_value(conflict) {
            Pattern::SameValue
        } else if (later.writes() || later.is_volatile_read()) && has_seen_release(Scope::Device) {
            Pattern::Unacquired
        } else if by.context.shares_block(old) && self.relies_on_mbarriers(conflict) {
            Pattern::Mbarrier
        } else {
            Pattern::Unordered
        })
    }

    /// A race on an `mbarrier` object itself is about its initialisation, which a block's barrier does order.
    fn relies_on_mbarriers(&self, conflict: &Conflict) -> bool {
        let object = (self.access.page_address as u32).wrapping_add(conflict.bytes.start as u32 & !7);
        let is_object =
            self.access.is_mbarrier || self.access.page.shared && self.mbarriers.contains_key(&object);
        !self.mbarriers.is_empty() && !is_object
    }

    fn stores_same_value(&self, conflict: &Conflict) -> bool {
        let (span, lane, other) = (&self.access.span, conflict.lane, conflict.earlier_lane);
        let stored = |lane: usize, index: usize| self.stored[index / 4].values[lane].to_le_bytes()[index % 4];
        // Another lane of this very store has not reached memory yet.
        let is_this_store = conflict.earlier == self.observer.context.event
            && lanes::contains(span.lanes, other)
            && span.offsets[other] == span.offsets[lane];
        let present = &self.page.words.as_flattened()[span.offsets[lane] as usize..][..span.bytes as usize];
        (0..present.len())
            .all(|it| stored(lane, it) == if is_this_store { stored(other, it) } else { present[it] })
    }
}
