//! Judges a racing read by what its thread does with the value.
//!
//! | The value | Plain read | Volatile read against a strong write |
//! | --- | --- | --- |
//! | Is thrown away | Note | Nothing |
//! | Decides only an atomic update of its own address | Note, against a strong write | Nothing |
//! | Is only compared | Note if compare-and-swap claims the word, else error | Nothing |
//! | Is used | Error, unless it is the one value that a claim has put there | The same, unless it is polled |
//!
//! A read may come to race long after its value was used, so the answer comes from a record of what the warp
//! ran (`trail`), which is walked only when there is a race (`slice`). Recording costs time, so it is done for
//! a launch's first block and first instructions, and from a race until enough of its like have been judged.
//!
//! # What it can miss
//!
//! Races between two sites are judged by a sample. If the first thousands are harmless, so are the rest taken
//! to be. If none was recorded, other reads at the same site speak for them. With none of those either, a plain
//! read is an error, and a volatile one is let be.

mod control;
mod peers;
mod slice;
mod trail;

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::classify::{Claim, Race, RaceCounts, RaceKey, Side};
use super::keys::key;
use crate::kernel::{Code, Kernel};
use crate::lanes;
use crate::report::Pattern;
use crate::shadow::ordering::Actors;
use slice::{Outcome, Regions, ValueUse};
pub(crate) use trail::{Addresses, Step, Trail};

/// Every block records until the launch has run this many instructions.
const OPENING_INSTRUCTIONS: u64 = 1 << 16;
/// The trails of all resident blocks, of one, and of all that have ended.
const RESIDENT_BYTES: usize = 64 << 20;
const BLOCK_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=4 << 20;
const ENDED_BYTES: usize = 16 << 20;
const MAX_SPARE_TRAILS: usize = 256;
/// A case is closed once this many reads have been judged, or this many operations followed.
const ENOUGH_READS: u32 = 1 << 14;
const ENOUGH_POLLS: u32 = 1 << 10;
const ENOUGH_COST: u64 = 1 << 21;
/// For this many discarded reads of a case, the other reads of the same bytes are sought.
const PEER_SEARCHES: u32 = 64;

/// A race to report, and how many more times its like have happened.
pub(crate) struct Verdict {
    pub race: Race,
    pub count: u32,
}

/// The races between a read at one site and a write at another.
struct Case {
    /// The one with the worst use so far, or else the first.
    example: Race,
    /// What that one comes to: nothing yet, nothing to report, or a pattern.
    worst: Option<Option<Pattern>>,
    unreported: u32,
    is_told: bool,
    reads: u32,
    cost: u64,
    peer_searches: u32,
}

impl Case {
    fn is_error(&self) -> bool {
        self.worst.flatten().is_some_and(|pattern| !pattern.is_harmless())
    }

    fn is_closed(&self) -> bool {
        let enough = if self.example.pattern == Pattern::Volatile { ENOUGH_POLLS } else { ENOUGH_READS };
        self.is_error() || self.reads >= enough || self.cost >= ENOUGH_COST
    }

    /// The site of its reads, if they are volatile and have been harmless so far.
    fn flag_site(&self) -> Option<u32> {
        let (read, _) = self.example.read_and_write()?;
        (self.example.pattern == Pattern::Volatile && !self.is_error()).then_some(read.event.site)
    }

    fn hear(&mut self, race: Race, outcome: Outcome) {
        let rank = |pattern: Option<Pattern>| pattern.map(|it| (!it.is_harmless(), it != Pattern::Discarded));
        let pattern = pattern_of(&race, outcome.value_use, outcome.is_polled);
        if self.worst.is_none_or(|worst| rank(pattern) > rank(worst)) {
            (self.example, self.worst) = (race, Some(pattern));
        }
        self.reads += 1;
    }

    fn report(&mut self, verdicts: &mut Vec<Verdict>) {
        if let (Some(pattern), 1..) = (self.worst.flatten(), self.unreported) {
            let count = std::mem::take(&mut self.unreported);
            verdicts.push(Verdict { race: Race { pattern, ..self.example }, count });
        }
    }
}

/// The table of this module's header.
fn pattern_of(race: &Race, value_use: ValueUse, is_polled: bool) -> Option<Pattern> {
    let is_strong = race.read_and_write().is_some_and(|(_, write)| write.event.kind.is_strong());
    let is_probe = match value_use {
        ValueUse::Discarded | ValueUse::Tested => is_strong,
        ValueUse::Compared => race.claim != Claim::None,
        ValueUse::Used => race.claim == Claim::Settled,
    };
    match race.pattern {
        Pattern::Volatile if is_probe || is_polled || value_use < ValueUse::Used => None,
        _ if value_use == ValueUse::Discarded => Some(Pattern::Discarded),
        _ if is_probe => Some(Pattern::Probe),
        pattern => Some(pattern),
    }
}

/// The reads of one block that wait for its trails to grow.
#[derive(Default)]
struct Waiting {
    /// Each with the index of its case.
    races: Vec<(usize, Race)>,
    /// They are tried again when there are more than this.
    tried: usize,
}

/// What to make of a read whose value is still held where the trail ends.
#[derive(Clone, Copy, PartialEq)]
enum TrailEnd {
    Wait,
    /// The older half of each trail is about to be dropped.
    Trim,
    /// No more will be recorded.
    End,
}

#[derive(Default)]
pub(crate) struct UseAnalysis {
    per_block: u32,
    cases: Vec<Case>,
    indices: FxHashMap<RaceKey, usize>,
    /// By block.
    waiting: BTreeMap<u32, Waiting>,
    /// The trails of blocks that have ended. All but the first block's go in the order of the queue.
    ended: FxHashMap<u32, Vec<Trail>>,
    queue: VecDeque<u32>,
    ended_bytes: usize,
    flag_sites: Vec<u32>,
    regions: Regions,
    verdicts: Vec<Verdict>,
    spare: Vec<Trail>,
}

fn bytes_of(trails: &[Trail]) -> usize {
    trails.iter().map(Trail::bytes).sum()
}

impl UseAnalysis {
    pub fn wants_trails(&self, kernel: &Kernel, block: u32, instructions: u64) -> bool {
        let is_open =
            |case: &Case| !case.is_closed() && !case.flag_site().is_some_and(|site| self.reads_flag(site));
        block == 0
            || instructions < OPENING_INSTRUCTIONS
            || self.cases.iter().any(is_open)
            // A volatile read that is not recorded gets the benefit of the doubt.
            || kernel.has_volatile_reads && self.flag_sites.is_empty()
    }

    /// Whether so many volatile reads at this site have been of flags that the rest need no check.
    #[inline(always)]
    pub fn reads_flag(&self, site: u32) -> bool {
        self.flag_sites.contains(&site)
    }

    pub fn start_trails(&mut self, trails: &mut Vec<Trail>, warps: usize) {
        trails.resize_with(warps, || self.spare.pop().unwrap_or_default());
        trails.iter_mut().for_each(Trail::clear);
    }

    pub fn receive(&mut self, races: RaceCounts, actors: Actors) {
        self.per_block = actors.per_block;
        for tally in races.all {
            let first = tally.samples[0];
            if first.read_and_write().is_none() {
                self.verdicts.push(Verdict { race: first, count: tally.count });
                continue;
            }
            let index = self.case_of(first);
            let case = &mut self.cases[index];
            case.unreported = case.unreported.saturating_add(tally.count);
            for race in tally.samples.into_iter().take_while(|_| !case.is_closed()) {
                let block = race.read_and_write().map_or(0, |(read, _)| actors.locate(read.event.actor).0);
                self.waiting.entry(block).or_default().races.push((index, race));
            }
        }
    }

    fn case_of(&mut self, race: Race) -> usize {
        *self.indices.entry(race.key()).or_insert_with(|| {
            self.cases.push(Case {
                example: race,
                worst: None,
                unreported: 0,
                is_told: false,
                reads: 0,
                cost: 0,
                peer_searches: 0,
            });
            self.cases.len() - 1
        })
    }

    /// Judges what it can of one of the `residents` blocks, and keeps its trails within bounds.
    pub fn review(&mut self, kernel: &Kernel, block: u32, trails: &mut [Trail], residents: usize) {
        let limit = (RESIDENT_BYTES / residents).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end());
        if self.waiting.get(&block).is_some_and(|it| it.races.len() > it.tried) {
            self.judge_block(kernel, block, trails, TrailEnd::Wait);
        }
        while bytes_of(trails) > limit {
            self.judge_block(kernel, block, trails, TrailEnd::Trim);
            trails.iter_mut().for_each(Trail::drop_older_half);
        }
    }

    /// Judges the reads of the blocks that have ended.
    pub fn review_ended(&mut self, kernel: &Kernel, is_resident: impl Fn(u32) -> bool) {
        for block in Vec::from_iter(self.waiting.keys().copied().filter(|&block| !is_resident(block))) {
            let trails = self.ended.remove(&block);
            self.judge_block(kernel, block, trails.as_deref().unwrap_or_default(), TrailEnd::End);
            self.ended.extend(trails.map(|trails| (block, trails)));
        }
    }

    /// A block has ended. Later blocks may yet race with its reads.
    pub fn keep_trails(&mut self, kernel: &Kernel, block: u32, trails: Vec<Trail>) {
        self.judge_block(kernel, block, &trails, TrailEnd::End);
        if trails.is_empty() {
            return;
        }
        if block != 0 {
            self.queue.push_back(block);
            self.ended_bytes += bytes_of(&trails);
        }
        self.ended.insert(block, trails);
        while let Some(oldest) = self.queue.pop_front_if(|_| self.ended_bytes > ENDED_BYTES) {
            let trails = self.ended.remove(&oldest).unwrap_or_default();
            self.judge_block(kernel, oldest, &trails, TrailEnd::End);
            self.ended_bytes -= bytes_of(&trails);
            self.recycle(trails);
        }
    }

    fn recycle(&mut self, trails: Vec<Trail>) {
        let is_small = |trail: &Trail| trail.steps.capacity() <= 1 << 12;
        self.spare.extend(trails.into_iter().filter(is_small).take(MAX_SPARE_TRAILS - self.spare.len()));
    }

    fn judge_block(&mut self, kernel: &Kernel, block: u32, trails: &[Trail], cut: TrailEnd) {
        let Some(Waiting { races, .. }) = self.waiting.remove(&block) else { return };
        let (mut pending, mut undecided) = (VecDeque::from(races), Vec::new());
        // The lanes of a load mostly go the same way, and follow one another here.
        let mut known: FxHashMap<_, Vec<Outcome>> = FxHashMap::default();
        while let Some((index, race)) = pending.pop_front() {
            let (Some((read, write)), false) = (race.read_and_write(), self.cases[index].is_closed()) else {
                continue;
            };
            let Some(trail) = trails.get((read.event.actor % self.per_block) as usize) else { continue };
            let Some(start) = trail.find(read.event.time) else { continue };
            let Some(words) = racing_words(kernel, trail, start, read.lane, &race) else { continue };
            let known = known.entry((read.event.actor, start, words.clone())).or_default();
            if !known.iter().any(|it| lanes::contains(it.lanes, read.lane)) {
                let outcome = slice::follow(kernel, &mut self.regions, (trail, start), read.lane, words);
                self.cases[index].cost += if outcome.is_complete { outcome.cost } else { 0 };
                known.push(outcome);
            }
            let Some(&(mut outcome)) = known.iter().find(|it| lanes::contains(it.lanes, read.lane)) else {
                continue;
            };
            if !outcome.is_complete {
                if cut == TrailEnd::Wait || cut == TrailEnd::Trim && start >= trail.steps.len() / 2 {
                    undecided.push((index, race));
                    continue;
                }
                match outcome.value_use {
                    // A value that is held for so long is most likely part of a total.
                    ValueUse::Discarded if cut == TrailEnd::Trim => outcome.value_use = ValueUse::Used,
                    ValueUse::Discarded => continue,
                    _ => {}
                }
            }
            let case = &mut self.cases[index];
            case.hear(race, outcome);
            self.flag_sites.extend(case.flag_site().filter(|_| case.is_closed()));
            if outcome.value_use == ValueUse::Discarded
                && !race.earlier.event.kind.writes()
                && case.peer_searches < PEER_SEARCHES
            {
                case.peer_searches += 1;
                let first_actor = block * self.per_block;
                for earlier in peers::find(kernel, (trails, first_actor), &race, (read, write)) {
                    let peer = Race { earlier, ..race };
                    let index = self.case_of(peer);
                    // A new case is reported only if it comes to an error, and seeks no peers of its own.
                    self.cases[index].peer_searches +=
                        PEER_SEARCHES * u32::from(self.cases[index].unreported == 0);
                    pending.push_back((index, peer));
                }
            }
        }
        if !undecided.is_empty() {
            self.waiting.insert(block, Waiting { tried: 2 * undecided.len(), races: undecided });
        }
    }

    /// The errors so far. A note waits for the end of the launch, since it may yet become an error.
    pub fn take_verdicts(&mut self) -> Vec<Verdict> {
        for case in self.cases.iter_mut().filter(|case| case.is_error()) {
            case.unreported = case.unreported.max(u32::from(!std::mem::replace(&mut case.is_told, true)));
            case.report(&mut self.verdicts);
        }
        std::mem::take(&mut self.verdicts)
    }

    /// Call this when every block has ended. It is then ready for another launch.
    pub fn finish(&mut self, kernel: &Kernel) -> Vec<Verdict> {
        self.review_ended(kernel, |_| false);
        for index in 0..self.cases.len() {
            if self.cases[index].worst.is_none() && self.cases[index].unreported > 0 {
                self.judge_by_site(kernel, index);
            }
        }
        let mut verdicts = self.take_verdicts();
        self.cases.iter_mut().for_each(|case| case.report(&mut verdicts));
        std::mem::take(&mut self.ended).into_values().for_each(|trails| self.recycle(trails));
        *self = Self { spare: std::mem::take(&mut self.spare), ..Self::default() };
        verdicts
    }

    /// Judges a case of which no read was recorded.
    fn judge_by_site(&mut self, kernel: &Kernel, index: usize) {
        let case = &mut self.cases[index];
        let (race, blocks) = (case.example, [0].into_iter().chain(self.queue.iter().copied()));
        let site = race.read_and_write().map(|(read, _)| read.event.site);
        let trails = blocks.filter_map(|block| self.ended.get(&block)).flatten();
        let steps = trails.flat_map(|trail| (0..trail.steps.len()).map(move |start| (trail, start)));
        for (trail, start) in
            steps.filter(|&(trail, start)| peers::site_of_load(kernel, trail, start) == site).take(64)
        {
            let step = &trail.steps[start];
            let Code::Load(transfer) = kernel.ops[step.pc as usize].code else { continue };
            let mut remaining = step.active;
            while remaining != 0 {
                let lane = lanes::first(remaining);
                let outcome =
                    slice::follow(kernel, &mut self.regions, (trail, start), lane, 0..transfer.words());
                remaining &= !outcome.lanes;
                if outcome.is_complete || outcome.value_use != ValueUse::Discarded {
                    case.hear(race, outcome);
                }
            }
        }
        let unknown = if race.pattern == Pattern::Volatile || race.claim != Claim::None {
            ValueUse::Compared
        } else {
            ValueUse::Used
        };
        case.worst.get_or_insert(pattern_of(&race, unknown, false));
    }
}

/// Which words of a lane's load hold the bytes of a race. Gives nothing if its addresses have been dropped.
fn racing_words(
    kernel: &Kernel,
    trail: &Trail,
    start: usize,
    lane: usize,
    race: &Race,
) -> Option<std::ops::Range<usize>> {
    let step = &trail.steps[start];
    let Code::Load(transfer) = kernel.ops[step.pc as usize].code else { return Some(0..0) };
    let offset = key(race.address).wrapping_sub(trail.addresses(step)?.keys[lane]) as i32;
    let within = |byte: i32| byte.clamp(0, transfer.bytes.into()) as usize;
    let words = within(offset) / 4..within(offset.saturating_add_unsigned(race.bytes)).div_ceil(4);
    Some(words).filter(|words| !words.is_empty())
}
