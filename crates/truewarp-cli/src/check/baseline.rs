//! The findings that a project has accepted, so that only new ones fail.
//!
//! An entry knows its finding by the text of the lines at fault and the functions around them, so it
//! survives moved lines, new indentation and another checkout. Equal entries accept one finding each.
//! Where the text is unknown, the line's number stands in. With neither, an entry could match any new bug
//! in the function, so it accepts nothing.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use truewarp_diagnostics::Severity;
use truewarp_protocol as protocol;

use crate::replacement::Replacement;
use crate::report::{Finding, Frame, Site, Sources, file, file_name};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<Entries> {
    version: u32,
    #[serde(default)]
    accepted: Option<Entries>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Entry {
    /// Text, so that a kind from a later release does not make the file unreadable.
    kind: String,
    severity: Severity,
    places: Vec<Place>,
    /// The user's own, which outlives an update.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    reason: String,
}

/// Each part is empty if it is not known.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
struct Place {
    /// With no directory.
    file: String,
    function: String,
    caller: String,
    code: String,
    /// Stored only if there is no `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Default)]
pub struct Baseline {
    /// The entries that no finding has matched yet.
    unused: Vec<Entry>,
    /// Those of this run's findings, each with whether it was accepted, by a hash of its source lines.
    seen: HashMap<u64, (Entry, bool)>,
    sources: Sources,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = file::read(path)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Document::<serde::de::IgnoredAny> { version, accepted } = serde_json::from_slice(text)?;
        ensure!(version == VERSION, "it has version {version}, and this Truewarp reads version {VERSION}");
        ensure!(accepted.is_some(), "it has no `accepted` list, so it is not a baseline");
        let Document { accepted, .. } = serde_json::from_slice(text)?;
        Ok(Self { unused: accepted.unwrap_or_default(), ..Self::default() })
    }

    /// Replaces the file, in one step, with the findings of this run.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut entries: Vec<_> = self.seen.values().map(|(entry, _)| entry).collect();
        entries.sort();
        let new = Replacement::create(path, None)?;
        let document = Document { version: VERSION, accepted: Some(entries) };
        writeln!(new.file(), "{}", serde_json::to_string_pretty(&document)?)?;
        Ok(new.commit()?)
    }

    /// Also notes the finding for [`Self::write`]. Call it once for each `cause`.
    pub fn accepts(&mut self, finding: &Finding, cause: u64) -> bool {
        if !can_accept(finding) {
            return false;
        }
        let sites: Vec<_> = finding.sites.iter().chain(finding.library_calls()).collect();
        let places = sites.iter().map(|site| place(site, &mut self.sources)).collect();
        let found = Entry {
            kind: finding.kind.name().into(),
            severity: finding.severity,
            places,
            reason: String::new(),
        };
        let mut entry = found.stored();
        let frames = sites.iter().flat_map(|site| site.own_frames());
        let mut lines: Vec<_> =
            frames.filter_map(|at| at.location.as_ref()).map(|at| (&at.file, at.line)).collect();
        lines.sort_unstable();
        // One line of Python can run a whole installed program, whose bugs need an entry each.
        let apart = sites.iter().flat_map(|site| &site.frames).any(|it| it.is_python).then_some(cause);
        let seen = self.seen.entry(protocol::hash((&entry, lines, apart))).or_insert_with(|| {
            let index = self.unused.iter().position(|accepted| accepted.covers(&found));
            entry.reason = index.map(|index| self.unused.remove(index).reason).unwrap_or_default();
            (entry, index.is_some())
        });
        seen.1
    }
}

/// Whether it calls for action, and is in the user's code with a source line at each place there.
pub fn can_accept(finding: &Finding) -> bool {
    let sites = finding.sites.iter().chain(finding.library_calls());
    let mut innermost = sites.filter_map(|site| site.own_frames().next()).peekable();
    finding.needs_action
        && innermost.peek().is_some()
        && innermost.all(|frame| {
            frame.location.as_ref().is_some_and(|at| at.file != protocol::Frame::PTX && at.line > 0)
        })
}

/// The innermost line that the user wrote. In a library only the kernel's name lasts through upgrades.
fn place(site: &Site, sources: &mut Sources) -> Place {
    let mut own = site.own_frames();
    let Some(frame) = own.next() else {
        return Place { function: without_arguments(site.kernel.as_deref()), ..Place::default() };
    };
    let function = |frame: &Frame| without_arguments(frame.function.as_deref());
    Place {
        file: frame.location.as_ref().map_or("", |at| file_name(&at.file)).into(),
        function: function(frame),
        caller: own.next().map(function).unwrap_or_default(),
        code: frame.location.as_ref().and_then(|at| sources.code(at)).unwrap_or_default(),
        line: frame.location.as_ref().map(|at| at.line),
    }
}

/// The instances of a template share their findings, and a lambda's number changes with its neighbours.
fn without_arguments(function: Option<&str>) -> String {
    let name = function.unwrap_or_default().split(['<', '{', '(']).next().unwrap_or_default();
    name.trim_end_matches(':').into()
}

impl Entry {
    /// Its form in the file.
    fn stored(&self) -> Entry {
        let mut entry = self.clone();
        entry.places.iter_mut().filter(|place| !place.code.is_empty()).for_each(|place| place.line = None);
        // Which side of a race comes first depends on the schedule.
        entry.places.sort();
        entry.places.dedup();
        entry
    }

    fn covers(&self, found: &Entry) -> bool {
        self.kind == found.kind
            && self.severity >= found.severity
            && self.places.iter().all(|ours| found.places.iter().any(|theirs| ours.covers(theirs)))
            && found.places.iter().all(|theirs| self.places.iter().any(|ours| ours.covers(theirs)))
    }
}

impl Place {
    fn covers(&self, found: &Place) -> bool {
        let [ours, theirs] = [self, found].map(|place| place.code.replace(char::is_whitespace, ""));
        // The source may be absent where the program runs.
        let is_same_line =
            if ours.is_empty() { self.line == found.line } else { ours == theirs || theirs.is_empty() };
        is_same_line
            && (&self.file, &self.function, &self.caller) == (&found.file, &found.function, &found.caller)
    }
}
