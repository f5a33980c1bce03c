//! A fault belongs to the results made from the bad data, each time they are read, and to nothing else.

use truewarp::kernel::{DevicePtr, Ptr, thread};
use truewarp::ops::Add;
use truewarp::{
    Bins, Buffer, Device, Element, Error, Fault, FaultKind, HashMap, HashMultiMap, HashSet, HyperLogLog,
    Order, Pending, Result, Segments, Slice, device, op,
};

alone_on_gpus!(
    other_work_is_untouched,
    faults_pass_to_later_results_on_any_stream,
    overwriting_ends_a_fault,
    every_result_has_the_faults_of_its_inputs,
    containers_keep_a_fault_until_cleared,
    too_little_room_belongs_to_the_count,
    pinned_copies_carry_faults,
    a_launcher_gives_faults_to_its_results,
    a_long_loop_with_no_wait_keeps_its_fault,
    threads_get_their_own_faults,
);

const BAD: Fault = Fault::IndexOutOfRange { position: 1 };

/// Three items below 100, whose gather met a bad index.
fn spoiled(device: &Device) -> Result<Buffer<u32>> {
    device.upload(&[1u32, 2, 3])?.iter().gather(&device.upload(&[0i32, 9, 2])?).collect()
}

#[track_caller]
fn assert_spoiled<T: Element>(items: &Slice<T>) {
    for _ in 0..2 {
        assert_fails!(items.to_vec().map(drop), Error::Fault(BAD));
    }
}

fn other_work_is_untouched(device: &Device) -> Result<()> {
    let (bad, good) = (spoiled(device)?, device.upload(&[4u32, 5])?);
    let (bad_sum, good_sum) = (bad.iter().sum()?, good.iter().sum()?);
    std::thread::scope(|scope| {
        scope.spawn(|| device.upload(&[1u8]).and(device.synchronize())).join().unwrap()
    })?;
    assert_eq!((good_sum.get()?, good.to_vec()?), (9, vec![4, 5]));
    // The thread that caused it hears of it once, and the result fails every time.
    assert_fails!(device.synchronize(), Error::Fault(BAD));
    device.synchronize()?;
    for _ in 0..2 {
        assert_fails!(bad_sum.get(), Error::Fault(BAD));
    }
    Ok(())
}

fn faults_pass_to_later_results_on_any_stream(device: &Device) -> Result<()> {
    let (bad, side) = (spoiled(device)?, device.new_stream()?);
    let (early, good) = (bad.iter().on(&side).inclusive_sum()?, device.zeros::<u32>(3)?);
    assert_spoiled(&good.iter().zip(&early).collect()?);
    assert_spoiled(&bad.iter().max()?.into_buffer());
    good.to_vec().map(drop)
}

fn overwriting_ends_a_fault(device: &Device) -> Result<()> {
    let mut items = device.zeros::<u32>(6)?;
    spoiled(device)?.iter().write_into(&mut *items.slice_mut(2..5)?)?;
    assert_eq!((items.slice(..2).to_vec()?, items.slice(5..).to_vec()?), (vec![0, 0], vec![0]));
    assert_spoiled(&items);
    items.slice_mut(..4)?.fill(7)?;
    assert_eq!(items.slice(..4).sum()?.get()?, 28);
    items.transform(op!(|item: u32| item + 1))?;
    device.repeat(1u32, 1).scatter_into(device.range(0..1), &mut items)?;
    assert_spoiled(&items);
    items.copy_from_host(&[1; 6])?;
    assert_eq!(items.to_vec()?, [1; 6]);
    Ok(())
}

fn every_result_has_the_faults_of_its_inputs(device: &Device) -> Result<()> {
    let (bad, good) = (spoiled(device)?, device.upload(&[0u32, 1, 1])?);
    let into = |write: &dyn Fn(&mut Slice<u32>) -> Result<()>| -> Result<Buffer<u32>> {
        let mut output = device.zeros(3)?;
        write(&mut output).map(|()| output)
    };
    let zeros = bad.iter().map(op!(|_: u32| 0u32)).collect()?;
    let offsets = Segments::from_offsets(&zeros);
    let results = [
        bad.iter().inclusive_sum()?,
        bad.iter().sorted(Order::Ascending)?,
        bad.iter().top_k(2, Order::Ascending)?,
        bad.iter().along(&[1, 3], 0).sum()?,
        bad.iter().along(&[3, 1], 0).inclusive_sum()?,
        bad.iter().along(&[1, 3], 1).sorted(Order::Ascending)?,
        bad.iter().along(&[1, 3], 1).top_k(2, Order::Ascending)?.0,
        bad.iter().nth(1, Order::Ascending)?.into_buffer(),
        bad.iter().inclusive_scan_by_key(&good, Add)?,
        good.iter().segmented_sum(&offsets)?,
        good.iter().segmented_inclusive_scan(&offsets, Add)?,
        into(&|output| output.segmented_sort(&offsets, Order::Ascending))?,
        into(&|output| bad.iter().unique().write_into(output).map(drop))?,
        into(&|output| good.iter().scatter_into(&zeros, output))?,
        into(&|output| good.iter().run_length_decode_into(&zeros, output).map(drop))?,
        into(&|output| good.iter().copy_ranges_into(&zeros, &good, &good, output))?,
    ];
    for (index, result) in results.iter().enumerate() {
        assert!(matches!(result.to_vec(), Err(Error::Fault(BAD))), "result {index}");
    }
    assert_spoiled(&bad.iter().along(&[1, 3], 1).top_k(2, Order::Ascending)?.1);
    assert_spoiled(&bad.iter().histogram(&Bins::<f64>::even(device, 2, 0.0..=4.0)?)?);
    assert_spoiled(bad.iter().unique().write_into(&mut device.zeros(3)?)?.as_slice());
    assert_fails!(bad.iter().equal(&good)?.get(), Error::Fault(BAD));
    assert_fails!(bad.iter().cast::<f32>().reproducible_sum()?.get(), Error::Fault(BAD));
    Ok(())
}

fn containers_keep_a_fault_until_cleared(device: &Device) -> Result<()> {
    let (bad, good) = (spoiled(device)?, device.upload(&[1u32, 5, 6])?);
    let mut set = HashSet::with_capacity(device, 16)?;
    // A call that waits finds the fault before it changes anything.
    assert_fails!(set.insert(&bad).map(drop), Error::Fault(BAD));
    assert_eq!(set.len()?, 0);
    assert_fails!(set.insert_within_capacity(&bad)?.get(), Error::Fault(BAD));
    assert_fails!(set.len(), Error::Fault(BAD));
    assert_spoiled(&set.contains(&good).collect()?);
    set.clear()?;
    assert_eq!((set.insert(&good)?, set.len()?), (3, 3));
    assert_spoiled(&set.contains(&bad).collect()?);
    assert_eq!(set.len()?, 3);
    assert_fails!(set.erase(&bad)?.get(), Error::Fault(BAD));
    assert_spoiled(&set.contains(&good).collect()?);

    let mut map = HashMap::<u32, u32>::with_capacity(device, 16)?;
    drop(map.insert_within_capacity(good.iter().zip(&bad))?);
    assert_spoiled(&map.find(&good).collect()?);
    let pairs = HashMultiMap::<u32, u32>::build(good.iter().zip(&good))?;
    assert_fails!(pairs.join(&bad).to_vec(), Error::Fault(BAD));

    let mut sketch = HyperLogLog::new(device, 8)?;
    sketch.add(&bad)?;
    sketch.add(&good)?;
    assert_fails!(sketch.estimate()?.get(), Error::Fault(BAD));
    Ok(())
}

fn too_little_room_belongs_to_the_count(device: &Device) -> Result<()> {
    let (items, mut two) = (device.upload(&[4u32, 5, 6])?, device.zeros::<u32>(2)?);
    let count = items.iter().unique().write_into(&mut two)?;
    assert_fails!(two.to_vec(), Error::Fault(Fault::OutputTooShort { needed: 3 }));
    assert_eq!(two.to_vec()?, [4, 5]);
    assert_fails!(count.get(), Error::Fault(Fault::OutputTooShort { needed: 3 }));
    assert_fails!(count.as_slice().iter().sum()?.get(), Error::Fault(Fault::OutputTooShort { needed: 3 }));

    // Bad data in the same call is not hidden.
    drop(items.iter().gather(&device.upload(&[1i32, 9, 2, 1])?).unique().write_into(&mut two)?);
    assert_spoiled(&two);
    assert_fails!(device.synchronize(), Error::Fault(Fault::OutputTooShort { needed: 4 }));
    Ok(())
}

fn pinned_copies_carry_faults(device: &Device) -> Result<()> {
    let (mut pinned, mut back) = (device.pinned::<u32>(3)?, device.zeros::<u32>(3)?);
    spoiled(device)?.copy_to_pinned(&mut pinned)?;
    for _ in 0..2 {
        assert_fails!(pinned.wait(), Error::Fault(BAD));
    }
    back.copy_from_pinned(&mut pinned)?;
    assert_spoiled(&back);
    device.zeros::<u32>(3)?.copy_to_pinned(&mut pinned)?;
    assert_eq!(pinned.wait()?, [0; 3]);
    Ok(())
}

fn a_launcher_gives_faults_to_its_results(device: &Device) -> Result<()> {
    #[device]
    fn copy_first((from, to, faults): (Ptr<u32>, Ptr<u32>, Ptr<u64>)) {
        if thread::index() == 0 {
            to.store(from.load());
            if from.load() == 13 {
                FaultKind::Custom.raise(faults, 7u64);
            }
        }
    }
    let first_of = |items: &Slice<u32>| -> Result<Pending<u32>> {
        let launcher = device.launcher()?;
        type Arguments = (DevicePtr<u32>, DevicePtr<u32>, DevicePtr<u64>);
        let kernel =
            launcher.kernel::<Arguments, _>("copy_first", 32, 0, |_, arguments| copy_first(arguments))?;
        // SAFETY: one thread reads an item that exists, and writes the result.
        unsafe {
            let result = device.unwritten(1)?;
            kernel
                .launch(1, (launcher.reads(&items.iter())?, result.as_device_ptr(), launcher.fault_word()))?;
            Pending::from_buffer(result)
        }
    };
    let (unlucky, lucky) = (first_of(&device.upload(&[13])?)?, first_of(&device.upload(&[8])?)?);
    for _ in 0..2 {
        assert_eq!(lucky.get()?, 8);
        assert_fails!(unlucky.get(), Error::Fault(Fault::Custom { number: 7 }));
    }
    assert_spoiled(first_of(&spoiled(device)?)?.as_slice());
    Ok(())
}

fn a_long_loop_with_no_wait_keeps_its_fault(device: &Device) -> Result<()> {
    let (mut bad, mut good) = (spoiled(device)?, device.zeros::<u32>(3)?);
    let waits = device.statistics().map(|counters| counters.waits);
    for _ in 0..600 {
        bad.inclusive_scan_in_place(Add)?;
        good.inclusive_scan_in_place(Add)?;
    }
    assert_eq!(device.statistics().map(|counters| counters.waits), waits);
    assert_eq!(good.to_vec()?, [0; 3]);
    assert_spoiled(&bad);
    Ok(())
}

fn threads_get_their_own_faults(device: &Device) -> Result<()> {
    let items = device.upload(&[100u32, 20, 3])?;
    let sums_with = |middle: i32| -> Result<()> {
        for _ in 0..50 {
            match items.iter().gather(&device.upload(&[0, middle, 2])?).sum()?.get() {
                outcome if middle == 1 => assert_eq!(outcome?, 123),
                outcome => assert_fails!(outcome, Error::Fault(BAD)),
            }
            device.synchronize()?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [1, 9, 1].map(|middle| scope.spawn(move || sums_with(middle)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
