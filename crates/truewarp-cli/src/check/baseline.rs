//! The findings that a project has accepted, so that only new ones fail.
//!
//! An entry knows its finding by the text of the lines at fault and the functions around them, so it
//! survives moved lines, new indentation and another checkout. Equal entries accept one finding each.

use std::collections::HashMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use truewarp_protocol::{self as protocol, Severity};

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
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let permissions = path.metadata().map_or(Permissions::from_mode(0o644), |old| old.permissions());
        let mut new =
            tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path))?;
        let document = Document { version: VERSION, accepted: Some(entries) };
        writeln!(new, "{}", serde_json::to_string_pretty(&document)?)?;
        Ok(new.persist(path).map(drop)?)
    }

    /// Also notes the finding for [`Self::write`].
    pub fn accepts(&mut self, finding: &Finding) -> bool {
        if finding.severity == Severity::Note {
            return false;
        }
        let sites: Vec<_> = finding.sites.iter().chain(finding.library_calls()).collect();
        let mut places: Vec<_> = sites.iter().map(|site| place(site, &mut self.sources)).collect();
        // Which side of a race comes first depends on the schedule.
        places.sort();
        places.dedup();
        let mut entry =
            Entry { kind: finding.kind.clone(), severity: finding.severity, places, reason: String::new() };
        let frames = sites.iter().flat_map(|site| site.own_frames());
        let mut lines: Vec<_> =
            frames.filter_map(|at| at.location.as_ref()).map(|at| (&at.file, at.line)).collect();
        lines.sort_unstable();
        let seen = self.seen.entry(protocol::hash((&entry, lines))).or_insert_with(|| {
            let found = self.unused.iter().position(|accepted| accepted.covers(&entry));
            entry.reason = found.map(|index| self.unused.remove(index).reason).unwrap_or_default();
            (entry, found.is_some())
        });
        seen.1
    }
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
    }
}

/// The instances of a template share their findings, and a lambda's number changes with its neighbours.
fn without_arguments(function: Option<&str>) -> String {
    let name = function.unwrap_or_default().split(['<', '{', '(']).next().unwrap_or_default();
    name.trim_end_matches(':').into()
}

impl Entry {
    fn covers(&self, other: &Entry) -> bool {
        let within =
            |some: &[Place], all: &[Place]| some.iter().all(|it| all.iter().any(|one| one.is_like(it)));
        self.kind == other.kind
            && self.severity >= other.severity
            && within(&self.places, &other.places)
            && within(&other.places, &self.places)
    }
}

impl Place {
    /// The source may be absent where the program runs.
    fn is_like(&self, other: &Place) -> bool {
        let [ours, theirs] = [self, other].map(|place| place.code.replace(char::is_whitespace, ""));
        (&self.file, &self.function, &self.caller) == (&other.file, &other.function, &other.caller)
            && (ours == theirs || ours.is_empty() || theirs.is_empty())
    }
}
