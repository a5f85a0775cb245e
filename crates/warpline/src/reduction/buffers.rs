//! The reductions that are open, and which buffer each of their tasks gets.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::MAX_BUFFERS;
use super::reducer::{Reducer, is_small};
use super::workers::WorkerBuffers;
use crate::Builder;
use crate::gpu::ORDINARY;
use crate::graph::{Body, Leaves, Mode, NodeId, Part, Rect, Tree};
use crate::memory::Storage;

/// The number of CPU buffers in deterministic mode, where results must not depend on the core
/// count.
const FIXED_BUFFERS: usize = 16;

/// Small buffers on a device are made this many at a time, or three times as many as there are.
const FIRST_BUFFERS: usize = 4;

/// Under a lower budget, no buffer counts as small.
const ROOM_FOR_SMALL_BUFFERS: usize = 1 << 20;

/// The most closed reductions whose buffers are kept, outside a recording.
const MAX_SPARES: usize = 256;

/// The open reductions of a runtime, or of one recording.
#[derive(Default)]
pub(crate) struct Reductions {
    open: Slab<OpenReduction>,
    by_leaf: FxHashMap<NodeId, usize>,
    /// A recording assigns each task's buffer in advance, as deterministic mode does.
    is_recorded: bool,
    /// For a recording: how many of its tasks reduce each target, which bounds the buffers that it keeps.
    contributors: FxHashMap<(NodeId, Rect), usize>,
    /// The buffers of closed reductions, oldest first, by their target's datum and rectangle. Only small ones
    /// on a device are kept, except by a recording, which frees none.
    spares: FxHashMap<NodeId, FxHashMap<Rect, VecDeque<Buffers>>>,
    spare_count: usize,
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

/// What a reduction's buffers stand for.
pub(crate) struct Target {
    /// The datum's serial number.
    pub datum: u64,
    pub rect: Rect,
    pub reducer: Arc<dyn Reducer>,
}

type Buffers = (Arc<Target>, Vec<RoundRobin>);

struct OpenReduction {
    part: Part,
    target: Arc<Target>,
    leaves: Leaves,
    per_worker: Option<(Part, Arc<WorkerBuffers>)>,
    /// One set of buffers for each place that takes part.
    sets: Vec<RoundRobin>,
}

/// Buffers at one place, assigned to tasks round-robin. A buffer's tasks form a chain.
struct RoundRobin {
    device: Option<usize>,
    /// Whether they are on a device, and so small that one launch fills many.
    are_small: bool,
    /// Whether a later reduction may get them. That depends on timing, which a trace or the placement of a
    /// deterministic program would show.
    are_kept: bool,
    /// The most that there may be.
    count: usize,
    buffers: Vec<Part>,
    /// How many hold the identity or more.
    started: usize,
    taken: usize,
}

impl RoundRobin {
    fn new(
        settings: &Builder,
        device: Option<usize>,
        target: &Part,
        reducer: &dyn Reducer,
    ) -> Self {
        let are_small = device.is_some()
            && is_small(target.element, target.bytes())
            && settings.device_memory.is_none_or(|budget| budget >= ROOM_FOR_SMALL_BUFFERS);
        let count = match device {
            // Tiny kernels run side by side in a graph, and others only on different streams.
            Some(_) if are_small && reducer.combines_at_once() => MAX_BUFFERS,
            Some(_) => ORDINARY,
            None if settings.deterministic => FIXED_BUFFERS,
            None => settings.threads,
        };
        let are_kept = are_small && !settings.deterministic && !settings.trace;
        Self { device, are_small, are_kept, count, buffers: Vec::new(), started: 0, taken: 0 }
    }

    fn next(&self) -> usize {
        self.taken % self.count
    }
}

impl Reductions {
    /// `targets` are those of all the recording's `reduce` accesses.
    pub fn of_recording<'p>(targets: impl Iterator<Item = &'p Part>) -> Self {
        let mut contributors = FxHashMap::default();
        targets.for_each(|part| {
            *contributors.entry((part.root(), part.rect.clone())).or_default() += 1
        });
        Self { is_recorded: true, contributors, ..Self::default() }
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
            let key = self.join(tree, part.clone(), leaves, reducer);
            self.take_buffer((settings, tree), key, device)
        };
        claims.enumerate().map(rewrite).collect()
    }

    fn join(&mut self, tree: &Tree, part: Part, leaves: Leaves, reducer: &dyn Reducer) -> usize {
        if let Some(key) = self.open_on(leaves[0], &part.rect, reducer) {
            return key;
        }
        leaves.iter().for_each(|&leaf| self.close(leaf));
        let (key, datum, rect) = (self.open.vacant_key(), tree.datum_of(&part), part.rect.clone());
        self.by_leaf.extend(leaves.iter().map(|&leaf| (leaf, key)));
        let (target, sets) = match self.take_spares(tree, &part) {
            Some((target, sets)) if target.datum == datum && target.reducer.is(reducer) => {
                (target, sets)
            }
            unfit => {
                self.spent.extend(roots_of(unfit.into_iter().flat_map(|(_, sets)| sets)));
                (Arc::new(Target { datum, rect, reducer: reducer.shared() }), Vec::new())
            }
        };
        self.open.insert(OpenReduction { part, target, leaves, per_worker: None, sets })
    }

    /// Buffers that are still in use would make contributors wait for the target's earlier users.
    fn take_spares(&mut self, tree: &Tree, target: &Part) -> Option<Buffers> {
        let is_idle = |set: &RoundRobin| self.is_recorded || tree[set.buffers[0].root()].is_idle();
        let spares = self.spares.get_mut(&target.root())?.get_mut(&target.rect)?;
        let taken = spares.pop_front_if(|(_, sets)| sets.iter().all(is_idle))?;
        self.spare_count -= 1;
        Some(taken)
    }

    fn open_on(&self, leaf: NodeId, rect: &Rect, reducer: &dyn Reducer) -> Option<usize> {
        let is_same = |target: &Target| target.rect == *rect && target.reducer.is(reducer);
        self.by_leaf.get(&leaf).copied().filter(|&key| is_same(&self.open[key].target))
    }

    /// The key of this reduction, if it is open and the next task at a place needs no new buffer.
    pub(super) fn has_buffer(
        &self,
        leaf: NodeId,
        rect: &Rect,
        reducer: &dyn Reducer,
        (settings, device): (&Builder, Option<usize>),
    ) -> Option<usize> {
        self.open_on(leaf, rect, reducer).filter(|&key| {
            let OpenReduction { per_worker, sets, .. } = &self.open[key];
            match self.is_per_worker(settings, device) {
                true => per_worker.is_some(),
                false => sets.iter().any(|set| set.device == device && set.next() < set.started),
            }
        })
    }

    fn is_per_worker(&self, settings: &Builder, device: Option<usize>) -> bool {
        device.is_none() && !settings.deterministic && !self.is_recorded
    }

    pub(super) fn take_buffer(
        &mut self,
        (settings, tree): (&Builder, &mut Tree),
        key: usize,
        device: Option<usize>,
    ) -> (Part, Mode) {
        let is_per_worker = self.is_per_worker(settings, device);
        let OpenReduction { part, target, per_worker, sets, .. } = &mut self.open[key];
        if is_per_worker {
            let (placeholder, _) = per_worker.get_or_insert_with(|| {
                let buffers = Arc::new(WorkerBuffers::new(target.clone(), settings.threads));
                let cell = tree.register(Storage::per_worker(buffers.clone()), Rect::of_size(0, 0));
                (cell.shaped_like(part), buffers)
            });
            return (placeholder.clone(), Mode::Contribute);
        }
        let index = sets.iter().position(|set| set.device == device).unwrap_or(sets.len());
        if index == sets.len() {
            sets.push(RoundRobin::new(settings, device, part, &*target.reducer));
        }
        let set = &mut sets[index];
        let next = set.next();
        if next == set.started {
            set.started = match set.are_small {
                true if self.is_recorded => {
                    set.count.min(self.contributors[&(part.root(), part.rect.clone())])
                }
                true => set.count.min(set.buffers.len().max(FIRST_BUFFERS * next.max(1))),
                false => next + 1,
            };
            let shape = Rect::of_size(part.rect.rows.len(), part.rect.cols.len());
            let lacking = set.buffers.len()..set.started;
            set.buffers.extend(
                lacking.map(|_| tree.register(Storage::buffer(target.clone()), shape.clone())),
            );
            let claims = set.buffers[next..set.started].iter().map(|it| (it.clone(), Mode::Write));
            let (claims, reducer) = (claims.collect(), target.reducer.clone());
            // SAFETY: the arguments are the buffers.
            let body = Body::repeatable(move |args, gpu| unsafe { reducer.start(args, gpu) });
            self.pending.push(BufferTask { name: "identity", device, claims, body });
        }
        set.taken += 1;
        (set.buffers[next].clone(), Mode::Accumulate)
    }

    /// Combines the buffers of the reduction on this leaf, if there is one.
    pub fn close(&mut self, leaf: NodeId) {
        let Some(mut open) = self.remove(leaf) else { return };
        let update = (open.part.clone(), Mode::Update);
        if let Some((placeholder, buffers)) = open.per_worker.take() {
            // SAFETY: the task updates the target, and follows all that contribute.
            let body = Body::repeatable(move |args, _| unsafe { buffers.combine_into(&args[0]) });
            self.spent.push(placeholder.root());
            let claims = vec![update.clone(), (placeholder, Mode::Update)];
            self.pending.push(BufferTask { name: "combine", device: None, claims, body });
        }
        for set in open.sets.iter_mut().filter(|set| set.taken > 0) {
            let reducer = open.target.reducer.clone();
            let device = set.device.filter(|_| reducer.combines_on_gpu());
            let used = set.buffers.iter().take(set.taken).map(|it| (it.clone(), Mode::Read));
            let claims = iter::once(update.clone()).chain(used).collect();
            // SAFETY: the arguments are the target and then the buffers.
            let body = Body::repeatable(move |args, gpu| unsafe {
                reducer.combine(&args[0], &args[1..], gpu)
            });
            self.pending.push(BufferTask { name: "combine", device, claims, body });
            (set.started, set.taken) = (0, 0);
        }
        let spent = open.sets.extract_if(.., |set| !set.are_kept && !self.is_recorded);
        self.spent.extend(roots_of(spent));
        if !open.sets.is_empty() {
            if self.spare_count == MAX_SPARES && !self.is_recorded {
                self.drop_all_spares();
            }
            let of_datum = self.spares.entry(open.part.root()).or_default();
            of_datum.entry(open.part.rect).or_default().push_back((open.target, open.sets));
            self.spare_count += 1;
        }
    }

    pub fn drop_all_spares(&mut self) {
        Vec::from_iter(self.spares.keys().copied())
            .into_iter()
            .for_each(|root| self.drop_spares(root));
    }

    #[inline]
    pub fn drop_spares(&mut self, datum: NodeId) {
        let Some(spares) = self.spares.remove(&datum) else { return };
        for (_, sets) in spares.into_values().flatten() {
            self.spare_count -= 1;
            self.spent.extend(roots_of(sets));
        }
    }

    pub fn close_all(&mut self) {
        let leaves: Vec<_> = self.open.iter().map(|(_, open)| open.leaves[0]).collect();
        leaves.into_iter().for_each(|leaf| self.close(leaf));
    }

    /// Gives up the buffers of the reduction on this leaf, whose data is being freed.
    pub fn abandon(&mut self, leaf: NodeId) {
        let Some(open) = self.remove(leaf) else { return };
        self.spent.extend(open.per_worker.map(|(placeholder, _)| placeholder.root()));
        self.spent.extend(roots_of(open.sets));
    }

    fn remove(&mut self, leaf: NodeId) -> Option<OpenReduction> {
        let open = self.open.remove(*self.by_leaf.get(&leaf)?);
        open.leaves.iter().for_each(|leaf| _ = self.by_leaf.remove(leaf));
        Some(open)
    }
}

fn roots_of(sets: impl IntoIterator<Item = RoundRobin>) -> impl Iterator<Item = NodeId> {
    sets.into_iter().flat_map(|set| set.buffers).map(|buffer| buffer.root())
}
