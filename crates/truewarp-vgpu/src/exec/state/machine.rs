//! What the virtual GPU keeps from one launch to the next.

use super::device_runtime::Requests;
use super::journal::Journal;
use super::registers::Registers;
use crate::checks::log::Log;
use crate::checks::seam::{LaunchChecks, SpareChecks};
use crate::config::Config;
use crate::memory::stack::Stacks;
use crate::memory::{Memory, SharedMemory};
use crate::profile::Profile;
use crate::shadow::definedness::UninitOrigins;
use crate::texture::Texture;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// The state that outlives a launch.
pub(crate) struct Machine {
    pub memory: Memory,
    /// Blocks that run ahead add to them in any order, so their numbers must decide nothing.
    pub origins: Mutex<UninitOrigins>,
    pub log: Log,
    pub config: Config,
    /// By device and [`Limit`](crate::modules::Limit).
    pub limits: [[u64; 2]; crate::address::devices::MAX_DEVICES],
    pub printed: Vec<u8>,
    /// The running launch's, since it last paused.
    pub profile: Profile,
    /// With the surfaces, by handle.
    pub textures: FxHashMap<u64, Texture>,
    pub spare_checks: SpareChecks,
    pub(in crate::exec) random: fastrand::Rng,
    /// These two are the running launch's.
    pub(in crate::exec) checks: Option<Box<LaunchChecks>>,
    pub(in crate::exec) requests: Requests,
    /// The nanoseconds that have passed, besides those of the running launch's instructions.
    pub(in crate::exec) time: u64,
    pub(in crate::exec) spare_warps: Vec<(Registers, Stacks)>,
    pub(in crate::exec) spare_blocks: Vec<SharedMemory>,
    #[allow(clippy::vec_box, reason = "they change hands at every step")]
    pub(in crate::exec) spare_journals: Vec<Box<Journal>>,
}

impl Machine {
    pub fn new(config: Config) -> Self {
        crate::lanes::detect_vectors();
        Self {
            memory: Memory::default(),
            origins: Mutex::new(UninitOrigins::new()),
            log: Log::default(),
            random: fastrand::Rng::with_seed(config.seed),
            config,
            limits: [[8 << 20, 1 << 10]; crate::address::devices::MAX_DEVICES],
            printed: Vec::new(),
            profile: Profile::default(),
            textures: FxHashMap::default(),
            spare_checks: SpareChecks::default(),
            checks: None,
            requests: Requests::default(),
            time: 0,
            spare_warps: Vec::new(),
            spare_blocks: Vec::new(),
            spare_journals: Vec::new(),
        }
    }

    pub(in crate::exec) fn checks(&mut self) -> &mut LaunchChecks {
        self.checks.as_mut().expect("a launch is running")
    }

    /// Frees what is kept between launches only for speed.
    pub(in crate::exec) fn shed(&mut self) {
        (self.spare_checks, self.spare_warps, self.spare_blocks, self.spare_journals) = Default::default();
    }
}
