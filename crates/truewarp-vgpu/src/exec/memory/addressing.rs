//! Sorts the lanes of a memory operation by what they touch, and refuses those that may not.

use super::refusal;
use crate::address::layout::{self, LocalAddress, Window};
use crate::address::{Object, PAGE_BYTES, PageId};
use crate::checks::bounds;
use crate::exec::state::WarpContext;
use crate::exec::state::request::{Group, Request, reaches};
use crate::kernel::{Op, Space, Transfer};
use crate::lanes::{self, LaneVector, Lanes};
use crate::memory::stack::Variable;
use crate::report::{Action, Decision};
use crate::shadow::history::Layout;

/// Some lanes of a request. Those in the stack or the parameters share one offset.
pub(in crate::exec) enum Portion {
    Paged(Group),
    Stack { lanes: Lanes, at: usize, object: Object },
    Parameters { lanes: Lanes, at: usize },
}

/// An access to the address in an operation's first two inputs.
#[inline(always)]
pub(in crate::exec) fn request<'d>(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    action: Action,
    active: Lanes,
) -> Request<'d> {
    let remaining = cx.require_defined(&op.inputs[..2], pc, active, Decision::Address);
    let mut request = Request::new(pc, transfer, action, remaining, addresses(cx, op, transfer));
    request.time = cx.run.time();
    request
}

/// The low and high lane vectors of an operation's address, with its offset added.
#[inline(always)]
pub(in crate::exec) fn addresses(cx: &WarpContext<'_, '_>, op: &Op, transfer: Transfer) -> [LaneVector; 2] {
    let base = [cx.warp.registers.read(op.inputs[0]), cx.warp.registers.read(op.inputs[1])];
    let low = lanes::lane_vector(|lane| base[0][lane].wrapping_add_signed(transfer.offset));
    let sign = (transfer.offset >> 31) as u32;
    let high = match transfer.space {
        Space::Shared => *base[1],
        _ => lanes::lane_vector(|lane| {
            base[1][lane].wrapping_add(sign).wrapping_add(u32::from(low[lane] < base[0][lane]))
        }),
    };
    [low, high]
}

/// Takes the next lanes that go together, reporting and dropping those that are refused.
#[inline(always)]
pub(in crate::exec) fn next_portion(
    cx: &mut WarpContext<'_, '_>,
    request: &mut Request<'_>,
) -> Option<Portion> {
    while request.remaining != 0 {
        let leader = lanes::first(request.remaining);
        let (address, window) = (request.address(leader), layout::window(request.high[leader]));
        let free = match window {
            Window::Local => [0, LocalAddress::THREAD],
            Window::Parameters => [0, 0],
            _ => [PAGE_BYTES as u32 - 1, 0],
        };
        let alike = request.take_alike(leader, free);
        let (lanes, portion) = match window {
            _ if !reaches(request.transfer.space, window) => (0, None),
            Window::Local => stack_portion(cx, request, address, alike),
            Window::Parameters => parameter_portion(cx, request, address, alike),
            _ => paged_portion(cx, request, window, address, alike),
        };
        if lanes != alike {
            request.remaining |= refusal::report(cx, request, leader, alike & !lanes);
        }
        if lanes != 0 {
            return portion;
        }
    }
    None
}

#[inline(always)]
fn stack_portion(
    cx: &WarpContext<'_, '_>,
    request: &Request<'_>,
    address: u64,
    alike: Lanes,
) -> (Lanes, Option<Portion>) {
    let (address @ LocalAddress { at, .. }, transfer) = (LocalAddress::unpack(address), request.transfer);
    let Some((Variable { start, bytes, .. }, live)) = cx.warp.stacks.variable(address) else {
        return (0, None);
    };
    let is_permitted = bounds::fits(i64::from(at) - i64::from(start), transfer.bytes.into(), bytes.into())
        && at as u32 & (u32::from(transfer.align) - 1) == 0
        && request.action != Action::Atomic
        && request.sole.is_none();
    let owners = lanes::select(|lane| request.high[lane] & LocalAddress::THREAD == cx.thread_bits(lane));
    let lanes = if is_permitted { alike & live & owners } else { 0 };
    (lanes, Some(Portion::Stack { lanes, at: at as usize, object: Object::Local(bytes) }))
}

#[inline(always)]
fn parameter_portion(
    cx: &WarpContext<'_, '_>,
    request: &Request<'_>,
    address: u64,
    alike: Lanes,
) -> (Lanes, Option<Portion>) {
    let (at, transfer) = (address.wrapping_sub(layout::PARAMETERS) as i64, request.transfer);
    let is_permitted = bounds::fits(at, transfer.bytes.into(), cx.run.launch.parameters.len() as u64)
        && at as u32 & (u32::from(transfer.align) - 1) == 0
        && request.action == Action::Read;
    let lanes = if is_permitted { alike } else { 0 };
    (lanes, Some(Portion::Parameters { lanes, at: at as usize }))
}

#[inline(always)]
fn paged_portion(
    cx: &WarpContext<'_, '_>,
    request: &Request<'_>,
    window: Window,
    address: u64,
    alike: Lanes,
) -> (Lanes, Option<Portion>) {
    let Some(extent) = extent(cx, window, address, request.action) else { return (0, None) };
    let page_start = extent.at - (address % PAGE_BYTES as u64) as i64;
    let mut lanes = alike & bounds::permitted(&request.offsets, request.transfer, page_start, extent.bytes);
    let pools = &cx.run.machine.memory.pools;
    if !pools.0.is_empty() && window == Window::Other {
        lanes &= pools.permitted(extent.region, page_start, &request.offsets, request.transfer.bytes);
    }
    let page = PageId {
        shared: window == Window::Shared,
        region: extent.region,
        index: page_start as usize / PAGE_BYTES,
    };
    (
        lanes,
        Some(Portion::Paged(Group {
            lanes,
            layout: Layout::of(&request.offsets, lanes, request.transfer.bytes.into()),
            object: extent.object,
            page,
        })),
    )
}

/// The object that an address was derived from, if it is live and allows the action.
#[inline(always)]
fn extent(cx: &WarpContext<'_, '_>, window: Window, address: u64, action: Action) -> Option<ObjectBounds> {
    let memory = &cx.run.machine.memory;
    Some(match window {
        Window::Shared => {
            let (region, at) = layout::split_shared(address as u32);
            let array =
                cx.block.shared.arrays.get(region).filter(|_| cx.block.owner.reaches_shared(address))?;
            ObjectBounds {
                object: Object::Shared(region),
                region,
                at,
                bytes: array.offset.into()..array.bytes,
            }
        }
        Window::Heap => {
            let (index, block, offset) = memory
                .heap_block(address)
                .filter(|it| !it.1.freed && memory.users_of(it.1.device).has(cx.run.launch.kernel.device))?;
            let (object, bytes) = (Object::Heap(index), block.start..block.start + u64::from(block.bytes));
            ObjectBounds { object, region: memory.heap.allocation, at: block.start as i64 + offset, bytes }
        }
        _ => {
            let (region, at) = memory.locate(address);
            let allocation =
                memory.allocations.get(region).filter(|it| it.reach.has(cx.run.launch.kernel.device))?;
            let writes = action != Action::Read;
            if writes && allocation.is_constant() || memory.holes.forbid(region, at, 1, writes) {
                return None;
            }
            ObjectBounds {
                object: Object::Global(region),
                region,
                at,
                bytes: allocation.region.start()..allocation.region.bytes,
            }
        }
    })
}

/// An object's bytes within its region, and where in the region an address falls.
struct ObjectBounds {
    object: Object,
    region: usize,
    bytes: std::ops::Range<u64>,
    at: i64,
}
