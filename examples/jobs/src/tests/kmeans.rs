use std::array::from_fn;

use truewarp::{Device, Result};

use super::{made_by, nearest, squared_distance};
use crate::kmeans::{Point, cluster};

on_every_device!(moves_centres_as_plain_loops_do);

fn moves_centres_as_plain_loops_do(device: &Device) -> Result<()> {
    let (points, steps) = (made_by(600, || -> Point { from_fn(|_| fastrand::f32()) }), 3);
    // The last centre gets no points.
    let mut centres = [&points[..4], &[[9.0; 64]]].concat();
    let mut moved = device.upload(&centres)?;
    let found = cluster(&device.upload(&points)?, &mut moved, steps)?;

    for _ in 0..steps {
        let mut members = vec![Vec::new(); centres.len()];
        points.iter().for_each(|point| members[nearest(point, &centres).0].push(point));
        for (centre, own) in centres.iter_mut().zip(members).filter(|(_, own)| !own.is_empty()) {
            *centre = from_fn(|axis| own.iter().map(|point| point[axis]).sum::<f32>() / own.len() as f32);
        }
    }
    assert!(
        moved.to_vec()?.iter().zip(&centres).all(|(found, centre)| squared_distance(found, centre) < 1e-9)
    );
    assert!(found.to_vec()?.into_iter().eq(points.iter().map(|point| nearest(point, &centres).0 as u32)));
    Ok(())
}
