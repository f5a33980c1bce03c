use std::ops::Add;

use truewarp::ops::Multiply;
use truewarp::{Commutative, Device, Error, Number, Result, Scalar, bf16, f16, op};

use crate::support::{
    CPU_CHUNK, Guarded, Item, Padded, assert_same, boundary_sizes, few_sizes, properties, random,
};

on_every_device!(
    sums_at_every_boundary,
    keeps_order_at_every_boundary,
    sums_wrap_in_every_width,
    commutative_operators,
    operator_sees_only_real_items,
    padded_struct,
    extremes_of_integers,
    extremes_of_floats,
    counts,
    result_feeds_later_work,
);

fn sums_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::sum(device, len))
}

fn keeps_order_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::ordered_reduce(device, len))
}

fn sums_wrap_in_every_width(device: &Device) -> Result<()> {
    fn check<T: Item + Number>(device: &Device) -> Result<()>
    where
        std::num::Wrapping<T>: Add<Output = std::num::Wrapping<T>>,
    {
        for items in few_sizes(device).into_iter().map(random::<T>) {
            let expected = items.iter().map(|&item| std::num::Wrapping(item)).reduce(Add::add);
            let sum = Guarded::new(device, &items)?.view().sum()?.get()?;
            assert_eq!(sum, expected.map_or(T::zeroed(), |sum| sum.0), "{} items", items.len());
        }
        Ok(())
    }
    for_each_type!(check(device): u8, i16, i64, u128);
    Ok(())
}

fn commutative_operators(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<u64>) {
        let (input, initial) = (Guarded::new(device, &items)?, u64::random());
        let parity = input.view().reduce(initial, Commutative(op!(|a: u64, b: u64| a ^ b)))?;
        assert_eq!(parity.get()?, items.iter().fold(initial, |a, b| a ^ b));
        let product = input.view().map(op!(|item: u64| item | 1)).reduce(3, Multiply)?;
        assert_eq!(product.get()?, items.iter().fold(3u64, |a, b| a.wrapping_mul(b | 1)));
    }
    Ok(())
}

fn operator_sees_only_real_items(device: &Device) -> Result<()> {
    let poisoned_by_others = op!(|a: i32, b: i32| if a == 7 && b == 7 { 7 } else { -1 });
    for len in few_sizes(device) {
        let sevens = Guarded::new(device, &vec![7; len])?;
        assert_eq!(sevens.view().reduce(7, poisoned_by_others)?.get()?, 7);
        assert_eq!(sevens.view().reduce(7, Commutative(poisoned_by_others))?.get()?, 7);
    }
    Ok(())
}

fn padded_struct(device: &Device) -> Result<()> {
    let make = op!(|value: i64| Padded { flag: value < 0, value });
    let combine = op!(|a: Padded, b: Padded| Padded { flag: a.flag ^ b.flag, value: a.value + b.value });
    for values in few_sizes(device).into_iter().map(random::<i64>) {
        let items = device.upload(&values)?.iter().map(make).collect()?;
        let expected = Padded {
            flag: values.iter().filter(|&&value| value < 0).count() % 2 == 1,
            value: values.iter().copied().fold(5, i64::wrapping_add),
        };
        assert_eq!(items.iter().reduce(Padded { flag: false, value: 5 }, combine)?.get()?, expected);
    }
    Ok(())
}

fn is_nan<T: Scalar>(item: T) -> bool {
    item.partial_cmp(&item).is_none()
}

/// NumPy's rule: the first NaN, or else the first item that nothing beats.
fn best_index<T: Scalar>(items: &[T], beats: fn(&T, &T) -> bool) -> usize {
    let better = |best: usize, index| if beats(&items[index], &items[best]) { index } else { best };
    items.iter().position(|&item| is_nan(item)).unwrap_or_else(|| (0..items.len()).fold(0, better))
}

fn assert_extremes<T: Item + Scalar>(device: &Device, items: &[T]) -> Result<()> {
    let input = Guarded::new(device, items)?;
    let view = input.view();
    if items.is_empty() {
        assert_fails!(view.min(), Error::Empty("min"));
        assert_fails!(view.max(), Error::Empty("max"));
        assert_fails!(view.argmin(), Error::Empty("argmin"));
        assert_fails!(view.argmax(), Error::Empty("argmax"));
        return Ok(());
    }
    let (least, most) = (best_index(items, T::lt), best_index(items, T::gt));
    assert_same(&[view.min()?.get()?, view.max()?.get()?], &[items[least], items[most]]);
    let expected = [least, most].map(|index| (index as u64, items[index]));
    assert_same(&[view.argmin()?.get()?, view.argmax()?.get()?], &expected);
    Ok(())
}

fn extremes_of_integers(device: &Device) -> Result<()> {
    fn check<T: Item + Scalar>(device: &Device) -> Result<()> {
        few_sizes(device).into_iter().try_for_each(|len| assert_extremes(device, &random::<T>(len)))
    }
    for_each_type!(check(device): bool, i8, u32, i128);
    Ok(())
}

fn extremes_of_floats(device: &Device) -> Result<()> {
    fn check<T: Item + Scalar>(device: &Device) -> Result<()> {
        for items in few_sizes(device).into_iter().map(random::<T>) {
            let only = |test: fn(T) -> bool| items.iter().copied().filter(|&item| test(item)).collect();
            let variants: [Vec<T>; 3] =
                [only(|_| true), only(|item| !is_nan(item)), only(|item| item == T::zeroed())];
            variants.iter().try_for_each(|items| assert_extremes(device, items))?;
        }
        Ok(())
    }
    for_each_type!(check(device): f16, bf16, f32, f64);
    Ok(())
}

#[test]
fn the_cpu_finds_the_first_extreme_at_each_edge_of_its_search() -> Result<()> {
    fn check<T: Item + Scalar>(usual: T, extreme: T) -> Result<()> {
        let len = 2 * CPU_CHUNK + 1025;
        for first in [0, 1023, 1024, CPU_CHUNK - 1, CPU_CHUNK, CPU_CHUNK + 1024, len - 2, len - 1] {
            for repeated in [false, true] {
                let mut items = vec![usual; len];
                items[first..if repeated { len } else { first + 1 }].fill(extreme);
                assert_extremes(&Device::cpu(), &items)?;
            }
        }
        Ok(())
    }
    check(7i8, -1)?;
    check(1.0f32, 2.0)?;
    check(0.0f32, -0.0)?;
    check(1.0f32, f32::NAN)
}

fn counts(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<u8>) {
        let limit = u8::random();
        let count = Guarded::new(device, &items)?.view().count(op!(|item: u8| item <= limit))?.get()?;
        assert_eq!(count, items.iter().filter(|&&item| item <= limit).count() as u64);
    }
    Ok(())
}

fn result_feeds_later_work(device: &Device) -> Result<()> {
    let items = device.upload(&[9u32, 4, 6])?;
    let least = items.iter().min()?;
    let everywhere = least.as_slice().iter().gather(device.repeat(0u32, items.len()));
    let shifted = items.iter().zip(everywhere).map(op!(|(item, least): (u32, u32)| item - least));
    assert_eq!(shifted.to_vec()?, [5, 0, 2]);
    Ok(())
}
