//! Runs a probe, which adds the access that follows it to the profile.

use super::state::WarpContext;
use crate::address::layout::{self, Window};
use crate::exec::memory::addressing;
use crate::exec::state::request::reaches;
use crate::kernel::{NONE, Op, Probe, Shape, Transfer};
use crate::lanes::{self, ALL, Lanes};
use crate::profile::{self, banks};
use crate::report::Route;

#[inline(never)]
pub(super) fn probe(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    transfer: Transfer,
    probe: Probe,
    mut active: Lanes,
) {
    if op.guard != NONE {
        let truth = cx.warp.registers.truth(op.guard);
        active &= if op.guard_negated { !truth } else { truth };
    }
    if let Shape::Matrices(count) = probe.shape {
        active &= ALL >> (32 - 8 * count);
    }
    let (addresses, sizes) = (addressing::addresses(cx, op, transfer), *cx.warp.registers.read(op.inputs[2]));
    // The lanes of a generic access can be in different memories.
    let within = |window| {
        let inside = lanes::select(|lane| layout::window(addresses[1][lane]) == window && sizes[lane] != 0);
        if reaches(transfer.space, window) { active & inside } else { 0 }
    };
    let shared = within(Window::Shared) & lanes::select(|lane| cx.block.owner.is_own(addresses[0][lane]));
    let (global, site) = (within(Window::Other) | within(Window::Heap), cx.site(pc));
    let profile = cx.run.machine.profile();
    if shared != 0 {
        profile.add(
            site,
            Route::Shared(probe.action),
            banks::wavefronts(&addresses[0], transfer.bytes, probe, shared),
        );
    }
    if global != 0 {
        profile.add(site, Route::Global(probe.action), profile::sectors(&addresses, &sizes, global));
    }
}
