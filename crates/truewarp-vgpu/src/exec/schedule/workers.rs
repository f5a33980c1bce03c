//! The host's threads that run blocks ahead and replay their journals.

use std::num::NonZero;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::round::USUAL_BLOCKS;
use crate::memory::headroom::has_room;

/// The address space that a new thread takes: its stack, and in glibc a heap of its own.
const THREAD_BYTES: usize = 66 << 20;

/// The threads that help one launch. They end with it, so a process that forks later loses none.
pub(in crate::exec) struct WorkerPool(Option<ThreadPool>);

impl WorkerPool {
    /// `threads` is as in the configuration. Threads that cannot be had cost only time.
    pub fn new(threads: usize, blocks: usize) -> Self {
        let threads = NonZero::new(threads).or_else(|| std::thread::available_parallelism().ok());
        let helpers = threads.map_or(1, NonZero::get).min(blocks).min(USUAL_BLOCKS) - 1;
        let builder = ThreadPoolBuilder::new().num_threads(helpers).thread_name(|_| "truewarp".into());
        Self((helpers > 0 && has_room(helpers * THREAD_BYTES)).then(|| builder.build().ok()).flatten())
    }

    pub fn for_each<T: Send>(&self, items: &mut [T], visit: impl Fn(&mut T) + Sync) {
        let Some(pool) = &self.0 else { return items.iter_mut().for_each(visit) };
        let helpers = pool.current_num_threads().min(items.len().saturating_sub(1));
        let queue = Mutex::new(items.iter_mut());
        let work = || std::iter::from_fn(|| queue.lock().next()).for_each(&visit);
        pool.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }
}
