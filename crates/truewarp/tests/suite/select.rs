use truewarp::{Device, Error, Fault, Result, op};

use crate::support::properties::{self, assert_usable, kept};
use crate::support::{
    Guarded, Item, Matrix, assert_same, boundary_sizes, few_sizes, many_tiles, multiply, random, random_flags,
};

on_every_device!(
    selects_at_every_boundary,
    filters,
    unique_keeps_the_first_of_each_run,
    unique_compares_floats_as_rust_does,
    chains_of_filters_and_maps,
    reduces_kept_items_in_order,
    short_output_keeps_the_first_items,
);

fn selects_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::select(device, len))
}

fn filters(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<u8>) {
        let input = Guarded::new(device, &items)?;
        for limit in [0, 3, 128, 256u32] {
            let expected: Vec<_> = items.iter().copied().filter(|&item| u32::from(item) < limit).collect();
            let below = input.view().filter(op!(|item: u8| (item as u32) < limit));
            assert_same(&below.collect()?.to_vec()?, &expected);
            assert_eq!(below.count()?.get()?, expected.len() as u64);
        }
    }
    Ok(())
}

fn unique_keeps_the_first_of_each_run(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let runs = std::iter::repeat_with(|| vec![fastrand::u32(..4); 1 << fastrand::u8(..9)]);
        let mut items: Vec<_> = runs.flatten().take(len).collect();
        let input = Guarded::new(device, &items)?;

        let climbs = (0..len).filter(|&index| index == 0 || items[index - 1] < items[index]);
        let expected: Vec<_> = climbs.map(|index| items[index]).collect();
        assert_same(
            &input.view().unique_by(op!(|before: u32, item: u32| before >= item)).to_vec()?,
            &expected,
        );

        items.dedup();
        assert_same(&input.view().unique().to_vec()?, &items);
    }
    Ok(())
}

fn unique_compares_floats_as_rust_does(device: &Device) -> Result<()> {
    let items = device.upload(&[-0.0, 0.0, f32::NAN, f32::NAN, 1.0, 1.0])?;
    assert_same(&items.iter().unique().to_vec()?, &[-0.0, f32::NAN, f32::NAN, 1.0]);
    Ok(())
}

fn chains_of_filters_and_maps(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<i16>) {
        let positive = items.iter().filter(|&&item| item > 0);
        let expected: Vec<_> = positive.map(|&item| i64::from(item).pow(2)).filter(|x| x % 3 != 1).collect();
        let input = Guarded::new(device, &items)?;
        let chain = input
            .view()
            .filter(op!(|item: i16| item > 0))
            .map(op!(|item: i16| item as i64 * item as i64))
            .filter(op!(|square: i64| square % 3 != 1));
        assert_same(&chain.to_vec()?, &expected);
        assert_eq!(chain.count()?.get()?, expected.len() as u64);
        assert_eq!(chain.sum()?.get()?, expected.iter().sum::<i64>());
    }
    Ok(())
}

fn reduces_kept_items_in_order(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        for flags in [vec![false; len], random::<bool>(len), random_flags(len)] {
            let (initial, items) = (Matrix::random(), random::<Matrix>(len));
            let expected = kept(&items, &flags).into_iter().fold(initial, Matrix::times);
            let (items, flags) = (device.upload(&items)?, device.upload(&flags)?);
            assert_eq!(items.iter().select(&flags).reduce(initial, op!(multiply))?.get()?, expected);
        }
    }
    Ok(())
}

fn short_output_keeps_the_first_items(device: &Device) -> Result<()> {
    let numbers = 0..many_tiles(device) as u64;
    let expected: Vec<_> = numbers.clone().filter(|number| number % 3 != 0).collect();
    let filtered = device.range(numbers).filter(op!(|number: u64| number % 3 != 0));
    for capacity in [0, 1, expected.len() / 2, expected.len() - 1, expected.len()] {
        let mut output = Guarded::output(device, capacity)?;
        match filtered.write_into(&mut output.slice()).and_then(|count| count.get()) {
            Ok(count) => assert_eq!([count as usize, capacity], [expected.len(); 2]),
            Err(Error::Fault(Fault::OutputTooShort { needed })) if capacity < expected.len() => {
                assert_eq!(needed as usize, expected.len());
            }
            Err(other) => return Err(other),
        }
        output.assert_holds(&expected[..capacity])?;
    }
    assert_usable(device)
}
