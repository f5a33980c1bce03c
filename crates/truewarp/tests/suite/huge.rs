//! Lengths that only a real GPU has time for. The host makes the data and checks the results.

use rayon::prelude::*;
use truewarp::ops::Add;
use truewarp::{Device, Result, op};

use crate::support::properties;

alone_on_cuda!(bytes_around_two_to_the_32, lengths_that_reach_the_largest_tiles);
on_virtual!(bytes_over_two_periods);

/// Random bytes repeat with this period. Being odd, it shows an index that wraps at 2^32.
const PERIOD: usize = 100_003;

/// Whether `items` is `pattern` over and over. Comparing whole slices is fast even in a debug build.
fn repeats(items: &[u8], pattern: &[u8]) -> bool {
    items.par_chunks(pattern.len()).all(|chunk| chunk == &pattern[..chunk.len()])
}

fn bytes_around_two_to_the_32(device: &Device) -> Result<()> {
    sum_scan_filter_and_sort_bytes(device, &[(1 << 32) - 7, (1 << 32) - 1, (1 << 32) + 7])
}

/// This keeps the check itself working on machines with no GPU.
fn bytes_over_two_periods(device: &Device) -> Result<()> {
    sum_scan_filter_and_sort_bytes(device, &[2 * PERIOD + 7])
}

/// `lengths` rise.
fn sum_scan_filter_and_sort_bytes(device: &Device, lengths: &[usize]) -> Result<()> {
    let mut pattern: Vec<_> = (0..PERIOD).map(|_| fastrand::u8(..)).collect();
    // With each period adding up to zero, the running sums repeat too.
    pattern[0] = pattern[1..].iter().copied().fold(0, u8::wrapping_sub);
    let sums = properties::running(&pattern, u8::wrapping_add);
    let mut host = vec![0u8; lengths[lengths.len() - 1]];

    for &len in lengths {
        let host = &mut host[..len];
        host.par_chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()]));
        let mut counts = [0; 256];
        for (index, &byte) in pattern.iter().enumerate() {
            counts[usize::from(byte)] += len / PERIOD + usize::from(index < len % PERIOD);
        }
        let (mut items, mut output) = (device.upload(host)?, device.zeros::<u8>(len)?);

        let total: u64 = (0..).zip(counts).map(|(byte, count)| byte * count as u64).sum();
        assert_eq!(items.iter().cast::<u64>().sum()?.get()?, total, "the sum of {len}");
        assert_eq!(items.iter().sum()?.get()?, total as u8, "the wrapping sum of {len}");

        items.iter().inclusive_scan_into(Add, &mut output)?;
        output.copy_to_host(host)?;
        assert!(repeats(host, &sums), "the scan of {len}");

        // Keeping everything takes the count and the output's indices past 2^32 too.
        for least in [100, 0u8] {
            let count = items.iter().filter(op!(|byte: u8| byte >= least)).write_into(&mut output)?.get()?;
            assert_eq!(count as usize, counts[least.into()..].iter().sum::<usize>(), "the count of {len}");
            output.copy_to_host(host)?;
            let kept: Vec<_> = pattern.iter().copied().filter(|&byte| byte >= least).collect();
            assert!(repeats(&host[..count as usize], &kept), "the filter of {len}");
        }

        items.sort()?;
        items.copy_to_host(host)?;
        let mut rest = &*host;
        for (byte, count) in (0..=u8::MAX).zip(counts) {
            let run = rest.split_off(..count).expect("the counts add up to the length");
            assert!(repeats(run, &[byte; 1 << 16]), "the run of {byte} in the sort of {len}");
        }
    }
    Ok(())
}

fn lengths_that_reach_the_largest_tiles(device: &Device) -> Result<()> {
    // One more than a multiple of every tile.
    let len = (105 << 17) + 1;
    let seeded = properties::ALL.map(|check| (check, fastrand::u64(..)));
    seeded.into_par_iter().try_for_each(|(check, seed)| {
        fastrand::seed(seed);
        check(&device.new_stream()?, len)
    })
}
