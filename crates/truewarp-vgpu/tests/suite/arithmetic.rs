//! Arithmetic, against plain Rust.

use crate::harness::{Scalar, agrees1, agrees2, agrees3};

fn compares<T: Scalar>(mnemonic: &str, relation: impl Fn(T, T) -> bool) {
    agrees3(&format!("{mnemonic} %p0, A, B; selp.b32 D, 1, 0, %p0;"), |a, b, _: u32| {
        u32::from(relation(a, b))
    });
}

macro_rules! integer_tests {
    ($($name:ident: $type:ty, $wide:ty;)*) => {$(
        #[test]
        fn $name() {
            let (of, bits) = (stringify!($name), <$type>::BITS);
            agrees2(&format!("add.{of}"), <$type>::wrapping_add);
            agrees2(&format!("sub.{of}"), <$type>::wrapping_sub);
            agrees2(&format!("mul.lo.{of}"), <$type>::wrapping_mul);
            agrees2(&format!("mul.hi.{of}"), |a: $type, b: $type| ((a as $wide * b as $wide) >> bits) as $type);
            agrees3(&format!("mad.lo.{of} D, A, B, C;"), |a: $type, b, c| a.wrapping_mul(b).wrapping_add(c));
            agrees2(&format!("div.{of}"), |a: $type, b| if b == 0 { !0 } else { a.wrapping_div(b) });
            agrees2(&format!("rem.{of}"), |a: $type, b| if b == 0 { !0 } else { a.wrapping_rem(b) });
            agrees2(&format!("min.{of}"), <$type>::min);
            agrees2(&format!("max.{of}"), <$type>::max);
            agrees2(&format!("and.b{bits}"), |a: $type, b: $type| a & b);
            agrees2(&format!("or.b{bits}"), |a: $type, b: $type| a | b);
            agrees2(&format!("xor.b{bits}"), |a: $type, b: $type| a ^ b);
            agrees1(&format!("not.b{bits}"), |a: $type| !a);
            agrees2(&format!("shl.b{bits}"), <$type>::unbounded_shl);
            agrees2(&format!("shr.{of}"), <$type>::unbounded_shr);
            agrees3(&format!("setp.lt.{of} %p0, A, -3; selp.{of} D, B, -1, %p0;"), |a: $type, b: $type, _: u32| {
                if a < !2 { b } else { !0 }
            });
            compares(&format!("setp.eq.{of}"), |a: $type, b| a == b);
            compares(&format!("setp.ne.{of}"), |a: $type, b| a != b);
            compares(&format!("setp.lt.{of}"), |a: $type, b| a < b);
            compares(&format!("setp.le.{of}"), |a: $type, b| a <= b);
            compares(&format!("setp.gt.{of}"), |a: $type, b| a > b);
            compares(&format!("setp.ge.{of}"), |a: $type, b| a >= b);
        }
    )*};
}

integer_tests! {
    u16: u16, u32;
    s16: i16, i32;
    u32: u32, u64;
    s32: i32, i64;
    u64: u64, u128;
    s64: i64, i128;
}

macro_rules! float_tests {
    ($($type:ident),*) => {$(
        #[test]
        fn $type() {
            let of = stringify!($type);
            agrees2(&format!("add.rn.{of}"), |a: $type, b: $type| a + b);
            agrees2(&format!("sub.{of}"), |a: $type, b: $type| a - b);
            agrees2(&format!("mul.rn.{of}"), |a: $type, b: $type| a * b);
            agrees2(&format!("div.rn.{of}"), |a: $type, b: $type| a / b);
            agrees1(&format!("rcp.rn.{of}"), $type::recip);
            agrees1(&format!("sqrt.rn.{of}"), $type::sqrt);
            agrees3(&format!("fma.rn.{of} D, A, B, C;"), $type::mul_add);
            agrees1(&format!("neg.{of}"), |a: $type| -a);
            agrees1(&format!("abs.{of}"), $type::abs);
            let unless_nan = |a: $type, b: $type| if a.is_nan() { b } else { a };
            agrees2(&format!("copysign.{of}"), |a: $type, b: $type| b.copysign(if a.is_nan() { 1.0 } else { a }));
            let pick = |a, b, first: bool| unless_nan(if first { a } else { b }, unless_nan(a, b));
            agrees2(&format!("min.{of}"), |a: $type, b| pick(a, b, a < b || a == b && a.is_sign_negative()));
            agrees2(&format!("max.{of}"), |a: $type, b| pick(a, b, a > b || a == b && a.is_sign_positive()));
            let relations: [(&str, fn($type, $type) -> bool); 6] = [
                ("eq", |a, b| a == b), ("ne", |a, b| a.partial_cmp(&b).is_some_and(|order| order.is_ne())), ("lt", |a, b| a < b),
                ("le", |a, b| a <= b), ("gt", |a, b| a > b), ("ge", |a, b| a >= b),
            ];
            let unordered = |a: $type, b: $type| a.is_nan() || b.is_nan();
            for (name, relation) in relations {
                compares(&format!("setp.{name}.{of}"), relation);
                compares(&format!("setp.{name}u.{of}"), |a, b| relation(a, b) || unordered(a, b));
            }
            compares(&format!("setp.nan.{of}"), unordered);
            compares(&format!("setp.num.{of}"), |a, b| !unordered(a, b));
        }
    )*};
}

float_tests!(f32, f64);

#[test]
fn signs_and_wide_products() {
    agrees1("neg.s16", i16::wrapping_neg);
    agrees1("neg.s64", i64::wrapping_neg);
    agrees1("abs.s16", i16::wrapping_abs);
    agrees1("abs.s32", i32::wrapping_abs);
    agrees1("abs.s64", i64::wrapping_abs);
    agrees2("mul.wide.u16", |a: u16, b: u16| u32::from(a) * u32::from(b));
    agrees2("mul.wide.s16", |a: i16, b: i16| i32::from(a) * i32::from(b));
    agrees2("mul.wide.u32", |a: u32, b: u32| u64::from(a) * u64::from(b));
    agrees3("mad.wide.s32 D, A, B, C;", |a: i32, b: i32, c| (i64::from(a) * i64::from(b)).wrapping_add(c));
}

#[test]
fn counting_and_finding_bits() {
    agrees1("popc.b32", u32::count_ones);
    agrees1("popc.b64", u64::count_ones);
    agrees1("clz.b32", u32::leading_zeros);
    agrees1("clz.b64", u64::leading_zeros);
    agrees1("brev.b32", u32::reverse_bits);
    agrees1("brev.b64", u64::reverse_bits);
    agrees1("bfind.u32", |a: u32| a.checked_ilog2().unwrap_or(!0));
    agrees1("bfind.s64", |a: i64| a.max(!a).checked_ilog2().unwrap_or(!0));
    agrees1("bfind.shiftamt.s32", |a: i32| a.max(!a).checked_ilog2().map_or(!0, |bit| 31 - bit));
    agrees1("bfind.shiftamt.u64", |a: u64| a.checked_ilog2().map_or(!0, |bit| 63 - bit));
}

/// The specification's bit-by-bit definition.
fn extract(a: u64, at: u32, length: u32, bits: u32, signed: bool) -> u64 {
    // The hardware takes all of each for 64 bits, though the specification says the low byte.
    let [at, length] = [at, length].map(|count| if bits == 32 { count & 255 } else { count.min(255) });
    let fill = if signed && length != 0 { a >> (at + length - 1).min(bits - 1) & 1 } else { 0 };
    (0..bits).map(|bit| if bit < length && at + bit < bits { a >> (at + bit) & 1 } else { fill } << bit).sum()
}

#[test]
fn bit_fields() {
    agrees3("bfe.u32 D, A, B, C;", |a: u32, at, length| extract(a.into(), at, length, 32, false) as u32);
    agrees3("bfe.s32 D, A, B, C;", |a: u32, at, length| extract(a.into(), at, length, 32, true) as u32);
    agrees3("bfe.u64 D, A, B, C;", |a, at, length| extract(a, at, length, 64, false));
    agrees3("bfe.s64 D, A, B, C;", |a, at, length| extract(a, at, length, 64, true));
    agrees3("bfi.b64 D, A, B, C, 12;", |a: u64, b: u64, at: u32| {
        let bits = (0..12).map(|bit| (bit, bit + at.min(255))).filter(|&(_, to)| to < 64);
        bits.fold(b, |word, (from, to)| word & !(1 << to) | (a >> from & 1) << to)
    });
    agrees3("bfi.b32 D, A, B, 8, 8;", |a: u32, b: u32, _: u32| b & !0xff00 | (a & 0xff) << 8);
    agrees2("bmsk.clamp.b32", |at: u32, length: u32| {
        (at..32).take(length as usize).map(|bit| 1 << bit).sum::<u32>()
    });
    agrees3("shf.l.wrap.b32 D, A, A, C;", |a: u32, _: u32, by| a.rotate_left(by));
    agrees3("shf.r.wrap.b32 D, A, A, C;", |a: u32, _: u32, by| a.rotate_right(by));
    agrees3("shf.l.clamp.b32 D, A, B, C;", |a: u32, b: u32, by: u32| {
        b.unbounded_shl(by) | a.unbounded_shr(32 - by.min(32))
    });
    agrees3("shf.r.clamp.b32 D, A, B, C;", |a: u32, b: u32, by: u32| {
        a.unbounded_shr(by) | b.unbounded_shl(32 - by.min(32))
    });
    agrees3("lop3.b32 D, A, B, C, 0x80;", |a: u32, b: u32, c: u32| a & b & c);
    agrees3("lop3.b32 D, A, B, C, 0xca;", |a: u32, b: u32, c: u32| a & b | !a & c);
    agrees3("lop3.b32 D, A, B, C, 0;", |_: u32, _: u32, _: u32| 0u32);
    agrees3("prmt.b32 D, A, B, C;", |a: u32, b: u32, selectors: u32| {
        let bytes = [a.to_le_bytes(), b.to_le_bytes()].concat();
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| match (selectors >> shift & 15) as usize {
            plain @ 0..8 => bytes[plain],
            sign => 255 * (bytes[sign - 8] >> 7),
        }))
    });
}

#[test]
fn predicates_and_guards() {
    let start = "setp.lt.u32 %p0, A, B; setp.lt.u32 %p1, B, C; mov.b32 D, 0;";
    let holds = |code: &str, rule: fn(bool, bool) -> bool| {
        agrees3(&format!("{start} {code} mov.b32 D, 1;"), |a: u32, b: u32, c: u32| {
            u32::from(rule(a < b, b < c))
        });
    };
    holds("and.pred %p2, %p0, %p1; @%p2", |p, q| p && q);
    holds("or.pred %p2, %p0, %p1; @!%p2", |p, q| !(p || q));
    holds("not.pred %p0, %p0; xor.pred %p2, %p0, %p1; @%p2", |p, q| p == q);
    holds("mov.pred %p2, 1; @%p0 mov.pred %p2, 0; @%p2", |p, _| !p);
    holds("setp.lt.and.u32 %p1|%p2, A, B, !%p1; @%p2", |p, q| !p && !q);
    holds("mov.pred %p2, 0; @%p1 setp.lt.u32 %p1|%p2, A, B; @%p2", |p, q| !p && q);
}
