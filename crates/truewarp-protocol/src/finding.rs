//! A finding as it leaves the checked process.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::{Deserialize, Serialize};

/// One bug. In any of its texts, the command demangles the names that stand in backticks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    /// Such as `out-of-bounds`.
    pub kind: String,
    /// A leak is sent as a warning; the command applies `--leak-check`.
    pub severity: Severity,
    /// What happened, in one line.
    pub message: String,
    /// The places at fault, such as both sides of a race.
    pub sites: Vec<Site>,
    /// Places that help to explain it, such as the launch. They do not tell one cause from another.
    pub context: Vec<Site>,
    /// The memory concerned.
    pub allocation: Option<Allocation>,
    /// Facts that belong to no place.
    pub notes: Vec<String>,
    /// What it does on a real GPU.
    pub why: String,
    /// The usual fix.
    pub hint: String,
    /// How many times it happened.
    pub count: u64,
    /// Its particulars as data.
    pub facts: Facts,
}

/// What the command needs to word a finding as compute-sanitizer would. Each is given only if it applies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    /// The memory concerned: `global`, `shared`, `local`, `constant` or `heap`.
    pub space: Option<String>,
    /// The address of the allocation.
    pub address: Option<u64>,
    /// Where in its object.
    pub offset: Option<i64>,
    /// The size of the access, of the load that brought an undefined value, or of what is leaked or unused.
    pub bytes: Option<u64>,
    /// What the first sites do: `read`, `write`, `atomic update`, `allocation` or `free`.
    pub actions: Vec<String>,
    /// The threads at the first sites.
    pub threads: Vec<Thread>,
    /// Whether a kernel freed a block of its heap for the second time.
    pub is_double_free: bool,
    /// The call that returned an error.
    pub failed_call: Option<FailedCall>,
}

/// A thread of a launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// Its `blockIdx`.
    pub block: [u32; 3],
    /// Its `threadIdx`.
    pub index: [u32; 3],
}

/// A call that returned an error.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct FailedCall {
    /// Such as `cudaMalloc`.
    pub function: String,
    /// Such as `cudaErrorMemoryAllocation`.
    pub error: String,
    /// Such as 2.
    pub code: i32,
    /// Such as "out of memory".
    pub description: String,
}

impl Finding {
    /// Equal for the same fault at the same places, in any launch, process or schedule.
    pub fn cause(&self) -> u64 {
        let mut places: Vec<_> = self.sites.iter().filter_map(|site| site.stack.identity()).collect();
        places.sort_unstable();
        places.dedup();
        let made = self.allocation.as_ref().and_then(|allocation| allocation.made.identity());
        let stand_in = places.is_empty().then_some((&self.message, made));
        hash((&self.kind, self.severity, places, stand_in))
    }

    /// Also tells apart what a suppression can, such as the calls that launched the kernel. The command
    /// judges each variant, and merges those that are left.
    pub fn variant(&self) -> u64 {
        let stacks: Vec<_> = self.sites.iter().chain(&self.context).map(|site| &site.stack).collect();
        hash((self.cause(), stacks, &self.facts.space, self.facts.bytes, &self.facts.failed_call))
    }
}

impl Site {
    /// How the label of a kernel's launch ends.
    pub const LAUNCHED: &str = " was launched";

    /// The label of the launch of `kernel`.
    pub fn launch_label(kernel: impl std::fmt::Display) -> String {
        format!("{kernel}{}", Site::LAUNCHED)
    }
}

/// A hash that every process of one build agrees on.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// How sure a finding is to be a bug.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A pattern known to be harmless.
    Note,
    /// Perhaps a bug.
    Warning,
    /// A bug.
    #[default]
    Error,
}

/// A place, and what happened there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    /// Such as "write by block 0, thread 3".
    pub label: String,
    /// Where.
    pub stack: Stack,
}

/// A place and its callers, innermost first.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub enum Stack {
    /// Nothing is known of it.
    #[default]
    Unknown,
    /// In a kernel.
    Device {
        /// The kernel's name in the PTX.
        kernel: String,
        /// Inlined and real callers alike.
        frames: Vec<Frame>,
    },
    /// In host code. The command drops the frames of the drop-in library itself.
    Host(Vec<HostFrame>),
    /// In host code that Python called.
    Python {
        /// The native code inside the call, without the interpreter's own.
        native: Vec<HostFrame>,
        /// The Python functions.
        frames: Vec<Frame>,
    },
}

impl Stack {
    /// Leaves out the names of functions, so that the instances of a template share their findings.
    fn identity(&self) -> Option<u64> {
        match self {
            Stack::Unknown => None,
            Stack::Device { kernel, frames } => {
                let has_source = frames.iter().any(|frame| frame.file != Frame::PTX);
                let places: Vec<_> = frames.iter().map(|at| (&at.file, at.line, at.column)).collect();
                Some(hash((places, (!has_source).then_some(kernel))))
            }
            Stack::Host(frames) => Some(hash(frames)),
            Stack::Python { .. } => Some(hash(self)),
        }
    }
}

/// A position in a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path as the compiler wrote it, or [`Frame::PTX`].
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
    /// The mangled name of the function that holds it.
    pub function: Option<String>,
}

impl Frame {
    /// The file of device code with no line information. The position is then in the PTX text.
    pub const PTX: &str = "<ptx>";
}

/// A return address, which the command resolves with the object's debug information.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostFrame {
    /// The absolute path of the executable or shared library.
    pub object: String,
    /// The address less the object's load bias (`dlpi_addr`). The byte before it is looked up, so
    /// add 1 to an address that is not a return address.
    pub offset: u64,
}

/// A block of memory that the host allocated.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Allocation {
    /// What the message calls it, such as "allocation 2".
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Where it was allocated.
    pub made: Stack,
    /// Where it was freed, if it has been.
    pub freed: Option<Stack>,
}
