use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range, RangeBounds};
use std::sync::Arc;

use crate::error::range_within;
use crate::gpu::{Allocation, Call, Region, Role};
use crate::kernel::DevicePtr;
use crate::{Device, Element, Error, Result};

/// Where a slice lies, whoever owns it.
#[derive(Clone)]
pub(crate) struct Span {
    pub device: Device,
    /// On the CPU, a host address.
    pub address: u64,
    pub len: usize,
    /// `None` on the CPU.
    pub allocation: Option<Arc<Allocation>>,
}

/// Items on a device: what `[T]` is to `Vec<T>`. [`Buffer`](crate::Buffer) and [`SliceMut`] both
/// dereference to it.
///
/// Algorithms that work in place are methods here. Those that only read are on [`View`](crate::View).
#[repr(transparent)]
pub struct Slice<T> {
    item: PhantomData<T>,
    /// Always one span. Being unsized, a slice cannot be swapped away from its owner.
    span: [Span],
}

impl Span {
    pub fn as_slice<T>(&self) -> &Slice<T> {
        // SAFETY: `Slice` is a transparent wrapper of `[Span]`.
        unsafe { &*(std::ptr::from_ref(std::slice::from_ref(self)) as *const Slice<T>) }
    }

    pub fn as_mut_slice<T>(&mut self) -> &mut Slice<T> {
        // SAFETY: as above.
        unsafe { &mut *(std::ptr::from_mut(std::slice::from_mut(self)) as *mut Slice<T>) }
    }
}

impl<T: Element> Slice<T> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.span[0].len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device whose stream runs work on these items.
    pub fn device(&self) -> &Device {
        &self.span[0].device
    }

    /// The address of the first item, for a kernel of your own or another library. On the CPU it is a
    /// host address.
    pub fn as_device_ptr(&self) -> DevicePtr<T> {
        DevicePtr::new(self.span[0].address)
    }

    /// Some of the items, for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        Ok(SliceMut { span: self.part(range)?, items: PhantomData })
    }

    /// The same items, with in-place work on them queued on another stream of the same GPU.
    pub fn on(&mut self, stream: &Device) -> Result<SliceMut<'_, T>> {
        stream.require_same_memory(self.device())?;
        Ok(SliceMut { span: Span { device: stream.clone(), ..self.span[0].clone() }, items: PhantomData })
    }

    pub(crate) fn part(&self, range: impl RangeBounds<usize>) -> Result<Span> {
        let Range { start, end } = range_within(range, self.len())?;
        Ok(Span {
            address: self.as_device_ptr().wrapping_add(start).address(),
            len: end - start,
            ..self.span[0].clone()
        })
    }

    pub(crate) fn span(&self) -> &Span {
        &self.span[0]
    }

    pub(crate) fn region_of(&self, part: &Span) -> Option<Region<'_>> {
        let addresses = part.address..part.as_slice::<T>().as_device_ptr().wrapping_add(part.len).address();
        self.span[0].allocation.as_ref().map(|allocation| allocation.region(addresses))
    }

    /// Lets these items be read again, whatever [`Fault`](crate::Fault) went into them. A scatter with one bad index,
    /// for example, has still written the others, and has left the rest of its output as it was.
    pub fn forget_faults(&mut self) {
        if let Some(region) = self.allocation() {
            region.set_link(None);
        }
    }

    /// The items, for a call that reads or replaces them. `None` on the CPU.
    pub(crate) fn allocation(&self) -> Option<Region<'_>> {
        self.region_of(&self.span[0])
    }

    /// The items, for a call that changes them or only some of them.
    pub(crate) fn updated(&self) -> Option<Region<'_>> {
        self.allocation().map(|region| region.with_role(Role::Updated))
    }

    /// The item, for a call that writes its count or other single result there.
    pub(crate) fn as_count(&self) -> Option<Region<'_>> {
        self.allocation().map(|region| region.with_role(Role::Count))
    }

    /// Gives these items the faults of `other` too.
    pub(crate) fn inherit_faults<U: Element>(&self, other: &Slice<U>) -> Result<()> {
        let Some(queue) = self.device().queue() else { return Ok(()) };
        Call::new(queue, other.allocation(), self.updated()).map(|call| call.count_as_queued())
    }
}

impl<T: Element> fmt::Debug for Slice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] on {}", std::any::type_name::<T>(), self.len(), self.device())
    }
}

/// A borrowed part of an array, for writing.
pub struct SliceMut<'a, T> {
    span: Span,
    items: PhantomData<&'a mut [T]>,
}

impl Device {
    /// Uses `len` items of the caller's memory where they are, with no copy. Dropping the result hands
    /// them back: what is queued on this stream from then on runs after every use of them.
    ///
    /// On the CPU the address is the host's, so the same code runs with no GPU.
    ///
    /// ```
    /// use truewarp::Device;
    ///
    /// let mut theirs = [3u32, 1, 2];
    /// // SAFETY: the array outlives the borrow, and nothing else uses it meanwhile.
    /// unsafe { Device::cpu().borrow_raw::<u32>(theirs.as_mut_ptr().expose_provenance() as u64, 3)? }.sort()?;
    /// assert_eq!(theirs, [1, 2, 3]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// `address` must point to `len` valid items in this device's memory. For all of `'a`, and until the work
    /// queued on them has run, they must stay allocated, and all other use of them must be ordered with this stream.
    /// They must not overlap another argument of a call that writes either.
    pub unsafe fn borrow_raw<'a, T: Element>(&self, address: u64, len: usize) -> Result<SliceMut<'a, T>> {
        let address = if len == 0 { align_of::<T>() as u64 } else { address };
        if address == 0 || !address.is_multiple_of(align_of::<T>() as u64) {
            let name = std::any::type_name::<T>();
            return Err(Error::Unsupported(format!(
                "the address {address:#x} is null or misaligned for `{name}`"
            )));
        }
        let allocation = self.queue().map(|queue| Arc::new(Allocation::borrowed(queue)));
        Ok(SliceMut { span: Span { device: self.clone(), address, len, allocation }, items: PhantomData })
    }
}

impl<T> Deref for SliceMut<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        self.span.as_slice()
    }
}

impl<T> DerefMut for SliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        self.span.as_mut_slice()
    }
}

impl<T: Element> fmt::Debug for SliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
