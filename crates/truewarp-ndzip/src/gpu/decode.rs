//! Decodes one cube. Nothing is read through an entry or a mask until it has been checked, and a cube
//! that fails decodes to zeros.

use truewarp::kernel::{Dev, Ptr, Val, block, select, shared, thread, warp};
use truewarp::{FaultKind, Integer, device};

use super::planes::{self, join, parts, split};
use super::stage::{Stage, Strip, side};
use super::{Cubes, RUN, THREADS};

#[device]
pub fn decode_cube<W: Integer>(dimensions: u32, cubes: Dev<Cubes<W>>) {
    let (own, stage) = (thread::index(), Stage::<W>::new());
    let (first_plane, mask, offset) = locate_batch(cubes);
    let wanted = planes::of_warp(stage, first_plane, mask, offset);
    // All the loads start before the first is needed.
    let load =
        |plane: &planes::Plane<W>| if plane.is_kept { plane.coded.load() } else { Val::new(0u32).cast() };
    let words: Vec<Val<W>> = wanted.iter().map(load).collect();
    for (plane, word) in wanted.iter().zip(words) {
        plane.staged.iter().zip(split(word)).for_each(|(place, part)| place.store(part));
    }
    warp::barrier();

    let differences = from_planes::<W>(stage.run(own).cast::<u32>().load_pack(RUN * parts::<W>()));
    stage.run(own).store_pack(&sum_run(dimensions, &differences));
    block::barrier();

    let strip = Strip::new(dimensions, cubes);
    let words: Vec<_> = strip.on_stage(stage).into_iter().map(|place| place.load()).collect();
    for (place, word) in strip.in_array().into_iter().zip(sum_strip(dimensions, &strip, words)) {
        place.store(word.rotate_right(1));
    }
}

/// Where the cube's planes start, the mask of this thread's batch, and the planes before that batch.
/// The mask is zero if the cube is bad. One barrier.
#[device]
fn locate_batch<W: Integer>(cubes: Dev<Cubes<W>>) -> (Ptr<W>, Val<u32>, Val<u32>) {
    let (cube, entries, masks) = (block::index(), cubes.stream.cast::<u32>(), THREADS / parts::<W>());
    let (start, end) = (if cube > 0 { entries.at(cube - 1).load() } else { 0 }, entries.at(cube).load());
    let planes = end - start - masks;
    let is_possible = (start <= end) & (planes <= THREADS * RUN);
    // The border's kernel reports a stream that is too short.
    let is_there = is_possible & (cubes.header_words as u64 + end as u64 <= cubes.stream_len);
    let coded = cubes.stream.at(cubes.header_words).at(start);
    let mask = if is_there { planes::mask_place(coded).load() } else { 0 };

    let (before, total) = sum_over_block(mask.count_ones());
    if (thread::index() == 0) & select(is_there, total != planes, !is_possible) {
        FaultKind::Damaged.raise(cubes.faults, cube as u64);
    }
    (coded.at(masks), select(total == planes, mask, 0), before)
}

/// The sum over the threads below this one, and over all. One barrier.
#[device]
fn sum_over_block<T: Integer>(value: Val<T>) -> (Val<T>, Val<T>) {
    let (totals, through_lane) =
        (shared::<T>(block::warps()), warp::inclusive_scan(value, true, |a, b| a + b));
    if warp::lane() == warp::LANES - 1 {
        totals.at(warp::index()).store(through_lane);
    }
    block::barrier();
    let totals = running_sums(&totals.load_pack(block::warps()));
    let in_warp = through_lane - value;
    let before = (1u32..)
        .zip(&totals)
        .fold(in_warp, |before, (next, &total)| select(warp::index() == next, total + in_warp, before));
    (before, totals[totals.len() - 1])
}

/// A run's differences, from its 32 bits of each plane.
fn from_planes<W: Integer>(mut words: Vec<Val<u32>>) -> Vec<Val<W>> {
    // Unfolding takes one instruction a word while the signs are a plane of their own.
    let signs = words[0];
    words[1..].iter_mut().for_each(|plane| *plane = *plane ^ signs);
    words.chunks_mut(RUN as usize).for_each(planes::transpose);
    let parts = |item: usize| words.iter().copied().skip(item).step_by(RUN as usize).collect::<Vec<_>>();
    (0..RUN as usize).map(|item| join(&parts(item))).collect()
}

/// This thread's run, summed along every axis but that of [`sum_strip`].
#[device]
fn sum_run<W: Integer>(dimensions: u32, differences: &[Val<W>]) -> Vec<Val<W>> {
    let side = side(dimensions);
    let along: Vec<_> = differences.chunks(side as usize).flat_map(running_sums).collect();
    let total = along[along.len() - 1];
    match dimensions {
        1 => raised(&along, sum_over_block(total).0),
        2 => raised(&along, sum_over_lanes(total, side / RUN) - total),
        _ => {
            // A run is two rows, and a slab lies within a warp.
            let (upper, lower) = along.split_at(side as usize);
            let through = |(&upper, &lower)| sum_over_lanes::<W>(upper + lower, side * side / RUN);
            let through_lower: Vec<_> = upper.iter().zip(lower).map(through).collect();
            let through_upper = through_lower.iter().zip(lower).map(|(&through, &lower)| through - lower);
            through_upper.chain(through_lower.iter().copied()).collect()
        }
    }
}

/// In two or three dimensions, the strip summed along the slowest axis. In two, it takes a barrier.
#[device]
fn sum_strip<W: Integer>(dimensions: u32, strip: &Strip<W>, words: Vec<Val<W>>) -> Vec<Val<W>> {
    match dimensions {
        1 => words,
        2 => {
            let (sums, (is_second, _)) = (running_sums(&words), strip.continued());
            let carried = shared::<W>(side(2)).at(thread::index() % side(2));
            if !is_second {
                carried.store(sums[sums.len() - 1]);
            }
            block::barrier();
            raised(&sums, select(is_second, carried.load(), Val::new(0u32).cast()))
        }
        _ => words.chunks(side(3) as usize).flat_map(running_sums).collect(),
    }
}

/// The inclusive sum within each team of `width` neighbouring lanes.
#[device]
fn sum_over_lanes<W: Integer>(value: Val<W>, width: u32) -> Val<W> {
    (0..width.ilog2()).map(|step| 1u32 << step).fold(value, |sum, distance| {
        let earlier = warp::shuffle_up(sum, distance);
        if warp::lane() % width >= distance { sum + earlier } else { sum }
    })
}

fn running_sums<W: Integer>(words: &[Val<W>]) -> Vec<Val<W>> {
    let mut sums = words.to_vec();
    (1..sums.len()).for_each(|item| sums[item] = sums[item - 1] + sums[item]);
    sums
}

fn raised<W: Integer>(words: &[Val<W>], by: Val<W>) -> Vec<Val<W>> {
    words.iter().map(|&word| word + by).collect()
}
