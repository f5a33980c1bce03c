//! What an operator may be made of: literals, captures, structs and calls.

#![forbid(unsafe_code)]
#![allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "these spellings are under test")]

use truewarp::{Device, Element, Number, Op, op, operator};

use crate::harness::{check, check_pairs};
use crate::operands::small_pairs;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Point {
    x: u32,
    y: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Tagged(bool, u64);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Marker;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Span<T, const N: usize = 2>
where
    T: Copy,
{
    ends: [T; N],
    marker: Marker,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Nested {
    flag: u8,
    span: Span<Point>,
    tagged: Tagged,
}

const ORIGIN: Point = Point { x: 3, y: 4 };
const TABLE: [u32; 4] = [11, 22, 33, 44];
static OFFSET: u32 = 9;

impl Point {
    const UNIT: Point = Point { x: 1, y: 1 };
}

mod geometry {
    use truewarp::operator;

    use super::Point;

    #[operator]
    fn square(x: u32) -> u32 {
        x * x
    }

    #[operator]
    pub(super) fn norm(Point { x, y }: Point) -> u32 {
        square(x) + self::square(y)
    }

    #[operator]
    pub fn gcd(mut a: u32, mut b: u32) -> u32 {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    /// Shares its name with the function that it calls.
    pub mod doubled {
        #[truewarp::operator]
        pub fn gcd(a: u32, b: u32) -> u32 {
            2 * super::gcd(a, b)
        }
    }
}

fn literals(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let (wide, real) = (a as u64, b as f32);
        let inferred = 3_000_000_000;
        let chosen = if a < b { 1 } else { wide };
        (
            [1 + a, 100 - a, 2 * a, 100 / (b + 1), 100 % (b + 1), 6 & a, 6 | a, 6 ^ a, 1 << b, 4096 >> b],
            [(1 << (b + 30)) + wide, inferred + wide, chosen, (1 + 2) * wide, 5_000_000_000 / (wide + 1)],
            [0.5 * real, 1.0 / (real + 1.0), -1.5 + real, 1e3 - real, 3 as f32, 0.1],
            [5 < a, 5 == a, -1 < a as i32, true, b'a' > a as u8],
            (-128i8, (1 << a) as u64, 0.1, 7),
        )
    });
}

fn functions_of_primitive_types(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| (
        [
            u32::min(a, b),
            u32::from(a < b),
            u32::MAX - a,
            u32::BITS,
            u8::count_ones(!0),
            u64::leading_zeros(1)
        ],
        [u64::from(a) << 33, u64::max(1 << 40, 5)],
        [f32::sqrt(2.0), f32::from_bits(0x3f80_0000 + a), std::f32::consts::PI],
        u8::from(!0 / 2),
    ));
}

fn constants(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        const SCALE: u32 = 1 << 4;
        (a * SCALE + ORIGIN.y + OFFSET, TABLE[b as usize % TABLE.len()], Point::UNIT, self::ORIGIN)
    });
}

fn captures(device: &Device) {
    let [c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13] = std::array::from_fn(|i| 1u32 << i);
    let (gain, shift, flag, wide) = (0.1, 3, true, -1i128 << 70);
    let (point, table, tagged) = (Point { x: 7, y: 8 }, [5u8, 6, 7], Tagged(true, 1 << 40));
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let all = c0 + c1 + c2 + c3 + c4 + c5 + c6 + c7 + c8 + c9 + c10 + c11 + c12 + c13;
        let c0 = c0 + a;
        let looked_up = table[b as usize % 3];
        (all + c0, gain * a as f32, a << shift, flag && a < b, wide + 1, point.y, looked_up, tagged)
    });
}

fn a_capture_is_an_argument_of_one_kernel(device: &Device) {
    let items = device.upload(&[1u32, 2, 3]).unwrap();
    for gain in [2, 5, 0] {
        let scaled = items.iter().map(op!(|x: u32| x * gain)).to_vec().unwrap();
        assert_eq!(scaled, [gain, 2 * gain, 3 * gain]);
    }
}

fn structs(device: &Device) {
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let (x, y) = (a, b);
        let point = Point { y, x };
        let span = Span { ends: [point, Point { x: 9, ..point }], marker: Marker };
        let nested = Nested { flag: a as u8, span, tagged: Tagged(a < b, b as u64) };
        let Nested { tagged: Tagged(less, count), span: Span { ends: [first, _], .. }, .. } = nested;
        let typed: Span<u32, 3> = Span::<u32, 3> { ends: [a; 3], marker: Marker };
        (nested, less, count, first == ORIGIN, nested.span.ends[1] != point, typed, (a, b) == (b, a))
    });
    let inputs: Vec<_> = small_pairs().iter().map(|&(x, y)| (Point { x, y }, Tagged(x < y, 5))).collect();
    assert_like_rust!(device, &inputs, |Point { x, y: other }: Point, Tagged(less, n): Tagged| -> u64 {
        if less { n + x as u64 } else { other as u64 }
    });
}

fn an_index_past_the_end_means_the_last_item(device: &Device) {
    let operator = op!(|index: usize| {
        let mut table = TABLE;
        table[index] += 1;
        (TABLE[index], table)
    });
    check(device, &[(0,), (3,), (4,), (1 << 32,), (usize::MAX,)], operator, |(index,)| match index {
        0 => (11, [12, 22, 33, 44]),
        _ => (44, [11, 22, 33, 45]),
    });
}

fn calls(device: &Device) {
    use geometry::{gcd, norm as length};

    #[operator]
    fn seven() -> u8 {
        7
    }

    #[operator]
    fn first_factor(n: u32) -> u32 {
        for factor in 2..n {
            if n % factor == 0 {
                return factor;
            }
        }
        n
    }

    let reference =
        |a: u32, b: u32| (1..=a.max(b)).rfind(|&d| a.is_multiple_of(d) && b.is_multiple_of(d)).unwrap_or(0);
    check_pairs(device, &small_pairs(), op!(gcd), reference);
    check_pairs(device, &small_pairs(), op!(geometry::doubled::gcd), |a, b| 2 * reference(a, b));
    assert_like_rust!(device, &small_pairs(), |a: u32, b: u32| {
        let nested = gcd(gcd(a, 12), geometry::gcd(length(Point { x: a, y: b }), 30));
        (nested, seven(), first_factor(a) + first_factor(b + 2))
    });
}

/// A plain function takes the name's value, but leaves its traced side visible.
fn every_device_calls_the_same_function(device: &Device) {
    #[allow(unused_imports, reason = "only the operator uses it")]
    use geometry::doubled::*;
    fn gcd(a: u32, b: u32) -> u32 {
        a + b
    }
    assert_eq!(gcd(4, 6), 10);
    check_pairs(device, &[(4, 6)], op!(|a: u32, b: u32| gcd(a, b)), |_, _| 4);
}

fn scaled_square<T: Number, const SHIFT: u32>(scale: T) -> impl Op<(T,), Output = (T, u32)> {
    op!(|x: T| ((x * x * scale).max(1 as T), x as u32 + SHIFT))
}

fn swapped<A: Element, B: Element>() -> impl Op<(A, B), Output = (B, A)> {
    op!(|a: A, b: B| (b, a))
}

/// The macro's own temporaries have these names.
fn names_do_not_collide(device: &Device) {
    let (op, exit, whole, field0, items, new) = (1, 2, 3, 4, [5, 6], 7);
    assert_like_rust!(device, &small_pairs(), |end: u32, next: u32| {
        let (mut subject, index1) = ([Point { x: field0, y: whole }; 2], 1);
        for copy in next..end {
            subject[index1].x += items[copy as usize & 1] + new + end;
            if copy == 20 {
                return (subject, exit);
            }
        }
        (subject, op)
    });
}

fn generic_functions(device: &Device) {
    check(device, &[(3,), (0,), (20,)], scaled_square::<u8, 1>(2), |(x,)| {
        (x.wrapping_mul(x).wrapping_mul(2).max(1), x as u32 + 1)
    });
    check(device, &[(3.0,), (0.5,)], scaled_square::<f64, 2>(0.5), |(x,)| {
        ((x * x * 0.5).max(1.0), x as u32 + 2)
    });
    check_pairs(device, &[(ORIGIN, -3i16)], swapped(), |a, b| (b, a));
}

fn inside_macros(device: &Device) {
    macro_rules! combined {
        ($type:ty, $operator:tt, $term:expr, $literal:literal, $pattern:pat, $function:path) => {
            op!(|a: $type, b: $type| match a {
                $pattern => $function(a, b),
                _ => (a $operator b) * $term + $literal,
            })
        };
    }
    macro_rules! function {
        ($name:ident($parameter:ident) $body:block) => {
            #[operator]
            fn $name($parameter: u32) -> u32 $body
        };
    }
    function!(next(n) { n + 1 });

    let term = 5;
    check_pairs(
        device,
        &small_pairs(),
        combined!(u32, ^, term + 1, 2, 1 | 2, geometry::gcd),
        |a, b| match a {
            1 | 2 => geometry::gcd(a, b),
            _ => (a ^ b) * 6 + 2,
        },
    );
    check(device, &[(1,), (u32::MAX,)], op!(next), |(n,)| n.wrapping_add(1));
}

on_all_devices! {
    literals,
    functions_of_primitive_types,
    constants,
    captures,
    a_capture_is_an_argument_of_one_kernel,
    structs,
    an_index_past_the_end_means_the_last_item,
    calls,
    every_device_calls_the_same_function,
    names_do_not_collide,
    generic_functions,
    inside_macros,
}
