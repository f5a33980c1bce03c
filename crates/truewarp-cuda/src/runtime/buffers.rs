//! Holds a copy to the block of the heap, or the frame of the stack, that its ordinary host memory starts in.

use truewarp_diagnostics::{Action, HostFault, Role, Storage};
use truewarp_vgpu::hosted::Origin;

use super::findings::{finding, site};
use crate::host::frames::Frame;
use crate::host::heap::{self, Lease, Misuse};
use crate::protocol::{self, Finding};

/// Finding a frame takes longer than a short copy, which could hardly leave one.
const SHORT_COPY: u64 = 16;

/// What a graph's copy points into, which must outlive its launches.
#[derive(Clone)]
pub enum Owner {
    Block(Lease),
    Frame(Frame),
}

impl Owner {
    pub fn of(address: u64) -> Option<Owner> {
        Frame::around(address).map(Owner::Frame).or_else(|| Lease::take(address).map(Owner::Block))
    }
}

/// Reports a bad use of these bytes, and returns the address before which the copy may go on all the same.
pub fn check(address: u64, bytes: u64, action: Action, owner: Option<&Owner>, by: Origin) -> Option<u64> {
    let ended = |storage| (HostFault::DeadBuffer { storage, action, bytes, is_in_graph: owner.is_some() }, 0);
    let overrun = |storage, start, end| {
        (HostFault::BufferOverrun { storage, action, bytes, offset: address - start, room: end - start }, end)
    };
    let freed = if let Some(Owner::Block(lease)) = owner { lease.freed() } else { None };
    let (fault, end) = match (owner, heap::check(address, bytes)) {
        (Some(Owner::Frame(frame)), _) if frame.has_returned() => ended(Storage::Stack),
        _ if freed.is_some() => ended(Storage::Heap),
        (_, Some(Misuse::Freed)) => ended(Storage::Heap),
        (_, Some(Misuse::Overrun(block))) => overrun(Storage::Heap, block.start, block.end),
        _ if bytes <= SHORT_COPY => return None,
        _ => overrun(
            Storage::Stack,
            address,
            Frame::around(address).filter(|it| bytes > it.end - address)?.end,
        ),
    };
    let context = freed.map(|stack| site(Role::BufferFree, stack.0)).into_iter().collect();
    protocol::report(Finding { context, ..finding(fault, Role::Copy, by.call) });
    Some(end)
}
