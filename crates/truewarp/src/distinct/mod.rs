//! The distinct values of unsorted numbers, and which numbers are among some others.
//!
//! Apart from their sorts, both compare only bits, so the types of one size share their code.

mod deduplication;
mod membership;

use crate::kernel::host::cast;
use crate::kernel::kind::Kind;
use crate::order::{layout, with_radix};
use crate::{Buffer, Integer, Number, Op, Order, Result, Source, View, op};

/// With fewer items for each multiprocessor, the waits of deduplication take longer than sorting the repeats.
const MIN_THINNED: usize = 1 << 16;

impl<T: Number, S: Source<Item = T>> View<'_, S> {
    /// Each value once, in ascending order. Waits, to learn how many there are.
    ///
    /// As in NumPy's `unique`, the two zeros are one value, which is given as +0, and so are all NaNs.
    ///
    /// ```
    /// let device = truewarp::Device::best();
    /// let (visits, banned) = (device.upload(&[7, 3, 7, 9])?, device.upload(&[9, 3])?);
    /// let (pages, counts) = visits.iter().distinct_with_counts()?;
    /// assert_eq!((pages.to_vec()?, counts.to_vec()?), (vec![3, 7, 9], vec![1, 2, 1]));
    /// assert_eq!(visits.iter().is_in(&banned)?.to_vec()?, [false, true, false, true]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    pub fn distinct(&self) -> Result<Buffer<T>> {
        self.device().require_able_to_wait()?;
        with_radix!(U in [u8, u16, u32, u64, u128] for T => {
            let sorted = self.thinned_and_sorted::<U>()?;
            Ok(sorted.iter().bits::<U>().map(canonical(T::KIND, 0)).unique().collect()?.into_numbers())
        }, else unreachable!("no number has more than 16 bytes"))
    }

    /// As [`distinct`](Self::distinct), with the number of times that each value comes.
    #[doc(alias = "value_counts")]
    pub fn distinct_with_counts(&self) -> Result<(Buffer<T>, Buffer<u64>)> {
        self.device().require_able_to_wait()?;
        let sorted = self.sorted_numbers()?;
        with_radix!(U in [u8, u16, u32, u64, u128] for T => {
            let (values, counts) = sorted.iter().bits::<U>().map(canonical(T::KIND, 0)).run_length_encode()?;
            Ok((values.into_numbers(), counts))
        }, else unreachable!("no number has more than 16 bytes"))
    }

    fn sorted_numbers(&self) -> Result<Buffer<T>> {
        self.clone().along(&[self.len()], 0).sorted_unstable(Order::Ascending)
    }

    /// Some of the items in order, among them one of each pattern of bits. `U` has their size.
    fn thinned_and_sorted<U: Integer>(&self) -> Result<Buffer<T>> {
        let is_long = |multiprocessors: u32| self.len() >= MIN_THINNED * multiprocessors as usize;
        if const { matches!(size_of::<T>(), 4 | 8) }
            && self.device().queue().is_some_and(|queue| is_long(queue.gpu().properties().multiprocessors))
        {
            return self.with_stored(|items| {
                match deduplication::with_fewer_repeats(items.clone().bits::<U>())? {
                    Some(kept) => kept.into_numbers::<T>().iter().sorted_numbers(),
                    None => items.sorted_numbers(),
                }
            });
        }
        self.sorted_numbers()
    }
}

/// Takes the bits of numbers of this kind to keys: both zeros to +0, and every NaN to the quiet one with this payload.
fn canonical<U: Integer>(kind: Kind, payload: u64) -> impl Op<(U,), Output = U> {
    let [magnitude, infinity, nan] = if kind.is_float() {
        let (_, all, _, infinity) = layout::<u64>(kind);
        [all >> 1, infinity, infinity | infinity >> 1 | payload].map(cast::<u64, U>)
    } else {
        [cast::<i8, U>(-1); 3]
    };
    op!(|bits: U| {
        let size = bits & magnitude;
        if size > infinity {
            nan
        } else if size == 0 as U {
            size
        } else {
            bits
        }
    })
}
