//! What the threads of a warp, a block or a launch do together.
//!
//! An operator given to a collective must be associative. It is applied to real items only, with the
//! earlier item on the left, in an order that depends on nothing but their number.

pub mod block;
mod look_back;
mod rank;
mod tile;
pub mod warp;

pub use look_back::LookBack;
pub use rank::DigitRanks;
pub use tile::{Tile, TileShape};

use crate::record::Word;
use crate::{Lift, Traced, Val, if_else, select};

/// A value that may be absent, such as what comes before the first item. It stands in for an
/// identity element, which an operator need not have.
#[derive(Clone, Copy, Debug)]
pub struct Maybe<V> {
    /// Meaningless unless `present`.
    pub value: V,
    /// Whether there is a value.
    pub present: Val<bool>,
}

impl<V: Traced + Copy> Maybe<V> {
    /// A value that is there.
    pub fn some(value: V) -> Maybe<V> {
        Maybe { value, present: Val::new(true) }
    }

    /// No value, with the shape of `like`.
    pub fn none(like: V) -> Maybe<V> {
        Maybe { value: like, present: Val::new(false) }
    }

    /// The same, but absent unless `condition` holds.
    #[track_caller]
    #[must_use]
    pub fn filter(self, condition: Val<bool>) -> Maybe<V> {
        Maybe { present: self.present & condition, ..self }
    }

    /// `op(self, next)`, or just `next` if this is absent.
    #[track_caller]
    pub fn then(self, next: V, op: impl Fn(V, V) -> V) -> V {
        if_else(self.present, || op(self.value, next), || next)
    }

    /// Combines whichever of the two are present.
    #[track_caller]
    #[must_use]
    pub fn then_maybe(self, next: Maybe<V>, op: impl Fn(V, V) -> V) -> Maybe<V> {
        let either = || match next.present.as_constant() {
            Some(true) => next.value,
            _ => select(self.present, self.value, next.value),
        };
        let value = if_else(self.present & next.present, || op(self.value, next.value), either);
        Maybe { value, present: self.present | next.present }
    }
}

impl<V: Traced> Traced for Maybe<V> {
    fn lengths(&self, lengths: &mut Vec<usize>) {
        self.value.lengths(lengths);
    }

    fn with_lengths(lengths: &mut std::slice::Iter<usize>) -> Option<Self> {
        Some(Maybe { value: V::with_lengths(lengths)?, present: Val::new(false) })
    }

    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Word)) {
        self.value.visit(visitor);
        self.present.visit(visitor);
    }

    fn equals(&self, other: &Self) -> Val<bool> {
        self.present.eq(other.present) & (!self.present | self.value.equals(&other.value))
    }
}

impl<V: Traced> Lift for Maybe<V> {
    type Lifted = Self;

    fn lift(self) -> Self {
        self
    }
}
