//! The operands of each form: first its edge cases, and then seeded random ones.
//!
//! They depend only on the types, so related forms give similar results, which compress well.

use half::{bf16, f16};

use crate::forms::bytes_of;

pub type Case = [u64; 4];

/// SplitMix64. A library's generator might change, and the recording would then be void.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u32) -> u64 {
        self.next() % u64::from(limit)
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Bits that often end in a run, which makes ties and long carries.
    fn digits(&mut self, bits: u32) -> u64 {
        let (digits, run) = (self.next(), ones(self.below(bits + 1) as u32));
        self.choose(&[digits, digits, digits & !run, digits & !run, digits | run, digits & !run | 1])
            & ones(bits)
    }
}

fn ones(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

#[derive(Clone, Copy, PartialEq)]
pub struct Float {
    pub bits: u32,
    pub fraction: u32,
}

impl Float {
    /// The format of each element of a type.
    pub fn of(name: &str) -> Option<Float> {
        let (bits, fraction) = match name.trim_end_matches("x2") {
            "f16" => (16, 10),
            "bf16" => (16, 7),
            "f32" => (32, 23),
            "f64" => (64, 52),
            _ => return None,
        };
        Some(Float { bits, fraction })
    }

    pub fn value(self, bits: u64) -> f64 {
        match self.fraction {
            7 => bf16::from_bits(bits as u16).into(),
            10 => f16::from_bits(bits as u16).into(),
            23 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    fn nearest(self, value: f64) -> u64 {
        match self.fraction {
            // Hosts differ in the NaNs that they make.
            _ if value.is_nan() => ones(self.bits - 1),
            7 => bf16::from_f32(value as f32).to_bits().into(),
            10 => f16::from_f32(value as f32).to_bits().into(),
            23 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    fn edges(self) -> Vec<u64> {
        let (sign, normal) = (1 << (self.bits - 1), 1 << self.fraction);
        let (infinity, one) = (sign - normal, sign / 2 - normal);
        let (quiet, signalling) = (infinity + normal / 2 + 5, infinity + 3);
        let mut edges = vec![0, sign, one, infinity, sign | infinity, quiet, sign | signalling, 1];
        edges.extend([sign | normal, infinity - 1, one - 1, sign | (normal - 1)]);
        let limits = [0.5, 1.5, 2.5, 127.5, 255.5, 448.0, 464.0, 57344.0, 61440.0, 32767.5, 65504.0, 65520.0];
        let powers = [31, 32, 63, 64, 126, 127].map(|power| (1u128 << power) as f64);
        let sizes = limits.into_iter().chain(powers).map(|size| self.nearest(size));
        let sizes =
            sizes.chain([one + 1, normal, normal - 1, 1, infinity - 1, signalling, sign - 9, sign - 1]);
        edges.extend(sizes.flat_map(|size| [size, sign | size]));
        edges
    }

    fn random(self, random: &mut Random) -> u64 {
        let bias = ones(self.bits - self.fraction - 2) as i64;
        // Around one, among the integers, and near the ends of this format and of narrower ones.
        let spans = [
            (-3, 7),
            (-3, 7),
            (-1, 18),
            (20, 46),
            (-27, 22),
            (-bias, 3),
            (bias - 2, 3),
            (-bias, 2 * bias + 2),
        ];
        let (start, length) = match random.below(8) {
            0 if self.bits == 64 => random.choose(&[(-152, 28), (125, 4)]),
            _ => random.choose(&spans),
        };
        let exponent = (start + bias + random.below(length as u32) as i64).rem_euclid(2 * bias + 2) as u64;
        random.below(2) << (self.bits - 1) | exponent << self.fraction | random.digits(self.fraction)
    }

    /// An operand that cancels those before it, or brings their result to the edge of underflow.
    fn related(self, before: &[u64], random: &mut Random) -> u64 {
        let (a, least) = (self.value(before[0]), self.value(1 << self.fraction));
        let value = match *before {
            [_] => random.choose(&[a, -a, least / a, least / a, a / least]),
            _ => random.choose(&[-a * self.value(before[1]), 0.0]),
        };
        self.nearest(value).wrapping_add(random.choose(&[0, 0, 1, !0])) & ones(self.bits)
    }
}

/// The values of one operand.
struct Source {
    name: String,
    float: Option<Float>,
    bits: u32,
    elements: u32,
    /// The first twelve are paired with each other.
    edges: Vec<u64>,
}

impl Source {
    fn of(name: &str) -> Source {
        let elements = name.split_once('x').map_or(1, |(_, count)| count.parse().unwrap());
        let (float, bits) = (Float::of(name), 8 * bytes_of(name) as u32 / elements);
        let top = 1 << (bits - 1);
        let mut edges = match (float, name) {
            (Some(float), _) => float.edges(),
            (_, "count") => vec![0, 1, 8, 15, 16, 31, 32, 33, 63, 64, 259, !0, 255, 256, top],
            (_, "bit") => vec![0, 1, 2, 4, 7, 8, 15, 16, 17, 24, 30, 31],
            _ => vec![0, 1, 2, 7, top - 1, top, top + 1, !1, !0, ones(bits / 2), top >> 1, !6],
        };
        if float.is_none() && !matches!(name, "count" | "bit") {
            let powers = [7, 8, 15, 16, 23, 24, 31, 32, 53].into_iter().filter(|&power| power < bits);
            edges.extend(powers.flat_map(|power| [ones(power), 1 << power, !ones(power), !(1 << power)]));
        }
        edges.iter_mut().for_each(|edge| *edge &= ones(bits));
        Source { name: name.into(), float, bits, elements, edges }
    }

    fn element(&self, alike: &[u64], random: &mut Random) -> u64 {
        match (random.below(8), self.float, self.name.as_str()) {
            (0, ..) => random.choose(&self.edges),
            (_, _, "count") => random.below(70),
            (_, _, "bit") => random.below(32),
            (1 | 2, Some(float), _) if !alike.is_empty() => float.related(alike, random),
            (_, Some(float), _) => float.random(random),
            (1, ..) if !alike.is_empty() => alike[0] ^ random.choose(&[0, 0, 1, ones(self.bits)]),
            (2..=4, ..) => {
                let length = random.below(self.bits) as u32;
                random.digits(length) ^ random.choose(&[0, ones(self.bits)])
            }
            _ => random.digits(self.bits),
        }
    }
}

/// Fewer cases are always the start of more.
pub fn cases(types: &[&str], count: usize) -> Vec<Case> {
    let (sources, mut random) = (types.iter().map(|name| Source::of(name)).collect::<Vec<_>>(), Random(1));
    let mut case_at = |index: usize| {
        let mut case = [0; 4];
        for (place, source) in sources.iter().enumerate() {
            if source.name == "pred" {
                // Some warps agree, for the sake of votes.
                case[place] = [random.below(2), random.below(2), 0, 1][(index / 32 + place) % 4];
                continue;
            }
            for element in 0..source.elements {
                let part = |before: usize| case[before] >> (element * source.bits) & ones(source.bits);
                let alike: Vec<_> = (0..place).filter(|&it| types[it] == types[place]).map(part).collect();
                let value = match (element, sources.len(), place) {
                    (0, 1, _) if index < source.edges.len() => source.edges[index],
                    (0, 2.., 0) if index < 144 => source.edges[index / 12],
                    (0, 2.., 1) if index < 144 => source.edges[index % 12],
                    (0, 2.., _) if index < 144 => random.choose(&source.edges[..12]),
                    _ => source.element(&alike, &mut random),
                };
                case[place] |= value << (element * source.bits);
            }
        }
        case
    };
    (0..count).map(&mut case_at).collect()
}
