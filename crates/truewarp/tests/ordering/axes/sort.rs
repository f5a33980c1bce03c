use truewarp::{Device, Result, f16, op};

use super::{Shape, any_order, by_line, compare, items_with_ties, shapes, size, sorted_pairs};
use crate::support::{Guarded, Item, assert_same, random};

on_every_device!(
    four_bytes,
    other_sizes,
    close_keys_far_from_others,
    fused_views,
    compound_items,
    unstable_sorts_keep_bits
);

fn assert_sorts<T: Item + PartialOrd>(device: &Device, items: &[T], shape: Shape) -> Result<()> {
    let order = any_order();
    let (values, indices): (Vec<_>, Vec<_>) =
        by_line(items, shape, |line| sorted_pairs(line, order)).into_iter().unzip();
    let input = Guarded::new(device, items)?;
    let (mut sorted, mut from) =
        (Guarded::output(device, items.len())?, Guarded::output(device, items.len())?);
    let lines = input.view().along(&shape, 1);
    lines.argsort_into(order, &mut from.slice())?;
    lines.sort_into(order, &mut sorted.slice())?;
    from.assert_holds(&indices).and(sorted.assert_holds(&values))?;
    let unstable = lines.sorted_unstable(order)?.to_vec()?;
    assert!(unstable.iter().zip(&values).all(|(a, b)| compare(a, b, order).is_eq()), "{shape:?}");
    Ok(())
}

fn check<T: Item + PartialOrd>(device: &Device, shapes: Vec<Shape>) -> Result<()> {
    shapes.into_iter().try_for_each(|shape| assert_sorts(device, &items_with_ties::<T>(size(shape)), shape))
}

fn four_bytes(device: &Device) -> Result<()> {
    check::<f32>(device, shapes::all(device))
}

fn other_sizes(device: &Device) -> Result<()> {
    check::<i8>(device, shapes::most(device))?;
    check::<bool>(device, shapes::everyday())?;
    check::<f16>(device, shapes::most(device))?;
    check::<u64>(device, shapes::most(device))?;
    if device.kind() != truewarp::DeviceKind::Virtual {
        // A line with more items than there are values.
        check::<f16>(device, vec![[2, (1 << 16) + 1, 1]])?;
    }
    Ok(())
}

/// Keys that differ only in their low bits, with and without others that span the whole range.
fn close_keys_far_from_others(device: &Device) -> Result<()> {
    for shape in [[3, 20, 1], [2, 1000, 1], [1, 300, 3]] {
        for far in [1 << 40, 1 << 41, u64::MAX] {
            let pick = |_| if fastrand::u8(..8) == 0 { far } else { (1 << 40) + fastrand::u64(..99) };
            assert_sorts(device, &(0..size(shape)).map(pick).collect::<Vec<_>>(), shape)?;
        }
    }
    Ok(())
}

fn fused_views(device: &Device) -> Result<()> {
    for shape in shapes::most(device) {
        let (items, order) = (random::<u32>(size(shape)), any_order());
        let keys: Vec<_> = items.iter().map(|item| item / 3).collect();
        let (values, indices): (Vec<_>, Vec<_>) =
            by_line(&keys, shape, |line| sorted_pairs(line, order)).into_iter().unzip();
        let input = Guarded::new(device, &items)?;
        let lines = input.view().map(op!(|item: u32| item / 3)).along(&shape, 1);
        assert_same(&lines.sorted(order)?.to_vec()?, &values);
        assert_same(&lines.argsort(order)?.to_vec()?, &indices);
    }
    Ok(())
}

fn compound_items(device: &Device) -> Result<()> {
    check::<(bool, i64)>(device, shapes::everyday())
}

fn unstable_sorts_keep_bits(device: &Device) -> Result<()> {
    let census = |line: &[f32]| {
        let mut bits: Vec<_> = line.iter().map(|item| item.to_bits()).collect();
        bits.sort_unstable();
        bits
    };
    for shape in shapes::most(device) {
        let items = random::<f32>(size(shape));
        let sorted = device.upload(&items)?.iter().along(&shape, 1).sorted_unstable(any_order())?.to_vec()?;
        assert_same(&by_line(&sorted, shape, census), &by_line(&items, shape, census));
    }
    Ok(())
}
