//! Reaches the C library's functions that this library's own exports hide.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

/// This takes no lock, since signal handlers call such functions.
pub fn find(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut address = cache.load(Ordering::Relaxed);
    if address.is_null() {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("the macro ends it");
        // SAFETY: the name is a C string.
        address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        cache.store(address, Ordering::Relaxed);
    }
    address
}

/// Calls the next definition of a function. It is unsafe: the types must be that function's.
macro_rules! next {
    ($name:ident $arguments:tt -> $result:ty) => {{
        static CACHE: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        next!(CACHE, $name $arguments -> $result)
    }};
    ($cache:expr, $name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let address = $crate::host::interpose::find(&$cache, concat!(stringify!($name), "\0"));
        // Cancelling a thread unwinds through these.
        type Original = unsafe extern "C-unwind" fn($($type),*) -> $result;
        std::mem::transmute::<*mut std::ffi::c_void, Original>(address)($($argument),*)
    }};
}

pub(super) use next;
