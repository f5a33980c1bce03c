//! Loads for one lane, by which the driver's functions read their arguments.

use super::access;
use crate::checks::propagation::Tracked;
use crate::exec::state::WarpContext;
use crate::exec::state::request::Request;
use crate::kernel::{Space, Transfer};
use crate::report::{Action, Decision};

/// Text that is longer is cut.
pub(in crate::exec) const MAX_STRING_BYTES: usize = 1 << 20;

/// Loads up to eight bytes for one lane, unless that is refused.
pub(in crate::exec) fn load(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    lane: usize,
    address: u64,
    bytes: u8,
) -> Option<Tracked> {
    let transfer = Transfer::plain(Space::Generic, bytes);
    let done = access::perform(cx, Request::single(pc, transfer, Action::Read, lane, address));
    let [low, high, ..] = &cx.run.staging;
    let value = Tracked::join([low.values[lane], high.values[lane]], [low.shadow(lane), high.shadow(lane)]);
    (done != 0).then(|| {
        if bytes == 8 { value } else { Tracked { origin: low.shadow(lane).origin, ..value.half(0) } }
    })
}

/// Like [`load`], for a value that is about to be shown.
pub(in crate::exec) fn load_shown(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    lane: usize,
    address: u64,
    bytes: u8,
) -> Option<u64> {
    let Tracked { value, undefined, origin } = load(cx, pc, lane, address, bytes)?;
    if undefined != 0 {
        cx.report_use(origin, pc, 1 << lane, Decision::Text);
    }
    Some(value)
}

pub(in crate::exec) fn load_string(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    lane: usize,
    address: u64,
    most: usize,
) -> Vec<u8> {
    let addresses = (0..most.min(MAX_STRING_BYTES) as u64).map(|offset| address.wrapping_add(offset));
    addresses
        .map_while(|at| load_shown(cx, pc, lane, at, 1).map(|byte| byte as u8).filter(|&byte| byte != 0))
        .collect()
}
