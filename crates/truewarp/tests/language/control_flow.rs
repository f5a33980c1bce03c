//! Branches, loops and variables in operators. Each body is also compiled as plain Rust.

#![forbid(unsafe_code)]
#![allow(clippy::manual_swap, clippy::needless_range_loop, reason = "these spellings are under test")]

use truewarp::{Device, Element};

use crate::operands::small_pairs;

#[derive(Clone, Copy, Debug, Element)]
struct Tally {
    total: u32,
    bins: [(u8, bool); 3],
}

#[derive(Clone, Copy, Debug, Element)]
struct Pair(u32, u32);

const LUCKY: u32 = 7;

fn branches(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let chain = if a < 3 {
            1
        } else if a < b {
            if b.count_ones() == 1 { 2 } else { b / (a + 1) }
        } else if a == b {
            4
        } else {
            a - b
        };
        let mut calls = 0;
        let both = a > 5 && {
            calls += 1;
            b > 5
        };
        let either = a > 9 || {
            calls += 10;
            b > 9 && a != 2
        };
        (chain, both, either, calls, if both { (a, [true, either]) } else { (b, [either, false]) })
    });
}

fn matches(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let ranges = match a as i32 - 5 {
            ..-3 => 0,
            -3 | -1 => 1,
            n @ 0..=4 if b > n as u32 => n + 10,
            5..9 | 11 => 3,
            15.. => 4,
            mut other => {
                other *= 2;
                other
            }
        };
        let tuples = match (a, b < 9, [a & 1, b & 1]) {
            (LUCKY, _, _) => 0,
            (0 | 1, true, _) => 1,
            (n, false, [1, low]) if n > 4 => n + low,
            (_, true, [_, 0]) => 3,
            (n, ..) => n * 100,
        };
        let structs = match (Pair(a, b), Tally { total: b, bins: [(1, true); 3] }) {
            (Pair(2, n), _) => n,
            (Pair(3, ..), Tally { total: total @ 3..=8, .. }) => total + 50,
            _ => 99,
        };
        let mut effect = 0;
        match b % 3 {
            0 => effect = a,
            1 => {}
            _ => effect += 5,
        }
        (ranges, tuples, structs, effect)
    });
}

fn loops(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let (mut n, mut steps) = (a + 1, 0);
        while n != 1 {
            steps += 1;
            if n & 1 == 0 {
                n /= 2;
                continue;
            }
            n = 3 * n + 1;
            if steps > b {
                break;
            }
        }
        let mut sum = 0;
        for i in 0..a {
            for j in i..=b {
                match (i + j) % 5 {
                    0 => continue,
                    1 if j > 15 => break,
                    _ => sum += i * j,
                }
            }
            sum ^= i;
        }
        let mut root = 0;
        loop {
            if root * root >= a * b {
                break;
            }
            root += 1;
        }
        (n, steps, sum, root)
    });
}

#[allow(clippy::reversed_empty_ranges, clippy::mut_range_bound, reason = "these ranges are under test")]
fn ranges(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let mut counts = [0; 6];
        for i in 0..8 {
            if i == a {
                continue;
            }
            if i > b {
                break;
            }
            counts[0] += i;
        }
        for i in 0..40 {
            counts[1] += i & a;
        }
        for i in (255 - a as u8)..=255 {
            counts[2] += i as u32;
        }
        for i in 125..=i8::MAX {
            counts[3] += i as u32;
        }
        for _ in 5..2 {
            counts[4] += 1;
        }
        let mut end = b as i64;
        for mut i in -3..end {
            end -= 1;
            i += 3;
            counts[5] += i as u32;
        }
        (counts, end)
    });
}

fn returns(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        if a == b {
            return (0, false);
        }
        let step = if a > 20 { return (1, true) } else { a + 1 };
        let mut total = match b {
            0 => return (2, true),
            n => n,
        };
        loop {
            for i in 0..3 {
                total += step + i;
                if total % 7 == 3 {
                    return (total, i == 1);
                }
            }
            if total > 200 {
                return (total, false);
            }
        }
    });
}

#[allow(clippy::needless_return, reason = "these spellings are under test")]
fn statements_that_never_finish(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |mut a: u32, b: u32| {
        while a < 20 {
            a += 3;
            match a % 4 {
                0 => break,
                _ => continue,
            };
        }
        if b < 9 {
            if a > 20 {
                return 1u8;
            } else {
                return 2;
            };
        }
        loop {
            a += 1;
            if a > b {
                return a as u8;
            }
        }
    });
}

fn old_values_outlive_assignments(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |mut a: u32, mut b: u32| {
        let before = a;
        let mut seen = 0;
        for _ in 0..b {
            seen += before;
            a += 1;
        }
        if a & 1 == 1 {
            let held = a;
            a = b;
            b = held;
        }
        let mut flag = a > b;
        if flag {
            flag = false;
            seen += 1;
        } else {
            seen += 2;
        }
        let left_first = a + {
            a = 1;
            a
        };
        let taken = if b > 5 {
            b
        } else {
            b = 77;
            0
        };
        (before, seen, a, b, flag, left_first, taken)
    });
}

fn swaps(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let (mut x, mut y, mut pair, mut ring) = (0u64, 1u64, (a, b), [a, b, 99]);
        for _ in 0..a {
            (x, y) = (y, x + y);
            pair = (pair.1, pair.0);
            ring = [ring[1], ring[2], ring[0]];
        }
        if b > 10 {
            [ring[0], _, ring[2]] = [ring[2], 0, ring[0]];
            (x, (pair.1, y)) = (y, (pair.0, x));
        }
        (x, y, pair, ring)
    });
}

fn assignments_to_parts(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let mut tally = Tally { total: 1, bins: [(0, false); 3] };
        let (mut grid, mut cursor) = ([[0; 2]; 3], 0);
        for i in 0..a as usize {
            tally.bins[i % 3].0 += 2;
            tally.bins[(i + b as usize) % 3].1 ^= true;
            grid[i % 3][tally.bins[0].1 as usize] += b;
        }
        grid[{
            cursor += 1;
            cursor
        }][0] += 1000;
        tally.total += a;
        tally.total *= 9;
        tally.total -= 2;
        tally.total <<= 3;
        tally.total |= b;
        tally.total /= 3;
        tally.total %= 500;
        tally.total >>= 1;
        tally.total &= !4;
        (tally, grid, cursor)
    });
}

on_all_devices!(
    branches,
    matches,
    loops,
    ranges,
    returns,
    statements_that_never_finish,
    old_values_outlive_assignments,
    swaps,
    assignments_to_parts
);
