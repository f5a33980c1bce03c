//! Barriers, masks, and kernels that do not end.

use truewarp_vgpu::Kind;

use crate::harness::{Rig, assert_says, clean, module, twins};

#[test]
fn warps_at_different_barriers() {
    let body = "setp.lt.u32 %p0, %t, 64; @%p0 bra other;
        bar.sync 0; // !
        ret; other:
        bar.sync 0; // !";
    for limit in ["32", "5"] {
        twins(body, (1, 64), ("64", limit), Kind::BarrierDivergence);
    }
    clean(&body.replace("64", "5").replace("bar.", "barrier."), (1, 64));
}

#[test]
fn threads_that_have_exited_are_not_waited_for() {
    let body = "setp.ge.u32 %p0, %t, 20; @%p0 exit; bar.sync 0; vote.sync.ballot.b32 %r0, !%p0, -1; st.global.b32 [%mine], %r0;";
    assert_eq!(clean(body, (1, 64))[..20], [0xfffff; 20]);
}

#[test]
fn a_mask_that_omits_the_caller() {
    twins(
        "shfl.sync.idx.b32 %r0, %t, 0, 31, 0xffffffff; // !",
        (1, 32),
        ("0xffffffff", "0xffff"),
        Kind::BadMask,
    );
}

#[test]
fn a_value_from_an_absent_lane_counts_only_if_used() {
    let body = "setp.ge.u32 %p0, %t, 16; @%p0 ret;
        shfl.sync.down.b32 %r0, %t, 4, 31, 0xffff; // !
        setp.lt.u32 %p1, %t, 12; @%p1 st.global.b32 [%mine], %r0;";
    twins(body, (1, 32), ("@%p1", ""), Kind::BadMask);
}

#[test]
fn a_mask_that_names_lanes_which_never_come() {
    let body = "setp.lt.u32 %p0, %t, 16;
        @%p0 bar.warp.sync 0xffff; // !
        bar.sync 0; // !";
    twins(body, (1, 32), ("0xffff", "-1"), Kind::Deadlock);
}

#[test]
fn a_spinning_lane_lets_its_neighbour_run() {
    let body = "setp.eq.u32 %p0, %t, 1; @%p0 bra raise;
        wait: ld.volatile.global.b32 %r0, [%out]; // !
        setp.eq.u32 %p1, %r0, 0; @%p1 bra wait; ret;
        raise: st.volatile.global.b32 [%out], 1;";
    twins(body, (1, 2), ("[%out], 1", "[%out+4], 1"), Kind::Deadlock);
}

#[test]
fn a_grid_barrier_needs_every_block_resident() {
    let body = "red.global.add.u32 [%out], 1; mov.u32 %r1, %nctaid.x;
        wait: ld.relaxed.gpu.global.b32 %r0, [%out]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra wait;";
    assert_eq!(clean(body, (128, 1))[0], 128);
    let rig = Rig::new();
    rig.run(body, (129, 1));
    assert_says(&rig.only_finding(), "1 more blocks have not started");
}

#[test]
fn one_thread_that_polls_for_its_block() {
    let rig = Rig::new();
    let body = "setp.eq.u32 %p0, %t, 0; mov.u32 %r0, 0;
        wait: @%p0 ld.volatile.global.b32 %r0, [%out]; setp.eq.u32 %p1, %r0, 0; bar.red.and.pred %p2, 0, %p1; @%p2 bra wait;";
    rig.run(body, (1, 64));
    assert_says(&rig.only_finding(), "spin on a flag");
}

#[test]
fn checking_a_flag_while_working_is_not_waiting() {
    let rig = Rig::new();
    let (out, data) = (rig.upload(&[0]), rig.upload(&vec![1; 400_000]));
    let body = "mov.u32 %r0, 0; next: ld.volatile.global.b32 %r1, [%out]; ld.global.b32 %r2, [%in]; add.u64 %in, %in, 4;
        add.u32 %r0, %r0, %r2; setp.lt.u32 %p0, %r0, 400000; @%p0 bra next; st.global.b32 [%out], %r0;";
    rig.launch(body, (1, 1), [out, data]);
    assert_eq!(rig.download(out, 1), [400_000]);
    rig.assert_silent();
}

#[test]
fn a_loop_that_changes_nothing_is_a_deadlock() {
    for body in ["top: bra top;", "top: bar.sync 0; add.u32 %t, %t, 1; bra top;"] {
        let rig = Rig::new();
        rig.run(body, (2, 64));
        assert_eq!(rig.only_finding().kind(), Kind::Deadlock);
    }
}

#[test]
fn a_wait_that_gives_up_is_not_a_deadlock() {
    let body = "mov.u32 %r1, 0; wait: ld.volatile.global.b32 %r0, [%out]; setp.ne.u32 %p0, %r0, 0; @%p0 ret;
        add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 400000; @%p1 bra wait; st.global.b32 [%out], %r1;";
    let rig = Rig::new();
    assert_eq!(rig.run(body, (1, 1)), [400_000]);
    rig.assert_silent();
}

#[test]
fn a_wait_that_backs_off_by_the_clock_is_still_a_deadlock() {
    let body = "mov.u64 %d0, %globaltimer; wait: ld.volatile.global.b32 %r0, [%out]; setp.ne.u32 %p0, %r0, 0; @%p0 ret;
        mov.u64 %d1, %globaltimer; sub.u64 %d1, %d1, %d0; setp.gt.u64 %p1, %d1, 4000; @%p1 bra long;
        nanosleep.u32 10; bra wait; long: nanosleep.u32 1000; bra wait;";
    let rig = Rig::new();
    rig.run(body, (1, 1));
    assert_says(&rig.only_finding(), "waiting for memory to change");
}

#[test]
fn a_spent_budget_is_no_verdict() {
    let rig = Rig::with(|config| config.instruction_budget = 100_000);
    let endless = module("top: st.volatile.shared.b32 [tile], %t; add.u32 %t, %t, 1; bra top;");
    let error = rig.launch_on(rig.stream, &endless, (2, 64), [0; 2]).unwrap_err();
    assert_says(&error, "not fully checked: the launch did not end within 100000 instructions");
    rig.assert_silent();
}

#[test]
fn a_trap_ends_the_launch() {
    let body = "setp.eq.u32 %p0, %g, 64;
        @%p0 trap; // !";
    assert_says(&twins(body, (2, 32), ("64", "37"), Kind::Trap), "block 1, warp 0, lane 5");
}
