//! Conversions, packing, and the shapes of loads and stores.

use half::f16;

use crate::harness::{Rig, agrees1, agrees3, clean};

#[test]
fn between_integers() {
    agrees1("cvt.u64.u32", |a: u32| u64::from(a));
    agrees1("cvt.u64.s32", |a: i32| a as u64);
    agrees1("cvt.s64.u16", |a: u16| i64::from(a));
    agrees1("cvt.s64.s16", |a: i16| i64::from(a));
    agrees1("cvt.u32.u64", |a: u64| a as u32);
    agrees1("cvt.u16.u64", |a: u64| a as u16);
    agrees1("cvt.s32.s8", |a: u32| i32::from(a as i8));
    agrees1("cvt.s8.u32", |a: u32| i32::from(a as i8));
    agrees1("cvt.u8.s32", |a: i32| u32::from(a as u8));
    agrees1("cvt.u16.s8", |a: u32| u32::from(a as i8 as u16));
    agrees1("cvt.s64.s32", |a: u64| i64::from(a as i32));
}

#[test]
fn integers_to_floats() {
    agrees1("cvt.rn.f32.u64", |a: u64| a as f32);
    agrees1("cvt.rn.f32.s32", |a: i32| a as f32);
    agrees1("cvt.rn.f32.s8", |a: u32| f32::from(a as i8));
    agrees1("cvt.rn.f64.s64", |a: i64| a as f64);
    agrees1("cvt.rn.f64.u32", |a: u32| f64::from(a));
    agrees1("cvt.rn.f16.s16", |a: i16| f16::from_f32(a.into()).to_bits());
}

#[test]
fn floats_to_integers_saturate() {
    agrees1("cvt.rzi.s32.f32", |a: f32| a as i32);
    agrees1("cvt.rni.u32.f32", |a: f32| a.round_ties_even() as u32);
    agrees1("cvt.rmi.s16.f32", |a: f32| a.floor() as i16);
    agrees1("cvt.rpi.s8.f32", |a: f32| i32::from(a.ceil() as i8));
    agrees1("cvt.rzi.u64.f32", |a: f32| if a.is_nan() { 1 << 63 } else { a as u64 });
    agrees1("cvt.rzi.s64.f64", |a: f64| if a.is_nan() { i64::MIN } else { a as i64 });
    agrees1("cvt.rzi.u32.f64", |a: f64| if a.is_nan() { 1 << 31 } else { a as u32 });
    agrees1("cvt.rzi.s32.f16", |a: u16| f16::from_bits(a).to_f32() as i32);
}

#[test]
fn between_floats() {
    agrees1("cvt.f64.f32", |a: f32| f64::from(a));
    agrees1("cvt.rn.f32.f64", |a: f64| a as f32);
    agrees1("cvt.f32.f16", |a: u16| f16::from_bits(a).to_f32());
    agrees1("cvt.rn.f16.f32", |a: f32| if a.is_nan() { 0x7fff } else { f16::from_f32(a).to_bits() });
    agrees1("cvt.rni.f32.f32", f32::round_ties_even);
    agrees1("cvt.rzi.f32.f32", f32::trunc);
    agrees1("cvt.rmi.f64.f64", f64::floor);
    agrees1("cvt.rpi.f64.f64", f64::ceil);
}

#[test]
fn a_double_becomes_a_half_in_one_rounding() {
    // Just above the midpoint of 1 and the next half; as an f32 it would be the midpoint, and round down.
    let value = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    let body = format!("cvt.rn.f16.f64 %h0, 0d{:016X}; st.global.b16 [%mine], %h0;", value.to_bits());
    assert_eq!(clean(&body, (1, 1)), [0x3c01]);
}

#[test]
fn packing() {
    agrees3("mov.b64 D, {A, B};", |a: u32, b: u32, _: u32| u64::from(b) << 32 | u64::from(a));
    agrees3("mov.b32 D, {A, 0x1234};", |a: u16, _: u32, _: u32| 0x1234_0000 | u32::from(a));
    agrees3("mov.b64 {_, D}, A;", |a: u64, _: u32, _: u32| (a >> 32) as u32);
    agrees3("mov.b64 {%h0, %h1, %h2, %h3}, A; mov.b64 D, {%h3, %h0, %h1, %h2};", |a: u64, _: u32, _: u32| {
        a.rotate_left(16)
    });
}

#[test]
fn narrow_and_vector_accesses() {
    let rig = Rig::new();
    let (out, input) = (rig.upload(&[0; 12]), rig.upload(&[0x8182_8384, 2, 3, 4]));
    let body = "ld.global.nc.L1::no_allocate.v4.b32 {%r0, %r1, %r2, %r3}, [%in];
        st.global.cs.v4.b32 [%out], {%r3, %r2, 0f3F800000, -1};
        ld.global.s8 %d0, [%in+1]; st.global.b64 [%out+16], %d0;
        ld.global.u16 %r4, [%in+2]; st.global.b32 [%out+24], %r4;
        ld.global.v4.u8 {%h0, %h1, %h2, %h3}, [%in]; st.global.v2.u8 [%out+30], {%h3, %h0};
        ld.global.v2.s16 {%r5, %r6}, [%in]; st.global.v2.b32 [%out+32], {%r5, %r6};
        cvt.u64.u32 %d1, %slot; cvta.shared.u64 %d1, %d1; st.u32 [%d1+8], 77; ld.shared.u32 %r7, [tile+8];
        st.u32 [%out+40], %r7;
        mov.u64 %d2, params; ld.param.u32 %r8, [%d2+8]; st.global.u32 [%out+44], %r8;";
    rig.launch(body, (1, 1), [out, input]);
    let wanted = [
        4,
        3,
        0x3f80_0000,
        !0,
        0xffff_ff83,
        !0,
        0x8182,
        0x8481_0000,
        0xffff_8384,
        0xffff_8182,
        77,
        input as u32,
    ];
    assert_eq!(rig.download(out, 12), wanted);
    rig.assert_silent();
}

#[test]
fn atomics() {
    let total = |initial: u64, operation: &str| {
        let rig = Rig::new();
        let out = rig.upload(&[initial as u32, (initial >> 32) as u32]);
        rig.launch(&format!("sub.u32 %r1, %g, 7; cvt.s64.s32 %d1, %r1; {operation};"), (3, 40), [out, out]);
        let words = rig.download(out, 2);
        rig.assert_silent();
        u64::from(words[1]) << 32 | u64::from(words[0])
    };
    assert_eq!(total(0, "red.global.add.u32 [%out], %g"), 119 * 60);
    assert_eq!(total(u32::MAX.into(), "atom.global.add.u64 %d0, [%out], 1"), u64::from(u32::MAX) + 120);
    assert_eq!(total(0, "atom.inc.relaxed.gpu.u32 %r0, [%out], 49"), 120 % 50);
    assert_eq!(total(0, "red.global.dec.u32 [%out], 49"), 30);
    assert_eq!(total(0, "red.global.min.s64 [%out], %d1"), -7i64 as u64);
    assert_eq!(total(0, "red.global.max.s32 [%out], %r1"), 112);
    assert_eq!(total(0, "red.global.max.u32 [%out], %r1"), u32::MAX.into());
    assert_eq!(total(0, "red.global.or.b64 [%out], %d1"), !0);
    assert_eq!(total(!0, "red.global.and.b64 [%out], 0x500000003"), 0x5_0000_0003);
    assert_eq!(total(9, "red.global.xor.b32 [%out], 5"), 9);
    assert_eq!(total(0, "red.global.add.f32 [%out], 0f3F000000"), 60f32.to_bits().into());
    assert_eq!(total(0, "red.global.add.f64 [%out], 0.25"), 30f64.to_bits());
    assert_eq!(total(0, "atom.global.exch.b64 %d0, [%out], -2"), !1);
    let increment =
        "mov.b64 %d2, 0; again: add.u64 %d3, %d2, 0x100000001; atom.global.cas.b64 %d4, [%out], %d2, %d3;
        setp.ne.u64 %p0, %d4, %d2; mov.b64 %d2, %d4; @%p0 bra again";
    assert_eq!(total(0, increment), 120 * 0x1_0000_0001);
}
