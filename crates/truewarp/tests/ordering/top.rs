use truewarp::Order::{Ascending, Descending};
use truewarp::{Device, Error, Op, Result, op};

use crate::support::{Guarded, assert_same, few_sizes, many_tiles, random};
use crate::tagged::{self, some_values};

on_every_device!(
    top_k_is_the_start_of_a_stable_sort,
    ties_and_trends,
    nth_is_an_item_of_a_stable_sort,
    floats,
    too_few_items
);

fn key() -> impl Op<(u32,), Output = u16> {
    op!(|item: u32| item as u16)
}

fn assert_top(device: &Device, items: &[u32], k: usize) -> Result<()> {
    let mut output = Guarded::output(device, k)?;
    Guarded::new(device, items)?.view().top_k_by_key_into(key(), Ascending, &mut output.slice())?;
    output.assert_holds(&tagged::sorted(items)[..k])
}

fn top_k_is_the_start_of_a_stable_sort(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        for k in [len.min(1), len / 200, len / 3, len] {
            assert_top(device, &tagged::items(len, some_values()), k)?;
        }
    }
    Ok(())
}

fn ties_and_trends(device: &Device) -> Result<()> {
    // The last batch is short, and holds the least items or ties with the padding.
    let len = 64 * 150 + 3;
    let keys: [fn(u32) -> u32; 4] =
        [|_| 0xffff, |index| index, |index| 0xffff - index, |index| 9 - index % 997 / 996];
    for key in keys {
        assert_top(device, &(0..len).map(|index| index << 16 | key(index)).collect::<Vec<_>>(), 20)?;
    }
    let mut most = device.repeat(u32::MAX, len as usize).collect()?;
    most.slice_mut(len as usize - 1..)?.fill(5)?;
    assert_eq!(most.iter().top_k(3, Ascending)?.to_vec()?, [5, u32::MAX, u32::MAX]);
    Ok(())
}

fn nth_is_an_item_of_a_stable_sort(device: &Device) -> Result<()> {
    for len in [1, 2, 2049, many_tiles(device)] {
        let items = tagged::items(len, some_values());
        let (input, sorted) = (Guarded::new(device, &items)?, tagged::sorted(&items));
        for index in [0, fastrand::usize(..len), len - 1] {
            assert_eq!(
                input.view().nth_by_key(index, key(), Ascending)?.get()?,
                sorted[index],
                "{index} of {len}"
            );
        }
    }
    Ok(())
}

fn floats(device: &Device) -> Result<()> {
    let items = random::<f64>(6000);
    let mut sorted = items.clone();
    sorted.sort_by(|a, b| b.partial_cmp(a).unwrap_or(a.is_nan().cmp(&b.is_nan())));
    let input = device.upload(&items)?;
    for k in [5, 400, 5990] {
        assert_same(&input.iter().top_k(k, Descending)?.to_vec()?, &sorted[..k]);
    }
    for index in [0, 1500, 3000, 5999] {
        assert_same(&[input.iter().nth(index, Descending)?.get()?], &sorted[index..=index]);
    }
    Ok(())
}

fn too_few_items(device: &Device) -> Result<()> {
    let items = device.zeros::<f64>(3)?;
    assert_fails!(items.iter().top_k(usize::MAX, Ascending), Error::OutOfRange { len: 3, .. });
    assert_fails!(items.iter().nth(3, Ascending), Error::OutOfRange { end: 4, len: 3, .. });
    assert_fails!(items.slice(..0).nth(0, Ascending), Error::OutOfRange { len: 0, .. });
    Ok(())
}
