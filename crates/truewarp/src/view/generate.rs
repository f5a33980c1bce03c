//! Views that read no memory.

use super::{Access, Source, View, Zip};
use crate::fault::HostFaults;
use crate::kernel::{Dev, Val};
use crate::{Device, Element};

/// The source of [`Device::range`].
#[derive(Clone, Copy, Debug)]
pub struct Range {
    start: u64,
}

/// The source of [`Device::repeat`].
#[derive(Clone, Copy, Debug)]
pub struct Repeat<T>(T);

impl Device {
    /// A view of the numbers in `range`. As in Rust, one that ends before it starts is empty.
    pub fn range<'a>(&self, range: std::ops::Range<u64>) -> View<'a, Range> {
        View::new(self, Range { start: range.start }, range.end.saturating_sub(range.start) as usize, None)
    }

    /// A view of `len` copies of `value`.
    pub fn repeat<'a, T: Element>(&self, value: T, len: usize) -> View<'a, Repeat<T>> {
        View::new(self, Repeat(value), len, None)
    }
}

impl<'a, S: Source> View<'a, S> {
    /// Each item after its index.
    pub fn enumerate(self) -> View<'a, Zip<Range, S>> {
        self.device.range(0..self.len as u64).zip(self)
    }
}

impl Source for Range {
    type Item = u64;
    type Params = u64;

    const WIDEST: usize = 0;
    const LOADED: usize = 0;

    fn params(&self) -> u64 {
        self.start
    }

    fn is_aligned(&self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, _: &HostFaults) -> u64 {
        self.start + index as u64
    }

    fn read(&self, start: Val<u64>, access: Access) -> Vec<Val<u64>> {
        access.indices().map(|index| start + index).collect()
    }
}

impl<T: Element> Source for Repeat<T> {
    type Item = T;
    type Params = T;

    const WIDEST: usize = 0;
    const LOADED: usize = 0;

    fn params(&self) -> T {
        self.0
    }

    fn is_aligned(&self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn get(&self, _: usize, _: &HostFaults) -> T {
        self.0
    }

    fn read(&self, value: Dev<T>, access: Access) -> Vec<Dev<T>> {
        vec![value; access.count() as usize]
    }
}
