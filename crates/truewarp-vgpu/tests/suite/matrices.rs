//! Matrix instructions under the checks. The drop-in runtime's tests replay their arithmetic.

use truewarp_vgpu::Kind;

use crate::harness::{Rig, clean, findings_with, module, twins};

/// Fills `tile` with ones, as halves.
const FILL: &str = "mov.u32 %r20, tile; mad.lo.u32 %r21, %t, 32, %r20; mov.b32 %r22, 0x3c003c00;
    st.shared.v4.b32 [%r21], {%r22, %r22, %r22, %r22}; st.shared.v4.b32 [%r21+16], {%r22, %r22, %r22, %r22};";
const EIGHT: &str = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}";

#[test]
fn a_fragment_must_fit_and_its_rows_be_aligned() {
    for layout in ["row", "col"] {
        let body = format!(
            "{FILL}\nwmma.load.a.sync.aligned.{layout}.m16n16k16.shared.f16 {EIGHT}, [tile+16], 32; // !"
        );
        twins(&body, (1, 32), ("+16], 32", "+48], 32"), Kind::OutOfBounds);
        twins(&body, (1, 32), ("+16], 32", "+8], 32"), Kind::Misaligned);
        twins(&body, (1, 32), ("+16], 32", "+16], 20"), Kind::Misaligned);
    }
}

#[test]
fn matrices_race_with_other_warps_but_not_with_their_own() {
    let body = "setp.lt.u32 %p0, %t, 32; mov.u32 %r0, tile; mad.lo.u32 %r0, %lane, 16, %r0;
        @%p0 stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r0], {%t}; // !
        @%p0 ld.shared.b32 %r1, [%slot]; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r1}, [%r0]; // !
        st.global.b32 [%mine], %r1;";
    assert!(clean(body, (1, 64)).into_iter().eq((0..32).chain(0..32)));
    twins(body, (1, 64), ("bar.sync 0;", ""), Kind::Race);
}

#[test]
fn an_undefined_element_spoils_only_its_own_row() {
    // Lane 5 loads nothing, and is in the four that holds row 1.
    let body = format!(
        "{FILL} setp.eq.u32 %p0, %t, 5; mov.b32 %r0, %r22;
        @%p0 ld.global.b32 %r0, [%item]; // !
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{%r1, %r2, %r3, %r4}}, {{%r0, %r22}}, {{%r22}}, {{0, 0, 0, 0}};
        st.global.b32 [%mine], %r3;"
    );
    assert_eq!(clean(&body, (1, 32)), [8f32.to_bits(); 32]);
    twins(&body, (1, 32), ("[%mine], %r3", "[%mine], %r1"), Kind::Uninit);
}

#[test]
fn the_whole_warp_must_take_part() {
    let body = "setp.ge.u32 %p0, %t, 32; @%p0 exit;
        mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, %r1}, {%t}, {%t}, {0, 0}; // !";
    twins(body, (1, 64), ("%t, 32", "%t, 16"), Kind::BarrierDivergence);
    assert_eq!(findings_with(body, (1, 48), ("%t, 32", "%t, 64"), 0)[0].kind(), Kind::BarrierDivergence);
}

#[test]
fn forms_that_are_not_modelled_are_refused() {
    for form in
        ["m8n8k4.row.col.f32.f16.f16.f32", "m16n8k16.row.col.f16.bf16.bf16.f16", "sp.m16n8k32.row.col"]
    {
        let rig = Rig::new();
        let error = rig.launch_on(rig.stream, &module(&format!("mma.sync.aligned.{form};")), (1, 32), [0; 2]);
        assert!(error.unwrap_err().to_string().contains("not supported"));
    }
}
