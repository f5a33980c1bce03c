//! Puts a probe before each access of a kernel that is profiled.
//!
//! A probe has the shape of the PTX instruction, which the operations that carry it out may not.

use crate::decode::decoder::{Emitter, Pair};
use crate::kernel::{Code, Probe, Shape, Space, Transfer};
use crate::report::Action;

/// For an instruction whose lanes each move the whole of `transfer`.
pub(super) fn access(emitter: &mut Emitter, action: Action, transfer: Transfer, address: Pair) {
    emit(emitter, Probe { action, shape: Shape::Elements }, transfer, address, None);
}

/// For `ldmatrix` and `stmatrix`.
pub(super) fn matrix_rows(emitter: &mut Emitter, stores: bool, matrices: u8, address: Pair) {
    let probe = Probe { action: Action::plain(stores), shape: Shape::Matrices(matrices) };
    emit(emitter, probe, Transfer::plain(Space::Shared, 16), address, None);
}

/// For `cp.async`, whose lanes each fill `bytes` and read `size` of them.
pub(super) fn async_copy(emitter: &mut Emitter, bytes: u8, [to, from, size]: [Pair; 3]) {
    let read = Probe { action: Action::Read, shape: Shape::Elements };
    emit(emitter, read, Transfer::plain(Space::Global, bytes), from, Some(size));
    access(emitter, Action::Write, Transfer::plain(Space::Shared, bytes), to);
}

fn emit(emitter: &mut Emitter, probe: Probe, transfer: Transfer, address: Pair, size: Option<Pair>) {
    let is_counted = matches!(transfer.space, Space::Shared | Space::Global | Space::Generic);
    if !emitter.is_profiled() || !is_counted {
        return;
    }
    let size = size.unwrap_or_else(|| emitter.constant(transfer.bytes.into()));
    // `emit` would have the checks of `wgmma` see the operands twice.
    emitter.emit_untracked(Code::Probe(transfer, probe), &[], &[address[0], address[1], size[0]]);
}
