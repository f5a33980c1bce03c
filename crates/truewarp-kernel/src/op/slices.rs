//! Slices of a device that an operator borrows, and how it reads them.
//!
//! A bad index reads zeros and marks the evaluation as failed. Every loop then ends, since it may be following those
//! zeros, and the outermost operator reports the index. The mark belongs to one evaluation, so the operator stays a
//! pure function.

#![allow(missing_docs, reason = "only the macros and the crate `truewarp` name these items")]

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{PoisonError, RwLock};

use super::capture::{Held, Loads};
use crate::memory::{layout, origins};
use crate::record::{self, Class, Evaluation, Instruction, Register, SideEffect, Word, emit};
use crate::value::element::{Placeholder, assemble};
use crate::{Dev, DevicePtr, Element, Lift, Ptr, Target, Traced, Val, select, when};

/// Records the report of a bad index, at a call's fault word.
pub type Raise = fn(Ptr<u64>, Val<u64>);

/// Whoever lends a slice. The library's buffers are known only through this.
pub trait Owner: Sync {
    /// Reports a bad index on the host, or with `None` that the host cannot read the slice at all.
    fn refuse(&self, index: Option<usize>);
    fn raise(&self) -> Raise;
}

/// A borrowed slice among a kernel's arguments. The launch finds it there, orders the stream and sets the fault word.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct SliceArgument {
    /// What leads the launch to the owner. The kernel never reads it.
    pub owner: [u64; 2],
    pub fault_word: DevicePtr<u64>,
    pub items: DevicePtr<u8>,
    pub len: usize,
}

/// Whether one evaluation on the host has met a bad index.
#[derive(Default)]
pub struct Reads(Cell<bool>);

impl Reads {
    #[inline(always)]
    pub const fn new() -> Reads {
        Reads(Cell::new(false))
    }

    #[inline(always)]
    pub fn have_failed(&self) -> bool {
        self.0.get()
    }
}

/// A slice in the host's form of an operator. It is no element, so it cannot leave the operator.
pub struct HostSlice<'a, T> {
    /// `None` if the host cannot read them.
    items: Option<std::ptr::NonNull<T>>,
    len: usize,
    owner: &'a dyn Owner,
}

// SAFETY: it is a shared borrow of elements.
unsafe impl<T: Element> Send for HostSlice<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for HostSlice<'_, T> {}

impl<T> Clone for HostSlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for HostSlice<'_, T> {}

impl<'a, T: Element> HostSlice<'a, T> {
    /// # Safety
    ///
    /// `items` is null, or points to `len` items of the host that nothing writes while `owner` is borrowed.
    pub unsafe fn new(items: *const T, len: usize, owner: &'a dyn Owner) -> Self {
        let items = std::ptr::NonNull::new(items.cast_mut());
        HostSlice { items, len: items.map_or(0, |_| len), owner }
    }

    /// Itself, after a report if the host cannot read it.
    #[inline(always)]
    pub fn checked(self, reads: &Reads) -> Self {
        if self.items.is_none() {
            self.refuse(None, reads);
        }
        self
    }

    #[inline(always)]
    fn refuse(self, index: Option<usize>, reads: &Reads) {
        #[cold]
        #[inline(never)]
        fn report(owner: &dyn Owner, index: Option<usize>) {
            owner.refuse(index);
        }
        reads.0.set(true);
        report(self.owner, index);
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn item(self, index: usize, reads: &Reads) -> &'a T {
        // SAFETY: a slice with a length has items, and all-zero bits are a valid element.
        unsafe {
            if index < self.len {
                return self.items.unwrap_unchecked().add(index).as_ref();
            }
            self.refuse(Some(index), reads);
            &*zeros(Layout::new::<T>()).cast()
        }
    }

    #[inline(always)]
    pub fn part(self, start: usize, end: usize, reads: &Reads) -> Self {
        if start <= end && end <= self.len {
            // SAFETY: the start lies within the slice, or at its end.
            let items = self.items.map(|items| unsafe { items.add(start) });
            return HostSlice { items, len: end - start, ..self };
        }
        self.refuse(Some(start.max(end)), reads);
        HostSlice { len: 0, ..self }
    }
}

/// Zeros that stay for good. Items are read by reference, so that indexing a long one does not copy it.
#[cold]
fn zeros(wanted: Layout) -> *const u8 {
    static MADE: RwLock<Vec<(Layout, usize)>> = RwLock::new(Vec::new());
    let fits = |made: &&(Layout, usize)| made.0.size() >= wanted.size() && made.0.align() >= wanted.align();
    if let Some(&(_, address)) = MADE.read().unwrap_or_else(PoisonError::into_inner).iter().find(fits) {
        return std::ptr::with_exposed_provenance(address);
    }
    let layout = wanted.extend(Layout::new::<u8>()).map_or(wanted, |(longer, _)| longer);
    // SAFETY: the layout is not empty.
    let zeros = unsafe { alloc_zeroed(layout) };
    if zeros.is_null() {
        handle_alloc_error(layout);
    }
    MADE.write().unwrap_or_else(PoisonError::into_inner).push((layout, zeros.expose_provenance()));
    zeros
}

/// What an `#[operator]` function can take a reference to.
#[diagnostic::on_unimplemented(
    message = "an `#[operator]` function cannot take a reference to `{Self}`",
    note = "pass an element by value, and a slice as `&Slice<T>` or `&[T]`"
)]
pub trait Sliced {
    type Item: Element;

    fn lend(&self) -> HostSlice<'_, Self::Item>;
}

/// Lends the slices of plain Rust, which only the host passes to a function.
struct PlainRust;

impl Owner for PlainRust {
    fn refuse(&self, index: Option<usize>) {
        panic!("the index {} lies outside the slice", index.unwrap_or(0));
    }

    fn raise(&self) -> Raise {
        |_, _| record::fail("a kernel cannot read a slice of the host")
    }
}

impl<T: Element> Sliced for [T] {
    type Item = T;

    #[inline(always)]
    fn lend(&self) -> HostSlice<'_, T> {
        // SAFETY: the result borrows the slice.
        unsafe { HostSlice::new(self.as_ptr(), self.len(), &PlainRust) }
    }
}

// SAFETY: whoever made it vouches for the host's items, and the launch for the argument's.
unsafe impl<T: Element> Held for HostSlice<'_, T> {
    type Argument = SliceArgument;
    type Host = Self;
    type Traced = TracedSlice<T>;

    #[inline(always)]
    fn host(self, _: SliceArgument, reads: &Reads) -> Self {
        self.checked(reads)
    }

    fn traced(self, argument: Dev<SliceArgument>) -> TracedSlice<T> {
        borrow(argument, self.owner.raise());
        TracedSlice { items: argument.items.cast(), len: argument.len }
    }
}

impl<T: Element> Loads for HostSlice<'_, T> {
    const BYTES: usize = size_of::<T>();
    const BORROWS: bool = true;

    fn check_on_host(&self) {
        self.checked(&Reads::new());
    }
}

/// A slice of one item, which the body uses as that item.
#[derive(Clone, Copy)]
pub struct OnlyItem<'a, T> {
    slice: HostSlice<'a, T>,
    /// Read once, so that the CPU's loops keep it in a register.
    on_host: T,
}

impl<'a, T: Element> OnlyItem<'a, T> {
    /// # Safety
    ///
    /// On its device, the slice has an item.
    pub unsafe fn new(slice: HostSlice<'a, T>) -> Self {
        OnlyItem { slice, on_host: if slice.len > 0 { *slice.item(0, &Reads::new()) } else { T::zeroed() } }
    }
}

// SAFETY: as for a slice.
unsafe impl<T: Element> Held for OnlyItem<'_, T> {
    type Argument = SliceArgument;
    type Host = T;
    type Traced = Dev<T>;

    #[inline(always)]
    fn host(self, _: SliceArgument, reads: &Reads) -> T {
        self.slice.checked(reads);
        self.on_host
    }

    fn traced(self, argument: Dev<SliceArgument>) -> Dev<T> {
        self.slice.traced(argument).load(Val::new(0), Val::new(true))
    }
}

impl<T: Element> Loads for OnlyItem<'_, T> {
    const BORROWS: bool = true;

    fn check_on_host(&self) {
        self.slice.check_on_host();
    }
}

/// A slice in the traced form of an operator.
#[derive(Clone, Copy)]
pub struct TracedSlice<T> {
    items: Ptr<T>,
    len: Val<usize>,
}

impl<T: Element> TracedSlice<T> {
    pub(crate) fn len(self) -> Val<usize> {
        self.len
    }

    #[track_caller]
    pub(crate) fn item(self, index: Val<usize>) -> Dev<T> {
        let is_within = index.lt(self.len);
        note_index(index, is_within);
        self.load(index, is_within)
    }

    #[track_caller]
    fn load(self, index: Val<usize>, is_wanted: Val<bool>) -> Dev<T> {
        let (place, fields) = (self.items.at(index).place(), layout::fields::<T>(1));
        let words = origins::load_constant(place, &fields, std::alloc::Layout::new::<T>(), is_wanted);
        assemble(&Dev::<T>::placeholder(), words)
    }

    #[track_caller]
    pub fn part(self, start: Val<usize>, end: Val<usize>) -> Self {
        let is_within = start.le(end) & end.le(self.len);
        note_index(start.max(end), is_within);
        TracedSlice { items: self.items.at(start), len: select(is_within, end - start, 0) }
    }
}

impl<T: Element> Traced for TracedSlice<T> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.items.visit(visitor);
        self.len.visit(visitor);
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        self.items.equals(&other.items) & self.len.eq(other.len)
    }
}

impl<T: Element> Lift for TracedSlice<T> {
    type Lifted = Self;

    fn lift(self) -> Self {
        self
    }
}

impl<T: Element> Placeholder for TracedSlice<T> {
    type Host = PhantomData<[T]>;

    fn placeholder() -> Self {
        TracedSlice { items: Placeholder::placeholder(), len: Val::new(0) }
    }
}

/// Starts an operator, and says whether it is the outermost.
pub(crate) fn begin_evaluation() -> bool {
    record::with(|trace| {
        let (scope, start, is_outermost) =
            (trace.scope(), trace.recording.body.len(), trace.evaluation.is_none());
        trace.evaluation.get_or_insert(Evaluation { scope, start, report: None, failure: None });
        is_outermost
    })
}

/// Ends the outermost operator. One report here keeps stores from between its loads.
pub(crate) fn end_evaluation() {
    let Some(Evaluation { start, report: Some(report), failure: Some(failure), .. }) =
        record::with(|trace| trace.evaluation.take())
    else {
        return;
    };
    let cleared =
        failure.map(|it| Instruction::copy(it, Word::constant(0, it.class), SideEffect::WriteVariable));
    record::with(|trace| _ = trace.recording.body.splice(start..start, cleared));
    let [has_failed, index] = failure.map(Word::from);
    when(Val::from_word(has_failed), || report(index));
}

#[track_caller]
fn borrow(argument: Dev<SliceArgument>, raise: Raise) {
    let is_known = record::with(|trace| {
        let offset = trace.origins.argument_offset(argument.owner[0].word())?;
        trace.evaluation.as_mut()?.report =
            Some(Rc::new(move |index| raise(argument.fault_word, Val::from_word(index))));
        if !trace.recording.borrows.contains(&offset) {
            trace.recording.borrows.push(offset);
        }
        Some(())
    });
    if is_known.is_none() {
        record::fail(
            "the captures of an operator that borrows must come straight from the kernel's arguments",
        );
    }
}

#[track_caller]
fn note_index(index: Val<usize>, is_within: Val<bool>) {
    let failure = record::with(|trace| {
        let Evaluation { scope, failure, .. } = *trace.evaluation.as_ref()?;
        let new = || [Class::Predicate, Class::Bits64].map(|class| trace.register_in(scope, class));
        let failure = failure.unwrap_or_else(new);
        trace.evaluation.as_mut()?.failure = Some(failure);
        Some(failure)
    });
    let Some([has_failed, first]) = failure else {
        return record::fail("only an operator reads such a slice");
    };
    let earlier: Val<bool> = read(has_failed);
    let updates =
        [(first, select(earlier, read(first), index).word()), (has_failed, (earlier | !is_within).word())];
    for (variable, value) in updates {
        emit(Instruction::copy(variable, value, SideEffect::WriteVariable));
    }
}

#[track_caller]
fn read<T: crate::Scalar>(variable: Register) -> Val<T> {
    let copy = record::with(|trace| trace.register(variable.class));
    emit(Instruction::copy(copy, variable.into(), SideEffect::ReadVariable));
    Val::from_word(copy.into())
}

/// Leaves a loop, at the end of a round, if the operator has met a bad index.
#[track_caller]
pub(crate) fn leave_if_failed(end: Target) {
    if let Some([has_failed, _]) = record::with(|trace| trace.evaluation.as_ref()?.failure) {
        when(read(has_failed), || end.jump());
    }
}
