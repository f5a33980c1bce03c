use truewarp::{Device, Error, Fault, Result, op};

use crate::support::{Guarded, assert_same, few_sizes, random};

on_every_device!(in_two, in_three, a_short_output_keeps_its_first_items);

fn in_two(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<u8>) {
        let input = Guarded::new(device, &items)?;
        for limit in [0, 100, 256u32] {
            let (below, rest): (Vec<_>, Vec<_>) = items.iter().partition(|&&item| u32::from(item) < limit);
            let parts = input.view().partition(op!(|item: u8| (item as u32) < limit))?;
            assert_same(&parts[0].to_vec()?, &below);
            assert_same(&parts[1].to_vec()?, &rest);
        }
    }
    Ok(())
}

fn in_three(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<i32>) {
        // The tests overlap, and the first has the say.
        let part_of = |item: i32| if item < 0 { 0 } else { 2 - item as usize % 2 };
        let input = Guarded::new(device, &items)?;
        let parts =
            input.view().partition_three_way(op!(|item: i32| item < 0), op!(|item: i32| item & 1 == 1))?;
        for (part, found) in parts.iter().enumerate() {
            let expected: Vec<_> = items.iter().copied().filter(|&item| part_of(item) == part).collect();
            assert_same(&found.to_vec()?, &expected);
        }
    }
    Ok(())
}

fn a_short_output_keeps_its_first_items(device: &Device) -> Result<()> {
    let (mut even, mut odd) = (Guarded::output(device, 3000)?, Guarded::output(device, 1000)?);
    let counts = device
        .range(0..5000)
        .partition_into(op!(|number: u64| number % 2 == 0), [&mut even.slice(), &mut odd.slice()]);
    assert_fails!(
        counts.and_then(|counts| counts.get()),
        Error::Fault(Fault::OutputTooShort { needed: 2500 })
    );
    even.assert_holds(&(0..5000).step_by(2).collect::<Vec<_>>())?;
    odd.assert_holds(&(1..2000).step_by(2).collect::<Vec<_>>())
}
