//! The host's record of each allocation: its kind, and who made and freed it.
//!
//! Freed allocations stay in a quarantine, so that a stale pointer is known for one. The oldest are forgotten as new
//! ones are made, which keeps the checker's memory flat however long a program goes on allocating and freeing.

use std::collections::{BTreeMap, VecDeque};

use truewarp_diagnostics::{HostDefect, MemoryKind, MemoryObject, Place, Role};
use truewarp_vgpu::system::{Located, Start, System};

use super::regions::Regions;
use crate::handles::Handle;
use crate::host::blocks;
use crate::host::stacks::StackId;
use crate::host::watch::Watched;
use crate::protocol::{self, Finding};
use crate::runtime::devices::contexts::Contexts;
use crate::runtime::reports::findings::finding;
use crate::status::{Error, Status};

/// How many freed allocations are kept on the device, and on the host, where each may hold a mapping and a page table.
const QUARANTINE_LIMITS: [usize; 2] = [1 << 14, 1 << 11];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// From this pool, or with null from a graph.
    Ordered(Handle),
    Array,
    Managed,
    /// With these flags.
    Pinned(u32),
    Registered(u32),
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub number: usize,
    pub kind: Kind,
    pub address: u64,
    pub bytes: u64,
    pub context: Handle,
    pub made: StackId,
    pub freed: Option<StackId>,
}

impl From<Kind> for MemoryKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Device => MemoryKind::Device,
            Kind::Ordered(_) => MemoryKind::StreamOrdered,
            Kind::Array => MemoryKind::Array,
            Kind::Managed => MemoryKind::Managed,
            Kind::Pinned(_) => MemoryKind::Pinned,
            Kind::Registered(_) => MemoryKind::Registered,
        }
    }
}

impl Kind {
    /// Whether `cudaFree` takes it.
    pub fn is_on_device(self) -> bool {
        matches!(self, Kind::Device | Kind::Ordered(_) | Kind::Array | Kind::Managed)
    }
}

impl Allocation {
    pub fn describe(&self) -> protocol::Allocation {
        let freed = self.freed.map(StackId::stack);
        protocol::Allocation { number: self.number, bytes: self.bytes, made: self.made.stack(), freed }
    }

    pub fn place(&self, address: u64) -> Place {
        let target = MemoryObject::Allocation { number: self.number, bytes: self.bytes };
        Place::Within(target, address.wrapping_sub(self.address) as i64)
    }
}

/// Memory that both the host and kernels can reach. If it starts written, it holds zeros.
pub fn map_for_both(gpu: &mut System, bytes: u64, start: Start) -> u64 {
    let (address, claim) = blocks::allocate(bytes, start == Start::Written);
    gpu.map_host(&Watched, address..address + bytes, claim, start);
    address
}

pub fn out_of_memory(bytes: u64) -> Error {
    Status::OutOfMemory.because(format_args!("there is no room for {bytes} bytes"))
}

#[derive(Default)]
pub struct Allocations {
    by_number: BTreeMap<usize, Allocation>,
    /// The parts of the program's own pools, which are numbered and quarantined as allocations are.
    pub regions: Regions,
    /// The numbers of freed ones on the device and on the host, oldest first.
    quarantine: [VecDeque<usize>; 2],
}

impl Allocations {
    pub fn get(&self, number: usize) -> Option<Allocation> {
        self.by_number.get(&number).copied()
    }

    pub fn insert(&mut self, allocation: Allocation) {
        self.by_number.insert(allocation.number, allocation);
    }

    /// What ends with a context, or with none all that is allocated. Stream-ordered memory outlives its context.
    pub fn live(&self, context: Option<Handle>) -> Vec<Allocation> {
        let ends_with = |allocation: &Allocation, context| {
            allocation.context == context && !matches!(allocation.kind, Kind::Ordered(_))
        };
        let is_wanted = |allocation: &&Allocation| {
            allocation.freed.is_none() && context.is_none_or(|it| ends_with(allocation, it))
        };
        self.by_number.values().filter(is_wanted).copied().collect()
    }

    /// The allocation or region with this number, for a finding.
    pub fn describe(&self, number: usize) -> Option<protocol::Allocation> {
        self.get(number).map(|it| it.describe()).or_else(|| self.regions.describe(number))
    }

    pub fn set_freed(&mut self, number: usize, freed: Option<StackId>) {
        self.by_number.entry(number).and_modify(|allocation| allocation.freed = freed);
    }

    /// Call this once it has been freed. A graph's stays out of the quarantine, since each launch makes it again.
    pub fn retire(&mut self, allocation: &Allocation) {
        if allocation.kind != Kind::Ordered(Handle::NULL) {
            self.quarantine(allocation.number);
        }
    }

    fn quarantine(&mut self, number: usize) {
        let side = usize::from(self.on_host(number).is_some());
        self.quarantine[side].push_back(number);
    }

    /// Forgets the oldest in the quarantine. Call this before allocating.
    pub fn trim(&mut self, gpu: &mut System) {
        for (side, limit) in QUARANTINE_LIMITS.into_iter().enumerate() {
            while self.quarantine[side].len() > limit {
                self.quarantine[side].pop_front().inspect(|&oldest| self.forget(gpu, oldest));
            }
        }
    }

    fn on_host(&self, number: usize) -> Option<Allocation> {
        self.get(number).filter(|allocation| matches!(allocation.kind, Kind::Managed | Kind::Pinned(_)))
    }

    fn forget(&mut self, gpu: &mut System, number: usize) {
        if let Some(Allocation { address, bytes, .. }) = self.on_host(number) {
            // SAFETY: such memory comes from `blocks::allocate`, and was freed before it came here.
            gpu.unclaim(unsafe { blocks::release(address, bytes) });
        }
        self.by_number.remove(&number);
        self.regions.forget(number);
        gpu.vacate(number);
    }

    /// Frees memory that has no record here, such as a reservation of addresses.
    pub fn release_unrecorded(&mut self, gpu: &mut System, address: u64) {
        self.trim(gpu);
        if let Some(found) = gpu.locate(address) {
            gpu.release(found.number);
            self.quarantine(found.number);
        }
    }

    /// The context that an allocation belongs to. A pool's or a module's counts as its device's primary one.
    pub fn owner_of(&self, contexts: &Contexts, found: Located) -> Handle {
        let allocation = self.get(found.number).filter(|it| !matches!(it.kind, Kind::Ordered(_)));
        allocation.map_or(contexts.primary(found.device), |it| it.context)
    }

    /// Returns the region's number. A null `pool` stands for whichever holds it.
    pub fn add_region(
        &mut self,
        gpu: &mut System,
        pool: Handle,
        address: u64,
        bytes: u64,
        made: StackId,
    ) -> Option<usize> {
        self.trim(gpu);
        self.regions.add(gpu, pool, address, bytes, made)
    }

    pub fn free_region(&mut self, gpu: &mut System, address: u64, by: StackId) {
        self.regions.free(gpu, address, by).inspect(|&number| self.quarantine(number));
    }

    /// Frees all the regions of a pool, and unless it is to `keep` that, the pool too.
    pub fn empty_pool(&mut self, gpu: &mut System, pool: Handle, keep: bool, by: StackId) {
        self.regions.empty_pool(gpu, pool, keep, by).into_iter().for_each(|number| self.quarantine(number));
    }

    /// Reports what is still allocated when a context ends, or with none when the process does.
    pub fn report_leaks(&self, context: Option<Handle>) {
        let live = self.live(context);
        for leaked in live.iter().filter(|it| !matches!(it.kind, Kind::Registered(_))) {
            self.report_leak(leaked.number, leaked.address, leaked.bytes, leaked.made, leaked.kind.into());
        }
        // Freeing an allocation frees the regions in it.
        for (number, region) in self.regions.live_within(|holder| live.iter().any(|it| it.number == holder)) {
            self.report_leak(number, region.address, region.bytes, region.made, MemoryKind::Pooled);
        }
    }

    fn report_leak(&self, number: usize, address: u64, bytes: u64, made: StackId, memory: MemoryKind) {
        protocol::report(Finding {
            annotations: self.regions.annotations(number),
            ..finding(HostDefect::Leak { memory, address, bytes }, Role::Allocation, made.0)
        });
    }

    /// Reports the never-written bytes of an allocation that has reached its end, if the user asked for that.
    pub fn report_unused(&self, gpu: &mut System, allocation: &Allocation) {
        let Some(least) = protocol::settings().and_then(|settings| settings.unused_percent) else { return };
        let unwritten = gpu.unwritten(allocation.number);
        let Some((offset, bytes)) =
            unwritten.filter(|(_, bytes)| 100 * bytes >= u64::from(least) * allocation.bytes)
        else {
            return;
        };
        let defect = HostDefect::Unused {
            place: allocation.place(allocation.address + offset),
            address: allocation.address,
            bytes,
        };
        protocol::report(Finding {
            allocation: Some(allocation.describe()),
            annotations: self.regions.annotations(allocation.number),
            ..finding(defect, Role::Allocation, allocation.made.0)
        });
    }
}
