//! Merges the events of every process and schedule, and shows each finding when it first comes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::process::ExitStatus;

use truewarp_protocol::{self as protocol, Event, Gap, Record, Severity};

use crate::options::{self, LeakCheck};
use crate::report::{Outcome, Resolver, Sources, names, text};
use crate::show;

pub struct Tally<'a> {
    options: &'a options::Check,
    resolver: Resolver,
    sources: Sources,
    /// Where each cause is among the outcome's findings.
    causes: HashMap<u64, usize>,
    seed: u64,
    /// The processes of this run that reached us, each with the kernels that it is running.
    processes: BTreeMap<u32, VecDeque<String>>,
    /// By process and id.
    pending: BTreeMap<(u32, u64), protocol::Finding>,
    pub outcome: Outcome,
}

impl<'a> Tally<'a> {
    pub fn new(options: &'a options::Check) -> Self {
        Self {
            options,
            resolver: Resolver::default(),
            sources: Sources::default(),
            causes: HashMap::new(),
            seed: options.seed,
            processes: BTreeMap::new(),
            pending: BTreeMap::new(),
            outcome: Outcome { is_strict: options.strict, ..Outcome::default() },
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub fn begin_run(&mut self, seed: u64) {
        self.seed = seed;
        self.processes.clear();
        self.outcome.schedules += 1;
    }

    pub fn add(&mut self, Record { process, event }: Record) {
        let running = self.processes.entry(process).or_default();
        match event {
            Event::Reached | Event::KernelSkipped | Event::Progress { .. } | Event::ProgressEnded => {}
            Event::KernelStarted(name) => running.push_back(name),
            Event::KernelChecked => {
                running.pop_front();
                self.outcome.kernels_checked += 1;
            }
            Event::Finding(finding) => self.add_finding(*finding),
            Event::Repeated { variant, count } => self.repeat(variant, count),
            Event::Pending { id, finding } => drop(self.pending.insert((process, id), *finding)),
            Event::Withdrawn(id) => drop(self.pending.remove(&(process, id))),
            Event::Unchecked(gap) => self.add_gap(gap),
        }
    }

    fn add_finding(&mut self, mut finding: protocol::Finding) {
        let (cause, variant) = (finding.cause(), finding.variant());
        if let Some(&index) = self.causes.get(&cause) {
            self.causes.insert(variant, index);
            return self.repeat(cause, finding.count);
        }
        match (finding.kind.as_str(), self.options.leak_check) {
            ("leak", LeakCheck::No) => return,
            ("leak", LeakCheck::Full) => finding.severity = Severity::Error,
            _ => {}
        }
        let finding = self.resolver.resolve(finding, self.seed);
        show(&text::finding(&finding, &mut self.sources, self.options.schedules > 1));
        self.causes.extend([cause, variant].map(|key| (key, self.outcome.findings.len())));
        self.outcome.findings.push(finding);
    }

    /// Counts only the schedule that first showed the finding, so that a replay gives the same count.
    fn repeat(&mut self, cause: u64, count: u64) {
        let finding = self.causes.get(&cause).map(|&index| &mut self.outcome.findings[index]);
        if let Some(finding) = finding.filter(|finding| finding.seed == self.seed) {
            finding.count = finding.count.saturating_add(count);
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        let gap = Gap { reason: names::readable(&gap.reason), remedy: names::readable(&gap.remedy) };
        if !self.outcome.gaps.contains(&gap) {
            show(&text::gap(&gap));
            self.outcome.gaps.push(gap);
        }
    }

    pub fn end_run(&mut self, status: ExitStatus, interruption: Option<i32>) {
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
            (None, None) if self.processes.is_empty() => (
                "the program never used the virtual GPU".into(),
                "make sure that it runs CUDA code, was built with `truewarp build`, and passes LD_PRELOAD on",
            ),
            (None, None) => return,
        };
        self.add_gap(Gap { reason, remedy: remedy.into() });
    }
}
