//! A graph's nodes, and changing their work in a graph or in its executable form.

use super::graphs::dependencies_at;
use super::launch::{self, COOPERATIVE};
use super::locations::Access;
use super::pools::PoolProperties;
use super::prelude::*;
use super::shapes::{Copy3D, FillParams, RuntimeCopy, any_copy, symbol_copy};
use super::streams::callback;
use super::values::{self, BatchParams};
use crate::runtime::code::kernels::{Configuration, Dimensions, KernelArguments, NO_STREAM};
use crate::runtime::graphs::execs::Mismatch;
use crate::runtime::graphs::{EdgeData, Node};
use crate::runtime::memory::transfers::{Direction, Memcpy};
use crate::runtime::ops::{graphs, kernels, pools};
use crate::runtime::work::{Callback, HostFunction, node_type};

/// Where the union starts in `cudaGraphNodeParams`, and the copy's description in `cudaMemcpyNodeParams`.
const UNION_OFFSET: usize = 16;
const COPY_OFFSET: usize = 16;

/// `cudaKernelNodeParams`. The driver's second version adds a `CUkernel` and a context.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelParams {
    kernel: usize,
    grid: Dimensions,
    block: Dimensions,
    shared_bytes: u32,
    arguments: KernelArguments,
}

const _: () = assert!(size_of::<KernelParams>() == 56);

/// `cudaHostNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct HostParams(Option<HostFunction>, usize);

const _: () = assert!(size_of::<HostParams>() == 16);

/// `cudaMemAllocNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct AllocationParams {
    properties: PoolProperties,
    peers: In<Access>,
    peer_count: usize,
    bytes: u64,
    address: u64,
}

const _: () = assert!(size_of::<AllocationParams>() == 120);

/// `cudaConditionalNodeParams`, less the context that may follow.
#[derive(Clone, Copy)]
#[repr(C)]
struct ConditionalParams {
    condition: Handle,
    form: u32,
    count: u32,
    bodies: *const Handle,
}

const _: () = assert!(size_of::<ConditionalParams>() == 24);

fn conditional_work(call: &mut Call, params: Out<ConditionalParams>) -> Result<Work> {
    let given = params.get()?;
    let conditional = call.graphs.conditional(given.condition, given.form, given.count)?;
    params
        .set(ConditionalParams { bodies: conditional.bodies.as_ptr(), ..given })
        .map(|()| Work::Conditional(conditional))
}

fn kernel_work(call: &mut Call, params: In<KernelParams>) -> Result<Work> {
    let KernelParams { mut kernel, grid, block, shared_bytes, arguments } = params.get()?;
    let is_first_version = ["KernelNode", "KernelNodeSetParams"].iter().any(|end| call.name.ends_with(end));
    if kernel == 0 && call.api == Api::Driver && !is_first_version {
        kernel = params.item(1).cast().get()?;
    }
    let at = Configuration { grid, block, shared_bytes: shared_bytes as usize, stream: NO_STREAM };
    kernels::prepare_launch(call, kernel, at, arguments, false).map(Work::Launch)
}

fn host_work(params: In<HostParams>) -> Result<Work> {
    let HostParams(function, data) = params.get()?;
    Ok(Work::Callback(Callback::Plain(callback(function)?, data)))
}

fn allocation_work(call: &mut Call, params: Out<AllocationParams>) -> Result<Work> {
    let given = params.get()?;
    let device = require(given.bytes > 0, "the size is zero").and(given.properties.device(call))?;
    let peers = given.peers.list(given.peer_count)?.into_iter().filter(|it| it.flags != Access::NONE);
    let peers = peers.map(|it| it.location.device(call)).collect::<Result<_>>()?;
    let reserved = pools::reserve(call, Handle::NULL, device, peers, given.bytes)?;
    params
        .set(AllocationParams { address: reserved.address, ..given })
        .map(|()| Work::Allocate(reserved.number))
}

/// From a `cudaGraphNodeParams`: a type, and then a union of the structures for each type.
fn any_work(call: &mut Call, tagged: Out<u8>) -> Result<Work> {
    let (tag, params) = (tagged.cast::<i32>().get()?, tagged.item(UNION_OFFSET).readable());
    match tag {
        node_type::KERNEL => kernel_work(call, params.cast()),
        node_type::COPY => any_copy(call, params.item(COPY_OFFSET)).and_then(copy_work),
        node_type::FILL => params.cast::<FillParams>().get()?.fill(call).map(Work::Fill),
        node_type::HOST => host_work(params.cast()),
        node_type::GRAPH => params.cast().get().map(Work::Graph),
        node_type::EMPTY => Ok(Work::Nothing),
        node_type::WAIT_EVENT => event_work(call, params.cast().get()?, Work::Wait),
        node_type::RECORD_EVENT => event_work(call, params.cast().get()?, Work::Record),
        node_type::ALLOCATE => allocation_work(call, tagged.item(UNION_OFFSET).cast()),
        node_type::FREE => params.cast().get().and_then(|address| free_work(call, address)),
        node_type::CONDITIONAL => conditional_work(call, tagged.item(UNION_OFFSET).cast()),
        node_type::BATCH => values::batch(call, params.cast().get()?),
        node_type::SIGNAL_SEMAPHORE | node_type::WAIT_SEMAPHORE => call.unsupported("a semaphore node"),
        _ => Err(Status::InvalidValue.because(format_args!("{tag} is not a type of node"))),
    }
}

fn event_work(call: &mut Call, event: Handle, work: fn(Handle) -> Work) -> Result<Work> {
    call.events
        .get(event)
        .map(|_| work(event))
        .map_err(|error| Error { status: Status::InvalidValue, ..error })
}

fn copy_work(copy: Memcpy) -> Result<Work> {
    require(!copy.extent.contains(&0), "a node must copy something").map(|()| Work::copy(copy))
}

fn free_work(call: &Call, address: u64) -> Result<Work> {
    call.memory().require_graph_memory(address).map(|()| Work::Free(address))
}

fn add(
    call: &mut Call,
    node: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    work: Work,
) -> Result {
    add_with_edges(call, node, graph, (after, In::NULL, count), work)
}

fn add_with_edges(
    call: &mut Call,
    node: Out<Handle>,
    graph: Handle,
    (after, data, count): (In<Handle>, In<EdgeData>, usize),
    work: Work,
) -> Result {
    let (origin, after) = (call.origin(), node.check().and(dependencies_at(after, data, count))?);
    let work = graphs::refuse_overrun(call, work)?.kept(call.memory());
    node.set(call.graphs.add_node(graph, after, origin, work)?)
}

/// Gives a node other work of its type: in its graph, or in an executable graph made from that.
fn change(call: &mut Call, exec: Option<Handle>, node: Handle, work: Work) -> Result {
    let work = graphs::refuse_overrun(call, work)?;
    if matches!(work, Work::Graph(_) | Work::Conditional(_) | Work::Allocate(_) | Work::Free(_)) {
        call.unsupported("a change to a node that allocates, frees or holds a graph");
    }
    let origin = call.origin();
    let mut work = work.kept(call.memory());
    let (old, old_origin) = match exec {
        Some(exec) => call.graphs.stage(exec, node).map(|stage| (&mut stage.work, &mut stage.origin))?,
        None => call.graphs.nodes.get(node).map(|node| (&mut node.work, &mut node.origin))?,
    };
    require(old.node_type() == work.node_type(), "the node is of another type")?;
    if let (Work::Launch(old), Work::Launch(new)) = (&old, &mut work) {
        (new.cooperative, new.cluster) = (old.cooperative, old.cluster);
    }
    require(
        exec.is_none() || Mismatch::between(old, &work).is_none(),
        "work on several rows cannot change so",
    )?;
    (*old, *old_origin) = (work, origin);
    Ok(())
}

fn wrong_type() -> Result {
    require(false, "the node is of another type")
}

/// Exports the three calls that take one description of work: to add a node, to change it, and to
/// change it in an executable graph.
macro_rules! three_forms {
    ($(
        #[export($($adds:ident),+; $($sets:ident),+; $($updates:ident),+)]
        fn $add:ident, $set:ident, $update:ident($call:ident $(, $argument:ident: $type:ty)*) => $work:expr;
    )*) => {
        exports!($(
            #[export($($adds),+)]
            fn $add(
                $call: &mut Call, node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize
                $(, $argument: $type)*
            ) -> Result {
                let work = $work?;
                add($call, node, graph, after, count, work)
            }

            #[export($($sets),+)]
            fn $set($call: &mut Call, node: Handle $(, $argument: $type)*) -> Result {
                let work = $work?;
                change($call, None, node, work)
            }

            #[export($($updates),+)]
            fn $update($call: &mut Call, exec: Handle, node: Handle $(, $argument: $type)*) -> Result {
                let work = $work?;
                change($call, Some(exec), node, work)
            }
        )*);
    };
}

pub mod changeable {
    use super::*;

    three_forms! {
        #[export(
            cudaGraphAddKernelNode, cuGraphAddKernelNode, cuGraphAddKernelNode_v2;
            cudaGraphKernelNodeSetParams, cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams_v2;
            cudaGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams,
            cuGraphExecKernelNodeSetParams_v2
        )]
        fn add_kernel, set_kernel, update_kernel(call, params: In<KernelParams>) => kernel_work(call, params);

        #[export(
            cudaGraphAddMemcpyNode, cuGraphAddMemcpyNode;
            cudaGraphMemcpyNodeSetParams, cuGraphMemcpyNodeSetParams;
            cudaGraphExecMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams
        )]
        fn add_copy, set_copy, update_copy(call, params: In<u8>) => any_copy(call, params).and_then(copy_work);

        #[export(
            cudaGraphAddMemcpyNode1D;
            cudaGraphMemcpyNodeSetParams1D;
            cudaGraphExecMemcpyNodeSetParams1D
        )]
        fn add_linear, set_linear, update_linear(call, to: u64, from: u64, bytes: u64, kind: u32)
            => Memcpy::linear(call.memory(), to, from, bytes, Direction::of(kind)?).and_then(copy_work);

        #[export(
            cudaGraphAddMemcpyNodeToSymbol;
            cudaGraphMemcpyNodeSetParamsToSymbol;
            cudaGraphExecMemcpyNodeSetParamsToSymbol
        )]
        fn add_to, set_to, update_to(call, symbol: usize, from: u64, bytes: u64, offset: u64, kind: u32)
            => symbol_copy(call, symbol, offset, from, bytes, kind, true).and_then(copy_work);

        #[export(
            cudaGraphAddMemcpyNodeFromSymbol;
            cudaGraphMemcpyNodeSetParamsFromSymbol;
            cudaGraphExecMemcpyNodeSetParamsFromSymbol
        )]
        fn add_from, set_from, update_from(call, to: u64, symbol: usize, bytes: u64, offset: u64, kind: u32)
            => symbol_copy(call, symbol, offset, to, bytes, kind, false).and_then(copy_work);

        #[export(
            cudaGraphAddMemsetNode, cuGraphAddMemsetNode;
            cudaGraphMemsetNodeSetParams, cuGraphMemsetNodeSetParams;
            cudaGraphExecMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams
        )]
        fn add_fill, set_fill, update_fill(call, params: In<FillParams>) => params.get()?.fill(call).map(Work::Fill);

        #[export(
            cudaGraphAddHostNode, cuGraphAddHostNode;
            cudaGraphHostNodeSetParams, cuGraphHostNodeSetParams;
            cudaGraphExecHostNodeSetParams, cuGraphExecHostNodeSetParams
        )]
        fn add_host, set_host, update_host(call, params: In<HostParams>) => host_work(params);

        #[export(
            cudaGraphAddEventRecordNode, cuGraphAddEventRecordNode;
            cudaGraphEventRecordNodeSetEvent, cuGraphEventRecordNodeSetEvent;
            cudaGraphExecEventRecordNodeSetEvent, cuGraphExecEventRecordNodeSetEvent
        )]
        fn add_record, set_record, update_record(call, event: Handle)
            => event_work(call, event, Work::Record);

        #[export(
            cudaGraphAddEventWaitNode, cuGraphAddEventWaitNode;
            cudaGraphEventWaitNodeSetEvent, cuGraphEventWaitNodeSetEvent;
            cudaGraphExecEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent
        )]
        fn add_wait, set_wait, update_wait(call, event: Handle) => event_work(call, event, Work::Wait);

        #[export(cuGraphAddBatchMemOpNode; cuGraphBatchMemOpNodeSetParams; cuGraphExecBatchMemOpNodeSetParams)]
        fn add_values, set_values, update_values(call, params: In<BatchParams>) => values::batch(call, params.get()?);

        #[export(
            cudaGraphAddNode_cuda12, cuGraphAddNode;
            cudaGraphNodeSetParams, cuGraphNodeSetParams;
            cudaGraphExecNodeSetParams, cuGraphExecNodeSetParams
        )]
        fn add_any_12, set_any, update_any(call, tagged: Out<u8>) => any_work(call, tagged);
    }
}

exports!(
    #[export(cudaGraphAddNode, cudaGraphAddNode_v2, cuGraphAddNode_v2)]
    fn add_any(
        call: &mut Call,
        node: Out<Handle>,
        graph: Handle,
        after: In<Handle>,
        data: In<EdgeData>,
        count: usize,
        tagged: Out<u8>,
    ) -> Result {
        any_work(call, tagged).and_then(|work| add_with_edges(call, node, graph, (after, data, count), work))
    }

    #[export(cudaGraphAddEmptyNode, cuGraphAddEmptyNode)]
    fn add_empty(
        call: &mut Call,
        node: Out<Handle>,
        graph: Handle,
        after: In<Handle>,
        count: usize,
    ) -> Result {
        add(call, node, graph, after, count, Work::Nothing)
    }

    #[export(cudaGraphAddChildGraphNode, cuGraphAddChildGraphNode)]
    fn add_child(
        call: &mut Call,
        node: Out<Handle>,
        graph: Handle,
        after: In<Handle>,
        count: usize,
        child: Handle,
    ) -> Result {
        add(call, node, graph, after, count, Work::Graph(child))
    }

    #[export(cudaGraphAddMemAllocNode, cuGraphAddMemAllocNode)]
    fn add_allocation(
        call: &mut Call,
        node: Out<Handle>,
        graph: Handle,
        after: In<Handle>,
        count: usize,
        params: Out<AllocationParams>,
    ) -> Result {
        allocation_work(call, params).and_then(|work| add(call, node, graph, after, count, work))
    }

    #[export(cudaGraphAddMemFreeNode, cuGraphAddMemFreeNode)]
    fn add_free(
        call: &mut Call,
        node: Out<Handle>,
        graph: Handle,
        after: In<Handle>,
        count: usize,
        address: u64,
    ) -> Result {
        free_work(call, address).and_then(|work| add(call, node, graph, after, count, work))
    }

    #[export(cudaGraphDestroyNode, cuGraphDestroyNode)]
    fn destroy(call: &mut Call, node: Handle) -> Result {
        graphs::destroy_node(call, node)
    }

    #[export(cudaGraphNodeGetType, cuGraphNodeGetType)]
    fn node_type(call: &mut Call, node: Handle, node_type: Out<i32>) -> Result {
        node_type.set(call.graphs.nodes.get(node)?.work.node_type())
    }

    /// The program may read the arguments until it changes the node.
    #[export(cudaGraphKernelNodeGetParams, cuGraphKernelNodeGetParams)]
    fn kernel(call: &mut Call, node: Handle, params: Out<KernelParams>) -> Result {
        if let Work::Routine(_) = call.graphs.nodes.get(node)?.work {
            return Err(Status::InvalidFunction.because("the kernel is cuBLAS's own"));
        }
        let Node { work: Work::Launch(launch), lent_arguments, .. } = call.graphs.nodes.get(node)? else {
            return wrong_type();
        };
        let addresses =
            launch.info.parameters.iter().map(|&(offset, _)| launch.parameters[offset..].as_ptr());
        lent_arguments.clear();
        lent_arguments.extend(addresses.map(<*const u8>::expose_provenance));
        params.set(KernelParams {
            kernel: launch.given,
            grid: Dimensions(launch.shape.grid),
            block: Dimensions(launch.shape.block),
            shared_bytes: launch.shape.dynamic_shared_bytes,
            // SAFETY: it holds the address of each argument.
            arguments: KernelArguments::each(unsafe { In::at(lent_arguments.as_ptr().expose_provenance()) }),
        })
    }

    #[export(cuGraphKernelNodeGetParams_v2)]
    fn kernel_and_context(call: &mut Call, node: Handle, params: Out<KernelParams>) -> Result {
        kernel(call, node, params).and_then(|()| params.item(1).cast().set([Handle::NULL; 2]))
    }

    #[export(cudaGraphMemcpyNodeGetParams, cuGraphMemcpyNodeGetParams)]
    fn copy(call: &mut Call, node: Handle, params: Out<u8>) -> Result {
        match (call.api, &call.graphs.nodes.get(node)?.work) {
            (Api::Runtime, &Work::Copy(copy, _)) => params.cast().set(RuntimeCopy::of(copy)),
            (Api::Driver, &Work::Copy(copy, _)) => params.cast().set(Copy3D::of(copy)),
            _ => wrong_type(),
        }
    }

    #[export(cudaGraphMemsetNodeGetParams, cuGraphMemsetNodeGetParams)]
    fn fill(call: &mut Call, node: Handle, params: Out<FillParams>) -> Result {
        let Work::Fill(fill) = call.graphs.nodes.get(node)?.work else { return wrong_type() };
        params.set(FillParams::of(fill))
    }

    #[export(cudaGraphHostNodeGetParams, cuGraphHostNodeGetParams)]
    fn host(call: &mut Call, node: Handle, params: Out<HostParams>) -> Result {
        let Work::Callback(Callback::Plain(function, data)) = call.graphs.nodes.get(node)?.work else {
            return wrong_type();
        };
        params.set(HostParams(Some(function), data))
    }

    #[export(cudaGraphChildGraphNodeGetGraph, cuGraphChildGraphNodeGetGraph)]
    fn child(call: &mut Call, node: Handle, graph: Out<Handle>) -> Result {
        let Work::Graph(child) = call.graphs.nodes.get(node)?.work else { return wrong_type() };
        graph.set(child)
    }

    #[export(
        cudaGraphEventRecordNodeGetEvent,
        cudaGraphEventWaitNodeGetEvent,
        cuGraphEventRecordNodeGetEvent,
        cuGraphEventWaitNodeGetEvent
    )]
    fn event(call: &mut Call, node: Handle, event: Out<Handle>) -> Result {
        let (Work::Record(held) | Work::Wait(held)) = call.graphs.nodes.get(node)?.work else {
            return wrong_type();
        };
        event.set(held)
    }

    #[export(cudaGraphMemFreeNodeGetParams, cuGraphMemFreeNodeGetParams)]
    fn freed(call: &mut Call, node: Handle, address: Out<u64>) -> Result {
        let Work::Free(freed) = call.graphs.nodes.get(node)?.work else { return wrong_type() };
        address.set(freed)
    }

    #[export(cudaGraphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute)]
    fn set_attribute(call: &mut Call, node: Handle, id: u32, value: In<u32>) -> Result {
        let cooperative = launch::is_cooperative(call, id, value)?;
        let Work::Launch(launch) = &mut call.graphs.nodes.get(node)?.work else { return wrong_type() };
        launch.cooperative = if id == COOPERATIVE { cooperative } else { launch.cooperative };
        launch.cluster = if id == launch::CLUSTER { launch::cluster_of(id, value)? } else { launch.cluster };
        Ok(())
    }

    #[export(cudaGraphNodeSetEnabled, cuGraphNodeSetEnabled)]
    fn set_enabled(call: &mut Call, exec: Handle, node: Handle, is_enabled: u32) -> Result {
        let stage = call.graphs.stage(exec, node)?;
        let can_be_disabled =
            matches!(stage.work.node_type(), node_type::KERNEL | node_type::COPY | node_type::FILL);
        require(can_be_disabled, "only a kernel, copy or fill can be disabled")?;
        stage.is_enabled = is_enabled != 0;
        Ok(())
    }

    #[export(cudaGraphNodeGetEnabled, cuGraphNodeGetEnabled)]
    fn is_enabled(call: &mut Call, exec: Handle, node: Handle, is_enabled: Out<u32>) -> Result {
        is_enabled.set(call.graphs.stage(exec, node)?.is_enabled.into())
    }
);
