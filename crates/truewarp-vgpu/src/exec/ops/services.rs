//! The functions that the driver gives to kernels: `vprintf`, `malloc`, `free` and `__assertfail`.

use std::sync::Arc;

use super::print;
use crate::alu::Value;
use crate::checks::log::Cause;
use crate::exec::memory::single_lane;
use crate::exec::memory::single_lane::MAX_STRING_BYTES;
use crate::exec::state::WarpContext;
use crate::kernel::{Op, Service};
use crate::lanes::{self, Lanes};
use crate::modules::Limit;
use crate::report::{Abort, Decision, Defect, Violation};

#[inline(never)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    service: Service,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let decides = if service == Service::Allocate { Decision::Size } else { Decision::Address };
    let (mut results, mut made) = ([[0; 32]; 2], None);
    for lane in lanes::each(cx.require_defined(&op.inputs[..4], pc, active, decides)) {
        let [first, second] = [0, 1].map(|index| cx.warp.registers.operand(&op.inputs, index, lane).value);
        let result = match service {
            Service::Print => print::printf(cx, pc, lane, first, second).into(),
            Service::Allocate => {
                let made = made.get_or_insert_with(|| Arc::new(cx.run.launch.kernel.site(cx.site(pc))));
                let device = cx.run.launch.kernel.device;
                let limit = cx.run.machine.limits[device.index()][Limit::HeapBytes as usize];
                cx.run
                    .machine
                    .alone()
                    .memory
                    .allocate_on_heap(device, first, limit, made.clone())
                    .unwrap_or(0)
            }
            Service::Free => {
                if first != 0 && !cx.run.machine.alone().memory.free_on_heap(first) {
                    report_free(cx, pc, lane, first);
                }
                0
            }
            Service::FailAssertion => {
                let condition = single_lane::load_string(cx, pc, lane, first, MAX_STRING_BYTES);
                return cx.abort(pc, active, Abort::Assertion(String::from_utf8_lossy(&condition).into()));
            }
        };
        [results[0][lane], results[1][lane]] = result.split();
    }
    cx.warp.registers.write_outputs(op, &results, active);
}

#[cold]
fn report_free(cx: &mut WarpContext<'_, '_>, pc: u32, lane: usize, address: u64) {
    let ((place, gone), site) = (cx.place_of(address, lane), cx.site(pc));
    let (by, freed) = (cx.thread(lane, site), gone == Some(Violation::Freed));
    let cause = Cause::Access(cx.run.launch.work(), site, Violation::Forbidden);
    cx.run.machine.log().record(cause, 1, || Defect::InvalidHeapFree { by, place, freed });
}
