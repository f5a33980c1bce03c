//! Inserting from a user's kernel, where any threads may bring the same key at the same time.
//!
//! A thread locks a bucket only to change it, and holds one lock of a table at a time. Nothing is erased meanwhile, so buckets only fill:
//! two threads with one key both stop at the first bucket that has room, and the later finds the key there.

use super::gpu::{KernelTable, Words, count_pass};
use super::layout::*;
use crate::kernel::Ordering::{Acquire, Relaxed, Release};
use crate::kernel::{Dev, Ptr, Scope, Val, device, select, thread};
use crate::table::Insertion;
use crate::{Element, operator};

const PAUSE_NANOSECONDS: u32 = 64;
const MAX_PAUSES: u32 = (1 << 16) - 1;

/// A number on the device, and the most that it may be.
#[derive(Clone, Copy)]
pub struct Quota {
    pub used: Ptr<u64>,
    pub limit: Val<u64>,
}

impl Quota {
    #[device]
    fn take_one(self) -> Val<bool> {
        let fits = self.used.fetch_add(1, Relaxed, Scope::Device) < self.limit;
        if !fits {
            self.used.add_atomic(u64::MAX, Scope::Device);
        }
        fits
    }
}

/// What to do with the value of a key that is there: its next value, and whether there was room for that.
pub type Update<'a> = &'a dyn Fn(Words) -> (Words, Val<bool>);

/// Spaces out a thread's tries for a lock, at random and further with each failure. Otherwise the tries of
/// many threads would queue in front of the holder's own accesses.
#[derive(Clone, Copy, Element)]
struct Backoff {
    random: u32,
    longest: u32,
    rounds_left: u32,
}

#[operator]
fn after_failure(backoff: Backoff) -> Backoff {
    let (random, longest) = (backoff.random * 0x915f_77f5 + 1, (2 * backoff.longest + 1).min(MAX_PAUSES));
    Backoff { random, longest, rounds_left: (random >> 16) & longest }
}

impl KernelTable {
    /// Adds the entry if its key is new and the quota allows, and otherwise runs `update` under the lock.
    #[device]
    pub fn upsert(
        self,
        hash: Val<u32>,
        entry: &[Val<u32>],
        quota: Quota,
        update: Option<Update>,
    ) -> Dev<Insertion> {
        let (key, all) = (&entry[..self.layout.key_words], self.layout.all_slots());
        let earlier = self.search_among_writers(hash, key, Acquire);
        let first = select(earlier.slot != ABSENT, earlier.probe, first_probe::trace(self.shape, hash));

        let mut outcome = Insertion { is_new: false, is_stored: false };
        let mut backoff = Backoff::zeroed();
        backoff.random = thread::global_index() as u32;
        let mut probe = first;
        let mut is_done = false;
        // The locked part lies within one round, so a holder never waits for the rest of its warp.
        while !is_done {
            if backoff.rounds_left > 0 {
                thread::sleep(PAUSE_NANOSECONDS);
                backoff.rounds_left -= 1;
            }
            if backoff.rounds_left == 0 {
                let header = self.slots.header(probe.bucket);
                let seen = header.load_atomic(Acquire, Scope::Device);
                let slot = self.slot_among(probe.bucket, seen & all, key, 0);
                if (slot != ABSENT) & update.is_none() {
                    outcome.is_stored = true;
                    is_done = true;
                } else if (slot == ABSENT) & (seen & all == all) {
                    count_pass(header, hash, 1, Scope::Device);
                    probe = next_probe::trace(self.shape, probe);
                    is_done = is_over::trace(self.shape, probe);
                } else if seen & LOCK == 0
                    && header.compare_and_swap(seen, seen | LOCK, Acquire, Scope::Device) == seen
                {
                    let (taken, is_stored) =
                        self.change(probe.bucket, (slot, !seen & all), entry, quota, update);
                    header.fetch_xor(LOCK | taken, Release, Scope::Device);
                    outcome.is_new = taken != 0;
                    outcome.is_stored = is_stored;
                    is_done = true;
                } else {
                    backoff = after_failure::trace(backoff);
                }
            }
        }
        if !outcome.is_new {
            self.take_back_passes(first, probe.round);
        }
        outcome
    }

    /// Under the lock, updates `slot` or takes a `free` one. Gives the bit that it took, and whether there was room.
    #[device]
    fn change(
        self,
        bucket: Val<u32>,
        (slot, free): (Val<u32>, Val<u32>),
        entry: &[Val<u32>],
        quota: Quota,
        update: Option<Update>,
    ) -> (Val<u32>, Val<bool>) {
        if slot != ABSENT {
            let has_room = update.map_or(Val::new(true), |update| {
                let (next, has_room) = update(self.slots.value(bucket, slot));
                self.slots.set_value(bucket, slot, &next);
                has_room
            });
            (0u32, has_room)
        } else if quota.take_one() {
            self.slots.set_entry(bucket, free.trailing_zeros(), entry);
            (free & free.wrapping_neg(), true)
        } else {
            (0u32, false)
        }
    }
}
