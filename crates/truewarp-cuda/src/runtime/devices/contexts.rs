//! Contexts. Each is on one device, and owns what is created in it. All share one address space and one fate.

use std::collections::BTreeSet;

use truewarp_vgpu::system::{DeviceId, DeviceSet, System};

use super::limits::Limits;
use crate::handles::{Handle, Object, Table};
use crate::protocol;
use crate::status::{Result, Status};

/// A `cudaFuncCache`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CachePreference {
    #[default]
    None,
    Shared,
    L1,
    Equal,
}

impl CachePreference {
    pub fn from_code(code: u32) -> Result<Self> {
        let found = [Self::None, Self::Shared, Self::L1, Self::Equal].get(code as usize).copied();
        found.ok_or_else(|| Status::InvalidValue.because("there is no such cache configuration"))
    }

    /// The percentage of the most shared memory that it asks for.
    pub fn carveout(self) -> Option<u32> {
        [None, Some(100), Some(0), Some(50)][self as usize]
    }
}

#[derive(Default)]
pub struct Context {
    pub device: DeviceId,
    /// A primary context keeps its handle while it is reset or released, but cannot be used.
    pub is_active: bool,
    pub flags: u32,
    pub cache: CachePreference,
    pub limits: Limits,
    /// Its legacy default stream, or null if it has none yet.
    pub legacy: Handle,
    /// The contexts whose memory its kernels may use.
    pub peers: BTreeSet<Handle>,
}

impl Object for Context {
    const NOUN: &str = "context";
    const INVALID: Status = Status::InvalidContext;
}

struct Primary {
    context: Handle,
    /// The runtime is one, once it has used the context.
    holders: u32,
    is_held_by_runtime: bool,
}

pub struct Contexts {
    table: Table<Context>,
    /// By device.
    primaries: Vec<Primary>,
}

impl Default for Contexts {
    fn default() -> Self {
        let mut table = Table::default();
        let contexts = super::all().map(|device| table.add(Context { device, ..Context::default() }));
        let primaries =
            contexts.map(|context| Primary { context, holders: 0, is_held_by_runtime: false }).collect();
        Self { table, primaries }
    }
}

impl Contexts {
    pub fn primary(&self, device: DeviceId) -> Handle {
        self.primaries[device.index()].context
    }

    pub fn is_primary(&self, context: Handle) -> bool {
        self.primaries.iter().any(|it| it.context == context)
    }

    pub fn create(&mut self, device: DeviceId, flags: u32) -> Handle {
        self.table.add(Context { device, flags, ..Context::default() })
    }

    pub fn get(&mut self, context: Handle) -> Result<&mut Context> {
        self.table.get(context)
    }

    pub fn find(&self, context: Handle) -> Option<&Context> {
        self.table.0.get(&context)
    }

    pub fn remove(&mut self, context: Handle) -> Result {
        self.table.remove(context).map(drop)
    }

    pub fn device_of(&self, context: Handle) -> Result<DeviceId> {
        Ok(self.table.lookup(context)?.device)
    }

    /// The runtime retains a primary context once, however often it uses it.
    pub fn retain_for_runtime(&mut self, device: DeviceId) -> Handle {
        let primary = &mut self.primaries[device.index()];
        primary.holders += u32::from(!std::mem::replace(&mut primary.is_held_by_runtime, true));
        primary.context
    }

    pub fn retain_primary(&mut self, device: DeviceId) -> Handle {
        let primary = &mut self.primaries[device.index()];
        primary.holders += 1;
        primary.context
    }

    /// Returns whether that was its last holder.
    pub fn release_primary(&mut self, device: DeviceId) -> Result<bool> {
        let primary = &mut self.primaries[device.index()];
        let holders = primary.holders.checked_sub(1);
        primary.holders = holders.ok_or_else(|| Status::InvalidContext.because("it is not retained"))?;
        primary.is_held_by_runtime &= primary.holders > 0;
        Ok(primary.holders == 0)
    }

    /// The contexts whose kernels can reach this one's memory, itself included.
    pub fn users_of(&self, owner: Handle) -> Vec<Handle> {
        let users = self.table.0.iter().filter(|&(&handle, it)| handle == owner || it.peers.contains(&owner));
        users.map(|(&handle, _)| handle).collect()
    }

    /// Makes a context inactive, with default settings and no peers.
    pub fn reset(&mut self, gpu: &mut System, context: Handle) {
        if let Ok(found) = self.table.get(context) {
            found.limits.restore(gpu, found.device);
            *found = Context { device: found.device, ..Context::default() };
        }
        self.table.0.values_mut().for_each(|other| _ = other.peers.remove(&context));
        self.publish_peers(gpu);
    }

    /// Tells the virtual GPU, which knows devices and not contexts.
    pub fn publish_peers(&self, gpu: &mut System) {
        let contexts = &self.table.0;
        for owner in super::all().filter(|_| protocol::card_count() > 1) {
            let users =
                contexts.values().filter(|it| it.peers.iter().any(|peer| contexts[peer].device == owner));
            gpu.set_peers(owner, users.map(|it| it.device).collect::<DeviceSet>());
        }
    }
}
