//! An element as 32-bit words: its scalars in order of declaration, little-endian, with no padding
//! between them and zeros after them. This is what hashers read and what tables store.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::kind::{Family, Kind};
use crate::value::element::{from_pieces, to_pieces, words};
use crate::{Dev, Element, Float, Integer, Val, bf16, f16, select};

/// The words that hold a `T`.
pub const fn word_count<T: Element>() -> usize {
    byte_count::<T>().div_ceil(4)
}

/// The bytes of a `T` without its padding.
pub const fn byte_count<T: Element>() -> usize {
    T::SCALAR_BYTES
}

/// An array's length cannot depend on `T`, so the host has this much room, which the compiler trims.
const MAX_WORDS: usize = 64;

/// The words of one `T`, on the host.
#[derive(Clone, Copy)]
pub struct Packed<T>([u32; MAX_WORDS], PhantomData<T>);

impl<T: Element> Packed<T> {
    /// All zero, which is [`Element::zeroed`].
    #[inline(always)]
    pub fn zeroed() -> Packed<T> {
        const { assert!(word_count::<T>() <= MAX_WORDS, "a key, or a table's value, takes at most 256 bytes") };
        Packed([0; MAX_WORDS], PhantomData)
    }

    /// The words of `value`.
    #[inline(always)]
    pub fn new(value: T) -> Packed<T> {
        let mut packed = Packed::<T>::zeroed();
        let mut to = packed.as_mut_ptr().cast::<u8>();
        T::fields(0, &mut |offset, kind| {
            let size = kind.bits as usize / 8;
            // SAFETY: `Element` promises a scalar there, and all of them together fit in the words.
            unsafe {
                to.copy_from_nonoverlapping((&raw const value).cast::<u8>().add(offset), size);
                to = to.add(size);
            }
        });
        packed
    }

    /// The value whose words these are.
    ///
    /// # Safety
    ///
    /// They must be zero or come from a `T`, so that each `bool` is valid.
    #[inline(always)]
    pub unsafe fn value(&self) -> T {
        let (mut value, mut from) = (T::zeroed(), self.as_ptr().cast::<u8>());
        T::fields(0, &mut |offset, kind| {
            let size = kind.bits as usize / 8;
            // SAFETY: as in `new`.
            unsafe {
                (&raw mut value).cast::<u8>().add(offset).copy_from_nonoverlapping(from, size);
                from = from.add(size);
            }
        });
        value
    }
}

impl<T: Element> Deref for Packed<T> {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.0[..word_count::<T>()]
    }
}

impl<T: Element> DerefMut for Packed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.0[..word_count::<T>()]
    }
}

/// The kind of each 32-bit piece of a traced `T`.
fn piece_kinds<T: Element>() -> Vec<Kind> {
    let mut kinds = Vec::new();
    T::fields(0, &mut |_, kind| kinds.extend((0..kind.bits.div_ceil(32)).map(|_| kind)));
    kinds
}

/// The words of a traced value.
#[track_caller]
pub fn pack<T: Element>(value: Dev<T>) -> Vec<Val<u32>> {
    let (mut words, mut bit) = (vec![Val::new(0); word_count::<T>()], 0);
    for (piece, kind) in to_pieces(&value).into_iter().zip(piece_kinds::<T>()) {
        let (bits, word, shift) = (kind.bits.min(32), bit as usize / 32, bit % 32);
        let piece = if kind.is_signed() { piece & (u32::MAX >> (32 - bits)) } else { piece };
        words[word] = words[word] | piece << shift;
        if shift + bits > 32 {
            words[word + 1] = piece >> (32 - shift);
        }
        bit += bits;
    }
    words
}

/// The inverse of [`pack`].
#[track_caller]
pub fn unpack<T: Element>(words: &[Val<u32>]) -> Dev<T> {
    let (mut pieces, mut bit) = (Vec::new(), 0);
    for kind in piece_kinds::<T>() {
        let (bits, word, shift) = (kind.bits.min(32), bit as usize / 32, bit % 32);
        let high = if shift + bits > 32 { words[word + 1] << (32 - shift) } else { Val::new(0) };
        let at_top = (words[word] >> shift | high) << (32 - bits);
        pieces.push(match kind.is_signed() {
            true => (at_top.cast::<i32>() >> (32 - bits)).cast(),
            false => at_top >> (32 - bits),
        });
        bit += bits;
    }
    from_pieces(&T::zeroed().constant(), pieces)
}

/// A scalar as one or two of at most 64 bits: the offset and kind of each, upper half first.
#[inline(always)]
fn for_each_half(kind: Kind, mut visit: impl FnMut(usize, Kind)) {
    if kind.bits == 128 {
        visit(8, Kind { bits: 64, ..kind });
        visit(0, Kind { bits: 64, family: Family::Unsigned });
    } else {
        visit(0, kind);
    }
}

/// Visits the bits of each scalar of all `values` at once, in order. A 128-bit one comes as two, upper first.
#[inline(always)]
pub fn for_each_scalar<T: Element, const N: usize>(values: [T; N], mut visit: impl FnMut([u64; N], Kind)) {
    T::fields(0, &mut |offset, kind| {
        for_each_half(kind, |half, kind| {
            let mut bits = [0u64; N];
            for index in 0..N {
                let (from, to) =
                    ((&raw const values[index]).cast::<u8>(), (&raw mut bits[index]).cast::<u8>());
                // SAFETY: `Element` promises a scalar there, and at most eight bytes of it are copied.
                unsafe { to.copy_from_nonoverlapping(from.add(offset + half), kind.bits as usize / 8) };
            }
            visit(bits, kind);
        });
    });
}

/// The register of a traced scalar. The bits above a narrow one's size mean nothing.
#[derive(Clone, Copy, Debug)]
pub enum Bits {
    /// Up to 32 bits.
    Narrow(Val<u32>),
    /// 64 bits.
    Wide(Val<u64>),
}

impl Bits {
    /// The bits, extended with zeros or cut.
    #[track_caller]
    pub fn cast<U: Integer>(self) -> Val<U> {
        match self {
            Bits::Narrow(bits) => bits.cast(),
            Bits::Wide(bits) => bits.cast(),
        }
    }
}

/// As [`for_each_scalar`], for a traced value.
#[track_caller]
pub fn traced_scalars<T: Element>(value: Dev<T>) -> Vec<(Bits, Kind)> {
    let (words, mut first, mut scalars) = (words(&value), 0, Vec::new());
    T::fields(0, &mut |_, kind| {
        for_each_half(kind, |half, kind| {
            let word = words[first + half / 8];
            let bits = match kind.bits {
                _ if kind.family == Family::Bool => Bits::Narrow(Val::<bool>::from_word(word).cast()),
                64 => Bits::Wide(Val::from_word(word)),
                _ => Bits::Narrow(Val::from_word(word)),
            };
            scalars.push((bits, kind));
        });
        first += kind.bits.div_ceil(64) as usize;
    });
    scalars
}

/// Runs `$body` with `$F` as the float type of `$kind`, if it is one.
macro_rules! if_float {
    ($kind:expr, $F:ident => $body:expr) => {
        if_float!($kind, $F => $body; BrainFloat 16 bf16, Float 16 f16, Float 32 f32, Float 64 f64)
    };
    ($kind:expr, $F:ident => $body:expr; $($family:ident $bits:literal $type:ty),*) => {
        match $kind {
            $(Kind { family: Family::$family, bits: $bits } => {
                type $F = $type;
                $body
            })*
            _ => {}
        }
    };
}

/// `key` with every zero positive and every NaN the same, so that equal keys have equal words.
#[inline(always)]
pub fn canonical<T: Element>(mut key: T) -> T {
    T::fields(0, &mut |offset, kind| {
        if_float!(kind, F => {
            // SAFETY: `Element` promises an `F` at this offset.
            let field = unsafe { &mut *(&raw mut key).byte_add(offset).cast::<F>() };
            if field.is_nan() {
                *field = F::NAN;
            } else if *field == F::zeroed() {
                *field = F::zeroed();
            }
        });
    });
    key
}

/// As [`canonical`], for a traced key.
#[track_caller]
pub fn traced_canonical<T: Element>(key: Dev<T>) -> Dev<T> {
    fn mend<F: Float>(pieces: &mut [Val<u32>], nan: F) {
        let field = from_pieces(&Val::new(nan), pieces.to_vec());
        let mended = select(field.is_nan(), nan, select(field.eq(F::zeroed()), F::zeroed(), field));
        pieces.copy_from_slice(&to_pieces(&mended));
    }
    let (mut pieces, mut first) = (to_pieces(&key), 0);
    T::fields(0, &mut |_, kind| {
        let end = first + kind.bits.div_ceil(32) as usize;
        if_float!(kind, F => mend(&mut pieces[first..end], F::NAN));
        first = end;
    });
    from_pieces(&key, pieces)
}
