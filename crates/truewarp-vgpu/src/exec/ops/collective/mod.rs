//! Shuffles, votes and the other operations that lanes of a warp do together.

mod operands;
mod votes;

use smallvec::SmallVec;

use crate::checks::barriers::Participants;
use crate::checks::log::Cause;
use crate::checks::seam::Sync;
use crate::exec::state::WarpContext;
use crate::exec::state::paths::State;
use crate::exec::state::registers::Taint;
use crate::kernel::{Code, Collective, Op, Shuffle};
use crate::lanes::{self, ALL, LaneVector, Lanes};
use crate::report::{Decision, Defect, Source};
use crate::shadow::definedness::{Shadow, UninitOrigin};
use operands::{LIMITS, LaneGroup, MASK, Operands, SOURCE_LANE, VALUE, group_of, predicate};

/// Returns the lanes that must wait for others.
#[inline(always)]
pub(in crate::exec) fn arrive(
    cx: &mut WarpContext<'_, '_>,
    collective: Collective,
    op: &Op,
    pc: u32,
    active: Lanes,
) -> Lanes {
    let registers = &mut cx.warp.registers;
    // Ranking and matching are built from ballots by a whole warp.
    if collective == Collective::Ballot
        && active == ALL
        && cx.run.machine.config.shortcuts
        && registers.undefined_in(&[op.inputs[MASK], op.inputs[VALUE]]) == 0
        && let masks = registers.read(op.inputs[MASK])
        && lanes::all_zero(|lane| !masks[lane])
    {
        registers.write(op.outputs[0], &[registers.truth(op.inputs[VALUE]); 32], ALL);
        return 0;
    }
    cx.require_defined(&op.inputs[..1], pc, active, Decision::Mask);
    meet(cx, collective, &[LaneGroup { op, trace: cx.trace, pc, lanes: active }])
}

/// Completes the operations whose lanes have now all arrived or exited.
#[inline(never)]
pub(in crate::exec) fn meet_waiting_lanes(cx: &mut WarpContext<'_, '_>) {
    let ops = &cx.run.launch.kernel.ops;
    let waiting: SmallVec<[_; 4]> =
        cx.warp.paths.in_state(State::AtCollective).map(|path| (path, cx.warp.op_at(ops, path))).collect();
    let mut groups: SmallVec<[LaneGroup<'_>; 4]> = (waiting.iter())
        .map(|(path, op)| LaneGroup {
            op,
            trace: cx.warp.frames[path.frame].trace,
            pc: path.pc,
            lanes: path.lanes,
        })
        .collect();
    while let Some(code @ Code::Collective(collective)) = groups.first().map(|group| group.op.code) {
        let alike: SmallVec<[LaneGroup<'_>; 4]> =
            groups.iter().copied().filter(|group| group.op.code == code).collect();
        groups.retain(|group| group.op.code != code);
        let arrived = alike.iter().fold(0, |lanes, group| lanes | group.lanes);
        let left = meet(cx, collective, &alike);
        cx.warp.paths.resume(State::AtCollective, arrived & !left, 1);
    }
}

#[inline(always)]
fn meet(cx: &mut WarpContext<'_, '_>, collective: Collective, groups: &[LaneGroup<'_>]) -> Lanes {
    let masks = Operands { registers: &cx.warp.registers, groups }.gather(MASK);
    let (mut arrived, mut waiting) = (groups.iter().fold(0, |lanes, group| lanes | group.lanes), 0);
    while arrived != 0 {
        let participants = Participants::first(arrived, &masks);
        arrived &= !participants.lanes;
        if participants.intruders() != 0 {
            report_intruders(cx, groups, &participants);
        } else if !participants.is_complete(cx.warp.alive) {
            waiting |= participants.lanes;
            continue;
        }
        perform(cx, collective, groups, participants.lanes);
    }
    waiting
}

#[cold]
fn report_intruders(cx: &mut WarpContext<'_, '_>, groups: &[LaneGroup<'_>], participants: &Participants) {
    let lane = lanes::first(participants.intruders());
    let site = site_of(cx, group_of(groups, lane));
    let (launch, block, warp) = (cx.run.launch, cx.block.coordinates, cx.warp.index);
    let describe =
        || Defect::CallerNotInMask { by: launch.thread(block, warp, lane, site), mask: participants.mask };
    cx.run.machine.log().record(
        Cause::Mask(launch.work(), site),
        participants.intruders().count_ones(),
        describe,
    );
}

fn site_of(cx: &WarpContext<'_, '_>, group: LaneGroup<'_>) -> u32 {
    cx.run.launch.kernel.sites.number(group.trace, group.pc)
}

#[inline(always)]
fn perform(cx: &mut WarpContext<'_, '_>, collective: Collective, groups: &[LaneGroup<'_>], members: Lanes) {
    let (operands, taints) = (Operands { registers: &cx.warp.registers, groups }, &mut cx.run.taints);
    let results = match collective {
        Collective::Barrier => {
            let alive = cx.warp.alive;
            return cx.checks().on_sync(Sync::WarpBarrier { alive }, members);
        }
        Collective::Shuffle(mode) => shuffle(cx, mode, groups, members),
        Collective::MatchAny => [votes::match_any(operands, taints, members), [0; 32]],
        Collective::MatchAll => votes::match_all(operands, taints, members),
        Collective::Elect => {
            let leader = lanes::first(members);
            [[leader as u32; 32], lanes::lane_vector(|lane| predicate(lane == leader))]
        }
        Collective::Reduce(alu) => [[votes::reduce(operands, taints, alu, members); 32], [0; 32]],
        _ => [[votes::vote(operands, taints, collective, members); 32], [0; 32]],
    };
    for group in groups {
        cx.warp.registers.write_outputs(group.op, &results, group.lanes & members);
    }
    for Taint { output, lane, shadow } in cx.run.taints.drain(..) {
        cx.warp.registers.taint(group_of(groups, lane).op.outputs[output], lane, shadow);
    }
}

#[inline(always)]
fn shuffle(
    cx: &mut WarpContext<'_, '_>,
    mode: Shuffle,
    groups: &[LaneGroup<'_>],
    members: Lanes,
) -> [LaneVector; 2] {
    let operands = Operands { registers: &cx.warp.registers, groups };
    let (values, chosen, limits) =
        (operands.gather(VALUE), operands.gather(SOURCE_LANE), operands.gather(LIMITS));
    let (by, segment) = (|lane: usize| chosen[lane] & 31, |lane: usize| limits[lane] >> 8 & 31);
    let wanted = match mode {
        Shuffle::Up => lanes::lane_vector(|lane| (lane as u32).wrapping_sub(by(lane))),
        Shuffle::Down => lanes::lane_vector(|lane| lane as u32 + by(lane)),
        Shuffle::Butterfly => lanes::lane_vector(|lane| lane as u32 ^ by(lane)),
        Shuffle::Index => lanes::lane_vector(|lane| lane as u32 & segment(lane) | by(lane) & !segment(lane)),
    };
    let bounds = lanes::lane_vector(|lane| lane as u32 & segment(lane) | limits[lane] & 31 & !segment(lane));
    let (lesser, greater) = if mode == Shuffle::Up { (&bounds, &wanted) } else { (&wanted, &bounds) };
    let in_range = lanes::lane_vector(|lane| predicate(lesser[lane] as i32 <= greater[lane] as i32));
    let sources = lanes::lane_vector(|lane| wanted[lane] & in_range[lane] | lane as u32 & !in_range[lane]);
    let undefined = operands.undefined(VALUE) | operands.undefined(SOURCE_LANE) | operands.undefined(LIMITS);
    if members != ALL || undefined != 0 {
        shuffle_shadows(cx, groups, members, &sources);
    }
    [lanes::lane_vector(|lane| values[sources[lane] as usize % 32]), in_range]
}

#[inline(never)]
fn shuffle_shadows(
    cx: &mut WarpContext<'_, '_>,
    groups: &[LaneGroup<'_>],
    members: Lanes,
    sources: &LaneVector,
) {
    let mut absent = None;
    for lane in lanes::each(members) {
        let (source, operands) = (sources[lane] as usize, Operands { registers: &cx.warp.registers, groups });
        let control = [SOURCE_LANE, LIMITS].map(|input| operands.shadow(input, lane));
        let shadow = if let Some(control) = control.iter().find(|shadow| shadow.bits & 0x1f1f != 0) {
            let shadow = Shadow::whole(control.origin.computed());
            cx.run.taints.push(Taint { output: 1, lane, shadow });
            shadow
        } else if lanes::contains(members, source) {
            operands.shadow(VALUE, source)
        } else {
            Shadow::whole(*absent.get_or_insert_with(|| absent_lane_origin(cx, group_of(groups, lane))))
        };
        cx.run.taints.extend((shadow.bits != 0).then_some(Taint { output: 0, lane, shadow }));
    }
}

/// Such a value is never padding, so it counts as computed from the start.
fn absent_lane_origin(cx: &mut WarpContext<'_, '_>, group: LaneGroup<'_>) -> UninitOrigin {
    let (launch, site) = (cx.run.launch, site_of(cx, group));
    let source = || Source::AbsentLane(launch.kernel.site(site));
    cx.run.machine.origins.lock().intern((launch.kernel_index, site), None, source).computed()
}
