use truewarp::Order::Ascending;
use truewarp::{Device, Error, Fault, Result, Segments};

use crate::support::properties::assert_usable;
use crate::support::{Guarded, assert_same};

on_every_device!(any_number_of_axes, bad_shapes, bad_outputs, empty_axes, bad_offsets, faults_of_the_view);

fn any_number_of_axes(device: &Device) -> Result<()> {
    let items = device.upload(&(0..12).map(|item| item as f32).collect::<Vec<_>>())?;
    let sums = |axis| items.iter().along(&[2, 1, 3, 2], axis).sum()?.to_vec();
    assert_same(&sums(0)?, &[6.0, 8.0, 10.0, 12.0, 14.0, 16.0]);
    assert_same(&sums(1)?, &items.to_vec()?);
    assert_same(&sums(2)?, &[6.0, 9.0, 24.0, 27.0]);
    assert_same(&sums(3)?, &[1.0, 5.0, 9.0, 13.0, 17.0, 21.0]);
    Ok(())
}

fn bad_shapes(device: &Device) -> Result<()> {
    let items = device.zeros::<f32>(6)?;
    // The third wraps around to six items.
    let cases: [(&[usize], usize, &str); 5] = [
        (&[2, 4], 0, "holds 8 items, but the view has 6"),
        (&[2, 3], 2, "no axis 2"),
        (&[(1 << 63) + 3, 2], 0, "too large"),
        (&[0, 1 << 40, 1 << 40], 0, "too large"),
        (&[], 0, "no axis 0"),
    ];
    for (shape, axis, reason) in cases {
        let lines = items.iter().along(shape, axis);
        let outcomes = [
            lines.sum().map(drop),
            lines.argmax().map(drop),
            lines.sorted(Ascending).map(drop),
            lines.top_k(0, Ascending).map(drop),
        ];
        for outcome in outcomes {
            assert!(matches!(&outcome, Err(Error::BadShape(text)) if text.contains(reason)), "{outcome:?}");
        }
    }
    for k in [4, usize::MAX] {
        assert_fails!(items.iter().along(&[2, 3], 1).top_k(k, Ascending), Error::BadShape(_));
    }
    let offsets = device.upload(&[0usize, 3, 6])?;
    let too_many = items.iter().segmented_top_k(&Segments::from_offsets(&offsets), usize::MAX, Ascending);
    assert_fails!(too_many, Error::BadShape(_));
    assert_fails!(items.slice(2..9).along(&[2, 3], 0).sum(), Error::OutOfRange { .. });
    assert_usable(device)
}

fn bad_outputs(device: &Device) -> Result<()> {
    let (items, mut values, mut indices) = (device.zeros::<f32>(6)?, device.zeros(4)?, device.zeros(5)?);
    let lines = items.iter().along(&[2, 3], 1);
    assert_fails!(lines.sum_into(&mut values), Error::LengthMismatch { expected: 2, found: 4 });
    assert_fails!(lines.argmin_into(&mut indices), Error::LengthMismatch { expected: 2, found: 5 });
    assert_fails!(lines.sort_into(Ascending, &mut values), Error::LengthMismatch { expected: 6, found: 4 });
    let top = lines.top_k_into(2, Ascending, &mut values, &mut indices);
    assert_fails!(top, Error::LengthMismatch { expected: 4, found: 5 });
    let mut elsewhere = crate::support::virtual_gpu(|_| {}).zeros(2)?;
    assert_fails!(lines.max_into(&mut elsewhere), Error::WrongDevice { .. });
    Ok(())
}

fn empty_axes(device: &Device) -> Result<()> {
    let nothing = device.zeros::<f32>(0)?;
    assert_fails!(nothing.iter().along(&[3, 0], 1).min(), Error::Empty("min"));
    assert_fails!(nothing.iter().along(&[0, 0], 1).argmax(), Error::Empty("argmax"));
    assert!(nothing.iter().along(&[3, 0], 0).max()?.is_empty());
    assert_fails!(nothing.iter().along(&[0, 1 << 60], 0).sum(), Error::OutOfMemory { .. });
    Ok(())
}

fn bad_offsets(device: &Device) -> Result<()> {
    fn check<T: crate::support::Item>(
        device: &Device,
        len: usize,
        offsets: &[usize],
        bad: u64,
    ) -> Result<()> {
        let (items, offsets) = (device.zeros::<T>(len)?, device.upload(offsets)?);
        let segments = Segments::from_offsets(&offsets);
        let top = items.iter().segmented_top_k(&segments, 2, Ascending);
        match top.and_then(|(values, indices)| values.to_vec().and(indices.to_vec())) {
            Err(Error::Fault(Fault::BadOffset { position })) => assert_eq!(position, bad),
            other => panic!("expected a bad offset, got {other:?}"),
        }
        assert_usable(device)
    }
    for (len, offsets, bad) in
        [(9, &[0, 5, 4, 9][..], 2), (9, &[0, 10], 1), (9, &[2, usize::MAX], 1), (0, &[0, 1], 1)]
    {
        check::<f32>(device, len, offsets, bad).and(check::<(bool, i64)>(device, len, offsets, bad))?;
    }
    Ok(())
}

fn faults_of_the_view(device: &Device) -> Result<()> {
    let (items, indices) = (device.zeros::<f32>(4)?, Guarded::new(device, &[0u32, 1, 2, 3, 4, 0])?);
    let lines = items.iter().gather(indices.view()).along(&[2, 3], 1);
    let outcomes = [
        lines.sum().and_then(|sums| sums.to_vec()),
        lines.top_k(1, Ascending).and_then(|(values, _)| values.to_vec()),
    ];
    for outcome in outcomes {
        assert_fails!(outcome, Error::Fault(Fault::IndexOutOfRange { position: 4 }));
    }
    assert_usable(device)
}
