//! The radix sort leaves out passes. Every choice of them must end in the right array.

use truewarp::Order::Ascending;
use truewarp::{Device, Result, op};

use crate::support::{Guarded, many_tiles, random, shrink};

on_every_device!(any_bytes_may_be_constant, one_item_out_of_order_is_noticed);
on_virtual!(skipped_passes_in_an_odd_number_of_portions);

fn assert_every_form_sorts(device: &Device, keys: &[u32]) -> Result<()> {
    let mut expected = keys.to_vec();
    expected.sort_unstable();
    let (mut input, mut output) = (Guarded::new(device, keys)?, Guarded::output(device, keys.len())?);
    input.view().sort_into(Ascending, &mut output.slice())?;
    output.assert_holds(&expected)?;

    let mut output = Guarded::output(device, keys.len())?;
    input.view().map(op!(|key: u32| key)).sort_into(Ascending, &mut output.slice())?;
    output.assert_holds(&expected)?;
    input.assert_holds(keys)?;
    input.slice().sort()?;
    input.assert_holds(&expected)
}

fn keys_varying_in(bytes: u32, len: usize) -> Vec<u32> {
    let (mask, constant) =
        ((0..4).map(|byte| (bytes >> byte & 1) * (0xff << (8 * byte))).sum::<u32>(), fastrand::u32(..));
    random::<u32>(len).into_iter().map(|key| key & mask ^ constant).collect()
}

fn any_bytes_may_be_constant(device: &Device) -> Result<()> {
    (0..16).try_for_each(|bytes| {
        assert_every_form_sorts(device, &keys_varying_in(bytes, fastrand::usize(2000..3000)))
    })
}

fn one_item_out_of_order_is_noticed(device: &Device) -> Result<()> {
    let len = many_tiles(device);
    let rising: Vec<_> = (0..len as u32).map(|index| index / 200).collect();
    assert_every_form_sorts(device, &rising)?;
    // Within a pack, and between lanes, rows, warps, tiles and the CPU's chunks.
    for place in [1, 4, 128, 512, 1 << 13, 1 << 16, len - 1].into_iter().filter(|&place| place < len) {
        let mut keys = rising[..len.min(place + 999)].to_vec();
        keys[place - 1] += 2;
        let mut sorted = Guarded::new(device, &keys)?;
        sorted.slice().sort()?;
        keys.sort_unstable();
        sorted.assert_holds(&keys)?;
    }
    Ok(())
}

/// Tile states are not cleared between launches, so their parity must count only the passes that ran.
fn skipped_passes_in_an_odd_number_of_portions(device: &Device) -> Result<()> {
    shrink(device, "sort", 256, 1, 4);
    let mut keys = keys_varying_in(0b1010, 256 * 330);
    let mut sorted = Guarded::new(device, &keys)?;
    sorted.slice().sort()?;
    keys.sort_unstable();
    sorted.assert_holds(&keys)
}
