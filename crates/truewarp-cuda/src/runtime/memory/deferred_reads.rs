//! Ordinary host memory that a copy may read at any time until the host has waited for it.
//!
//! Such memory cannot be protected, since it shares its pages with everything else. So the bytes are hashed when
//! the copy runs, and again before each wait.

use truewarp_diagnostics::{HostDefect, Role};
use truewarp_vgpu::system::{Marker, Origin, System};

use super::transfers::Memcpy;
use crate::host::{heap, pages, watch};
use crate::protocol;
use crate::runtime::reports::findings::finding;

struct DeferredRead {
    address: u64,
    bytes: u64,
    hash: Option<u64>,
    origin: Origin,
    end: Marker,
}

/// Gives nothing if the bytes are gone.
fn hash_of(address: u64, bytes: u64) -> Option<u64> {
    if heap::check(address, bytes).is_some() || !pages::is_mapped(address, bytes) {
        return None;
    }
    watch::open(address..address + bytes);
    let mut piece = [0; 4096];
    Some((0..bytes).step_by(piece.len()).fold(0, |hash, done| {
        let piece = &mut piece[..(bytes - done).min(4096) as usize];
        // SAFETY: the program offered these bytes, and they are still mapped.
        unsafe { pages::read(address + done, piece) };
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (hash, &*piece))
    }))
}

#[derive(Default)]
pub struct DeferredReads(Vec<DeferredRead>);

impl DeferredReads {
    /// The copy has one row, and has just run as far as `end`.
    pub fn add(&mut self, copy: &Memcpy, origin: Origin, end: Marker) {
        let (address, bytes) = (copy.from.address, copy.extent[0]);
        self.0.push(DeferredRead { address, bytes, hash: hash_of(address, bytes), origin, end });
    }

    /// Call this before the host comes to be ordered after more work, and before work writes its ordinary memory.
    /// In that case the watch on them ends, since a change need no longer be the host's own.
    pub fn check(&mut self, gpu: &System, ends: bool) {
        self.0.retain(|&DeferredRead { address, bytes, hash, origin, ref end }| {
            if gpu.has_waited_for(end) {
                return false;
            }
            let has_changed = hash_of(address, bytes) != hash;
            if has_changed {
                protocol::report(finding(
                    HostDefect::SourceChanged { function: origin.name.into(), bytes },
                    Role::Copy,
                    origin.call,
                ));
            }
            !has_changed && !ends
        });
    }
}
