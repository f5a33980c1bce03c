//! Ways to get code or a value into a kernel without it being traced or passed as an argument.
#![allow(non_snake_case)]

extern crate truewarp_kernel as truewarp;

use std::ops::{Deref, Not};

use truewarp::{Dev, Element, op};

#[derive(Clone, Copy, Element)]
struct Own(u32);

impl Not for Own {
    type Output = Own;

    fn not(self) -> Own {
        self
    }
}

impl Not for Dev<Own> {
    type Output = Self;

    fn not(self) -> Self {
        self
    }
}

#[derive(Clone, Copy, Element)]
struct Wrapper(u32);

impl Deref for Dev<Wrapper> {
    type Target = ();

    fn deref(&self) -> &() {
        &()
    }
}

fn upper_case_local(GAIN: u32) {
    op!(|x: u32| x * GAIN);
}

fn overloaded_operator() {
    op!(|x: Own| !x);
}

fn closure_called(scale: fn(u32) -> u32) {
    op!(|x: u32| scale(x));
}

fn main() {}
