//! Where a card puts a kernel's shared arrays, which decides how well each is aligned.
//!
//! PTX promises only the declared alignment. Much code relies on more and works, since the first array
//! starts shared memory and most sizes are round. So this follows what ptxas 13.0 was seen to do, from
//! the sizes and symbols that it reports: arrays lie one after another, in an order that depends on `-G`.
//!
//! Most kernels can tell only an offset's last four bits, and get only those. That spares decoding them twice.
//! A profile needs the whole offset, which decides the bank.

use rustc_hash::FxHashMap;
use truewarp_ptx::{Linkage, Variable};

use super::{Emitter, Pair, Result};
use crate::address::layout::{self, RANK_SHIFT};
use crate::alu::Alu;
use crate::kernel::{Features, RESERVED_SHARED_BYTES, SharedArray, SharedSize, Special};
use crate::link::Id;

/// No access to shared memory is wider.
const WIDEST_ACCESS: u64 = 16;
/// Past any card's shared memory, so that a kernel that needs more is never launched.
const MAX_OFFSET: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum SharedKey {
    OfFunction(Id, usize),
    OfModule(Id),
    Dynamic,
    Reserved,
}

struct StaticArray {
    key: SharedKey,
    is_exported: bool,
    align: u32,
    bytes: u64,
}

/// What the addresses of a kernel's shared arrays depend on.
#[derive(Default, PartialEq)]
pub(crate) struct SharedLayout {
    /// Those that are not zero.
    offsets: FxHashMap<SharedKey, u32>,
    has_ranks: bool,
}

/// The shared arrays that a kernel has named so far.
#[derive(Default)]
pub(crate) struct SharedArrays {
    arrays: Vec<SharedArray>,
    indices: FxHashMap<SharedKey, usize>,
    statics: Vec<StaticArray>,
    /// The strictest that any declaration of dynamic shared memory asks for.
    dynamic_align: u32,
    /// The layout that their addresses assume.
    layout: SharedLayout,
}

impl SharedArrays {
    pub fn assuming(layout: SharedLayout) -> Self {
        Self { layout, ..Self::default() }
    }

    /// The address of a variable.
    pub(super) fn variable(&mut self, key: SharedKey, variable: &Variable<'_>) -> Result<u64> {
        let name = variable.name;
        if let (Some(bytes), false) = (variable.bytes, self.indices.contains_key(&key)) {
            let is_exported = variable.linkage != Linkage::Internal;
            self.statics.push(StaticArray { key, is_exported, align: variable.align, bytes });
        }
        match (variable.linkage, variable.bytes) {
            (Linkage::Extern, None) => {
                self.dynamic_align = self.dynamic_align.max(variable.align);
                self.address(SharedKey::Dynamic, name, SharedSize::Dynamic)
            }
            (_, None) => Err(format!("`{name}` has no size")),
            (_, Some(bytes)) => {
                self.address(key, name, SharedSize::Static(bytes.try_into().unwrap_or(u32::MAX)))
            }
        }
    }

    /// The lane vectors of an address in the system's own part.
    pub(super) fn reserved(&mut self, emitter: &mut Emitter, offset: u32) -> Result<Pair> {
        let start = self.address(SharedKey::Reserved, "reserved", SharedSize::Reserved)?;
        Ok(self.in_own_block(emitter, start + u64::from(offset)))
    }

    fn address(&mut self, key: SharedKey, name: &str, size: SharedSize) -> Result<u64> {
        let offset = self.layout.offsets.get(&key).copied().unwrap_or(0);
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.arrays.push(SharedArray { name: name.into(), size, offset });
            self.arrays.len() - 1
        });
        let fits = !self.layout.has_ranks || index < layout::ARRAYS_PER_RANK - 1;
        let start = layout::shared_address(index).filter(|_| fits);
        Ok(start.ok_or("the kernel has too many shared arrays")? + u64::from(offset))
    }

    /// The lane vectors of an address that the kernel names. In a cluster it holds the block's rank.
    pub(super) fn in_own_block(&self, emitter: &mut Emitter, address: u64) -> Pair {
        let address = emitter.constant(address);
        if !self.layout.has_ranks {
            return address;
        }
        let (rank, step) = (emitter.special(Special::Rank), emitter.constant(1 << RANK_SHIFT));
        [emitter.compute(Alu::Mad32, &[rank, step, address])[0], address[1]]
    }

    /// Returns the arrays if the layout that was assumed is right, and otherwise the right layout.
    pub fn finish(
        mut self,
        features: Features,
        is_profiled: bool,
        is_debug: bool,
    ) -> std::result::Result<Vec<SharedArray>, SharedLayout> {
        let layout = self.lay_out(features, is_profiled, is_debug);
        if layout == self.layout { Ok(self.arrays) } else { Err(layout) }
    }

    fn lay_out(&mut self, features: Features, is_profiled: bool, is_debug: bool) -> SharedLayout {
        let arrays = &mut self.statics;
        arrays.sort_by_key(|it| (!it.is_exported, it.key));
        if is_debug {
            arrays.sort_by_key(|it| (std::cmp::Reverse(it.align), it.bytes));
        }
        let dynamic = (SharedKey::Dynamic, self.dynamic_align.max(WIDEST_ACCESS as u32), 0);
        let (mut offsets, mut end) = (FxHashMap::default(), 0u64);
        for (key, align, bytes) in arrays.iter().map(|it| (it.key, it.align, it.bytes)).chain([dynamic]) {
            let start = end.next_multiple_of(align.max(1).into()).min(MAX_OFFSET);
            end = start + bytes.min(MAX_OFFSET);
            let offset = match features.proxies || features.ranks || is_profiled {
                true => start as u32 + RESERVED_SHARED_BYTES,
                false => (start % WIDEST_ACCESS) as u32,
            };
            offsets.extend((offset != 0).then_some((key, offset)));
        }
        SharedLayout { offsets, has_ranks: features.ranks }
    }
}
