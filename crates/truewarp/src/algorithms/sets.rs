//! Union, intersection and difference of sorted views, made of searches, a merge and a filter.

use std::fmt;

use super::{key_of, require_stageable};
use crate::compose::on_keys;
use crate::{Buffer, Element, Filtered, IntoView, Op, Pending, Result, Slice, Source, View, op};

/// One item in this many gets a full search, which leaves those between a short one.
const GUIDE_SPACING: u64 = 32;

/// Where the equals of such an item begin, on its own side and on the other.
type Guide = (u64, u64);

/// The items that a set operation keeps of two sorted views, in order. It has no length yet.
///
/// Repeated items pair off one to one, first with first, as in Thrust and the C++ library: of `m` equal items
/// on the left and `n` on the right, a union keeps `max(m, n)`, an intersection `min(m, n)` and a difference
/// `m - n`, if that is positive. Of a pair, the left item is the one kept. If an input is not sorted, the
/// result is some of the items.
#[derive(Clone)]
#[must_use = "a set operation does nothing until it is consumed"]
pub struct Combined<'a, A, B, O> {
    left: View<'a, A>,
    right: View<'a, B>,
    less: O,
    keeps: Keeps,
}

#[derive(Clone, Copy, Debug)]
struct Keeps {
    lone_left: bool,
    paired: bool,
    lone_right: bool,
}

macro_rules! set_operations {
    ($($(#[$doc:meta])* $name:ident: $lone_left:literal, $paired:literal, $lone_right:literal;)*) => {
        impl<'a, S: Source> View<'a, S> {$(
            $(#[$doc])*
            ///
            /// Both must be sorted by `less`, which is an [`Order`](crate::Order) or a comparator.
            pub fn $name<V, O>(self, other: V, less: O) -> Combined<'a, S, V::Source, O>
            where
                V: IntoView<'a, Source: Source<Item = S::Item>>,
                O: Op<(S::Item, S::Item), Output = bool>,
            {
                let keeps = Keeps { lone_left: $lone_left, paired: $paired, lone_right: $lone_right };
                Combined { right: other.into_view().on(self.device()), left: self, less, keeps }
            }
        )*}
    };
}

set_operations! {
    /// The items that are here or in `other`.
    union: true, true, true;
    /// The items that are both here and in `other`.
    intersection: false, true, false;
    /// The items that are here and not in `other`.
    difference: true, false, false;
    /// The items that are here or in `other`, but not in both.
    symmetric_difference: true, false, true;
}

impl<T, A, B, O> Combined<'_, A, B, O>
where
    T: Element,
    A: Source<Item = T>,
    B: Source<Item = T>,
    O: Op<(T, T), Output = bool>,
{
    /// The items, in a new buffer. Waits, to learn how many there are.
    pub fn collect(&self) -> Result<Buffer<T>> {
        self.left.source().and(self.right.source())?;
        let most = self.left.len().saturating_add(if self.keeps.lone_right { self.right.len() } else { 0 });
        // SAFETY: `write_into` writes as many items as it says.
        unsafe { self.left.collect_some(most, |output| self.write_into(output)) }
    }

    /// The items, on the host. Waits.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.collect()?.to_vec()
    }

    /// As [`Filtered::write_into`]: writes the items to the start of `output` and gives their number, with no wait.
    pub fn write_into(&self, output: &mut Slice<T>) -> Result<Pending<u64>> {
        let Combined { left, right, less, keeps } = self;
        left.source().and(right.source())?;
        require_stageable::<(T, bool)>("a set operation, which adds a flag to each item,")?;
        // SAFETY: the buffers are written before they are read, and end with this call.
        unsafe {
            let left_flags = flags(left, right, *less, keeps.lone_left, keeps.paired)?;
            if !keeps.lone_right {
                return left.clone().select(&left_flags).write_into(output);
            }
            let right_flags = flags(right, left, *less, true, false)?;
            let mut merged = Buffer::scratch(left.device(), left.len() + right.len())?;
            let by_item = on_keys(key_of(), *less);
            left.clone().zip(&left_flags).merge_into(
                right.clone().zip(&right_flags),
                by_item,
                &mut merged,
            )?;
            Filtered::new(merged.iter()).write_into(output)
        }
    }
}

/// For each of `own`, whether to keep it: `if_paired` if one of `other` pairs with it, and otherwise `if_lone`.
///
/// # Safety
///
/// As for [`Buffer::scratch`]: it is dropped before the public call returns.
unsafe fn flags<T: Element, O: Op<(T, T), Output = bool>>(
    own: &View<'_, impl Source<Item = T>>,
    other: &View<'_, impl Source<Item = T>>,
    less: O,
    if_lone: bool,
    if_paired: bool,
) -> Result<Buffer<bool>> {
    let (device, len, other_len) = (own.device(), own.len() as u64, other.len() as u64);
    // SAFETY: both buffers are written before they are read, and the caller vouches for the rest.
    let (mut flags, mut guides) = unsafe {
        (
            Buffer::scratch(device, own.len())?,
            Buffer::scratch(device, len.div_ceil(GUIDE_SPACING) as usize + 1)?,
        )
    };
    if if_lone == if_paired || len == 0 || other_len == 0 {
        flags.fill(if_lone)?;
        return Ok(flags);
    }
    let spaced =
        device.range(0..guides.len() as u64).map(op!(|guide: u64| (guide * GUIDE_SPACING).min(len - 1)));
    let needles = own.clone().gather(spaced);
    let places = own.clone().lower_bound(needles.clone(), less).zip(other.clone().lower_bound(needles, less));
    places.write_into(&mut guides)?;

    let guide = |ahead: u64| {
        guides.iter().gather(device.range(0..len).map(op!(|index: u64| index / GUIDE_SPACING + ahead)))
    };
    let guided = own.clone().zip(guide(0).zip(guide(1)));
    let in_own = guided.clone().map(op!(|(item, (low, high)): (T, (Guide, Guide))| (item, low.0, high.0)));
    let in_other = guided.map(op!(|(item, (low, high)): (T, (Guide, Guide))| (item, low.1, high.1)));
    // An item that is number `r` among its equals pairs with number `r` of the other side's, if there is one.
    let firsts = own.clone().bounds_within(in_own, less).zip(other.clone().bounds_within(in_other, less));
    let partner = op!(|(index, (own, other)): (u64, Guide)| (other + (index - own)).min(other_len));
    let candidates =
        other.clone().map(op!(|item: T| (item, true))).chain(device.repeat((T::zeroed(), false), 1));
    let verdict = op!(|(item, (partner, exists)): (T, (T, bool))| {
        (exists && !less.call((item, partner))) == if_paired
    });
    own.clone()
        .zip(candidates.gather(firsts.enumerate().map(partner)))
        .map(verdict)
        .write_into(&mut flags)?;
    Ok(flags)
}

impl<A, B, O> fmt::Debug for Combined<'_, A, B, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Combined").field(&self.left).field(&self.right).field(&self.keeps).finish()
    }
}
