extern crate truewarp_kernel as truewarp;

use truewarp::{op, operator};

#[operator]
fn generic<T>(x: T) -> T {
    x
}

struct Filter(u32);

impl Filter {
    fn captures_self(&self) {
        op!(|x: u32| x > self.0);
    }
}

fn main() {
    let _untyped = op!(|x| x + 1);
    let _unknown_method = op!(|x: f32| x.next_up());
    let _macro = op!(|x: u32| println!("{x}"));
    let _reference = op!(|x: u32| *x);
    let mut count = 0;
    let _assigned_capture = op!(|x: u32| count += x);
    let _upper_case_binding = op!(|X: u32| X);
    let _conditional = op!(|x: u32| {
        #[cfg(any())]
        let x = x + 1;
        x
    });
}
