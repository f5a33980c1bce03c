//! Passes running totals from tile to tile within one launch.
//!
//! This follows Merrill and Garland's decoupled look-back, with two changes.
//!
//! It has two levels. A tile adds up the earlier tiles of its group of 32 with a fixed tree, and the
//! groups before that strictly from left to right. A published running total is then exactly what a
//! reader would have computed without it, so floats get the same bits whichever tiles happen to be
//! done. And no wait is longer than two hops, however many tiles are in flight.
//!
//! And each 32 bits of a value travel in one atomic word with the launch's epoch. So values of any
//! size need no fence, and the memory needs no clearing between launches.
//!
//! A tile waits for earlier tiles, so it relies on blocks starting in the order of their index, as
//! they do on every NVIDIA GPU. If they ever do not, the wait gives up and says so.

use super::Maybe;
use super::warp::{self, LANES};
use crate::memory::{Ordering, Scope};
use crate::value::element::{from_pieces, to_pieces};
use crate::{Element, Ptr, Traced, Val, device, thread};

/// The look-back of one launch, in which block `i` holds tile `i`.
#[derive(Clone, Copy, Debug)]
pub struct LookBack {
    /// [`LookBack::words`] words that are zero, or were used only with other epochs since.
    pub states: Ptr<u64>,
    /// From 1 to [`LookBack::MAX_EPOCH`].
    pub epoch: Val<u32>,
    /// The pause between polls. Polling at full speed slows the tiles that are waited for.
    pub pause_nanoseconds: u32,
}

/// What a lane has read of one slot.
type Reading<V> = (V, Val<u32>);

const ABSENT: u32 = 0;
/// The slot holds the total of one tile or group.
const OWN_TOTAL: u32 = 1;
/// The slot holds the total of a group and all before it.
const RUNNING_TOTAL: u32 = 2;

impl LookBack {
    /// The highest epoch.
    pub const MAX_EPOCH: u32 = (1 << 30) - 1;

    /// Polls after which a wait gives up: several seconds' worth.
    pub const MAX_POLLS: u32 = 1 << 24;

    /// The 64-bit words of state that `tiles` tiles need for totals of type `T`.
    pub fn words<T: Element>(tiles: usize) -> usize {
        let mut pieces = 0;
        T::fields(0, &mut |_, kind| pieces += kind.bits.div_ceil(32) as usize);
        pieces.max(1) * (tiles + tiles.div_ceil(LANES as usize))
    }

    /// Publishes this tile's `total` and gives the combination of all earlier tiles' totals.
    ///
    /// One whole warp of each block calls it, with the same `total` in every lane; every lane gets the
    /// result. The last tile's total is never used. `gave_up` runs if a wait does.
    #[device]
    pub fn totals_before<V: Traced + Copy>(
        &self,
        total: V,
        op: impl Fn(V, V) -> V,
        gave_up: impl Fn(),
    ) -> Maybe<V> {
        let (lane, tile, tiles) = (warp::lane(), super::block::index(), super::block::count());
        let (group, member) = (tile / LANES, tile % LANES);
        let publishes = (lane == 0) & (tile + 1 < tiles);
        let closes_group = publishes & (member == LANES - 1);
        let read_tiles = || self.read(lane < member, tile - member + lane, total);
        let read_groups = || self.read(lane < group, tiles + group - 1 - lane, total);

        if publishes {
            self.publish(tile, total, OWN_TOTAL);
        }
        // Both reads start at once, as each takes a round trip to the cache.
        let (of_tiles, of_groups) = (read_tiles(), read_groups());

        let all_there = |state| warp::all((state != ABSENT) | (lane >= member));
        let (earlier_tiles, _) = self.poll(of_tiles, read_tiles, all_there, &gave_up);
        let in_group = warp::shuffle(warp::reduce(earlier_tiles, member, &op), 0);
        let group_total = if closes_group { op(in_group, total) } else { total };
        if closes_group {
            self.publish(tiles + group, group_total, crate::select(group == 0, RUNNING_TOTAL, OWN_TOTAL));
        }

        let before_group = if group > 0 {
            let nearest_running = |state| warp::ballot(state == RUNNING_TOTAL).trailing_zeros();
            let unbroken = |state| nearest_running(state) < warp::ballot(state == ABSENT).trailing_zeros();
            let (earlier_groups, state) = self.poll(of_groups, read_groups, unbroken, &gave_up);
            let mut distance = nearest_running(state).min(LANES - 1);
            let mut running = warp::shuffle(earlier_groups, distance);
            while distance > 0 {
                distance -= 1;
                running = op(running, warp::shuffle(earlier_groups, distance));
            }
            if closes_group {
                self.publish(tiles + group, op(running, group_total), RUNNING_TOTAL);
            }
            running
        } else {
            total
        };
        Maybe { value: before_group, present: group > 0 }
            .then_maybe(Maybe { value: in_group, present: member > 0 }, op)
    }

    #[device]
    fn poll<V: Traced + Copy>(
        &self,
        first: Reading<V>,
        read: impl Fn() -> Reading<V>,
        suffices: impl Fn(Val<u32>) -> Val<bool>,
        gave_up: impl Fn(),
    ) -> Reading<V> {
        let mut reading = first;
        let mut polls = 0u32;
        while !suffices(reading.1) {
            if polls == Self::MAX_POLLS {
                gave_up();
                break;
            }
            polls += 1;
            thread::sleep(self.pause_nanoseconds);
            reading = read();
        }
        reading
    }

    #[device]
    fn publish<V: Traced>(&self, slot: Val<u32>, value: V, state: impl crate::IntoVal<u32>) {
        let (pieces, tag) = (at_least_one_piece(&value), (self.epoch << 2u32) | state);
        let words = self.states.at(slot as u64 * pieces.len() as u64);
        for (index, piece) in pieces.into_iter().enumerate() {
            words.at(index).store_atomic(Val::join(piece, tag), Ordering::Relaxed, Scope::Device);
        }
    }

    /// A slot caught halfway through being written counts as absent.
    #[device]
    fn read<V: Traced + Copy>(&self, wanted: Val<bool>, slot: Val<u32>, like: V) -> Reading<V> {
        if wanted {
            let count = at_least_one_piece(&like).len();
            let words = self.states.at(slot as u64 * count as u64);
            let load = |index: usize| words.at(index).load_atomic(Ordering::Relaxed, Scope::Device).split();
            let (pieces, tags): (Vec<_>, Vec<_>) = (0..count).map(load).unzip();
            let whole =
                tags[1..].iter().fold(tags[0] >> 2u32 == self.epoch, |whole, &tag| whole & (tag == tags[0]));
            (from_pieces(&like, pieces), crate::select(whole, tags[0] & 3, ABSENT))
        } else {
            (like, ABSENT)
        }
    }
}

fn at_least_one_piece(value: &impl Traced) -> Vec<Val<u32>> {
    let mut pieces = to_pieces(value);
    pieces.resize(pieces.len().max(1), Val::new(0));
    pieces
}
