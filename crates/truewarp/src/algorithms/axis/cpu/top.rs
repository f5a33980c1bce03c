//! Top-k of lines and of segments. Long ones are cut into pieces, whose selections are merged.

use std::ops::Range;

use parking_lot::Mutex;

use super::argsort::argsort;
use super::best::positions;
use super::blocks::Blocks;
use super::reader::{Reader, ScratchBuffer, SendPtr};
use super::selection::{Selection, position_of};
use super::transpose::lines_of;
use crate::algorithms::lines::Lines;
use crate::cpu::keys::{Key, Ranking};
use crate::cpu::{CHUNK, try_for_each_task};
use crate::{Fault, Result};

/// Lines up to this long are sorted whole.
const MAX_SORTED_LEN: usize = 48;
/// So are those of which one item in this many is wanted.
const MAX_SORTED_RATIO: usize = 6;
/// A piece has at least this many items for each that it keeps.
const MIN_PIECE_RATIO: usize = 16;

/// What all tasks of a top-k share. `k` is at least one.
#[derive(Clone, Copy)]
pub struct Top<'r, K> {
    pub reader: Reader<'r, K>,
    pub ranking: Ranking<K>,
    pub k: usize,
    pub values: Option<SendPtr<K>>,
    pub indices: SendPtr<u64>,
}

/// Results are exact, so the cuts may depend on the number of threads.
fn wanted_tasks() -> usize {
    2 * rayon::current_num_threads()
}

impl<K: Key> Top<'_, K> {
    pub unsafe fn of_lines(self, lines: Lines) -> Result<()> {
        let Top { reader, ranking, k, .. } = self;
        if k == 1 {
            // SAFETY: passed on to the caller.
            return unsafe { positions(reader, lines, ranking, (self.values, self.indices)) };
        }
        if lines.len <= MAX_SORTED_LEN.max(k.saturating_mul(MAX_SORTED_RATIO)) {
            // SAFETY: passed on to the caller.
            return unsafe { argsort(reader, lines, ranking, k, (self.values, self.indices)) };
        }
        let blocks = Blocks::for_gathering::<K>(lines).cut(wanted_tasks(), MIN_PIECE_RATIO * k);
        let new_selections = |count| (0..count).map(|_| Selection::new(k)).collect::<Result<Vec<_>>>();
        let merged = Mutex::new(new_selections(if blocks.pieces > 1 { lines.count() } else { 0 })?);
        // SAFETY: each line is written once, from positions that lie within it.
        let write = |line, selection: &mut Selection| unsafe {
            self.write(selection, lines.index(line, 0), lines.with_len(k).index(line, 0), lines.inner);
        };

        blocks.share(&|own| {
            let (mut selections, mut copies, mut rooms) =
                (Vec::new(), Default::default(), Default::default());
            for block in own {
                // A block with several outer indices is one part, so its lines can take turns with a selection.
                let (first, width) = (block.first_line(lines), block.columns.len());
                selections.extend(new_selections(width.saturating_sub(selections.len()))?);
                for part in block.parts(Selection::run_len::<K>(k)) {
                    // SAFETY: the part lies within the lines.
                    let items = unsafe { lines_of(reader, lines, &part, &mut copies)? };
                    let runs = items.chunks_exact(part.positions.len());
                    for ((line, run), column) in (first..).zip(runs).zip((0..width).cycle()) {
                        let selection = &mut selections[column];
                        selection.add(run, part.positions.start, ranking, &mut rooms)?;
                        if part.positions.end == block.positions.end {
                            match blocks.pieces {
                                1 => write(line, selection),
                                _ => merged.lock()[line].merge(selection),
                            }
                            selection.clear();
                        }
                    }
                }
            }
            Ok(())
        })?;
        merged.into_inner().iter_mut().enumerate().for_each(|(line, selection)| write(line, selection));
        Ok(())
    }

    /// `offsets` has one more item than there are `segments`, of which there is at least one.
    pub unsafe fn of_segments(self, len: usize, offsets: Reader<u64>, segments: usize) -> Result<()> {
        let tasks = len.saturating_add(segments * self.k).div_ceil(CHUNK).min(segments);
        let per_task = segments.div_ceil(tasks);
        try_for_each_task(segments.div_ceil(per_task), &|task| {
            let (first, mut room) = (task * per_task, ScratchBuffer::default());
            // SAFETY: these offsets exist.
            let offsets = unsafe { offsets.run(first..segments.min(first + per_task) + 1, &mut room)? };
            let is_bad =
                |&at: &usize| offsets[at] > len as u64 || offsets[at] < offsets[at.saturating_sub(1)];
            if let Some(bad) = (0..offsets.len()).find(is_bad) {
                return Err(Fault::BadOffset { position: (first + bad) as u64 }.into());
            }
            let longest = offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize).max().unwrap_or(0);
            let kept = self.k.min(longest.max(1));
            let (mut selection, mut rooms) = (Selection::new(kept)?, Default::default());
            for (segment, ends) in (first..).zip(offsets.windows(2)) {
                let (start, len) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
                let pieces = (len / CHUNK.max(MIN_PIECE_RATIO * kept)).min(wanted_tasks());
                selection.clear();
                // SAFETY: the segment was found to lie within the items, and its results are this task's.
                unsafe {
                    if pieces <= 1 {
                        self.select(&mut selection, start, 0..len, &mut rooms)?;
                    } else {
                        let (merged, step) = (Mutex::new(&mut selection), len.div_ceil(pieces));
                        try_for_each_task(pieces, &|piece| {
                            let (mut own, positions) =
                                (Selection::new(kept)?, piece * step..len.min((piece + 1) * step));
                            self.select(&mut own, start, positions, &mut Default::default())?;
                            merged.lock().merge(&mut own);
                            Ok(())
                        })?;
                    }
                    self.write(&mut selection, start, segment * self.k, 1);
                }
            }
            Ok(())
        })
    }

    /// Adds these `positions` of the segment that starts at the index `start`.
    unsafe fn select(
        self,
        selection: &mut Selection,
        start: usize,
        positions: Range<usize>,
        (copies, rooms): &mut (ScratchBuffer, [ScratchBuffer; 2]),
    ) -> Result<()> {
        let run_len = Selection::run_len::<K>(self.k).min(positions.len().max(1));
        for first in positions.clone().step_by(run_len) {
            let indices = start + first..start + positions.end.min(first + run_len);
            // SAFETY: passed on to the caller.
            selection.add(unsafe { self.reader.run(indices, copies)? }, first, self.ranking, rooms)?;
        }
        Ok(())
    }

    /// Writes `k` results from the index `to` on, for the items from the index `from` on. Both go in steps of `stride`.
    unsafe fn write(self, selection: &mut Selection, from: usize, to: usize, stride: usize) {
        let sorted = selection.sorted();
        for rank in 0..self.k {
            let position = sorted.get(rank).copied().map(position_of);
            // SAFETY: passed on to the caller.
            unsafe {
                self.indices.at(to + rank * stride).write(position.unwrap_or(u64::MAX));
                if let Some(values) = self.values {
                    let item = position.map(|position| self.reader.item(from + position as usize * stride));
                    values.at(to + rank * stride).write(item.unwrap_or(K::ZERO));
                }
            }
        }
    }
}
