//! What the lanes of a warp do together.

#![forbid(unsafe_code)]

use truewarp::Device;
use truewarp::kernel::{Val, if_else, shared, thread, warp};

use crate::harness::per_thread;
use crate::operands::{Affine, compose, random_maps, random_words, running_compositions};

fn mask(test: impl Fn(usize) -> bool) -> u32 {
    (0..32).filter(|&lane| test(lane)).map(|lane| 1 << lane).sum()
}

fn votes_and_masks(device: &Device) {
    let flags: Vec<bool> =
        [vec![false; 32], vec![true; 32], random_words(32).iter().map(|x| x & 1 == 1).collect()].concat();
    let found: Vec<([u32; 6], [bool; 3])> = per_thread(device, 96, &flags, |flag| {
        let masks =
            [warp::lanes_below(), warp::lanes_up_to(), warp::ballot(flag), warp::ballot(Val::new(true))];
        let words = [warp::lane(), warp::index(), masks[0], masks[1], masks[2], masks[3]];
        (words, [warp::any(flag), warp::all(flag), warp::any(Val::new(false))])
    });
    for (thread, found) in found.into_iter().enumerate() {
        let (own, ballot) = (thread % 32, mask(|lane| flags[thread / 32 * 32 + lane]));
        let words =
            [own as u32, thread as u32 / 32, mask(|lane| lane < own), mask(|lane| lane <= own), ballot, !0];
        assert_eq!(found, (words, [ballot != 0, ballot == !0, false]));
    }
}

fn shuffles_move_any_value(device: &Device) {
    type Mixed = (bool, i8, f64, i128);
    let items: Vec<Mixed> =
        random_words(64).iter().map(|&x| (x & 1 == 1, x as i8, x.into(), -i128::from(x) << 60)).collect();
    let found: Vec<[Mixed; 4]> = per_thread(device, 64, &items, |item| {
        let mirrored = warp::shuffle(item, 31 - warp::lane());
        [warp::shuffle(item, 5), mirrored, warp::shuffle_up(item, 3), warp::shuffle_down(item, 7)]
    });
    for (thread, found) in found.into_iter().enumerate() {
        let (first, lane) = (thread / 32 * 32, thread % 32);
        let sources =
            [5, 31 - lane, if lane < 3 { lane } else { lane - 3 }, if lane < 25 { lane + 7 } else { lane }];
        assert_eq!(found, sources.map(|source| items[first + source]));
    }
}

/// Warp `w` has `w + 1` real lanes.
fn reduce_and_scan_keep_the_order(device: &Device) {
    let maps = random_maps(32 * 32);
    let found: Vec<[Affine; 2]> = per_thread(device, 128, &maps, |map| {
        let lanes = (thread::global_index() / 32).cast::<u32>() + 1;
        [
            warp::reduce(map, lanes, compose::trace),
            warp::inclusive_scan(map, warp::lane().lt(lanes), compose::trace),
        ]
    });
    for (last, (found, maps)) in found.chunks(32).zip(maps.chunks(32)).enumerate() {
        let running = running_compositions(&maps[..=last]);
        assert_eq!(found[0][0], running[last]);
        assert_eq!(
            found.iter().map(|both| both[1]).collect::<Vec<_>>(),
            [&running, &maps[last + 1..]].concat()
        );
    }
}

fn peers_share_their_low_bits(device: &Device) {
    const BITS: [u32; 4] = [0, 1, 3, 8];
    let words = random_words(64);
    let found: Vec<[u32; 4]> =
        per_thread(device, 64, &words, |word| BITS.map(|bits| warp::peers(word, bits)));
    for (thread, found) in found.into_iter().enumerate() {
        let alike =
            |bits| mask(|lane| (words[thread / 32 * 32 + lane] ^ words[thread]).trailing_zeros() >= bits);
        assert_eq!(found, BITS.map(alike));
    }
}

fn the_barrier_orders_shared_memory(device: &Device) {
    let words = random_words(64);
    let found: Vec<u32> = per_thread(device, 64, &words, |word| {
        let slots = shared::<u32>(64);
        slots.at(thread::index()).store(word);
        warp::barrier();
        slots.at(thread::index() ^ 31).load()
    });
    assert_eq!(found, (0..64).map(|thread| words[thread ^ 31]).collect::<Vec<_>>());
}

/// A team need not hold every lane with its label, so the ranks are counted for each first lane.
fn teams_form_under_a_branch(device: &Device) {
    let labels: Vec<u32> = random_words(64).iter().map(|word| word % 5).collect();
    let found: Vec<[u32; 3]> = per_thread(device, 64, &labels, |label| {
        let in_team = || {
            let team = warp::Team::with_label(label);
            [team.broadcast(thread::index()), team.size(), team.rank()]
        };
        if_else(label.ne(0), in_team, || [thread::index(), Val::new(1), Val::new(0)])
    });
    for (thread, &[first, size, rank]) in found.iter().enumerate() {
        let members: Vec<_> = (0..64).filter(|&other| found[other][0] == first).collect();
        assert_eq!(
            (members[0], members.len(), members[rank as usize]),
            (first as usize, size as usize, thread)
        );
        assert_eq!((labels[first as usize], first as usize / 32), (labels[thread], thread / 32));
    }
    assert!(found.iter().any(|&[_, size, _]| size > 1));
}

on_gpus! {
    teams_form_under_a_branch,
    votes_and_masks,
    shuffles_move_any_value,
    reduce_and_scan_keep_the_order,
    peers_share_their_low_bits,
    the_barrier_orders_shared_memory,
}
