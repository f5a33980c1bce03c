//! What a filter feeds gives what its collected items would.

use truewarp::ops::Add;
use truewarp::{
    Bins, BloomFilter, Buffer, Device, Error, Fault, Filtered, HashMap, HashSet, HyperLogLog, Order, Result,
    Source, op,
};

use crate::support::{assert_same, virtual_gpu};

on_every_device!(extremes, top_k, histograms, tables, sketches);
on_virtual!(large_hyperloglog);

type Flagged = Buffer<(i32, bool)>;

/// Flagged items of which none, few and about half are kept, and the kept ones. The others would win every contest.
fn cases(device: &Device) -> Result<Vec<(Flagged, Vec<i32>)>> {
    let case = |(len, percent): (usize, u8)| {
        let item = |kept: bool| (if kept { fastrand::i32(-500..500) } else { fastrand::i32(..) }, kept);
        let flagged: Vec<_> = (0..len).map(|_| item(fastrand::u8(..100) < percent)).collect();
        Ok((device.upload(&flagged)?, flagged.into_iter().filter(|pair| pair.1).map(|pair| pair.0).collect()))
    };
    [(0, 0), (100, 0), (400, 1), (3001, 50)].into_iter().map(case).collect()
}

fn kept(flagged: &Flagged) -> Filtered<'_, impl Source<Item = (i32, bool)>> {
    flagged.iter().filter(op!(|(_, kept): (i32, bool)| kept)).map(op!(|(item, _): (i32, bool)| item))
}

fn extremes(device: &Device) -> Result<()> {
    for (flagged, items) in cases(device)? {
        let kept = kept(&flagged);
        for (found, expected) in [(kept.min(), items.iter().min()), (kept.max(), items.iter().max())] {
            match (found.and_then(|found| found.get()), expected) {
                (found, Some(&expected)) => assert_eq!(found?, expected),
                (found, None) => assert_fails!(found, Error::Fault(Fault::NothingKept)),
            }
        }
        assert!(kept.all(op!(|item: i32| item < 500))?.get()?);
        assert_eq!(kept.any(op!(|item: i32| item > 400))?.get()?, items.iter().any(|&item| item > 400));
        assert_eq!(kept.cast::<f64>().sum()?.get()?, items.iter().sum::<i32>().into());
    }
    Ok(())
}

fn top_k(device: &Device) -> Result<()> {
    for (flagged, mut items) in cases(device)? {
        for (order, sign) in [(Order::Ascending, 1), (Order::Descending, -1)] {
            let (key, mut output, k) = (op!(|item: i32| item / 16), device.zeros(20)?, items.len().min(20));
            items.sort_by_key(|item| sign * (item / 16));
            assert_same(&kept(&flagged).top_k_by_key(20, key, order)?.to_vec()?, &items[..k]);
            assert_eq!(kept(&flagged).top_k_by_key_into(key, order, &mut output)?.get()?, k as u64);
            assert_same(&output.to_vec()?[..k], &items[..k]);
        }
    }
    Ok(())
}

fn histograms(device: &Device) -> Result<()> {
    for (flagged, items) in cases(device)? {
        for edges in [[-300, 0, 1, 200], [5, 100, 200, 499]] {
            let bins = Bins::from_edges(&device.upload(&edges)?)?;
            let expected = device.upload(&items)?.iter().histogram(&bins)?;
            assert_eq!(kept(&flagged).histogram(&bins)?.to_vec()?, expected.to_vec()?);
            let expected = device.upload(&items)?.iter().cast::<i8>().histogram(&bins)?;
            assert_eq!(kept(&flagged).cast::<i8>().histogram(&bins)?.to_vec()?, expected.to_vec()?);
        }
    }
    Ok(())
}

fn tables(device: &Device) -> Result<()> {
    for (flagged, items) in cases(device)? {
        let (kept, distinct) = (kept(&flagged), std::collections::BTreeSet::from_iter(items.clone()));
        let mut set = HashSet::build(&kept)?;
        assert_eq!(set.len()?, distinct.len());
        let erased = set.erase(kept.clone().filter(op!(|item: i32| item < 0)))?.get()?;
        assert_eq!(erased, distinct.range(..0).count() as u64);

        let mut counts = HashMap::new(device)?;
        counts.insert_or_combine(kept.map(op!(|item: i32| (item & 1, 1u32))), Add)?;
        let odd = items.iter().filter(|&item| item & 1 == 1).count() as u32;
        assert_eq!(counts.find(device.repeat(1, 1)).to_vec()?, [(odd, odd > 0)]);
    }
    Ok(())
}

fn hyperloglog(device: &Device, precision: u32) -> Result<()> {
    for (flagged, items) in cases(device)? {
        let (mut found, mut expected) =
            (HyperLogLog::new(device, precision)?, HyperLogLog::new(device, precision)?);
        found.add(kept(&flagged))?;
        expected.add(&device.upload(&items)?)?;
        assert!(found.to_bytes()? == expected.to_bytes()?);
    }
    Ok(())
}

fn sketches(device: &Device) -> Result<()> {
    for (flagged, items) in cases(device)? {
        let (mut found, mut expected) =
            (BloomFilter::new(device, 2000, 0.01)?, BloomFilter::new(device, 2000, 0.01)?);
        found.add(kept(&flagged))?;
        expected.add(&device.upload(&items)?)?;
        assert!(found.to_bytes()? == expected.to_bytes()?);
    }
    hyperloglog(device, 10)
}

/// Its registers do not fit the older card's shared memory.
fn large_hyperloglog(_: &Device) -> Result<()> {
    hyperloglog(&virtual_gpu(|config| config.compute_capability = 75), 15)
}
