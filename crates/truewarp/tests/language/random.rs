//! Random numbers: the generator's known answers, that every way to read a sequence agrees, and their distribution.

#![forbid(unsafe_code)]

use std::collections::HashMap;

use truewarp::random::{self, philox};
use truewarp::{Device, Error, op};

use crate::harness::{check_pairs, per_thread};

/// Several tiles and a ragged end.
const LEN: usize = 9003;
const SEED: u64 = 0x1234_5678_9abc_def0;

/// Those that the generator's authors publish with Random123.
fn known_answers(device: &Device) {
    let known = [
        (([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
        (([u32::MAX; 4], [u32::MAX; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
        (
            ([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]),
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
        ),
    ];
    let answers = HashMap::from(known);
    check_pairs(device, &known.map(|case| case.0), op!(philox), |counter, key| answers[&(counter, key)]);
    assert_eq!(device.random::<u32>(0, 4).to_vec().unwrap(), known[0].1);
}

fn each<T>(item: impl Fn(u64, u64) -> T) -> Vec<T> {
    (0..LEN as u64).map(|index| item(SEED, index)).collect()
}

fn views_give_what_the_functions_give(device: &Device) -> truewarp::Result<()> {
    assert_eq!(device.random::<u64>(SEED, LEN).to_vec()?, each(random::bits_u64));
    assert_eq!(device.random::<i8>(SEED, LEN).to_vec()?, each(|seed, i| random::bits_u32(seed, i) as i8));
    assert_eq!(device.random::<f32>(SEED, LEN).to_vec()?, each(random::uniform_f32));
    assert_eq!(device.random::<f64>(SEED, LEN).to_vec()?, each(random::uniform_f64));
    assert_eq!(device.random_normal::<f32>(SEED, LEN).to_vec()?, each(random::normal_f32));
    assert_eq!(device.random_normal::<f64>(SEED, LEN).to_vec()?, each(random::normal_f64));
    // These bounds make a quarter of the numbers draw again.
    let narrow = each(|seed, i| i32::MIN.wrapping_add_unsigned(random::below_u32(seed, i, 3 << 30)));
    assert_eq!(device.random_range(SEED, i32::MIN..1 << 30, LEN).to_vec()?, narrow);
    let wide = each(|seed, i| random::below_u64(seed, i, 3 << 62));
    assert_eq!(device.random_range(SEED, 0..3u64 << 62, LEN).to_vec()?, wide);
    for len in [LEN, LEN / 4 * 4] {
        let backwards: Vec<_> = each(random::uniform_f32)[..len].iter().rev().copied().collect();
        assert_eq!(device.random::<f32>(SEED, len).rev().to_vec()?, backwards);
    }
    assert!(matches!(device.random_range(SEED, 5..5, 1).to_vec(), Err(Error::Empty("random_range"))));
    Ok(())
}

fn views(device: &Device) {
    views_give_what_the_functions_give(device).unwrap();
}

fn in_kernels(device: &Device) {
    let indices: Vec<u64> = (0..32).map(|n| (n << 33) + n).collect();
    let found = per_thread::<u64, f32>(device, 32, &indices, |index| random::normal_f32::trace(SEED, index));
    assert_eq!(found, indices.iter().map(|&index| random::normal_f32(SEED, index)).collect::<Vec<_>>());
}

fn shuffles(device: &Device) {
    for len in [0, 1, 2, 33, 1024, 1025, LEN] {
        let mut items = device.range(0..len as u64).collect().unwrap();
        items.shuffle(SEED).unwrap();
        let mut found = items.to_vec().unwrap();
        assert_eq!(found, Device::cpu().permutation(SEED, len).to_vec().unwrap());
        assert!(len < 3 || !found.is_sorted());
        found.sort_unstable();
        assert!(found.into_iter().eq(0..len as u64));
    }
}

on_all_devices!(known_answers, views, shuffles);
on_gpus!(in_kernels);

/// Pearson's test that each of `bins` is equally likely, at five standard deviations either way.
#[track_caller]
fn assert_even(bins: usize, draws: impl IntoIterator<Item = usize>) {
    let mut counts = vec![0.0; bins];
    draws.into_iter().for_each(|bin| counts[bin] += 1.0);
    let (mean, freedom) = (counts.iter().sum::<f64>() / bins as f64, (bins - 1) as f64);
    let statistic: f64 = counts.iter().map(|count| (count - mean).powi(2) / mean).sum();
    assert!((statistic - freedom).abs() < 5.0 * (2.0 * freedom).sqrt(), "{statistic} for {bins} bins");
}

#[test]
fn distributions() {
    let bin = |share: f64| ((share * 8.0) as usize).min(7);
    let in_pairs = |shares: Vec<f64>| {
        assert_even(64, shares.chunks_exact(2).map(|pair| 8 * bin(pair[0]) + bin(pair[1])));
    };
    let normal_share = op!(|x: f64| 0.5 + 0.5 * (x * std::f64::consts::FRAC_1_SQRT_2).erf());
    let normal_share = |x| truewarp::Op::call(&normal_share, (x,));
    in_pairs(each(|seed, i| random::uniform_f32(seed, i).into()));
    in_pairs(each(random::uniform_f64));
    in_pairs(each(|seed, i| normal_share(random::normal_f32(seed, i).into())));
    in_pairs(each(|seed, i| normal_share(random::normal_f64(seed, i))));
    in_pairs(each(|seed, i| random::uniform_f64(random::split(seed, i), 0)));
    let across_kinds =
        |seed, i| 8 * bin(random::uniform_f32(seed, i).into()) + random::below_u32(seed, i, 8) as usize;
    assert_even(64, each(across_kinds));
    // Without the second draw, a multiple of three would be twice as likely as its neighbours.
    assert_even(3, each(|seed, i| random::below_u32(seed, i, 3 << 30) as usize % 3));
    assert_even(3, each(|seed, i| random::below_u64(seed, i, 3 << 62) as usize % 3));
}

#[test]
fn every_order_is_equally_likely() {
    let device = Device::cpu();
    let rank = |seed| {
        let order = device.permutation(seed, 4).to_vec().unwrap();
        (0..4)
            .fold(0, |rank, i| rank * (4 - i) + order[i..].iter().filter(|&&later| later < order[i]).count())
    };
    assert_even(24, (0..400).map(rank));
    let order = device.permutation(SEED, 1 << 14).to_vec().unwrap();
    assert_even(256, order.chunks(2).map(|pair| (pair[0] >> 10 << 4 | pair[1] >> 10) as usize));
    assert_even(256, order.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as usize % 256));
}
