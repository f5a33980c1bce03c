use std::fmt;

use super::{Source, View};
use crate::{Device, Element};

/// Some of a view's items. Unlike a view it has no length yet, so it cannot be zipped or scanned.
///
/// It is lazy too: counting or summing it takes one pass and stores nothing. Tables and sketches take it as they take
/// a view.
///
/// Zip the columns that you need before you filter. Later operators never see the items that were dropped.
///
/// ```
/// use truewarp::{Device, HashSet, Order, op};
///
/// let readings = Device::virtual_gpu()?.upload(&[3, -1, 4, -1, 3])?;
/// let valid = readings.iter().filter(op!(|x: i32| x >= 0));
///
/// assert_eq!(valid.min()?.get()?, 3);
/// assert_eq!(valid.top_k(2, Order::Descending)?.to_vec()?, [4, 3]);
/// assert_eq!(HashSet::build(&valid)?.len()?, 2);
/// assert_eq!(valid.map(op!(|x: i32| (x, 1u32))).sum()?.get()?, (10, 3)); // tuples add part by part
/// # Ok::<(), truewarp::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a filter does nothing until it is consumed"]
pub struct Filtered<'a, S> {
    /// Every candidate, and whether it is kept.
    pub(crate) flagged: View<'a, S>,
}

impl<'a, T: Element, S: Source<Item = (T, bool)>> Filtered<'a, S> {
    pub(crate) fn new(flagged: View<'a, S>) -> Self {
        Filtered { flagged }
    }

    /// Every candidate, and whether it is kept.
    pub(crate) fn flagged(&self) -> View<'a, S> {
        self.flagged.clone()
    }

    /// The device whose stream runs the algorithms that consume it.
    pub fn device(&self) -> &Device {
        self.flagged.device()
    }
}

impl<S> fmt::Debug for Filtered<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filtered").field(&self.flagged).finish()
    }
}
