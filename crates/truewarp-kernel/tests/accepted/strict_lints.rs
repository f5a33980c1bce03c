//! The macros' output passes the strictest lints, and needs no imports.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unused_results, unreachable_pub)]

extern crate truewarp_kernel as truewarp;

#[derive(Clone, Copy, truewarp::Element)]
struct Private(u32);

/// Points to its own kind, and hides a field's type.
#[derive(Clone, Copy, truewarp::Element)]
pub struct Node {
    next: truewarp::DevicePtr<Node>,
    value: Private,
}

#[truewarp::operator]
fn value_of(node: Node) -> u32 {
    node.value.0
}

fn main() {
    let (node, term) = (Node { next: truewarp::DevicePtr::new(0), value: Private(4) }, 3);
    let sum = truewarp::op!(|node: Node| value_of(node) + term);
    assert_eq!(truewarp::Op::call(&sum, (node,)), 7);
    let value = truewarp::op!(value_of);
    let both = truewarp::op!(|node: Node| sum.call((node,)) * value.call((node,)));
    assert_eq!(truewarp::Op::call(&both, (node,)), 28);
}
