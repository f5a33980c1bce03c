//! Races between streams, found with one vector clock per stream.
//!
//! Work runs as soon as it is queued, so nothing really overlaps. Instead each page remembers which
//! of its bytes were read and written by work that the host has not yet waited for, and new work is
//! compared with whatever of that it is not ordered after.

use std::ops::Range;

use super::definedness::words_of;
use crate::memory::PAGE_WORDS;

/// For each stream, how many pieces of its work are known to be complete.
#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    pub fn covers(&self, moment: Moment) -> bool {
        self.0.get(moment.stream).is_some_and(|&tick| tick >= moment.tick)
    }

    pub fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
    }

    pub fn advance(&mut self, stream: usize) -> Moment {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        Moment { stream, tick: self.0[stream] }
    }
}

/// A piece of work's place in its stream.
#[derive(Clone, Copy, Default)]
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
}

#[derive(Clone)]
struct Footprint {
    /// For each word, the bytes read in the low half and those written in the high half.
    words: [u8; PAGE_WORDS],
    pcs: [u32; 2],
}

struct Use {
    work: Work,
    moment: Moment,
    footprint: Box<Footprint>,
}

pub(crate) struct PageUses {
    current: Footprint,
    earlier: Vec<Use>,
}

impl PageUses {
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

    pub fn mark_range(&mut self, range: Range<usize>, writes: bool) {
        words_of(range).for_each(|(word, bytes)| self.mark(word, bytes, writes));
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
        self.earlier.push(Use { work: running.work, moment: running.moment, footprint });
        clash
    }

    /// Handing memory to a new owner conflicts with any use that is not yet ordered before it.
    pub fn hand_over(&self, running: &Running<'_>) -> Option<Clash> {
        let everything = Footprint { words: [0xf0; PAGE_WORDS], pcs: [0; 2] };
        let mut unordered = self.earlier.iter().filter(|old| !running.clock.covers(old.moment));
        unordered.find_map(|old| find_clash(old, running, &everything))
    }
}

fn find_clash(old: &Use, running: &Running<'_>, footprint: &Footprint) -> Option<Clash> {
    let touched = |marks: u8| (marks | marks >> 4) & 15;
    old.footprint.words.iter().zip(&footprint.words).enumerate().find_map(|(word, (&theirs, &ours))| {
        let bytes = theirs >> 4 & touched(ours) | ours >> 4 & touched(theirs);
        let byte = (bytes != 0).then(|| bytes.trailing_zeros())?;
        let touch = |work, moment: Moment, marks: u8, pcs: [u32; 2]| {
            let writes = marks >> (4 + byte) & 1 != 0;
            Touch { work, stream: moment.stream, writes, pc: pcs[usize::from(writes)] }
        };
        Some(Clash {
            earlier: touch(old.work, old.moment, theirs, old.footprint.pcs),
            later: touch(running.work, running.moment, ours, footprint.pcs),
            offset: 4 * word + byte as usize,
        })
    })
}
