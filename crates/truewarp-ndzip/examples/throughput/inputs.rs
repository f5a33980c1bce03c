//! Real grids, repeated along each axis to about 1 GiB, and smooth fields of that size.

use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use truewarp_ndzip::npy;

pub struct Input {
    pub name: &'static str,
    pub shape: Vec<usize>,
    pub values: Values,
}

pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Each with its repeats along each axis.
const REAL: [(&str, &[usize]); 4] = [
    ("etopo5", &[7, 4]),
    ("levitus_temp", &[13, 4, 4]),
    ("navy_uwnd", &[4, 7, 7]),
    ("atlas_temp", &[3, 6, 4]),
];

/// Each with the shape of the field, and the shape that it is coded as.
const SMOOTH: [(&str, [usize; 3], &[usize]); 5] = [
    ("smooth_f32_3d", [640; 3], &[640; 3]),
    ("smooth_f64_3d", [512; 3], &[512; 3]),
    ("smooth_f32_1d", [640; 3], &[640 * 640 * 640]),
    ("smooth_f64_1d", [512; 3], &[512 * 512 * 512]),
    ("smooth_f64_2d", [1, 11584, 11584], &[11584; 2]),
];

pub fn all(grids: Option<&Path>, only: &str) -> impl Iterator<Item = Result<Input>> {
    let real = REAL.into_iter().filter(move |(name, _)| name.contains(only));
    let smooth =
        SMOOTH.into_iter().filter(move |(name, ..)| name.contains(only)).map(|(name, field, shape)| {
            let values = match name.contains("f32") {
                true => Values::F32(smooth(field, |value| value as f32)),
                false => Values::F64(smooth(field, |value| value)),
            };
            Ok(Input { name, shape: shape.to_vec(), values })
        });
    real.filter_map(move |(name, repeats)| Some(tiled(grids?, name, repeats))).chain(smooth)
}

fn tiled(folder: &Path, name: &'static str, repeats: &[usize]) -> Result<Input> {
    let path = folder.join(name).with_extension("npy");
    let file = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut rest = &file[..];
    let mut shape = npy::read_header(&mut rest)?.shape;
    let mut values: Vec<f32> = bytemuck::pod_collect_to_vec(rest);
    for axis in (0..shape.len()).rev() {
        let block: usize = shape[axis..].iter().product();
        let mut repeated = vec![0.0; values.len() * repeats[axis]];
        repeated.par_chunks_mut(block).enumerate().for_each(|(number, copy)| {
            copy.copy_from_slice(&values[number / repeats[axis] * block..][..block]);
        });
        (values, shape[axis]) = (repeated, shape[axis] * repeats[axis]);
    }
    Ok(Input { name, shape, values: Values::F32(values) })
}

/// sin(7x + y)·cos(5y + z) + 0.5·cos(3z + 2y), where each coordinate is its index over its axis's length.
fn smooth<T: Copy + Default + Send>([depth, height, width]: [usize; 3], round: fn(f64) -> T) -> Vec<T> {
    let mut values = vec![T::default(); depth * height * width];
    values.par_chunks_mut(width).enumerate().for_each(|(number, row)| {
        let (z, y) = ((number / height) as f64 / depth as f64, (number % height) as f64 / height as f64);
        let (scale, level) = ((5.0 * y + z).cos(), 0.5 * (3.0 * z + 2.0 * y).cos());
        for (column, value) in row.iter_mut().enumerate() {
            *value = round((7.0 * (column as f64 / width as f64) + y).sin() * scale + level);
        }
    });
    values
}
