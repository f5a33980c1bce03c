//! Reduces a batch to one entry for each key, before the table is touched.
//!
//! A stable sort by hash brings equal keys together, in their order, and a segmented scan combines each
//! run of them. So the time does not depend on how often keys repeat, the operator need only be
//! associative, and no two threads ever insert one key.
//!
//! Different keys with one hash can still interleave. The first run of a key therefore leads: it looks
//! along its hash for the later ones.
//!
//! Where a run lies decides how the scan brackets it, and so how floats are rounded. A batch of floats is
//! therefore sorted by key, which does not depend on the hasher's secret.

use super::keyed::Room;
use super::keys::{self, same, traced_same, with_edge};
use crate::algorithms::{LEFT, RIGHT, key_of};
use crate::compose::host_load;
use crate::kernel::{Closure, Dev, DevicePtr, Ptr, Val, Var, device};
use crate::{Buffer, Element, Filtered, Op, Order, Pending, Result, Slice, Source, View, op};

/// Fewer keys than this lie in the cache, in any order.
const MIN_SWEPT_RUNS: usize = 1 << 17;

/// The entries with canonical keys, stably sorted by `hash * buckets >> shift`, which fits in `bytes`.
pub fn sorted<K: Element, V: Element>(
    entries: &View<'_, impl Source<Item = (K, V)>>,
    hasher: impl Op<(K,), Output = u32>,
    (buckets, shift): (u32, u32),
    bytes: usize,
) -> Result<Buffer<(K, V)>> {
    let radix = op!(|(key, _): (K, V)| ((hasher.call((key,)) as u64 * buckets as u64) >> shift) as u32);
    let mut sorted = room_to_sort(entries)?;
    with_canonical_keys(entries).sort_by_low_bytes_into(radix, bytes, &mut sorted)?;
    Ok(sorted)
}

pub fn sorted_by_key<K: Element, V: Element>(
    entries: &View<'_, impl Source<Item = (K, V)>>,
) -> Result<Buffer<(K, V)>> {
    let mut sorted = room_to_sort(entries)?;
    with_canonical_keys(entries).sort_by_key_into(key_of(), Order::Ascending, &mut sorted)?;
    Ok(sorted)
}

fn room_to_sort<S: Source>(entries: &View<'_, S>) -> Result<Buffer<S::Item>> {
    entries.source()?;
    // SAFETY: a sort writes every item, and callers drop the buffer within their call.
    unsafe { Buffer::scratch(entries.device(), entries.len()) }
}

fn with_canonical_keys<'a, K: Element, V: Element, S: Source<Item = (K, V)>>(
    entries: &View<'a, S>,
) -> View<'a, impl Source<Item = (K, V)> + use<K, V, S>> {
    let canonical = keys::canonical();
    entries.clone().map(op!(|(key, value): (K, V)| (canonical.call((key,)), value)))
}

pub fn sorted_by_hash<K: Element, V: Element>(
    entries: &View<'_, impl Source<Item = (K, V)>>,
    hasher: impl Op<(K,), Output = u32>,
) -> Result<Buffer<(K, V)>> {
    sorted(entries, hasher, (1, 0), size_of::<u32>())
}

/// One entry for each run of one key. If a key has several, they lie among runs of its hash.
pub struct Runs<K, V> {
    /// Only the first `count` are written.
    entries: Buffer<(K, V)>,
    count: Pending<u64>,
}

impl<K: Element, V: Element> Runs<K, V> {
    fn new(ends: View<'_, impl Source<Item = ((K, V), bool)>>) -> Result<Self> {
        // SAFETY: nothing reads past the count, and callers drop the runs within their call.
        let mut entries = unsafe { Buffer::scratch(ends.device(), ends.len())? };
        Ok(Runs { count: Filtered::new(ends).write_into(&mut entries)?, entries })
    }

    /// Keeps the first value of each run.
    pub fn first_of_each(sorted: &Slice<(K, V)>) -> Result<Self> {
        Runs::new(sorted.iter().with_neighbours::<LEFT>().map(with_edge()))
    }

    /// Combines the values of each run, in order.
    pub fn combined<O: Op<(V, V), Output = V>>(
        sorted: View<'_, impl Source<Item = (K, V)>>,
        op: O,
    ) -> Result<Self> {
        let starts = sorted.clone().with_neighbours::<LEFT>().map(with_edge());
        // SAFETY: the scan writes every item.
        let mut totals = unsafe { Buffer::scratch(sorted.device(), sorted.len())? };
        starts
            .map(op!(|((_, value), starts): ((K, V), bool)| (value, starts)))
            .inclusive_scan_into(within_runs(op), &mut totals)?;
        let ends = sorted.with_neighbours::<RIGHT>().map(with_edge()).zip(&totals);
        let ends =
            ends.map(op!(|(((key, _), ends), (total, _)): (((K, V), bool), (V, bool))| ((key, total), ends)));
        Runs::new(ends)
    }

    /// Sorts many runs of distinct keys by the top of their hashes, so that they sweep the table. That takes a wait,
    /// to learn their number.
    pub fn in_table_order(self, hasher: impl Op<(K,), Output = u32>, room: Room) -> Result<Self> {
        if room == Room::WithinCapacity || self.bound() < MIN_SWEPT_RUNS {
            return Ok(self);
        }
        let runs = self.count.get()? as usize;
        if runs < MIN_SWEPT_RUNS {
            return Ok(self);
        }
        Ok(Runs {
            entries: sorted(&self.entries.slice(..runs), hasher, (1, u16::BITS), size_of::<u16>())?,
            ..self
        })
    }

    pub fn count(&self) -> &Slice<u64> {
        self.count.as_slice()
    }

    /// The most that there can be.
    pub fn bound(&self) -> usize {
        self.entries.len()
    }

    /// Takes the number of a run to its key, and whether no earlier run has that key.
    ///
    /// # Safety
    ///
    /// It runs on this stream while the runs live, on numbers below their count.
    pub unsafe fn leader<H: Op<(K,), Output = u32>>(
        &self,
        hasher: H,
    ) -> impl Op<(u64,), Output = (K, bool)> + use<K, V, H> {
        #[device]
        fn leads<K: Element, V: Element>(
            runs: Ptr<(K, V)>,
            own: Val<u64>,
            hash: impl Fn(Dev<K>) -> Val<u32>,
        ) -> Dev<(K, bool)> {
            let key = runs.at(own).load().0;
            let (own_hash, mut next, mut leads) = (hash(key), own, true);
            while leads & (next > 0) {
                next -= 1;
                let other = runs.at(next).load().0;
                if hash(other) != own_hash {
                    break;
                }
                leads = !traced_same::<K>(other, key);
            }
            (key, leads)
        }
        // SAFETY: both forms read the same runs, whose numbers are at most the caller's.
        unsafe {
            Closure::<(u64,), _, _, _>::from_parts(
                (self.entries.as_device_ptr(), hasher.captures()),
                #[inline(always)]
                move |(runs, _), (own,)| {
                    let key_at = |number| host_load(runs, number).0;
                    let (key, hash) = (key_at(own), hasher.call((key_at(own),)));
                    let mut alike =
                        (0..own).rev().map(key_at).take_while(|&other| hasher.call((other,)) == hash);
                    (key, !alike.any(|other| same(other, key)))
                },
                move |(runs, captures): (Ptr<(K, V)>, Dev<H::Captures>), (own,)| {
                    leads::<K, V>(runs, own, |key| hasher.trace(captures, (key,)))
                },
            )
        }
    }

    /// Takes the number of a run to its key, and its value combined with those of the key's later runs.
    ///
    /// # Safety
    ///
    /// As for [`leader`](Self::leader).
    pub unsafe fn total<H: Op<(K,), Output = u32>, O: Op<(V, V), Output = V>>(
        &self,
        hasher: H,
        op: O,
    ) -> impl Op<(u64,), Output = (K, V)> + use<K, V, H, O> {
        #[device]
        fn total<K: Element, V: Element>(
            (runs, count): (Ptr<(K, V)>, Val<u64>),
            own: Val<u64>,
            hash: impl Fn(Dev<K>) -> Val<u32>,
            op: impl Fn(Dev<V>, Dev<V>) -> Dev<V>,
        ) -> Dev<(K, V)> {
            let (key, first) = runs.at(own).load();
            let (own_hash, mut next) = (hash(key), own + 1);
            let total = Var::<Dev<V>>::new(first);
            while next < count {
                let (other, value) = runs.at(next).load();
                if hash(other) != own_hash {
                    break;
                }
                if traced_same::<K>(other, key) {
                    total.set(op(total.get(), value));
                }
                next += 1;
            }
            (key, total.get())
        }
        type Captures<K, V, H, O> = (DevicePtr<(K, V)>, DevicePtr<u64>, H, O);
        // SAFETY: both forms read the same runs, whose numbers are below the count.
        unsafe {
            Closure::<(u64,), _, _, _>::from_parts(
                (
                    self.entries.as_device_ptr(),
                    self.count().as_device_ptr(),
                    hasher.captures(),
                    op.captures(),
                ),
                #[inline(always)]
                move |(runs, count, ..), (own,)| {
                    let (count, run_at) = (host_load(count, 0), |number| host_load(runs, number));
                    let (key, first) = run_at(own);
                    let hash = hasher.call((key,));
                    let alike =
                        (own + 1..count).map(run_at).take_while(|&(other, _)| hasher.call((other,)) == hash);
                    let own = alike.filter(|&(other, _)| same(other, key));
                    (key, own.fold(first, |total, (_, value)| op.call((total, value))))
                },
                move |(runs, count, of_hasher, of_op): Dev<Captures<K, V, H::Captures, O::Captures>>,
                      (own,)| {
                    let hash = |key| hasher.trace(of_hasher, (key,));
                    total::<K, V>((runs, count.load()), own, hash, |a, b| op.trace(of_op, (a, b)))
                },
            )
        }
    }
}

/// `op` on values that say whether they start a run, which it does not combine across.
fn within_runs<V: Element, O: Op<(V, V), Output = V>>(
    op: O,
) -> impl Op<((V, bool), (V, bool)), Output = (V, bool)> {
    op!(|a: (V, bool), b: (V, bool)| (if b.1 { b.0 } else { op.call((a.0, b.0)) }, a.1 | b.1))
}
