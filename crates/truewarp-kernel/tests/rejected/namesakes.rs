extern crate truewarp_kernel as truewarp;

use truewarp::{Op, op};

/// `op!` cannot tell the caller's `x` from this one, and so does not capture it.
macro_rules! scaled_by {
    ($factor:expr) => {
        op!(|x: (u32,)| x.0 * $factor)
    };
}

fn main() {
    let x: &'static (u32,) = Box::leak(Box::new((2,)));
    scaled_by!(x.0).call(((1,),));
}
