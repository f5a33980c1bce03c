//! Damaged streams. On the virtual device, a read outside the stream would be an error of another kind.

use bytemuck::{cast_slice_mut, pod_collect_to_vec};
use truewarp::{Device, DeviceKind};
use truewarp_ndzip::{Error, Result, Value, decompress, max_stream_len};

use crate::support::{assert_refused, data_file, encode, varied_values};

on_every_device!(truncated, wild_entries, wrong_masks, wrong_shapes, impossible_sizes, fuzz);

const SHAPE: [usize; 2] = [70, 197];

/// Three cubes and a border.
fn good_stream() -> Vec<u32> {
    pod_collect_to_vec(&data_file("golden/f32_2d_border.ndz"))
}

fn decode<T: Value>(device: &Device, stream: &[T::Word], shape: &[usize]) -> Result<Vec<T>> {
    Ok(decompress::<T>(&device.upload(stream)?, shape)?.to_vec()?)
}

fn truncated(device: &Device) -> Result<()> {
    let stream = good_stream();
    for len in [0, 2, 3, 500, 2000, stream.len() / 2] {
        assert_refused(decode::<f32>(device, &stream[..len], &SHAPE), "truncated");
    }
    let all_but_one = decode::<f32>(device, &stream[..stream.len() - 1], &SHAPE);
    assert_refused(all_but_one, &format!("should have {} words", stream.len()));
    assert_refused(decode::<f32>(device, &[&stream[..], &[0]].concat(), &SHAPE), "the stream ends after");
    decode::<f32>(device, &stream, &SHAPE).map(drop)
}

fn wild_entries(device: &Device) -> Result<()> {
    for cube in 0..3 {
        for entry in [0, 127, 1 << 20, 1 << 31, u32::MAX, good_stream()[cube] - 1] {
            let mut stream = good_stream();
            stream[cube] = entry;
            assert_refused(decode::<f32>(device, &stream, &SHAPE), "does not decode");
        }
    }
    Ok(())
}

fn wrong_masks(device: &Device) -> Result<()> {
    let mut stream = good_stream();
    let last_cube = 3 + stream[1] as usize;
    stream[last_cube + 77] ^= 1 << 9;
    assert_refused(decode::<f32>(device, &stream, &SHAPE), "cube 2 does not decode");

    // These masks ask for 4096 planes, of which the stream has none.
    let greedy = [&[64][..], &[u64::MAX; 64]].concat();
    assert_refused(decode::<f64>(device, &greedy, &[4096]), "cube 0 does not decode");
    Ok(())
}

fn wrong_shapes(device: &Device) -> Result<()> {
    let stream = good_stream();
    for shape in [&[70, 196][..], &[71, 197], &[128, 197], &[70, 128], &[10, 7, 197], &[20, 20, 35]] {
        assert!(is_refusal(&decode::<f32>(device, &stream, shape)), "{shape:?}");
    }
    let as_f64 = pod_collect_to_vec::<u32, u64>(&stream);
    assert!(is_refusal(&decode::<f64>(device, &as_f64, &SHAPE)));
    Ok(())
}

fn is_refusal<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::Shape(_) | Error::Truncated(_) | Error::BadCube { .. }))
}

fn impossible_sizes(device: &Device) -> Result<()> {
    let stream = good_stream();
    for shape in [&[usize::MAX][..], &[1 << 32, 1 << 32], &[1 << 21; 3], &[0, 1 << 40, 1 << 40]] {
        assert_refused(decode::<f32>(device, &stream, shape), "passes 2^62 bytes");
    }
    assert_refused(decode::<f32>(device, &stream, &[65537, 65536]), "the limit for f32 is 1016800");
    assert_eq!(max_stream_len::<f64>(&[1_032_444 * 4096])?, 516_222 + 1_032_444 * 4160);
    assert_refused(max_stream_len::<f64>(&[1_032_445 * 4096]), "too large for one stream");
    // No memory could hold these values, so the stream must be refused before they are allocated.
    assert_refused(decode::<f32>(device, &stream, &[3, 1 << 50]), "truncated");
    Ok(())
}

/// Whatever is done to a stream, a device refuses it or gives the values that the CPU gives.
/// `TRUEWARP_FUZZ_ROUNDS` makes it longer.
fn fuzz(device: &Device) -> Result<()> {
    let default = if device.kind() == DeviceKind::Cpu { 40 } else { 16 };
    let rounds =
        std::env::var("TRUEWARP_FUZZ_ROUNDS").map_or(default, |rounds| rounds.parse().expect("a number"));
    let (mut refused, mut total) = (0, 0);
    for shape in [&[8195][..], &[65, 129], &[17, 16, 49]] {
        refused += fuzz_one::<f32>(device, shape, rounds)? + fuzz_one::<f64>(device, shape, rounds)?;
        total += 2 * rounds;
    }
    assert!(refused > total / 4 && refused < total, "{refused} of {total} were refused");
    Ok(())
}

fn fuzz_one<T: Value>(device: &Device, shape: &[usize], rounds: usize) -> Result<usize> {
    let (cpu, mut refused) = (Device::cpu(), 0);
    let good = encode(&cpu, T::TYPE, shape, &varied_values(T::TYPE, shape.iter().product()))?;
    for _ in 0..rounds {
        let mut stream: Vec<T::Word> = pod_collect_to_vec(&good);
        mutate(cast_slice_mut(&mut stream));
        if fastrand::u8(..6) == 0 {
            stream.truncate(fastrand::usize(..stream.len()));
        }
        let (found, expected) = (decode::<T>(device, &stream, shape), decode::<T>(&cpu, &stream, shape));
        match (&found, &expected) {
            (Ok(found), Ok(expected)) => crate::support::assert_same_bits(found, expected, shape),
            _ => assert!(
                is_refusal(&found) && is_refusal(&expected),
                "{:?}, {:?}",
                found.as_ref().err(),
                expected.err()
            ),
        }
        refused += usize::from(found.is_err());
    }
    Ok(refused)
}

/// Aims at the header and the first cube's masks more often than chance would.
fn mutate(words: &mut [u32]) {
    for _ in 0..fastrand::usize(1..3) {
        let at = fastrand::usize(..[3, 130, words.len()][fastrand::usize(..3)]);
        match fastrand::u8(..6) {
            0 => words[at] ^= 1 << fastrand::u32(..32),
            1 => words[at] = fastrand::u32(..) >> fastrand::u32(..32),
            2 => words[at] = words[at].wrapping_add_signed(fastrand::i32(-200..200)),
            // A mask keeps its number of planes, so this passes every check.
            3 => words[at] = words[at].rotate_left(fastrand::u32(..32)),
            4 => words[at..].iter_mut().take(fastrand::usize(..200)).for_each(|word| *word = u32::MAX),
            _ => words[at..].rotate_left(1),
        }
    }
}
