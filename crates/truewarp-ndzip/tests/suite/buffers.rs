//! The calls on device buffers.

use bytemuck::pod_collect_to_vec;
use truewarp::{Device, DeviceKind};
use truewarp_ndzip::{
    Result, ValueType, compress, compress_into, decompress, decompress_into, max_stream_len,
};

use crate::support::{assert_refused, assert_same_bits, data_file, varied_values};

on_every_device!(
    unaligned_parts_with_no_wait,
    other_streams,
    empty_arrays,
    random_bits_reach_the_bound,
    misuse
);

fn unaligned_parts_with_no_wait(device: &Device) -> Result<()> {
    let (shape, raw) = ([19, 35, 37], pod_collect_to_vec::<u8, f32>(&data_file("golden/f32_3d_border.raw")));
    let (len, room) = (raw.len(), max_stream_len::<f32>(&shape)?);
    let values = device.upload(&[&[7.0], &raw[..]].concat())?;
    let (mut stream, mut back) =
        (device.upload(&vec![9u32; room + 4])?, device.upload(&vec![7.0f32; len + 2])?);

    let written = compress_into(values.slice(1..), &shape, &mut *stream.slice_mut(3..3 + room)?)?;
    let read = decompress_into(stream.slice(3..), &shape, &mut *back.slice_mut(1..=len)?)?;

    let (words, stream) = (written.get()? as usize, stream.to_vec()?);
    assert_eq!(read.get()?, words as u64);
    assert_same_bits(&stream[3..3 + words], &data_file("golden/f32_3d_border.ndz"), "the stream");
    assert_eq!((&stream[..3], stream[room + 3]), (&[9; 3][..], 9));
    assert_same_bits(&back.to_vec()?, &[&[7.0], &raw[..], &[7.0]].concat(), "the values");
    Ok(())
}

/// The virtual device reports a race between streams if a call is not ordered.
fn other_streams(device: &Device) -> Result<()> {
    let (side, shape) = (device.new_stream()?, [65, 66]);
    let mut values = device.range(0..65 * 66).cast::<f64>().collect()?;
    let mut stream = device.zeros(max_stream_len::<f64>(&shape)?)?;
    let _length = compress_into(values.iter().on(&side), &shape, &mut stream)?;
    values.fill(0.0)?;
    let _length = decompress_into(&stream, &shape, &mut values)?;
    assert_eq!(values.to_vec()?, (0..65 * 66).map(f64::from).collect::<Vec<_>>());
    Ok(side.synchronize()?)
}

fn empty_arrays(device: &Device) -> Result<()> {
    for shape in [&[0][..], &[64, 0], &[0, 16, 16], &[16, 16, 0]] {
        let stream = compress(&device.zeros::<f64>(0)?, shape)?;
        assert!(stream.is_empty() && decompress::<f64>(&stream, shape)?.is_empty());
    }
    Ok(())
}

fn random_bits_reach_the_bound(device: &Device) -> Result<()> {
    let values: Vec<f64> = (0..4099).map(|_| f64::from_bits(fastrand::u64(..))).collect();
    let stream = compress(&device.upload(&values)?, &[4099])?;
    assert_eq!((stream.len(), max_stream_len::<f64>(&[4099])?), (1 + 4160 + 3, 1 + 4160 + 3));
    assert_same_bits(&decompress::<f64>(&stream, &[4099])?.to_vec()?, &values, "random bits");
    Ok(())
}

fn misuse(device: &Device) -> Result<()> {
    let values = device.upload(&pod_collect_to_vec::<u8, f32>(&varied_values(ValueType::F32, 4096)))?;
    assert_refused(compress(&values, &[64, 65]), "has 4160 values, and the array 4096");
    assert_refused(compress(&values, &[8, 8, 8, 8]), "1 to 3 axes");
    assert_refused(compress(&values, &[]), "1 to 3 axes");
    assert_refused(compress(values.slice(1..4097), &[4096]), "does not lie within");
    assert_refused(compress_into(&values, &[4096], &mut device.zeros(4224)?), "room for 4225 words");
    let elsewhere = if device.kind() == DeviceKind::Cpu { Device::virtual_gpu()? } else { Device::cpu() };
    assert_refused(compress_into(&values, &[4096], &mut elsewhere.zeros(4225)?), "another device");
    Ok(())
}
