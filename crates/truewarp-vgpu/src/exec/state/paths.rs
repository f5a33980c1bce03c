//! Where the lanes of a warp are. Lanes at the same place in the same call form a path.
//!
//! The earliest path runs first, and stops when it catches up with another. For code laid out in
//! source order that joins lanes again straight after each `if`, loop and call.

use smallvec::SmallVec;

use super::frames::Frames;
use crate::lanes::Lanes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::exec) enum State {
    Ready,
    /// Lets the warp's other paths go first.
    Yielded,
    AtBarrier,
    AtCollective,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::exec) struct Path {
    pub frame: u32,
    pub pc: u32,
    pub lanes: Lanes,
    pub state: State,
}

#[derive(Default)]
pub(in crate::exec) struct Paths(SmallVec<[Path; 4]>);

impl Paths {
    #[inline]
    pub fn add(&mut self, frame: u32, pc: u32, lanes: Lanes, state: State) {
        if lanes == 0 {
            return;
        }
        match self.0.iter_mut().find(|path| (path.frame, path.pc, path.state) == (frame, pc, state)) {
            Some(path) => path.lanes |= lanes,
            None => self.0.push(Path { frame, pc, lanes, state }),
        }
    }

    /// Removes the path to run, and gives the address in its function at which it would meet the next.
    #[inline]
    pub fn take_ready(&mut self, frames: &Frames) -> Option<(Path, u32)> {
        let ready = self.0.iter().enumerate().filter(|(_, path)| path.state == State::Ready);
        let path = self.0.swap_remove(ready.min_by(|a, b| frames.compare(a.1, b.1))?.0);
        let others = self.in_state(State::Ready).filter_map(|other| frames.position_in(path.frame, &other));
        Some((path, others.min().unwrap_or(u32::MAX)))
    }

    /// Makes the `chosen` lanes that are in `state` ready, `steps` further on.
    pub fn resume(&mut self, state: State, chosen: Lanes, steps: u32) {
        for path in std::mem::take(&mut self.0) {
            let resumed = if path.state == state { path.lanes & chosen } else { 0 };
            self.add(path.frame, path.pc + steps, resumed, State::Ready);
            self.add(path.frame, path.pc, path.lanes & !resumed, path.state);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Path> {
        self.0.iter().copied()
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = Path> {
        self.iter().filter(move |path| path.state == state)
    }

    pub fn any(&self, state: State) -> bool {
        self.in_state(state).next().is_some()
    }
}
