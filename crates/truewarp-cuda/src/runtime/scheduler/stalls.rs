//! Gives up work that will never run.

use std::time::Duration;

use truewarp_diagnostics::{Defect, Kind, Role, Severity};
use truewarp_vgpu::system::Event;

use super::{callbacks, conversion, queue, waits};
use crate::host::process;
use crate::protocol::{self, Finding, Unchecked};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::reports::findings::site;
use crate::runtime::streams::waits::{LONGEST_STALL, Verdict};
use crate::status::Status;

/// How long a process that is ending waits for its streams' callbacks, or for a flag.
pub const LAST_WAIT: Duration = Duration::from_secs(1);

/// Call this when no work can run. Returns whether it has ended the waits.
pub(super) fn check(call: &mut Call) -> bool {
    let Runtime { waits, gpu, callbacks, .. } = &mut **call;
    match waits.judge_stall(gpu, callbacks) {
        None => false,
        Some(Verdict::Deadlock { has_waiters }) => {
            give_up_waits(call, Severity::Error);
            if !has_waiters {
                process::end_deadlocked();
            }
            true
        }
        Some(Verdict::TimedOut) => {
            give_up_waits(call, Severity::Warning);
            process::give_up(Unchecked {
                reason: format!(
                    "work has waited {} s for the host's threads, which may never end its wait",
                    LONGEST_STALL.as_secs()
                ),
                remedy: "look for a flag that is never set, or let the host set it sooner".into(),
            })
        }
    }
}

/// Reports who waits for what, and lets all of them go on with an error.
fn give_up_waits(call: &mut Call, severity: Severity) {
    call.sticky_error.status = Some(Status::LaunchTimeout);
    let values = call.gpu.abandon_waits(true);
    let mut finding = Finding::new(Defect::Deadlock { waits: Vec::new(), unstarted_blocks: 0 }, Vec::new());
    let mut sites: Vec<_> =
        values.iter().map(|it| site(Role::StreamWaits(it.name.into()), it.call)).collect();
    sites.extend(call.callbacks.running().map(|(_, it)| site(Role::Callback, it.call)));
    let hosts: Vec<_> =
        call.waits.origins().map(|it| site(Role::HostWaits(it.name.into()), it.call)).collect();
    let callbacks: Vec<_> = call.callbacks.running().map(|(channel, _)| channel).collect();
    while let Some(event) = call.gpu.next_event() {
        match event {
            Event::Found(found) if found.finding.kind() == Kind::Deadlock => {
                let own = conversion::convert(&call.allocations, &found);
                match finding.sites.is_empty() {
                    true => finding = own,
                    false => {
                        finding.sites.extend(own.sites);
                        finding.context.extend(own.context);
                    }
                }
            }
            event => queue::handle(call, event),
        }
    }
    finding.sites.extend(sites);
    finding.context.extend(hosts);
    protocol::report(Finding { severity, ..finding });
    callbacks.into_iter().for_each(|channel| callbacks::end(call, channel));
    call.waits.note_change();
    waits::before_unlock(call);
}

/// Runs what it can of the work that is left when its code is about to go, and gives up the rest.
pub fn finish_or_abandon(call: &mut Call) {
    if waits::try_to_wait(call, |runtime| runtime.gpu.is_idle(), LAST_WAIT) {
        protocol::send(protocol::Event::Unchecked(Unchecked {
            reason: "a kernel was still running when its program or module ended".into(),
            remedy: "make it stop, and wait for it first".into(),
        }));
        call.sticky_error.status = Some(Status::LaunchTimeout);
        call.gpu.abandon_waits(false);
        queue::run_ready(call);
    } else if call.gpu.has_paused_work() {
        give_up_waits(call, Severity::Error);
    }
}
