//! The simulator's streams, and the thread that runs them.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::faults::Faults;
use super::graph::{Graph, OpenCapture, Position, Work};
use super::heap::Heap;
use super::launch::{Emulation, Loader};
use super::{Call, Fault, KernelCall, Launched, Peers};
use crate::backend::{RawEvent, RawGraph, RawStream};
use crate::{DeviceError, LoopLimit, Result};

pub(super) struct Executor {
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct State {
    pub streams: BTreeMap<usize, Queue>,
    /// For each event, the position of its latest record.
    pub events: BTreeMap<usize, Option<Position>>,
    /// For each timing event, when the stream reached its latest record.
    pub times: BTreeMap<usize, Arc<OnceLock<Instant>>>,
    pub captures: Vec<OpenCapture>,
    pub graphs: BTreeMap<usize, Graph>,
    /// By the key of the kernel.
    pub emulated: BTreeMap<u64, Arc<Emulation>>,
    pub loader: Option<Loader>,
    pub watchers: Vec<Sender<Launched>>,
    pub heap: Heap,
    pub faults: Faults,
    /// The kinds of work at which streams stall, one entry for each `Hold`.
    pub held: Vec<Call>,
    pub ignores_waits: bool,
    pub launches_ahead: bool,
    pub runs_gpu_bodies: bool,

    pub peers: Peers,
    pub stopped: bool,
    handles_made: usize,
    health: Health,
    rng: fastrand::Rng,
    /// How many more pieces of work may run before the host queries or waits again.
    steps_allowed: usize,
}

#[derive(PartialEq)]
enum Health {
    Alive,
    /// Queued work may still be running or being dropped, so calls wait before they report the death.
    Dying,
    Dead,
}

#[derive(Default)]
pub(super) struct Queue {
    ops: VecDeque<(Call, Op)>,
    queued: u64,
    done: u64,
    /// Of the streams that can advance, the one of highest priority does.
    priority: u32,
}

enum Op {
    Run(Work),
    Wait(Option<Position>),
}

impl Executor {
    pub fn new(seed: u64) -> Self {
        let state = State {
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            times: BTreeMap::new(),
            captures: Vec::new(),
            graphs: BTreeMap::new(),
            emulated: BTreeMap::new(),
            loader: None,
            watchers: Vec::new(),
            heap: Heap::default(),
            faults: Faults::default(),
            held: Vec::new(),
            ignores_waits: false,
            launches_ahead: false,
            runs_gpu_bodies: false,

            peers: Peers::Direct,
            stopped: false,
            handles_made: 0,
            health: Health::Alive,
            rng: fastrand::Rng::with_seed(seed),
            steps_allowed: 0,
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Changes the state, and wakes all who wait on it.
    pub fn update<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let result = f(&mut self.state.lock());
        self.changed.notify_all();
        result
    }

    /// Counts a call and locks the state. Fails if a fault is planned for it, or the device is dead.
    pub fn call(&self, call: Call) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        if let Some(fault) = state.faults.count_call(call) {
            if fault != Fault::Fatal {
                return Err(DeviceError::Injected(call));
            }
            state.kill();
            self.changed.notify_all();
        }
        self.changed.wait_while(&mut state, |state| state.health == Health::Dying);
        if state.health == Health::Dead { Err(DeviceError::Killed) } else { Ok(state) }
    }

    /// How the device copies to and from others, unless it has been killed. Waits for nothing.
    pub fn peers(&self) -> Result<Peers> {
        let state = self.state.lock();
        if state.health == Health::Alive { Ok(state.peers) } else { Err(DeviceError::Killed) }
    }

    /// Adds work to a stream, or to the capture that it is in. `kernel` describes that of a launch.
    pub fn queue(
        &self,
        stream: RawStream,
        call: Call,
        kernel: Option<KernelCall>,
        work: Work,
    ) -> Result<()> {
        let mut state = self.call(call)?;
        if let Some(capture) = state.capture_of(stream) {
            return capture.add(stream, kernel, work);
        }
        if let Some(call) = kernel {
            report(&mut state.watchers, || Launched::Kernel {
                stream: stream.0,
                call: call.clone(),
            });
        }
        state.push(stream, call, Op::Run(work));
        self.changed.notify_all();
        Ok(())
    }

    pub fn record(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let mut state = self.call(Call::Record)?;
        if let Some(time) = state.times.get_mut(&event.0) {
            *time = Arc::default();
            let time = time.clone();
            state.push(
                stream,
                Call::Record,
                Op::Run(Box::new(move || _ = time.set(Instant::now()))),
            );
            self.changed.notify_all();
        }
        let tail = state.tail(stream);
        state.events.insert(event.0, tail);
        Ok(())
    }

    pub fn wait(&self, stream: RawStream, position: Option<Position>) -> Result<()> {
        self.call(Call::Wait)?.push(stream, Call::Wait, Op::Wait(position));
        self.changed.notify_all();
        Ok(())
    }

    /// With a `limit`, the graph is the body of a loop.
    pub fn launch_graph(
        &self,
        stream: RawStream,
        graph: RawGraph,
        limit: Option<LoopLimit>,
    ) -> Result<()> {
        let state = &mut *self.call(Call::Launch)?;
        let known = &state.graphs[&graph.executable];
        let (previous, mut order) = (known.launched, known.shuffled(&mut state.rng));
        if let Some(limit) = limit {
            order = vec![known.repeat(order, limit)];
        }
        report(&mut state.watchers, || Launched::Graph {
            stream: stream.0,
            nodes: known.describe(),
        });
        // As on a GPU, the launches of one graph never overlap.
        state.push(stream, Call::Launch, Op::Wait(previous));
        order.into_iter().for_each(|work| state.push(stream, Call::Launch, Op::Run(work)));
        let tail = state.tail(stream);
        state.graphs.entry(graph.executable).and_modify(|known| known.end_launch(tail));
        self.changed.notify_all();
        Ok(())
    }

    /// Breaks the capture that a stream is in, if any, as a query or a synchronisation does.
    pub fn invalidate_capture(&self, stream: RawStream) -> Result<()> {
        self.state.lock().capture_of(stream).map_or(Ok(()), |capture| Err(capture.invalidate()))
    }

    /// Whether a position is reached. If not, up to 32 more pieces of work may run.
    pub fn query(&self, find: impl FnOnce(&State) -> Option<Position>) -> Result<bool> {
        let mut state = self.call(Call::Query)?;
        let reached = state.has_reached(find(&state));
        if !reached {
            state.steps_allowed = 1 << state.rng.u32(0..6);
            self.changed.notify_all();
        }
        Ok(reached)
    }

    pub fn synchronize(&self, find: impl FnOnce(&State) -> Option<Position>) -> Result<()> {
        let mut state = self.call(Call::Query)?;
        let position = find(&state);
        while state.health != Health::Dead && !state.has_reached(position) {
            if std::mem::replace(&mut state.steps_allowed, 1) == 0 {
                self.changed.notify_all();
            }
            self.changed.wait(&mut state);
        }
        if state.health == Health::Dead { Err(DeviceError::Killed) } else { Ok(()) }
    }

    /// The device's thread.
    pub fn run(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            if state.health == Health::Dying {
                let lost: Vec<_> = state
                    .streams
                    .values_mut()
                    .map(|queue| std::mem::take(&mut queue.ops))
                    .collect();
                MutexGuard::unlocked(&mut state, || drop(lost));
                state.health = Health::Dead;
            } else if let Some((stream, op)) = state.next() {
                if let Op::Run(work) = op
                    && MutexGuard::unlocked(&mut state, || {
                        catch_unwind(AssertUnwindSafe(work)).is_err()
                    })
                {
                    state.kill();
                    continue;
                }
                state.advance(stream);
            } else {
                self.changed.wait(&mut state);
                continue;
            }
            self.changed.notify_all();
        }
    }
}

/// Tells each watcher of a launch, and forgets those that are gone.
fn report(watchers: &mut Vec<Sender<Launched>>, launched: impl Fn() -> Launched) {
    watchers.retain(|watcher| watcher.send(launched()).is_ok());
}

impl State {
    pub fn kill(&mut self) {
        if self.health == Health::Alive {
            // The device's thread drops the queued work. With no stream there may be no thread.
            self.health = if self.streams.is_empty() { Health::Dead } else { Health::Dying };
        }
    }

    pub fn new_handle(&mut self) -> usize {
        self.handles_made += 1;
        self.handles_made
    }

    pub fn add_stream(&mut self) -> RawStream {
        let (handle, priority) = (self.new_handle(), self.rng.u32(..));
        self.streams.insert(handle, Queue { priority, ..Queue::default() });
        RawStream(handle)
    }

    pub fn add_graph(&mut self, graph: Graph) -> RawGraph {
        let executable = self.new_handle();
        self.graphs.insert(executable, graph);
        RawGraph { executable, ..RawGraph::default() }
    }

    pub fn capture_of(&mut self, stream: RawStream) -> Option<&mut OpenCapture> {
        self.captures.iter_mut().find(|capture| capture.has(stream))
    }

    fn push(&mut self, stream: RawStream, call: Call, op: Op) {
        let queue = self.streams.get_mut(&stream.0).expect("a `Stream` keeps its queue");
        queue.ops.push_back((call, op));
        queue.queued += 1;
    }

    pub fn tail(&self, stream: RawStream) -> Option<Position> {
        self.streams.get(&stream.0).map(|queue| Position { stream: stream.0, count: queue.queued })
    }

    /// A stream that is gone had run all its work.
    fn has_reached(&self, position: Option<Position>) -> bool {
        position.is_none_or(|at| {
            self.streams.get(&at.stream).is_none_or(|queue| queue.done >= at.count)
        })
    }

    fn next(&mut self) -> Option<(usize, Op)> {
        let can_run = |queue: &Queue| match queue.ops.front() {
            None => false,
            Some((call, _)) if self.held.contains(call) => false,
            Some((_, Op::Wait(position))) => self.ignores_waits || self.has_reached(*position),
            Some((_, Op::Run(_))) => true,
        };
        let steps_allowed = self.steps_allowed.checked_sub(1)?;
        let runnable = self.streams.iter().filter(|(_, queue)| can_run(queue));
        let (&stream, _) = runnable.max_by_key(|(_, queue)| queue.priority)?;
        self.steps_allowed = steps_allowed;
        Some((stream, self.streams.get_mut(&stream)?.ops.pop_front()?.1))
    }

    fn advance(&mut self, stream: usize) {
        if let Some(queue) = self.streams.get_mut(&stream) {
            queue.done += 1;
        }
        if self.rng.u32(0..16) == 0 {
            self.streams.values_mut().for_each(|queue| queue.priority = self.rng.u32(..));
        }
        if self.streams.values().all(|queue| queue.ops.is_empty()) {
            self.heap.release_freed();
        }
    }
}
