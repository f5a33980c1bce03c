//! One thread's work on a table as operators, so that views carry it to every device.
//!
//! They reach memory through its address, under the rules of [`crate::compose`].

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use super::cpu::HostTable;
use super::gpu::KernelTable;
use super::layout::{ABSENT, Buckets, Found, HEAD_WORDS, Layout, home};
use crate::compose::chain;
use crate::kernel::{Closure, Dev};
use crate::{Element, Op, op};

/// A table's memory and hasher, which owns neither. Every step takes canonical keys.
#[derive(Clone, Copy)]
pub struct Steps<K, V, H> {
    buckets: Buckets,
    hasher: H,
    entry: PhantomData<(K, V)>,
}

/// Makes a step from its two forms. Both get the table, the key's hash and the argument.
macro_rules! step {
    ($steps:ident, $Argument:ty, |$table:ident, $hash:ident of $key:ident in $argument:pat_param|
        $host:expr, $traced:expr) => {{
        let Steps { buckets, hasher, .. } = $steps;
        Closure::<($Argument,), _, _, _>::from_parts(
            (buckets, hasher.captures()),
            #[inline(always)]
            move |(buckets, _), ($argument,)| {
                // SAFETY: `Steps::new` and each step pass its contract on to their callers.
                let ($table, $hash) = (unsafe { HostTable::<K, V>::new(buckets) }, hasher.call(($key,)));
                $host
            },
            move |(buckets, captures): Dev<(Buckets, H::Captures)>, ($argument,)| {
                let ($table, $hash) = (KernelTable::<K, V>::new(buckets), hasher.trace(captures, ($key,)));
                $traced
            },
        )
    }};
}

impl<K: Element, V: Element, H: Op<(K,), Output = u32>> Steps<K, V, H> {
    /// # Safety
    ///
    /// The buckets are laid out for these types, and live until the steps have run. A launch that writes
    /// to them uses no steps but `remove`, or but `add` and `merge`.
    pub unsafe fn new(buckets: Buckets, hasher: H) -> Self {
        Steps { buckets, hasher, entry: PhantomData }
    }

    /// Takes a key to the address that its search reads first.
    pub fn home_address(self) -> impl Op<(K,), Output = u64> {
        let (heads, buckets) = (self.buckets.heads.address(), self.buckets.shape.buckets);
        chain(self.hasher, op!(|hash: u32| heads + home(buckets, hash) as u64 * 4 * HEAD_WORDS as u64))
    }

    /// Takes a key to where its search ends.
    pub fn search(self) -> impl Op<(K,), Output = Found> {
        step!(self, K, |table, hash of key in key| table.search(hash, key), table.search(hash, key).0)
    }

    /// Takes a key to its value, or zero, and whether it is there.
    pub fn find(self) -> impl Op<(K,), Output = (V, bool)> {
        step!(self, K, |table, hash of key in key|
            match table.search(hash, key) {
                Found { slot: ABSENT, .. } => (V::zeroed(), false),
                Found { probe, slot } => (table.value(probe.bucket, slot), true),
            },
            table.find(hash, key)
        )
    }

    /// Adds an entry. Its key must be absent and come once, and there must be room.
    pub fn add(self) -> impl Op<((K, V),), Output = ()> {
        step!(self, (K, V), |table, hash of key in (key, value)|
            table.add(hash, (key, value)),
            table.add(hash, (key, value))
        )
    }

    /// Erases a key. As [`find`](Self::find), but of equal keys only one gets the value.
    pub fn remove(self) -> impl Op<(K,), Output = (V, bool)> {
        step!(self, K, |table, hash of key in key|
            table.remove(hash, key).map_or((V::zeroed(), false), |value| (value, true)),
            table.remove(hash, key)
        )
    }

    /// Combines the value at a bucket and slot with a later one. Each slot must be occupied and come once.
    pub fn merge<O: Op<(V, V), Output = V>>(self, op: O) -> impl Op<(((u32, u32), V),), Output = ()> {
        Closure::<(((u32, u32), V),), _, _, _>::from_parts(
            (self.buckets, op.captures()),
            #[inline(always)]
            move |(buckets, _), (((bucket, slot), later),)| {
                // SAFETY: passed on to the caller.
                let table = unsafe { HostTable::<K, V>::new(buckets) };
                table.set_value(bucket, slot, op.call((table.value(bucket, slot), later)));
            },
            move |(buckets, captures): Dev<(Buckets, O::Captures)>, (((bucket, slot), later),)| {
                let slots = KernelTable::<K, V>::new(buckets).slots;
                slots.set_value(bucket, slot, op.trace(captures, (slots.value(bucket, slot), later)));
            },
        )
    }

    /// Takes the number of a slot to its entry, and whether that is real.
    pub fn entry(self) -> impl Op<(u64,), Output = ((K, V), bool)> {
        let per_bucket = Layout::<K, V>::SLOTS as u64;
        Closure::<(u64,), _, _, _>::from_parts(
            self.buckets,
            #[inline(always)]
            |buckets, (number,)| {
                let per_bucket = Layout::<K, V>::SLOTS as u64;
                let (bucket, slot) = ((number / per_bucket) as u32, (number % per_bucket) as u32);
                // SAFETY: passed on to the caller.
                let table = unsafe { HostTable::<K, V>::new(buckets) };
                let is_occupied = table.header(bucket).load(Relaxed) >> slot & 1 == 1;
                ((table.key(bucket, slot), table.value(bucket, slot)), is_occupied)
            },
            move |buckets, (number,)| {
                let (bucket, slot) =
                    ((number / per_bucket).cast::<u32>(), (number % per_bucket).cast::<u32>());
                let slots = KernelTable::<K, V>::new(buckets).slots;
                let is_occupied = (slots.header(bucket).load() >> slot & 1).eq(1);
                ((slots.key(bucket, slot), slots.value(bucket, slot)), is_occupied)
            },
        )
    }
}
