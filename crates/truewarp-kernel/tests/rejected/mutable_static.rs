extern crate truewarp_kernel as truewarp;

static mut GAIN: u32 = 1;

fn main() {
    unsafe { truewarp::op!(|x: u32| x * GAIN) };
}
