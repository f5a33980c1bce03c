//! Bounds, lifetime and alignment.

use truewarp_driver::Gpu;
use truewarp_vgpu::{Kind, Report};

use crate::harness::{Rig, assert_says, checked, findings_with, twins};

#[test]
fn a_missing_bound_is_one_finding_with_a_count() {
    let body = "setp.lt.u32 %p0, %g, 60;
        @%p0 st.global.b32 [%mine+16], %g; // !";
    let finding = twins(body, (2, 32), ("@%p0", ""), Kind::OutOfBounds);
    assert_says(&finding, "write of 4 bytes at offset 256 of allocation 1 (256 bytes)");
    assert_says(&finding, "block 1, warp 0, lane 28");
    assert_eq!(finding.count(), 4);
}

#[test]
fn a_read_before_the_start() {
    let finding = twins("ld.global.b32 %r0, [%mine+0]; // !", (1, 32), ("+0", "+-32"), Kind::OutOfBounds);
    assert_says(&finding, "offset -32 of allocation 1");
}

#[test]
fn each_shared_array_has_its_own_bounds() {
    let body = ".shared .align 16 .b8 next[64]; st.shared.b32 [next], 0; add.u32 %r0, %slot, 2000;
        st.shared.b32 [%r0+-980], 1; // !";
    assert_says(
        &twins(body, (1, 1), ("-980", "-976"), Kind::OutOfBounds),
        "offset 1024 of shared array `tile`",
    );
    twins("st.shared.b8 [dynamic+63], 1; // !", (1, 1), ("63", "64"), Kind::OutOfBounds);
}

#[test]
fn a_vector_that_straddles_the_end() {
    let body = "ld.global.v2.b32 {%r0, %r1}, [%out+0]; // !";
    twins(body, (1, 3), ("+0", "+8"), Kind::OutOfBounds);
}

#[test]
fn parameters_have_bounds() {
    twins("ld.param.b32 %r0, [params+12]; // !", (1, 1), ("12", "16"), Kind::OutOfBounds);
}

#[test]
fn a_vector_must_be_aligned_as_a_whole() {
    twins("ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%out+16]; // !", (1, 32), ("16", "8"), Kind::Misaligned);
}

#[test]
fn a_wild_address_never_reaches_the_host() {
    let host = Box::new(5u32);
    for address in [0, !0 - 3, std::ptr::from_ref(&*host).addr() as u64] {
        let wild = format!("mov.b64 %d0, {address}; st.b32 [%d0], 9;");
        let findings = findings_with("mov.b64 %d0, 0;", (1, 1), ("mov.b64 %d0, 0;", &wild), 0);
        assert_eq!(findings[0].kind(), Kind::OutOfBounds);
    }
    assert_eq!(*std::hint::black_box(host), 5);
}

#[test]
fn freed_memory_stays_recognisable() {
    let rig = Rig::new();
    let gone = rig.upload(&[0; 8]);
    checked!(rig.gpu.free(gone)).unwrap();
    let newer = rig.upload(&[0; 8]);
    rig.launch("ld.global.b32 %r0, [%in];", (1, 1), [newer, gone]);
    assert_eq!(rig.only_finding().kind(), Kind::UseAfterFree);
    for address in [gone, newer + 4, 0] {
        let error = checked!(rig.gpu.free(address)).unwrap_err();
        assert_eq!(Report::of(&error).unwrap().findings[0].kind(), Kind::InvalidFree);
    }
}

#[test]
fn copies_and_fills_have_bounds() {
    let rig = Rig::new();
    let buffer = rig.upload(&[1; 8]);
    for bytes in [33, u64::MAX] {
        checked!(rig.gpu.fill(rig.stream, buffer, 0, bytes)).unwrap();
        assert_eq!(rig.only_finding().kind(), Kind::OutOfBounds);
    }
    assert_eq!(rig.download(buffer, 8), [1; 8]);
    rig.assert_silent();
}

#[test]
fn recycling_shrinks_grows_and_forgets() {
    let (rig, fill) = (Rig::new(), "st.global.b32 [%mine], 1;");
    let buffer = rig.upload(&[1; 32]);
    checked!(rig.gpu.recycle(rig.stream, buffer, 64)).unwrap();
    rig.launch(fill, (1, 17), [buffer; 2]);
    assert_eq!(rig.only_finding().kind(), Kind::OutOfBounds);
    checked!(rig.gpu.recycle(rig.stream, buffer, 128)).unwrap();
    rig.download(buffer, 4);
    assert_eq!(rig.only_finding().kind(), Kind::Uninit);
    rig.launch(fill, (1, 32), [buffer; 2]);
    rig.assert_silent();
    assert!(checked!(rig.gpu.recycle(rig.stream, buffer, 129)).is_err());
}
