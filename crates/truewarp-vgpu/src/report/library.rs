//! Formal faults inside CUB, Thrust and cooperative groups that their users cannot mend. They are shown as notes.
//!
//! An entry knows its fault by the library's own source files among the frames, or, since clang does not
//! say where code was inlined, by its kernel's name. A value that the user left unwritten has its origin elsewhere, and stays an error.

use super::{Access, Action, Agent, Decision, Fault, Pattern, Place, Site, Source, Target};

pub(super) struct Entry {
    pub reason: &'static str,
    files: &'static [&'static str],
    applies: fn(&Entry, &Fault) -> bool,
}

const ENTRIES: [Entry; 5] = [
    Entry {
        reason: "CUB's look-back calls the operator on lanes that hold no tile, and discards the result",
        files: &["cub/agent/single_pass_scan_operators.cuh"],
        applies: branches_on_own_padding,
    },
    Entry {
        reason: "an in-place selection overwrites what earlier blocks have read, once their relaxed flags say so",
        files: &[
            "cub/agent/agent_select_if.cuh",
            "cub/agent/agent_unique_by_key.cuh",
            "thrust/system/cuda/detail/copy_if.h",
            "thrust/system/cuda/detail/unique.h",
            "thrust/system/cuda/detail/unique_by_key.h",
        ],
        applies: overwrites_earlier_tile,
    },
    Entry {
        reason: "Thrust's set operations compare keys past the end of a tile, and discard the result",
        files: &["thrust/system/cuda/detail/set_operations.h"],
        applies: branches_on_own_padding,
    },
    Entry {
        reason: "a tile of several warps acquires in one lane, and tells the other lanes by a shuffle",
        files: &["cooperative_groups/details/reduce.h", "cooperative_groups/details/scan.h"],
        applies: races_on_own_scratch,
    },
    Entry {
        reason: "CUB's search for runs scatters the items that it discards to one slot, which it never reads",
        files: &["cub/agent/agent_rle.cuh"],
        applies: scatters_to_one_slot,
    },
];

/// The index of the entry that covers a fault, and its reason.
pub(super) fn excuse(fault: &Fault) -> Option<(usize, &'static str)> {
    ENTRIES
        .iter()
        .enumerate()
        .find(|(_, entry)| (entry.applies)(entry, fault))
        .map(|(index, it)| (index, it.reason))
}

impl Entry {
    fn holds(&self, site: &Site) -> bool {
        site.frames.iter().any(|frame| self.files.iter().any(|file| frame.file.ends_with(file)))
    }
}

fn branches_on_own_padding(entry: &Entry, fault: &Fault) -> bool {
    let Fault::UndefinedUse { by, decides: Decision::Branch | Decision::Guard, source } = fault else {
        return false;
    };
    entry.holds(&by.site)
        && match source {
            Source::Register => true,
            Source::Load(site, Target::Shared { .. } | Target::Local { .. }, _) => entry.holds(site),
            _ => false,
        }
}

fn overwrites_earlier_tile(entry: &Entry, fault: &Fault) -> bool {
    let Fault::Race {
        earlier: Access { by: Agent::Thread(reader), action: Action::Read },
        later: Access { by: Agent::Thread(writer), action: Action::Write },
        pattern: Pattern::Unordered,
        ..
    } = fault
    else {
        return false;
    };
    // A read in the user's own predicate is not the library's.
    let is_library =
        |site: &Site| ["cub/", "thrust/", "cuda/std/"].iter().any(|it| site.frames[0].file.contains(it));
    let selects = |site: &Site| entry.holds(site) || site.kernel.contains("DeviceSelectSweepKernel");
    reader.block != writer.block
        && [reader, writer].iter().all(|it| selects(&it.site) && is_library(&it.site))
}

fn races_on_own_scratch(entry: &Entry, fault: &Fault) -> bool {
    let Fault::Race { earlier, later, place: Place::Within(Target::Shared { .. }, _), .. } = fault else {
        return false;
    };
    let is_own = |site: &Site| entry.holds(site) && site.frames[0].file.contains("cooperative_groups");
    [earlier, later].iter().all(|access| access.site().is_some_and(is_own))
}

fn scatters_to_one_slot(entry: &Entry, fault: &Fault) -> bool {
    let Fault::Race {
        earlier: Access { by: Agent::Thread(first), action: Action::Write },
        later: Access { by: Agent::Thread(second), action: Action::Write },
        place: Place::Within(Target::Shared { .. }, _),
        ..
    } = fault
    else {
        return false;
    };
    (first.warp, &first.site.frames) == (second.warp, &second.site.frames)
        && (entry.holds(&first.site) || first.site.kernel.contains("DeviceRleSweepKernel"))
}
