//! Working on [cudarc](https://docs.rs/cudarc)'s streams and buffers, with no copy and no wait.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use crate::view::Memory;
use crate::{Device, Element, Error, IntoView, Result, Slice, SliceMut, View};

/// One of cudarc's buffers as a [`Slice`] to read. Dropping it hands the buffer back; do not leak it.
pub struct Borrowed<'a, T> {
    items: SliceMut<'a, T>,
    /// Dropped after `items`, it tells cudarc what the buffer's next user must run after.
    _hand_back: SyncOnDrop<'a>,
}

/// As [`Borrowed`], to write too.
#[derive(Debug)]
pub struct BorrowedMut<'a, T: Element>(Borrowed<'a, T>);

impl Device {
    /// Queues work on one of cudarc's streams, and keeps that alive.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Device> {
        if !stream.context().is_primary() {
            return Err(Error::Unsupported(
                "cudarc's context must be its GPU's primary one: use `CudaContext::new`".into(),
            ));
        }
        let (ordinal, handle) = (stream.context().ordinal() as u32, stream.cu_stream());
        // SAFETY: the stream is of that GPU's primary context, and lives as long as its `Arc`.
        unsafe { Device::from_raw_stream_with_owner(ordinal, handle.cast(), stream.clone()) }
    }

    /// Borrows a `CudaSlice` or a view of one. The device must come from [`from_cudarc`](Self::from_cudarc).
    pub fn borrow_cudarc<'a, T: Element>(&'a self, items: &'a impl DevicePtr<T>) -> Result<Borrowed<'a, T>> {
        let (address, _hand_back) = items.device_ptr(self.stream_for(items)?);
        // SAFETY: the items stay borrowed and are only read, and cudarc orders their other uses with this stream.
        Ok(Borrowed { items: unsafe { self.borrow_raw(address, items.len())? }, _hand_back })
    }

    /// As [`borrow_cudarc`](Self::borrow_cudarc), for writing.
    pub fn borrow_cudarc_mut<'a, T: Element>(
        &'a self,
        items: &'a mut impl DevicePtrMut<T>,
    ) -> Result<BorrowedMut<'a, T>> {
        let (stream, len) = (self.stream_for(items)?, items.len());
        let (address, _hand_back) = items.device_ptr_mut(stream);
        // SAFETY: nothing else borrows the items, and cudarc orders their other uses with this stream.
        Ok(BorrowedMut(Borrowed { items: unsafe { self.borrow_raw(address, len)? }, _hand_back }))
    }

    /// This device's stream, if `items` come from its `CudaContext`. cudarc orders streams only within one such object.
    fn stream_for<T>(&self, items: &impl DeviceSlice<T>) -> Result<&CudaStream> {
        let stream = self.queue().and_then(|queue| queue.lender::<Arc<CudaStream>>()).ok_or_else(|| {
            Error::Unsupported("only a device from `Device::from_cudarc` can borrow cudarc's buffers".into())
        })?;
        let (own, other) = (stream.context(), items.stream().context());
        if Arc::ptr_eq(own, other) {
            return Ok(stream);
        }
        Err(Error::WrongDevice {
            expected: format!("the stream's `CudaContext`, on GPU {}", own.ordinal()),
            found: format!("another, on GPU {}", other.ordinal()),
        })
    }
}

impl<T> Deref for Borrowed<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.items
    }
}

impl<T: Element> Deref for BorrowedMut<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl<T: Element> DerefMut for BorrowedMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        &mut self.0.items
    }
}

impl<T: Element> fmt::Debug for Borrowed<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}

crate::view::viewed_whole!(Borrowed<'_, T>, BorrowedMut<'_, T>);
