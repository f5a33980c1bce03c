//! How memory is named: devices, addresses, objects and pages.

pub(crate) mod devices;
pub(crate) mod layout;

pub(crate) const PAGE_BYTES: usize = 4096;
pub(crate) const PAGE_WORDS: usize = PAGE_BYTES / 4;

/// What a kernel's address was derived from: an index of its kind, or a local variable's size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Object {
    Shared(usize),
    Global(usize),
    Heap(usize),
    Local(u32),
}

/// A page of a shared array or of an allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PageId {
    pub shared: bool,
    pub region: usize,
    pub index: usize,
}

/// The first of `WORDS` words at an offset.
#[inline(always)]
pub(crate) fn word_at<const WORDS: usize>(offset: u32) -> usize {
    // Alignment has been checked; repeating it in the mask spares the bounds checks.
    (offset as usize / 4) & (PAGE_WORDS - WORDS)
}

/// The first word that an access touches, and a mask of the bytes in each of its words.
#[inline(always)]
pub(crate) fn words_at(offset: u32, bytes: u32) -> (usize, u8) {
    (word_at::<1>(offset), (((1 << bytes.min(4)) - 1) << (offset % 4)) as u8)
}
