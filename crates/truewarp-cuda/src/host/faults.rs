//! Catches the host's accesses to watched pages, and leaves every other fault to the program.
//!
//! An access that races with nothing is let through for one instruction, so its page stays watched.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use truewarp_vgpu::system::HostAccess;

use super::signals::{FAULT, STEP};
use super::{process, stacks, watch};

/// A step costs two signals. Once these are spent, such an access leaves its page open until the next call.
static STEPS_LEFT: AtomicU32 = AtomicU32::new(1 << 16);

/// From one load of a struct's assignment to the next, with the stores between them.
const MOVE_CODE_BYTES: u64 = 20;

static JUDGING: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
    /// Its last fault at a page that was open by then: the address, and the count of changes of protection.
    static RETRIED: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    /// Its last fault: where the instruction lies, and the address that it used.
    static PREVIOUS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// Whether a thread has touched a watched page, and has yet to be judged.
pub fn is_judging() -> bool {
    JUDGING.load(Ordering::SeqCst) > 0
}

pub fn install() {
    FAULT.install(on_fault);
}

/// Only to explain a crash, as at the host's use of a device pointer.
pub fn install_unless_handled() {
    if !FAULT.is_handled() {
        install();
    }
}

/// Locks and allocation are safe here, unlike in most handlers: the fault comes from the thread's own
/// access to the program's data, which neither the allocator nor the holders of these locks make.
extern "C" fn on_fault(_: c_int, details: &libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the thread's context, and the field is only a number.
    let (address, context) = unsafe { (details.si_addr().addr() as u64, &mut *context.cast()) };
    let (is_fault, writes, _errno) =
        (details.si_code > 0, machine::is_write(context), process::KeptErrno::new());
    if is_fault && watch::is_eligible(address) {
        JUDGING.fetch_add(1, Ordering::SeqCst);
        let was_closed = watch::open(address..address + 1);
        let access =
            HostAccess { addresses: address..address + 1, writes, is_copy: may_be_copy(context, address) };
        if was_closed && process::hooks().and_then(|hooks| (hooks.judge_access)(access)) == Some(false) {
            step(context);
        }
        JUDGING.fetch_sub(1, Ordering::SeqCst);
        // Another thread may have opened the page. A second such fault with no change between is not the watch's doing.
        let attempt = (address, watch::changes());
        if was_closed || RETRIED.replace(attempt) != attempt {
            return;
        }
    }
    if is_fault && address != 0 {
        process::hooks().inspect(|hooks| (hooks.explain_crash)(address, writes));
    }
    watch::open(0..u64::MAX);
    // A fault simply happens again.
    FAULT.give_back(!is_fault);
}

/// Whether an access may only be moving bytes: it is the C library's, or continues a run of wide accesses by
/// neighbouring instructions, which is how a struct is assigned.
fn may_be_copy(context: &libc::ucontext_t, address: u64) -> bool {
    static LIBC: LazyLock<Option<stacks::LoadedObject>> =
        LazyLock::new(|| stacks::object_at(libc::gnu_get_libc_version as *const () as usize));
    let Some(instruction) = machine::instruction(context) else { return true };
    let (last_instruction, last_address) = PREVIOUS.replace((instruction, address));
    let is_next_move = (1..=MOVE_CODE_BYTES).contains(&instruction.wrapping_sub(last_instruction))
        && matches!(address.wrapping_sub(last_address), 8 | 16 | 32 | 64);
    is_next_move
        || machine::is_string_move(context, address)
        || LIBC.as_ref().is_some_and(|libc| libc.addresses.contains(&instruction))
}

fn step(context: &mut libc::ucontext_t) {
    // SAFETY: the set is the kernel's.
    let is_blocked = unsafe { libc::sigismember(&context.uc_sigmask, libc::SIGTRAP) } == 1;
    if !is_blocked
        && STEPS_LEFT.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    {
        STEP.install(on_step);
        IS_STEPPING.set(machine::set_stepping(context, true));
    }
}

extern "C" fn on_step(_: c_int, _: &libc::siginfo_t, context: *mut c_void) {
    let _errno = process::KeptErrno::new();
    if !IS_STEPPING.replace(false) {
        return STEP.give_back(true);
    }
    // SAFETY: the kernel passes the thread's context.
    machine::set_stepping(unsafe { &mut *context.cast() }, false);
    process::hooks().inspect(|hooks| (hooks.protect)());
}

#[cfg(target_arch = "x86_64")]
mod machine {
    const WRITE_FAULT: i64 = 2;
    const TRAP_FLAG: i64 = 0x100;

    pub fn is_write(context: &libc::ucontext_t) -> bool {
        context.uc_mcontext.gregs[libc::REG_ERR as usize] & WRITE_FAULT != 0
    }

    pub fn instruction(context: &libc::ucontext_t) -> Option<u64> {
        Some(context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64)
    }

    /// Whether the registers are as for `rep movs`, which assigns large structs.
    pub fn is_string_move(context: &libc::ucontext_t, address: u64) -> bool {
        let register = |name: i32| context.uc_mcontext.gregs[name as usize] as u64;
        register(libc::REG_RSI) == address && (1..1 << 16).contains(&register(libc::REG_RCX))
    }

    /// Returns whether the thread will now    /// Returns whether the thread will now trap after each instruction.
    pub fn set_stepping(context: &mut libc::ucontext_t, is_on: bool) -> bool {
        let flags = &mut context.uc_mcontext.gregs[libc::REG_EFL as usize];
        *flags = if is_on { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
        is_on
    }
}

/// Taking every access for a read, and never stepping, misses races but invents none.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub fn is_write(_: &libc::ucontext_t) -> bool {
        false
    }

    pub fn instruction(_: &libc::ucontext_t) -> Option<u64> {
        None
    }

    pub fn is_string_move(_: &libc::ucontext_t, _: u64) -> bool {
        false
    }

    pub fn set_stepping(_: &mut libc::ucontext_t, _: bool) -> bool {
        false
    }
}
