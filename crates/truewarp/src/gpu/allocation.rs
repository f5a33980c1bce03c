//! Memory from the pool or from the caller, and the bookkeeping that keeps streams from racing on it.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::Queue;
use super::pool::Block;
use crate::Result;

pub(crate) struct Allocation {
    /// `None` for the caller's memory.
    block: Option<Block>,
    home: Arc<Queue>,
    /// The stream that wrote last, then those that have read since, and so run after it.
    users: Mutex<SmallVec<[Arc<Queue>; 2]>>,
}

impl Allocation {
    pub(super) fn new(home: &Arc<Queue>, block: Block) -> Allocation {
        Allocation { block: Some(block), home: home.clone(), users: Mutex::new(smallvec![home.clone()]) }
    }

    /// For memory that comes from `home` and goes back to it, whichever streams use it meanwhile.
    pub fn borrowed(home: &Arc<Queue>) -> Allocation {
        Allocation { block: None, home: home.clone(), users: Mutex::new(smallvec![home.clone()]) }
    }

    /// Orders `queue` after the last write.
    ///
    /// The read is queued only after this returns. That is safe because a write needs `&mut` to the
    /// buffer, so none can begin while the reading call still borrows it.
    pub(super) fn before_read(&self, queue: &Arc<Queue>) -> Result<()> {
        let mut users = self.users.lock();
        if !users.iter().any(|user| Arc::ptr_eq(user, queue)) {
            queue.run_after(&users[0])?;
            users.push(queue.clone());
        }
        Ok(())
    }

    /// Orders `queue` after every access so far.
    pub(super) fn before_write(&self, queue: &Arc<Queue>) -> Result<()> {
        let mut users = self.users.lock();
        users.iter().try_for_each(|user| queue.run_after(user))?;
        *users = smallvec![queue.clone()];
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // If the streams cannot be ordered, leaking the block is the safe way out.
        if let (Ok(()), Some(block)) = (self.before_write(&self.home), self.block) {
            self.home.put_back(block);
        }
    }
}
