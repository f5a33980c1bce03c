use std::alloc::Layout;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::slice::Span;
use crate::gpu::Purpose;
use crate::{Device, Element, Number, Result, Slice, cpu};

/// An array that owns its memory on a device. Every item is always written.
///
/// Dropping it never waits: its memory is reused only after the work queued on it.
pub struct Buffer<T> {
    span: Span,
    /// On the CPU, an empty vector whose spare capacity holds the items.
    _host: Vec<T>,
}

impl<T: Element> Buffer<T> {
    /// A buffer for the steps of one public call. A graph that captured such a call shares it with later ones.
    ///
    /// # Safety
    ///
    /// The items must be written before they are read, and the buffer dropped before that call returns.
    pub(crate) unsafe fn scratch(device: &Device, len: usize) -> Result<Buffer<T>> {
        Buffer::allocate(device, len, Purpose::Scratch)
    }

    fn allocate(device: &Device, len: usize, purpose: Purpose) -> Result<Buffer<T>> {
        let (address, allocation, host) = match device.queue() {
            Some(queue) => {
                let (address, allocation) = queue.allocate::<T>(len, purpose)?;
                (address, Some(Arc::new(allocation)), Vec::new())
            }
            None => {
                let mut host = cpu::reserve::<T>(len)?;
                (host.as_mut_ptr().expose_provenance() as u64, None, host)
            }
        };
        Ok(Buffer { span: Span { device: device.clone(), address, len, allocation }, _host: host })
    }

    /// A buffer of `len` items, all of which `write` writes if it succeeds, and none of which it reads first.
    ///
    /// # Safety
    ///
    /// `write` must keep to that.
    pub(crate) unsafe fn written_by(
        device: &Device,
        len: usize,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Buffer<T>> {
        // SAFETY: the buffer is given out only once it is written.
        let mut buffer = unsafe { device.unwritten(len)? };
        write(&mut buffer)?;
        Ok(buffer)
    }

    /// Shortens it to at most `len` items, and keeps its memory.
    pub fn truncate(&mut self, len: usize) {
        self.span.len = self.span.len.min(len);
    }

    /// As [`truncate`](Self::truncate), but gives the memory back if that leaves most of it unused.
    pub(crate) fn cut_to(&mut self, len: u64) -> Result<()> {
        let mostly_unused = (len as usize) < self.len() / 2;
        self.truncate(len as usize);
        if mostly_unused {
            *self = self.iter().collect()?;
        }
        Ok(())
    }
}

/// Nothing implements it. It is there for its message.
#[diagnostic::on_unimplemented(
    message = "a buffer has no `clone`, since a copy can run out of memory",
    label = "write `.try_clone()?`"
)]
pub trait NeverCloned {}

impl<T> Buffer<T> {
    #[doc(hidden)]
    #[expect(clippy::should_implement_trait, reason = "it cannot be called")]
    pub fn clone(&self) -> Buffer<T>
    where
        T: NeverCloned,
    {
        unreachable!("no type meets the bound")
    }
}

impl<T: Number> Buffer<T> {
    /// The same bits, as another number of their size.
    pub(crate) fn into_numbers<U: Number>(self) -> Buffer<U> {
        assert_eq!(Layout::new::<T>(), Layout::new::<U>());
        let mut host = ManuallyDrop::new(self._host);
        // SAFETY: the vector is empty, its memory has the same layout for both types, and any bits make a number.
        let host = unsafe { Vec::from_raw_parts(host.as_mut_ptr().cast(), 0, host.capacity()) };
        Buffer { span: self.span, _host: host }
    }
}

impl Device {
    /// A buffer of `len` items whose scalars are all zero.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.repeat(T::zeroed(), len).collect()
    }

    /// A buffer for a kernel or an `_into` call to fill, which saves clearing it.
    ///
    /// # Safety
    ///
    /// No item may be read before it is written, so safe code must not get the buffer until then.
    pub unsafe fn unwritten<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::allocate(self, len, Purpose::Storage)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        self.span.as_slice()
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        self.span.as_mut_slice()
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
