//! Graphs as the program builds them.

pub mod conditions;
pub mod execs;
pub mod user_objects;

use std::collections::{BTreeMap, BTreeSet};

use truewarp_vgpu::system::Origin;

use self::conditions::Condition;
use self::execs::GraphExec;
use self::user_objects::UserObject;
use crate::handles::{Handle, Object, Table};
use crate::runtime::work::Work;
use crate::status::{Result, Status, require};

pub const MAX_DEPTH: usize = 64;
/// In all graphs together. Nesting a graph in itself doubles it.
const MAX_NODES: usize = 1 << 20;

#[derive(Default)]
pub struct Graph {
    /// Oldest first.
    pub nodes: BTreeSet<Handle>,
    /// Whether a node of another graph owns it.
    pub is_child: bool,
    /// How many references it holds to each user object.
    pub objects: BTreeMap<Handle, u32>,
}

/// `cudaGraphEdgeData`: a port of each node, and a type. Any but a plain edge lets its second node start early.
pub type EdgeData = [u8; 8];
pub const PLAIN_EDGE: EdgeData = [0; 8];
pub const PROGRAMMATIC_EDGE: EdgeData = [1, 0, 1, 0, 0, 0, 0, 0];

/// The dependencies whose edges are not plain.
pub type EarlyEdges = BTreeMap<Handle, EdgeData>;

pub struct Node {
    pub graph: Handle,
    pub work: Work,
    pub origin: Origin,
    pub after: Vec<Handle>,
    pub early: EarlyEdges,
    /// The node that it is a clone of, or null.
    pub original: Handle,
    /// The addresses of a launch's arguments, while the program may hold them.
    pub lent_arguments: Vec<usize>,
}

impl Object for Graph {
    const NOUN: &str = "graph";
    const INVALID: Status = Status::InvalidValue;
}

impl Object for Node {
    const NOUN: &str = "node";
    const INVALID: Status = Status::InvalidValue;
}

/// All graphs, their nodes and executable forms, and what those refer to. Nothing here runs work.
#[derive(Default)]
pub struct Graphs {
    pub table: Table<Graph>,
    pub nodes: Table<Node>,
    pub execs: Table<GraphExec>,
    pub conditions: Table<Condition>,
    pub user_objects: Table<UserObject>,
}

impl Graphs {
    pub fn check_members(&mut self, graph: Handle, nodes: &[Handle]) -> Result {
        let (members, distinct) = (&self.table.get(graph)?.nodes, BTreeSet::from_iter(nodes.iter().copied()));
        require(distinct.is_subset(members), "a dependency is not a node of the graph")?;
        require(distinct.len() == nodes.len(), "a dependency is given twice")
    }

    pub fn check_early_edge(&mut self, from: Handle, to: &Work) -> Result {
        let joins_kernels = matches!((&self.nodes.get(from)?.work, to), (Work::Launch(_), Work::Launch(_)));
        require(joins_kernels, "only an edge between two kernels can be programmatic")
    }

    pub fn edge_data(&self, (from, to): (Handle, Handle)) -> EdgeData {
        self.nodes.0[&to].early.get(&from).copied().unwrap_or(PLAIN_EDGE)
    }

    /// A child graph is cloned. The work must be [ready to keep](Work::kept).
    pub fn add_node(
        &mut self,
        graph: Handle,
        (after, early): (Vec<Handle>, EarlyEdges),
        origin: Origin,
        work: Work,
    ) -> Result<Handle> {
        self.check_members(graph, &after)?;
        if let Work::Free(address) = work {
            let mut others = self.table.0[&graph].nodes.iter().map(|it| &self.nodes.0[it].work);
            require(
                !others.any(|it| matches!(it, &Work::Free(freed) if freed == address)),
                "the graph frees that already",
            )?;
        }
        early.keys().try_for_each(|&earlier| self.check_early_edge(earlier, &work))?;
        let work = self.owned(work, 0)?;
        let node =
            Node { graph, work, origin, after, early, original: Handle::NULL, lent_arguments: Vec::new() };
        let node = self.nodes.add(node);
        self.table.get(graph)?.nodes.insert(node);
        Ok(node)
    }

    fn owned(&mut self, work: Work, depth: usize) -> Result<Work> {
        if self.nodes.0.len() >= MAX_NODES {
            return Err(Status::OutOfMemory.because(format_args!("graphs may have {MAX_NODES} nodes in all")));
        }
        let Work::Graph(graph) = work else { return Ok(work) };
        let child = self.clone_graph(graph, depth + 1)?;
        self.table.get(child)?.is_child = true;
        Ok(Work::Graph(child))
    }

    pub fn clone_graph(&mut self, original: Handle, depth: usize) -> Result<Handle> {
        require(depth < MAX_DEPTH, "graphs are nested too deeply")?;
        let originals = self.table.get(original)?.nodes.clone();
        let objects = self.table.get(original)?.objects.clone();
        objects.iter().try_for_each(|(&object, &count)| self.user_objects.retain(object, count))?;
        let graph = self.table.add(Graph { objects, ..Graph::default() });
        let clones: BTreeMap<_, _> = originals.into_iter().map(|node| (node, Handle::fresh())).collect();
        let filled = clones.iter().try_for_each(|(&original, &clone)| {
            let node = self.nodes.get(original)?;
            let (origin, work) = (node.origin, node.work.clone());
            let after = node.after.iter().map(|earlier| clones[earlier]).collect();
            let early = node.early.iter().map(|(earlier, &data)| (clones[earlier], data)).collect();
            if matches!(work, Work::Allocate(_) | Work::Free(_) | Work::Conditional(_)) {
                return Err(
                    Status::NotSupported.because("a graph with memory or conditional nodes cannot be cloned")
                );
            }
            let work = self.owned(work, depth)?;
            self.nodes.0.insert(
                clone,
                Node { graph, work, origin, after, early, original, lent_arguments: Vec::new() },
            );
            self.table.get(graph)?.nodes.insert(clone);
            Ok(())
        });
        // The original still holds each user object, so none is left to destroy.
        filled.map(|()| graph).inspect_err(|_| _ = self.destroy(graph))
    }

    /// Returns the user objects that have lost their last reference.
    pub fn destroy(&mut self, graph: Handle) -> Vec<UserObject> {
        let (mut doomed, mut unused) = (vec![graph], Vec::new());
        while let Some(graph) = doomed.pop() {
            let Graph { nodes, objects, .. } = self.table.0.remove(&graph).unwrap_or_default();
            for (object, count) in objects {
                unused.extend(self.user_objects.release(object, count, None).ok().flatten());
            }
            for node in nodes {
                doomed.extend(self.nodes.0.remove(&node).iter().flat_map(|node| node.work.graphs()));
            }
        }
        unused
    }

    /// Returns its work, whose graphs are still to be destroyed.
    pub fn remove_node(&mut self, node: Handle) -> Result<Work> {
        let graph = self.nodes.get(node)?.graph;
        if self.manages_memory(graph)? {
            return Err(Status::NotSupported.because("no node can leave a graph that allocates or frees"));
        }
        let work = self.nodes.remove(node)?.work;
        self.table.get(graph)?.nodes.remove(&node);
        for other in self.table.get(graph)?.nodes.clone() {
            let other = self.nodes.get(other)?;
            other.after.retain(|&earlier| earlier != node);
            other.early.remove(&node);
        }
        Ok(work)
    }

    /// Whether a graph has nodes that allocate or free.
    pub fn manages_memory(&mut self, graph: Handle) -> Result<bool> {
        let mut nodes = self.table.get(graph)?.nodes.iter();
        Ok(nodes.any(|it| matches!(self.nodes.0[it].work, Work::Allocate(_) | Work::Free(_))))
    }

    /// Takes a reference to each user object of a graph and its children, for an executable graph.
    pub fn hold_objects(&mut self, graph: Handle) -> Result<Vec<Handle>> {
        let (mut graphs, mut objects) = (vec![graph], Vec::new());
        while let Some(graph) = graphs.pop() {
            let found = &self.table.0[&graph];
            objects.extend(found.objects.keys());
            graphs.extend(found.nodes.iter().flat_map(|node| self.nodes.0[node].work.graphs()));
        }
        objects.iter().try_for_each(|&object| self.user_objects.retain(object, 1)).map(|()| objects)
    }

    /// Each from a dependency to the node that has it.
    pub fn edges(&mut self, graph: Handle) -> Result<Vec<(Handle, Handle)>> {
        let nodes = self.table.get(graph)?.nodes.clone().into_iter();
        Ok(nodes
            .flat_map(|node| self.nodes.0[&node].after.iter().map(move |&earlier| (earlier, node)))
            .collect())
    }

    /// These nodes and all that they depend on.
    pub fn ancestors(&self, mut nodes: Vec<Handle>) -> BTreeSet<Handle> {
        let mut found = BTreeSet::new();
        while let Some(node) = nodes.pop() {
            if found.insert(node) {
                nodes.extend(self.nodes.0.get(&node).into_iter().flat_map(|node| &node.after));
            }
        }
        found
    }

    /// A graph's nodes, each after its dependencies and otherwise oldest first.
    pub fn sorted_nodes(&mut self, graph: Handle) -> Result<Vec<Handle>> {
        let (edges, nodes) = (BTreeSet::from_iter(self.edges(graph)?), self.table.get(graph)?.nodes.clone());
        let mut unmet: BTreeMap<_, _> =
            nodes.iter().map(|&node| (node, self.nodes.0[&node].after.len())).collect();
        let mut ready: BTreeSet<_> = nodes.iter().copied().filter(|node| unmet[node] == 0).collect();
        let mut sorted = Vec::new();
        while let Some(node) = ready.pop_first() {
            sorted.push(node);
            for &(_, later) in edges.range((node, Handle::NULL)..=(node, Handle(usize::MAX))) {
                let count = unmet.entry(later).and_modify(|count| *count -= 1).or_default();
                ready.extend((*count == 0).then_some(later));
            }
        }
        require(sorted.len() == nodes.len(), "the graph has a cycle")?;
        Ok(sorted)
    }
}
