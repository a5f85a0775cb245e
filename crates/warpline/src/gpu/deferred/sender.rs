//! Giving a list's launches to the driver, on the launcher's thread or on one beside it.
//!
//! Aiming the nodes takes as long as all else that a launcher does for their tasks. So in a long burst a
//! second thread sends one list while the launcher fills the next. The two share nothing: the list and the
//! graphs travel to that thread, and come back when it is done.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, bounded};
use rustc_hash::FxHashMap;
use warpline_device::{DeferredLaunch, Device, DeviceError, Event, Stream, UnsentLaunches};

use super::graphs::Graphs;
use super::merge::Frames;
use super::shape::Shape;
use crate::gpu::{Backoff, StreamPoint, VectorClock};
use crate::graph::spawn;

/// The launches of consecutive tasks on one stream.
#[derive(Default)]
pub(super) struct Launches {
    /// The point of the last task.
    pub end: StreamPoint,
    /// What is known to have run.
    pub done: VectorClock,
    /// Each with the id of its task.
    pub each: Vec<(DeferredLaunch, u64)>,
    /// Those that are not in `each` yet.
    pub frames: Frames,
    pub shape: Shape,
    /// Set while there are any.
    pub unsent: Option<UnsentLaunches>,
}

impl Launches {
    #[inline]
    pub fn len(&self) -> usize {
        self.each.len() + self.frames.len()
    }

    pub fn clear(&mut self) {
        self.each.clear();
        self.frames.clear();
        self.unsent = None;
    }
}

/// All that sending needs.
#[derive(Default)]
struct Outgoing {
    launches: Launches,
    graphs: Graphs,
    /// The tasks whose launches the driver has refused.
    refusals: Vec<(u64, DeviceError)>,
}

type Order = (Box<Outgoing>, Arc<Stream>, Arc<Event>);

pub(super) struct Sender {
    /// `None` while the thread has it.
    outgoing: Option<Box<Outgoing>>,
    thread: Option<SendThread>,
    /// The id of the runtime, until the thread has been started or has failed to. `None` if there is no core
    /// for it.
    runtime: Option<u64>,
    /// By task: why the driver has refused a launch after its body had returned.
    pub refusals: FxHashMap<u64, DeviceError>,
}

struct SendThread {
    orders: crossbeam_channel::Sender<Order>,
    returned: Receiver<Box<Outgoing>>,
    handle: JoinHandle<()>,
}

impl Sender {
    pub fn new(runtime: Option<u64>) -> Self {
        Self {
            outgoing: Some(Box::default()),
            thread: None,
            runtime,
            refusals: FxHashMap::default(),
        }
    }

    /// Whether the thread may still be queueing launches or recording their event.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.outgoing.is_none()
    }

    /// Ends [`is_busy`](Self::is_busy) if the thread is done.
    pub fn catch_up(&mut self) {
        if self.thread.as_ref().is_some_and(|thread| !thread.returned.is_empty()) {
            self.wait();
        }
    }

    #[inline]
    pub fn wait(&mut self) {
        if self.is_busy() {
            let outgoing = self.take_outgoing();
            self.put_back(outgoing);
        }
    }

    fn take_outgoing(&mut self) -> Box<Outgoing> {
        let returned = || receive(&self.thread.as_ref()?.returned);
        self.outgoing.take().or_else(returned).expect("the thread returns what it has been given")
    }

    fn put_back(&mut self, mut outgoing: Box<Outgoing>) {
        self.note_refusals(&mut outgoing);
        self.outgoing = Some(outgoing);
    }

    fn note_refusals(&mut self, outgoing: &mut Outgoing) {
        for (task, error) in outgoing.refusals.drain(..) {
            self.refusals.entry(task).or_insert(error);
        }
    }

    /// Queues the launches, after those that were sent before, and leaves `launches` empty.
    #[inline(never)]
    pub fn send(&mut self, launches: &mut Launches, stream: &Stream) {
        let mut outgoing = self.take_outgoing();
        outgoing.graphs.send(launches, stream, &mut outgoing.refusals);
        self.put_back(outgoing);
    }

    /// Whether [`send_ahead`](Self::send_ahead) may be called. The first call starts the thread.
    pub fn has_thread(&mut self, device: &Device) -> bool {
        if let Some(runtime) = self.runtime.take() {
            self.thread = SendThread::start(runtime, device.clone()).ok();
        }
        self.thread.is_some()
    }

    /// Has the thread [`send`](Self::send) the launches, and then record `event`. That must not be used
    /// while this is busy.
    pub fn send_ahead(&mut self, launches: &mut Launches, stream: Arc<Stream>, event: Arc<Event>) {
        let mut outgoing = self.take_outgoing();
        self.note_refusals(&mut outgoing);
        (outgoing.launches.end, outgoing.launches.done) = (launches.end, launches.done);
        std::mem::swap(&mut outgoing.launches, launches);
        let thread = self.thread.as_ref().expect("the caller has checked");
        thread.orders.send((outgoing, stream, event)).expect("the thread runs until it is dropped");
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(SendThread { orders, returned: _kept, handle }) = self.thread.take() {
            drop(orders);
            handle.join().expect("the thread does not panic");
        }
    }
}

impl SendThread {
    fn start(runtime: u64, device: Device) -> Result<Self, DeviceError> {
        let ((orders, inbox), (outbox, returned)) = (bounded::<Order>(1), bounded(1));
        let handle = spawn(runtime, "warpline-sender", move || {
            // Saves a context switch in each driver call. If it fails, those calls fail too.
            let _current = device.enter();
            while let Some((mut outgoing, stream, event)) = receive(&inbox) {
                let Outgoing { launches, graphs, refusals } = &mut *outgoing;
                graphs.send(launches, &stream, refusals);
                // An event that was not recorded reads as done, so the work must be. The launcher's next
                // poll learns of a dead device.
                let _ = stream.record(&event).or_else(|_| stream.synchronize());
                drop((stream, event));
                outbox.send(outgoing).expect("the launcher keeps its end");
            }
        })?;
        Ok(Self { orders, returned, handle })
    }
}

/// Spins before it sleeps, since waking takes as long as sending a list.
fn receive<T>(channel: &Receiver<T>) -> Option<T> {
    Backoff::new().spin_until(|| !channel.is_empty());
    channel.recv().ok()
}
