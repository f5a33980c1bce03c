use truewarp::ops::{Add, Max};
use truewarp::{Device, Result, op};

use crate::support::properties::{self, running};
use crate::support::{
    Guarded, Item, Matrix, Padded, assert_same, boundary_sizes, few_sizes, many_tiles, multiply, random,
};

on_every_device!(
    sums_at_every_boundary,
    keeps_order_at_every_boundary,
    matrix_products_in_every_form,
    minimum_of_sevens_sees_only_sevens,
    widening_sum_at_an_odd_offset,
    narrow_and_wide_items,
    segmented_sum_of_padded_structs,
);

fn sums_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::prefix_sum(device, len))
}

fn keeps_order_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::ordered_scan(device, len))
}

fn matrix_products_in_every_form(device: &Device) -> Result<()> {
    let product = op!(multiply);
    for len in [0, 1, 4 * many_tiles(device)] {
        let (initial, items) = (Matrix::random(), random::<Matrix>(len));
        let inclusive = running(&items, Matrix::times);
        let exclusive = &running(&[&[initial], &items[..]].concat(), Matrix::times)[..len];
        let (mut input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, len)?);

        assert_same(&input.view().inclusive_scan(product)?.to_vec()?, &inclusive);
        assert_same(&input.view().exclusive_scan(initial, product)?.to_vec()?, exclusive);
        input.view().inclusive_scan_into(product, &mut output.slice())?;
        output.assert_holds(&inclusive)?;
        input.view().exclusive_scan_into(initial, product, &mut output.slice())?;
        output.assert_holds(exclusive)?;
        input.slice().inclusive_scan_in_place(product)?;
        input.assert_holds(&inclusive)?;
    }
    Ok(())
}

fn minimum_of_sevens_sees_only_sevens(device: &Device) -> Result<()> {
    // The poison is below 7, so it would survive every later minimum.
    let minimum = op!(|a: i32, b: i32| if a == 7 && b == 7 { a.min(b) } else { -1 });
    for len in few_sizes(device).into_iter().chain([5001]) {
        let sevens = vec![7; len];
        let input = Guarded::new(device, &sevens)?;
        assert_same(&input.view().inclusive_scan(minimum)?.to_vec()?, &sevens);
        assert_same(&input.view().exclusive_scan(7, minimum)?.to_vec()?, &sevens);
    }
    Ok(())
}

fn widening_sum_at_an_odd_offset(device: &Device) -> Result<()> {
    let mut output = device.zeros::<u64>(4)?;
    device.upload(&[3u32, 4])?.iter().cast::<u64>().inclusive_scan_into(Add, &mut output.slice_mut(1..3)?)?;
    assert_eq!(output.to_vec()?, [0, 3, 7, 0]);
    Ok(())
}

fn narrow_and_wide_items(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let bytes = random::<u8>(len);
        let sums = running(&[&[0], &bytes[..]].concat(), u8::wrapping_add);
        assert_same(&Guarded::new(device, &bytes)?.view().exclusive_sum()?.to_vec()?, &sums[..len]);

        let rising: Vec<_> = (0..len).map(|index| (index / 8) as i16 - fastrand::i16(0..99)).collect();
        let highest = Guarded::new(device, &rising)?.view().inclusive_scan(Max)?;
        assert_same(&highest.to_vec()?, &running(&rising, i16::max));

        let wide = random::<i128>(len);
        let sums = Guarded::new(device, &wide)?.view().inclusive_sum()?;
        assert_same(&sums.to_vec()?, &running(&wide, i128::wrapping_add));
    }
    Ok(())
}

fn segmented_sum_of_padded_structs(device: &Device) -> Result<()> {
    let restart_at_flags = op!(|a: Padded, b: Padded| if b.flag {
        b
    } else {
        Padded { flag: a.flag, value: a.value + b.value }
    });
    for len in few_sizes(device) {
        let item = |_| Padded { flag: fastrand::u32(..3000) == 0, value: i64::random() };
        let items: Vec<_> = (0..len).map(item).collect();
        let expected =
            running(
                &items,
                |a, b| if b.flag { b } else { Padded { value: a.value.wrapping_add(b.value), ..a } },
            );
        assert_same(
            &Guarded::new(device, &items)?.view().inclusive_scan(restart_at_flags)?.to_vec()?,
            &expected,
        );
    }
    Ok(())
}
