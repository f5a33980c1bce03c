//! Arrays past 4 GiB, where 32-bit byte offsets wrap. Build these with `--release`.

use truewarp::{Device, op};
use truewarp_ndzip::{Result, compress, decompress};

use crate::support::assert_same_bits;

#[test]
#[ignore = "needs an NVIDIA GPU with 16 GB, and 24 GB of memory"]
fn a_grid_over_4_gib_comes_back_on_gpu_and_cpu() -> Result<()> {
    let (gpu, cpu, shape) = (Device::cuda(0)?, Device::cpu(), [1100, 1100, 900]);
    // A slope with noise in its low bits, which repeats at no power of two.
    let value = op!(|i: u64| {
        let (x, y, z) = ((i % 900) as f32, (i / 900 % 1100) as f32, (i / 990_000) as f32);
        x * 0.37 + y * z * 0.001 + (i * 0x9e37_79b9_7f4a_7c15 >> 54) as f32 * 0.0001
    });
    let on_gpu = gpu.range(0..1100 * 1100 * 900).map(value).collect()?;
    let (stream, values) = (compress(&on_gpu, &shape)?, on_gpu.to_vec()?);
    assert!(stream.len() < values.len());
    assert_same_bits(&decompress::<f32>(&stream, &shape)?.to_vec()?, &values, "on the GPU");

    let stream = cpu.upload(&stream.to_vec()?)?;
    let on_cpu = decompress::<f32>(&stream, &shape)?;
    assert_same_bits(on_cpu.iter().as_host()?, &values, "on the CPU");
    assert_same_bits(
        compress(&on_cpu, &shape)?.iter().as_host()?,
        stream.iter().as_host()?,
        "the CPU's stream",
    );
    Ok(())
}

/// Three quarters of these values are border, whose places then need 64-bit division.
#[test]
#[ignore = "needs an NVIDIA GPU with 60 GB"]
fn a_border_of_over_2_to_the_32_values_comes_back() -> Result<()> {
    let (gpu, shape) = (Device::cuda(0)?, [31, 31, 6_300_015]);
    let bits = gpu.range(0..31 * 31 * 6_300_015).map(op!(|i: u64| (i ^ i >> 32) as u32));
    let stream = compress(&bits.clone().map(op!(|bits: u32| f32::from_bits(bits))).collect()?, &shape)?;
    let values = decompress::<f32>(&stream, &shape)?;
    assert!(values.iter().map(op!(|value: f32| value.to_bits())).equal(bits)?.get()?);
    Ok(())
}
