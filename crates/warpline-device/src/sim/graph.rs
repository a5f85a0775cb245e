//! The simulator's captures and graphs.

use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{GraphNode, KernelCall};
use crate::backend::{RawNode, RawStream};
use crate::{DeviceError, Result};

/// A kernel, a copy or a zeroing.
pub(super) type Work = Box<dyn FnMut() + Send>;

/// The first `count` pieces of work of a stream.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub stream: usize,
    pub count: u64,
}

/// A graph that is being captured.
pub(super) struct OpenCapture {
    /// For each of its streams, the nodes that the next one will depend on.
    tails: BTreeMap<usize, Vec<RawNode>>,
    graph: Graph,
    broken: bool,
}

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    /// Where its latest launch ends.
    pub launched: Option<Position>,
}

struct Node {
    work: Arc<Mutex<Work>>,
    kernel: Option<KernelCall>,
    predecessors: Vec<usize>,
    successors: Vec<usize>,
}

impl OpenCapture {
    pub fn new(streams: &[RawStream]) -> Self {
        let tails = streams.iter().map(|stream| (stream.0, Vec::new())).collect();
        Self { tails, graph: Graph::default(), broken: false }
    }

    pub fn has(&self, stream: RawStream) -> bool {
        self.tails.contains_key(&stream.0)
    }

    pub fn invalidate(&mut self) -> DeviceError {
        self.broken = true;
        DeviceError::CaptureBroken
    }

    pub fn tail(&mut self, stream: RawStream) -> Result<&mut Vec<RawNode>> {
        self.tails.get_mut(&stream.0).filter(|_| !self.broken).ok_or(DeviceError::CaptureBroken)
    }

    /// A broken capture keeps the work too, so that it is not dropped under the executor's lock.
    pub fn add(&mut self, stream: RawStream, kernel: Option<KernelCall>, work: Work) -> Result<()> {
        let (new, work) = (self.graph.nodes.len(), Arc::new(Mutex::new(work)));
        self.graph.nodes.push(Node {
            work,
            kernel,
            predecessors: Vec::new(),
            successors: Vec::new(),
        });
        let after = std::mem::replace(self.tail(stream)?, vec![RawNode(new)]);
        self.graph.nodes[new].predecessors = after.iter().map(|node| node.0).collect();
        after.iter().for_each(|node| self.graph.nodes[node.0].successors.push(new));
        Ok(())
    }

    pub fn finish(self) -> Result<Graph> {
        if self.broken { Err(DeviceError::CaptureBroken) } else { Ok(self.graph) }
    }
}

impl Graph {
    pub fn describe(&self) -> Vec<GraphNode> {
        let describe = |node: &Node| GraphNode {
            kernel: node.kernel.clone(),
            after: node.predecessors.clone(),
        };
        self.nodes.iter().map(describe).collect()
    }

    /// The nodes in an order that respects their edges and nothing else.
    pub fn shuffled(&self, rng: &mut fastrand::Rng) -> Vec<Work> {
        // Chance alone would seldom let a long chain overtake a node that it should wait for.
        let newest_first = rng.u32(0..4) == 0;
        let mut prioritised = |index| (if newest_first { 0 } else { rng.u32(..) }, index);
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.predecessors.len()).collect();
        let roots = (0..self.nodes.len()).filter(|&index| waiting[index] == 0);
        let mut ready: BinaryHeap<_> = roots.map(&mut prioritised).collect();
        let mut order = Vec::<Work>::new();
        while let Some((_, index)) = ready.pop() {
            let work = self.nodes[index].work.clone();
            order.push(Box::new(move || work.lock()()));
            for &successor in &self.nodes[index].successors {
                waiting[successor] -= 1;
                if waiting[successor] == 0 {
                    ready.push(prioritised(successor));
                }
            }
        }
        order
    }
}
