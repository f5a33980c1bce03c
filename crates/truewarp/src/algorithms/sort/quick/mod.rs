//! The CPU's sort of plain 4- and 8-byte numbers: a quicksort in vector registers, which needs no scratch.
//!
//! The numbers are recoded in place as signed integers of the wanted order, and back once they are sorted.

mod network;
mod partition;
mod vectors;

use std::ops::{BitAnd, BitXor, Not};

use rayon::prelude::*;
use vectors::{Avx2, Avx512, Vector};

use crate::__support::{Family, Kind};
use crate::algorithms::only_scalar;
use crate::cpu::CHUNK;
use crate::view::Memory;
use crate::{Element, Order};

/// Vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
enum Instructions {
    Avx2,
    Avx512,
}

impl Instructions {
    /// The widest come last.
    fn available() -> impl Iterator<Item = Instructions> {
        use std::is_x86_feature_detected as has;
        let avx2 = has!("avx2") && has!("popcnt");
        avx2.then_some(Instructions::Avx2)
            .into_iter()
            .chain((avx2 && has!("avx512f")).then_some(Instructions::Avx512))
    }
}

/// A sort of one kind of number, on this processor.
#[derive(Clone, Copy)]
pub struct Quicksort {
    kind: Kind,
    instructions: Instructions,
}

impl Quicksort {
    /// Equal integers cannot be told apart, so for them it serves as the stable sort too.
    pub fn of<T: Element>(is_stable: bool) -> Option<Quicksort> {
        let kind = only_scalar::<T>()
            .filter(|kind| matches!(kind.bits, 32 | 64) && !(is_stable && kind.is_float()))?;
        Some(Quicksort { kind, instructions: Instructions::available().last()? })
    }

    /// # Safety
    ///
    /// It was made for `T`, and `items` holds `len` of them on the CPU that may be written.
    pub unsafe fn sort<T: Element>(self, items: Memory<T>, len: usize, order: Order) {
        // SAFETY: passed on to the caller.
        unsafe { self.sort_bits(items.host_ptr().cast(), len, order) }
    }

    /// Not generic, so the networks are compiled once.
    unsafe fn sort_bits(self, start: *mut u8, len: usize, order: Order) {
        use std::slice::from_raw_parts_mut as keys;
        let kind = self.kind;
        // SAFETY: the items are aligned numbers of this size, and the processor has the instructions.
        unsafe {
            match (self.instructions, kind.bits) {
                (Instructions::Avx2, 32) => {
                    sort::<Avx2<i32>>(keys(start.cast(), len), Code::new(kind, order))
                }
                (Instructions::Avx2, _) => sort::<Avx2<i64>>(keys(start.cast(), len), Code::new(kind, order)),
                (Instructions::Avx512, 32) => {
                    sort::<Avx512<i32>>(keys(start.cast(), len), Code::new(kind, order))
                }
                (Instructions::Avx512, _) => {
                    sort::<Avx512<i64>>(keys(start.cast(), len), Code::new(kind, order))
                }
            }
        }
    }
}

/// `i32` or `i64`.
trait Key:
    Copy + Ord + Send + Sync + From<i8> + Not<Output = Self> + BitAnd<Output = Self> + BitXor<Output = Self>
{
    const MAX: Self;
    /// The bit patterns of NaNs of one sign, in the float of this size.
    const NANS: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! keys {
    ($($key:ty: $float:ty),*) => {$(
        impl Key for $key {
            const MAX: Self = <$key>::MAX;
            const NANS: Self = (1 << (<$float>::MANTISSA_DIGITS - 1)) - 1;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}

keys!(i32: f32, i64: f64);

/// Takes a number's bits to a signed integer that sorts as the number should, one to one.
#[derive(Clone, Copy)]
struct Code<K> {
    /// The bits of a negative number that count the wrong way.
    magnitude: K,
    flip: K,
    /// Subtracting this wraps the NaNs at the low end around to the high one.
    low_nans: K,
}

impl<K: Key> Code<K> {
    fn new(kind: Kind, order: Order) -> Code<K> {
        let only_if = |condition, bits| if condition { bits } else { K::from(0) };
        Code {
            magnitude: only_if(kind.is_float(), K::MAX),
            flip: only_if(kind.family == Family::Unsigned, !K::MAX)
                ^ only_if(order == Order::Descending, K::from(-1)),
            low_nans: only_if(kind.is_float(), K::NANS),
        }
    }

    fn changes_bits(self) -> bool {
        [self.magnitude, self.flip] != [K::from(0); 2]
    }

    #[inline(always)]
    fn mirror(self, bits: K) -> K {
        if bits < K::from(0) { bits ^ self.magnitude } else { bits }
    }

    #[inline(always)]
    fn encode(self, bits: K) -> K {
        (self.mirror(bits) ^ self.flip).minus(self.low_nans)
    }

    #[inline(always)]
    fn decode(self, key: K) -> K {
        self.mirror(key.plus(self.low_nans) ^ self.flip)
    }
}

/// # Safety
///
/// Here and below, the processor has the instructions of `V`.
unsafe fn sort<V: Vector>(keys: &mut [V::Key], code: Code<V::Key>) {
    if keys.is_sorted_by_key(|&bits| code.encode(bits)) {
        return;
    }
    let depth = 2 * keys.len().ilog2();
    // SAFETY: passed on to the caller.
    unsafe {
        if code.changes_bits() {
            keys.par_chunks_mut(CHUNK).for_each(|keys| recode::<V>(keys, move |bits| code.encode(bits)));
        }
        sort_in_parallel::<V>(keys, depth, code);
    }
}

unsafe fn recode<V: Vector>(keys: &mut [V::Key], change: impl Fn(V::Key) -> V::Key) {
    // SAFETY: passed on to the caller.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || keys.iter_mut().for_each(|key| *key = change(*key)),
        );
    }
}

/// Each part is decoded while it is still in the cache.
unsafe fn sort_in_parallel<V: Vector>(keys: &mut [V::Key], depth: u32, code: Code<V::Key>) {
    // SAFETY: passed on to the caller.
    unsafe {
        let decode = |keys: &mut [V::Key]| {
            if code.changes_bits() {
                recode::<V>(keys, move |key| code.decode(key));
            }
        };
        if keys.len() <= CHUNK || depth == 0 {
            sort_alone::<V>(keys, depth);
            return decode(keys);
        }
        let [low, settled, high] = partition::split::<V>(keys);
        decode(settled);
        rayon::join(
            || sort_in_parallel::<V>(low, depth - 1, code),
            || sort_in_parallel::<V>(high, depth - 1, code),
        );
    }
}

/// Past `depth` the pivots have been so poor that the standard sort takes over, which bounds the time.
unsafe fn sort_alone<V: Vector>(keys: &mut [V::Key], depth: u32) {
    // SAFETY: passed on to the caller.
    unsafe {
        if keys.len() <= network::MAX_ROWS * V::LANES {
            network::sort::<V>(keys);
        } else if depth == 0 {
            keys.sort_unstable();
        } else {
            let [low, _, high] = partition::split::<V>(keys);
            sort_alone::<V>(low, depth - 1);
            sort_alone::<V>(high, depth - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::DevicePtr;
    use crate::{Op, Scalar};

    /// The public calls reach only the widest instructions.
    fn assert_sorts<T: Scalar>(make: fn(u64) -> T, bits_of: fn(T) -> u64) {
        let lengths = (0..300).step_by(7).chain([64, 128, 256, 257, 1000, 5000, CHUNK + 999]);
        for (instructions, len) in
            Instructions::available().flat_map(|set| lengths.clone().map(move |len| (set, len)))
        {
            let values: Vec<_> = (0..[1, 3, len + 1][len % 3]).map(|_| fastrand::u64(..)).collect();
            let extremes =
                [0, 1, u64::MAX, 1 << 31, 1 << 63, u64::MAX >> 1, u64::MAX >> 33, 0xff80_0000, 0xfff << 52];
            let pick = |_| {
                make(*fastrand::choice(if fastrand::u8(..) < 9 { &extremes[..] } else { &values }).unwrap())
            };
            let mut items: Vec<_> = (0..len).map(pick).collect();
            let census = |items: &[T]| {
                let mut bits: Vec<_> = items.iter().copied().map(bits_of).collect();
                bits.sort_unstable();
                bits
            };
            let (before, order) = (census(&items), [Order::Ascending, Order::Descending][len % 2]);
            let memory = Memory::<T>::new(DevicePtr::new(items.as_mut_ptr().expose_provenance() as u64));
            // SAFETY: the sort is for `T`, and the vector is ours.
            unsafe {
                Quicksort { instructions, ..Quicksort::of::<T>(false).unwrap() }.sort(memory, len, order)
            };
            assert!(items.is_sorted_by(|&a, &b| !order.call((b, a))), "{instructions:?}, {len}");
            assert!(census(&items) == before, "{instructions:?}, {len}");
        }
    }

    #[test]
    fn every_set_of_instructions_sorts_every_kind() {
        fastrand::seed(1);
        assert_sorts(|bits| bits as u32, u64::from);
        assert_sorts(|bits| bits as i32, |item| item as u64);
        assert_sorts(|bits| bits, |item| item);
        assert_sorts(|bits| bits as i64, |item| item as u64);
        assert_sorts(|bits| f32::from_bits(bits as u32), |item| item.to_bits().into());
        assert_sorts(f64::from_bits, f64::to_bits);
    }
}
