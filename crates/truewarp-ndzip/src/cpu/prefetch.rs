//! Asks for memory a little at a time, well before it is needed. A cube's rows are too short, and too many,
//! for the processor to foresee.

const CACHE_LINE: usize = 64;

/// Walks along rows of an array.
pub struct Rows {
    /// The present row, and its bytes that were asked for.
    start: *const u8,
    done: usize,
    width: usize,
    stride: usize,
}

impl Rows {
    pub fn new(start: *const u8, width: usize, stride: usize) -> Rows {
        Rows { start, done: 0, width, stride }
    }

    /// Asks for the next `bytes`, which are whole cache lines and divide the width.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        lines(self.start.wrapping_add(self.done), bytes);
        self.done += bytes;
        if self.done == self.width {
            // A row that is not aligned ends in one more line.
            line(self.start.wrapping_add(self.width - 1));
            (self.start, self.done) = (self.start.wrapping_add(self.stride), 0);
        }
    }
}

#[inline(always)]
pub fn lines(start: *const u8, bytes: usize) {
    for index in 0..bytes / CACHE_LINE {
        line(start.wrapping_add(index * CACHE_LINE));
    }
}

/// Starts to load a line into the second-level cache. Any address will do.
#[inline(always)]
fn line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is part of x86-64, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
