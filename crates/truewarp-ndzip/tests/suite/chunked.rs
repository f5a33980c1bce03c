//! Files of several chunks, and chunks that are coded in pieces.

use std::io::Cursor;

use truewarp::Device;
use truewarp_ndzip::{ChunkedFile, Result, ValueType};

use crate::support::{assert_refused, assert_same_bits, encode, varied_values};

#[test]
fn pieces_give_the_bytes_of_the_whole() -> Result<()> {
    let cpu = Device::cpu();
    fastrand::seed(1);
    let cases: [(&[usize], &[usize]); 5] = [
        (&[3 * 4096 + 5], &[1, 9000]),
        (&[130, 131], &[1, 9000]),
        (&[33, 35, 37], &[1, 8200, 10_000, 21_000]),
        (&[32, 16, 48], &[1]),
        (&[3, 50, 70], &[1, 4000]),
    ];
    for (value_type, (shape, piece_sizes)) in [ValueType::F64, ValueType::F32].into_iter().cycle().zip(cases)
    {
        let values = varied_values(value_type, 2 * shape.iter().product::<usize>());
        let stream = encode(&cpu, value_type, shape, &values)?;
        for &piece in piece_sizes {
            let file = ChunkedFile::new(value_type, shape)?.in_pieces_of(piece * value_type.size());
            let [mut encoded, mut decoded] = [(); 2].map(|()| Cursor::new(Vec::new()));
            let sizes = file.compress_seekable(&cpu, Cursor::new(&values), &mut encoded)?;
            assert_eq!(file.decompress_seekable(&cpu, Cursor::new(&stream), &mut decoded)?, sizes);
            assert_same_bits(encoded.get_ref(), &stream, (shape, piece));
            assert_same_bits(decoded.get_ref(), &values, (shape, piece));
        }
    }
    Ok(())
}

#[test]
fn pieces_need_no_seeking() -> Result<()> {
    let (cpu, values) = (Device::cpu(), varied_values(ValueType::F32, 2 * 70 * 130));
    let file = ChunkedFile::new(ValueType::F32, &[70, 130])?.in_pieces_of(1);
    let (mut encoded, mut decoded) = (Vec::new(), Vec::new());
    file.compress(&cpu, &values[..], &mut encoded)?;
    assert_same_bits(&encoded, &encode(&cpu, ValueType::F32, &[70, 130], &values)?, "the streams");
    file.decompress(&cpu, &encoded[..], &mut decoded)?;
    assert_same_bits(&decoded, &values, "the values");
    Ok(())
}

#[test]
fn bad_files_are_refused_whole_or_in_pieces() -> Result<()> {
    let (cpu, values) = (Device::cpu(), varied_values(ValueType::F32, 8200));
    let (whole, stream) =
        (ChunkedFile::new(ValueType::F32, &[8200])?, encode(&cpu, ValueType::F32, &[8200], &values)?);
    let mut bad_mask = stream.clone();
    bad_mask[4 * (2 + usize::from(u16::from_le_bytes([stream[0], stream[1]])))] ^= 1;
    for file in [whole, whole.in_pieces_of(1)] {
        let compress = |input: &[u8]| file.compress(&cpu, input, Vec::new());
        assert_refused(compress(&[]), "empty");
        assert_refused(
            compress(&[&values[..], &[0; 3]].concat()),
            "each takes 32800 bytes, and the last has 3",
        );
        let decompress = |input: &[u8]| file.decompress(&cpu, input, Vec::new());
        assert_refused(decompress(&stream[..stream.len() - 1]), "lacks at least 1 of its bytes");
        assert_refused(decompress(&[&stream[..], &[0; 4]].concat()), "truncated");
        assert_refused(decompress(&[255; 8]), "cube 0 does not decode");
        assert_refused(decompress(&bad_mask), "cube 1 does not decode");
    }
    assert_refused(ChunkedFile::new(ValueType::F32, &[4, 0]), "no values");
    Ok(())
}
