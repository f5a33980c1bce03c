//! The pools that stream-ordered memory comes from.

use truewarp_vgpu::system::{DeviceId, DeviceSet, System};

use super::allocations::{Allocation, Allocations, Kind};
use crate::handles::{Handle, Object, Table};
use crate::runtime::devices;
use crate::status::{Result, Status};

pub struct Pool {
    /// By the number of each attribute.
    pub attributes: [u64; 9],
    /// Zero for no limit.
    max_bytes: u64,
    pub device: DeviceId,
    /// The devices that can reach its memory.
    pub users: DeviceSet,
}

pub struct DevicePools {
    pub default: Handle,
    pub current: Handle,
    /// Counts what graphs allocate.
    pub of_graphs: Pool,
}

pub struct Pools {
    pub table: Table<Pool>,
    pub by_device: Vec<DevicePools>,
}

impl Pool {
    pub const RELEASE_THRESHOLD: usize = 4;
    pub const RESERVED: usize = 5;
    pub const RESERVED_HIGH: usize = 6;
    pub const USED: usize = 7;
    pub const USED_HIGH: usize = 8;

    pub fn new(device: DeviceId, max_bytes: u64) -> Self {
        Self {
            attributes: [0, 1, 1, 1, 0, 0, 0, 0, 0],
            max_bytes,
            device,
            users: [device].into_iter().collect(),
        }
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.max_bytes == 0 || self.attributes[Self::USED].saturating_add(bytes) <= self.max_bytes
    }

    /// Addresses are never reused, so a pool reserves just what is in use.
    fn count(&mut self, change: i64) {
        let used = self.attributes[Self::USED].wrapping_add_signed(change);
        for (now, high) in [(Self::USED, Self::USED_HIGH), (Self::RESERVED, Self::RESERVED_HIGH)] {
            (self.attributes[now], self.attributes[high]) = (used, self.attributes[high].max(used));
        }
    }
}

impl Object for Pool {
    const NOUN: &str = "memory pool";
    const INVALID: Status = Status::InvalidValue;
}

impl Default for Pools {
    fn default() -> Self {
        let mut table = Table::default();
        let by_device = devices::all().map(|device| {
            let default = table.add(Pool::new(device, 0));
            DevicePools { default, current: default, of_graphs: Pool::new(device, 0) }
        });
        Self { by_device: by_device.collect(), table }
    }
}

impl Pools {
    /// It applies to what the pool has already handed out too.
    pub fn set_access(
        &mut self,
        gpu: &mut System,
        allocations: &Allocations,
        pool: Handle,
        user: DeviceId,
        is_allowed: bool,
    ) -> Result {
        let found = self.table.get(pool)?;
        if user == found.device && !is_allowed {
            return Err(Status::InvalidDevice.because("a pool's own device always has access"));
        }
        found.users = found.users.with(user, is_allowed);
        let Pool { device, users, .. } = *found;
        for allocation in
            allocations.live(None).into_iter().filter(|allocation| allocation.kind == Kind::Ordered(pool))
        {
            gpu.grant(allocation.address, device, users);
        }
        Ok(())
    }

    /// Counts an allocation's bytes as taken from its pool, or with a `sign` of -1 as given back.
    pub fn count(&mut self, gpu: &System, allocation: Allocation, sign: i64) {
        let change = sign * allocation.bytes as i64;
        match allocation.kind {
            Kind::Ordered(Handle::NULL) => {
                let device = gpu.locate(allocation.address).map_or(0, |it| it.device.index());
                self.by_device[device].of_graphs.count(change)
            }
            Kind::Ordered(pool) => _ = self.table.0.entry(pool).and_modify(|pool| pool.count(change)),
            _ => {}
        }
    }
}
