//! One frame's work, on slices that may be anyone's.

use anyhow::ensure;
use truewarp::ops::Add;
use truewarp::{Bins, Device, Order, Result, Slice, op, operator};

const PARTICLES_PER_CELL: usize = 10;

/// The first two have an item for each particle, and the others for each cell.
pub struct Arrays<'a> {
    pub cells: &'a mut Slice<u32>,
    pub indices: &'a mut Slice<u32>,
    pub counts: &'a mut Slice<u64>,
    pub starts: &'a mut Slice<u64>,
}

pub struct Grid {
    bins: Bins<f64>,
    particles: u64,
}

/// Stands in for the simulation.
#[operator]
fn cell_of(particle: u32, frame: u32, cells: u32) -> u32 {
    let mixed = particle.wrapping_add(frame << 16).wrapping_mul(0x9e37_79b9);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) % cells
}

impl Grid {
    pub fn new(device: &Device, particles: usize) -> Result<Grid> {
        let cells = particles / PARTICLES_PER_CELL + 1;
        Ok(Grid { bins: Bins::even(device, cells, 0.0..=cells as f64)?, particles: particles as u64 })
    }

    pub fn cells(&self) -> usize {
        self.bins.count()
    }

    pub fn step(&self, frame: u32, Arrays { cells, indices, counts, starts }: Arrays) -> Result<()> {
        let (particles, count) = (cells.device().range(0..self.particles).cast::<u32>(), self.cells() as u32);
        let moved = particles.clone().map(op!(|particle: u32| cell_of(particle, frame, count)));
        moved.sort_pairs_into(particles, Order::Ascending, cells, indices)?;
        cells.iter().histogram_into(&self.bins, counts)?;
        counts.iter().exclusive_scan_into(0, Add, starts)
    }

    /// Holds a frame's results against the host's.
    pub fn verify(&self, frame: u32, indices: &[u32], starts: &[u64]) -> anyhow::Result<()> {
        let cell = |&particle: &u32| cell_of(particle, frame, self.cells() as u32);
        let mut expected: Vec<_> = (0..self.particles as u32).collect();
        expected.sort_by_cached_key(cell);
        ensure!(indices == expected, "the particles are in the wrong order");
        let start_of = |own| expected.partition_point(|particle| cell(particle) < own) as u64;
        ensure!(
            (0..self.cells() as u32).map(start_of).eq(starts.iter().copied()),
            "a cell starts in the wrong place"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loop_neither_allocates_nor_waits() -> anyhow::Result<()> {
        let (device, particles) = (Device::virtual_gpu()?, 5000);
        let grid = Grid::new(&device, particles)?;
        let (mut cells, mut indices) = (device.zeros(particles)?, device.zeros(particles)?);
        let (mut counts, mut starts) = (device.zeros(grid.cells())?, device.zeros(grid.cells())?);
        let mut step = |frame| {
            let (cells, indices, counts, starts) = (&mut *cells, &mut *indices, &mut *counts, &mut *starts);
            grid.step(frame, Arrays { cells, indices, counts, starts })
        };
        step(0)?;
        let before = device.statistics().unwrap();
        (1..=3).try_for_each(step)?;
        assert_eq!(device.statistics().unwrap(), before);

        grid.verify(3, &indices.to_vec()?, &starts.to_vec()?)?;
        assert_eq!(device.statistics().unwrap().waits, before.waits + 2);
        Ok(())
    }
}
