//! What bodies keep with one stream: library handles, a workspace, tables and status words.

use std::any::Any;
use std::cell::{Cell, OnceCell};

use warpline_device::{
    Capture, Device, DeviceError, DeviceSlice, Direction, Extent, Nodes, Pinned, Stream,
};

const PAGE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct StreamResources {
    pub states: Vec<Box<dyn Any>>,
    /// The last one is in use. Only a graph keeps the earlier ones, which its nodes still point
    /// into.
    pub workspaces: Vec<DeviceSlice<u8>>,
    /// The last one is being filled.
    pages: Vec<Page>,
}

/// Device memory for tables and status words, with as much pinned memory to fill it from.
struct Page {
    on_device: DeviceSlice<u8>,
    on_host: Pinned,
    used: usize,
    last_user: u64,
}

/// Sequence numbers on a body's stream: the body's own, and the last to have retired.
#[derive(Clone, Copy)]
pub(crate) struct StreamProgress {
    pub now: u64,
    pub retired: u64,
}

/// The same number of bytes on the device and in pinned memory.
#[derive(Clone, Copy)]
pub(crate) struct MirroredBuffer {
    pub on_device: u64,
    pub on_host: u64,
}

impl MirroredBuffer {
    /// These bytes count as kernel arguments, not as data, in the device's statistics.
    ///
    /// # Safety
    ///
    /// Both sides have these bytes, and nothing else uses them until the copy has run.
    pub unsafe fn upload(self, stream: &Stream, bytes: usize) -> Result<(), DeviceError> {
        let run = Extent { width: bytes, runs: 1 };
        let (from, to) = (run.packed_at(self.on_host), run.packed_at(self.on_device));
        // SAFETY: the caller's promise.
        unsafe { stream.copy_padded(Direction::Upload, from, to, run, bytes) }
    }
}

impl StreamResources {
    /// Allocates a buffer that belongs to the body's task until it retires.
    pub fn mirrored(
        &mut self,
        device: &Device,
        (bytes, align): (usize, usize),
        progress: StreamProgress,
    ) -> Result<MirroredBuffer, DeviceError> {
        let (align, needed) = (align.max(16), bytes.saturating_add(align.max(16)));
        if self.pages.last().is_none_or(|page| page.on_device.len() - page.used < needed) {
            let is_free =
                |page: &Page| page.last_user <= progress.retired && page.on_device.len() >= needed;
            let page = match self.pages.iter().position(is_free) {
                Some(index) => Page { used: 0, ..self.pages.remove(index) },
                None => Page::new(device, needed.max(PAGE_BYTES))?,
            };
            self.pages.push(page);
        }
        let page = self.pages.last_mut().expect("a page was just added");
        let start = page.on_device.address();
        let offset = (start + page.used as u64).next_multiple_of(align as u64) - start;
        (page.used, page.last_user) = (offset as usize + bytes, progress.now);
        Ok(MirroredBuffer { on_device: start + offset, on_host: page.on_host.address() + offset })
    }

    /// Queues a copy of all mirrored buffers to the device.
    ///
    /// # Safety
    ///
    /// The resources live until the copies have run, and no work uses them meanwhile.
    pub unsafe fn upload(&self, stream: &Stream) -> Result<(), DeviceError> {
        self.pages.iter().try_for_each(|page| {
            let all = MirroredBuffer {
                on_device: page.on_device.address(),
                on_host: page.on_host.address(),
            };
            // SAFETY: the caller's promise.
            unsafe { all.upload(stream, page.used) }
        })
    }
}

impl Page {
    fn new(device: &Device, bytes: usize) -> Result<Self, DeviceError> {
        let (on_device, on_host) = (device.alloc_workspace(bytes)?, device.alloc_pinned(bytes)?);
        Ok(Self { on_device, on_host, used: 0, last_user: 0 })
    }
}

/// One stream of a capture, while a step is captured on it.
pub(crate) struct CaptureStream<'a> {
    pub capture: &'a Capture,
    pub index: usize,
    /// The nodes of the last step that used the stream's resources.
    pub last_user: &'a Nodes,
    pub has_resources: Cell<bool>,
    pub order_error: OnceCell<DeviceError>,
}

impl<'a> CaptureStream<'a> {
    pub fn stream(&self) -> &'a Stream {
        self.capture.stream(self.index)
    }

    /// Orders the step after `last_user`. Call before it uses the stream's handles, workspace or
    /// states.
    pub fn claim_resources(&self) {
        if !self.has_resources.replace(true)
            && let Err(error) = self.capture.also_follow(self.index, self.last_user)
        {
            self.order_error.get_or_init(|| error);
        }
    }
}
