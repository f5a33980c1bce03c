//! The streams that ndzip's own encoders wrote, at commit ff4e6702bf0a.

use truewarp::Device;
use truewarp_ndzip::{ChunkedFile, Result, ValueType};

use crate::support::{assert_same_bits, data_file};

on_every_device!(match_in_both_directions);

fn match_in_both_directions(device: &Device) -> Result<()> {
    let index = String::from_utf8(data_file("golden/index.tsv")).expect("the index is text");
    assert_eq!(index.lines().skip(1).count(), 32);
    for line in index.lines().skip(1) {
        let [name, value_type, shape, raw, stream] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("a malformed line: {line}")
        };
        let shape: Vec<usize> = shape.split('x').map(|length| length.parse().expect("a number")).collect();
        let file =
            ChunkedFile::new(if value_type == "f32" { ValueType::F32 } else { ValueType::F64 }, &shape)?;
        let [raw, stream] = [raw, stream].map(|name| data_file(&format!("golden/{name}")));

        let (mut encoded, mut decoded) = (Vec::new(), Vec::new());
        let sizes = file.compress(device, &raw[..], &mut encoded)?;
        assert_same_bits(&encoded, &stream, name);
        assert_eq!((sizes.raw, sizes.compressed), (raw.len() as u64, stream.len() as u64));
        assert_eq!(file.decompress(device, &stream[..], &mut decoded)?, sizes);
        assert_same_bits(&decoded, &raw, name);
    }
    Ok(())
}
