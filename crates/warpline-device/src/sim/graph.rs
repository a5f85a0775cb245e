//! The simulator's captures and graphs.

use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{GraphNode, KernelCall};
use crate::backend::{RawNode, RawStream};
use crate::{DeviceError, LoopLimit, Result};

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

#[derive(Clone, Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    /// Where its latest launch ends.
    pub launched: Option<Position>,
    /// For a loop: the addresses of the words that end it.
    pub stops: Vec<u64>,
    /// Whether its nodes are aimed, and not captured.
    is_aimed: bool,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    work: Option<Arc<Mutex<Work>>>,
    kernel: Option<KernelCall>,
    pub is_off: bool,
    predecessors: Vec<usize>,
    successors: Vec<usize>,
}

impl Node {
    pub fn aim(&mut self, kernel: Option<KernelCall>, work: Work) {
        (self.kernel, self.work) = (kernel, Some(Arc::new(Mutex::new(work))));
    }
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
        let (new, after) =
            (self.graph.nodes.len(), self.tails[&stream.0].iter().map(|node| node.0));
        self.graph.add(after.collect()).aim(kernel, work);
        self.tail(stream).map(|tail| *tail = vec![RawNode(new)])
    }

    pub fn finish(self) -> Result<Graph> {
        if self.broken { Err(DeviceError::CaptureBroken) } else { Ok(self.graph) }
    }
}

impl Graph {
    /// A graph whose nodes have these predecessors, and are yet to be aimed.
    pub fn with_edges(after: &[Vec<usize>]) -> Self {
        let mut graph = Self { is_aimed: true, ..Self::default() };
        after.iter().for_each(|after| _ = graph.add(after.clone()));
        graph
    }

    fn add(&mut self, predecessors: Vec<usize>) -> &mut Node {
        let new = self.nodes.len();
        predecessors.iter().for_each(|&node| self.nodes[node].successors.push(new));
        self.nodes.push(Node { predecessors, ..Node::default() });
        &mut self.nodes[new]
    }

    pub fn node(&mut self, node: RawNode) -> &mut Node {
        &mut self.nodes[node.0]
    }

    /// Host code that a node was aimed at belongs to that launch alone.
    pub fn end_launch(&mut self, end: Option<Position>) {
        self.launched = end;
        let is_host_code =
            |node: &&mut Node| node.kernel.as_ref().is_some_and(|it| it.name.is_none());
        if self.is_aimed {
            self.nodes.iter_mut().filter(is_host_code).for_each(|node| node.work = None);
        }
    }

    /// A whole loop over `pass`, as one piece of work.
    pub fn repeat(&self, mut pass: Vec<Work>, limit: LoopLimit) -> Work {
        let stops = self.stops.clone();
        // SAFETY: whoever launches a loop keeps its flag and its stops until it has run.
        let is_set = |&word: &u64| unsafe { (word as *const u32).read_volatile() } != 0;
        Box::new(move || {
            for _ in (0..limit.at_most).take_while(|_| limit.flag.iter().all(is_set)) {
                pass.iter_mut().for_each(|work| work());
                if stops.iter().any(is_set) {
                    return;
                }
            }
        })
    }

    pub fn describe(&self) -> Vec<GraphNode> {
        let describe = |node: &Node| GraphNode {
            kernel: node.kernel.clone().filter(|_| !node.is_off),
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
            let node = &self.nodes[index];
            if let Some(work) = node.work.clone().filter(|_| !node.is_off) {
                order.push(Box::new(move || work.lock()()));
            }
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
