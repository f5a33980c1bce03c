//! Loads and stores. They fill or empty the run's staging buffer a page at a time.

use super::addressing::Portion;
use super::pages::{read_page, write_page};
use super::{addressing, polling, shared_load};
use crate::address::{Object, PageId};
use crate::exec::state::machine_access::MachineAccess;
use crate::exec::state::paths::State;
use crate::exec::state::request::{Group, Request};
use crate::exec::state::warp::BlockState;
use crate::exec::state::{Machine, Next, WarpContext, journal};
use crate::kernel::{Op, Space, Transfer};
use crate::lanes::{self, Lanes, vectorised};
use crate::memory::Page;
use crate::memory::headroom::PAGE_COST;
use crate::report::Action;
use crate::shadow::definedness::{Shadow, UninitOrigin};

#[inline(always)]
pub(in crate::exec) fn page_of<'p>(
    machine: &'p mut MachineAccess<'_>,
    block: &'p mut BlockState,
    id: PageId,
) -> &'p mut Page {
    if id.shared {
        block.shared.page(id.region, id.index)
    } else {
        machine.alone().memory.page(id.region, id.index)
    }
}

/// A page whose access has been tracked or postponed.
#[inline(always)]
fn page_to_read<'p>(machine: &'p Machine, block: &'p BlockState, id: PageId) -> &'p Page {
    let region = if id.shared {
        &block.shared.arrays[id.region]
    } else {
        &machine.memory.allocations[id.region].region
    };
    region.touched(id.index).expect("the page has been touched")
}

#[inline(always)]
pub(in crate::exec) fn load(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    active: Lanes,
) -> Next {
    if cx.run.machine.config.shortcuts && shared_load::try_load(cx, op, pc, transfer, active).is_some() {
        return Next::Continue;
    }
    let mut request = addressing::request(cx, op, pc, transfer, Action::Read, active);
    read(cx, &mut request);
    for (&output, column) in op.outputs[..transfer.words()].iter().zip(&cx.run.staging) {
        cx.warp.registers.store_column(output, column, active & !request.held);
    }
    if request.held != 0 {
        return Next::MachineAccess(request.held);
    }
    let spins = transfer.scope.is_some() && cx.warp.polls.poll((cx.trace, pc), cx.run.progress_count);
    if spins { Next::Pause(State::Yielded) } else { Next::Continue }
}

#[inline(always)]
pub(in crate::exec) fn store(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    active: Lanes,
) -> Next {
    let mut request = addressing::request(cx, op, pc, transfer, Action::Write, active);
    for (&input, column) in op.inputs[2..2 + transfer.words()].iter().zip(&mut cx.run.staging) {
        cx.warp.registers.load_column(input, column);
    }
    write(cx, &mut request);
    after_write(cx, transfer)
}

/// Others should sometimes see the state between two strong writes.
#[inline(always)]
pub(in crate::exec) fn after_write(cx: &mut WarpContext<'_, '_>, transfer: Transfer) -> Next {
    let is_visible = transfer.scope.is_some() && transfer.space != Space::Shared;
    if is_visible && cx.run.random.bool() { Next::Pause(State::Ready) } else { Next::Continue }
}

/// Reads or writes for one of the rarer operations.
pub(in crate::exec) fn perform(cx: &mut WarpContext<'_, '_>, mut request: Request<'_>) -> Lanes {
    request.time = cx.run.time();
    let done = if request.action == Action::Read { read(cx, &mut request) } else { write(cx, &mut request) };
    assert!(request.held == 0, "only a plain load can read global memory while it runs ahead");
    done
}

/// Fills the staging buffer, and returns the lanes that were let through. The others read zero, so that one
/// mistake does not cause further findings.
#[inline(always)]
fn read(cx: &mut WarpContext<'_, '_>, request: &mut Request<'_>) -> Lanes {
    vectorised(
        #[inline(always)]
        || read_portions(cx, request),
    )
}

#[inline(always)]
fn read_portions(cx: &mut WarpContext<'_, '_>, request: &mut Request<'_>) -> Lanes {
    let (words, bytes, mut done) = (request.transfer.words(), usize::from(request.transfer.bytes.min(4)), 0);
    cx.run.staging[..words].iter_mut().for_each(|column| (column.values, column.undefined) = ([0; 32], 0));
    while let Some(portion) = addressing::next_portion(cx, request) {
        done |= match portion {
            Portion::Paged(group) => read_group(cx, request, group),
            Portion::Stack { lanes, at, object } => {
                for (index, column) in cx.run.staging[..words].iter_mut().enumerate() {
                    cx.warp.stacks.read(at + 4 * index, bytes, lanes, column);
                }
                if cx.run.staging[..words].iter().any(|column| column.undefined & lanes != 0) {
                    name_origins(cx, request, object, lanes);
                }
                lanes
            }
            Portion::Parameters { lanes, at } => {
                for (index, column) in cx.run.staging[..words].iter_mut().enumerate() {
                    let word = cx.run.launch.parameter_word(at + 4 * index) & u32::MAX >> (32 - 8 * bytes);
                    lanes::blend(&mut column.values, &[word; 32], lanes);
                }
                lanes
            }
        };
    }
    done
}

#[inline(always)]
fn read_group(cx: &mut WarpContext<'_, '_>, request: &mut Request<'_>, group: Group) -> Lanes {
    let mut synchronises = false;
    if !must_postpone(cx, group) {
        synchronises = track(cx, request, group);
    } else if !journal::postpone(cx, request, group) {
        request.held |= group.lanes;
        return 0;
    }
    cx.warp.polls.note(request.address(lanes::first(group.lanes)) as u32);
    let (page, staging) = (page_to_read(&cx.run.machine, cx.block, group.page), &mut cx.run.staging);
    if !read_page(page, &request.span(group), staging) {
        read_shadows(cx, request, group);
    }
    if request.transfer.scope.is_some() {
        observe(cx, request, group, synchronises);
    }
    group.lanes
}

#[inline(never)]
pub(super) fn read_shadows(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) {
    let page = page_to_read(&cx.run.machine, cx.block, group.page);
    for (index, column) in cx.run.staging[..request.transfer.words()].iter_mut().enumerate() {
        for lane in lanes::each(group.lanes) {
            let (first, bytes) = request.words_at(lane);
            let Shadow { bits, origin } = page.shadow.get(first + index, bytes);
            column.taint(lane, Shadow { bits: bits >> (8 * bytes.trailing_zeros()), origin });
        }
    }
    name_origins(cx, request, group.object, group.lanes);
}

/// Puts the never-written bits of the staging buffer down to this load.
#[inline(never)]
fn name_origins(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, object: Object, readers: Lanes) {
    let mut unwritten = None;
    for index in 0..request.transfer.words() {
        for lane in lanes::each(cx.run.staging[index].undefined & readers) {
            if cx.run.staging[index].shadows.origins[lane] == UninitOrigin::MEMORY {
                let origin = *unwritten
                    .get_or_insert_with(|| cx.unwritten_origin(request.pc, object, request.transfer.bytes));
                cx.run.staging[index].shadows.origins[lane] = origin;
            }
        }
    }
}

/// Stores the staging buffer, and returns the lanes that were let through.
#[inline(always)]
fn write(cx: &mut WarpContext<'_, '_>, request: &mut Request<'_>) -> Lanes {
    vectorised(
        #[inline(always)]
        || write_portions(cx, request),
    )
}

#[inline(always)]
fn write_portions(cx: &mut WarpContext<'_, '_>, request: &mut Request<'_>) -> Lanes {
    let (words, bytes, mut done) = (request.transfer.words(), usize::from(request.transfer.bytes.min(4)), 0);
    while let Some(portion) = addressing::next_portion(cx, request) {
        done |= match portion {
            Portion::Paged(group) if must_postpone(cx, group) => {
                journal::postpone(cx, request, group);
                group.lanes
            }
            Portion::Paged(group) => write_group(cx, request, group),
            Portion::Stack { lanes, at, .. } => {
                for (index, column) in cx.run.staging[..words].iter().enumerate() {
                    cx.warp.stacks.write(at + 4 * index, bytes, lanes, column);
                }
                lanes
            }
            Portion::Parameters { .. } => unreachable!("parameters are only ever read"),
        };
    }
    done
}

#[inline(always)]
fn must_postpone(cx: &WarpContext<'_, '_>, group: Group) -> bool {
    !group.page.shared && cx.run.machine.is_ahead()
}

pub(in crate::exec) fn replay_store(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) {
    vectorised(
        #[inline(always)]
        || write_group(cx, request, group),
    );
}

#[inline(always)]
fn write_group(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) -> Lanes {
    let synchronises = track(cx, request, group);
    let page = page_of(&mut cx.run.machine, cx.block, group.page);
    cx.run.progress_count.advance_if(write_page(page, &request.span(group), &cx.run.staging));
    if synchronises {
        publish(cx, request, group);
    }
    group.lanes
}

#[inline(never)]
fn publish(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) {
    let (access, mut checks) = (request.access(group, cx.site(request.pc)), cx.checks());
    lanes::each(group.lanes).for_each(|lane| checks.on_publish(&access, lane));
}

/// A strong read takes what was released at its addresses.
#[inline(never)]
fn observe(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group, synchronises: bool) {
    let (access, mut checks) = (request.access(group, cx.site(request.pc)), cx.checks());
    if synchronises {
        lanes::each(group.lanes).for_each(|lane| checks.on_observe(&access, lane));
    }
    polling::note_poll(cx, request, group);
}

/// Shows a group's access to the checks. A store must not yet have changed memory. Returns whether the access
/// can release or acquire anything.
#[inline(always)]
pub(in crate::exec) fn track(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) -> bool {
    let access = request.access(group, cx.site(request.pc));
    let (run, block) = (&mut *cx.run, &mut *cx.block);
    // A read of shared memory is mostly only put on a list.
    run.tracked += u64::from(!access.page.shared || access.action != Action::Read);
    let mut checks = block.checks.for_warp(cx.warp.index, &mut block.shared, run.machine.global());
    let seen = checks.on_access(&access, &run.staging);
    if seen.is_new_page {
        run.spend(PAGE_COST);
    }
    if request.transfer.scope.is_some() && request.action != Action::Read && !group.page.shared {
        polling::note_flags(cx, request, group);
    }
    if let Some(misuse) = seen.misuse {
        cx.report_misuse(request.pc, request.sole.unwrap_or(lanes::first(group.lanes)), misuse);
    }
    seen.synchronises
}
