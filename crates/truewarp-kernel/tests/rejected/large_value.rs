extern crate truewarp_kernel as truewarp;

use truewarp::{DevicePtr, Kernel, Op, op};

fn main() {
    let large = op!(|index: usize| [index; 8193][index]);
    _ = Kernel::<(DevicePtr<usize>, usize)>::trace("large", 32, |(to, index)| to.store(large.trace((), (index,))));
}
