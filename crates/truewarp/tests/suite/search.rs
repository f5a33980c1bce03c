use std::mem::offset_of;

use truewarp::{Device, Result, op};

use crate::support::{
    Guarded, Padded, boundary_sizes, few_sizes, many_tiles, properties, random, random_flags,
};

on_every_device!(
    finds_the_first_at_every_boundary,
    any_and_all,
    mismatch_and_equal,
    floats_compare_as_in_rust,
    padding_decides_nothing,
    stops_early,
);

fn finds_the_first_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::find(device, len))
}

fn any_and_all(device: &Device) -> Result<()> {
    let is_set = op!(|flag: bool| flag);
    for len in few_sizes(device) {
        let but_last = |flag: bool| (1..=len).map(|count| flag != (count == len)).collect();
        for flags in [vec![false; len], vec![true; len], but_last(false), but_last(true), random_flags(len)] {
            let input = Guarded::new(device, &flags)?;
            assert_eq!(input.view().any(is_set)?.get()?, flags.contains(&true), "{len} items");
            assert_eq!(input.view().all(is_set)?.get()?, !flags.contains(&false), "{len} items");
        }
    }
    Ok(())
}

fn mismatch_and_equal(device: &Device) -> Result<()> {
    for mut items in few_sizes(device).into_iter().map(random::<Padded>) {
        let original = Guarded::new(device, &items)?;
        let copy = original.view().collect()?;
        assert!(original.view().equal(&copy)?.get()?);
        assert_eq!(original.view().mismatch(&copy)?.get()?, None);

        for index in [items.len().saturating_sub(1), items.len() / 3, 0] {
            let Some(item) = items.get_mut(index) else { break };
            item.value = item.value.wrapping_add(1 << 40);
            let changed = Guarded::new(device, &items)?;
            assert!(!changed.view().equal(&copy)?.get()?);
            assert_eq!(changed.view().mismatch(&copy)?.get()?, Some(index as u64));
        }
    }
    Ok(())
}

fn floats_compare_as_in_rust(device: &Device) -> Result<()> {
    let (first, second) = (device.upload(&[0.0, 1.0, f32::NAN])?, device.upload(&[-0.0, 1.0, f32::NAN])?);
    assert_eq!(first.iter().mismatch(&second)?.get()?, Some(2));
    Ok(())
}

fn padding_decides_nothing(device: &Device) -> Result<()> {
    let item = Padded { flag: true, value: -5 };
    let with_random_padding = |_| {
        let mut words = [fastrand::u64(..) & !0xff | 1; 2];
        words[offset_of!(Padded, value) / 8] = item.value as u64;
        words
    };
    let words = device.upload(&(0..many_tiles(device)).map(with_random_padding).collect::<Vec<_>>())?;
    // SAFETY: each pair of words is laid out as a valid `Padded`, and `words` outlives the waits below.
    let items = unsafe { device.borrow_raw::<Padded>(words.as_device_ptr().address(), words.len())? };
    assert!(items.iter().equal(device.repeat(item, items.len()))?.get()?);
    assert_eq!(items.iter().unique().count()?.get()?, 1);
    Ok(())
}

/// No device could read all of this view.
fn stops_early(device: &Device) -> Result<()> {
    let endless = device.range(0..1 << 60);
    assert_eq!(endless.find(op!(|index: u64| index % 100_000 == 99_999))?.get()?, Some(99_999));
    assert!(endless.any(op!(|index: u64| index == 5))?.get()?);
    assert!(!endless.all(op!(|index: u64| index != 5))?.get()?);
    assert!(!endless.equal(device.repeat(0u64, endless.len()))?.get()?);
    Ok(())
}
