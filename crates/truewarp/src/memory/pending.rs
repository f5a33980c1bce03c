use std::fmt;

use crate::gpu::{Call, Link, OpenStatus, Region};
use crate::{Buffer, Device, Element, Result, Slice};

/// A single result that may still be being computed. On the device it is a `Stored`.
#[must_use = "the work is queued, and `get` gives its result"]
pub struct Pending<T, Stored = T> {
    slot: Buffer<Stored>,
    decode: fn(Stored) -> T,
    /// Leads to a copy of the result in the host's memory.
    mirror: Option<Link>,
}

impl<T: Element> Pending<T> {
    /// The result that queued work of your own leaves in `slot`, which must have one item. It gets the faults of the
    /// [`Launcher`](crate::Launcher) that this thread is using, if any.
    pub fn from_buffer(slot: Buffer<T>) -> Result<Self> {
        crate::error::same_length(1, slot.len())?;
        let status = slot.device().queue().and_then(OpenStatus::of_latest_launcher);
        if let Some((status, region)) = status.zip(slot.updated()) {
            status.writes(region)?;
        }
        Ok(Pending::new(slot))
    }

    fn new(slot: Buffer<T>) -> Self {
        Pending { slot, decode: |value| value, mirror: None }
    }

    /// # Safety
    ///
    /// `write` must write the one item if it succeeds.
    pub(crate) unsafe fn written_by(
        device: &Device,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Buffer::written_by(device, 1, write) }.map(Pending::new)
    }

    /// Makes `get` read the [mirror](Call::mirror) of the result.
    ///
    /// # Safety
    ///
    /// The call that wrote the result asked for a mirror of it, and wrote that if it got one.
    pub(crate) unsafe fn mirrored(self) -> Self {
        let region = self.slot.allocation().filter(|_| Call::can_mirror(size_of::<T>()));
        Pending { mirror: region.and_then(Region::last_link), ..self }
    }

    pub(crate) fn known(device: &Device, value: T) -> Result<Self> {
        device.repeat(value, 1).collect().map(Pending::new)
    }

    pub(crate) fn decoded<U>(self, decode: fn(T) -> U) -> Pending<U, T> {
        Pending { slot: self.slot, decode, mirror: self.mirror }
    }
}

impl<T, Stored: Element> Pending<T, Stored> {
    /// The result. Waits, and fails if it was made from bad data.
    pub fn get(&self) -> Result<T> {
        if let Some((queue, mirror)) = self.slot.device().queue().zip(self.mirror.as_ref()) {
            queue.wait()?;
            mirror.check()?;
            // SAFETY: the call has run, and wrote a `Stored` there, which fits.
            return Ok((self.decode)(unsafe {
                mirror.status.result().as_ptr().cast::<Stored>().read_unaligned()
            }));
        }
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
