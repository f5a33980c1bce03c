//! The devices that the program can see, and peer access between them.

use std::cell::OnceCell;

use truewarp_vgpu::system::{DeviceId, DeviceSet};

use super::call::Call;
use super::transfers::{Fill, Memcpy};
use super::work::Work;
use crate::handles::Handle;
use crate::host::pages;
use crate::protocol;
use crate::status::{Result, Status};

/// Which of the machine's cards each ordinal stands for.
#[derive(Default)]
pub struct Visible(OnceCell<Vec<u8>>);

impl Visible {
    /// The variable is read once, at the first call that needs a device, so the program may still set it.
    pub fn cards(&self) -> &[u8] {
        self.0.get_or_init(|| protocol::visible_cards(protocol::card_count()))
    }
}

/// Every ordinal that there could be.
pub fn all() -> impl Iterator<Item = DeviceId> {
    (0..protocol::card_count()).map(DeviceId)
}

impl Call {
    pub fn device(&self, ordinal: i32) -> Result<DeviceId> {
        self.initialised()?;
        let count = self.visible.cards().len();
        match u8::try_from(ordinal).map(DeviceId) {
            Ok(device) if device.index() < count => Ok(device),
            _ => Err(Status::InvalidDevice
                .because(format_args!("there is no device {ordinal}; `--gpus` gives the program {count}"))),
        }
    }

    /// The number on the machine that gives a device its identity.
    pub fn card(&self, ordinal: i32) -> Result<u8> {
        Ok(self.visible.cards()[self.device(ordinal)?.index()])
    }

    /// Lets the current context's kernels reach another's memory, or stops them.
    pub fn set_peer_access(&mut self, peer: Handle, is_enabled: bool) -> Result {
        let (own, owner) = (self.context()?, self.device_of(peer)?);
        let context = self.contexts.table.get(own)?;
        match (is_enabled, context.peers.contains(&peer)) {
            (true, _) if context.device == owner => {
                return Err(Status::PeerAccessUnsupported.because("a device is not its own peer"));
            }
            (true, true) => return Err(Status::PeerAccessEnabled.because("it was enabled before")),
            (false, false) => return Err(Status::PeerAccessNotEnabled.because("it was never enabled")),
            (true, false) => _ = context.peers.insert(peer),
            (false, true) => {
                // Work that is already queued keeps its access.
                self.wait_for_context(own)?;
                self.contexts.table.get(own)?.peers.remove(&peer);
            }
        }
        self.publish_peers();
        Ok(())
    }

    /// Tells the virtual GPU, which knows devices and not contexts.
    pub(super) fn publish_peers(&mut self) {
        let super::Runtime { contexts, gpu, .. } = &mut **self;
        let contexts = &contexts.table.0;
        for owner in all().filter(|_| protocol::card_count() > 1) {
            let users =
                contexts.values().filter(|it| it.peers.iter().any(|peer| contexts[peer].device == owner));
            gpu.set_peers(owner, users.map(|it| it.device).collect::<DeviceSet>());
        }
    }

    /// The contexts of other devices that own these addresses.
    fn foreign_owners(&mut self, addresses: &[u64]) -> Result<Vec<Handle>> {
        if self.visible.cards().len() == 1 {
            return Ok(Vec::new());
        }
        let own = self.context().and_then(|context| self.device_of(context))?;
        let owner = |&address: &u64| {
            let found = self
                .gpu
                .locate(address)
                .filter(|it| pages::is_device_address(address) && it.device != own)?;
            Some(self.owner_of(found))
                .filter(|it| self.contexts.table.0.get(it).is_some_and(|it| it.is_active))
        };
        Ok(addresses.iter().filter_map(owner).collect())
    }

    /// Queues work on the null stream, between the earlier and the later work of these streams.
    fn serialised(&mut self, streams: Vec<Handle>, queue: impl FnOnce(&mut Call) -> Result) -> Result {
        if streams.is_empty() {
            return queue(self);
        }
        let own = self.channel(Handle::NULL)?;
        streams.iter().try_for_each(|&stream| self.channel(stream).map(|other| self.order(other, own)))?;
        queue(self)?;
        streams.iter().try_for_each(|&stream| self.channel(stream).map(|other| self.order(own, other)))
    }

    /// Makes any copy. One with no stream that touches another device's memory is ordered as on that device's
    /// legacy stream too. CUDA promises that one between two devices is ordered with all their work.
    pub fn route_copy(&mut self, copy: Memcpy, stream: Option<Handle>) -> Result {
        if copy.extent.contains(&0) {
            return self.resolve(stream.unwrap_or_default()).map(drop);
        }
        if self.stream(stream.unwrap_or_default())?.capturing.is_some() {
            self.refuse_overrun(Work::copy(copy))?;
        }
        let sides = [copy.from.address, copy.to.address];
        let mut contexts = if stream.is_none() { self.foreign_owners(&sides)? } else { Vec::new() };
        let device = |address| {
            self.gpu.locate(address).filter(|_| pages::is_device_address(address)).map(|it| it.device)
        };
        let streams = if contexts.is_empty()
            || sides.map(device).into_iter().flatten().is_sorted_by(|a, b| a == b)
        {
            contexts.into_iter().map(|context| self.legacy_stream(context)).collect::<Result<_>>()?
        } else {
            contexts.push(self.context()?);
            let streams = self.streams.table.0.iter();
            let involved = streams.filter(|(_, it)| contexts.contains(&it.context) && it.capturing.is_none());
            involved.map(|(&handle, _)| handle).collect()
        };
        self.serialised(streams, |call| call.copy(copy, stream))
    }

    /// Makes any fill, which is ordered as such a copy is.
    pub fn route_fill(&mut self, fill: Fill, stream: Option<Handle>) -> Result {
        if fill.extent.contains(&0) {
            return self.resolve(stream.unwrap_or_default()).map(drop);
        }
        let contexts = if stream.is_none() { self.foreign_owners(&[fill.to.address])? } else { Vec::new() };
        let streams =
            contexts.into_iter().map(|context| self.legacy_stream(context)).collect::<Result<_>>()?;
        self.serialised(streams, |call| call.fill(fill, stream))
    }
}
