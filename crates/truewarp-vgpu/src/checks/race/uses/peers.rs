//! Finds the other reads of the bytes of a race.
//!
//! Memory remembers only two of the reads that a write may race with. When those are thrown away, a third
//! may be the one that is used, as when every thread loads a total that only one of them needs.

use super::{Race, Side, Trail};
use crate::checks::race::keys::key;
use crate::kernel::{Code, Collective, Kernel};
use crate::lanes;
use crate::shadow::history::AccessEvent;

/// How far back each warp's trail is searched, in steps.
const REACH: usize = 4096;

/// The site of a step, if it is a load.
pub(super) fn site_of_load(kernel: &Kernel, trail: &Trail, index: usize) -> Option<u32> {
    let step = &trail.steps[index];
    let addresses =
        trail.addresses(step).filter(|_| matches!(kernel.ops[step.pc as usize].code, Code::Load(_)))?;
    Some(kernel.sites.number(addresses.trace, step.pc))
}

/// The reads by the block of an earlier `read` that surely race with the `write` too: those since the same
/// barrier, after which their warps have done nothing that could order them.
pub(super) fn find(
    kernel: &Kernel,
    (trails, first_actor): (&[Trail], u32),
    race: &Race,
    (read, write): (Side, Side),
) -> Vec<Side> {
    let own = &trails[(read.event.actor - first_actor) as usize];
    let Some(known) = own.find(read.event.time).and_then(|index| own.addresses(&own.steps[index])) else {
        return Vec::new();
    };
    let (key, mut peers) = (key(race.address), Vec::new());
    for (actor, trail) in (first_actor..).zip(trails) {
        let is_writer = actor == write.event.actor;
        for index in (0..trail.steps_until(write.event.time)).rev().take(REACH) {
            let step = &trail.steps[index];
            let transfer = match kernel.ops[step.pc as usize].code {
                Code::Load(transfer) => transfer,
                Code::Store(transfer) | Code::Atomic(transfer, _) if transfer.release => break,
                Code::Fence(_) | Code::Mbarrier(_) => break,
                Code::Barrier(barrier) if barrier.counted => break,
                Code::Collective(Collective::Barrier) if is_writer => break,
                _ => continue,
            };
            let Some(addresses) = trail.addresses(step).filter(|it| it.floor >= known.floor) else { break };
            if transfer.scope.is_some() != read.event.kind.is_strong() || transfer.acquire {
                continue;
            }
            let overlaps = |lane: usize| key.wrapping_sub(addresses.keys[lane]) < transfer.bytes.into();
            let others = step.active & !addresses.local & !(u32::from(is_writer) << write.lane);
            let site = kernel.sites.number(addresses.trace, step.pc);
            let event = AccessEvent { actor, time: step.time, site, ..read.event };
            peers.extend(lanes::each(others & lanes::select(overlaps)).map(|lane| Side { event, lane }));
        }
    }
    peers
}
