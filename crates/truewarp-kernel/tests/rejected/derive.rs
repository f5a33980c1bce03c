extern crate truewarp_kernel as truewarp;

use truewarp::Element;

#[derive(Clone, Copy, Element)]
enum Colour {
    Red,
}

#[derive(Clone, Copy, Element)]
#[repr(C, packed)]
struct Packed(u8, u32);

#[derive(Clone, Copy, Element)]
struct Named {
    id: u32,
    name: &'static str,
}

fn main() {}
