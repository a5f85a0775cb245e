//! Reading tensors straight onto a device.

use std::alloc::Layout;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::io::{HostRange, transfer_on_host, with_io};
use super::session::{PackedTensors, UploadSession};
use super::{BATCH, Packing};
use crate::api::{Handle, element_of};
use crate::copy::{HostSide, StoredIo};
use crate::graph::{KeptLeaf, Mode, Rect};
use crate::memory::{AllocError, Block, BlockOptions, DeviceAllocation, Storage};
use crate::{Collection, Error, Result, Runtime, TaskError};

pub(super) const NAME: &str = "load";

/// A tensor in a file or another source, for [`Runtime::load`].
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    offset: u64,
    len: usize,
    element: Layout,
}

impl Stored {
    /// `len` elements of type `T`, from byte `offset` on.
    pub fn new<T: Pod + Send + Sync>(offset: u64, len: usize) -> Self {
        Self { offset, len, element: Layout::new::<T>() }
    }

    /// The same for elements that are known only by their size, as those of an
    /// [`AnyRegion`](crate::AnyRegion) are.
    pub fn any(offset: u64, len: usize, element_size: usize) -> Result<Self> {
        Ok(Self { offset, len, element: element_of(element_size)? })
    }

    /// Fails if the size exceeds the address space, or the end overflows an offset.
    fn check(&self) -> Result<()> {
        let bytes = self.len.checked_mul(self.element.size());
        let layout =
            bytes.and_then(|bytes| Layout::from_size_align(bytes, self.element.align()).ok());
        match layout.and_then(|layout| self.offset.checked_add(layout.size() as u64)) {
            Some(_) => Ok(()),
            None => Err(Error::TooLarge { rows: self.len, cols: 1 }),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.len * self.element.size()
    }
}

/// A load that is under way.
pub(crate) struct Load<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) device: Option<usize>,
    pub(super) tensors: &'a [Stored],
    packing: Packing,
    io: &'a StoredIo<'a>,
}

impl Load<'_> {
    /// Checks a load's arguments, and calls `load`. The first error or panic of `read` takes
    /// precedence over its result.
    pub fn run<T, E: From<Error> + Send>(
        runtime: &Runtime,
        tensors: impl IntoIterator<Item = Stored>,
        packing: Packing,
        read: impl Fn(u64, &mut [u8]) -> Result<(), E> + Sync,
        load: fn(&Load<'_>) -> Result<T>,
    ) -> Result<T, E> {
        let scheduler = runtime.scheduler();
        scheduler.allow_wait()?;
        let (device, tensors) = (packing.device(scheduler)?, &Vec::from_iter(tensors));
        tensors.iter().try_for_each(Stored::check)?;
        // SAFETY: a load passes buffers that are its own to write.
        let read = |offset, buffer: *mut [u8]| read(offset, unsafe { &mut *buffer });
        let result =
            with_io(scheduler, read, |io| load(&Load { runtime, device, tensors, packing, io }));
        if let Some(device) = device.filter(|_| !matches!(result, Ok(Ok(_)))) {
            scheduler.devices()[device].pool.shrink();
        }
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Loads the tensors as data of the runtime.
    pub fn collection(&self) -> Result<Collection<'static>> {
        self.device.map_or_else(|| self.on_host(), |device| self.on_device(device))
    }

    fn declare(&self, tensor: &Stored) -> Handle {
        let storage = Storage::blank(tensor.element, tensor.len, 1, None)
            .expect("`Load::run` has checked it");
        Handle::new(self.runtime, storage, Rect::of_size(tensor.len, 1))
    }

    fn on_device(&self, device: usize) -> Result<Collection<'static>> {
        let session = UploadSession::new(self.runtime.scheduler(), device, NAME);
        let bytes = self.tensors.iter().map(Stored::bytes).fold(0, usize::saturating_add);
        session.check_budget(bytes).map_err(|cause| TaskError::new(0, NAME.into(), cause))?;
        let alloc = |bytes, options, is_shared| match session.alloc(bytes, options) {
            Ok(block) => Ok(Some(block)),
            Err(AllocError::Failed(error)) => Err(error.into()),
            Err(AllocError::Full) if is_shared => Ok(None),
            Err(AllocError::Full) => self.await_block(&session, bytes, options).map(Some),
        };
        let mut handles = Vec::with_capacity(self.tensors.len());
        self.send(&session, alloc, |batch, allocations| {
            let first = handles.len();
            handles.extend(batch.iter().map(|tensor| self.declare(tensor)));
            let filled = handles[first..].iter().filter(|each| each.bytes() > 0);
            session.add_copies(
                filled.map(|handle| KeptLeaf::Root(handle.part.root())).zip(allocations),
                true,
            );
        })?;
        Ok(Collection::new(self.runtime, handles, Some(device)))
    }

    /// Gets a block by way of a task, which waits for room or fails as any task does.
    fn await_block(
        &self,
        session: &UploadSession<'_>,
        bytes: usize,
        options: BlockOptions,
    ) -> Result<Arc<Block>> {
        let scratch = self.runtime.zeros::<u8>(bytes)?.handle;
        let cell = session.scheduler.dependencies.lock().tree.cell(scratch.part.root()).clone();
        // A trim may free the block before it is taken here.
        loop {
            session.submit_task(&[(scratch.part.clone(), Mode::Reserve)], options);
            session.wait()?;
            if let Some(allocation) = cell.lock().on(session.device).allocation.take() {
                return Ok(allocation.block);
            }
        }
    }

    pub(super) fn on_host(&self) -> Result<Collection<'static>> {
        let handles = self.tensors.iter().map(|tensor| self.declare(tensor)).collect();
        let all = Collection::new(self.runtime, handles, None);
        let filled = self.tensors.iter().zip(&all).filter(|(_, data)| data.bytes() > 0);
        let (tensors, writes): (Vec<&Stored>, Vec<_>) =
            filled.map(|(tensor, data)| (tensor, data.write())).unzip();
        self.runtime.host(writes, |buffers| {
            let ranges = tensors.iter().zip(buffers).map(|(tensor, buffer)| HostRange {
                offset: tensor.offset,
                address: buffer.as_mut_ptr() as u64,
                bytes: buffer.len(),
            });
            // SAFETY: this access holds the buffers.
            unsafe { transfer_on_host(self.runtime.scheduler(), ranges, self.io) };
        })?;
        Ok(all)
    }

    /// Uploads the tensors to blocks from `alloc` (see [`PackedTensors::allocate`]), and waits for
    /// the copies, even after a failure. `keep` gets each batch, with the allocations of its
    /// non-empty tensors.
    pub(super) fn send(
        &self,
        session: &UploadSession<'_>,
        mut alloc: impl FnMut(usize, BlockOptions, bool) -> Result<Option<Arc<Block>>>,
        mut keep: impl FnMut(&[Stored], Vec<DeviceAllocation>),
    ) -> Result<()> {
        // SAFETY: the session, which ends before the load does, waits for the batches.
        let io = unsafe { self.io.unbounded() };
        let has_bytes = |tensor: &&Stored| tensor.bytes() > 0;
        let shares = self.tensors.iter().filter(has_bytes).count() >= self.packing.threshold;
        for batch in self.tensors.chunks(BATCH).take_while(|_| !io.has_failed.load(Relaxed)) {
            let mut packed = PackedTensors::new(self.packing.options, batch.len());
            for tensor in batch.iter().filter(has_bytes) {
                packed.add(HostSide::Stored(tensor.offset), tensor.bytes(), tensor.element.align());
            }
            packed.allocate(shares, &mut alloc).inspect_err(|_| session.wait_quietly())?;
            let allocations = packed.allocations().collect();
            if packed.len() > 0 {
                let placeholder = session.placeholder(|_, _| ()).0;
                // SAFETY: the session waits for the placeholder, and nobody has the tensors before
                // that.
                unsafe { session.send(packed, Some(io), placeholder, |_| ()) };
            }
            keep(batch, allocations);
        }
        session.wait()
    }
}
