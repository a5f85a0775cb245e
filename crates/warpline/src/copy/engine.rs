//! Moving pageable memory at the speed of the bus.
//!
//! The driver copies pageable memory through one buffer on one thread, at a fifth of what the bus
//! can carry. Here a batch of requests is cut and packed into chunks, and several threads each pass
//! theirs through two pinned slots: while the device works on one, the thread works on the other.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Direction, Extent, Pitched, Stream};

use super::coalesce::Coalescer;
use super::request::{CopyRequest, Pack, StoredIo, pack};
use super::thread::CopyThread;
use crate::graph::spawn;
use crate::trace::{Label, Row, Timer};

/// Small enough to stay in a core's cache, and large enough to hide the driver calls.
pub(crate) const SLOT_BYTES: usize = 2 << 20;

/// Eight threads saturate the bus from resident memory. Files and fresh pages need more.
const MAX_THREADS: usize = 14;

/// The kernel's copy out of a file is much slower unless both slots stay in the cache.
const READ_BYTES: usize = SLOT_BYTES / 2;

/// A shorter read does not pay for its copy.
const MIN_READ_BYTES: usize = 128 << 10;

/// A stored tensor is cut only at multiples of this.
const READ_ALIGNMENT: usize = 4 << 10;

pub(crate) type CopyResult = Result<(), DeviceError>;

type Done = Box<dyn FnOnce(CopyResult) + Send>;

/// Requests that succeed or fail together.
pub(crate) struct CopyBatch {
    pub kind: CopyKind,
    /// There is at least one, and none is empty.
    pub requests: Vec<CopyRequest>,
    /// Not really `'static`: the caller of [`CopyEngine::start`] guarantees the lifetime.
    pub io: Option<&'static StoredIo<'static>>,
}

impl CopyBatch {
    /// The most bytes of one copy. A short read is cut so that idle threads each get as much.
    fn limit(&self, threads: usize, are_idle: bool) -> usize {
        if self.io.is_none() || self.kind == CopyKind::Download {
            return SLOT_BYTES;
        }
        let bytes: usize = self.requests.iter().map(|request| request.extent.bytes()).sum();
        if !are_idle || bytes > threads * READ_BYTES {
            return READ_BYTES;
        }
        // With two rounds, the bus works while the second is read.
        let rounds = bytes.div_ceil(threads * READ_BYTES / 2);
        bytes.div_ceil(threads * rounds).next_multiple_of(READ_ALIGNMENT).max(MIN_READ_BYTES)
    }
}

/// Where a batch goes, and when it is done.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CopyKind {
    /// Done when it is queued on the [upload stream](CopyEngine::upload_stream). After a failure, a
    /// part of it may be queued.
    QueuedUpload,
    /// Done when nothing touches either side any more. The same holds for the kinds below.
    Upload,
    /// The threads write directly to the device's addresses. The requests have no gaps.
    ManagedUpload,
    Download,
}

impl CopyKind {
    pub(super) fn direction(self) -> Direction {
        if self == Self::Download { Direction::Download } else { Direction::Upload }
    }
}

/// One copy between a device and pinned memory.
pub(super) struct PinnedCopy {
    pub direction: Direction,
    pub from: Pitched,
    pub to: Pitched,
    pub extent: Extent,
    pub data_bytes: usize,
}

pub(crate) struct CopyEngine {
    runtime: u64,
    /// For uploads, and for downloads.
    pub(super) coalescers: [Coalescer; 2],
    shared: Arc<Shared>,
    cores: usize,
    /// `None` ends one thread.
    chunks: (Sender<Option<Chunk>>, Receiver<Option<Chunk>>),
    threads: Mutex<Vec<JoinHandle<()>>>,
}

pub(super) struct Shared {
    pub device: Device,
    uploads: Mutex<Option<Arc<Stream>>>,
    downloads: Mutex<Option<Arc<Stream>>>,
    open_batches: AtomicUsize,
    timer: Option<Arc<Timer>>,
    /// Keeps other threads' copies out of a span of the trace.
    timing: Mutex<()>,
}

pub(super) struct Chunk {
    requests: Range<usize>,
    pub open: Arc<OpenBatch>,
}

/// A batch that has started and not yet finished.
pub(super) struct OpenBatch {
    pub batch: CopyBatch,
    /// Whether it is a read that is cut finer than usual.
    pub is_short: bool,
    chunks_left: AtomicUsize,
    pub result: Mutex<CopyResult>,
    done: Mutex<Option<Done>>,
}

impl Chunk {
    pub fn pack(&self) -> Pack<'_> {
        Pack(&self.open.batch.requests[self.requests.clone()])
    }
}

impl CopyEngine {
    pub fn new(runtime: u64, device: Device, threads: usize, timer: Option<Arc<Timer>>) -> Self {
        let (uploads, downloads, open_batches, timing) = Default::default();
        Self {
            runtime,
            coalescers: Default::default(),
            shared: Arc::new(Shared { device, uploads, downloads, open_batches, timer, timing }),
            cores: threads,
            chunks: crossbeam_channel::unbounded(),
            threads: Mutex::default(),
        }
    }

    /// # Safety
    ///
    /// The requests' host sides and their storage are valid until `done`, and their device sides until
    /// the copies have run.
    pub unsafe fn start(
        &self,
        mut batch: CopyBatch,
        done: impl FnOnce(CopyResult) + Send + 'static,
    ) {
        let limit = batch.limit(self.cores.min(MAX_THREADS), self.is_idle());
        let packs = pack(&mut batch.requests, batch.kind.direction(), limit);
        let open = Arc::new(OpenBatch {
            batch,
            is_short: limit < READ_BYTES,
            chunks_left: AtomicUsize::new(packs.len()),
            result: Mutex::new(Ok(())),
            done: Mutex::new(Some(Box::new(done))),
        });
        self.shared.open_batches.fetch_add(1, Relaxed);
        // The first thread started with the device. If no more can start, the copies are only
        // slower.
        let _ = self
            .start_threads((self.chunks.0.len() + packs.len()).min(MAX_THREADS).min(self.cores));
        for requests in packs {
            self.send(Some(Chunk { requests, open: open.clone() }));
        }
    }

    /// Queues an upload from pinned memory on the upload stream, without using a slot.
    ///
    /// # Safety
    ///
    /// Both sides are valid until the copy has run.
    pub unsafe fn upload_pinned(&self, from: Pitched, to: Pitched, extent: Extent) -> CopyResult {
        let (direction, data_bytes) = (Direction::Upload, extent.bytes());
        let stream = self.shared.stream(direction)?;
        // SAFETY: the caller's promise.
        unsafe { self.shared.copy(&stream, PinnedCopy { direction, from, to, extent, data_bytes }) }
    }

    /// Uploads a few bytes of pageable memory from this thread, and waits for them.
    ///
    /// # Safety
    ///
    /// The caller may write as many bytes at `to`.
    pub unsafe fn upload_and_wait(&self, bytes: &[u8], to: u64) -> CopyResult {
        let extent = Extent { width: bytes.len(), runs: 1 };
        let (from, to) = (extent.packed_at(bytes.as_ptr() as u64), extent.packed_at(to));
        let stream = self.shared.stream(Direction::Upload)?;
        // SAFETY: the caller's promise, and the copy is over before this returns.
        let copy = || unsafe { stream.copy(Direction::Upload, from, to, extent) };
        self.shared.timed(&stream, Direction::Upload, bytes.len(), copy)?;
        stream.synchronize()
    }

    /// Queues a copy from another device on the upload stream.
    ///
    /// # Safety
    ///
    /// As for [`Stream::copy_from_peer`].
    pub unsafe fn copy_from_peer(
        &self,
        source: &Device,
        from: Pitched,
        to: Pitched,
        extent: Extent,
    ) -> CopyResult {
        let stream = self.shared.stream(Direction::Upload)?;
        // SAFETY: the caller's promise.
        let copy = || unsafe { stream.copy_from_peer(source, from, to, extent) };
        self.shared.timed(&stream, Direction::Upload, extent.bytes(), copy)
    }

    pub fn start_threads(&self, wanted: usize) -> CopyResult {
        let mut threads = self.threads.lock();
        while threads.len() < wanted {
            let (shared, chunks) = (self.shared.clone(), self.chunks.1.clone());
            let main = move || CopyThread::new(shared).run(&chunks);
            threads.push(spawn(self.runtime, "warpline-copy", main)?);
        }
        Ok(())
    }

    fn send(&self, chunk: Option<Chunk>) {
        self.chunks.0.send(chunk).expect("the engine keeps a receiver");
    }

    pub fn upload_stream(&self) -> Option<Arc<Stream>> {
        self.shared.uploads.lock().clone()
    }

    /// If this is true, every `done` callback has returned.
    pub fn is_idle(&self) -> bool {
        self.shared.open_batches.load(Acquire) == 0
    }

    pub fn stop(&self) {
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.iter().for_each(|_| self.send(None));
        threads.into_iter().for_each(|thread| thread.join().expect("copy threads do not panic"));
    }
}

impl Shared {
    pub fn stream(&self, direction: Direction) -> Result<Arc<Stream>, DeviceError> {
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

    /// # Safety
    ///
    /// As for [`Stream::copy`].
    pub unsafe fn copy(&self, stream: &Stream, pinned: PinnedCopy) -> CopyResult {
        let PinnedCopy { direction, from, to, extent, data_bytes } = pinned;
        // SAFETY: the caller's promise.
        let copy = || unsafe {
            stream.copy_padded(direction, from, to, extent, extent.bytes() - data_bytes)
        };
        self.timed(stream, direction, data_bytes, copy)
    }

    /// Queues a copy, as a span of the stream's row if tracing is on.
    fn timed(
        &self,
        stream: &Stream,
        direction: Direction,
        bytes: usize,
        copy: impl FnOnce() -> CopyResult,
    ) -> CopyResult {
        let Some(timer) = &self.timer else { return copy() };
        let _timing = self.timing.lock();
        let start = timer.begin(stream);
        copy()?;
        if let Some(start) = start {
            let row = if direction == Direction::Upload { Row::Uploads } else { Row::Downloads };
            timer.end(start, stream, row, Label::Copy { direction, bytes });
        }
        Ok(())
    }

    pub fn finish(&self, Chunk { open, .. }: Chunk, result: CopyResult) {
        if result.is_err() {
            *open.result.lock() = result;
        }
        if open.chunks_left.fetch_sub(1, AcqRel) == 1
            && let Some(done) = open.done.lock().take()
        {
            done(open.result.lock().clone());
            self.open_batches.fetch_sub(1, Release);
        }
    }
}
