//! Wraps `malloc` and its kin, to mark each block in [`shadow`] memory.
//!
//! With any allocator but glibc's
//! they only pass the call on, since others free through functions of their own, and a stale mark would be a
//! false alarm. Only x86-64 has the wrappers.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Ordering};

use super::leases;
use super::shadow::{self, END, FREED, GRANULE, LEASED, START};
use crate::host::interpose::{self, next};
use crate::host::process;
use crate::protocol::{self, Event};

const UNKNOWN: u8 = 0;
const ASKING: u8 = 1;
const FOLLOWING: u8 = 2;
const PASSING_ON: u8 = 3;
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
/// Where the heap that grows by `brk` starts. Only `malloc` ever uses its addresses again.
static FIRST_BREAK: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Exports each wrapper under the C library's name, and keeps the definition that it hides in a static.
///
/// A call that is only passed on leaves no frame behind, since sanitizers judge a block by who allocated it.
macro_rules! wrappers {
    ($($name:ident $arguments:tt $(-> $result:ty)? => $wrapper:ident, $hidden:ident;)*) => {
        $(
            static $hidden: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

            #[cfg(target_arch = "x86_64")]
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name $arguments $(-> $result)? {
                std::arch::naked_asm!(
                    "cmp byte ptr [rip + {state}], {passing_on}",
                    "jne {wrapper}",
                    "jmp qword ptr [rip + {hidden}]",
                    state = sym STATE,
                    passing_on = const PASSING_ON,
                    wrapper = sym $wrapper,
                    hidden = sym $hidden,
                )
            }
        )*

        /// `dlsym` and `dlerror` use these themselves, so they are all found at once, before any error is kept.
        fn find_hidden() {
            $(interpose::find(&$hidden, concat!(stringify!($name), "\0"));)*
        }
    };
}

wrappers! {
    malloc(bytes: usize) -> usize => wrap_malloc, MALLOC;
    calloc(count: usize, size: usize) -> usize => wrap_calloc, CALLOC;
    realloc(old: usize, bytes: usize) -> usize => wrap_realloc, REALLOC;
    free(block: usize) => wrap_free, FREE;
    memalign(alignment: usize, bytes: usize) -> usize => wrap_memalign, MEMALIGN;
    aligned_alloc(alignment: usize, bytes: usize) -> usize => wrap_aligned_alloc, ALIGNED_ALLOC;
    posix_memalign(block: &mut usize, alignment: usize, bytes: usize) -> c_int => wrap_posix_memalign, POSIX_MEMALIGN;
    valloc(bytes: usize) -> usize => wrap_valloc, VALLOC;
    pvalloc(bytes: usize) -> usize => wrap_pvalloc, PVALLOC;
    malloc_usable_size(block: usize) -> usize => wrap_usable_size, USABLE_SIZE;
}

unsafe extern "C" {
    fn __libc_malloc(bytes: usize) -> *mut c_void;
}

/// Starting a thread allocates, so the first call has the process to itself.
fn state() -> u8 {
    let state = STATE.load(Ordering::Relaxed);
    if state != UNKNOWN {
        return state;
    }
    STATE.store(ASKING, Ordering::Relaxed);
    find_hidden();
    let is_glibc =
        cfg!(target_arch = "x86_64") && MALLOC.load(Ordering::Relaxed) == __libc_malloc as *mut c_void;
    FIRST_BREAK.store(present_break(), Ordering::Relaxed);
    STATE.store(if is_glibc { FOLLOWING } else { PASSING_ON }, Ordering::Relaxed);
    STATE.load(Ordering::Relaxed)
}

pub fn is_following() -> bool {
    state() == FOLLOWING
}

fn present_break() -> usize {
    // SAFETY: it moves nothing.
    unsafe { libc::sbrk(0) }.addr()
}

fn is_in_main_heap(address: usize) -> bool {
    FIRST_BREAK.load(Ordering::Relaxed) <= address && address < present_break()
}

/// # Safety
/// It must be a live block.
unsafe fn usable_bytes(block: usize) -> usize {
    // SAFETY: the caller vouches for the block.
    unsafe { next!(USABLE_SIZE, malloc_usable_size(block => usize) -> usize) }
}

/// Marks what the allocator has just returned, and passes it on.
fn enter(block: usize, bytes: usize, flags: u8) -> usize {
    static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
    if block == 0 {
        if bytes > 0 && process::is_initialised() && !WAS_REFUSED.swap(true, Ordering::Relaxed) {
            let _errno = process::KeptErrno::new();
            protocol::send_without_allocating(Event::AllocationRefused);
        }
    } else if is_following() {
        if is_in_main_heap(block) {
            // SAFETY: the block is live.
            shadow::fill(block..block + unsafe { usable_bytes(block) }, 0);
        }
        if bytes > 0 && !shadow::mark(block, bytes, flags) {
            STATE.store(PASSING_ON, Ordering::Relaxed);
        }
    }
    block
}

/// Unmarks a block that is about to be freed. Returns its size and [`LEASED`] flag, if it was marked.
fn leave(block: usize) -> Option<(usize, u8)> {
    let first = if block != 0 && is_following() { shadow::get(block) } else { 0 };
    if first & START == 0 || !block.is_multiple_of(GRANULE) {
        return None;
    }
    // SAFETY: it is marked as live.
    let usable = block..block + unsafe { usable_bytes(block) };
    let (last, mark) = shadow::last_mark(usable.clone())?;
    if is_in_main_heap(block) {
        shadow::fill(usable, FREED);
    } else {
        shadow::fill(block..block + 1, 0);
        shadow::fill(last..last + 1, 0);
    }
    Some((last + usize::from(mark & END) - block, first & LEASED))
}

macro_rules! allocators {
    ($($wrapper:ident: $hidden:ident, $name:ident($($argument:ident),*) => $bytes:expr;)*) => {$(
        unsafe extern "C" fn $wrapper($($argument: usize),*) -> usize {
            // Before glibc 2.34 `dlsym` allocates, and makes do without.
            if state() == ASKING {
                return 0;
            }
            // SAFETY: the signature is the C library's, and the arguments are the caller's.
            enter(unsafe { next!($hidden, $name($($argument => usize),*) -> usize) }, $bytes, 0)
        }
    )*};
}

allocators! {
    wrap_malloc: MALLOC, malloc(bytes) => bytes;
    wrap_calloc: CALLOC, calloc(count, size) => count.saturating_mul(size);
    wrap_memalign: MEMALIGN, memalign(alignment, bytes) => bytes;
    wrap_aligned_alloc: ALIGNED_ALLOC, aligned_alloc(alignment, bytes) => bytes;
    wrap_valloc: VALLOC, valloc(bytes) => bytes;
    wrap_pvalloc: PVALLOC, pvalloc(bytes) => bytes.checked_next_multiple_of(4096).unwrap_or(bytes);
}

unsafe extern "C" fn wrap_posix_memalign(block: &mut usize, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: the signature is the C library's.
    let code = unsafe {
        next!(POSIX_MEMALIGN, posix_memalign(block => *mut usize, alignment => usize, bytes => usize) -> c_int)
    };
    if code == 0 {
        enter(*block, bytes, 0);
    }
    code
}

unsafe extern "C" fn wrap_free(block: usize) {
    if block == 0 || state() == ASKING {
        return;
    }
    if let Some((_, LEASED)) = leave(block) {
        leases::end(block);
    }
    // SAFETY: the signature is the C library's, and the argument is the caller's.
    unsafe { next!(FREE, free(block => usize) -> ()) }
}

unsafe extern "C" fn wrap_realloc(old: usize, bytes: usize) -> usize {
    let (old_bytes, flags) = leave(old).unwrap_or_default();
    // SAFETY: the signature is the C library's, and the arguments are the caller's.
    let new = unsafe { next!(REALLOC, realloc(old => usize, bytes => usize) -> usize) };
    if new == 0 && bytes > 0 && old != 0 {
        enter(old, old_bytes, flags);
    } else if new != old && flags == LEASED {
        leases::end(old);
    }
    enter(new, bytes, if new == old { flags } else { 0 })
}

/// A program that asks for the slack at the end of a block may use it.
unsafe extern "C" fn wrap_usable_size(block: usize) -> usize {
    // SAFETY: the argument is the caller's.
    let bytes = unsafe { usable_bytes(block) };
    leave(block).inspect(|&(_, flags)| _ = enter(block, bytes, flags));
    bytes
}
