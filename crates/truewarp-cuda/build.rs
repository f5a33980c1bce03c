//! Tells the command's build script, which links the stubs, the names whose signatures differ in CUDA 12.

fn main() {
    let names: Vec<_> = include_str!("src/cuda12_names.txt").split_whitespace().collect();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=cuda12_names={}", names.join(" "));
}
