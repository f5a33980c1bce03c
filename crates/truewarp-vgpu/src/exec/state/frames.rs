//! The call frames of a warp.
//!
//! The calls that a warp's lanes are in form a tree. Lanes in different branches of it use the same
//! slots for different things, which is harmless, since each writes only its own lane of them.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::paths::Path;
use crate::kernel::{Kernel, Trace};
use crate::lanes::Lanes;

#[derive(Default)]
pub(in crate::exec) struct Frame {
    /// Its first slot.
    pub base: u32,
    pub trace: Trace,
    pub routine: u32,
    pub parent: u32,
    pub call_pc: u32,
    pub depth: u32,
    /// A bit for its routine and for each above it, by index modulo 64.
    pub routines: u64,
    /// How much of a stack in this call does not count against the limit. The driver makes room for a routine's
    /// first frame, which the compiler can see, and only the limit makes room for recursion and `alloca`.
    pub allowance: i32,
    /// The lanes that are in it, or in its calls.
    pub lanes: Lanes,
    pub children: SmallVec<[u32; 4]>,
}

/// The kernel's own frame is number 0.
pub(in crate::exec) struct Frames {
    all: SmallVec<[Frame; 1]>,
    free: Vec<u32>,
}

impl std::ops::Index<u32> for Frames {
    type Output = Frame;

    #[inline(always)]
    fn index(&self, frame: u32) -> &Frame {
        &self.all[frame as usize]
    }
}

impl Frames {
    pub fn new(kernel: &Kernel) -> Self {
        let own = Frame { allowance: kernel.routines[0].stack_bytes as i32, ..Frame::default() };
        Self { all: smallvec![own], free: Vec::new() }
    }

    pub fn is_inside(&self, frame: u32, routine: u32) -> bool {
        let frames = std::iter::successors(Some(&self[frame]), |it| (it.depth > 0).then(|| &self[it.parent]));
        frames.take_while(|it| it.routines & 1 << (routine % 64) != 0).any(|it| it.routine == routine)
    }

    /// Orders paths by the first place at which their calls differ.
    #[inline]
    pub fn compare(&self, a: &Path, b: &Path) -> Ordering {
        // A frame, a place in it, and which call made there is running, if any.
        let (mut a, mut b) = ((a.frame, a.pc, None), (b.frame, b.pc, None));
        while a.0 != b.0 {
            let deeper = if self[a.0].depth > self[b.0].depth { &mut a } else { &mut b };
            *deeper = (self[deeper.0].parent, self[deeper.0].call_pc, Some(deeper.0));
        }
        a.cmp(&b)
    }

    /// Where in `frame` a path is or will return to, if it is in that frame at all.
    #[inline]
    pub fn position_in(&self, frame: u32, path: &Path) -> Option<u32> {
        let (mut at, mut pc) = (path.frame, path.pc);
        while self[at].depth > self[frame].depth {
            (at, pc) = (self[at].parent, self[at].call_pc + 1);
        }
        (at == frame).then_some(pc)
    }

    /// Joins the lanes that are already in this call, if there are any.
    pub fn enter(&mut self, wanted: Frame) -> u32 {
        let is_same =
            |&child: &u32| (self[child].call_pc, self[child].routine) == (wanted.call_pc, wanted.routine);
        if let Some(child) = self[wanted.parent].children.iter().copied().find(is_same) {
            self.all[child as usize].lanes |= wanted.lanes;
            return child;
        }
        let child = self.free.pop().unwrap_or_else(|| {
            self.all.push(Frame::default());
            self.all.len() as u32 - 1
        });
        self.all[wanted.parent as usize].children.push(child);
        self.all[child as usize] = wanted;
        child
    }

    /// Returns the frame and place that the lanes go back to.
    pub fn leave(&mut self, frame: u32, leaving: Lanes) -> (u32, u32) {
        let Frame { parent, call_pc, ref mut lanes, .. } = self.all[frame as usize];
        *lanes &= !leaving;
        if *lanes == 0 {
            self.all[parent as usize].children.retain(|child| *child != frame);
            self.free.push(frame);
        }
        (parent, call_pc + 1)
    }
}
