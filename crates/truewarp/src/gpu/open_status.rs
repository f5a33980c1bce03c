//! The fault word of kernels that users launch themselves.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::slot::Slot;
use super::status::{Link, Status};
use super::{Queue, Region};
use crate::Result;
use crate::kernel::DevicePtr;

/// A status that stays open while this lives, since the library does not see the launches that it stands for.
pub(crate) struct OpenStatus {
    queue: Arc<Queue>,
    status: Arc<Status>,
    word: DevicePtr<u64>,
    /// A graph may hold the word, so it is never used for another call.
    is_captured: bool,
}

thread_local! {
    static LATEST: RefCell<Weak<OpenStatus>> = const { RefCell::new(Weak::new()) };
}

impl OpenStatus {
    pub fn new(queue: &Arc<Queue>) -> Result<OpenStatus> {
        let (slot, is_captured) = (Slot::new(queue.context())?, queue.is_capturing()?);
        if is_captured {
            queue.clear_faults(&slot)?;
        }
        let word = DevicePtr::new(slot.address());
        let status = Status::new(queue.number(), Some(slot), Vec::new(), true);
        queue.backlog().add_open(status.clone());
        Ok(OpenStatus { queue: queue.clone(), status, word, is_captured })
    }

    /// One for a `Launcher`, which is then this thread's latest.
    pub fn for_launcher(queue: &Arc<Queue>) -> Result<Arc<OpenStatus>> {
        let open = Arc::new(OpenStatus::new(queue)?);
        _ = LATEST.try_with(|latest| latest.replace(Arc::downgrade(&open)));
        Ok(open)
    }

    /// That of the launcher that this thread made last, if that is alive and on this stream.
    pub fn of_latest_launcher(queue: &Arc<Queue>) -> Option<Arc<OpenStatus>> {
        let latest = LATEST.try_with(|latest| latest.borrow().upgrade()).ok().flatten();
        latest.filter(|latest| Arc::ptr_eq(&latest.queue, queue))
    }

    pub fn word(&self) -> DevicePtr<u64> {
        self.word
    }

    /// Orders the stream after the last write to the region, whose faults pass to what is written.
    pub fn reads(&self, region: Region) -> Result<()> {
        let mut inputs = Vec::new();
        region.before_read(&self.queue, &mut inputs)?;
        self.status.depend_on(inputs);
        Ok(())
    }

    /// As [`writes`](Self::writes), but the region's old faults stay its own. For a status that outlives them.
    pub fn raises_in(&self, region: Region) -> Result<()> {
        region.before_write(&self.queue, &mut Vec::new())?;
        region.add_link(Link { status: self.status.clone(), is_count: false });
        Ok(())
    }

    /// Orders the stream after every use of the region, which then has the faults that are raised here.
    pub fn writes(&self, region: Region) -> Result<()> {
        let mut inputs = Vec::new();
        region.before_write(&self.queue, &mut inputs)?;
        self.status.depend_on(inputs);
        region.set_link(Some(Link { status: self.status.clone(), is_count: false }));
        Ok(())
    }
}

impl Drop for OpenStatus {
    fn drop(&mut self) {
        if !self.is_captured {
            self.queue.backlog().close(&self.status);
        }
    }
}
