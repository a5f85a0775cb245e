//! Handles are numbers that are never used twice, so a stale one is an error and not a dangling pointer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rustc_hash::FxBuildHasher;

use crate::status::warpline_status::WARPLINE_BAD_HANDLE;
use crate::status::{Failure, Result};

/// Lower numbers are free for what is built in. All tables share the counter.
static NEXT: AtomicU64 = AtomicU64::new(1 << 10);

/// The live objects of one kind. No object is used or dropped under its lock.
pub struct Table<T> {
    kind: &'static str,
    objects: RwLock<HashMap<u64, Arc<T>, FxBuildHasher>>,
}

impl<T> Table<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, objects: RwLock::new(HashMap::with_hasher(FxBuildHasher)) }
    }

    pub fn insert(&self, object: T) -> u64 {
        let id = NEXT.fetch_add(1, Relaxed);
        self.objects.write().insert(id, Arc::new(object));
        id
    }

    /// The object lives on while the result does, even if another thread releases it.
    #[inline]
    pub fn get(&self, id: u64) -> Result<Arc<T>> {
        self.objects.read().get(&id).cloned().ok_or_else(|| self.refusal(id))
    }

    /// Does nothing for a null handle.
    pub fn release(&self, id: u64) -> Result {
        let removed = self.objects.write().remove(&id);
        if removed.is_some() || id == 0 { Ok(()) } else { Err(self.refusal(id)) }
    }

    #[cold]
    fn refusal(&self, id: u64) -> Failure {
        let fault = if id == 0 { "is null" } else { "has been released, or was never one" };
        Failure::new(WARPLINE_BAD_HANDLE, format!("the {} handle {fault}", self.kind))
    }
}
