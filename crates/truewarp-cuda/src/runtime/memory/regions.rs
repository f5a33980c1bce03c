//! The regions that the program's own allocator hands out of its pools, and the names that it gives to memory.

use std::collections::BTreeMap;

use truewarp_diagnostics::Annotation;
use truewarp_vgpu::system::System;

use crate::handles::Handle;
use crate::host::stacks::StackId;
use crate::protocol;

#[derive(Default)]
pub struct Regions {
    /// These two go by the numbers that regions and allocations have in findings.
    regions: BTreeMap<usize, Region>,
    names: BTreeMap<usize, String>,
    /// The number of the allocation that holds each pool.
    pools: BTreeMap<Handle, usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    /// The number of the allocation that it lies in, and its offset there.
    within: (usize, u64),
    pub address: u64,
    pub bytes: u64,
    pub made: StackId,
    freed: Option<StackId>,
}

impl Regions {
    fn change(&mut self, number: usize, change: impl FnOnce(&mut Region)) {
        self.regions.entry(number).and_modify(change);
    }

    /// The number is about to go to another region or allocation.
    pub(super) fn forget(&mut self, number: usize) {
        self.regions.remove(&number);
        self.names.remove(&number);
        self.pools.retain(|_, holder| *holder != number);
    }

    pub(super) fn describe(&self, number: usize) -> Option<protocol::Allocation> {
        let Region { bytes, made, freed, .. } = *self.regions.get(&number)?;
        Some(protocol::Allocation { number, bytes, made: made.stack(), freed: freed.map(StackId::stack) })
    }

    /// What the program has said of a region or an allocation.
    pub fn annotations(&self, number: usize) -> Vec<Annotation> {
        let name = self.names.get(&number).map(|name| Annotation::Named { number, name: name.clone() });
        let role = match self.regions.get(&number) {
            Some(&Region { within: (allocation, offset), .. }) => {
                Some(Annotation::Region { number, allocation, offset })
            }
            None => self
                .pools
                .values()
                .any(|&holder| holder == number)
                .then_some(Annotation::HoldsPool { number }),
        };
        name.into_iter().chain(role).collect()
    }

    /// Memory that the GPU cannot reach makes no pool, and nothing is done with its handle.
    pub fn add_pool(&mut self, gpu: &mut System, address: u64, bytes: u64) -> Handle {
        let pool = Handle::fresh();
        if let Some(found) = gpu.locate(address).filter(|_| gpu.add_pool(pool.0, address, bytes)) {
            self.pools.insert(pool, found.number);
        }
        pool
    }

    /// Returns the numbers of the regions that it had.
    pub(super) fn empty_pool(
        &mut self,
        gpu: &mut System,
        pool: Handle,
        keep: bool,
        by: StackId,
    ) -> Vec<usize> {
        let numbers = gpu.empty_pool(pool.0, keep);
        numbers.iter().for_each(|&number| self.change(number, |it| it.freed = Some(by)));
        if !keep {
            self.pools.remove(&pool);
        }
        numbers
    }

    /// Returns the region's number.
    pub(super) fn add(
        &mut self,
        gpu: &mut System,
        pool: Handle,
        address: u64,
        bytes: u64,
        made: StackId,
    ) -> Option<usize> {
        let number = gpu.add_part((pool != Handle::NULL).then_some(pool.0), address, bytes)?;
        let within = gpu.locate(address).map(|found| (found.number, address - found.start))?;
        self.regions.insert(number, Region { within, address, bytes, made, freed: None });
        Some(number)
    }

    pub fn resize(&mut self, gpu: &mut System, address: u64, bytes: u64) {
        gpu.change_part(address, Some(bytes)).inspect(|&number| self.change(number, |it| it.bytes = bytes));
    }

    /// Returns the region's number.
    pub(super) fn free(&mut self, gpu: &mut System, address: u64, by: StackId) -> Option<usize> {
        gpu.change_part(address, None).inspect(|&number| self.change(number, |it| it.freed = Some(by)))
    }

    pub fn address_of(&self, number: usize) -> Option<u64> {
        self.regions.get(&number).map(|region| region.address)
    }

    /// Names the latest live region that starts here, or else the allocation.
    pub fn set_name(&mut self, gpu: &System, address: u64, name: String) {
        let allocation = gpu.locate(address).map(|found| found.number);
        let region = self.regions.iter().rfind(|(_, it)| it.address == address && it.freed.is_none());
        self.names.extend(region.map(|(&number, _)| number).or(allocation).map(|number| (number, name)));
    }

    /// The live regions, with their numbers, in the allocations whose numbers are wanted.
    pub(super) fn live_within(
        &self,
        is_wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (usize, &Region)> {
        let live = self.regions.iter().filter(move |(_, it)| it.freed.is_none() && is_wanted(it.within.0));
        live.map(|(&number, region)| (number, region))
    }
}
