//! Findings that wait for a synchronisation, one for each cause.

use rustc_hash::FxHashMap;

use super::{Fault, Finding, Pattern, Report, Severity, Violation};
use crate::checks::streams::{Moment, Work};

/// What makes two occurrences the same finding. The numbers are a kernel's places, not its
/// operations, so the copies of an unrolled loop count as one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Access(Work, u32, Violation),
    /// All uses of the bits from one origin.
    Origin(u32),
    /// A use of bits whose origin names no place.
    Use(Work, u32),
    Output {
        allocation: usize,
        computed: bool,
    },
    Race(Work, [u32; 2], Pattern),
    StreamRace([Work; 2]),
    Barriers(Work, [u32; 2]),
    Mask(Work, u32),
    Halt(Work, u32),
}

#[derive(Default)]
pub(crate) struct Log {
    /// The work that findings are now put down to.
    pub now: Moment,
    /// Sees the first occurrence of each cause at once.
    pub observer: Option<fn(&Finding)>,
    pending: Vec<(Moment, Cause, Finding)>,
    indices: FxHashMap<(usize, Cause), usize>,
}

impl Log {
    pub fn record(&mut self, cause: Cause, count: u32, describe: impl FnOnce() -> Fault) {
        let index = *self.indices.entry((self.now.stream, cause)).or_insert_with(|| {
            let finding = Finding { fault: describe(), count: 0 };
            self.observer.inspect(|observer| observer(&finding));
            self.pending.push((self.now, cause, finding));
            self.pending.len() - 1
        });
        self.pending[index].2.count += u64::from(count);
    }

    pub fn stream_has_error(&self) -> bool {
        let mut own = self.pending.iter().filter(|(moment, ..)| moment.stream == self.now.stream);
        own.any(|(.., finding)| finding.severity() == Severity::Error)
    }

    /// Removes the findings of work that is complete.
    pub fn take(&mut self, is_complete: impl Fn(Moment) -> bool) -> Option<Report> {
        let findings: Vec<_> =
            self.pending.extract_if(.., |entry| is_complete(entry.0)).map(|entry| entry.2).collect();
        let keys = self.pending.iter().map(|(moment, cause, _)| (moment.stream, *cause));
        self.indices = keys.zip(0..).collect();
        (!findings.is_empty()).then_some(Report { findings })
    }
}
