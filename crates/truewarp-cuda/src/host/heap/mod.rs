//! Follows the blocks of the host's heap, so that a copy can be held to the one that it starts in.
//!
//! `malloc` and its kin are wrapped, and mark each block in [`shadow`] memory. With any allocator but glibc's
//! they only pass the call on, since others free through functions of their own, and a stale mark would be a
//! false alarm.

mod leases;
mod shadow;

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Ordering};

pub use leases::Lease;
use shadow::{END, FREED, GRANULE, LEASED, START};

use super::interpose::{self, next};
use super::process;
use crate::protocol::{self, Event};

/// How far before an address the start of its block is looked for.
const MAX_OFFSET: usize = 1 << 32;

const UNKNOWN: u8 = 0;
const ASKING: u8 = 1;
const FOLLOWING: u8 = 2;
const PASSING_ON: u8 = 3;
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
/// Where the heap that grows by `brk` starts. Only `malloc` ever uses its addresses again.
static FIRST_BREAK: AtomicUsize = AtomicUsize::new(usize::MAX);

/// `dlsym` and `dlerror` use these themselves, so they are all found at once, before any error is kept.
static MALLOC: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static CALLOC: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static REALLOC: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static FREE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static USABLE_SIZE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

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
    let is_glibc = interpose::find(&MALLOC, "malloc\0") == __libc_malloc as *mut c_void;
    for (cache, name) in [
        (&CALLOC, "calloc\0"),
        (&REALLOC, "realloc\0"),
        (&FREE, "free\0"),
        (&USABLE_SIZE, "malloc_usable_size\0"),
    ] {
        interpose::find(cache, name);
    }
    FIRST_BREAK.store(present_break(), Ordering::Relaxed);
    STATE.store(if is_glibc { FOLLOWING } else { PASSING_ON }, Ordering::Relaxed);
    STATE.load(Ordering::Relaxed)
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
    } else if state() == FOLLOWING {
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
    let first = if block != 0 && state() == FOLLOWING { shadow::get(block) } else { 0 };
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
    ($($name:ident($($argument:ident),*) => $bytes:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> usize {
            // SAFETY: the signature is the C library's, and the arguments are the caller's.
            enter(unsafe { next!($name($($argument => usize),*) -> usize) }, $bytes, 0)
        }
    )*};
}

allocators! {
    memalign(alignment, bytes) => bytes;
    aligned_alloc(alignment, bytes) => bytes;
    valloc(bytes) => bytes;
    pvalloc(bytes) => bytes.checked_next_multiple_of(4096).unwrap_or(bytes);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(bytes: usize) -> usize {
    if state() == ASKING {
        return 0;
    }
    // SAFETY: the signature is the C library's.
    enter(unsafe { next!(MALLOC, malloc(bytes => usize) -> usize) }, bytes, 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, size: usize) -> usize {
    // Before glibc 2.34 `dlsym` calls this, and makes do without.
    if state() == ASKING {
        return 0;
    }
    // SAFETY: the signature is the C library's.
    enter(
        unsafe { next!(CALLOC, calloc(count => usize, size => usize) -> usize) },
        count.saturating_mul(size),
        0,
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: &mut usize, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: the signature is the C library's.
    let code =
        unsafe { next!(posix_memalign(block => *mut usize, alignment => usize, bytes => usize) -> c_int) };
    if code == 0 {
        enter(*block, bytes, 0);
    }
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: usize) {
    if block == 0 || state() == ASKING {
        return;
    }
    if let Some((_, LEASED)) = leave(block) {
        leases::end(block);
    }
    // SAFETY: the signature is the C library's, and the argument is the caller's.
    unsafe { next!(FREE, free(block => usize) -> ()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: usize, bytes: usize) -> usize {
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
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: usize) -> usize {
    // SAFETY: the argument is the caller's.
    let bytes = unsafe { usable_bytes(block) };
    leave(block).inspect(|&(_, flags)| _ = enter(block, bytes, flags));
    bytes
}

/// What is wrong with a range of the host's ordinary memory.
pub enum Misuse {
    /// It runs past the end of this block.
    Overrun(Range<u64>),
    Freed,
}

pub fn check(address: u64, bytes: u64) -> Option<Misuse> {
    let (address, end) = (address as usize, address.saturating_add(bytes) as usize);
    let (granule, mark) = shadow::first_mark(address..end).filter(|_| state() == FOLLOWING)?;
    let is_first = granule <= address;
    if mark == FREED {
        return is_first.then_some(Misuse::Freed);
    }
    let (last, mark) = match mark & END {
        0 if is_first => shadow::first_mark(granule + GRANULE..end)?,
        _ if mark & START != 0 && !is_first => return None,
        _ => (granule, mark),
    };
    let block_end = Some(last + usize::from(mark & END)).filter(|&it| mark & END != 0 && it < end)?;
    Some(Misuse::Overrun(start_of(address.min(last))? as u64..block_end as u64))
}

/// The start of the live block that holds this address.
fn start_of(address: usize) -> Option<usize> {
    let own = address - address % GRANULE;
    if shadow::get(own) & START != 0 {
        return Some(own);
    }
    let (start, mark) = shadow::last_mark(own.saturating_sub(MAX_OFFSET)..own)?;
    (mark & (START | END) == START).then_some(start)
}
