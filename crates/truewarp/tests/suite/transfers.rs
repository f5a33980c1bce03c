use truewarp::{Device, Result, op};

use crate::support::{Guarded, Item, Padded, assert_same, few_sizes, many_tiles, random};

on_every_device!(
    round_trips,
    pinned_memory_follows_its_transfers_across_streams,
    borrowed_memory_is_not_copied
);

fn round_trips(device: &Device) -> Result<()> {
    fn check<T: Item>(device: &Device) -> Result<()> {
        for len in few_sizes(device) {
            let (mut data, mut pinned) = (Guarded::output(device, len)?, device.pinned::<T>(len)?);
            assert_same(pinned.wait()?, &vec![T::zeroed(); len]);

            let items = random::<T>(len);
            data.slice().copy_from_host(&items)?;
            data.slice().copy_to_pinned(&mut pinned)?;
            assert_same(pinned.wait()?, &items);

            let (items, mut back) = (random::<T>(len), vec![T::zeroed(); len]);
            pinned.wait()?.copy_from_slice(&items);
            data.slice().copy_from_pinned(&mut pinned)?;
            data.slice().copy_to_host(&mut back)?;
            assert_same(&back, &items);
            data.assert_holds(&items)?;
        }
        Ok(())
    }
    for_each_type!(check(device): u8, f64, Padded, [u64; 0]);
    Ok(())
}

fn pinned_memory_follows_its_transfers_across_streams(device: &Device) -> Result<()> {
    let (other, len) = (device.new_stream()?, many_tiles(device));
    let (first, mut second) = (device.range(0..len as u64).collect()?, other.zeros::<u64>(len)?);
    let mut pinned = device.pinned(len)?;
    first.copy_to_pinned(&mut pinned)?;
    second.copy_from_pinned(&mut pinned)?;
    second.on(device)?.transform(op!(|item: u64| item + 1))?;
    second.copy_to_pinned(&mut pinned)?;
    assert_same(pinned.wait()?, &(1..=len as u64).collect::<Vec<_>>());

    // Dropping it must wait for the transfer that still reads it.
    pinned.wait()?.fill(7);
    second.copy_from_pinned(&mut pinned)?;
    drop(pinned);
    assert_same(&second.to_vec()?, &vec![7; len]);
    Ok(())
}

fn borrowed_memory_is_not_copied(device: &Device) -> Result<()> {
    let owner = device.upload(&[9u32, 3, 1, 2, 0])?;
    // SAFETY: the three items lie within `owner`, which is not used meanwhile.
    unsafe { device.borrow_raw::<u32>(owner.as_device_ptr().wrapping_add(1).address(), 3)?.sort()? };
    assert_eq!(owner.to_vec()?, [9, 1, 2, 3, 0]);
    Ok(())
}
