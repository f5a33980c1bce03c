use truewarp::{Device, Result};

use super::{made_by, nearest};
use crate::neighbours::{Point, Tree};

on_every_device!(finds_what_brute_force_does);

fn finds_what_brute_force_does(device: &Device) -> Result<()> {
    let point = || -> Point { [fastrand::f32(), 50.0 * fastrand::f32().powi(3), -fastrand::f32()] };
    for len in [0, 1, 3001] {
        let (points, queries) = (made_by(len, point), made_by(300, point));
        let found = Tree::build(&device.upload(&points)?)?.nearest(&device.upload(&queries)?)?;
        let expected = queries
            .iter()
            .map(|query| nearest(query, &points))
            .map(|(index, squared)| (index as u64, squared));
        assert_eq!(found.to_vec()?, expected.collect::<Vec<_>>());
    }
    Ok(())
}
