use std::fmt;

use crate::{Buffer, Device, Element, Result, Slice};

/// A single result that may still be being computed. On the device it is a `Stored`.
#[must_use = "the work is queued, and `get` gives its result"]
pub struct Pending<T, Stored = T> {
    slot: Buffer<Stored>,
    decode: fn(Stored) -> T,
}

impl<T: Element> Pending<T> {
    /// The result that queued work of your own leaves in `slot`, which must have one item.
    pub fn from_buffer(slot: Buffer<T>) -> Result<Self> {
        crate::error::same_length(1, slot.len())?;
        Ok(Pending { slot, decode: |value| value })
    }

    /// # Safety
    ///
    /// `write` must write the one item if it succeeds.
    pub(crate) unsafe fn written_by(
        device: &Device,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: passed on to the caller.
        Ok(Pending { slot: unsafe { Buffer::written_by(device, 1, write)? }, decode: |value| value })
    }

    pub(crate) fn known(device: &Device, value: T) -> Result<Self> {
        Ok(Pending { slot: device.repeat(value, 1).collect()?, decode: |value| value })
    }

    pub(crate) fn decoded<U>(self, decode: fn(T) -> U) -> Pending<U, T> {
        Pending { slot: self.slot, decode }
    }
}

impl<T, Stored: Element> Pending<T, Stored> {
    /// The result. Waits, and reports what went wrong in the stream's work so far.
    pub fn get(&self) -> Result<T> {
        let mut stored = [Stored::zeroed()];
        self.slot.copy_to_host(&mut stored)?;
        Ok((self.decode)(stored[0]))
    }

    /// The result as one item on the device, for later work to use with no wait.
    pub fn as_slice(&self) -> &Slice<Stored> {
        &self.slot
    }

    /// As [`as_slice`](Self::as_slice), to keep.
    pub fn into_buffer(self) -> Buffer<Stored> {
        self.slot
    }
}

impl<T, Stored: Element> fmt::Debug for Pending<T, Stored> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pending({} on {})", std::any::type_name::<T>(), self.slot.device())
    }
}
