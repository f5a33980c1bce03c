//! The eager search for many needles.

use truewarp::Order::{Ascending, Descending};
use truewarp::{Device, DeviceKind, Error, Fault, Number, Op, Order, Result, Side, f16, op};

use crate::support::{Guarded, Item, assert_same, random};

on_every_device!(
    around_the_size_of_the_tree,
    many_needles,
    unsorted_items_stay_in_bounds,
    fused_and_bad_input
);

/// Half of the needles are items, and a third of the items repeat.
fn check<T: Item + Number>(device: &Device, len: usize, count: usize, order: Order) -> Result<()> {
    let (mut items, mut needles) = (random::<T>(len), random::<T>(count));
    (1..len).step_by(3).for_each(|index| items[index] = items[index / 2]);
    needles
        .iter_mut()
        .step_by(2)
        .filter(|_| len > 0)
        .for_each(|needle| *needle = items[fastrand::usize(..len)]);
    items.sort_by(|&a, &b| order.call((b, a)).cmp(&order.call((a, b))));
    let (sorted, wanted) = (Guarded::new(device, &items)?, Guarded::new(device, &needles)?);
    for side in [Side::Left, Side::Right] {
        let goes_first = |item, needle| match side {
            Side::Left => order.call((item, needle)),
            Side::Right => !order.call((needle, item)),
        };
        let place = |&needle: &T| items.partition_point(|&item| goes_first(item, needle)) as u64;
        let mut places = Guarded::output(device, count)?;
        sorted.view().search_sorted_into(wanted.view(), order, side, &mut places.slice())?;
        places.assert_holds(&needles.iter().map(place).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn around_the_size_of_the_tree(device: &Device) -> Result<()> {
    for (len, count) in
        [(0, 9), (9, 0), (1, 1), (2, 255), (511, 256), (512, 257), (513, 700), (1024, 99), (5003, 600)]
    {
        check::<f32>(device, len, count, Ascending)?;
        check::<i64>(device, len, count, Descending)?;
    }
    check::<f16>(device, 3000, 600, Descending)?;
    check::<u128>(device, 300, 300, Ascending)
}

/// A GPU fills a larger tree and takes several rounds, and the CPU sorts the needles.
fn many_needles(device: &Device) -> Result<()> {
    let (long, count) = match device.kind() {
        DeviceKind::Virtual => (20_001, 17_001),
        DeviceKind::Cpu => (140_001, 140_003),
        _ => (300_001, 1_200_001),
    };
    check::<f32>(device, long, count, Descending)?;
    check::<f32>(device, 8191, count, Ascending)?;
    check::<i64>(device, long, count, Ascending)
}

fn unsorted_items_stay_in_bounds(device: &Device) -> Result<()> {
    let (items, needles) = (Guarded::new(device, &random::<i64>(1500))?, device.upload(&random::<i64>(500))?);
    let places = items.view().search_sorted(&needles, Descending, Side::Right)?.to_vec()?;
    assert!(places.iter().all(|&place| place <= 1500));
    Ok(())
}

fn fused_and_bad_input(device: &Device) -> Result<()> {
    let (evens, values) =
        (device.range(0..1000).map(op!(|n: u64| 2 * n as u32)), device.upload(&[7, 8, 5000u32])?);
    let (good, bad) = (device.upload(&[2, 1, 0])?, device.upload(&[0, 3])?);
    let search = |indices| evens.search_sorted(values.iter().gather(indices), Ascending, Side::Left);
    assert_same(&search(&good)?.to_vec()?, &[1000, 4, 4]);
    assert_fails!(
        search(&bad).and_then(|places| places.to_vec()),
        Error::Fault(Fault::IndexOutOfRange { .. })
    );
    let (needles, mut short) = (values.iter().gather(&good), device.zeros(2)?);
    assert_fails!(
        evens.search_sorted_into(needles, Ascending, Side::Left, &mut short),
        Error::LengthMismatch { .. }
    );
    Ok(())
}
