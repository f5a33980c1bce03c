//! Lends slices to operators.
//!
//! An operator holds a plain borrow, so the compiler keeps the slice alive and unwritten. No algorithm needs to know of
//! it: a launch finds the slice among the kernel's arguments, and the CPU's threads know whose work they are doing.
//!
//! A buffer cannot be dropped while its operator lives:
//!
//! ```compile_fail,E0505
//! # use truewarp::{Device, op};
//! let table = Device::cpu().upload(&[1u32]).unwrap();
//! let items = Device::cpu().range(0..1).map(op!(|index: u64| table[index as usize]));
//! drop(table);
//! items.to_vec().unwrap();
//! ```
//!
//! Nor can it be an output of a view that reads it:
//!
//! ```compile_fail,E0502
//! # use truewarp::{Device, op};
//! let mut table = Device::cpu().upload(&[1u32]).unwrap();
//! let items = Device::cpu().range(0..1).map(op!(|index: u64| table[index as usize]));
//! items.write_into(&mut table).unwrap();
//! ```
//!
//! The slice cannot leave the operator, and the kernel's arguments that stand for it cannot be indexed:
//!
//! ```compile_fail,E0277
//! # use truewarp::{Device, op};
//! let table = Device::cpu().upload(&[1u32]).unwrap();
//! op!(|_: u64| table);
//! ```
//!
//! ```compile_fail,E0277
//! # use truewarp::{Device, Op, op};
//! let table = Device::cpu().upload(&[1u32]).unwrap();
//! let stale = op!(|index: usize| table[index]).captures().1;
//! op!(|index: usize| stale[index]);
//! ```

use std::ptr;

use crate::gpu::{Bind, Region};
use crate::kernel::DevicePtr;
use crate::kernel::capture::Capture;
use crate::kernel::slices::{HostSlice, OnlyItem, Owner, Raise, SliceArgument, Sliced};
use crate::memory::Span;
use crate::view::Memory;
use crate::{Buffer, Device, Element, Op, Pending, Result, Slice, SliceMut, View, fault};

/// What an operator borrows `T`s from.
trait Lender<T>: Owner + Sized {
    /// The device and the items, unless a range was bad.
    fn items(&self) -> Result<(&Device, DevicePtr<T>, usize)>;
    fn region(&self) -> Option<Region<'_>>;
}

impl<T: Element> Lender<T> for Span {
    fn items(&self) -> Result<(&Device, DevicePtr<T>, usize)> {
        Ok((&self.device, DevicePtr::new(self.address), self.len))
    }

    fn region(&self) -> Option<Region<'_>> {
        self.as_slice::<T>().allocation()
    }
}

impl<T: Element> Lender<T> for View<'_, Memory<T>> {
    fn items(&self) -> Result<(&Device, DevicePtr<T>, usize)> {
        Ok((self.device(), crate::Source::params(&self.source()?), self.len()))
    }

    fn region(&self) -> Option<Region<'_>> {
        self.regions().next()
    }
}

impl Owner for Span {
    fn refuse(&self, index: Option<usize>) {
        fault::refuse_read(index, &|| Device::cpu().require_same_memory(&self.device));
    }

    fn raise(&self) -> Raise {
        fault::raise_bad_read
    }
}

impl<T: Element> Owner for View<'_, Memory<T>> {
    fn refuse(&self, index: Option<usize>) {
        fault::refuse_read(index, &|| self.as_host().map(drop));
    }

    fn raise(&self) -> Raise {
        fault::raise_bad_read
    }
}

fn on_host<T: Element>(lender: &impl Lender<T>) -> HostSlice<'_, T> {
    let on_cpu = lender.items().ok().filter(|(device, ..)| device.queue().is_none());
    let (items, len) =
        on_cpu.map_or((ptr::null_mut(), 0), |(_, items, len)| (Memory::new(items).host_ptr(), len));
    // SAFETY: a slice of the CPU holds `len` items, and writing them needs `&mut` to what the lender borrows.
    unsafe { HostSlice::new(items, len, lender) }
}

fn argument<T: Element, L: Lender<T>>(lender: &L) -> SliceArgument {
    let bind: Bind = |lender, call| {
        // SAFETY: the caller passes the address below, while the lender is borrowed.
        let lender = unsafe { &*lender.cast::<L>() };
        Device::of(call.queue()).require_same_memory(lender.items()?.0)?;
        lender.region().map_or(Ok(()), |region| call.also_reads(region))
    };
    let (items, len) = lender.items().map_or((0, 0), |(_, items, len)| (items.address(), len));
    SliceArgument {
        owner: [ptr::from_ref(lender).cast(), bind as *const ()].map(|it| it.expose_provenance() as u64),
        fault_word: DevicePtr::new(0),
        items: DevicePtr::new(items),
        len,
    }
}

impl Device {
    /// Refuses on the CPU an operator that borrows from a GPU, before it spoils what is changed in place. On a GPU, the
    /// first launch refuses it in time.
    pub(crate) fn require_captures<A: Element, O: Op<A>>(&self, op: &O) -> Result<()> {
        if const { O::BORROWS } && self.queue().is_none() {
            fault::watch(|| op.check_on_host())
        } else {
            Ok(())
        }
    }
}

/// Keeps these impls of [`Capture`] apart from the one for elements.
pub enum Lent {}

macro_rules! lent {
    ($($Type:ty: $own:ident => $lender:expr;)*) => {$(
        impl<T: Element> Sliced for $Type {
            type Item = T;

            fn lend(&self) -> HostSlice<'_, T> {
                let $own = self;
                on_host($lender)
            }
        }

        // SAFETY: the host's slice borrows the lender that the argument points to.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, T: Element> Capture<'a, Lent> for $Type {
            type Argument = SliceArgument;
            type Held = HostSlice<'a, T>;

            fn split($own: &'a Self) -> (SliceArgument, HostSlice<'a, T>) {
                (argument::<T, _>($lender), on_host($lender))
            }
        }
    )*};
}

lent! {
    Slice<T>: slice => slice.span();
    Buffer<T>: buffer => buffer.span();
    SliceMut<'_, T>: slice => slice.span();
    View<'_, Memory<T>>: view => view;
}

// SAFETY: as for a slice. A result that is stored as its own type is not decoded.
#[diagnostic::do_not_recommend]
unsafe impl<'a, T: Element> Capture<'a, Lent> for Pending<T> {
    type Argument = SliceArgument;
    type Held = OnlyItem<'a, T>;

    fn split(result: &'a Self) -> (SliceArgument, OnlyItem<'a, T>) {
        let (argument, slice) = Slice::split(result.as_slice());
        // SAFETY: a result has one item.
        (argument, unsafe { OnlyItem::new(slice) })
    }
}
