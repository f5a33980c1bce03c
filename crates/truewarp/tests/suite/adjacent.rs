use truewarp::ops::Subtract;
use truewarp::{Device, Op, Result, op};

use crate::support::{Guarded, Item, Padded, assert_same, boundary_sizes, few_sizes, properties, random};

on_every_device!(left_at_every_boundary, right_at_every_boundary, every_form, fused_with_a_scan);

fn left<T: Copy>(items: &[T], op: fn(T, T) -> T) -> Vec<T> {
    items.first().copied().into_iter().chain(items.windows(2).map(|pair| op(pair[1], pair[0]))).collect()
}

fn right<T: Copy>(items: &[T], op: fn(T, T) -> T) -> Vec<T> {
    items.windows(2).map(|pair| op(pair[0], pair[1])).chain(items.last().copied()).collect()
}

fn left_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::differences(device, len))
}

fn right_at_every_boundary(device: &Device) -> Result<()> {
    for items in boundary_sizes(device).into_iter().map(random::<u16>) {
        let (mut differences, expected) = (Guarded::new(device, &items)?, right(&items, u16::wrapping_sub));
        assert_same(&differences.view().adjacent_difference_right(Subtract).to_vec()?, &expected);
        differences.slice().adjacent_difference_right_in_place(Subtract)?;
        differences.assert_holds(&expected)?;
    }
    Ok(())
}

fn every_form(device: &Device) -> Result<()> {
    fn check<T: Item>(device: &Device, op: impl Op<(T, T), Output = T>, plain: fn(T, T) -> T) -> Result<()> {
        for items in few_sizes(device).into_iter().chain([2]).map(random::<T>) {
            let (mut first, mut second) = (Guarded::new(device, &items)?, Guarded::new(device, &items)?);
            let (left, right) = (left(&items, plain), right(&items, plain));
            assert_same(&first.view().adjacent_difference(op).to_vec()?, &left);
            assert_same(&first.view().adjacent_difference_right(op).to_vec()?, &right);
            first.slice().adjacent_difference_in_place(op)?;
            first.assert_holds(&left)?;
            second.slice().adjacent_difference_right_in_place(op)?;
            second.assert_holds(&right)?;
        }
        Ok(())
    }
    check(device, Subtract, u8::wrapping_sub)?;
    check(device, op!(|a: Padded, b: Padded| Padded { flag: b.flag, value: a.value - b.value }), |a, b| {
        Padded { flag: b.flag, value: a.value.wrapping_sub(b.value) }
    })
}

fn fused_with_a_scan(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<i64>) {
        let restored = Guarded::new(device, &items)?.view().adjacent_difference(Subtract).inclusive_sum()?;
        assert_same(&restored.to_vec()?, &items);
    }
    Ok(())
}
