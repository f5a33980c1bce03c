//! The one state that the runtime and driver interfaces share, and what their calls do with it.
//!
//! Each layer uses only those before it:
//!
//! 1. The parts of the state: `reports`, `devices`, `memory`, `code`, `work`, `graphs` and `streams`. None sees the
//!    [`Runtime`]. A method that needs a second part, such as the GPU, takes it as an argument.
//! 2. [`Runtime`], which holds the parts, and [`call::Call`], which holds its lock.
//! 3. `scheduler`, which runs queued work and makes the host wait for it.
//! 4. `ops`, the operations that coordinate several parts.

pub mod call;
pub mod code;
pub mod devices;
pub mod graphs;
pub mod memory;
pub mod ops;
pub mod reports;
pub mod scheduler;
pub mod streams;
pub mod work;

use rustc_hash::FxHashMap;
use truewarp_vgpu::system::DeviceId;

use self::code::modules::Modules;
use self::devices::Visible;
use self::devices::card::Gpu;
use self::devices::contexts::Contexts;
use self::graphs::Graphs;
use self::memory::allocations::Allocations;
use self::memory::arrays::Images;
use self::memory::deferred_reads::DeferredReads;
use self::memory::mappings::Mappings;
use self::memory::pools::Pools;
use self::memory::view::MemoryView;
use self::reports::failures::StickyError;
use self::streams::Streams;
use self::streams::callbacks::Callbacks;
use self::streams::captures::Captures;
use self::streams::events::Events;
use self::streams::threads::{self, Thread};
use self::streams::waits::Waits;
use self::work::launches::Launches;
use crate::compilers::images::Link;
use crate::handles::{Handle, Table};
use crate::status::Result;

#[derive(Default)]
pub struct Runtime {
    pub gpu: Gpu,
    pub allocations: Allocations,
    launches: Launches,
    callbacks: Callbacks,
    waits: Waits,
    deferred_reads: DeferredReads,
    pub visible: Visible,
    /// What the stand-in for cuBLAS keeps.
    pub blas: Option<Box<dyn std::any::Any + Send>>,
    pub contexts: Contexts,
    pub streams: Streams,
    sticky_error: StickyError,
    pub events: Events,
    pub pools: Pools,
    pub mappings: Mappings,
    pub images: Images,
    pub modules: Modules,
    pub links: Table<Link>,
    pub captures: Captures,
    pub graphs: Graphs,
    threads: FxHashMap<u64, Thread>,
}

impl Runtime {
    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(threads::number()).or_default()
    }

    pub fn memory(&self) -> MemoryView<'_> {
        MemoryView::new(&self.gpu, &self.allocations)
    }

    /// The context that the runtime would use, which this does not start.
    pub fn prospective_context(&mut self) -> Handle {
        let thread = self.thread();
        let (current, device) = (thread.contexts.last().copied(), thread.device);
        current.filter(|it| self.contexts.find(*it).is_some()).unwrap_or(self.contexts.primary(device))
    }

    pub fn activate(&mut self, context: Handle) -> Result {
        self.contexts.get(context)?.is_active = true;
        self.legacy_stream(context).map(drop)
    }

    /// Starts a device's primary context, as the runtime does when it needs one.
    pub fn hold_primary(&mut self, device: DeviceId) -> Result<Handle> {
        let context = self.contexts.retain_for_runtime(device);
        self.activate(context).map(|()| context)
    }

    /// Also makes it current.
    pub fn bind_primary(&mut self, device: DeviceId) -> Result<Handle> {
        let primary = self.hold_primary(device)?;
        let thread = self.thread();
        thread.device = device;
        thread.contexts.pop();
        Ok(*thread.contexts.push_mut(primary))
    }

    /// It is created at its first use.
    pub fn legacy_stream(&mut self, context: Handle) -> Result<Handle> {
        let found = self.contexts.get(context)?;
        found.legacy = self.streams.default_stream(&mut self.gpu, found.legacy, context);
        Ok(found.legacy)
    }

    /// Whether a resolved stream is the legacy stream of its context.
    pub fn is_legacy(&self, stream: Handle) -> bool {
        self.streams.legacy_owner(&self.contexts, stream).is_some()
    }
}
