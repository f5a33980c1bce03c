//! `for`, `return`, indexing and operator calls in `#[device]` functions, beside the same bodies as plain Rust.

use truewarp::kernel::{Dev, DevicePtr, Kernel, Ptr, Val, block, shared, thread};
use truewarp::{Device, Element, Error, device, operator};

use crate::harness::{launch, per_thread};

on_gpus!(
    for_counts_between_traced_bounds,
    a_function_returns_early,
    arrays_take_traced_indices,
    pointers_are_indexed,
    operators_are_called_by_name,
    launches_have_up_to_three_dimensions,
);

macro_rules! assert_like_plain {
    ($device:expr, |$a:ident, $b:ident| $body:block) => {{
        #[device]
        fn traced($a: Val<usize>, $b: Val<usize>) -> Val<usize> $body
        #[allow(clippy::eq_op, clippy::needless_range_loop, reason = "the body is also traced")]
        fn plain($a: usize, $b: usize) -> usize $body
        let pairs: Vec<_> = (0..64).map(|index| (index / 8, index % 8)).collect();
        let found: Vec<usize> = per_thread($device, 64, &pairs, |(a, b)| traced(a, b));
        assert_eq!(found, pairs.into_iter().map(|(a, b)| plain(a, b)).collect::<Vec<_>>());
    }};
}

fn for_counts_between_traced_bounds(device: &Device) {
    assert_like_plain!(device, |a, b| {
        let mut digits = a - a;
        for i in a..b {
            digits = digits * 10 + i;
        }
        for i in (1..=a).rev() {
            for j in (i..6).step_by(2) {
                digits += i * j;
            }
        }
        digits
    });
    assert_like_plain!(device, |a, b| {
        let mut total = a - a;
        for i in (0..a * 3).step_by(b + 1) {
            if i == 4 {
                continue;
            }
            if i > 15 {
                break;
            }
            total += i;
        }
        for byte in 250..=248 + a as u8 {
            total += byte as usize;
        }
        total
    });
    // Unrolled loops are left too, by the kernel or by the host.
    assert_like_plain!(device, |a, b| {
        let (weights, mut total) = ([3usize, 5, 7], b);
        for round in 0..9usize {
            total = total * weights[round] + 1;
            if total > 60 {
                break;
            }
            if round == 2 {
                break;
            }
            if a == round {
                continue;
            }
            total += a;
        }
        total
    });
}

fn a_function_returns_early(device: &Device) {
    assert_like_plain!(device, |a, b| {
        let mut total = a + 1;
        if a == b {
            return total;
        }
        for i in 0..b {
            total += i;
            if total > 9 {
                return total * 100;
            }
        }
        let halved = |x| {
            let x = x + a - a;
            if x == a + 1 {
                return x;
            }
            x / 2
        };
        halved(total)
    });
    assert_like_plain!(device, |a, b| {
        let mut rest = a;
        loop {
            if rest <= b {
                return rest;
            }
            rest -= b + 1;
        }
    });

    #[device]
    fn first_or_zero(items: &[Val<u32>]) -> Val<u32> {
        if items.is_empty() {
            return 0;
        }
        items[0]
    }
    #[device]
    fn guarded((items, len): (Ptr<u32>, Val<u32>)) {
        let index = thread::index();
        if index >= len {
            return;
        }
        items[index] = first_or_zero(&[]) + first_or_zero(&[index]);
    }
    let items = device.upload(&[9u32; 3]).unwrap();
    launch(device, 1, 32, (items.as_device_ptr(), 3), guarded);
    assert_eq!(items.to_vec().unwrap(), [0, 1, 2]);
}

fn arrays_take_traced_indices(device: &Device) {
    assert_like_plain!(device, |a, b| {
        let (mut short, mut long, mut rows) = ([a; 8], [b; 40], [[(a, b); 3]; 20]);
        short[b] += 1;
        for i in 0..a * 5 {
            long[i + b / 2] = long[i] * 3 + short[i % 8];
            rows[i % 20][b % 3].1 ^= long[i];
        }
        long[3] += 1;
        let copy = long;
        long[a] = b;
        copy[a] + long[a * b % 40].min(99) + rows[a][b % 3].1 + [a, b, a + b][a % 3]
    });
}

fn pointers_are_indexed(device: &Device) {
    #[device]
    fn shift(items: Ptr<u32>) {
        let (own, staged, mut next) = (thread::index(), shared::<u32>(32), 0u32);
        staged[own] = items[own];
        block::barrier();
        items[own] = staged[(own + 1) % 32].min(30) + staged[1];
        items[{
            next += 1;
            own
        }] *= 2;
        items[own] += next;
    }
    let items = device.upload(&(0..32).collect::<Vec<u32>>()).unwrap();
    launch(device, 1, 32, items.as_device_ptr(), shift);
    assert!((0..32).map(|own| (((own + 1) % 32).min(30) + 1) * 2 + 1).eq(items.to_vec().unwrap()));
}

#[derive(Clone, Copy, Element)]
struct Line {
    slope: u32,
    offset: u32,
}

#[operator]
fn at(line: Line, x: u32) -> u32 {
    line.slope * x + line.offset
}

fn operators_are_called_by_name(device: &Device) {
    mod twice {}
    fn twice<T: Copy + std::ops::Add<Output = T>>(value: T) -> T {
        value + value
    }
    #[device]
    fn body((line, x): Dev<(Line, u32)>) -> Val<u32> {
        let fixed = Line { slope: 2, offset: 1 };
        let on_host: u32 = at(fixed, 3);
        twice(at(line, x)) + self::at(fixed, x) + at(line, 1) + on_host
    }
    let found: Vec<u32> = per_thread(device, 32, &[(Line { slope: 10, offset: 5 }, 4); 32], body);
    assert_eq!(found[0], 90 + 9 + 15 + 7);
}

fn launches_have_up_to_three_dimensions(device: &Device) {
    #[device]
    fn place(out: Ptr<[u64; 4]>) {
        let ([x, y, z], [across, down, _]) = (thread::global_position(), block::grid());
        let [width, height, _] = block::dimensions();
        let index = (z * (down * height) as u64 + y) * (across * width) as u64 + x;
        out[index] = [x, y, z, thread::global_index() + (block::count() as u64) * 1000];
    }
    let kernel = Kernel::<DevicePtr<[u64; 4]>>::trace("place", [4, 4, 2], place).unwrap();
    let launcher = device.launcher().unwrap();
    let cached = |block| launcher.kernel::<DevicePtr<_>, _>("place", block, 0, |_, out| place(out)).unwrap();
    for (kernel, block) in [
        (device.compile(&kernel).unwrap(), [4, 4, 2]),
        (cached([8, 4, 1]), [8, 4, 1]),
        (cached([2, 16, 1]), [2, 16, 1]),
    ] {
        let out = device.zeros::<[u64; 4]>(32 * 12).unwrap();
        // SAFETY: each thread writes an item of its own.
        unsafe { kernel.launch_grid([2, 3, 2], out.as_device_ptr()).unwrap() };
        let (width, height) = (2 * block[0], 3 * block[1]);
        for (index, found) in (0..).zip(out.to_vec().unwrap()) {
            let [x, y, z] = [index % width, index / width % height, index / width / height];
            let own = x % block[0] + block[0] * (y % block[1] + block[1] * (z % block[2]));
            let flat = 32 * (x / block[0] + 2 * (y / block[1] + 3 * (z / block[2]))) + own;
            assert_eq!(found, [x, y, z, flat + 12_000]);
        }
        // SAFETY: it is refused.
        let too_high = unsafe { kernel.launch_grid([1, 65_536], out.as_device_ptr()) };
        assert!(matches!(too_high, Err(Error::Unsupported(_))));
    }
    let flat = device.compile(&Kernel::<()>::trace("flat", 32, |()| ()).unwrap()).unwrap();
    // SAFETY: the kernel does nothing.
    assert!(unsafe { flat.launch_grid([1, 2], ()) }.unwrap_err().to_string().contains("block::position"));
}
