//! Top-p (nucleus) sampling of one token for each row of a language model's logits.

use truewarp::{Buffer, Device, Order, Result, Slice, op, operator, random};

#[derive(Clone, Copy)]
pub struct Sampler {
    pub vocabulary: usize,
    pub temperature: f32,
    /// Only the fewest tokens whose probabilities add up to this can be drawn.
    pub top_p: f32,
}

/// The index of the first of the rising `sums` that reaches `bound`, or else of the last.
#[operator]
fn first_reaching(sums: &[f32], bound: f32) -> usize {
    let (mut low, mut high) = (0, sums.len() - 1);
    while low < high {
        let middle = (low + high) / 2;
        if sums[middle] < bound { low = middle + 1 } else { high = middle }
    }
    low
}

impl Sampler {
    /// Nothing here waits, and one seed gives the same tokens again.
    pub fn sample(self, logits: &Slice<f32>, seed: u64) -> Result<Buffer<u64>> {
        let Sampler { vocabulary, temperature, top_p } = self;
        let rows = logits.len() / vocabulary;
        let (sorted, tokens) =
            logits.iter().along(&[rows, vocabulary], 1).top_k(vocabulary, Order::Descending)?;

        // A softmax without its division. Each row starts with its largest logit.
        let weight = op!(|(index, logit): (u64, f32)| {
            ((logit - sorted[index as usize / vocabulary * vocabulary]) / temperature).exp()
        });
        let sums = sorted.iter().enumerate().map(weight).along(&[rows, vocabulary], 1).inclusive_sum()?;

        let draw = op!(|row: u64| {
            let start = row as usize * vocabulary;
            let own = &sums[start..start + vocabulary];
            let nucleus = own[first_reaching(own, top_p * own[vocabulary - 1])];
            tokens[start + first_reaching(own, random::uniform_f32(seed, row) * nucleus)]
        });
        logits.device().range(0..rows as u64).map(draw).collect()
    }
}

pub fn show(device: &Device) -> Result<()> {
    let sampler = Sampler { vocabulary: 50_000, temperature: 0.8, top_p: 0.9 };
    let logits =
        device.random_normal::<f32>(1, 8 * sampler.vocabulary).map(op!(|x: f32| 4.0 * x)).collect()?;
    println!("the next tokens of eight sequences are {:?}", sampler.sample(&logits, 2)?.to_vec()?);
    Ok(())
}
