//! Reports an access that is out of bounds, misaligned or otherwise not allowed.

use crate::address::layout::{self};
use crate::checks::bounds;
use crate::checks::log::Cause;
use crate::exec::state::WarpContext;
use crate::exec::state::request::{Request, reaches};
use crate::kernel::{Bulk, Code, Copying, Extent, Flavour, Space};
use crate::lanes::{self, Lanes};
use crate::report::{Access, Action, Agent, Defect, MemoryObject, Place, Violation};

/// Reports lanes that may not make their access. Returns those that should be judged again, since
/// one page of the host's can hold several allocations.
#[cold]
pub(super) fn report(
    cx: &mut WarpContext<'_, '_>,
    request: &Request<'_>,
    leader: usize,
    mut refused: Lanes,
) -> Lanes {
    let owner = |lane: usize| cx.run.machine.memory.locate(request.address(lane)).0;
    let strangers = refused & lanes::select(|lane| owner(lane) != owner(leader));
    refused &= !strangers;
    if refused == 0 {
        return strangers;
    }
    let (lane, transfer, action) = (lanes::first(refused), request.transfer, request.action);
    let (address, bytes, site) = (request.address(lane), u64::from(transfer.bytes), cx.site(request.pc));
    let (place, gone) = cx.place_of(address, lane);
    let memory = &cx.run.machine.memory;
    let (allocation, offset) = memory.locate(address);
    let is_in_hole = memory.holes.forbid(allocation, offset, 1, action != Action::Read);
    let violation = gone.or(is_in_hole.then_some(Violation::Unmapped)).unwrap_or_else(|| {
        match bounds::violation(&place, bytes, false) {
            Violation::Misaligned if address.is_multiple_of(transfer.align.into()) => {
                let is_before_start = matches!(place, Place::Within(MemoryObject::Allocation { .. }, _))
                    && reaches(transfer.space, layout::window((address >> 32) as u32));
                if is_before_start { Violation::Outside } else { Violation::Forbidden }
            }
            Violation::Outside if is_described_by_map(cx, request, &place) => Violation::BeyondMap,
            violation => violation,
        }
    });
    let (launch, block, warp) = (cx.run.launch, cx.block.coordinates, cx.warp.index);
    cx.run.machine.log().record(Cause::Access(launch.work(), site, violation), refused.count_ones(), || {
        let by = Agent::Thread(launch.thread(block, warp, request.sole.unwrap_or(lane), site));
        let bytes = if violation == Violation::Misaligned { transfer.align.into() } else { bytes };
        Defect::BadAccess { violation, access: Access { by, action }, bytes, place }
    });
    strangers
}

fn is_described_by_map(cx: &WarpContext<'_, '_>, request: &Request<'_>, place: &Place) -> bool {
    let code = cx.run.launch.kernel.ops[request.pc as usize].code;
    matches!(code, Code::Copy(Copying::Bulk(Bulk { extent: Extent::Tensor { .. }, .. })))
        && (request.transfer.space, request.transfer.flavour) == (Space::Global, Flavour::Asynchronous)
        && matches!(place, Place::Within(..))
}
