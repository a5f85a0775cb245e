//! The reductions that are open, and which buffer each of their tasks gets.

use std::collections::HashMap;
use std::iter;
use std::sync::{Arc, OnceLock};

use slab::Slab;
use warpline_device::Pitched;

use super::reducer::Reducer;
use crate::gpu::ORDINARY;
use crate::graph::{Arg, Body, Leaves, Mode, NodeId, Part, Rect, Tree};
use crate::memory::{Storage, Zeroed};
use crate::{BodyError, Builder, Cause};

/// The number of CPU buffers in deterministic mode, where results must not depend on the core
/// count.
const FIXED_BUFFERS: usize = 16;

/// The open reductions of a runtime, or of one recording.
#[derive(Default)]
pub(crate) struct Reductions {
    open: Slab<OpenReduction>,
    by_leaf: HashMap<NodeId, usize>,
    /// A recording assigns each task's buffer in advance, as deterministic mode does.
    is_recorded: bool,
    /// Closed reductions by their first leaf. A recording never frees buffers, so it reuses these.
    closed: HashMap<NodeId, OpenReduction>,
    /// To be submitted, in this order, before the task that caused them.
    pub pending: Vec<BufferTask>,
    /// Buffers to be freed after those tasks.
    pub spent: Vec<NodeId>,
}

/// An internal task that initializes a buffer, or combines buffers into their target.
pub(crate) struct BufferTask {
    pub name: &'static str,
    pub device: Option<usize>,
    pub claims: Vec<(Part, Mode)>,
    pub body: Body,
}

struct OpenReduction {
    target: Part,
    leaves: Leaves,
    reducer: Arc<dyn Reducer>,
    per_worker: Option<(Part, Arc<WorkerBuffers>)>,
    /// One set of buffers for each place that takes part.
    sets: Vec<RoundRobin>,
}

/// Buffers at one place, assigned to tasks round-robin. On a device, a buffer's tasks form a chain,
/// which stays on one stream.
struct RoundRobin {
    device: Option<usize>,
    buffers: Vec<Part>,
    taken: usize,
}

impl Reductions {
    pub fn of_recording() -> Self {
        Self { is_recorded: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_open(&self, leaf: NodeId) -> bool {
        !self.is_empty() && self.by_leaf.contains_key(&leaf)
    }

    /// The claims that a task at `device` is to make in place of these, which do not overlap.
    pub fn rewrite<'p>(
        &mut self,
        (settings, tree): (&Builder, &mut Tree),
        claims: impl Iterator<Item = (&'p Part, Mode)>,
        reducers: &[(usize, &dyn Reducer)],
        device: Option<usize>,
    ) -> Vec<(Part, Mode)> {
        let mut reducers = reducers.iter().peekable();
        let rewrite = |(index, (part, mode)): (usize, (&Part, Mode))| {
            let reducer =
                reducers.next_if(|(at, _)| *at == index).filter(|_| !part.rect.is_empty());
            let leaves = tree.leaves_under(part);
            let Some(&(_, reducer)) = reducer else {
                leaves.into_iter().for_each(|leaf| self.close(leaf));
                return (part.clone(), mode);
            };
            let key = self.join(part.clone(), leaves, reducer);
            self.take_buffer((settings, tree), key, device)
        };
        claims.enumerate().map(rewrite).collect()
    }

    fn join(&mut self, target: Part, leaves: Leaves, reducer: &dyn Reducer) -> usize {
        let is_same =
            |open: &OpenReduction| open.target.rect == target.rect && open.reducer.is(reducer);
        if let Some(&key) = self.by_leaf.get(&leaves[0])
            && is_same(&self.open[key])
        {
            return key;
        }
        leaves.iter().for_each(|&leaf| self.close(leaf));
        let key = self.open.vacant_key();
        self.by_leaf.extend(leaves.iter().map(|&leaf| (leaf, key)));
        let earlier = self.closed.remove(&leaves[0]).filter(is_same);
        let sets = earlier.map(|earlier| earlier.sets).unwrap_or_default();
        self.open.insert(OpenReduction {
            target,
            leaves,
            reducer: reducer.shared(),
            per_worker: None,
            sets,
        })
    }

    fn take_buffer(
        &mut self,
        (settings, tree): (&Builder, &mut Tree),
        key: usize,
        device: Option<usize>,
    ) -> (Part, Mode) {
        let OpenReduction { target, reducer, per_worker, sets, .. } = &mut self.open[key];
        let count = match device {
            Some(_) => ORDINARY,
            None if settings.deterministic => FIXED_BUFFERS,
            None if self.is_recorded => settings.threads,
            None => {
                let (placeholder, _) = per_worker.get_or_insert_with(|| {
                    let buffers = Arc::new(WorkerBuffers::new(reducer.clone(), settings.threads));
                    let cell =
                        tree.register(Storage::per_worker(buffers.clone()), Rect::of_size(0, 0));
                    (cell.shaped_like(target), buffers)
                });
                return (placeholder.clone(), Mode::Contribute);
            }
        };
        let index = sets.iter().position(|set| set.device == device).unwrap_or(sets.len());
        if index == sets.len() {
            sets.push(RoundRobin { device, buffers: Vec::new(), taken: 0 });
        }
        let set = &mut sets[index];
        let next = set.taken % count;
        if next == set.buffers.len() {
            let (rows, cols) = (target.rect.rows.len(), target.rect.cols.len());
            set.buffers.push(tree.register_blank(reducer.element(), rows, cols));
        }
        let buffer = set.buffers[next].clone();
        if set.taken < count {
            let (claims, reducer) = (vec![(buffer.clone(), Mode::Write)], reducer.clone());
            // SAFETY: the argument is the buffer.
            let body = Body::repeatable(move |args, gpu| unsafe { reducer.start(&args[0], gpu) });
            self.pending.push(BufferTask { name: "identity", device, claims, body });
        }
        set.taken += 1;
        (buffer, Mode::Accumulate)
    }

    /// Combines the buffers of the reduction on this leaf, if there is one.
    pub fn close(&mut self, leaf: NodeId) {
        let Some(mut open) = self.remove(leaf) else { return };
        let target = (open.target.clone(), Mode::Update);
        if let Some((placeholder, buffers)) = open.per_worker.take() {
            // SAFETY: the task updates the target, and follows all that contribute.
            let body = Body::repeatable(move |args, _| unsafe { buffers.combine_into(&args[0]) });
            let claims = vec![target.clone(), (placeholder, Mode::Update)];
            self.pending.push(BufferTask { name: "combine", device: None, claims, body });
        }
        for set in open.sets.iter_mut().filter(|set| set.taken > 0) {
            let reducer = open.reducer.clone();
            let device = set.device.filter(|_| reducer.combines_on_gpu());
            let used = set.buffers.iter().take(std::mem::take(&mut set.taken));
            let used = used.map(|buffer| (buffer.clone(), Mode::Read));
            let claims = iter::once(target.clone()).chain(used).collect();
            let body = Body::repeatable(move |args, mut gpu| {
                // SAFETY: the arguments are the target and then the buffers.
                let combine =
                    |buffer| unsafe { reducer.combine(&args[0], buffer, gpu.as_deref_mut()) };
                args[1..].iter().try_for_each(combine)
            });
            self.pending.push(BufferTask { name: "combine", device, claims, body });
        }
        if self.is_recorded {
            self.closed.insert(open.leaves[0], open);
        }
    }

    pub fn close_all(&mut self) {
        let leaves: Vec<_> = self.open.iter().map(|(_, open)| open.leaves[0]).collect();
        leaves.into_iter().for_each(|leaf| self.close(leaf));
    }

    /// Gives up the buffers of the reduction on this leaf, whose data is being freed.
    pub fn abandon(&mut self, leaf: NodeId) {
        self.remove(leaf);
    }

    fn remove(&mut self, leaf: NodeId) -> Option<OpenReduction> {
        let open = self.open.remove(*self.by_leaf.get(&leaf)?);
        open.leaves.iter().for_each(|leaf| _ = self.by_leaf.remove(leaf));
        let placeholder = open.per_worker.iter().map(|(placeholder, _)| placeholder);
        let buffers = placeholder.chain(open.sets.iter().flat_map(|set| &set.buffers));
        self.spent.extend(buffers.map(|buffer| buffer.root()));
        Some(open)
    }
}

/// A reduction's buffers on the CPU: one for each worker that takes part. A worker runs one task at
/// a time, so its buffer needs no lock.
pub(crate) struct WorkerBuffers {
    reducer: Arc<dyn Reducer>,
    buffers: Box<[OnceLock<(Zeroed, Arg)>]>,
}

impl WorkerBuffers {
    pub fn new(reducer: Arc<dyn Reducer>, workers: usize) -> Self {
        Self { reducer, buffers: (0..workers).map(|_| OnceLock::new()).collect() }
    }

    /// Points an argument of the data's size at this worker's buffer. Only that worker calls this.
    pub fn resolve(&self, worker: usize, arg: &mut Arg) -> Result<(), Cause> {
        if let Some((_, buffer)) = self.buffers[worker].get() {
            arg.at = buffer.at;
            return Ok(());
        }
        let element = self.reducer.element();
        let pitch = arg.rows * element.size();
        let memory = Zeroed::new(pitch * arg.cols, element.align())?;
        arg.at = Pitched { address: memory.address, pitch };
        // SAFETY: the memory is new, and has the argument's size.
        unsafe { self.reducer.start(arg, None) }.map_err(Cause::of_error)?;
        self.buffers[worker].get_or_init(|| (memory, *arg));
        Ok(())
    }

    /// # Safety
    ///
    /// All tasks that contribute have finished, and `target` is staged on the host and exclusively
    /// the caller's.
    pub unsafe fn combine_into(&self, target: &Arg) -> Result<(), BodyError> {
        let mut used = self.buffers.iter().filter_map(OnceLock::get);
        // SAFETY: the caller's promise.
        used.try_for_each(|(_, buffer)| unsafe { self.reducer.combine(target, buffer, None) })
    }
}
