//! Votes, matches and reductions. Each gives its result, and adds the undefined bits of that to `taints`.

use smallvec::SmallVec;

use super::operands::{Operands, VALUE, predicate};
use crate::alu::Alu;
use crate::checks::propagation::{self, Tracked};
use crate::exec::state::registers::Taint;
use crate::kernel::Collective;
use crate::lanes::{self, LaneVector, Lanes};
use crate::shadow::definedness::Shadow;

#[inline(always)]
pub(super) fn vote(
    operands: Operands<'_>,
    taints: &mut Vec<Taint>,
    collective: Collective,
    members: Lanes,
) -> u32 {
    let (votes, unsure) = (operands.gather(VALUE), operands.undefined(VALUE) & members);
    let yes = members & lanes::select(|lane| votes[lane] != 0);
    let (surely_yes, surely_no) = (yes & !unsure != 0, members & !yes & !unsure != 0);
    let (result, undefined) = match collective {
        Collective::Any => (predicate(yes != 0), predicate(!surely_yes)),
        Collective::All => (predicate(yes == members), predicate(!surely_no)),
        Collective::Uniform => (predicate(yes == 0 || yes == members), predicate(!(surely_yes && surely_no))),
        _ => (yes, unsure),
    };
    if unsure != 0 {
        let origin = operands.shadow(VALUE, lanes::first(unsure)).origin.computed();
        taint_members(taints, members, Shadow { bits: undefined, origin });
    }
    result
}

#[inline(always)]
pub(super) fn match_any(operands: Operands<'_>, taints: &mut Vec<Taint>, members: Lanes) -> LaneVector {
    let (low, high) = (operands.gather(VALUE), operands.gather(VALUE + 1));
    let unsure = (operands.undefined(VALUE) | operands.undefined(VALUE + 1)) & members;
    if unsure != 0 {
        match_shadows(operands, taints, members, unsure);
    }
    let mut peers = [0; 32];
    for (other, bit) in lanes::each(members).map(|other| (other, 1 << other)) {
        for lane in 0..32 {
            peers[lane] |= bit & predicate((low[lane] == low[other]) & (high[lane] == high[other]));
        }
    }
    peers
}

#[inline(never)]
pub(super) fn match_all(operands: Operands<'_>, taints: &mut Vec<Taint>, members: Lanes) -> [LaneVector; 2] {
    let values: SmallVec<[Tracked; 32]> = lanes::each(members).map(|lane| operands.value(lane)).collect();
    let differences = |it: &Tracked| it.value ^ values[0].value;
    let are_equal = values.iter().all(|it| differences(it) == 0);
    let surely_differ = values.iter().any(|it| differences(it) & !(it.undefined | values[0].undefined) != 0);
    if let Some(unsure) = values.iter().find(|it| it.undefined != 0).filter(|_| !surely_differ) {
        let shadow = Shadow::whole(unsure.origin.computed());
        let all = lanes::each(members).flat_map(|lane| [0, 1].map(|output| Taint { output, lane, shadow }));
        taints.extend(all);
    }
    [[members & predicate(are_equal); 32], [predicate(are_equal); 32]]
}

#[inline(never)]
fn match_shadows(operands: Operands<'_>, taints: &mut Vec<Taint>, members: Lanes, unsure: Lanes) {
    let values: [Tracked; 32] = std::array::from_fn(|lane| operands.value(lane));
    let origin = values[lanes::first(unsure)].origin.computed();
    for lane in lanes::each(members) {
        let is_undecided = |other: usize| {
            let either = values[lane].undefined | values[other].undefined;
            other != lane && either != 0 && (values[lane].value ^ values[other].value) & !either == 0
        };
        let shadow = Shadow { bits: members & lanes::select(is_undecided), origin };
        taints.push(Taint { output: 0, lane, shadow });
    }
}

#[inline(never)]
pub(super) fn reduce(operands: Operands<'_>, taints: &mut Vec<Taint>, alu: Alu, members: Lanes) -> u32 {
    if operands.undefined(VALUE) & members == 0 {
        let values = operands.gather(VALUE);
        let terms = lanes::each(members).map(|lane| u64::from(values[lane]));
        return terms.reduce(|a, b| alu.evaluate([a, b, 0, 0])).unwrap_or(0) as u32;
    }
    let combine = |a, b| propagation::evaluate(alu, [a, b, Tracked::default(), Tracked::default()]).half(0);
    let total = lanes::each(members).map(|lane| operands.value(lane)).reduce(combine).unwrap_or_default();
    taint_members(taints, members, total.shadows()[0]);
    total.value as u32
}

fn taint_members(taints: &mut Vec<Taint>, members: Lanes, shadow: Shadow) {
    taints.extend(lanes::each(members).map(|lane| Taint { output: 0, lane, shadow }));
}
