//! Executable graphs.

use std::collections::BTreeMap;

use truewarp_vgpu::system::{Origin, Signal};

use super::{Graphs, MAX_DEPTH};
use crate::handles::{Handle, Object};
use crate::runtime::work::{Channel, Work};
use crate::status::{Result, Status, require};

pub const AUTO_FREE_ON_LAUNCH: u64 = 1;

pub struct GraphExec {
    /// Each comes after those that it depends on. Child graphs are spliced in.
    pub stages: Vec<Stage>,
    pub flags: u64,
    pub channels: Vec<Channel>,
    /// It holds one reference to each of these user objects.
    pub objects: Vec<Handle>,
    /// Launches of one executable graph never overlap.
    pub last_launch: Option<Signal>,
}

/// A node of an executable graph.
#[derive(Clone)]
pub struct Stage {
    node: Handle,
    pub work: Work,
    pub origin: Origin,
    pub is_enabled: bool,
    pub after: Vec<usize>,
    /// Those of them that it may start before the end of.
    pub early: Vec<usize>,
    /// The executable forms of a conditional node's bodies.
    pub bodies: Vec<Handle>,
}

impl Object for GraphExec {
    const NOUN: &str = "executable graph";
    const INVALID: Status = Status::InvalidValue;
}

/// Why an executable graph cannot take a graph's work, with CUDA's numbers.
#[derive(Clone, Copy)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Attributes = 8,
}

impl Mismatch {
    /// Only a fill of one row may change its size, and only a copy of one row may change at all.
    pub fn between(old: &Work, new: &Work) -> Option<Mismatch> {
        let has_rows = |old: [u64; 3], new: [u64; 3]| old[1..] != [1, 1] || new[1..] != [1, 1];
        match (old, new) {
            _ if old.node_type() != new.node_type() => Some(Mismatch::NodeType),
            (Work::Launch(old), Work::Launch(new)) if old.cooperative != new.cooperative => {
                Some(Mismatch::Attributes)
            }
            (Work::Fill(old), Work::Fill(new))
                if old.extent != new.extent && has_rows(old.extent, new.extent) =>
            {
                Some(Mismatch::Parameters)
            }
            (Work::Copy(old, _), Work::Copy(new, _)) if old != new && has_rows(old.extent, new.extent) => {
                Some(Mismatch::Parameters)
            }
            _ => None,
        }
    }
}

impl GraphExec {
    /// Takes the work of stages of the same shape, or says which of their nodes is in the way.
    pub fn update(&mut self, new: Vec<Stage>) -> Option<(Mismatch, Handle)> {
        if new.len() != self.stages.len() {
            return Some((Mismatch::Topology, Handle::NULL));
        }
        let mismatch = self.stages.iter().zip(&new).find_map(|(old, new)| {
            let changed = Mismatch::between(&old.work, &new.work);
            (old.after != new.after || old.early.len() != new.early.len())
                .then_some(Mismatch::Topology)
                .or(changed)
                .map(|why| (why, new.node))
        });
        if mismatch.is_none() {
            for (old, new) in self.stages.iter_mut().zip(new) {
                (old.work, old.origin) = (new.work, new.origin);
            }
        }
        mismatch
    }
}

impl Graphs {
    /// Appends a graph's stages, with its roots after `first`.
    fn splice(&mut self, graph: Handle, first: &[usize], stages: &mut Vec<Stage>, depth: usize) -> Result {
        require(depth < MAX_DEPTH, "graphs are nested too deeply")?;
        let mut indices = BTreeMap::new();
        for node in self.sorted_nodes(graph)? {
            let found = self.nodes.get(node)?;
            let (work, origin) = (found.work.clone(), found.origin);
            let mut after: Vec<_> = found.after.iter().map(|earlier| indices[earlier]).collect();
            let early = found.early.keys().map(|earlier| indices[earlier]).collect();
            after.extend(first.iter().filter(|_| found.after.is_empty()));
            if let Work::Graph(child) = work {
                let start = stages.len();
                self.splice(child, &after, stages, depth + 1)?;
                after.extend(start..stages.len());
            }
            after.sort();
            indices.insert(node, stages.len());
            stages.push(Stage { node, work, origin, is_enabled: true, after, early, bodies: Vec::new() });
        }
        Ok(())
    }

    pub fn stages(&mut self, graph: Handle) -> Result<Vec<Stage>> {
        let mut stages = Vec::new();
        self.splice(graph, &[], &mut stages, 0).map(|()| stages)
    }

    pub fn instantiate(&mut self, graph: Handle, flags: u64) -> Result<Handle> {
        let nodes = self.table.get(graph)?.nodes.clone();
        let mut stages = self.execs.0.values().flat_map(|exec| &exec.stages);
        let is_instantiated = stages.any(|it| nodes.contains(&it.node));
        if is_instantiated && self.manages_memory(graph)? {
            return Err(Status::NotSupported
                .because("a graph that allocates or frees can have one executable form at a time"));
        }
        self.build_exec(graph, flags, 0)
    }

    fn build_exec(&mut self, graph: Handle, flags: u64, depth: usize) -> Result<Handle> {
        require(depth < MAX_DEPTH, "graphs are nested too deeply")?;
        let mut stages = self.stages(graph)?;
        for stage in &mut stages {
            if let Work::Conditional(conditional) = &stage.work {
                stage.bodies = conditional
                    .bodies
                    .iter()
                    .map(|&body| self.build_exec(body, 0, depth + 1))
                    .collect::<Result<_>>()?;
            }
        }
        let objects = self.hold_objects(graph)?;
        Ok(self.execs.add(GraphExec { stages, objects, flags, channels: Vec::new(), last_launch: None }))
    }

    pub fn stage(&mut self, exec: Handle, node: Handle) -> Result<&mut Stage> {
        let mut execs = vec![exec];
        let holder = loop {
            let Some(next) = execs.pop() else { break exec };
            let stages = &self.execs.get(next)?.stages;
            if stages.iter().any(|stage| stage.node == node) {
                break next;
            }
            execs.extend(stages.iter().flat_map(|stage| &stage.bodies));
        };
        let stage = self.execs.get(holder)?.stages.iter_mut().find(|stage| stage.node == node);
        stage.ok_or_else(|| Status::InvalidValue.because("the node is not part of the executable graph"))
    }
}
