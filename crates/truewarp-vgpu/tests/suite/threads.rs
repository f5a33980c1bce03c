//! Launches long enough for their blocks to run ahead, on one thread and on several.

use std::collections::BTreeSet;

use truewarp_vgpu::Kind;

use crate::harness::Rig;

const SHAPE: (u32, u32) = (96, 64);
const THREADS: u32 = SHAPE.0 * SHAPE.1;
const ROUNDS: u32 = 150;

/// Leaves a number in `%r1`, by work that needs only shared memory. `%p1` holds in the later blocks,
/// which start well after the launch has proved long.
fn after_work(body: &str) -> String {
    let (top, body) = body.split_once("/* kernel */").unwrap_or(("", body));
    format!(
        "{top} /* kernel */ mov.u32 %r1, %g; mov.u32 %r2, 0; xor.b32 %r3, %slot, 132;
         WORK: st.shared.u32 [%slot], %r1; bar.sync 0; ld.shared.u32 %r4, [%r3]; bar.sync 0;
         mad.lo.u32 %r1, %r1, 3, %r4; add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, {ROUNDS}; @%p0 bra WORK;
         setp.ge.u32 %p1, %b, 48;
         {body}"
    )
}

fn work() -> Vec<u32> {
    let round =
        |old: Vec<u32>| (0..old.len()).map(|g| old[g].wrapping_mul(3).wrapping_add(old[g ^ 33])).collect();
    (0..ROUNDS).fold((0..THREADS).collect(), |values, _| round(values))
}

/// The output, and each finding's kind, count and text.
type Outcome = (Vec<u32>, Vec<(Kind, u64, String)>);

/// One outcome for each of a few seeds, which neither the number of threads nor the shortcuts may change.
#[track_caller]
fn outcomes(body: &str) -> [Outcome; 2] {
    let run = |seed, threads| -> Outcome {
        let rig = Rig::with(|config| {
            (config.seed, config.threads, config.shortcuts) = (seed, threads, threads != 2)
        });
        let output = rig.run(&after_work(body), SHAPE);
        (output, rig.findings().iter().map(|it| (it.kind(), it.count(), it.to_string())).collect())
    };
    [0, 1].map(|seed| {
        let alone = run(seed, 1);
        for threads in [2, 5] {
            let together = run(seed, threads);
            assert_eq!(together.1, alone.1, "findings with seed {seed} on {threads} threads");
            assert!(together.0 == alone.0, "the output differs with seed {seed} on {threads} threads");
        }
        alone
    })
}

#[track_caller]
fn assert_clean(body: &str, wanted: impl IntoIterator<Item = u32>) {
    let wanted: Vec<_> = wanted.into_iter().collect();
    for (output, findings) in outcomes(body) {
        assert_eq!(findings, []);
        assert!(output == wanted, "the output is wrong");
    }
}

/// `wanted` has each finding's kind and count.
#[track_caller]
fn assert_finds(body: &str, wanted: &[(Kind, u64)]) {
    for (_, findings) in outcomes(body) {
        assert_eq!(findings.iter().map(|it| (it.0, it.1)).collect::<Vec<_>>(), wanted, "{findings:#?}");
    }
}

#[test]
fn a_block_reads_what_it_has_stored() {
    let work = work();
    assert_clean(
        "st.global.u32 [%item], %r1; bar.sync 0; xor.b64 %item, %item, 132;
         ld.global.u32 %r6, [%item]; st.global.u32 [%mine], %r6;
         ld.global.u32 %r5, [%mine]; add.u32 %r5, %r5, 1; st.global.u32 [%mine], %r5;",
        (0..work.len()).map(|g| work[g ^ 33].wrapping_add(1)),
    );
}

#[test]
fn a_load_that_is_held_up_in_some_lanes_keeps_the_address_of_the_others() {
    // Odd lanes find their next address in the journal, and even lanes find zero in memory.
    assert_clean(
        "and.b32 %r5, %g, 1; setp.ne.u32 %p2, %r5, 0; and.b64 %d1, %item, -8; and.b64 %d2, %mine, -8;
         @%p2 st.global.u64 [%d1], 7; selp.b64 %d1, %d1, %d2, %p2; ld.global.u64 %d1, [%d1];
         activemask.b32 %r6; cvt.u32.u64 %r5, %d1; add.u32 %r5, %r5, %r6; bar.sync 0; st.global.u32 [%mine], %r5;",
        (0..THREADS).map(|g| if g % 2 == 1 { 6 } else { u32::MAX }),
    );
}

/// Each block adds the sums of the block before it to its own.
const CHAIN: &str = "setp.eq.u32 %p2, %b, 0; @%p2 bra SUM;
    WAIT: ld.acquire.gpu.global.u32 %r5, [%flag+-4]; setp.eq.u32 %p3, %r5, 0; @%p3 bra WAIT;
    ld.global.u32 %r5, [%mine+-256]; add.u32 %r1, %r1, %r5;
    SUM: st.global.u32 [%mine], %r1; bar.sync 0; setp.eq.u32 %p2, %t, 0;
    @%p2 st.release.gpu.global.u32 [%flag], 1;";

fn chain() -> String {
    format!(
        ".global .u32 flags[96]; /* kernel */ .reg .b64 %flag; mov.u64 %flag, flags;
         mad.wide.u32 %flag, %b, 4, %flag; {CHAIN}"
    )
}

#[test]
fn blocks_that_wait_for_one_another_are_ordered() {
    let mut sums = work();
    (64..sums.len()).for_each(|g| sums[g] = sums[g].wrapping_add(sums[g - 64]));
    assert_clean(&chain(), sums);
    assert_finds(&chain().replace("st.release", "st.relaxed"), &[(Kind::Race, 95 * 64)]);
}

#[test]
fn the_order_of_atomics_depends_only_on_the_seed() {
    let [first, second] = outcomes(
        ".global .u32 next; /* kernel */ atom.global.add.u32 %r5, [next], 1; st.global.u32 [%mine], %r5;",
    );
    assert_eq!(first.1, []);
    assert_eq!(BTreeSet::from_iter(first.0.iter().copied()), (0..THREADS).collect());
    assert!(first.0 != second.0);
}

#[test]
fn a_store_that_another_block_does_not_see_is_a_race() {
    let body = "setp.ne.u32 %p2, %b, 0; mov.u32 %r5, 0; @%p2 ld.global.u32 %r5, [%mine+-256];
        add.u32 %r5, %r5, 1; st.global.u32 [%mine], %r5;";
    for (output, findings) in outcomes(body) {
        assert_eq!(findings.iter().map(|it| (it.0, it.1)).collect::<Vec<_>>(), [(Kind::Race, 95 * 64)]);
        // One block after another would count to the end, so this shows that they ran ahead.
        assert!(output[output.len() - 1] < SHAPE.0);
    }
}

#[test]
fn an_access_is_judged_by_the_barriers_that_came_before_it() {
    let body = "st.global.u32 [%item], %r1; and.b32 %r5, %lane, 16; shl.b32 %r5, 0xffff, %r5;
        bar.warp.sync %r5; xor.b64 %item, %item, 4; @%p1 st.global.u32 [%item], %g;
        bar.warp.sync %r5; bar.sync 0; st.global.u32 [%mine], %r1;";
    assert_clean(body, work());
    assert_finds(&body.replacen("bar.warp.sync %r5;", "", 1), &[(Kind::Race, 48 * 64)]);
}

#[test]
fn faults_are_counted_in_every_block() {
    assert_finds(
        ".func peek(.reg .b64 %at) { .reg .b32 %word; ld.global.u32 %word, [%at+1000000]; ret; } /* kernel */
         @!%p1 ret; call peek, (%mine);
         ld.shared.u32 %r5, [%slot+256]; setp.eq.u32 %p2, %r5, 0; @%p2 bra ON;
         ON: st.shared.u32 [%slot], %r1;
         ld.shared.u32 %r5, [%r3];",
        &[(Kind::OutOfBounds, 48 * 64), (Kind::Uninit, 48 * 64), (Kind::Race, 48 * 64)],
    );
}

#[test]
fn undefined_bits_pass_through_the_journal() {
    let body = "@%p1 ld.shared.u32 %r1, [%slot+256]; add.u32 %r1, %r1, 1; st.global.u32 [%mine], %r1;";
    assert_finds(body, &[(Kind::Uninit, 1)]);
}

#[test]
fn a_launch_ends_at_the_same_point() {
    let stops = |how: &str| format!("st.global.u32 [%mine], %r1; setp.eq.u32 %p2, %b, 70; {how}");
    assert_finds(&stops("@%p2 trap;"), &[(Kind::Trap, 1)]);
    let apart = "@!%p2 ret; setp.lt.u32 %p3, %t, 32; @%p3 bar.sync 1, 64; @!%p3 bar.sync 2, 64;";
    assert_finds(&stops(apart), &[(Kind::Deadlock, 1)]);
}
