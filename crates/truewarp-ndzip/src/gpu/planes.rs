//! From runs to bit planes and back, and between the stage and the stream.
//!
//! A 64-bit word is two *parts* of 32 bits, the high one first. A group of 64 values is then two runs, and
//! has two *batches* of 32 planes. So for both types each thread has one run, and answers for one batch
//! and its 32-bit mask.

use truewarp::kernel::{Ptr, Shared, Val, shared, thread, warp};
use truewarp::{Integer, device};

use super::stage::Stage;
use super::{RUN, THREADS};

pub const fn parts<W>() -> u32 {
    (size_of::<W>() / size_of::<u32>()) as u32
}

#[device]
pub fn split<W: Integer>(word: Val<W>) -> Vec<Val<u32>> {
    (0..parts::<W>()).rev().map(|part| (word >> (u32::BITS * part)) as u32).collect()
}

#[device]
pub fn join<W: Integer>(parts: &[Val<u32>]) -> Val<W> {
    match *parts {
        [high, low] => Val::join(low, high).cast(),
        _ => parts[0].cast(),
    }
}

/// Transposes 32 by 32 bits, with the top bit as the first column, in 8 instructions a word.
pub fn transpose(rows: &mut [Val<u32>]) {
    for distance in [16, 8, 4, 2, 1] {
        for upper in (0..rows.len()).filter(|row| row & distance == 0) {
            let (a, b) = (rows[upper], rows[upper + distance]);
            (rows[upper], rows[upper + distance]) = match distance {
                16 => (a.permute_bytes(b, 0x3276), a.permute_bytes(b, 0x1054)),
                8 => (a.permute_bytes(b, 0x3715), a.permute_bytes(b, 0x2604)),
                _ => {
                    let low = u32::MAX / ((1 << distance) + 1);
                    (blend(a, b >> distance, low), blend(a << distance, b, low))
                }
            };
        }
    }
}

/// The bits of `b` where `mask` is set, and of `a` elsewhere. This spelling makes one instruction.
fn blend(a: Val<u32>, b: Val<u32>, mask: u32) -> Val<u32> {
    a ^ ((a ^ b) & mask)
}

/// Where this thread's mask lies in a coded cube, whose words are little-endian.
#[device]
pub fn mask_place<W: Integer>(cube: Ptr<W>) -> Ptr<u32> {
    cube.cast::<u32>().at(thread::index() ^ (parts::<W>() - 1))
}

/// One lane's plane of a batch.
pub struct Plane<W> {
    pub is_kept: Val<bool>,
    /// Its place in the stream, if it is kept.
    pub coded: Ptr<W>,
    /// The places of its parts, one in each run of the group.
    pub staged: Vec<Ptr<u32, Shared>>,
}

/// This lane's plane of each of the warp's batches. Each thread gives the mask of its own batch, and the
/// offset of that batch's first plane from `start`. One warp barrier.
#[device]
pub fn of_warp<W: Integer>(
    stage: Stage<W>,
    start: Ptr<W>,
    mask: Val<u32>,
    offset: Val<u32>,
) -> Vec<Plane<W>> {
    let (batches, first, lane) = (shared::<[u32; 2]>(THREADS), warp::index() * warp::LANES, warp::lane());
    batches.at(thread::index()).store_pack(&[[mask, offset - 1]]);
    warp::barrier();

    let plane = |(batch, [mask, before]): (u32, [Val<u32>; 2])| {
        let (up_to_own, half) = (mask >> (warp::LANES - 1 - lane), batch % parts::<W>());
        let runs = (batch - half..).take(parts::<W>() as usize);
        Plane {
            is_kept: up_to_own & 1 != 0,
            coded: start.at(before + up_to_own.count_ones()),
            staged: runs
                .map(|run| stage.run_after(first, run as i32).cast().at(lane).at(half * RUN))
                .collect(),
        }
    };
    (0..).zip(batches.at(first).load_pack(warp::LANES)).map(plane).collect()
}
