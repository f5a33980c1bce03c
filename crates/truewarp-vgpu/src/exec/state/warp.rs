//! A warp, and what it shares with the others of its block.

use super::frames::Frames;
use super::paths::{Path, Paths, State};
use super::registers::Registers;
use crate::address::layout::Owner;
use crate::checks::progress::Polls;
use crate::checks::seam::BlockChecks;
use crate::kernel::{FIRST_CONSTANT, Op};
use crate::lanes::Lanes;
use crate::memory::SharedMemory;
use crate::memory::stack::Stacks;

pub(in crate::exec) struct Warp {
    pub index: u32,
    pub alive: Lanes,
    pub paths: Paths,
    pub frames: Frames,
    pub registers: Registers,
    pub stacks: Stacks,
    pub polls: Polls,
    /// How many of its turns have run out of time.
    pub preemptions: u32,
    /// Whether its last turn ended at or just after an operation that cannot run ahead.
    pub is_held: bool,
}

/// What the warps of a block share.
pub(in crate::exec) struct BlockState {
    pub index: u32,
    pub coordinates: [u32; 3],
    pub owner: Owner,
    pub shared: SharedMemory,
    pub checks: BlockChecks,
}

impl Warp {
    pub fn runnable(&self) -> Lanes {
        let paths = self.paths.iter().filter(|path| matches!(path.state, State::Ready | State::Yielded));
        paths.fold(0, |lanes, path| lanes | path.lanes)
    }

    /// The operation at which a path stands, with slots counted from the warp's first.
    pub fn op_at(&self, ops: &[Op], path: Path) -> Op {
        let (mut op, base) = (ops[path.pc as usize], self.frames[path.frame].base);
        if base != 0 {
            op.slots_mut().for_each(|slot| *slot += if *slot < FIRST_CONSTANT { base } else { 0 });
        }
        op
    }
}
