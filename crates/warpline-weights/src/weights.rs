//! A model in memory.

use std::any::{TypeId, type_name};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;
use warpline::{AnyData, Collection, Data, Place};

use crate::catalog::Catalog;
use crate::{Cause, Info, Result, checksum};

/// The tensors of a [`Model`](crate::Model), loaded. It holds no file open.
///
/// A handle keeps its tensor alive, so dropping this frees those that have no other.
///
/// ```
/// use warpline_weights::{Model, f16};
///
/// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
/// let weights = Model::open("tests/tiny")?.load(&rt, Default::default())?;
/// let bias = weights.get("bias")?.typed::<f16>()?;
/// drop(weights);
/// assert_eq!(bias.to_vec()?, [0.5, -1.0].map(f16::from_f32));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    pub(crate) catalog: Arc<Catalog>,
    /// In the catalog's order.
    data: Collection<'static>,
}

impl Weights {
    pub(crate) fn new(catalog: Arc<Catalog>, data: Collection<'static>) -> Self {
        Self { catalog, data }
    }

    /// The tensors, in the model's order.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = Tensor<'_>> + Clone {
        (0..self.data.len()).map(|position| self.tensor(position))
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Result<Tensor<'_>> {
        Ok(self.tensor(self.catalog.require(name)?))
    }

    /// All handles, in the model's order, to give to a task or a lease as one access.
    pub fn collection(&self) -> &Collection<'static> {
        &self.data
    }

    /// Reads each tensor back from `place`, where it was loaded, and gives zlib's CRC-32 of its
    /// bytes, in the model's order.
    ///
    /// Host memory stays bounded because tensors are dropped on the way. A small one that has
    /// another handle keeps a copy on the host.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let weights = warpline_weights::Model::open("tests/tiny")?.load(&rt, Default::default())?;
    /// let sums = weights.into_crc32(warpline::Place::Device(0))?;
    /// assert_eq!(sums[1], crc32fast::hash(&[0x00, 0x38, 0x00, 0xbc]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_crc32(self, place: Place) -> Result<Vec<u32>> {
        let Self { catalog, data } = self;
        let tensors = data.to_vec();
        drop(data);
        checksum::crc32_of_each(tensors, place)
            .map_err(|error| Cause::from(error).in_file(&catalog.path))
    }

    fn tensor(&self, position: usize) -> Tensor<'_> {
        Tensor { info: self.catalog.info(position), data: &self.data[position] }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Weights");
        fields.field("path", &self.catalog.path).field("tensors", &self.data.len()).finish()
    }
}

/// A loaded tensor: its [`Info`], and its data.
///
/// A lease gives its device pointer:
///
/// ```
/// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
/// let weights = warpline_weights::Model::open("tests/tiny")?.load(&rt, Default::default())?;
/// let (weight, stream) = (weights.get("weight")?, rt.devices()[0].stream()?);
///
/// let mut lease = rt.lease(weight.data().read(), &stream)?;
/// let pointer: *const u8 = lease.views().ptr(); // for cudarc, cuBLAS, NCCL...
/// assert!(!pointer.is_null() && weight.shape() == [2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    info: Info<'a>,
    data: &'a AnyData<'static>,
}

impl<'a> Tensor<'a> {
    /// The handle, whose accesses give bytes.
    pub fn data(&self) -> &'a AnyData<'static> {
        self.data
    }

    /// A handle to the elements. `T` must be the type that the [`Dtype`](crate::Dtype) names.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("cpu".parse()?).build()?;
    /// let weights = warpline_weights::Model::open("tests/tiny")?.load(&rt, Default::default())?;
    /// assert_eq!(weights.get("weight")?.typed::<f32>()?.len(), 6);
    /// assert!(weights.get("weight")?.typed::<i32>().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn typed<T: Pod + Send + Sync>(&self) -> Result<Data<'static, T>> {
        let is_right = self.dtype().element().0 == TypeId::of::<T>();
        is_right.then(|| self.data.typed()).flatten().ok_or_else(|| {
            let cause = Cause::WrongType { dtype: self.dtype(), asked: type_name::<T>() };
            cause.in_tensor(self.name()).in_file(self.shard().path())
        })
    }
}

impl<'a> Deref for Tensor<'a> {
    type Target = Info<'a>;

    fn deref(&self) -> &Info<'a> {
        &self.info
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}
