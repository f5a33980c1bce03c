use truewarp::Order::Descending;
use truewarp::{Device, DeviceKind, Error, Fault, Result, Segments};

use crate::support::properties::assert_usable;
use crate::support::{Guarded, many_tiles, random, shrink};
use crate::tagged::{self, assert_permutation, less, less_lying, some_values};

on_every_device!(
    segments_of_every_length,
    no_segments_and_no_items,
    values_move_with_their_keys,
    runs_of_keys_are_segments,
    bad_offsets_are_an_error,
    broken_orders_keep_items_in_their_segments,
);
on_virtual!(segments_of_every_number_of_passes);

/// Offsets that start and end a little inside `len` items.
fn offsets(len: usize, length: &dyn Fn() -> usize) -> Vec<i32> {
    let (first, last) = (fastrand::usize(..=len.min(3)), len.saturating_sub(fastrand::usize(..3)));
    let offsets =
        std::iter::successors(Some(first), |&offset| (offset < last).then(|| last.min(offset + length())));
    offsets.map(|offset| offset as i32).collect()
}

fn log_uniform(most_bits: u32) -> usize {
    fastrand::usize(..1 << fastrand::u32(..=most_bits))
}

fn sorted_between<T: Copy>(items: &[T], offsets: &[i32], sort: &dyn Fn(&mut [T])) -> Vec<T> {
    let mut sorted = items.to_vec();
    offsets.windows(2).for_each(|ends| sort(&mut sorted[ends[0] as usize..ends[1] as usize]));
    sorted
}

fn assert_sorts(device: &Device, len: usize, offsets: &[i32]) -> Result<()> {
    let items = tagged::items(len, some_values());
    let expected = sorted_between(&items, offsets, &|segment| segment.sort_by_key(tagged::key));
    let (mut input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, len)?);
    let offsets = Guarded::new(device, offsets)?;
    let segments = Segments::from_offsets(offsets.view());
    if fastrand::bool() {
        input.slice().segmented_sort(&segments, less())?;
        return input.assert_holds(&expected);
    }
    input.view().segmented_sort_into(&segments, less(), &mut output.slice())?;
    output.assert_holds(&expected)
}

fn segments_of_every_length(device: &Device) -> Result<()> {
    let len = many_tiles(device) / 2;
    let lengths: [&dyn Fn() -> usize; 6] = [
        &|| fastrand::usize(..3),
        &|| usize::from(fastrand::u8(..) < 100) * 5,
        &|| log_uniform(6),
        &|| log_uniform(13),
        &|| fastrand::usize(2303..2306),
        &|| usize::MAX / 2,
    ];
    lengths.into_iter().try_for_each(|length| assert_sorts(device, len, &offsets(len, length)))
}

fn segments_of_every_number_of_passes(device: &Device) -> Result<()> {
    shrink(device, "merge", 32, 3, 0);
    for threads in [32, 64] {
        shrink(device, "sort_segments", threads, 2, 0);
        assert_sorts(device, 20_000, &offsets(20_000, &|| log_uniform(12)))?;
    }
    Ok(())
}

fn no_segments_and_no_items(device: &Device) -> Result<()> {
    let cases: [(usize, &[i32]); 6] =
        [(0, &[]), (0, &[0, 0, 0]), (9, &[]), (9, &[4]), (9, &[9, 9]), (5000, &[2500, 2503])];
    // Twice, for both forms.
    cases.iter().chain(&cases).try_for_each(|&(len, offsets)| assert_sorts(device, len, offsets))
}

fn values_move_with_their_keys(device: &Device) -> Result<()> {
    let (len, offsets) = (9000, offsets(9000, &|| log_uniform(13)));
    let pairs = random::<(i8, u64)>(len);
    let expected = sorted_between(&pairs, &offsets, &|segment| segment.sort_by_key(|pair| !pair.0));
    let ((keys, values), (sorted_keys, sorted_values)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
        (pairs.into_iter().unzip(), expected.into_iter().unzip());
    let (mut keys, mut values, offsets) =
        (Guarded::new(device, &keys)?, Guarded::new(device, &values)?, device.upload(&offsets)?);
    keys.slice().segmented_sort_pairs(&mut values.slice(), &Segments::from_offsets(&offsets), Descending)?;
    keys.assert_holds(&sorted_keys)?;
    values.assert_holds(&sorted_values)
}

fn runs_of_keys_are_segments(device: &Device) -> Result<()> {
    for len in [0, 1, 7000] {
        let mut keys = Vec::new();
        while keys.len() < len {
            keys.resize(len.min(keys.len() + log_uniform(12)), fastrand::u8(..3));
        }
        let items = tagged::items(len, 1 << 16);
        let pairs: Vec<_> = keys.iter().zip(&items).collect();
        let runs = pairs.chunk_by(|a, b| a.0 == b.0);
        let expected: Vec<_> = runs
            .flat_map(|run| tagged::sorted(&run.iter().map(|pair| *pair.1).collect::<Vec<_>>()))
            .collect();
        let mut sorted = Guarded::new(device, &items)?;
        sorted.slice().sort_within_runs(&device.upload(&keys)?, less())?;
        sorted.assert_holds(&expected)?;
    }
    assert_fails!(
        device.zeros::<u32>(3)?.sort_within_runs(&device.zeros::<u8>(4)?, less()),
        Error::LengthMismatch { .. }
    );
    Ok(())
}

fn bad_offsets_are_an_error(device: &Device) -> Result<()> {
    // A stream of its own keeps the faults from other tests.
    let device = &device.new_stream()?;
    let cases: [(&[i32], u64); 3] = [(&[0, 5000, 40, 6000], 2), (&[0, 6001], 1), (&[0, 10, -1], 2)];
    for (offsets, position) in cases {
        let (items, offsets) = (tagged::items(6000, 100), device.upload(offsets)?);
        let mut sorted = Guarded::new(device, &items)?;
        let result = sorted.slice().segmented_sort(&Segments::from_offsets(&offsets), less());
        assert_eq!(result.is_err(), device.kind() == DeviceKind::Cpu);
        let Err(Error::Fault(fault)) = result.and_then(|()| device.synchronize()) else {
            panic!("{offsets:?} passed")
        };
        assert_eq!(fault, Fault::BadOffset { position });
        sorted.slice().forget_faults();
        let found = sorted.view().to_vec()?;
        assert_permutation(&found, &items);
        sorted.assert_holds(&found)?;
    }
    assert_usable(device)
}

fn broken_orders_keep_items_in_their_segments(device: &Device) -> Result<()> {
    let (items, offsets) = (tagged::items(15_000, 1 << 16), offsets(15_000, &|| log_uniform(13)));
    let (mut sorted, on_device) = (device.upload(&items)?, device.upload(&offsets)?);
    sorted.segmented_sort(&Segments::from_offsets(&on_device), less_lying(30))?;
    let contents = |items: &[u32]| sorted_between(items, &offsets, &|segment| segment.sort_unstable());
    assert_eq!(contents(&sorted.to_vec()?), contents(&items));
    Ok(())
}
