//! What a block that runs ahead has yet to tell the machine: its findings, and its plain accesses to
//! global memory. A load has taken its value already, and a store changes memory only in the replay.

use rustc_hash::FxHashMap;

use super::block::Block;
use super::hold::Hold;
use crate::checks::race::Layout;
use crate::checks::seam::Knowledge;
use crate::exec::memory::request::{Group, Request};
use crate::exec::{Run, Turn};
use crate::kernel::Trace;
use crate::lanes;
use crate::memory::stack::Column;
use crate::memory::{Object, PAGE_BYTES, PageId};
use crate::report::{Action, Log};

/// In units of about 500 bytes.
const MAX_WEIGHT: usize = 1024;
/// The weight of an order that has a table for each lane.
const ORDER_WEIGHT: usize = 12;
const SECTOR_BYTES: u32 = PAGE_BYTES as u32 / u64::BITS;

/// One operation, with what its warp was then ordered after.
struct Entry {
    request: Request<'static>,
    warp: u32,
    trace: Trace,
    knowledge: Knowledge,
    /// How many of the journal's groups are its own.
    groups: usize,
}

pub(in crate::exec) struct Journal {
    pub log: Log,
    entries: Vec<Entry>,
    groups: Vec<Group>,
    /// The cargo of each store.
    columns: Vec<Column>,
    /// The sectors of each page that those stores cover.
    written: FxHashMap<PageId, u64>,
    weight: usize,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            log: Log::draft(),
            entries: Vec::new(),
            groups: Vec::new(),
            columns: Vec::new(),
            written: FxHashMap::default(),
            weight: 0,
        }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.weight >= MAX_WEIGHT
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

impl Turn<'_, '_> {
    /// Adds an access to global memory to the journal. Returns false instead for a load whose value
    /// cannot be had yet.
    #[inline(never)]
    pub(in crate::exec) fn postpone(&mut self, request: &mut Request<'_>, group: Group) -> bool {
        let Hold::Ahead(machine, journal) = &mut self.run.machine else { unreachable!("it has a journal") };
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
            let cargo = &self.run.cargo[..if writes { request.transfer.words() } else { 0 }];
            let knowledge = self.block.checks.knowledge(self.warp.index);
            journal.weight += cargo.len() + if knowledge.is_large() { ORDER_WEIGHT } else { 0 };
            journal.columns.extend_from_slice(cargo);
            journal.entries.push(Entry {
                request: request.to_keep(),
                warp: self.warp.index,
                trace: self.trace,
                knowledge,
                groups: 0,
            });
        }
        journal.entries.last_mut().expect("the request has an entry").groups += 1;
        journal.groups.push(group);
        journal.weight += 1;
        true
    }
}

impl Run<'_> {
    /// Empties a block's journal into the machine, by the same code that other accesses go through.
    pub(in crate::exec) fn replay(&mut self, journal: &mut Journal, block: &mut Block) {
        self.machine.log().take_over(&mut journal.log);
        let (mut groups, mut columns) = (journal.groups.iter(), journal.columns.iter());
        for Entry { request, warp, trace, knowledge, groups: count } in &mut journal.entries {
            let warp = &mut block.warps[*warp as usize];
            let mut turn = Turn { run: self, block: &mut block.state, warp, frame: 0, trace: *trace };
            turn.block.checks.swap_knowledge(turn.warp.index, knowledge);
            let own = groups.by_ref().take(*count);
            if request.action == Action::Write {
                let cargo = turn.run.cargo[..request.transfer.words()].iter_mut();
                cargo.zip(&mut columns).for_each(|(to, from)| *to = *from);
                own.for_each(|&group| turn.replay_store(request, group));
            } else {
                own.for_each(|&group| _ = turn.track(request, group));
            }
            turn.block.checks.swap_knowledge(turn.warp.index, knowledge);
        }
        journal.entries.clear();
        journal.groups.clear();
        journal.columns.clear();
        journal.written.clear();
        journal.weight = 0;
    }
}
