//! The graphs that lists go through, and when one is worth building.
//!
//! Building a node costs as much as 3 to 10 plain launches. So a shape gets a graph only after it has come
//! several times, and building is paid for from a share of the launches. A program that never repeats, or
//! that repeats more shapes than are kept, loses no more than that share.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use warpline_device::{DeferredLaunch, DeviceError, KernelGraph, Stream};

use super::merge::merge;
use super::sender::Launches;
use super::shape::{Form, Listed, Shape, Step};
use crate::gpu::streams::{STREAMS, StreamPoint, VectorClock};

/// Fewer launches than this in a row are cheaper without a graph.
const WORTH_A_GRAPH: usize = 2;

/// The most nodes of all graphs together. The least recently used graph makes way.
const MAX_NODES: usize = 8192;

const SIGHTINGS_TO_BUILD: u8 = 16;

/// The most shapes whose sightings are counted.
const MAX_SIGHTED: usize = 1024;

/// Building one node is earned by this many launches.
const LAUNCHES_PER_NODE: usize = 32;

/// The most nodes that can be saved up for, and how many of those only ready-made graphs may spend.
const MAX_SAVED: usize = 3072;
const RESERVED: usize = 1024;

/// Where a list goes.
#[derive(Clone, Copy)]
struct On<'a> {
    stream: &'a Stream,
    /// The point of its last task.
    end: StreamPoint,
    /// What was known to have run when it was sent.
    done: &'a VectorClock,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// With the number of nodes.
    ReadyMade(Form, usize),
    /// With the shape's hash.
    Recurring(u64),
}

struct Cached {
    graph: KernelGraph,
    nodes: usize,
    /// Empty for a ready-made graph.
    steps: Vec<Step>,
    used_at: u64,
    last_launch: StreamPoint,
}

#[derive(Default)]
pub(super) struct Graphs {
    /// By stream: the launches of one graph never overlap, so sharing it would order two streams.
    cached: FxHashMap<(usize, Key), Cached>,
    sightings: FxHashMap<u64, u8>,
    /// What building has cost and later launches have not made up for, in launches.
    debt: usize,
    /// Counts the launches of graphs.
    now: u64,
}

impl Graphs {
    /// Queues a list's launches, and empties it. Those that no graph takes go one by one, and if the driver
    /// refuses one of them, its tasks are added to `refusals`.
    pub fn send(
        &mut self,
        list: &mut Launches,
        stream: &Stream,
        refusals: &mut Vec<(u64, DeviceError)>,
    ) {
        self.debt = self.debt.saturating_sub(list.len());
        let members = if list.frames.len() > 0 { merge(list) } else { Vec::new() };
        let Launches { each: launches, shape, end, done, .. } = list;
        let on = On { stream, end: *end, done };
        let mut launch_alone = |(launch, task): &(DeferredLaunch, u64)| {
            // SAFETY: the body has vouched for the launch, and its task has not retired.
            if let Err(error) = unsafe { stream.launch_deferred(launch) } {
                let others =
                    members.iter().filter(|(first, _)| first == task).map(|(_, other)| other);
                refusals.extend(others.chain([task]).map(|task| (*task, error.clone())));
            }
        };
        let is_few = launches.len() < WORTH_A_GRAPH;
        // SAFETY: as above. The graph has the edges of the tasks, and a task's launches form a chain.
        let has_recurred =
            !is_few && shape.reduce() && unsafe { self.launch_if_recurring(on, shape, launches) };
        if is_few {
            launches.iter().for_each(launch_alone);
        } else if !has_recurred {
            for (form, mut piece) in shape.pieces() {
                let is_worth_it = form == Form::Fan || piece.len() >= WORTH_A_GRAPH;
                // SAFETY: as above. The pieces follow each other on the stream.
                let is_queued = is_worth_it
                    && unsafe { self.launch_ready_made(on, (form, &mut piece), shape, launches) };
                if !is_queued {
                    piece.iter().for_each(|listed| launch_alone(&launches[listed.index]));
                }
            }
        }
        list.clear();
    }
}

/// The launching methods return whether they have queued the launches. If not, they have queued none.
impl Graphs {
    /// # Safety
    ///
    /// As for [`KernelGraph::launch`], with the edges of `shape`.
    unsafe fn launch_if_recurring(
        &mut self,
        on: On<'_>,
        shape: &Shape,
        launches: &[(DeferredLaunch, u64)],
    ) -> bool {
        let hash = FxBuildHasher.hash_one(shape.steps());
        let key = Key::Recurring(hash);
        let has_graph = match self.find(on, key) {
            Some(cached) => cached.steps == shape.steps(),
            None => {
                self.is_familiar(hash)
                    && self.can_afford(launches.len() + RESERVED)
                    && self.build(on, key, (shape.edges(), shape.steps()), &launches[0].0)
            }
        };
        // SAFETY: the caller's promise.
        has_graph && unsafe { self.launch(on, key, launches.iter().map(|(launch, _)| launch)) }
    }

    /// There are graphs of 2, 3, 4, 6, 8, 12 and so on nodes, since a node that is switched off still
    /// takes the device half the time of an empty kernel.
    ///
    /// # Safety
    ///
    /// As for [`KernelGraph::launch`], with the edges of `form`.
    unsafe fn launch_ready_made(
        &mut self,
        on: On<'_>,
        (form, piece): (Form, &mut [Listed]),
        shape: &Shape,
        launches: &[(DeferredLaunch, u64)],
    ) -> bool {
        let power = piece.len().next_power_of_two();
        let nodes = if piece.len() <= power / 4 * 3 { power / 4 * 3 } else { power };
        let key = Key::ReadyMade(form, nodes);
        let after =
            |node: usize| Vec::from_iter(node.checked_sub(1).filter(|_| form == Form::Straight));
        let edges = || ((0..nodes).map(after).collect(), &[][..]);
        if let Some(cached) = self.find(on, key) {
            shape
                .arrange(piece, |node, listed| cached.graph.suits(node, &launches[listed.index].0));
        } else if !(self.can_afford(nodes) && self.build(on, key, edges(), &launches[0].0)) {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch(on, key, piece.iter().map(|listed| &launches[listed.index].0)) }
    }

    /// The stream's own graph, or else one that another stream is done with.
    fn find(&mut self, on: On<'_>, key: Key) -> Option<&Cached> {
        let own = (on.end.stream_id, key);
        if !self.cached.contains_key(&own) {
            let is_idle = |id: &(usize, Key)| {
                self.cached.get(id).is_some_and(|it| on.done.has(it.last_launch))
            };
            let idle = (0..STREAMS).map(|stream_id| (stream_id, key)).find(is_idle)?;
            let cached = self.cached.remove(&idle)?;
            self.cached.insert(own, cached);
        }
        self.cached.get(&own)
    }

    /// Counts a sighting.
    fn is_familiar(&mut self, hash: u64) -> bool {
        if self.sightings.len() == MAX_SIGHTED {
            self.sightings.clear();
        }
        let count = self.sightings.entry(hash).or_default();
        *count = count.saturating_add(1);
        *count >= SIGHTINGS_TO_BUILD
    }

    fn can_afford(&self, nodes: usize) -> bool {
        self.debt + nodes * LAUNCHES_PER_NODE <= MAX_SAVED * LAUNCHES_PER_NODE
    }

    #[cold]
    fn build(
        &mut self,
        On { stream, end, .. }: On<'_>,
        key: Key,
        (edges, steps): (Vec<Vec<usize>>, &[Step]),
        first: &DeferredLaunch,
    ) -> bool {
        let nodes = edges.len();

        self.debt += nodes * LAUNCHES_PER_NODE;
        while self.cached.values().map(|cached| cached.nodes).sum::<usize>() + nodes > MAX_NODES
            && let Some((&oldest, _)) = self.cached.iter().min_by_key(|(_, cached)| cached.used_at)
        {
            self.cached.remove(&oldest);
        }
        let Ok(graph) = KernelGraph::new(stream.device(), &edges, first) else { return false };
        let cached = Cached { graph, nodes, steps: steps.into(), used_at: 0, last_launch: end };
        self.cached.insert((end.stream_id, key), cached);
        true
    }

    unsafe fn launch<'l>(
        &mut self,
        On { stream, end, .. }: On<'_>,
        key: Key,
        launches: impl ExactSizeIterator<Item = &'l DeferredLaunch>,
    ) -> bool {
        let cached = self.cached.get_mut(&(end.stream_id, key)).expect("the graph has been built");
        self.now += 1;
        (cached.used_at, cached.last_launch) = (self.now, end);
        // SAFETY: the caller's promise.
        let is_queued = unsafe { cached.graph.launch(stream, launches) }.is_ok();
        if !is_queued {
            self.cached.remove(&(end.stream_id, key));
        }
        is_queued
    }
}

#[cfg(test)]
mod tests {
    use warpline_device::{Call, Device};

    use super::super::pace::Pace;
    use super::super::shape::TaskSet;
    use super::*;

    /// 128 tasks, of which only one follows the first.
    fn list(follower: u64) -> Launches {
        let mut list = Launches::default();
        for task in 0..128 {
            list.shape.add_task();
            list.shape.add_launch(Pace::Tiny);
            list.each.push((DeferredLaunch::simulated(|| ()), task));
            if task == follower {
                let mut first = TaskSet::default();
                first.insert(0);
                list.shape.follow(first, 0);
            }
        }
        list
    }

    /// Sends 100 shapes until each has been seen often enough. Returns how many graphs were built.
    fn send_shapes(graphs: &mut Graphs, before_each: fn(&mut Graphs)) -> usize {
        let device = Device::sim(0);
        let stream = device.stream().unwrap();
        for follower in 1..=100 {
            for _ in 0..SIGHTINGS_TO_BUILD {
                before_each(graphs);
                graphs.send(&mut list(follower), &stream, &mut Vec::new());
            }
        }
        device.as_sim().unwrap().kill();
        device.as_sim().unwrap().calls(Call::Instantiate)
    }

    #[test]
    fn building_takes_no_more_than_its_share_of_the_launches() {
        let launches = 100 * 128 * usize::from(SIGHTINGS_TO_BUILD);
        let built = 128 * send_shapes(&mut Graphs::default(), |_| ());
        assert!((MAX_SAVED..=MAX_SAVED + launches / LAUNCHES_PER_NODE).contains(&built), "{built}");
    }

    #[test]
    fn the_cache_keeps_a_bounded_number_of_nodes() {
        let mut graphs = Graphs::default();
        assert_eq!(send_shapes(&mut graphs, |graphs| graphs.debt = 0), 101);
        assert_eq!(graphs.cached.values().map(|cached| cached.nodes).sum::<usize>(), MAX_NODES);
    }
}
