//! Running kernels that users wrote.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::kernels::Cached;
use super::module::Loaded;
use super::{Call, Queue, call};
use crate::{Element, Error, Result};

/// CUDA's limit on the blocks along `y`, and along `z`.
const MAX_LAYERS: usize = u16::MAX as usize;

/// A kernel of your own, ready to launch on one stream. See [`Device::compile`](crate::Device::compile).
pub struct CompiledKernel<A> {
    queue: Arc<Queue>,
    kernel: Cached,
    loaded: Loaded,
    arguments: PhantomData<fn(A)>,
}

impl<A: Element> CompiledKernel<A> {
    pub(crate) fn new(queue: &Arc<Queue>, kernel: Cached) -> Result<CompiledKernel<A>> {
        let (loaded, kernel) =
            (kernel.module.load(queue.context())?, Cached { is_dependent: false, ..kernel });
        Ok(CompiledKernel { queue: queue.clone(), kernel, loaded, arguments: PhantomData })
    }

    /// Queues `blocks` blocks of the kernel.
    ///
    /// # Safety
    ///
    /// The kernel must end, stay within the memory that it is given, write only valid items, and not
    /// race. Truewarp does not know what it touches: use buffers made on this stream, or order the
    /// streams with [`Device::wait_for`](crate::Device::wait_for) before and after. The virtual device reports each such mistake.
    ///
    /// If the kernel runs an operator that borrows, the arguments hold the captures of one that is still alive.
    pub unsafe fn launch(&self, blocks: usize, arguments: A) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.launch_grid([blocks], arguments) }
    }

    /// As [`launch`](Self::launch), for this many blocks along `x`, `y` and `z`, of which the last two may be left
    /// out. The kernel learns its place from [`block::position`](crate::kernel::block::position).
    ///
    /// # Safety
    ///
    /// As for `launch`.
    pub unsafe fn launch_grid<const N: usize>(&self, blocks: [usize; N], arguments: A) -> Result<()> {
        const { assert!(1 <= N && N <= 3, "a launch has one, two or three dimensions") };
        let grid = std::array::from_fn(|axis| blocks.get(axis).copied().unwrap_or(1));
        let layers = grid[1].max(grid[2]);
        if layers > MAX_LAYERS {
            return Err(Error::Unsupported(format!(
                "a launch has at most {MAX_LAYERS} blocks along y and z, not {layers}"
            )));
        }
        if layers > 1 && !self.kernel.has_grid {
            return Err(Error::Unsupported(
                "this kernel has one dimension: for more, use `block::position` or `thread::global_position` in it".into(),
            ));
        }
        let mut arguments = call::encoded(&arguments);
        // SAFETY: passed on to the caller.
        unsafe {
            match self.kernel.borrows {
                None => call::launch(&self.queue, self.loaded, false, grid, &arguments),
                Some(_) => Call::new(&self.queue, [], [])?.launch_encoded(&self.kernel, grid, &mut arguments),
            }
        }
    }
}

impl<A> fmt::Debug for CompiledKernel<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompiledKernel").field("threads", &self.loaded.threads).finish_non_exhaustive()
    }
}
