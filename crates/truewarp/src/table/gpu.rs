//! What one thread does to a table in a kernel. `cpu.rs` is its mirror.
//!
//! Keys and values are [packed](pack) words here, so this code is compiled once for all their types.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::ops::Range;

use super::layout::*;
use crate::Element;
use crate::kernel::Ordering::{self, Relaxed};
use crate::kernel::packed::{pack, unpack};
use crate::kernel::warp::Team;
use crate::kernel::{Dev, Global, Ptr, Scope, Space, Traced, Val, Var, device, if_else, select};

/// A bit above those of the slots.
const NOW_FULL: u32 = 1 << 31;

pub type Words = Vec<Val<u32>>;

#[track_caller]
pub fn pack_entry<K: Element, V: Element>((key, value): Dev<(K, V)>) -> Words {
    [pack::<K>(key), pack::<V>(value)].concat()
}

#[track_caller]
pub fn unpack_found<V: Element>((value, is_there): (Words, Val<bool>)) -> Dev<(V, bool)> {
    (unpack::<V>(&value), is_there)
}

/// The words of buckets, in the table or in a block's copy of a group.
#[derive(Clone, Copy)]
pub struct BucketWords<S: Space = Global> {
    heads: Ptr<u32, S>,
    tails: Ptr<u32, S>,
    layout: BucketLayout,
}

impl<S: Space> BucketWords<S> {
    pub fn new(heads: Ptr<u32, S>, tails: Ptr<u32, S>, layout: BucketLayout) -> Self {
        BucketWords { heads, tails, layout }
    }

    #[track_caller]
    pub fn header(self, bucket: Val<u32>) -> Ptr<u32, S> {
        match self.layout.is_narrow() {
            true => self.heads.cast::<[u32; NARROW_HEAD_WORDS]>().at(bucket).cast(),
            false => self.heads.cast::<[u32; WIDE_HEAD_WORDS]>().at(bucket).cast(),
        }
    }

    #[device]
    fn word(self, bucket: Val<u32>, slot: Val<u32>, word: usize) -> Ptr<u32, S> {
        let row = self.layout.row(word);
        let in_head = || self.header(bucket).at(slot).at(row);
        let tail = || self.tails.at(bucket as u64 * self.layout.tail_words() as u64);
        let in_tail = || tail().at(slot + (row as u32).wrapping_sub(self.layout.head_words as u32));
        match self.layout.head_words.checked_sub(row) {
            None | Some(0) => in_tail(),
            Some(room) if room >= self.layout.slots => in_head(),
            Some(room) => select(slot < room as u32, in_head(), in_tail()),
        }
    }

    #[device]
    fn read(self, bucket: Val<u32>, slot: Val<u32>, words: Range<usize>) -> Words {
        words.map(|word| self.word(bucket, slot, word).load()).collect()
    }

    #[device]
    fn write(self, bucket: Val<u32>, slot: Val<u32>, first: usize, words: &[Val<u32>]) {
        for (word, &value) in (first..).zip(words) {
            self.word(bucket, slot, word).store(value);
        }
    }

    #[device]
    pub fn key(self, bucket: Val<u32>, slot: Val<u32>) -> Words {
        self.read(bucket, slot, 0..self.layout.key_words)
    }

    #[device]
    pub fn value(self, bucket: Val<u32>, slot: Val<u32>) -> Words {
        self.read(bucket, slot, self.layout.key_words..self.layout.entry_words)
    }

    #[device]
    pub fn set_value(self, bucket: Val<u32>, slot: Val<u32>, value: &[Val<u32>]) {
        self.write(bucket, slot, self.layout.key_words, value);
    }

    #[device]
    pub fn set_entry(self, bucket: Val<u32>, slot: Val<u32>, entry: &[Val<u32>]) {
        self.write(bucket, slot, 0, entry);
    }
}

#[device]
pub fn count_pass<S: Space>(header: Ptr<u32, S>, hash: Val<u32>, change: i32, scope: Scope) {
    let mut seen = header.load_atomic(Relaxed, scope);
    loop {
        let (expected, changed) = (seen, with_passes::trace(seen, hash, change));
        if changed != expected {
            seen = header.compare_and_swap(expected, changed, Relaxed, scope);
        }
        if seen == expected {
            break;
        }
    }
}

#[derive(Clone, Copy)]
pub struct KernelTable {
    pub slots: BucketWords,
    pub shape: Dev<TableShape>,
    pub layout: BucketLayout,
}

impl KernelTable {
    /// Traces `work` for each layout that the table may have, so that one kernel serves them all.
    #[track_caller]
    pub fn with<K: Element, V: Element, R: Traced>(buckets: Dev<Buckets>, work: &dyn Fn(Self) -> R) -> R {
        let laid_out = |layout| {
            work(KernelTable {
                slots: BucketWords::new(buckets.heads, buckets.tails, layout),
                shape: buckets.shape,
                layout,
            })
        };
        let wide = || laid_out(BucketLayout::wide::<K, V>());
        BucketLayout::narrow::<K, V>()
            .map_or_else(wide, |narrow| if_else(buckets.is_narrow, || laid_out(narrow), wide))
    }

    /// The slot of `key` among the `candidates`, whose first `known` words match already.
    #[device]
    pub fn slot_among(
        self,
        bucket: Val<u32>,
        candidates: Val<u32>,
        key: &[Val<u32>],
        known: usize,
    ) -> Val<u32> {
        let differs = |slot| {
            let wrong = |word| self.slots.word(bucket, slot, word).load() != key[word];
            (known..key.len()).fold(Val::new(false), |any, word| any | wrong(word))
        };
        let mut left = candidates;
        if known < key.len() {
            while left != 0 && differs(left.trailing_zeros()) {
                left &= left - 1;
            }
        }
        left.trailing_zeros()
    }

    /// `inspect` gives a bucket's header, the key's slot in it, and something of that slot, shaped like `absent`.
    #[device]
    fn walk<T: Traced>(
        self,
        hash: Val<u32>,
        absent: T,
        inspect: impl Fn(Val<u32>) -> (Val<u32>, Val<u32>, T),
    ) -> (Dev<Found>, T) {
        let mut found = Found::zeroed();
        found.probe = first_probe::trace(self.shape, hash);
        let kept = Var::<T>::new(absent);
        loop {
            let (header, slot, of_slot) = inspect(found.probe.bucket);
            found.slot = slot;
            kept.set(of_slot);
            if (slot != ABSENT) | !was_passed::trace(header, hash) {
                break;
            }
            found.probe = next_probe::trace(self.shape, found.probe);
            if is_over::trace(self.shape, found.probe) {
                break;
            }
        }
        (found, kept.get())
    }

    /// The slot of `key` in a bucket whose `head` has been read.
    #[device]
    fn slot_in(self, bucket: Val<u32>, head: &[Val<u32>], key: &[Val<u32>]) -> Val<u32> {
        let slots = self.layout.slots;
        let bit_if_alike = |slot: usize| {
            let shown = head[1 + slot..].iter().step_by(slots).zip(key);
            select(shown.fold(Val::new(true), |all, (&word, &own)| all & (word == own)), 1u32 << slot, 0)
        };
        let candidates = (0..slots).fold(Val::new(0), |bits, slot| bits | bit_if_alike(slot)) & head[0];
        let shown_by_all = (self.layout.head_words - 1) / slots;
        let (lowest, verified) =
            (candidates.trailing_zeros(), || self.slot_among(bucket, candidates, key, shown_by_all));
        match (key.len() * slots).cmp(&self.layout.head_words) {
            Less => lowest,
            // Only the last slot has a word in the tail.
            Equal => {
                if lowest == slots as u32 - 1 {
                    verified()
                } else {
                    lowest
                }
            }
            Greater => verified(),
        }
    }

    /// Searches a table that nothing changes meanwhile, with one wide read of each bucket. Also gives the
    /// value, or zero.
    #[device]
    pub fn search(self, hash: Val<u32>, key: &[Val<u32>]) -> (Dev<Found>, Words) {
        let slots = self.layout.slots;
        let words = self.layout.key_words..self.layout.entry_words;
        let (found, shown) = self.walk(hash, vec![Val::new(0); words.len()], |bucket| {
            let head = self.slots.header(bucket).load_pack(self.layout.head_words as u32);
            let slot = self.slot_in(bucket, &head, key);
            // A second read of the head would often miss the cache, so the value comes from registers.
            let from_head = |word| {
                let row = head.iter().skip(self.layout.row(word)).take(slots);
                (0u32..).zip(row).fold(Val::new(0), |value, (at, &word)| select(slot == at, word, value))
            };
            (head[0], slot, words.clone().map(from_head).collect())
        });
        let whole = |(word, shown): (usize, Val<u32>)| {
            let in_head = self.layout.head_words.saturating_sub(self.layout.row(word));
            let is_in_tail = in_head < slots && (found.slot >= in_head as u32) & (found.slot != ABSENT);
            if is_in_tail { self.slots.word(found.probe.bucket, found.slot, word).load() } else { shown }
        };
        (found, words.zip(shown).map(whole).collect())
    }

    /// The key's value or zero, and whether it is there. Otherwise as [`search`](Self::search).
    #[device]
    pub fn find(self, hash: Val<u32>, key: &[Val<u32>]) -> (Words, Val<bool>) {
        let (found, value) = self.search(hash, key);
        (value, found.slot != ABSENT)
    }

    /// Searches while other threads change headers. It reads only the slots that a header shows.
    #[device]
    pub fn search_among_writers(self, hash: Val<u32>, key: &[Val<u32>], ordering: Ordering) -> Dev<Found> {
        let inspect = |bucket| {
            let header = self.slots.header(bucket).load_atomic(ordering, Scope::Device);
            (header, self.slot_among(bucket, header & self.layout.all_slots(), key, 0), ())
        };
        self.walk(hash, (), inspect).0
    }

    /// The value at `found`, and whether there is one.
    #[device]
    fn value_if_found(self, found: Dev<Found>) -> (Words, Val<bool>) {
        let is_there = found.slot != ABSENT;
        (
            if is_there {
                self.slots.value(found.probe.bucket, found.slot)
            } else {
                vec![Val::new(0); self.layout.entry_words - self.layout.key_words]
            },
            is_there,
        )
    }

    /// Adds an entry whose key is absent, beside other threads that do the same. There must be room.
    #[device]
    pub fn add(self, hash: Val<u32>, entry: &[Val<u32>]) {
        let mut probe = first_probe::trace(self.shape, hash);
        loop {
            // Neighbouring lanes mostly share a bucket, and atomics on one word take turns.
            let (team, header) = (Team::with_label(probe.bucket), self.slots.header(probe.bucket));
            let claimed = if team.rank() == 0 { self.claim(header, team.size()) } else { 0 };
            let claimed = team.broadcast(claimed);
            let own = without_lowest::trace(claimed & self.layout.all_slots(), team.rank());
            if own != 0 {
                self.slots.set_entry(probe.bucket, own.trailing_zeros(), entry);
                break;
            }
            if claimed & NOW_FULL != 0 {
                count_pass(header, hash, 1, Scope::Device);
                probe = next_probe::trace(self.shape, probe);
                if is_over::trace(self.shape, probe) {
                    break;
                }
            }
        }
    }

    /// Takes up to `wanted` slots. Gives their bits, and [`NOW_FULL`] if no other is free.
    #[device]
    fn claim(self, header: Ptr<u32>, wanted: Val<u32>) -> Val<u32> {
        let all = self.layout.all_slots();
        let seen = header.load_atomic(Relaxed, Scope::Device);
        let asked = (!seen & all) ^ without_lowest::trace(!seen & all, wanted);
        let before = if asked != 0 { header.fetch_or(asked, Relaxed, Scope::Device) } else { seen };
        asked & !before | select((before | asked) & all == all, NOW_FULL, 0)
    }

    /// Takes back the passes of the buckets from `first` up to round `end`.
    #[device]
    pub fn take_back_passes(self, first: Dev<Probe>, end: Val<u32>) {
        let mut probe = first;
        while probe.round < end {
            count_pass(self.slots.header(probe.bucket), probe.hash, -1, Scope::Device);
            probe = next_probe::trace(self.shape, probe);
        }
    }

    /// Erases a key, beside other threads that do the same. Gives its value to the one that succeeds.
    #[device]
    pub fn remove(self, hash: Val<u32>, key: &[Val<u32>]) -> (Words, Val<bool>) {
        let mut found = self.search_among_writers(hash, key, Relaxed);
        if found.slot != ABSENT {
            let bit: Val<u32> = 1 << found.slot;
            if self.slots.header(found.probe.bucket).fetch_and(!bit, Relaxed, Scope::Device) & bit != 0 {
                self.take_back_passes(first_probe::trace(self.shape, hash), found.probe.round);
            } else {
                found.slot = ABSENT;
            }
        }
        self.value_if_found(found)
    }
}
