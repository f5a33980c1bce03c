//! What the checked program says about its memory.

use std::ops::Range;

use truewarp_driver::Address;

use super::System;
use super::transfers::pieces;
use crate::address::PAGE_BYTES;
use crate::checks::bounds;
use crate::memory::Memory;
use crate::memory::pools::{Pool, Suballocation};
use crate::shadow::definedness::{Shadow, UninitOrigin};

/// The index of the live allocation that holds all of these bytes, and their offsets in it.
pub(super) fn offsets_of(memory: &Memory, address: Address, bytes: u64) -> Option<(usize, Range<i64>)> {
    let (index, offset) = memory.locate(address);
    let allocation = memory.allocations.get(index)?;
    (!allocation.freed && bounds::fits(offset, bytes, allocation.region.bytes))
        .then(|| (index, offset..offset + bytes as i64))
}

/// The host's own pages have no shadow between launches, and pages not yet touched are unwritten already.
fn forget(memory: &mut Memory, allocation: usize, offsets: Range<i64>) {
    memory.unpack(allocation);
    let region = &mut memory.allocations[allocation].region;
    for (_, index, range) in pieces(offsets.start as usize, (offsets.end - offsets.start) as usize) {
        match region.touched_page(index) {
            Some(page) if range.len() == PAGE_BYTES => page.shadow.forget(),
            Some(page) => range.for_each(|byte| {
                page.shadow.set_byte(byte, Shadow { bits: 0xff, origin: UninitOrigin::MEMORY })
            }),
            None => {}
        }
    }
}

impl System {
    /// Counts bytes of the device's own memory as written.
    pub fn define(&mut self, address: Address, bytes: u64) {
        let memory = &mut self.machine.memory;
        let found = offsets_of(memory, address, bytes);
        if let Some((allocation, offsets)) = found.filter(|it| memory.allocations[it.0].region.host.is_none())
        {
            for (_, index, range) in pieces(offsets.start as usize, bytes as usize) {
                memory.page(allocation, index).shadow.define_range(range);
            }
        }
    }

    /// The offset of the first byte of a live allocation that nothing has written, and how many there are.
    /// The host's memory and pools have none.
    pub fn unwritten(&mut self, number: usize) -> Option<(u64, u64)> {
        let memory = &mut self.machine.memory;
        memory.unpack(number - 1);
        let Memory { allocations, pools, .. } = memory;
        let allocation = &mut allocations[number - 1];
        if allocation.freed || allocation.region.host.is_some() || pools.0.contains_key(&(number - 1)) {
            return None;
        }
        let (mut first, mut count) = (None, 0);
        for (done, index, range) in pieces(0, allocation.region.bytes as usize) {
            let (start, bytes) = match allocation.region.touched_page(index) {
                None => (Some(0), range.len()),
                Some(page) => {
                    let unwritten = || {
                        page.shadow
                            .undefined_bytes(range.clone())
                            .filter(|it| it.1.origin == UninitOrigin::MEMORY)
                    };
                    (unwritten().next().map(|(byte, _)| byte), unwritten().count())
                }
            };
            (first, count) = (first.or(start.map(|start| done + start)), count + bytes);
        }
        Some((first? as u64, count as u64))
    }

    /// Closes these bytes to kernels, but for the parts that are added. Returns whether they are allocated.
    pub fn add_pool(&mut self, id: usize, address: Address, bytes: u64) -> bool {
        let memory = &mut self.machine.memory;
        let Some((allocation, bytes)) = offsets_of(memory, address, bytes) else { return false };
        memory.pools.0.entry(allocation).or_default().push(Pool { id, bytes, parts: Default::default() });
        true
    }

    /// Frees a pool's parts and returns their numbers. Unless it is kept, its bytes become ordinary again.
    pub fn empty_pool(&mut self, id: usize, keep: bool) -> Vec<usize> {
        let mut numbers = Vec::new();
        for pools in self.machine.memory.pools.0.values_mut() {
            let parts =
                pools.iter_mut().filter(|pool| pool.id == id).flat_map(|pool| pool.parts.values_mut());
            for part in parts.filter(|part| !part.freed) {
                part.freed = true;
                numbers.push(part.number);
            }
            pools.retain(|pool| keep || pool.id != id);
        }
        numbers
    }

    /// Adds an unwritten part to this pool, or with none to the innermost that holds it. Returns its number.
    pub fn add_part(&mut self, pool: Option<usize>, address: Address, bytes: u64) -> Option<usize> {
        let memory = &mut self.machine.memory;
        // An empty part would take the place of the live one that starts at its address.
        let (allocation, bytes) = offsets_of(memory, address, bytes).filter(|_| bytes > 0)?;
        let holds = |it: &Pool| {
            pool.is_none_or(|id| id == it.id) && it.bytes.start <= bytes.start && bytes.end <= it.bytes.end
        };
        let position = memory.pools.0.get(&allocation)?.iter().rposition(holds)?;
        let number = memory.allocate_for_system(0)?.0 + 1;
        memory.pools.0.get_mut(&allocation)?[position].insert(Suballocation {
            number,
            bytes: bytes.clone(),
            freed: false,
        });
        forget(memory, allocation, bytes);
        Some(number)
    }

    /// Gives the live part that starts here a new size, or with none frees it. Returns its number.
    pub fn change_part(&mut self, address: Address, bytes: Option<u64>) -> Option<usize> {
        let memory = &mut self.machine.memory;
        let (allocation, wanted) = offsets_of(memory, address, bytes.unwrap_or(0))?;
        let pools = memory.pools.0.get_mut(&allocation)?;
        let position =
            pools.iter().rposition(|it| it.parts.get(&wanted.start).is_some_and(|it| !it.freed))?;
        let part = pools[position].parts.get_mut(&wanted.start)?;
        let (number, old) = (part.number, part.bytes.clone());
        if bytes.is_some() {
            pools[position].insert(Suballocation { number, bytes: wanted.clone(), freed: false });
            forget(memory, allocation, old.end.min(wanted.end)..wanted.end);
        } else {
            part.freed = true;
            // The pools that were made inside it go with it.
            pools.extract_if(position + 1.., |inner| old.contains(&inner.bytes.start)).for_each(drop);
        }
        Some(number)
    }
}
