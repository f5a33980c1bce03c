//! Other shapes and data than the golden ones, against an encoder that follows the manual word by word.

use truewarp::Device;
use truewarp_ndzip::{ChunkedFile, Result, ValueType};

use crate::support::{assert_same_bits, encode, varied_values};

on_every_device!(random_shapes, many_cubes);

fn reference_stream(value_type: ValueType, shape: &[usize], bytes: &[u8]) -> Vec<u8> {
    let (size, side) = (value_type.size(), [4096, 64, 16][shape.len() - 1]);
    let (bits, mut border) = (8 * size, Vec::new());
    let mut cubes = vec![Vec::new(); shape.iter().map(|length| length / side).product()];
    for (index, value) in bytes.chunks(size).enumerate() {
        let mut stride = bytes.len() / size;
        let cube = shape.iter().try_fold(0, |cube, length| {
            stride /= length;
            let along = index / stride % length / side;
            (along < length / side).then(|| cube * (length / side) + along)
        });
        let word = value.iter().rev().fold(0u64, |word, &byte| word << 8 | u64::from(byte));
        match cube {
            Some(cube) => cubes[cube].push(word << 1 | word >> (bits - 1)),
            None => border.extend(value),
        }
    }

    let (mut header, mut words) = (Vec::new(), Vec::new());
    for mut cube in cubes {
        for stride in (0..shape.len() as u32).map(|axis| side.pow(axis)) {
            for index in (0..4096).rev().filter(|index| index / stride % side > 0) {
                cube[index] = cube[index].wrapping_sub(cube[index - stride]);
            }
        }
        for word in cube.iter_mut().filter(|word| **word >> (bits - 1) & 1 == 1) {
            *word ^= u64::MAX >> (65 - bits);
        }
        words.extend(cube.chunks(bits).map(|group| group.iter().fold(0, |mask, word| mask | word)));
        for group in cube.chunks(bits) {
            let plane = |bit| group.iter().fold(0, |plane, word| plane << 1 | word >> bit & 1);
            words.extend((0..bits).rev().map(plane).filter(|&plane| plane != 0));
        }
        header.extend((words.len() as u32).to_le_bytes());
    }
    header.resize(header.len().next_multiple_of(size), 0);
    header
        .into_iter()
        .chain(words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)))
        .chain(border)
        .collect()
}

fn check(device: &Device, value_type: ValueType, shape: &[usize]) -> Result<()> {
    let values = varied_values(value_type, shape.iter().product());
    let (stream, mut decoded) = (encode(device, value_type, shape, &values)?, Vec::new());
    assert_same_bits(&stream, &reference_stream(value_type, shape, &values), (value_type, shape));
    ChunkedFile::new(value_type, shape)?.decompress(device, &stream[..], &mut decoded)?;
    assert_same_bits(&decoded, &values, (value_type, shape));
    Ok(())
}

fn random_shapes(device: &Device) -> Result<()> {
    for round in 0..18 {
        let side = [4096, 64, 16][round % 3];
        let length = |_| side * fastrand::usize(1..3) + [0, 1, fastrand::usize(..side)][fastrand::usize(..3)];
        let shape: Vec<usize> = (0..=round % 3).map(length).collect();
        check(device, [ValueType::F32, ValueType::F64][round % 2], &shape)?;
    }
    Ok(())
}

/// Enough for both levels of the look-back.
fn many_cubes(device: &Device) -> Result<()> {
    check(device, ValueType::F32, &[50, 81, 83])
}

/// Each shape has several batches in a row of cubes, and several tasks. One thread codes them all in place.
#[test]
fn any_number_of_threads() -> Result<()> {
    let cases: [(_, &[usize]); 3] =
        [(ValueType::F32, &[33, 32, 275]), (ValueType::F64, &[130, 1350]), (ValueType::F32, &[70 * 4096])];
    for threads in [1, 5] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start").install(
            || {
                fastrand::seed(6);
                cases.iter().try_for_each(|&(value_type, shape)| check(&Device::cpu(), value_type, shape))
            },
        )?;
    }
    Ok(())
}
