//! A scan that starts again at each head, which is the first item of a run.

use super::Flags;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Maybe, Tile, TileShape, Traced, Val, device, select};

/// The scan of one warp's part of a tile.
pub(crate) struct RunScan<V> {
    /// For each of this thread's items, the combination of its run up to and with it.
    pub through: Vec<V>,
    /// For each of them, `through` of the item before it, whether or not that is in its run.
    pub previous: Vec<Maybe<V>>,
    /// `through` of the warp's last item, and whether the warp has a head. [`join_runs`] combines these.
    pub total: (V, Val<bool>),
    /// How many of this thread's items come before the warp's first head.
    pub open_items: Val<u32>,
}

/// Combines two stretches, each given as the total of its last run and whether it has a head.
#[device]
pub(crate) fn join_runs<V: Traced + Copy>(
    earlier: (V, Val<bool>),
    later: (V, Val<bool>),
    op: &impl Fn(V, V) -> V,
) -> (V, Val<bool>) {
    (if later.1 { later.0 } else { op(earlier.0, later.0) }, earlier.1 | later.1)
}

/// The heads among this thread's items of a tile. Padding counts as heads, so that no operator sees it.
pub(crate) fn heads_of(tile: &Tile, is_head: impl IntoIterator<Item = Val<bool>>) -> Flags {
    Flags::new((0..).zip(is_head).map(|(item, is_head)| is_head | !tile.is_real(item)))
}

/// Scans this warp's `items`. The first run goes on from `carry`. No barrier.
#[device]
pub(crate) fn scan_runs<V: Traced + Copy>(
    shape: TileShape,
    items: &[V],
    heads: &Flags,
    carry: Maybe<V>,
    op: &impl Fn(V, V) -> V,
) -> RunScan<V> {
    let (mut through, mut previous) = (Vec::new(), Vec::new());
    let (mut has_head, mut open_items) = (false, 0u32);
    let packs = (0u32..).step_by(shape.width as usize).zip(items.chunks(shape.width as usize));
    let last = packs.fold(carry, |rows_before, (first, pack)| {
        let mut in_pack = Vec::new();
        for (item, &value) in (first..).zip(pack) {
            in_pack.push(
                in_pack.last().map_or(value, |&total| if heads.get(item) { value } else { op(total, value) }),
            );
        }
        let lanes_with_heads = warp::ballot(heads.any(first..first + shape.width));
        let up_to_lane = lanes_with_heads & warp::lanes_up_to();
        let lanes_in_run = warp::lane() - (up_to_lane | 1).highest_bit();
        let in_row = [1u32, 2, 4, 8, 16].into_iter().fold(in_pack[pack.len() - 1], |total, distance| {
            let earlier = warp::shuffle_up(total, distance);
            if lanes_in_run >= distance { op(earlier, total) } else { total }
        });
        let through_lane = rows_before.filter(up_to_lane == 0).then(in_row, op);
        let before_pack = Maybe {
            value: select(warp::lane() == 0, rows_before.value, warp::shuffle_up(through_lane, 1)),
            present: rows_before.present | (warp::lane() > 0),
        };

        let is_open = |item: u32| !heads.any(first..item + 1);
        previous.push(before_pack);
        for (item, &total) in (first..).zip(&in_pack[..pack.len() - 1]) {
            let total = before_pack.filter(is_open(item)).then(total, op);
            through.push(total);
            previous.push(Maybe::some(total));
        }
        through.push(through_lane);

        if !has_head & (lanes_with_heads & warp::lanes_below() == 0) {
            open_items =
                (first..first + shape.width).fold(open_items, |count, item| count + is_open(item) as u32);
        }
        has_head |= lanes_with_heads != 0;
        Maybe::some(warp::shuffle(through_lane, LANES - 1))
    });
    RunScan { through, previous, total: (last.value, has_head), open_items }
}
