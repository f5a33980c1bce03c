//! The findings that only the host's side can make, and the host's part in the virtual GPU's own.

use parking_lot::Mutex;
use truewarp_diagnostics::{
    self as diagnostics, Action, BadFree, Fault, HostFault, MemoryKind, Place, Role, Violation,
};
use truewarp_vgpu::hosted::{HostAccess, Origin};

use super::failures::failed_call;
use super::memory::{self, Block, Kind};
use super::{GPU, Runtime, conversion, regions, stalls};
use crate::call::api_of;
use crate::host::pages;
use crate::host::stacks::{self, StackId};
use crate::protocol::{self, Batch, Finding, Occurrences, Site};
use crate::status::Status;

/// The number of the work that is running, and its call. The virtual GPU reports from inside it.
static RUNNING: Mutex<(u64, Option<Origin>)> = Mutex::new((0, None));

pub(super) fn site(role: Role, call: u32) -> Site {
    Site { role, stack: StackId(call).stack() }
}

pub(super) fn finding(fault: HostFault, role: Role, call: u32) -> Finding {
    Finding::new(Fault::Host(fault), vec![site(role, call)])
}

fn convert(found: &truewarp_vgpu::Finding, count: u64) -> Finding {
    let (work, origin) = *RUNNING.lock();
    let occurrences = Occurrences { count, batch: Some(Batch { work, cause: found.cause() }) };
    Finding { occurrences, ..conversion::convert(found, origin) }
}

/// Reports a first occurrence at once, so that it outlives a kernel that never ends.
pub fn observe(found: &truewarp_vgpu::Finding) {
    if is_sent_at_once(found) {
        protocol::report(convert(found, 1));
    }
}

/// A deadlock ends its launch, and only then is it known whether the host could have broken it.
fn is_sent_at_once(found: &truewarp_vgpu::Finding) -> bool {
    found.kind() != diagnostics::Kind::Deadlock
}

/// Runs work on the GPU, and reports the occurrences that [`observe`] did not.
pub fn during<T>(origin: Option<Origin>, work: impl FnOnce() -> T) -> T {
    let number = RUNNING.lock().0 + 1;
    *RUNNING.lock() = (number, origin);
    let result = work();
    for found in GPU.take_findings() {
        if found.fault().awaits_memory() {
            stalls::hold(convert(&found, found.count()));
        } else if let count @ 1.. = found.count().saturating_sub(is_sent_at_once(&found).into()) {
            protocol::report(convert(&found, count));
        }
    }
    result
}

impl Runtime {
    /// Judges the host's own access to pinned or managed memory, and returns whether it is a fault.
    pub fn host_access(&self, access: HostAccess) -> bool {
        during(None, || GPU.host_access(access, || stacks::capture().0))
    }

    /// Explains a fault that is about to kill the program, if it is at memory that CUDA gave out.
    pub fn host_fault(&self, address: u64, writes: bool, stack: StackId) {
        let Some(block) =
            memory::block_near(address).filter(|block| !matches!(block.kind, Kind::Registered(_)))
        else {
            return;
        };
        let action = Action::plain(writes);
        let violation = match block.freed {
            _ if pages::is_device_address(address) => Violation::Forbidden,
            Some(_) => Violation::Freed,
            None => Violation::Outside,
        };
        let fault = HostFault::BadAccess { action, place: block.place(address), violation };
        protocol::report(Finding {
            allocation: Some(block.describe()),
            ..finding(fault, Role::Host(action), stack.0)
        });
    }
}

/// `block` is the allocation that the address is in or near.
pub fn invalid_free(by: Origin, address: u64, block: Option<Block>) {
    let problem = match block {
        None => BadFree::NotAllocated,
        Some(block) if block.address != address => BadFree::NotAtStart,
        Some(Block { freed: Some(_), .. }) => BadFree::Twice,
        Some(block) => BadFree::Mismatched(block.kind.into()),
    };
    let place = block.map_or(Place::Wild(address), |block| block.place(address));
    let call = failed_call(by, api_of(by.name), Status::InvalidValue);
    protocol::report(Finding {
        allocation: block.map(|block| block.describe()),
        ..finding(HostFault::InvalidFree { place, problem, call }, Role::Free(by.name.into()), by.call)
    });
}

pub fn leak(block: &Block) {
    leak_of(block.number, block.address, block.bytes, block.made, block.kind.into());
}

pub fn leak_of(number: usize, address: u64, bytes: u64, made: StackId, memory: MemoryKind) {
    protocol::report(Finding {
        annotations: regions::annotations(number),
        ..finding(HostFault::Leak { memory, address, bytes }, Role::Allocation, made.0)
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
    let fault =
        HostFault::Unused { place: block.place(block.address + offset), address: block.address, bytes };
    protocol::report(Finding {
        allocation: Some(block.describe()),
        annotations: regions::annotations(block.number),
        ..finding(fault, Role::Allocation, block.made.0)
    });
}

pub fn overlapping_copy(by: Origin) {
    protocol::report(finding(HostFault::OverlappingCopy { function: by.name.into() }, Role::Copy, by.call));
}

/// `definitions` says where each module's kernel is.
pub fn duplicate_kernel(name: &str, definitions: Vec<Site>, bodies_differ: bool, launch: Origin) {
    let fault = HostFault::DuplicateKernel { name: name.into(), modules: definitions.len(), bodies_differ };
    let context = vec![site(Role::Launch(None), launch.call)];
    protocol::report(Finding { context, ..Finding::new(Fault::Host(fault), definitions) });
}
