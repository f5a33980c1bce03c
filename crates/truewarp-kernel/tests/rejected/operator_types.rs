extern crate truewarp_kernel as truewarp;

use truewarp::{Op, op};

fn double(x: u32) -> u32 {
    2 * x
}

fn map(_: impl Op<(u32,)>) {}

fn calls_a_plain_function() {
    map(op!(|x: u32| double(x) + 1));
}

fn names_a_plain_function() {
    map(op!(double));
}

fn captures_a_vector(table: Vec<u32>) {
    map(op!(|x: u32| table[x as usize]));
}

fn passes_a_plain_closure() {
    map(|x: u32| x + 1);
}

fn takes_another_type() {
    map(op!(|x: u64| x + 1));
}

fn mixes_types() {
    map(op!(|x: u32| x + 1.5f32));
}

fn calls_what_is_no_operator(scale: fn(u32) -> u32) {
    map(op!(|x: u32| scale.call((x,))));
}

fn main() {}
