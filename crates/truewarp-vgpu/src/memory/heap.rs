//! What `malloc` hands out in kernels. Blocks lie side by side in one sparse allocation, and no
//! byte of it is used twice, so that a stale pointer is always caught.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::layout::{self, MAX_HEAP_BLOCK_BYTES};
use super::{Memory, PAGE_BYTES, Role};
use crate::report::{Site, Target};

const ALIGNMENT: u64 = 16;
const PAGE: u64 = PAGE_BYTES as u64;

pub(crate) struct HeapBlock {
    /// Its offset in the heap's allocation.
    pub start: u64,
    pub bytes: u32,
    pub freed: bool,
    made: Arc<Site>,
}

impl HeapBlock {
    pub fn target(&self) -> Target {
        Target::Heap { bytes: self.bytes.into(), made: self.made.clone() }
    }

    fn room(&self) -> u64 {
        u64::from(self.bytes).max(1).next_multiple_of(ALIGNMENT)
    }

    fn pages(&self) -> std::ops::Range<u64> {
        self.start / PAGE..(self.start + self.room()).div_ceil(PAGE)
    }
}

#[derive(Default)]
pub(crate) struct Heap {
    pub blocks: Vec<HeapBlock>,
    /// The index of its allocation, once it has a block.
    pub allocation: usize,
    used_bytes: u64,
    /// How many live blocks each page holds.
    tenants: FxHashMap<u64, u32>,
    vacated: Vec<u64>,
}

impl Memory {
    /// Returns the address, or `None` when the heap would pass `limit`.
    pub fn allocate_on_heap(&mut self, bytes: u64, limit: u64, made: Arc<Site>) -> Option<u64> {
        let first_page = layout::heap_address(self.heap.blocks.len())?;
        if bytes > MAX_HEAP_BLOCK_BYTES || self.heap.used_bytes + bytes.max(1) > limit {
            return None;
        }
        if self.heap.blocks.is_empty() {
            self.heap.allocation = self.allocate_for_system(0)?.0;
        }
        let (region, heap) = (&mut self.allocations[self.heap.allocation].region, &mut self.heap);
        let block = HeapBlock { start: region.bytes, bytes: bytes as u32, freed: false, made };
        region.bytes += block.room();
        region.pages.resize_with(block.pages().end as usize, || None);
        block.pages().for_each(|page| *heap.tenants.entry(page).or_default() += 1);
        heap.used_bytes += block.room();
        let address = first_page + block.start % PAGE;
        heap.blocks.push(block);
        Some(address)
    }

    /// The block that an address is in or near, and the offset from its start.
    pub fn heap_block(&self, address: u64) -> Option<(&HeapBlock, i64)> {
        let (index, offset) = layout::split_heap(address);
        self.heap.blocks.get(index).map(|block| (block, offset - (block.start % PAGE) as i64))
    }

    /// Returns whether the address started a live block.
    pub fn free_on_heap(&mut self, address: u64) -> bool {
        if !self.heap_block(address).is_some_and(|(block, offset)| offset == 0 && !block.freed) {
            return false;
        }
        let heap = &mut self.heap;
        let block = &mut heap.blocks[layout::split_heap(address).0];
        block.freed = true;
        heap.used_bytes -= block.room();
        for page in block.pages() {
            if *heap.tenants.entry(page).and_modify(|count| *count -= 1).or_default() == 0 {
                heap.tenants.remove(&page);
                heap.vacated.push(page);
            }
        }
        true
    }

    /// Gives back the pages that hold no live block. A running launch may still refer to them.
    pub fn trim_heap(&mut self) {
        for index in self.heap.vacated.drain(..).filter(|page| !self.heap.tenants.contains_key(page)) {
            if let Some(page) = self.allocations[self.heap.allocation].region.pages[index as usize].take() {
                self.spares.keep_page(page);
            }
        }
    }

    /// The index and address of an allocation that counts against no limit.
    pub fn allocate_for_system(&mut self, bytes: u64) -> Option<(usize, u64)> {
        self.spend(super::Region::table_bytes(bytes)).ok()?;
        let (index, address) = (self.allocations.len(), self.allocate(0, u64::MAX)?);
        self.allocations[index].region = super::Region::new(bytes);
        self.allocations[index].role = Role::System;
        Some((index, address))
    }
}
