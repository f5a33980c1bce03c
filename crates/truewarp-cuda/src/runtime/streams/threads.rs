//! What CUDA keeps for each host thread.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use truewarp_vgpu::system::Origin;

use super::captures::Mode;
use crate::handles::Handle;
use crate::host::stacks;
use crate::runtime::code::kernels::Configuration;
use crate::runtime::reports::failures::{Failure, Failures};
use crate::status::{Api, Status};

#[derive(Default)]
pub struct Thread {
    pub failures: Failures,
    /// The current context is the last.
    pub contexts: Vec<Handle>,
    /// The device that the runtime takes while it has no context.
    pub device: truewarp_vgpu::system::DeviceId,
    /// Its default stream in each context where it has used one.
    pub streams: std::collections::BTreeMap<Handle, Handle>,
    pub capture_mode: Mode,
    /// Of the `<<<...>>>` launches whose arguments are being evaluated.
    pub configurations: Vec<Configuration>,
}

/// Never that of another thread, living or dead.
pub fn number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    NUMBER.get()
}

/// Fails a call without the runtime, whose lock may belong to a thread that the fork left behind.
pub fn fail_after_fork(name: &'static str, api: Api) -> Status {
    static REPORTED: Once = Once::new();
    let status = Status::NotInitialized;
    if !name.starts_with("__") {
        let cause = "this process was forked from one that had begun to use CUDA".into();
        REPORTED.call_once(|| {
            Failure { by: Origin { name, call: stacks::capture().0 }, api, status, cause }.note()
        });
    }
    status
}
