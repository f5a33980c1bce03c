//! What the kernels that sort or select within a block share: where the lines lie, their keys, and the outputs.

use smallvec::{SmallVec, smallvec};

use super::keys::{Key, Ranking, words_of};
use super::plain::unsigned;
use crate::algorithms::lines::Lines;
use crate::erased::{AnyReader, AnySource, AnyStorage};
use crate::fault::{self, Code};
use crate::gpu::{AnyParameter, Call};
use crate::kernel::erased::{Erased, Layout};
use crate::kernel::{Dev, DevicePtr, Val, block, device, select};
use crate::{Element, Order};

/// The index of a result that a short segment lacks.
pub const NO_INDEX: u64 = u64::MAX;

/// Where the lines lie.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Lines(Lines),
    /// `count` segments of `items` items, between offsets that are not checked yet.
    Segments {
        offsets: &'a dyn AnySource,
        count: usize,
        items: usize,
    },
}

/// Where the items go.
#[derive(Clone, Copy)]
pub enum ItemOutput<'a> {
    Nowhere,
    /// The keys are the items, and equal ones may end in any order. They go to this address.
    Keys(u64),
    /// Those of this source go to this storage, which may be the same.
    Moved(&'a dyn AnySource, &'a dyn AnyStorage),
}

/// Writing the first `k` of each line, in the order of plain keys.
#[derive(Clone, Copy)]
pub struct LineSort<'a> {
    pub keys: &'a dyn AnySource,
    pub order: Order,
    pub extent: Extent<'a>,
    pub k: usize,
    pub items: ItemOutput<'a>,
    /// The address of the items' `u64` positions in their lines.
    pub indices: Option<u64>,
}

#[derive(Clone, Copy, Element)]
pub struct Arguments {
    pub lines: u64,
    /// Of each line, or of all segments together.
    pub len: u64,
    pub inner: u64,
    pub k: u32,
    keys: DevicePtr<u8>,
    pub indices: DevicePtr<u64>,
    fault_word: DevicePtr<u64>,
}

impl<'a> LineSort<'a> {
    pub fn ranking(&self) -> Ranking {
        Ranking { kind: self.keys.size().item.kind.expect("the keys are plain"), order: self.order }
    }

    pub fn lines(&self) -> usize {
        match self.extent {
            Extent::Lines(lines) => lines.count(),
            Extent::Segments { count, .. } => count,
        }
    }

    pub fn is_strided(&self) -> bool {
        matches!(self.extent, Extent::Lines(lines) if lines.inner > 1)
    }

    pub fn is_ragged(&self) -> bool {
        matches!(self.extent, Extent::Segments { .. })
    }

    /// Whether a key ends in the item's position, which keeps equal items in order and says where each came from.
    pub fn has_positions(&self) -> bool {
        !matches!(self.items, ItemOutput::Keys(_))
    }

    /// The bits of a key below the rank, in lines of up to `len` items.
    pub fn position_bits(&self, len: usize) -> u32 {
        match self.has_positions() {
            false => 0,
            true if self.ranking().kind.bits <= 16 && len <= 1 << 16 => 16,
            true => 32,
        }
    }

    pub fn key_words(&self, len: usize) -> u32 {
        (self.ranking().kind.bits + self.position_bits(len)).div_ceil(32)
    }

    pub fn parameters(&self) -> SmallVec<[&'a dyn AnyParameter; 4]> {
        let mut parameters: SmallVec<[&dyn AnyParameter; 4]> = smallvec![self.keys as &dyn AnyParameter];
        if let ItemOutput::Moved(from, to) = self.items {
            parameters.extend([from as &dyn AnyParameter, to]);
        }
        if let Extent::Segments { offsets, .. } = self.extent {
            parameters.push(offsets);
        }
        parameters
    }

    /// What the kernels depend on, besides the types of the parameters and the bits of a position.
    pub fn form(&self) -> u32 {
        let facts = [
            self.order == Order::Descending,
            self.is_strided(),
            self.is_ragged(),
            self.has_positions(),
            matches!(self.items, ItemOutput::Moved(..)),
            self.indices.is_some(),
        ];
        facts.into_iter().fold(0, |form, holds| form << 1 | u32::from(holds))
    }

    pub fn arguments(&self, call: &Call) -> Arguments {
        let (len, inner) = match self.extent {
            Extent::Lines(lines) => (lines.len, lines.inner),
            Extent::Segments { items, .. } => (items, 1),
        };
        Arguments {
            lines: self.lines() as u64,
            len: len as u64,
            inner: inner as u64,
            k: self.k as u32,
            keys: DevicePtr::new(if let ItemOutput::Keys(address) = self.items { address } else { 0 }),
            indices: DevicePtr::new(self.indices.unwrap_or(0)),
            fault_word: call.fault_word(),
        }
    }
}

/// One line inside a kernel.
#[derive(Clone, Copy)]
pub struct Line {
    /// The indices of its first item and of its first result. The others follow at the stride.
    pub start: Val<u64>,
    pub output: Val<u64>,
    pub len: Val<u64>,
}

/// One result that a thread may have to write.
pub struct Placed {
    pub is_wanted: Val<bool>,
    pub line: Line,
    pub place: Val<u32>,
    /// Its key, or if that has a position, at least the lowest word.
    pub key: Key,
}

/// A task inside a kernel.
pub struct Sorter<'a> {
    pub task: LineSort<'a>,
    pub arguments: Dev<Arguments>,
    pub keys: AnyReader<'a>,
    position_bits: u32,
    values: &'a [Erased],
}

impl<'a> Sorter<'a> {
    /// `values` are those of the task's parameters.
    pub fn new(
        task: LineSort<'a>,
        position_bits: u32,
        arguments: Dev<Arguments>,
        values: &'a [Erased],
    ) -> Sorter<'a> {
        let keys = AnyReader::new(task.keys, values[0], arguments.fault_word);
        Sorter { task, arguments, keys, position_bits, values }
    }

    pub fn stride(&self) -> Val<u64> {
        if self.task.is_strided() { self.arguments.inner } else { Val::new(1) }
    }

    /// The offset of this number. There are segments.
    #[device]
    pub fn offset(&self, number: Val<u64>) -> Val<u64> {
        let Extent::Segments { offsets, .. } = self.task.extent else {
            unreachable!("lines have no offsets")
        };
        AnyReader::new(offsets, self.values[self.values.len() - 1], self.arguments.fault_word)
            .item(number)
            .typed::<u64>()
    }

    /// The line of this number, which exists. A segment with a bad offset is a fault, and has no items.
    #[device]
    pub fn line(&self, number: Val<u64>) -> Line {
        let (len, inner, k) = (self.arguments.len, self.arguments.inner, self.arguments.k as u64);
        if self.task.is_ragged() {
            let (start, end) = (self.offset(number), self.offset(number + 1));
            let is_good = (start <= end) & (end <= len);
            if !is_good {
                fault::raise(self.arguments.fault_word, Code::BadOffset, number + (start <= len) as u64);
            }
            Line { start, output: number * k, len: select(is_good, end - start, 0) }
        } else if self.task.is_strided() {
            let slab = number / inner;
            let column = number - slab * inner;
            Line { start: slab * len * inner + column, output: slab * k * inner + column, len }
        } else {
            Line { start: number * len, output: number * k, len }
        }
    }

    /// The keys at these positions of a line, of which the first `len` count. The others get the greatest key.
    #[device]
    pub fn keys_at(&self, line: Line, len: Val<u32>, positions: impl Iterator<Item = Val<u32>>) -> Vec<Key> {
        let (positions, reader): (Vec<_>, _) = (positions.collect(), self.keys.skipping(line.start));
        // Clamped, not skipped: loads without branches can all be in flight at once.
        let load = || {
            positions.iter().map(|it| reader.item(it.min(len - 1) as u64 * self.stride())).collect::<Vec<_>>()
        };
        let items = if (len > 0) | !self.task.is_ragged() {
            load()
        } else {
            vec![self.task.keys.item().zeroed(); positions.len()]
        };
        let key = |(item, &position): (Erased, &Val<u32>)| {
            let key = self.key(item, position);
            select(position < len, key.clone(), vec![Val::new(u32::MAX); key.len()])
        };
        items.into_iter().zip(&positions).map(key).collect()
    }

    #[device]
    fn key(&self, item: Erased, position: Val<u32>) -> Key {
        let ranking = self.task.ranking();
        match self.position_bits {
            0 => ranking.distinct_rank(item),
            16 => vec![words_of(ranking.rank(item))[0] << 16u32 | position],
            _ => [vec![position], words_of(ranking.rank(item))].concat(),
        }
    }

    /// The item at this position of a line, of those that are moved.
    #[device]
    pub fn moved_item(&self, line: Line, position: Val<u64>) -> Erased {
        let ItemOutput::Moved(from, _) = self.task.items else { unreachable!("no items are moved") };
        AnyReader::new(from, self.values[1], self.arguments.fault_word)
            .item(line.start + position * self.stride())
    }

    #[device]
    pub fn write_item(&self, index: Val<u64>, item: Erased) {
        let ItemOutput::Moved(_, to) = self.task.items else { unreachable!("no items are moved") };
        to.write(self.values[2], index, item);
    }

    /// Writes the results. All threads of the block call it, after a barrier that follows their reads of the keys.
    #[device]
    pub fn write(&self, results: &[Placed]) {
        let position = |it: &Placed| (it.key[0] & (u64::pow(2, self.position_bits) - 1) as u32) as u64;
        let exists = |it: &Placed| ((it.place as u64) < it.line.len) | !self.task.is_ragged();
        let items: Vec<_> = match self.task.items {
            ItemOutput::Nowhere => Vec::new(),
            ItemOutput::Keys(_) => results.iter().map(|it| self.task.ranking().item_of(&it.key)).collect(),
            ItemOutput::Moved(from, _) => {
                let gather = |it: &Placed| {
                    if it.is_wanted & exists(it) {
                        self.moved_item(it.line, position(it))
                    } else {
                        from.item().zeroed()
                    }
                };
                let items = results.iter().map(gather).collect();
                // The output may be the source.
                block::barrier();
                items
            }
        };
        let bits = Layout::of_scalar(unsigned(self.task.ranking().kind));
        for (number, result) in results.iter().enumerate() {
            let index = result.line.output + result.place as u64 * self.stride();
            if result.is_wanted {
                match self.task.items {
                    ItemOutput::Nowhere => {}
                    ItemOutput::Keys(_) => bits.array(self.arguments.keys).at(index).store(items[number]),
                    ItemOutput::Moved(..) => self.write_item(index, items[number]),
                }
                if self.task.indices.is_some() {
                    self.arguments.indices.at(index).store(select(
                        exists(result),
                        position(result),
                        NO_INDEX,
                    ));
                }
            }
        }
    }
}
