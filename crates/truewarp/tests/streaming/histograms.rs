use truewarp::{Bins, Device, Error, Fault, Number, Op, Result, op};

use crate::support::properties::assert_usable;
use crate::support::{Guarded, Item, assert_same, few_sizes, many_tiles, random};

on_every_device!(
    edges_and_counts_are_those_of_numpy,
    counts_integers,
    counts_floats_on_and_beside_every_edge,
    counts_between_given_edges,
    counts_in_many_bins,
    counts_channels,
    bad_bins_are_refused,
);

/// Counts by the definition: in the last bin whose lower edge is at or below the item.
fn reference<T: Number, E: Number>(items: impl Iterator<Item = T>, bins: &Bins<E>) -> Result<Vec<u64>> {
    let (edges, mut counts) = (bins.edges().to_vec()?, vec![0; bins.count()]);
    let items = items.map(|item| op!(|item: T| item as E).call((item,)));
    for item in items.filter(|item| (&edges[0]..=&edges[bins.count()]).contains(&item)) {
        counts[edges[..bins.count()].partition_point(|&edge| edge <= item) - 1] += 1;
    }
    Ok(counts)
}

fn check<T: Number + Item, E: Number>(device: &Device, items: &[T], bins: &Bins<E>) -> Result<()> {
    let mut counts = Guarded::output(device, bins.count())?;
    Guarded::new(device, items)?.view().histogram_into(bins, &mut counts.slice())?;
    counts.assert_holds(&reference(items.iter().copied(), bins)?)
}

pub fn bytes(device: &Device, len: usize) -> Result<()> {
    check(device, &random::<i8>(len), &Bins::<f64>::even(device, 7, -100.0..=110.0)?)
}

pub fn words(device: &Device, len: usize) -> Result<()> {
    let items: Vec<_> = (0..len).map(|_| fastrand::i32(-9..270)).collect();
    check(device, &items, &Bins::<f64>::even(device, 256, 0.0..=256.0)?)
}

/// The figures are from NumPy 2.4. A digest is the wrapping sum of each edge's bits times its number from one.
fn edges_and_counts_are_those_of_numpy(device: &Device) -> Result<()> {
    let digest = |bits: Vec<u64>| {
        (1..).zip(bits).map(|(number, bits)| bits.wrapping_mul(number)).fold(0, u64::wrapping_add)
    };
    for (range, count, of_f64, of_f32) in [
        (0.1..=0.7, 6, 0xfc2c_cccc_cccc_cccb, 0x6_e166_666a),
        (-1e-3..=1e9 / 3.0, 1000, 0x136b_0e4b_59cc_2e6c, 0x2_4f4a_5b58_7201),
        (1.0 / 3.0..=2.0 / 3.0, 77, 0xceb6_a63b_d81a_9635, 0x2f6_b5b5_31d3),
    ] {
        let wide = Bins::<f64>::even(device, count, range.clone())?.edges().to_vec()?;
        let narrow = Bins::<f32>::even(device, count, range)?.edges().to_vec()?;
        assert_eq!(digest(wide.into_iter().map(f64::to_bits).collect()), of_f64);
        assert_eq!(digest(narrow.into_iter().map(|edge| edge.to_bits().into()).collect()), of_f32);
    }
    let tenths = device.upload(&(0..11).map(|tenths| f64::from(tenths) / 10.0).collect::<Vec<_>>())?;
    let counts = tenths.iter().histogram(&Bins::<f64>::even(device, 10, 0.0..=1.0)?)?;
    assert_eq!(counts.to_vec()?, [1, 1, 2, 0, 1, 2, 1, 0, 1, 2]);
    let counts = device.upload(&(-5..40).collect::<Vec<i32>>())?.iter().histogram(&Bins::<f64>::even(
        device,
        7,
        0.0..=30.0,
    )?)?;
    assert_eq!(counts.to_vec()?, [5, 4, 4, 5, 4, 4, 5]);
    assert_eq!(Bins::<f64>::even(device, 2, 3.0..=3.0)?.edges().to_vec()?, [2.5, 3.0, 3.5]);
    Ok(())
}

fn counts_integers(device: &Device) -> Result<()> {
    few_sizes(device).into_iter().try_for_each(|len| bytes(device, len).and(words(device, len)))?;
    // Widths that are powers of two, in ranges that a type holds, passes at either end, or meets at its largest number.
    let power = |exponent| 2f64.powi(exponent);
    for (count, range) in [
        (16, -64.0..=64.0),
        (10, 0.0..=100.0),
        (4, -power(31)..=power(31)),
        (3, power(30)..=power(32)),
        (8, -power(33)..=power(33)),
        (2, 0.0..=power(41)),
        (4, 0.0..=power(64)),
    ] {
        let bins = Bins::<f64>::even(device, count, range)?;
        let near_edges =
            bins.edges().to_vec()?.into_iter().flat_map(|edge| [-1, 0, 1].map(|step| edge as i128 + step));
        let items: Vec<_> =
            near_edges.chain((0..300).map(|_| i128::from(i64::random() >> fastrand::u8(..64)))).collect();
        check(device, &items.iter().map(|&item| item as i32).collect::<Vec<_>>(), &bins)?;
        check(device, &items.iter().map(|&item| item as u64).collect::<Vec<_>>(), &bins)?;
    }
    Ok(())
}

fn counts_floats_on_and_beside_every_edge(device: &Device) -> Result<()> {
    for (count, range) in [(1, 0.0..=1.0), (1000, -0.3..=7.1), (97, 1e-42..=1e-40), (50, -3e38..=3e38)] {
        let bins = Bins::<f32>::even(device, count, range)?;
        let near_edges =
            bins.edges().to_vec()?.into_iter().flat_map(|edge| [edge.next_down(), edge, edge.next_up()]);
        check(device, &near_edges.chain(random(500)).collect::<Vec<_>>(), &bins)?;
    }
    Ok(())
}

fn counts_between_given_edges(device: &Device) -> Result<()> {
    for count in [1, 2, 300] {
        // They repeat, and some are infinite.
        let mut edges: Vec<_> =
            std::iter::repeat_with(f64::random).filter(|edge| !edge.is_nan()).take(count + 1).collect();
        edges.sort_by(f64::total_cmp);
        check(device, &[random(2000), edges.clone()].concat(), &Bins::from_edges(&device.upload(&edges)?)?)?;
    }
    // No float tells these apart.
    let edges = [0, u64::MAX - 2, u64::MAX - 1, u64::MAX];
    check(device, &[&edges[..], &[u64::MAX - 3]].concat(), &Bins::from_edges(&device.upload(&edges)?)?)
}

pub fn many_bins(device: &Device, len: usize, count: i32) -> Result<()> {
    let item = |_| if fastrand::bool() { 7 } else { fastrand::i32(-2..count + 3) };
    check(
        device,
        &(0..len).map(item).collect::<Vec<_>>(),
        &Bins::<f64>::even(device, count as usize, 0.0..=count.into())?,
    )
}

fn counts_in_many_bins(device: &Device) -> Result<()> {
    [1024, 1025, 8193, 70_000].into_iter().try_for_each(|count| many_bins(device, many_tiles(device), count))
}

fn channels<T: Number + Item>(device: &Device) -> Result<()> {
    let pixels = random::<[T; 3]>(many_tiles(device) / 4);
    let even = |count, high| Bins::<f32>::even(device, count, 0.0..=high);
    let input = Guarded::new(device, &pixels)?;
    for middle in [even(4, 128.0)?, even(5, 30_000.0)?] {
        let bins = [&even(256, 256.0)?, &middle, &even(2, 65_536.0)?];
        let of_channel = |channel: usize| reference(pixels.iter().map(|pixel| pixel[channel]), bins[channel]);
        let expected = (0..3).map(of_channel).collect::<Result<Vec<_>>>()?.concat();
        assert_same(&input.view().channel_histograms(bins)?.to_vec()?, &expected);
    }
    Ok(())
}

fn counts_channels(device: &Device) -> Result<()> {
    for_each_type!(channels(device): u8, u16);
    Ok(())
}

fn bad_bins_are_refused(device: &Device) -> Result<()> {
    for (count, range) in [
        (0, 0.0..=1.0),
        (usize::MAX, 0.0..=1.0),
        (2, 1.0..=0.0),
        (2, 0.0..=f64::NAN),
        (2, f64::MIN..=f64::MAX),
    ] {
        assert_fails!(Bins::<f64>::even(device, count, range), Error::Unsupported(_));
    }
    assert_fails!(Bins::from_edges(&device.upload(&[1.0])?), Error::Unsupported(_));
    let too_narrow = Bins::<f32>::even(device, 1000, 1e6..=1e6 + 1.0).and_then(|_| device.synchronize());
    assert_fails!(too_narrow, Error::Fault(Fault::UnsortedEdges { .. }));

    let items = device.upload(&[0.5, 1.5, 2.5, f64::NAN])?;
    for (edges, bad) in [([0.0, 2.0, 1.0, 3.0], 2), ([0.0, 1.0, 2.0, f64::NAN], 3)] {
        let counts = Bins::from_edges(&device.upload(&edges)?)
            .and_then(|bins| items.iter().histogram(&bins)?.to_vec());
        assert!(
            matches!(counts, Err(Error::Fault(Fault::UnsortedEdges { position })) if position == bad),
            "{counts:?}"
        );
    }

    let bins = Bins::<f64>::even(device, 2, 0.0..=1.0)?;
    assert_fails!(
        items.iter().histogram_into(&bins, &mut device.zeros(3)?),
        Error::LengthMismatch { expected: 2, found: 3 }
    );
    let elsewhere = Bins::<f64>::even(&Device::virtual_gpu()?, 2, 0.0..=1.0)?;
    assert_fails!(items.iter().histogram(&elsewhere), Error::WrongDevice { .. });
    assert_usable(device)
}
