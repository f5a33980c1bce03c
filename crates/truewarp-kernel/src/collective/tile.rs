//! A block's share of an array, and how it is spread over the threads.

use super::block;
use super::warp::{self, LANES};
use crate::{Dev, Element, IntoVal, Lift, Ptr, Val, device};

/// How many items each thread holds, and how they lie.
///
/// Each warp holds one unbroken run of `rows` rows. In a row, each lane holds a pack of `width`
/// neighbouring items. So accesses are wide and coalesced, and order is kept with no transposing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileShape {
    /// The threads of the block, or 32 for a tile that one warp holds alone.
    pub threads: u32,
    /// Packs that each thread holds.
    pub rows: u32,
    /// Items in a pack.
    pub width: u32,
}

impl TileShape {
    /// The items that each thread holds.
    pub const fn items_per_thread(self) -> u32 {
        self.rows * self.width
    }

    /// The items that each warp holds.
    pub const fn items_per_warp(self) -> u32 {
        self.items_per_thread() * LANES
    }

    /// The items of a full tile.
    pub const fn items(self) -> u32 {
        self.items_per_thread() * self.threads
    }
}

/// One tile of an array. The last may be only partly real.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    shape: TileShape,
    start: Val<u64>,
    len: Val<u32>,
    /// The offsets in the tile of this warp's and this thread's first item.
    warp_start: Val<u32>,
    own: Val<u32>,
}

impl Tile {
    /// Tile number `index` of an array of `len` items, in which it must hold at least one.
    #[device]
    pub fn new(shape: TileShape, index: impl IntoVal<u64>, len: impl IntoVal<u64>) -> Tile {
        if ![LANES, block::threads()].contains(&shape.threads) || shape.items() == 0 {
            crate::record::fail(format!("{shape:?} does not fit a block of {} threads", block::threads()));
        }
        let start = index.lift() * u64::from(shape.items());
        let len = (len.lift() - start).min(u64::from(shape.items())) as u32;
        let warp_start =
            if shape.threads == LANES { Val::new(0) } else { warp::index() * shape.items_per_warp() };
        Tile { shape, start, len, warp_start, own: warp_start + warp::lane() * shape.width }
    }

    /// The same tile, with its padding counted as real. That saves the guards around an operator
    /// that may safely see any item.
    #[must_use]
    pub fn padded(&self) -> Tile {
        Tile { len: Val::new(self.shape.items()), ..*self }
    }

    /// The same items in the same warps, with another width of pack.
    #[doc(hidden)]
    #[track_caller]
    #[must_use]
    pub fn reshaped(&self, shape: TileShape) -> Tile {
        Tile { shape, own: self.warp_start + warp::lane() * shape.width, ..*self }
    }

    /// Its shape.
    pub fn shape(&self) -> TileShape {
        self.shape
    }

    /// The index in the array of its first item.
    pub fn start(&self) -> Val<u64> {
        self.start
    }

    /// The number of its real items.
    pub fn len(&self) -> Val<u32> {
        self.len
    }

    /// Whether all its items are real.
    #[track_caller]
    pub fn is_full(&self) -> Val<bool> {
        self.len.eq(self.shape.items())
    }

    /// The offset in the tile of this thread's item number `item`.
    #[track_caller]
    pub fn offset(&self, item: u32) -> Val<u32> {
        self.own + self.past_own(item)
    }

    /// The index in the array of this thread's item number `item`.
    #[track_caller]
    pub fn index(&self, item: u32) -> Val<u64> {
        self.start + self.own.cast::<u64>() + u64::from(self.past_own(item))
    }

    /// Whether this thread's item number `item` lies within the array.
    #[track_caller]
    pub fn is_real(&self, item: u32) -> Val<bool> {
        self.reaches(self.own, self.past_own(item))
    }

    pub(super) fn is_row_complete(&self, row: u32) -> Val<bool> {
        self.reaches(self.warp_start, (row + 1) * self.shape.width * LANES - 1)
    }

    pub(super) fn complete_warps(&self) -> Val<u32> {
        self.len / self.shape.items_per_warp()
    }

    fn past_own(&self, item: u32) -> u32 {
        item / self.shape.width * self.shape.width * LANES + item % self.shape.width
    }

    /// Written as a difference against a constant, so that all items share one register.
    #[track_caller]
    fn reaches(&self, from: Val<u32>, further: u32) -> Val<bool> {
        if self.is_full().as_constant() == Some(true) {
            return Val::new(true);
        }
        (self.len - from).cast::<i32>().gt(further as i32)
    }

    /// Reads this thread's items and gives them to `consume`. Padding repeats the last real item.
    /// No barrier.
    ///
    /// A full tile whose packs are `aligned` is read with `pack(first index)`, any other with
    /// `single(index)`. `consume` is traced once for each case, and needs no guards in the first.
    #[device]
    pub fn read<V, R: Lift>(
        &self,
        aligned: impl IntoVal<bool>,
        pack: impl Fn(Val<u64>) -> Vec<V>,
        single: impl Fn(Val<u64>) -> V,
        consume: impl Fn(&Tile, Vec<V>) -> R,
    ) -> R::Lifted {
        if self.is_full() & aligned {
            let packs = (0..self.shape.rows).map(|row| pack(self.index(row * self.shape.width)));
            consume(&self.padded(), packs.flatten().collect())
        } else {
            // Clamped, not skipped: loads without branches can all be in flight at once.
            let clamped = |item| self.start + self.offset(item).min(self.len - 1) as u64;
            consume(self, (0..self.shape.items_per_thread()).map(|item| single(clamped(item))).collect())
        }
    }

    /// This thread's items of the array at `from`, read as in [`read`](Self::read).
    #[device]
    pub fn load<T: Element>(&self, from: Ptr<T>, aligned: impl IntoVal<bool>) -> Vec<Dev<T>> {
        let pack = |first| from.at(first).load_pack(self.shape.width);
        self.read(aligned, pack, |index| from.at(index).load(), |_, items| items)
    }

    /// Writes this thread's real items to the array at `to`, in packs if those are `aligned`.
    /// No barrier.
    #[device]
    pub fn store<T: Element>(&self, to: Ptr<T>, aligned: impl IntoVal<bool>, items: &[Dev<T>]) {
        let (own, width) = (to.at(self.index(0)), self.shape.width);
        if self.is_full() & aligned {
            for (row, pack) in (0..).zip(items.chunks(width as usize)) {
                own.at(self.past_own(row * width)).store_pack(pack);
            }
        } else {
            for (item, &value) in (0..).zip(items) {
                if self.is_real(item) {
                    own.at(self.past_own(item)).store(value);
                }
            }
        }
    }
}
