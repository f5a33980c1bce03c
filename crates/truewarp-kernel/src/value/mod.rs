//! The types that live on a device, and their traced twins. Each operation records PTX that computes what its twin in `host` computes.
//!
//! The common operations are never inlined, here and in the rest of the tracer. They run once for each kernel, and a
//! copy at each of their thousands of uses would only slow builds.

mod arithmetic;
pub(crate) mod ascii;
mod bits;
mod cast;
mod compare;
pub(crate) mod element;
mod float;
pub(crate) mod functions;
pub mod host;
mod operators;
pub(crate) mod order;
pub(crate) mod scalar;
mod wide;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

pub use compare::select;

use crate::record::{self, Class, Word};
use crate::{Lift, Traced};
use scalar::Primitive;

/// A scalar that each thread has while the kernel runs.
///
/// It has Rust's operators and the usual methods, and nothing it does can fault:
///
/// - Integer arithmetic wraps, and a shift takes its amount modulo the width.
/// - Of integers, `x / 0` is 0 and `x % 0` is `x`.
/// - Casts are those of `as`: from a float they saturate, and NaN gives 0.
/// - Float operations round to nearest and are never fused. The payload of a computed NaN is open.
pub struct Val<T> {
    /// The second word is the high half of a 128-bit integer.
    words: [Word; 2],
    /// Not `Send`: the trace belongs to one thread.
    scalar: PhantomData<*const T>,
}

/// Anything that lifts to a `Val<T>`: one of those, or a plain `T`.
pub trait IntoVal<T>: Lift<Lifted = Val<T>> {}

impl<T, L: Lift<Lifted = Val<T>>> IntoVal<T> for L {}

impl<T> Clone for Val<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Val<T> {}

impl<T: Primitive> fmt::Debug for Val<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_constant() {
            Some(value) => write!(f, "Val({value:?})"),
            None => write!(f, "Val(..)"),
        }
    }
}

impl<T: Primitive> Val<T> {
    const IS_WIDE: bool = T::KIND.bits == 128;

    /// A constant.
    #[inline(never)]
    pub fn new(value: T) -> Val<T> {
        let (raw, class) = (T::to_raw(value), T::KIND.class());
        Val {
            words: [Word::constant(raw as u64, class), Word::constant((raw >> 64) as u64, class)],
            scalar: PhantomData,
        }
    }

    /// The value, if it is already known while tracing.
    pub fn as_constant(self) -> Option<T> {
        let high = if Self::IS_WIDE { self.words[1].as_constant()? } else { 0 };
        Some(T::from_raw(u128::from(high) << 64 | u128::from(self.word().as_constant()?)))
    }

    pub(crate) fn from_word(word: Word) -> Val<T> {
        Val { words: [word; 2], scalar: PhantomData }
    }

    pub(crate) fn word(self) -> Word {
        self.words[0]
    }

    /// The same registers under another type.
    fn retype<U>(self) -> Val<U> {
        Val { words: self.words, scalar: PhantomData }
    }

    fn from_raw(bits: u128) -> Val<T> {
        Val::new(T::from_raw(bits))
    }

    fn is(self, bits: u128) -> bool {
        self.as_constant().is_some_and(|value| T::to_raw(value) == T::to_raw(T::from_raw(bits)))
    }

    #[track_caller]
    #[inline(never)]
    pub(crate) fn compute<const N: usize>(opcode: impl Into<Cow<'static, str>>, inputs: [Word; N]) -> Val<T> {
        Val::from_word(record::compute(opcode, T::KIND.class(), inputs))
    }

    /// Restores the extension of a narrow value whose register may have overflowed.
    #[track_caller]
    pub(crate) fn wrapped(self) -> Val<T> {
        let bits = T::KIND.bits;
        match (bits, T::KIND.is_signed()) {
            (32.., _) => self,
            (_, true) => Val::compute(format!("cvt.s32.s{bits}"), [self.word()]),
            (_, false) => Val::compute("and.b32", [self.word(), word32((1 << bits) - 1)]),
        }
    }
}

pub(crate) fn word32(bits: u32) -> Word {
    Word::constant(bits.into(), Class::Bits32)
}

impl<T: Primitive> Traced for Val<T> {
    fn with_lengths(_: &mut std::slice::Iter<usize>) -> Option<Self> {
        Some(Val::new(T::default()))
    }

    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.words[..1 + usize::from(Self::IS_WIDE)].iter_mut().for_each(visitor);
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        self.eq(*other)
    }
}

impl<T: Primitive> From<T> for Val<T> {
    fn from(value: T) -> Val<T> {
        Val::new(value)
    }
}

impl<T: Primitive> Lift for Val<T> {
    type Lifted = Val<T>;

    fn lift(self) -> Val<T> {
        self
    }
}

/// Returns from the calling method if all of the given values are constants.
macro_rules! fold {
    ($function:expr, $($value:expr),+) => {
        if let Some(result) = (|| Some($function($($value.as_constant()?),+)))() {
            return Val::new(result);
        }
    };
}
use fold;
