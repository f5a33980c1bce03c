//! Blocks and launches of two and three dimensions.
//!
//! Threads and blocks keep their flat indices, in which `x` varies fastest, so every collective works on any shape.

use crate::Val;
use crate::record::{self, Class, Operand, compute};

#[track_caller]
pub(crate) fn special(name: &'static str) -> Val<u32> {
    Val::from_word(compute("mov.u32", Class::Bits32, [Operand::Special(name)]))
}

/// The threads of a block along `x`, `y` and `z`.
pub fn dimensions() -> [u32; 3] {
    record::with(|trace| trace.dimensions.unwrap_or([trace.recording.threads, 1, 1]))
}

/// This thread's `x`, `y` and `z` in its block.
#[track_caller]
pub fn thread_position() -> [Val<u32>; 3] {
    let (index, [width, height, depth]) = (special("tid.x"), dimensions());
    match (height, depth) {
        (1, 1) => [index, Val::new(0), Val::new(0)],
        (_, 1) => [index % width, index / width, Val::new(0)],
        _ => [index % width, index / width % height, index / (width * height)],
    }
}

#[track_caller]
fn of_grid(names: [&'static str; 3]) -> [Val<u32>; 3] {
    record::with(|trace| trace.recording.has_grid = true);
    [special(names[0]), special(names[1]), special(names[2])]
}

/// This block's `x`, `y` and `z` in the launch.
#[track_caller]
pub fn block_position() -> [Val<u32>; 3] {
    of_grid(["ctaid.x", "ctaid.y", "ctaid.z"])
}

/// The blocks of the launch along `x`, `y` and `z`.
#[track_caller]
pub fn grid() -> [Val<u32>; 3] {
    of_grid(["nctaid.x", "nctaid.y", "nctaid.z"])
}

/// This thread's `x`, `y` and `z` among all the threads of the launch.
#[track_caller]
pub fn global_position() -> [Val<u64>; 3] {
    let (block, own, size) = (block_position(), thread_position(), dimensions());
    let mut position = [Val::new(0); 3];
    for axis in 0..3 {
        position[axis] = block[axis].cast::<u64>() * u64::from(size[axis]) + own[axis].cast::<u64>();
    }
    position
}

/// `ctaid` or `nctaid` as one number. The printer computes it only for a kernel that asks for positions.
#[track_caller]
pub(crate) fn flat(name: &'static str) -> Val<u32> {
    Val::from_word(compute("mov.u32", Class::Bits32, [Operand::Flat(name)]))
}
