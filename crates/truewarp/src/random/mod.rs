//! Random numbers, the same on every device.
//!
//! A seed names a sequence. [`Device::random`], [`Device::random_range`] and [`Device::random_normal`] view one, and
//! the functions here give the number at an index of it, in an operator, in a kernel or on the host.
//!
//! ```
//! use truewarp::{Device, op, random};
//!
//! let (device, seed) = (Device::best(), 7);
//! let viewed = device.random::<f32>(seed, 5).to_vec()?;
//! assert_eq!(device.range(0..5).map(op!(|i: u64| random::uniform_f32(seed, i))).to_vec()?, viewed);
//! assert_eq!(random::uniform_f32(seed, 3), viewed[3]);
//! # Ok::<(), truewarp::Error>(())
//! ```
//!
//! The generator is Philox4x32-10, which is not meant for secrets.
//!
//! One call of it gives 128 bits. A view uses them all and a function only its own share, so a view is up to
//! four times cheaper. Different functions are independent, even with one seed. Normal numbers come from the
//! Box-Muller transform. A permutation is a Feistel network of 12 rounds, computed for each index alone.
//!
//! A kernel calls a function as `random::normal_f32::trace(seed, index)`. [`split()`] gives each walker a sequence
//! of its own here:
//!
//! ```
//! use truewarp::{Device, op, random};
//!
//! let (device, seed) = (Device::virtual_gpu()?, 42);
//! let end_of_walk = op!(|walker: u64| {
//!     let (own, mut position) = (random::split(seed, walker), 0.0f32);
//!     for step in 0..25 {
//!         position += random::normal_f32(own, step);
//!     }
//!     position.powi(2)
//! });
//! let variance = device.range(0..500).map(end_of_walk).sum()?.get()? / 500.0;
//! assert!((20.0..30.0).contains(&variance));
//!
//! let mut dice = device.random_range(seed, 1..7u8, 10).collect()?;
//! dice.shuffle(seed)?;
//! assert_eq!(dice.iter().filter(op!(|face: u8| face < 1 || face > 6)).collect()?.len(), 0);
//! # Ok::<(), truewarp::Error>(())
//! ```

mod permutation;
mod source;

use std::ops::Range;

use source::Blocked;
pub use truewarp_kernel::random::*;

use crate::{Device, Error, Float, Integer, Scalar, Source, View, op};

/// What [`Device::random`] gives: integers of up to 64 bits, `bool`, `f32` and `f64`.
#[diagnostic::on_unimplemented(message = "there are no random numbers of type `{Self}`")]
pub trait Uniform: Scalar {
    #[doc(hidden)]
    fn uniform(seed: u64) -> impl Source<Item = Self>;
}

/// What [`Device::random_range`] gives: integers of up to 64 bits.
#[diagnostic::on_unimplemented(
    message = "a random range is one of integers of up to 64 bits, not of `{Self}`",
    note = "for floats, scale `random::<f32>(seed, len)` with `map`"
)]
pub trait Ranged: Integer {
    #[doc(hidden)]
    fn within(seed: u64, range: Range<Self>) -> impl Source<Item = Self>;
}

/// What [`Device::random_normal`] gives: `f32` and `f64`.
#[diagnostic::on_unimplemented(message = "normal random numbers are `f32` or `f64`, not `{Self}`")]
pub trait Normal: Float {
    #[doc(hidden)]
    fn normal(seed: u64) -> impl Source<Item = Self>;
}

/// The sequence of the function `$name`, whose arguments are `$seed`, the index and then `$more`.
macro_rules! sequence {
    ($name:ident($seed:ident $(, $more:ident)?)) => {
        Blocked::new(
            op!(|index: u64| $name($seed, index $(, $more)?)),
            op!(|block: u64| blocks::$name($seed, block $(, $more)?)),
        )
    };
}

macro_rules! integers {
    ($Word:ty, $bits:ident, $below:ident: $($T:ty)*) => {$(
        impl Uniform for $T {
            fn uniform(seed: u64) -> impl Source<Item = $T> {
                crate::view::Map::new($bits(seed), op!(|bits: $Word| bits as $T))
            }
        }

        impl Ranged for $T {
            fn within(seed: u64, Range { start, end }: Range<$T>) -> impl Source<Item = $T> {
                let offsets = $below(seed, end.abs_diff(start) as $Word);
                crate::view::Map::new(offsets, op!(|offset: $Word| start + offset as $T))
            }
        }
    )*};
}

fn words(seed: u64) -> impl Source<Item = u32> {
    sequence!(bits_u32(seed))
}

fn wide_words(seed: u64) -> impl Source<Item = u64> {
    sequence!(bits_u64(seed))
}

fn words_below(seed: u64, bound: u32) -> impl Source<Item = u32> {
    sequence!(below_u32(seed, bound))
}

fn wide_words_below(seed: u64, bound: u64) -> impl Source<Item = u64> {
    sequence!(below_u64(seed, bound))
}

integers!(u32, words, words_below: u8 u16 u32 i8 i16 i32);
integers!(u64, wide_words, wide_words_below: u64 usize i64 isize);

impl Uniform for bool {
    fn uniform(seed: u64) -> impl Source<Item = bool> {
        crate::view::Map::new(words(seed), op!(|bits: u32| bits & 1 == 1))
    }
}

macro_rules! floats {
    ($($T:ty: $uniform:ident, $normal:ident;)*) => {$(
        impl Uniform for $T {
            fn uniform(seed: u64) -> impl Source<Item = $T> {
                sequence!($uniform(seed))
            }
        }

        impl Normal for $T {
            fn normal(seed: u64) -> impl Source<Item = $T> {
                sequence!($normal(seed))
            }
        }
    )*};
}

floats! {
    f32: uniform_f32, normal_f32;
    f64: uniform_f64, normal_f64;
}

impl Device {
    /// A view of `len` random items: integers of any value, or floats that are at least 0 and below 1.
    #[doc(alias = "rand", alias = "uniform")]
    pub fn random<'a, T: Uniform>(&self, seed: u64, len: usize) -> View<'a, impl Source<Item = T> + use<T>> {
        View::new(self, T::uniform(seed), len, None)
    }

    /// A view of `len` integers from `range`, each equally likely. An empty range is an error.
    #[doc(alias = "randint")]
    pub fn random_range<'a, T: Ranged>(
        &self,
        seed: u64,
        range: Range<T>,
        len: usize,
    ) -> View<'a, impl Source<Item = T> + use<T>> {
        let view = View::new(self, T::within(seed, range.clone()), len, None);
        if range.is_empty() && len > 0 { view.failed(Error::Empty("random_range")) } else { view }
    }

    /// A view of `len` normal numbers, with mean 0 and variance 1.
    #[doc(alias = "randn")]
    pub fn random_normal<'a, T: Normal>(
        &self,
        seed: u64,
        len: usize,
    ) -> View<'a, impl Source<Item = T> + use<T>> {
        View::new(self, T::normal(seed), len, None)
    }
}
