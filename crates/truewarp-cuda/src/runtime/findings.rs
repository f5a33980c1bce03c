//! The findings that only the host's side can make, and the host's part in the virtual GPU's own.

use std::ops::Range;

use parking_lot::Mutex;
use truewarp_vgpu::hosted::Origin;
use truewarp_vgpu::{self as vgpu};

use super::memory::{self, Block, Kind};
use super::{GPU, Runtime, conversion, regions, stalls};
use crate::call::api_of;
use crate::handles::Handle;
use crate::host::stacks::{self, StackId};
use crate::protocol::{self, Event, Facts, FailedCall, Finding, Severity, Site};
use crate::status::{Api, Status};

/// The call whose work is running. The virtual GPU reports from inside it.
static RUNNING: Mutex<Option<Origin>> = Mutex::new(None);

pub(super) fn site(label: impl ToString, call: u32) -> Site {
    Site { label: label.to_string(), stack: StackId(call).stack() }
}

fn convert(found: &vgpu::Finding) -> Finding {
    conversion::convert(found, *RUNNING.lock())
}

/// Reports a first occurrence at once, so that it outlives a kernel that never ends.
pub fn observe(found: &vgpu::Finding) {
    if is_sent_at_once(found) {
        protocol::report(Finding { count: 1, ..convert(found) });
    }
}

/// A deadlock ends its launch, and only then is it known whether the host could have broken it.
fn is_sent_at_once(found: &vgpu::Finding) -> bool {
    found.kind() != vgpu::Kind::Deadlock
}

/// Runs work on the GPU, and reports the occurrences that [`observe`] did not.
pub fn during<T>(origin: Option<Origin>, work: impl FnOnce() -> T) -> T {
    *RUNNING.lock() = origin;
    let result = work();
    for found in GPU.take_findings() {
        if found.awaits_memory() {
            stalls::hold(convert(&found));
        } else if let count @ 1.. = found.count().saturating_sub(is_sent_at_once(&found).into()) {
            protocol::report(Finding { count, ..convert(&found) });
        }
    }
    if protocol::settings().is_some_and(|settings| settings.hides_errors) {
        GPU.forget_errors();
    }
    result
}

impl Runtime {
    /// Judges the host's own access to pinned or managed memory, and returns whether it is a fault.
    pub fn host_access(&self, addresses: Range<u64>, writes: bool) -> bool {
        during(None, || GPU.host_access(addresses, writes, || stacks::capture().0))
    }

    /// Explains a fault that is about to kill the program, if it is at memory that CUDA gave out.
    pub fn host_fault(&self, address: u64, writes: bool, stack: StackId) {
        let Some(block) =
            memory::block_near(address).filter(|block| !matches!(block.kind, Kind::Registered(_)))
        else {
            return;
        };
        let action = if writes { "write" } else { "read" };
        let (kind, problem, hint) = match block.freed {
            Some(_) => {
                ("use-after-free", "uses freed memory", "keep the allocation until the host is done with it")
            }
            None => ("out-of-bounds", "is out of bounds", "check the index against the length"),
        };
        protocol::report(Finding {
            sites: vec![site(format_args!("{action} by the host"), stack.0)],
            allocation: Some(block.describe()),
            why: "the host crashes, or uses whatever lies there".into(),
            ..finding(kind, format!("the host's {action} at {} {problem}", block.place(address)), hint)
        });
    }
}

fn finding(kind: &str, message: String, hint: &str) -> Finding {
    Finding { kind: kind.into(), message, hint: hint.into(), count: 1, ..Finding::default() }
}

/// `block` is the allocation that the address is in or near.
pub fn invalid_free(by: Origin, address: u64, block: Option<Block>) {
    let (problem, hint) = match block {
        None => ("which CUDA did not allocate".into(), "free only what an allocation call returned"),
        Some(block) if block.address != address => (
            "which does not start an allocation".into(),
            "keep the address that the allocation call returned",
        ),
        Some(Block { freed: Some(_), .. }) => {
            ("which was already freed".into(), "give each allocation one owner, which frees it once")
        }
        Some(block) => (format!("which is {}", block.kind.noun()), block.kind.how_to_free()),
    };
    let place = block.map_or_else(|| format!("address {address:#x}"), |block| block.place(address));
    protocol::report(Finding {
        sites: vec![site(format_args!("freed by `{}`", by.name), by.call)],
        allocation: block.map(|block| block.describe()),
        why: "the call fails, or frees another allocation that now has this address".into(),
        facts: Facts {
            failed_call: Some(failed_call(by, api_of(by.name), Status::InvalidValue)),
            ..Facts::default()
        },
        ..finding("invalid-free", format!("free of {place}, {problem}"), hint)
    });
}

pub fn leak(block: &Block) {
    leak_of(
        block.number,
        block.address..block.address + block.bytes,
        block.made,
        block.kind.noun(),
        block.kind.how_to_free(),
    );
}

pub fn leak_of(number: usize, addresses: Range<u64>, made: StackId, noun: &str, hint: &str) {
    let bytes = addresses.end - addresses.start;
    protocol::report(Finding {
        severity: Severity::Warning,
        sites: vec![site("allocated here", made.0)],
        notes: regions::notes(number),
        why: "a program that does this again and again runs out of memory".into(),
        facts: Facts { address: Some(addresses.start), bytes: Some(bytes), ..Facts::default() },
        ..finding("leak", format!("{bytes} bytes of {noun} are never freed"), hint)
    });
}

/// Reports the never-written bytes of a block that has reached its end, if the user asked for that.
pub fn unused(block: &Block) {
    let Some(least) = protocol::settings().and_then(|settings| settings.unused_percent) else { return };
    let unwritten = GPU.unwritten(block.number);
    let Some((offset, bytes)) = unwritten.filter(|(_, bytes)| 100 * bytes >= u64::from(least) * block.bytes)
    else {
        return;
    };
    let message = format!("{bytes} bytes are never written, from {} on", block.place(block.address + offset));
    protocol::report(Finding {
        severity: Severity::Warning,
        sites: vec![site("allocated here", block.made.0)],
        allocation: Some(block.describe()),
        notes: regions::notes(block.number),
        facts: Facts {
            address: Some(block.address),
            offset: Some(offset as i64),
            bytes: Some(bytes),
            ..Facts::default()
        },
        ..finding("unused-memory", message, "allocate less, or look for the work that should have written it")
    });
}

pub fn overlapping_copy(by: Origin) {
    let message = format!("the source and destination of `{}` overlap", by.name);
    protocol::report(Finding {
        sites: vec![site("copied here", by.call)],
        why: "a GPU copies in no fixed order, so it may read bytes that it has already overwritten".into(),
        ..finding("api-error", message, "copy through a second buffer")
    });
}

/// `definitions` says where each module's kernel is.
pub fn duplicate_kernel(name: &str, definitions: Vec<Site>, bodies_differ: bool, launch: Origin) {
    let (severity, code, why) = match bodies_differ {
        true => (
            Severity::Error,
            "different",
            "every launch runs one of the bodies, whichever its caller expects",
        ),
        false => (
            Severity::Warning,
            "the same",
            "if two libraries each link the runtime statically, one's launches vanish",
        ),
    };
    let message =
        format!("{} modules register one host stub for `{name}`, with {code} code", definitions.len());
    let hint =
        "give each its own name or an anonymous namespace, or compile with -static-global-template-stub=true";
    protocol::report(Finding {
        severity,
        sites: definitions,
        context: vec![site(Site::launch_label("the kernel"), launch.call)],
        why: why.into(),
        ..finding("duplicate-kernel", message, hint)
    });
}

fn failed_call(by: Origin, api: Api, status: Status) -> FailedCall {
    let words = status.words(api).unwrap_or((c"an error", c"unknown error"));
    let [error, description] = [words.0, words.1].map(|text| text.to_string_lossy().into_owned());
    let function = if by.name.starts_with('<') { "cudaLaunchKernel" } else { by.name }.into();
    FailedCall { function, error, code: status as i32, description }
}

/// A call that returned an error.
pub struct Failure {
    pub by: Origin,
    pub api: Api,
    pub status: Status,
    pub cause: String,
}

impl Failure {
    fn finding(&self, ending: &str, hint: &str) -> Finding {
        let call = failed_call(self.by, self.api, self.status);
        let message = format!("`{}` failed with {}{ending}", self.by.name, call.error);
        Finding {
            sites: vec![site(&self.cause, self.by.call)],
            why: "the call did nothing".into(),
            facts: Facts { failed_call: Some(call), ..Facts::default() },
            ..finding("api-error", message, hint)
        }
    }

    /// Reports it as one that the program deals with.
    pub fn note(&self) {
        let finding = self.finding("", "no change is needed if the program expects this");
        protocol::report(Finding { severity: Severity::Note, ..finding });
    }
}

/// A thread's failures since it last read its error. Each is an error unless it is withdrawn.
#[derive(Default)]
pub struct Unread(Vec<(u64, Failure)>);

impl Unread {
    pub fn add(&mut self, failure: Failure) {
        if self.0.iter().any(|(_, old)| (old.by.call, old.status) == (failure.by.call, failure.status)) {
            return;
        }
        let hint = "check every result, and `cudaGetLastError` after a launch; \
                    call that too to clear a failure that you expect";
        let finding = Box::new(failure.finding(", and the program never reads the error", hint));
        let id = Handle::fresh().0 as u64;
        protocol::send(Event::Pending { id, finding });
        self.0.push((id, failure));
    }

    /// Notes that the program has seen the failures that have this code, or with none all of them.
    pub fn read(&mut self, status: Option<Status>) {
        for (id, failure) in self.0.extract_if(.., |(_, it)| status.is_none_or(|status| status == it.status))
        {
            protocol::send(Event::Withdrawn(id));
            failure.note();
        }
    }
}
