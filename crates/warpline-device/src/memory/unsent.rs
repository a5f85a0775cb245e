//! Keeping memory alive for launches that have been accepted, and not given to the driver yet.
//!
//! Freeing memory may wait for the work in its context, but cannot see those launches. All `Device`s of a
//! GPU share its context, so this is kept for the process.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Device, DeviceId};

/// Every [`UnsentLaunches`], by its number, with the frees that wait for it.
static ALL: Mutex<Registry> = Mutex::new(Registry { made: 0, open: Vec::new() });

struct Registry {
    made: u64,
    open: Vec<(u64, DeviceId, Vec<Arc<Free>>)>,
}

/// Runs when it is dropped.
struct Free(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Drop for Free {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|free| free());
    }
}

/// A slice of the device that is dropped while this exists is freed only after this has been dropped.
#[doc(hidden)]
#[derive(Debug)]
pub struct UnsentLaunches(u64);

impl UnsentLaunches {
    pub fn new(device: &Device) -> Self {
        let Registry { made, open } = &mut *ALL.lock();
        *made += 1;
        open.push((*made, device.id(), Vec::new()));
        Self(*made)
    }
}

impl Drop for UnsentLaunches {
    fn drop(&mut self) {
        let mut all = ALL.lock();
        let index = all.open.iter().position(|(number, ..)| *number == self.0);
        let _frees = index.map(|index| all.open.swap_remove(index));
        drop(all);
    }
}

/// Calls `free` once the launches that are unsent now have been sent.
pub(super) fn after_unsent_launches(device: DeviceId, free: impl FnOnce() + Send + Sync + 'static) {
    let free = Arc::new(Free(Some(Box::new(free))));
    let mut all = ALL.lock();
    let own = all.open.iter_mut().filter(|(_, id, _)| *id == device);
    own.for_each(|(.., frees)| frees.push(free.clone()));
    drop(all);
}
