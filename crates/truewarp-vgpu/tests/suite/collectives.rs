//! Special registers, control flow, and what lanes compute together.

use truewarp_driver::{Gpu, Launch};

use crate::harness::{Rig, checked, clean, module};

/// Checks the `%r0` that some code leaves in each lane of a warp.
#[track_caller]
fn lanes_get(code: &str, wanted: impl Fn(u32) -> u32) {
    let found = clean(&format!("{code} st.global.b32 [%mine], %r0;"), (1, 32));
    assert_eq!(found, (0..32).map(wanted).collect::<Vec<_>>(), "{code}");
}

#[test]
fn shuffles() {
    lanes_get("shfl.sync.up.b32 %r0, %t, 3, 0, -1;", |lane| lane.checked_sub(3).unwrap_or(lane));
    lanes_get(
        "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;",
        |lane| if lane % 8 < 5 { lane + 3 } else { lane },
    );
    lanes_get("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", |lane| lane ^ 5);
    lanes_get("shfl.sync.idx.b32 %r0, %t, 2, 0x101f, -1;", |lane| lane / 16 * 16 + 2);
    lanes_get("shfl.sync.up.b32 %r1|%p0, %t, 4, 0, -1; selp.b32 %r0, 1, 0, %p0;", |lane| {
        u32::from(lane >= 4)
    });
}

#[test]
fn votes_matches_and_reductions() {
    let low = "setp.lt.u32 %p0, %t, 5;";
    lanes_get(&format!("{low} vote.sync.ballot.b32 %r0, !%p0, -1;"), |_| !31);
    lanes_get(&format!("{low} vote.sync.any.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;"), |_| 1);
    lanes_get(&format!("{low} vote.all.sync.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;"), |_| 0);
    lanes_get(&format!("{low} selp.b32 %r1, 31, -32, %p0; redux.sync.add.u32 %r0, %t, %r1;"), |lane| {
        if lane < 5 { 10 } else { 486 }
    });
    lanes_get("sub.s32 %r1, %t, 9; redux.sync.min.s32 %r0, %r1, -1;", |_| -9i32 as u32);
    lanes_get("and.b32 %r1, %t, 3; mov.b64 %d0, {7, %r1}; match.any.sync.b64 %r0, %d0, -1;", |lane| {
        0x1111_1111 << (lane % 4)
    });
}

#[test]
fn lane_masks() {
    lanes_get("mov.u32 %r0, %lanemask_lt;", |lane| (1 << lane) - 1);
    lanes_get("mov.u32 %r0, %lanemask_le;", |lane| u32::MAX >> (31 - lane));
    lanes_get("mov.u32 %r0, %lanemask_eq;", |lane| 1 << lane);
    lanes_get("mov.u32 %r0, %lanemask_ge;", |lane| u32::MAX << lane);
    lanes_get("mov.u32 %r0, %lanemask_gt;", |lane| !(u32::MAX >> (31 - lane)));
}

#[test]
fn lanes_part_and_join_again() {
    let triangle = "mov.u32 %r0, 0; mov.u32 %r1, 0;
        top: setp.ge.u32 %p0, %r1, %t; @%p0 bra done; add.u32 %r1, %r1, 1; add.u32 %r0, %r0, %r1; bra top; done:";
    lanes_get(triangle, |lane| lane * (lane + 1) / 2);
    lanes_get(&format!("{triangle} activemask.b32 %r0;"), |_| !0);
    lanes_get(
        "setp.lt.u32 %p0, %t, 8; @%p0 bra low; activemask.b32 %r0; bra end; low: activemask.b32 %r0; end:",
        |lane| {
            if lane < 8 { 255 } else { !255 }
        },
    );
}

#[test]
fn lanes_meet_from_different_instructions() {
    let code = "add.u32 %r1, %t, 100; setp.lt.u32 %p0, %t, 16; @%p0 bra low;
        shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra end;
        low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; end:";
    lanes_get(code, |lane| if lane < 16 { lane + 116 } else { lane - 16 });
}

#[test]
fn barriers_reduce() {
    let body = "setp.lt.u32 %p0, %t, 41; bar.red.popc.u32 %r0, 0, %p0;
        bar.red.or.pred %p1, 0, %p0; bar.red.and.pred %p2, 0, %p0;
        @%p1 add.u32 %r0, %r0, 100; @%p2 add.u32 %r0, %r0, 1000; st.global.b32 [%mine], %r0;";
    assert_eq!(clean(body, (1, 70)), [141; 70]);
}

#[test]
fn threads_know_their_place_in_three_dimensions() {
    let axes = ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"];
    let step = |axis| format!("mov.u32 %r1, %n{axis}; mov.u32 %r2, %{axis}; mad.lo.u32 %r0, %r0, %r1, %r2;");
    let steps = axes.map(step).concat();
    let body = format!("mov.u32 %r0, 0; {steps} mad.wide.u32 %d0, %r0, 4, %out; st.global.b32 [%d0], %lane;");
    let rig = Rig::new();
    let (out, kernel) = (rig.unwritten(24 * 105), rig.gpu.load(&module(&body), "test", 0).unwrap());
    let shape = Launch { grid: [2, 3, 4], block: [5, 7, 3], dynamic_shared_bytes: 0 };
    checked!(rig.gpu.launch(rig.stream, kernel, shape, [out.to_le_bytes(); 2].as_flattened())).unwrap();
    assert_eq!(rig.download(out, 24 * 105), (0..24 * 105).map(|index| index % 105 % 32).collect::<Vec<_>>());
    rig.assert_silent();
}
