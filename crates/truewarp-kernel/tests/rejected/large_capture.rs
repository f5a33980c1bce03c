extern crate truewarp_kernel as truewarp;

use truewarp::{Op, op};

fn main() {
    let table = [1u32; 4097];
    op!(|index: usize| table[index]).call((0,));
}
