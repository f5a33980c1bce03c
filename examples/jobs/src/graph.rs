//! PageRank and breadth-first search, on a directed graph in compressed sparse rows.

use truewarp::ops::{Add, Min};
use truewarp::{Buffer, Device, Result, Segments, op};

const DAMPING: f32 = 0.85;

pub const UNREACHED: u32 = u32::MAX;

/// The edges of vertex `v` lead to `targets[offsets[v]..offsets[v + 1]]`.
pub struct Graph {
    pub offsets: Buffer<u32>,
    pub targets: Buffer<u32>,
}

impl Graph {
    fn degrees(&self) -> Result<Buffer<u32>> {
        self.offsets.iter().windows().map(op!(|[start, end]: [u32; 2]| end - start)).collect()
    }

    /// The ranks add up to one, and have the same bits on every run. Nothing here waits.
    pub fn page_rank(&self, steps: usize) -> Result<Buffer<f32>> {
        let (device, degrees) = (self.targets.device(), self.degrees()?);
        let sources = Segments::from_offsets(&self.offsets).segment_ids(self.targets.len())?;
        let even_share = 1.0 / degrees.len() as f32;
        let mut ranks = device.repeat(even_share, degrees.len()).collect()?;
        for _ in 0..steps {
            // A vertex with no edges passes its rank to all.
            let stranded = ranks.iter().select(degrees.iter().map(op!(|degree: u32| degree == 0))).sum()?;
            let shares = ranks
                .iter()
                .zip(&degrees)
                .map(op!(|(rank, degree): (f32, u32)| DAMPING * rank / degree as f32));
            let mut next = ranks
                .iter()
                .map(op!(|_: f32| (1.0 - DAMPING + DAMPING * stranded) * even_share))
                .collect()?;
            shares.gather(&sources).scatter_reduce_into(&self.targets, Add, &mut next)?;
            ranks = next;
        }
        Ok(ranks)
    }

    /// For each vertex, the fewest edges that lead there from `root`, or [`UNREACHED`].
    pub fn depths(&self, root: u32) -> Result<Buffer<u32>> {
        let (device, degrees, Graph { offsets, targets }) = (self.targets.device(), self.degrees()?, self);
        let mut depths = device.repeat(UNREACHED, degrees.len()).collect()?;
        let mut first_edges = device.repeat(u32::MAX, degrees.len()).collect()?;
        let (mut frontier, mut depth) = (device.upload(&[root])?, 0);
        while !frontier.is_empty() {
            device.repeat(depth, frontier.len()).scatter_into(&frontier, &mut depths)?;
            let edge_of = op!(|vertex: u32, rank: u64| {
                let edge = offsets[vertex as usize] + rank as u32;
                (targets[edge as usize], edge)
            });
            let edges = frontier.iter().expand(degrees.iter().gather(&frontier), edge_of)?;

            // Of the edges that reach a new vertex, only the first puts it in the next frontier.
            let new =
                edges.iter().filter(op!(|(vertex, _): (u32, u32)| depths[vertex as usize] == UNREACHED));
            new.scatter_reduce_into(Min, &mut first_edges)?;
            let first = new.filter(op!(|(vertex, edge): (u32, u32)| first_edges[vertex as usize] == edge));
            (frontier, depth) = (first.map(op!(|(vertex, _): (u32, u32)| vertex)).collect()?, depth + 1);
        }
        Ok(depths)
    }
}

pub fn show(device: &Device) -> Result<()> {
    const VERTICES: usize = 50_000;
    let offsets = device.random_range(1, 0..20u32, VERTICES + 1).exclusive_sum()?;
    let edges = offsets.slice(VERTICES..).to_vec()?[0] as usize;
    // Low numbers are far more popular.
    let targets = device
        .random::<f32>(2, edges)
        .map(op!(|draw: f32| (draw.powi(3) * VERTICES as f32) as u32))
        .collect()?;
    let graph = Graph { offsets, targets };

    let (vertex, rank) = graph.page_rank(20)?.iter().argmax()?.get()?;
    println!("vertex {vertex} has the highest rank, {rank}");
    let depths = graph.depths(1)?;
    let reached = depths.iter().filter(op!(|depth: u32| depth != UNREACHED));
    println!("vertex 1 reaches {} vertices, within {} edges", reached.count()?.get()?, reached.max()?.get()?);
    Ok(())
}
