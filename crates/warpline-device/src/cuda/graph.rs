//! Graphs that are built node by node, as driver calls.
//!
//! Every function needs the context to be current, and handles as [`Backend`](crate::backend::Backend)
//! describes them.

use std::collections::{HashMap, HashSet};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUgraph, CUgraphNode, CUgraphNodeType};

use super::Cuda;
use super::call::{call, status};
use super::launch::KernelCall;
use crate::backend::{RawGraph, RawNode, RawStream};
use crate::{CudaKernel, DeferredLaunch, DeviceError, Launch, LoopLimit, Result};

static NOTHING: CudaKernel = CudaKernel::from_ptx("nothing", include_str!("nothing.ptx"));
static SET_LIMIT: CudaKernel = CudaKernel::from_ptx("set_limit", include_str!("loop.ptx"));
static TEST: CudaKernel = CudaKernel::from_ptx("test", include_str!("loop.ptx"));
static STOP_IF: CudaKernel = CudaKernel::from_ptx("stop_if", include_str!("loop.ptx"));

/// A graph with more first or last nodes than this gets a [funnel](Template::funnel).
const FEW_ENDS: usize = 2;

/// Owns a graph until it has been instantiated.
pub(super) struct Template(CUgraph);

impl Template {
    pub unsafe fn new(graph: CUgraph) -> Self {
        Self(graph)
    }

    unsafe fn empty() -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: the result is writable.
        unsafe { call!(cuGraphCreate(&mut graph, 0)) }.map(|()| Self(graph))
    }

    pub unsafe fn instantiate(self, cuda: &Cuda) -> Result<RawGraph> {
        let mut executable = null_mut();
        // SAFETY: the graph is ours.
        unsafe {
            // Each step of this leaves a graph that does the same.
            let _ = self.funnel(cuda);
            call!(cuGraphInstantiateWithFlags(&mut executable, self.0, 0))?;
        }
        let template = ManuallyDrop::new(self).0 as usize;
        Ok(RawGraph { executable: executable as usize, template })
    }

    /// Puts one empty kernel before all others, and one after them. Launching a graph takes the host
    /// about 2 µs if it has one first and one last node, and otherwise 1.3 µs more for each.
    unsafe fn funnel(&self, cuda: &Cuda) -> Result<()> {
        // SAFETY: the graph is ours.
        unsafe {
            let outline = Outline::of(self.0)?;
            let (firsts, lasts) = (outline.without(&outline.to), outline.without(&outline.from));
            if firsts.len().max(lasts.len()) <= FEW_ENDS {
                return Ok(());
            }
            if lasts.len() > 1 {
                add_own(cuda, self.0, &lasts, &NOTHING, &[])?;
            }
            if firsts.len() > 1 {
                let from = vec![add_own(cuda, self.0, &[], &NOTHING, &[])?; firsts.len()];
                add_edges(self.0, &from, &firsts)?;
            }
        }
        Ok(())
    }
}

/// The nodes of a graph, and the two ends of each edge.
struct Outline {
    nodes: Vec<CUgraphNode>,
    from: Vec<CUgraphNode>,
    to: Vec<CUgraphNode>,
}

impl Outline {
    unsafe fn of(graph: CUgraph) -> Result<Self> {
        let (mut count, mut edges) = (0, 0);
        // SAFETY: the first two calls only count, and the others get arrays of those lengths.
        unsafe {
            call!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
            call!(cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), &mut edges))?;
            let [mut nodes, mut from, mut to] = [count, edges, edges].map(|n| vec![null_mut(); n]);
            let mut data = vec![std::mem::zeroed(); edges];
            if count > 0 {
                call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            if edges > 0 {
                let (from, to) = (from.as_mut_ptr(), to.as_mut_ptr());
                call!(cuGraphGetEdges_v2(graph, from, to, data.as_mut_ptr(), &mut edges))?;
            }
            Ok(Self { nodes, from, to })
        }
    }

    fn without(&self, others: &[CUgraphNode]) -> Vec<CUgraphNode> {
        let others: HashSet<_> = others.iter().collect();
        self.nodes.iter().copied().filter(|node| !others.contains(node)).collect()
    }
}

unsafe fn add_edges(graph: CUgraph, from: &[CUgraphNode], to: &[CUgraphNode]) -> Result<()> {
    if from.is_empty() {
        return Ok(());
    }
    // SAFETY: the nodes are the graph's, and there are as many of both.
    unsafe {
        call!(cuGraphAddDependencies_v2(graph, from.as_ptr(), to.as_ptr(), null(), from.len()))
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        unsafe { status!(cuGraphDestroy(self.0)) };
    }
}

unsafe fn add(
    graph: CUgraph,
    after: &[CUgraphNode],
    kernel: &mut KernelCall<'_>,
) -> Result<CUgraphNode> {
    let (mut node, list) = (null_mut(), if after.is_empty() { null() } else { after.as_ptr() });
    // SAFETY: the nodes are the graph's, and the driver copies the parameters.
    unsafe {
        call!(cuGraphAddKernelNode_v2(&mut node, graph, list, after.len(), &kernel.as_node()))
    }?;
    Ok(node)
}

/// One thread of one of this file's kernels.
unsafe fn own<'a>(cuda: &Cuda, kernel: &CudaKernel, args: &'a [u64]) -> Result<KernelCall<'a>> {
    let args = args.iter().map(bytemuck::bytes_of);
    // SAFETY: the kernel is whole PTX.
    Ok(KernelCall::new(unsafe { cuda.function(kernel) }?, Launch::new([1; 3], [1; 3]), args))
}

unsafe fn add_own(
    cuda: &Cuda,
    graph: CUgraph,
    after: &[CUgraphNode],
    kernel: &CudaKernel,
    args: &[u64],
) -> Result<CUgraphNode> {
    // SAFETY: the caller's promise.
    unsafe { add(graph, after, &mut own(cuda, kernel, args)?) }
}

pub(super) unsafe fn aim(
    graph: RawGraph,
    node: RawNode,
    kernel: &mut KernelCall<'_>,
) -> Result<()> {
    let (graph, node) = (graph.executable as _, node.0 as _);
    // SAFETY: the node is the graph's, and the driver copies the parameters.
    unsafe { call!(cuGraphExecKernelNodeSetParams_v2(graph, node, &kernel.as_node())) }
}

pub(super) unsafe fn of_kernels(
    cuda: &Cuda,
    after: &[Vec<usize>],
    first: &DeferredLaunch,
) -> Result<(RawGraph, Vec<RawNode>)> {
    let (mut nodes, mut kernel) = (Vec::new(), cuda.call_of(first)?);
    // SAFETY: the graph and its nodes are ours.
    unsafe {
        let template = Template::empty()?;
        for after in after {
            let after: Vec<_> = after.iter().map(|&index| nodes[index]).collect();
            nodes.push(add(template.0, &after, &mut kernel)?);
        }
        let nodes = nodes.into_iter().map(|node| RawNode(node as usize)).collect();
        Ok((template.instantiate(cuda)?, nodes))
    }
}

/// Copies the nodes and edges of `from` into `to`, and returns the copies that have no successor.
unsafe fn copy_nodes(cuda: &Cuda, from: CUgraph, to: CUgraph) -> Result<Vec<CUgraphNode>> {
    // SAFETY: the graphs are ours.
    unsafe {
        let (outline, mut copies) = (Outline::of(from)?, HashMap::new());
        for &node in &outline.nodes {
            copies.insert(node, copy_node(cuda, node, to)?);
        }
        let copies_of = |nodes: &[CUgraphNode]| Vec::from_iter(nodes.iter().map(|it| copies[it]));
        // An edge's data can only weaken it, so it is safe to leave out.
        add_edges(to, &copies_of(&outline.from), &copies_of(&outline.to))?;
        Ok(copies_of(&outline.without(&outline.from)))
    }
}

unsafe fn copy_node(cuda: &Cuda, node: CUgraphNode, to: CUgraph) -> Result<CUgraphNode> {
    const KERNEL: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32;
    const COPY: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY as u32;
    const FILL: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMSET as u32;
    const EMPTY: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_EMPTY as u32;
    let (context, mut kind, mut copy) = (cuda.context()?.raw(), 0u32, null_mut());
    // SAFETY: the node and the graph are ours, and the driver fills each of the parameters in.
    unsafe {
        call!(cuGraphNodeGetType(node, (&raw mut kind).cast()))?;
        match kind {
            KERNEL => {
                let mut kernel = MaybeUninit::zeroed();
                call!(cuGraphKernelNodeGetParams_v2(node, kernel.as_mut_ptr()))?;
                call!(cuGraphAddKernelNode_v2(&mut copy, to, null(), 0, kernel.as_ptr()))?;
                call!(cuGraphKernelNodeCopyAttributes(copy, node))?;
            }
            COPY => {
                let mut places = MaybeUninit::zeroed();
                call!(cuGraphMemcpyNodeGetParams(node, places.as_mut_ptr()))?;
                call!(cuGraphAddMemcpyNode(&mut copy, to, null(), 0, places.as_ptr(), context))?;
            }
            FILL => {
                let mut place = MaybeUninit::zeroed();
                call!(cuGraphMemsetNodeGetParams(node, place.as_mut_ptr()))?;
                call!(cuGraphAddMemsetNode(&mut copy, to, null(), 0, place.as_ptr(), context))?;
            }
            EMPTY => call!(cuGraphAddEmptyNode(&mut copy, to, null(), 0))?,
            _ => {
                return Err(DeviceError::Unsupported {
                    device: cuda.id,
                    what: "this work in a loop",
                });
            }
        }
    }
    Ok(copy)
}

/// A test, and then a `while` node with the nodes of `body`, the test again, and the stops.
///
/// The body could be a child graph, and the limit an argument of the first test. But under the
/// `compute-sanitizer` of CUDA 13.0, either makes the loop fail with an illegal address.
pub(super) unsafe fn of_loop(
    cuda: &Cuda,
    body: RawGraph,
    state: u64,
    stops: &[u64],
) -> Result<RawGraph> {
    let (context, mut condition, mut while_node) = (cuda.context()?.raw(), 0, null_mut());
    // SAFETY: the graphs and their nodes are ours. Zeros are valid parameters of a node, and what the
    // driver wants in the fields that are not used. It returns one inner graph.
    unsafe {
        let template = Template::empty()?;
        call!(cuGraphConditionalHandleCreate(&mut condition, template.0, context, 0, 0))?;
        let first = add_own(cuda, template.0, &[], &TEST, &[condition, state])?;

        let mut node: sys::CUgraphNodeParams = std::mem::zeroed();
        node.type_ = CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
        let conditional = &mut node.__bindgen_anon_1.conditional;
        conditional.type_ = sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE;
        (conditional.handle, conditional.size, conditional.ctx) = (condition, 1, context);
        call!(cuGraphAddNode_v2(&mut while_node, template.0, &first, null(), 1, &mut node))?;

        let inner = *node.__bindgen_anon_1.conditional.phGraph_out;
        let ends = copy_nodes(cuda, body.template as _, inner)?;
        let mut last = add_own(cuda, inner, &ends, &TEST, &[condition, state])?;
        for &word in stops {
            last = add_own(cuda, inner, &[last], &STOP_IF, &[condition, word])?;
        }
        template.instantiate(cuda)
    }
}

pub(super) unsafe fn set_limit(
    cuda: &Cuda,
    stream: RawStream,
    state: u64,
    limit: LoopLimit,
) -> Result<()> {
    // SAFETY: the state has room for the limit.
    unsafe {
        own(cuda, &SET_LIMIT, &[state, limit.at_most, limit.flag.unwrap_or(0)])?.launch(stream)
    }
}
