//! What calls allocate and compile.

use truewarp::ops::Subtract;
use truewarp::{Buffer, Device, DeviceKind, Order, Result, Statistics, op};

use crate::support::many_tiles;

alone_on_gpus!(
    steady_loop_allocates_and_compiles_nothing,
    trim_gives_idle_memory_back,
    sort_scratch_is_small
);

fn statistics(device: &Device) -> Statistics {
    device.statistics().expect("a GPU keeps statistics")
}

fn steady_loop_allocates_and_compiles_nothing(device: &Device) -> Result<()> {
    let len = many_tiles(device) as u64;
    // Each round captures a new value.
    let round = |offset: u64| -> Result<()> {
        let mut items =
            device.range(0..len).rev().map(op!(|index: u64| (index + offset) as u16)).collect()?;
        items.sort()?;
        let mut sums = items.iter().inclusive_sum()?;
        sums.adjacent_difference_in_place(Subtract)?;
        assert!(sums.iter().equal(&items)?.get()?);
        let kept = device.range(0..len).filter(op!(|index: u64| index >= offset)).collect()?;
        assert_eq!(kept.iter().min()?.get()?, offset);
        Ok(())
    };
    (0..2).try_for_each(round)?;
    let warm = statistics(device);
    assert!(warm.allocations > 0 && warm.kernels > 0);
    (2..6).try_for_each(round)?;
    let later = statistics(device);
    assert_eq!(
        [later.allocations, later.kernels, later.reserved_bytes, later.idle_bytes],
        [warm.allocations, warm.kernels, warm.reserved_bytes, warm.idle_bytes]
    );
    Ok(())
}

fn trim_gives_idle_memory_back(device: &Device) -> Result<()> {
    device.trim()?;
    let before = statistics(device).reserved_bytes;
    drop(device.zeros::<u8>(1 << 16)?);
    assert_eq!(statistics(device).idle_bytes, 1 << 16);
    device.trim()?;
    assert_eq!((statistics(device).reserved_bytes, statistics(device).idle_bytes), (before, 0));
    Ok(())
}

/// Asserts that `sort`, whose data is already there, takes at most `bytes` plus 5%.
fn assert_scratch(device: &Device, bytes: usize, sort: impl FnOnce() -> Result<()>) -> Result<()> {
    device.trim()?;
    let before = statistics(device).reserved_bytes;
    sort()?;
    let taken = (statistics(device).reserved_bytes - before) as usize;
    assert!(taken > 0 && taken <= bytes + bytes / 20, "sorting {bytes} bytes took {taken}");
    Ok(())
}

fn sort_scratch_is_small(device: &Device) -> Result<()> {
    let bytes = 4 << 20;
    let numbers = |item_bytes: usize| device.range(0..(bytes / item_bytes) as u64);
    let (mut keys, mut values) = (numbers(16).cast::<u8>().collect()?, device.zeros::<[u8; 15]>(bytes / 16)?);
    assert_scratch(device, bytes, || keys.sort_pairs(&mut values, Order::Ascending))?;
    let mut words: Buffer<u32> = numbers(4).cast().collect()?;
    assert_scratch(device, bytes, || words.sort_by_key(op!(|word: u32| word as u8), Order::Ascending))?;
    // The virtual device would take too long over the rest.
    if device.kind() == DeviceKind::Cuda {
        let (mut narrow, mut wide) = (numbers(1).cast::<u8>().collect()?, numbers(8).collect()?);
        assert_scratch(device, bytes, || narrow.sort())?;
        assert_scratch(device, bytes, || words.sort())?;
        assert_scratch(device, bytes, || wide.sort())?;
    }
    Ok(())
}
