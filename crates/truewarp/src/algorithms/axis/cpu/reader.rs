//! Getting a view's items as slices, and results back to memory, so that only these two loops are compiled for each
//! source and each finishing operator.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice::from_raw_parts;

use super::blocks::Block;
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::lines::Lines;
use crate::cpu::{halves, reserve, vectorized};
use crate::fault::HostFaults;
use crate::view::{Map, Memory};
use crate::{Element, Op, Result, Source, f16, types};

/// Scratch that a task reuses.
#[derive(Default)]
pub struct ScratchBuffer(Vec<u8>);

impl ScratchBuffer {
    /// Unwritten room for `len` items, until the next call.
    pub fn for_items<T>(&mut self, len: usize) -> Result<*mut T> {
        let align = align_of::<T>().max(64);
        let bytes = len.saturating_mul(size_of::<T>()).saturating_add(align);
        if self.0.capacity() < bytes {
            self.0 = Vec::new();
            self.0 = reserve(bytes)?;
        }
        Ok(self.0.as_mut_ptr().map_addr(|address| address.next_multiple_of(align)).cast())
    }
}

/// A host address that tasks share. Each accesses items of its own.
pub struct SendPtr<T>(*mut T);

// SAFETY: it is only an address, and its users keep their accesses apart.
unsafe impl<T: Send> Sync for SendPtr<T> {}

impl<T> Clone for SendPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SendPtr<T> {}

impl<T> SendPtr<T> {
    pub fn new(start: *mut T) -> SendPtr<T> {
        SendPtr(start)
    }

    pub fn at(self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }

    pub fn cast<U>(self) -> SendPtr<U> {
        SendPtr(self.0.cast())
    }
}

/// Items in memory: `depth` matrices, one after another, each of `rows` rows of `width` items.
#[derive(Clone, Copy)]
pub struct Matrices<T> {
    pub start: *const T,
    pub depth: usize,
    pub rows: usize,
    pub width: usize,
    /// The items from one row's start to the next's.
    pub stride: usize,
}

impl<T: Copy> Matrices<T> {
    /// One matrix with no gaps.
    pub fn matrix(start: *const T, rows: usize, width: usize) -> Matrices<T> {
        Matrices { start, depth: 1, rows, width, stride: width }
    }

    /// The same shape with no gaps, at `start`.
    pub fn packed_at<U>(self, start: *const U) -> Matrices<U> {
        Matrices { start, depth: self.depth, rows: self.rows, width: self.width, stride: self.width }
    }

    pub fn items(self) -> usize {
        self.depth * self.rows * self.width
    }

    #[inline(always)]
    pub fn row(self, matrix: usize, row: usize) -> *const T {
        self.start.wrapping_add((matrix * self.rows + row) * self.stride)
    }

    /// Its items in runs that are as long as they can be, each after the number of items before it.
    ///
    /// # Safety
    ///
    /// The items are written, and stay so while the runs are used.
    pub unsafe fn runs<'t>(self) -> impl Iterator<Item = (usize, &'t [T])>
    where
        T: 't,
    {
        let rows = self.depth * self.rows;
        let (runs, len) = if self.stride == self.width { (1, self.items()) } else { (rows, self.width) };
        // SAFETY: passed on to the caller.
        (0..runs).map(move |run| (run * len, unsafe { from_raw_parts(self.row(0, run), len) }))
    }
}

/// Writes the items at these indices to this address.
type Fill<'r> = dyn Fn(Range<usize>, *mut u8) + Sync + 'r;

/// A view on the CPU, whatever its source. Each method needs its indices to lie within the view.
#[derive(Clone, Copy)]
pub struct Reader<'r, T> {
    /// Where the items lie, if they need no computing.
    memory: Option<SendPtr<u8>>,
    fill: &'r Fill<'r>,
    items: PhantomData<fn() -> T>,
}

/// The memory of 16-bit floats that `source` widens, if that is all that it does.
pub fn widened_memory<H: Element>(source: impl Source) -> Option<Memory<H>> {
    types::downcast::<Map<Memory<H>, Widen>, _>(&source).map(|widened| *widened.inner())
}

/// Runs `work` with a reader of `source`, and reports the faults that reading raised.
pub fn reading<S: Source>(source: S, work: impl FnOnce(Reader<S::Item>) -> Result<()>) -> Result<()> {
    let memory = types::downcast::<Memory<S::Item>, _>(&source).map(|items| SendPtr(items.host_ptr().cast()));
    let stored_halves = widened_memory::<f16>(source);
    HostFaults::watch(|faults| {
        // SAFETY: a reader's callers keep within the view, and give room for the items.
        let fill = move |indices: Range<usize>, to: *mut u8| unsafe {
            if let Some(items) = stored_halves {
                let from = from_raw_parts(items.host_ptr().add(indices.start).cast(), indices.len());
                return halves::widen(from, to.cast());
            }
            vectorized(
                #[inline(always)]
                move || {
                    for offset in 0..indices.len() {
                        to.cast::<S::Item>().add(offset).write(source.get(indices.start + offset, faults));
                    }
                },
            );
        };
        work(Reader { memory, fill: &fill, items: PhantomData })
    })?
}

impl<'r, T: Copy> Reader<'r, T> {
    /// A reader of the same bits as `U`, which has the size and the alignment of `T`.
    pub fn cast<U>(self) -> Reader<'r, U> {
        Reader { memory: self.memory, fill: self.fill, items: PhantomData }
    }

    /// Whether its tiles lie in the view's own memory.
    pub fn is_stored(self) -> bool {
        self.memory.is_some()
    }

    /// `to` has room for the items.
    pub unsafe fn copy(self, indices: Range<usize>, to: *mut T) {
        (self.fill)(indices, to.cast());
    }

    #[inline(always)]
    pub unsafe fn item(self, index: usize) -> T {
        let mut item = std::mem::MaybeUninit::<T>::uninit();
        // SAFETY: passed on to the caller.
        unsafe {
            if let Some(memory) = self.memory {
                return memory.cast::<T>().at(index).read();
            }
            self.copy(index..index + 1, item.as_mut_ptr());
            item.assume_init()
        }
    }

    /// The items, where they lie or in `room`.
    pub unsafe fn run(self, indices: Range<usize>, room: &mut ScratchBuffer) -> Result<&[T]> {
        // SAFETY: passed on to the caller.
        unsafe {
            if let Some(memory) = self.memory {
                return Ok(from_raw_parts(memory.cast().at(indices.start), indices.len()));
            }
            let to = room.for_items(indices.len())?;
            self.copy(indices.clone(), to);
            Ok(from_raw_parts(to, indices.len()))
        }
    }

    /// A block of the array of `lines`, where it lies or in `room`.
    pub unsafe fn tile(self, lines: Lines, block: &Block, room: &mut ScratchBuffer) -> Result<Matrices<T>> {
        let (first, depth, rows) = (block.start(lines), block.outer.len(), block.positions.len());
        let (width, stride) = (block.columns.len(), lines.inner);
        if let Some(memory) = self.memory {
            return Ok(Matrices { start: memory.cast().at(first), depth, rows, width, stride });
        }
        let to = room.for_items::<T>(depth * rows * width)?;
        let (runs, len) = if width == stride { (1, depth * rows * width) } else { (rows, width) };
        for run in 0..runs {
            let start = first + run * stride;
            // SAFETY: the room holds the block, which the caller vouches for.
            unsafe { self.copy(start..start + len, to.add(run * len)) };
        }
        Ok(Matrices { start: to, depth, rows, width, stride: width })
    }
}

/// Takes totals, and the index of the first of the results that they make.
pub type Writer<'w, T> = &'w (dyn Fn(usize, &[T]) + Sync);

/// A [`Writer`] that puts `finish` of each total in `output`.
///
/// # Safety
///
/// It is given only indices that lie within the output, each once.
pub unsafe fn writer<T: Element, F: Op<(T,)>>(
    finish: F,
    output: Memory<F::Output>,
) -> impl Fn(usize, &[T]) + Sync {
    // SAFETY: passed on to the caller. Only `f32` is rounded.
    move |first, totals| unsafe {
        let to = output.host_ptr().add(first);
        if types::is::<Round<f16>, _>(&finish) {
            return halves::round(from_raw_parts(totals.as_ptr().cast(), totals.len()), to.cast());
        }
        vectorized(
            #[inline(always)]
            move || {
                for (offset, &total) in totals.iter().enumerate() {
                    to.add(offset).write(finish.call((total,)));
                }
            },
        );
    }
}
