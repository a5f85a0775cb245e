//! The host memory of one datum.

use std::alloc::Layout;
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use warpline_device::{Extent, Pitched};

use super::host::{CACHE_LINE, HUGE_PAGE, MappedPool, Mapping, PinnedBuffer, PinnedPool, Zeroed};
use crate::graph::drop_quietly;
use crate::reduction::{Target, WorkerBuffers};
use crate::{Cause, Error, Result, TaskError};

/// Accessed only through raw addresses, since tasks on different cells write it at the same time.
pub(crate) struct Storage {
    pub element: Layout,
    /// In bytes.
    pitch: usize,
    kind: Kind,
}

/// Kept small, since every datum has one.
enum Kind {
    Owned(Allocation),
    Borrowed {
        address: u64,
        read_only: bool,
    },
    Blank {
        bytes: usize,
        zeros: OnceLock<Box<Zeroed>>,
    },
    Pinned(Box<PinnedStorage>),
    Mapped(Box<MappedStorage>),
    /// A reduction's buffer, which starts blank.
    Buffer(Box<BufferStorage>),
    /// No memory of its own. Each worker that contributes to it uses a separate buffer.
    PerWorker(Arc<WorkerBuffers>),
    /// No elements, and the user's value, which is only kept alive here.
    Value {
        _value: UserValue,
    },
}

struct UserValue(Option<Arc<dyn Send + Sync>>);

impl Drop for UserValue {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}

/// Memory from the global allocator, such as that of a `Vec` whose elements need no drop.
struct Allocation {
    address: u64,
    layout: Layout,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the memory is the global allocator's, with this layout.
            unsafe { std::alloc::dealloc(self.address as *mut u8, self.layout) };
        }
    }
}

struct BufferStorage {
    bytes: usize,
    zeros: OnceLock<Box<Zeroed>>,
    target: Arc<Target>,
}

struct PinnedStorage {
    bytes: usize,
    pool: Arc<PinnedPool>,
    buffer: OnceLock<PinnedBuffer>,
}

struct MappedStorage {
    bytes: usize,
    pool: Arc<MappedPool>,
    mapping: OnceLock<Mapping>,
}

impl Storage {
    pub fn owned<T: Pod + Send + Sync>(values: Vec<T>, pitch: usize) -> Self {
        let layout = Layout::array::<T>(values.capacity()).expect("a vector's layout is valid");
        let address = ManuallyDrop::new(values).as_mut_ptr() as u64;
        Self::new(Layout::new::<T>(), pitch, Kind::Owned(Allocation { address, layout }))
    }

    /// # Safety
    ///
    /// The memory stays borrowed until the datum's last task has finished.
    pub unsafe fn borrowed(element: Layout, at: Pitched, read_only: bool) -> Self {
        Self { element, pitch: at.pitch, kind: Kind::Borrowed { address: at.address, read_only } }
    }

    /// # Safety
    ///
    /// The extent may be read at `from`. Its runs have `rows` elements each, unless it is empty.
    pub unsafe fn copy_of(
        element: Layout,
        rows: usize,
        extent: Extent,
        from: Pitched,
    ) -> Result<Self> {
        let too_large = || Error::TooLarge { rows, cols: extent.runs };
        let layout =
            Layout::from_size_align(extent.bytes(), element.align()).map_err(|_| too_large())?;
        let mut address = element.align() as u64;
        if layout.size() > 0 {
            // SAFETY: the size is not zero.
            address = unsafe { std::alloc::alloc(layout) } as u64;
            if address == 0 {
                return Err(
                    TaskError::new(0, "copy".into(), Cause::HostMemory(layout.size())).into()
                );
            }
            // SAFETY: the caller's promise, and the allocation is new.
            unsafe { extent.copy_on_host(from, extent.packed_at(address)) };
        }
        Ok(Self::new(element, rows, Kind::Owned(Allocation { address, layout })))
    }

    /// Zeros that have no memory yet, and will get it from `pinned` if that is given.
    pub fn blank(
        element: Layout,
        rows: usize,
        cols: usize,
        pinned: Option<Arc<PinnedPool>>,
    ) -> Result<Self> {
        let size = rows.checked_mul(cols.max(1)).and_then(|len| len.checked_mul(element.size()));
        let layout = size.and_then(|size| Layout::from_size_align(size, element.align()).ok());
        layout.ok_or(Error::TooLarge { rows, cols })?;
        let bytes = rows * cols * element.size();
        let kind = match pinned {
            Some(pool) if bytes > 0 => {
                Kind::Pinned(Box::new(PinnedStorage { bytes, pool, buffer: OnceLock::new() }))
            }
            _ => Kind::Blank { bytes, zeros: OnceLock::new() },
        };
        Ok(Self::new(element, rows, kind))
    }

    /// Makes blank storage take its memory from `pool`, if it is at least a huge page in size.
    pub fn mapped(mut self, pool: &Arc<MappedPool>) -> Self {
        if let Kind::Blank { bytes: bytes @ HUGE_PAGE.., .. } = self.kind
            && self.element.align() <= HUGE_PAGE
        {
            self.kind = Kind::Mapped(Box::new(MappedStorage {
                bytes,
                pool: pool.clone(),
                mapping: OnceLock::new(),
            }));
        }
        self
    }

    /// Holds nothing, and so only orders the tasks that use it.
    pub fn empty() -> Self {
        Self::owned(Vec::<u8>::new(), 0)
    }

    /// It must not be dropped under the submission lock.
    pub fn value(value: Arc<dyn Send + Sync>) -> Self {
        Self::new(Layout::new::<u8>(), 0, Kind::Value { _value: UserValue(Some(value)) })
    }

    pub fn buffer(target: Arc<Target>) -> Self {
        let (element, rows) = (target.reducer.element(), target.rect.rows.len());
        let (bytes, zeros) = (target.rect.extent(element.size()).bytes(), OnceLock::new());
        Self::new(element, rows, Kind::Buffer(Box::new(BufferStorage { bytes, zeros, target })))
    }

    /// For either kind of a reduction's buffer.
    pub fn reduction_target(&self) -> Option<&Target> {
        match &self.kind {
            Kind::Buffer(buffer) => Some(&buffer.target),
            Kind::PerWorker(buffers) => Some(&buffers.target),
            _ => None,
        }
    }

    pub fn per_worker(buffers: Arc<WorkerBuffers>) -> Self {
        Self::new(Layout::new::<u8>(), 0, Kind::PerWorker(buffers))
    }

    pub fn worker_buffers(&self) -> Option<&WorkerBuffers> {
        if let Kind::PerWorker(buffers) = &self.kind { Some(buffers) } else { None }
    }

    fn new(element: Layout, pitch: usize, kind: Kind) -> Self {
        Self { element, pitch: pitch.saturating_mul(element.size()), kind }
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.kind, Kind::Borrowed { read_only: true, .. })
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.kind, Kind::Borrowed { .. })
    }

    pub fn is_blank(&self) -> bool {
        matches!(
            self.kind,
            Kind::Blank { .. } | Kind::Buffer(_) | Kind::Pinned(_) | Kind::Mapped(_)
        )
    }

    pub fn is_from(&self, pinned: &Arc<PinnedPool>) -> bool {
        matches!(&self.kind, Kind::Pinned(own) if Arc::ptr_eq(&own.pool, pinned))
    }

    /// The first element, unless there is no host memory yet.
    #[inline(always)]
    pub fn start(&self) -> Option<Pitched> {
        let address = match &self.kind {
            Kind::Owned(Allocation { address, .. }) | Kind::Borrowed { address, .. } => *address,
            Kind::Blank { zeros, .. } => zeros.get()?.address,
            Kind::Buffer(buffer) => buffer.zeros.get()?.address,
            Kind::Pinned(pinned) => pinned.buffer.get()?.address,
            Kind::Mapped(mapped) => mapped.mapping.get()?.address,
            Kind::PerWorker(_) => return None,
            Kind::Value { .. } => self.element.align() as u64,
        };
        Some(Pitched { address, pitch: self.pitch })
    }

    /// Gives blank storage its host memory. The caller is about to write `overwritten` of its
    /// bytes.
    pub fn allocate(&self, overwritten: usize) -> Result<(), Cause> {
        let fill = |bytes: usize, zeros: &OnceLock<Box<Zeroed>>| {
            Zeroed::new(bytes, self.element.align())
                .map(|new| _ = zeros.get_or_init(|| Box::new(new)))
        };
        match &self.kind {
            Kind::Blank { bytes, zeros } if zeros.get().is_none() => fill(*bytes, zeros)?,
            Kind::Buffer(buffer) if buffer.zeros.get().is_none() => {
                fill(buffer.bytes, &buffer.zeros)?
            }
            Kind::Pinned(pinned) if pinned.buffer.get().is_none() => {
                let PinnedStorage { bytes, pool, buffer } = &**pinned;
                let new = pool
                    .take(*bytes, self.element.align().max(CACHE_LINE))
                    .map_err(Cause::Device)?;
                if overwritten < *bytes {
                    // SAFETY: the buffer has these bytes, and nobody else has the buffer.
                    unsafe { (new.address as *mut u8).write_bytes(0, *bytes) };
                }
                buffer.get_or_init(|| new);
            }
            Kind::Mapped(mapped) if mapped.mapping.get().is_none() => {
                let MappedStorage { bytes, pool, mapping } = &**mapped;
                let new =
                    pool.take(*bytes, overwritten >= *bytes).ok_or(Cause::HostMemory(*bytes))?;
                mapping.get_or_init(|| new);
            }
            _ => {}
        }
        Ok(())
    }
}
