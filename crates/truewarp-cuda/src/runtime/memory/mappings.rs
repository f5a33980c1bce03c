//! Virtual memory management.
//!
//! A reservation is one allocation, open as far as its last accessible mapping, with holes before that. Physical memory is
//! another that nothing can reach, and its pages move into a reservation for as long as it is mapped.

use std::collections::BTreeMap;

use truewarp_vgpu::system::{DeviceId, DeviceSet, Hole, System};

use super::allocations::{Allocations, out_of_memory};
use crate::handles::{Handle, Object, Table};
use crate::status::{Result, Status, require};

pub const GRANULARITY: u64 = 2 << 20;

/// `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub allocation_type: i32,
    handle_types: i32,
    pub location: [i32; 2],
    for_windows: usize,
    flags: [u8; 8],
}

const _: () = assert!(size_of::<Properties>() == 32);

struct Physical {
    address: u64,
    bytes: u64,
    properties: Properties,
    device: DeviceId,
    /// The program's references, and its mapping.
    holders: u32,
}

impl Object for Physical {
    const NOUN: &str = "allocation handle";
    const INVALID: Status = Status::InvalidValue;
}

#[derive(Clone, Copy)]
pub struct Mapping {
    bytes: u64,
    pub physical: Handle,
    /// The devices that may read it, and those of them that may also write.
    pub readers: DeviceSet,
    pub writers: DeviceSet,
    device: DeviceId,
}

/// Both maps are by address.
#[derive(Default)]
pub struct Mappings {
    physical: Table<Physical>,
    reservations: BTreeMap<u64, u64>,
    mapped: BTreeMap<u64, Mapping>,
}

fn require_granules(bytes: u64) -> Result {
    require(bytes > 0 && bytes.is_multiple_of(GRANULARITY), "the size is not a multiple of the granularity")
}

impl Mappings {
    /// The start and end of the reservation that holds a range.
    fn reservation(&self, address: u64, bytes: u64) -> Result<(u64, u64)> {
        let found =
            self.reservations.range(..=address).next_back().map(|(&start, &size)| (start, start + size));
        let found = found.filter(|&(_, end)| address.saturating_add(bytes) <= end);
        found.ok_or_else(|| Status::InvalidValue.because("the range is not within one reservation"))
    }

    pub fn at(&self, address: u64) -> Result<Mapping> {
        let found =
            self.mapped.range(..=address).next_back().filter(|(start, it)| address - *start < it.bytes);
        found.map(|(_, &it)| it).ok_or_else(|| Status::InvalidValue.because("the address is not mapped"))
    }

    fn is_unmapped(&self, address: u64, bytes: u64) -> bool {
        self.at(address).is_err() && self.mapped.range(address..address + bytes).next().is_none()
    }

    /// The starts of the mappings that make up a range.
    fn whole(&self, address: u64, bytes: u64) -> Result<Vec<u64>> {
        self.reservation(address, bytes)?;
        let inside = self.mapped.range(address..address + bytes);
        let end =
            inside.clone().try_fold(address, |end, (&start, it)| (start == end).then_some(end + it.bytes));
        require(bytes > 0 && end == Some(address + bytes), "the range is not made of whole mappings")?;
        Ok(inside.map(|(&start, _)| start).collect())
    }

    pub fn properties(&self, physical: Handle) -> Result<Properties> {
        Ok(self.physical.lookup(physical)?.properties)
    }

    pub fn is_mapped(&self, physical: Handle) -> bool {
        self.mapped.values().any(|it| it.physical == physical)
    }

    fn reopen(&self, gpu: &mut System, address: u64) -> Result {
        let (start, end) = self.reservation(address, 1)?;
        let (mut open, mut holes, mut owner, mut users) = (0, Vec::new(), None, DeviceSet::default());
        for (at, mapping) in self.mapped.range(start..end).filter(|(_, it)| !it.readers.is_empty()) {
            (owner, users) = (Some(mapping.device), users.union(mapping.readers));
            let bytes = at - start..at - start + mapping.bytes;
            holes.extend(
                (open < bytes.start).then_some(Hole { bytes: open..bytes.start, is_readable: false }),
            );
            open = bytes.end;
            holes.extend(mapping.writers.is_empty().then_some(Hole { bytes, is_readable: true }));
        }
        gpu.open(start, open, holes);
        owner.inspect(|&owner| gpu.grant(start, owner, users));
        Ok(())
    }

    /// `flags` are `CUmemAccess_flags`.
    pub fn set_access(
        &mut self,
        gpu: &mut System,
        address: u64,
        bytes: u64,
        user: DeviceId,
        flags: u32,
    ) -> Result {
        for start in self.whole(address, bytes)? {
            self.mapped.entry(start).and_modify(|it| {
                (it.readers, it.writers) =
                    (it.readers.with(user, flags != 0), it.writers.with(user, flags > 1));
            });
        }
        self.reopen(gpu, address)
    }

    pub fn create_physical(
        &mut self,
        gpu: &mut System,
        device: DeviceId,
        bytes: u64,
        properties: Properties,
    ) -> Result<Handle> {
        require_granules(bytes)?;
        let address = gpu.allocate(device, bytes).ok_or_else(|| out_of_memory(bytes))?;
        Ok(self.physical.add(Physical { address, bytes, properties, device, holders: 1 }))
    }

    pub fn retain_physical(&mut self, physical: Handle) -> Result {
        self.physical.get(physical).map(|it| it.holders += 1)
    }

    /// The program's own reference is all that it may give up.
    pub fn release_physical(
        &mut self,
        gpu: &mut System,
        allocations: &mut Allocations,
        physical: Handle,
    ) -> Result {
        let is_mapped = self.is_mapped(physical);
        let found = self.physical.get(physical)?;
        require(found.holders > is_mapped.into(), "the allocation handle was already released")?;
        found.holders -= 1;
        if found.holders == 0 {
            let address = self.physical.remove(physical)?.address;
            allocations.release_unrecorded(gpu, address);
        }
        Ok(())
    }

    pub fn reserve_addresses(&mut self, gpu: &mut System, bytes: u64) -> Result<u64> {
        require_granules(bytes)?;
        let address = gpu.reserve(bytes).ok_or_else(|| out_of_memory(bytes))?;
        self.reservations.insert(address, bytes);
        Ok(address)
    }

    pub fn free_addresses(
        &mut self,
        gpu: &mut System,
        allocations: &mut Allocations,
        address: u64,
        bytes: u64,
    ) -> Result {
        require(self.reservations.get(&address) == Some(&bytes), "the range is not a reservation")?;
        require(
            self.mapped.range(address..address + bytes).next().is_none(),
            "part of the range is still mapped",
        )?;
        self.reservations.remove(&address);
        allocations.release_unrecorded(gpu, address);
        Ok(())
    }

    /// Fails if a card would refuse to map this range.
    pub fn check_map(&self, address: u64, bytes: u64, physical: Handle) -> Result {
        require_granules(bytes).and(self.reservation(address, bytes))?;
        require(address.is_multiple_of(GRANULARITY), "the address is not a multiple of the granularity")?;
        require(self.is_unmapped(address, bytes), "part of the range is mapped already")?;
        if bytes > self.physical.lookup(physical)?.bytes {
            return Err(Status::NotSupported.because("the allocation is smaller than the range"));
        }
        Ok(())
    }

    /// The range must have passed [`Self::check_map`], and the memory must not be mapped yet.
    pub fn map(&mut self, gpu: &mut System, address: u64, bytes: u64, physical: Handle) -> Result {
        let &Physical { address: source, device, .. } = self.physical.lookup(physical)?;
        let none = DeviceSet::default();
        self.mapped.insert(address, Mapping { bytes, physical, readers: none, writers: none, device });
        gpu.exchange([source, address], bytes);
        self.retain_physical(physical)
    }

    /// No work may be left to run.
    pub fn unmap(
        &mut self,
        gpu: &mut System,
        allocations: &mut Allocations,
        address: u64,
        bytes: u64,
    ) -> Result {
        self.reservation(address, bytes).and(require_granules(bytes))?;
        if self.is_unmapped(address, bytes) {
            return Ok(());
        }
        for start in self.whole(address, bytes)? {
            let Mapping { bytes, physical, .. } = self.mapped.remove(&start).expect("it was just listed");
            let home = self.physical.get(physical)?.address;
            gpu.exchange([home, start], bytes);
            self.release_physical(gpu, allocations, physical)?;
        }
        self.reopen(gpu, address)
    }
}
