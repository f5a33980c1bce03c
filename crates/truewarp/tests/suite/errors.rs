//! Bad input gives an error that names the cause, and leaves the device usable.

use truewarp::ops::Add;
use truewarp::{Device, DeviceKind, Error, Fault, Integer, Order, Result, op};

use crate::support::properties::assert_usable;
use crate::support::{many_tiles, virtual_gpu};

on_every_device!(
    missing_gpu,
    out_of_memory,
    mismatched_lengths,
    buffer_from_another_device,
    bad_ranges,
    bad_gather_indices,
    bad_gather_indices_in_every_algorithm,
    bad_raw_addresses,
);
on_virtual!(full_device, two_virtual_gpus_share_nothing);

fn missing_gpu(device: &Device) -> Result<()> {
    let error = Device::cuda(9999).expect_err("no machine has that many");
    assert!(matches!(error, Error::NoDriver(_) | Error::NoDevice(_)), "{error:?}");
    assert!(error.to_string().starts_with("no usable"), "{error}");
    assert_usable(device)
}

fn out_of_memory(device: &Device) -> Result<()> {
    let error = device.zeros::<u64>(1 << 57).expect_err("no device holds an exbibyte");
    assert_eq!(error.to_string(), "out of memory: could not allocate 1152921504606846976 bytes");
    assert_fails!(device.zeros::<u64>(usize::MAX), Error::OutOfMemory { bytes: u64::MAX });
    assert_fails!(device.zeros::<u8>(isize::MAX as usize), Error::OutOfMemory { .. });
    assert_fails!(device.pinned::<u64>(usize::MAX), Error::OutOfMemory { .. });
    let endless = device.range(0..1 << 57);
    assert_fails!(endless.inclusive_sum(), Error::OutOfMemory { .. });
    assert_fails!(endless.sorted(Order::Ascending), Error::OutOfMemory { .. });
    assert_fails!(endless.unique().collect(), Error::OutOfMemory { .. });
    assert_usable(device)
}

#[test]
fn the_per_thread_stream_is_refused() {
    // SAFETY: the handle is valid in every context.
    let refused = unsafe { Device::from_raw_stream(0, std::ptr::without_provenance_mut(2)) };
    assert!(matches!(refused, Err(Error::Unsupported(why)) if why.contains("each thread")));
}

fn full_device(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| config.memory_bytes = 1 << 20);
    let keys: Vec<_> = (0..150_000u32).rev().collect();
    let mut buffer = device.upload(&keys)?;
    assert_fails!(buffer.sort(), Error::OutOfMemory { .. });
    assert!(buffer.to_vec()? == keys, "a sort that failed changed its keys");
    // This fits only if the pool gives back the idle block, which is of the wrong size to reuse.
    drop(buffer);
    assert_eq!(device.zeros::<u32>(230_000)?.len(), 230_000);
    assert_usable(&device)
}

fn mismatched_lengths(device: &Device) -> Result<()> {
    let (mut three, mut two) = (device.upload(&[3u32, 1, 2])?, device.upload(&[5u32, 4])?);
    let (mut other_three, two_flags) = (device.zeros::<u32>(3)?, device.zeros::<bool>(2)?);
    let results = [
        three.iter().zip(&two).rev().collect().map(drop),
        three.iter().write_into(&mut two),
        three.iter().inclusive_scan_into(Add, &mut two),
        three.iter().exclusive_scan_into(0, Add, &mut two),
        three.iter().equal(&two).map(drop),
        three.iter().mismatch(&two).map(drop),
        three.iter().select(&two_flags).collect().map(drop),
        three.iter().select(&two_flags).count().map(drop),
        three.iter().sort_into(Order::Ascending, &mut two),
        three.iter().sort_pairs_into(&three, Order::Ascending, &mut other_three, &mut two),
        three.iter().argsort_into(Order::Ascending, &mut two),
        three.sort_pairs(&mut two, Order::Ascending),
        three.copy_from_host(&[0; 2]),
        three.copy_to_host(&mut [0; 2]),
        three.copy_from_pinned(&mut device.pinned(2)?),
        three.copy_to_pinned(&mut device.pinned(2)?),
    ];
    for (index, result) in results.into_iter().enumerate() {
        let message = result.err().map(|error| error.to_string());
        assert_eq!(message.as_deref(), Some("lengths differ: expected 3 items, found 2"), "call {index}");
    }
    assert_eq!((three.to_vec()?, two.to_vec()?), (vec![3, 1, 2], vec![5, 4]));
    assert_usable(device)
}

fn assert_refuses_foreign_arguments(device: &Device, other: &Device) -> Result<()> {
    let (mut own, mut foreign) = (device.upload(&[1u32, 0])?, other.upload(&[1u32, 0])?);
    let results = [
        own.iter().zip(&foreign).collect().map(drop),
        own.iter().gather(&foreign).sum().map(drop),
        own.iter().equal(&foreign).map(drop),
        own.iter().write_into(&mut foreign),
        own.iter().inclusive_scan_into(Add, &mut foreign),
        own.iter().unique().write_into(&mut foreign).map(drop),
        own.iter().sort_into(Order::Ascending, &mut foreign),
        own.sort_pairs(&mut foreign, Order::Ascending),
        own.copy_to_pinned(&mut other.pinned(2)?),
        foreign.iter().on(device).sum().map(drop),
        foreign.on(device).map(drop),
        device.wait_for(other),
    ];
    for (index, result) in results.into_iter().enumerate() {
        let Err(Error::WrongDevice { expected, found }) = result else { panic!("call {index}: {result:?}") };
        assert_eq!((expected, found), (device.to_string(), other.to_string()), "call {index}");
    }
    assert_usable(device).and_then(|()| assert_usable(other))
}

fn buffer_from_another_device(device: &Device) -> Result<()> {
    let other = if device.kind() == DeviceKind::Cpu { virtual_gpu(|_| {}) } else { Device::cpu() };
    assert_refuses_foreign_arguments(device, &other)
}

fn two_virtual_gpus_share_nothing(device: &Device) -> Result<()> {
    assert_refuses_foreign_arguments(device, &virtual_gpu(|_| {}))
}

fn bad_ranges(device: &Device) -> Result<()> {
    let (mut items, backwards) = (device.zeros::<u32>(4)?, std::ops::Range { start: 3, end: 2 });
    assert_fails!(items.slice(2..5).sum(), Error::OutOfRange { start: 2, end: 5, len: 4 });
    assert_fails!(items.slice(5..).rev().to_vec(), Error::OutOfRange { start: 5, end: 4, len: 4 });
    assert_fails!(items.slice(backwards.clone()).unique().count(), Error::OutOfRange { .. });
    assert_fails!(items.iter().zip(items.slice(1..5)).collect(), Error::OutOfRange { .. });
    assert_fails!(items.iter().gather(items.slice(..=usize::MAX)).collect(), Error::OutOfRange { .. });
    assert_fails!(items.slice_mut(..=4), Error::OutOfRange { start: 0, end: 5, len: 4 });
    assert_fails!(items.slice_mut(backwards), Error::OutOfRange { .. });
    assert_usable(device)
}

fn bad_gather_indices(device: &Device) -> Result<()> {
    fn check<I: Integer>(device: &Device, values: usize, bad: I) -> Result<()> {
        let (values, indices) = (device.zeros::<u32>(values)?, device.upload(&[I::zeroed(), bad])?);
        let gathered = values.iter().gather(&indices).to_vec();
        assert_fails!(gathered, Error::Fault(Fault::IndexOutOfRange { position: 1 }));
        Ok(())
    }
    check(device, 300, 300u32)?;
    check(device, 300, -1i8)?;
    check(device, 300, i32::MIN)?;
    check(device, 300, 1u64 << 32)?;
    check(device, 300, 1u128 << 64)?;
    let from_nothing = device.zeros::<u32>(0)?.iter().gather(device.range(0..1)).to_vec();
    assert_fails!(from_nothing, Error::Fault(Fault::IndexOutOfRange { position: 0 }));
    assert_usable(device)
}

fn bad_gather_indices_in_every_algorithm(device: &Device) -> Result<()> {
    let len = many_tiles(device);
    let (values, last) = (device.zeros::<u8>(len)?, len as u64 - 1);
    let past_the_end = values.iter().gather(device.range(1..len as u64 + 1));
    let results = [
        past_the_end.sum().and_then(|sum| sum.get()).map(drop),
        past_the_end.inclusive_sum().and_then(|_| device.synchronize()),
        past_the_end.any(op!(|item: u8| item > 0)).and_then(|any| any.get()).map(drop),
        past_the_end.sorted(Order::Ascending).and_then(|_| device.synchronize()),
        past_the_end.unique().to_vec().map(drop),
    ];
    for (index, result) in results.into_iter().enumerate() {
        let Err(Error::Fault(fault)) = result else { panic!("call {index}: {result:?}") };
        assert_eq!(fault, Fault::IndexOutOfRange { position: last }, "call {index}");
    }
    assert_usable(device)
}

fn bad_raw_addresses(device: &Device) -> Result<()> {
    let items = device.zeros::<u32>(4)?;
    for address in [0, items.as_device_ptr().address() + 2] {
        // SAFETY: both addresses are refused, so nothing is ever read.
        assert_fails!(unsafe { device.borrow_raw::<u32>(address, 1) }, Error::Unsupported(_));
    }
    assert_usable(device)
}
