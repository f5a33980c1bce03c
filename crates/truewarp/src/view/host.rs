//! The memory of the `cpu` device, as Rust's own slices.

use crate::view::Memory;
use crate::{Device, Element, Result, Slice, View};

impl<T: Element> View<'_, Memory<T>> {
    /// The items where they lie. On any device but the CPU, it is [`WrongDevice`](crate::Error::WrongDevice).
    pub fn as_host(&self) -> Result<&[T]> {
        Device::cpu().require_same_memory(self.device())?;
        // SAFETY: the view borrows this many written items of host memory, and the CPU queues no work.
        Ok(unsafe { std::slice::from_raw_parts(self.source()?.host_ptr(), self.len()) })
    }
}

impl<T: Element> Slice<T> {
    /// As [`View::as_host`], for writing.
    pub fn as_host_mut(&mut self) -> Result<&mut [T]> {
        Device::cpu().require_same_memory(self.device())?;
        // SAFETY: as above, and `&mut self` rules out any other use.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.memory().host_ptr(), self.len()) })
    }
}
