//! A graph's shape, and its executable form.

use super::prelude::*;
use crate::runtime::graphs::conditions::Condition;
use crate::runtime::graphs::execs::AUTO_FREE_ON_LAUNCH;
use crate::runtime::graphs::{EarlyEdges, EdgeData, PLAIN_EDGE};
use crate::runtime::ops::{capture, graphs, streams};

/// Only the call that takes a stream allows it.
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const USE_NODE_PRIORITY: u64 = 8;
const INSTANTIATION_FLAGS: u64 = AUTO_FREE_ON_LAUNCH | UPLOAD | DEVICE_LAUNCH | USE_NODE_PRIORITY;
/// Each launch first gives the condition its default value.
const ASSIGN_DEFAULT: u32 = 1;

/// `cudaGraphInstantiateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    failed_node: Handle,
    result: i32,
}

const _: () = assert!(size_of::<Instantiation>() == 32);

/// `cudaGraphExecUpdateResultInfo`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Update {
    result: i32,
    nodes: [Handle; 2],
}

const _: () = assert!(size_of::<Update>() == 24);

/// With no list, this only counts. Places that are left over become null.
fn write_list(items: Vec<Handle>, list: Out<Handle>, count: Out<usize>) -> Result {
    if list.is_null() {
        return count.set(items.len());
    }
    let (capacity, length) = (count.get()?, items.len());
    list.check_room(capacity)?;
    list.set_all(items.into_iter().chain(std::iter::repeat(Handle::NULL)).take(capacity))?;
    count.set(length.min(capacity))
}

/// The same for one end of each edge, with the edges' data. A call that cannot take that must not lose any.
fn write_edges(
    call: &Call,
    edges: &[(Handle, Handle)],
    end: fn(&(Handle, Handle)) -> Handle,
    (list, data, count): (Out<Handle>, Out<EdgeData>, Out<usize>),
) -> Result {
    let all = edges.iter().map(|&edge| call.graphs.edge_data(edge));
    match (list.is_null(), data.is_null()) {
        (false, false) => data.set_all(all.chain(std::iter::repeat(PLAIN_EDGE)).take(count.get()?))?,
        (false, true) if all.clone().any(|it| it != PLAIN_EDGE) => {
            return Err(Status::LossyQuery.because("an edge is programmatic, and its data was not asked for"));
        }
        _ => {}
    }
    write_list(edges.iter().map(end).collect(), list, count)
}

/// The data of some edges, where null means that they are plain.
fn read_edges(data: In<EdgeData>, count: usize) -> Result<Vec<EdgeData>> {
    let all = if data.is_null() { vec![PLAIN_EDGE; count] } else { data.list(count)? };
    require(
        all.iter().all(|it| matches!(it, [0..=2, 0, 0 | 1, 0, 0, 0, 0, 0])),
        "an edge's port or type is unknown",
    )?;
    Ok(all)
}

pub fn dependencies_at(
    after: In<Handle>,
    data: In<EdgeData>,
    count: usize,
) -> Result<(Vec<Handle>, EarlyEdges)> {
    let after = after.list(count)?;
    let early = after.iter().copied().zip(read_edges(data, count)?).filter(|it| it.1 != PLAIN_EDGE).collect();
    Ok((after, early))
}

/// Adds or removes edges, all or none.
fn change_edges(
    call: &mut Call,
    graph: Handle,
    from: In<Handle>,
    (to, data): (In<Handle>, In<EdgeData>),
    count: usize,
    adds: bool,
) -> Result {
    let edges: Vec<_> = from.list(count)?.into_iter().zip(to.list(count)?).collect();
    let data = read_edges(data, count)?;
    for (&(from, to), &data) in edges.iter().zip(&data) {
        call.graphs.check_members(graph, &[from, to])?;
        if data != PLAIN_EDGE {
            call.graphs
                .nodes
                .get(to)
                .map(|node| node.work.clone())
                .and_then(|work| call.graphs.check_early_edge(from, &work))?;
        }
        let problem = if adds { "the edge exists already" } else { "there is no such edge" };
        require(call.graphs.nodes.get(to)?.after.contains(&from) != adds, problem)?;
    }
    for ((from, to), data) in edges.into_iter().zip(data) {
        let node = call.graphs.nodes.get(to)?;
        node.after.retain(|&earlier| earlier != from);
        node.after.extend(adds.then_some(from));
        node.early.remove(&from);
        node.early.extend((adds && data != PLAIN_EDGE).then_some((from, data)));
    }
    Ok(())
}

exports!(
    #[export(cudaGraphCreate, cuGraphCreate)]
    fn create(call: &mut Call, graph: Out<Handle>, flags: u32) -> Result {
        call.check_initialised().and(require(flags == 0, "the flags must be zero")).and(graph.check())?;
        graph.set(call.graphs.table.add(Default::default()))
    }

    #[export(cudaGraphDestroy, cuGraphDestroy)]
    fn destroy(call: &mut Call, graph: Handle) -> Result {
        require(!call.graphs.table.get(graph)?.is_child, "the graph belongs to a node of another")?;
        graphs::destroy(call, graph);
        Ok(())
    }

    #[export(cudaGraphConditionalHandleCreate)]
    fn create_condition(
        call: &mut Call,
        condition: Out<Handle>,
        graph: Handle,
        value: u32,
        flags: u32,
    ) -> Result {
        call.graphs
            .table
            .get(graph)
            .and(require(flags <= ASSIGN_DEFAULT, "a flag is unknown"))
            .and(condition.check())?;
        condition.set(
            call.graphs
                .conditions
                .add(Condition { value: 0, initial: (flags == ASSIGN_DEFAULT).then_some(value) }),
        )
    }

    #[export(cuGraphConditionalHandleCreate)]
    fn driver_condition(
        call: &mut Call,
        condition: Out<Handle>,
        graph: Handle,
        _context: Handle,
        value: u32,
        flags: u32,
    ) -> Result {
        create_condition(call, condition, graph, value, flags)
    }

    #[export(cudaGraphClone, cuGraphClone)]
    fn clone(call: &mut Call, clone: Out<Handle>, original: Handle) -> Result {
        clone.check().and_then(|()| clone.set(call.graphs.clone_graph(original, 0)?))
    }

    #[export(cudaGraphNodeFindInClone, cuGraphNodeFindInClone)]
    fn find_in_clone(call: &mut Call, node: Out<Handle>, original: Handle, clone: Handle) -> Result {
        let found = call
            .graphs
            .table
            .get(clone)?
            .nodes
            .clone()
            .into_iter()
            .find(|it| call.graphs.nodes.0[it].original == original);
        node.set(found.ok_or_else(|| Status::InvalidValue.because("the graph has no clone of the node"))?)
    }

    #[export(cudaGraphGetNodes, cuGraphGetNodes)]
    fn nodes(call: &mut Call, graph: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
        write_list(call.graphs.table.get(graph)?.nodes.iter().copied().collect(), nodes, count)
    }

    #[export(cudaGraphGetRootNodes, cuGraphGetRootNodes)]
    fn roots(call: &mut Call, graph: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
        let all = call.graphs.table.get(graph)?.nodes.clone().into_iter();
        write_list(all.filter(|node| call.graphs.nodes.0[node].after.is_empty()).collect(), nodes, count)
    }

    #[export(cudaGraphGetEdges, cudaGraphGetEdges_v2, cuGraphGetEdges_v2)]
    fn edges(
        call: &mut Call,
        graph: Handle,
        from: Out<Handle>,
        to: Out<Handle>,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        require(from.is_null() == to.is_null(), "only one of the two lists is given")?;
        let edges = call.graphs.edges(graph)?;
        write_edges(call, &edges, |edge| edge.0, (from, data, count))?;
        write_list(edges.iter().map(|edge| edge.1).collect(), to, count)
    }

    #[export(cudaGraphGetEdges_cuda12, cuGraphGetEdges)]
    fn edges_12(
        call: &mut Call,
        graph: Handle,
        from: Out<Handle>,
        to: Out<Handle>,
        count: Out<usize>,
    ) -> Result {
        edges(call, graph, from, to, Out::NULL, count)
    }

    #[export(cudaGraphNodeGetDependencies, cudaGraphNodeGetDependencies_v2, cuGraphNodeGetDependencies_v2)]
    fn dependencies(
        call: &mut Call,
        node: Handle,
        nodes: Out<Handle>,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        let edges: Vec<_> =
            call.graphs.nodes.get(node)?.after.iter().map(|&earlier| (earlier, node)).collect();
        write_edges(call, &edges, |edge| edge.0, (nodes, data, count))
    }

    #[export(cudaGraphNodeGetDependencies_cuda12, cuGraphNodeGetDependencies)]
    fn dependencies_12(call: &mut Call, node: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
        dependencies(call, node, nodes, Out::NULL, count)
    }

    #[export(
        cudaGraphNodeGetDependentNodes,
        cudaGraphNodeGetDependentNodes_v2,
        cuGraphNodeGetDependentNodes_v2
    )]
    fn dependents(
        call: &mut Call,
        node: Handle,
        nodes: Out<Handle>,
        data: Out<EdgeData>,
        count: Out<usize>,
    ) -> Result {
        let graph = call.graphs.nodes.get(node)?.graph;
        let edges: Vec<_> = call.graphs.edges(graph)?.into_iter().filter(|edge| edge.0 == node).collect();
        write_edges(call, &edges, |edge| edge.1, (nodes, data, count))
    }

    #[export(cudaGraphNodeGetDependentNodes_cuda12, cuGraphNodeGetDependentNodes)]
    fn dependents_12(call: &mut Call, node: Handle, nodes: Out<Handle>, count: Out<usize>) -> Result {
        dependents(call, node, nodes, Out::NULL, count)
    }

    #[export(cudaGraphAddDependencies, cudaGraphAddDependencies_v2, cuGraphAddDependencies_v2)]
    fn link(
        call: &mut Call,
        graph: Handle,
        from: In<Handle>,
        to: In<Handle>,
        data: In<EdgeData>,
        count: usize,
    ) -> Result {
        change_edges(call, graph, from, (to, data), count, true)
    }

    #[export(cudaGraphAddDependencies_cuda12, cuGraphAddDependencies)]
    fn link_12(call: &mut Call, graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Result {
        change_edges(call, graph, from, (to, In::NULL), count, true)
    }

    #[export(cudaGraphRemoveDependencies, cudaGraphRemoveDependencies_v2, cuGraphRemoveDependencies_v2)]
    fn unlink(
        call: &mut Call,
        graph: Handle,
        from: In<Handle>,
        to: In<Handle>,
        data: In<EdgeData>,
        count: usize,
    ) -> Result {
        change_edges(call, graph, from, (to, data), count, false)
    }

    #[export(cudaGraphRemoveDependencies_cuda12, cuGraphRemoveDependencies)]
    fn unlink_12(call: &mut Call, graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Result {
        change_edges(call, graph, from, (to, In::NULL), count, false)
    }

    #[export(cudaGraphInstantiate, cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)]
    fn instantiate(call: &mut Call, exec: Out<Handle>, graph: Handle, flags: u64) -> Result {
        require(
            flags & !INSTANTIATION_FLAGS == 0 && (flags & UPLOAD == 0 || call.name.contains("Params")),
            "a flag is unknown",
        )
        .and(exec.check())?;
        if flags & DEVICE_LAUNCH != 0 {
            call.unsupported("a graph for kernels to launch");
        }
        exec.set(graphs::instantiate(call, graph, flags)?)
    }

    /// The arguments after these are for a log of why it failed.
    #[export(cuGraphInstantiate, cuGraphInstantiate_v2)]
    fn instantiate_11(call: &mut Call, exec: Out<Handle>, graph: Handle) -> Result {
        instantiate(call, exec, graph, 0)
    }

    #[export(
        cudaGraphInstantiateWithParams,
        cudaGraphInstantiateWithParams_ptsz,
        cuGraphInstantiateWithParams,
        cuGraphInstantiateWithParams_ptsz
    )]
    fn instantiate_with(
        call: &mut Call,
        exec: Out<Handle>,
        graph: Handle,
        options: Out<Instantiation>,
    ) -> Result {
        let given = options.get()?;
        let outcome = instantiate(call, exec, graph, given.flags);
        options
            .set(Instantiation { failed_node: Handle::NULL, result: outcome.is_err().into(), ..given })
            .and(outcome)
    }

    #[export(cudaGraphExecGetFlags, cuGraphExecGetFlags)]
    fn flags(call: &mut Call, exec: Handle, flags: Out<u64>) -> Result {
        flags.set(call.graphs.execs.get(exec)?.flags)
    }

    /// Failing is how this says that the program must instantiate anew.
    #[export(cudaGraphExecUpdate, cuGraphExecUpdate_v2)]
    fn update(call: &mut Call, exec: Handle, graph: Handle, report: Out<Update>) -> Result {
        report.check()?;
        let mismatch = graphs::update_exec(call, exec, graph)?;
        let (result, node) = mismatch.map_or((0, Handle::NULL), |(why, node)| (why as i32, node));
        report.set(Update { result, nodes: [node, Handle::NULL] })?;
        mismatch.map_or(Ok(()), |_| Err(Status::UpdateFailure.quietly()))
    }

    #[export(cudaGraphUpload, cudaGraphUpload_ptsz, cuGraphUpload, cuGraphUpload_ptsz)]
    fn upload(call: &mut Call, exec: Handle, stream: Handle) -> Result {
        call.graphs.execs.get(exec)?;
        streams::channel(call, stream).map(drop)
    }

    #[export(cudaGraphLaunch, cudaGraphLaunch_ptsz, cuGraphLaunch, cuGraphLaunch_ptsz)]
    fn launch(call: &mut Call, exec: Handle, stream: Handle) -> Result {
        graphs::launch(call, exec, stream)
    }

    #[export(cudaGraphExecDestroy, cuGraphExecDestroy)]
    fn destroy_exec(call: &mut Call, exec: Handle) -> Result {
        capture::forbid_strict(call)?;
        graphs::destroy_exec(call, exec)
    }
);
