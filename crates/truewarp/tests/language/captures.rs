//! Operators that borrow slices and pending results.

use std::sync::Arc;

use truewarp::{Buffer, Device, Element, Error, Fault, Op, Order, Result, Slice, op, operator};

on_all_devices!(
    every_kind_of_borrow_is_read,
    loops_run_over_items,
    a_tree_is_searched_with_a_stack,
    strings_are_sorted,
    long_items_find_their_nearest_centre,
    long_arrays_are_indexed,
    a_bad_index_is_a_fault,
    a_bad_index_ends_every_loop,
    a_slice_of_another_device_is_refused,
    concurrent_calls_keep_their_own_faults,
);
on_gpus!(faults_belong_to_results, streams_are_ordered, a_pending_result_takes_no_wait);

#[track_caller]
pub fn assert_bad_read<T>(outcome: Result<T>, expected: u64) {
    match outcome.map(drop) {
        Err(Error::Fault(Fault::ReadOutOfRange { index })) => assert_eq!(index, expected),
        other => panic!("expected a bad read at {expected}, got {other:?}"),
    }
}

/// Outlives the local that it captures.
fn item_of(table: &Slice<u32>) -> impl Op<(u64,), Output = u32> {
    op!(|index: u64| table[index as usize])
}

fn every_kind_of_borrow_is_read(device: &Device) {
    let owned = device.upload(&[10u32, 20, 30, 40]).unwrap();
    let (borrowed, part, empty) = (&owned, owned.slice(1..3), owned.slice(..0));
    let shared = Arc::new(device.upload(&[(true, 5u8), (false, 6)]).unwrap());
    let (largest, plain) = (owned.iter().max().unwrap(), &7u32);
    let all = op!(|i: u64| {
        let i = i as usize;
        let chosen = if shared[i].0 { owned[1..] } else { borrowed[..=1] };
        [
            chosen[i] + chosen.len() as u32,
            part[i] + shared[i].1 as u32,
            largest + plain + empty.is_empty() as u32,
        ]
    });
    assert_eq!(device.range(0..2).map(all).to_vec().unwrap(), [[23, 25, 48], [22, 36, 48]]);
    assert_eq!(device.range(2..4).map(item_of(&owned)).to_vec().unwrap(), [30, 40]);
}

fn loops_run_over_items(device: &Device) {
    let (left, right) =
        (device.upload(&[1u32, 2, 3, 4, 5]).unwrap(), device.upload(&[10u32, 20, 30]).unwrap());
    let sums = op!(|n: u64| {
        let (n, mut sums) = (n as usize, [0; 5]);
        for item in &left[..n] {
            sums[0] += item;
        }
        for (index, (&a, &b)) in left.iter().zip(&right).enumerate() {
            sums[1] += index as u32 * a * b;
        }
        for index in (0..n).rev() {
            sums[2] = sums[2] * 10 + left[index];
        }
        for index in (0..=n - 1).step_by(2) {
            sums[3] = sums[3] * 10 + left[index];
        }
        for byte in (250..=245 + 2 * n as u8).step_by(n) {
            sums[4] += byte as u32;
        }
        sums
    });
    let found = device.range(4..6).map(sums).to_vec().unwrap();
    assert_eq!(found, [[10, 220, 4321, 13, 250], [15, 220, 54321, 135, 505]]);
}

#[derive(Clone, Copy, Element)]
struct Node {
    low: u32,
    high: u32,
    children: [u32; 2],
}

#[derive(Clone, Copy, Element)]
struct Stack {
    len: usize,
    nodes: [u32; 24],
}

fn a_tree_is_searched_with_a_stack(device: &Device) {
    fn build(nodes: &mut Vec<Node>, points: &[u32]) -> u32 {
        let (left, right) = points.split_at(points.len() / 2);
        let children =
            if left.is_empty() { [u32::MAX; 2] } else { [build(nodes, left), build(nodes, right)] };
        nodes.push(Node { low: points[0], high: points[points.len() - 1], children });
        nodes.len() as u32 - 1
    }
    let (points, mut nodes): (Vec<_>, _) = ((0..100).map(|i| i * i / 20).collect(), Vec::new());
    let root = build(&mut nodes, &points);
    let nodes = device.upload(&nodes).unwrap();
    let neighbours = op!(|query: u64| {
        let (query, mut stack, mut found) = (query as u32, Stack { len: 1, nodes: [root; 24] }, 0);
        while stack.len > 0 {
            stack.len -= 1;
            let node = nodes[stack.nodes[stack.len] as usize];
            if node.low > query + 9 || node.high + 9 < query {
                continue;
            }
            if node.children[0] == u32::MAX {
                found += 1;
            } else {
                for child in node.children {
                    stack.nodes[stack.len] = child;
                    stack.len += 1;
                }
            }
        }
        found
    });
    let expected: Vec<_> =
        (0..500).map(|query| points.iter().filter(|it| it.abs_diff(query) <= 9).count()).collect();
    assert_eq!(device.range(0..500).map(neighbours).to_vec().unwrap(), expected);
}

#[operator]
fn goes_before(a: &[u8], b: &Slice<u8>) -> bool {
    for (x, y) in a.iter().zip(b) {
        if x != y {
            return x < y;
        }
    }
    a.len() < b.len()
}

fn strings_are_sorted(device: &Device) {
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<u8> = (0..2000).map(|_| random.u8(b'a'..=b'c')).collect();
    let mut words: Vec<_> = (0..400).map(|i| (5 * i, 5 * i + random.usize(..=5))).collect();
    let (letters, mut sorted) = (device.upload(&text).unwrap(), device.upload(&words).unwrap());
    let less =
        op!(|a: (usize, usize), b: (usize, usize)| goes_before(&letters[a.0..a.1], &letters[b.0..b.1]));
    sorted.sort_by(less).unwrap();
    words.sort_by_key(|&(start, end)| &text[start..end]);
    assert_eq!(sorted.to_vec().unwrap(), words);
    assert!(goes_before(b"", &Device::cpu().upload(b"a").unwrap()));
}

fn long_items_find_their_nearest_centre(device: &Device) {
    let mut random = fastrand::Rng::with_seed(2);
    let points: Vec<[f32; 64]> = (0..40).map(|_| std::array::from_fn(|_| random.f32())).collect();
    let (items, centres) = (device.upload(&points).unwrap(), device.upload(&points[..5]).unwrap());
    let dimensions = 64;
    let nearest = op!(|(own, point): (u64, [f32; 64])| {
        let mut best = [(f32::INFINITY, 0); 2];
        for centre in 0..centres.len() {
            let mut distances = [0.0; 2];
            for d in 0..64 {
                distances[0] += (point[d] - centres[centre][d]).abs();
            }
            for d in 0..dimensions {
                distances[1] += (items[own as usize][d] - centres[centre][d]).abs();
            }
            for way in 0..2 {
                if distances[way] < best[way].0 {
                    best[way] = (distances[way], centre);
                }
            }
        }
        [best[0].1, best[1].1]
    });
    let distance = |a: &[f32; 64], b: &[f32; 64]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>();
    let best =
        |point| (0..5).min_by(|&a, &b| distance(point, &points[a]).total_cmp(&distance(point, &points[b])));
    let expected: Vec<_> = points.iter().map(|point| [best(point).unwrap(); 2]).collect();
    assert_eq!(items.iter().enumerate().map(nearest).to_vec().unwrap(), expected);
}

/// Arrays that live in local memory are still values: they are copied, assigned whole, and clamp their indices.
fn long_arrays_are_indexed(device: &Device) {
    macro_rules! body {
        ($seed:ident, $($clamp:tt)*) => { $($clamp)*(|$seed: u64, rounds: usize| {
            let (mut pairs, mut seen, mut state) = ([(0u8, $seed); 20], [false; 20], $seed);
            let mut total = 0;
            for round in 0..rounds {
                let mut scratch = [round as u32; 17];
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let (index, before) = ((state >> 40) as usize % 20, pairs);
                pairs[index].0 += 1;
                pairs[19 - index].1 ^= state >> 8;
                scratch[index % 17] += before[index].0 as u32;
                seen[index] = !seen[index];
                if state % 7 == 0 {
                    pairs = before;
                }
                if seen[3] {
                    pairs[index] = pairs[5];
                }
                total += scratch[(state >> 50) as usize % 17] + scratch[2];
            }
            (pairs, seen, total)
        }) };
    }
    macro_rules! check {
        ($($closure:tt)*) => {{
            let inputs: Vec<_> = (0..40).map(|seed| (seed, seed as usize)).collect();
            assert_like_rust!(device, &inputs, $($closure)*);
        }};
    }
    body!(seed, check!);
    let past_the_end = op!(|index: usize| {
        let mut items = [1u32; 40];
        items[index] = 5;
        (items[39], items[index + 1])
    });
    crate::harness::check(
        device,
        &[(38,), (900,)],
        past_the_end,
        |(index,)| if index == 38 { (1, 1) } else { (5, 5) },
    );
}

fn a_bad_index_is_a_fault(device: &Device) {
    let table = device.upload(&[1u32, 2, 3]).unwrap();
    let read = |table: &Slice<u32>, index| device.repeat(index, 70).map(item_of(table)).to_vec();
    assert_bad_read(read(&table, 3), 3);
    assert_bad_read(read(&table, 1 << 62), u64::MAX);
    assert_bad_read(read(&device.zeros(0).unwrap(), 0), 0);
    let part = |range| device.repeat(range, 1).map(op!(|(a, b): (usize, usize)| table[a..b].len())).to_vec();
    assert_bad_read(part((1, 4)), 4);
    assert_bad_read(part((2, 1)), 2);
    assert_eq!(part((3, 3)).unwrap(), [0]);
    // An index that a branch keeps from being used is no fault, and the device is as usable as before.
    let guarded = op!(|i: u64| (i as usize) < table.len() && table[i as usize] > 1);
    assert_eq!(device.range(0..99).count(guarded).unwrap().get().unwrap(), 2);
    // Nor is one in an item that a look-up only fetches ahead.
    let set = truewarp::HashSet::build(&table).unwrap();
    assert_eq!(
        set.contains(device.range(0..99).map(item_of(&table))).slice(..3).to_vec().unwrap(),
        [true; 3]
    );
    let beyond = table.slice(2..5);
    let outcome = device.range(0..1).map(op!(|_: u64| beyond.len())).to_vec();
    assert!(matches!(outcome, Err(Error::OutOfRange { end: 5, .. })), "{outcome:?}");
    device.synchronize().unwrap();
}

#[operator]
fn collatz_steps(mut n: u32) -> u32 {
    let mut steps = 0;
    while n != 1 {
        (n, steps) = (if n % 2 == 0 { n / 2 } else { 3 * n + 1 }, steps + 1);
    }
    steps
}

/// Each of these would never end on the zeros that a bad index reads.
fn a_bad_index_ends_every_loop(device: &Device) {
    let next = device.upload(&[9u32, 0]).unwrap();
    let follow = item_of(&next);
    let endless = op!(|(way, start): (u32, u64)| {
        let mut at = start;
        match way {
            0 => {
                while at != 7 {
                    at = next[at as usize] as u64;
                }
            }
            1 => loop {
                at = follow.call((at,)) as u64;
                if at == 7 {
                    break;
                }
            },
            2 => at = collatz_steps(next[9]) as u64,
            _ => {
                for round in 0..next[9] as u64 - 1 {
                    at = at * 3 + round;
                }
            }
        }
        at
    });
    for way in 0..4 {
        assert_bad_read(device.repeat((way, 1), 3).map(endless).to_vec(), 9);
    }
}

fn a_slice_of_another_device_is_refused(device: &Device) {
    let others = [Device::virtual_gpu().unwrap(), Device::cpu()];
    for other in
        others.iter().filter(|other| other.kind() != device.kind() || other.kind() != others[1].kind())
    {
        let (table, mut output) = (other.upload(&[1u32]).unwrap(), device.upload(&[5u32]).unwrap());
        let total = table.iter().sum().unwrap();
        let outcomes = [
            device.range(0..1).map(item_of(&table)).to_vec().map(drop),
            output.transform(op!(|item: u32| 2 * item + total)),
            output.exclusive_scan_in_place(0, op!(|a: u32, b: u32| a + b + total)),
        ];
        outcomes
            .iter()
            .for_each(|outcome| assert!(matches!(outcome, Err(Error::WrongDevice { .. })), "{outcome:?}"));
        assert_eq!(output.to_vec().unwrap(), [5]);
    }
}

fn concurrent_calls_keep_their_own_faults(device: &Device) {
    let len = if device.kind() == truewarp::DeviceKind::Cpu { 300_000 } else { 300 };
    let table = device.repeat(1u32, len).collect().unwrap();
    let (shared, len) = (item_of(&table), len as u64);
    let sum = |end| device.range(0..end).map(shared).sum()?.get();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..5).for_each(|_| assert_bad_read(sum(len + 1), len)));
        (0..5).for_each(|_| assert_eq!(sum(len).unwrap(), len as u32));
    });
}

fn faults_belong_to_results(device: &Device) {
    let table = device.upload(&[1u32, 2, 3]).unwrap();
    let collect = |table: &Buffer<u32>, end| device.range(0..end).map(item_of(table)).collect().unwrap();
    let (bad, good) = (collect(&table, 4), collect(&table, 3));
    let (inherited, total) = (collect(&bad, 1), bad.iter().sum().unwrap());
    let mut sorted = collect(&good, 3);
    sorted.sort_by_key(op!(|item: u32| item + total), Order::Ascending).unwrap();
    for _ in 0..2 {
        assert_eq!(good.to_vec().unwrap(), [1, 2, 3]);
        [&bad, &inherited, &sorted].into_iter().for_each(|made| assert_bad_read(made.to_vec(), 3));
    }
    assert_eq!(table.to_vec().unwrap(), [1, 2, 3]);
}

/// The virtual device reports a missing order as a race.
fn streams_are_ordered(device: &Device) {
    let other = device.new_stream().unwrap();
    let mut table = device.zeros::<u32>(500).unwrap();
    for round in 1..4 {
        table.transform(op!(|item: u32| item + 1)).unwrap();
        let total = other.range(0..500).map(item_of(&table)).sum().unwrap();
        table.transform(op!(|item: u32| item + 1)).unwrap();
        assert_eq!(total.get().unwrap(), 500 * (2 * round - 1));
    }
    let total = other.range(0..500).map(item_of(&table)).sum().unwrap();
    drop(table);
    let _reused = device.zeros::<u32>(500).unwrap();
    assert_eq!(total.get().unwrap(), 3000);
    device.synchronize().unwrap();
}

fn a_pending_result_takes_no_wait(device: &Device) {
    let mut items = device.upload(&[3u32, 9, 4]).unwrap();
    let waits = device.statistics().unwrap().waits;
    let least = items.iter().min().unwrap();
    items.transform(op!(|item: u32| item - least)).unwrap();
    // Other tests move a real GPU's counters.
    assert!(device.statistics().unwrap().waits == waits || device.kind() == truewarp::DeviceKind::Cuda);
    assert_eq!(items.to_vec().unwrap(), [0, 6, 1]);
}

#[test]
#[should_panic = "at the index 1, which is out of range"]
fn a_call_outside_an_algorithm_panics_as_rust_does() {
    item_of(&Device::cpu().zeros(1).unwrap()).call((1,));
}

/// The loads of all a thread's items are in flight together, as those of `gather` are.
#[test]
fn a_read_takes_no_branch() {
    let (device, texts) = (Device::virtual_gpu().unwrap(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let (table, indices) = (device.upload(&[1u32]).unwrap(), device.upload(&[0u64; 5000]).unwrap());
    let kept = texts.clone();
    // SAFETY: the text is unchanged.
    unsafe {
        truewarp::internals::intercept_ptx(&device, move |_, ptx| {
            kept.lock().unwrap().push(ptx.to_owned());
            ptx.to_owned()
        });
    }
    table.iter().gather(&indices).collect().unwrap();
    indices.iter().map(item_of(&table)).collect().unwrap();
    let shape = |ptx: &String| ["ld.global", "st.global", "bra "].map(|opcode| ptx.matches(opcode).count());
    let texts = texts.lock().unwrap();
    assert_eq!(shape(&texts[1]), shape(&texts[0]));
}
