//! Peer access. Every device can be a peer of every other, as with NVLink.

use super::prelude::*;
use crate::runtime::ops::contexts;

/// The best rank, and then support for access, for atomics, for arrays and for only some atomics.
const LINK_ATTRIBUTES: [i32; 5] = [0, 1, 1, 1, 0];

/// The runtime names a peer by its device's ordinal, and the driver by its context.
fn peer_context(call: &mut Call, peer: usize) -> Result<Handle> {
    match call.api {
        Api::Runtime => call.device(peer as i32).and_then(|device| call.hold_primary(device)),
        Api::Driver => Ok(Handle(peer)),
    }
}

exports!(
    #[export(cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer)]
    fn can_access(call: &mut Call, can: Out<i32>, device: i32, peer: i32) -> Result {
        can.set((call.device(device)? != call.device(peer)?).into())
    }

    #[export(cudaDeviceGetP2PAttribute, cuDeviceGetP2PAttribute)]
    fn link_attribute(call: &mut Call, value: Out<i32>, number: u32, from: i32, to: i32) -> Result {
        if call.device(from)? == call.device(to)? {
            return Err(Status::InvalidDevice.because("a device is not its own peer"));
        }
        let found = LINK_ATTRIBUTES.get(number.wrapping_sub(1) as usize);
        value.set(*found.ok_or_else(|| Status::InvalidValue.because("there is no such attribute"))?)
    }

    #[export(cudaDeviceEnablePeerAccess, cuCtxEnablePeerAccess)]
    fn enable(call: &mut Call, peer: usize, flags: u32) -> Result {
        let peer = peer_context(call, peer)?;
        require(flags == 0, "the flags must be zero")
            .and_then(|()| contexts::set_peer_access(call, peer, true))
    }

    #[export(cudaDeviceDisablePeerAccess, cuCtxDisablePeerAccess)]
    fn disable(call: &mut Call, peer: usize) -> Result {
        peer_context(call, peer).and_then(|peer| contexts::set_peer_access(call, peer, false))
    }
);
