//! The neighbour search of a particle simulation whose stream and buffers are cudarc's.
//!
//! Each frame sorts the particles' indices by their cells, and scans the cells' counts into the place where each cell's
//! particles start. The loop only queues work: it neither allocates nor waits.
//!
//! `cargo run --release -p frames [PARTICLES [FRAMES]]`

mod frame;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cudarc::driver::CudaContext;
use frame::{Arrays, Grid};
use truewarp::Device;

fn main() -> Result<()> {
    let number = |place, default| std::env::args().nth(place).map_or(Ok(default), |text| text.parse::<u32>());
    let particles = number(1, 10_000_000).context("PARTICLES")? as usize;
    let frames = number(2, 100).context("FRAMES")?;
    // cudarc panics where there is no driver.
    Device::cuda_count()?;

    let stream = CudaContext::new(0)?.new_stream()?;
    let device = Device::from_cudarc(&stream)?;
    let grid = Grid::new(&device, particles)?;
    let (mut cells, mut indices) = (stream.alloc_zeros(particles)?, stream.alloc_zeros(particles)?);
    let (mut counts, mut starts) = (stream.alloc_zeros(grid.cells())?, stream.alloc_zeros(grid.cells())?);

    let mut step = |frame| {
        let arrays = Arrays {
            cells: &mut device.borrow_cudarc_mut(&mut cells)?,
            indices: &mut device.borrow_cudarc_mut(&mut indices)?,
            counts: &mut device.borrow_cudarc_mut(&mut counts)?,
            starts: &mut device.borrow_cudarc_mut(&mut starts)?,
        };
        grid.step(frame, arrays)
    };
    // The first frame compiles the kernels and fills the pool.
    step(0)?;
    device.synchronize()?;

    let (before, start) = (device.statistics(), Instant::now());
    (1..=frames).try_for_each(step)?;
    let queued = start.elapsed();
    ensure!(device.statistics() == before, "the loop allocated, compiled or waited");
    device.synchronize()?;
    let done = start.elapsed();

    grid.verify(frames, &stream.clone_dtoh(&indices)?, &stream.clone_dtoh(&starts)?)?;
    ensure!(device.borrow_cudarc(&counts)?.iter().sum()?.get()? == particles as u64, "particles were lost");
    let each = frames.max(1);
    println!(
        "{particles} particles on {device}: {:.2?} a frame, queued in {:.2?}",
        done / each,
        queued / each
    );
    Ok(())
}
