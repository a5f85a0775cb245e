//! What a rank's threads share with the one that talks to the other ranks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::exchange::{Event, Exchange};
use super::{Seat, Transport};
use crate::TaskError;
use crate::engine::Engine;
use crate::memory::MappedPool;
use crate::task::Task;

/// What one rank has sent and received. A message is one version of one part of a datum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct Traffic {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub messages_received: u64,
    pub bytes_received: u64,
    /// The bytes, sent or received, that the transport took straight from or to a device.
    pub bytes_direct: u64,
    /// Calls of [`Runtime::all_reduce`](crate::Runtime::all_reduce).
    pub all_reduces: u64,
}

pub(crate) struct Link {
    pub(super) seat: Seat,
    /// The first that this rank has had or heard of.
    pub(super) failure: OnceLock<TaskError>,
    /// The steps whose transfers have all been posted, or `u64::MAX` once the program has ended.
    pub(super) steps: AtomicU64,
    /// The bytes of other ranks' data whose memory has been freed.
    pub(super) freed: Arc<AtomicU64>,
    pub mappings: Arc<MappedPool>,
    pub(super) traffic: Mutex<Traffic>,
    pub(super) events: (Sender<Event>, Receiver<Event>),
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Link {
    pub(super) fn new(seat: Seat) -> Box<Self> {
        let (failure, steps, freed, mappings, traffic, thread) = Default::default();
        let events = crossbeam_channel::unbounded();
        Box::new(Self { seat, failure, steps, freed, mappings, traffic, events, thread })
    }

    pub(super) fn open(engine: &Arc<Engine>, transport: Box<dyn Transport>) {
        let own = engine.clone();
        let run = move || {
            let run = AssertUnwindSafe(|| Exchange::new(&own, transport).run());
            // The transport may still be writing to tasks' data, and the panic hook has said why.
            catch_unwind(run).unwrap_or_else(|_| std::process::abort());
        };
        let thread = thread::Builder::new().name("warpline-exchange".into()).spawn(run);
        *engine.link().thread.lock() = Some(thread.expect("a thread can be started"));
    }

    pub(super) fn post(&self, event: Event) {
        self.events.0.send(event).expect("a link keeps a receiver");
    }

    /// Takes a transfer whose predecessors have finished.
    #[cold]
    pub fn take(&self, task: Task) {
        self.post(Event::Ready(task));
    }

    /// From now on, a rank that asks for more has another program.
    pub fn end_program(&self) {
        self.steps.store(u64::MAX, Release);
    }

    /// Call when no task is left. Waits until all other ranks have ended or heard of a failure.
    pub fn close(&self) {
        self.post(Event::Closed);
        let thread = self.thread.lock().take();
        thread.into_iter().for_each(|thread| thread.join().expect("it never unwinds"));
    }
}

impl Engine {
    pub fn link(&self) -> &Link {
        self.link.as_ref().expect("only a runtime of several ranks has owned data")
    }
}
