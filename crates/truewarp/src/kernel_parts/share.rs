//! Divides segments and their items among all the warps of a launch, whatever the segments' lengths.
//!
//! This is the merge path of Merrill and Garland's sparse matrix product: the items and the segments' ends form one
//! sequence, which is cut into equal parts. So a long segment is shared, and so is a long stretch of empty ones.

use crate::gpu::Call;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{TileShape, Val, block, device};
use crate::tuning::Tuning;

/// What one warp takes: some items, and the segments that end among them or at their ends.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub first_item: Val<u64>,
    pub end_item: Val<u64>,
    pub first_segment: Val<u64>,
    pub end_segment: Val<u64>,
}

impl Share {
    /// The blocks to launch, up to the tuning's limit for each multiprocessor.
    pub fn blocks(call: &Call, tuning: Tuning, items: usize, segments: usize) -> usize {
        tuning
            .tiles(items.saturating_add(segments))
            .min(call.multiprocessors() * tuning.blocks_each() as usize)
    }

    /// The tile that a warp works through its share in.
    pub fn tile(tuning: Tuning) -> TileShape {
        TileShape { threads: LANES, ..tuning.tile }
    }

    /// This warp's share of the items from `first` up to `last` and of `segments` segments, at least one.
    ///
    /// Whatever `end_of` gives, each segment goes to exactly one warp, and the items stay within those bounds: a
    /// search whose probes are fixed finds no less for a larger target, even in ends that do not rise.
    #[device]
    pub fn of_warp(
        (first, last): (Val<u64>, Val<u64>),
        segments: Val<u64>,
        end_of: impl Fn(Val<u64>) -> Val<u64>,
    ) -> Share {
        let steps = last - first + segments;
        let each = (steps - 1) / (block::count() * block::warps()) as u64 + 1;
        let own = (block::index() * block::warps() + warp::index()) as u64;
        let cuts = [own, own + 1].map(|warp| (warp * each).min(steps));

        let mut ended = [0u64; 2];
        let mut stride = 1u64 << (63 - segments.leading_zeros()) / LANES.ilog2() * LANES.ilog2();
        while stride > 0 {
            let probes = ended.map(|ended| ended + (warp::lane() + 1) as u64 * stride - 1);
            let ends = probes.map(|probe| end_of(probe.min(segments - 1)).clamp(first, last));
            ended = [0, 1].map(|side| {
                let passed = (probes[side] < segments) & (ends[side] - first + probes[side] < cuts[side]);
                ended[side] + leading_lanes(passed) as u64 * stride
            });
            stride /= u64::from(LANES);
        }
        let [first_item, end_item] =
            [0, 1].map(|side| (first + cuts[side].saturating_sub(ended[side])).min(last));
        Share {
            first_item,
            end_item: end_item.max(first_item),
            first_segment: ended[0],
            end_segment: ended[1],
        }
    }
}

/// The number of lanes before the first where `condition` fails.
#[device]
pub(crate) fn leading_lanes(condition: Val<bool>) -> Val<u32> {
    warp::ballot(!condition).trailing_zeros()
}
