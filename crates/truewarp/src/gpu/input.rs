//! How a kernel receives and reads a view.

use std::cell::Cell;

use super::Call;
use crate::kernel::{Dev, DevicePtr, Lift, Ptr, Tile, TileShape, Val, block, device, select};
use crate::view::Access;
use crate::{Element, Source};

/// The kernel argument that stands for a source with parameters `P`.
#[derive(Clone, Copy, Element)]
pub(crate) struct Input<P> {
    params: P,
    len: u64,
    aligned: bool,
    fault_word: DevicePtr<u64>,
}

impl Call<'_> {
    /// `source` as an argument for a kernel that reads it in tiles of this shape.
    pub fn input<S: Source>(&self, source: &S, len: usize, tile: TileShape) -> Input<S::Params> {
        let (aligned, fault_word) = (source.is_aligned(tile.width as usize), self.fault_word());
        Input { params: source.params(), len: len as u64, aligned, fault_word }
    }
}

/// A source inside a kernel.
pub(crate) struct Reader<S: Source> {
    source: S,
    input: Dev<Input<S::Params>>,
}

impl<S: Source> Reader<S> {
    pub fn new(source: S, input: Dev<Input<S::Params>>) -> Reader<S> {
        Reader { source, input }
    }

    /// Reads the arrays of `other` instead, unless `condition` holds.
    #[track_caller]
    pub fn unless(mut self, condition: Val<bool>, other: Dev<S::Params>) -> Reader<S> {
        self.input.params = select(condition, self.input.params, other);
        self
    }

    pub fn fault_word(&self) -> Ptr<u64> {
        self.input.fault_word
    }

    pub fn tiles(&self, shape: TileShape) -> Val<u64> {
        (self.input.len + u64::from(shape.items() - 1)) / u64::from(shape.items())
    }

    #[track_caller]
    pub fn tile(&self, shape: TileShape, index: Val<u64>) -> Tile {
        Tile::new(shape, index, self.input.len)
    }

    /// See [`Tile::read`].
    #[device]
    pub fn read<R: Lift>(&self, tile: &Tile, consume: impl Fn(&Tile, Vec<Dev<S::Item>>) -> R) -> R::Lifted {
        // Rows are read in order, and only the first can hold the view's first item. That is known while
        // tracing, so the cell is changed by a plain function, which `#[device]` does not refuse.
        let past_first_row = Cell::new(false);
        let pack = |first| {
            let (pack, is_past_start) = (Some(tile.shape().width), Cell::replace(&past_first_row, true));
            self.source
                .read(self.input.params, Access { first, pack, is_past_start, fault_word: self.fault_word() })
        };
        tile.read(self.input.aligned, pack, |index| self.item(index), consume)
    }

    /// The item at `index`, which lies within the view.
    #[track_caller]
    pub fn item(&self, index: Val<u64>) -> Dev<S::Item> {
        self.source.read(
            self.input.params,
            Access { first: index, pack: None, is_past_start: false, fault_word: self.fault_word() },
        )[0]
    }

    pub fn len(&self) -> Val<u64> {
        self.input.len
    }

    #[device]
    pub fn load(&self, tile: &Tile) -> Vec<Dev<S::Item>> {
        self.read(tile, |_, items| items)
    }

    /// Visits each of this thread's items, with the blocks of the launch taking the tiles in turn.
    #[device]
    pub fn for_each(&self, shape: TileShape, visit: impl Fn(Dev<S::Item>)) {
        let mut next = block::index() as u64;
        while next < self.tiles(shape) {
            self.read(&self.tile(shape, next), |tile, items| {
                for (item, value) in (0..).zip(items) {
                    if tile.is_real(item) {
                        visit(value);
                    }
                }
            });
            next += block::count() as u64;
        }
    }
}
