//! What a rank's threads share with the one that talks to the other ranks.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::directory::ProgramPoint;
use super::exchange::Exchange;
use super::transport::{Seat, Transport};
use crate::error::Abort;
use crate::graph::{AcquireJob, Acquired, FailureLog, Scheduler, TaskData, spawn};
use crate::memory::MappedPool;
use crate::{Cause, Error, Result, TaskError};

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

pub(crate) struct Cluster {
    pub seat: Seat,
    /// The first failure on this rank, or of which another rank has told it.
    pub failure: OnceLock<TaskError>,
    /// The number of steps whose transfers have all been posted, or `u64::MAX` once the program has
    /// ended.
    pub steps: AtomicU64,
    /// The bytes of other ranks' data whose memory has been freed.
    pub freed: Arc<AtomicU64>,
    pub mappings: Arc<MappedPool>,
    pub traffic: Mutex<Traffic>,
    pub events: (Sender<ExchangeEvent>, Receiver<ExchangeEvent>),
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Cluster {
    pub fn new(seat: Seat) -> Box<Self> {
        let (failure, steps, freed, mappings, traffic, thread) = Default::default();
        let events = crossbeam_channel::unbounded();
        Box::new(Self { seat, failure, steps, freed, mappings, traffic, events, thread })
    }

    /// Starts the thread that talks to the other ranks.
    pub fn connect(scheduler: &Arc<Scheduler>, transport: Box<dyn Transport>) -> Result<()> {
        // The transport goes through a channel: a failed spawn drops its closure, and the transport
        // is still needed then.
        let (this, own, (sender, receiver)) =
            (scheduler.cluster(), scheduler.clone(), crossbeam_channel::bounded(1));
        let exchange =
            move || receiver.iter().for_each(|transport| Exchange::new(&own, transport).run());
        // A panic aborts the process, since the transport may still be writing to tasks' data. The
        // panic hook has printed the reason.
        let run =
            || catch_unwind(AssertUnwindSafe(exchange)).unwrap_or_else(|_| std::process::abort());
        match spawn(scheduler.id, "warpline-exchange", run).map_err(Error::from) {
            Ok(thread) => {
                *this.thread.lock() = Some(thread);
                sender.send(transport).expect("the thread waits for it");
                Ok(())
            }
            Err(error) => {
                // The other ranks must be told, so this thread runs the exchange itself.
                this.abort(&error);
                this.end_program();
                this.close();
                Exchange::new(scheduler, transport).run();
                Err(error)
            }
        }
    }

    pub fn post(&self, event: ExchangeEvent) {
        self.events.0.send(event).expect("a cluster keeps a receiver");
    }

    /// After this, a rank that announces another transfer has diverged.
    pub fn end_program(&self) {
        self.steps.store(u64::MAX, Release);
    }

    /// Call when no task is left. Waits until all other ranks have ended or heard of a failure.
    pub fn close(&self) {
        self.post(ExchangeEvent::Closed);
        let thread = self.thread.lock().take();
        thread.into_iter().for_each(|thread| thread.join().expect("a panic there aborts"));
    }

    pub fn abort(&self, cause: impl Display) {
        self.fail(Abort { rank: self.seat.rank, cause: cause.to_string() }.into());
    }

    pub fn fail(&self, failure: TaskError) {
        if self.failure.set(failure).is_ok() {
            self.post(ExchangeEvent::Failed);
        }
    }

    /// Keeps a task on owned data from running once the program has been aborted.
    #[cold]
    pub fn fail_if_aborted(&self, task: &mut TaskData) {
        if let Some(failure) = self.failure.get() {
            failure.keep_if_earliest(&mut task.failure);
        }
    }

    pub fn check_not_aborted(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(FailureLog::report(failure.clone())))
    }

    /// The failure, as the other ranks are to hear of it.
    pub fn as_abort(&self) -> Option<Abort> {
        self.failure.get().map(|failure| match failure.cause() {
            Cause::Aborted(abort) => abort.clone(),
            _ => Abort { rank: self.seat.rank, cause: failure.to_string() },
        })
    }
}

/// Up to this many bytes travel in the offer.
pub(crate) const MAX_INLINE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(crate) struct TransferPlan {
    pub point: ProgramPoint,
    pub is_send: bool,
    /// Whether the transport accesses the data directly on a device.
    pub is_direct: bool,
    /// The bytes of older copies that must have been freed before a receive.
    pub credits_needed: u64,
}

/// The other rank, and the transfer's number among those with it.
pub(crate) type TransferId = (usize, u64);

/// What the runtime's threads tell the exchange.
pub(crate) enum ExchangeEvent {
    /// Always the first event about its transfer.
    Planned(TransferId, TransferPlan),
    /// A transfer's task on the host is ready, or its downloads have arrived.
    OnHost(TransferId, Acquired),
    /// A transfer's task on a device has been launched, or has failed.
    OnDevice(TransferId, Acquired),
    /// Tasks wait for memory on this device, and nothing can be evicted.
    DeviceIsFull(usize),
    Failed,
    Closed,
}

impl ExchangeEvent {
    /// The job of a transfer's task on the host.
    pub(super) fn on_host(id: TransferId) -> AcquireJob {
        AcquireJob::new(move |acquired| {
            acquired.scheduler().clone().cluster().post(Self::OnHost(id, acquired))
        })
    }

    /// The job of a transfer's task on a device. Such a transfer pins blocks, but always releases
    /// them: it either ends, or moves its data to the host when the device is full.
    pub(super) fn on_device(id: TransferId) -> AcquireJob {
        AcquireJob::new(move |acquired| {
            acquired.scheduler().clone().cluster().post(Self::OnDevice(id, acquired.active()))
        })
    }
}

/// This process's place among the ranks.
pub(crate) fn seat(scheduler: &Scheduler) -> Seat {
    scheduler.cluster.as_ref().map_or(Seat::new(0, 1), |cluster| cluster.seat)
}
