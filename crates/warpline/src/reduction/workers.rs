//! The buffers of a reduction on the CPU, which need no tasks of their own.

use std::sync::{Arc, OnceLock};

use warpline_device::Pitched;

use super::buffers::Target;
use crate::graph::Arg;
use crate::memory::Zeroed;
use crate::{BodyError, Cause};

/// A reduction's buffers on the CPU: one for each worker that takes part. A worker runs one task at
/// a time, so its buffer needs no lock.
pub(crate) struct WorkerBuffers {
    pub target: Arc<Target>,
    buffers: Box<[OnceLock<(Zeroed, Arg)>]>,
}

impl WorkerBuffers {
    pub fn new(target: Arc<Target>, workers: usize) -> Self {
        Self { target, buffers: (0..workers).map(|_| OnceLock::new()).collect() }
    }

    /// Points an argument of the data's size at this worker's buffer. Only that worker calls this.
    pub fn resolve(&self, worker: usize, arg: &mut Arg) -> Result<(), Cause> {
        if let Some((_, buffer)) = self.buffers[worker].get() {
            arg.at = buffer.at;
            return Ok(());
        }
        let element = self.target.reducer.element();
        let pitch = arg.rows * element.size();
        let memory = Zeroed::new(pitch * arg.cols, element.align())?;
        arg.at = Pitched { address: memory.address, pitch };
        // SAFETY: the memory is new, and has the argument's size.
        unsafe { self.target.reducer.start(&[*arg], None) }.map_err(Cause::of_error)?;
        self.buffers[worker].get_or_init(|| (memory, *arg));
        Ok(())
    }

    /// # Safety
    ///
    /// All tasks that contribute have finished, and `target` is staged on the host and exclusively
    /// the caller's.
    pub unsafe fn combine_into(&self, target: &Arg) -> Result<(), BodyError> {
        let mut used = self.buffers.iter().filter_map(OnceLock::get);
        // SAFETY: the caller's promise.
        used.try_for_each(|(_, buffer)| unsafe {
            self.target.reducer.combine(target, &[*buffer], None)
        })
    }
}
