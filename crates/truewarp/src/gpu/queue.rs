//! One stream, and the little memory that its kernels keep between launches.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::Mutex;
use truewarp_driver::{Address, Gpu, Stream};

use super::Context;
use super::pool::{Block, Owner, Purpose};
use crate::kernel::{DevicePtr, LookBack};
use crate::{Error, Result, fault};

/// The control block: a fault word, then an arrival counter.
const CONTROL_BYTES: u64 = 16;
const FAULT_BYTES: usize = 8;
const ARRIVALS_OFFSET: u64 = FAULT_BYTES as u64;

/// Downloads of up to this size land in the mailbox.
const MAILBOX_BYTES: usize = 1024;

/// A graph replays its arguments, so it cannot take a fresh epoch. It clears the states and uses this.
const GRAPH_EPOCH: u32 = LookBack::MAX_EPOCH;

#[derive(Default)]
struct LookBackStates {
    block: Option<Block>,
    /// The last epoch used since the block was cleared, or `None` if it must be cleared.
    epoch: Option<u32>,
}

/// Pinned memory for the fault word and small results. A copy to ordinary memory would be a wait of its own.
struct Mailbox(NonNull<u8>);

// SAFETY: it owns the memory, which belongs to no thread.
unsafe impl Send for Mailbox {}

/// Whatever keeps a stream of the caller's alive.
pub(crate) type Lender = Box<dyn Any + Send + Sync>;

pub(crate) struct Queue {
    context: Arc<Context>,
    owner: Owner,
    /// `None` if the stream is our own.
    lender: Option<Lender>,
    control: Block,
    look_back: Mutex<LookBackStates>,
    /// Locked from reading the fault word until that is cleared.
    mailbox: Mutex<Option<Mailbox>>,
    /// What a wait that could not report it found.
    deferred: Mutex<Option<Error>>,
}

impl Queue {
    pub fn new(context: Arc<Context>, borrowed: Option<(Stream, Lender)>) -> Result<Queue> {
        let (gpu, (borrowed, lender)) = (&*context.gpu, borrowed.unzip());
        let stream = borrowed.map_or_else(|| gpu.create_stream(), Ok)?;
        // SAFETY: the stream is new, or the caller of `from_raw_stream` vouched for it.
        if unsafe { gpu.is_capturing(stream)? } {
            return Err(Error::Unsupported(
                "make the device before its stream starts to capture a graph".into(),
            ));
        }
        let owner = context.pool.lock().new_owner(stream);
        let control = context.pool.lock().take(gpu, owner, CONTROL_BYTES, Purpose::Storage);
        let control = control.inspect_err(|_| {
            // SAFETY: nothing was queued, and nothing else knows of a stream made above.
            unsafe {
                _ = context.pool.lock().remove_owner(gpu, owner);
                _ = borrowed.is_none().then(|| gpu.destroy_stream(stream));
            }
        })?;
        let (look_back, mailbox, deferred) = Default::default();
        let queue = Queue { context, owner, lender, control, look_back, mailbox, deferred };
        queue.clear(control.address, CONTROL_BYTES)?;
        Ok(queue)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    #[cfg(feature = "cudarc")]
    pub fn lender<T: Any>(&self) -> Option<&T> {
        self.lender.as_ref()?.downcast_ref()
    }

    pub fn gpu(&self) -> &dyn Gpu {
        &*self.context.gpu
    }

    /// It is alive as long as `self` is.
    pub fn stream(&self) -> Stream {
        self.owner.stream
    }

    pub fn fault_word(&self) -> DevicePtr<u64> {
        DevicePtr::new(self.control.address)
    }

    /// A counter for `block::is_last_to_arrive`.
    pub fn arrivals(&self) -> DevicePtr<u32> {
        DevicePtr::new(self.control.address + ARRIVALS_OFFSET)
    }

    /// The virtual GPU stops a kernel part of the way if the host runs out of memory, which leaves a count.
    pub fn reset_arrivals(&self) {
        _ = self.clear(self.arrivals().address(), size_of::<u32>() as u64);
    }

    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        Ok(unsafe { self.gpu().is_capturing(self.stream())? })
    }

    pub fn run_after(&self, other: &Queue) -> Result<()> {
        if self.stream() != other.stream() {
            // SAFETY: both streams are alive.
            unsafe { self.gpu().order(other.stream(), self.stream())? };
        }
        Ok(())
    }

    /// Refuses what would ruin a graph that is being captured.
    pub fn require_able_to_wait(&self) -> Result<()> {
        if self.is_capturing()? {
            return Err(Error::Unsupported("this call waits, so it cannot be captured in a graph".into()));
        }
        Ok(())
    }

    /// Waits for the stream, and reports a fault that its work raised.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: nothing is copied.
        unsafe { self.download_and_wait(0, std::ptr::null_mut(), 0) }
    }

    /// Waits for the stream, and leaves what went wrong in it to the next wait.
    pub fn wait_quietly(&self) {
        // SAFETY: the stream is alive.
        if let Err(error) = unsafe { self.gpu().synchronize(self.stream()) } {
            self.deferred.lock().get_or_insert(error.into());
        }
    }

    /// As [`wait`](Self::wait), after copying `bytes` to the host.
    ///
    /// # Safety
    ///
    /// Both ranges are valid, and nothing else writes either meanwhile.
    pub unsafe fn download_and_wait(&self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        self.require_able_to_wait()?;
        self.context.count_wait();
        let (gpu, stream, mut mailbox) = (self.gpu(), self.stream(), self.mailbox.lock());
        let word = match &*mailbox {
            Some(mailbox) => mailbox.0.as_ptr(),
            None => mailbox.insert(Mailbox(gpu.allocate_pinned(FAULT_BYTES + MAILBOX_BYTES)?)).0.as_ptr(),
        };
        // SAFETY: the mailbox is aligned, ours while it is locked, and has room for what is put there.
        // The wait ends both copies, even if one could not be queued.
        let word = unsafe {
            let landing = if bytes <= MAILBOX_BYTES { word.add(FAULT_BYTES) } else { to };
            let mut queued = gpu.download(stream, self.control.address, word, FAULT_BYTES);
            if bytes > 0 {
                queued = queued.and_then(|()| gpu.download(stream, from, landing, bytes));
            }
            gpu.synchronize(stream).and(queued)?;
            if bytes > 0 && landing != to {
                to.copy_from_nonoverlapping(landing, bytes);
            }
            word.cast::<u64>().read()
        };
        self.deferred.lock().take().map_or(Ok(()), Err)?;
        if word != 0 {
            self.clear(self.control.address, FAULT_BYTES as u64)?;
        }
        Ok(fault::decode(word)?)
    }

    fn clear(&self, address: Address, bytes: u64) -> Result<()> {
        // SAFETY: callers pass a range of one of this queue's own blocks.
        unsafe { self.gpu().fill(self.stream(), address, 0, bytes) }.map_err(Into::into)
    }

    pub(super) fn take(&self, bytes: u64, purpose: Purpose, capturing: bool) -> Result<Block> {
        let block = self.context.pool.lock().take(self.gpu(), self.owner, bytes, purpose)?;
        Ok(Block { captured: block.captured | capturing, ..block })
    }

    pub(super) fn put_back(&self, block: Block) {
        self.context.pool.lock().put_back(self.owner, block);
    }

    /// Calls `launch` with `words` words of look-back state and an epoch that none of them holds.
    pub(super) fn with_look_back(
        &self,
        words: usize,
        capturing: bool,
        launch: impl FnOnce(DevicePtr<u64>, u32) -> Result<()>,
    ) -> Result<()> {
        let bytes = (8 * words as u64).next_power_of_two().max(4096);
        let mut states = self.look_back.lock();
        let mut block = match states.block {
            Some(block) if block.bytes >= bytes => block,
            outgrown => {
                let block = self.take(bytes, Purpose::Storage, capturing)?;
                // SAFETY: the block is live. All of it will be used, though the pool may have rounded up.
                unsafe { self.gpu().recycle(self.stream(), block.address, block.bytes)? };
                outgrown.into_iter().for_each(|block| self.put_back(block));
                states.epoch = None;
                block
            }
        };
        block.captured |= capturing;
        states.block = Some(block);

        let epoch = match states.epoch {
            _ if capturing => self.clear(block.address, 8 * words as u64).map(|()| GRAPH_EPOCH)?,
            Some(last) if last + 1 < GRAPH_EPOCH => *states.epoch.insert(last + 1),
            _ => self.clear(block.address, block.bytes).map(|()| *states.epoch.insert(1))?,
        };
        launch(DevicePtr::new(block.address), epoch)
    }
}

impl Drop for Queue {
    /// Failures here have nobody to be reported to.
    fn drop(&mut self) {
        let (states, mailbox) = (self.look_back.get_mut().block, self.mailbox.get_mut().take());
        states.into_iter().chain([self.control]).for_each(|block| self.put_back(block));
        // SAFETY: the stream is alive, and has no work left once the wait returns.
        unsafe {
            _ = self.gpu().synchronize(self.stream());
            _ = self.context.pool.lock().remove_owner(self.gpu(), self.owner);
            _ = mailbox.map(|mailbox| self.gpu().free_pinned(mailbox.0));
            if self.lender.is_none() {
                _ = self.gpu().destroy_stream(self.stream());
            }
        }
    }
}
