//! What a stream or a graph's node can be asked to do.

pub mod launches;
pub mod routines;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use truewarp_vgpu::system::{Comparison, Origin, Payload, System, Word};

use self::routines::Routine;
use crate::handles::Handle;
use crate::runtime::code::kernels::Launch;
use crate::runtime::memory::transfers::{Fill, Memcpy, Owners};
use crate::runtime::memory::view::MemoryView;
use crate::status::{Result, require};

/// One of the virtual GPU's streams. A CUDA stream has one, and a graph one for each branch.
pub use truewarp_driver::Stream as Channel;

/// `CUgraphNodeType`, with which the runtime agrees.
pub mod node_type {
    pub const KERNEL: i32 = 0;
    pub const COPY: i32 = 1;
    pub const FILL: i32 = 2;
    pub const HOST: i32 = 3;
    pub const GRAPH: i32 = 4;
    pub const EMPTY: i32 = 5;
    pub const WAIT_EVENT: i32 = 6;
    pub const RECORD_EVENT: i32 = 7;
    pub const SIGNAL_SEMAPHORE: i32 = 8;
    pub const WAIT_SEMAPHORE: i32 = 9;
    pub const ALLOCATE: i32 = 10;
    pub const FREE: i32 = 11;
    pub const BATCH: i32 = 12;
    pub const CONDITIONAL: i32 = 13;
}

#[derive(Clone)]
pub enum Work {
    Nothing,
    Launch(Launch),
    /// A call of cuBLAS.
    Routine(Routine),
    /// In a graph, with the owners of its ordinary host memory.
    Copy(Memcpy, Owners),
    /// Its source was ordinary host memory, and these are the bytes that it held when the call was made.
    StagedCopy(Memcpy, Arc<[u8]>),
    /// Its source is ordinary host memory that the host must leave alone until it has waited.
    DeferredCopy(Memcpy),
    Fill(Fill),
    Values(Arc<[ValueOperation]>),
    Callback(Callback),
    Record(Handle),
    Wait(Handle),
    /// By the allocation's number.
    Allocate(usize),
    /// By address, since it may be wrong.
    Free(u64),
    /// Only ever a node's, which owns the graph.
    Graph(Handle),
    /// Only ever a node's too.
    Conditional(Conditional),
}

#[derive(Clone, Copy)]
pub enum ValueOperation {
    Write(Word),
    Wait(Word, Comparison),
}

pub type HostFunction = extern "C" fn(*mut c_void);
pub type StreamCallback = extern "C" fn(Handle, i32, *mut c_void);

/// The number is the program's own pointer.
#[derive(Clone, Copy)]
pub enum Callback {
    Plain(HostFunction, usize),
    WithStatus(StreamCallback, Handle, usize),
}

impl Work {
    pub fn copy(copy: Memcpy) -> Work {
        Work::Copy(copy, Owners::default())
    }

    /// Readies it for a node, which runs it long after the call has returned.
    pub fn kept(self, memory: MemoryView<'_>) -> Work {
        match self {
            Work::Copy(copy, _) | Work::DeferredCopy(copy) => Work::Copy(copy, copy.owners(memory)),
            work => work,
        }
    }

    /// CUDA's number for a node of this type.
    pub fn node_type(&self) -> i32 {
        match self {
            Work::Launch(_) | Work::Routine(_) => node_type::KERNEL,
            Work::Copy(..) | Work::StagedCopy(..) | Work::DeferredCopy(_) => node_type::COPY,
            Work::Fill(_) => node_type::FILL,
            Work::Callback(_) => node_type::HOST,
            Work::Graph(_) => node_type::GRAPH,
            Work::Nothing => node_type::EMPTY,
            Work::Wait(_) => node_type::WAIT_EVENT,
            Work::Record(_) => node_type::RECORD_EVENT,
            Work::Allocate(_) => node_type::ALLOCATE,
            Work::Free(_) => node_type::FREE,
            Work::Values(_) => node_type::BATCH,
            Work::Conditional(_) => node_type::CONDITIONAL,
        }
    }

    /// The graphs that a node with this work owns.
    pub fn graphs(&self) -> &[Handle] {
        match self {
            Work::Graph(child) => std::slice::from_ref(child),
            Work::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }
}

const IF: u32 = 0;
const WHILE: u32 = 1;
const SWITCH: u32 = 2;
const MAX_BODIES: u32 = 1 << 16;

#[derive(Clone)]
pub struct Conditional {
    pub condition: Handle,
    form: u32,
    /// Graphs, which the node owns. The program holds a pointer to this list.
    pub bodies: Arc<[Handle]>,
}

impl Conditional {
    /// `new_body` is called once for each body.
    pub fn new(condition: Handle, form: u32, count: u32, new_body: impl FnMut() -> Handle) -> Result<Self> {
        let is_sound = matches!((form, count), (IF, 1 | 2) | (WHILE, 1) | (SWITCH, 1..=MAX_BODIES));
        require(is_sound, "that type of conditional node cannot have that many bodies")?;
        Ok(Self { condition, form, bodies: std::iter::repeat_with(new_body).take(count as usize).collect() })
    }

    /// The index of the body that a value of the condition selects. There may be no such body.
    pub fn body_for(&self, value: u32) -> usize {
        if self.form == SWITCH { value as usize } else { usize::from(value == 0) }
    }

    pub fn is_loop(&self) -> bool {
        self.form == WHILE
    }
}

/// Work in a queue.
pub struct QueuedWork {
    pub origin: Origin,
    pub work: Work,
    /// How many pieces of work its kernel and that kernel's children have queued.
    pub descendants: AtomicUsize,
}

impl QueuedWork {
    pub fn of(payload: &Payload) -> &QueuedWork {
        payload.downcast_ref().expect("only jobs are queued")
    }
}

/// Whether more than callbacks is left to run.
pub fn holds_work(gpu: &System) -> bool {
    gpu.queued()
        .any(|it| !matches!(QueuedWork::of(it).work, Work::Callback(_) | Work::Allocate(_) | Work::Free(_)))
}
