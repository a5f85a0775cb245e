//! Laying tensors out side by side on a device, and sending them there.

use std::sync::Arc;

use warpline_device::Extent;

use super::MIN_ALIGNMENT;
use crate::copy::{CopyBatch, CopyKind, CopyRequest, CopyResult, HostSide, StoredIo};
use crate::gpu::DeviceState;
use crate::graph::{
    AcquireChannel, Acquired, DependencyState, FailureLog, FlushGuard, Internal, Job, KeptLeaf,
    Mode, Part, Request, Scheduler, TaskGroup, TaskRef,
};
use crate::memory::{
    AllocError, Block, BlockOptions, DeviceAllocation, DeviceCopy, Pin, push_ahead,
};
use crate::{Cause, Result};

/// The largest shared block. A larger one saves no time, and keeps more memory from being freed.
const MAX_SHARED: usize = 1 << 30;

/// Tensors that are not empty, on their way to one device.
pub(super) struct PackedTensors {
    requests: Vec<CopyRequest>,
    options: BlockOptions,
    /// In the order of the requests, each with the number of requests that it holds.
    blocks: Vec<(Pin<Block>, usize)>,
}

impl PackedTensors {
    pub fn new(options: BlockOptions, capacity: usize) -> Self {
        let (requests, options) = (Vec::with_capacity(capacity), options.aligned(MIN_ALIGNMENT));
        Self { requests, options, blocks: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    #[inline(always)]
    pub fn add(&mut self, host: HostSide, bytes: usize, align: usize) {
        let extent = Extent { width: bytes, runs: 1 };
        self.options = self.options.aligned(align);
        push_ahead(
            &mut self.requests,
            CopyRequest { host, device: extent.packed_at(0), extent, slack: 0, chunk_id: 0 },
        );
    }

    /// Gives each tensor its place: in blocks that they share, or else in one of its own.
    ///
    /// The last argument of `alloc` says whether the block is shared. If so, `alloc` may return
    /// `None`, and is then asked for a block of half the size.
    pub fn allocate<E>(
        &mut self,
        shares: bool,
        mut alloc: impl FnMut(usize, BlockOptions, bool) -> Result<Option<Arc<Block>>, E>,
    ) -> Result<(), E> {
        let mask = self.options.align - 1;
        let room = |request: &CopyRequest| (request.extent.width + mask) & !mask;
        let (mut rest, mut max_bytes) = (&mut self.requests[..], MAX_SHARED);
        while let Some(first) = rest.first() {
            let (mut count, mut bytes) = (1, room(first));
            while let Some(next) = rest.get(count).filter(|_| shares)
                && bytes.saturating_add(room(next)) <= max_bytes
            {
                (count, bytes) = (count + 1, bytes + room(next));
            }
            let Some(block) = alloc(bytes, self.options, count > 1)? else {
                max_bytes = bytes / 2;
                continue;
            };
            max_bytes = MAX_SHARED;
            let mut address = block.address;
            for request in rest.split_off_mut(..count).expect("they were counted") {
                (request.device.address, request.chunk_id) = (address, block.chunk_id());
                request.slack = (room(request) - request.extent.width) as u32;
                address += room(request) as u64;
            }
            self.blocks.push((Pin::new(&block), count));
        }
        Ok(())
    }

    /// The allocation of each tensor, in order. Call after `allocate`.
    pub fn allocations(&self) -> impl Iterator<Item = DeviceAllocation> {
        let blocks =
            self.blocks.iter().flat_map(|(block, count)| std::iter::repeat_n(block.get(), *count));
        let allocation = |(request, block): (&CopyRequest, &Arc<Block>)| DeviceAllocation {
            block: block.clone(),
            at: request.device,
            slack: request.slack,
        };
        self.requests.iter().zip(blocks).map(allocation)
    }
}

/// The copies and tasks that one upload or load has started. Dropping it waits for them.
pub(super) struct UploadSession<'a> {
    pub scheduler: &'a Arc<Scheduler>,
    pub device: usize,
    name: &'static str,
    group: Arc<TaskGroup>,
    began: u64,
    _flush: FlushGuard,
}

impl<'a> UploadSession<'a> {
    pub fn new(scheduler: &'a Arc<Scheduler>, device: usize, name: &'static str) -> Self {
        let (began, _flush) = (FailureLog::now(), scheduler.flush());
        Self { scheduler, device, name, group: Arc::default(), began, _flush }
    }

    pub fn state(&self) -> &'a DeviceState {
        &self.scheduler.devices()[self.device]
    }

    fn request(&self, job: Job) -> Request<'_> {
        Request { name: self.name.into(), scope: Some(&self.group), job, ..Request::default() }
    }

    /// Acquires a *placeholder*: a task without claims that stands for a batch of copies. `enter`
    /// gets it under the submission lock, to make it the last writer of the batch's tensors.
    pub fn placeholder<R>(
        &self,
        enter: impl FnOnce(&mut DependencyState, TaskRef) -> R,
    ) -> (Acquired, R) {
        let channel = AcquireChannel::new();
        let result = self.scheduler.with_submit_guard(|guard| {
            let placeholder = guard.submit(Internal::After(&[]), self.request(channel.job()));
            enter(guard.state, placeholder)
        });
        (channel.wait(), result)
    }

    /// Submits a task that has the launcher make room for its claims, and upload what they read.
    pub fn submit_task(&self, claims: &[(Part, Mode)], options: BlockOptions) {
        let request = Request { device: Some(self.device), ..self.request(Job::Upload(options)) };
        self.scheduler.with_submit_guard(|guard| guard.submit(Internal::Claims(claims), request));
    }

    pub fn alloc(&self, bytes: usize, options: BlockOptions) -> Result<Arc<Block>, AllocError> {
        self.state().pool.alloc(bytes, options, true).map(Arc::new)
    }

    /// Makes these the leaves' copies on the device. With `is_only`, the host lacks their contents.
    pub fn add_copies(
        &self,
        copies: impl Iterator<Item = (KeptLeaf, DeviceAllocation)>,
        is_only: bool,
    ) {
        let (tree, device) = (&mut self.scheduler.dependencies.lock().tree, self.device);
        copies.for_each(|(leaf, allocation)| {
            tree.add_copy(&leaf, DeviceCopy { allocation, device, is_only })
        });
        self.state().pool.note_new_cells();
    }

    /// Tensors that exceed the budget together could only evict each other.
    pub fn check_budget(&self, needed: usize) -> Result<(), Cause> {
        let pool = &self.state().pool;
        if needed == 0 || needed <= pool.budget().map_err(Cause::Device)? {
            Ok(())
        } else {
            Err(pool.usage().failure(needed))
        }
    }

    /// Sends tensors that have their blocks. Their placeholder finishes when they have arrived. If
    /// the copy fails, `undo` runs first.
    ///
    /// # Safety
    ///
    /// The tensors' host memory and their storage stay as they are until the placeholder has finished.
    pub unsafe fn send(
        &self,
        PackedTensors { requests, options, blocks }: PackedTensors,
        io: Option<&'static StoredIo<'static>>,
        mut placeholder: Acquired,
        undo: impl FnOnce(&Scheduler) + Send + 'static,
    ) {
        let kind = if options.is_managed { CopyKind::ManagedUpload } else { CopyKind::Upload };
        let done = move |result: CopyResult| {
            drop(blocks);
            if let Err(error) = result {
                undo(placeholder.scheduler());
                placeholder.fail(Cause::Device(error));
            }
            drop(placeholder);
        };
        // SAFETY: the caller's promise, and `done` keeps the blocks.
        unsafe { self.state().copy_engine.start(CopyBatch { kind, requests, io }, done) };
    }

    /// Waits for everything started so far, and leaves any failure to a later wait.
    pub fn wait_quietly(&self) {
        self.scheduler.workers.end_pause(&self.scheduler.progress);
        self.group.progress.wait_for_all();
    }

    /// Waits for everything started so far, and returns the earliest failure. The caller must pass
    /// that on to the user.
    pub fn wait(&self) -> Result<()> {
        self.wait_quietly();
        self.group.failures.result_since(self.began)
    }
}

impl Drop for UploadSession<'_> {
    fn drop(&mut self) {
        self.wait_quietly();
    }
}
