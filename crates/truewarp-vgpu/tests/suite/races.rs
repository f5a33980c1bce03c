//! Races within a block, and the patterns that are only notes.

use truewarp_vgpu::{Kind, Severity};

use crate::harness::{Rig, assert_says, clean, findings_with, twins};

#[test]
fn a_missing_barrier_between_warps() {
    let body = "st.shared.b32 [%slot], %t; // !
        bar.sync 0; xor.b32 %r0, %slot, 128;
        ld.shared.b32 %r1, [%r0]; // !
        st.global.b32 [%mine], %r1;";
    let finding = twins(body, (3, 64), ("bar.sync 0;", ""), Kind::Race);
    for phrase in ["shared array `tile`", "warp 0, lane 0", "warp 1, lane 0", "put a barrier"] {
        assert_says(&finding, phrase);
    }
}

#[test]
fn a_missing_barrier_before_a_tile_is_reused() {
    let body = "st.shared.b32 [%slot], %t; bar.sync 0;
        ld.shared.b32 %r1, [tile]; // !
        barrier.sync 0;
        st.shared.b32 [%slot], 500; // !";
    twins(body, (1, 256), ("barrier.sync 0;", "bar.warp.sync -1;"), Kind::Race);
}

#[test]
fn lockstep_and_shuffles_order_nothing() {
    let body = "st.shared.b32 [%slot], %t; // !
        bar.warp.sync -1; xor.b32 %r0, %slot, 4;
        ld.shared.b32 %r1, [%r0]; // !
        st.global.b32 [%mine], %r1;";
    for instead in ["", "shfl.sync.idx.b32 %r2, %t, 0, 31, -1;"] {
        assert_says(&twins(body, (1, 32), ("bar.warp.sync -1;", instead), Kind::Race), "warp barrier");
    }
}

#[test]
fn a_warp_barrier_orders_only_its_members() {
    let body = "setp.lt.u32 %p0, %t, 16; selp.b32 %r2, 0xffff, 0xffff0000, %p0;
        st.shared.b32 [%slot], %t; // !
        bar.warp.sync %r2; xor.b32 %r0, %slot, 32;
        ld.shared.b32 %r1, [%r0]; // !";
    twins(body, (1, 32), ("%slot, 32", "%slot, 64"), Kind::Race);
}

#[test]
fn warp_barriers_chain() {
    let body = "setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p2, %t, 2;
        @%p0 st.global.b32 [%out], 1; // !
        @!%p2 bar.warp.sync 3; @!%p0 bar.warp.sync 6;
        @%p2 ld.global.b32 %r0, [%out]; // !
        bar.sync 0;";
    twins(body, (1, 3), ("@!%p2 bar.warp.sync 3;", ""), Kind::Race);
}

#[test]
fn neighbouring_bytes_do_not_conflict() {
    let body = "cvt.u64.u32 %d0, %g; add.u64 %d0, %d0, %out;
        st.global.b8 [%d0], %g; // !
        ld.global.u8 %r0, [%d0]; // !";
    twins(body, (3, 33), ("ld.global.u8 %r0, [%d0]", "ld.global.u8 %r0, [%d0+1]"), Kind::Race);
}

#[test]
fn a_block_barrier_does_not_order_blocks() {
    let body = "st.global.b32 [%mine], %g; // !
        bar.sync 0; xor.b32 %r0, %g, 1; mad.wide.u32 %d0, %r0, 4, %out;
        ld.global.b32 %r1, [%d0]; // !";
    assert_says(&twins(body, (2, 32), ("%g, 1", "%g, 32"), Kind::Race), "block 1");
}

#[test]
fn a_shared_histogram() {
    let body = "st.shared.b32 [%slot], 0; bar.sync 0; and.b32 %r0, %t, 3; mov.u32 %r1, tile; mad.lo.u32 %r0, %r0, 4, %r1;
        red.shared.add.u32 [%r0], 1; // !
        barrier.sync 0;
        ld.shared.b32 %r2, [%r0]; // !
        st.global.b32 [%mine], %r2;";
    assert_eq!(clean(body, (2, 256)), [64; 512]);
    assert_eq!(twins(body, (2, 256), ("barrier.sync 0;", ""), Kind::Race).severity(), Severity::Error);
}

#[test]
fn a_table_may_update_part_of_a_slot_that_it_claims_whole() {
    let body = "atom.gpu.global.cas.b64 %d0, [%out], 0, 1; red.gpu.global.add.u32 [%out+4], 1;";
    for (change, severity) in [
        (("", ""), Severity::Note),
        (("red.gpu", "red.cta"), Severity::Error),
        (("cas.b64 %d0, [%out], 0,", "max.u64 %d0, [%out],"), Severity::Error),
    ] {
        let worst = findings_with(body, (2, 1), change, 0).iter().map(|it| it.severity()).max();
        assert_eq!(worst, Some(severity), "{change:?}");
    }
}

#[test]
fn writes_of_the_same_value_are_a_note() {
    let body = "st.volatile.global.b32 [%out], 7; // !";
    assert_eq!(twins(body, (2, 64), (".volatile", ""), Kind::Race).severity(), Severity::Note);
    let differing = (".volatile.global.b32 [%out], 7", ".global.b32 [%out], %t");
    assert_eq!(twins(body, (1, 2), differing, Kind::Race).severity(), Severity::Error);
}

#[test]
fn atomics_must_share_a_scope_and_a_size() {
    twins("atom.gpu.global.add.u32 %r0, [%out], 1; // !", (2, 32), (".gpu", ".cta"), Kind::Race);
    let body = "red.global.add.u32 [%out], 1; // !
        ld.relaxed.gpu.global.b32 %d0, [%out]; // !";
    twins(body, (1, 2), ("global.b32", "global.b64"), Kind::Race);
}

#[test]
fn a_barrier_of_one_tile_does_not_hide_a_reader_in_another() {
    for reader in ["%t, 3", "%t, 19"] {
        let body = format!(
            "st.shared.b32 [%slot], 0; bar.sync 0; setp.lt.u32 %p0, %t, 4; setp.eq.or.u32 %p1, {reader}, %p0;
            @%p1 ld.shared.b32 %r0, [tile]; // !
            @%p0 ld.shared.b32 %r0, [tile+4]; bar.warp.sync -1; setp.eq.u32 %p2, %t, 1;
            @%p2 st.shared.b32 [tile], 1; // !"
        );
        let narrower = if reader.ends_with("19") {
            "@%p0 bar.warp.sync 15"
        } else {
            "setp.lt.u32 %p0, %t, 2; @%p0 bar.warp.sync 3"
        };
        twins(&body, (1, 32), ("bar.warp.sync -1", narrower), Kind::Race);
    }
}

#[test]
fn a_narrow_access_meets_an_earlier_wide_one() {
    let body = "mad.wide.u32 %d0, %lane, 16, %in; setp.lt.u32 %p0, %g, 32;
        @%p0 st.global.v4.b32 [%d0], {1, 2, 3, 4}; // !
        setp.eq.u32 %p1, %g, 255;
        @%p1 st.global.b8 [%in+512], 9; // !";
    assert_says(&twins(body, (2, 128), ("+512", "+511"), Kind::Race), "offset 511");
}

#[test]
fn an_old_access_outlasts_many_new_ones() {
    let body = "setp.eq.u32 %p0, %g, 0; setp.eq.u32 %p1, %g, 1; mov.u32 %r0, 0;
        @%p0 st.global.b32 [%in], 1;
        more: st.global.b32 [%mine], %r0; add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 270000; @%p2 bra more;
        @%p1 st.global.b32 [%in], 2;";
    let rig = Rig::new();
    rig.run(body, (1, 2));
    assert_says(&rig.only_finding(), "lane 0");
}
