//! One GPU, and what all its streams share: the pool and the compiled kernels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use truewarp_driver::{Cuda, Gpu};

use super::kernels::{Cached, CodeId, VariantKey};
use super::module::Module;
use super::pool::Pool;
use super::slot::Slots;
use crate::kernel::Kernel;
use crate::{DeviceKind, Error, Result};

/// Counters of one GPU, over all its streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Bytes taken from the driver and not given back, idle ones included.
    pub reserved_bytes: u64,
    /// The part of those that waits in the pool.
    pub idle_bytes: u64,
    /// How often memory was taken from the driver.
    pub allocations: u64,
    /// How many kernels were compiled.
    pub kernels: u64,
    /// How often a call waited for a stream's work, or for the whole GPU's.
    pub waits: u64,
}

/// A module's PTX, and the shared memory that its launches ask for.
type Text = (Arc<str>, u32);

pub(crate) struct Context {
    pub gpu: Box<dyn Gpu>,
    pub kind: DeviceKind,
    #[cfg(feature = "internals")]
    pub hooks: super::hooks::Hooks,
    pub slots: Mutex<Slots>,
    pub(super) pool: Mutex<Pool>,
    /// By the code that traces them, and the variant asked for.
    pub(super) kernels: RwLock<FxHashMap<(CodeId, VariantKey), Cached>>,
    /// Different types often record the same text, and compiling it is the slow part.
    modules: Mutex<FxHashMap<Text, Arc<Module>>>,
    waits: AtomicU64,
}

impl Context {
    pub fn new(gpu: Box<dyn Gpu>, kind: DeviceKind) -> Arc<Context> {
        Arc::new(Context {
            gpu,
            kind,
            #[cfg(feature = "internals")]
            hooks: Default::default(),
            slots: Mutex::default(),
            pool: Mutex::default(),
            kernels: RwLock::default(),
            modules: Mutex::default(),
            waits: AtomicU64::new(0),
        })
    }

    /// Each GPU is opened once, so that its devices share buffers and kernels.
    pub fn cuda(ordinal: u32) -> Result<Arc<Context>> {
        static OPEN: Mutex<BTreeMap<u32, Arc<Context>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock();
        if let Some(context) = open.get(&ordinal) {
            return Ok(context.clone());
        }
        let context = Context::new(Box::new(Cuda::open(ordinal)?), DeviceKind::Cuda);
        Ok(open.entry(ordinal).or_insert(context).clone())
    }

    /// The module of this text, if the kernel fits this GPU. It may not be compiled yet.
    pub(super) fn module<A>(&self, kernel: &Kernel<A>) -> Result<Arc<Module>> {
        let (name, needed, limit) =
            (kernel.name(), kernel.shared_bytes(), self.gpu.properties().shared_bytes_per_block);
        if needed > limit {
            return Err(Error::Unsupported(format!(
                "the kernel `{name}` needs {needed} bytes of shared memory, and this GPU gives a block {limit}"
            )));
        }
        let new = Module::new(kernel);
        let key = (new.ptx.clone(), new.dynamic_shared_bytes);
        Ok(self.modules.lock().entry(key).or_insert_with(|| Arc::new(new)).clone())
    }

    pub fn trim(&self) -> Result<()> {
        self.pool.lock().trim(&*self.gpu)
    }

    pub fn wait_for_all(&self) -> Result<()> {
        self.count_wait();
        Ok(self.gpu.synchronize_all()?)
    }

    pub fn count_wait(&self) {
        self.waits.fetch_add(1, Relaxed);
    }

    pub fn statistics(&self) -> Statistics {
        let kernels = self.modules.lock().values().filter(|module| module.is_loaded()).count() as u64;
        let pool = self.pool.lock().statistics;
        Statistics { kernels, waits: pool.waits + self.waits.load(Relaxed), ..pool }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the slots are this GPU's.
        unsafe { self.slots.get_mut().release(&*self.gpu) };
    }
}
