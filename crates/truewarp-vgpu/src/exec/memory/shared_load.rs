//! A quick way through the commonest load. It gives way to the general code, having changed nothing, as soon as
//! there might be something to report or to propagate.

use super::pages::read_page;
use crate::address::{PAGE_BYTES, layout};
use crate::exec::state::WarpContext;
use crate::kernel::{Flavour, Op, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::shadow::history::{Layout, Span};

/// Does a plain load of defined words from one page of shared memory, if nothing there can race with it.
#[inline(always)]
pub(super) fn try_load(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    active: Lanes,
) -> Option<()> {
    let is_plain = transfer.space == Space::Shared && transfer.scope.is_none() && transfer.bytes >= 4;
    if !is_plain || cx.warp.registers.undefined(op.inputs[0]) & active != 0 {
        return None;
    }
    let (site, base) = (cx.site(pc), cx.warp.registers.read(op.inputs[0]));
    let leader = base[lanes::first(active)].wrapping_add_signed(transfer.offset);
    let (array, at) = layout::split_shared(leader);
    let (region, index) = (cx.block.shared.arrays.get_mut(array)?, usize::try_from(at).ok()? / PAGE_BYTES);
    let room = region.bytes.checked_sub((index * PAGE_BYTES) as u64)?.min(PAGE_BYTES as u64) as u32;
    let (last, misalignment) = (room.checked_sub(transfer.bytes.into())?, u32::from(transfer.align) - 1);
    let to_page = (transfer.offset as u32).wrapping_sub(leader - leader % PAGE_BYTES as u32);
    let offsets = lanes::lane_vector(|lane| base[lane].wrapping_add(to_page));
    // Otherwise the compiler works out lane 0 by itself, and every vector is shifted by one.
    let offsets = std::hint::black_box(&offsets);
    let first = region.offset.saturating_sub((index * PAGE_BYTES) as u32);
    let span = last.checked_sub(first)?;
    let fits = |offset: u32| (offset.wrapping_sub(first) <= span) & (offset & misalignment == 0);
    if active & !lanes::select(|lane| fits(offsets[lane])) != 0 {
        return None;
    }
    let (bytes, page) = (u32::from(transfer.bytes), region.touched_page(index)?);
    let span = Span { offsets, lanes: active, bytes, layout: Layout::of(offsets, active, bytes), sole: None };
    // Repeating what is known lets the compiler leave out the rest.
    let (plain, at) =
        (Transfer { scope: None, flavour: Flavour::Ordinary, ..transfer }, (site, cx.run.time()));
    if !read_page(page, &span, &mut cx.run.staging)
        || !cx.block.checks.on_quiet_read(cx.warp.index, page, &span, plain, at)
    {
        return None;
    }
    cx.warp.polls.note(leader);
    for (&output, column) in op.outputs[..transfer.words()].iter().zip(&cx.run.staging) {
        cx.warp.registers.write(output, &column.values, active);
    }
    Some(())
}
