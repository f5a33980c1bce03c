use truewarp::ops::{Add, ArgMin};
use truewarp::{Device, Error, Fault, Result, op};

use crate::lengths::{Lengths, cases, few_cases};
use crate::support::properties::{assert_usable, running};
use crate::support::{Guarded, Matrix, assert_same, many_tiles, multiply, random};

on_every_device!(
    reduces_by_key_in_order,
    encodes_and_decodes,
    encodes_whole_tiles,
    scans_by_key,
    keeps_the_first_pair_of_each_run,
    keys_are_compared_as_in_unique,
    short_outputs_keep_the_first_runs,
    bad_arguments_are_refused,
);

/// Each run's key and values.
fn runs_of<V: Copy>(keys: &[u16], mut values: &[V]) -> Vec<(u16, Vec<V>)> {
    let take = |run: &[u16]| (run[0], values.split_off(..run.len()).expect("each key has a value").to_vec());
    keys.chunk_by(u16::eq).map(take).collect()
}

pub fn ordered_reduce(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (keys, values) = (lengths.keys(len), random::<Matrix>(len));
    let product = |(key, values): (u16, Vec<_>)| (key, running(&values, Matrix::times)[values.len() - 1]);
    let (heads, products): (Vec<_>, Vec<_>) = runs_of(&keys, &values).into_iter().map(product).unzip();
    let (keys, values) = (Guarded::new(device, &keys)?, Guarded::new(device, &values)?);
    let found = keys.view().reduce_by_key(values.view(), op!(multiply))?;
    assert_same(&found.0.to_vec()?, &heads);
    assert_same(&found.1.to_vec()?, &products);
    Ok(())
}

fn lengths_of(keys: &[u16]) -> (Vec<u16>, Vec<u32>) {
    keys.chunk_by(u16::eq).map(|run| (run[0], run.len() as u32)).unzip()
}

pub fn encode(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let keys = lengths.keys(len);
    let (expected_heads, expected_lengths) = lengths_of(&keys);
    let (mut heads, mut lengths) = (Guarded::output(device, len)?, Guarded::output(device, len)?);
    let runs = Guarded::new(device, &keys)?
        .view()
        .run_length_encode_into(&mut heads.slice(), &mut lengths.slice())?;
    assert_eq!(runs.get()?, expected_heads.len() as u64, "{len} items");
    heads.assert_holds(&expected_heads).and(lengths.assert_holds(&expected_lengths))
}

pub fn decode(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let lengths: Vec<_> = lengths.offsets(len).windows(2).map(|ends| ends[1] - ends[0]).collect();
    let items = random::<u16>(lengths.len());
    let expected: Vec<_> =
        items.iter().zip(&lengths).flat_map(|(&item, &count)| vec![item; count as usize]).collect();
    let (items, lengths) = (Guarded::new(device, &items)?, Guarded::new(device, &lengths)?);
    let mut output = Guarded::output(device, len + fastrand::usize(..3))?;
    assert_eq!(items.view().run_length_decode_into(lengths.view(), &mut output.slice())?.get()?, len as u64);
    output.assert_holds(&expected)
}

fn reduces_by_key_in_order(device: &Device) -> Result<()> {
    cases(device).into_iter().try_for_each(|(len, lengths)| ordered_reduce(device, len, lengths))
}

fn encodes_and_decodes(device: &Device) -> Result<()> {
    for (len, lengths) in cases(device) {
        encode(device, len, lengths)?;
        decode(device, len, lengths)?;
    }
    for keys in [vec![], Lengths::Mixed.keys(5000)] {
        let (heads, lengths) = device.upload(&keys)?.iter().run_length_encode::<u32>()?;
        assert_same(&heads.iter().run_length_decode(&lengths)?.to_vec()?, &keys);
    }
    Ok(())
}

/// The last run is closed by padding where there is some, and otherwise in another way.
fn encodes_whole_tiles(device: &Device) -> Result<()> {
    for len in (5..13).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
        encode(device, len, Lengths::Whole)?;
        encode(device, len, Lengths::Tiny)?;
    }
    Ok(())
}

fn scans_by_key(device: &Device) -> Result<()> {
    for (len, lengths) in few_cases(device) {
        let (keys, values) = (lengths.keys(len), random::<u32>(len));
        let sums: Vec<_> =
            runs_of(&keys, &values).iter().flat_map(|run| running(&run.1, u32::wrapping_add)).collect();
        let before: Vec<_> =
            sums.iter().zip(&values).map(|(sum, &value)| sum.wrapping_sub(value).wrapping_add(9)).collect();
        let (keys, values) = (Guarded::new(device, &keys)?, Guarded::new(device, &values)?);
        assert_same(&keys.view().inclusive_scan_by_key(values.view(), Add)?.to_vec()?, &sums);
        assert_same(&keys.view().exclusive_scan_by_key(values.view(), 9, Add)?.to_vec()?, &before);
    }
    Ok(())
}

fn keeps_the_first_pair_of_each_run(device: &Device) -> Result<()> {
    for (len, lengths) in few_cases(device) {
        let (keys, values) = (lengths.keys(len), random::<u64>(len));
        let (heads, firsts): (Vec<_>, Vec<_>) =
            runs_of(&keys, &values).iter().map(|run| (run.0, run.1[0])).unzip();
        let (keys, values) = (Guarded::new(device, &keys)?, Guarded::new(device, &values)?);
        let found = keys.view().unique_by_key(values.view()).unzip()?;
        assert_same(&found.0.to_vec()?, &heads);
        assert_same(&found.1.to_vec()?, &firsts);
    }
    Ok(())
}

fn keys_are_compared_as_in_unique(device: &Device) -> Result<()> {
    let keys = device.upload(&[-0.0, 0.0, f32::NAN, f32::NAN, 1.0, 1.0, 1.0])?;
    let values = device.upload(&[5, 4, 3, 2, 8, 1, 1])?;
    let (heads, least) = keys.iter().reduce_by_key(values.iter().enumerate(), ArgMin)?;
    assert_same(&heads.to_vec()?, &[-0.0, f32::NAN, f32::NAN, 1.0]);
    assert_eq!(least.to_vec()?, [(1, 4), (2, 3), (3, 2), (5, 1)]);
    Ok(())
}

fn short_outputs_keep_the_first_runs(device: &Device) -> Result<()> {
    let keys = Lengths::Tiny.keys(many_tiles(device));
    let (all_heads, all_lengths) = lengths_of(&keys);
    let (input, runs) = (device.upload(&keys)?, all_heads.len());
    let assert_needs = |outcome: Result<u64>, count: usize| match outcome {
        Err(Error::Fault(Fault::OutputTooShort { needed })) => assert_eq!(needed, count as u64),
        other => panic!("got {other:?}"),
    };
    for capacity in [0, 1, runs / 2, runs - 1] {
        let (mut heads, mut lengths) =
            (Guarded::output(device, capacity)?, Guarded::output(device, capacity)?);
        let count = input.iter().run_length_encode_into(&mut heads.slice(), &mut lengths.slice());
        assert_needs(count.and_then(|count| count.get()), runs);
        heads.assert_holds(&all_heads[..capacity]).and(lengths.assert_holds(&all_lengths[..capacity]))?;

        let count = device
            .upload(&all_heads)?
            .iter()
            .run_length_decode_into(&device.upload(&all_lengths)?, &mut heads.slice());
        assert_needs(count.and_then(|count| count.get()), keys.len());
        heads.assert_holds(&keys[..capacity])?;
    }
    assert_usable(device)
}

fn bad_arguments_are_refused(device: &Device) -> Result<()> {
    let (items, mut heads, mut lengths) =
        (device.zeros::<u16>(256)?, device.zeros(3)?, device.zeros::<u32>(4)?);
    assert_fails!(items.iter().run_length_encode::<u8>(), Error::Unsupported(_));
    assert_fails!(
        items.iter().run_length_encode_into(&mut heads, &mut lengths),
        Error::LengthMismatch { .. }
    );
    assert_fails!(items.iter().inclusive_scan_by_key(&lengths, Add), Error::LengthMismatch { .. });
    assert_fails!(items.iter().run_length_decode(&lengths), Error::LengthMismatch { .. });

    let decode = |lengths: [i64; 3]| heads.iter().run_length_decode(&device.upload(&lengths)?);
    assert_fails!(decode([2, -1, 2]), Error::Fault(Fault::BadRange { position: 1 }));
    assert_fails!(decode([i64::MAX; 3]), Error::OutOfMemory { .. });
    assert_usable(device)
}
