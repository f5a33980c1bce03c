//! A racing read is judged by what becomes of its value, and by what else happens at its address.

use truewarp_vgpu::Severity::{self, Error, Note};

use crate::harness::{Rig, findings_with, module};

/// The worst finding, which must be the same whichever side of the race runs first.
#[track_caller]
fn worst(body: &str, shape: (u32, u32)) -> Option<Severity> {
    let of_seed = |seed| findings_with(body, shape, ("", ""), seed).iter().map(|it| it.severity()).max();
    let all: Vec<_> = (0..6).map(of_seed).collect();
    assert!(all.iter().all(|it| *it == all[0]), "{all:?} for:\n{body}");
    all[0]
}

/// Warp 1 does `write` to a shared word, while warp 0 does `read`.
fn against(write: &str, read: &str) -> String {
    let (top, read) = read.split_once("/* kernel */").unwrap_or(("", read));
    format!(
        "{top} /* kernel */ st.shared.b32 [%slot], 0; bar.sync 0; setp.lt.u32 %p0, %t, 32; @%p0 bra read;
        setp.eq.u32 %p0, %t, 32; @!%p0 ret; {write}; ret;
        read: setp.eq.u32 %p1, %t, 99; setp.eq.u32 %p2, %t, 5; {read}"
    )
}

const LOAD: &str = "ld.shared.b32 %r0, [tile];";
const TEST: &str = "ld.shared.b32 %r0, [tile]; setp.gt.u32 %p3, %t, %r0;";

#[test]
fn a_value_is_followed_until_it_is_used_or_thrown_away() {
    let pick = ".func (.reg .b32 y) pick(.reg .b32 a, .reg .b32 b) { mov.u32 y, b; } /* kernel */";
    let spill = ".local .align 8 .b8 own[8]; st.local.v2.b32 [own], {%r0, %t};";
    for (then, thrown_away, used) in [
        ("add.u32 %r0, %r0, 1; selp.b32 %r0, %r0, 7, ?;", "%p1", "%p2"),
        ("@!? mov.u32 %r0, 7;", "%p1", "%p2"),
        ("@!? ret;", "%p1", "%p2"),
        ("call (%r0), pick, (?);", "%r0, %t", "%t, %r0"),
        (&format!("{spill} ld.local.b32 %r0, [own+?];"), "4", "0"),
        ("setp.eq.u32 %p3, %r0, 0; mov.u32 %r0, 1; @%p3 bra on; mov.u32 ?, 2; on:", "%r1", "%r0"),
        ("shfl.sync.down.b32 %r0, %r0, 1, 31, -1; @!? ret;", "%p1", "%p2"),
        ("setp.eq.u32 %p3, %r0, 0; vote.sync.ballot.b32 %r0, %p3, -1; @!? ret;", "%p1", "%p2"),
    ] {
        for (choice, severity) in [(thrown_away, Note), (used, Error)] {
            let read = format!("{pick} {LOAD} {} st.global.b32 [%mine], %r0;", then.replace('?', choice));
            assert_eq!(worst(&against("st.shared.b32 [tile], 3", &read), (1, 64)), Some(severity), "{read}");
        }
    }
}

#[test]
fn only_the_racing_words_of_a_vector_count() {
    let read = "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [tile]; st.global.b32 [%mine], %r3;";
    for (write, severity) in [
        ("st.shared.b32 [tile+8], 3", Note),
        ("st.shared.b32 [tile+8], 3; st.shared.b32 [tile+12], 3", Error),
        ("st.shared.v4.b32 [tile], {1, 2, 3, 4}", Error),
    ] {
        assert_eq!(worst(&against(write, read), (1, 64)), Some(severity), "{write}");
    }
}

#[test]
fn one_reader_that_uses_the_value_is_found_among_many_that_do_not() {
    let body = "st.shared.b32 [%slot], 0; bar.sync 0; ld.shared.b32 %r0, [tile];
        setp.eq.u32 %p0, %t, 77; @%p0 st.global.b32 [%out], %r0; setp.ne.u32 %p1, %t, 255; @%p1 ret;
        nanosleep.u32 9; nanosleep.u32 9; st.shared.b32 [tile], 1;";
    assert_eq!(worst(body, (1, 256)), Some(Error));
    assert_eq!(worst(&body.replace("77", "255"), (1, 256)), Some(Note));
}

#[test]
fn a_read_may_decide_an_atomic_update_of_its_own_address_and_nothing_else() {
    for (then, severity) in [
        ("@%p3 red.shared.max.u32 [tile], %t;", Note),
        (
            "@!%p3 bra on; st.global.b32 [%mine], 1; red.shared.max.u32 [tile], %t; on: st.global.b32 [%mine], 2;",
            Note,
        ),
        ("max.u32 %r0, %r0, %t; red.shared.max.u32 [tile], %r0;", Note),
        ("@%p3 red.shared.max.u32 [tile+4], %t;", Error),
        ("@!%p3 bra on; red.shared.max.u32 [tile+4], %t; on:", Error),
        ("@!%p3 bra on; st.global.b32 [%mine], 1; on: red.shared.max.u32 [tile], %t;", Error),
        ("@%p3 red.shared.max.u32 [tile], %t; st.global.b32 [%mine], %r0;", Error),
        ("add.u32 %r0, %r0, 1; atom.shared.exch.b32 %r0, [tile], %r0;", Error),
        ("atom.global.cas.b32 %r1, [%mine], 0, 1; st.global.b32 [%mine], %r0;", Error),
    ] {
        let body = against("red.shared.max.u32 [tile], 9", &format!("{TEST} {then}"));
        assert_eq!(worst(&body, (1, 64)), Some(severity), "{then}");
    }
}

#[test]
fn compare_and_swap_excuses_probes_of_the_word_that_it_claims() {
    let (claim, probe) =
        ("atom.shared.cas.b32 %r1, [tile], 0, 9", format!("{TEST} @%p3 st.global.b32 [%mine], 1;"));
    assert_eq!(worst(&against(claim, &probe), (1, 64)), Some(Note));
    let beside = "atom.shared.cas.b32 %r1, [tile+4], 0, 9; red.shared.add.u32 [tile], 1";
    assert_eq!(worst(&against(beside, &probe), (1, 64)), Some(Error));
    let copy = format!("{LOAD} st.global.b32 [%mine], %r0;");
    assert_eq!(
        worst(&against(&format!("{claim}; atom.shared.cas.b32 %r1, [tile], 9, 10"), &copy), (1, 64)),
        Some(Error)
    );
    // Every thread has tried for the word itself, so it holds the winner for good.
    let elect =
        format!("st.shared.b32 [%slot], -1; bar.sync 0; atom.shared.cas.b32 %r1, [tile], -1, 7; {copy}");
    assert_eq!(worst(&elect, (1, 64)), Some(Note));
}

#[test]
fn a_volatile_read_may_race_only_if_it_is_of_a_flag() {
    let (load, keep) = ("ld.volatile.shared.b32 %r0, [tile];", "st.global.b32 [%mine], %r0;");
    let poll = format!("poll: {load} setp.eq.u32 %p3, %r0, 0; @%p3 bra poll;");
    for (read, severity) in [
        (format!("{poll} {keep}"), None),
        (format!("{poll} {load} {keep}"), None),
        (format!("{load} setp.eq.u32 %p3, %r0, 0; @%p3 st.global.b32 [%mine], 1;"), None),
        (format!("ld.relaxed.cta.shared.b32 %r0, [tile]; {keep}"), None),
        (format!("{load} {keep}"), Some(Error)),
        (format!("{load} setp.gt.u32 %p3, %r0, %t; @%p3 bra on; {keep} on:"), Some(Error)),
    ] {
        for write in ["st.volatile.shared.b32 [tile], 99", "red.shared.add.u32 [tile], 99"] {
            // The last case uses the value only if it comes first.
            let delay = if read.ends_with("on:") { "nanosleep.u32 9; nanosleep.u32 9;" } else { "" };
            assert_eq!(
                worst(&against(&format!("{delay} {write}"), &read), (1, 64)),
                severity,
                "{write}; {read}"
            );
        }
    }
}

#[test]
fn volatile_data_needs_only_the_writers_fence() {
    let body = "st.volatile.global.b32 [%item], %b; membar.gl; atom.global.inc.u32 %r0, [%out], 7;
        setp.ne.u32 %p0, %r0, 7; @%p0 ret; ld.volatile.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in];
        st.global.v4.b32 [%out+16], {%r0, %r1, %r2, %r3};";
    assert_eq!(worst(body, (8, 1)), None);
    assert_eq!(worst(&body.replace("membar.gl;", ""), (8, 1)), Some(Error));
}

#[test]
fn a_non_coherent_read_races_with_earlier_writes_of_its_launch() {
    let read = "ld.global.nc.b32 %r0, [%mine]; st.global.b32 [%item], %r0;";
    assert_eq!(worst(&format!("{read} st.global.b32 [%mine], 1;"), (2, 32)), None);
    assert_eq!(worst(&format!("st.global.b32 [%mine], 1; bar.sync 0; {read}"), (2, 32)), Some(Error));
}

#[test]
fn a_read_that_was_not_recorded_is_judged_by_others_at_its_site() {
    // Only the last two blocks meet, long after the launch has stopped recording.
    let body = "mov.u32 %r1, 0; work: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 9000; @%p0 bra work;
        min.u32 %r2, %b, 38; mad.wide.u32 %d0, %r2, 4, %out; ld.global.b32 %r0, [%d0];
        setp.lt.u32 %p1, %r0, %b; @%p1 red.global.max.u32 [%d0], %b;";
    for (then, severity) in [("", Note), ("st.global.b32 [%item], %r0;", Error)] {
        let rig = Rig::new();
        let pointers = [rig.upload(&[0; 40]), rig.unwritten(40)];
        rig.launch_on(rig.stream, &module(&format!("{body} {then}")), (40, 1), pointers).unwrap();
        assert_eq!(rig.findings().iter().map(|it| it.severity()).max(), Some(severity));
    }
}
