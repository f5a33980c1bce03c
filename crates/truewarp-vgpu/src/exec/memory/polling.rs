//! Notes the strong accesses by which a launch signals, or waits for, something outside itself.

use crate::exec::state::WarpContext;
use crate::exec::state::request::{Group, Request};
use crate::kernel::Scope;
use crate::lanes;

/// Notes a strong write to global memory.
#[inline(never)]
pub(in crate::exec) fn note_flags(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) {
    let memory = &mut cx.run.machine.alone().memory;
    if memory.allocations[group.page.region].region.host.is_some() {
        for start in lanes::each(group.lanes).map(|lane| request.offsets[lane] as usize) {
            memory.note_flag(group.page, start..start + usize::from(request.transfer.bytes));
        }
    }
}

/// Notes a strong read, whose value is in the staging buffer.
#[inline(always)]
pub(in crate::exec) fn note_poll(cx: &mut WarpContext<'_, '_>, request: &Request<'_>, group: Group) {
    if group.page.shared || request.transfer.is_result_unused {
        return;
    }
    let (run, leader) = (&mut *cx.run, lanes::first(group.lanes));
    let is_on_host = run.machine.memory.allocations[group.page.region].region.host.is_some();
    let (address, value) = (request.address(leader), run.staging[0].values[leader]);
    // The page may have been copied after those of the data that its flag stands for.
    if run.polled.note(address, value, is_on_host.then_some(group.page))
        && let Some((memory, checks)) =
            run.machine.global().filter(|_| request.transfer.scope == Some(Scope::System))
    {
        memory.refresh(&checks.touched_allocations());
    }
    run.detector.iter_mut().for_each(|detector| detector.polls_global = true);
}
