use truewarp::{Device, DeviceKind, Result, Segments, bf16, op};

use super::{Shape, any_order, by_line, items_with_ties, shapes, size, sorted_pairs};
use crate::support::{Guarded, Item, assert_same, random};

on_every_device!(
    is_the_start_of_a_stable_sort,
    other_types,
    hard_rows,
    more_than_a_block_holds,
    fused_views,
    ragged_segments
);

/// Checks a few values of `k`, from one to the whole line.
fn assert_top<T: Item + PartialOrd>(device: &Device, items: &[T], shape: Shape) -> Result<()> {
    let len = shape[1];
    let near_sorting = len / 6 + fastrand::usize(..2);
    let any = [0, near_sorting, fastrand::usize(..=len), len][fastrand::usize(..4)];
    assert_first(device, items, shape, &[1, fastrand::usize(2..60), any].map(|k| k.min(len)))
}

fn assert_first<T: Item + PartialOrd>(
    device: &Device,
    items: &[T],
    shape: Shape,
    ks: &[usize],
) -> Result<()> {
    let (order, input) = (any_order(), Guarded::new(device, items)?);
    let sorted = by_line(items, shape, |line| sorted_pairs(line, order));
    for &k in ks {
        let (values, indices): (Vec<_>, Vec<_>) =
            by_line(&sorted, shape, |line| line[..k].to_vec()).into_iter().unzip();
        let (mut best, mut at) =
            (Guarded::output(device, values.len())?, Guarded::output(device, values.len())?);
        input.view().along(&shape, 1).top_k_into(k, order, &mut best.slice(), &mut at.slice())?;
        at.assert_holds(&indices).and(best.assert_holds(&values))?;
    }
    Ok(())
}

fn check<T: Item + PartialOrd>(device: &Device, shapes: Vec<Shape>) -> Result<()> {
    shapes.into_iter().try_for_each(|shape| assert_top(device, &items_with_ties::<T>(size(shape)), shape))
}

fn is_the_start_of_a_stable_sort(device: &Device) -> Result<()> {
    check::<f32>(device, shapes::all(device))
}

fn other_types(device: &Device) -> Result<()> {
    check::<u8>(device, shapes::most(device))?;
    check::<bf16>(device, shapes::most(device))?;
    check::<i64>(device, shapes::most(device))?;
    check::<(bool, i64)>(device, shapes::everyday())
}

/// Rows that defeat a running threshold, or a fixed buffer of ties.
fn hard_rows(device: &Device) -> Result<()> {
    let patterns: [fn(usize) -> f32; 7] = [
        |position| position as f32,
        |position| -(position as f32),
        |_| 1.0,
        |_| f32::NAN,
        |_| f32::from_bits(1f32.to_bits() + fastrand::u32(..50)),
        |_| if fastrand::u16(..500) == 0 { fastrand::f32() } else { f32::NEG_INFINITY },
        |position| (position % 16 * 100_000 + position) as f32,
    ];
    for pattern in patterns {
        for shape @ [_, len, _] in [[3, 300, 1], [2, 13_001, 1]] {
            assert_top(
                device,
                &(0..size(shape)).map(|index| pattern(index % len)).collect::<Vec<_>>(),
                shape,
            )?;
        }
    }
    Ok(())
}

/// The least `k` that no block of a GPU holds.
const MANY: usize = 8193;

fn more_than_a_block_holds(device: &Device) -> Result<()> {
    fn check<T: Item + PartialOrd>(device: &Device, shape: Shape) -> Result<()> {
        assert_first(device, &items_with_ties::<T>(size(shape)), shape, &[MANY])
    }
    check::<f32>(device, [2, 2 * MANY + 1, 1])?;
    check::<u8>(device, [1, 2 * MANY, 2])?;
    check::<i64>(device, [1, 2 * MANY, 1])?;
    check::<bf16>(device, [1, 2 * MANY - 1, 1])?;
    if device.kind() != DeviceKind::Virtual {
        check::<bf16>(device, [1, 1_000_003, 1])?;
        let shape = [2, 1 << 17, 1];
        assert_first(device, &items_with_ties::<u8>(size(shape)), shape, &[512, 513, 2048, 2049])?;
        assert_first(device, &items_with_ties::<f32>(size(shape)), shape, &[2048, 2049])?;
        check::<f32>(device, [if device.kind() == DeviceKind::Cuda { 600 } else { 5 }, 3 * MANY, 1])?;
    }
    assert_first(device, &vec![1f32; 3 * MANY], [1, 3 * MANY, 1], &[MANY])
}

fn fused_views(device: &Device) -> Result<()> {
    for shape in shapes::most(device) {
        let (items, order, k) = (random::<u32>(size(shape)), any_order(), shape[1].min(7));
        let keys: Vec<_> = items.iter().map(|item| item / 3).collect();
        let first = by_line(&keys, shape, |line| sorted_pairs(line, order)[..k].to_vec());
        let input = Guarded::new(device, &items)?;
        let (values, indices) =
            input.view().map(op!(|item: u32| item / 3)).along(&shape, 1).top_k(k, order)?;
        assert_same(&values.iter().zip(&indices).to_vec()?, &first);
    }
    Ok(())
}

fn ragged_segments(device: &Device) -> Result<()> {
    fn check<T: Item + PartialOrd>(device: &Device, lengths: &[usize], k: usize) -> Result<()> {
        let mut offsets = vec![fastrand::usize(..3)];
        lengths.iter().for_each(|len| offsets.push(offsets[offsets.len() - 1] + len));
        let (items, order) =
            (items_with_ties::<T>(offsets[lengths.len()] + fastrand::usize(..3)), any_order());
        let padded = |ends: &[usize]| {
            let padding = std::iter::repeat((T::zeroed(), u64::MAX));
            sorted_pairs(&items[ends[0]..ends[1]], order).into_iter().chain(padding).take(k)
        };
        let (values, indices): (Vec<_>, Vec<_>) = offsets.windows(2).flat_map(padded).unzip();
        let (input, offsets) = (Guarded::new(device, &items)?, device.upload(&offsets)?);
        let (mut best, mut at) =
            (Guarded::output(device, values.len())?, Guarded::output(device, values.len())?);
        let segments = Segments::from_offsets(&offsets);
        input.view().segmented_top_k_into(&segments, k, order, &mut best.slice(), &mut at.slice())?;
        at.assert_holds(&indices).and(best.assert_holds(&values))
    }
    let (long, many) = if device.kind() == DeviceKind::Virtual { (20_011, 100) } else { (140_001, 3000) };
    let short: Vec<_> = (0..many).map(|_| fastrand::usize(..50)).collect();
    for k in [0, 1, 20, 300] {
        for lengths in [&[][..], &[0], &[0, 0, 0], &[19, 20, 21, 0, 1, 5000, 299, 301]] {
            check::<f32>(device, lengths, k).and(check::<(bool, i64)>(device, lengths, k))?;
        }
    }
    check::<f32>(device, &[3, 2 * MANY, 0, MANY - 1], MANY)?;
    check::<f32>(device, &[3, long, 0, 70], 33).and(check::<f32>(device, &short, 5))
}
