//! A model's files, as one space of offsets.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::PathlessError;
use crate::source::Source;
use crate::{Cause, Error, Result};

pub(crate) struct Files {
    /// All that they hold, in the order of the data.
    pub catalog: Arc<Catalog>,
    /// One for each shard.
    pub sources: Vec<Source>,
}

impl Files {
    /// The file that has the data at this offset, and the position in it.
    pub fn locate(&self, offset: u64) -> (&Source, u64) {
        let number = self.catalog.shard_at(offset);
        (&self.sources[number], offset - self.catalog.shards[number].start)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.sources.iter().enumerate().try_for_each(|(number, source)| {
            source.check_unchanged().map_err(|cause| self.error_in(number, u64::MAX, cause))
        })
    }

    /// The error for a failed read.
    pub fn error_at(&self, offset: u64, cause: Cause) -> Error {
        self.error_in(self.catalog.shard_at(offset), offset, cause)
    }

    /// It names the first tensor that is missing if the shard has shrunk, or else the one at
    /// `offset`.
    fn error_in(&self, number: usize, offset: u64, cause: Cause) -> Error {
        let (catalog, source) = (&self.catalog, &self.sources[number]);
        let shard = &catalog.shards[number];
        let left = source.len_now().filter(|&len| len < source.len());
        let offset = left.map_or(offset, |len| shard.start + len);
        let entry =
            catalog.entries.get(catalog.entries.partition_point(|each| each.end() <= offset));
        let entry = entry.filter(|entry| catalog.shard_at(entry.offset) == number);
        PathlessError::from(cause)
            .or_tensor(entry.map(|entry| catalog.name(entry)))
            .in_file(&shard.path)
    }
}
