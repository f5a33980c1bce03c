//! An array as lines along one axis, and what can be asked of each.

use crate::view::Memory;
use crate::{Element, Error, Result};

/// An array of the shape `[outer, len, inner]`. Item `p` of line `(o, i)` is at `(o * len + p) * inner + i`.
///
/// No product of the three lengths overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Element)]
pub(crate) struct Lines {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Lines {
    pub const NONE: Lines = Lines { outer: 0, len: 0, inner: 0 };

    /// A single line.
    pub fn one(len: usize) -> Lines {
        Lines { outer: 1, len, inner: 1 }
    }

    pub fn of(shape: &[usize], axis: usize, items: usize) -> Result<Lines> {
        let refuse = |reason: String| Err(Error::BadShape(format!("the shape {shape:?} {reason}")));
        let Some(&len) = shape.get(axis) else { return refuse(format!("has no axis {axis}")) };
        // Zeros are left out, since a reduction removes one and its result must still have a size.
        if shape.iter().try_fold(1usize, |size, &len| size.checked_mul(len.max(1))).is_none() {
            return refuse("is too large: its lengths multiply to more than `usize` holds".into());
        }
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|lengths| lengths.iter().product());
        let lines = Lines { outer, len, inner };
        if lines.items() != items {
            return refuse(format!("holds {} items, but the view has {items}", lines.items()));
        }
        Ok(lines)
    }

    /// The number of lines.
    pub fn count(self) -> usize {
        self.outer * self.inner
    }

    /// The number of items in all lines.
    pub fn items(self) -> usize {
        self.count() * self.len
    }

    /// The same lines with another length, which is no greater.
    pub fn with_len(self, len: usize) -> Lines {
        Lines { len, ..self }
    }
}

/// Which end of a line's values is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extreme {
    Smallest,
    Largest,
}

/// What a sort of lines writes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sorted<T> {
    /// The items, with equal ones in their first order.
    Stable(Memory<T>),
    /// The items, with equal ones in any order.
    Unstable(Memory<T>),
    /// Where along its line each item of the stable sort came from.
    Indices(Memory<u64>),
}

/// Whether the sorts and searches of lines take `T` as plain bits: it is one scalar of up to eight bytes.
pub(super) const fn is_plain<T: Element>() -> bool {
    T::SCALAR_KIND.is_some() && size_of::<T>() <= 8
}
