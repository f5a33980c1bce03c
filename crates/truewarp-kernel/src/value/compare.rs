//! Comparisons and selection.

use super::element::{assemble, words};
use super::scalar::Primitive;
use super::{IntoVal, Val, fold, wide};
use crate::kind::Family;
use crate::record::{self, Class, Word};
use crate::{Lift, Traced};

#[derive(Clone, Copy)]
enum Relation {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
}

#[allow(clippy::should_implement_trait, reason = "`PartialEq` and `PartialOrd` must return a plain `bool`")]
impl<T: Primitive> Val<T> {
    /// `self == other`.
    #[track_caller]
    pub fn eq(self, other: impl IntoVal<T>) -> Val<bool> {
        self.compare(Relation::Equal, other.lift())
    }

    /// `self != other`.
    #[track_caller]
    pub fn ne(self, other: impl IntoVal<T>) -> Val<bool> {
        self.compare(Relation::Unequal, other.lift())
    }

    /// `self < other`.
    #[track_caller]
    pub fn lt(self, other: impl IntoVal<T>) -> Val<bool> {
        self.compare(Relation::Less, other.lift())
    }

    /// `self <= other`.
    #[track_caller]
    pub fn le(self, other: impl IntoVal<T>) -> Val<bool> {
        self.compare(Relation::LessOrEqual, other.lift())
    }

    /// `self > other`.
    #[track_caller]
    pub fn gt(self, other: impl IntoVal<T>) -> Val<bool> {
        other.lift().lt(self)
    }

    /// `self >= other`.
    #[track_caller]
    pub fn ge(self, other: impl IntoVal<T>) -> Val<bool> {
        other.lift().le(self)
    }

    #[track_caller]
    #[inline(never)]
    fn compare(self, relation: Relation, other: Val<T>) -> Val<bool> {
        fold!(|a: T, b: T| [a == b, a != b, a < b, a <= b][relation as usize], self, other);
        if T::KIND.family == Family::Bool {
            return self.cast::<u32>().compare(relation, other.cast());
        }
        if T::KIND.is_half() {
            return self.cast::<f32>().compare(relation, other.cast());
        }
        if Self::IS_WIDE {
            let ((low, high), (other_low, other_high)) = (wide::halves(self), wide::halves(other));
            let by_high = match T::KIND.is_signed() {
                true => high.retype::<i64>().compare(relation, other_high.retype()),
                false => high.compare(relation, other_high),
            };
            return select(high.eq(other_high), low.compare(relation, other_low), by_high);
        }
        let unequal = if T::KIND.is_float() { "neu" } else { "ne" };
        let name = ["eq", unequal, "lt", "le"][relation as usize];
        Val::compute(format!("setp.{name}.{}", T::KIND.suffix()), [self.word(), other.word()])
    }
}

/// One of two values that are both already computed, without a branch.
#[track_caller]
#[inline(never)]
pub fn select<V: Traced>(
    condition: Val<bool>,
    if_true: impl Lift<Lifted = V>,
    if_false: impl Lift<Lifted = V>,
) -> V {
    let (if_true, if_false) = (if_true.lift(), if_false.lift());
    let (true_words, false_words) = (words(&if_true), words(&if_false));
    if true_words.len() != false_words.len() {
        record::fail("the two sides hold vectors of different lengths");
    }
    let mut chosen = Vec::new();
    for (a, b) in true_words.into_iter().zip(false_words) {
        chosen.push(select_word(condition, a, b));
    }
    assemble(&if_true, chosen)
}

#[track_caller]
fn select_word(condition: Val<bool>, if_true: Word, if_false: Word) -> Word {
    match (condition.as_constant(), if_true.class()) {
        (Some(true), _) => if_true,
        (Some(false), _) => if_false,
        _ if if_true == if_false => if_true,
        (None, Class::Predicate) => {
            let (a, b) = (Val::<bool>::from_word(if_true), Val::<bool>::from_word(if_false));
            match (a.as_constant(), b.as_constant()) {
                (Some(true), _) => condition | b,
                (_, Some(true)) => !condition | a,
                _ => (condition & a) | (!condition & b),
            }
            .word()
        }
        (None, class) => {
            record::compute(format!("selp.{}", class.suffix()), class, [if_true, if_false, condition.word()])
        }
    }
}
