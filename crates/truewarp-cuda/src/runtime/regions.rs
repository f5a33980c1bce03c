//! The regions that the program's own allocator hands out of its pools, and the names that it gives to memory.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use truewarp_diagnostics::{Annotation, MemoryKind};

use super::{GPU, findings, memory, quarantine};
use crate::handles::Handle;
use crate::host::stacks::StackId;
use crate::protocol::Allocation;

/// This is apart from the runtime because a kernel's findings need it while that is busy.
static KNOWN: Mutex<Known> =
    Mutex::new(Known { regions: BTreeMap::new(), names: BTreeMap::new(), pools: BTreeMap::new() });

struct Known {
    /// These two go by the numbers that regions and allocations have in findings.
    regions: BTreeMap<usize, Region>,
    names: BTreeMap<usize, String>,
    /// The number of the allocation that holds each pool.
    pools: BTreeMap<Handle, usize>,
}

#[derive(Clone, Copy)]
struct Region {
    /// The number of the allocation that it lies in, and its offset there.
    within: (usize, u64),
    address: u64,
    bytes: u64,
    made: StackId,
    freed: Option<StackId>,
}

/// Memory that the GPU cannot reach makes no pool, and nothing is done with its handle.
pub fn add_pool(address: u64, bytes: u64) -> Handle {
    let pool = Handle::fresh();
    if let Some(found) = GPU.locate(address).filter(|_| GPU.add_pool(pool.0, address, bytes)) {
        KNOWN.lock().pools.insert(pool, found.number);
    }
    pool
}

pub fn empty_pool(pool: Handle, keep: bool, by: StackId) {
    GPU.empty_pool(pool.0, keep).into_iter().for_each(|number| set_freed(number, by));
    if !keep {
        KNOWN.lock().pools.remove(&pool);
    }
}

/// Returns the region's number. A null `pool` stands for whichever holds it.
pub fn add(pool: Handle, address: u64, bytes: u64, made: StackId) -> Option<usize> {
    quarantine::make_room();
    let number = GPU.add_part((pool != Handle::NULL).then_some(pool.0), address, bytes)?;
    let within = GPU.locate(address).map(|found| (found.number, address - found.start))?;
    KNOWN.lock().regions.insert(number, Region { within, address, bytes, made, freed: None });
    Some(number)
}

fn change(number: usize, change: impl FnOnce(&mut Region)) {
    KNOWN.lock().regions.entry(number).and_modify(change);
}

fn set_freed(number: usize, by: StackId) {
    change(number, |it| it.freed = Some(by));
    quarantine::add(number);
}

/// The number is about to go to another region or allocation.
pub(super) fn forget(number: usize) {
    let Known { regions, names, pools } = &mut *KNOWN.lock();
    regions.remove(&number);
    names.remove(&number);
    pools.retain(|_, holder| *holder != number);
}

pub fn resize(address: u64, bytes: u64) {
    GPU.change_part(address, Some(bytes)).inspect(|&number| change(number, |it| it.bytes = bytes));
}

pub fn free(address: u64, by: StackId) {
    GPU.change_part(address, None).inspect(|&number| set_freed(number, by));
}

pub fn address_of(number: usize) -> Option<u64> {
    KNOWN.lock().regions.get(&number).map(|region| region.address)
}

/// Names the latest live region that starts here, or else the allocation.
pub fn name(address: u64, name: String) {
    let allocation = GPU.locate(address).map(|found| found.number);
    let Known { regions, names, .. } = &mut *KNOWN.lock();
    let region = regions.iter().rfind(|(_, it)| it.address == address && it.freed.is_none());
    names.extend(region.map(|(&number, _)| number).or(allocation).map(|number| (number, name)));
}

pub fn describe(number: usize) -> Option<Allocation> {
    let Region { bytes, made, freed, .. } = *KNOWN.lock().regions.get(&number)?;
    Some(Allocation { number, bytes, made: made.stack(), freed: freed.map(StackId::stack) })
}

/// What the program has said of a region or an allocation.
pub fn annotations(number: usize) -> Vec<Annotation> {
    let known = KNOWN.lock();
    let name = known.names.get(&number).map(|name| Annotation::Named { number, name: name.clone() });
    let role = match known.regions.get(&number) {
        Some(&Region { within: (allocation, offset), .. }) => {
            Some(Annotation::Region { number, allocation, offset })
        }
        None => {
            known.pools.values().any(|&holder| holder == number).then_some(Annotation::HoldsPool { number })
        }
    };
    name.into_iter().chain(role).collect()
}

/// Freeing an allocation frees the regions in it.
pub fn report_leaks(context: Option<Handle>) {
    let (regions, live) = (KNOWN.lock().regions.clone(), memory::live_blocks(context));
    for (number, Region { within, address, bytes, made, freed }) in regions {
        if freed.is_none() && live.iter().any(|block| block.number == within.0) {
            findings::leak_of(number, address, bytes, made, MemoryKind::Pooled);
        }
    }
}
