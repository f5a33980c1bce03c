//! The atomics that PTX lacks: those of 16 bits, and the extremes of floats.

use truewarp::kernel::{Atomic, Ordering, Ptr, Scope, thread};
use truewarp::{Device, Float, Integer, bf16, device, f16, op};

use crate::harness::launch;

on_gpus!(floats_keep_their_extremes, sixteen_bit_integers_are_updated, sixteen_bit_floats_are_added);

fn floats_keep_their_extremes(device: &Device) {
    fn check<T: Float + Atomic>(device: &Device, convert: fn(f32) -> T) {
        #[device]
        fn extremes<T: Atomic>((words, values, before): (Ptr<T>, Ptr<T>, Ptr<T>)) {
            // Each of the first threads has two words of its own, and all share the last two.
            let (own, value) = (thread::index(), values[thread::index()]);
            before[2 * own] = words.at(2 * own).fetch_min(value, Ordering::Relaxed, Scope::Device);
            before[2 * own + 1] = words.at(2 * own + 1).fetch_max(value, Ordering::AcqRel, Scope::Device);
            words.at(128).fetch_min(value, Ordering::Relaxed, Scope::Device);
            words.at(129).fetch_max(value, Ordering::Relaxed, Scope::Device);
        }
        let edges = [f32::NAN, -f32::NAN, -2.0, -0.5, -0.0, 0.0, 0.5, f32::INFINITY].map(convert);
        let values: Vec<_> = (0..64).map(|own| edges[own % 8]).collect();
        let mut old: Vec<_> = (0..128).map(|word| edges[word / 16]).collect();
        let pairs =
            Device::cpu().upload(&old.iter().step_by(2).copied().zip(values.clone()).collect::<Vec<_>>());
        let expected =
            pairs.unwrap().iter().map(op!(|(a, b): (T, T)| [a.min(b), a.max(b)])).to_vec().unwrap();
        old.extend([edges[1], edges[0]]);
        let [words, values, before] = [&old, &values, &old].map(|items| device.upload(items).unwrap());
        launch(
            device,
            1,
            64,
            (words.as_device_ptr(), values.as_device_ptr(), before.as_device_ptr()),
            extremes::<T>,
        );
        let text = |items: &[T]| format!("{items:?}");
        assert_eq!(
            text(&words.to_vec().unwrap()),
            text(&[expected.concat(), vec![edges[2], edges[7]]].concat())
        );
        assert_eq!(text(&before.to_vec().unwrap()), text(&old));
    }
    check(device, |x| x);
    check(device, f64::from);
    check(device, f16::from_f32);
    check(device, bf16::from_f32);
}

fn sixteen_bit_integers_are_updated(device: &Device) {
    #[device]
    fn update<T: Atomic + Integer>(words: Ptr<T>) {
        let (own, order, scope) = (thread::index(), Ordering::Relaxed, Scope::Device);
        let value = (own * 1000) as T;
        words.add_atomic(value, scope);
        words.at(1).fetch_min(value, order, scope);
        words.at(2).fetch_max(value, order, scope);
        words.at(3).fetch_xor(value, order, scope);
        words.at(4).fetch_or(value, order, scope);
        if own == 63 {
            words.at(5).store_atomic(value, order, scope);
            let is_kept = words.at(5).load_atomic(order, scope) == value
                && words.at(5).swap(own as T, order, scope) == value;
            words[6] = is_kept as T;
        }
    }
    let values = || (0..64u16).map(|own| own * 1000);
    let (sum, xor, or) =
        values().fold((0u16, 0, 0), |(sum, xor, or), it| (sum.wrapping_add(it), xor ^ it, or | it));
    let (unsigned, signed) = (device.zeros::<u16>(7).unwrap(), device.zeros::<i16>(7).unwrap());
    launch(device, 1, 64, unsigned.as_device_ptr(), update::<u16>);
    launch(device, 1, 64, signed.as_device_ptr(), update::<i16>);
    assert_eq!(unsigned.to_vec().unwrap(), [sum, 0, 63_000, xor, or, 63, 1]);
    assert_eq!(signed.to_vec().unwrap(), [sum, 33_000, 32_000, xor, or, 63, 1].map(|bits| bits as i16));
}

fn sixteen_bit_floats_are_added(device: &Device) {
    #[device]
    fn add((halves, brains): (Ptr<f16>, Ptr<bf16>)) {
        halves.add_atomic(f16::from_f32(0.5), Scope::Device);
        halves.at(1).fetch_add(thread::index() as f16, Ordering::Relaxed, Scope::Device);
        brains.add_atomic(bf16::ONE, Scope::Device);
    }
    let (halves, brains) = (device.zeros::<f16>(2).unwrap(), device.zeros::<bf16>(1).unwrap());
    launch(device, 2, 32, (halves.as_device_ptr(), brains.as_device_ptr()), add);
    assert_eq!(halves.to_vec().unwrap(), [32.0, 992.0].map(f16::from_f32));
    assert_eq!(brains.to_vec().unwrap(), [bf16::from_f32(64.0)]);
}
