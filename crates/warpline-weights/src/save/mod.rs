//! Saving tensors as safetensors.

mod file;
mod shards;
mod sink;

use std::collections::BTreeMap;
use std::path::Path;

use hashbrown::HashSet;
use warpline::{Existing, Runtime};

use crate::format::{MAX_AXES, METADATA};
use crate::{Cause, Dtype, Result, Weights};

/// Tensors to be saved. Adding one copies nothing: a save reads it like a task, from wherever it is.
///
/// ```
/// use warpline_weights::{Checkpoint, Dtype, Model};
///
/// # let folder = tempfile::tempdir()?;
/// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
/// let (weight, path) = (rt.data(vec![0.5f32; 6]), folder.path().join("model.safetensors"));
/// let mut checkpoint = Checkpoint::new();
/// checkpoint.add("weight", Dtype::F32, &[2, 3], &weight).metadata([("format", "pt")]);
/// checkpoint.save(&rt, &path)?;
/// assert_eq!(Model::open(&path)?.get("weight")?.shape(), [2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Checkpoint<'a> {
    tensors: Vec<Named<'a>>,
    metadata: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug)]
struct Named<'a> {
    name: String,
    dtype: Dtype,
    shape: Box<[usize]>,
    data: Existing<'a>,
}

impl<'a> Checkpoint<'a> {
    /// One without tensors or metadata.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor whose values lie in `data` with the last axis contiguous.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        dtype: Dtype,
        shape: &[usize],
        data: impl Into<Existing<'a>>,
    ) -> &mut Self {
        self.tensors.push(Named {
            name: name.into(),
            dtype,
            shape: shape.into(),
            data: data.into(),
        });
        self
    }

    /// Adds to the `__metadata__` that each file gets.
    pub fn metadata(
        &mut self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> &mut Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into()));
        self.metadata.get_or_insert_default().extend(pairs);
        self
    }

    /// Writes one file, whole or not at all, and returns once it is on the disk. It may be the file
    /// that the tensors were loaded from. A symbolic link at `path` is replaced, not followed.
    pub fn save(&self, rt: &Runtime, path: impl AsRef<Path>) -> Result<()> {
        self.check(path.as_ref())?;
        file::stage(rt, path.as_ref(), &self.tensors, self.metadata.as_ref())?.commit()?;
        Ok(())
    }

    /// Writes shards such as `model-00001-of-00003.safetensors`, and `model.safetensors.index.json`,
    /// to a folder, which it makes if need be. A shard has tensors of at most `max_bytes` in the
    /// order of adding, or one larger tensor.
    ///
    /// The folder has its old model, whole, until it has the new one. Then the old shards and any
    /// `model.safetensors` are removed.
    pub fn save_shards(
        &self,
        rt: &Runtime,
        folder: impl AsRef<Path>,
        max_bytes: u64,
    ) -> Result<()> {
        let folder = folder.as_ref();
        self.check(folder)?;
        if self.tensors.is_empty() {
            return Err(Cause::NoTensors.in_file(folder));
        }
        std::fs::create_dir_all(folder).map_err(|error| Cause::from(error).in_file(folder))?;
        let shards = shards::split(&self.tensors, max_bytes);
        let stage = |(name, tensors): &(String, &[Named<'_>])| {
            file::stage(rt, &folder.join(name), tensors, self.metadata.as_ref())
        };
        let staged = shards.iter().map(stage).collect::<Result<_>>()?;
        shards::commit(folder, &shards, staged)
    }

    /// Refuses what [`Model::open`](crate::Model::open) would.
    fn check(&self, path: &Path) -> Result<()> {
        let mut names = HashSet::with_capacity(self.tensors.len());
        self.tensors.iter().try_for_each(|Named { name, dtype, shape, data }| {
            let cause = match dtype.bytes_of(shape) {
                _ if name == METADATA => Cause::ReservedName,
                _ if !names.insert(name) => Cause::Duplicate,
                _ if shape.len() > MAX_AXES => Cause::TooManyAxes(shape.len()),
                Ok(bytes) if bytes == data.bytes() => return Ok(()),
                Ok(bytes) => Cause::DataSize { expected: bytes, found: data.bytes() },
                Err(cause) => cause,
            };
            Err(cause.in_tensor(name).in_file(path))
        })
    }
}

impl From<&Weights> for Checkpoint<'static> {
    /// The tensors, as tasks leave them, and the metadata of their files.
    fn from(weights: &Weights) -> Self {
        let mut checkpoint = Self::new();
        for tensor in weights.tensors() {
            checkpoint.add(tensor.name(), tensor.dtype(), tensor.shape(), tensor.data());
        }
        for metadata in weights.catalog.shards.iter().filter_map(|shard| shard.metadata.as_ref()) {
            checkpoint.metadata(metadata);
        }
        checkpoint
    }
}
