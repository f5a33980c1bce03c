//! Allocations whose bytes live in the host's memory: managed, pinned and registered.
//!
//! The host may change them at any time, so a page is copied in when a piece of work first touches it,
//! and what the work changed is copied back when it ends. The host's writes cannot be seen one by one,
//! so a page counts as defined throughout once anything has touched it.
//!
//! The exception is a result computed from undefined bits. Scratch may hold those, so storing one is
//! no fault. It is remembered, and its page is watched for the host's read, until the host writes there.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{PAGE_BYTES, Page, Spares};
use crate::checks::definedness::{Origin, Shadow};
use crate::checks::streams::{Clock, PageUses, Watch};

/// How the virtual GPU reaches the host's memory. It asks only for bytes that were mapped.
pub trait HostMemory: Sync {
    /// Whether it is certain that nothing has touched the page at this address.
    fn is_untouched(&self, page: u64) -> bool;
    /// Copies bytes that lie within one page.
    fn read(&self, address: u64, into: &mut [u8]);
    /// Changes bytes that lie within one page.
    fn write(&self, address: u64, bytes: &[u8]);
    /// Says which of the host's accesses to the page at this address may race with queued work.
    fn watch(&self, page: u64, watch: Watch);
}

/// What the host's memory holds when it is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Values that the program may rely on.
    Written,
    /// Nothing yet.
    Unwritten,
}

pub(crate) struct Backing {
    memory: &'static dyn HostMemory,
    /// The region starts at the page that holds the first of these.
    pub addresses: Range<u64>,
    /// The pages known to have been touched, unless all count as written.
    touched: Option<FxHashSet<usize>>,
    /// The pages that the running work has touched, as the host had them.
    borrowed: Vec<(usize, Box<[u8; PAGE_BYTES]>)>,
    /// The other pages that work still pending has touched.
    pending: FxHashMap<usize, PageUses>,
    /// The pages that work has left undefined results in.
    spoiled: FxHashMap<usize, Box<Page>>,
}

/// The bytes of a range that were computed from undefined bits.
fn undefined_results(page: &Page, range: Range<usize>) -> impl Iterator<Item = (usize, Shadow)> {
    page.shadow.undefined_bytes(range).filter(|(_, shadow)| shadow.origin.is_computed())
}

impl Backing {
    pub fn new(memory: &'static dyn HostMemory, addresses: Range<u64>, start: Start) -> Self {
        let touched = (start == Start::Unwritten).then(FxHashSet::default);
        let (pending, spoiled) = Default::default();
        Self { memory, addresses, touched, borrowed: Vec::new(), pending, spoiled }
    }

    pub fn base(&self) -> u64 {
        self.addresses.start - self.addresses.start % PAGE_BYTES as u64
    }

    /// The address of a page, and the part of it that is mapped.
    fn part(&self, index: usize) -> (u64, Range<usize>) {
        let page = self.base() + (index * PAGE_BYTES) as u64;
        let end = (self.addresses.end - page).min(PAGE_BYTES as u64);
        (page, self.addresses.start.saturating_sub(page) as usize..end as usize)
    }

    #[cold]
    pub fn lend(&mut self, index: usize, spares: &mut Spares) -> Box<Page> {
        let (address, part) = self.part(index);
        let is_first_use = self.touched.as_mut().is_some_and(|touched| touched.insert(index));
        let mut page = spares.take_page(!(is_first_use && self.memory.is_untouched(address)));
        self.memory.read(address + part.start as u64, &mut page.words.as_flattened_mut()[part.clone()]);
        if let Some(old) = self.spoiled.remove(&index)
            && old.words.as_flattened()[part.clone()] == page.words.as_flattened()[part.clone()]
        {
            undefined_results(&old, part).for_each(|(offset, shadow)| page.shadow.set_byte(offset, shadow));
        }
        if let Some(uses) = self.pending.remove(&index) {
            page.uses = uses;
        }
        self.borrowed.push((index, Box::new(page.words.as_flattened().try_into().expect("a page's size"))));
        page
    }

    /// Writes only the bytes that changed, since another host thread may be using the rest.
    pub fn take_back(&mut self, pages: &mut [Option<Box<Page>>], spares: &mut Spares) {
        for (index, before) in std::mem::take(&mut self.borrowed) {
            let Some(mut page) = pages[index].take() else { continue };
            let ((address, part), after) = (self.part(index), page.words.as_flattened());
            let mut next = if after == *before { part.end } else { part.start };
            while let Some(start) = (next..part.end).find(|&at| after[at] != before[at]) {
                next = (start..part.end).find(|&at| after[at] == before[at]).unwrap_or(part.end);
                self.memory.write(address + start as u64, &after[start..next]);
            }
            self.pending.insert(index, std::mem::replace(&mut page.uses, PageUses::new()));
            if page.shadow.has_details() && undefined_results(&page, part).next().is_some() {
                self.spoiled.insert(index, page);
            } else {
                spares.keep_page(page);
            }
            self.watch(index);
        }
    }

    fn watch(&self, index: usize) {
        let for_races = self.pending.get(&index).map_or(Watch::Nothing, PageUses::watch);
        let watch = if self.spoiled.contains_key(&index) { Watch::Everything } else { for_races };
        self.memory.watch(self.part(index).0, watch);
    }

    /// The first undefined result among these bytes of a page, which the host is about to read.
    pub fn undefined_result(&self, index: usize, bytes: Range<usize>) -> Option<(usize, Origin)> {
        let page = self.spoiled.get(&index)?;
        let (offset, shadow) = undefined_results(page, bytes).next()?;
        // Not every write of the host's is seen.
        let ((address, part), mut present) = (self.part(index), [0; PAGE_BYTES]);
        self.memory.read(address + part.start as u64, &mut present[part.clone()]);
        (present[part.clone()] == page.words.as_flattened()[part]).then_some((offset, shadow.origin))
    }

    /// Takes these pages for defined from now on.
    pub fn forget_undefined_results(&mut self, pages: Range<usize>) {
        let forgotten: Vec<_> =
            self.spoiled.extract_if(|index, _| pages.contains(index)).map(|it| it.0).collect();
        forgotten.into_iter().for_each(|index| self.watch(index));
    }

    /// Forgets the work that the host has waited for, and returns whether any is left.
    pub fn settle(&mut self, host: &Clock) -> bool {
        let mut changed = Vec::new();
        self.pending.retain(|&index, uses| {
            changed.extend(uses.settle(host).then_some(index));
            !uses.is_idle()
        });
        changed.into_iter().for_each(|index| self.watch(index));
        !self.pending.is_empty()
    }

    pub fn pending(&self, index: usize) -> Option<&PageUses> {
        self.pending.get(&index)
    }
}

/// Which allocation each host address belongs to.
#[derive(Default)]
pub(crate) struct HostRanges(BTreeMap<u64, Claim>);

struct Claim {
    end: u64,
    allocation: usize,
    base: u64,
}

impl HostRanges {
    pub fn insert(&mut self, addresses: Range<u64>, allocation: usize, base: u64) {
        self.0.insert(addresses.start, Claim { end: addresses.end, allocation, base });
    }

    pub fn overlaps(&self, addresses: Range<u64>) -> bool {
        self.0.range(..addresses.end).next_back().is_some_and(|(_, claim)| claim.end > addresses.start)
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }

    #[inline(never)]
    pub fn locate(&self, address: u64) -> Option<(usize, i64)> {
        let (_, claim) = self.0.range(..=address).next_back()?;
        (address < claim.end).then(|| (claim.allocation, address.wrapping_sub(claim.base) as i64))
    }
}
