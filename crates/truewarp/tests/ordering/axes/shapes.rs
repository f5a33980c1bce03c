//! The shapes that the tests run on: some for every device, and some at each device's thresholds.

use truewarp::{Device, DeviceKind};

use super::Shape;

/// No items, one line, lines of one item, and odd lengths on each axis.
const EVERYDAY: &[Shape] = &[
    [0, 5, 3],
    [3, 0, 2],
    [2, 5, 0],
    [1, 1, 1],
    [1, 777, 1],
    [37, 1, 1],
    [3, 1, 11],
    [301, 3, 1],
    [1, 3, 301],
    [1, 301, 3],
    [7, 5, 3],
    [5, 67, 1],
    [3, 41, 35],
];

/// Either side of each length at which the CPU changes its method.
const CPU_EDGES: &[Shape] = &[
    // Vector lanes, and masks of keys.
    [9, 2, 1],
    [9, 4, 1],
    [9, 7, 1],
    [9, 8, 1],
    [9, 15, 1],
    [9, 16, 1],
    [9, 31, 1],
    [9, 32, 1],
    [9, 33, 1],
    [2, 9, 7],
    [2, 9, 8],
    [1, 5, 257],
    // Networks across rows, top-k by sorting, and counting sorts of bytes.
    [33, 24, 1],
    [33, 25, 1],
    [3, 48, 2],
    [3, 49, 2],
    [3, 256, 1],
    [3, 257, 1],
    // Narrow rows that are joined.
    [2, 127, 3],
    [2, 128, 3],
    [1, 161, 31],
    [1, 161, 32],
    // Tiles, and the widest block.
    [2, 2049, 1],
    [2, 4096, 1],
    [2, 4097, 1],
    [1, 16_385, 1],
    [1, 33, 513],
    [2, 2, 2049],
];

/// Shapes that take several tasks on the CPU: many lines, and few that are cut into pieces.
const CPU_LARGE: &[Shape] = &[
    [1, 200_003, 1],
    [2, 65_537, 1],
    [1, 44_001, 3],
    [1, 1031, 129],
    [23_001, 3, 1],
    [1, 9, 8200],
    [70, 1001, 1],
];

/// Either side of each length at which a GPU changes its method.
const GPU_EDGES: &[Shape] = &[
    // The keys of a thread, teams of lanes, and teams of warps.
    [70, 4, 1],
    [70, 17, 1],
    [9, 32, 1],
    [9, 33, 1],
    [5, 128, 1],
    [5, 513, 1],
    // Rows that are read in packs although they do not start with one.
    [5, 255, 1],
    [5, 257, 1],
    [3, 1025, 1],
    // Packs of columns, and the groups of threads that cover a row.
    [2, 9, 32],
    [2, 9, 33],
    [3, 20, 6],
    [1, 40, 132],
    // The longest network, and a block's radix sort.
    [2, 4097, 1],
    [1, 2049, 3],
];

/// Shapes that take several blocks for a line on a GPU, or several lines for a block.
const GPU_LARGE: &[Shape] = &[[2, 25_011, 1], [1, 25_001, 2], [5003, 3, 1], [1, 70_001, 1]];

/// A real card has so many multiprocessors that only these reach its methods for much work, and for very little.
const CUDA_LARGE: &[Shape] = &[
    [1, 3_000_017, 1],
    [3, 400_009, 1],
    [67, 16_385, 1],
    [150, 10_241, 1],
    [300, 4096, 1],
    [4099, 300, 1],
    [70_001, 17, 1],
    [1, 400_001, 3],
    [1, 9001, 128],
    [2, 30_000, 10],
    [1, 1000, 1001],
    [70, 64, 260],
    [1, 2, 600_000],
];

fn lists(device: &Device) -> [&'static [Shape]; 2] {
    if device.kind() == DeviceKind::Cpu { [CPU_EDGES, CPU_LARGE] } else { [GPU_EDGES, GPU_LARGE] }
}

/// Every listed shape, and a few at random.
pub fn all(device: &Device) -> Vec<Shape> {
    let [edges, large] = lists(device);
    let real = if device.kind() == DeviceKind::Cuda { CUDA_LARGE } else { &[] };
    [EVERYDAY, edges, large, real, &[random(), random(), random()]].concat()
}

/// As [`all`] with one of the large shapes, for tests that go through many types.
pub fn most(device: &Device) -> Vec<Shape> {
    let [edges, large] = lists(device);
    let large = if device.kind() == DeviceKind::Cuda { CUDA_LARGE } else { large };
    [EVERYDAY, edges, &[large[fastrand::usize(..large.len())], random()]].concat()
}

/// For the types that take no path of their own.
pub fn everyday() -> Vec<Shape> {
    EVERYDAY.to_vec()
}

/// Up to 2^14 items, shared among the axes in any way.
fn random() -> Shape {
    let mut cuts = [fastrand::u32(..=14), fastrand::u32(..=14)];
    cuts.sort_unstable();
    [cuts[0], cuts[1] - cuts[0], 14 - cuts[1]].map(|bits| fastrand::usize(1..=1 << bits))
}
