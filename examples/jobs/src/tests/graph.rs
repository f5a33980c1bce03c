use std::collections::VecDeque;

use truewarp::{Device, Result};

use super::made_by;
use crate::graph::{Graph, UNREACHED};

on_every_device!(page_rank);
on_every_device!(breadth_first_search);

const VERTICES: usize = 2000;

/// The targets of each vertex, with repeats, loops, a hub and dead ends, and the same on the device.
fn graph(device: &Device) -> Result<(Vec<Vec<u32>>, Graph)> {
    let target = || (fastrand::f32().powi(2) * VERTICES as f32) as u32;
    let mut edges = made_by(VERTICES, || made_by(fastrand::usize(..6), target));
    edges[7] = made_by(300, target);
    let mut offsets = vec![0];
    edges.iter().for_each(|own| offsets.push(offsets[offsets.len() - 1] + own.len() as u32));
    let graph = Graph { offsets: device.upload(&offsets)?, targets: device.upload(&edges.concat())? };
    Ok((edges, graph))
}

fn page_rank(device: &Device) -> Result<()> {
    let ((edges, graph), steps) = (graph(device)?, 5);
    let mut ranks = vec![1.0 / VERTICES as f64; VERTICES];
    for _ in 0..steps {
        let stranded: f64 =
            edges.iter().zip(&ranks).filter(|(own, _)| own.is_empty()).map(|(_, rank)| rank).sum();
        let mut next = vec![(0.15 + 0.85 * stranded) / VERTICES as f64; VERTICES];
        for (own, rank) in edges.iter().zip(ranks) {
            own.iter().for_each(|&target| next[target as usize] += 0.85 * rank / own.len() as f64);
        }
        ranks = next;
    }
    let found = graph.page_rank(steps)?.to_vec()?;
    assert_eq!(found.len(), VERTICES);
    assert!(found.into_iter().zip(ranks).all(|(found, rank)| (f64::from(found) / rank - 1.0).abs() < 1e-5));
    Ok(())
}

fn breadth_first_search(device: &Device) -> Result<()> {
    let (edges, graph) = graph(device)?;
    let (mut depths, mut queue) = (vec![UNREACHED; VERTICES], VecDeque::from([(7, 0)]));
    while let Some((vertex, depth)) = queue.pop_front() {
        if depths[vertex] == UNREACHED {
            depths[vertex] = depth;
            queue.extend(edges[vertex].iter().map(|&target| (target as usize, depth + 1)));
        }
    }
    assert!(depths.contains(&UNREACHED) && depths.contains(&5));
    assert_eq!(graph.depths(7)?.to_vec()?, depths);
    Ok(())
}
