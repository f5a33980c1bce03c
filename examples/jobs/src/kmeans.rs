//! Lloyd's k-means, in 64 dimensions.

use truewarp::ops::Add;
use truewarp::{Buffer, Device, Result, Slice, op, random};

pub const DIMENSIONS: usize = 64;

pub type Point = [f32; DIMENSIONS];

/// The number of the nearest centre of each point.
fn assign(points: &Slice<Point>, centres: &Slice<Point>) -> Result<Buffer<u32>> {
    let nearest = op!(|point: Point| {
        let mut best = (0, f32::INFINITY);
        for centre in 0..centres.len() {
            let mut distance = 0.0;
            for axis in 0..DIMENSIONS {
                distance += (point[axis] - centres[centre][axis]).powi(2);
            }
            if distance < best.1 {
                best = (centre as u32, distance);
            }
        }
        best.0
    });
    points.iter().map(nearest).collect()
}

/// Moves the centres until no point changes its cluster, or for `most_steps`. Gives the cluster of each point.
pub fn cluster(points: &Slice<Point>, centres: &mut Slice<Point>, most_steps: usize) -> Result<Buffer<u32>> {
    let mut clusters = assign(points, centres)?;
    for _ in 0..most_steps {
        let mut totals = points.device().zeros(centres.len())?;
        points.iter().map(op!(|point: Point| (point, 1u32))).scatter_reduce_into(
            &clusters,
            Add,
            &mut totals,
        )?;
        // A centre with no points stays where it is.
        let mean = op!(|centre: Point, (mut sum, count): (Point, u32)| {
            for axis in 0..DIMENSIONS {
                sum[axis] /= count as f32;
            }
            if count > 0 { sum } else { centre }
        });
        centres.transform_with(&totals, mean)?;

        let before = std::mem::replace(&mut clusters, assign(points, centres)?);
        if clusters.iter().equal(&before)?.get()? {
            break;
        }
    }
    Ok(clusters)
}

pub fn show(device: &Device) -> Result<()> {
    const CLUSTERS: usize = 10;
    let near_a_centre = op!(|index: u64| {
        let (centre, mut point) = (random::split(1, index % CLUSTERS as u64), [0.0; DIMENSIONS]);
        for axis in 0..DIMENSIONS {
            point[axis] = random::normal_f32(centre, axis as u64)
                + random::normal_f32(random::split(2, index), axis as u64);
        }
        point
    });
    let points = device.range(0..10_000).map(near_a_centre).collect()?;
    let clusters = cluster(&points, &mut points.slice(..CLUSTERS).collect()?, 50)?;

    let mut sizes = device.zeros::<u32>(CLUSTERS)?;
    device.repeat(1, clusters.len()).scatter_reduce_into(&clusters, Add, &mut sizes)?;
    println!("the clusters have {:?} points", sizes.to_vec()?);
    Ok(())
}
