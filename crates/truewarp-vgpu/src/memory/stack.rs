//! The local memory of a warp. Like a register, a word holds one value for each lane, so lanes that
//! use the same address move a whole plane at once.

use super::layout::{LocalAddress, MAX_STACK_BYTES};
use crate::checks::definedness::{Origin, Shadow, Shadows, bits_of};
use crate::lanes::{self, ALL, Lanes, Plane};

/// A word for each lane, with its undefined bits.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct Column {
    pub values: Plane,
    pub undefined: Lanes,
    /// Meaningful only for those lanes.
    pub shadows: Shadows,
}

impl Column {
    #[inline(always)]
    pub fn taint(&mut self, lane: usize, shadow: Shadow) {
        self.undefined |= u32::from(shadow.bits != 0) << lane;
        self.shadows.set(lane, shadow);
    }

    #[inline(always)]
    pub fn shadow(&self, lane: usize) -> Shadow {
        if lanes::contains(self.undefined, lane) { self.shadows.get(lane) } else { Shadow::default() }
    }
}

struct Word {
    values: Plane,
    /// For each byte, the lanes that never wrote it, and those that wrote undefined bits to it.
    unwritten: [Lanes; 4],
    tainted: [Lanes; 4],
    shadows: Option<Box<[Shadow; 32]>>,
}

#[derive(Default)]
pub(crate) struct Stacks {
    /// How many bytes each lane is using.
    pub tops: Plane,
    /// Only those that have been touched.
    words: Vec<Option<Box<Word>>>,
}

/// The bytes in which a lane is in `masks`.
fn bytes_of(masks: &[Lanes; 4], lane: usize) -> u8 {
    (0..4).map(|byte| u8::from(lanes::contains(masks[byte], lane)) << byte).sum()
}

impl Stacks {
    /// Gives lanes whose tops are equal an unwritten variable, unless their stacks are full.
    #[inline]
    pub fn allocate(&mut self, owners: Lanes, bytes: u64, align: u32) -> Option<u64> {
        let start = u64::from(self.tops[lanes::first(owners)]).next_multiple_of(align.max(4).into());
        let end = start.saturating_add(bytes.max(1));
        if end > MAX_STACK_BYTES.into() {
            return None;
        }
        let words = start as usize / 4..(end as usize).div_ceil(4);
        lanes::blend(&mut self.tops, &[4 * words.end as u32; 32], owners);
        self.words.resize_with(self.words.len().max(words.end), || None);
        for word in self.words[words].iter_mut().flatten() {
            word.unwritten = word.unwritten.map(|lanes| lanes | owners);
            word.tainted = word.tainted.map(|lanes| lanes & !owners);
        }
        Some(LocalAddress { start: start as u32, bytes: bytes as u32, at: start as i32 }.pack())
    }

    /// No variable has ever lain past this.
    pub fn reach(&self) -> u32 {
        4 * self.words.len() as u32
    }

    #[inline(always)]
    fn word(&mut self, at: usize) -> &mut Word {
        self.words[at / 4].get_or_insert_with(|| {
            Box::new(Word { values: [0xa5a5_a5a5; 32], unwritten: [ALL; 4], tainted: [0; 4], shadows: None })
        })
    }

    /// Reads up to a word, from below the tops of these lanes. Unwritten bits get [`Origin::MEMORY`].
    #[inline(always)]
    pub fn read(&mut self, at: usize, bytes: usize, readers: Lanes, into: &mut Column) {
        let (word, shift, mask) = (self.word(at), at % 4 * 8, u32::MAX >> (32 - 8 * bytes));
        lanes::blend(&mut into.values, &lanes::plane(|lane| word.values[lane] >> shift & mask), readers);
        let undefined =
            (at % 4..at % 4 + bytes).fold(0, |all, it| all | word.unwritten[it] | word.tainted[it]);
        for lane in lanes::each(undefined & readers) {
            let detail = word.shadows.as_ref().map_or(Shadow::default(), |all| all[lane]);
            let tainted = (detail.bits & bits_of(bytes_of(&word.tainted, lane))) >> shift & mask;
            let bits = tainted | bits_of(bytes_of(&word.unwritten, lane)) >> shift & mask;
            into.taint(
                lane,
                Shadow { bits, origin: if tainted == 0 { Origin::MEMORY } else { detail.origin } },
            );
        }
    }

    #[inline(always)]
    pub fn write(&mut self, at: usize, bytes: usize, writers: Lanes, from: &Column) {
        let (word, shift) = (self.word(at), at % 4 * 8);
        let mask = u32::MAX >> (32 - 8 * bytes) << shift;
        let merged = lanes::plane(|lane| from.values[lane] << shift & mask | word.values[lane] & !mask);
        lanes::blend(&mut word.values, &merged, writers);
        for byte in at % 4..at % 4 + bytes {
            word.unwritten[byte] &= !writers;
            word.tainted[byte] &= !writers;
        }
        for lane in lanes::each(from.undefined & writers) {
            let (new, old) = (from.shadows.get(lane), &mut word.shadows.get_or_insert_default()[lane]);
            let kept = old.bits & bits_of(bytes_of(&word.tainted, lane));
            let origin = if kept == 0 { new.origin } else { new.origin.or(old.origin) };
            *old = Shadow { bits: kept | new.bits << shift & mask, origin };
            (at % 4..at % 4 + bytes).for_each(|byte| word.tainted[byte] |= 1 << lane);
        }
    }
}
