use std::any::type_name;
use std::ops::Range;

use truewarp::view::Memory;
use truewarp::{Buffer, Device, Result, SliceMut, View};

use super::{Item, random};

/// Compares bit for bit, and shows only the first difference.
#[track_caller]
pub fn assert_same<T: Item>(found: &[T], expected: &[T]) {
    let (name, len) = (type_name::<T>(), expected.len());
    assert_eq!(found.len(), len, "the number of items of {name}");
    if let Some(index) = (0..len).find(|&index| !found[index].same_bits(expected[index])) {
        panic!("item {index} of [{name}; {len}] is {:?}, not {:?}", found[index], expected[index]);
    }
}

/// Enough items to align a pack of any type.
const GUARD: usize = 16;

/// Items on a device, misaligned half of the time, between guard items that nothing may change.
pub struct Guarded<T> {
    buffer: Buffer<T>,
    original: Vec<T>,
    range: Range<usize>,
}

impl<T: Item> Guarded<T> {
    pub fn new(device: &Device, items: &[T]) -> Result<Guarded<T>> {
        let start = if fastrand::bool() { GUARD } else { fastrand::usize(1..GUARD) };
        let original = [&random(start), items, &random(GUARD)].concat();
        Ok(Guarded { buffer: device.upload(&original)?, original, range: start..start + items.len() })
    }

    /// Room for `len` results.
    pub fn output(device: &Device, len: usize) -> Result<Guarded<T>> {
        Guarded::new(device, &vec![T::random(); len])
    }

    pub fn view(&self) -> View<'_, Memory<T>> {
        self.buffer.slice(self.range.clone())
    }

    pub fn slice(&mut self) -> SliceMut<'_, T> {
        self.buffer.slice_mut(self.range.clone()).expect("the range lies between the guards")
    }

    /// Asserts that the items start with `expected`, and that everything else is as it was.
    #[track_caller]
    pub fn assert_holds(&self, expected: &[T]) -> Result<()> {
        let (found, Range { start, .. }) = (self.buffer.to_vec()?, self.range.clone());
        let end = start + expected.len();
        assert_same(&found[start..end], expected);
        assert_same(&found[..start], &self.original[..start]);
        assert_same(&found[end..], &self.original[end..]);
        Ok(())
    }
}
