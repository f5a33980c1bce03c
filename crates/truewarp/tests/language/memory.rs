//! Layouts, packs, arguments and shared memory.

#![forbid(unsafe_code)]

use std::fmt::Debug;

use truewarp::kernel::{Dev, Kernel, Val, block, shared, thread};
use truewarp::{Device, Element, Error, device, f16};

use crate::harness::{launch, per_thread};
use crate::operands::random_words;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Padded {
    flag: bool,
    wide: i64,
    short: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(align(32))]
struct OverAligned(i8, f32);

/// Moves packs from global to shared memory and back, reversing each, and adds an argument at the end.
#[track_caller]
fn assert_packs_move<T: Element + PartialEq + Debug>(device: &Device, make: fn(u32) -> T) {
    for width in [1, 2, 3, 4, 16] {
        let items: Vec<T> = random_words(32 * width as usize).into_iter().map(make).collect();
        let (from, to) = (device.upload(&items).unwrap(), device.zeros::<T>(items.len() + 32).unwrap());
        let extra = make(0x8765_4321);
        launch(device, 1, 32, (from.as_device_ptr(), extra, to.as_device_ptr()), |(from, extra, to)| {
            let own = thread::index() * width;
            let staged = shared::<T>(32 * width).at(own);
            staged.store_pack(&from.at(own).load_pack(width));
            let reversed: Vec<_> = (0..width).rev().map(|item| staged.at(item).load()).collect();
            to.at(own).store_pack(&reversed);
            to.at(thread::index() + 32 * width).store(extra);
        });
        let reversed = items.chunks(width as usize).flat_map(|pack| pack.iter().rev().copied());
        assert_eq!(to.to_vec().unwrap(), reversed.chain([extra; 32]).collect::<Vec<_>>(), "width {width}");
    }
}

fn packs_of_every_layout(device: &Device) {
    assert_packs_move(device, |x| x as i8);
    assert_packs_move(device, |x| x & 1 == 1);
    assert_packs_move(device, |x| [x as u8, (x >> 8) as u8, (x >> 16) as u8]);
    assert_packs_move(device, |x| (x as i8, f16::from_f32((x % 999) as f32)));
    assert_packs_move(device, |x| -i128::from(x) << 50);
    assert_packs_move(device, |x| Padded { flag: x & 1 == 1, wide: -i64::from(x) << 9, short: x as i16 });
    assert_packs_move(device, |x| OverAligned(x as i8, x as f32));
}

/// Fills arrays of these lengths, and has each thread sum what another wrote in all of them.
#[track_caller]
fn assert_shared_arrays_are_apart(device: &Device, lengths: &[u32]) {
    const THREADS: u32 = 128;
    #[device]
    fn body(seed: Val<u32>, lengths: &[u32]) -> Val<u32> {
        let arrays: Vec<_> = lengths.iter().map(|&len| (shared::<u32>(len), len)).collect();
        for (number, &(array, len)) in (1u32..).zip(&arrays) {
            let mut index = thread::index();
            while index < len {
                array.at(index).store((seed + index) * number);
                index += THREADS;
            }
        }
        block::barrier();
        let mut sum = 0u32;
        for &(array, len) in &arrays {
            let mut index = THREADS - 1 - thread::index();
            while index < len {
                sum += array.at(index).load();
                index += THREADS;
            }
        }
        sum
    }
    let found: Vec<u32> = per_thread(device, THREADS, &[5u32; THREADS as usize], |seed| body(seed, lengths));
    let expected = |first: u32| {
        let sum =
            |(number, &len)| (first..len).step_by(THREADS as usize).map(|i| (5 + i) * number).sum::<u32>();
        (1u32..).zip(lengths).map(sum).sum::<u32>()
    };
    assert_eq!(found, (0..THREADS).rev().map(expected).collect::<Vec<_>>());
}

/// Every supported card gives a block 64 KiB.
fn shared_memory_over_48_kib(device: &Device) {
    assert_shared_arrays_are_apart(device, &[12 << 10]);
    assert_shared_arrays_are_apart(device, &[15 << 10]);
    assert_shared_arrays_are_apart(device, &[7 << 10, 3, 8 << 10]);
    assert_shared_arrays_are_apart(device, &[5001, 4001, 5003, 1]);
}

fn two_arrays_that_are_both_dynamic(device: &Device) {
    let lengths = [(12 << 10) + 1, 77, 13 << 10];
    let probe = Kernel::<()>::trace("probe", 32, |()| lengths.iter().for_each(|&len| _ = shared::<u32>(len)))
        .unwrap();
    assert_eq!(probe.dynamic_shared_bytes(), (100 << 10) + 16);
    match device.compile(&probe) {
        Ok(_) => assert_shared_arrays_are_apart(device, &lengths),
        Err(error) => assert!(error.to_string().contains("bytes of shared memory"), "{error}"),
    }
}

fn too_much_shared_memory_is_refused(device: &Device) {
    let kernel = Kernel::<()>::trace("greedy", 32, |()| shared::<u8>(1 << 20).store(1)).unwrap();
    let error = device.compile(&kernel).unwrap_err();
    assert!(matches!(&error, Error::Unsupported(text) if text.contains("1048576 bytes")), "{error}");
}

fn threads_know_their_place(device: &Device) {
    let place = |_: Dev<u8>| ([thread::index(), block::index(), block::count()], thread::global_index());
    let found: Vec<([u32; 3], u64)> = per_thread(device, 96, &[0u8; 288], place);
    assert_eq!(found, (0..288).map(|i| ([i % 96, i / 96, 3], i.into())).collect::<Vec<_>>());
}

on_gpus! {
    packs_of_every_layout,
    shared_memory_over_48_kib,
    two_arrays_that_are_both_dynamic,
    too_much_shared_memory_is_refused,
    threads_know_their_place,
}
