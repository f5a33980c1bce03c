//! Indices past 2^32, which only a real GPU has time for.

use truewarp::Order::Ascending;
use truewarp::{Device, Result, Segments, op};

alone_on_cuda!(bytes_past_two_to_the_32);
on_virtual!(a_few_tiles_of_bytes);

fn bytes_past_two_to_the_32(device: &Device) -> Result<()> {
    sort_and_select_bytes(device, (1 << 24) + 3)
}

/// This keeps the check itself working on machines with no GPU.
fn a_few_tiles_of_bytes(device: &Device) -> Result<()> {
    sort_and_select_bytes(device, 20)
}

/// The input has each byte `repeats` times, so every result is known.
fn sort_and_select_bytes(device: &Device, repeats: u64) -> Result<()> {
    let len = 256 * repeats;
    let items = device.range(0..len).map(op!(|index: u64| (index * 77 + index / 256) as u8)).collect()?;
    let expected = device.range(0..len).map(op!(|index: u64| (index / repeats) as u8));
    let mut output = device.zeros::<u8>(len as usize)?;

    items.iter().sort_by_into(Ascending, &mut output)?;
    assert!(output.iter().equal(expected.clone())?.get()?, "the merge sort");
    assert_eq!(output.iter().lower_bound(device.repeat(255u8, 1), Ascending).to_vec()?, [255 * repeats]);
    let last = output.iter().enumerate().nth_by_key(
        len as usize - 1,
        op!(|(_, byte): (u64, u8)| byte),
        Ascending,
    )?;
    assert_eq!(last.get()?, (len - 1, 255));

    // The second segment starts past 2^32, and holds each byte once.
    let offsets = device.upload(&[0, len - 256, len])?;
    items.iter().segmented_sort_into(&Segments::from_offsets(&offsets), Ascending, &mut output)?;
    let (first, second) = (output.slice(..len as usize - 256), output.slice(len as usize - 256..));
    assert!(second.clone().to_vec()?.into_iter().eq(0..=255), "the short segment");
    assert!(first.merge(second, Ascending)?.iter().equal(expected)?.get()?, "the merge of both segments");
    Ok(())
}
