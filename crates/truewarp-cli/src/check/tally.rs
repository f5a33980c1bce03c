//! Merges the events of every process and schedule, and shows each finding when it first comes.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::process::ExitStatus;

use truewarp_protocol::{self as protocol, Event, Gap, Record, Severity};

use super::Screen;
use super::progress::ProgressLine;
use crate::report::{Finding, Outcome, Resolver, names};

pub const NEVER_USED: &str = "the program never used the virtual GPU";

/// Whoever the findings are for.
pub trait Audience {
    /// How severe a finding is to them, or `None` if they do not want it.
    fn rate(&mut self, finding: &protocol::Finding) -> Option<Severity>;
    fn show_finding(&mut self, finding: &Finding);
    fn show_gap(&mut self, gap: &Gap);
}

pub struct Tally<'a> {
    screen: &'a mut Screen,
    audience: &'a mut dyn Audience,
    resolver: Resolver,
    progress: ProgressLine,
    /// Where each cause is among the outcome's findings, unless it is accepted.
    causes: HashMap<u64, Option<usize>>,
    /// The same for each variant that has come, with its size.
    variants: HashMap<u64, (Option<usize>, u64)>,
    suppressed: HashSet<u64>,
    seed: u64,
    /// The processes of this run that reached us, each with the kernels that it is running.
    processes: BTreeMap<u32, VecDeque<String>>,
    /// By process and id.
    pending: BTreeMap<(u32, u64), protocol::Finding>,
    outcome: Outcome,
}

impl<'a> Tally<'a> {
    pub fn new(screen: &'a mut Screen, audience: &'a mut dyn Audience) -> Self {
        Self {
            screen,
            audience,
            resolver: Resolver::default(),
            progress: ProgressLine::default(),
            causes: HashMap::new(),
            variants: HashMap::new(),
            suppressed: HashSet::new(),
            seed: 0,
            processes: BTreeMap::new(),
            pending: BTreeMap::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub fn has_gaps(&self) -> bool {
        !self.outcome.gaps.is_empty()
    }

    pub fn begin_run(&mut self, seed: u64) {
        self.seed = seed;
        self.processes.clear();
        self.outcome.schedules += 1;
    }

    pub fn add(&mut self, Record { process, event }: Record) {
        let running = self.processes.entry(process).or_default();
        match event {
            Event::Reached => {}
            Event::KernelStarted(name) => running.push_back(name),
            Event::KernelChecked => {
                running.pop_front();
                self.outcome.kernels_checked += 1;
            }
            Event::KernelSkipped => {
                running.pop_front();
                self.outcome.kernels_skipped += 1;
            }
            Event::Progress { blocks_done, blocks, instructions } => {
                let kernel = running.front().map_or("", String::as_str);
                self.progress.draw(kernel, blocks_done, blocks, instructions);
            }
            Event::ProgressEnded => self.progress.erase(),
            Event::Finding(finding) => self.add_finding(*finding),
            Event::Repeated { variant, count } => self.count(variant, count),
            Event::Pending { id, finding } => drop(self.pending.insert((process, id), *finding)),
            Event::Withdrawn(id) => drop(self.pending.remove(&(process, id))),
            Event::Unchecked(gap) => self.add_gap(gap),
        }
    }

    fn add_finding(&mut self, finding: protocol::Finding) {
        let (variant, count, bytes) = (finding.variant(), finding.count, finding.facts.bytes.unwrap_or(0));
        if !self.variants.contains_key(&variant) {
            let index = self.judge(finding);
            self.variants.insert(variant, (index, bytes));
        }
        self.count(variant, count);
    }

    /// Returns the outcome's finding that a new variant belongs to, unless it is left out.
    fn judge(&mut self, mut sent: protocol::Finding) -> Option<usize> {
        let place = sent.cause();
        sent.severity = self.audience.rate(&sent)?;
        let finding = self.resolver.resolve(sent, self.seed);
        // One line of a library can fail for two callers, who have two bugs to fix.
        let calls = finding.library_calls().filter(|_| finding.severity > Severity::Note);
        let lines = calls.filter_map(|call| call.own_frames().next());
        let lines: Vec<_> = lines.map(|at| at.location.as_ref().ok_or(&at.function)).collect();
        let cause = protocol::hash((place, lines));
        if self.screen.suppressions.matches(&finding) {
            self.suppressed.insert(cause);
            return None;
        }
        *self.causes.entry(cause).or_insert_with(|| {
            if self.screen.baseline.accepts(&finding, cause) {
                self.outcome.accepted += 1;
                return None;
            }
            self.progress.erase();
            self.audience.show_finding(&finding);
            self.outcome.findings.push(Finding { count: 0, ..finding });
            Some(self.outcome.findings.len() - 1)
        })
    }

    /// Counts only the schedule that first showed the finding, so that a replay gives the same count.
    fn count(&mut self, variant: u64, count: u64) {
        if let Some(&(Some(index), bytes)) = self.variants.get(&variant)
            && let finding = &mut self.outcome.findings[index]
            && finding.seed == self.seed
        {
            finding.count = finding.count.saturating_add(count);
            finding.total_bytes = finding.total_bytes.saturating_add(bytes.saturating_mul(count));
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        let gap = Gap { reason: names::readable(&gap.reason), remedy: names::readable(&gap.remedy) };
        if !self.outcome.gaps.contains(&gap) {
            self.progress.erase();
            self.audience.show_gap(&gap);
            self.outcome.gaps.push(gap);
        }
    }

    pub fn end_run(&mut self, status: ExitStatus, interruption: Option<i32>, needs_gpu: bool) {
        self.progress.erase();
        std::mem::take(&mut self.pending).into_values().for_each(|finding| self.add_finding(finding));
        if self.outcome.program_status.is_none_or(|earlier| earlier.success()) {
            self.outcome.program_status = Some(status);
        }
        let unfinished = self.processes.values().find_map(VecDeque::front);
        let during = unfinished.map(|kernel| format!(" while kernel `{kernel}` was running"));
        let (reason, remedy) = match (interruption, during) {
            (Some(_), during) => (
                format!("the check was interrupted{}", during.unwrap_or_default()),
                "if it takes too long, give the program a smaller input",
            ),
            // A process ends itself when it meets what cannot be checked.
            (None, _) if !self.outcome.gaps.is_empty() => return,
            (None, Some(during)) => (
                format!("a process ended{during}"),
                "see what ended it; a timeout or a memory limit may be too tight for the virtual GPU",
            ),
            (None, None) if needs_gpu && self.processes.is_empty() => (
                NEVER_USED.into(),
                "make sure that it runs CUDA code, was built with `truewarp build`, and passes LD_PRELOAD on",
            ),
            (None, None) => return,
        };
        self.add_gap(Gap { reason, remedy: remedy.into() });
    }

    pub fn finish(self) -> Outcome {
        Outcome { suppressed: self.suppressed.len(), ..self.outcome }
    }
}
