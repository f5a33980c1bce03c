//! A GPU cannot recurse, so no device does.

extern crate truewarp_kernel as truewarp;

use truewarp::operator;

#[operator]
fn factorial(n: u32) -> u32 {
    if n < 2 { 1 } else { n * factorial(n - 1) }
}

#[operator]
fn ping(n: u32) -> u32 {
    if n < 2 { n } else { pong(n - 1) }
}

#[operator]
fn pong(n: u32) -> u32 {
    ping(n / 2)
}

fn main() {}
