//! Moving many tensors with one call.
//!
//! The caller's thread lays them out in shared blocks and hands them to the copy engine
//! ([`session`]), a few thousand at a time, so that the bus works while the next are made. No task
//! claims them and no launcher sees them. Tensors are uploaded by a task only if they are in use,
//! too few, or find no room. Tensors that have their memory already are filled and stored by
//! [`existing`].

mod buffer;
mod existing;
mod io;
mod load;
mod session;
mod upload;

use std::sync::Arc;

pub use buffer::Buffer;
pub use existing::Existing;
pub(crate) use existing::transfer_existing;
pub(crate) use load::Load;
pub use load::Stored;
pub(crate) use upload::upload;

use crate::graph::Scheduler;
use crate::memory::BlockOptions;
use crate::{Error, Place, Result};

/// The number of tensors in a batch. It is small enough that their records stay in the cache
/// between passes.
const BATCH: usize = 2048;

const MIN_ALIGNMENT: usize = 16;

const MAX_ALIGNMENT: usize = 2 << 20;

/// How [`Runtime::upload_with`](crate::Runtime::upload_with) and
/// [`Runtime::load`](crate::Runtime::load) lay tensors out.
///
/// ```
/// use warpline::{Packing, Place, Runtime};
///
/// let rt = Runtime::builder().devices("sim:2".parse()?).build()?;
/// let packing = Packing::default().place(Place::Device(1)).align(512).threshold(2);
/// rt.upload_with([rt.data(vec![1u8]), rt.data(vec![2])], packing)?;
/// assert_eq!(rt.devices()[1].stats().copies, 1);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Packing {
    place: Option<Place>,
    options: BlockOptions,
    threshold: usize,
}

impl Default for Packing {
    fn default() -> Self {
        Self { place: None, options: BlockOptions::ANY.aligned(MIN_ALIGNMENT), threshold: 64 }
    }
}

impl Packing {
    /// Where the tensors go. The default is the first device if there is one, and otherwise the
    /// CPU.
    pub fn place(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    /// Each tensor that gets memory on the device starts at a multiple of this power of two, and of
    /// 16 in any case.
    pub fn align(self, bytes: usize) -> Self {
        Self { options: BlockOptions { align: bytes, ..self.options }, ..self }
    }

    /// Tensors share device memory if at least this many of them need memory. Fewer get a buffer
    /// each. The default is 64.
    pub fn threshold(self, tensors: usize) -> Self {
        Self { threshold: tensors, ..self }
    }

    /// Uses managed memory, which the host fills by a plain copy. The driver moves each page when
    /// the device first touches it, which is slower than an upload. It is off by default.
    ///
    /// It counts against the budget, and more than the device has free is refused.
    pub fn managed(self, is_managed: bool) -> Self {
        Self { options: BlockOptions { is_managed, ..self.options }, ..self }
    }

    /// The device that the tensors go to, if any.
    fn device(self, scheduler: &Arc<Scheduler>) -> Result<Option<usize>> {
        let align = self.options.align;
        if !align.is_power_of_two() || align > MAX_ALIGNMENT {
            let expected = "a power of two, and at most 2 MiB";
            return Err(Error::Setting { setting: "the alignment", expected });
        }
        let device = match self.place {
            None => scheduler.default_device(),
            Some(Place::Cpu) => None,
            Some(Place::Device(index)) => Some(index),
        };
        device.map(|index| scheduler.start_device(index).map(|_| index)).transpose()
    }
}
