//! Constants, variables and parameters; wide and narrowed accesses; special registers.

use truewarp_vgpu::Kind;

use crate::harness::{Rig, assert_says, clean, twins};

#[test]
fn variables_start_with_their_initialisers_and_then_zeros() {
    let body = ".const .u16 primes[4] = {2, 3, 5}; .global .u64 pointer = generic(primes)+2; /* kernel */
        ld.global.u64 %d0, [pointer]; mad.wide.u32 %d0, %t, 2, %d0;
        ld.u16 %r0, [%d0]; // !
        st.global.b32 [%mine], %r0;";
    assert_eq!(clean(body, (1, 3)), [3, 5, 0]);
    assert_says(
        &twins(body, (1, 3), (")+2", ")+4"), Kind::OutOfBounds),
        "offset 8 of constant `primes` (8 bytes)",
    );
    assert_says(
        &twins(body, (1, 3), ("ld.u16 %r0, [%d0]", "st.u16 [%d0], 1"), Kind::OutOfBounds),
        "not possible",
    );
}

#[test]
fn a_generic_address_knows_its_space() {
    let addresses = [
        "mov.u64 %d0, %out",
        "cvta.shared.u64 %d0, tile",
        "cvta.local.u64 %d0, own",
        "cvta.const.u64 %d0, fixed",
        "cvta.param.u64 %d0, params",
    ];
    let tests = ["global", "shared", "local", "const", "param"].iter().enumerate();
    let tests: String = tests
        .map(|(bit, space)| format!("isspacep.{space} %p0, %d0; @%p0 or.b32 %r0, %r0, {};", 1 << bit))
        .collect();
    for (address, wanted) in addresses.into_iter().zip([1, 2, 4, 8, 17]) {
        let body = format!(
            ".const .b32 fixed; /* kernel */ .local .b32 own; {address}; mov.u32 %r0, 0; {tests} ld.b32 %r1, [%d0]; st.global.b32 [%out], %r0;"
        );
        assert_eq!(clean(&body, (1, 1)), [wanted], "{address}");
    }
}

#[test]
fn parameters_can_be_read_through_a_pointer_but_not_written() {
    let body = "cvta.param.u64 %d0, params; ld.b64 %d1, [%d0];
        st.b32 [%d1], 3; // !";
    assert_eq!(clean(body, (1, 1)), [3]);
    twins(body, (1, 1), ("st.b32 [%d1]", "st.b32 [%d0]"), Kind::OutOfBounds);
}

#[test]
fn an_instruction_for_one_space_refuses_an_address_in_another() {
    let body = ".local .b32 own; cvta.local.u64 %d0, own;
        st.local.b32 [%d0], 3; // !";
    for wrong in ["st.global.b32", "red.add.u32"] {
        twins(body, (1, 1), ("st.local.b32", wrong), Kind::OutOfBounds);
    }
}

#[test]
fn a_wild_pointer_never_reaches_the_host() {
    let (rig, mut victim) = (Rig::new(), 7u32);
    for address in
        [(&raw mut victim).addr() as u64, 0, u64::MAX - 3, 1 << 62, 1 << 63, 3 << 46, 0xa5a5_a5a5_a5a5_a5a4]
    {
        rig.launch("st.b32 [%out], 1;", (1, 1), [address, 0]);
        assert_eq!(rig.only_finding().kind(), Kind::OutOfBounds, "{address:#x}");
    }
    assert_eq!(victim, 7);
}

#[test]
fn vectors_of_32_bytes() {
    let body = "setp.ne.u32 %p0, %t, 0; @%p0 ret; st.global.v4.b64 [%in], {1, 2, 3, 4};
        ld.global.v8.b32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%in];
        st.global.v8.b32 [%out+32], {%r7, %r6, %r5, %r4, %r3, %r2, %r1, %r0}; // !";
    assert_eq!(clean(body, (1, 16))[8..], [0, 4, 0, 3, 0, 2, 0, 1]);
    twins(body, (1, 16), ("+32", "+16"), Kind::Misaligned);
}

#[test]
fn bytes_that_the_compiler_calls_unused_are_not_read() {
    let body = "st.global.v2.b32 [%in], {0x04030201, 0x08070605}; .pragma \"used_bytes_mask 0x3e\";
        ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%in]; // !
        shf.r.wrap.b32 %r0, %r0, %r1, 16; st.global.b32 [%out], %r0;";
    let body = format!("setp.ne.u32 %p0, %t, 0; @%p0 ret; {body}");
    assert_eq!(clean(&body, (1, 2))[0], 0x0605_0403);
    twins(&body, (1, 2), ("0x3e", "0x13e"), Kind::OutOfBounds);
}

#[test]
fn atomics_of_16_and_128_bits() {
    let halves = "and.b32 %r0, %t, 1; mad.wide.u32 %d0, %r0, 2, %out; mov.b16 %h0, 0x3c00; red.add.noftz.f16 [%d0], %h0;";
    assert_eq!(clean(halves, (1, 5))[0], 0x4000_4200);
    let quads = ".reg .b128 %zero, %new, %old; mov.b128 %zero, {0, 0}; mov.b128 %new, {1, 2};
        atom.cas.b128 %old, [%out], %zero, %new; mov.b128 {%d0, %d1}, %old; cvt.u32.u64 %r0, %d1; red.add.u32 [%out+16], %r0;";
    assert_eq!(clean(quads, (1, 5)), [1, 0, 2, 0, 8]);
}

#[test]
fn time_moves_on_and_does_not_depend_on_the_host() {
    let body = "mov.u64 %d0, %globaltimer; nanosleep.u32 5000; mov.u32 %r1, %clock; cvt.u32.u64 %r0, %d0; sub.u32 %r0, %r1, %r0;
        st.global.b32 [%out], %r0; prefetch.global.L2 [%in+4096]; createpolicy.fractional.L2::evict_last.b64 %d1, 1.0;
        ld.global.L2::cache_hint.b32 %r0, [%out], %d1;";
    assert!((5000..6000).contains(&clean(body, (1, 1))[0]));
    assert_eq!(clean("mov.u32 %r0, %smid; st.global.b32 [%mine], %r0;", (6, 1)), [0, 1, 2, 3, 0, 1]);
}
