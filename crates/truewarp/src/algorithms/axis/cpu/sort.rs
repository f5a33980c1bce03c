//! Sorting the items of lines, as keys that give their bits back.

use std::slice::from_raw_parts_mut;

use super::blocks::{Blocks, tile_items};
use super::reader::{Reader, ScratchBuffer, SendPtr};
use super::rows::sort_rows;
use super::transpose::{gather, scatter};
use crate::Result;
use crate::algorithms::lines::Lines;
use crate::cpu::keys::{Key, KeyEncoding, Ties};
use crate::cpu::vectorized;

/// With `ties` the sort is stable.
pub unsafe fn sort<K: Key>(
    reader: Reader<K>,
    lines: Lines,
    code: KeyEncoding<K>,
    ties: Option<Ties<K>>,
    to: SendPtr<K>,
) -> Result<()> {
    let batch = (tile_items::<K>() / lines.len).max(1) * lines.len;
    Blocks::for_gathering::<K>(lines).share(&|blocks| {
        let [mut copies, mut spare] = <[ScratchBuffer; 2]>::default();
        for block in blocks {
            let count = block.line_count() * lines.len;
            // SAFETY: the block's lines are this task's, and are written before they are read.
            unsafe {
                let items =
                    if lines.inner == 1 { to.at(block.start(lines)) } else { copies.for_items(count)? };
                gather(reader, lines, &block, items, &mut spare)?;
                for rows in from_raw_parts_mut(items, count).chunks_mut(batch) {
                    let mut sort = |rows: &mut [K]| sort_batch(rows, lines.len, code, &mut spare);
                    match ties {
                        Some(ties) => ties.keeping_order(rows, &mut sort)?,
                        None => sort(rows)?,
                    }
                }
                if lines.inner > 1 {
                    scatter(items, lines.len, lines, &block, to);
                }
            }
        }
        Ok(())
    })
}

/// Whether lines of `len` are better sorted by counting each possible key.
pub fn is_counted<K: Key>(len: usize) -> bool {
    K::BITS <= 16 && len > 1 << K::BITS
}

/// The number of each key among `keys`, of 8 or 16 bits, by [`bucket`].
pub fn histogram<K: Key>(keys: impl Iterator<Item = K>, room: &mut ScratchBuffer) -> Result<&mut [usize]> {
    let (counts, len) = (room.for_items::<usize>(1 << K::BITS)?, 1 << K::BITS);
    // SAFETY: the room holds them.
    let counts = unsafe {
        counts.write_bytes(0, len);
        from_raw_parts_mut(counts, len)
    };
    keys.for_each(|key| counts[bucket(key)] += 1);
    Ok(counts)
}

/// The number of possible keys below this one.
#[inline(always)]
pub fn bucket<K: Key>(key: K) -> usize {
    key.into().wrapping_sub(K::MIN.into()) as usize
}

fn sort_batch<K: Key>(
    rows: &mut [K],
    len: usize,
    code: KeyEncoding<K>,
    room: &mut ScratchBuffer,
) -> Result<()> {
    if const { K::BITS >= 32 } {
        let recode = |rows: &mut [K], change: fn(KeyEncoding<K>, K) -> K| {
            rows.iter_mut().for_each(|item| *item = change(code, *item))
        };
        vectorized(
            #[inline(always)]
            || recode(rows, KeyEncoding::encode),
        );
        sort_rows(rows, len);
        vectorized(
            #[inline(always)]
            || recode(rows, KeyEncoding::decode),
        );
    } else if is_counted::<K>(len) {
        for mut row in rows.chunks_exact_mut(len) {
            let counts = histogram(row.iter().map(|&bits| code.encode(bits)), room)?;
            for (key, &count) in (K::MIN.into()..).zip(&*counts) {
                let equal = row.split_off_mut(..count).expect("the counts add up to the length");
                equal.fill(code.decode(K::from_low_bits(key)));
            }
        }
    } else {
        let keys = room.for_items::<i32>(rows.len())?;
        // SAFETY: the room holds a key for each item, and is written first.
        unsafe {
            vectorized(
                #[inline(always)]
                || (0..rows.len()).for_each(|at| keys.add(at).write(code.encode(rows[at]).into() as i32)),
            );
            sort_rows(from_raw_parts_mut(keys, rows.len()), len);
            vectorized(
                #[inline(always)]
                || {
                    (0..rows.len())
                        .for_each(|at| rows[at] = code.decode(K::from_low_bits((*keys.add(at)).into())))
                },
            );
        }
    }
    Ok(())
}
