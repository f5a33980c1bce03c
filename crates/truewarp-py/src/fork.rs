//! Forking. A child has none of its parent's other threads, so it must inherit no lock or table that one was using.
//!
//! A fork waits for the calls in progress, and new calls wait for the fork. They poll, because a lock would keep a
//! queue of waiting threads that the child does not have.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const POLL: Duration = Duration::from_micros(100);

static CALLS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A child would wait for ever for the threads of rayon's own pool.
static POOL_OF_CHILD: AtomicPtr<OnceLock<Option<ThreadPool>>> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// Other libraries' fork handlers run on this thread, and may call us.
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// No fork happens while one of these lives.
pub struct CallInProgress(());

impl CallInProgress {
    /// The interpreter must be released, since the forking thread needs it.
    pub fn begin() -> CallInProgress {
        loop {
            CALLS.fetch_add(1, SeqCst);
            let call = CallInProgress(());
            if FORKS.load(SeqCst) == 0 || IS_FORKING.get() {
                return call;
            }
            drop(call);
            sleep(POLL);
        }
    }

    /// `None` unless this process is a forked child, and then `Some(None)` if it can start no threads.
    pub fn pool_of_child(&self) -> Option<Option<&ThreadPool>> {
        // SAFETY: the pointer is null, or from a box that is never freed.
        let pool = unsafe { POOL_OF_CHILD.load(SeqCst).as_ref() }?;
        Some(pool.get_or_init(|| ThreadPoolBuilder::new().build().ok()).as_ref())
    }
}

impl Drop for CallInProgress {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

#[pyfunction]
pub fn before_fork(py: Python) {
    IS_FORKING.set(true);
    FORKS.fetch_add(1, SeqCst);
    py.detach(|| {
        while CALLS.load(SeqCst) > 0 {
            sleep(POLL);
        }
    });
}

#[pyfunction]
pub fn after_fork_in_parent() {
    // The package may have been imported after the fork began.
    if IS_FORKING.replace(false) {
        FORKS.fetch_sub(1, SeqCst);
    }
}

#[pyfunction]
pub fn after_fork_in_child() {
    IS_FORKING.set(false);
    FORKS.store(0, SeqCst);
    CALLS.store(0, SeqCst);
    POOL_OF_CHILD.store(Box::into_raw(Box::default()), SeqCst);
}
