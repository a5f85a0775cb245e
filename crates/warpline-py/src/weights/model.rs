//! A model on disk, and the ways to get its tensors.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use warpline_weights::{Info, Mapped, Slice};

use super::{Foreign, default_device, packing};
use crate::dtype::Dtype;
use crate::error::Result;
use crate::memory::Memory;
use crate::runtime::Runtime;
use crate::tensor::Tensor;

/// A byte that is loaded counts as this many operations, so that a thread is started to handle
/// Ctrl-C only for a load that takes far longer than starting it.
const OPERATIONS_PER_BYTE: f64 = 0.03;

/// A tensor's name, its type in the file and by NumPy's name, its shape and its size.
type Description<'a> = (&'a str, String, &'static str, &'a [usize], usize);

/// A tensor's name, the start, stop and step of its first axes, and NumPy's name of another type.
#[derive(FromPyObject)]
pub struct Part(String, Vec<(usize, usize, usize)>, Option<String>);

impl From<Part> for Slice {
    fn from(Part(name, axes, dtype): Part) -> Self {
        let cut =
            |slice: Self, (axis, (start, stop, step))| slice.along_by(axis, start..stop, step);
        let slice = axes.into_iter().enumerate().fold(Self::of(name), cut);
        dtype.and_then(|name| Dtype::stored_as(&name)).into_iter().fold(slice, Self::cast)
    }
}

/// Safetensors files whose headers have been checked.
#[pyclass(frozen, module = "warpline._core")]
pub struct Model(warpline_weights::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> Result<Self> {
        Ok(Self(py.detach(|| warpline_weights::Model::open(path))?))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, contents: PyBackedBytes) -> Result<Self> {
        Ok(Self(py.detach(|| warpline_weights::Model::from_bytes(contents))?))
    }

    /// The index, or the only file.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// In the order of the data.
    fn names(&self) -> Vec<&str> {
        self.0.tensors().map(|info| info.name()).collect()
    }

    /// That of all files, if any has some. Where they differ, the last counts.
    fn metadata(&self) -> Option<BTreeMap<&String, &String>> {
        let shards = self.0.shards().iter();
        let has_any = shards.clone().any(|shard| shard.has_metadata());
        has_any.then(|| shards.flat_map(|shard| shard.metadata()).collect())
    }

    fn info(&self, name: &str) -> Result<Description<'_>> {
        Ok(describe(self.0.get(name)?))
    }

    fn infos(&self) -> Vec<Description<'_>> {
        self.0.tensors().map(describe).collect()
    }

    /// These tensors or all, by name. Only a runtime without devices `may_map` them.
    fn load<'py>(
        &self,
        py: Python<'py>,
        rt: &Runtime,
        names: Option<Vec<String>>,
        may_map: bool,
    ) -> Result<Bound<'py, PyDict>> {
        let model = names.map_or_else(|| Ok(self.0.clone()), |names| self.0.select(names))?;
        let mapped = if may_map { py.detach(|| model.map())? } else { Vec::new() };
        let rest = model.tensors().zip(&mapped).filter(|(_, mapped)| mapped.is_none());
        let rest = match mapped.iter().any(Option::is_some) {
            true => model.select(rest.map(|(info, _)| info.name()))?,
            false => model.clone(),
        };
        let (buffers, device) = rt.run(py, rest.bytes() as f64, |rt| {
            Ok((rest.load_buffers(rt, packing())?, default_device(rt)))
        })?;
        let (tensors, mut mapped, mut buffers) =
            (PyDict::new(py), mapped.into_iter(), buffers.into_iter());
        for info in model.tensors() {
            let memory = match mapped.next().flatten() {
                Some(mapped) => Memory::from_mapped(mapped, info.bytes()),
                None => Memory::from_buffer(buffers.next().expect("it was read"), device.as_ref()),
            };
            tensors.set_item(info.name(), Tensor::stored(info, memory))?;
        }
        Ok(tensors)
    }

    /// A slice on the host, if it can be mapped.
    fn map(&self, py: Python<'_>, slice: Part) -> Result<Option<Tensor>> {
        let model = self.0.slices([slice.into()])?;
        let tensor = |(info, mapped): (Info<'_>, Option<Mapped>)| {
            Some(Tensor::stored(info, Memory::from_mapped(mapped?, info.bytes())))
        };
        Ok(model.tensors().zip(py.detach(|| model.map())?).find_map(tensor))
    }

    /// Fills contiguous tensors with slices of different tensors.
    fn load_into(&self, py: Python<'_>, rt: &Runtime, targets: Vec<(Part, Foreign)>) -> Result<()> {
        let (parts, targets): (Vec<_>, Vec<_>) = targets.into_iter().unzip();
        let model = self.0.slices(parts.into_iter().map(Slice::from))?;
        rt.run(py, model.bytes() as f64 * OPERATIONS_PER_BYTE, |rt| {
            Ok(model.load_into(rt, targets.iter().map(Foreign::existing))?)
        })
    }
}

fn describe(info: Info<'_>) -> Description<'_> {
    let dtype = info.dtype();
    (info.name(), dtype.to_string(), Dtype::from_stored(dtype).name, info.shape(), info.bytes())
}

impl Tensor {
    fn stored(info: Info<'_>, memory: std::sync::Arc<Memory>) -> Self {
        Self { memory, dtype: Dtype::from_stored(info.dtype()), shape: info.shape().into() }
    }
}
