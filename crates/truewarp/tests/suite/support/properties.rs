//! One check of each kernel at a given length, for tests that vary the length, the tuning or the schedule.

use truewarp::ops::{Add, Subtract};
use truewarp::{Device, Order, Result, op};

use super::{Guarded, Item, Matrix, assert_same, multiply, random, random_flags};

pub type Property = fn(&Device, usize) -> Result<()>;

pub const ALL: [Property; 9] =
    [sum, ordered_reduce, prefix_sum, ordered_scan, differences, find, select, transform, stable_sort];

/// The left-to-right loop that a scan must equal.
pub fn running<T: Copy>(items: &[T], op: impl Fn(T, T) -> T) -> Vec<T> {
    let mut totals = items.to_vec();
    (1..totals.len()).for_each(|index| totals[index] = op(totals[index - 1], totals[index]));
    totals
}

pub fn kept<T: Copy>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, kept)| **kept).map(|(&item, _)| item).collect()
}

pub fn sum(device: &Device, len: usize) -> Result<()> {
    let items = random::<u32>(len);
    let expected = items.iter().copied().fold(0, u32::wrapping_add);
    assert_eq!(Guarded::new(device, &items)?.view().sum()?.get()?, expected, "{len} items");
    Ok(())
}

pub fn ordered_reduce(device: &Device, len: usize) -> Result<()> {
    let (initial, items) = (Matrix::random(), random(len));
    let product = Guarded::new(device, &items)?.view().reduce(initial, op!(multiply))?.get()?;
    assert_eq!(product, items.into_iter().fold(initial, Matrix::times), "{len} items");
    Ok(())
}

pub fn prefix_sum(device: &Device, len: usize) -> Result<()> {
    let (items, mut output) = (random::<u32>(len), Guarded::output(device, len)?);
    Guarded::new(device, &items)?.view().inclusive_scan_into(Add, &mut output.slice())?;
    output.assert_holds(&running(&items, u32::wrapping_add))
}

pub fn ordered_scan(device: &Device, len: usize) -> Result<()> {
    let items = random::<Matrix>(len + 1);
    let mut scanned = Guarded::new(device, &items[1..])?;
    scanned.slice().exclusive_scan_in_place(items[0], op!(multiply))?;
    scanned.assert_holds(&running(&items[..len], Matrix::times))
}

pub fn differences(device: &Device, len: usize) -> Result<()> {
    let items = random::<u32>(len);
    let mut sums = Guarded::new(device, &running(&items, u32::wrapping_add))?;
    sums.slice().adjacent_difference_in_place(Subtract)?;
    sums.assert_holds(&items)
}

pub fn find(device: &Device, len: usize) -> Result<()> {
    // The guards pass the test, so reading past either end shows.
    for first in [len, len.saturating_sub(1), fastrand::usize(..=len)] {
        let mut items = vec![0u32; first];
        items.resize(len, 1);
        let found = Guarded::new(device, &items)?.view().find(op!(|item: u32| item != 0))?.get()?;
        assert_eq!(found, (first < len).then_some(first as u64), "{len} items");
    }
    Ok(())
}

pub fn select(device: &Device, len: usize) -> Result<()> {
    let (items, flags) = (random::<u32>(len), random_flags(len));
    let expected = kept(&items, &flags);
    let (items, flags) = (Guarded::new(device, &items)?, Guarded::new(device, &flags)?);
    let mut output = Guarded::output(device, len)?;
    let count = items.view().select(flags.view()).write_into(&mut output.slice())?.get()?;
    assert_eq!(count, expected.len() as u64, "{len} items");
    output.assert_holds(&expected)
}

pub fn transform(device: &Device, len: usize) -> Result<()> {
    let (items, mut output) = (random::<u32>(len), Guarded::output(device, len)?);
    Guarded::new(device, &items)?.view().map(op!(|item: u32| !item)).write_into(&mut output.slice())?;
    output.assert_holds(&items.iter().map(|item| !item).collect::<Vec<_>>())
}

/// Half of each item is its key, and the other half shows whether equal keys kept their order.
pub fn stable_sort(device: &Device, len: usize) -> Result<()> {
    let items = random::<u32>(len);
    let mut sorted = Guarded::new(device, &items)?;
    sorted.slice().sort_by_key(op!(|item: u32| item as u16), Order::Ascending)?;
    let mut expected = items;
    expected.sort_by_key(|&item| item as u16);
    sorted.assert_holds(&expected)
}

/// What tests of errors end with.
pub fn assert_usable(device: &Device) -> Result<()> {
    assert_same(&device.upload(&[3u32, 4, 5])?.iter().inclusive_sum()?.to_vec()?, &[3, 7, 12]);
    Ok(())
}
