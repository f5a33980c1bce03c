//! The first extreme item of each line, and its position: the least of the line's keys.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::blocks::{Block, Blocks, tile_items};
use super::fold::{Fold, MIN_VECTOR_WIDTH, Reordering, fold_leaf, fold_tile};
use super::reader::{Reader, Room, Shared, Tile};
use crate::__support::Kind;
use crate::algorithms::axis::Lines;
use crate::cpu::keys::{Code, Key, MASK_KEYS, Nans, Ranking, Ties, mask_of};
use crate::cpu::vectorized;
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
    to: Shared<K>,
) -> Result<()> {
    let (code, how) = (Code::<K>::new(kind, order, Nans::First), Reordering::ByCompiler);
    // SAFETY: a fold gives only blocks of the lines, with room for their totals, and each line's total once.
    unsafe {
        let combine = |tile, totals| fold_tile(tile, totals, how, K::min);
        let leaf = |block: &Block, [items, keys]: &mut [Room; 2], totals| {
            let tile = reader.tile(lines, block, items)?;
            if !code.changes_bits() {
                return fold_leaf(tile, totals, (&combine, how), keys);
            }
            let keys = keys.for_items::<K>(tile.items())?;
            for (before, run) in tile.runs() {
                map_to(run, keys.add(before), move |bits| code.encode(bits));
            }
            fold_leaf(tile.packed_at(keys), totals, (&combine, how), items)
        };
        let blocks = Blocks::for_streaming::<K>(lines);
        Fold { blocks, tile_items: tile_items::<K>(), leaf: &leaf, combine: &combine }.run(&|first, keys| {
            map_to(keys, to.at(first), move |key| code.decode(key));
            if let Some(ties) = Ties::of(kind) {
                take_first_of_ties(reader, lines, ties, first, from_raw_parts_mut(to.at(first), keys.len()));
            }
        })
    }
}

#[inline(always)]
unsafe fn map_to<K: Key>(items: &[K], to: *mut K, change: impl Fn(K) -> K) {
    vectorized(
        #[inline(always)]
        move || {
            for (index, &item) in items.iter().enumerate() {
                // SAFETY: the caller gives room for the items.
                unsafe { to.add(index).write(change(item)) };
            }
        },
    );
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

/// Writes the position of the item that [`values`] gives, and that item too if asked.
pub unsafe fn positions<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    ranking: Ranking<K>,
    (values, positions): (Option<Shared<K>>, Shared<u64>),
) -> Result<()> {
    // SAFETY: a fold gives only blocks of the lines, with room for their totals, and each line's total once.
    unsafe {
        let leaf = |block: &Block, [items, keys]: &mut [Room; 2], found: *mut Found| {
            let (tile, first) = (reader.tile(lines, block, items)?, block.positions.start as u64);
            let (keys, mut least) = (keys.for_items::<K>(tile.items())?, K::MAX);
            for (before, run) in tile.runs() {
                least = ranking.rank_all(run, keys.add(before));
            }
            search_tile(
                tile.packed_at(keys),
                (block.line_count() == 1 && tile.stride == 1).then_some(least),
                first,
                found,
            );
            Ok(())
        };
        let blocks = Blocks::for_streaming::<K>(lines);
        let combine = |tile, totals| first_least(tile, totals);
        Fold { blocks, tile_items: tile_items::<K>(), leaf: &leaf, combine: &combine }.run(&|first, found| {
            for (line, &(_, position)) in (first..).zip(found) {
                positions.at(line).write(position);
                if let Some(values) = values {
                    values.at(line).write(reader.item(lines.index(line, position as usize)));
                }
            }
        })
    }
}

#[inline(never)]
unsafe fn first_least(tile: Tile<Found>, totals: *mut Found) {
    let earlier = |a: Found, b: Found| std::hint::select_unpredictable(b.0 < a.0, b, a);
    // SAFETY: passed on to the caller.
    unsafe { fold_tile(tile, totals, Reordering::Forbidden, earlier) }
}

/// Finds the first least key of each column of a tile with no gaps, whose rows are the positions from `first` on.
/// If it has one column, its `least` key may be known.
unsafe fn search_tile<K: Key>(keys: Tile<K>, least: Option<K>, first: u64, found: *mut Found) {
    /// The columns whose running results are kept at once.
    const STRIP: usize = 256;
    let Tile { depth, rows, width, .. } = keys;
    vectorized(
        #[inline(always)]
        // SAFETY: every access is to a key of the tile, or to the result of one of its columns.
        move || unsafe {
            let put = |index, key: K, row: usize| found.add(index).write((key.into(), first + row as u64));
            if width == 1 && rows >= MASK_KEYS {
                for matrix in 0..depth {
                    let line = from_raw_parts(keys.row(matrix, 0), rows);
                    let least = if let Some(least) = least { least } else { least_of(line) };
                    put(matrix, least, position_of(line, least));
                }
            } else if width < MIN_VECTOR_WIDTH {
                for matrix in 0..depth {
                    for column in 0..width {
                        let key = |row| *keys.row(matrix, row).add(column);
                        let mut best = (key(0), 0);
                        for row in 1..rows {
                            best = std::hint::select_unpredictable(key(row) < best.0, (key(row), row), best);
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

/// `keys` has at least [`MASK_KEYS`]. The last of them are read twice, which saves a scalar loop.
#[inline(always)]
fn least_of<K: Key>(keys: &[K]) -> K {
    let mut lanes = *keys.last_chunk::<MASK_KEYS>().expect("there are enough keys");
    for chunk in keys.as_chunks::<MASK_KEYS>().0 {
        for lane in 0..MASK_KEYS {
            lanes[lane] = lanes[lane].min(chunk[lane]);
        }
    }
    lanes.iter().fold(K::MAX, |least, &key| least.min(key))
}

/// `keys` has at least [`MASK_KEYS`], and one is `wanted`.
#[inline(always)]
fn position_of<K: Key>(keys: &[K], wanted: K) -> usize {
    let mut start = 0;
    loop {
        let mask = mask_of(keys[start..].first_chunk().expect("there are enough keys"), |key| key == wanted);
        if mask != 0 || start + MASK_KEYS == keys.len() {
            return start + mask.trailing_zeros() as usize;
        }
        start = (start + MASK_KEYS).min(keys.len() - MASK_KEYS);
    }
}
