//! A model on disk.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use warpline::{Buffer, Existing, Packing, Runtime, Stored};

use crate::catalog::Catalog;
use crate::error::TransferError;
use crate::files::Files;
use crate::reader::Reader;
use crate::source::Source;
use crate::{Cause, Info, Result, Shard, Slice, Weights, format, slice};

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
    /// The tensors that are selected, or their slices.
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) files: Arc<Files>,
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
        format::open(path.as_ref()).map(Self::new)
    }

    /// The same for the contents of one safetensors file. Its path reads `<bytes>`.
    ///
    /// ```
    /// let contents = std::fs::read("tests/tiny/model.safetensors")?;
    /// assert_eq!(warpline_weights::Model::from_bytes(contents)?.bytes(), 28);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_bytes(contents: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        format::parse("<bytes>".as_ref(), Source::in_memory(contents)).map(Self::new)
    }

    fn new((catalog, sources): (Catalog, Vec<Source>)) -> Self {
        let catalog = Arc::new(catalog);
        Self { catalog: catalog.clone(), files: Arc::new(Files { catalog, sources }) }
    }

    /// The index, or the only file.
    pub fn path(&self) -> &Path {
        &self.catalog.path
    }

    /// The safetensors files, in the order of their paths.
    pub fn shards(&self) -> &[Shard] {
        &self.catalog.shards
    }

    /// The tensors in the order of their data, or the slices in the order given.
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

    /// A model of only these tensors, each once and in the order that they had.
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

    /// A model whose tensors are these slices. Loading it moves only their bytes to a device.
    ///
    /// ```
    /// use warpline_weights::{Model, Slice};
    ///
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let model = Model::open("tests/tiny")?.slices([Slice::of("weight").along_by(1, .., 2)])?;
    /// let weights = model.load(&rt, Default::default())?;
    /// assert_eq!(weights.get("weight")?.typed::<f32>()?.to_vec()?, [1.0, 3.0, 4.0, 6.0]);
    /// assert_eq!(rt.stats().bytes_to_device, 16);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn slices(&self, slices: impl IntoIterator<Item = Slice>) -> Result<Self> {
        let catalog = slice::catalog_of(&self.catalog, slices.into_iter())?;
        Ok(Self { catalog: Arc::new(catalog), files: self.files.clone() })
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
        let data = self.reading(|reader| {
            rt.load(self.stored(reader), packing, |offset, buffer| {
                Ok(reader.read(offset, buffer).map(|()| progress(buffer.len()))?)
            })
        })?;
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
        self.reading(|reader| {
            rt.load_buffers(self.stored(reader), packing, |at, buffer| Ok(reader.read(at, buffer)?))
        })
    }

    /// [`load`](Self::load) into tensors that exist, one for each of the [`tensors`](Self::tensors)
    /// and of its size. It takes no other memory on a device.
    ///
    /// The targets are untouched after an error in their number or sizes, and hold arbitrary bytes
    /// after a failed read.
    ///
    /// ```
    /// use warpline_weights::{Dtype, Model, Slice};
    ///
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let bias = rt.zeros::<f64>(2)?;
    /// let model = Model::open("tests/tiny")?.slices([Slice::of("bias").cast(Dtype::F64)])?;
    /// model.load_into(&rt, [&bias])?;
    /// assert_eq!(bias.to_vec()?, [0.5, -1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_into<'a>(
        &self,
        rt: &Runtime,
        targets: impl IntoIterator<Item: Into<Existing<'a>>>,
    ) -> Result<()> {
        let targets: Vec<Existing<'a>> = targets.into_iter().map(Into::into).collect();
        let (expected, found) = (self.tensors().len(), targets.len());
        if expected != found {
            return Err(Cause::TargetCount { expected, found }.in_file(self.path()));
        }
        let mut pairs = self.tensors().zip(&targets);
        if let Some((info, target)) = pairs.find(|(info, target)| info.bytes() != target.bytes()) {
            let cause = Cause::DataSize { expected: info.bytes(), found: target.bytes() };
            return Err(cause.in_tensor(info.name()).in_file(info.shard().path()));
        }
        self.reading(|reader| {
            let targets = reader.offsets.iter().copied().zip(targets);
            rt.load_into(targets, |offset, buffer| Ok(reader.read(offset, buffer)?))
        })
    }

    fn stored(&self, reader: &Reader<'_>) -> impl Iterator<Item = Stored> {
        let entries = self.catalog.entries.iter().zip(&reader.offsets);
        entries.map(|(entry, &offset)| entry.dtype.stored(offset, entry.bytes))
    }

    /// Fails unless the files are unchanged before and after the load.
    fn reading<T>(&self, load: impl FnOnce(&Reader<'_>) -> Result<T, TransferError>) -> Result<T> {
        self.files.check_unchanged()?;
        let loaded = load(&Reader::new(&self.files, &self.catalog));
        let loaded = loaded.map_err(|failure| failure.in_file(self.path()))?;
        self.files.check_unchanged().map(|()| loaded)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Model");
        fields.field("path", &self.path()).field("tensors", &self.tensors().len()).finish()
    }
}
