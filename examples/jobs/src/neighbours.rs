//! A bounding-volume tree of points, and a search for each query's nearest neighbour.
//!
//! The points are sorted along a Morton curve and cut into leaves. The tree is complete and lies as a heap does: the root
//! is node 1, and the children of node `n` are `2n` and `2n + 1`.

use truewarp::{Buffer, Commutative, Device, Element, Order, Result, Slice, op, operator, random};

pub type Point = [f32; 3];

const LEAF_POINTS: usize = 8;

#[derive(Clone, Copy, Element)]
struct Bounds {
    low: Point,
    high: Point,
}

const EMPTY: Bounds = Bounds { low: [f32::INFINITY; 3], high: [f32::NEG_INFINITY; 3] };

#[operator]
fn union(mut a: Bounds, b: Bounds) -> Bounds {
    for axis in 0..3 {
        (a.low[axis], a.high[axis]) = (a.low[axis].min(b.low[axis]), a.high[axis].max(b.high[axis]));
    }
    a
}

#[operator]
fn squared_distance(point: Point, bounds: Bounds) -> f32 {
    let mut sum = 0.0;
    for axis in 0..3 {
        sum += (bounds.low[axis] - point[axis]).max(point[axis] - bounds.high[axis]).max(0.0).powi(2);
    }
    sum
}

/// Ten bits of each coordinate, interleaved.
#[operator]
fn morton_code(point: Point, scene: Bounds) -> u32 {
    let mut code = 0;
    for axis in 0..3 {
        let cell = ((point[axis] - scene.low[axis]) / (scene.high[axis] - scene.low[axis]) * 1023.0) as u32;
        for bit in 0..10 {
            code |= (cell >> bit & 1) << (3 * bit + axis as u32);
        }
    }
    code
}

pub struct Tree {
    /// Each point after its first index, in the order of the leaves.
    points: Buffer<(u64, Point)>,
    nodes: Buffer<Bounds>,
}

impl Tree {
    pub fn build(points: &Slice<Point>) -> Result<Tree> {
        let (device, leaves) = (points.device(), points.len().div_ceil(LEAF_POINTS).next_power_of_two());
        let boxes = points.iter().map(op!(|point: Point| Bounds { low: point, high: point }));
        let scene = boxes.reduce(EMPTY, Commutative(op!(union)))?;
        let mut points = points.iter().enumerate().collect()?;
        points.sort_by_key(op!(|(_, point): (u64, Point)| morton_code(point, scene)), Order::Ascending)?;

        let leaf_bounds = op!(|leaf: u64| {
            let (first, mut bounds) = (leaf as usize * LEAF_POINTS, EMPTY);
            for index in first..points.len().min(first + LEAF_POINTS) {
                bounds = union(bounds, Bounds { low: points[index].1, high: points[index].1 });
            }
            bounds
        });
        let mut nodes = device.zeros(2 * leaves)?;
        let mut level = device.range(0..leaves as u64).map(leaf_bounds).collect()?;
        loop {
            level.iter().write_into(&mut nodes.slice_mut(level.len()..2 * level.len())?)?;
            if level.len() == 1 {
                return Ok(Tree { points, nodes });
            }
            let parent = op!(|index: u64| union(level[2 * index as usize], level[2 * index as usize + 1]));
            level = device.range(0..level.len() as u64 / 2).map(parent).collect()?;
        }
    }

    /// For each query, the index of the nearest point and its squared distance. With no points, that is infinite.
    pub fn nearest(&self, queries: &Slice<Point>) -> Result<Buffer<(u64, f32)>> {
        let (points, nodes, leaves) = (&self.points, &self.nodes, self.nodes.len() / 2);
        let search = op!(|query: Point| {
            let (mut best, mut stack, mut depth) = ((0, f32::INFINITY), [1usize; 40], 1usize);
            while depth > 0 {
                depth -= 1;
                let node = stack[depth];
                if squared_distance(query, nodes[node]) >= best.1 {
                    continue;
                }
                if node < leaves {
                    // The nearer child goes on top, so that what it holds can rule out the other.
                    let is_right = squared_distance(query, nodes[2 * node + 1])
                        < squared_distance(query, nodes[2 * node]);
                    let near = 2 * node + is_right as usize;
                    (stack[depth], stack[depth + 1]) = (near ^ 1, near);
                    depth += 2;
                    continue;
                }
                let first = (node - leaves) * LEAF_POINTS;
                for (index, point) in points[first..points.len().min(first + LEAF_POINTS)] {
                    let distance = squared_distance(query, Bounds { low: point, high: point });
                    if distance < best.1 {
                        best = (index, distance);
                    }
                }
            }
            best
        });
        queries.iter().map(search).collect()
    }
}

pub fn show(device: &Device) -> Result<()> {
    let cloud = |seed: u64, len: u64| {
        let coordinate = op!(|index: u64| random::normal_f32(seed, index));
        let point = op!(|i: u64| [
            coordinate.call((3 * i,)),
            coordinate.call((3 * i + 1,)),
            coordinate.call((3 * i + 2,))
        ]);
        device.range(0..len).map(point).collect()
    };
    let found = Tree::build(&cloud(1, 100_000)?)?.nearest(&cloud(2, 5000)?)?;
    let total = found.iter().map(op!(|(_, squared): (u64, f32)| squared.sqrt())).sum()?.get()?;
    println!("the mean distance to the nearest of 100,000 points is {}", total / found.len() as f32);
    Ok(())
}
