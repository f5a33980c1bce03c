//! Lets registers whose lives do not overlap share a slot, so that a warp's state stays in cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::decoder::{FIRST_OUTGOING, FIRST_OWN, MAX_SLOTS, Result};
use crate::kernel::{Code, FIRST_CONSTANT, NONE, Op, Signature, Slot};

/// Bounds the time that a function of many registers and branches can take.
const MAX_STEPS: u64 = 1 << 28;

#[derive(Default)]
struct BasicBlock {
    first: usize,
    last: usize,
    predecessors: SmallVec<[usize; 2]>,
}

#[derive(Clone, Default)]
struct LiveRange {
    /// The first and last operations at which the lane vector is live.
    span: Option<(usize, usize)>,
    /// Blocks that may read it before writing it.
    exposed_in: SmallVec<[u32; 2]>,
    /// Blocks that surely write it.
    written_in: SmallVec<[u32; 2]>,
}

impl LiveRange {
    fn cover(&mut self, pc: usize) {
        self.span = Some(self.span.map_or((pc, pc), |(first, last)| (first.min(pc), last.max(pc))));
    }
}

/// Rewrites lane vectors as slots. Returns how many there are, and those that must start undefined.
pub(super) fn assign(
    ops: &mut [Op],
    own: Signature,
    first_temporary: Slot,
    lane_vectors: Slot,
) -> Result<(u32, Vec<Slot>)> {
    let blocks = basic_blocks(ops);
    let mut lives = local_lives(ops, &blocks, first_temporary, lane_vectors);
    let live_at_entry =
        spread(&mut lives, &blocks).ok_or("too many registers are live across too many branches")?;

    let mut spans: Vec<_> =
        lives.iter().enumerate().filter_map(|(lane_vector, life)| Some((life.span?, lane_vector))).collect();
    spans.sort_unstable();
    let (mut slot_of, mut slots) = (vec![NONE; lane_vectors as usize], own.results + own.parameters);
    let (mut taken, mut free) = (BinaryHeap::new(), Vec::new());
    for ((first, last), lane_vector) in spans {
        while let Some(&Reverse((_, slot))) = taken.peek().filter(|Reverse((end, _))| *end < first) {
            free.push(slot);
            taken.pop();
        }
        slot_of[lane_vector] = free.pop().unwrap_or_else(|| {
            slots += 1;
            slots - 1
        });
        taken.push(Reverse((last, slot_of[lane_vector])));
    }
    if slots > MAX_SLOTS {
        return Err(format!("more than {MAX_SLOTS} registers are live at once"));
    }
    for (pc, op) in ops.iter_mut().enumerate() {
        if let Code::Atomic(transfer, _) = &mut op.code {
            let is_dead = |lane_vector: Slot| {
                lives.get(lane_vector as usize).is_some_and(|life| life.span == Some((pc, pc)))
            };
            transfer.is_result_unused =
                op.outputs.iter().all(|&lane_vector| lane_vector == NONE || is_dead(lane_vector));
        }
        for slot in op.slots_mut() {
            *slot = match *slot {
                FIRST_CONSTANT.. => *slot,
                FIRST_OUTGOING.. => *slot - FIRST_OUTGOING + slots,
                FIRST_OWN.. => *slot - FIRST_OWN,
                lane_vector => slot_of[lane_vector as usize],
            };
        }
    }
    Ok((
        slots,
        (0..own.results).chain(live_at_entry.into_iter().map(|lane_vector| slot_of[lane_vector])).collect(),
    ))
}

fn basic_blocks(ops: &[Op]) -> Vec<BasicBlock> {
    let mut starts = vec![0];
    for (pc, op) in ops.iter().enumerate() {
        match op.code {
            Code::Branch(target) => starts.extend([target as usize, pc + 1]),
            Code::Exit | Code::Return | Code::Trap => starts.push(pc + 1),
            _ => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    // The last operation leaves the function, so the last start lies past the end.
    let mut blocks: Vec<_> = starts
        .windows(2)
        .map(|pair| BasicBlock { first: pair[0], last: pair[1] - 1, ..Default::default() })
        .collect();
    for index in 0..blocks.len() {
        let end = &ops[blocks[index].last];
        if let Code::Branch(target) = end.code {
            blocks[starts.partition_point(|&start| start < target as usize)].predecessors.push(index);
        }
        if end.guard != NONE || !matches!(end.code, Code::Branch(_) | Code::Exit | Code::Return | Code::Trap)
        {
            blocks[index + 1].predecessors.push(index);
        }
    }
    blocks
}

fn local_lives(
    ops: &[Op],
    blocks: &[BasicBlock],
    first_temporary: Slot,
    lane_vectors: Slot,
) -> Vec<LiveRange> {
    let mut lives = vec![LiveRange::default(); lane_vectors as usize];
    for (index, block) in (0u32..).zip(blocks) {
        for (pc, op) in (block.first..).zip(&ops[block.first..=block.last]) {
            for &lane_vector in op.inputs.iter().chain([&op.guard]) {
                let Some(life) = lives.get_mut(lane_vector as usize) else { continue };
                life.cover(pc);
                if life.written_in.last() != Some(&index) && life.exposed_in.last() != Some(&index) {
                    life.exposed_in.push(index);
                }
            }
            for &lane_vector in &op.outputs {
                let Some(life) = lives.get_mut(lane_vector as usize) else { continue };
                life.cover(pc);
                // A temporary is read only under the guard that it was written under.
                if (op.guard == NONE || lane_vector >= first_temporary)
                    && life.written_in.last() != Some(&index)
                {
                    life.written_in.push(index);
                }
            }
        }
    }
    lives
}

/// Extends each life backwards from its reads to its writes. Returns the lane vectors that reach the entry.
fn spread(lives: &mut [LiveRange], blocks: &[BasicBlock]) -> Option<Vec<usize>> {
    let mut steps_left = MAX_STEPS;
    let (mut visited_by, mut live_at_entry) = (vec![usize::MAX; blocks.len()], Vec::new());
    for (lane_vector, life) in lives.iter_mut().enumerate() {
        while let Some(index) = life.exposed_in.pop() {
            steps_left = steps_left.checked_sub(1)?;
            if std::mem::replace(&mut visited_by[index as usize], lane_vector) == lane_vector {
                continue;
            }
            if index == 0 {
                live_at_entry.push(lane_vector);
            }
            life.cover(blocks[index as usize].first);
            for &before in &blocks[index as usize].predecessors {
                life.cover(blocks[before].last);
                if life.written_in.binary_search(&(before as u32)).is_err() {
                    life.exposed_in.push(before as u32);
                }
            }
        }
    }
    Some(live_at_entry)
}
