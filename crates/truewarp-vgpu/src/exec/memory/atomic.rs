//! Atomic updates.

use super::access::page_of;
use super::addressing::Portion;
use super::{access, addressing, polling};
use crate::alu::Alu;
use crate::checks::propagation::{self, Tracked};
use crate::exec::state::paths::State;
use crate::exec::state::request::{Group, Request};
use crate::exec::state::{Next, WarpContext};
use crate::kernel::{NONE, Op, Transfer, Update};
use crate::lanes::{self, LaneVector, Lanes, vectorised};
use crate::memory::Page;
use crate::report::Action;
use crate::shadow::definedness::{Shadow, UninitOrigin, bits_of};

/// Up to 128 bits, low half first.
type Quad = [Tracked; 2];

#[inline(always)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    update: Update,
    active: Lanes,
) -> Next {
    let mut request = addressing::request(cx, op, pc, transfer, Action::Atomic, active);
    request.returns = op.outputs[0] != NONE || transfer.acquire;
    let (words, before, leader) = (transfer.words(), cx.run.progress_count, lanes::first(active));
    cx.run.staging[..words].iter_mut().for_each(|column| (column.values, column.undefined) = ([0; 32], 0));
    // No other portion lets an atomic through.
    while let Some(Portion::Paged(group)) = addressing::next_portion(cx, &mut request) {
        request.swaps = (update == Update::CompareAndSwap).then(|| swapping_lanes(cx, op, &request, group));
        let synchronises = access::track(cx, &request, group);
        vectorised(
            #[inline(always)]
            || update_group(cx, op, &request, group, update, synchronises),
        );
    }
    cx.warp.polls.note(request.address(leader) as u32 ^ cx.warp.registers.read(op.inputs[2])[leader]);
    for (&output, column) in op.outputs[..words].iter().zip(&cx.run.staging) {
        cx.warp.registers.store_column(output, column, active);
    }
    // An exchange that changes nothing is how a lock is waited for.
    if request.returns && cx.run.progress_count == before && cx.warp.polls.poll((cx.trace, pc), before) {
        return Next::Pause(State::Yielded);
    }
    access::after_write(cx, transfer)
}

/// The lanes of a compare-and-swap that find what they expect, and bring something else.
#[inline(never)]
fn swapping_lanes(cx: &mut WarpContext<'_, '_>, op: &Op, request: &Request<'_>, group: Group) -> Lanes {
    let (page, registers) = (page_of(&mut cx.run.machine, cx.block, group.page), &cx.warp.registers);
    let swaps = |&lane: &usize| {
        let (first, bytes) = request.words_at(lane);
        let holds = |input: usize| {
            (0..request.transfer.words()).all(|index| {
                let operand = registers.read(op.inputs[input + index])[lane] << (8 * bytes.trailing_zeros());
                (u32::from_le_bytes(page.words[first + index]) ^ operand) & bits_of(bytes) == 0
            })
        };
        holds(2) && !holds(6)
    };
    lanes::each(group.lanes).filter(swaps).fold(0, |all, lane| all | 1 << lane)
}

/// Leaves what each lane found in the staging buffer.
#[inline(always)]
fn update_group(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    request: &Request<'_>,
    group: Group,
    update: Update,
    synchronises: bool,
) {
    let shortcuts = cx.run.machine.config.shortcuts;
    let page = page_of(&mut cx.run.machine, cx.block, group.page);
    // The two memories round and flush differently, and a generic address can be in either.
    let update = match update {
        Update::Combine(Alu::AddF32Flushing) if group.page.shared => Update::Combine(Alu::AddF32),
        Update::Combine(Alu::AddF64InGlobal) if group.page.shared => Update::Combine(Alu::AddF64InShared),
        _ => update,
    };
    let (registers, mut slow) = (&cx.warp.registers, group.lanes);
    if let (Update::Combine(alu), false, 4) = (update, synchronises, request.transfer.bytes)
        && shortcuts
        && registers.undefined(op.inputs[2]) & group.lanes == 0
    {
        // Counting is by far the commonest use, and needs no shadows.
        let (operands, found) = (registers.read(op.inputs[2]), &mut cx.run.staging[0].values);
        let changed = match alu {
            Alu::Add32 => combine(page, request, &mut slow, operands, found, u32::wrapping_add),
            _ => combine(page, request, &mut slow, operands, found, |a, b| {
                alu.evaluate([a.into(), b.into(), 0, 0]) as u32
            }),
        };
        cx.run.progress_count.advance_if(changed);
    }
    for lane in lanes::each(slow) {
        update_lane(cx, op, request, group, update, lane);
        if synchronises {
            // What is released and acquired does not depend on the site.
            let (access, mut checks) = (request.access(group, 0), cx.checks());
            if request.returns {
                checks.on_observe(&access, lane);
            }
            checks.on_publish(&access, lane);
        }
    }
    polling::note_poll(cx, request, group);
}

#[inline(never)]
fn update_lane(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    request: &Request<'_>,
    group: Group,
    update: Update,
    lane: usize,
) {
    let ((first, bytes), words) = (request.words_at(lane), request.transfer.words());
    let (mut values, mut shadows, shift) = ([0; 4], [Shadow::default(); 4], 8 * bytes.trailing_zeros());
    for index in 0..words {
        let page = page_of(&mut cx.run.machine, cx.block, group.page);
        values[index] = (u32::from_le_bytes(page.words[first + index]) & bits_of(bytes)) >> shift;
        let Shadow { bits, mut origin } = page.shadow.get(first + index, bytes);
        if bits != 0 && origin == UninitOrigin::MEMORY {
            origin = cx.unwritten_origin(request.pc, group.object, request.transfer.bytes);
        }
        shadows[index] = Shadow { bits: bits >> shift, origin };
        cx.run.staging[index].values[lane] = values[index];
        cx.run.staging[index].taint(lane, shadows[index]);
    }
    let old =
        [0, 2].map(|low| Tracked::join([values[low], values[low + 1]], [shadows[low], shadows[low + 1]]));
    let operand = |first| [first, first + 1].map(|index| cx.warp.registers.operand(&op.inputs, index, lane));
    let (a, b) = (operand(1), operand(3));
    let page = page_of(&mut cx.run.machine, cx.block, group.page);
    for (index, word) in page.words[first..first + words].iter_mut().enumerate() {
        let (new, before) = (updated(update, [old, a, b], index), u32::from_le_bytes(*word));
        let after = (new.value as u32) << shift & bits_of(bytes) | before & !bits_of(bytes);
        cx.run.progress_count.advance_if(before != after);
        *word = after.to_le_bytes();
        page.shadow.set(
            first + index,
            bytes,
            Shadow { bits: (new.undefined as u32) << shift, origin: new.origin },
        );
    }
}

/// Updates words until one is undefined, leaving its lane and the rest. Returns whether memory changed.
#[inline(always)]
fn combine(
    page: &mut Page,
    request: &Request<'_>,
    remaining: &mut Lanes,
    operands: &LaneVector,
    found: &mut LaneVector,
    formula: impl Fn(u32, u32) -> u32,
) -> bool {
    let mut changes = 0;
    while *remaining != 0 {
        let lane = lanes::first(*remaining);
        let word = request.words_at(lane).0;
        if !page.shadow.is_defined(word, 15) {
            break;
        }
        let old = u32::from_le_bytes(page.words[word]);
        let new = formula(old, operands[lane]);
        (found[lane], page.words[word], changes) = (old, new.to_le_bytes(), changes | old ^ new);
        *remaining &= *remaining - 1;
    }
    changes != 0
}

/// One of the words that an update leaves in memory.
fn updated(update: Update, [old, a, b]: [Quad; 3], index: usize) -> Tracked {
    let (word, none) = (|quad: Quad| quad[index / 2].half(index % 2), Tracked::default());
    let apply = |alu, x, y, z| propagation::evaluate(alu, [x, y, z, none]);
    match update {
        Update::Combine(alu @ (Alu::And | Alu::Or | Alu::Xor)) => apply(alu, word(old), word(a), none),
        Update::Combine(alu) => apply(alu, old[0], a[0], none).half(index),
        Update::Exchange => word(a),
        Update::CompareAndSwap => {
            let [low, high] = [0, 1].map(|half| apply(Alu::Eq64, old[half], a[half], none).half(0));
            apply(Alu::Select, word(b), word(old), apply(Alu::And, low, high, none))
        }
    }
}
