extern crate truewarp_kernel as truewarp;

use truewarp::{Val, device};

#[device]
fn leaves_an_unrolled_loop(x: Val<u32>) {
    for limit in 0..4u32 {
        if x < limit {
            break;
        }
    }
}

#[device]
fn returns_early(x: Val<u32>) {
    if x == 0 {
        return;
    }
}

#[device]
fn changes_a_copy(mut pair: [Val<u32>; 2]) {
    pair[0] += 1;
    pair.swap(0, 1);
    std::mem::swap(&mut pair[0], &mut Val::new(0));
}

fn main() {}
