//! The operations that work beside their thread: bulk copies and `wgmma`, and the fences for their proxies.

use smallvec::SmallVec;

use crate::alu::Product;
use crate::tensor_map::{DataType, Reduction};

/// What a kernel uses that changes how its shared memory is laid out and watched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Features {
    /// It reaches memory through the asynchronous proxy. Descriptors and swizzles need true shared offsets.
    pub proxies: bool,
    /// It can reach or wait for the other blocks of its cluster, so its shared addresses name a rank.
    pub ranks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bulk {
    pub to_shared: bool,
    pub is_multicast: bool,
    pub reduction: Option<Reduction>,
    pub extent: Extent,
}

/// What a bulk copy covers. Its inputs are the global address or the map, in two lane vectors (or a shared source, in
/// the first), and then as the constants here say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    /// Takes a size. The type is that of a reduction.
    Linear { from_shared: bool, of: DataType },
    /// Takes coordinates.
    Tensor { rank: u8, is_im2col: bool },
}

impl Bulk {
    /// Shared addresses, of one lane vector each.
    pub const TILE: usize = 2;
    pub const BARRIER: usize = 3;
    /// The low half is the mask of a multicast, and the high half has the offsets of im2col.
    pub const OPTIONS: usize = 4;
    pub const SIZE_OR_COORDINATES: usize = 5;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClusterBarrier {
    Arrive { releases: bool },
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProxyFence {
    Shared,
    Global,
    ReleaseMaps,
    /// Takes the map's address.
    AcquireMap,
}

/// The steps of `wgmma` instructions. Each warp computes its own 16 rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Warpgroup {
    Fence,
    /// The four warps meet before each product, as they do on a card.
    Arrive,
    Await,
    /// Takes B's descriptor, and then A's or its four lane vectors.
    Fetch(Product, Sources),
    /// Takes up to four lane vectors of sums, and whether to add them. It multiplies by eight of B's columns.
    Multiply(Product, u8),
    Commit,
    /// For all but this many groups.
    Wait(u16),
    /// An index in the kernel's list of [`RegisterUse`]s.
    Track(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sources {
    /// B's columns, in eights.
    pub panels: u8,
    pub a_in_registers: bool,
    /// For A and for B.
    pub transposed: [bool; 2],
    pub negated: [bool; 2],
}

/// What the next operation does with registers that a `wgmma` uses. They have numbers of their own, since a slot
/// passes to another register after its last use.
pub(crate) enum RegisterUse {
    Product {
        sums: Box<[u32]>,
        factors: Box<[u32]>,
    },
    /// With no source, it is of a constant.
    Move {
        to: u32,
        from: Option<u32>,
    },
    Other {
        reads: SmallVec<[u32; 4]>,
        writes: SmallVec<[u32; 4]>,
    },
}
