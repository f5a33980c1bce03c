//! Races between streams, found with one vector clock per stream.
//!
//! Work runs as soon as it is queued, so nothing really overlaps. Instead each page remembers which
//! of its bytes were read and written by work that the host has not yet waited for, and new work is
//! compared with whatever of that it is not ordered after.

use std::ops::Range;

use super::definedness::words_of;
use crate::memory::{PAGE_BYTES, PAGE_WORDS};

/// For each stream, how many pieces of its work are known to be complete.
#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    pub fn covers(&self, moment: Moment) -> bool {
        self.0.get(moment.stream).is_some_and(|&tick| tick >= moment.tick)
    }

    pub fn includes(&self, other: &Clock) -> bool {
        other.0.iter().enumerate().all(|(stream, &tick)| tick == 0 || self.covers(Moment { stream, tick }))
    }

    pub fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
    }

    /// Takes over what `other` knows of one stream.
    pub fn join_one(&mut self, other: &Clock, stream: usize) {
        if let Some(&tick) = other.0.get(stream) {
            self.0.resize(self.0.len().max(stream + 1), 0);
            self.0[stream] = self.0[stream].max(tick);
        }
    }

    pub fn advance(&mut self, stream: usize) -> Moment {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        Moment { stream, tick: self.0[stream] }
    }
}

/// A piece of work's place in its stream.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Moment {
    pub stream: usize,
    pub tick: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    Kernel(usize),
    Call(&'static str),
}

/// One side of a race.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub work: Work,
    pub stream: usize,
    pub writes: bool,
    /// For a kernel, its last operation to touch the page in this direction.
    pub pc: u32,
    pub call: Option<u32>,
}

/// Which of the host's own accesses to a page may race with the work that it has not waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    /// No such work touches the page.
    Nothing,
    /// It only reads the page.
    Writes,
    /// It writes the page.
    Everything,
}

pub(crate) struct Clash {
    pub earlier: Touch,
    pub later: Touch,
    /// From the start of the page.
    pub offset: usize,
}

/// The work that is running, with what it and the host are ordered after.
pub(crate) struct Running<'a> {
    pub work: Work,
    pub moment: Moment,
    pub clock: &'a Clock,
    pub host: &'a Clock,
    /// The host's number for the call that queued it.
    pub call: Option<u32>,
    /// Whether it has accesses that can synchronise with the host while it runs.
    pub signals_host: bool,
}

impl Running<'_> {
    pub fn touch(&self, writes: bool, pc: u32) -> Touch {
        Touch { work: self.work, stream: self.moment.stream, writes, pc, call: self.call }
    }
}

#[derive(Clone)]
struct Footprint {
    /// For each word, the bytes read in the low half and those written in the high half.
    words: [u8; PAGE_WORDS],
    pcs: [u32; 2],
}

struct Use<F = Box<Footprint>> {
    work: Work,
    moment: Moment,
    call: Option<u32>,
    signals_host: bool,
    footprint: F,
}

impl Footprint {
    fn of(bytes: Range<usize>, writes: bool) -> Self {
        let mut footprint = Footprint { words: [0; PAGE_WORDS], pcs: [0; 2] };
        footprint.mark_range(bytes, writes);
        footprint
    }

    fn mark_range(&mut self, bytes: Range<usize>, writes: bool) {
        let shift = if writes { 4 } else { 0 };
        if bytes.len() == PAGE_BYTES {
            self.words.iter_mut().for_each(|marks| *marks |= 15 << shift);
        } else {
            words_of(bytes).for_each(|(word, bytes)| self.words[word] |= bytes << shift);
        }
    }

    /// The first byte that one of the two writes and the other touches.
    fn conflict(&self, other: &Footprint) -> Option<usize> {
        let touched = |marks: u8| (marks | marks >> 4) & 15;
        self.words.iter().zip(&other.words).enumerate().find_map(|(word, (&ours, &theirs))| {
            let bytes = theirs >> 4 & touched(ours) | ours >> 4 & touched(theirs);
            (bytes != 0).then(|| 4 * word + bytes.trailing_zeros() as usize)
        })
    }

    /// Whether a byte is written, and the last operation to go in that direction.
    fn at(&self, byte: usize) -> (bool, u32) {
        let writes = self.words[byte / 4] >> (4 + byte % 4) & 1 != 0;
        (writes, self.pcs[usize::from(writes)])
    }
}

impl Use {
    /// This use's side of a conflict with `other`, and the byte.
    fn against(&self, other: &Footprint) -> Option<(Touch, usize)> {
        let byte = self.footprint.conflict(other)?;
        let (writes, pc) = self.footprint.at(byte);
        Some((Touch { work: self.work, stream: self.moment.stream, writes, pc, call: self.call }, byte))
    }
}

pub(crate) struct PageUses {
    current: Footprint,
    earlier: Vec<Use>,
}

/// The same, with each footprint as runs of equal marks.
pub(crate) struct PackedUses(Box<[Use<PackedFootprint>]>);

struct PackedFootprint {
    runs: Box<[(u8, u16)]>,
    pcs: [u32; 2],
}

impl<F> Use<F> {
    fn map<G>(self, change: impl FnOnce(F) -> G) -> Use<G> {
        let Use { work, moment, call, signals_host, footprint } = self;
        Use { work, moment, call, signals_host, footprint: change(footprint) }
    }
}

impl PageUses {
    /// Takes out the uses that the host has not waited for.
    pub fn pack(&mut self, host: &Clock) -> PackedUses {
        let pack = |footprint: Box<Footprint>| PackedFootprint {
            runs: footprint.words.chunk_by(u8::eq).map(|run| (run[0], run.len() as u16)).collect(),
            pcs: footprint.pcs,
        };
        PackedUses(
            self.earlier.drain(..).filter(|old| !host.covers(old.moment)).map(|old| old.map(pack)).collect(),
        )
    }

    pub fn unpack(&mut self, packed: PackedUses) {
        let unpack = |PackedFootprint { runs, pcs }| {
            let mut marks = runs.iter().flat_map(|&(marks, count)| std::iter::repeat_n(marks, count.into()));
            Box::new(Footprint { words: std::array::from_fn(|_| marks.next().unwrap_or(0)), pcs })
        };
        self.earlier.extend(packed.0.into_iter().map(|old| old.map(unpack)));
    }

    pub fn new() -> Self {
        Self { current: Footprint { words: [0; PAGE_WORDS], pcs: [0; 2] }, earlier: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.earlier.clear();
    }

    #[inline(always)]
    pub fn note_operation(&mut self, pc: u32, writes: bool) {
        self.current.pcs[usize::from(writes)] = pc;
    }

    #[inline(always)]
    pub fn mark(&mut self, word: usize, bytes: u8, writes: bool) {
        self.current.words[word] |= if writes { bytes << 4 } else { bytes };
    }

    #[inline(always)]
    pub fn mark_words(&mut self, words: Range<usize>, writes: bool) {
        self.current.words[words].iter_mut().for_each(|marks| *marks |= if writes { 0xf0 } else { 0x0f });
    }

    pub fn mark_range(&mut self, range: Range<usize>, writes: bool) {
        self.current.mark_range(range, writes);
    }

    /// Each word, with the bytes of it that have been marked as written.
    pub fn marked_writes(&self) -> impl Iterator<Item = (usize, u8)> {
        self.current.words.iter().map(|marks| marks >> 4).enumerate()
    }

    /// The operation of the last write, if any has been marked.
    pub fn last_writer(&self) -> Option<u32> {
        (self.current.words.iter().fold(0, |all, marks| all | marks) > 15).then_some(self.current.pcs[1])
    }

    /// The first of the accesses that have been marked, and its byte.
    pub fn first_marked(&self, running: &Running<'_>) -> Option<(Touch, usize)> {
        let byte = self.current.conflict(&Footprint::of(0..PAGE_BYTES, true))?;
        let (writes, pc) = self.current.at(byte);
        Some((running.touch(writes, pc), byte))
    }

    /// Files what has been marked as the doing of `running`, and returns a race that it is part of.
    pub fn commit(&mut self, running: &Running<'_>) -> Option<Clash> {
        let footprint = Box::new(self.current.clone());
        self.current.words.fill(0);
        let mut clash = None;
        self.earlier.retain_mut(|old| {
            if running.host.covers(old.moment) {
                return false;
            }
            if !running.clock.covers(old.moment) {
                clash = clash.take().or_else(|| find_clash(old, running, &footprint));
                return true;
            }
            // The new work stands in for what it is ordered after: a write for anything, a read for a read.
            let mut left = 0;
            for (old, new) in old.footprint.words.iter_mut().zip(&footprint.words) {
                *old &= !(new | new >> 4);
                left |= *old;
            }
            left != 0
        });
        let &Running { work, moment, call, signals_host, .. } = running;
        match self.earlier.last_mut().filter(|last| last.moment == moment) {
            // A copy comes back to a page for each of its rows.
            Some(last) => {
                last.footprint.words.iter_mut().zip(&footprint.words).for_each(|(old, new)| *old |= new)
            }
            None => self.earlier.push(Use { work, moment, call, signals_host, footprint }),
        }
        clash
    }

    /// Handing memory to a new owner conflicts with any use that is not yet ordered before it.
    pub fn hand_over(&self, running: &Running<'_>) -> Option<Clash> {
        let everything = Footprint::of(0..PAGE_BYTES, true);
        let mut unordered = self.earlier.iter().filter(|old| !running.clock.covers(old.moment));
        unordered.find_map(|old| find_clash(old, running, &everything))
    }

    /// Forgets what the host has waited for, and returns whether there was any.
    pub fn settle(&mut self, host: &Clock) -> bool {
        self.earlier.extract_if(.., |old| host.covers(old.moment)).count() > 0
    }

    pub fn is_idle(&self) -> bool {
        self.earlier.is_empty()
    }

    /// The host's accesses carry no ordering that can be seen here, so work that may signal it is let be.
    fn closed_to_host(&self) -> impl Iterator<Item = &Use> {
        self.earlier.iter().filter(|old| !old.signals_host)
    }

    pub fn watch(&self) -> Watch {
        let writes = |old: &Use| old.footprint.words.iter().fold(0, |all, marks| all | marks) > 15;
        let watch = |old| if writes(old) { Watch::Everything } else { Watch::Writes };
        self.closed_to_host().map(watch).max().unwrap_or(Watch::Nothing)
    }

    /// A use that conflicts with the host's own access, and the byte.
    pub fn against_host(&self, bytes: Range<usize>, writes: bool) -> Option<(Touch, usize)> {
        let footprint = Footprint::of(bytes, writes);
        self.closed_to_host().find_map(|old| old.against(&footprint))
    }
}

fn find_clash(old: &Use, running: &Running<'_>, footprint: &Footprint) -> Option<Clash> {
    let (earlier, offset) = old.against(footprint)?;
    let (writes, pc) = footprint.at(offset);
    Some(Clash { earlier, later: running.touch(writes, pc), offset })
}
