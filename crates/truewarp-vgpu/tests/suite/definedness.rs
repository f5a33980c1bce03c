//! Undefined values: what may be done with them, and what may not.

use truewarp_driver::Gpu;
use truewarp_vgpu::{Kind, Severity};

use crate::harness::{Rig, assert_says, checked, clean, twins};

#[test]
fn a_branch_names_the_load_and_the_use() {
    let body = "st.global.b32 [%item], 1;
        ld.global.b32 %r0, [%item]; // !
        st.shared.b32 [%slot], %r0; ld.shared.b32 %r1, [%slot]; add.u32 %r1, %r1, 1; setp.eq.u32 %p0, %r1, 7;
        @%p0 bra end; // !
        end:";
    assert_says(&twins(body, (2, 32), ("st.global.b32 [%item], 1;", ""), Kind::Uninit), "allocation 2");
}

#[test]
fn an_address_from_shared_memory_that_this_block_did_not_write() {
    let body = "setp.eq.u32 %p0, %b, 0; st.shared.b32 [%slot], 0;
        ld.shared.b32 %r0, [%slot]; // !
        mad.wide.u32 %d0, %r0, 4, %out;
        ld.global.b32 %r1, [%d0]; // !";
    twins(body, (2, 32), ("st.shared", "@%p0 st.shared"), Kind::Uninit);
}

#[test]
fn a_register_that_one_path_leaves_unwritten() {
    let body = "mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 8; @%p0 mov.u32 %r0, 1; setp.eq.u32 %p1, %r0, 1;
        @%p1 st.global.b32 [%mine], 1; // !";
    assert_eq!(twins(body, (1, 32), ("mov.u32 %r0, 0;", ""), Kind::Uninit).count(), 24);
}

#[test]
fn a_computed_result_is_an_error_on_the_host() {
    let body = "st.global.b32 [%item], 0;
        atom.global.add.u32 %r0, [%item], 1; // !
        ld.global.b32 %r1, [%item]; st.global.b8 [%mine], %r1;";
    assert_eq!(
        twins(body, (1, 32), ("st.global.b32 [%item], 0;", ""), Kind::Uninit).severity(),
        Severity::Error
    );
}

#[test]
fn padding_may_be_loaded_and_masked_away() {
    let extractions = [
        "and.b32 %r1, %r0, 255;",
        "bfe.u32 %r1, %r0, 0, 8;",
        "prmt.b32 %r1, %r0, 0, 0x4440;",
        "shl.b32 %r1, %r0, 24; shr.s32 %r1, %r1, 24;",
        "cvt.u16.u32 %h0, %r0; and.b16 %h0, %h0, 255; cvt.u32.u16 %r1, %h0;",
        "mov.b64 %d0, {%r9, %r0}; shr.u64 %d0, %d0, 32; cvt.u32.u8 %r1, %d0;",
        "mul.lo.u32 %r1, %r0, 65536; bfe.u32 %r1, %r1, 16, 8;",
        "or.b32 %r1, %r0, -256; add.u32 %r1, %r1, 256;",
    ];
    for extraction in extractions {
        let body = format!(
            "st.global.b8 [%item], 9; ld.global.b32 %r0, [%item]; {extraction}
             setp.eq.u32 %p0, %r1, 9; @%p0 st.global.b32 [%mine], %r1;"
        );
        assert_eq!(clean(&body, (1, 32)), [9; 32], "{extraction}");
    }
}

#[test]
fn a_mask_that_keeps_one_bit_of_padding() {
    let body = "st.global.b8 [%item], 0;
        ld.global.b32 %r0, [%item]; // !
        and.b32 %r1, %r0, 0x0ff; setp.eq.u32 %p0, %r1, 0;
        @%p0 bra end; // !
        end:";
    twins(body, (1, 1), ("0x0ff", "0x1ff"), Kind::Uninit);
}

#[test]
fn speculation_that_is_discarded() {
    let speculate =
        "setp.lt.u32 %p0, %t, 20; @%p0 mov.u32 %r0, 3; mul.lo.u32 %r1, %r0, %r0; setp.eq.u32 %p1, %r1, 9;";
    let discards = [
        "selp.b32 %r2, %r1, 0, %p0;",
        "mov.u32 %r2, 0; @%p0 mov.u32 %r2, %r1;",
        "and.pred %p1, %p1, %p0; selp.b32 %r2, 9, 0, %p1;",
        "mov.u32 %r3, 0; @%p1 mov.u32 %r3, 9; selp.b32 %r2, %r3, 0, %p0;",
        "shfl.sync.up.b32 %r3, %r1, 1, 0, -1; selp.b32 %r2, %r3, 0, %p0;",
        "vote.sync.ballot.b32 %r3, %p1, -1; and.b32 %r3, %r3, 9; selp.b32 %r2, %r3, 0, %p0;",
    ];
    for discard in discards {
        let found = clean(&format!("{speculate} {discard} st.global.b32 [%mine], %r2;"), (1, 32));
        assert_eq!(found, (0..32).map(|lane| if lane < 20 { 9 } else { 0 }).collect::<Vec<_>>(), "{discard}");
    }
}

#[test]
fn a_comparison_that_the_defined_bits_decide() {
    let body = "and.b32 %r1, %r0, 15; setp.lt.u32 %p0, %r1, 16;
        @%p0 st.global.b32 [%mine], 1; // !";
    twins(body, (1, 1), ("16", "8"), Kind::Uninit);
}

#[test]
fn padding_may_reach_the_host_but_a_missing_element_may_not() {
    let rig = Rig::new();
    let (pairs, copy) = (rig.unwritten(2048), rig.unwritten(2049));
    let write_pairs = "mad.wide.u32 %d0, %g, 16, %out; st.global.b8 [%d0], 1; st.global.b64 [%d0+8], 2;";
    let copy_out = || {
        checked!(rig.gpu.copy(rig.stream, pairs, copy, 8192)).unwrap();
        rig.download(copy, 2048)
    };
    rig.launch(write_pairs, (1, 511), [pairs; 2]);
    copy_out();
    let finding = rig.only_finding();
    assert_eq!((finding.kind(), finding.severity()), (Kind::Uninit, Severity::Warning));
    assert_says(&finding, "offset 8176");
    rig.launch(write_pairs, (1, 512), [pairs; 2]);
    assert!(copy_out().chunks(4).all(|pair| pair[0] as u8 == 1 && pair[2..] == [2, 0]));
    rig.assert_silent();
    rig.download(copy + 8192, 1);
    assert_eq!(rig.only_finding().severity(), Severity::Warning);
}

#[test]
fn overwriting_a_computed_byte_leaves_only_padding() {
    let body = "add.u32 %r1, %r0, 1; st.global.b32 [%mine], %r0; st.global.b8 [%mine], %r1; st.global.b8 [%mine], 1;";
    assert_eq!(clean(body, (1, 1))[0] as u8, 1);
}

#[test]
fn an_exclusive_scan_by_subtraction_is_defined_up_to_the_first_undefined_item() {
    for (written, step) in [
        (10, "@%p1 add.u32 %r2, %r2, %r1; mov.u32 %r1, %r2;"),
        (0, "@%p1 add.u32 %r2, %r2, %r1; mov.u32 %r1, %r2;"),
        (10, "selp.b32 %r2, %r2, 0, %p1; add.u32 %r1, %r1, %r2;"),
        (0, "add.u32 %r2, %r1, %r2; selp.b32 %r1, %r2, %r1, %p1;"),
    ] {
        let steps = [1, 2, 4, 8, 16].map(|by| format!("shfl.sync.up.b32 %r2|%p1, %r1, {by}, 0, -1; {step}"));
        let body = format!(
            "setp.lt.u32 %p0, %t, {written}; @%p0 st.global.b32 [%item], 3;
            ld.global.b32 %r0, [%item]; // !
            mov.u32 %r1, %r0; {} sub.u32 %r1, %r1, %r0;
            setp.le.u32 %p0, %t, {written}; @%p0 st.global.b32 [%mine], %r1;",
            steps.concat()
        );
        assert_eq!(clean(&body, (1, 32))[written], 3 * written as u32);
        let (right, wrong) =
            (format!("le.u32 %p0, %t, {written}"), format!("le.u32 %p0, %t, {}", written + 1));
        twins(&body, (1, 32), (&right, &wrong), Kind::Uninit);
    }
}

#[test]
fn a_difference_cancels_only_the_very_term_that_was_added() {
    let body = "mov.u64 %d4, 0x700000007;
        ld.global.b64 %d1, [%in]; // !
        ld.global.b64 %d2, [%in+8];
        add.u64 %d3, %d1, %d4; sub.u64 %d3, %d3, %d1; cvt.u32.u64 %r0, %d3; st.global.b32 [%mine], %r0;";
    assert_eq!(clean(body, (1, 4)), [7; 4]);
    twins(body, (1, 4), ("%d3, %d3, %d1", "%d3, %d3, %d2"), Kind::Uninit);
}
