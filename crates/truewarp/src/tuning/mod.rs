//! Tile shapes as data. Each kernel names a [`Policy`], whose rows `cargo xtask tune` writes.

mod rows;

use std::fmt;

pub use rows::ROWS;

use crate::gpu::{ItemSize, SourceSize};
use crate::kernel::{PACK_BYTES, TileShape};
use crate::{Element, Source};

/// What a kernel is traced with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tuning {
    pub tile: TileShape,
    /// The blocks that must fit on a multiprocessor, or 0 to leave registers to the compiler.
    pub resident: u32,
    /// See [`Setting::knob`].
    pub knob: u32,
}

impl Tuning {
    pub fn tiles(self, len: usize) -> usize {
        len.div_ceil(self.tile.items() as usize)
    }
}

/// The shape of a block's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Threads in a block.
    pub threads: u32,
    /// The 32-bit registers of items that each thread holds.
    pub registers: u32,
    /// The blocks that must fit on a multiprocessor, or 0 to leave that to the compiler.
    pub resident: u32,
    /// One more number, whose meaning the policy states.
    pub knob: u32,
}

/// Items larger than this many registers are not held to a setting's `resident`, as they would spill.
const MAX_BOUNDED_ITEM: u32 = 4;

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}:{}", self.threads, self.registers, self.resident, self.knob)
    }
}

impl Setting {
    pub(crate) fn tuning(self, workload: Workload) -> Tuning {
        let fitting = (self.registers / workload.item_registers).max(1);
        let width = workload.width.min(1 << fitting.ilog2());
        let resident = if workload.item_registers <= MAX_BOUNDED_ITEM { self.resident } else { 0 };
        Tuning {
            tile: TileShape { threads: self.threads, rows: fitting / width, width },
            resident,
            knob: self.knob,
        }
    }
}

/// What decides the shape of a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    len: usize,
    item_registers: u32,
    width: u32,
}

impl Workload {
    /// Holding `len` items of `T`, each from a separate access.
    pub fn striped<T: Element>(len: usize) -> Workload {
        Workload::striped_of(ItemSize::of::<T>(), len)
    }

    pub fn striped_of(item: ItemSize, len: usize) -> Workload {
        Workload { len, item_registers: item.words.max(item.bytes as u32 / 4).max(1), width: 1 }
    }

    /// Holding `len` items of `T` that `S` gives, in packs as wide as suit both.
    pub fn packed<S: Source, T: Element>(len: usize) -> Workload {
        Workload::packed_of(SourceSize::of::<S>(), ItemSize::of::<T>(), len)
    }

    pub fn packed_of(source: SourceSize, item: ItemSize, len: usize) -> Workload {
        Workload { width: width_for(source.widest.max(item.bytes)), ..Workload::striped_of(item, len) }
    }

    /// Consuming `len` items of `S` as they arrive, so that only what it loads takes registers.
    pub fn streamed<S: Source>(len: usize) -> Workload {
        Workload::streamed_of(SourceSize::of::<S>(), len)
    }

    pub fn streamed_of(source: SourceSize, len: usize) -> Workload {
        let held = Workload::striped_of(source.item, len).item_registers;
        let item_registers = (source.loaded as u32).div_ceil(4).max(held / MAX_BOUNDED_ITEM).max(1);
        Workload { len, item_registers, width: width_for(source.widest) }
    }

    /// Holding `len` pairs `T`, whose halves `S` loads apart. A thread takes two packs of each in a row, which
    /// halves the scans across the warp.
    pub fn paired<S: Source, T: Element>(len: usize) -> Workload {
        Workload { width: 2 * width_for(S::WIDEST.max(size_of::<T>() / 2)), ..Workload::striped::<T>(len) }
    }
}

/// The items in a pack.
pub(crate) fn width_for(item_bytes: usize) -> u32 {
    (PACK_BYTES / item_bytes.next_power_of_two()).max(1) as u32
}

/// A setting, and where it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The name of its policy.
    pub policy: &'static str,
    /// It holds from this many registers of input for each multiprocessor, up to the policy's next row.
    /// Short inputs get small tiles, so that they still spread over the card.
    pub from: usize,
    /// What holds there.
    pub setting: Setting,
}

const fn row(
    policy: &'static str,
    from: usize,
    threads: u32,
    registers: u32,
    resident: u32,
    knob: u32,
) -> Row {
    Row { policy, from, setting: Setting { threads, registers, resident, knob } }
}

/// The rows of one kernel, in rising order.
pub(crate) struct Policy {
    pub name: &'static str,
    pub rows: &'static [Row],
}

impl Policy {
    /// In a constant, a name with no rows is an error at compile time.
    pub const fn named(name: &'static str) -> Policy {
        let mut first = 0;
        while !ROWS[first].policy.eq_ignore_ascii_case(name) {
            first += 1;
        }
        let (rest, mut count) = (ROWS.split_at(first).1, 1);
        while count < rest.len() && rest[count].policy.eq_ignore_ascii_case(name) {
            count += 1;
        }
        Policy { name, rows: rest.split_at(count).0 }
    }

    pub fn setting(&self, workload: Workload, multiprocessors: usize) -> Setting {
        let share = workload.len.saturating_mul(workload.item_registers as usize) / multiprocessors;
        self.rows.iter().rfind(|row| share >= row.from).unwrap_or(&self.rows[0]).setting
    }
}
