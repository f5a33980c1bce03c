//! Scatters that combine, against a plain loop.

use truewarp::ops::{Add, Max, Min};
use truewarp::{Device, DeviceKind, Error, Fault, Op, Result, bf16, f16, op};

use crate::support::properties::assert_usable;
use crate::support::{CPU_CHUNK, Guarded, Item, Matrix, assert_same, multiply, random, shrink};

on_every_device!(
    integers,
    keeps_the_order_of_items,
    float_extremes_follow_numpy,
    float_sums_have_the_same_bits_on_every_run,
    halves_are_rounded_once,
    large_items,
    filtered_pairs,
    operators_that_read_a_slice,
    bad_indices_are_reported
);
on_virtual!(runs_that_span_many_stretches);
alone_on_cuda!(long_inputs);

/// Lengths of the output that reach each way of a GPU.
const BINS: [usize; 3] = [3, 700, 70_000];

#[derive(Clone, Copy)]
enum Spread {
    Uniform,
    /// Half go to one index.
    Hot,
    Sorted,
}

impl Spread {
    const ALL: [Spread; 3] = [Spread::Uniform, Spread::Hot, Spread::Sorted];

    fn indices(self, len: usize, bins: usize) -> Vec<i32> {
        let any = || fastrand::i32(0..bins as i32);
        let (hot, is_uniform) = (any(), matches!(self, Spread::Uniform));
        let mut indices: Vec<_> =
            (0..len).map(|_| if is_uniform || fastrand::bool() { any() } else { hot }).collect();
        if matches!(self, Spread::Sorted) {
            indices.sort_unstable();
        }
        indices
    }
}

fn long(device: &Device) -> usize {
    fastrand::usize(..100) + if device.kind() == DeviceKind::Virtual { 5000 } else { 2 * CPU_CHUNK }
}

fn check<T: Item>(
    device: &Device,
    (len, bins, spread): (usize, usize, Spread),
    op: impl Op<(T, T), Output = T>,
    plain: fn(T, T) -> T,
) -> Result<()> {
    let (items, indices, mut expected) = (random::<T>(len), spread.indices(len, bins), random::<T>(bins));
    let (on_device, mut output) = (Guarded::new(device, &indices)?, Guarded::new(device, &expected)?);
    Guarded::new(device, &items)?.view().scatter_reduce_into(on_device.view(), op, &mut output.slice())?;
    for (item, index) in items.into_iter().zip(indices) {
        expected[index as usize] = plain(expected[index as usize], item);
    }
    output.assert_holds(&expected)
}

fn check_shapes<T: Item>(
    device: &Device,
    op: impl Op<(T, T), Output = T>,
    plain: fn(T, T) -> T,
) -> Result<()> {
    let long = BINS.into_iter().flat_map(|bins| Spread::ALL.map(|spread| (long(device), bins, spread)));
    let short = [(0, 3), (1, 1), (33, 2000)].map(|(len, bins)| (len, bins, Spread::Hot));
    long.chain(short).try_for_each(|shape| check(device, shape, op, plain))
}

pub fn sum(device: &Device, len: usize, bins: usize) -> Result<()> {
    check(device, (len, bins, Spread::Hot), Add, u32::wrapping_add)
}

fn integers(device: &Device) -> Result<()> {
    check_shapes(device, Add, u32::wrapping_add)?;
    check_shapes(device, Add, i64::wrapping_add)?;
    check_shapes(device, Min, i32::min)?;
    check_shapes(device, Max, u64::max)?;
    check(device, (500, 300, Spread::Hot), Max, |a: bool, b| a | b)
}

fn keeps_the_order_of_items(device: &Device) -> Result<()> {
    check_shapes(device, op!(multiply), Matrix::times)
}

/// The CPU sorts the items into parts only where it has several threads.
#[test]
fn many_threads_keep_the_order_of_items() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().expect("threads can start");
    let shape = (2 * CPU_CHUNK + 5, 65_536, Spread::Hot);
    pool.install(|| check(&Device::cpu(), shape, op!(multiply), Matrix::times))
}

fn float_extremes_follow_numpy(device: &Device) -> Result<()> {
    check_shapes(device, Min, |a: f32, b| if a <= b || a.is_nan() { a } else { b })?;
    check(device, (2000, 300, Spread::Uniform), Max, |a: f16, b| if a >= b || a.is_nan() { a } else { b })
}

fn float_sums_have_the_same_bits_on_every_run(device: &Device) -> Result<()> {
    for bins in BINS {
        let (len, mut exact) = (long(device), vec![0f64; bins]);
        let (items, indices) =
            ((0..len).map(|_| fastrand::f32()).collect::<Vec<_>>(), Spread::Hot.indices(len, bins));
        items.iter().zip(&indices).for_each(|(&item, &index)| exact[index as usize] += f64::from(item));
        let (items, indices) = (device.upload(&items)?, device.upload(&indices)?);
        let sums = || {
            let mut sums = device.zeros(bins)?;
            items.iter().scatter_reduce_into(&indices, Add, &mut sums)?;
            sums.to_vec()
        };
        let first = sums()?;
        assert!(first.iter().zip(exact).all(|(&sum, exact)| (f64::from(sum) - exact).abs() <= 1e-4 * exact));
        assert_same(&sums()?, &first);
    }
    Ok(())
}

fn halves_are_rounded_once(device: &Device) -> Result<()> {
    let mut sums = device.upload(&[bf16::ONE, -bf16::NAN, bf16::NEG_ZERO])?;
    device.repeat(bf16::ONE, 4095).scatter_reduce_into(device.repeat(0u8, 4095), Add, &mut sums)?;
    assert_same(&sums.to_vec()?, &[bf16::from_f32(4096.0), -bf16::NAN, bf16::NEG_ZERO]);
    Ok(())
}

fn large_items(device: &Device) -> Result<()> {
    let both = op!(|a: [Matrix; 2], b: [Matrix; 2]| [multiply(a[0], b[0]), multiply(a[1], b[1])]);
    check(device, (3000, 40, Spread::Hot), both, |a, b| [a[0].times(b[0]), a[1].times(b[1])])
}

/// Items that are not kept have bad indices, which are no fault.
fn filtered_pairs(device: &Device) -> Result<()> {
    for bins in [5, 70_000] {
        let pairs = device.range(0..3000).map(op!(|i: u64| (i as i32 % 7 - 2, i as u32)));
        let kept = pairs.filter(op!(|(index, _): (i32, u32)| index >= 0));
        let (mut last, mut any) = (device.zeros::<u32>(bins)?, device.zeros::<u32>(bins)?);
        kept.scatter_reduce_into(op!(|_: u32, later: u32| later), &mut last)?;
        assert_eq!(last.slice(..5).to_vec()?, [2998, 2999, 2993, 2994, 2995]);
        assert_eq!(last.slice(5..).sum()?.get()?, 0);
        kept.scatter_into(&mut any)?;
        assert!(any.slice(..5).to_vec()?.into_iter().map(|item| item % 7).eq(2..7));
    }
    Ok(())
}

/// The operator multiplies in a table of the group of order 3, which has no row for a 7.
fn operators_that_read_a_slice(device: &Device) -> Result<()> {
    let table = device.upload(&[[0u8, 1, 2], [1, 2, 0], [2, 0, 1]])?;
    let product = op!(|a: u8, b: u8| table[a as usize][b as usize]);
    for bins in [2, 70_000] {
        let (indices, mut output) = (device.range(0..1000).map(op!(|i: u64| i % 2)), device.zeros(bins)?);
        device.repeat(1, 1000).scatter_reduce_into(&indices, product, &mut output)?;
        assert_eq!(output.slice(..2).to_vec()?, [2, 2]);
        output.fill(7)?;
        let queued = device.repeat(1, 1000).scatter_reduce_into(&indices, product, &mut output);
        assert_fails!(
            queued.and_then(|()| output.to_vec()),
            Error::Fault(Fault::ReadOutOfRange { index: 7 })
        );
    }
    Ok(())
}

fn bad_index<T: Item + From<u8>>(device: &Device, op: impl Op<(T, T), Output = T>) -> Result<()> {
    let items = device.upload(&[0, 2, 3, 5].map(T::from))?;
    for (bins, bad) in [(2, -1), (2, 2), (70_000, 70_000), (70_000, i32::MIN)] {
        let mut output = Guarded::new(device, &vec![T::from(0); bins])?;
        let queued =
            items.iter().scatter_reduce_into(&device.upload(&[1, bad, 0, 1])?, op, &mut output.slice());
        assert_fails!(
            queued.and_then(|()| output.view().to_vec()),
            Error::Fault(Fault::IndexOutOfRange { position: 1 })
        );
        output.slice().forget_faults();
        output.assert_holds(&[3, 5].map(T::from))?;
    }
    let (indices, mut empty) = (device.upload(&[0; 4])?, device.zeros(0)?);
    let queued = items.iter().scatter_reduce_into(&indices, op, &mut empty);
    assert_fails!(queued.and_then(|()| device.synchronize()), Error::Fault(Fault::IndexOutOfRange { .. }));
    assert_fails!(
        items.iter().scatter_reduce_into(indices.slice(1..), op, &mut empty),
        Error::LengthMismatch { .. }
    );
    Ok(())
}

fn bad_indices_are_reported(device: &Device) -> Result<()> {
    bad_index::<u32>(device, Add)?;
    bad_index::<f32>(device, Add)?;
    bad_index::<f32>(device, Max)?;
    assert_usable(device)
}

/// The parts that continue a run take two more launches.
fn runs_that_span_many_stretches(device: &Device) -> Result<()> {
    shrink(device, "scatter_runs", 32, 1, 1000);
    check(device, (70_000, 20_000, Spread::Hot), op!(|_: u8, later: u8| later), |_, later| later)
}

fn long_inputs(device: &Device) -> Result<()> {
    for (bins, spread) in
        [10, 10_000, 40_000, 1 << 22].into_iter().flat_map(|bins| Spread::ALL.map(|it| (bins, it)))
    {
        let shape = ((1 << 23) + 1, bins, spread);
        check(device, shape, Add, u32::wrapping_add)?;
        check(device, shape, Add, i64::wrapping_add)?;
        check(device, shape, Max, u64::max)?;
        check(device, shape, op!(multiply), Matrix::times)?;
    }
    Ok(())
}
