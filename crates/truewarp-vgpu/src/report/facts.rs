//! The particulars of a finding, for a front end that words it in another tool's terms.

use super::{Access, Agent, Fault, Finding, Place, Source, Target, Thread};

/// What [`Finding::facts`] returns. Each is given only if the finding has it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// The memory concerned: `global`, `shared`, `local`, `constant` or `heap`.
    pub space: Option<&'static str>,
    /// Where in its object.
    pub offset: Option<i64>,
    /// The size of the access, or of the load that brought an undefined value.
    pub bytes: Option<u64>,
    /// What the first mentions do, in the message's words.
    pub actions: Vec<String>,
    /// The block of each of the first mentions, and the thread's number in it.
    pub threads: Vec<([u32; 3], u32)>,
    /// Whether a kernel freed a block of its heap for the second time.
    pub is_double_free: bool,
}

impl Finding {
    /// Its particulars. Not stable.
    #[doc(hidden)]
    pub fn facts(&self) -> Facts {
        facts(&self.fault)
    }
}

fn facts(fault: &Fault) -> Facts {
    match fault {
        Fault::Excused { fault, .. } => facts(fault),
        Fault::BadAccess { access, bytes, place, .. } => {
            Facts { bytes: Some(*bytes), ..made(&[access], place) }
        }
        Fault::Race { earlier, later, place, .. } | Fault::StreamRace { earlier, later, place } => {
            made(&[earlier, later], place)
        }
        Fault::FreedInUse { access, free, place } => made(&[access, free], place),
        Fault::UndefinedUse { by, source, .. } => Facts { threads: vec![number(by)], ..loaded(source) },
        Fault::UndefinedOutput { computed: true, source, .. } | Fault::UndefinedRead { source, .. } => {
            loaded(source)
        }
        Fault::UndefinedOutput { place, bytes, .. } => Facts { bytes: Some(*bytes), ..made(&[], place) },
        Fault::InvalidHeapFree { by, freed, .. } => Facts {
            space: Some("heap"),
            threads: vec![number(by)],
            is_double_free: *freed,
            ..Facts::default()
        },
        Fault::DivergentBarrier { first: by, .. }
        | Fault::CallerNotInMask { by, .. }
        | Fault::Trap { by, .. } => Facts { threads: vec![number(by)], ..Facts::default() },
        _ => Facts::default(),
    }
}

fn made(accesses: &[&Access], place: &Place) -> Facts {
    let thread = |access: &&Access| if let Agent::Thread(by) = &access.by { Some(number(by)) } else { None };
    let (space, offset) = match place {
        Place::Within(target, offset) => (space(target), Some(*offset)),
        Place::Wild(_) => ("global", None),
    };
    Facts {
        space: Some(space),
        offset,
        actions: accesses.iter().map(|access| access.action.to_string()).collect(),
        threads: accesses.iter().map_while(thread).collect(),
        ..Facts::default()
    }
}

fn loaded(source: &Source) -> Facts {
    let Source::Load(_, target, bytes) = source else { return Facts::default() };
    Facts { space: Some(space(target)), bytes: Some((*bytes).into()), ..Facts::default() }
}

fn number(thread: &Thread) -> ([u32; 3], u32) {
    (thread.block, 32 * thread.warp + thread.lane)
}

fn space(target: &Target) -> &'static str {
    match target {
        Target::Shared { .. } => "shared",
        Target::Local { .. } => "local",
        Target::Heap { .. } => "heap",
        Target::Parameters { .. } | Target::Variable { constant: true, .. } => "constant",
        _ => "global",
    }
}
