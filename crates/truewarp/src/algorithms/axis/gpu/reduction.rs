//! What the reductions of rows and of columns share: how items become totals, and totals results.

use smallvec::{SmallVec, smallvec};

use super::plain::{comparable, unsigned, with_comparable, with_kind};
use super::{column_reduce, row_reduce};
use crate::algorithms::lines::{Extreme, Lines};
use crate::erased::{AnyOp, AnyReader, AnySource};
use crate::gpu::{AnyParameter, Call};
use crate::kernel::erased::{Array, Erased, Layout};
use crate::kernel::kind::Kind;
use crate::kernel::{Dev, DevicePtr, Global, Maybe, Ptr, Space, Val, device, select};
use crate::tuning::ItemSize;
use crate::{Element, Error, Number, Result};

/// Threads count the items of their part of a line in 32 bits.
pub(super) const MAX_PART: usize = 1 << 30;

/// What is made of each line, and at which addresses it goes.
#[derive(Clone, Copy)]
pub(crate) enum Reduction<'a> {
    /// `finish` of the combination by `op`.
    Fold { op: &'a dyn AnyOp, finish: &'a dyn AnyOp, output: u64 },
    /// The first extreme one of plain items, or its index, or both.
    Best { extreme: Extreme, values: Option<u64>, indices: Option<u64> },
}

/// # Safety
///
/// The source holds the lines, which are not empty, and each output an item for each.
pub(crate) unsafe fn reduce(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    reduction: Reduction,
) -> Result<()> {
    let job = LineReduction { source, lines, reduction, mapped: None };
    // SAFETY: passed on to the caller.
    unsafe {
        if lines.inner == 1 { row_reduce::run(call, job).map(drop) } else { column_reduce::run(call, job) }
    }
}

/// Writes a fold's `finish` of each of the `mapped` items and its line's total, if the lines are rows that each suit
/// one block. That reads them from memory only once.
///
/// # Safety
///
/// Both sources and the output hold the lines, which are not empty.
pub(crate) unsafe fn reduce_then_map(
    call: &Call,
    (source, mapped): (&dyn AnySource, &dyn AnySource),
    lines: Lines,
    reduction: Reduction,
) -> Result<bool> {
    // SAFETY: passed on to the caller.
    Ok(lines.inner == 1
        && unsafe {
            row_reduce::run(call, LineReduction { source, lines, reduction, mapped: Some(mapped) })?
        })
}

#[derive(Clone, Copy)]
pub(super) struct LineReduction<'a> {
    pub source: &'a dyn AnySource,
    pub lines: Lines,
    pub reduction: Reduction<'a>,
    /// See [`reduce_then_map`].
    pub mapped: Option<&'a dyn AnySource>,
}

/// The arguments that every kernel of a job has.
#[derive(Clone, Copy, Element)]
pub(super) struct Arguments {
    pub outer: u64,
    pub len: u64,
    pub inner: u64,
    values: DevicePtr<u8>,
    indices: DevicePtr<u64>,
    fault_word: DevicePtr<u64>,
}

impl<'a> LineReduction<'a> {
    pub fn parameters(&self) -> SmallVec<[&'a dyn AnyParameter; 4]> {
        match self.reduction {
            Reduction::Fold { op, finish, .. } => {
                let mapped = self.mapped.map(|mapped| mapped as &dyn AnyParameter);
                [self.source as &dyn AnyParameter, op, finish].into_iter().chain(mapped).collect()
            }
            Reduction::Best { .. } => smallvec![self.source as &dyn AnyParameter],
        }
    }

    /// What the kernels depend on, besides the types of the parameters.
    pub fn form(&self) -> u32 {
        let Reduction::Best { extreme, values, indices } = self.reduction else { return 0 };
        let facts =
            [extreme == Extreme::Largest, values.is_some(), indices.is_some(), self.has_wide_positions()];
        facts.into_iter().fold(1, |form, holds| form << 1 | u32::from(holds))
    }

    pub fn arguments(&self, call: &Call) -> Arguments {
        let (values, indices) = match self.reduction {
            Reduction::Fold { output, .. } => (output, 0),
            Reduction::Best { values, indices, .. } => (values.unwrap_or(0), indices.unwrap_or(0)),
        };
        let [outer, len, inner] =
            [self.lines.outer, self.lines.len, self.lines.inner].map(|length| length as u64);
        let (values, indices) = (DevicePtr::new(values), DevicePtr::new(indices));
        Arguments { outer, len, inner, values, indices, fault_word: call.fault_word() }
    }

    pub fn may_reorder(&self) -> bool {
        !matches!(self.reduction, Reduction::Fold { op, .. } if !op.is_commutative())
    }

    /// No fewer than the 32-bit words of a total.
    pub fn total_words(&self) -> u32 {
        let positions = if self.has_positions() { 1 + u32::from(self.has_wide_positions()) } else { 0 };
        self.source.size().item.words.max(1) + positions
    }

    pub fn are_outputs_aligned(&self, width: u32) -> bool {
        match self.reduction {
            Reduction::Fold { finish, output, .. } => finish.output_size().is_aligned(output, width),
            Reduction::Best { values, indices, .. } => {
                values.is_none_or(|values| self.source.size().item.is_aligned(values, width))
                    && indices.is_none_or(|indices| ItemSize::of::<u64>().is_aligned(indices, width))
            }
        }
    }

    fn kind(&self) -> Kind {
        self.source.size().item.kind.expect("only plain items have an extreme")
    }

    /// Equal floats can differ in their bits, so even the value alone is found through its position.
    fn has_positions(&self) -> bool {
        matches!(self.reduction, Reduction::Best { indices, .. } if indices.is_some() || self.kind().is_float())
    }

    fn has_wide_positions(&self) -> bool {
        u32::try_from(self.lines.len).is_err()
    }
}

/// The parts to cut each line of `len` into: `wanted`, or as many as keep each countable. Each of the `groups` of
/// lines that has several needs a counter.
pub(super) fn checked_parts(wanted: usize, len: usize, groups: usize) -> Result<usize> {
    let needed = len.div_ceil(MAX_PART);
    match groups <= crate::gpu::Queue::ARRIVAL_COUNTERS {
        true => Ok(wanted.max(needed)),
        false if needed == 1 => Ok(1),
        false => Err(Error::Unsupported(format!("there are too many lines of {len} items for one launch"))),
    }
}

/// A job inside a kernel.
pub(super) struct Reducer<'a> {
    job: LineReduction<'a>,
    pub arguments: Dev<Arguments>,
    pub reader: AnyReader<'a>,
    values: &'a [Erased],
}

impl<'a> Reducer<'a> {
    /// `values` are those of the job's parameters.
    pub fn new(job: LineReduction<'a>, arguments: Dev<Arguments>, values: &'a [Erased]) -> Reducer<'a> {
        Reducer {
            job,
            arguments,
            reader: AnyReader::new(job.source, values[0], arguments.fault_word),
            values,
        }
    }

    pub fn may_reorder(&self) -> bool {
        self.job.may_reorder()
    }

    /// The total of the one item at this position of its line.
    #[device]
    pub fn start(&self, item: Erased, position: Val<u64>) -> Erased {
        match self.job.reduction {
            Reduction::Fold { .. } => item,
            Reduction::Best { .. } => {
                let number = comparable(item, self.job.kind());
                match (self.job.has_positions(), self.job.has_wide_positions()) {
                    (false, _) => number,
                    (true, false) => Erased::new((number, position as u32)),
                    (true, true) => Erased::new((number, position)),
                }
            }
        }
    }

    /// `count` totals that mean nothing.
    #[device]
    pub fn none(&self, count: u32) -> Maybe<Erased> {
        let total = self.start(self.job.source.item().zeroed(), Val::new(0));
        Maybe::none(Erased::join(&vec![total; count as usize]))
    }

    /// Combines two totals. Unless they are `in_order`, the job must allow reordering.
    #[device]
    pub fn combine(&self, a: Erased, b: Erased, in_order: bool) -> Erased {
        match self.job.reduction {
            Reduction::Fold { op, .. } => op.trace(self.values[1], &[a, b]),
            Reduction::Best { extreme, .. } => {
                let better = with_comparable!(self.job.kind(), C => Reducer::better::<C>);
                better(self, extreme == Extreme::Largest, [a, b], in_order)
            }
        }
    }

    /// As [`combine`](Self::combine), for two arrays of `count` totals.
    #[device]
    pub fn combine_each(&self, a: Erased, b: Erased, count: u32, in_order: bool) -> Erased {
        let pairs = a.split(count).into_iter().zip(b.split(count));
        Erased::join(&pairs.map(|(a, b)| self.combine(a, b, in_order)).collect::<Vec<_>>())
    }

    #[device]
    fn better<C: Number>(&self, is_largest: bool, [a, b]: [Erased; 2], in_order: bool) -> Erased {
        if self.job.has_positions() {
            let ((first, first_at), (second, second_at)) = (a.split_last(), b.split_last());
            // A NaN holds against everything, and any number against its equal.
            let holds = |own: Val<C>, other: Val<C>| {
                ((own != own) & C::KIND.is_float()) | if is_largest { own >= other } else { own <= other }
            };
            let (first, second) = (first.typed::<C>(), second.typed::<C>());
            let is_earlier = match self.job.has_wide_positions() {
                true => first_at.typed::<u64>() < second_at.typed::<u64>(),
                false => first_at.typed::<u32>() < second_at.typed::<u32>(),
            };
            select(holds(first, second) & (!holds(second, first) | is_earlier | in_order), a, b)
        } else {
            let (a, b) = (a.typed::<C>(), b.typed::<C>());
            Erased::new(if is_largest { a.max(b) } else { a.min(b) })
        }
    }

    /// The items of a job that [maps](reduce_then_map).
    pub fn mapped(&self) -> Option<AnyReader<'a>> {
        self.job.mapped.map(|items| AnyReader::new(items, self.values[3], self.arguments.fault_word))
    }

    /// Writes what such a job makes of neighbouring `items` from `index` on, in a pack if that is `aligned`.
    #[device]
    pub fn deliver_mapped(&self, items: &[Erased], total: Erased, index: Val<u64>, aligned: bool) {
        let Reduction::Fold { finish, .. } = self.job.reduction else { unreachable!("only a fold maps") };
        let results: Vec<_> =
            items.iter().map(|&item| finish.trace(self.values[2], &[item, total])).collect();
        write_neighbours(finish.output().array(self.arguments.values).at(index), &results, aligned);
    }

    /// Writes the results of neighbouring lines, in packs if those are `aligned`. The first has the number `line`,
    /// and its items lie `stride` apart from `start` on.
    #[device]
    pub fn deliver(
        &self,
        totals: &[Erased],
        line: Val<u64>,
        (start, stride): (Val<u64>, Val<u64>),
        aligned: bool,
    ) {
        let write = |layout: Layout, to: Ptr<u8>, results: Vec<Erased>| {
            write_neighbours(layout.array(to).at(line), &results, aligned)
        };
        let position = |total: &Erased| match self.job.has_wide_positions() {
            true => total.split_last().1.typed::<u64>(),
            false => total.split_last().1.typed::<u32>() as u64,
        };
        match self.job.reduction {
            Reduction::Fold { finish, .. } => {
                let results = totals.iter().map(|&total| finish.trace(self.values[2], &[total])).collect();
                write(finish.output(), self.arguments.values, results);
            }
            Reduction::Best { values, indices, .. } => {
                if indices.is_some() {
                    let results = totals.iter().map(|total| Erased::new(position(total))).collect();
                    write(Layout::of::<u64>(), self.arguments.indices.cast(), results);
                }
                if values.is_some() && self.job.has_positions() {
                    let item =
                        |(next, total): (u64, _)| self.reader.item(start + position(total) * stride + next);
                    write(
                        self.job.source.item(),
                        self.arguments.values,
                        (0..).zip(totals).map(item).collect(),
                    );
                } else if values.is_some() {
                    write(
                        Layout::of_scalar(unsigned(self.job.kind())),
                        self.arguments.values,
                        totals.to_vec(),
                    );
                }
            }
        }
    }
}

#[device]
fn write_neighbours(to: Array<Global>, items: &[Erased], aligned: bool) {
    match aligned && items.len() > 1 {
        true => to.store_pack(items),
        false => (0u64..).zip(items).for_each(|(next, &item)| to.at(next).store(item)),
    }
}

/// `total`, and then in order what `load` gives for `first`, `first + step` and so on below `end`. It has `unroll`
/// loads in flight.
#[device]
pub(super) fn fold_strided(
    mut total: Maybe<Erased>,
    (first, end, step): (Val<u32>, Val<u32>, Val<u32>),
    unroll: u32,
    load: &dyn Fn(Val<u32>) -> Erased,
    then: &dyn Fn(Erased, Erased) -> Erased,
) -> Maybe<Erased> {
    let mut next = first;
    while next + step * (unroll - 1) < end {
        let round: Vec<_> = (0..unroll).map(|index| load(next + step * index)).collect();
        total = Maybe::some(total.then(round[1..].iter().fold(round[0], |total, &it| then(total, it)), then));
        next += step * unroll;
    }
    if (next < end) & (unroll > 1) {
        // Clamped, not skipped: loads without branches can all be in flight at once.
        let round: Vec<_> = (0..unroll - 1).map(|index| load((next + step * index).min(end - 1))).collect();
        let rest = (1u32..).zip(round.iter().skip(1)).fold(
            total.then(*round.first().unwrap_or(&total.value), then),
            |total, (index, &it)| {
                if next + step * index < end { then(total, it) } else { total }
            },
        );
        total = Maybe::some(rest);
    }
    total
}

/// An array of totals, stored as 32-bit words so that neighbouring threads touch neighbouring words.
#[derive(Clone, Copy)]
pub(super) struct Totals<S: Space> {
    pub words: Ptr<u32, S>,
    pub count: Val<u32>,
    pub like: Maybe<Erased>,
}

impl<S: Space> Totals<S> {
    /// The words that each of them takes.
    pub fn words_of(like: Maybe<Erased>) -> u32 {
        like.value.pieces().len() as u32 + 1
    }

    #[device]
    pub fn store(&self, index: Val<u32>, total: Maybe<Erased>) {
        for (row, piece) in (0u32..).zip(Erased::new(total).pieces()) {
            self.words.at(index + self.count * row).store(piece);
        }
    }

    #[device]
    pub fn load(&self, index: Val<u32>) -> Maybe<Erased> {
        let pieces = (0..Self::words_of(self.like)).map(|row| self.words.at(index + self.count * row).load());
        let (value, present) = Erased::new(self.like).with_pieces(pieces.collect()).split_last();
        Maybe { value, present: present.typed::<bool>() }
    }
}
