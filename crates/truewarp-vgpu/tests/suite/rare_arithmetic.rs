//! What a recording of an H100 cannot show: newer cards' forms, refusals, and undefined bits.

use truewarp_driver::Gpu;
use truewarp_vgpu::Kind;

use crate::harness::{Rig, agrees3, assert_says, clean, module, twins};

/// The word that code leaves in `%r0`.
#[track_caller]
fn result(code: &str) -> u32 {
    clean(&format!("{code}; st.global.b32 [%mine], %r0;"), (1, 1))[0]
}

#[test]
fn pairs_of_singles() {
    let halves = |pair: u64| [pair as u32, (pair >> 32) as u32].map(f32::from_bits);
    let bits = |value: f32| u64::from(if value.is_nan() { 0x7fff_ffff } else { value.to_bits() });
    let agrees = |code: &str, formula: fn(f32, f32, f32) -> f32| {
        agrees3(code, |a: u64, b: u64, c: u64| {
            (0..2)
                .map(|at| bits(formula(halves(a)[at], halves(b)[at], halves(c)[at])) << (32 * at))
                .sum::<u64>()
        });
    };
    agrees("add.f32x2 D, A, B;", |a, b, _| a + b);
    agrees("sub.rn.f32x2 D, A, B;", |a, b, _| a - b);
    agrees("mul.f32x2 D, A, B;", |a, b, _| a * b);
    agrees("fma.rn.f32x2 D, A, B, C;", f32::mul_add);
    assert_eq!(
        result("mov.b64 %d0, {0f00000000, 0f3F800001}; mul.rp.f32x2 %d0, %d0, %d0; mov.b64 {_, %r0}, %d0"),
        0x3f80_0003
    );
}

#[test]
fn extremes_of_three() {
    assert_eq!(result("min.f32 %r0, 3.0, 0f7FC00000, -2.0"), (-2f32).to_bits());
    assert_eq!(result("max.abs.f32 %r0, 3.0, -4.0, -2.0"), 4f32.to_bits());
    assert_eq!(result("max.NaN.f32 %r0, 3.0, 1.0, 0f7FC00000"), 0x7fff_ffff);
    assert_eq!(result("max.ftz.f32 %r0, -1.0, -2.0, 0f00000001"), 0);
}

#[test]
fn mixed_precision() {
    let halves = "mov.b16 %h0, 0x3e00; mov.b16 %h1, 0x4040;";
    assert_eq!(result(&format!("{halves} add.f32.f16 %r0, %h0, 0.25")), 1.75f32.to_bits());
    assert_eq!(result(&format!("{halves} sub.sat.f32.bf16 %r0, %h1, 0.25")), 1f32.to_bits());
    assert_eq!(result(&format!("{halves} fma.rn.f32.bf16 %r0, %h0, %h1, 1.0")), 1.375f32.to_bits());
}

#[test]
fn formats_smaller_than_a_byte() {
    let narrow =
        |form: &str, operands: &str| result(&format!("cvt.{form} %h0, {operands}; cvt.u32.u16 %r0, %h0"));
    // The magnitudes of `e2m1` are 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
    assert_eq!(narrow("rn.satfinite.e2m1x2.f32", "2.5, -100.0"), 0x4f);
    assert_eq!(narrow("rn.satfinite.relu.e2m1x2.f32", "0f7FC00000, -1.0"), 0x70);
    assert_eq!(narrow("rn.satfinite.e2m3x2.f32", "7.5, -0.125"), 0x1f21);
    assert_eq!(narrow("rn.satfinite.e3m2x2.f32", "1e9, 1.25"), 0x1f0d);
    assert_eq!(narrow("rz.ue8m0x2.f32", "3.0, 0f7F800000"), 0x80ff);
    assert_eq!(narrow("rp.satfinite.ue8m0x2.f32", "3.0, 3e38"), 0x81fe);
    let widen = |form: &str, bits: u16| result(&format!("mov.b16 %h0, {bits}; cvt.rn.{form} %r0, %h0"));
    assert_eq!(widen("f16x2.e2m1x2", 0x79), 0x4600_b800);
    assert_eq!(widen("f16x2.e2m3x2", 0x1f21), 0x4780_b000);
    assert_eq!(widen("relu.f16x2.e3m2x2", 0x1f21), 0x4f00_0000);
    assert_eq!(widen("bf16x2.ue8m0x2", 0x7f00), 0x3f80_0040);
    assert_eq!(widen("bf16x2.ue8m0x2", 0xfffe), 0x7fff_7f00);
    assert_eq!(result("cvt.rn.satfinite.tf32.f32 %r0, 0f7F7FFFFF"), 0x7f7f_e000);
}

#[test]
fn a_product_and_a_sum_are_each_rounded() {
    assert_eq!(result("mul.f32 %r0, 0f3F800001, 0f3F800001; sub.f32 %r0, %r0, 0f3F800002"), 0);
}

#[test]
fn a_carry_outlives_branches() {
    let chain = "mov.u32 %r0, 0; mov.u32 %r1, 0; add.cc.u32 %r2, -1, 1;
        again: addc.cc.u32 %r2, -1, 0; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 3; @%p0 bra again;
        addc.u32 %r0, 40, 1";
    assert_eq!(result(chain), 42);
}

#[test]
fn doubtful_forms_are_refused() {
    let cases = [
        ("vadd.u32.u32.u32.sat %r0, %r0, %r0;", "disagree"),
        ("vadd.s32.s32.s32 %r0.h1, %r0, %r0, %r0;", "disagree"),
        ("vmad.u32.u32.u32.shr7 %r0, %r0, %r0, %r0;", "disagree"),
        ("vadd4.u32.u32.u32 %r0, %r0.b32, %r0, %r0;", "selectors of 4 parts"),
        ("vadd.u32.u32.u32 %r0, %r0.b7, %r0;", "selector"),
        ("fma.rz.bf16 %h0, %h0, %h0, %h0;", "only to nearest"),
        ("cvt.rs.f16x2.f32 %r0, %r0, %r0, %r0;", "cvt.rs.f16x2.f32"),
        ("cvt.rn.e4m3x2.f32 %h0, %r0, %r0;", "`.satfinite`"),
        ("sin.f32 %r0, %r0;", "`.approx`"),
        ("setp.lt.f16x2 %p0, %r0, %r0;", "two predicates"),
    ];
    for (body, phrase) in cases {
        assert_says(&Rig::new().gpu.load(&module(body), "test", 0).unwrap_err(), phrase);
    }
}

#[test]
fn no_form_panics_on_missing_operands() {
    let forms = [
        "add.cc.u32",
        "madc.hi.u32",
        "add.sat.s32",
        "min.s16x2",
        "dp4a.u32.u32",
        "sad.u32",
        "neg.s32",
        "bmsk.wrap.b32",
        "prmt.b32.f4e",
        "lop3.b32",
        "set.lt.u32.f32",
        "setp.lt.f32",
        "testp.normal.f32",
        "slct.u32.s32",
        "fma.rn.f16x2",
        "min.xorsign.abs.f32",
        "copysign.f32",
        "cvt.rn.f16x2.f32",
        "cvt.rn.f16x2.e4m3x2",
        "cvt.rz.ue8m0x2.f32",
        "cvt.pack.sat.u8.s32.b32",
        "vadd.u32.u32.u32",
        "vadd2.u32.u32.u32",
        "vmad.u32.u32.u32",
    ];
    for (form, operands) in forms.iter().flat_map(|form| [(form, ""), (form, "%r0")]) {
        assert_says(
            &Rig::new().gpu.load(&module(&format!("{form} {operands};")), "test", 0).unwrap_err(),
            form,
        );
    }
}

#[test]
fn an_undefined_element_spoils_only_itself() {
    // The low half of `%r1` is one as an `f16`, and its high half was never written.
    let cases = [
        ("add.f16x2 %r0, %r1, %r1", 0x4000),
        ("max.xorsign.abs.bf16x2 %r0, %r1, %r1", 0x3c00),
        ("set.eq.u32.f16x2 %r0, %r1, %r1", 0xffff),
        ("add.u16x2 %r0, %r1, %r1", 0x7800),
        ("vadd4.u32.u32.u32 %r0, %r1, %r1, 0", 0x7800),
        ("cvt.rn.f16x2.f32 %r0, %r9, 2.0", 0x4000),
        ("mov.b32 {%h0, _}, %r1; cvt.rzi.u32.f16 %r0, %h0", 1),
        ("mov.b32 {%h0, _}, %r1; cvt.f64.f16 %d0, %h0; cvt.rzi.u32.f64 %r0, %d0", 1),
        ("dp2a.lo.u32.u32 %r0, 1, %r1, 5", 5),
    ];
    for (code, low) in cases {
        let code = format!(
            "st.global.b16 [%item], 0x3c00; ld.global.b32 %r1, [%item]; {code}; and.b32 %r0, %r0, 0xffff"
        );
        assert_eq!(result(&code), low, "{code}");
    }
}

#[test]
fn moving_padding_is_not_computing_with_it() {
    let moves = [
        "lop3.b32 %r0, 0xff00, %r1, 7, 0xca;",
        "prmt.b32.ecr %r0, %r1, 0, 2;",
        "szext.clamp.u32 %r0, %r1, 16;",
        "slct.b32.s32 %r0, %r1, 0, 1;",
    ];
    for code in moves {
        let body = format!(
            "st.global.b8 [%item], 7;
             ld.global.b32 %r1, [%item]; // !
             {code} st.global.b32 [%mine], %r0;"
        );
        twins(&body, (1, 1), (code, "lop3.b32 %r0, %r1, -1, 0, 0x96;"), Kind::Uninit);
    }
}
