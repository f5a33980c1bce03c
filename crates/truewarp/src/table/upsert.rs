//! Inserting from a user's kernel, where any threads may bring the same key at the same time.
//!
//! A thread holds the lock of one bucket at a time. Nothing is erased meanwhile, so buckets only fill:
//! two threads with one key both stop at the first bucket that has room, and the later finds the key there.

use super::gpu::{KernelTable, count_pass};
use super::layout::*;
use crate::__support::packed::pack;
use crate::Element;
use crate::kernel::Ordering::{Acquire, Relaxed, Release};
use crate::kernel::{Dev, Ptr, Scope, Val, Var, device, select, thread};
use crate::table::Insertion;

const PAUSE_NANOSECONDS: u32 = 64;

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
pub type Update<'a, V> = &'a dyn Fn(Dev<V>) -> Dev<(V, bool)>;

impl<K: Element, V: Element> KernelTable<K, V> {
    /// Adds the entry if its key is new and the quota allows, and otherwise runs `update` under the lock.
    #[device]
    pub fn upsert(
        self,
        hash: Val<u32>,
        (key, value): Dev<(K, V)>,
        quota: Quota,
        update: Option<Update<'_, V>>,
    ) -> Dev<Insertion> {
        let earlier = self.search_among_writers(hash, key, Acquire);
        let is_there = earlier.slot != ABSENT;
        let first = select(is_there, earlier.probe, first_probe::trace(self.shape, hash));
        let outcome = Var::new(Insertion { is_new: false, is_stored: true });
        if update.is_some() || !is_there {
            let mut probe = first;
            let mut is_done = false;
            // The locked part lies within the loop, so a holder never waits for the rest of its warp.
            while !is_done {
                let header = self.slots.header(probe.bucket);
                let seen = header.fetch_or(LOCK, Acquire, Scope::Device);
                if seen & LOCK == 0 {
                    let (taken, result, ends) = self.upsert_locked(probe, seen, (key, value), quota, update);
                    header.fetch_xor(LOCK | taken, Release, Scope::Device);
                    outcome.set(result);
                    if !ends {
                        probe = next_probe::trace(self.shape, probe);
                    }
                    is_done = ends | is_over::trace(self.shape, probe);
                } else {
                    thread::sleep(PAUSE_NANOSECONDS);
                }
            }
            if !outcome.get().is_new {
                self.take_back_passes(first, probe.round);
            }
        }
        outcome.get()
    }

    /// Gives the bit of the slot that it took, the outcome so far, and whether that is final.
    #[device]
    fn upsert_locked(
        self,
        probe: Dev<Probe>,
        header: Val<u32>,
        (key, value): Dev<(K, V)>,
        quota: Quota,
        update: Option<Update<'_, V>>,
    ) -> Dev<(u32, Insertion, bool)> {
        let (bucket, all) = (probe.bucket, Layout::<K, V>::ALL_SLOTS);
        let (slot, free) = (self.slot_among(bucket, header & all, &pack::<K>(key), 0), !header & all);
        let mut taken = 0u32;
        let mut is_stored = false;
        if slot != ABSENT {
            is_stored = update.map_or(Val::new(true), |update| {
                let (next, has_room) = update(self.slots.value(bucket, slot));
                self.slots.set_value(bucket, slot, next);
                has_room
            });
        } else if free == 0 {
            count_pass(self.slots.header(bucket), probe.hash, 1, Scope::Device);
        } else if quota.take_one() {
            self.slots.set_entry(bucket, free.trailing_zeros(), (key, value));
            taken = free & free.wrapping_neg();
            is_stored = true;
        }
        let mut outcome = Insertion::zeroed();
        outcome.is_new = taken != 0;
        outcome.is_stored = is_stored;
        (taken, outcome, (slot != ABSENT) | (free != 0))
    }
}
