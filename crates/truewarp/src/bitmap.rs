//! Scratch with one bit for each item of an array, which any thread may set.

use std::sync::atomic::{self, AtomicU32};

use crate::compose::host_load;
use crate::effect::{self, Effect};
use crate::fault::HostFaults;
use crate::kernel::{DevicePtr, Ordering, Ptr, Scope, Val};
use crate::view::{Access, Memory};
use crate::{Buffer, Device, Result, Source, View};

const BITS: u64 = u32::BITS as u64;

pub(crate) struct Bitmap {
    words: Buffer<u32>,
    len: usize,
}

impl Bitmap {
    /// The bits, for a call that sets some.
    pub fn updated(&self) -> Option<crate::gpu::Region<'_>> {
        self.words.updated()
    }

    /// `len` clear bits.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::scratch`]: it is dropped before the public call returns.
    pub unsafe fn scratch(device: &Device, len: usize) -> Result<Bitmap> {
        // SAFETY: it is written at once, and the caller vouches for the rest.
        let mut words = unsafe { Buffer::scratch(device, len.div_ceil(BITS as usize))? };
        words.fill(0)?;
        Ok(Bitmap { words, len })
    }

    /// Sets the bit with an index, and says whether it was clear.
    ///
    /// It must run on this bitmap's stream, on indices below the length, while nothing reads the bits.
    pub fn claim(&self) -> impl Effect<u64, Output = bool> + use<> {
        effect::from_forms(
            self.words.as_device_ptr(),
            #[inline(always)]
            |words, index: u64| {
                // SAFETY: the word lies within the bitmap, and meanwhile all accesses to that are atomic.
                let word = unsafe {
                    AtomicU32::from_ptr(Memory::new(words).host_ptr().add((index / BITS) as usize))
                };
                let bit = 1 << (index % BITS);
                word.fetch_or(bit, atomic::Ordering::Relaxed) & bit == 0
            },
            |words: Ptr<u32>, index| {
                let bit = Val::new(1u32) << index.cast::<u32>();
                (words.at(index / BITS).fetch_or(bit, Ordering::Relaxed, Scope::Device) & bit).eq(0)
            },
        )
    }

    /// The bits, with the first taken as set.
    pub fn with_first_set(&self) -> View<'_, Bits> {
        View::new(self.words.device(), Bits(self.words.as_device_ptr()), self.len, self.words.allocation())
    }
}

/// The source of [`Bitmap::with_first_set`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bits(DevicePtr<u32>);

impl Source for Bits {
    type Item = bool;
    type Params = DevicePtr<u32>;

    const WIDEST: usize = 0;
    const LOADED: usize = 0;

    fn params(&self) -> DevicePtr<u32> {
        self.0
    }

    /// A pack then lies within one word.
    fn is_aligned(&self, width: usize) -> bool {
        (BITS as usize).is_multiple_of(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, _: &HostFaults) -> bool {
        // SAFETY: the caller keeps the index within the bitmap.
        let word = unsafe { host_load(self.0, index as u64 / BITS) };
        (word >> (index as u64 % BITS) & 1 == 1) | (index == 0)
    }

    fn read(&self, words: Ptr<u32>, access: Access) -> Vec<Val<bool>> {
        let bits = (words.at(access.first / BITS).load() >> access.first.cast::<u32>())
            | access.first.eq(0).cast::<u32>();
        (0..access.count()).map(|item| (bits & (1 << item)).ne(0)).collect()
    }
}
