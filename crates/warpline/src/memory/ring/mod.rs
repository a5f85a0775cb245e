//! Moving pageable memory at the speed of the bus.
//!
//! The driver copies pageable memory through one buffer on one thread, at a fifth of what the bus
//! can carry. Here a transfer is cut into chunks, and several threads each pass theirs through two
//! pinned slots: while the device works on one, the thread works on the other.

mod mover;

use std::sync::Arc;
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire, Relaxed, Release},
};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Direction, Extent, Pitched, Stream};

use crate::trace::{Label, Row, Timer};
use mover::Mover;

/// Small enough to stay in a core's cache, and large enough to hide the driver calls.
const SLOT_BYTES: usize = 2 << 20;

/// More threads than this move no more bytes.
const MAX_THREADS: usize = 8;

type Outcome = Result<(), DeviceError>;
type Done = Box<dyn FnOnce(Outcome) + Send>;

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub direction: Direction,
    pub from: Pitched,
    pub to: Pitched,
    pub extent: Extent,
}

pub(crate) struct Ring {
    shared: Arc<Shared>,
    max_threads: usize,
    /// `None` ends one thread.
    chunks: (Sender<Option<Chunk>>, Receiver<Option<Chunk>>),
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    device: Device,
    uploads: Mutex<Option<Arc<Stream>>>,
    downloads: Mutex<Option<Arc<Stream>>>,
    open_jobs: AtomicUsize,
    timer: Option<Arc<Timer>>,
    /// Keeps the copies of other threads out of a span.
    timing: Mutex<()>,
}

struct Chunk {
    part: Transfer,
    job: Arc<Job>,
}

/// One transfer on its way.
struct Job {
    chunks_left: AtomicUsize,
    outcome: Mutex<Outcome>,
    done: Mutex<Option<Done>>,
}

impl Ring {
    pub fn new(device: Device, threads: usize, timer: Option<Arc<Timer>>) -> Self {
        let (uploads, downloads, open_jobs, timing) = Default::default();
        Self {
            shared: Arc::new(Shared { device, uploads, downloads, open_jobs, timer, timing }),
            max_threads: threads.min(MAX_THREADS),
            chunks: crossbeam_channel::unbounded(),
            threads: Mutex::default(),
        }
    }

    /// Calls `done` once the host's memory is no longer needed. A download has then arrived; an
    /// upload is queued on [`upload_stream`](Self::upload_stream), in part if it failed.
    ///
    /// # Safety
    ///
    /// The transfer is not empty. Its host side is valid until `done`, and its device side until
    /// the copy has run.
    pub unsafe fn start(&self, transfer: Transfer, done: impl FnOnce(Outcome) + Send + 'static) {
        let parts = transfer.chunks();
        let job = Arc::new(Job {
            chunks_left: AtomicUsize::new(parts.len()),
            outcome: Mutex::new(Ok(())),
            done: Mutex::new(Some(Box::new(done))),
        });
        self.shared.open_jobs.fetch_add(1, Relaxed);
        self.start_threads(transfer.extent.bytes());
        for part in parts {
            self.send(Some(Chunk { part, job: job.clone() }));
        }
    }

    /// Queues an upload from pinned memory on the same stream, with no slot between.
    ///
    /// # Safety
    ///
    /// Both sides are valid until the copy has run.
    pub unsafe fn bypass(&self, transfer: Transfer) -> Outcome {
        let stream = self.shared.stream(transfer.direction)?;
        // SAFETY: the caller's promise.
        unsafe { self.shared.copy(&stream, transfer) }
    }

    /// Starts a thread for each slot's worth of bytes that is waiting.
    fn start_threads(&self, more_bytes: usize) {
        let wanted = (self.chunks.0.len() + more_bytes.div_ceil(SLOT_BYTES)).min(self.max_threads);
        let mut threads = self.threads.lock();
        while threads.len() < wanted {
            let (shared, chunks) = (self.shared.clone(), self.chunks.1.clone());
            let thread = thread::Builder::new().name("warpline-ring".into());
            match thread.spawn(move || Mover::new(shared).run(&chunks)) {
                Ok(thread) => threads.push(thread),
                Err(error) => {
                    return assert!(!threads.is_empty(), "no copy thread can be started: {error}");
                }
            }
        }
    }

    fn send(&self, chunk: Option<Chunk>) {
        self.chunks.0.send(chunk).expect("the ring keeps a receiver");
    }

    pub fn upload_stream(&self) -> Option<Arc<Stream>> {
        self.shared.uploads.lock().clone()
    }

    /// If so, every `done` has returned.
    pub fn is_idle(&self) -> bool {
        self.shared.open_jobs.load(Acquire) == 0
    }

    pub fn stop(&self) {
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.iter().for_each(|_| self.send(None));
        threads.into_iter().for_each(|thread| thread.join().expect("copy threads do not panic"));
    }
}

impl Shared {
    fn stream(&self, direction: Direction) -> Result<Arc<Stream>, DeviceError> {
        let mut stream = if direction == Direction::Upload {
            self.uploads.lock()
        } else {
            self.downloads.lock()
        };
        match &*stream {
            Some(stream) => Ok(stream.clone()),
            None => Ok(stream.insert(Arc::new(self.device.stream()?)).clone()),
        }
    }

    /// Queues a copy, as a span of the stream's row if tracing is on.
    ///
    /// # Safety
    ///
    /// As for [`Stream::copy`].
    unsafe fn copy(&self, stream: &Stream, transfer: Transfer) -> Outcome {
        let Transfer { direction, from, to, extent } = transfer;
        // SAFETY: the caller's promise.
        let copy = || unsafe { stream.copy(direction, from, to, extent) };
        let Some(timer) = &self.timer else { return copy() };
        let _alone = self.timing.lock();
        let start = timer.begin(stream);
        copy()?;
        if let Some(start) = start {
            let row = if direction == Direction::Upload { Row::Uploads } else { Row::Downloads };
            timer.end(start, stream, row, Label::Copy { direction, bytes: extent.bytes() });
        }
        Ok(())
    }

    fn finish(&self, Chunk { job, .. }: Chunk, outcome: Outcome) {
        if outcome.is_err() {
            *job.outcome.lock() = outcome;
        }
        if job.chunks_left.fetch_sub(1, AcqRel) == 1
            && let Some(done) = job.done.lock().take()
        {
            done(job.outcome.lock().clone());
            self.open_jobs.fetch_sub(1, Release);
        }
    }
}

impl Transfer {
    /// Pieces that each fit a slot: several whole runs, or a part of one.
    fn chunks(self) -> Vec<Self> {
        let Extent { width, runs } = self.extent;
        let runs_each = (SLOT_BYTES / width).max(1);
        let starts = (0..runs)
            .step_by(runs_each)
            .flat_map(|run| (0..width).step_by(SLOT_BYTES).map(move |byte| (byte, run)));
        let chunk = |(byte, run)| Self {
            from: self.from.offset(byte, run),
            to: self.to.offset(byte, run),
            extent: Extent { width: SLOT_BYTES.min(width - byte), runs: runs_each.min(runs - run) },
            ..self
        };
        starts.map(chunk).collect()
    }
}
