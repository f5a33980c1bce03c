//! Operands at the edges of each type, and seeded random ones.

use fastrand::Rng;
use truewarp::{bf16, f16};

pub trait Operands: Copy {
    /// Few enough to try every pair.
    fn edges() -> Vec<Self>;
    /// The values around each power of two, where conversions round and saturate.
    fn boundaries() -> Vec<Self>;
    fn random(rng: &mut Rng) -> Self;

    fn singles() -> Vec<Self> {
        let mut rng = Rng::with_seed(1);
        [Self::edges(), Self::boundaries(), (0..100).map(|_| Self::random(&mut rng)).collect()].concat()
    }

    fn pairs() -> Vec<(Self, Self)> {
        let (mut rng, edges) = (Rng::with_seed(2), Self::edges());
        let mut pairs: Vec<_> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).collect();
        pairs.extend(Self::singles().into_iter().map(|a| (a, Self::random(&mut rng))));
        pairs
    }
}

impl Operands for bool {
    fn edges() -> Vec<bool> {
        vec![false, true]
    }

    fn boundaries() -> Vec<bool> {
        Vec::new()
    }

    fn random(rng: &mut Rng) -> bool {
        rng.bool()
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Operands for $type {
            fn edges() -> Vec<Self> {
                let (bits, half) = (Self::BITS as Self, 1 << (Self::BITS / 2));
                let small = [0, 1, 2, 3, 7, !0, !1, bits - 1, bits, bits + 1, bits / 2, half, half - 1];
                [&small[..], &[Self::MIN, Self::MIN + 1, Self::MAX, Self::MAX / 2, Self::MAX / 2 + 1]].concat()
            }

            fn boundaries() -> Vec<Self> {
                let around = |bit: u32| {
                    let power: Self = 1 << bit;
                    let tie = |digits| power | power.checked_shr(digits).unwrap_or(0);
                    [power, power.wrapping_sub(1), power.wrapping_neg(), tie(24), tie(24) | 1, tie(53), tie(53) | 1]
                };
                (0..Self::BITS).flat_map(around).collect()
            }

            fn random(rng: &mut Rng) -> Self {
                rng.u128(..) as Self >> rng.u32(..Self::BITS)
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! floats {
    ($($type:ty: $from_f64:expr;)*) => {$(
        impl Operands for $type {
            fn edges() -> Vec<Self> {
                let plain = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, f64::INFINITY, f64::NAN].map($from_f64);
                let below_half = Self::from_bits(plain[2].to_bits() - 1);
                let signalling = Self::from_bits(Self::INFINITY.to_bits() + 1);
                let extreme = [Self::from_bits(1), Self::MIN_POSITIVE, Self::MAX, below_half, signalling];
                plain.into_iter().chain(extreme).flat_map(|x| [x, -x]).collect()
            }

            fn boundaries() -> Vec<Self> {
                let around = |exponent| {
                    let bits = $from_f64(2f64.powi(exponent)).to_bits();
                    [bits.saturating_sub(1), bits, bits + 1].map(Self::from_bits)
                };
                (-26..130).flat_map(around).flat_map(|x| [x, -x]).collect()
            }

            fn random(rng: &mut Rng) -> Self {
                if rng.bool() { Self::from_bits(rng.u64(..) as _) } else { $from_f64(rng.f64() * 600.0 - 300.0) }
            }
        }
    )*};
}

floats! {
    f16: f16::from_f64;
    bf16: bf16::from_f64;
    f32: |x: f64| x as f32;
    f64: |x: f64| x;
}

/// Pairs that no test's arithmetic overflows on, so that plain Rust can be the reference.
pub fn small_pairs() -> Vec<(u32, u32)> {
    (0..24).flat_map(|a| (0..24).map(move |b| (a, b))).collect()
}

pub fn random_words(len: usize) -> Vec<u32> {
    let mut rng = Rng::with_seed(3);
    (0..len).map(|_| rng.u32(..)).collect()
}

/// The map `x * factor + term`. Composing such maps is associative but not commutative, and has no
/// absorbing value while the factors are odd, so any wrong item or order changes the result.
pub type Affine = (u32, u64);

#[truewarp::operator]
pub fn compose(first: Affine, second: Affine) -> Affine {
    (
        first.0 * second.0,
        ((first.1 as u32) * second.0 + second.1 as u32) as u64 | ((first.1 ^ second.1) >> 32 << 32),
    )
}

pub fn random_maps(len: usize) -> Vec<Affine> {
    let mut rng = Rng::with_seed(4);
    (0..len).map(|_| (rng.u32(..) | 1, rng.u64(..))).collect()
}

pub fn running_compositions(maps: &[Affine]) -> Vec<Affine> {
    let mut results = maps.to_vec();
    (1..results.len()).for_each(|index| results[index] = compose(results[index - 1], maps[index]));
    results
}
