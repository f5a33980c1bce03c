//! Wraps the C library's usual input and output.
//!
//! A system call does not fault on a watched page: it fails. So a buffer is judged and opened first.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::{process, watch};
use crate::call;

fn offer(buffer: usize, bytes: usize, writes: bool) -> Option<watch::HeldOpen> {
    let addresses = buffer as u64..buffer.saturating_add(bytes) as u64;
    if !watch::may_be_eligible(&addresses) || call::is_inside() || process::is_forked() {
        return None;
    }
    let _errno = process::KeptErrno::new();
    let held = watch::HeldOpen::new(addresses.clone());
    if watch::open(addresses.clone()) {
        call::aside(|runtime| runtime.host_access(addresses, writes));
    }
    Some(held)
}

/// The definition that ours hides. This takes no lock, since signal handlers call these functions.
fn original(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if cache.load(Ordering::Relaxed).is_null() {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("the macro ends it");
        // SAFETY: the name is a C string.
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Ordering::Relaxed);
    }
    cache.load(Ordering::Relaxed)
}

macro_rules! wrap {
    ($($name:ident($($argument:ident: $type:ty),*) => $offer:expr;)*) => {$(
        // Cancelling a thread unwinds through these.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> isize {
            static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            type Original = unsafe extern "C-unwind" fn($($type),*) -> isize;
            let _held = $offer;
            let original = original(&ORIGINAL, concat!(stringify!($name), "\0"));
            // SAFETY: the C library defines the name with this signature, and the arguments are the caller's.
            unsafe { std::mem::transmute::<*mut c_void, Original>(original)($($argument),*) }
        }
    )*};
}

wrap! {
    read(file: c_int, buffer: usize, bytes: usize) => offer(buffer, bytes, true);
    write(file: c_int, buffer: usize, bytes: usize) => offer(buffer, bytes, false);
    pread(file: c_int, buffer: usize, bytes: usize, at: i64) => offer(buffer, bytes, true);
    pread64(file: c_int, buffer: usize, bytes: usize, at: i64) => offer(buffer, bytes, true);
    pwrite(file: c_int, buffer: usize, bytes: usize, at: i64) => offer(buffer, bytes, false);
    pwrite64(file: c_int, buffer: usize, bytes: usize, at: i64) => offer(buffer, bytes, false);
    recv(socket: c_int, buffer: usize, bytes: usize, flags: c_int) => offer(buffer, bytes, true);
    send(socket: c_int, buffer: usize, bytes: usize, flags: c_int) => offer(buffer, bytes, false);
    fread(buffer: usize, size: usize, count: usize, file: usize)
        => offer(buffer, size.saturating_mul(count), true);
    fwrite(buffer: usize, size: usize, count: usize, file: usize)
        => offer(buffer, size.saturating_mul(count), false);
}
