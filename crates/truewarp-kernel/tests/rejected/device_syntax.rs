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
    let first = &mut pair[0];
    let [_, ref mut second] = pair;
    std::mem::swap(&mut pair, &mut std::mem::replace(&mut pair, [*first, *second]));
}

fn main() {}
