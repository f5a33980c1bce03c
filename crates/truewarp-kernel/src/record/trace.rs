//! The trace being recorded on this thread.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::origins::Origins;
use super::replay::Log;
use super::{
    Class, Instruction, Label, Operand, Register, SideEffect, Word, optimize::optimize, spill::spill,
};

/// A misuse of the kernel language that only shows while the kernel is traced.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: {message}")]
pub struct TraceError {
    message: String,
    location: &'static Location<'static>,
}

impl TraceError {
    #[track_caller]
    pub(crate) fn new(message: impl Into<String>) -> TraceError {
        TraceError::at(Location::caller(), message)
    }

    pub(crate) fn at(location: &'static Location<'static>, message: impl Into<String>) -> TraceError {
        TraceError { message: message.into(), location }
    }
}

/// A source position, and the call of the device function that it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub location: &'static Location<'static>,
    /// An index into [`Recording::calls`].
    pub call: Option<usize>,
}

impl Site {
    #[track_caller]
    pub fn here() -> Site {
        Site { location: Location::caller(), call: with(|trace| trace.call) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedArray {
    pub bytes: u32,
}

/// What a finished trace leaves for the printer.
#[derive(Clone, Default)]
pub(crate) struct Recording {
    pub threads: u32,
    /// Of the GPU that it is for.
    pub compute_capability: u32,
    pub body: Vec<Instruction>,
    pub shared: Vec<SharedArray>,
    pub calls: Vec<(&'static str, Site)>,
    pub registers: usize,
    pub local_bytes: usize,
    /// Why it must not be compiled. The library may still trace it again with a smaller tile.
    pub too_large: Option<TraceError>,
    /// Whether it asks for the position of its block, and so can be launched in several dimensions.
    pub has_grid: bool,
    /// See [`Kernel::borrows`](crate::Kernel::borrows).
    pub borrows: Vec<usize>,
}

type Expression = (Cow<'static, str>, Vec<Operand>);

#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub recording: Recording,
    id: u16,
    call: Option<usize>,
    labels: u32,
    /// The scope of each register, and whether each scope is still open.
    scope_of: Vec<usize>,
    open: Vec<bool>,
    scope: usize,
    known: FxHashMap<Expression, Register>,
    /// Registers that hold another word plus a constant, which an address can absorb.
    pub sums: FxHashMap<Register, (Word, u64)>,
    pub origins: Rc<Origins>,
    pub evaluation: Option<Evaluation>,
    /// How often a long array has had an index that is not constant.
    pub slow_indices: usize,
    /// The registers of each [`Erased`](crate::erased::Erased).
    pub erased: Vec<Vec<Word>>,
    /// Those of its blocks, if it is a user's kernel.
    pub dimensions: Option<[u32; 3]>,
    /// Each jump, with the scope that it was made in.
    pub jumps: Vec<(Label, usize)>,
    /// The result of each function that has met a `return`, by the label of its end.
    pub results: Vec<FunctionResult>,
    pub(super) facts: Vec<Label>,
    /// The user's line that opened the innermost region, and the call that it lies in.
    pub(super) region: Option<Site>,
    pub(super) error: Option<TraceError>,
    /// Whether what is being recorded will be thrown away and recorded again.
    pub(super) is_trial: bool,
    pub(super) is_replay: bool,
    pub(super) log: Option<Rc<RefCell<Log>>>,
}

/// The outermost operator that is being traced.
#[derive(Clone)]
pub(crate) struct Evaluation {
    pub scope: usize,
    /// Where its instructions start.
    pub start: usize,
    /// Records the report of a bad index. It is set once the operator borrows a slice.
    pub report: Option<Rc<dyn Fn(Word)>>,
    /// Whether an index was bad, and the first that was. They exist from its first read on.
    pub failure: Option<[Register; 2]>,
}

#[derive(Clone)]
pub(crate) struct FunctionResult {
    pub end: Label,
    pub lengths: Vec<usize>,
    pub registers: Vec<Word>,
}

/// How many of each thing a trace has numbered.
pub(super) struct Marks([usize; 8]);

/// What a region added to those.
pub(super) struct Growth {
    scope_of: Vec<usize>,
    scopes: usize,
    labels: u32,
    shared: Vec<SharedArray>,
    calls: Vec<(&'static str, Site)>,
    erased: Vec<Vec<Word>>,
    jumps: Vec<(Label, usize)>,
    results: Vec<FunctionResult>,
    facts: Vec<Label>,
}

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
    static TRACES_BEGUN: Cell<u16> = const { Cell::new(0) };
}

impl Trace {
    pub fn register(&mut self, class: Class) -> Register {
        self.register_in(self.scope, class)
    }

    pub fn scope(&self) -> usize {
        self.scope
    }

    /// A register that lives as long as `scope`, which is open.
    pub fn register_in(&mut self, scope: usize, class: Class) -> Register {
        self.scope_of.push(scope);
        Register { trace: self.id, index: self.scope_of.len() as u32 - 1, class }
    }

    pub(super) fn marks(&self) -> Marks {
        let Recording { shared, calls, .. } = &self.recording;
        Marks([
            self.scope_of.len(),
            self.open.len(),
            shared.len(),
            calls.len(),
            self.erased.len(),
            self.jumps.len(),
            self.results.len(),
            self.facts.len(),
        ])
    }

    pub(super) fn growth_since(
        &self,
        &Marks([registers, scopes, shared, calls, erased, jumps, results, facts]): &Marks,
    ) -> Growth {
        Growth {
            scope_of: self.scope_of[registers..].to_vec(),
            scopes: self.open.len() - scopes,
            labels: self.labels,
            shared: self.recording.shared[shared..].to_vec(),
            calls: self.recording.calls[calls..].to_vec(),
            erased: self.erased[erased..].to_vec(),
            jumps: self.jumps[jumps..].to_vec(),
            results: self.results[results..].to_vec(),
            facts: self.facts[facts..].to_vec(),
        }
    }

    /// Numbers all that a region did, so that what follows it is numbered as if it had run.
    pub(super) fn grow(&mut self, growth: &Growth) {
        self.scope_of.extend_from_slice(&growth.scope_of);
        self.open.resize(self.open.len() + growth.scopes, false);
        self.labels = growth.labels;
        self.recording.shared.extend_from_slice(&growth.shared);
        self.recording.calls.extend_from_slice(&growth.calls);
        self.erased.extend_from_slice(&growth.erased);
        self.jumps.extend_from_slice(&growth.jumps);
        self.results.extend_from_slice(&growth.results);
        self.facts.extend_from_slice(&growth.facts);
    }

    /// Keeps later code from reusing a value of an arm, in a kernel whose replays may leave that arm out.
    pub fn forget(&mut self, instruction: &Instruction) {
        if self.dimensions.is_some() && instruction.effect == SideEffect::None {
            let expression = (instruction.opcode.clone(), instruction.inputs.clone());
            if self.known.get(&expression) == instruction.outputs.first() {
                self.known.remove(&expression);
            }
        }
    }

    pub fn is_under_control_flow(&self) -> bool {
        self.scope != 0
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    /// The innermost first.
    fn open_calls(&self) -> impl Iterator<Item = (&'static str, Site)> {
        let call = |index: Option<usize>| index.map(|index| self.recording.calls[index]);
        std::iter::successors(call(self.call), move |(_, site)| call(site.call))
    }

    /// The user's line that `location` stands for. Within this crate, that is the region or the call around it.
    pub(super) fn users_site(&self, location: &'static Location<'static>) -> Site {
        let is_ours =
            |site: &Site| site.location.file().starts_with(file!().trim_end_matches("record/trace.rs"));
        let here = Site { location, call: self.call };
        let mut sites = std::iter::once(here).chain(self.open_calls().map(|(_, site)| site));
        let of_region = |site: Site| self.region.filter(|region| region.call == site.call);
        sites.find_map(|site| if is_ours(&site) { of_region(site) } else { Some(site) }).unwrap_or(here)
    }

    /// Keeps the first error. It names the callers, as the line itself may lie inside a collective.
    fn fail(&mut self, mut error: TraceError) {
        for (function, site) in self.open_calls() {
            error.message += &format!("\n  in `{function}`, called at {}", site.location);
        }
        self.error.get_or_insert(error);
    }

    pub fn in_scope(&self, word: Word) -> bool {
        word.as_register().is_none_or(|register| {
            register.trace == self.id
                && self
                    .scope_of
                    .get(register.index as usize)
                    .is_some_and(|&scope| self.open.get(scope) == Some(&true))
        })
    }

    /// Keeps a value of a branch that, being predicated, has computed it in every thread.
    pub fn bring_into_scope(&mut self, word: Word) {
        if let Some(register) = word.as_register().filter(|_| self.error.is_none() && !self.in_scope(word)) {
            self.scope_of[register.index as usize] = self.scope;
            // What it is the sum of stays behind.
            self.sums.remove(&register);
        }
    }

    /// Records an error if `word` has no value here.
    pub fn require(&mut self, word: Word, location: &'static Location<'static>) {
        if !self.in_scope(word) {
            let message = "this value was computed in a branch, loop or kernel that has ended; \
                           return it from the `if`, or assign it to a `let mut` declared outside";
            self.fail(TraceError { message: message.into(), location });
        }
    }

    fn push(&mut self, mut instruction: Instruction) {
        let location = instruction.site.location;
        instruction.reads().for_each(|word| self.require(*word, location));
        instruction.outputs.iter().for_each(|&output| self.require(output.into(), location));
        self.recording.body.push(instruction);
    }
}

#[track_caller]
pub(crate) fn with<R>(action: impl FnOnce(&mut Trace) -> R) -> R {
    TRACE
        .with_borrow_mut(|trace| trace.as_mut().map(action))
        .expect("device code runs only while a kernel is traced: call it from `Kernel::trace`")
}

/// Runs `body` against a fresh trace.
pub(crate) fn record(
    threads: u32,
    compute_capability: u32,
    body: Box<dyn FnOnce() + '_>,
) -> Result<Recording, TraceError> {
    /// Puts the outer trace back even if `body` panics.
    struct Restore(Option<Trace>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TRACE.set(self.0.take());
        }
    }

    let id = TRACES_BEGUN.replace(TRACES_BEGUN.get().wrapping_add(1));
    let recording = Recording { threads, compute_capability, ..Recording::default() };
    let _outer = Restore(TRACE.replace(Some(Trace { recording, id, open: vec![true], ..Trace::default() })));
    body();
    let mut trace = with(std::mem::take);
    if let Some(error) = trace.error {
        return Err(error);
    }
    trace.recording.registers = trace.scope_of.len();
    optimize(&mut trace.recording);
    spill(&mut trace.recording)?;
    Ok(trace.recording)
}

/// As [`fail`], at another place.
pub(crate) fn fail_at(location: &'static Location<'static>, message: &str) {
    with(|trace| trace.fail(TraceError::at(location, message)));
}

/// Makes the trace fail. Tracing goes on, so that callers need no error path.
#[track_caller]
pub(crate) fn fail(message: impl Into<String>) {
    let error = TraceError::new(message);
    with(|trace| trace.fail(error));
}

pub(crate) fn emit(instruction: Instruction) {
    with(|trace| trace.push(instruction));
}

/// The result of an instruction without effects, reusing an equal one that is still in scope.
#[track_caller]
pub(crate) fn compute<I: Into<Operand>>(
    opcode: impl Into<Cow<'static, str>>,
    class: Class,
    inputs: impl IntoIterator<Item = I>,
) -> Word {
    let mut instruction = Instruction::new(opcode, SideEffect::None);
    instruction.inputs = inputs.into_iter().map(Into::into).collect();
    let expression = (instruction.opcode.clone(), instruction.inputs.clone());
    with(|trace| match trace.known.get(&expression) {
        Some(&twin) if trace.in_scope(twin.into()) => twin.into(),
        _ => {
            let result = trace.register(class);
            trace.known.insert(expression, result);
            trace.push(instruction.output(result));
            result.into()
        }
    })
}

/// Code that is recorded apart from the trace. The values it computes go out of scope when it closes.
pub(crate) struct TraceScope {
    outer: usize,
    outer_body: Vec<Instruction>,
}

impl TraceScope {
    pub fn open() -> TraceScope {
        with(|trace| {
            trace.open.push(true);
            let outer = std::mem::replace(&mut trace.scope, trace.open.len() - 1);
            TraceScope { outer, outer_body: std::mem::take(&mut trace.recording.body) }
        })
    }

    pub fn close(self) -> Vec<Instruction> {
        with(|trace| {
            trace.open[std::mem::replace(&mut trace.scope, self.outer)] = false;
            std::mem::replace(&mut trace.recording.body, self.outer_body)
        })
    }
}

/// Records `body` once, and returns whether a trial before that recorded the same. Trials make no trials
/// of their own, so the cost does not double with each level of nesting.
pub(crate) fn same_each_time(body: &mut dyn FnMut()) -> bool {
    if with(|trace| trace.is_trial || trace.is_replay || trace.error.is_some()) {
        body();
        return true;
    }
    let before = with(|trace| {
        let before = trace.clone();
        trace.is_trial = true;
        before
    });
    body();
    let Some(trial) = with(|trace| trace.error.is_none().then(|| std::mem::replace(trace, before))) else {
        return true;
    };
    body();
    with(|trace| {
        let is_same = trace.recording.body == trial.recording.body;
        // A value kept from the trial may be out of scope, but the caller can name the cause better.
        trace.error.take_if(|_| !is_same);
        is_same
    })
}

/// Marks what `body` records as part of a call to `function`, so that findings show the caller too.
#[track_caller]
pub fn inlined<R>(function: &'static str, body: impl FnOnce() -> R) -> R {
    let site = enter(function);
    let result = body();
    leave(site);
    result
}

#[track_caller]
fn enter(function: &'static str) -> Site {
    let site = Site::here();
    with(|trace| {
        trace.call = Some(trace.recording.calls.len());
        trace.recording.calls.push((function, site));
    });
    site
}

fn leave(site: Site) {
    with(|trace| trace.call = site.call);
}
