//! The CPU's forms. Only a few short loops are compiled for each source or operator: the rest sees slices, through
//! `dyn`, and takes a scalar's type as data.
//!
//! The lines have items, the source holds them, and each output has room for its results, apart from the source.

mod argsort;
mod best;
mod blocks;
mod fold;
mod half_sum;
mod reader;
mod rows;
mod scan;
mod selection;
mod sort;
mod tile_fold;
mod top;
mod transpose;

use fold::{Loops, with_fold};
use reader::{Matrices, Reader, SendPtr, reading, widened_memory, writer};
use tile_fold::{fold_in_lanes, fold_tile};
use top::Top;

use crate::algorithms::identity;
use crate::algorithms::lines::{Extreme, Lines, Sorted};
use crate::cpu::keys::{KeyEncoding, Nans, Ranking, Ties, with_key};
use crate::kernel::kind::Kind;
use crate::view::Memory;
use crate::{Element, Op, Order, Result, Source, bf16, f16};

impl Lines {
    /// The index in the array of a line's item.
    #[inline(always)]
    fn index(self, line: usize, position: usize) -> usize {
        (line / self.inner * self.len + position) * self.inner + line % self.inner
    }
}

const fn is_float<T: Element>() -> bool {
    matches!(T::SCALAR_KIND, Some(kind) if kind.is_float())
}

/// The loop that folds a tile with `op`. It does not depend on the source, so sources share it.
fn tile_folder<T: Element, O: Op<(T, T), Output = T>>(op: O) -> impl Fn(Matrices<T>, *mut T) + Sync {
    let op = move |a, b| op.call((a, b));
    // SAFETY: a fold gives it written tiles, with room for their totals.
    move |tile, totals| unsafe {
        let fold_run = Some(
            #[inline(always)]
            move |run: &[T]| {
                if const { O::COMMUTATIVE && is_float::<T>() } {
                    return fold_in_lanes(run, (|vector: &_| *vector, |item| item), op);
                }
                // The compiler reorders operations on integers by itself.
                run[1..].iter().fold(run[0], |total, &item| op(total, item))
            },
        );
        fold_tile(tile, totals, |item| item, op, fold_run.filter(|_| O::COMMUTATIVE));
    }
}

/// As [`tile_folder`], for a scan.
fn tile_scanner<T: Element>(
    op: impl Op<(T, T), Output = T>,
) -> impl Fn(Matrices<T>, scan::Start<T>, (*mut T, usize)) + Sync {
    // SAFETY: a scan gives it written tiles, with room for their totals.
    move |tile, start, totals| unsafe {
        scan::scan_tile(tile, start, totals, const { is_float::<T>() }, move |a, b| op.call((a, b)));
    }
}

pub unsafe fn fold<S: Source, O: Op<(S::Item, S::Item), Output = S::Item>, F: Op<(S::Item,)>>(
    source: S,
    lines: Lines,
    op: O,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    // SAFETY: only sums widen their items, to `f32`. The caller vouches for the rest.
    unsafe {
        let write = writer(finish, output);
        let (of_f16, of_bf16) = (widened_memory::<f16>(source), widened_memory::<bf16>(source));
        if let Some(bits) = of_f16.map(shared).or(of_bf16.map(shared)) {
            let write = |first, sums: &[f32]| {
                write(first, std::slice::from_raw_parts(sums.as_ptr().cast(), sums.len()))
            };
            return half_sum::sum(Memory::on_host(bits.at(0)), of_bf16.is_some(), lines, &write);
        }
        let fold = tile_folder(op);
        let loops = Loops { fold: &fold, combine: &fold, is_commutative: O::COMMUTATIVE };
        reading(source, |reader| with_fold(reader, lines, loops, &|fold| fold.run(&write)))
    }
}

/// With an `initial` value the scan is exclusive.
pub unsafe fn scan<S: Source, O: Op<(S::Item, S::Item), Output = S::Item>, F: Op<(S::Item,)>>(
    source: S,
    lines: Lines,
    initial: Option<S::Item>,
    op: O,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    let (fold, scan_tile) = (tile_folder(op), tile_scanner(op));
    let loops = Loops { fold: &fold, combine: &fold, is_commutative: O::COMMUTATIVE };
    // SAFETY: passed on to the caller.
    reading(source, |reader| unsafe {
        let write = writer(finish, output);
        let to = match crate::types::is::<F, _>(&identity::<S::Item>()) {
            true => scan::Totals::Stored(shared(output)),
            false => scan::Totals::Finished(&write),
        };
        with_fold(reader, lines, loops, &|fold| scan::scan(reader, fold, initial, &scan_tile, &to))
    })
}

/// Stands for a [plain](crate::algorithms::lines::is_plain) scalar whose type is known only as a [`Kind`].
#[derive(Clone, Copy)]
struct Bits;

/// Runs `work` with the kind and the bits of the source's items, which are plain.
fn reading_bits<S: Source>(source: S, work: impl FnOnce(Kind, Reader<Bits>) -> Result<()>) -> Result<()> {
    reading(source, |reader| work(S::Item::SCALAR_KIND.expect("the items are scalars"), reader.cast()))
}

fn shared<T: Element, U>(memory: Memory<T>) -> SendPtr<U> {
    SendPtr::new(memory.host_ptr().cast())
}

pub unsafe fn best<S: Source>(
    source: S,
    lines: Lines,
    extreme: Extreme,
    values: Option<Memory<S::Item>>,
    indices: Option<Memory<u64>>,
) -> Result<()> {
    unsafe fn of_bits(
        (kind, reader): (Kind, Reader<Bits>),
        lines: Lines,
        order: Order,
        outputs: (Option<SendPtr<Bits>>, Option<SendPtr<u64>>),
    ) -> Result<()> {
        // SAFETY: the key has the items' size, and the caller vouches for the rest.
        with_key!(K for kind => unsafe {
            match (outputs.0.map(SendPtr::cast::<K>), outputs.1) {
                (values, Some(indices)) => {
                    best::positions(reader.cast(), lines, Ranking::new(kind, order, Nans::First), (values, indices))
                }
                (Some(values), None) => best::values(reader.cast(), lines, kind, order, values),
                (None, None) => Ok(()),
            }
        })
    }
    let order = if extreme == Extreme::Largest { Order::Descending } else { Order::Ascending };
    let outputs = (values.map(shared), indices.map(shared));
    // SAFETY: passed on to the caller.
    reading_bits(source, |kind, reader| unsafe { of_bits((kind, reader), lines, order, outputs) })
}

pub unsafe fn sort<S: Source>(source: S, lines: Lines, order: Order, output: Sorted<S::Item>) -> Result<()> {
    unsafe fn items(
        kind: Kind,
        reader: Reader<Bits>,
        lines: Lines,
        order: Order,
        is_stable: bool,
        to: SendPtr<Bits>,
    ) -> Result<()> {
        // SAFETY: the key has the items' size, and the caller vouches for the rest.
        with_key!(K for kind => unsafe {
            let (code, ties) = (KeyEncoding::new(kind, order, Nans::Last), Ties::of(kind).filter(|_| is_stable));
            sort::sort::<K>(reader.cast(), lines, code, ties, to.cast())
        })
    }
    // SAFETY: passed on to the caller.
    reading_bits(source, |kind, reader| unsafe {
        match output {
            Sorted::Stable(to) => items(kind, reader, lines, order, true, shared(to)),
            Sorted::Unstable(to) => items(kind, reader, lines, order, false, shared(to)),
            Sorted::Indices(to) => {
                first_of_bits((kind, reader), Parts::Lines(lines), lines.len, order, (None, shared(to)))
            }
        }
    })
}

/// `k` is from one to the lines' length.
pub unsafe fn top_k<S: Source>(
    source: S,
    lines: Lines,
    k: usize,
    order: Order,
    (values, indices): (Memory<S::Item>, Memory<u64>),
) -> Result<()> {
    let outputs = (Some(shared(values)), shared(indices));
    // SAFETY: passed on to the caller.
    reading_bits(source, |kind, reader| unsafe {
        first_of_bits((kind, reader), Parts::Lines(lines), k, order, outputs)
    })
}

/// As [`top_k`] in ascending order, for the indices alone.
pub unsafe fn indices_of_least<S: Source>(
    source: S,
    lines: Lines,
    k: usize,
    indices: Memory<u64>,
) -> Result<()> {
    let (parts, outputs) = (Parts::Lines(lines), (None, shared(indices)));
    // SAFETY: passed on to the caller.
    reading_bits(source, |kind, reader| unsafe {
        first_of_bits((kind, reader), parts, k, Order::Ascending, outputs)
    })
}

/// There are at least two offsets, which are not checked yet, and `k` is at least one.
pub unsafe fn top_k_of_segments<S: Source>(
    (source, len): (S, usize),
    (offsets, offsets_len): (impl Source<Item = u64>, usize),
    k: usize,
    order: Order,
    (values, indices): (Memory<S::Item>, Memory<u64>),
) -> Result<()> {
    let outputs = (Some(shared(values)), shared(indices));
    reading(offsets, |offsets| {
        let parts = Parts::Segments { len, offsets, count: offsets_len - 1 };
        // SAFETY: passed on to the caller.
        reading_bits(source, |kind, reader| unsafe {
            first_of_bits((kind, reader), parts, k, order, outputs)
        })
    })
}

/// What a top-k is taken of.
#[derive(Clone, Copy)]
enum Parts<'r> {
    Lines(Lines),
    Segments { len: usize, offsets: Reader<'r, u64>, count: usize },
}

unsafe fn first_of_bits(
    (kind, reader): (Kind, Reader<Bits>),
    parts: Parts,
    k: usize,
    order: Order,
    (values, indices): (Option<SendPtr<Bits>>, SendPtr<u64>),
) -> Result<()> {
    // SAFETY: the key has the items' size, and the caller vouches for the rest.
    with_key!(K for kind => unsafe {
        let (ranking, values) = (Ranking::<K>::new(kind, order, Nans::Last), values.map(SendPtr::cast));
        let top = Top { reader: reader.cast(), ranking, k, values, indices };
        match parts {
            Parts::Lines(lines) => top.of_lines(lines),
            Parts::Segments { len, offsets, count } => top.of_segments(len, offsets, count),
        }
    })
}
