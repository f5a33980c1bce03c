//! Catches the host's accesses to watched pages, and leaves every other fault to the program.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use parking_lot::Mutex;

use super::{process, stacks, watch};
use crate::call;

/// What the program had asked for when the handler was last installed.
static DISPLACED: Mutex<Option<libc::sigaction>> = Mutex::new(None);

/// Takes over `SIGSEGV`, again if the program has since installed a handler of its own.
pub fn install() {
    let (handler, mut displaced) = (handle as *const () as usize, DISPLACED.lock());
    // SAFETY: all zeros is a valid action, and the handler has the signature that the flag promises.
    unsafe {
        let mut current: libc::sigaction = zeroed();
        libc::sigaction(libc::SIGSEGV, null(), &mut current);
        if current.sa_sigaction != handler {
            // It runs on the thread's own stack, since an alternate one is too small to make a finding.
            let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NODEFER;
            let ours = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..zeroed() };
            libc::sigaction(libc::SIGSEGV, &ours, null_mut());
            *displaced = Some(current);
        }
    }
}

/// Locks and allocation are safe here, unlike in most handlers: the fault comes from the thread's own
/// access to the program's data, which neither the allocator nor the holders of these locks make.
extern "C" fn handle(_: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and a fault always has an address.
    let (address, is_fault, writes) =
        unsafe { ((*details).si_addr().addr() as u64, (*details).si_code > 0, is_write(&*context.cast())) };
    let _errno = process::KeptErrno::new();
    if is_fault && watch::is_eligible(address) {
        call::aside(|runtime| runtime.host_access(address..address + 1, writes, stacks::capture()));
        watch::open(address..address + 1);
        return;
    }
    if is_fault && address != 0 && !call::is_inside() {
        call::aside(|runtime| runtime.host_fault(address, writes, stacks::capture()));
    }
    // The instruction now faults again, under the program's own action. If that passes the fault back
    // here, the default is next.
    watch::open(0..u64::MAX);
    // SAFETY: the action came from the system, or is the default.
    unsafe {
        libc::sigaction(libc::SIGSEGV, &DISPLACED.lock().take().unwrap_or(zeroed()), null_mut());
        if !is_fault {
            libc::raise(libc::SIGSEGV);
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn is_write(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
}

/// Taking every access for a read misses races, and invents none.
#[cfg(not(target_arch = "x86_64"))]
fn is_write(_: &libc::ucontext_t) -> bool {
    false
}
