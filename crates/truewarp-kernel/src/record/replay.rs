//! Finds host state that a traced branch or loop changes.
//!
//! The tracer runs each arm once, whichever threads will take it. So if an arm sets a `Cell`, a static or a captured
//! local, all that follows sees the change, in every thread. No type can rule that out, since any function may hide it.
//!
//! A user's kernel is therefore traced again, with some regions (arms and loops) left out and their first recording
//! put in their place. A region that changes nothing on the host makes no difference. One that does must be left out
//! while the code that sees the change runs. Where the two part, they are siblings `i < j`, or `j` is their parent, and
//! some bit is clear in `i` and set in `j`. So one replay for each depth and bit finds every such pair.
//!
//! State outside the kernel keeps its change from one trace to the next. It shows as a difference between two outlines,
//! which leave out every region, from before and after the first recording.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::rc::Rc;

use super::trace::{Growth, Marks, Trace};
use super::{Instruction, Label, Site, TraceScope, Word, fail_at, with};

/// What a region did when it was first traced.
pub(crate) struct Logged {
    location: Option<&'static Location<'static>>,
    children: Vec<Rc<Logged>>,
    /// For each depth below it, the bits that it takes to number any siblings there, and their parent after them.
    bits: Vec<u32>,
    body: Vec<Instruction>,
    pub lengths: Vec<usize>,
    pub result: Vec<Word>,
    growth: Growth,
}

fn bits_below(children: &[Rc<Logged>]) -> Vec<u32> {
    let mut bits = vec![usize::BITS - children.len().leading_zeros()];
    for child in children {
        bits.resize(bits.len().max(child.bits.len() + 1), 0);
        bits[1..].iter_mut().zip(&child.bits).for_each(|(most, &own)| *most = own.max(*most));
    }
    bits
}

/// Says of the region at a path of sibling numbers whether to leave it out.
type SkipRule = Rc<dyn Fn(&[usize], &Logged) -> bool>;

pub(crate) enum Log {
    /// Runs no region, unless its value has a shape that only it can tell.
    Outlining {
        has_regions: bool,
    },
    /// The finished children of each open region.
    Writing(Vec<Vec<Rc<Logged>>>),
    Replaying {
        plan: SkipRule,
        roots: Vec<Rc<Logged>>,
        path: Vec<usize>,
    },
}

/// A branch's arm, or a loop, that is being traced.
pub(crate) struct ControlRegion {
    scope: TraceScope,
    /// That of the region around it.
    outer: Option<Site>,
    /// `None` unless the kernel is checked.
    log: Option<(Rc<RefCell<Log>>, Marks)>,
    skipped: Option<Rc<Logged>>,
}

impl ControlRegion {
    #[track_caller]
    pub fn open() -> ControlRegion {
        let scope = TraceScope::open();
        // Operators are pure.
        let is_checked = |trace: &Trace| !trace.is_trial && trace.evaluation.is_none();
        let log =
            with(|trace| trace.log.clone().filter(|_| is_checked(trace)).map(|log| (log, trace.marks())));
        let skipped = log.as_ref().and_then(|(log, _)| log.borrow_mut().enter());
        let location = Location::caller();
        let outer = log.as_ref().and_then(|_| with(|trace| trace.region.replace(trace.users_site(location))));
        ControlRegion { scope, outer, log, skipped }
    }

    /// Whether regions are left out and nothing is known of their values.
    pub fn is_outlined(&self) -> bool {
        self.log.as_ref().is_some_and(|(log, _)| matches!(*log.borrow(), Log::Outlining { .. }))
    }

    /// Lets an outlined region run whole, since only it can tell the shape of its value.
    pub fn run_whole(&self) {
        with(|trace| trace.log = None);
    }

    /// Its first recording, if it is to be left out.
    pub fn take_skipped(&mut self) -> Option<Rc<Logged>> {
        self.skipped.take()
    }

    pub fn replay(&self, logged: &Logged) {
        with(|trace| {
            trace.grow(&logged.growth);
            trace.recording.body.clone_from(&logged.body);
        });
    }

    /// Gives its instructions. `value` gives the lengths of the vectors in its value, and that value's words.
    pub fn close(self, value: &dyn Fn() -> (Vec<usize>, Vec<Word>)) -> Vec<Instruction> {
        if self.log.is_some() {
            let (lengths, result) = value();
            self.leave(lengths, result);
        }
        self.scope.close()
    }

    fn leave(&self, lengths: Vec<usize>, result: Vec<Word>) {
        let Some((log, marks)) = &self.log else { return };
        let own = with(|trace| std::mem::replace(&mut trace.region, self.outer));
        match &mut *log.borrow_mut() {
            Log::Outlining { .. } => with(|trace| trace.log = Some(log.clone())),
            Log::Writing(open) => {
                let children = open.pop().unwrap_or_default();
                let (body, growth) = with(|trace| (trace.recording.body.clone(), trace.growth_since(marks)));
                let (location, bits) = (own.map(|site| site.location), bits_below(&children));
                let logged = Logged { location, children, bits, body, lengths, result, growth };
                open.last_mut().expect("the kernel is open").push(Rc::new(logged));
            }
            Log::Replaying { path, .. } => {
                path.pop();
                *path.last_mut().expect("the kernel is open") += 1;
            }
        }
    }
}

impl Log {
    /// The first recording of the region that starts here, if it is to be left out.
    fn enter(&mut self) -> Option<Rc<Logged>> {
        match self {
            Log::Outlining { has_regions } => {
                *has_regions = true;
                None
            }
            Log::Writing(open) => {
                open.push(Vec::new());
                None
            }
            Log::Replaying { plan, roots, path } => {
                let logged = find(roots, path).filter(|logged| plan(path, logged)).cloned();
                path.push(0);
                logged
            }
        }
    }
}

fn find<'a>(roots: &'a [Rc<Logged>], path: &[usize]) -> Option<&'a Rc<Logged>> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(roots.get(*first)?, |parent, &child| parent.children.get(child))
}

/// Records a user's kernel, and fails if one of its branches or loops changes what the host records elsewhere.
pub(crate) fn checked(kernel: &'static Location<'static>, body: &dyn Fn()) {
    let start = with(|trace| trace.clone());
    let begin = |log: Log, is_replay| {
        let log = Rc::new(RefCell::new(log));
        with(|trace| {
            *trace = start.clone();
            (trace.log, trace.is_replay) = (Some(log.clone()), is_replay);
        });
        log
    };
    // Code that counts on a region's change may panic without it.
    let attempt = || catch_unwind(AssertUnwindSafe(body));
    let recorded = |outcome: std::thread::Result<()>| {
        with(|trace| {
            (outcome.is_ok() && trace.error.is_none()).then(|| std::mem::take(&mut trace.recording.body))
        })
    };

    let log = begin(Log::Outlining { has_regions: false }, true);
    let outcome = attempt();
    if matches!(*log.borrow(), Log::Outlining { has_regions: false }) {
        return outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
    let outline = recorded(outcome);

    let log = begin(Log::Writing(vec![Vec::new()]), false);
    body();
    let Log::Writing(mut open) = log.replace(Log::Writing(Vec::new())) else { return };
    let Some(first) = with(|trace| trace.error.is_none().then(|| std::mem::take(trace))) else { return };
    let roots = open.swap_remove(0);
    let differs = |plan: SkipRule| {
        begin(Log::Replaying { plan, roots: roots.clone(), path: vec![0] }, true);
        recorded(attempt()).is_none_or(|body| body != first.recording.body)
    };
    let mut passes =
        (0..).zip(bits_below(&roots)).flat_map(|(depth, bits)| (0..bits).map(move |bit| (depth, bit)));
    begin(Log::Outlining { has_regions: true }, true);
    let error = if recorded(attempt()) != outline || differs(Rc::new(|_, _| false)) {
        Some((kernel, CHANGES_OUTSIDE))
    } else if passes.any(|(depth, bit)| differs(plan_for(depth, bit))) {
        Some((culprit(&roots, &[], &differs).unwrap_or(kernel), CHANGES_UNSEEN))
    } else {
        None
    };
    with(|trace| {
        *trace = first;
        trace.log = None;
    });
    error.into_iter().for_each(|(location, message)| fail_at(location, message));
}

const CHANGES_OUTSIDE: &str = "this kernel records something else each time that it is traced, so it changes state outside \
                               itself; keep such state in a `Var`, or compute it before the kernel is traced";

const CHANGES_UNSEEN: &str = "this branch or loop changes state that the kernel cannot see, such as a `Cell`, so the change \
                              would happen in every thread; keep the value in a `Var`, or in a `let mut` that is assigned";

/// At `depth`, leaves out the siblings in whose number `bit` is clear. Above it, runs only what leads to such siblings.
fn plan_for(depth: usize, bit: u32) -> SkipRule {
    Rc::new(move |path, region| match depth.checked_sub(path.len()) {
        Some(below) => region.bits.get(below).is_none_or(|&bits| bits <= bit),
        None => path.len() == depth + 1 && path[depth] >> bit & 1 == 0,
    })
}

/// The innermost region whose absence, with that of its earlier siblings, changes the kernel.
fn culprit(
    siblings: &[Rc<Logged>],
    parent: &[usize],
    differs: &dyn Fn(SkipRule) -> bool,
) -> Option<&'static Location<'static>> {
    siblings.iter().enumerate().find_map(|(index, region)| {
        let own = [parent, &[index]].concat();
        culprit(&region.children, &own, differs).or_else(|| {
            let is_left_out = move |path: &[usize], _: &Logged| {
                path.split_last()
                    .is_some_and(|(&last, above)| last <= index && *above == own[..own.len() - 1])
            };
            differs(Rc::new(is_left_out)).then_some(region.location?)
        })
    })
}

/// Something that a branch learns while it is traced, and that is true for all threads. Unlike a `Cell`, it is
/// established in a replay that leaves the branch out.
#[derive(Clone, Copy)]
pub(crate) struct Fact(Label);

impl Fact {
    pub fn new() -> Fact {
        Fact(with(|trace| trace.label()))
    }

    pub fn establish_if(self, condition: bool) {
        with(|trace| trace.facts.extend(condition.then_some(self.0)));
    }

    pub fn holds(self) -> bool {
        with(|trace| trace.facts.contains(&self.0))
    }
}
