//! Remembers when a block that a graph points to is freed, since its address is soon handed out again.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::shadow::{self, LEASED};
use crate::host::process;
use crate::host::stacks::{self, StackId};

/// By the start of the block. Nothing that is freed under this lock can be leased.
static LEASES: Mutex<BTreeMap<usize, Lease>> = Mutex::new(BTreeMap::new());

/// A hold on one block of the heap, which does not keep it alive.
#[derive(Clone, Default)]
pub struct Lease(Arc<OnceLock<StackId>>);

impl Lease {
    /// On the block that holds this address, if one does.
    pub fn take(address: u64) -> Option<Lease> {
        let start = super::start_of(address as usize).filter(|_| super::is_following())?;
        shadow::add(start, LEASED);
        Some(LEASES.lock().entry(start).or_default().clone())
    }

    /// Where the block was freed, if it has been.
    pub fn freed(&self) -> Option<StackId> {
        self.0.get().copied()
    }
}

pub(super) fn end(block: usize) {
    // After a fork the locks may belong to a thread that was left behind.
    if process::is_forked() {
        return;
    }
    let lease = LEASES.lock().remove(&block);
    if let Some(lease) = lease.filter(|lease| Arc::strong_count(&lease.0) > 1) {
        let _errno = process::KeptErrno::new();
        lease.0.get_or_init(stacks::capture);
    }
}
