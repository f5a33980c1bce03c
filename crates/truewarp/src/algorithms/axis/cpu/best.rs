//! The first extreme item of each line, and its position: the least of the line's keys.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::blocks::{Block, Blocks, tile_items};
use super::fold::{Fold, Loops, leaf_items, with_fold};
use super::reader::{Matrices, Reader, ScratchBuffer, SendPtr};
use super::tile_fold::{LANES, fold_tile, fold_vectors};
use super::transpose::transpose;
use crate::algorithms::lines::Lines;
use crate::cpu::keys::{Key, KeyEncoding, MASK_KEYS, Nans, Ranking, Ties, mask_of};
use crate::cpu::vectorized;
use crate::kernel::kind::Kind;
use crate::{Order, Result};

/// Writes the item of each line that comes first in `order`, where NaNs come before all.
///
/// Keys that are one to one let the items be taken in any order, with no positions. Only where a zero or a NaN wins
/// is the line searched for the first of its kind.
pub unsafe fn values<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    kind: Kind,
    order: Order,
    to: SendPtr<K>,
) -> Result<()> {
    let code = KeyEncoding::<K>::new(kind, order, Nans::First);
    // SAFETY: a fold gives written tiles with room for their totals, and each line's total once.
    unsafe {
        let fold = |tile, totals| match code.as_flip() {
            Some(flip) => least_of_flipped(tile, totals, flip),
            None => least_of_tile(tile, totals, move |bits| code.encode(bits)),
        };
        let combine = |tile, totals| least_of_flipped(tile, totals, K::ZERO);
        let write = |first, keys: &[K]| {
            vectorized(
                #[inline(always)]
                move || (0..keys.len()).for_each(|line| to.at(first + line).write(code.decode(keys[line]))),
            );
            if let Some(ties) = Ties::of(kind) {
                take_first_of_ties(reader, lines, ties, first, from_raw_parts_mut(to.at(first), keys.len()));
            }
        };
        let loops = Loops { fold: &fold, combine: &combine, is_commutative: true };
        with_fold(reader, lines, loops, &|fold| fold.run(&write))
    }
}

#[inline(never)]
unsafe fn least_of_flipped<K: Key>(tile: Matrices<K>, totals: *mut K, flip: K) {
    // SAFETY: passed on to the caller.
    unsafe { least_of_tile(tile, totals, move |bits| bits ^ flip) }
}

#[inline(always)]
unsafe fn least_of_tile<K: Key>(tile: Matrices<K>, totals: *mut K, key: impl Fn(K) -> K + Copy) {
    let of_run = Some(
        #[inline(always)]
        move |run: &[K]| least_of(run, key),
    );
    // SAFETY: passed on to the caller.
    unsafe { fold_tile(tile, totals, key, K::min, of_run) }
}

/// Replaces each zero or NaN among `results`, which are for the lines from `first` on, with its line's first.
unsafe fn take_first_of_ties<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    ties: Ties<K>,
    first: usize,
    results: &mut [K],
) {
    let any_tied = vectorized(
        #[inline(always)]
        || results.iter().fold(false, |any, &bits| any | ties.class(bits).is_some()),
    );
    if !any_tied {
        return;
    }
    for (line, result) in (first..).zip(results) {
        if let class @ Some(_) = ties.class(*result) {
            // SAFETY: the positions lie within the line.
            let mut items =
                (0..lines.len).map(|position| unsafe { reader.item(lines.index(line, position)) });
            *result = items.find(|&bits| ties.class(bits) == class).unwrap_or(*result);
        }
    }
}

/// A key, and its position along the line.
type Found = (i64, u64);

/// Writes the position of the first item of each line with the least rank, and that item too if asked.
pub unsafe fn positions<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    ranking: Ranking<K>,
    (values, positions): (Option<SendPtr<K>>, SendPtr<u64>),
) -> Result<()> {
    // SAFETY: a fold gives only blocks of the lines, with room for their totals, and each line's total once.
    unsafe {
        let leaf = |block: &Block, [items, keys]: &mut [ScratchBuffer; 2], found: *mut Found| {
            let (tile, first) = (reader.tile(lines, block, items)?, block.positions.start as u64);
            if tile.stride == 1 && tile.rows >= MASK_KEYS {
                match ranking.as_flip() {
                    Some(flip) => search_runs(tile, move |bits| bits ^ flip, first, found),
                    None => search_runs(tile, move |bits| ranking.rank_float(bits), first, found),
                }
                return Ok(());
            }
            let keys = keys.for_items::<K>(tile.items())?;
            tile.runs().for_each(|(before, run)| _ = ranking.rank_all(run, keys.add(before)));
            let mut keys = tile.packed_at(keys);
            if tile.width == 1 && tile.depth >= LANES {
                // Short runs are searched side by side.
                let columns = items.for_items::<K>(tile.items())?;
                transpose(Matrices::matrix(keys.start, tile.depth, tile.rows), columns, tile.depth);
                keys = Matrices::matrix(columns, tile.rows, tile.depth);
            }
            search_columns(keys, first, found);
            Ok(())
        };
        let blocks = Blocks::for_streaming::<K>(lines);
        let combine = |tile, totals| first_least(tile, totals);
        let reads_runs = lines.inner == 1;
        let tile_items = if reads_runs { leaf_items(reader) } else { tile_items::<K>() };
        Fold { blocks, tile_items, leaf: &leaf, combine: &combine }.run(&|first, found| {
            for (line, &(_, position)) in (first..).zip(found) {
                positions.at(line).write(position);
            }
            let Some(values) = values else { return };
            let (mut start, mut column) = (lines.index(first, 0), first % lines.inner);
            for (line, &(_, position)) in (first..).zip(found) {
                values.at(line).write(reader.item(start + position as usize * lines.inner));
                (start, column) = (start + 1, column + 1);
                if column == lines.inner {
                    (start, column) = (start + (lines.len - 1) * lines.inner, 0);
                }
            }
        })
    }
}

#[inline(never)]
unsafe fn first_least(tile: Matrices<Found>, totals: *mut Found) {
    let earlier = |a: Found, b: Found| std::hint::select_unpredictable(b.0 < a.0, b, a);
    // SAFETY: passed on to the caller.
    unsafe { fold_tile(tile, totals, |found| found, earlier, None::<fn(&[Found]) -> Found>) }
}

/// Finds the first least key of each run of a tile of one column, whose rows are the positions from `first` on. It has
/// at least [`MASK_KEYS`] of them.
#[inline(always)]
unsafe fn search_runs<K: Key>(tile: Matrices<K>, key: impl Fn(K) -> K + Copy, first: u64, found: *mut Found) {
    /// One pass finds the first part of this size with the least key, and only that part is read again.
    const PART_BYTES: usize = 1024;
    let (len, part_len) = (tile.rows, PART_BYTES / size_of::<K>());
    vectorized(
        #[inline(always)]
        move || {
            for matrix in 0..tile.depth {
                // SAFETY: the run lies within the tile.
                let run = unsafe { from_raw_parts(tile.row(matrix, 0), len) };
                let mut best = (K::MAX, 0);
                for start in (0..len).step_by(part_len) {
                    let start = start.min(len - MASK_KEYS);
                    let least = least_of(&run[start..len.min(start + part_len)], key);
                    best = std::hint::select_unpredictable(least < best.0, (least, start), best);
                }
                let position = best.1 + position_of(&run[best.1..], |bits| key(bits) == best.0);
                // SAFETY: there is room for each run's result.
                unsafe { found.add(matrix).write((best.0.into(), first + position as u64)) };
            }
        },
    );
}

/// As [`search_runs`], for each column of any tile of keys with no gaps.
unsafe fn search_columns<K: Key>(keys: Matrices<K>, first: u64, found: *mut Found) {
    /// The columns whose running results are kept at once.
    const STRIP: usize = 256;
    /// In a column this long a new least key is rare, or constant, so a branch is cheaper than a selection.
    const MIN_PREDICTABLE_ROWS: usize = 256;
    let Matrices { depth, rows, width, .. } = keys;
    vectorized(
        #[inline(always)]
        // SAFETY: every access is to a key of the tile, or to the result of one of its columns.
        move || unsafe {
            let put = |index, key: K, row: usize| found.add(index).write((key.into(), first + row as u64));
            if width < LANES {
                for matrix in 0..depth {
                    for column in 0..width {
                        let key = |row| *keys.row(matrix, row).add(column);
                        let mut best = (key(0), 0);
                        for row in 1..rows {
                            if rows < MIN_PREDICTABLE_ROWS {
                                best =
                                    std::hint::select_unpredictable(key(row) < best.0, (key(row), row), best);
                            } else if key(row) < best.0 {
                                std::hint::cold_path();
                                best = (key(row), row);
                            }
                        }
                        put(matrix * width + column, best.0, best.1);
                    }
                }
            } else {
                let (mut least, mut at) = ([K::MAX; STRIP], [0u32; STRIP]);
                for (matrix, start) in
                    (0..depth).flat_map(|matrix| (0..width).step_by(STRIP).map(move |start| (matrix, start)))
                {
                    let strip = STRIP.min(width - start);
                    let row = |row| from_raw_parts(keys.row(matrix, row).add(start), strip);
                    least[..strip].copy_from_slice(row(0));
                    at[..strip].fill(0);
                    for number in 1..rows {
                        for (column, &key) in row(number).iter().enumerate() {
                            // Rows rise, so this needs no masked store, which is slow.
                            at[column] = at[column].max(if key < least[column] { number as u32 } else { 0 });
                            least[column] = least[column].min(key);
                        }
                    }
                    for column in 0..strip {
                        put(matrix * width + start + column, least[column], at[column] as usize);
                    }
                }
            }
        },
    );
}

/// The least key of at least [`LANES`] items.
#[inline(always)]
fn least_of<K: Key>(items: &[K], key: impl Fn(K) -> K + Copy) -> K {
    if const { K::BITS == 8 } && items.len() >= 32 {
        least_in_lanes::<K, 32>(items, key)
    } else if const { K::BITS == 16 } && items.len() >= 16 {
        least_in_lanes::<K, 16>(items, key)
    } else {
        least_in_lanes::<K, LANES>(items, key)
    }
}

/// There are at least `N` items. The last of them are read twice, which saves a scalar loop.
#[inline(always)]
fn least_in_lanes<K: Key, const N: usize>(items: &[K], key: impl Fn(K) -> K + Copy) -> K {
    let (vectors, last) = (items[..items.len() - 1].as_chunks::<N>().0, items.last_chunk::<N>());
    let lanes = map_lanes(last.expect("there are enough items"), key);
    let lanes = fold_vectors(
        lanes,
        vectors,
        #[inline(always)]
        move |vector| map_lanes(vector, key),
        K::min,
    );
    lanes.iter().fold(K::MAX, |least, &key| least.min(key))
}

#[inline(always)]
fn map_lanes<K: Key, const N: usize>(vector: &[K; N], key: impl Fn(K) -> K) -> [K; N] {
    let mut keys = *vector;
    for lane in &mut keys {
        *lane = key(*lane);
    }
    keys
}

/// There are at least [`MASK_KEYS`] items, and one passes `test`.
#[inline(always)]
fn position_of<K: Key>(items: &[K], test: impl Fn(K) -> bool + Copy) -> usize {
    let mut start = 0;
    loop {
        let mask = mask_of(items[start..].first_chunk().expect("there are enough items"), test);
        if mask != 0 || start + MASK_KEYS == items.len() {
            return start + (mask.trailing_zeros() as usize).min(MASK_KEYS - 1);
        }
        start = (start + MASK_KEYS).min(items.len() - MASK_KEYS);
    }
}
