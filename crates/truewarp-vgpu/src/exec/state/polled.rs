//! What a launch polls in global memory, which says whether it is waiting for something outside itself.

use crate::address::PageId;

const MAX_HOST_PAGES: usize = 64;

#[derive(Default)]
pub(crate) struct Polled {
    /// How many strong reads it has made, and how many of those found what a recent one did.
    pub reads: u64,
    pub repeats: u64,
    recent: [(u64, u32); 16],
    /// Those in the host's memory, since it last resumed. If the list is full there may be more.
    pub host_pages: Vec<PageId>,
}

impl Polled {
    /// Returns whether it has added a page of the host's.
    #[inline(never)]
    pub fn note(&mut self, address: u64, value: u32, host_page: Option<PageId>) -> bool {
        let recent = &mut self.recent[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize];
        self.repeats += u64::from(std::mem::replace(recent, (address, value)) == (address, value));
        self.reads += 1;
        let is_new = |page: &PageId| !self.is_full() && !self.host_pages.contains(page);
        host_page.filter(is_new).map(|page| self.host_pages.push(page)).is_some()
    }

    pub fn is_full(&self) -> bool {
        self.host_pages.len() == MAX_HOST_PAGES
    }
}
