//! The engine's own interface: memory, modules, and streams under one scheduler.
//!
//! A client queues work with [`System::submit`], and does each piece when it is due. It then takes [`Event`]s until
//! there are none, which is when launches run. The system never calls its client back, but to reach the host's memory.
//!
//! Nothing here blocks. A launch that waits for other work pauses, and its stream stays busy. A client that must see
//! the end of it calls [`System::look_at_host`] and [`System::nudge`] in turn. If neither helps and no more work can
//! come, the waits are a deadlock, which [`System::abandon_waits`] reports.
//!
//! ```
//! use std::sync::Arc;
//!
//! use truewarp_driver::Launch;
//! use truewarp_vgpu::system::{Event, LaunchRequest, Payload, System};
//! use truewarp_vgpu::{Config, Kind};
//!
//! let ptx = ".version 8.0 .target sm_90 .address_size 64 .global .b32 flag;
//!     .entry wait() { .reg .b32 r; .reg .pred p; L: ld.acquire.gpu.b32 r, [flag]; setp.eq.b32 p, r, 0; @p bra L; }";
//! let mut system = System::new(Config::default());
//! let (stream, module) = (system.create_stream(), system.load_module(vec![ptx.into()])?);
//! let (function, payload) = (system.find_kernel(module, "wait")?, Arc::new(()) as Payload);
//! assert!(system.submit(stream, &payload));
//! let shape = Launch { grid: [1; 3], block: [1; 3], dynamic_shared_bytes: 0 };
//! let (parameters, cooperative, cluster, starts_early, origin) = Default::default();
//! let request = LaunchRequest { function, shape, parameters, cooperative, cluster, starts_early, is_checked: true, origin, payload };
//! system.launch(stream, request)?;
//! system.finish(stream);
//!
//! while system.next_event().is_some() || system.nudge() {}
//! assert!(system.is_busy(stream));
//! system.abandon_waits(true);
//! assert!(matches!(system.next_event(), Some(Event::Found(it)) if it.finding.kind() == Kind::Deadlock));
//! # Ok::<(), truewarp_vgpu::modules::KernelError>(())
//! ```
//!
//! Streams passed here must be live. This interface may change with any release.

mod annotations;
mod devices;
mod events;
mod host;
mod kernels;
mod launches;
mod memory;
mod modules;
mod origins;
mod queues;
mod routines;
mod rows;
mod scheduler;
mod task;
mod transfers;
mod values;

use truewarp_driver::Properties;

pub use crate::address::devices::{DeviceId, DeviceSet, MAX_DEVICES};
pub use crate::address::layout::is_device_address;
pub use crate::card::Card;
use crate::config::Config;
use crate::exec::{Machine, SpinLimit};
pub use crate::memory::holes::Hole;
pub use crate::memory::host::{HostMemory, Start};
use crate::report::Report;
use crate::shadow::publication::Retained;
pub use crate::shadow::streams::Watch;
pub use crate::texture::{Channel, Edge, Geometry, Image, Sampler, Texel, Texture};
pub use events::{Event, Found, Origin, Payload};
pub use host::HostAccess;
pub use launches::{LaunchRequest, MAX_PAUSED};
pub use memory::Located;
pub use queues::{Marker, Signal};
pub use routines::RoutineRun;
pub use rows::{RowTransfer, Rows};
pub(crate) use task::Task;
pub use values::{Comparison, Word};

/// One or more virtual GPUs, alike and in one address space, with all their work.
pub struct System {
    config: Config,
    properties: Properties,
    machine: Machine,
    modules: Vec<Option<modules::Module>>,
    kernels: Vec<kernels::Loaded>,
    queues: queues::Queues,
    host: host::HostOrder,
    retained: Retained,
    outbox: events::Outbox,
    /// Chooses among streams. Launches have their own, so that more streams change no launch's schedule.
    random: fastrand::Rng,
    /// The queue of the launch that is between two slices.
    running: Option<(usize, SpinLimit)>,
    /// Counts the work that has changed memory.
    changes: u64,
    wakes: u32,
    launches: u64,
    live_launches: usize,
    resumptions: u64,
}

pub(crate) fn refused(call: &'static str, reason: impl Into<String>) -> truewarp_driver::Error {
    truewarp_driver::Error::Call { call, reason: reason.into() }
}

impl System {
    /// It has nothing allocated, and gives each finding as an event.
    pub fn new(config: Config) -> Self {
        let mut system = Self::keeping_findings(config);
        system.machine.log.keeps_variants = true;
        system
    }

    /// Its findings wait for [`Self::take_report`].
    pub(crate) fn keeping_findings(config: Config) -> Self {
        Self {
            properties: config.properties(),
            machine: Machine::new(config.clone()),
            modules: Vec::new(),
            kernels: Vec::new(),
            queues: Default::default(),
            host: Default::default(),
            retained: Retained::default(),
            outbox: Default::default(),
            random: fastrand::Rng::with_seed(config.seed),
            running: None,
            changes: 0,
            wakes: 0,
            launches: 0,
            live_launches: 0,
            resumptions: 0,
            config,
        }
    }

    /// The findings of the work that the host has waited for. Nobody can wait for a destroyed stream.
    pub(crate) fn take_report(&mut self) -> Option<Report> {
        let mut log = std::mem::take(&mut self.machine.log);
        let report = log.take(|moment| {
            self.host.waited.covers(moment) || !self.is_live(truewarp_driver::Stream(moment.stream))
        });
        self.machine.log = log;
        report
    }

    /// The card that it stands for.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }
}
