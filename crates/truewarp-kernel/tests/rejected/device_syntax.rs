extern crate truewarp_kernel as truewarp;

use truewarp::{Ptr, Val, device};

#[device]
fn asks_a_question(x: Option<Val<u32>>) {
    x?;
}

#[device]
fn assigns_to_a_part(pairs: Ptr<(u32, u32)>, index: Val<u32>) {
    pairs[index].0 = 1;
}

#[device]
fn assigns_to_a_value(items: [Val<u32>; 2], index: Val<u32>) {
    items[index] = 1;
}

#[device]
fn changes_a_copy(mut pair: [Val<u32>; 2]) {
    pair[0] += 1;
    let first = &mut pair[0];
    let [_, ref mut second] = pair;
    std::mem::swap(&mut pair, &mut std::mem::replace(&mut pair, [*first, *second]));
}

fn main() {}
