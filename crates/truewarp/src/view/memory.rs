use std::ops::RangeBounds;

use super::{Access, Source, Storage, View};
use crate::fault::HostFaults;
use crate::gpu::Call;
use crate::kernel::{Dev, DevicePtr, Ptr, Val, device};
use crate::{Element, Number, Result, Slice, cpu};

/// The source of [`Slice::iter`](crate::Slice::iter) and [`Slice::slice`](crate::Slice::slice).
#[derive(Clone, Copy, Debug)]
pub struct Memory<T>(DevicePtr<T>);

impl<T: Element> Memory<T> {
    pub(crate) fn new(items: DevicePtr<T>) -> Memory<T> {
        Memory(items)
    }

    pub(crate) fn on_host(items: *mut T) -> Memory<T> {
        Memory(DevicePtr::new(items.expose_provenance() as u64))
    }

    /// Meaningful only on the CPU.
    #[inline(always)]
    pub(crate) fn host_ptr(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0.address() as usize)
    }
}

impl<T: Element> Slice<T> {
    /// A view of all the items.
    pub fn iter(&self) -> View<'_, Memory<T>> {
        View::new(self.device(), self.memory(), self.len(), self.allocation())
    }

    /// A view of some of the items. A bad range is reported by whatever consumes the view.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> View<'_, Memory<T>> {
        match self.part(range) {
            Ok(part) => View::new(self.device(), part.as_slice().memory(), part.len, self.region_of(&part)),
            Err(error) => self.iter().failed(error),
        }
    }

    pub(crate) fn memory(&self) -> Memory<T> {
        Memory::new(self.as_device_ptr())
    }
}

impl<S: Source> View<'_, S> {
    /// Runs `work` on the items in memory: where they lie, or else in a copy.
    pub(crate) fn with_stored<R>(&self, work: impl FnOnce(View<Memory<S::Item>>) -> Result<R>) -> Result<R> {
        if const { S::IS_STORED } {
            work(self.clone().adapt(|source| crate::types::downcast(&source).expect("it is memory")))
        } else {
            work(self.collect()?.iter())
        }
    }
}

impl<'a, T: Number> View<'a, Memory<T>> {
    /// The same bits, as another number of their size.
    pub(crate) fn bits<U: Number>(self) -> View<'a, Memory<U>> {
        assert_eq!(std::alloc::Layout::new::<T>(), std::alloc::Layout::new::<U>());
        self.adapt(|items| Memory(DevicePtr::new(items.0.address())))
    }
}

impl<T: Element> Source for Memory<T> {
    type Item = T;
    type Params = DevicePtr<T>;

    const WIDEST: usize = size_of::<T>();
    const LOADED: usize = size_of::<T>();
    const IS_STORED: bool = true;

    fn params(&self) -> DevicePtr<T> {
        self.0
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.0.is_aligned_for_pack(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, _: &HostFaults) -> T {
        // SAFETY: the caller keeps the index within live host memory.
        unsafe { self.host_ptr().add(index).read() }
    }

    fn read(&self, items: Ptr<T>, access: Access) -> Vec<Dev<T>> {
        match access.pack {
            Some(width) => items.at(access.first).load_pack(width),
            None => vec![items.at(access.first).load()],
        }
    }
}

impl<T: Element> Storage for Memory<T> {
    type HostScratch = Vec<T>;

    fn host_scratch(len: usize) -> Result<(Self, Vec<T>)> {
        let mut owner = cpu::reserve::<T>(len)?;
        Ok((Memory::on_host(owner.as_mut_ptr()), owner))
    }

    fn scratch(call: &Call, len: usize) -> Result<Self> {
        call.scratch(len).map(Memory)
    }

    #[inline(always)]
    unsafe fn set(&self, index: usize, item: T) {
        // SAFETY: the caller keeps the index within live host memory, and has the item to itself.
        unsafe { self.host_ptr().add(index).write(item) }
    }

    fn skipped(self, count: usize) -> Self {
        Memory(self.0.wrapping_add(count))
    }

    fn advanced(items: Ptr<T>, count: Val<u64>) -> Ptr<T> {
        items.at(count)
    }

    #[device]
    fn write(items: Ptr<T>, item: Dev<T>) {
        items.store(item);
    }
}

impl<T: Element> crate::types::Unborrowed for Memory<T> {}
