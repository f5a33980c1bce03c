//! Keeps the two signals that the watch needs, whatever the program does with its own.
//!
//! A fault kills a thread that blocks it, and goes to the latest handler. So neither signal is ever really
//! blocked, and while our handler is in place the program's is only kept beside it. The program is told what
//! it asked for.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use libc::{SIGSEGV, SIGTRAP, sigset_t};
use parking_lot::Mutex;

use super::interpose::next;
use super::watch;

pub static FAULT: Trap = Trap { signal: SIGSEGV, displaced: Mutex::new(None) };
pub static STEP: Trap = Trap { signal: SIGTRAP, displaced: Mutex::new(None) };
const SIGNALS: [c_int; 2] = [SIGSEGV, SIGTRAP];

thread_local! {
    /// Which of them the thread has asked to block.
    static BLOCKED: Cell<[bool; 2]> = const { Cell::new([false; 2]) };
}

type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);

pub struct Trap {
    signal: c_int,
    /// What the program has asked for, while our handler is in place.
    displaced: Mutex<Option<libc::sigaction>>,
}

/// # Safety
/// As for `sigaction`.
unsafe fn set_action(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the signature is the C library's.
    unsafe {
        next!(sigaction(signal => c_int, new => *const libc::sigaction, old => *mut libc::sigaction) -> c_int)
    }
}

impl Trap {
    fn of(signal: c_int) -> Option<&'static Trap> {
        [&FAULT, &STEP].into_iter().find(|trap| trap.signal == signal)
    }

    /// Takes the signal over, again if the program has since taken it back by a way that is not wrapped.
    pub fn install(&self, handler: Handler) {
        let (handler, mut displaced) = (handler as usize, self.displaced.lock());
        // SAFETY: all zeros is a valid action, and the handler has the signature that the flag promises.
        unsafe {
            let mut current: libc::sigaction = zeroed();
            set_action(self.signal, null(), &mut current);
            if current.sa_sigaction != handler {
                // It runs on the thread's own stack, since an alternate one is too small to make a finding.
                let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NODEFER;
                let ours = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..zeroed() };
                set_action(self.signal, &ours, null_mut());
                *displaced = Some(current);
            }
        }
    }

    pub fn is_handled(&self) -> bool {
        // SAFETY: all zeros is a valid action, and with no new one the call only reads.
        unsafe {
            let mut current: libc::sigaction = zeroed();
            set_action(self.signal, null(), &mut current);
            current.sa_sigaction != libc::SIG_DFL
        }
    }

    /// Puts the program's own action in place.
    pub fn give_back(&self, must_raise: bool) {
        // SAFETY: the action came from the program or the system, or is the default.
        unsafe {
            set_action(self.signal, &self.displaced.lock().take().unwrap_or(zeroed()), null_mut());
            if must_raise {
                libc::raise(self.signal);
            }
        }
    }

    /// If our handler is in place, returns the program's action and keeps any new one. With no page to watch,
    /// ours makes way for a new one instead.
    fn exchange(&self, new: Option<libc::sigaction>) -> Option<libc::sigaction> {
        let mut displaced = self.displaced.lock();
        let kept = displaced.as_mut()?;
        if new.is_some() && !watch::is_in_use() {
            // SAFETY: the action came from the system.
            unsafe { set_action(self.signal, kept, null_mut()) };
            *displaced = None;
            return None;
        }
        Some(std::mem::replace(kept, new.unwrap_or(*kept)))
    }
}

fn members(set: &sigset_t) -> [bool; 2] {
    // SAFETY: the set is valid.
    SIGNALS.map(|signal| unsafe { libc::sigismember(set, signal) } == 1)
}

fn with_members(mut set: sigset_t, members: [bool; 2]) -> sigset_t {
    for (signal, is_member) in SIGNALS.into_iter().zip(members) {
        // SAFETY: the set and the signal are valid.
        unsafe {
            if is_member { libc::sigaddset(&mut set, signal) } else { libc::sigdelset(&mut set, signal) }
        };
    }
    set
}

fn without_ours(set: sigset_t) -> sigset_t {
    with_members(set, [false; 2])
}

fn pointer_to<T>(value: &Option<T>) -> *const T {
    value.as_ref().map_or(null(), std::ptr::from_ref)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each pointer is null or valid, and the new action is copied before the old one is written.
    unsafe {
        let new = new.as_ref().map(|new| libc::sigaction { sa_mask: without_ours(new.sa_mask), ..*new });
        let Some(kept) = Trap::of(signal).and_then(|trap| trap.exchange(new)) else {
            return set_action(signal, pointer_to(&new), old);
        };
        if !old.is_null() {
            old.write(kept);
        }
    }
    0
}

macro_rules! handler_setters {
    ($($name:ident => $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(number: c_int, handler: usize) -> usize {
            // SAFETY: all zeros is a valid action, and the signature is the C library's.
            unsafe {
                let new = libc::sigaction { sa_sigaction: handler, sa_flags: $flags, ..zeroed() };
                match Trap::of(number).and_then(|trap| trap.exchange(Some(new))) {
                    Some(kept) => kept.sa_sigaction,
                    None => next!($name(number => c_int, handler => usize) -> usize),
                }
            }
        }
    )*};
}

handler_setters! {
    signal => libc::SA_RESTART;
    // What `signal` is in strict C.
    __sysv_signal => libc::SA_RESETHAND | libc::SA_NODEFER;
}

macro_rules! mask_setters {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
            // SAFETY: each pointer is null or valid, and the new set is copied before the old one is written.
            unsafe {
                let (asked, before) = (new.as_ref().copied(), BLOCKED.get());
                let new = if how == libc::SIG_UNBLOCK { asked } else { asked.map(without_ours) };
                let code = next!($name(how => c_int, pointer_to(&new) => *const sigset_t, old => *mut sigset_t) -> c_int);
                if code == 0 {
                    asked.inspect(|asked| BLOCKED.set(changed(before, how, members(asked))));
                    if let Some(old) = old.as_mut() {
                        *old = with_members(*old, before);
                    }
                }
                code
            }
        }
    )*};
}

mask_setters!(sigprocmask, pthread_sigmask);

fn changed(before: [bool; 2], how: c_int, named: [bool; 2]) -> [bool; 2] {
    std::array::from_fn(|index| match how {
        libc::SIG_BLOCK => before[index] || named[index],
        libc::SIG_UNBLOCK => before[index] && !named[index],
        _ => named[index],
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_attr_setsigmask_np(attributes: usize, mask: *const sigset_t) -> c_int {
    // SAFETY: the mask is null or valid, and the signature is the C library's.
    unsafe {
        let mask = mask.as_ref().copied().map(without_ours);
        next!(pthread_attr_setsigmask_np(attributes => usize, pointer_to(&mask) => *const sigset_t) -> c_int)
    }
}

/// The handler that ends the wait runs under this mask.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigsuspend(mask: &sigset_t) -> c_int {
    // SAFETY: the signature is the C library's.
    unsafe { next!(sigsuspend(&without_ours(*mask) => *const sigset_t) -> c_int) }
}

/// Takes over a mask that was set by a way that is not wrapped.
fn unblock() {
    // SAFETY: all zeros is an empty set, and the signature is the C library's.
    let real = unsafe {
        let (ours, mut real) = (with_members(zeroed(), [true; 2]), zeroed());
        next!(pthread_sigmask(libc::SIG_UNBLOCK => c_int, &ours => *const sigset_t, &mut real => *mut sigset_t) -> c_int);
        real
    };
    BLOCKED.set(changed(BLOCKED.get(), libc::SIG_BLOCK, members(&real)));
}

/// Calls [`unblock`] when it is dropped.
pub struct Unblocker;

impl Drop for Unblocker {
    fn drop(&mut self) {
        unblock();
    }
}

/// A mask outlives `exec`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        unblock();
    }
    at_start
};
