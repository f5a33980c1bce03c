//! Equal segments take the paths of rows, and must give what the same offsets in memory give.

use truewarp::ops::Add;
use truewarp::{Device, Error, Fault, Integer, Order, Result, Segments, Slice, Source};

use crate::support::assert_same;

on_every_device!(act_as_their_offsets, past_the_end);

/// The results of every call, as bits.
fn results(items: &Slice<f32>, segments: &Segments<impl Source<Item: Integer>>) -> Result<Vec<u64>> {
    let (view, order) = (items.iter(), Order::Descending);
    let (mut sorted, mut in_place) = (view.collect()?, view.collect()?);
    view.segmented_sort_into(segments, order, &mut sorted)?;
    in_place.segmented_sort(segments, order)?;
    let (top, ranks) = view.segmented_top_k(segments, 3, order)?;
    let (mut bits, best): (Vec<_>, Vec<_>) = view.segmented_argmax(segments)?.to_vec()?.into_iter().unzip();
    bits.extend(ranks.to_vec()?.into_iter().chain(best.iter().map(|item| u64::from(item.to_bits()))));
    let totals = [view.segmented_sum(segments)?, view.segmented_exclusive_scan(segments, 2.0, Add)?];
    for floats in [sorted, in_place, top].into_iter().chain(totals) {
        bits.extend(floats.to_vec()?.iter().map(|item| u64::from(item.to_bits())));
    }
    Ok(bits)
}

fn act_as_their_offsets(device: &Device) -> Result<()> {
    for (count, len, rest) in
        [(0, 4, 3), (3, 0, 0), (1, 9, 0), (7, 2, 0), (5, 70, 0), (5, 70, 9), (2, 4097, 0)]
    {
        let pick = |_| if fastrand::u8(..9) == 0 { -0.0 } else { f32::from(fastrand::i8(-9..9)) };
        let items = device.upload(&(0..count * len + rest).map(pick).collect::<Vec<_>>())?;
        let offsets = device.upload(&(0..=count).map(|row| row * len).collect::<Vec<_>>())?;
        let expected = results(&items, &Segments::from_offsets(&offsets))?;
        assert_same(&results(&items, &device.equal_segments(count, len))?, &expected);
    }
    Ok(())
}

fn past_the_end(device: &Device) -> Result<()> {
    let (items, rows) = (device.zeros::<f32>(11)?, device.equal_segments(3, 4));
    let outcomes = [
        items.iter().segmented_sum(&rows).and_then(|sums| sums.to_vec()),
        items.iter().segmented_top_k(&rows, 1, Order::Ascending).and_then(|(values, _)| values.to_vec()),
    ];
    for outcome in outcomes {
        assert_fails!(outcome, Error::Fault(Fault::BadOffset { position: 3 }));
    }
    Ok(())
}
