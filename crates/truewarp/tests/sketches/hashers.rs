//! The hashers against independent implementations.

use truewarp::hash::{Hasher, Murmur3, XxHash32, XxHash64};
use truewarp::kernel::{DevicePtr, Kernel, Ptr, Val};
use truewarp::{Device, DeviceKind, Element, Op, Result, bf16, f16, op};
use xxhash_rust::{xxh32::xxh32, xxh64::xxh64};

use crate::support::{Padded, random};

on_every_device!(keys_of_every_length, padding_is_left_out, equal_floats_hash_alike, hashers_are_operators);

type Hashes = (u32, u64, u32);

fn expected(bytes: &[u8], seed: u64) -> Hashes {
    let murmur = murmur3::murmur3_32(&mut &*bytes, seed as u32).unwrap();
    (xxh32(bytes, seed as u32), xxh64(bytes, seed), murmur)
}

/// Uses a kernel of its own, which compiles much faster for this many types than views do.
fn check<K: Element>(device: &Device, key: K, bytes: &[u8]) -> Result<()> {
    let seed = fastrand::u64(..);
    let (narrow, wide, murmur) = (XxHash32::new(seed as u32), XxHash64::new(seed), Murmur3::new(seed as u32));
    let found = if device.kind() == DeviceKind::Cpu {
        (narrow.call((key,)), wide.call((key,)), murmur.call((key,)))
    } else {
        let body = |(key, seed, output): (K::Traced, Val<u64>, Ptr<Hashes>)| {
            output.store((
                Op::<(K,)>::trace(&narrow, seed.cast(), (key,)),
                Op::<(K,)>::trace(&wide, seed, (key,)),
                Op::<(K,)>::trace(&murmur, seed.cast(), (key,)),
            ));
        };
        let kernel = Kernel::<(K, u64, DevicePtr<Hashes>)>::trace("hashes", 32, |arguments| {
            truewarp::kernel::when(truewarp::kernel::thread::index().eq(0), || body(arguments));
        })?;
        let output = device.zeros::<Hashes>(1)?;
        // SAFETY: one thread writes the one item.
        unsafe { device.compile(&kernel)?.launch(1, (key, seed, output.as_device_ptr()))? };
        output.to_vec()?[0]
    };
    assert_eq!(found, expected(bytes, seed), "{bytes:?} as {}", std::any::type_name::<K>());
    Ok(())
}

fn keys_of_every_length(device: &Device) -> Result<()> {
    fn bytes<const N: usize>(device: &Device) -> Result<()> {
        let key: [u8; N] = random(N).try_into().unwrap();
        check(device, key, &key)
    }
    macro_rules! lengths {
        ($($len:literal)*) => { $(bytes::<$len>(device)?;)* };
    }
    // Each side of a word, a pair of words, and one and two stripes of each xxHash.
    lengths!(1 2 3 4 5 7 8 9 12 15 16 17 23 31 32 33 47 63 64 70);
    check(device, (), &[])?;
    let key = fastrand::i128(..);
    check(device, key, &key.to_le_bytes())
}

fn padding_is_left_out(device: &Device) -> Result<()> {
    let value = -fastrand::i64(1..);
    check(device, Padded { flag: true, value }, &[&[1][..], &value.to_le_bytes()].concat())?;
    // The negative fields straddle words, and their signs must not spread.
    let key = (-2i8, -3i16, -4i16, -5i32, -6i8);
    check(device, key, &[0xfe, 0xfd, 0xff, 0xfc, 0xff, 0xfb, 0xff, 0xff, 0xff, 0xfa])
}

fn equal_floats_hash_alike(device: &Device) -> Result<()> {
    let bytes = |(a, b, c, d): (f16, f64, bf16, f32)| {
        [&a.to_le_bytes()[..], &b.to_le_bytes(), &c.to_le_bytes(), &d.to_le_bytes()].concat()
    };
    let odd_nans = (f16::from_bits(!0), f64::from_bits(!0), bf16::from_bits(!0), f32::from_bits(0x7f80_0001));
    check(device, odd_nans, &bytes((f16::NAN, f64::NAN, bf16::NAN, f32::NAN)))?;
    check(device, (f16::NEG_ZERO, -0.0f64, bf16::NEG_ZERO, -0.0f32), &[0; 16])?;
    let subnormals = (f16::from_bits(0x8001), f64::from_bits(1), bf16::from_bits(1), -f32::from_bits(1));
    check(device, subnormals, &bytes(subnormals))
}

fn hashers_are_operators(device: &Device) -> Result<()> {
    fn hashes<H: Hasher<u32>>(device: &Device, hasher: H) -> Result<Vec<H::Output>> {
        device.upload(&[5u32, 6])?.iter().map(hasher).to_vec()
    }
    assert_eq!(hashes(device, XxHash64::default())?, [5u32, 6].map(|key| xxh64(&key.to_le_bytes(), 0)));
    assert_eq!(hashes(device, op!(|key: u32| key as i16 * -3))?, [-15, -18]);
    Ok(())
}
