//! The positions that sort each line.
//!
//! A key's distance from the least key, with the position in the bits below it, is one integer. Those are all
//! different, so any sort of them is stable. Where both do not fit, the distance loses its low bits, and the runs that
//! then tie are sorted again.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::blocks::{Blocks, tile_items};
use super::reader::{Reader, ScratchBuffer, SendPtr};
use super::rows::sort_rows;
use super::sort::{bucket, histogram, is_counted};
use super::transpose::{lines_of, scatter};
use crate::Result;
use crate::algorithms::lines::Lines;
use crate::cpu::keys::{Key, Ranking};
use crate::cpu::vectorized;

/// Writes the first `k` positions of each line's stable sort, and the items there if asked.
pub unsafe fn argsort<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    ranking: Ranking<K>,
    k: usize,
    (values, indices): (Option<SendPtr<K>>, SendPtr<u64>),
) -> Result<()> {
    let (len, results) = (lines.len, lines.with_len(k));
    let (batch, is_in_place) = ((tile_items::<u64>() / len).max(1) * len, lines.inner == 1 && k == len);
    Blocks::for_gathering::<K>(lines).share(&|blocks| {
        let (mut rooms, [mut own, mut spare]) = (Default::default(), <[ScratchBuffer; 2]>::default());
        for block in blocks {
            // SAFETY: the block's lines are this task's, and each room is written before it is read.
            unsafe {
                let items = lines_of(reader, lines, &block, &mut rooms)?;
                let positions =
                    if is_in_place { indices.at(block.start(lines)) } else { own.for_items(items.len())? };
                for (index, rows) in items.chunks(batch).enumerate() {
                    argsort_rows(rows, len, ranking, positions.add(index * batch), &mut spare)?;
                }
                if !is_in_place {
                    scatter(positions, len, results, &block, indices);
                }
                let Some(values) = values else { continue };
                let chosen = spare.for_items::<K>(block.line_count() * k)?;
                for (line, items) in items.chunks_exact(len).enumerate() {
                    for (rank, &position) in from_raw_parts(positions.add(line * len), k).iter().enumerate() {
                        chosen.add(line * k + rank).write(items[position as usize]);
                    }
                }
                scatter(chosen, k, results, &block, values);
            }
        }
        Ok(())
    })
}

/// Writes the positions that sort each run of `len` items. `to` has room for one for each item.
unsafe fn argsort_rows<K: Key>(
    rows: &[K],
    len: usize,
    ranking: Ranking<K>,
    to: *mut u64,
    room: &mut ScratchBuffer,
) -> Result<()> {
    // SAFETY: `to` and the room hold an item for each of `rows`, and are written before they are read.
    unsafe {
        if is_counted::<K>(len) {
            let mut rows = rows.chunks_exact(len).enumerate();
            return rows.try_for_each(|(index, row)| by_counting(row, ranking, to.add(index * len), room));
        }
        let (least, most) = vectorized(
            #[inline(always)]
            || {
                rows.iter()
                    .map(|&bits| ranking.rank(bits))
                    .fold((K::MAX, K::MIN), |(least, most), key| (least.min(key), most.max(key)))
            },
        );
        let distance = move |bits: K| ranking.rank(bits).into().wrapping_sub(least.into()) as u64;
        let position_bits = usize::BITS - (len - 1).leading_zeros();
        let bits = position_bits + u64::BITS - most.into().wrapping_sub(least.into()).leading_zeros();
        let (lost_bits, position_mask) = (bits.saturating_sub(u64::BITS), (1u64 << position_bits) - 1);
        let packed =
            move |bits: K, position: usize| distance(bits) >> lost_bits << position_bits | position as u64;

        if bits <= u32::BITS {
            let keys = sort_packed::<K, i32>(rows, len, room.for_items(rows.len())?, packed);
            let positions = keys.iter().map(|&key| u64::from((key ^ i32::MIN) as u32) & position_mask);
            positions.enumerate().for_each(|(index, position)| to.add(index).write(position));
            return Ok(());
        }
        let keys = sort_packed::<K, i64>(rows, len, to.cast(), packed);
        if lost_bits > 0 {
            for (row, keys) in rows.chunks_exact(len).zip(keys.chunks_exact_mut(len)) {
                for tied in keys.chunk_by_mut(|a, b| a >> position_bits == b >> position_bits) {
                    if tied.len() > 1 {
                        tied.sort_unstable_by_key(|&key| {
                            (distance(row[key as usize & position_mask as usize]), key)
                        });
                    }
                }
            }
        }
        keys.iter_mut().for_each(|key| *key &= position_mask as i64);
    }
    Ok(())
}

/// Writes what `packed` makes of each item and its position to `keys`, as signed numbers, and sorts each row.
#[inline(always)]
unsafe fn sort_packed<'k, K: Key, P: Key>(
    rows: &[K],
    len: usize,
    keys: *mut P,
    packed: impl Fn(K, usize) -> u64,
) -> &'k mut [P] {
    vectorized(
        #[inline(always)]
        move || {
            for (index, row) in rows.chunks_exact(len).enumerate() {
                for (position, &bits) in row.iter().enumerate() {
                    let key = P::from_low_bits(packed(bits, position) as i64) ^ P::MIN;
                    // SAFETY: the caller gives room for a key for each item.
                    unsafe { keys.add(index * len + position).write(key) };
                }
            }
        },
    );
    // SAFETY: they were just written.
    let keys = unsafe { from_raw_parts_mut(keys, rows.len()) };
    sort_rows(keys, len);
    keys
}

unsafe fn by_counting<K: Key>(
    row: &[K],
    ranking: Ranking<K>,
    to: *mut u64,
    room: &mut ScratchBuffer,
) -> Result<()> {
    let next = histogram(row.iter().map(|&bits| ranking.rank(bits)), room)?;
    next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    for (position, &bits) in row.iter().enumerate() {
        let place = &mut next[bucket(ranking.rank(bits))];
        // SAFETY: the places come from counting these same items, so they lie below their number.
        unsafe { to.add(*place).write(position as u64) };
        *place += 1;
    }
    Ok(())
}
