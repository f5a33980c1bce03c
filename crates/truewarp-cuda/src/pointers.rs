//! The program's pointer arguments.
//!
//! These types come into being only as arguments of the exported functions, or inside what those point
//! to. CUDA requires each to be null or valid, which is what makes their methods sound.

use std::ffi::{CStr, c_char};

use crate::host::pages;
use crate::status::{Result, Status, require};

/// More items than any real call passes.
const MAX_ITEMS: usize = 1 << 24;

/// A pointer to read from.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

/// A pointer to write to.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

fn usable(address: usize) -> Result {
    require(address != 0, "a pointer argument is null")?;
    require(!pages::is_device_address(address as u64), "a device pointer is given where the host must reach")
}

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// # Safety
    /// CUDA must require that the address is null or points to a `T`.
    pub unsafe fn at(address: usize) -> Self {
        Self(std::ptr::with_exposed_provenance(address))
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, for an argument whose type depends on another.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn item(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index))
    }

    pub fn get(self) -> Result<T> {
        usable(self.address())?;
        // SAFETY: see the module's comment.
        Ok(unsafe { self.0.read_unaligned() })
    }

    fn check_length(self, count: usize) -> Result {
        let is_sane = count <= MAX_ITEMS
            && (count <= 64 || pages::is_mapped(self.address() as u64, (count * size_of::<T>()) as u64));
        require(is_sane, "an array is shorter than its count says")
    }

    /// An array, which may be null if it is empty.
    pub fn list(self, count: usize) -> Result<Vec<T>> {
        self.check_length(count)?;
        (0..count).map(|index| self.item(index).get()).collect()
    }
}

impl In<u8> {
    /// Copies bytes that may include padding.
    pub fn read(self, into: &mut [u8]) -> Result {
        usable(self.address())?;
        // SAFETY: see the module's comment.
        unsafe { pages::read(self.address() as u64, into) };
        Ok(())
    }
}

impl In<c_char> {
    pub fn text(self) -> Result<String> {
        usable(self.address())?;
        // SAFETY: see the module's comment.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

impl<T: Copy> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// CUDA must require that the address is null or has room for a `T`.
    pub unsafe fn at(address: usize) -> Self {
        Self(std::ptr::with_exposed_provenance_mut(address))
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, for an argument whose type depends on another.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    pub fn item(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index))
    }

    /// For an argument that goes both ways.
    pub fn readable(self) -> In<T> {
        In(self.0.cast_const())
    }

    pub fn get(self) -> Result<T> {
        self.readable().get()
    }

    pub fn check_room(self, count: usize) -> Result {
        self.readable().check_length(count)
    }

    /// Fails as [`Self::set`] would, for a call that must not act before it knows.
    pub fn check(self) -> Result {
        usable(self.0.addr())
    }

    pub fn set(self, value: T) -> Result {
        self.check()?;
        // SAFETY: see the module's comment.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub fn set_if_wanted(self, value: T) -> Result {
        if self.is_null() { Ok(()) } else { self.set(value) }
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.item(index).set(value))
    }
}

impl Out<u8> {
    /// Writes as much of a C string as fits.
    pub fn set_text(self, text: &str, capacity: i64) -> Result {
        let room =
            usize::try_from(capacity - 1).map_err(|_| Status::InvalidValue.because("the buffer is empty"))?;
        self.set_all(text.bytes().take(room).chain([0]))
    }
}
