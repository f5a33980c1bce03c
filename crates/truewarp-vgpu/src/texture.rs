//! Textures and surfaces: where their texels lie, which ones a fetch reads, and how it blends them.
//!
//! The arithmetic is an H100's: places and weights have eight fractional bits.

use smallvec::{SmallVec, smallvec};

use crate::alu::{Format, Number, Rounding};

/// A whole weight, or one texel's width.
const ONE: i64 = 256;

/// What the coordinates of a fetch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// 1, 2 or 3. The faces of a cube have 2.
    pub axes: u8,
    /// Whether a layer is chosen first.
    pub is_layered: bool,
    /// Whether each layer is six faces, which a direction chooses from.
    pub is_cube: bool,
}

/// The kind of number in a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Channel {
    Signed,
    Unsigned,
    Float,
}

/// The format of a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texel {
    /// What each channel is.
    pub kind: Channel,
    /// 8, 16 or 32 in each channel.
    pub bits: u32,
    /// 1, 2 or 4.
    pub channels: u32,
}

/// Texels in memory. Slices, layers and faces follow one another with no gap.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    /// Of the first texel.
    pub address: u64,
    /// From one row to the next, or zero for linear memory.
    pub pitch: u64,
    /// Texels in a row, rows in a slice, and slices. None is zero.
    pub extent: [u32; 3],
    /// How fetches must address it.
    pub geometry: Geometry,
    /// Its format.
    pub texel: Texel,
}

/// What lies beyond the edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Edge {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

/// How a texture is read.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    /// For each axis.
    pub edges: [Edge; 3],
    /// Whether neighbours are blended.
    pub is_linear: bool,
    /// Whether coordinates go from zero to one.
    pub is_normalized: bool,
    /// Whether integers of 8 or 16 bits become fractions.
    pub gives_fractions: bool,
    /// The bits of each channel's value beyond a border.
    pub border: [u32; 4],
}

/// What the handle of a texture or surface stands for.
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    /// Its memory.
    pub image: Image,
    /// A surface has none.
    pub sampler: Option<Sampler>,
}

/// A texel that a fetch reads, or the border, and its weight out of 256.
#[derive(Clone, Copy)]
pub(crate) struct Tap {
    pub address: Option<u64>,
    pub weight: i64,
}

pub(crate) type Taps = SmallVec<[Tap; 8]>;

impl Geometry {
    /// Whether an instruction for this geometry can address an image of another.
    pub(crate) fn suits(self, image: Geometry) -> bool {
        let is_flat = |it: Geometry| it.axes < 3 && !it.is_layered && !it.is_cube;
        self == image || is_flat(self) && is_flat(image)
    }
}

impl Texel {
    /// Its size.
    pub fn bytes(self) -> u32 {
        self.bits / 8 * self.channels
    }

    /// The channel in the low bits of a word, extended to fill it.
    pub(crate) fn extend(self, word: u32) -> u32 {
        let spare = 32 - self.bits;
        if self.kind == Channel::Signed {
            ((word << spare) as i32 >> spare) as u32
        } else {
            word << spare >> spare
        }
    }

    fn greatest(self, bits: u32) -> f64 {
        f64::from(u32::MAX >> (32 - bits + u32::from(self.kind == Channel::Signed)))
    }

    fn value(self, channel: u32) -> f64 {
        match (self.kind, self.bits) {
            (Channel::Float, 32) => f32::from_bits(channel).into(),
            (Channel::Float, _) => Number::unpack(Format::F16, channel.into()).to_f64(),
            _ => f64::from(channel as i32) / self.greatest(self.bits),
        }
    }
}

/// Rounds to nearest in a format, and ties away from zero.
fn round(value: f64, format: Format) -> u64 {
    Number::unpack(Format::F64, value.to_bits()).pack(format, Rounding::NearestAway)
}

/// The face that a direction points at, and where on it, from zero to one.
fn face([x, y, z]: [f32; 3]) -> (u32, [f32; 3]) {
    let (axis, major, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        (2, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (1, y, x, z * y.signum())
    } else {
        (0, x, -z * x.signum(), -y)
    };
    let scale = 0.5 / major.abs();
    (2 * axis + u32::from(major < 0.0), [s * scale + 0.5, t * scale + 0.5, 0.0])
}

impl Image {
    /// `x` is in bytes.
    pub(crate) fn address_of(&self, [x, y, z]: [u64; 3]) -> u64 {
        self.address + (z * u64::from(self.extent[1]) + y) * self.pitch + x
    }

    /// The address of a texel, unless it is outside.
    pub(crate) fn texel_at(&self, at: [i64; 3]) -> Option<u64> {
        let is_inside = at.iter().zip(self.extent).all(|(at, size)| (0..size.into()).contains(at));
        is_inside.then(|| {
            self.address_of([at[0] as u64 * u64::from(self.texel.bytes()), at[1] as u64, at[2] as u64])
        })
    }
}

impl Sampler {
    /// The two texels about a coordinate, and the weight of the second. Beyond a border they are outside.
    fn neighbours(&self, axis: usize, coordinate: f32, size: u32, blends: bool) -> ([i64; 2], i64) {
        let (size, mut at) = (i64::from(size), f64::from(coordinate));
        let edge = match self.edges[axis] {
            Edge::Wrap | Edge::Mirror if !self.is_normalized => Edge::Clamp,
            edge => edge,
        };
        at = if matches!(edge, Edge::Wrap | Edge::Mirror) { at % 2.0 } else { at.clamp(-1e9, 1e9) };
        at = if at.is_nan() { 0.0 } else { at };
        if self.is_normalized {
            let grain = (size.cast_unsigned().next_power_of_two() << 8).max(1 << 21) as f64;
            at = (at * grain).floor() / grain * size as f64;
        }
        let fixed =
            if blends { ((at - 0.5) * ONE as f64 + 0.5).floor() as i64 } else { at.floor() as i64 * ONE };
        let indices = [0, 1].map(|next| match (edge, fixed.div_euclid(ONE) + next) {
            (Edge::Wrap, index) => index.rem_euclid(size),
            (Edge::Clamp, index) => index.clamp(0, size - 1),
            (Edge::Mirror, index) => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
            (Edge::Border, index) => index,
        });
        (indices, if edge == Edge::Clamp && indices[0] == indices[1] { 0 } else { fixed.rem_euclid(ONE) })
    }

    /// The texels that count, or with `gathers` the four about the place in the order of `tld4`.
    pub(crate) fn taps(&self, image: &Image, layer: u32, mut at: [f32; 3], gathers: bool) -> Taps {
        let (Geometry { axes, is_layered, is_cube }, mut sampler) = (image.geometry, *self);
        let mut slice = layer.min(image.extent[2] / if is_cube { 6 } else { 1 } - 1);
        if is_cube {
            let chosen = face(at);
            (slice, at, sampler.is_normalized) = (6 * slice + chosen.0, chosen.1, true);
        }
        let [(x, a), (y, b), (z, c)] = std::array::from_fn(|axis| match axis {
            // A card takes a line for a plane of one row, so its edge at y = 0 counts too.
            _ if axis < axes.max(2 - u8::from(is_layered)).into() => {
                sampler.neighbours(axis, at[axis], image.extent[axis], self.is_linear || gathers)
            }
            1 => ([0; 2], 0),
            _ => ([slice.into(); 2], 0),
        });
        let tap = |[i, j, k]: [usize; 3], weight| Tap { address: image.texel_at([x[i], y[j], z[k]]), weight };
        if gathers {
            return [[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]]
                .map(|corner| tap(corner, ONE))
                .into_iter()
                .collect();
        }
        let (part, mut taps) = (|whole: i64, weight: i64| (whole * weight + ONE / 2) / ONE, smallvec![]);
        for (k, whole) in [ONE - c, c].into_iter().enumerate() {
            let (right, left) = (part(whole, a), whole - part(whole, a));
            let (first, last) = (part(left, ONE - b), part(right, b));
            let corners = [([0, 0], first), ([1, 0], right - last), ([0, 1], left - first), ([1, 1], last)];
            let counted = corners.into_iter().filter(|&(_, weight)| weight != 0);
            Taps::extend(&mut taps, counted.map(|([i, j], weight)| tap([i, j, k], weight)));
        }
        taps
    }

    /// A channel of the border, as a texel would hold it.
    pub(crate) fn border(&self, texel: Texel, channel: usize) -> u32 {
        let (bits, least) = (self.border[channel], if texel.kind == Channel::Signed { -1.0 } else { 0.0 });
        let value = f64::from(f32::from_bits(bits));
        match (texel.kind, texel.bits) {
            (Channel::Float, 16) => round(value, Format::F16) as u32,
            _ if !self.gives_fractions => texel.extend(bits),
            _ => (value.clamp(least, 1.0) * texel.greatest(texel.bits) - 0.5).ceil() as i32 as u32,
        }
    }

    /// One channel of the result, from that of each tap and its weight.
    pub(crate) fn blend(&self, texel: Texel, taps: &[(u32, i64)]) -> u32 {
        let is_integer = texel.kind != Channel::Float && !self.gives_fractions;
        if is_integer || texel.bits == 32 && !self.is_linear {
            return taps[0].0;
        }
        let sum = taps.iter().map(|&(channel, weight)| texel.value(channel) * weight as f64).sum::<f64>()
            / ONE as f64;
        let sum = match (texel.kind, texel.bits) {
            _ if !self.is_linear => sum,
            (Channel::Float, 32) => return round(sum, Format::F32) as u32,
            (Channel::Float, _) => texel.value(round(sum, Format::F16) as u32),
            // Ties go up, whatever the error of the sum.
            _ => (sum * texel.greatest(16) + 0.500_001).floor() / texel.greatest(16),
        };
        (if texel.kind == Channel::Signed { sum.max(-1.0) } else { sum } as f32).to_bits()
    }
}
