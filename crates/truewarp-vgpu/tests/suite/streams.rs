//! Races between streams.

use truewarp_driver::{Address, Gpu, Stream};
use truewarp_vgpu::Kind;

use crate::harness::{Rig, assert_says, checked, module};

const WRITE: &str = "st.global.b32 [%mine], 1;";
const READ: &str = "\nld.global.b32 %r0, [%mine];";

/// A GPU, a second stream, and a buffer that both may use.
fn two_streams() -> (Rig, Stream, Address) {
    let rig = Rig::new();
    let (other, buffer) = (rig.gpu.create_stream().unwrap(), rig.upload(&[0; 64]));
    rig.assert_silent();
    (rig, other, buffer)
}

#[test]
fn kernels_race_unless_ordered_or_waited_for() {
    let separations: [fn(&Rig, Stream); 3] = [
        |rig, other| checked!(rig.gpu.order(other, rig.stream)).unwrap(),
        |rig, other| checked!(rig.gpu.synchronize(other)).unwrap(),
        |rig, other| checked!(rig.gpu.order(rig.stream, other)).unwrap(),
    ];
    let [ordered, waited, backwards] = separations.map(|separate| {
        let (rig, other, buffer) = two_streams();
        rig.launch_on(other, &module(WRITE), (1, 32), [buffer; 2]).unwrap();
        separate(&rig, other);
        rig.launch(READ, (1, 32), [buffer; 2]);
        rig.findings()
    });
    assert_eq!((ordered.len(), waited.len(), backwards.len()), (0, 0, 1));
    assert_eq!(backwards[0].kind(), Kind::StreamRace);
    assert_eq!(backwards[0].locations().iter().map(|at| at.line).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn only_bytes_that_both_touch_count() {
    let (rig, other, buffer) = two_streams();
    checked!(rig.gpu.fill(other, buffer, 1, 5)).unwrap();
    checked!(rig.gpu.fill(rig.stream, buffer + 5, 2, 3)).unwrap();
    assert_eq!(rig.download(buffer + 8, 1), [0]);
    rig.assert_silent();
    rig.download(buffer + 4, 1);
    assert_says(&rig.only_finding(), "write by `fill` on stream 2");
}

#[test]
fn two_readers_do_not_race_but_a_later_writer_does() {
    let (rig, other, buffer) = two_streams();
    rig.launch_on(other, &module(READ), (1, 32), [buffer; 2]).unwrap();
    rig.launch(READ, (1, 32), [buffer; 2]);
    rig.assert_silent();
    rig.launch(WRITE, (1, 32), [buffer; 2]);
    assert_eq!(rig.only_finding().kind(), Kind::StreamRace);
}

#[test]
fn a_pool_must_not_hand_out_what_another_stream_uses() {
    let (rig, other, buffer) = two_streams();
    rig.launch_on(other, &module(READ), (1, 32), [buffer; 2]).unwrap();
    checked!(rig.gpu.recycle(rig.stream, buffer, 16)).unwrap();
    assert_eq!(rig.only_finding().kind(), Kind::StreamRace);
    checked!(rig.gpu.order(other, rig.stream)).unwrap();
    checked!(rig.gpu.recycle(rig.stream, buffer, 16)).unwrap();
    rig.assert_silent();
}

#[test]
fn findings_go_to_the_first_wait_that_covers_their_work() {
    let (rig, other, buffer) = two_streams();
    let trap = || rig.launch_on(other, &module("trap;"), (1, 1), [buffer; 2]).unwrap();
    trap();
    rig.assert_silent();
    assert_eq!(rig.findings_on(other).len(), 1);
    trap();
    checked!(rig.gpu.order(other, rig.stream)).unwrap();
    assert_eq!(rig.only_finding().kind(), Kind::Trap);
    trap();
    checked!(rig.gpu.destroy_stream(other)).unwrap();
    assert_eq!(rig.only_finding().kind(), Kind::Trap);
}
