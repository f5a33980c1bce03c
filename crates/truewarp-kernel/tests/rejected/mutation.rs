extern crate truewarp_kernel as truewarp;

use truewarp::{Val, device};

struct Generator(Val<u32>);

impl Generator {
    fn next(&mut self) -> Val<u32> {
        self.0 = self.0 * 3 + 1;
        self.0
    }
}

#[device]
fn method_in_a_loops_condition(x: Val<u32>) {
    let mut generator = Generator(x);
    while generator.next() < 100 {}
}

#[device]
fn method_through_a_parameter(x: Val<u32>, generator: &mut Generator) {
    _ = x > 0 && generator.next() > 0;
}

#[device]
fn push(x: Val<u32>) {
    let mut items = vec![x];
    if x > 0 {
        items.push(x);
    }
}

#[device]
fn method_in_a_traced_for(x: Val<u32>, generator: &mut Generator) {
    for _ in 0..x {
        generator.next();
    }
}

#[device]
fn closure(x: Val<u32>, change: impl FnOnce()) {
    if x > 0 {
        change();
    }
}

macro_rules! clear {
    ($place:expr) => {
        $place = Val::new(0)
    };
}

#[device]
fn in_a_macro(mut x: Val<u32>) {
    if x > 0 {
        clear!(x);
    }
}

#[device]
fn method_of_a_variable(mut three: [Val<u32>; 3]) {
    three[0] += 1;
    three.rotate_left(1);
}

fn main() {}
