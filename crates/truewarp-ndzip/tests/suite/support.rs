//! What the tests share.

use std::path::PathBuf;

use bytemuck::{Pod, cast_slice};
use truewarp::Device;
use truewarp_ndzip::{ChunkedFile, Result, ValueType};

/// Makes a test for each device from each `fn(&Device) -> Result<()>`.
macro_rules! on_every_device {
    ($($body:ident),* $(,)?) => {$(
        mod $body {
            use truewarp::Device;

            use crate::support::run;

            #[test]
            fn cpu() {
                run(Ok(Device::cpu()), super::$body);
            }

            #[test]
            fn virtual_gpu() {
                run(Device::virtual_gpu(), super::$body);
            }

            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn cuda() {
                run(Device::cuda(0), super::$body);
            }
        }
    )*};
}

pub fn run(device: truewarp::Result<Device>, body: fn(&Device) -> Result<()>) {
    let seed = std::env::var("TRUEWARP_TEST_SEED").map_or(0, |seed| seed.parse().expect("a number"));
    let device = device.expect("the device opens");
    fastrand::seed(seed);
    let outcome = body(&device).and_then(|()| Ok(device.synchronize()?));
    outcome.unwrap_or_else(|error| panic!("on {device}, with seed {seed}: {error}"));
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().unwrap_or_else(|| panic!("expected an error about {words:?}")).to_string();
    assert!(message.contains(words), "expected {words:?} in: {message}");
}

/// Unlike `assert_eq`, it prints only the first difference.
#[track_caller]
pub fn assert_same_bits<A: Pod, B: Pod>(found: &[A], expected: &[B], what: impl std::fmt::Debug) {
    let (found, expected): (&[u8], &[u8]) = (cast_slice(found), cast_slice(expected));
    if found != expected {
        let byte = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        panic!("{what:?}: {} bytes differ from the {} expected at byte {byte}", found.len(), expected.len());
    }
}

pub fn data_file(name: &str) -> Vec<u8> {
    // Tests run in their package's folder.
    let path = PathBuf::from("tests/data").join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The bytes of values whose groups keep no planes, all, a few low ones or scattered ones.
pub fn varied_values(value_type: ValueType, len: usize) -> Vec<u8> {
    let (mut noise, mut bytes) = (0, Vec::new());
    for _ in 0..len {
        if fastrand::u32(..300) == 0 {
            let scattered = fastrand::u64(..) & fastrand::u64(..) & fastrand::u64(..);
            noise = [0, 0, 0xff, scattered, u64::MAX][fastrand::usize(..5)];
        }
        bytes.extend(
            &(0x4049_0fdb_3f80_0000 ^ (fastrand::u64(..) & noise)).to_le_bytes()[..value_type.size()],
        );
    }
    bytes
}

pub fn encode(device: &Device, value_type: ValueType, shape: &[usize], values: &[u8]) -> Result<Vec<u8>> {
    let mut stream = Vec::new();
    ChunkedFile::new(value_type, shape)?.compress(device, values, &mut stream)?;
    Ok(stream)
}
