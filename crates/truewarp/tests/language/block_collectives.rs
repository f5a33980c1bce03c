//! What the threads of a block, and the blocks of a launch, do together.

use truewarp::kernel::{
    DevicePtr, DigitRanks, Kernel, LookBack, Maybe, Ordering, Ptr, Scope, Tile, TileShape, Val, block,
    thread, warp,
};
use truewarp::{Device, Element, device};

use crate::harness::{launch, per_thread};
use crate::operands::{Affine, compose, random_maps, random_words, running_compositions};

const INITIAL: Affine = (3, 5);

fn reduce_and_broadcast(device: &Device) {
    for threads in [32, 96, 1024] {
        let counts = [1, 2, 31, 32, 33, threads / 2, threads - 1, threads, threads + 9];
        let maps = random_maps(threads as usize);
        let inputs: Vec<_> =
            counts.iter().flat_map(|&count| maps.iter().map(move |&map| (map, count))).collect();
        let found: Vec<Affine> = per_thread(device, threads, &inputs, |(map, count)| {
            block::broadcast(block::reduce(map, count, compose::trace))
        });
        let running = running_compositions(&maps);
        let expected = inputs.iter().map(|&(_, count)| running[count.min(threads) as usize - 1]);
        assert_eq!(found, expected.collect::<Vec<_>>(), "{threads} threads");
    }
}

fn sums_over_threads_and_warps(device: &Device) {
    for threads in [32, 160, 1024] {
        let words: Vec<u32> = random_words(threads as usize).iter().map(|x| x % 1000).collect();
        let found: Vec<([u32; 3], bool)> = per_thread(device, threads, &words, |word| {
            let (first, add) = (warp::shuffle(word, 0), |a: Val<u32>, b| a + b);
            let before = block::scan_warps(first, block::warps(), add, Maybe::none);
            let total = block::broadcast(block::reduce_warps(word, block::warps(), add));
            ([block::exclusive_sum(word), before.then(first, add), total], before.present)
        });
        let firsts = |through: usize| words[..=through].iter().step_by(32).sum::<u32>();
        let expected =
            |thread| ([words[..thread].iter().sum(), firsts(thread), firsts(words.len() - 1)], thread >= 32);
        assert_eq!(found, (0..words.len()).map(expected).collect::<Vec<_>>(), "{threads} threads");
    }
}

#[derive(Clone, Copy, Element)]
struct Scan {
    input: DevicePtr<Affine>,
    output: DevicePtr<Affine>,
    len: u64,
    aligned: bool,
    states: DevicePtr<u64>,
    epoch: u32,
    stalls: DevicePtr<u32>,
}

#[device]
fn scan(arguments: truewarp::kernel::Dev<Scan>, shape: TileShape, exclusive: bool) {
    let tile = Tile::new(shape, block::index() as u64, arguments.len);
    let items = tile.load(arguments.input, arguments.aligned);
    let look_back = LookBack { states: arguments.states, epoch: arguments.epoch, pause_nanoseconds: 20 };
    let earlier = |total| {
        look_back.totals_before(total, compose::trace, || arguments.stalls.add_atomic(1, Scope::Device))
    };
    let results = if exclusive {
        let start = |total| Maybe::some(INITIAL.constant()).then_maybe(earlier(total), compose::trace).value;
        block::exclusive_scan(&tile, &items, compose::trace, start)
    } else {
        block::inclusive_scan(&tile, &items, compose::trace, earlier)
    };
    tile.store(arguments.output, arguments.aligned, &results);
}

/// All launches share their look-back states, under rising epochs.
#[track_caller]
fn assert_scans(device: &Device, shape: TileShape, lengths: &[u32]) {
    let maps = random_maps(*lengths.iter().max().unwrap() as usize);
    let tiles = |len: usize| len.div_ceil(shape.items() as usize);
    let (input, stalls) = (device.upload(&maps).unwrap(), device.zeros::<u32>(1).unwrap());
    let states = device.zeros::<u64>(LookBack::words::<Affine>(tiles(maps.len()))).unwrap();
    let mut epochs = 1..;
    for exclusive in [false, true] {
        let expected = running_compositions(&[&[INITIAL][..usize::from(exclusive)], &maps].concat());
        let kernel =
            Kernel::<Scan>::trace("scan", shape.threads, |arguments| scan(arguments, shape, exclusive));
        let kernel = device.compile(&kernel.unwrap()).unwrap();
        for (&len, epoch) in lengths.iter().zip(&mut epochs) {
            let (len, output) = (len as usize, device.zeros::<Affine>(len as usize + 1).unwrap());
            let arguments = Scan {
                input: input.as_device_ptr(),
                output: output.as_device_ptr(),
                len: len as u64,
                aligned: epoch % 3 != 0,
                states: states.as_device_ptr(),
                epoch,
                stalls: stalls.as_device_ptr(),
            };
            // SAFETY: each block writes its own tile, and the look-back's waits are bounded.
            unsafe { kernel.launch(tiles(len), arguments).unwrap() };
            let found = output.to_vec().unwrap();
            assert!(found[..len] == expected[..len], "{shape:?}, {len} items, exclusive: {exclusive}");
            assert_eq!(found[len], (0, 0), "padding was stored");
        }
    }
    assert_eq!(stalls.to_vec().unwrap(), [0]);
}

fn scans_of_partial_tiles(device: &Device) {
    for (threads, rows, width) in [(32, 2, 3), (96, 3, 2), (256, 1, 1)] {
        let shape = TileShape { threads, rows, width };
        let edges = [width, 32 * width, shape.items_per_warp(), shape.items(), 2 * shape.items()];
        let lengths: Vec<_> = edges.iter().flat_map(|&edge| [(edge - 1).max(1), edge, edge + 1]).collect();
        assert_scans(device, shape, &lengths);
    }
}

/// A group has 32 tiles, and one look-back reads 32 groups.
fn look_back_across_groups(device: &Device) {
    let lengths = [31, 32, 33, 64, 65, 34 * 32 + 1].map(|tiles| tiles * 32 - 5);
    assert_scans(device, TileShape { threads: 32, rows: 1, width: 1 }, &lengths);
}

fn a_tile_says_where_its_items_lie(device: &Device) {
    let shape = TileShape { threads: 64, rows: 2, width: 2 };
    let found: Vec<[(u64, u32, bool); 4]> = per_thread(device, 64, &[400u64; 128], |len| {
        let tile = Tile::new(shape, block::index().cast::<u64>(), len);
        [0, 1, 2, 3].map(|item| (tile.index(item), tile.offset(item), tile.is_real(item)))
    });
    for (thread, found) in (0u32..).zip(found) {
        let indices = [0, 1, 64, 65].map(|past| thread / 32 * 128 + thread % 32 * 2 + past);
        assert_eq!(found, indices.map(|index| (index.into(), index % 256, index < 400)));
    }
}

fn digit_ranks_are_stable(device: &Device) {
    const ROWS: u32 = 3;
    #[device]
    fn rank((digits, places, bins): (Ptr<u32>, Ptr<u32>, Ptr<[u32; 3]>)) {
        let shape = TileShape { threads: block::threads(), rows: ROWS, width: 1 };
        let tile = Tile::new(shape, 0, u64::from(shape.items()));
        let (digits, bin) = (tile.load(digits, true), bins.at(thread::index()).cast::<u32>());
        let ranks = DigitRanks::new(&digits, |count| bin.store(count));
        if DigitRanks::has_digit() {
            bin.at(1).store(ranks.count());
            bin.at(2).store(ranks.start());
        }
        tile.store(places, true, &digits.iter().map(|&digit| ranks.place(digit)).collect::<Vec<_>>());
    }
    for (threads, mask) in [(256, 0xff), (256, 0), (384, 0xc1), (1024, 0xff)] {
        let digits: Vec<u32> = random_words((threads * ROWS) as usize).iter().map(|x| x & mask).collect();
        let (from, places) = (device.upload(&digits).unwrap(), device.zeros::<u32>(digits.len()).unwrap());
        let bins = device.zeros::<[u32; 3]>(256).unwrap();
        launch(
            device,
            1,
            threads,
            (from.as_device_ptr(), places.as_device_ptr(), bins.as_device_ptr()),
            rank,
        );

        let (mut order, places) = (Vec::from_iter(0..digits.len()), places.to_vec().unwrap());
        order.sort_by_key(|&index| digits[index]);
        assert!(order.iter().map(|&index| places[index]).eq(0..threads * ROWS), "{threads} threads");
        let below = |digit: u32| order.partition_point(|&index| digits[index] < digit) as u32;
        let expected = (0..256)
            .map(|digit| [below(digit + 1) - below(digit), below(digit + 1) - below(digit), below(digit)]);
        assert_eq!(bins.to_vec().unwrap(), expected.collect::<Vec<_>>());
    }
}

fn the_last_block_sees_all_writes(device: &Device) {
    #[device]
    fn body((words, arrivals, total): (Ptr<u32>, Ptr<u32>, Ptr<u32>)) {
        if thread::index() == 63 {
            words.at(block::index()).store(block::index() + 1);
        }
        if block::is_last_to_arrive(arrivals) && thread::index() < block::count() {
            total.fetch_add(words.at(thread::index()).load(), Ordering::Relaxed, Scope::Device);
        }
    }
    let cells = device.zeros::<u32>(52).unwrap();
    let at = |index| cells.as_device_ptr().wrapping_add(index);
    launch(device, 50, 64, (at(2), at(0), at(1)), body);
    assert_eq!(cells.to_vec().unwrap()[..2], [0, 1275]);
}

on_gpus! {
    reduce_and_broadcast,
    sums_over_threads_and_warps,
    scans_of_partial_tiles,
    look_back_across_groups,
    a_tile_says_where_its_items_lie,
    digit_ranks_are_stable,
    the_last_block_sees_all_writes,
}
