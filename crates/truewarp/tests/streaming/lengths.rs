//! Ways to cut an array into stretches.

use truewarp::Device;

use crate::support::few_sizes;

#[derive(Clone, Copy, Debug)]
pub enum Lengths {
    /// From 0 to 3.
    Tiny,
    /// From 0 to 4095, with as many of each order of magnitude.
    Mixed,
    /// Multiples of 128, so that they end where tiles and their rows do.
    Round,
    /// One stretch.
    Whole,
    /// A few long ones, with thousands of empty ones between them.
    Sparse,
}

impl Lengths {
    pub const ALL: [Lengths; 5] =
        [Lengths::Tiny, Lengths::Mixed, Lengths::Round, Lengths::Whole, Lengths::Sparse];

    /// Offsets from 0 to `len`.
    pub fn offsets(self, len: usize) -> Vec<u32> {
        let mut offsets = vec![0];
        while offsets.len() == 1 || offsets[offsets.len() - 1] < len as u32 {
            let length = match self {
                Lengths::Tiny => fastrand::usize(..4),
                Lengths::Mixed => fastrand::usize(..1 << fastrand::u8(..13)),
                Lengths::Round => 128 * fastrand::usize(..9),
                Lengths::Whole => len,
                Lengths::Sparse => fastrand::usize(..=len),
            };
            let repeats = if let Lengths::Sparse = self { fastrand::usize(1..2000) } else { 1 };
            let end = len.min(offsets[offsets.len() - 1] as usize + length) as u32;
            offsets.extend(std::iter::repeat_n(end, repeats));
        }
        offsets
    }

    /// `len` keys in runs. Few values are used, so that equal keys also stand apart.
    pub fn keys(self, len: usize) -> Vec<u16> {
        let offsets = self.offsets(len);
        let runs = offsets.windows(2).filter(|ends| ends[0] < ends[1]).zip([7, 0, 300].into_iter().cycle());
        runs.flat_map(|(ends, key)| std::iter::repeat_n(key, (ends[1] - ends[0]) as usize)).collect()
    }
}

/// Each way of cutting, at a few lengths.
pub fn cases(device: &Device) -> Vec<(usize, Lengths)> {
    Lengths::ALL
        .into_iter()
        .flat_map(|lengths| few_sizes(device).into_iter().map(move |len| (len, lengths)))
        .collect()
}

/// One way of cutting for each of a few lengths, for tests of what does not depend on either.
pub fn few_cases(device: &Device) -> Vec<(usize, Lengths)> {
    few_sizes(device)
        .into_iter()
        .zip([Lengths::Sparse, Lengths::Tiny, Lengths::Tiny, Lengths::Sparse, Lengths::Mixed])
        .collect()
}

pub fn stretches<'a, T>(items: &'a [T], offsets: &'a [u32]) -> impl Iterator<Item = &'a [T]> {
    offsets.windows(2).map(|ends| &items[ends[0] as usize..ends[1] as usize])
}
