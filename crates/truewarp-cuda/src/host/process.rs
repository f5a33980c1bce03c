//! The start, forks and end of a process that uses the GPU.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use truewarp_vgpu::system::HostAccess;

use super::{faults, watch};
use crate::protocol::{self, Event, Unchecked};

/// How the runtime is told of what the program does between its calls. None acts while the thread is in a call.
pub struct Hooks {
    /// Gives whether an instruction's access to a watched page is a fault.
    pub judge_access: fn(HostAccess) -> Option<bool>,
    /// The same for a system call's.
    pub judge_buffer: fn(HostAccess),
    /// Takes an address, and whether the access writes.
    pub explain_crash: fn(u64, bool),
    /// Brings the pages' protections up to date.
    pub protect: fn(),
    /// The same, but it never waits. A thread that is in a call does that as it leaves.
    pub try_to_protect: fn(),
    pub at_exit: fn(),
}

static HOOKS: OnceLock<&Hooks> = OnceLock::new();
static INITIALISED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

// It needs no destructor, so it outlives the program's own, which may still call CUDA.
thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in one of CUDA's calls.
pub fn is_inside() -> bool {
    IS_INSIDE.get()
}

pub fn set_inside(is_inside: bool) {
    IS_INSIDE.set(is_inside);
}

/// They take effect when the process is initialised.
pub fn register_hooks(hooks: &'static Hooks) {
    HOOKS.get_or_init(|| hooks);
}

/// Absent until the process uses the GPU.
pub fn hooks() -> Option<&'static Hooks> {
    HOOKS.get().copied().filter(|_| is_initialised())
}

pub fn is_initialised() -> bool {
    INITIALISED.load(Ordering::Acquire)
}

/// Whether an ancestor had begun to use the GPU. As on a real one, this process then cannot.
pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub fn initialise() {
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
        watch::open_all_if_free();
    }
    if !INITIALISED.swap(true, Ordering::AcqRel) {
        protocol::send(Event::Reached);
        faults::install_unless_handled();
        // SAFETY: the handler is a plain function.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Ends the run as not fully checked. Going on could only make findings that mislead.
pub fn give_up(unchecked: Unchecked) -> ! {
    protocol::send(Event::Unchecked(unchecked));
    exit(protocol::NOT_CHECKED)
}

/// Ends a process whose threads wait where no call can tell them of the deadlock.
pub fn end_deadlocked() -> ! {
    protocol::send(Event::Exiting);
    exit(1)
}

pub fn exit(status: u8) -> ! {
    watch::open_all_if_free();
    protocol::exit(status)
}

/// Prints in order with the program's own `printf`.
pub fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    if !text.is_empty() {
        // SAFETY: the stream is the C library's, and the text is as long as is said.
        unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
            libc::fflush(stdout);
        }
    }
}

/// A library's destructor runs after the program's own, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        hooks().inspect(|hooks| (hooks.at_exit)());
    }
    at_exit
};

/// Restores `errno` when dropped.
pub struct KeptErrno(i32);

impl KeptErrno {
    pub fn new() -> Self {
        // SAFETY: the location is this thread's own.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = self.0 }
    }
}
