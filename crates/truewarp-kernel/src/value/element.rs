//! The types that can live on a device, and their traced twins.

use std::mem::offset_of;

use super::Val;
use super::scalar::Primitive;
use crate::kind::Kind;
use crate::record::{Class, Word};

/// What stands for a `T` while a kernel is traced: a [`Val`] for a scalar, and a tuple, array or
/// struct of such for the rest.
pub type Dev<T> = <T as Element>::Traced;

/// A type that can live on a device: a scalar, or a tuple, array or struct of elements.
///
/// Derive it for structs of your own. Their layout on the device is Rust's, and their padding never
/// decides anything.
///
/// # Safety
///
/// The type must consist of exactly the scalars that `fields` lists, in the order in which its traced
/// twin visits them, and every combination of valid scalars must be valid. The derive ensures it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot live on a device",
    label = "not an element",
    note = "elements are numbers, `bool`, tuples and arrays of elements, and structs with `#[derive(Element)]`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// The traced twin; see [`Dev`].
    type Traced: Traced + Placeholder + Copy + 'static;

    /// The bytes of its scalars, without padding.
    #[doc(hidden)]
    const SCALAR_BYTES: usize;

    /// Its kind, if it is a scalar.
    #[doc(hidden)]
    const SCALAR_KIND: Option<Kind> = None;

    /// Whether any of its scalars is a float.
    #[doc(hidden)]
    const HAS_FLOATS: bool;

    /// Reports the byte offset and kind of each scalar, for a value that lies at `offset`.
    #[doc(hidden)]
    fn fields(offset: usize, report: &mut impl FnMut(usize, Kind));

    /// This value as a constant of the kernel.
    fn constant(self) -> Self::Traced;

    /// Compares scalar by scalar with `==`, as device code does.
    fn equals(self, other: Self) -> bool;

    /// The value whose scalars are all zero.
    fn zeroed() -> Self {
        // SAFETY: an element consists of scalars, and all-zero bits are valid for each.
        unsafe { std::mem::zeroed() }
    }
}

/// A value that exists while the kernel runs, held in registers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a traced value",
    note = "only `Val`s, pointers, and tuples, arrays, vectors and derived structs of them exist on the device"
)]
pub trait Traced: Clone + Lift<Lifted = Self> {
    /// Visits each register or constant, in a fixed order.
    #[doc(hidden)]
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word));

    /// Adds the length of each vector in it.
    #[doc(hidden)]
    fn lengths(&self, _lengths: &mut Vec<usize>) {}

    /// Some value that has these [`lengths`](Self::lengths), if its type tells the rest of its shape.
    #[doc(hidden)]
    fn with_lengths(_lengths: &mut std::slice::Iter<usize>) -> Option<Self> {
        None
    }

    /// Compares scalar by scalar with `==`.
    #[track_caller]
    fn equals(&self, other: &Self) -> Val<bool>;
}

/// A traced value, or a host value that can become a constant. This is why `x + 1` works.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a value on the device",
    note = "expected a `Val`, a number, or a tuple, array or derived struct of them"
)]
pub trait Lift {
    /// The traced form.
    type Lifted: Traced;

    /// Gives the traced form.
    fn lift(self) -> Self::Lifted;
}

#[inline(never)]
pub(crate) fn words(value: &impl Traced) -> Vec<Word> {
    let mut words = Vec::new();
    value.clone().visit(&mut |word| words.push(*word));
    words
}

/// A value shaped like `like`, made of `words`.
#[inline(never)]
pub(crate) fn assemble<V: Traced>(like: &V, words: Vec<Word>) -> V {
    let mut value = like.clone();
    value.visit(&mut *replacing_with(words));
    value
}

/// Apart from [`assemble`], so that it is compiled once.
fn replacing_with(words: Vec<Word>) -> Box<dyn FnMut(&mut Word)> {
    let mut words = words.into_iter();
    Box::new(move |word| *word = words.next().unwrap_or(*word))
}

/// Any traced value as 32-bit pieces, which is what shuffles and look-back move.
pub(crate) fn to_pieces(value: &impl Traced) -> Vec<Val<u32>> {
    let pieces_of = |word: Word| match word.class() {
        Class::Predicate => vec![Val::<bool>::from_word(word).cast()],
        Class::Bits64 => <[_; 2]>::from(Val::<u64>::from_word(word).split()).to_vec(),
        Class::Bits16 | Class::Bits32 => vec![Val::from_word(word)],
    };
    words(value).into_iter().flat_map(pieces_of).collect()
}

/// The inverse of [`to_pieces`].
pub(crate) fn from_pieces<V: Traced>(like: &V, pieces: Vec<Val<u32>>) -> V {
    let mut pieces = pieces.into_iter();
    let words = words(like).into_iter().map_while(|word| match word.class() {
        Class::Predicate => Some(pieces.next()?.ne(0).word()),
        Class::Bits64 => Some(Val::join(pieces.next()?, pieces.next()?).word()),
        Class::Bits16 | Class::Bits32 => Some(pieces.next()?.word()),
    });
    assemble(like, words.collect::<Vec<_>>())
}

// One blanket impl, not one per type: only then does a literal take its type from where it is used.
// SAFETY: a scalar is its one field.
#[diagnostic::do_not_recommend]
unsafe impl<T: Primitive> Element for T {
    type Traced = Val<T>;

    const SCALAR_BYTES: usize = size_of::<T>();
    const SCALAR_KIND: Option<Kind> = Some(T::KIND);
    const HAS_FLOATS: bool = T::KIND.is_float();

    #[inline]
    fn fields(offset: usize, report: &mut impl FnMut(usize, Kind)) {
        report(offset, T::KIND);
    }

    fn constant(self) -> Val<T> {
        Val::new(self)
    }

    #[inline(always)]
    fn equals(self, other: T) -> bool {
        self == other
    }
}

#[diagnostic::do_not_recommend]
impl<T: Primitive> Lift for T {
    type Lifted = Val<T>;

    fn lift(self) -> Val<T> {
        Val::new(self)
    }
}

macro_rules! tuples {
    ($(($($T:ident $index:tt),*))*) => {$(
        // SAFETY: a tuple consists of its members, which are listed and visited in order.
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple has no members")]
        #[diagnostic::do_not_recommend]
        unsafe impl<$($T: Element),*> Element for ($($T,)*) {
            type Traced = ($($T::Traced,)*);

            const SCALAR_BYTES: usize = 0 $(+ $T::SCALAR_BYTES)*;
            const HAS_FLOATS: bool = false $(| $T::HAS_FLOATS)*;

            #[inline]
            fn fields(offset: usize, report: &mut impl FnMut(usize, Kind)) {
                $($T::fields(offset + offset_of!(Self, $index), report);)*
            }

            fn constant(self) -> Self::Traced {
                ($(self.$index.constant(),)*)
            }

            #[inline(always)]
            fn equals(self, other: Self) -> bool {
                true $(& self.$index.equals(other.$index))*
            }
        }

        #[allow(unused_variables, reason = "the empty tuple has no members")]
        impl<$($T: Traced),*> Traced for ($($T,)*) {
            fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
                $(self.$index.visit(visitor);)*
            }

            fn lengths(&self, lengths: &mut Vec<usize>) {
                $(self.$index.lengths(lengths);)*
            }

            fn with_lengths(lengths: &mut std::slice::Iter<usize>) -> Option<Self> {
                Some(($($T::with_lengths(lengths)?,)*))
            }

            fn equals(&self, other: &Self) -> Val<bool> {
                Val::new(true) $(& Traced::equals(&self.$index, &other.$index))*
            }
        }

        #[allow(clippy::unused_unit, reason = "the empty tuple has no members")]
        impl<$($T: Placeholder),*> Placeholder for ($($T,)*) {
            type Host = ($($T::Host,)*);

            fn placeholder() -> Self {
                ($($T::placeholder(),)*)
            }
        }

        #[allow(clippy::unused_unit, reason = "the empty tuple has no members")]
        impl<$($T: Lift),*> Lift for ($($T,)*) {
            type Lifted = ($($T::Lifted,)*);

            fn lift(self) -> Self::Lifted {
                ($(self.$index.lift(),)*)
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
}

// SAFETY: an array consists of its items, which are listed and visited in order.
#[diagnostic::do_not_recommend]
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Traced = [T::Traced; N];

    const SCALAR_BYTES: usize = N * T::SCALAR_BYTES;
    const HAS_FLOATS: bool = T::HAS_FLOATS;

    #[inline]
    fn fields(offset: usize, report: &mut impl FnMut(usize, Kind)) {
        (0..N).for_each(|index| T::fields(offset + index * size_of::<T>(), report));
    }

    fn constant(self) -> Self::Traced {
        self.map(T::constant)
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.into_iter().zip(other).all(|(a, b)| a.equals(b))
    }
}

fn all_equal<V: Traced>(a: &[V], b: &[V]) -> Val<bool> {
    a.iter().zip(b).fold(Val::new(a.len() == b.len()), |all, (a, b)| all & Traced::equals(a, b))
}

fn several<V: Traced>(count: usize, lengths: &mut std::slice::Iter<usize>) -> Option<Vec<V>> {
    let mut items = Vec::new();
    for _ in 0..count {
        items.push(V::with_lengths(lengths)?);
    }
    Some(items)
}

impl<V: Traced, const N: usize> Traced for [V; N] {
    fn lengths(&self, lengths: &mut Vec<usize>) {
        for item in self {
            item.lengths(lengths);
        }
    }

    fn with_lengths(lengths: &mut std::slice::Iter<usize>) -> Option<Self> {
        several(N, lengths)?.try_into().ok()
    }

    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.iter_mut().for_each(|item| item.visit(visitor));
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        all_equal(self, other)
    }
}

impl<L: Lift, const N: usize> Lift for [L; N] {
    type Lifted = [L::Lifted; N];

    fn lift(self) -> Self::Lifted {
        self.map(L::lift)
    }
}

/// A run of registers whose length is chosen while tracing.
impl<V: Traced> Traced for Vec<V> {
    fn lengths(&self, lengths: &mut Vec<usize>) {
        lengths.push(self.len());
        for item in self {
            item.lengths(lengths);
        }
    }

    fn with_lengths(lengths: &mut std::slice::Iter<usize>) -> Option<Self> {
        several(*lengths.next()?, lengths)
    }

    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.iter_mut().for_each(|item| item.visit(visitor));
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        all_equal(self, other)
    }
}

impl<L: Lift> Lift for Vec<L> {
    type Lifted = Vec<L::Lifted>;

    fn lift(self) -> Self::Lifted {
        self.into_iter().map(L::lift).collect()
    }
}

/// A traced value that can be made from nothing, to stand where a jump has already left.
pub trait Placeholder: Traced {
    /// The element whose twin this is.
    type Host;

    /// Any value of the type.
    fn placeholder() -> Self;
}

impl<T: Primitive> Placeholder for Val<T> {
    type Host = T;

    fn placeholder() -> Self {
        Val::new(T::default())
    }
}

impl<V: Placeholder, const N: usize> Placeholder for [V; N] {
    type Host = [V::Host; N];

    fn placeholder() -> Self {
        std::array::from_fn(|_| V::placeholder())
    }
}
