//! Handles are numbers that are never reused or followed, so a stale or foreign one is only an error.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::status::{Error, Result, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Handle = Handle(0);

    /// Later handles are greater.
    pub fn fresh() -> Handle {
        // No address of the host is this high.
        static NEXT: AtomicUsize = AtomicUsize::new(0x7477 << 48);
        Handle(NEXT.fetch_add(16, Ordering::Relaxed))
    }
}

/// Something that the program holds by a handle.
pub trait Object {
    const NOUN: &str;
    const INVALID: Status = Status::InvalidHandle;
}

pub struct Table<T>(pub BTreeMap<Handle, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Object> Table<T> {
    pub fn add(&mut self, object: T) -> Handle {
        let handle = Handle::fresh();
        self.0.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or_else(|| Self::invalid(handle))
    }

    pub fn lookup(&self, handle: Handle) -> Result<&T> {
        self.0.get(&handle).ok_or_else(|| Self::invalid(handle))
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.0.remove(&handle).ok_or_else(|| Self::invalid(handle))
    }

    fn invalid(handle: Handle) -> Error {
        let problem = if handle == Handle::NULL { "is null" } else { "was destroyed, or never created" };
        T::INVALID.because(format_args!("the {} {problem}", T::NOUN))
    }
}
