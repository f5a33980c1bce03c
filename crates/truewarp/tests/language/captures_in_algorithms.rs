//! Every algorithm that takes an operator lets it borrow, and reports its bad reads.

use truewarp::{Buffer, Device, Error, HashMap, HashSet, Op, Order, Result, Slice, op};

use crate::captures::assert_bad_read;

on_all_devices!(each_reads_and_reports);

/// Every item is below this, and so is what the operators make of them.
const VALUES: u32 = 8;

type Case<'a> = (&'static str, &'a dyn Fn(&Slice<u32>) -> Result<Vec<u32>>, Vec<u32>);

fn each_reads_and_reports(device: &Device) {
    let host: Vec<u32> = (0..96).map(|index| index * 5 % VALUES).collect();
    let mut ordered = host.clone();
    ordered.sort_unstable();
    let (items, sorted) = (device.upload(&host).unwrap(), device.upload(&ordered).unwrap());
    let offsets = device.upload(&[0u32, 1, 96]).unwrap();
    let (segments, rows) = (truewarp::Segments::from_offsets(&offsets), items.iter().along(&[2, 48], 1));
    let in_place = |change: &dyn Fn(&mut Buffer<u32>) -> Result<()>| {
        let mut copy = items.iter().collect()?;
        change(&mut copy).and_then(|()| copy.to_vec())
    };
    // Each reads the table at its items. The table holds its own indices.
    let running_max = |items: &[u32]| {
        items
            .iter()
            .scan(0, |top, &item| {
                *top = item.max(*top);
                Some(*top)
            })
            .collect::<Vec<_>>()
    };
    let pair_max =
        (0..96usize).map(|index| host[index].max(host[index.saturating_sub(1)])).collect::<Vec<_>>();
    let distinct: Vec<_> = (0..VALUES).collect();
    let cases: [Case; _] = [
        ("map", &|table| items.iter().map(key(table)).to_vec(), host.clone()),
        ("transform", &|table| in_place(&|copy| copy.transform(key(table))), host.clone()),
        ("filter", &|table| items.iter().filter(is_last(table)).to_vec(), vec![7; 12]),
        ("partition", &|table| items.iter().partition(is_last(table))?[0].to_vec(), vec![7; 12]),
        ("find", &|table| Ok(vec![items.iter().find(is_last(table))?.get()?.unwrap_or(0) as u32]), vec![3]),
        ("reduce", &|table| Ok(vec![items.iter().reduce(0, max(table))?.get()?]), vec![7]),
        ("reduce one", &|table| Ok(vec![items.slice(..1).reduce(7, max(table))?.get()?]), vec![7]),
        ("scan", &|table| items.iter().inclusive_scan(max(table))?.to_vec(), running_max(&host)),
        (
            "segmented_reduce",
            &|table| items.iter().segmented_reduce(&segments, 0, max(table))?.to_vec(),
            vec![0, 7],
        ),
        (
            "segmented_scan",
            &|table| items.iter().segmented_inclusive_scan(&segments, max(table))?.to_vec(),
            running_max(&host),
        ),
        ("reduce along", &|table| rows.reduce(0, max(table))?.to_vec(), vec![7, 7]),
        (
            "scan along",
            &|table| rows.inclusive_scan(max(table))?.to_vec(),
            running_max(&host[..48]).repeat(2),
        ),
        (
            "reduce_by_key",
            &|table| sorted.iter().reduce_by_key(&sorted, max(table))?.1.to_vec(),
            distinct.clone(),
        ),
        ("group_by", &|table| items.iter().group_by(&items, max(table))?.1.to_vec(), distinct.clone()),
        ("adjacent", &|table| in_place(&|copy| copy.adjacent_difference_in_place(max(table))), pair_max),
        ("sort_by", &|table| in_place(&|copy| copy.sort_by(less(table))), ordered.clone()),
        (
            "segmented_sort",
            &|table| in_place(&|copy| copy.segmented_sort(&segments, less(table))),
            ordered.clone(),
        ),
        (
            "sort_by_key",
            &|table| in_place(&|copy| copy.sort_by_key(key(table), Order::Ascending)),
            ordered.clone(),
        ),
        (
            "nth_by_key",
            &|table| Ok(vec![items.iter().nth_by_key(95, key(table), Order::Ascending)?.get()?]),
            vec![7],
        ),
        (
            "top_k_by_key",
            &|table| {
                let mut top = device.zeros(2)?;
                items.iter().top_k_by_key_into(key(table), Order::Descending, &mut top)?;
                top.to_vec()
            },
            vec![7, 7],
        ),
        (
            "merge",
            &|table| sorted.slice(90..).merge(sorted.slice(..90), less(table))?.to_vec(),
            ordered.clone(),
        ),
        ("union", &|table| sorted.iter().union(&sorted, less(table)).collect()?.to_vec(), ordered.clone()),
        (
            "lower_bound",
            &|table| sorted.iter().lower_bound(sorted.slice(95..), less(table)).cast().to_vec(),
            vec![84],
        ),
        (
            "scatter_reduce",
            &|table| {
                let mut output = device.zeros(VALUES as usize)?;
                items.iter().scatter_reduce_into(&items, max(table), &mut output)?;
                output.to_vec()
            },
            distinct.clone(),
        ),
        (
            "combine",
            &|table| {
                let mut map = HashMap::<u32, u32>::new(device)?;
                map.insert_or_combine(items.iter().zip(&items), max(table))?;
                map.find(items.slice(3..4)).map(op!(|(value, _): (u32, bool)| value)).to_vec()
            },
            vec![7],
        ),
        (
            "hasher",
            &|table| {
                let mut set = HashSet::with_capacity_and_hasher(device, 16, key(table))?;
                Ok(vec![set.insert(&items)? as u32])
            },
            vec![VALUES],
        ),
    ];
    let (whole, short) = (device.upload(&distinct).unwrap(), device.upload(&distinct[..7]).unwrap());
    let foreign = Device::virtual_gpu().unwrap().upload(&distinct).unwrap();
    for (name, run, expected) in cases {
        println!("{name}");
        assert_eq!(run(&whole).unwrap(), expected);
        assert_bad_read(run(&short), 7);
        assert!(matches!(run(&foreign), Err(Error::WrongDevice { .. })));
    }
}

fn key(table: &Slice<u32>) -> impl Op<(u32,), Output = u32> {
    op!(|item: u32| table[item as usize])
}

fn is_last(table: &Slice<u32>) -> impl Op<(u32,), Output = bool> {
    op!(|item: u32| table[item as usize] == VALUES - 1)
}

fn max(table: &Slice<u32>) -> impl Op<(u32, u32), Output = u32> {
    op!(|a: u32, b: u32| table[a as usize].max(table[b as usize]))
}

fn less(table: &Slice<u32>) -> impl Op<(u32, u32), Output = bool> {
    op!(|a: u32, b: u32| table[a as usize] < table[b as usize])
}
