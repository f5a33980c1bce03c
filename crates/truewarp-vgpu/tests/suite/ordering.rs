//! Protocols between blocks.

use std::collections::BTreeSet;

use truewarp_vgpu::{Kind, Severity};

use crate::harness::{Rig, clean, findings_with, twins};

/// The last block writes a word and raises a flag; block 0 waits for the flag and reads the word.
fn message(send: &str, receive: &str, then: &str) -> String {
    format!(
        "setp.eq.u32 %p0, %b, 0; @%p0 bra wait;
        st.global.b32 [%in], 42; // !
        {send} [%out+4], 1; ret;
        wait: {receive} %r0, [%out+4]; setp.eq.u32 %p1, %r0, 0; @%p1 bra wait; {then}
        ld.global.b32 %r1, [%in]; // !
        st.global.b32 [%out], %r1;"
    )
}

#[test]
fn release_and_acquire() {
    let body = message("st.release.gpu.b32", "ld.acquire.gpu.b32", "");
    assert_eq!(clean(&body, (2, 1)), [42, 1]);
    for weakened in [("release", "relaxed"), ("acquire", "relaxed"), ("release.gpu", "release.cta")] {
        twins(&body, (2, 1), weakened, Kind::Race);
    }
}

#[test]
fn fences_round_volatile_flags() {
    let body = message("membar.gl; st.volatile.b32", "ld.volatile.b32", "fence.acq_rel.gpu;");
    for weakened in
        [("membar.gl;", ""), ("fence.acq_rel.gpu;", ""), ("membar.gl", "membar.cta"), ("rel.gpu", "rel.cta")]
    {
        twins(&body, (2, 1), weakened, Kind::Race);
    }
}

#[test]
fn a_one_sided_fence_works_on_its_own_side() {
    let body = message("fence.release.gpu; st.relaxed.gpu.b32", "ld.relaxed.gpu.b32", "fence.acquire.gpu;");
    for swapped in [("fence.release", "fence.acquire"), ("fence.acquire", "fence.release")] {
        twins(&body, (2, 1), swapped, Kind::Race);
    }
}

#[test]
fn a_release_or_an_acquire_extends_to_strong_accesses_at_its_address() {
    let send = "st.release.gpu.b32 [%out+4], 0; st.relaxed.gpu.b32";
    twins(&message(send, "ld.acquire.gpu.b32", ""), (2, 1), ("[%out+4], 0", "[%in+4], 0"), Kind::Race);
    let then = "st.relaxed.gpu.b32 [%out+4], 0; ld.acquire.gpu.b32 %r2, [%out+4];";
    twins(
        &message("st.release.gpu.b32", "ld.relaxed.gpu.b32", then),
        (2, 1),
        ("%r2, [%out+4]", "%r2, [%out]"),
        Kind::Race,
    );
}

#[test]
fn whoever_has_seen_a_flag_may_reset_it() {
    let body = "setp.eq.u32 %p0, %b, 0; @%p0 bra wait;
        st.relaxed.gpu.b32 [%out], 1; ret; // !
        wait: ld.relaxed.gpu.b32 %r0, [%out]; setp.eq.u32 %p1, %r0, 0; @%p1 bra wait;
        st.b32 [%out], 2; // !";
    twins(body, (2, 1), ("ld.relaxed.gpu.b32 %r0, [%out]", "mov.u32 %r0, 1"), Kind::Race);
}

#[test]
fn each_lane_may_read_again_the_flag_that_it_has_seen() {
    // The flags lie on different pages, and the lanes see them at different times.
    let body = "mad.wide.u32 %d0, %t, 4096, %in; setp.eq.u32 %p0, %b, 0; @%p0 bra wait; add.u32 %r0, %t, 1;
        st.relaxed.gpu.b32 [%d0], %r0; ret;
        wait: ld.relaxed.gpu.b32 %r0, [%d0]; setp.eq.u32 %p1, %r0, 0; @%p1 bra wait;
        ld.b32 %r0, [%d0]; st.global.b32 [%mine], %r0;";
    let rig = Rig::new();
    let out = rig.unwritten(8);
    rig.launch(body, (2, 8), [out, rig.upload(&[0; 8 * 1024])]);
    assert!(rig.download(out, 8).into_iter().eq(1..=8));
    rig.assert_silent();
}

#[test]
fn a_write_after_the_fence_is_not_released() {
    let body = message("fence.sc.gpu; st.relaxed.gpu.b32", "ld.acquire.gpu.b32", "");
    let early = body.replace("st.global.b32 [%in]", "membar.gl; st.global.b32 [%in]");
    twins(&early, (2, 1), ("fence.sc.gpu;", ""), Kind::Race);
}

const LAST_BLOCK: &str = "st.global.b32 [%item], %b; // !
    bar.sync 0; setp.eq.u32 %p0, %t, 0; mov.u32 %r0, %nctaid.x; sub.u32 %r0, %r0, 1; mov.pred %p1, 0;
    @%p0 atom.acq_rel.gpu.global.inc.u32 %r1, [%out], %r0; @%p0 setp.eq.u32 %p1, %r1, %r0;
    bar.red.or.pred %p2, 0, %p1; @!%p2 ret; mov.u32 %r2, 0; mov.u32 %r3, 0;
    next: mad.lo.u32 %r4, %r2, 64, %t; mad.wide.u32 %d0, %r4, 4, %in;
    ld.global.b32 %r5, [%d0]; // !
    add.u32 %r3, %r3, %r5; add.u32 %r2, %r2, 1; setp.le.u32 %p3, %r2, %r0; @%p3 bra next;
    mad.wide.u32 %d1, %t, 4, %out; st.global.b32 [%d1], %r3;";

#[test]
fn the_last_block_sees_every_block() {
    assert_eq!(clean(LAST_BLOCK, (50, 64))[..64], [49 * 25; 64]);
    for weakened in
        [("acq_rel", "relaxed"), ("acq_rel", "release"), ("acq_rel", "acquire"), ("bar.sync 0;", "")]
    {
        twins(LAST_BLOCK, (50, 64), weakened, Kind::Race);
    }
}

#[test]
fn every_thread_may_fence_and_one_raise_the_flag_after_a_barrier() {
    let body = LAST_BLOCK.replace("bar.sync 0;", "membar.gl; bar.sync 0;").replace("acq_rel", "acquire");
    assert_eq!(clean(&body, (20, 64))[..64], [19 * 10; 64]);
    for weaker in ["setp.lt.u32 %p4, %t, 63; @%p4 membar.gl;", "membar.cta;"] {
        twins(&body, (20, 64), ("membar.gl;", weaker), Kind::Race);
    }
    twins(&body, (20, 64), ("bar.sync 0;", "bar.warp.sync -1;"), Kind::Race);
    let one_warp = body.replace("bar.sync 0;", "bar.warp.sync -1;").replace("%r2, 64", "%r2, 32");
    twins(&one_warp, (20, 32), ("bar.warp.sync -1;", ""), Kind::Race);
}

#[test]
fn a_missing_acquire_is_a_note_only_before_a_write() {
    let severity = |body: &str, weaker| twins(body, (20, 64), ("acq_rel", weaker), Kind::Race).severity();
    let clears = LAST_BLOCK.replace("ld.global.b32 %r5, [%d0];", "mov.u32 %r5, 0; st.global.b32 [%d0], -1;");
    assert_eq!(severity(LAST_BLOCK, "release"), Severity::Error);
    assert_eq!(severity(&clears, "release"), Severity::Note);
    assert_eq!(severity(&clears, "acquire"), Severity::Error);
}

#[test]
fn the_last_block_sees_every_reduction() {
    let body = "red.relaxed.gpu.global.add.u32 [%out+4], 1; // !
        bar.sync 0; setp.ne.u32 %p0, %t, 0; @%p0 ret;
        atom.acq_rel.gpu.global.inc.u32 %r0, [%out], 19; setp.ne.u32 %p1, %r0, 19; @%p1 ret;
        ld.global.b32 %r1, [%out+4]; // !
        st.global.b32 [%out+8], %r1;";
    assert_eq!(clean(body, (20, 96))[..3], [0, 1920, 1920]);
    twins(body, (20, 96), ("acq_rel", "relaxed"), Kind::Race);
}

#[test]
fn whoever_draws_the_last_ticket_may_reset_the_counter() {
    let body = "atom.global.add.u32 %r0, [%out], 1; setp.eq.u32 %p0, %r0, 319; @%p0 st.global.b32 [%out], 7;";
    assert_eq!(clean(body, (5, 64))[0], 7);
    assert_eq!(findings_with(body, (5, 64), ("319", "100"), 0)[0].kind(), Kind::Race);
}

#[test]
fn a_lock_shared_by_lanes_warps_and_blocks() {
    let body =
        "take: atom.acquire.gpu.global.cas.b32 %r0, [%out+4], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra take;
        ld.global.b32 %r1, [%out]; // !
        add.u32 %r1, %r1, 1;
        st.global.b32 [%out], %r1; // !
        st.release.gpu.global.b32 [%out+4], 0;";
    assert_eq!(clean(body, (3, 40))[0], 120);
    twins(body, (3, 40), ("acquire", "relaxed"), Kind::Race);
}

/// Each block adds 1. Its word of `%in` is 0, or a count with bit 30 (its own) or bit 31 (all so far).
/// It writes its exclusive prefix to `%out`, and beside that how many partial counts it met.
const LOOK_BACK: &str = "mad.wide.u32 %d0, %b, 4, %in; setp.eq.u32 %p0, %t, 0;
    @%p0 st.relaxed.gpu.global.b32 [%d0], 0x40000001;
    mov.u32 %r0, 0; mov.u32 %r9, 0; sub.u32 %r1, %b, %t;
    window: sub.u32 %r1, %r1, 1; mov.u32 %r2, 0x80000000; setp.lt.s32 %p1, %r1, 0; @%p1 bra got; mov.u32 %r8, 0;
    poll: mad.wide.u32 %d1, %r1, 4, %in; ld.relaxed.gpu.global.b32 %r2, [%d1]; setp.ne.u32 %p2, %r2, 0; @%p2 bra got;
    nanosleep.u32 20; add.u32 %r8, %r8, 1; setp.lt.u32 %p2, %r8, 0x1000000; @%p2 bra poll; trap;
    got: setp.lt.s32 %p3, %r2, 0; vote.sync.ballot.b32 %r3, %p3, -1; brev.b32 %r4, %r3; clz.b32 %r4, %r4;
    setp.le.u32 %p4, %t, %r4; and.b32 %r2, %r2, 0xffffff; selp.b32 %r2, %r2, 0, %p4;
    redux.sync.add.u32 %r5, %r2, -1; add.u32 %r0, %r0, %r5; add.u32 %r9, %r9, %r4;
    sub.u32 %r1, %r1, 31; setp.eq.u32 %p5, %r3, 0; @%p5 bra window;
    add.u32 %r6, %r0, 0x80000001; @%p0 st.relaxed.gpu.global.b32 [%d0], %r6;
    mad.wide.u32 %d2, %b, 8, %out; @%p0 st.global.v2.b32 [%d2], {%r0, %r9};";

fn look_back(body: &str, seed: u64) -> (Rig, Vec<u32>) {
    let rig = Rig::with(|config| config.seed = seed);
    let (out, states) = (rig.unwritten(400), rig.upload(&[0; 200]));
    rig.launch(body, (200, 32), [out, states]);
    let words = rig.download(out, 400);
    (rig, words)
}

#[test]
fn look_back_meets_partial_states_in_an_order_that_the_seed_fixes() {
    let mut schedules = BTreeSet::new();
    for seed in 0..4 {
        let (rig, words) = look_back(LOOK_BACK, seed);
        rig.assert_silent();
        assert!(words.iter().step_by(2).copied().eq(0..200));
        assert!(words.iter().skip(1).step_by(2).filter(|&&partials| partials > 0).count() > 50);
        assert_eq!(look_back(LOOK_BACK, seed).1, words);
        schedules.insert(words);
    }
    assert_eq!(schedules.len(), 4);
}

#[test]
fn look_back_needs_strong_accesses() {
    let (rig, _) = look_back(&LOOK_BACK.replace("ld.relaxed.gpu", "ld"), 0);
    assert!(rig.findings().iter().any(|finding| finding.kind() == Kind::Race));
}

#[test]
fn look_back_on_a_state_that_never_comes_is_a_deadlock_and_not_a_timeout() {
    let (rig, _) = look_back(&LOOK_BACK.replace("setp.eq.u32 %p0, %t, 0", "setp.eq.u32 %p0, %t, 99"), 0);
    assert_eq!(rig.only_finding().kind(), Kind::Deadlock);
}
