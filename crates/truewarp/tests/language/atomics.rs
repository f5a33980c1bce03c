//! Atomic operations and fences.

#![forbid(unsafe_code)]

use truewarp::kernel::Ordering::{AcqRel, Acquire, Relaxed, Release};
use truewarp::kernel::{Ptr, Scope, Space, Val, block, fence, shared, thread};
use truewarp::{Device, device};

use crate::harness::launch;
use crate::operands::random_words;

macro_rules! integers {
    ($($name:ident: $T:ty),*) => {$(
        fn $name(device: &Device) {
            fn update<S: Space>(cells: Ptr<$T, S>, x: Val<$T>, scope: Scope) {
                cells.fetch_add(x, Relaxed, scope);
                cells.at(1).add_atomic(x, scope);
                cells.at(2).fetch_min(x, Acquire, scope);
                cells.at(3).fetch_max(x, Release, scope);
                cells.at(4).fetch_and(x | 0x55, AcqRel, scope);
                cells.at(5).fetch_or(x & 0x33, Relaxed, scope);
                cells.at(6).fetch_xor(x, Relaxed, scope);
            }

            #[device]
            fn body((items, cells): (Ptr<$T>, Ptr<$T>)) {
                let (own, x, staged) = (thread::index(), items.at(thread::index()).load(), shared::<$T>(7));
                if own < 7 {
                    staged.at(own).store(START);
                }
                block::barrier();
                update(cells, x, Scope::Device);
                update(cells.at(7), x, Scope::System);
                update(staged, x, Scope::Block);
                block::barrier();
                if own < 7 {
                    cells.at(own + 14).store(staged.at(own).load_atomic(Relaxed, Scope::Block));
                }
            }

            const START: $T = 0x7fff_000f;
            let items: Vec<$T> = random_words(96).iter().map(|&x| (x as $T).wrapping_mul(x as $T | 1)).collect();
            let (from, cells) = (device.upload(&items).unwrap(), device.upload(&[START; 21]).unwrap());
            launch(device, 1, 96, (from.as_device_ptr(), cells.as_device_ptr()), body);
            let operations: [fn($T, $T) -> $T; 7] = [
                <$T>::wrapping_add, <$T>::wrapping_add, <$T>::min, <$T>::max,
                |a, x| a & (x | 0x55), |a, x| a | (x & 0x33), |a, x| a ^ x,
            ];
            assert_eq!(cells.to_vec().unwrap(), operations.map(|op| items.iter().copied().fold(START, op)).repeat(3));
        }

        on_gpus!($name);
    )*};
}

integers!(of_u32: u32, of_i32: i32, of_u64: u64, of_i64: i64);

macro_rules! floats {
    ($($name:ident: $T:ty),*) => {$(
        fn $name(device: &Device) {
            let cells = device.upload::<$T>(&[0.0, 0.0, 1.5, 2.5, 0.0, 0.0]).unwrap();
            launch(device, 2, 32, cells.as_device_ptr(), |cells| {
                cells.fetch_add(thread::index().cast::<$T>(), Relaxed, Scope::Device);
                cells.at(1).add_atomic(0.25, Scope::Device);
                cells.at(4).add_atomic(cells.at(2).swap(1.0, Relaxed, Scope::Device), Scope::Device);
                cells.at(5).add_atomic(cells.at(3).compare_and_swap(2.5, -1.0, Relaxed, Scope::Device), Scope::Device);
            });
            assert_eq!(cells.to_vec().unwrap(), [992.0, 16.0, 1.0, -1.0, 1.5 + 63.0, 2.5 - 63.0]);
        }

        on_gpus!($name);
    )*};
}

floats!(of_f32: f32, of_f64: f64);

fn each_thread_gets_its_own_old_value(device: &Device) {
    let (cells, seen) = (device.zeros::<u32>(4).unwrap(), device.zeros::<[u32; 4]>(192).unwrap());
    launch(device, 3, 64, (cells.as_device_ptr(), seen.as_device_ptr()), |(cells, seen)| {
        let id = thread::global_index().cast::<u32>();
        seen.at(id).store([
            cells.fetch_add(1, Relaxed, Scope::Device),
            cells.at(1).fetch_cycle(191, Relaxed, Scope::Device),
            cells.at(2).swap(id + 1, Relaxed, Scope::Device),
            cells.at(3).compare_and_swap(0, id + 1, Relaxed, Scope::Device),
        ]);
    });
    let (cells, seen) = (cells.to_vec().unwrap(), seen.to_vec().unwrap());
    let sorted = |column: usize, more: &[u32]| {
        let mut values: Vec<_> = seen.iter().map(|row| row[column]).chain(more.iter().copied()).collect();
        values.sort_unstable();
        values
    };
    assert_eq!(cells[..2], [192, 0]);
    assert_eq!(sorted(0, &[]), Vec::from_iter(0..192));
    assert_eq!(sorted(1, &[]), Vec::from_iter(0..192));
    assert_eq!(sorted(2, &cells[2..3]), Vec::from_iter(0..=192));
    assert_eq!(sorted(3, &[]), [vec![0], vec![cells[3]; 191]].concat());
    assert_eq!(seen[cells[3] as usize - 1][3], 0);
}

/// Each block writes a word, and whichever takes the last ticket sums them. Nothing waits.
#[device]
fn sum_in_the_last_block((words, tickets, total): (Ptr<u32>, Ptr<u32>, Ptr<u32>), fenced: bool) {
    if thread::index() == 0 {
        words.at(block::index()).store(block::index() + 1);
        if fenced {
            fence(Scope::Device);
        }
        if tickets.fetch_add(1, Relaxed, Scope::Device) == block::count() - 1 {
            fence(Scope::Device);
            let (mut sum, mut index) = (0u32, 0u32);
            while index < block::count() {
                sum += words.at(index).load();
                index += 1;
            }
            total.store_atomic(sum, Release, Scope::System);
        }
    }
}

fn fences_publish_plain_writes(device: &Device) {
    let cells = device.zeros::<u32>(42).unwrap();
    let at = |index| cells.as_device_ptr().wrapping_add(index);
    launch(device, 40, 32, (at(2), at(0), at(1)), |arguments| sum_in_the_last_block(arguments, true));
    assert_eq!(cells.to_vec().unwrap()[..2], [40, 820]);
}

#[test]
#[should_panic(expected = "atomics.rs")]
fn the_virtual_device_points_at_a_missing_fence() {
    let device = crate::harness::virtual_gpu();
    let cells = device.zeros::<u32>(6).unwrap();
    let at = |index| cells.as_device_ptr().wrapping_add(index);
    launch(&device, 4, 32, (at(2), at(0), at(1)), |arguments| sum_in_the_last_block(arguments, false));
}

on_gpus!(each_thread_gets_its_own_old_value, fences_publish_plain_writes);
