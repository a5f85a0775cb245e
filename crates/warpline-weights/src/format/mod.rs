//! From a path to a checked catalog, without reading any tensor's data.

mod folder;
mod header;
pub(crate) mod index;
mod json;
mod kind;
mod layout;

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::catalog::Catalog;
use crate::error::PathlessError;
use crate::source::Source;
use crate::{Cause, Result, Shard};
pub(crate) use header::{MAX_AXES, METADATA};
use index::Index;
pub(crate) use kind::{MAX_HEADER_BYTES, PREFIX};

/// A process may have as few as 256 descriptors, and a model more shards than that.
const MAX_OPEN_FILES: usize = 64;

/// The catalog of the model at `path`, and a source for each of its shards.
pub(crate) fn open(path: &Path) -> Result<(Catalog, Vec<Source>)> {
    let choice = path.is_dir().then(|| folder::choose(path)).transpose();
    let choice = choice.map_err(|cause| cause.in_file(path))?;
    let file = &choice.as_ref().map_or(path.to_owned(), |choice| path.join(&choice.name));
    let here = |cause: Cause| cause.in_file(file);

    let source = Source::open(file).map_err(here)?;
    let mut model = CatalogBuilder { catalog: Catalog::new(file), ..Default::default() };
    if kind::is_index(file, &source).map_err(here)? {
        let text = index::text(file, &source).map_err(here)?;
        let index = Index::parse(&text).map_err(|error| error.in_file(file))?;
        let confirmed = choice.map_or(Ok(()), |choice| choice.confirm(&index));
        confirmed.map_err(|cause| cause.in_file(path))?;
        model.add_shards(file.parent().unwrap_or(file), &index)?;
        // A save replaces the index before it replaces any shard that the index lists.
        source.check_not_replaced().map_err(here)?;
    } else {
        model.add(file, source, |_| false).map_err(|error| error.in_file(file))?;
    }
    Ok((model.catalog, model.sources))
}

/// The same for a safetensors file's contents, which errors call `name`.
pub(crate) fn parse(name: &Path, source: Source) -> Result<(Catalog, Vec<Source>)> {
    let mut model = CatalogBuilder { catalog: Catalog::new(name), ..Default::default() };
    model.add(name, source, |_| false).map_err(|error| error.in_file(name))?;
    Ok((model.catalog, model.sources))
}

#[derive(Default)]
struct CatalogBuilder {
    catalog: Catalog,
    sources: Vec<Source>,
    /// The bytes of the files so far, and of their headers.
    end: u64,
    text: u64,
}

impl CatalogBuilder {
    fn add_shards(&mut self, folder: &Path, index: &Index) -> Result<()> {
        let shard_of: HashMap<_, _> =
            index.tensors.iter().map(|(name, at)| (&**name, *at)).collect();
        for (number, shard) in index.shards.iter().enumerate() {
            let path = &folder.join(shard);
            let first = || index.tensors.iter().find(|(_, shard)| *shard == number);
            let source = Source::open(path).map_err(|cause| {
                PathlessError::from(cause).or_tensor(first().map(|(name, _)| &**name)).in_file(path)
            })?;
            let is_stale = |name: &str| shard_of.get(name).is_some_and(|&listed| listed != number);
            self.add(path, source, is_stale).map_err(|error| error.in_file(path))?;
        }
        let catalog = &self.catalog;
        for (name, shard) in &index.tensors {
            let found = catalog.find(name).map(|at| catalog.shard_at(catalog.entries[at].offset));
            if found != Some(*shard) {
                return Err(Cause::NotInShard
                    .in_tensor(name)
                    .in_file(&catalog.shards[*shard].path));
            }
        }
        Ok(())
    }

    /// A tensor `is_stale` if the index takes it from another file.
    fn add(
        &mut self,
        path: &Path,
        mut source: Source,
        is_stale: impl Fn(&str) -> bool,
    ) -> Result<(), PathlessError> {
        let length = kind::header_length(&source)?;
        self.text += length;
        // This bounds every position in the catalog's vectors.
        u32::try_from(self.text).map_err(|_| Cause::HeadersTooLong)?;

        let (catalog, data) = (&mut self.catalog, kind::PREFIX + length);
        let first = catalog.entries.len();
        let metadata = header::parse(&source.to_vec(kind::PREFIX, length)?, catalog)?;
        layout::check(catalog, first, source.len() - data, is_stale)?;

        let (start, data) = (self.end, self.end + data);
        catalog.entries[first..].iter_mut().for_each(|entry| entry.offset += data);
        let shards = Arc::get_mut(&mut catalog.shards).expect("nothing shares them yet");
        shards.push(Shard { path: path.to_owned(), metadata, start, data });
        self.end += source.len();
        if self.sources.len() >= MAX_OPEN_FILES {
            source.close();
        }
        self.sources.push(source);
        Ok(())
    }
}
