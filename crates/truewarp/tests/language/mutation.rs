//! Changes other than assignments, in the branches and loops of `#[device]` functions. Those that do not
//! compile are in `truewarp-kernel/tests/rejected/mutation.rs`.

use std::cell::{Cell, RefCell};
use std::mem::{replace, swap};

use truewarp::kernel::{DevicePtr, Kernel, Ptr, Val, Var, thread};
use truewarp::{Device, device};

use crate::harness::per_thread;
use crate::operands::small_pairs;

fn advance<T: Copy + std::ops::Add<u32, Output = T> + std::ops::Mul<u32, Output = T>>(state: &mut T) -> T {
    *state = *state * 3 + 1;
    *state
}

/// One body, as a device function and as plain Rust.
macro_rules! assert_like_plain {
    ($device:expr, |mut $a:ident, mut $b:ident| $body:block) => {{
        #[device]
        fn traced(mut $a: Val<u32>, mut $b: Val<u32>) -> [Val<u32>; 2] $body
        #[allow(unused_mut)]
        fn plain(mut $a: u32, mut $b: u32) -> [u32; 2] $body
        let pairs: Vec<_> = small_pairs().into_iter().map(|(a, b)| (a % 8, b % 8)).collect();
        let found: Vec<[u32; 2]> = per_thread($device, 64, &pairs, |(a, b)| traced(a, b));
        assert_eq!(found, pairs.into_iter().map(|(a, b)| plain(a, b)).collect::<Vec<_>>());
    }};
}

fn mutable_arguments_act_as_assignments(device: &Device) {
    assert_like_plain!(device, |mut a, mut b| {
        if a > b {
            std::mem::swap(&mut a, &mut b);
        }
        [a, b]
    });
    assert_like_plain!(device, |mut a, mut b| {
        let mut pair = (a, b);
        while pair.1 != 0 {
            pair.0 %= pair.1;
            swap(&mut pair.0, &mut pair.1);
        }
        [pair.0, pair.1]
    });
    assert_like_plain!(device, |mut a, mut b| {
        while advance(&mut a) < 100 {
            b += advance(&mut a) + 2 * advance(&mut a);
        }
        [a, b]
    });
    assert_like_plain!(device, |mut a, mut b| {
        if a < 4 && replace(&mut b, a) > 2 {
            a += 10;
        }
        [a, b]
    });
}

fn host_branches_may_change_anything_and_traced_ones_consume(device: &Device) {
    #[device]
    fn total(items: Vec<Val<u32>>, wanted: Val<bool>) -> Val<u32> {
        if wanted { items.into_iter().reduce(|a, b| a + b).unwrap() } else { 0 }
    }
    #[device]
    fn body(a: Val<u32>, b: Val<u32>) -> Val<u32> {
        let mut items = vec![a];
        if items.len() == 1 {
            items.push(b);
        }
        total(items, a < b)
    }
    let found: Vec<u32> = per_thread(device, 64, &small_pairs(), |(a, b)| body(a, b));
    assert!(small_pairs().into_iter().map(|(a, b)| if a < b { a + b } else { 0 }).eq(found));
}

fn a_struct_keeps_its_state_in_a_variable(device: &Device) {
    struct Generator(Var<Val<u32>>);
    impl Generator {
        fn next(&self) -> Val<u32> {
            self.0.set(self.0.get() * 3 + 1);
            self.0.get()
        }
    }
    #[device]
    fn body(seed: Val<u32>) -> Val<u32> {
        let (generator, mut rounds) = (Generator(Var::new(seed)), 0u32);
        while generator.next() < 100 {
            rounds += 1;
        }
        rounds
    }
    let found: Vec<u32> = per_thread(device, 32, &[0u32, 4, 13, 40].repeat(8), body);
    assert_eq!(found[..4], [4, 2, 1, 0]);
}

on_gpus!(
    mutable_arguments_act_as_assignments,
    host_branches_may_change_anything_and_traced_ones_consume,
    a_struct_keeps_its_state_in_a_variable,
);

#[track_caller]
fn assert_fails(body: fn(Ptr<u32>), lines_above: u32, expected: &str) {
    let place = format!("{}:{}:", file!(), std::panic::Location::caller().line() - lines_above);
    let message = Kernel::<DevicePtr<u32>>::trace("faulty", 32, body).unwrap_err().to_string();
    assert!(message.starts_with(&place) && message.contains(expected), "not at {place} {message}");
}

#[test]
fn a_cell_cannot_change_under_a_traced_branch() {
    #[device]
    fn sets(out: Ptr<u32>) {
        let (value, other) = (Cell::new(out.load()), thread::index());
        if other < 4 {
            value.set(other);
        }
        out.store(value.get());
    }
    assert_fails(sets, 4, "changes a cell");

    #[device]
    fn pushes(out: Ptr<u32>) {
        let items = &RefCell::new(vec![out.load()]);
        let push = || items.borrow_mut().push(Val::new(1));
        if thread::index() < 4 {
            push();
        }
    }
    assert_fails(pushes, 5, "changes a cell");
}

#[test]
fn a_loop_cannot_carry_hidden_state() {
    struct Generator(Cell<Val<u32>>);
    impl Generator {
        fn next(&self) -> Val<u32> {
            self.0.replace(self.0.get() * 3 + 1)
        }
    }
    #[device]
    fn draws(out: Ptr<u32>) {
        let generator = Generator(Cell::new(thread::index()));
        while out.load() < 100 {
            out.store(generator.next());
        }
    }
    assert_fails(draws, 4, "every round would repeat the first");
}
