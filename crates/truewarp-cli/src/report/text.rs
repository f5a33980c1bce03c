//! Reports for people, laid out as rustc's are.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::rc::Rc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use truewarp_protocol::{self as protocol, Gap, Severity};

use super::sources::shown_path;
use super::{Finding, Frame, Location, Outcome, Site, Sources};

/// The frames shown of one stack. The JSON report has them all.
const MAX_FRAMES: usize = 5;
const MAX_CODE_CHARS: usize = 90;

pub fn finding(finding: &Finding, sources: &mut Sources, names_seed: bool) -> String {
    let title = level(finding.severity).primary_title(&finding.message).id(&finding.kind);
    let (sites, mut context) = (&finding.sites, finding.context.iter().collect::<Vec<_>>());
    let mut shown: Vec<&Site> = sites.iter().collect();
    // A fault deep in a library is best explained by the user's own call into it.
    if !sites.iter().any(has_own_frame)
        && let Some(call) = context.iter().position(|site| has_own_frame(site))
    {
        shown.insert(0, context.remove(call));
    }

    let mut layout = Layout { sources, group: Group::with_title(title), notes: Vec::new() };
    layout.sites(&shown);
    if finding.severity > Severity::Note {
        context.iter().for_each(|site| layout.trail(&site.label, &site.frames));
        if let Some(allocation) = &finding.allocation {
            let repeats = |frames: &[Frame]| shown.iter().any(|site| same_places(&site.frames, frames));
            if !repeats(&allocation.made) {
                layout.trail(&format!("{} was made", allocation.name), &allocation.made);
            }
            if let Some(freed) = allocation.freed.as_ref().filter(|freed| !repeats(freed)) {
                layout.trail(&format!("{} was freed", allocation.name), freed);
            }
        }
    }
    let Layout { group, mut notes, .. } = layout;
    notes.extend(finding.notes.iter().cloned());
    if finding.count > 1 {
        notes.push(format!("this happened {} times; the first is shown", finding.count));
    }
    if names_seed {
        notes.push(format!("`--seed {}` replays this", finding.seed));
    }

    let mut footer: Vec<_> = notes.iter().map(|note| (Level::NOTE, note.as_str())).collect();
    footer.extend([(Level::NOTE.with_name("why"), &*finding.why), (Level::HELP, &*finding.hint)]);
    footer.extend(missing_lines(finding).map(|advice| (Level::HELP, advice)));
    let footer = footer.into_iter().filter(|(_, text)| !text.is_empty());
    render(group.elements(footer.map(|(level, text)| level.message(printable(text))))) + "\n"
}

fn has_own_frame(site: &Site) -> bool {
    site.frames.iter().any(|frame| frame.own_location().is_some())
}

fn same_places(a: &[Frame], b: &[Frame]) -> bool {
    a.len() == b.len()
        && a.iter().zip(b).all(|(a, b)| (&a.location, &a.function) == (&b.location, &b.function))
}

fn missing_lines(finding: &Finding) -> Option<&'static str> {
    let mut stacks =
        finding.sites.iter().map(|site| &site.frames).chain(finding.allocation.iter().map(|it| &it.made));
    if finding.locations().iter().any(|at| at.file == protocol::Frame::PTX) {
        Some("to see source lines, build with `truewarp build` or pass `-lineinfo` to nvcc")
    } else if stacks.any(|frames| !frames.is_empty() && frames.iter().all(|frame| frame.location.is_none())) {
        Some("to see the host's source lines, build with `truewarp build` or pass `-g`")
    } else {
        None
    }
}

struct Layout<'a, 's> {
    sources: &'s mut Sources,
    group: Group<'a>,
    notes: Vec<String>,
}

/// The labelled spans of one file.
struct Excerpt<'a> {
    file: &'a str,
    text: Rc<str>,
    labels: Vec<(Range<usize>, AnnotationKind, &'a str)>,
}

impl<'a> Layout<'a, '_> {
    /// Shows each site at the innermost line that the user wrote, and then how that line was reached.
    fn sites(&mut self, sites: &[&'a Site]) {
        let mut excerpts: Vec<Excerpt<'a>> = Vec::new();
        for site in sites {
            let own = site.frames.iter().position(|frame| frame.own_location().is_some());
            let depth = own.or(site.frames.iter().position(|frame| frame.location.is_some()));
            let at = depth.and_then(|depth| site.frames[depth].location.as_ref());
            let Some((depth, at, (text, span))) = (|| Some((depth?, at?, self.sources.find(at?)?)))() else {
                match site.frames.is_empty() {
                    true => self.notes.push(site.label.clone()),
                    false => self.trail(&site.label, &site.frames),
                }
                continue;
            };
            let kind = if excerpts.is_empty() { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = (span, kind, site.label.as_str());
            match excerpts.iter_mut().find(|excerpt| excerpt.file == at.file) {
                Some(excerpt) => excerpt.labels.push(label),
                None => excerpts.push(Excerpt { file: &at.file, text, labels: vec![label] }),
            }
            if let Some(inner) = site.frames[..depth].iter().find_map(|frame| frame.location.as_ref()) {
                let header = inner.file.rsplit('/').next().unwrap_or_default();
                self.notes.push(format!(
                    "line {} reaches it through library code, at {header}:{}",
                    at.line, inner.line
                ));
            }
            self.trail(&format!("line {} is reached", at.line), &site.frames[depth + 1..]);
        }
        let mut kernels: Vec<_> =
            sites.iter().filter_map(|site| Some(format!("`{}`", site.kernel.as_ref()?))).collect();
        kernels.dedup();
        if !kernels.is_empty() {
            self.notes
                .insert(0, format!("in kernel{} {}", plural(kernels.len() as u64), kernels.join(" and ")));
        }
        let mut seen = HashSet::new();
        self.notes.retain(|note| seen.insert(note.clone()));

        let mut group = std::mem::replace(&mut self.group, Group::with_level(Level::NOTE));
        if let Some(at) = sites
            .iter()
            .flat_map(|site| &site.frames)
            .find_map(Frame::own_location)
            .filter(|_| excerpts.is_empty())
        {
            group = group.element(Origin::path(printable(shown_path(&at.file))).line(at.line as usize));
        }
        self.group = group.elements(excerpts.into_iter().map(|Excerpt { file, text, labels }| {
            let labels =
                labels.into_iter().map(|(span, kind, label)| kind.span(span).label(printable(label)));
            Snippet::source(text.to_string()).path(printable(shown_path(file))).annotations(labels)
        }));
    }

    /// Adds a note that lists a stack, a frame to a line, without the frames of libraries.
    fn trail(&mut self, heading: &str, frames: &[Frame]) {
        let mut own: Vec<_> = frames.iter().filter(|frame| !frame.is_library).collect();
        if own.is_empty() {
            own.extend(frames.last());
        }
        own.dedup_by(|a, b| a.location.is_some() && a.location == b.location);
        let heading = heading.strip_suffix(" here").unwrap_or(heading);
        if own.iter().all(|frame| frame.location.is_none()) {
            let names: Vec<_> = own.iter().take(MAX_FRAMES).map(|frame| function_of(frame)).collect();
            if !names.is_empty() {
                self.notes.push(format!("{heading} in {}", names.join(", from ")));
            }
            return;
        }
        let mut note = format!("{heading} at");
        for frame in own.iter().take(MAX_FRAMES) {
            let line = match &frame.location {
                Some(at) => format!("{}{}", position(at), self.code(at)),
                None => function_of(frame),
            };
            let _ = write!(note, "{}{line}", if own.len() == 1 { " " } else { "\n  " });
        }
        if own.len() > MAX_FRAMES {
            let _ = write!(note, "\n  and {} more", own.len() - MAX_FRAMES);
        }
        self.notes.push(note);
    }

    fn code(&mut self, at: &Location) -> String {
        let Some((text, span)) = self.sources.find(&Location { column: 0, ..at.clone() }) else {
            return String::new();
        };
        let code = &text[span];
        match code.char_indices().nth(MAX_CODE_CHARS) {
            Some((end, _)) => format!(": {}...", &code[..end]),
            None => format!(": {code}"),
        }
    }
}

fn function_of(frame: &Frame) -> String {
    let object = frame.object.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    frame.function.as_ref().map_or(object.into(), |function| format!("`{function}`"))
}

fn position(at: &Location) -> String {
    format!("{}:{}", shown_path(&at.file), at.line)
}

pub fn gap(gap: &Gap) -> String {
    let title = Level::ERROR.with_name("not checked").primary_title(&gap.reason);
    let remedy = Some(&gap.remedy).filter(|remedy| !remedy.is_empty());
    render(title.elements(remedy.map(|remedy| Level::HELP.message(printable(remedy))))) + "\n"
}

/// The counts that grew since their findings were shown, and the verdict.
pub fn summary(outcome: &Outcome) -> String {
    let mut text = String::new();
    for finding in outcome.findings.iter().filter(|finding| finding.count > finding.first_count) {
        let at = finding.locations().first().map(|at| format!(" at {}", position(at))).unwrap_or_default();
        let line = format!("the {} finding{at} happened {} times in all", finding.kind, finding.count);
        text += &render(Group::with_title(Level::NOTE.primary_title(line)));
    }

    let counts = [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Note, "note")];
    let counts = counts.into_iter().filter_map(|(severity, name)| {
        let count = outcome.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
        (count > 0).then(|| format!("{count} {name}{}", plural(count)))
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    let launches = outcome.kernels_checked;
    let mut line = format!(
        "{} in {launches} kernel launch{}",
        if counts.is_empty() { "no findings" } else { &counts },
        if launches == 1 { "" } else { "es" }
    );
    if outcome.schedules > 1 {
        let _ = write!(line, " over {} schedules", outcome.schedules);
    }
    if !outcome.gaps.is_empty() {
        line = if counts.is_empty() && launches == 0 {
            "NOT CHECKED".into()
        } else {
            format!("NOT FULLY CHECKED; {line}")
        };
    }
    if let Some(status) = outcome.program_status.filter(|status| !status.success()) {
        let _ = match (status.code(), status.signal().and_then(signal_hook::low_level::signal_name)) {
            (Some(code), _) => write!(line, "; the program exited with status {code}"),
            (None, name) => write!(line, "; the program was ended by {}", name.unwrap_or("a signal")),
        };
    }
    let verdict = if outcome.has_failed() || !outcome.gaps.is_empty() { Level::ERROR } else { Level::NOTE };
    text + &render(Group::with_title(verdict.with_name("truewarp").primary_title(line)))
}

fn level(severity: Severity) -> Level<'static> {
    match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    }
}

fn plural(count: u64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// Keeps the control characters in a user's names and sources from the terminal.
fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn render(group: Group<'_>) -> String {
    Renderer::styled().render(&[group]) + "\n"
}
