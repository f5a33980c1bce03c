//! Exponentials, logarithms and circular functions: their error, their special values, and that devices agree.
//!
//! `f32` is measured against the host's `f64` library, and `f64` against exact values kept in `math.tsv`.

#![forbid(unsafe_code)]

use truewarp::{Device, Float, Op, bf16, f16, op};

use crate::harness::{check_pairs, check_with_constants, per_thread};
use crate::operands::Operands;

const COUNT: usize = 26;

type Reference = fn(f64, f64) -> f64;

/// The name, the stated bound in ulp, and the host's function, in the order of `functions`.
#[rustfmt::skip]
const FUNCTIONS: [(&str, f64, Reference); COUNT] = [
    ("exp", 1.0, |x, _| x.exp()), ("exp2", 1.0, |x, _| x.exp2()), ("exp_m1", 1.0, |x, _| x.exp_m1()),
    ("ln", 1.0, |x, _| x.ln()), ("ln_1p", 1.0, |x, _| x.ln_1p()), ("log2", 1.0, |x, _| x.log2()),
    ("log10", 1.0, |x, _| x.log10()), ("log", 1.0, f64::log), ("powf", 1.0, f64::powf),
    ("powi", 2.0, |x, y| x.powf((y as i32).into())), ("cbrt", 1.0, |x, _| x.cbrt()), ("hypot", 2.0, f64::hypot),
    ("sin", 1.0, |x, _| x.sin()), ("cos", 1.0, |x, _| x.cos()), ("tan", 2.0, |x, _| x.tan()),
    ("asin", 2.0, |x, _| x.asin()), ("acos", 2.0, |x, _| x.acos()), ("atan", 2.0, |x, _| x.atan()),
    ("atan2", 2.0, f64::atan2), ("sinh", 1.0, |x, _| x.sinh()), ("cosh", 2.0, |x, _| x.cosh()),
    ("tanh", 1.0, |x, _| x.tanh()), ("asinh", 1.0, |x, _| asinh(x)), ("acosh", 1.0, |x, _| acosh(x)),
    ("atanh", 1.0, |x, _| x.abs().atanh().copysign(x)), ("erf", 2.0, |x, _| erf(x)),
];

fn functions<T: Float>() -> impl Op<(T, T), Output = [T; COUNT]> {
    op!(|x: T, y: T| [
        x.exp(),
        x.exp2(),
        x.exp_m1(),
        x.ln(),
        x.ln_1p(),
        x.log2(),
        x.log10(),
        x.log(y),
        x.powf(y),
        x.powi(y as i32),
        x.cbrt(),
        x.hypot(y),
        x.sin(),
        x.cos(),
        x.tan(),
        x.asin(),
        x.acos(),
        x.atan(),
        x.atan2(y),
        x.sinh(),
        x.cosh(),
        x.tanh(),
        x.asinh(),
        x.acosh(),
        x.atanh(),
        x.erf(),
    ])
}

// Rust's own overflow near the largest floats.
fn asinh(x: f64) -> f64 {
    if x.abs() > 1e100 { (x.abs().ln() + 2f64.ln()).copysign(x) } else { x.asinh() }
}

fn acosh(x: f64) -> f64 {
    if x > 1e100 { asinh(x) } else { (x - 1.0 + ((x - 1.0).sqrt() * (x + 1.0).sqrt())).ln_1p() }
}

/// By a series of positive terms.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let terms =
        (1..120).scan(x, |term, n| Some(std::mem::replace(term, *term * x * x / (f64::from(n) + 0.5))));
    terms.sum::<f64>() * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}

/// Any bits, moderate sizes, and the neighbourhoods of 1 and of the multiples of π/2.
fn operand(random: &mut fastrand::Rng, any: f64) -> f64 {
    let signed = 2.0 * random.f64() - 1.0;
    match random.u8(..6) {
        0 => any,
        1 => signed,
        2 => signed * 110.0,
        3 => 1.0 + signed * 0.5f64.powi(random.i32(0..24)),
        4 => f64::from(random.i32(-100_000..100_000)) * std::f64::consts::FRAC_PI_2,
        _ => signed * 2f64.powi(random.i32(-30..20)),
    }
}

fn pairs_of_f32(count: usize) -> Vec<(f32, f32)> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut next = || {
        let any = f32::from_bits(random.u32(..));
        operand(&mut random, any.into()) as f32
    };
    (0..count).map(|_| (next(), next())).chain(f32::pairs()).collect()
}

/// The name of a function, its two operands, and its value as a float and the rest in ulp.
fn exact_values() -> impl Iterator<Item = (&'static str, [f64; 4])> {
    include_str!("math.tsv").lines().filter(|line| !line.starts_with('#')).map(|line| {
        let mut fields = line.split('\t');
        (fields.next().unwrap(), std::array::from_fn(|_| fields.next().unwrap().parse().unwrap()))
    })
}

/// The distance between floats of `digits` digits around `value`, and at least `least`.
fn ulp(value: f64, digits: i32, least: f64) -> f64 {
    (f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()) * 0.5f64.powi(digits - 1)).max(least)
}

/// Zeros, infinities and NaNs must be the same, and so must every sign.
fn is_alike(found: f64, expected: f64) -> bool {
    (found.is_nan() && expected.is_nan()) || found.to_bits() == expected.to_bits()
}

#[test]
fn f32_is_within_its_bounds() {
    let functions = functions::<f32>();
    for (x, y) in pairs_of_f32(20_000) {
        for ((name, bound, reference), found) in FUNCTIONS.into_iter().zip(functions.call((x, y))) {
            let (exact, found) = (reference(x.into(), y.into()), f64::from(found));
            let error = (found - exact).abs() / ulp(exact, 24, f32::from_bits(1).into());
            let is_close = error <= bound && exact != 0.0 && found.signum() == exact.signum();
            let is_rounded = is_alike(found, (exact as f32).into());
            assert!(is_close || is_rounded, "{name}({x:e}, {y:e}) is {found:e}, not {exact:e}: {error} ulp");
        }
    }
}

#[test]
fn f64_is_within_its_bounds() {
    let (functions, mut tried) = (functions::<f64>(), [0; COUNT]);
    for (name, [x, y, nearest, rest]) in exact_values() {
        let index = FUNCTIONS.iter().position(|function| function.0 == name).unwrap();
        let found = functions.call((x, y))[index];
        let error = ((found - nearest) / ulp(nearest, 53, f64::from_bits(1)) - rest).abs();
        assert!(
            error <= FUNCTIONS[index].1,
            "{name}({x:e}, {y:e}) is {found:e}, not {nearest:e}: {error} ulp"
        );
        tried[index] += 1;
    }
    assert!(tried.iter().all(|&count| count >= 20));
}

/// The host's library has errors of its own, so this is only to find what the exact values are too few for.
#[test]
fn f64_has_the_special_values_of_c() {
    let (functions, mut random) = (functions::<f64>(), fastrand::Rng::with_seed(2));
    let mut next = || {
        let any = f64::from_bits(random.u64(..));
        operand(&mut random, any)
    };
    // C leaves signalling NaNs open.
    let quiet = |x: f64| if x.is_nan() { f64::NAN } else { x };
    for (x, y) in (0..10_000).map(|_| (next(), next())).chain(f64::pairs()) {
        for ((name, _, reference), found) in FUNCTIONS.into_iter().zip(functions.call((x, y))) {
            let expected = reference(quiet(x), quiet(y));
            let is_close = (found - expected).abs() <= 64.0 * ulp(expected, 53, f64::from_bits(1));
            let is_ordinary = expected != 0.0 && expected.is_finite();
            assert!(
                is_alike(found, expected) || (is_ordinary && is_close),
                "{name}({x:e}, {y:e}) is {found:e}"
            );
        }
    }
}

#[test]
fn results_that_are_floats_are_exact() {
    fn check<T: Float>(largest: u64) {
        let undone = op!(|base: u64, n: i32, power: u64| {
            let (base, power) = (base as T, power as T);
            let cube = base * base * base;
            [base.powf(n as T) - power, base.powi(n) - power, power.log(base) - n as T, cube.cbrt() - base]
        });
        for (base, n) in (2u64..60).flat_map(|base| (0..=largest.ilog(base)).map(move |n| (base, n))) {
            assert_eq!(undone.call((base, n as i32, base.pow(n))), [T::default(); 4], "{base}^{n}");
        }
    }
    check::<f32>(1 << 24);
    check::<f64>(1 << 53);
    let through =
        op!(|n: f64| (n.exp2().log2(), (n % 23.0).abs(), (10.0 as f64).powf((n % 23.0).abs()).log10()));
    for n in (-1074..1024).map(f64::from) {
        let (by_two, small, by_ten) = through.call((n,));
        assert_eq!((by_two, by_ten), (n, small));
    }
}

fn same_bits_as_the_host(device: &Device) {
    fn check<T: Float>(device: &Device, pairs: &[(T, T)]) {
        check_pairs(device, pairs, functions::<T>(), |x, y| functions::<T>().call((x, y)));
    }
    check(device, &pairs_of_f32(1000));
    check(device, &exact_values().map(|(_, [x, y, ..])| (x, y)).chain(f64::pairs()).collect::<Vec<_>>());
}

fn halves_compute_in_f32(device: &Device) {
    let single = op!(|x: f32, y: f32| [x.exp(), x.atan2(y), x.powi(5), x.sin(), x.cos()]);
    macro_rules! check {
        ($($T:ident)*) => {$(
            let operator = op!(|x: $T, y: $T| [x.exp(), x.atan2(y), x.powi(5), x.sin_cos().0, x.sin_cos().1]);
            check_pairs(device, &$T::pairs(), operator, |x, y| single.call((x.into(), y.into())).map($T::from_f32));
        )*};
    }
    check!(f16 bf16);
}

fn remainders_are_exact(device: &Device) {
    let mut random = fastrand::Rng::with_seed(3);
    let any: Vec<_> =
        (0..500).map(|_| (f64::from_bits(random.u64(..)), f64::from_bits(random.u64(..)))).collect();
    check_pairs(device, &[any, f64::pairs()].concat(), op!(|x: f64, y: f64| x % y), |x, y| x % y);
    check_pairs(device, &pairs_of_f32(1000), op!(|x: f32, y: f32| x % y), |x, y| x % y);
    check_pairs(device, &f16::pairs(), op!(|x: f16, y: f16| x % y), |x, y| x % y);
    let constants = [0.0, 1.0, -0.3, f32::INFINITY];
    check_with_constants(device, &f32::edges(), &constants, op!(|x: f32, y: f32| x % y), |x, y| x % y);
}

fn integer_powers_wrap(device: &Device) {
    macro_rules! check {
        ($($T:ident)*) => {$(
            let operator = op!(|a: $T, b: $T| (a.pow(b as u32), a.wrapping_pow(5), a.abs_diff(b)));
            let expected = |a: $T, b: $T| (a.wrapping_pow(b as u32), a.wrapping_pow(5), a.abs_diff(b));
            check_pairs(device, &$T::pairs(), operator, expected);
            check_with_constants(device, &$T::edges(), &[0, 1, 2, 11], operator, expected);
        )*};
    }
    check!(u8 i16 u32 i64 i128);
}

fn tuples_and_arrays_are_ordered_as_in_rust(device: &Device) {
    type Key = (f32, (bool, i8), [f32; 2]);
    let (floats, mut random) = ([-0.0, 0.0, 0.0, 1.0, f32::NAN], fastrand::Rng::with_seed(4));
    let mut key = || {
        let [a, b, c] = [(); 3].map(|()| floats[random.usize(..5)]);
        (a, (random.u8(..4) == 0, random.i8(-1..1)), [b, c])
    };
    let pairs: Vec<(Key, Key)> = (0..2000).map(|_| (key(), key())).collect();
    assert_like_rust!(device, &pairs, |a: Key, b: Key| [
        a < b,
        a <= b,
        a > b,
        a >= b,
        a.2 <= b.2,
        a.1 > (false, -1)
    ]);
}

fn ascii_methods(device: &Device) {
    let bytes: Vec<_> = (0..=255).map(|byte| (byte, ())).collect();
    assert_like_rust!(device, &bytes, |c: u8, _: ()| (
        [c.is_ascii(), c.is_ascii_alphabetic(), c.is_ascii_alphanumeric(), c.is_ascii_control()],
        [c.is_ascii_digit(), c.is_ascii_graphic(), c.is_ascii_hexdigit(), c.is_ascii_lowercase()],
        [c.is_ascii_punctuation(), c.is_ascii_uppercase(), c.is_ascii_whitespace()],
        [c.to_ascii_lowercase(), c.to_ascii_uppercase()],
    ));
}

fn kernels_call_them(device: &Device) {
    let inputs: Vec<f32> = (0..32).map(|n| n as f32 / 3.0).collect();
    let found = per_thread::<f32, f32>(device, 32, &inputs, |x| x.exp().powf(0.3) % x.sin_cos().1.powi(2));
    let on_host = op!(|x: f32| x.exp().powf(0.3) % x.cos().powi(2));
    assert_eq!(found, inputs.iter().map(|&x| on_host.call((x,))).collect::<Vec<_>>());
}

on_gpus!(same_bits_as_the_host, kernels_call_them);
on_all_devices!(
    halves_compute_in_f32,
    remainders_are_exact,
    integer_powers_wrap,
    tuples_and_arrays_are_ordered_as_in_rust,
    ascii_methods,
);
