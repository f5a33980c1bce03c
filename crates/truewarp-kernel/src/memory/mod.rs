//! Pointers into global and shared memory.

mod atomic;
pub(crate) mod layout;
pub(crate) mod local;
pub(crate) mod origins;

use std::fmt;
use std::marker::PhantomData;

pub use atomic::{Atomic, Ordering, Scope, fence};

use crate::kind::Kind;
use crate::record::{self, Class, Operand, SharedArray, Word};
use crate::value::element::Placeholder;
use crate::value::scalar::{Integer, Primitive};
use crate::{Dev, Element, Lift, Traced, Val};

/// The widest access, in bytes.
pub const PACK_BYTES: usize = 16;

/// An address space: [`Global`] or [`Shared`].
pub trait Space: Copy + 'static + sealed::Space {}

mod sealed {
    pub trait Space {
        const NAME: &'static str;
        type Address: crate::Integer;
    }
}

/// The memory of the whole device.
#[derive(Clone, Copy, Debug)]
pub enum Global {}

/// The memory that the threads of one block share.
#[derive(Clone, Copy, Debug)]
pub enum Shared {}

impl Space for Global {}
impl Space for Shared {}

impl sealed::Space for Global {
    const NAME: &'static str = "global";
    type Address = u64;
}

impl sealed::Space for Shared {
    const NAME: &'static str = "shared";
    type Address = u32;
}

/// The address of `T`s in global memory, as the host passes it. A kernel receives it as a [`Ptr`].
#[repr(transparent)]
pub struct DevicePtr<T> {
    address: u64,
    item: PhantomData<fn() -> T>,
}

impl<T> DevicePtr<T> {
    /// The pointer with this address.
    pub const fn new(address: u64) -> DevicePtr<T> {
        DevicePtr { address, item: PhantomData }
    }

    /// The address.
    pub const fn address(self) -> u64 {
        self.address
    }

    /// The pointer `count` items further on.
    #[must_use]
    pub const fn wrapping_add(self, count: usize) -> DevicePtr<T> {
        DevicePtr::new(self.address.wrapping_add((count as u64).wrapping_mul(size_of::<T>() as u64)))
    }

    /// Whether [`Ptr::load_pack`] and [`Ptr::store_pack`] may move `count` items here.
    pub const fn is_aligned_for_pack(self, count: usize) -> bool {
        self.address.is_multiple_of(pack_alignment::<T>(count) as u64)
    }
}

/// The largest access that divides a pack of `count` items evenly.
const fn pack_alignment<T>(count: usize) -> usize {
    1 << ((count * size_of::<T>()) | PACK_BYTES).trailing_zeros()
}

impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePtr<T> {}

impl<T> fmt::Debug for DevicePtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DevicePtr({:#x})", self.address)
    }
}

// SAFETY: it is a transparent `u64`, and `Ptr` visits that one word.
#[diagnostic::do_not_recommend]
unsafe impl<T: Element> Element for DevicePtr<T> {
    type Traced = Ptr<T>;

    const SCALAR_BYTES: usize = size_of::<u64>();
    const HAS_FLOATS: bool = false;

    fn fields(offset: usize, report: &mut impl FnMut(usize, Kind)) {
        u64::fields(offset, report);
    }

    fn constant(self) -> Ptr<T> {
        Ptr::from_base(Val::new(self.address))
    }

    fn equals(self, other: Self) -> bool {
        self.address == other.address
    }
}

/// A pointer inside a kernel. Nothing checks its bounds on a GPU; the virtual device checks them all.
pub struct Ptr<T, S: Space = Global> {
    base: Val<S::Address>,
    /// Bytes past `base`. Kept apart, it costs no instruction.
    offset: i32,
    item: PhantomData<T>,
}

impl<T, S: Space> Clone for Ptr<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S: Space> Copy for Ptr<T, S> {}

impl<T, S: Space> fmt::Debug for Ptr<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ptr({})", S::NAME)
    }
}

/// Declares `count` unwritten items of shared memory, aligned for packs. Every call while tracing
/// declares another array.
#[track_caller]
pub fn shared<T: Element>(count: u32) -> Ptr<T, Shared> {
    /// Far above any GPU's limit, and low enough that sizes cannot overflow.
    const MAX_BYTES: usize = 1 << 24;
    let bytes = (count as usize).saturating_mul(size_of::<T>());
    if bytes > MAX_BYTES {
        record::fail(format!("no GPU has {bytes} bytes of shared memory"));
    }
    let index = record::with(|trace| {
        trace.recording.shared.push(SharedArray { bytes: bytes.clamp(1, MAX_BYTES) as u32 });
        trace.recording.shared.len() - 1
    });
    Ptr::from_base(Val::from_word(record::compute("mov.u32", Class::Bits32, [Operand::SharedArray(index)])))
}

impl<T: Element, S: Space> Ptr<T, S> {
    fn from_base(base: Val<S::Address>) -> Ptr<T, S> {
        Ptr { base, offset: 0, item: PhantomData }
    }

    /// The pointer `index` items further on.
    #[track_caller]
    #[must_use]
    pub fn at<I: Integer>(self, index: impl Lift<Lifted = Val<I>>) -> Ptr<T, S> {
        self.cast::<u8>().advanced(index.lift().cast(), size_of::<T>()).cast()
    }

    /// The pointer `index` times `size` bytes further on.
    #[track_caller]
    #[inline(never)]
    pub(crate) fn advanced(self, index: Val<S::Address>, size: usize) -> Ptr<T, S> {
        let size = Val::new(size).cast::<S::Address>();
        let (variable, constant) = index.split_constant();
        let bytes =
            Val::new(constant).cast::<S::Address>() * size + Val::new(self.offset).cast::<S::Address>();
        let bytes = bytes.as_constant().map_or(0, Primitive::to_raw);
        let unused_bits = 128 - S::Address::KIND.bits;
        match i32::try_from((bytes as i128) << unused_bits >> unused_bits) {
            Ok(offset) => {
                Ptr { base: variable.map_or(self.base, |index| self.base + index * size), offset, ..self }
            }
            Err(_) => Ptr { base: self.base + index * size, ..self },
        }
    }

    /// The same address as a pointer to `U`. It must be aligned for `U`.
    pub fn cast<U: Element>(self) -> Ptr<U, S> {
        Ptr { base: self.base, offset: self.offset, item: PhantomData }
    }

    /// Reads the item.
    #[track_caller]
    pub fn load(self) -> Dev<T> {
        layout::load::<T>(self.place(), 1, align_of::<T>())[0]
    }

    /// Writes the item.
    #[track_caller]
    pub fn store(self, value: impl Lift<Lifted = Dev<T>>) {
        layout::store::<T>(self.place(), &[value.lift()], align_of::<T>());
    }

    /// Reads `count` items in accesses of up to 16 bytes. The address must be aligned as
    /// [`DevicePtr::is_aligned_for_pack`] says.
    #[track_caller]
    pub fn load_pack(self, count: u32) -> Vec<Dev<T>> {
        layout::load::<T>(self.place(), count as usize, pack_alignment::<T>(count as usize))
    }

    /// Writes `items` in accesses of up to 16 bytes, aligned as for [`load_pack`](Self::load_pack).
    #[track_caller]
    pub fn store_pack(self, items: &[Dev<T>]) {
        layout::store::<T>(self.place(), items, pack_alignment::<T>(items.len()));
    }

    pub(crate) fn place(self) -> layout::Place {
        layout::Place::Memory { space: S::NAME, base: self.base.word(), offset: self.offset }
    }

    #[track_caller]
    fn address(self) -> Val<S::Address> {
        // Adding even zero reads `base`, which has no value if this pointer only lends its shape.
        if self.offset == 0 { self.base } else { self.base + Val::new(self.offset).cast::<S::Address>() }
    }
}

impl<T: Element, S: Space> Traced for Ptr<T, S> {
    fn with_lengths(_: &mut std::slice::Iter<usize>) -> Option<Self> {
        Some(Ptr::from_base(Val::new(Default::default())))
    }

    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        *self = Ptr::from_base(self.address());
        self.base.visit(visitor);
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        self.address().eq(other.address())
    }
}

impl<T: Element, S: Space> Lift for Ptr<T, S> {
    type Lifted = Self;

    fn lift(self) -> Self {
        self
    }
}

impl<T: Element> Placeholder for Ptr<T> {
    type Host = DevicePtr<T>;

    fn placeholder() -> Self {
        DevicePtr::zeroed().constant()
    }
}
