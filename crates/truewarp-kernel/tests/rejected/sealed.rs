//! Any scalar is taken for an element, and its arithmetic for pure. So other crates add none.

extern crate truewarp_kernel as truewarp;

use truewarp::__support::host::IntegerMath;
use truewarp::{Primitive, kind::Kind};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
struct Text(&'static str);

impl Primitive for Text {
    const KIND: Kind = u128::KIND;
}

impl IntegerMath for Text {}

fn main() {}
