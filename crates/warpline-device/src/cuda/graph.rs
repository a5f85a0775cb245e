//! Graphs that are built node by node, as driver calls.
//!
//! Every function needs the context to be current, and handles as [`Backend`](crate::backend::Backend)
//! describes them.

use std::collections::HashSet;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUgraph, CUgraphNode};

use super::Cuda;
use super::call::{call, status};
use super::launch::KernelCall;
use crate::backend::{RawGraph, RawNode};
use crate::{CudaKernel, DeferredLaunch, Launch, LoopLimit, Result};

static NOTHING: CudaKernel = CudaKernel::from_ptx("nothing", include_str!("nothing.ptx"));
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
        Ok(RawGraph { executable: executable as usize, template, condition: 0 })
    }

    /// Puts one empty kernel before all others, and one after them. Launching a graph takes the host
    /// about 2 µs if it has one first and one last node, and otherwise 1.3 µs more for each.
    unsafe fn funnel(&self, cuda: &Cuda) -> Result<()> {
        // SAFETY: the graph is ours.
        unsafe {
            let [firsts, lasts] = self.ends()?;
            if firsts.len().max(lasts.len()) <= FEW_ENDS {
                return Ok(());
            }
            if lasts.len() > 1 {
                add_own(cuda, self.0, &lasts, &NOTHING, &[])?;
            }
            if firsts.len() > 1 {
                let from = vec![add_own(cuda, self.0, &[], &NOTHING, &[])?; firsts.len()];
                let (from, to) = (from.as_ptr(), firsts.as_ptr());
                call!(cuGraphAddDependencies_v2(self.0, from, to, null(), firsts.len()))?;
            }
        }
        Ok(())
    }

    /// The nodes without a predecessor, and those without a successor.
    unsafe fn ends(&self) -> Result<[Vec<CUgraphNode>; 2]> {
        let (mut count, mut edges) = (0, 0);
        // SAFETY: the first two calls only count, and the others get arrays of those lengths.
        unsafe {
            call!(cuGraphGetNodes(self.0, null_mut(), &mut count))?;
            call!(cuGraphGetEdges_v2(self.0, null_mut(), null_mut(), null_mut(), &mut edges))?;
            let [mut nodes, mut from, mut to] = [count, edges, edges].map(|n| vec![null_mut(); n]);
            let mut data = vec![std::mem::zeroed(); edges];
            if count > 0 {
                call!(cuGraphGetNodes(self.0, nodes.as_mut_ptr(), &mut count))?;
            }
            if edges > 0 {
                let (from, to) = (from.as_mut_ptr(), to.as_mut_ptr());
                call!(cuGraphGetEdges_v2(self.0, from, to, data.as_mut_ptr(), &mut edges))?;
            }
            Ok([to, from].map(HashSet::<CUgraphNode>::from_iter).map(|linked| {
                nodes.iter().copied().filter(|node| !linked.contains(node)).collect()
            }))
        }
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

/// A test, and then a `while` node with a copy of `body`, the test again, and the stops.
pub(super) unsafe fn of_loop(
    cuda: &Cuda,
    body: RawGraph,
    state: u64,
    stops: &[u64],
) -> Result<(RawGraph, RawNode)> {
    let (context, mut condition) = (cuda.context()?.raw(), 0);
    let (mut while_node, mut last) = (null_mut(), null_mut());
    // SAFETY: the graphs and their nodes are ours. Zeros are valid parameters of a node, and what the
    // driver wants in the fields that are not used. It returns one inner graph.
    unsafe {
        let template = Template::empty()?;
        call!(cuGraphConditionalHandleCreate(&mut condition, template.0, context, 0, 0))?;
        let test = [condition, state, 0, 0, 0];
        let start = add_own(cuda, template.0, &[], &TEST, &test)?;

        let mut node: sys::CUgraphNodeParams = std::mem::zeroed();
        node.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
        let conditional = &mut node.__bindgen_anon_1.conditional;
        conditional.type_ = sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE;
        (conditional.handle, conditional.size, conditional.ctx) = (condition, 1, context);
        call!(cuGraphAddNode_v2(&mut while_node, template.0, &start, null(), 1, &mut node))?;

        let inner = *node.__bindgen_anon_1.conditional.phGraph_out;
        call!(cuGraphAddChildGraphNode(&mut last, inner, null(), 0, body.template as _))?;
        last = add_own(cuda, inner, &[last], &TEST, &test)?;
        for &word in stops {
            last = add_own(cuda, inner, &[last], &STOP_IF, &[condition, word])?;
        }
        Ok((RawGraph { condition, ..template.instantiate(cuda)? }, RawNode(start as usize)))
    }
}

pub(super) unsafe fn set_limit(
    cuda: &Cuda,
    graph: RawGraph,
    (start, state): (RawNode, u64),
    limit: LoopLimit,
) -> Result<()> {
    let args = [graph.condition, state, 1, limit.at_most, limit.flag.unwrap_or(0)];
    // SAFETY: the node is the graph's first test.
    unsafe { aim(graph, start, &mut own(cuda, &TEST, &args)?) }
}
