//! One of cuBLAS's products as a piece of queued work.

use std::sync::Arc;

use truewarp_blas::{Memory, Product};
use truewarp_vgpu::system::{self, Origin, System};

use super::Channel;
use super::launches::Launches;
use crate::protocol::{self, Event};
use crate::runtime::reports::findings;
use crate::runtime::reports::refusals::refused;
use crate::status::Result;

/// The address and size of scratch memory that cuBLAS may use. Null stands for its own.
pub type Workspace = (u64, u64);

#[derive(Clone)]
pub struct Routine(Arc<(Product, Workspace)>);

struct Checked<'a, 'b>(&'a mut system::RoutineRun<'b>);

impl Memory for Checked<'_, '_> {
    fn admits(&mut self, address: u64, bytes: u64, alignment: u64, writes: bool) -> bool {
        self.0.admits(address, bytes, alignment, writes)
    }

    fn read(
        &mut self,
        operand: &'static str,
        address: u64,
        into: &mut [u8],
        undefined: &mut dyn FnMut(usize, u32),
    ) {
        self.0.read(operand, address, into, undefined);
    }

    fn write(&mut self, address: u64, bytes: &[u8], origins: &[u32]) {
        self.0.write(address, bytes, origins);
    }
}

impl Routine {
    pub fn new(product: Product, workspace: Workspace) -> Self {
        Self(Arc::new((product, workspace)))
    }

    /// It counts as a launch, of a kernel that is named after the call.
    pub fn run(&self, gpu: &mut System, launches: &mut Launches, channel: Channel, origin: Origin) -> Result {
        let (product, (workspace, workspace_bytes)) = &*self.0;
        let is_checked = launches.announce(&origin.name.into());
        let outcome = gpu.run_routine(origin, channel, is_checked, |routine| {
            // A card need not touch the workspace, so only its bounds are certain.
            (*workspace != 0 && *workspace_bytes != 0)
                .then(|| routine.admits(*workspace, *workspace_bytes, 1, true));
            product.run(&mut Checked(routine))
        });
        if outcome.as_ref().is_ok_and(|it| it.overlaps) && is_checked {
            findings::overlapping_copy(origin);
        }
        protocol::send(if is_checked { Event::KernelChecked } else { Event::KernelSkipped });
        outcome.map(drop).map_err(|refusal| refused(&format!("`{}`", origin.name), refusal))
    }
}
