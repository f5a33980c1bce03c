//! What a block that runs ahead has yet to tell the machine: its findings, and its plain accesses to
//! global memory. A load has taken its value already, and a store changes memory only in the replay.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::WarpContext;
use super::machine_access::MachineAccess;
use super::request::{Group, Request};
use crate::address::{Object, PAGE_BYTES, PageId};
use crate::checks::log::Log;
use crate::checks::seam::{BlockSummary, OrderSnapshot};
use crate::kernel::Trace;
use crate::lanes;
use crate::memory::stack::Column;
use crate::profile::Profile;
use crate::report::Action;
use crate::shadow::history::{AccessEvent, Layout};

/// In units of about 500 bytes.
const MAX_WEIGHT: usize = 1024;
/// The weight of an order that has a table for each lane.
const ORDER_WEIGHT: usize = 12;
pub(in crate::exec) const NO_MORE: u32 = u32::MAX;
const SECTOR_BYTES: u32 = PAGE_BYTES as u32 / u64::BITS;

/// One operation, with what its warp was then ordered after.
pub(in crate::exec) struct Entry {
    pub request: Request<'static>,
    pub warp: u32,
    pub trace: Trace,
    pub knowledge: OrderSnapshot,
    /// Those of the journal's that are its own.
    pub columns: Range<usize>,
}

pub(in crate::exec) struct Journal {
    pub log: Log,
    pub profile: Profile,
    pub entries: Vec<Entry>,
    /// Each with the index of its entry.
    pub groups: Vec<(usize, Group)>,
    /// The data of each store.
    pub columns: Vec<Column>,
    /// The sectors of each page that those stores cover.
    written: FxHashMap<PageId, u64>,
    weight: usize,
    /// Made by [`Self::index`]: each entry's event, each page's first group, and each group's next on its page.
    pub events: Vec<AccessEvent>,
    pub firsts: FxHashMap<PageId, u32>,
    pub next: Vec<u32>,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            log: Log::draft(),
            profile: Profile::default(),
            entries: Vec::new(),
            groups: Vec::new(),
            columns: Vec::new(),
            written: FxHashMap::default(),
            weight: 0,
            events: Vec::new(),
            firsts: FxHashMap::default(),
            next: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.weight >= MAX_WEIGHT
    }

    /// Its log has been taken over.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.groups.clear();
        self.columns.clear();
        self.written.clear();
        self.weight = 0;
    }

    /// Readies it for a replay by page, on the thread that filled it and still has it in its cache.
    pub fn index(&mut self, summary: BlockSummary, site: impl Fn(Trace, u32) -> u32) {
        self.events.clear();
        self.events.extend(self.entries.iter().map(|Entry { request, knowledge, trace, .. }| {
            let at = (site(*trace, request.pc), request.time);
            knowledge.event(summary, at, request.transfer, request.action)
        }));
        self.firsts.clear();
        self.next.resize(self.groups.len(), NO_MORE);
        for (index, (_, group)) in self.groups.iter().enumerate().rev() {
            self.next[index] = self.firsts.insert(group.page, index as u32).unwrap_or(NO_MORE);
        }
    }

    /// How many accesses to a page it holds.
    pub fn accesses(&self) -> usize {
        self.groups.len()
    }
}

#[inline(always)]
fn sectors(request: &Request<'_>, group: Group) -> u64 {
    let sector = |lane: usize| 1u64 << (request.offsets[lane] / SECTOR_BYTES % u64::BITS);
    match group.layout {
        Layout::Run => (sector(31) - sector(0)) | sector(31),
        _ => lanes::each(group.lanes).fold(0, |all, lane| all | sector(lane)),
    }
}

/// Adds an access to global memory to the journal. Returns false instead for a load whose value
/// cannot be had yet.
#[inline(never)]
pub(in crate::exec) fn postpone(
    cx: &mut WarpContext<'_, '_>,
    request: &mut Request<'_>,
    group: Group,
) -> bool {
    let MachineAccess::Ahead(machine, journal) = &mut cx.run.machine else {
        unreachable!("it has a journal")
    };
    let writes = request.action == Action::Write;
    if writes {
        *journal.written.entry(group.page).or_default() |= sectors(request, group);
    } else if machine.memory.allocations[group.page.region].region.touched(group.page.index).is_none()
        || journal.written.get(&group.page).is_some_and(|written| written & sectors(request, group) != 0)
        // The heap's unwritten bytes are put down to whichever of its blocks is read first.
        || matches!(group.object, Object::Heap(_))
    {
        return false;
    }
    if !std::mem::replace(&mut request.is_in_journal, true) {
        let staging = &cx.run.staging[..if writes { request.transfer.words() } else { 0 }];
        let knowledge = cx.block.checks.knowledge(cx.warp.index);
        journal.weight += staging.len() + if knowledge.is_large() { ORDER_WEIGHT } else { 0 };
        let columns = journal.columns.len()..journal.columns.len() + staging.len();
        journal.columns.extend_from_slice(staging);
        journal.entries.push(Entry {
            request: request.to_keep(),
            warp: cx.warp.index,
            trace: cx.trace,
            knowledge,
            columns,
        });
    }
    journal.groups.push((journal.entries.len() - 1, group));
    journal.weight += 1;
    true
}
