//! Working on [cudarc](https://docs.rs/cudarc)'s streams and buffers, with no copy and no wait.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use crate::view::Memory;
use crate::{Device, Element, Error, IntoView, Result, Slice, SliceMut, View};

/// The handle that means another stream in each thread.
const PER_THREAD_STREAM: usize = 2;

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
        let handle = stream.cu_stream();
        if handle.addr() == PER_THREAD_STREAM {
            return Err(Error::Unsupported("a device needs one stream, and not one for each thread".into()));
        }
        // SAFETY: the stream is of that GPU's primary context, and lives as long as its `Arc`.
        unsafe { Device::from_raw_stream_with_owner(ordinal_of(stream)?, handle.cast(), stream.clone()) }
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

    /// This device's stream, if `items` are on its GPU.
    fn stream_for<T>(&self, items: &impl DeviceSlice<T>) -> Result<&CudaStream> {
        let stream = self.queue().and_then(|queue| queue.lender::<Arc<CudaStream>>()).ok_or_else(|| {
            Error::Unsupported("only a device from `Device::from_cudarc` can borrow cudarc's buffers".into())
        })?;
        match (ordinal_of(stream)?, ordinal_of(items.stream())?) {
            (own, other) if own == other => Ok(stream),
            (own, other) => {
                Err(Error::WrongDevice { expected: format!("GPU {own}"), found: format!("GPU {other}") })
            }
        }
    }
}

fn ordinal_of(stream: &CudaStream) -> Result<u32> {
    if !stream.context().is_primary() {
        return Err(Error::Unsupported(
            "cudarc's context must be its GPU's primary one: use `CudaContext::new`".into(),
        ));
    }
    Ok(stream.context().ordinal() as u32)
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
