//! Traced values whose type is known only at run time.
//!
//! A kernel that is written against these is compiled by rustc once, and not again for each item type, view and
//! operator. The PTX that it records is the same.

use crate::kind::Field;
use crate::kind::Kind;
use crate::memory::layout::{self, Place};
use crate::record::{self, Word};
use crate::value::element::{assemble, from_pieces, to_pieces, words};
use crate::{Dev, Element, Integer, Lift, PACK_BYTES, Ptr, Shared, Space, Traced, Val, shared};

/// Any traced value. It names a list of registers that the trace keeps, so that it can be `Copy`.
#[derive(Clone, Copy, Debug)]
pub struct Erased(usize);

impl Erased {
    fn from_words(words: Vec<Word>) -> Erased {
        record::with(|trace| {
            trace.erased.push(words);
            Erased(trace.erased.len() - 1)
        })
    }

    fn words(self) -> Vec<Word> {
        record::with(|trace| trace.erased[self.0].clone())
    }

    /// Forgets the type of `value`.
    #[inline(never)]
    pub fn new(value: impl Traced) -> Erased {
        Erased::from_words(words(&value))
    }

    /// The value, which has the registers of a `T`.
    #[inline(never)]
    pub fn typed<T: Element>(self) -> Dev<T> {
        assemble(&T::zeroed().constant(), self.words())
    }

    /// The tuple or array of these.
    pub fn join(parts: &[Erased]) -> Erased {
        Erased::from_words(parts.iter().flat_map(|part| part.words()).collect())
    }

    /// The items of an array of `count`.
    pub fn split(self, count: u32) -> Vec<Erased> {
        let words = self.words();
        let each = words.len() / count as usize;
        (0..count as usize).map(|index| Erased::from_words(words[index * each..][..each].to_vec())).collect()
    }

    /// The halves of a pair whose second is a scalar of up to 64 bits.
    pub fn split_last(self) -> (Erased, Erased) {
        let mut words = self.words();
        let last = words.split_off(words.len() - 1);
        (Erased::from_words(words), Erased::from_words(last))
    }

    /// The halves of a pair whose first has this layout.
    pub fn split_first(self, first: &Layout) -> (Erased, Erased) {
        let mut words = self.words();
        let rest = words.split_off(first.fields.len());
        (Erased::from_words(words), Erased::from_words(rest))
    }

    /// Its registers as 32-bit words.
    pub fn pieces(self) -> Vec<Val<u32>> {
        to_pieces(&self)
    }

    /// The value of this type that has these [`pieces`](Self::pieces).
    pub fn with_pieces(self, pieces: Vec<Val<u32>>) -> Erased {
        from_pieces(&self, pieces)
    }
}

impl Traced for Erased {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        let (before, mut after) = (self.words(), self.words());
        after.iter_mut().for_each(visitor);
        if after != before {
            *self = Erased::from_words(after);
        }
    }

    fn equals(&self, _: &Erased) -> Val<bool> {
        record::fail("values of unknown type cannot be compared");
        Val::new(false)
    }
}

impl Lift for Erased {
    type Lifted = Erased;

    fn lift(self) -> Erased {
        self
    }
}

/// How an element lies in memory.
#[derive(Clone)]
pub struct Layout {
    fields: Vec<Field>,
    size: usize,
    alignment: usize,
}

impl Layout {
    /// That of `T`.
    #[inline(never)]
    pub fn of<T: Element>() -> Layout {
        Layout { fields: layout::fields::<T>(1), size: size_of::<T>(), alignment: align_of::<T>() }
    }

    /// That of a scalar.
    pub fn of_scalar(kind: Kind) -> Layout {
        if kind.bits == u128::BITS {
            return Layout::of::<u128>();
        }
        let size = kind.bits as usize / 8;
        Layout { fields: vec![Field { offset: 0, kind }], size, alignment: size }
    }

    /// One for pairs that only kernels read and write. It need not be that of Rust's tuple.
    pub fn of_pair(first: &Layout, second: &Layout) -> Layout {
        let starts = if first.alignment >= second.alignment { [0, first.size] } else { [second.size, 0] };
        let alignment = first.alignment.max(second.alignment);
        Layout {
            fields: first.fields_from(starts[0]).chain(second.fields_from(starts[1])).collect(),
            size: (first.size + second.size).next_multiple_of(alignment),
            alignment,
        }
    }

    /// The bytes from one element of an array to the next.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The value whose scalars are all zero.
    pub fn zeroed(&self) -> Erased {
        Erased::from_words(self.fields.iter().map(|field| Word::constant(0, field.kind.class())).collect())
    }

    /// The value at this byte offset of the kernel's arguments.
    pub fn argument(&self, offset: usize) -> Erased {
        Erased::from_words(crate::memory::origins::load_argument(&self.fields, offset))
    }

    /// The array of such elements at this address.
    pub fn array<S: Space>(&self, start: Ptr<u8, S>) -> Array<'_, S> {
        Array { layout: self, start }
    }

    /// Declares `count` unwritten elements of shared memory.
    #[track_caller]
    pub fn shared(&self, count: u32) -> Array<'_, Shared> {
        self.array(shared(count.saturating_mul(self.size as u32)))
    }

    fn fields_from(&self, start: usize) -> impl Iterator<Item = Field> {
        self.fields.iter().map(move |field| Field { offset: start + field.offset, ..*field })
    }

    fn fields_of(&self, count: usize) -> Vec<Field> {
        (0..count).flat_map(|index| self.fields_from(index * self.size)).collect()
    }

    fn pack_alignment(&self, count: usize) -> usize {
        1 << ((count * self.size) | PACK_BYTES).trailing_zeros()
    }
}

/// What a [`Ptr`] is to typed elements.
#[derive(Clone, Copy)]
pub struct Array<'a, S: Space> {
    layout: &'a Layout,
    start: Ptr<u8, S>,
}

impl<S: Space> Traced for Array<'_, S> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.start.visit(visitor);
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        Traced::equals(&self.start, &other.start)
    }
}

impl<S: Space> Lift for Array<'_, S> {
    type Lifted = Self;

    fn lift(self) -> Self {
        self
    }
}

impl<'a, S: Space> Array<'a, S> {
    /// That of its elements.
    pub fn layout(self) -> &'a Layout {
        self.layout
    }

    /// As [`at`](Self::at), by a multiple of the size of an element.
    #[track_caller]
    #[must_use]
    pub fn at_byte(self, offset: Val<u32>) -> Self {
        Array { start: self.start.at(offset), ..self }
    }

    /// As [`Ptr::at`].
    #[track_caller]
    #[must_use]
    pub fn at<I: Integer>(self, index: impl Lift<Lifted = Val<I>>) -> Self {
        Array { start: self.start.advanced(index.lift().cast(), self.layout.size), ..self }
    }

    /// As [`Ptr::load`].
    #[track_caller]
    pub fn load(self) -> Erased {
        self.load_aligned(1, self.layout.alignment)
    }

    /// As [`Ptr::store`].
    #[track_caller]
    pub fn store(self, value: Erased) {
        self.store_aligned(&[value], self.layout.alignment);
    }

    /// As [`Ptr::load_pack`].
    #[track_caller]
    pub fn load_pack(self, count: u32) -> Vec<Erased> {
        self.load_aligned(count as usize, self.layout.pack_alignment(count as usize)).split(count)
    }

    /// As [`Ptr::store_pack`].
    #[track_caller]
    pub fn store_pack(self, items: &[Erased]) {
        self.store_aligned(items, self.layout.pack_alignment(items.len()));
    }

    fn place(self) -> Place {
        self.start.place()
    }

    #[track_caller]
    fn load_aligned(self, count: usize, alignment: usize) -> Erased {
        let (fields, bytes) = (self.layout.fields_of(count), count * self.layout.size);
        Erased::from_words(layout::load_fields(self.place(), &fields, bytes, alignment))
    }

    #[track_caller]
    fn store_aligned(self, items: &[Erased], alignment: usize) {
        let (fields, bytes) = (self.layout.fields_of(items.len()), items.len() * self.layout.size);
        layout::store_fields(self.place(), &fields, Erased::join(items).words(), bytes, alignment);
    }
}
