//! In place: first save the one neighbour that each chunk has in another chunk.

use super::LEFT;
use crate::cpu::{CHUNK, for_each_chunk, map_chunks, vectorized};
use crate::view::Memory;
use crate::{Element, Op, Result};

pub unsafe fn in_place<T: Element, const SIDE: bool>(
    items: Memory<T>,
    len: usize,
    op: impl Op<(T, T), Output = T>,
) -> Result<()> {
    let saved = map_chunks(len, &|chunk| {
        let outside = if SIDE == LEFT { chunk.start.checked_sub(1) } else { Some(chunk.end) };
        // SAFETY: the index is below `len`, and nothing writes yet.
        outside.filter(|&index| index < len).map(|index| unsafe { items.host_ptr().add(index).read() })
    })?;
    for_each_chunk(len, &|range| {
        let outside = saved[range.start / CHUNK];
        // SAFETY: the range lies below `len`, and only this task has it.
        let chunk = unsafe { std::slice::from_raw_parts_mut(items.host_ptr().add(range.start), range.len()) };
        vectorized(
            #[inline(always)]
            || {
                // Walking towards the neighbours leaves each unchanged until it has been used.
                let last = chunk.len() - 1;
                for step in 0..last {
                    let (index, neighbour) =
                        if SIDE == LEFT { (last - step, last - step - 1) } else { (step, step + 1) };
                    chunk[index] = op.call((chunk[index], chunk[neighbour]));
                }
                let edge = &mut chunk[if SIDE == LEFT { 0 } else { last }];
                *edge = outside.map_or(*edge, |neighbour| op.call((*edge, neighbour)));
            },
        );
    });
    Ok(())
}
