use truewarp::{Device, Result, random};

use super::made_by;
use crate::sampling::Sampler;

on_every_device!(draws_what_a_plain_loop_does);

fn draws_what_a_plain_loop_does(device: &Device) -> Result<()> {
    let (sampler, seed) = (Sampler { vocabulary: 300, temperature: 0.7, top_p: 0.8 }, 5);
    let logits = made_by(40 * sampler.vocabulary, || 100.0 + 8.0 * fastrand::f32());
    let sample = |(row, logits): (u64, &[f32])| {
        let weight = |&logit: &f32| (f64::from(logit) / f64::from(sampler.temperature)).exp();
        let mut tokens: Vec<_> = (0u64..).zip(logits.iter().map(weight)).collect();
        tokens.sort_by(|a, b| b.1.total_cmp(&a.1));
        // The token at which the running sum reaches `bound`, and that sum.
        let reaching = |bound: f64| {
            let mut sum = 0.0;
            let mut sums = tokens.iter().map(|&(token, weight)| {
                sum += weight;
                (token, sum)
            });
            sums.find(|&(_, sum)| sum >= bound).expect("the bound is below the total")
        };
        let (_, nucleus) = reaching(f64::from(sampler.top_p) * logits.iter().map(weight).sum::<f64>());
        reaching(f64::from(random::uniform_f32(seed, row)) * nucleus).0
    };
    let expected: Vec<_> = (0..).zip(logits.chunks(sampler.vocabulary)).map(sample).collect();
    assert_eq!(sampler.sample(&device.upload(&logits)?, seed)?.to_vec()?, expected);
    Ok(())
}
