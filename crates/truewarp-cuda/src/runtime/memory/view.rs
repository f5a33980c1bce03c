//! What an address points into, which the virtual GPU and the host's records know together.

use truewarp_diagnostics::{Action, BadFree, HostDefect, Place, Role, Violation};
use truewarp_vgpu::system::{HostAccess, Origin, System};

use super::allocations::{Allocation, Allocations, Kind};
use crate::handles::Handle;
use crate::host::stacks::{self, StackId};
use crate::host::{blocks, pages};
use crate::protocol::{self, Finding};
use crate::runtime::reports::failures::failed_call;
use crate::runtime::reports::findings::finding;
use crate::status::{Api, Result, Status, require};

#[derive(Clone, Copy)]
pub struct MemoryView<'a> {
    gpu: &'a System,
    allocations: &'a Allocations,
}

impl<'a> MemoryView<'a> {
    pub fn new(gpu: &'a System, allocations: &'a Allocations) -> Self {
        Self { gpu, allocations }
    }

    /// What the program allocated at or near this address, whether freed or not.
    pub fn allocation_near(&self, address: u64) -> Option<Allocation> {
        self.allocations.get(self.gpu.locate(address)?.number)
    }

    /// The kind of memory that an address is in or near, unless it is the host's ordinary memory.
    pub fn kind_near(&self, address: u64) -> Option<Kind> {
        // What has no record is a module's variable, a kernel's heap, or a wild address.
        match (pages::is_device_address(address), self.gpu.locate(address)) {
            (true, found) => {
                Some(found.and_then(|it| self.allocations.get(it.number)).map_or(Kind::Device, |it| it.kind))
            }
            (false, found) => Some(self.allocations.get(found?.number).map_or(Kind::Managed, |it| it.kind)),
        }
    }

    /// The live allocation that starts here, or else a finding.
    pub fn freeable(&self, by: Origin, address: u64, accepts: fn(Kind) -> bool) -> Result<Allocation> {
        let near = self.allocation_near(address);
        near.filter(|it| it.address == address && it.freed.is_none() && accepts(it.kind)).ok_or_else(|| {
            invalid_free(by, address, near);
            Status::InvalidValue.quietly()
        })
    }

    /// Fails unless a graph may free this address.
    pub fn require_graph_memory(&self, address: u64) -> Result {
        let is_own = self
            .allocation_near(address)
            .is_some_and(|it| it.address == address && it.kind == Kind::Ordered(Handle::NULL));
        require(is_own, "a graph can free only what a graph has allocated")
    }

    /// Reports an access to a watched page that lies in no live block, and returns whether it has.
    pub fn report_stray_access(&self, access: &HostAccess) -> bool {
        let address = access.addresses.start;
        let is_stray = self.allocation_near(address).is_some_and(|allocation| {
            let beyond = address.checked_sub(allocation.address + allocation.bytes);
            match access.writes {
                true => allocation.freed.is_some() || beyond.is_some_and(|it| !blocks::is_in_canary(it)),
                // The C library's string functions read past an end.
                false => !access.is_copy && (allocation.freed.is_some() || beyond.is_some()),
            }
        });
        is_stray.then(|| self.explain_fault(address, access.writes, stacks::capture())).is_some()
    }

    /// Explains a fault that is about to kill the program, if it is at memory that CUDA gave out.
    pub fn explain_fault(&self, address: u64, writes: bool, stack: StackId) {
        let Some(allocation) = self
            .allocation_near(address)
            .filter(|allocation| !matches!(allocation.kind, Kind::Registered(_)))
        else {
            return;
        };
        let action = Action::plain(writes);
        let violation = match allocation.freed {
            _ if pages::is_device_address(address) => Violation::Forbidden,
            Some(_) => Violation::Freed,
            None => Violation::Outside,
        };
        let defect = HostDefect::BadAccess { action, place: allocation.place(address), violation };
        protocol::report(Finding {
            allocation: Some(allocation.describe()),
            ..finding(defect, Role::Host(action), stack.0)
        });
    }
}

/// `allocation` is the one that the address is in or near.
fn invalid_free(by: Origin, address: u64, allocation: Option<Allocation>) {
    let problem = match allocation {
        None => BadFree::NotAllocated,
        Some(allocation) if allocation.address != address => BadFree::NotAtStart,
        Some(Allocation { freed: Some(_), .. }) => BadFree::Twice,
        Some(allocation) => BadFree::Mismatched(allocation.kind.into()),
    };
    let place = allocation.map_or(Place::Wild(address), |allocation| allocation.place(address));
    let call = failed_call(by, Api::of(by.name), Status::InvalidValue);
    protocol::report(Finding {
        allocation: allocation.map(|allocation| allocation.describe()),
        ..finding(HostDefect::InvalidFree { place, problem, call }, Role::Free(by.name.into()), by.call)
    });
}
