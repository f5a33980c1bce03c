//! In place: first save the one neighbour that each chunk has in another chunk.

use rayon::prelude::*;

use super::LEFT;
use crate::cpu::{CHUNK, map_chunks, vectorized};
use crate::view::Memory;
use crate::{Element, Op, Result};

pub unsafe fn in_place<T: Element, const SIDE: bool>(
    items: Memory<T>,
    len: usize,
    op: impl Op<(T, T), Output = T>,
) -> Result<()> {
    // SAFETY: the caller has these `len` items to itself.
    let items = unsafe { std::slice::from_raw_parts_mut(items.host_ptr(), len) };
    let saved = map_chunks(len, |chunk| {
        let outside = if SIDE == LEFT { chunk.start.checked_sub(1) } else { Some(chunk.end) };
        outside.and_then(|index| items.get(index)).copied()
    })?;
    items.par_chunks_mut(CHUNK).zip(saved).for_each(|(chunk, outside)| {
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
