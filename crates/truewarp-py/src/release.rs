//! Letting go of memory that a stream may still be using, without waiting for the whole GPU.

use std::sync::Arc;

use parking_lot::Mutex;
use truewarp::{Device, Error};

/// DLPack's numbers for the legacy default stream, and for the default stream of each thread.
const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;

/// What could not be released, because a stream was capturing a graph.
static POSTPONED: Mutex<Vec<Release>> = Mutex::new(Vec::new());

struct Release {
    device: Device,
    /// The other stream that uses a result of ours, or `None` for another library's memory.
    consumer: Option<usize>,
    _owner: Arc<dyn Send + Sync>,
}

impl Release {
    fn make_safe(&self) -> truewarp::Result<()> {
        match self.consumer {
            // SAFETY: a consumer's stream outlives the results that it took, as the manual requires.
            Some(stream) => unsafe { self.device.wait_for_raw_stream(stream as *mut _) },
            // A fault is reported only once the wait is over.
            None => match self.device.synchronize() {
                Err(Error::Fault(_)) => Ok(()),
                waited => waited,
            },
        }
    }
}

/// Keeps the memory's owner until it is safe to drop.
pub struct Guard(Option<Release>);

impl Guard {
    /// For memory that its library may reuse on any stream. Dropping it waits for `device`'s stream alone.
    pub fn of_argument(device: &Device, owner: Arc<dyn Send + Sync>) -> Guard {
        Guard(Some(Release { device: device.clone(), consumer: None, _owner: owner }))
    }

    /// For memory of `device`'s pool. Dropping it queues an event, so that `device` reuses it after `consumer`'s work.
    pub fn of_result(device: &Device, consumer: usize, owner: Arc<dyn Send + Sync>) -> Guard {
        // Any thread may drop it, and the legacy stream runs after the default streams of them all.
        let consumer = if consumer == PER_THREAD_STREAM { LEGACY_STREAM } else { consumer };
        Guard(Some(Release { device: device.clone(), consumer: Some(consumer), _owner: owner }))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        release(self.0.take());
    }
}

pub fn retry_postponed() {
    release(None);
}

/// An owner may run Python code when it is dropped, so the list is not locked meanwhile.
fn release(new: Option<Release>) {
    let mut releases = std::mem::take(&mut *POSTPONED.lock());
    releases.extend(new);
    releases.retain(|release| release.make_safe().is_err());
    POSTPONED.lock().append(&mut releases);
}
