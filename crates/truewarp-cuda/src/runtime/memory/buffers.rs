//! The bounds of the host's buffers. A copy is held to the block, variable or frame that it starts in, and the host to
//! its pinned and managed blocks.

use truewarp_diagnostics::{Action, HostDefect, Role, Storage};
use truewarp_vgpu::system::Origin;

use super::allocations::{Allocation, Kind};
use crate::host::blocks;
use crate::host::frames::Frame;
use crate::host::heap::{self, Lease, Misuse};
use crate::host::variables::{self, Variable};
use crate::protocol::{self, Finding};
use crate::runtime::reports::findings::{finding, site};

/// What a graph's copy points into, which must outlive its launches.
#[derive(Clone)]
pub enum Owner {
    Heap(Lease),
    Frame(Frame),
}

impl Owner {
    pub fn of(address: u64) -> Option<Owner> {
        Frame::around(address).map(Owner::Frame).or_else(|| Lease::take(address).map(Owner::Heap))
    }
}

/// Reports a bad use of these bytes, and returns the address before which the copy may go on all the same.
pub fn check(address: u64, bytes: u64, action: Action, owner: Option<&Owner>, by: Origin) -> Option<u64> {
    let ended =
        |storage| (HostDefect::DeadBuffer { storage, action, bytes, is_in_graph: owner.is_some() }, 0);
    let overrun = |storage, start, end, name| {
        (
            HostDefect::BufferOverrun {
                storage,
                action,
                bytes,
                offset: address - start,
                room: end - start,
                name,
            },
            end,
        )
    };
    let past =
        |storage, Variable { name, addresses }| overrun(storage, addresses.start, addresses.end, Some(name));
    let freed = if let Some(Owner::Heap(lease)) = owner { lease.freed() } else { None };
    let (defect, end) = match (owner, heap::check(address, bytes)) {
        (Some(Owner::Frame(frame)), _) if frame.has_returned() => ended(Storage::Stack),
        _ if freed.is_some() => ended(Storage::Heap),
        (_, Some(Misuse::Freed)) => ended(Storage::Heap),
        (_, Some(Misuse::Overrun(block))) => overrun(Storage::Heap, block.start, block.end, None),
        _ => match Frame::around(address) {
            Some(frame) => match variables::overrun_local(&frame, address, bytes) {
                Some(variable) => past(Storage::Stack, variable),
                None => overrun(
                    Storage::Stack,
                    address,
                    Some(frame.end).filter(|end| bytes > end - address)?,
                    None,
                ),
            },
            None => past(Storage::Static, variables::overrun_global(address, bytes)?),
        },
    };
    let context = freed.map(|stack| site(Role::BufferFree, stack.0)).into_iter().collect();
    protocol::report(Finding { context, ..finding(defect, Role::Copy, by.call) });
    Some(end)
}

/// Reports it if the host has written just past a live block.
pub fn check_canary(allocation: &Allocation) {
    // SAFETY: such blocks come from `blocks::allocate`.
    let overwritten = || unsafe { blocks::overwritten(allocation.address, allocation.bytes) };
    if let Some(address) =
        matches!(allocation.kind, Kind::Managed | Kind::Pinned(_)).then(overwritten).flatten()
    {
        let defect = HostDefect::Overwritten { place: allocation.place(address) };
        protocol::report(finding(defect, Role::Allocation, allocation.made.0));
    }
}
