//! What is recorded on the host: the spans of its threads, and the dependencies that the accesses
//! imply.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use super::dot::DotNode;
use super::span::{Label, Row, TimedSpan};
use crate::Place;
use crate::graph::{Mode, NodeId, TaskData};

/// Enough that workers seldom share a lock.
const SHARDS: usize = 64;

pub(crate) struct Tracer {
    pub(super) origin: Instant,
    lineage: Mutex<Lineage>,
    /// Indexed by [`this_thread`], which is also a span's row number until the spans are taken.
    shards: Vec<CachePadded<Mutex<Vec<TimedSpan>>>>,
    /// The row number of each worker and of each user thread, which is the same in every trace.
    numbers: Mutex<[BTreeMap<usize, usize>; 2]>,
}

impl Tracer {
    pub fn new() -> Self {
        let shards = (0..SHARDS).map(|_| CachePadded::default()).collect();
        Self {
            origin: Instant::now(),
            lineage: Mutex::default(),
            shards,
            numbers: Mutex::default(),
        }
    }

    /// Update it under the submission lock, so that it sees tasks, splits and releases in order.
    pub fn lineage(&self) -> MutexGuard<'_, Lineage> {
        self.lineage.lock()
    }

    #[cold]
    fn span<R>(&self, row: fn(usize) -> Row, label: Label, run: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = run();
        let (end, thread) = (Instant::now(), this_thread());
        self.shards[thread % SHARDS].lock().push(TimedSpan { row: row(thread), label, start, end });
        result
    }

    pub(super) fn take_spans(&self) -> Vec<TimedSpan> {
        let take = |shard: &CachePadded<Mutex<_>>| std::mem::take(&mut *shard.lock());
        let mut spans: Vec<TimedSpan> = self.shards.iter().flat_map(take).collect();
        spans.sort_by_key(|span| span.start);
        let [workers, callers] = &mut *self.numbers.lock();
        for span in &mut spans {
            let (numbers, thread) = match &mut span.row {
                Row::Worker(thread) => (&mut *workers, thread),
                Row::Caller(thread) => (&mut *callers, thread),
                _ => continue,
            };
            let next = numbers.len();
            *thread = *numbers.entry(*thread).or_insert(next);
        }
        spans
    }
}

/// A number that no other thread of the process has.
fn this_thread() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static NUMBER: usize = NEXT.fetch_add(1, Relaxed);
    }
    NUMBER.with(|number| *number)
}

/// Calls `run`, as a span of this thread's row if tracing is on.
#[inline]
pub(crate) fn span<R>(
    tracer: &Option<Tracer>,
    row: fn(usize) -> Row,
    label: impl FnOnce() -> Label,
    run: impl FnOnce() -> R,
) -> R {
    match tracer {
        None => run(),
        Some(tracer) => tracer.span(row, label(), run),
    }
}

/// The scheduler forgets tasks that have finished, so its edges differ from run to run. This keeps
/// the same history of each cell without forgetting.
#[derive(Default)]
pub(crate) struct Lineage {
    cells: HashMap<NodeId, Users>,
    tasks: Vec<DotNode<'static>>,
    edges: Vec<(u64, u64)>,
}

#[derive(Clone, Default)]
struct Users {
    writer: Option<u64>,
    readers: Vec<u64>,
}

impl Lineage {
    pub fn submit(&mut self, task: &TaskData, leaves: &[(NodeId, Mode)]) {
        let mut earlier = Vec::new();
        for (leaf, mode) in leaves {
            let users = self.cells.entry(*leaf).or_default();
            // Readers follow the writer, so whoever follows them follows it too.
            if mode.writes() && !users.readers.is_empty() {
                earlier.append(&mut users.readers);
            } else {
                earlier.extend(users.writer);
            }
            if mode.writes() {
                users.writer = Some(task.id);
            } else {
                users.readers.push(task.id);
            }
        }
        earlier.sort_unstable();
        earlier.dedup();
        self.edges.extend(earlier.into_iter().map(|from| (from, task.id)));
        let place = task.device.map_or(Place::Cpu, Place::Device);
        self.tasks.push(DotNode { id: task.id, name: task.name.clone(), place });
    }

    pub fn split(&mut self, whole: NodeId, pieces: &[NodeId]) {
        if let Some(users) = self.cells.remove(&whole) {
            self.cells.extend(pieces.iter().map(|&piece| (piece, users.clone())));
        }
    }

    /// Whether a task since the last trace has used the node.
    pub fn knows(&self, node: NodeId) -> bool {
        self.cells.contains_key(&node)
    }

    /// Adds edges that no cell's history shows.
    pub fn follow(&mut self, task: u64, earlier: impl Iterator<Item = u64>) {
        self.edges.extend(earlier.map(|from| (from, task)));
    }

    /// Forgets a node, whose id may be reused for other data.
    pub fn release(&mut self, node: NodeId) {
        self.cells.remove(&node);
    }

    /// The tasks and the edges so far. Later tasks get no edges from these.
    pub(super) fn take(&mut self) -> (Vec<DotNode<'static>>, Vec<(u64, u64)>) {
        let Self { tasks, mut edges, .. } = std::mem::take(self);
        edges.sort_unstable_by_key(|&(from, to)| (to, from));
        edges.dedup();
        (tasks, edges)
    }
}
