//! The interpreter. A [`Run`] is one launch; its scheduler gives each warp a [`Turn`] at a time.

mod interpreter;
mod memory;
mod ops;
mod recording;
mod registers;
mod reporting;
mod schedule;
mod shortcuts;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use truewarp_driver::Launch;

use crate::checks::definedness::Origins;
use crate::checks::probation::Probation;
use crate::checks::progress::Epoch;
use crate::checks::seam::{Actors, Checks, LaunchChecks};
use crate::config::Config;
use crate::kernel::{Kernel, RESERVED_SHARED_BYTES, SharedArray, SharedSize, SiteCache, Trace};
use crate::memory::headroom::PAGE_COST;
use crate::memory::stack::{Column, Stacks};
use crate::memory::{Memory, SharedMemory};
use crate::modules::{Ending, Progress, Refusal};
use crate::report::Log;
use crate::texture::Texture;
use registers::{Registers, Taint};
use schedule::block::{BlockState, Warp};
use schedule::hold::Hold;
use schedule::journal::Journal;

/// Actor numbers are 32 bits wide.
pub(crate) const MAX_WARPS: u64 = 1 << 31;
/// Cooperative groups keep the size of the workspace in its first word, and a barrier in its second.
const WORKSPACE_BYTES: u32 = 8;
const PROGRESS_INSTRUCTIONS: u64 = 1 << 20;

/// The state that outlives a launch.
pub(crate) struct Machine {
    pub memory: Memory,
    /// Blocks that run ahead add to them in any order, so their numbers must decide nothing.
    pub origins: Mutex<Origins>,
    pub log: Log,
    pub config: Config,
    /// By [`Limit`](crate::modules::Limit).
    pub limits: [u64; 3],
    pub printed: Vec<u8>,
    pub progress_observer: Option<fn(Progress)>,
    /// With the surfaces, by handle.
    pub textures: FxHashMap<u64, Texture>,
    pub runtime: ops::runtime::DeviceRuntime,
    random: fastrand::Rng,
    checks: LaunchChecks,
    launches: u64,
    /// The nanoseconds that have passed, besides those of the running launch's instructions.
    time: u64,
    spare_warps: Vec<(Registers, Stacks)>,
    spare_blocks: Vec<SharedMemory>,
    #[allow(clippy::vec_box, reason = "they change hands at every step")]
    spare_journals: Vec<Box<Journal>>,
}

/// A launch that has passed the device's checks of its shape.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub kernel: &'a Kernel,
    pub kernel_index: usize,
    pub shape: Launch,
    pub parameters: &'a [u8],
    /// Whether all its blocks must be resident together.
    pub cooperative: bool,
}

pub(crate) struct Outcome {
    /// The allocation and index of each global page that the launch touched.
    pub touched: Vec<(usize, usize)>,
    pub ending: Result<Ending, Refusal>,
}

/// A launch, or one block's part in it while that runs ahead.
struct Run<'a> {
    machine: Hold<'a>,
    job: Job<'a>,
    random: fastrand::Rng,
    sites: SiteCache,
    actors: Actors,
    epoch: Epoch,
    instructions: u64,
    /// The count of instructions when progress was last reported.
    reported_instructions: u64,
    /// How many accesses to a page the race check has seen, which are the dearest part of the work.
    tracked: u64,
    /// The bytes that its instructions and accesses so far are estimated to have allocated.
    cost: u64,
    /// Set when the launch must stop early.
    ending: Option<Result<Ending, Refusal>>,
    probation: Option<Probation>,
    workspace: u64,
    /// Scratch for one operation. The cargo is on its way between registers and memory.
    taints: Vec<Taint>,
    cargo: [Column; 4],
}

struct Turn<'t, 'a> {
    run: &'t mut Run<'a>,
    block: &'t mut BlockState,
    warp: &'t mut Warp,
    /// Those of the path that is running.
    frame: u32,
    trace: Trace,
}

impl Machine {
    pub fn new(config: Config) -> Self {
        crate::lanes::detect_vectors();
        Self {
            memory: Memory::default(),
            origins: Mutex::new(Origins::new()),
            log: Log::default(),
            random: fastrand::Rng::with_seed(config.seed),
            config,
            limits: [8 << 20, 1 << 10, 1 << 20],
            printed: Vec::new(),
            progress_observer: None,
            textures: FxHashMap::default(),
            runtime: Default::default(),
            checks: LaunchChecks::new(),
            launches: 0,
            time: 0,
            spare_warps: Vec::new(),
            spare_blocks: Vec::new(),
            spare_journals: Vec::new(),
        }
    }

    /// Runs a kernel to its end.
    pub fn launch(&mut self, job: Job<'_>) -> Outcome {
        self.launches += 1;
        self.memory.trim_heap();
        if let Err(shortage) = self.memory.spend(PAGE_COST) {
            return Outcome { touched: Vec::new(), ending: Err(shortage.into()) };
        }
        let workspace = job.cooperative.then(|| self.make_workspace()).flatten();
        let random = self.random.clone();
        let mut run = Run::new(Hold::Alone(self), job, workspace.map_or(0, |(_, address)| address), random);
        run.schedule();
        let (races, mut touched) = run.machine.alone().checks.on_launch_end(job.kernel);
        run.report_races(races);
        let Run { ending, instructions, random, .. } = run;
        self.random = random;
        self.time += instructions;
        if matches!(ending, Some(Err(Refusal::OutOfHostMemory { .. }))) {
            self.shed();
        }
        if let Some((index, _)) = workspace {
            touched.retain(|&(allocation, _)| allocation != index);
            self.memory.free(index);
            self.memory.vacate(index);
        }
        Outcome { touched, ending: ending.unwrap_or(Ok(Ending::Completed)) }
    }

    fn make_workspace(&mut self) -> Option<(usize, u64)> {
        let (index, address) = self.memory.allocate_for_system(WORKSPACE_BYTES.into())?;
        self.memory.allocations[index].region.starts_zeroed = true;
        self.memory.page(index, 0).words[0] = WORKSPACE_BYTES.to_le_bytes();
        Some((index, address))
    }
}

impl Turn<'_, '_> {
    #[inline(always)]
    fn checks(&mut self) -> Checks<'_> {
        self.block.checks.for_warp(self.warp.index, &mut self.block.shared, self.run.machine.global())
    }
}

impl Job<'_> {
    fn threads(&self) -> u32 {
        self.shape.block.iter().product()
    }

    fn bytes_of(&self, array: &SharedArray) -> u64 {
        u64::from(match array.size {
            SharedSize::Static(bytes) => bytes,
            SharedSize::Dynamic => self.shape.dynamic_shared_bytes,
            SharedSize::Reserved => RESERVED_SHARED_BYTES,
        })
    }
}

impl<'a> Run<'a> {
    fn new(machine: Hold<'a>, job: Job<'a>, workspace: u64, random: fastrand::Rng) -> Self {
        let per_block = job.threads().div_ceil(32);
        Run {
            machine,
            job,
            random,
            sites: SiteCache::default(),
            actors: Actors { count: job.shape.grid.iter().product::<u32>() * per_block, per_block },
            epoch: Epoch::default(),
            instructions: 0,
            reported_instructions: 0,
            tracked: 0,
            cost: 0,
            ending: None,
            probation: None,
            workspace,
            taints: Vec::new(),
            cargo: Default::default(),
        }
    }

    /// The count of instructions, as the checks keep it.
    #[inline(always)]
    fn time(&self) -> u32 {
        self.instructions as u32
    }

    /// Tells the observer how far the launch is, unless it has just been told.
    fn report_progress(&mut self, blocks_done: u32) {
        if self.instructions >= self.reported_instructions + PROGRESS_INSTRUCTIONS {
            self.reported_instructions = self.instructions;
            let blocks = self.actors.count / self.actors.per_block;
            let progress = Progress { blocks_done, blocks, instructions: self.instructions };
            self.machine.progress_observer.inspect(|observer| observer(progress));
        }
    }

    /// Stops the launch at one of the virtual GPU's own limits, which is no verdict on the kernel.
    #[cold]
    fn give_up(&mut self, why: impl std::fmt::Display) {
        let reason = format!("`{}` was not fully checked: {why}", self.job.kernel.name);
        self.ending.get_or_insert(Err(Refusal::Unfinished(reason)));
    }
}

/// Splits a linear index into x, y and z.
fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}
