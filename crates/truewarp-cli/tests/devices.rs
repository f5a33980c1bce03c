//! `truewarp devices`, end to end.

#![cfg(feature = "library")]

use std::process::Command;

#[test]
fn a_missing_gpu_has_its_reason_and_the_others_are_listed() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_truewarp"));
    let output = command.arg("devices").env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<_> = text.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let [("cuda", cuda), ("cpu", cpu), ("virtual", virtual_gpu)] = rows[..] else { panic!("{text}") };
    assert!(output.status.success());
    assert!(cuda.trim().starts_with("not available: ") && cuda.contains("driver"), "{text}");
    assert!(cpu.ends_with(" threads") && virtual_gpu.contains("compute capability"), "{text}");
}
