//! What the CPU algorithms share: chunks for rayon, and vector instructions chosen at run time.

pub(crate) mod halves;
pub(crate) mod keys;
mod tasks;

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

pub(crate) use tasks::{for_each_task, try_for_each_task};

use crate::error::bytes_of;
use crate::{Error, Result};

/// The items in one task. It is fixed, so that results do not depend on the number of threads.
pub(crate) const CHUNK: usize = 1 << 16;

/// The indices of chunk number `chunk` of `len` items.
pub(crate) fn chunk_range(chunk: usize, len: usize) -> Range<usize> {
    chunk * CHUNK..len.min((chunk + 1).saturating_mul(CHUNK))
}

/// Runs `work` on each chunk of `0..len`, in parallel.
pub(crate) fn for_each_chunk(len: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    for_each_task(len.div_ceil(CHUNK), &|chunk| work(chunk_range(chunk, len)));
}

/// The results of `work` for each chunk of `0..len`, in order.
pub(crate) fn map_chunks<R: Send>(len: usize, work: &(dyn Fn(Range<usize>) -> R + Sync)) -> Result<Vec<R>> {
    let mut results = reserve::<R>(len.div_ceil(CHUNK))?;
    let places = AtomicPtr::new(results.as_mut_ptr());
    // SAFETY: there is room for a result of each chunk, and each chunk writes its own.
    unsafe {
        for_each_chunk(len, &|chunk| places.load(Relaxed).add(chunk.start / CHUNK).write(work(chunk)));
        results.set_len(len.div_ceil(CHUNK));
    }
    Ok(results)
}

/// Hands out the chunks of `0..len` in order to whichever thread asks, where rayon would start some far ahead.
pub(crate) struct Chunks {
    len: usize,
    next: AtomicUsize,
}

impl Chunks {
    /// Runs `work` once on each thread that could get a chunk.
    pub fn share(len: usize, work: &(dyn Fn(&Chunks) + Sync)) {
        let chunks = Chunks { len, next: AtomicUsize::new(0) };
        on_threads(len.div_ceil(CHUNK), &|| work(&chunks));
    }

    pub fn take(&self) -> Option<Range<usize>> {
        let chunk = self.next.fetch_add(1, Relaxed);
        (chunk < self.len.div_ceil(CHUNK)).then(|| chunk_range(chunk, self.len))
    }
}

/// Runs `work` once on each of up to `limit` threads.
pub(crate) fn on_threads(limit: usize, work: &(dyn Fn() + Sync)) {
    for_each_task(rayon::current_num_threads().min(limit), &|_| work());
}

/// An empty vector with room for `len` items, or an error where `Vec` would abort.
pub(crate) fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let (bytes, mut items) = (bytes_of::<T>(len)?, Vec::<T>::new());
    items.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes: bytes as u64 })?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(items.as_mut_ptr().cast(), bytes);
    Ok(items)
}

/// Huge pages save most of the faults of fresh memory, and of the address translations of random reads.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let whole_pages = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the caller's allocation, and the advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

/// Starts to load the cache line at a host address.
#[inline(always)]
pub(crate) fn prefetch(address: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address as *const i8);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Runs `work` compiled for AVX2 where the processor has it. Mark the closure `#[inline(always)]`.
///
/// Rust never fuses or reorders float operations, so the result is the same either way.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        use std::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the processor has every feature that the function is compiled for.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
