//! A kernel that polls memory in vain. Later work on another stream might have released it, but cannot
//! run beside it here. So it is a deadlock only if the host waits for it, or ends, before queueing any.

use parking_lot::Mutex;
use truewarp_diagnostics::Severity;
use truewarp_vgpu::hosted::Marker;

use super::GPU;
use super::queue::Lane;
use crate::handles::Handle;
use crate::host::process;
use crate::protocol::{self, Event, Finding, Gap};

struct Stall {
    id: u64,
    finding: Finding,
    /// Where the kernel ended.
    end: Option<Marker>,
}

/// This is apart from the runtime because findings come while that is busy.
static STALL: Mutex<Option<Stall>> = Mutex::new(None);

/// The finding stands unless it is withdrawn, even if the program crashes.
pub fn hold(finding: Finding) {
    let id = Handle::fresh().0 as u64;
    protocol::send(Event::Pending { id, finding: Box::new(finding.clone()) });
    *STALL.lock() = Some(Stall { id, finding, end: None });
}

/// Call this after work has run on a lane.
pub fn place(lane: Lane) {
    if let Some(stall) = &mut *STALL.lock() {
        stall.end.get_or_insert_with(|| GPU.mark(lane));
    }
}

/// Whether a kernel is stalled, and this point does not come after it.
pub fn is_beside(point: &Marker) -> bool {
    STALL.lock().as_ref().and_then(|stall| stall.end.as_ref()).is_some_and(|end| !point.includes(end))
}

fn settle(severity: Severity) {
    if let Some(Stall { id, finding, .. }) = STALL.lock().take() {
        protocol::send(Event::Withdrawn(id));
        protocol::report(Finding { severity, ..finding });
    }
}

pub fn confirm() {
    settle(Severity::Error);
}

pub fn give_up() -> ! {
    settle(Severity::Warning);
    process::give_up(Gap {
        reason: "a kernel waits for memory to change, perhaps by work that another stream queues later"
            .into(),
        remedy: "queue that work first, since here each kernel runs to its end when it is launched".into(),
    })
}
