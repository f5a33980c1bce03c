//! A kernel as the interpreter runs it: a flat list of operations on 32-bit register slots.

use std::sync::Arc;

use crate::alu::Alu;
use crate::lanes::Plane;
use crate::report::{Location, Site};

/// Names a plane: a register's, or past those, a constant's.
pub(crate) type Slot = u32;
/// Reads as zero and swallows writes.
pub(crate) const NONE: Slot = Slot::MAX;
/// The race check packs an operation's index in 20 bits.
pub(crate) const MAX_OPERATIONS: usize = 1 << 20;

pub(crate) struct Kernel {
    pub name: Arc<str>,
    pub ops: Vec<Op>,
    pub slots: usize,
    pub constants: Arc<[Plane]>,
    /// Slots that some path reads before writing.
    pub unwritten_slots: Vec<Slot>,
    /// The offset and size of each parameter.
    pub parameters: Vec<(usize, usize)>,
    pub parameter_bytes: usize,
    pub local_bytes: u64,
    pub constant_bytes: u64,
    pub shared: Vec<SharedArray>,
    pub required_block: Option<[u32; 3]>,
    pub max_threads: Option<u64>,
    /// Whether one block can observe another without a race.
    pub blocks_communicate: bool,
    /// Whether it can synchronise with the host while it runs.
    pub signals_host: bool,
    pub location: Location,
    /// For each operation, the first that comes from the same place in the source.
    pub places: Vec<u32>,
    /// For each operation, an index in `frames`.
    pub frame_indices: Vec<u32>,
    pub frames: Vec<Frame>,
}

pub(crate) struct Frame {
    pub location: Location,
    pub caller: Option<u32>,
}

pub(crate) struct SharedArray {
    pub name: Arc<str>,
    /// `None` for the array that each launch sizes.
    pub bytes: Option<u32>,
}

impl Kernel {
    pub fn site(&self, pc: u32) -> Site {
        let frame = |index: u32| &self.frames[index as usize];
        let chain =
            std::iter::successors(Some(frame(self.frame_indices[pc as usize])), |it| it.caller.map(frame));
        Site { kernel: self.name.clone(), frames: chain.map(|it| it.location.clone()).collect() }
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.shared.iter().filter_map(|array| array.bytes).map(u64::from).sum()
    }
}

/// One step of a warp. An instruction decodes to one or a few.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub code: Code,
    pub guard: Slot,
    pub guard_negated: bool,
    pub outputs: [Slot; 4],
    /// The low and high planes of up to four operands, unless [`Code`] says otherwise.
    pub inputs: [Slot; 8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Code {
    Alu(Alu),
    Special(Special),
    /// Fills one output per word; less than a word is zero-extended.
    Load(Transfer),
    /// Takes the address, and then one plane per word.
    Store(Transfer),
    Atomic(Transfer, Update),
    Fence(Scope),
    Branch(u32),
    /// Takes the barrier's number and a predicate to reduce.
    Barrier(Barrier),
    /// Takes the member mask first.
    Collective(Collective),
    Sleep,
    Exit,
    Trap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    Warp,
    /// The mask of lanes below, equal to and above this one, as chosen.
    LaneMask {
        below: bool,
        equal: bool,
        above: bool,
    },
    ActiveMask,
    DynamicSharedBytes,
}

/// The shape of a memory access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Transfer {
    pub space: Space,
    pub offset: i32,
    /// 1, 2, 4, 8 or 16 for each lane.
    pub bytes: u8,
    /// The size of one element of a vector, which is the unit of atomicity.
    pub element_bytes: u8,
    /// `None` for a plain (weak) access.
    pub scope: Option<Scope>,
    pub acquire: bool,
    pub release: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    Parameter,
    Shared,
    Global,
    Generic,
}

/// The threads that a strong operation synchronises with. With one GPU, `.sys` is `.gpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Block,
    Device,
}

/// What an atomic leaves in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Update {
    Combine(Alu),
    Exchange,
    CompareAndSwap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Barrier {
    /// Whether every thread must reach this very instruction.
    pub aligned: bool,
    pub tally: Option<Tally>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tally {
    Any,
    All,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Collective {
    Barrier,
    Shuffle(Shuffle),
    Ballot,
    Any,
    All,
    Uniform,
    MatchAny,
    Reduce(Alu),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}
