//! Tensors on the host that are their file's pages.

use std::fmt;
use std::sync::Arc;

use crate::catalog::Entry;
use crate::{Model, Result};

/// Fewer bytes are read sooner than they are mapped and touched.
const MIN_MAPPED_BYTES: usize = 32 << 10;

/// A tensor from [`Model::map`]. Its bytes may be read and written for as long as this or a clone
/// lives, and neither affects the file.
#[derive(Clone)]
pub struct Mapped {
    address: u64,
    _mapping: Arc<dyn Send + Sync>,
}

impl Mapped {
    /// The address of the first byte. It is aligned only as far as its position in the file is, and
    /// older files do not align their tensors.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl fmt::Debug for Mapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Model {
    /// Maps the [`tensors`](Self::tensors) into the host's memory, where each page is read when it
    /// is first touched. They keep their values if a file is replaced, overwritten or truncated.
    ///
    /// A tensor is `None` if it has to be [loaded](Self::load_buffers) instead: it is small, cast
    /// or not contiguous, or its file cannot be guarded against writers. That takes Linux, a local
    /// file system, and a file of the user's own.
    ///
    /// ```
    /// let model = warpline_weights::Model::open("tests/tiny")?;
    /// assert!(model.map()?.iter().all(Option::is_none)); // too small
    /// # Ok::<(), warpline_weights::Error>(())
    /// ```
    pub fn map(&self) -> Result<Vec<Option<Mapped>>> {
        let catalog = &self.catalog;
        let mut mapped = Vec::with_capacity(catalog.entries.len());
        // Neighbours share a mapping.
        for run in catalog.entries.chunk_by(Entry::is_before) {
            let (first, bytes) = (&run[0], run.iter().map(|entry| entry.bytes).sum());
            let (source, offset) = self.files.locate(first.offset);
            let is_worth_it = first.gather.is_none() && bytes >= MIN_MAPPED_BYTES;
            let whole = is_worth_it.then(|| source.map(offset, bytes)).flatten();
            mapped.extend(run.iter().map(|entry| {
                let (start, mapping) = whole.as_ref()?;
                let address = start + (entry.offset - first.offset);
                Some(Mapped { address, _mapping: mapping.clone() })
            }));
        }
        self.files.check_unchanged().map(|()| mapped)
    }
}
