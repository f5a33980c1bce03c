//! Codes one cube, and finds its place in the stream by looking back at the cubes before it.

use truewarp::kernel::{Dev, LookBack, Maybe, Ptr, Val, block, shared, thread, warp};
use truewarp::{FaultKind, Integer, device};

use super::planes::{self, join, parts, split};
use super::stage::{Stage, Strip, side};
use super::{Cubes, RUN, THREADS};

/// On an H100, anything from 0 to 400 is as fast.
const PAUSE_NANOSECONDS: u32 = 100;

#[device]
pub fn encode_cube<W: Integer>(dimensions: u32, cubes: Dev<Cubes<W>>, states: Ptr<u64>, epoch: Val<u32>) {
    let (own, stage, strip) = (thread::index(), Stage::<W>::new(), Strip::new(dimensions, cubes));
    for (place, word) in strip.on_stage(stage).into_iter().zip(load_strip(dimensions, &strip)) {
        place.store(word);
    }
    block::barrier();
    let residuals: Vec<_> = load_run(dimensions, stage).into_iter().map(fold).collect();

    let (mask, masks) = (own_mask(&residuals), THREADS / parts::<W>());
    let through_lane = warp::inclusive_scan(mask.count_ones(), true, |a, b| a + b);
    let look_back = LookBack { states, epoch, pause_nanoseconds: PAUSE_NANOSECONDS };
    let cube_start = shared::<u32>(1);
    let before_cube = |planes: Val<u32>| {
        let stalled = || FaultKind::Stalled.raise(cubes.faults, 0);
        let earlier = look_back.totals_before(masks + planes, |a, b| a + b, stalled);
        // A look-back that gave up may say anything, and must still not lead out of the stream.
        let start = earlier.then(Val::new(0), |a, b| a + b).min(block::index() * (masks + THREADS * RUN));
        if own == 0 {
            cube_start.store(start);
            store_entry(cubes, start + masks + planes);
        }
        Maybe::some(start + masks)
    };
    let warp_total = warp::shuffle(through_lane, warp::LANES - 1);
    let before_warp = block::scan_warps(warp_total, block::warps(), |a, b| a + b, before_cube).value;

    let coded = cubes.stream.at(cubes.header_words);
    planes::mask_place(coded.at(cube_start.load())).store(mask);
    stage.run(own).cast::<u32>().store_pack(&to_planes(&residuals));
    for plane in planes::of_warp(stage, coded, mask, before_warp + through_lane - mask.count_ones()) {
        let word = join::<W>(&plane.staged.iter().map(|part| part.load()).collect::<Vec<_>>());
        if plane.is_kept {
            plane.coded.store(word);
        }
    }
}

/// The strip's words, rotated, and in two or three dimensions differenced along the slowest axis.
#[device]
fn load_strip<W: Integer>(dimensions: u32, strip: &Strip<W>) -> Vec<Val<W>> {
    let load = |place: Ptr<W>| place.load().rotate_left(1);
    let words: Vec<_> = strip.in_array().into_iter().map(load).collect();
    match dimensions {
        1 => words,
        2 => {
            let (is_second, above) = strip.continued();
            differences(if is_second { load(above) } else { zero() }, &words)
        }
        _ => words.chunks(side(3) as usize).flat_map(|column| differences(zero(), column)).collect(),
    }
}

/// This thread's run, differenced along the remaining axes.
#[device]
fn load_run<W: Integer>(dimensions: u32, stage: Stage<W>) -> Vec<Val<W>> {
    let (own, side) = (thread::index(), side(dimensions));
    let (run, previous) = (stage.run(own).load_pack(RUN), stage.run_after(own, -1));
    if dimensions < 3 {
        differences(if own % (side / RUN) > 0 { previous.at(RUN - 1).load() } else { zero() }, &run)
    } else {
        // A run is two rows.
        let is_inner = own % (side * side / RUN) > 0;
        let above = if is_inner { previous.at(side).load_pack(side) } else { vec![zero(); side as usize] };
        let down: Vec<_> =
            run.iter().zip(above.iter().chain(&run)).map(|(&word, &above)| word - above).collect();
        down.chunks(side as usize).flat_map(|row| differences(zero(), row)).collect()
    }
}

fn zero<W: Integer>() -> Val<W> {
    Val::new(0u32).cast()
}

#[device]
fn differences<W: Integer>(before: Val<W>, words: &[Val<W>]) -> Vec<Val<W>> {
    words.iter().zip([before].iter().chain(words)).map(|(&word, &before)| word - before).collect()
}

/// The parts of a residual: if the top bit is set, all others are inverted.
#[device]
fn fold<W: Integer>(difference: Val<W>) -> Vec<Val<u32>> {
    let parts = split(difference);
    let sign = (parts[0] as i32 >> 31u32) as u32;
    parts.into_iter().zip([sign & (u32::MAX >> 1), sign]).map(|(part, inverted)| part ^ inverted).collect()
}

/// The mask of this thread's batch.
#[device]
fn own_mask(residuals: &[Vec<Val<u32>>]) -> Val<u32> {
    let of_run = |part: usize| residuals.iter().fold(Val::new(0), |mask, parts| mask | parts[part]);
    if residuals[0].len() == 1 {
        of_run(0)
    } else {
        let (high, low, lane) = (of_run(0), of_run(1), warp::lane());
        let (own, partners) = if lane % 2 == 0 { (high, low) } else { (low, high) };
        own | warp::shuffle(partners, lane ^ 1)
    }
}

/// This run's 32 bits of each plane, from the highest plane to the lowest.
fn to_planes(residuals: &[Vec<Val<u32>>]) -> Vec<Val<u32>> {
    let part = |part: usize| residuals.iter().map(move |parts| parts[part]);
    let mut words: Vec<_> = (0..residuals[0].len()).flat_map(part).collect();
    words.chunks_mut(RUN as usize).for_each(planes::transpose);
    words
}

/// Writes this cube's entry of the header, and the padding that may follow the last.
#[device]
fn store_entry<W: Integer>(cubes: Dev<Cubes<W>>, end: Val<u32>) {
    let (entries, count) = (cubes.stream.cast::<u32>(), block::count());
    entries.at(block::index()).store(end);
    if (block::index() + 1 == count) & (count % parts::<W>() > 0) {
        entries.at(count).store(0);
    }
}
