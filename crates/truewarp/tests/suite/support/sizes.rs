//! Lengths at the edges of tiles, whatever the tuning: a tile holds 1, 3, 5 or 7 times a power of two.

use std::collections::BTreeSet;

use truewarp::{Device, DeviceKind};

const MAX_TILE: usize = 1 << 15;
pub const CPU_CHUNK: usize = 1 << 16;
/// Times a large enough power of two, this is a multiple of every tile.
const ODD_FACTORS: usize = 3 * 5 * 7;

fn around(size: usize) -> [usize; 3] {
    [size - 1, size, size + 1]
}

fn edges() -> Vec<usize> {
    let tiles = (0..=MAX_TILE.ilog2()).flat_map(|power| [1, 3, 5, 7].map(|odd| odd << power));
    let multiples = tiles.filter(|&tile| tile <= MAX_TILE).flat_map(|tile| [tile, 2 * tile]);
    multiples.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Zero, one, and each side of every possible edge.
pub fn boundary_sizes(device: &Device) -> Vec<usize> {
    let mut edges = edges();
    match device.kind() {
        DeviceKind::Cpu => edges.extend([2 * CPU_CHUNK, 3 * CPU_CHUNK]),
        DeviceKind::Cuda => edges.extend([ODD_FACTORS << 11, ODD_FACTORS << 13]),
        _ => {}
    }
    edges.into_iter().flat_map(around).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Zero, one, a few edges and a long one, for tests that vary something other than the length.
pub fn few_sizes(device: &Device) -> Vec<usize> {
    let small: Vec<_> = edges().into_iter().filter(|edge| (32..=4096).contains(edge)).collect();
    let near_edge = || small[fastrand::usize(..small.len())] + fastrand::usize(..3) - 1;
    vec![0, 1, near_edge(), near_edge(), many_tiles(device)]
}

/// A length of several tiles or chunks, and a part of one.
pub fn many_tiles(device: &Device) -> usize {
    let whole = if device.kind() == DeviceKind::Virtual { MAX_TILE } else { 2 * CPU_CHUNK };
    whole + fastrand::usize(1..1000)
}
