//! What one algorithm needs while it queues its work: scratch, kernels and launches.

use std::any::TypeId;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;
use truewarp_driver::Launch;

use super::context::Loaded;
use super::pool::{Block, Purpose};
use super::stack::with_room_to_trace;
use super::{Allocation, Queue};
use crate::error::bytes_of;
use crate::kernel::{BlockShape, Dev, DevicePtr, Kernel, TileShape};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Error, Result};

/// The driver compiles about this many instructions in a third of a second.
const MAX_INSTRUCTIONS: usize = 5400;

/// A block shrinks to this if it must. The sort needs a thread for each digit.
const MIN_THREADS: u32 = 256;

const MAX_BLOCKS: usize = i32::MAX as usize;

pub(crate) struct Call<'a> {
    queue: &'a Arc<Queue>,
    capturing: bool,
    scratch: RefCell<SmallVec<[Block; 4]>>,
}

/// A library kernel that takes `A`, and the tuning that it was traced with.
pub(crate) struct Tuned<A> {
    pub(super) loaded: Loaded,
    pub tuning: Tuning,
    arguments: PhantomData<fn(A)>,
}

impl<'a> Call<'a> {
    /// Begins a call that reads and writes these allocations, after conflicting work on other streams.
    pub fn new<'m>(
        queue: &'a Arc<Queue>,
        reads: impl IntoIterator<Item = &'m Allocation>,
        writes: impl IntoIterator<Item = &'m Allocation>,
    ) -> Result<Call<'a>> {
        reads.into_iter().try_for_each(|allocation| allocation.before_read(queue))?;
        writes.into_iter().try_for_each(|allocation| allocation.before_write(queue))?;
        Ok(Call { queue, capturing: queue.is_capturing()?, scratch: RefCell::default() })
    }

    pub fn queue(&self) -> &'a Arc<Queue> {
        self.queue
    }

    pub fn multiprocessors(&self) -> usize {
        self.queue.gpu().properties().multiprocessors as usize
    }

    /// The tuning that `policy` gives this workload on this GPU.
    pub fn tuning(&self, policy: &Policy, workload: Workload) -> Tuning {
        let hooks = self.queue.context().hooks.read();
        let setting =
            hooks.setting(policy.name).unwrap_or_else(|| policy.setting(workload, self.multiprocessors()));
        hooks.chose(policy, setting);
        setting.tuning(workload)
    }

    /// Unwritten memory that outlives the call: its address, and its owner.
    pub fn allocate<T>(&self, len: usize, purpose: Purpose) -> Result<(u64, Allocation)> {
        let block = self.queue.take(bytes_of::<T>(len)? as u64, purpose, self.capturing)?;
        Ok((block.address, Allocation::new(self.queue, block)))
    }

    /// Unwritten memory for the work that this call queues.
    pub fn scratch<T>(&self, len: usize) -> Result<DevicePtr<T>> {
        let block = self.queue.take(bytes_of::<T>(len)? as u64, Purpose::Scratch, self.capturing)?;
        self.scratch.borrow_mut().push(block);
        Ok(DevicePtr::new(block.address))
    }

    /// # Safety
    ///
    /// This call may write `len` items at `to`, and the bytes make valid items.
    pub unsafe fn fill_bytes<T>(&self, to: DevicePtr<T>, len: usize, byte: u8) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            self.queue.gpu().fill(self.queue.stream(), to.address(), byte, (len * size_of::<T>()) as u64)
        }
        .map_err(Into::into)
    }

    /// See [`Queue::with_look_back`].
    pub fn with_look_back(
        &self,
        words: usize,
        launch: impl FnOnce(DevicePtr<u64>, u32) -> Result<()>,
    ) -> Result<()> {
        self.queue.with_look_back(words, self.capturing, launch)
    }

    /// The kernel that `trace` records, with a smaller tile than asked for if long operators would make it
    /// slow to compile, or large items overflow shared memory.
    ///
    /// It is found by the closure's type, with no tracing. So what the closure records must depend on
    /// nothing but that type and the tuning.
    pub fn kernel<A: Element, F>(&self, name: &str, tuning: Tuning, trace: F) -> Result<Tuned<A>>
    where
        F: Fn(Tuning, Dev<A>) + Sync + 'static,
    {
        self.cached(TypeId::of::<F>(), name, tuning, true, &trace)
    }

    /// As [`kernel`](Self::kernel), for a tile that other work already depends on.
    pub fn exact_kernel<A: Element, F>(&self, name: &str, tuning: Tuning, trace: F) -> Result<Tuned<A>>
    where
        F: Fn(Tuning, Dev<A>) + Sync + 'static,
    {
        self.cached(TypeId::of::<(F,)>(), name, tuning, false, &trace)
    }

    fn cached<A: Element>(
        &self,
        code: TypeId,
        name: &str,
        asked: Tuning,
        may_shrink: bool,
        trace: &(dyn Fn(Tuning, Dev<A>) + Sync),
    ) -> Result<Tuned<A>> {
        let context = self.queue.context();
        let known = context.kernels.read().get(&(code, asked)).copied();
        if let Some((loaded, tuning)) = known {
            return Ok(Tuned { loaded, tuning, arguments: PhantomData });
        }
        let (mut tuning, card) = (asked, context.gpu.properties());
        let kernel = loop {
            let resident = tuning.resident.min(card.threads_per_multiprocessor / tuning.tile.threads);
            let block = BlockShape::new(tuning.tile.threads).min_resident(resident);
            let kernel = with_room_to_trace(&|| {
                Kernel::<A>::trace(name, block, |arguments| trace(tuning, arguments))
            })?;
            let too_large = may_shrink && kernel.shared_bytes() > card.shared_bytes_per_block;
            let too_long = may_shrink && kernel.instructions() > MAX_INSTRUCTIONS;
            match tuning.tile {
                TileShape { rows: 2.., .. } if too_large || too_long => tuning.tile.rows /= 2,
                TileShape { threads, .. } if too_large && threads > MIN_THREADS => {
                    tuning.tile.threads = MIN_THREADS
                }
                _ => break kernel,
            }
        };
        let loaded = context.load_once(&kernel)?;
        context.kernels.write().insert((code, asked), (loaded, tuning));
        Ok(Tuned { loaded, tuning, arguments: PhantomData })
    }

    /// # Safety
    ///
    /// With these arguments, the kernel touches only what this call may, and races with nothing.
    pub unsafe fn launch<A: Element>(&self, kernel: &Tuned<A>, blocks: usize, arguments: A) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { launch(self.queue, kernel.loaded, blocks, &Kernel::encode(&arguments)) }
    }
}

/// # Safety
///
/// As for [`Call::launch`].
pub(super) unsafe fn launch(
    queue: &Arc<Queue>,
    kernel: Loaded,
    blocks: usize,
    arguments: &[u8],
) -> Result<()> {
    if checked_blocks(blocks)? == 0 {
        return Ok(());
    }
    if arguments.len() > crate::kernel::MAX_PARAMETER_BYTES {
        // SAFETY: passed on to the caller.
        return unsafe { super::long_arguments::launch(queue, kernel, blocks, arguments) };
    }
    let Loaded { function, threads, dynamic_shared_bytes } = kernel;
    let shape = Launch { grid: [blocks as u32, 1, 1], block: [threads, 1, 1], dynamic_shared_bytes };
    // SAFETY: the stream and the function are alive, and the caller vouches for the rest.
    let launched = unsafe { queue.gpu().launch(queue.stream(), function, shape, arguments) };
    Ok(launched.inspect_err(|_| queue.reset_arrivals())?)
}

pub(super) fn checked_blocks(blocks: usize) -> Result<usize> {
    if blocks > MAX_BLOCKS {
        return Err(Error::Unsupported(format!(
            "this takes {blocks} blocks, and a launch has at most {MAX_BLOCKS}"
        )));
    }
    Ok(blocks)
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.scratch.get_mut().drain(..).for_each(|block| self.queue.put_back(block));
    }
}
