//! Saving other libraries' tensors.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warpline::device::Bytes;
use warpline_weights::Checkpoint;

use super::Foreign;
use crate::dtype::Dtype;
use crate::error::Result;
use crate::runtime::Runtime;

/// Writes a file, or with a size for them a folder's shards. A tensor is its name, NumPy's name of
/// its type, its shape and its memory.
#[pyfunction]
pub fn save(
    py: Python<'_>,
    rt: &Runtime,
    path: PathBuf,
    tensors: Vec<(String, String, Vec<usize>, Foreign)>,
    metadata: Option<BTreeMap<String, String>>,
    max_shard_size: Option<&str>,
) -> Result<()> {
    let parse = |text: &str| {
        let refuse = |why| PyValueError::new_err(format!("max_shard_size is {text:?}: {why}"));
        text.parse::<Bytes>().map_err(refuse)
    };
    let (max_bytes, mut checkpoint) = (max_shard_size.map(parse).transpose()?, Checkpoint::new());
    let bytes: usize = tensors.iter().map(|(.., Foreign(_, _, bytes, _))| bytes).sum();
    for (name, dtype, shape, memory) in tensors {
        let stored = Dtype::stored_as(&dtype).ok_or_else(|| {
            PyValueError::new_err(format!("tensor {name:?} is {dtype}, which the format lacks"))
        })?;
        checkpoint.add(name, stored, &shape, memory.existing());
    }
    if let Some(metadata) = metadata {
        checkpoint.metadata(metadata);
    }
    rt.run(py, bytes as f64, |rt| match max_bytes {
        Some(Bytes(max_bytes)) => Ok(checkpoint.save_shards(rt, path, max_bytes as u64)?),
        None => Ok(checkpoint.save(rt, path)?),
    })
}
