//! A model on disk.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use warpline::{Buffer, Packing, Runtime, Stored};

use crate::catalog::Catalog;
use crate::error::PathlessError;
use crate::source::Source;
use crate::{Cause, Error, Info, Result, Shard, Weights, format};

/// Safetensors files whose headers have been read and checked. Clones are cheap.
///
/// ```
/// let model = warpline_weights::Model::open("tests/tiny")?;
/// let names: Vec<_> = model.tensors().map(|tensor| tensor.name()).collect();
/// assert_eq!((names, model.bytes()), (vec!["weight", "bias"], 28));
/// # Ok::<(), warpline_weights::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    catalog: Arc<Catalog>,
    /// One for each shard.
    sources: Arc<[Source]>,
}

impl Model {
    /// Opens a safetensors file, an index of shards, or a folder that holds either. Whatever damage
    /// the format can show is found here.
    ///
    /// A folder stands for its `model.safetensors` or `model.safetensors.index.json`, then for the
    /// same with `diffusion_pytorch_model`, and otherwise for the only model in it. A sharded model
    /// has every tensor of the files that its index names, listed or not. One that is listed comes from
    /// the file named for it, whichever others hold it too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (catalog, sources) = format::open(path.as_ref())?;
        Ok(Self { catalog: Arc::new(catalog), sources: sources.into() })
    }

    /// The index, or the only file.
    pub fn path(&self) -> &Path {
        &self.catalog.path
    }

    /// The safetensors files, in the order of their paths.
    pub fn shards(&self) -> &[Shard] {
        &self.catalog.shards
    }

    /// The tensors, in the order of their data.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = Info<'_>> + Clone {
        (0..self.catalog.entries.len()).map(|position| self.catalog.info(position))
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Result<Info<'_>> {
        Ok(self.catalog.info(self.catalog.require(name)?))
    }

    /// The size of the tensors' data.
    pub fn bytes(&self) -> u64 {
        self.catalog.entries.iter().map(|entry| entry.bytes as u64).sum()
    }

    /// A model of only these tensors, each once and still in the order of their data.
    ///
    /// ```
    /// let model = warpline_weights::Model::open("tests/tiny")?;
    /// let matrices = model.tensors().filter(|tensor| tensor.shape().len() == 2);
    /// assert_eq!(model.select(matrices.map(|tensor| tensor.name()))?.bytes(), 24);
    /// # Ok::<(), warpline_weights::Error>(())
    /// ```
    pub fn select(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let positions = names.into_iter().map(|name| self.catalog.require(name.as_ref()));
        let mut positions = positions.collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Ok(Self { catalog: Arc::new(self.catalog.subset(&positions)), ..self.clone() })
    }

    /// Reads the tensors to the place that `packing` names, and returns once they are there. A
    /// device's tensors pass through a bounded amount of host memory and leave no copy in it.
    ///
    /// A file whose length or time of change is not what it was when opened is an error. On any
    /// error nothing is kept.
    ///
    /// ```
    /// use warpline::{Packing, Runtime};
    ///
    /// let rt = Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let weights = warpline_weights::Model::open("tests/tiny")?.load(&rt, Packing::default())?;
    /// assert_eq!((weights.tensors().len(), rt.stats().bytes_to_device), (2, 28));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(&self, rt: &Runtime, packing: Packing) -> Result<Weights> {
        self.load_watched(rt, packing, |_| ())
    }

    /// [`load`](Self::load), whose threads tell `progress` the bytes of each read that they finish.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let rt = warpline::Runtime::builder().devices("cpu".parse()?).build()?;
    /// let (model, done) = (warpline_weights::Model::open("tests/tiny")?, AtomicUsize::new(0));
    /// model.load_watched(&rt, Default::default(), |bytes| _ = done.fetch_add(bytes, Relaxed))?;
    /// assert_eq!(done.into_inner(), 28);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_watched(
        &self,
        rt: &Runtime,
        packing: Packing,
        progress: impl Fn(usize) + Sync,
    ) -> Result<Weights> {
        let read =
            |offset, buffer: &mut [u8]| self.read(offset, buffer).map(|()| progress(buffer.len()));
        let data = self.while_unchanged(|| rt.load(self.stored(), packing, read))?;
        Ok(Weights::new(self.catalog.clone(), data))
    }

    /// [`load`](Self::load) into [buffers](Runtime::load_buffers) that other code keeps, one for each
    /// of the [`tensors`](Self::tensors).
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let buffers = warpline_weights::Model::open("tests/tiny")?.load_buffers(&rt, Default::default())?;
    /// assert_eq!([buffers[0].bytes(), buffers[1].bytes()], [24, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_buffers(&self, rt: &Runtime, packing: Packing) -> Result<Vec<Buffer>> {
        let read = |offset, buffer: &mut [u8]| self.read(offset, buffer);
        self.while_unchanged(|| rt.load_buffers(self.stored(), packing, read))
    }

    fn stored(&self) -> impl Iterator<Item = Stored> {
        self.catalog.entries.iter().map(|each| each.dtype.stored(each.offset, each.bytes))
    }

    fn while_unchanged<T>(&self, load: impl FnOnce() -> Result<T, LoadError>) -> Result<T> {
        self.check_unchanged()?;
        let loaded = load().map_err(|failure| match failure {
            LoadError::File(error) => error,
            LoadError::Runtime(error) => Cause::from(error).in_file(self.path()),
        })?;
        self.check_unchanged().map(|()| loaded)
    }

    /// A header lies between the data of any two shards, so a run of tensors is within one.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), LoadError> {
        let number = self.catalog.shard_at(offset);
        let (shard, source) = (&self.shards()[number], &self.sources[number]);
        let result = source.read(offset - shard.start, buffer);
        result.map_err(|cause| LoadError::File(self.error(number, offset, cause)))
    }

    fn check_unchanged(&self) -> Result<()> {
        self.sources.iter().enumerate().try_for_each(|(number, source)| {
            source.check_unchanged().map_err(|cause| self.error(number, u64::MAX, cause))
        })
    }

    /// The error for a failed read. It names the first tensor that is missing if the shard has
    /// shrunk, or else the one at `offset`.
    fn error(&self, number: usize, offset: u64, cause: Cause) -> Error {
        let (catalog, shard, source) =
            (&self.catalog, &self.shards()[number], &self.sources[number]);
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

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Model");
        fields.field("path", &self.path()).field("tensors", &self.tensors().len()).finish()
    }
}

/// Why a load ended. The runtime's own errors come without a path.
enum LoadError {
    File(Error),
    Runtime(warpline::Error),
}

impl From<warpline::Error> for LoadError {
    fn from(error: warpline::Error) -> Self {
        Self::Runtime(error)
    }
}
