//! `#[device]`: Rust's syntax on host values and traced ones.

#![forbid(unsafe_code)]

use truewarp::kernel::{Dev, Kernel, Ptr, Val, select, thread};
use truewarp::{Device, Element, device, operator};

use crate::harness::{launch, per_thread};
use crate::operands::{random_words, small_pairs};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Stats {
    least: u32,
    seen: [u32; 2],
}

#[operator]
fn average(a: u32, b: u32) -> u32 {
    (a & b) + ((a ^ b) >> 1)
}

fn plain_numbers_on_either_side(device: &Device) {
    #[device]
    fn body((a, b): Dev<(u32, u32)>) -> Dev<([u32; 7], u64, f32, [bool; 3])> {
        let bits: Val<u64> = 1 << (b + 30);
        (
            [1 + a, 100 - a, 100 / (b + 1), 6 & a, 4096 >> b, average::trace(a, 10), select(a < b, 1, b)],
            bits,
            1.0 - 0.5 * a as f32,
            [5 < a, 5 == b, a >= 5],
        )
    }
    let expected = |(a, b): (u32, u32)| {
        let words =
            [1 + a, 100 - a, 100 / (b + 1), 6 & a, 4096 >> b, (a + 10) / 2, if a < b { 1 } else { b }];
        (words, 1u64 << (b + 30), 1.0 - 0.5 * a as f32, [5 < a, 5 == b, a >= 5])
    };
    let found: Vec<([u32; 7], u64, f32, [bool; 3])> = per_thread(device, 64, &small_pairs(), body);
    assert_eq!(found, small_pairs().into_iter().map(expected).collect::<Vec<_>>());
}

/// One body, as a device function and as plain Rust.
macro_rules! both {
    (fn($a:ident, $b:ident, $mode:ident) $body:block) => {{
        #[device]
        fn traced($a: Val<u32>, $b: Val<u32>, $mode: u32) -> [Val<u32>; 3] $body
        fn plain($a: u32, $b: u32, $mode: u32) -> [u32; 3] $body
        (traced, plain)
    }};
}

type Traced = fn(Val<u32>, Val<u32>, u32) -> [Val<u32>; 3];

#[track_caller]
fn assert_agree(device: &Device, traced: Traced, plain: fn(u32, u32, u32) -> [u32; 3]) {
    for mode in 0..3 {
        let found: Vec<[u32; 3]> = per_thread(device, 64, &small_pairs(), |(a, b)| traced(a, b, mode));
        assert_eq!(found, small_pairs().into_iter().map(|(a, b)| plain(a, b, mode)).collect::<Vec<_>>());
    }
}

fn host_and_traced_conditions(device: &Device) {
    let (traced, plain) = both!(fn(a, b, mode) {
        let rounds = if mode == 0 { 2 } else { mode as usize + 3 };
        let mut total = 0u32;
        for round in 0..rounds {
            if mode > 0 && a > round as u32 || b == 3 {
                total += a;
            } else if b > a && mode != 2 {
                total ^= b;
            }
        }
        let by_mode = match mode {
            0 => a,
            _ => b,
        };
        let optional = if let Some(less) = mode.checked_sub(1) { a + less } else { b };
        [total, if a < b { 1 } else { by_mode }, optional]
    });
    assert_agree(device, traced, plain);
}

fn loops(device: &Device) {
    let (traced, plain) = both!(fn(a, b, mode) {
        let (mut x, mut y, mut steps) = (a, b, 0u32);
        while y != 0 {
            (x, y) = (y, x % y);
            steps += 1;
        }
        let (mut outer, mut sums) = (0u32, [0u32; 2]);
        loop {
            outer += 1;
            if outer > a {
                break;
            }
            if outer % 3 == mode {
                continue;
            }
            for side in [0, 1] {
                let mut inner = outer;
                while inner < b && inner < 20 {
                    inner += 2 + side as u32;
                    sums[side] += inner;
                }
            }
        }
        [x, steps, sums[0] * 3 + sums[1]]
    });
    assert_agree(device, traced, plain);
}

fn structs_and_vectors_as_variables(device: &Device) {
    const SIDE: i32 = 1;
    #[device]
    fn body((a, b): Dev<(u32, u32)>) -> Dev<(Stats, u32)> {
        let (mut stats, mut run) = (Stats { least: 10, seen: [0, 0] }, vec![a, b]);
        if a < stats.least {
            stats.least = a;
            stats.seen[(SIDE > 0) as usize] += b;
            run = run.into_iter().rev().collect::<Vec<_>>();
        }
        (stats, run[0])
    }
    let expected = |(a, b)| {
        if a < 10 { (Stats { least: a, seen: [0, b] }, b) } else { (Stats { least: 10, seen: [0, 0] }, a) }
    };
    let found: Vec<(Stats, u32)> = per_thread(device, 64, &small_pairs(), body);
    assert_eq!(found, small_pairs().into_iter().map(expected).collect::<Vec<_>>());
}

fn pointers_through_branches_and_loops(device: &Device) {
    #[device]
    fn body((from, to): (Ptr<u32>, Ptr<u32>)) {
        let index = thread::index();
        // The load keeps the first arm a real branch.
        let mut cursor =
            if index < 9 { from.at(from.at(index).load() % 16).at(3) } else { from.at(index + 1) };
        let mut left = index % 4;
        while left > 0 {
            cursor = cursor.at(2).at(-1);
            left -= 1;
        }
        to.at(index).store(cursor.load());
    }
    let words = random_words(40);
    let (from, to) = (device.upload(&words).unwrap(), device.zeros::<u32>(32).unwrap());
    launch(device, 1, 32, (from.as_device_ptr(), to.as_device_ptr()), body);
    let expected = |i: usize| words[if i < 9 { words[i] as usize % 16 + 3 } else { i + 1 } + i % 4];
    assert_eq!(to.to_vec().unwrap(), (0..32).map(expected).collect::<Vec<_>>());
}

fn bit_instructions(device: &Device) {
    let words = [&[0, 1, u32::MAX][..], &random_words(61)].concat();
    let found: Vec<([u32; 3], u64)> = per_thread(device, 64, &words, |x| {
        let (low, high) = (Val::join(x, !x) + 1).split();
        ([x.highest_bit(), x.byte(x & 3), x.permute_bytes(!x, 0x7250)], Val::join(high, low))
    });
    let expected = |&x: &u32| {
        let (own, other) = (x.to_le_bytes(), (!x).to_le_bytes());
        let picked = u32::from_le_bytes([own[0], other[1], own[2], other[3]]);
        let joined = (u64::from(!x) << 32 | u64::from(x)).wrapping_add(1);
        ([x.checked_ilog2().unwrap_or(u32::MAX), own[x as usize & 3].into(), picked], joined.rotate_left(32))
    };
    assert_eq!(found, words.iter().map(expected).collect::<Vec<_>>());
}

#[test]
fn a_host_condition_leaves_nothing_in_the_kernel() {
    #[device]
    fn body(item: Ptr<f32>, root: bool) {
        if root {
            item.store(item.load().sqrt());
        }
    }
    for root in [false, true] {
        let kernel =
            Kernel::<truewarp::kernel::DevicePtr<f32>>::trace("root", 32, |item| body(item, root)).unwrap();
        assert_eq!(kernel.ptx().contains("sqrt"), root);
        assert!(!kernel.ptx().contains("bra "));
    }
}

on_gpus! {
    plain_numbers_on_either_side,
    host_and_traced_conditions,
    loops,
    structs_and_vectors_as_variables,
    pointers_through_branches_and_loops,
    bit_instructions,
}
