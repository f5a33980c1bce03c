//! The stream captures that are open, and each stream's part in one.

use super::threads;
use crate::handles::{Handle, Object, Table};
use crate::runtime::graphs::{EarlyEdges, EdgeData};
use crate::status::{Error, Result, Status};

/// Which threads may not allocate or wait while a capture is open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn from_code(code: i32) -> Result<Mode> {
        let mode = [Mode::Global, Mode::ThreadLocal, Mode::Relaxed].get(code as usize).copied();
        mode.ok_or_else(|| Status::InvalidValue.because(format_args!("{code} is not a capture mode")))
    }
}

pub struct Capture {
    pub graph: Handle,
    /// Whether the graph is the program's own.
    is_borrowed: bool,
    pub first_stream: Handle,
    mode: Mode,
    thread: u64,
    pub is_invalidated: bool,
}

impl Capture {
    /// Whether the calling thread may end it.
    pub fn may_end_here(&self) -> bool {
        self.mode == Mode::Relaxed || self.thread == threads::number()
    }
}

impl Object for Capture {
    const NOUN: &str = "capture that recorded the event";
    const INVALID: Status = Status::InvalidValue;
}

/// A stream's part in a capture.
#[derive(Clone)]
pub struct Capturing {
    pub capture: Handle,
    /// The nodes that its next work depends on.
    pub after: Vec<Handle>,
    pub early: EarlyEdges,
    /// The node of its own last work, or null.
    pub last: Handle,
    /// The data of each edge, while the program may hold it.
    pub lent_edges: Vec<EdgeData>,
}

impl Capturing {
    pub fn new(capture: Handle, after: Vec<Handle>, early: EarlyEdges) -> Self {
        Self { capture, after, early, last: Handle::NULL, lent_edges: Vec::new() }
    }

    /// A node that it depends on in both ways keeps the plain edge.
    pub fn extend(&mut self, nodes: Vec<Handle>, mut early: EarlyEdges) {
        self.early.retain(|node, _| {
            self.after.contains(node) && (early.contains_key(node) || !nodes.contains(node))
        });
        early.retain(|node, _| !self.after.contains(node));
        self.early.extend(early);
        self.after.extend(nodes);
        self.after.sort();
        self.after.dedup();
    }
}

#[derive(Default)]
pub struct Captures {
    table: Table<Capture>,
}

impl Captures {
    /// The calling thread begins it.
    pub fn open(&mut self, graph: Handle, is_borrowed: bool, first_stream: Handle, mode: Mode) -> Handle {
        let thread = threads::number();
        self.table.add(Capture { graph, is_borrowed, first_stream, mode, thread, is_invalidated: false })
    }

    /// Returns its graph, unless that is the program's own.
    pub fn close(&mut self, capture: Handle) -> Option<Handle> {
        self.table.0.remove(&capture).filter(|it| !it.is_borrowed).map(|it| it.graph)
    }

    pub fn get(&self, capture: Handle) -> Result<&Capture> {
        self.table.lookup(capture)
    }

    pub fn is_empty(&self) -> bool {
        self.table.0.is_empty()
    }

    /// Marks a capture as failed, if it is still open.
    pub fn invalidate(&mut self, capture: Handle, error: Error) -> Error {
        self.table.0.entry(capture).and_modify(|it| it.is_invalidated = true);
        error
    }

    /// The graph of a capture that has not failed.
    pub fn valid_graph(&self, capture: Handle) -> Result<Handle> {
        match self.get(capture)? {
            Capture { is_invalidated: true, .. } => {
                Err(Status::CaptureInvalidated.because("an earlier call was not allowed in the capture"))
            }
            found => Ok(found.graph),
        }
    }

    /// Invalidates the captures whose modes bind the calling thread, which is in `mode`, and fails if there are any.
    pub fn forbid_strict(&mut self, mode: Mode) -> Result {
        let thread = threads::number();
        self.forbid(|_, capture| match (mode, capture.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => capture.thread == thread,
        })
    }

    /// Invalidates the captures that are chosen, and fails if there are any.
    pub fn forbid(&mut self, is_chosen: impl Fn(Handle, &Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for (_, capture) in self.table.0.iter_mut().filter(|(handle, capture)| is_chosen(**handle, capture)) {
            capture.is_invalidated = true;
            outcome = Err(
                Status::CaptureUnsupported.because("the call is not allowed while a stream is capturing")
            );
        }
        outcome
    }
}
