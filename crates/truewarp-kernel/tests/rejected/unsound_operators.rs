//! Ways to make an operator or an element by hand, which could then touch any memory.

extern crate truewarp_kernel as truewarp;

use truewarp::__support::operator::OperatorFunction;
use truewarp::{Closure, DevicePtr, Ptr, op};

struct Store;

impl OperatorFunction for Store {
    type Arguments<'a> = DevicePtr<u32>;
    type TracedArguments = Ptr<u32>;
    type Output = ();

    const MUST_NOT_RECURSE: () = ();

    fn call(_: DevicePtr<u32>, _: &truewarp::__support::slices::Reads) {}

    fn trace(word: Ptr<u32>) {
        word.store(1);
    }
}

fn from_closures() {
    Closure::<DevicePtr<u32>, _, _, _>::from_parts((), |(), _, _| (), |(), word: Ptr<u32>| word.store(1));
}

static mut SHARED: u32 = 0;

fn the_body_is_not_in_an_unsafe_block() {
    op!(|x: u32| x + SHARED);
}

fn main() {}
