//! The launch that is running: whether the user's filter takes it, and its progress.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use truewarp_vgpu::modules::Progress;

use super::GPU;
use crate::protocol::{self, Event, Filter, POLL_INTERVAL};

/// This is apart from the runtime because the virtual GPU calls back while that is busy.
static LAUNCHES: LazyLock<Mutex<Launches>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Launches {
    /// Whether the filter takes each kernel that has been launched.
    kernels: FxHashMap<Arc<str>, bool>,
    /// How many launches those that it takes have had.
    counted: u64,
    block_shape: [u32; 3],
    /// When the running launch began or last sent its progress.
    silent_since: Option<Instant>,
    has_sent_progress: bool,
}

impl Launches {
    fn takes(&mut self, filter: &Filter, kernel: &Arc<str>) -> bool {
        let is_counted = *self.kernels.entry(kernel.clone()).or_insert_with(|| filter.takes_kernel(kernel));
        self.counted += u64::from(is_counted);
        is_counted && filter.takes_launch(self.counted - 1)
    }
}

/// A launch that has begun.
pub struct Watched {
    is_checked: bool,
}

pub fn begin(kernel: &Arc<str>, block_shape: [u32; 3]) -> Watched {
    let launches = &mut *LAUNCHES.lock();
    let is_checked = protocol::settings().is_some_and(|settings| launches.takes(&settings.filter, kernel));
    (launches.block_shape, launches.silent_since) = (block_shape, Some(Instant::now()));
    GPU.set_checking(is_checked);
    protocol::send(Event::KernelStarted(kernel.to_string()));
    Watched { is_checked }
}

impl Watched {
    /// Returns the event that closes it.
    pub fn end(self) -> Event {
        GPU.set_checking(true);
        // The command must have erased its progress line before the program prints again.
        if std::mem::take(&mut LAUNCHES.lock().has_sent_progress) {
            protocol::send(Event::ProgressEnded);
            std::thread::sleep(2 * POLL_INTERVAL);
        }
        if self.is_checked { Event::KernelChecked } else { Event::KernelSkipped }
    }
}

/// Of the latest launch.
pub fn block_shape() -> [u32; 3] {
    LAUNCHES.lock().block_shape.map(|size| size.max(1))
}

pub fn observe_progress(Progress { blocks_done, blocks, instructions }: Progress) {
    let Some(interval) = protocol::settings().and_then(|settings| settings.progress_interval) else { return };
    let launches = &mut *LAUNCHES.lock();
    if launches.silent_since.is_some_and(|since| since.elapsed() >= interval) {
        (launches.silent_since, launches.has_sent_progress) = (Some(Instant::now()), true);
        protocol::send(Event::Progress { blocks_done, blocks, instructions });
    }
}
