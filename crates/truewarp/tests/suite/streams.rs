//! Calls on different streams and threads are ordered with no help from the caller.

use truewarp::ops::Add;
use truewarp::{Device, Result, op};

use crate::support::properties::{self, running};
use crate::support::{assert_same, many_tiles, random};

on_every_device!(
    reads_and_writes_take_turns,
    memory_is_reused_only_after_other_streams,
    buffer_outlives_the_streams_that_used_it,
    wait_for_orders_borrowed_memory,
    borrowed_memory_goes_back_to_its_stream,
    waiting_for_all_covers_other_streams,
    threads_share_one_stream,
    threads_share_one_buffer,
);

fn reads_and_writes_take_turns(device: &Device) -> Result<()> {
    let streams = [device.clone(), device.new_stream()?, device.new_stream()?];
    let mut expected = random::<u32>(many_tiles(device));
    let (mut items, mut sums) = (device.upload(&expected)?, Vec::new());
    // Nothing waits until the end, so only the library's own ordering keeps these apart.
    for _ in 0..16 {
        let stream = &streams[fastrand::usize(..streams.len())];
        if fastrand::bool() {
            items.on(stream)?.inclusive_scan_in_place(Add)?;
            expected = running(&expected, u32::wrapping_add);
        } else {
            sums.push((items.iter().on(stream).sum()?, expected.iter().copied().fold(0, u32::wrapping_add)));
        }
    }
    assert_same(&items.to_vec()?, &expected);
    for (sum, expected) in sums {
        assert_eq!(sum.get()?, expected);
    }
    streams.iter().try_for_each(Device::synchronize)
}

fn memory_is_reused_only_after_other_streams(device: &Device) -> Result<()> {
    let (reader, len) = (device.new_stream()?, many_tiles(device));
    let sum_of = |value: u64| device.repeat(value, len).collect()?.iter().on(&reader).sum();
    for (value, sum) in (0..).zip((0..6).map(sum_of).collect::<Result<Vec<_>>>()?) {
        assert_eq!(sum.get()?, value * len as u64);
    }
    Ok(())
}

fn buffer_outlives_the_streams_that_used_it(device: &Device) -> Result<()> {
    let mut items = device.new_stream()?.upload(&[3u32, 1, 2])?;
    items.on(&device.new_stream()?)?.transform(op!(|item: u32| item * 2))?;
    assert_eq!(items.iter().on(device).to_vec()?, [6, 2, 4]);
    Ok(())
}

fn wait_for_orders_borrowed_memory(device: &Device) -> Result<()> {
    let (reader, len) = (device.new_stream()?, many_tiles(device));
    let ones = device.repeat(1u64, len).collect()?;
    reader.wait_for(device)?;
    // SAFETY: the buffer outlives the wait below, and its one write was just ordered first.
    let borrowed = unsafe { reader.borrow_raw::<u64>(ones.as_device_ptr().address(), len)? };
    assert_eq!(borrowed.iter().sum()?.get()?, len as u64);
    Ok(())
}

fn borrowed_memory_goes_back_to_its_stream(device: &Device) -> Result<()> {
    let (other, len) = (device.new_stream()?, many_tiles(device));
    let ones = device.repeat(1u64, len).collect()?;
    // SAFETY: the buffer outlives the wait below, and is used only on its own stream.
    unsafe { device.borrow_raw::<u64>(ones.as_device_ptr().address(), len)? }.on(&other)?.fill(2)?;
    assert_eq!(ones.iter().sum()?.get()?, 2 * len as u64);
    other.synchronize()
}

fn waiting_for_all_covers_other_streams(device: &Device) -> Result<()> {
    let (writer, len) = (device.new_stream()?, many_tiles(device));
    let ones = writer.repeat(1u64, len).collect()?;
    device.synchronize_all()?;
    // SAFETY: the buffer outlives the wait below, and its one write has run.
    let borrowed = unsafe { device.borrow_raw::<u64>(ones.as_device_ptr().address(), len)? };
    assert_eq!(borrowed.iter().sum()?.get()?, len as u64);
    Ok(())
}

fn on_four_threads(work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = [(); 4].map(|()| fastrand::u64(..)).map(|seed| {
            scope.spawn(move || {
                fastrand::seed(seed);
                work()
            })
        });
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}

fn threads_share_one_stream(device: &Device) -> Result<()> {
    on_four_threads(|| {
        let mut checks = [properties::ALL; 2].concat();
        fastrand::shuffle(&mut checks);
        checks.into_iter().try_for_each(|check| check(device, fastrand::usize(1..6000)))
    })
}

fn threads_share_one_buffer(device: &Device) -> Result<()> {
    let len = many_tiles(device) as u64;
    let numbers = device.range(0..len).collect()?;
    on_four_threads(|| {
        assert_eq!(numbers.iter().on(&device.new_stream()?).sum()?.get()?, len * (len - 1) / 2);
        Ok(())
    })
}
