//! The interpreter. A [`Run`] is one launch; its scheduler gives each warp a [`Turn`] at a time.

mod access;
mod arithmetic;
mod atomic;
mod block;
mod collective;
mod interpreter;
mod paths;
mod registers;
mod reporting;
mod scheduler;

use truewarp_driver::Launch;

use crate::checks::definedness::Origins;
use crate::checks::ordering::{Actors, Releases};
use crate::checks::progress::Epoch;
use crate::checks::race::Conflict;
use crate::config::Config;
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::modules::{Ending, Refusal};
use crate::report::Log;
use block::{BlockState, Warp};
use registers::{Registers, Taint};

/// Actor numbers are 32 bits wide, and one launch must not use them all.
pub(crate) const MAX_WARPS: u64 = 1 << 31;

/// The state that outlives a launch.
pub(crate) struct Machine {
    pub memory: Memory,
    pub origins: Origins,
    pub log: Log,
    pub config: Config,
    /// By [`Limit`](crate::modules::Limit).
    pub limits: [u64; 3],
    pub printed: Vec<u8>,
    random: fastrand::Rng,
    next_actor: u32,
    spare_registers: Vec<Registers>,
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

struct Run<'a> {
    machine: &'a mut Machine,
    job: Job<'a>,
    actors: Actors,
    /// Those in global memory; each block has its own for shared memory.
    releases: Releases,
    epoch: Epoch,
    instructions: u64,
    halted: bool,
    /// The allocation and index of each global page that it has touched.
    touched: Vec<(usize, usize)>,
    /// Scratch for one operation.
    taints: Vec<Taint>,
    conflicts: Vec<Conflict>,
}

struct Turn<'t, 'a> {
    run: &'t mut Run<'a>,
    block: &'t mut BlockState,
    warp: &'t mut Warp,
}

impl Machine {
    pub fn new(config: Config) -> Self {
        Self {
            memory: Memory::default(),
            origins: Origins::new(),
            log: Log::default(),
            random: fastrand::Rng::with_seed(config.seed),
            config,
            limits: [8 << 20, 1 << 10, 1 << 20],
            printed: Vec::new(),
            next_actor: 1,
            spare_registers: Vec::new(),
        }
    }

    /// Runs a kernel to its end.
    pub fn launch(&mut self, job: Job<'_>) -> Outcome {
        let per_block = job.threads().div_ceil(32);
        let count = job.shape.grid.iter().product::<u32>() * per_block;
        if self.next_actor.checked_add(count).is_none() {
            self.memory.spares.drop_tracks();
            self.next_actor = 1;
        }
        let actors = Actors { first: self.next_actor, count, per_block };
        self.next_actor += count;
        let mut run = Run {
            machine: self,
            job,
            actors,
            releases: Releases::default(),
            epoch: Epoch::default(),
            instructions: 0,
            halted: false,
            touched: Vec::new(),
            taints: Vec::new(),
            conflicts: Vec::new(),
        };
        run.schedule();
        let touched = run.touched;
        let Memory { allocations, spares, .. } = &mut self.memory;
        for &(allocation, index) in &touched {
            let page = allocations[allocation].region.page(index, spares);
            spares.keep_tracks(page, false);
        }
        Outcome { touched, ending: Ok(Ending::Completed) }
    }
}

impl Job<'_> {
    fn threads(&self) -> u32 {
        self.shape.block.iter().product()
    }
}

/// Splits a linear index into x, y and z.
fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}
