//! The way in: each exported function locks the runtime, runs, and turns its outcome into a code.

use crate::host::process::{self, Hooks};
use crate::host::{stacks, watch};
use crate::runtime::Runtime;
use crate::runtime::call::{Call, between_calls, if_unlocked, is_in_callback, locked, source_name};
use crate::runtime::ops::contexts;
use crate::runtime::scheduler::{queue, waits};
use crate::runtime::streams::threads;
use crate::status::{Api, Result, Status};

/// What the host's side calls when the program touches watched memory, or ends.
static HOOKS: Hooks = Hooks {
    judge_access: |access| {
        between_calls(|call| call.memory().report_stray_access(&access) || queue::host_access(call, access))
    },
    judge_buffer: |access| _ = between_calls(|call| queue::host_access(call, access)),
    explain_crash: |address, writes| {
        between_calls(|call| call.memory().explain_fault(address, writes, stacks::capture()));
    },
    protect: || _ = between_calls(|_| watch::apply()),
    try_to_protect: || if_unlocked(watch::apply),
    at_exit: || {
        if !process::is_inside() && !process::is_forked() {
            locked("exit", contexts::end_process);
        }
    },
};

/// Runs an exported function.
pub fn enter(name: &'static str, body: impl FnOnce(&mut Call) -> Result) -> i32 {
    if process::is_forked() {
        return threads::fail_after_fork(source_name(name), Api::of(name)) as i32;
    }
    // A signal handler has interrupted a call. If it exits, the program's destructors come here.
    if process::is_inside() {
        return Status::NotPermitted as i32;
    }
    let _errno = process::KeptErrno::new();
    locked(name, |call| {
        process::register_hooks(&HOOKS);
        let outcome = match is_in_callback() {
            true => Err(Status::NotPermitted.because("a stream's callback must not call CUDA")),
            false => body(call),
        };
        let status = outcome.map_or_else(|error| call.fail(error), |()| Status::Success);
        waits::before_return(call);
        status as i32
    })
}

/// Runs a function whose result is an earlier call's code, and no failure of its own.
pub fn read_error(body: impl FnOnce(&mut Runtime) -> Status) -> i32 {
    let otherwise = if process::is_forked() { Status::NotInitialized } else { Status::NotPermitted };
    between_calls(|call| body(call)).unwrap_or(otherwise) as i32
}

/// Defines functions, exports each under its names, and lists those in `EXPORTS`.
macro_rules! exports {
    ($(
        $(#[doc = $doc:literal])*
        #[export($($name:ident),+ $(,)?)]
        fn $body:ident $arguments:tt -> $result:ty $block:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[allow(clippy::too_many_arguments, reason = "the signatures are CUDA's")]
            fn $body $arguments -> $result $block
            $($crate::entry::export!($name, $body, $arguments);)+
        )*
        pub const EXPORTS: &[(&str, *const ())] =
            &[$($((stringify!($name), $name as *const ()),)+)*];
    };
}

macro_rules! export {
    ($name:ident, $body:ident, ($call:tt: &mut Call $(, $argument:ident: $type:ty)* $(,)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            $crate::entry::enter(stringify!($name), |call| self::$body(call $(, $argument)*))
        }
    };
}

pub(crate) use {export, exports};
