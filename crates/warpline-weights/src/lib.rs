//! Loads safetensors models onto the Warpline runtime's devices, and saves them.
//!
//! [`Model::open`] reads and checks the headers of a file, an index's shards or a folder.
//! [`Model::load`] then streams the bytes, unchanged, to a device. Each [`Tensor`] has a handle for
//! tasks and leases. A [`Slice`] is a part of one, and a [`Checkpoint`] saves tensors.
//!
//! ```
//! use warpline::{Packing, Runtime};
//! use warpline_weights::Model;
//!
//! let rt = Runtime::builder().devices("sim:1".parse()?).build()?;
//! let weights = Model::open("tests/tiny")?.load(&rt, Packing::default())?;
//!
//! let (weight, sum) = (weights.get("weight")?.typed::<f32>()?, rt.zeros::<f32>(1)?);
//! rt.task((weight.read(), sum.write())).cpu(|(w, sum)| sum[0] = w.iter().sum()).submit()?;
//! assert_eq!(sum.to_vec()?, [21.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod checksum;
mod direct;
mod dtype;
mod error;
mod files;
mod format;
mod mapped;
mod model;
mod reader;
mod save;
mod slice;
mod source;
mod weights;

pub use catalog::{Info, Shard};
pub use dtype::Dtype;
pub use error::{Cause, Error};
pub use half::{bf16, f16};
pub use mapped::Mapped;
pub use model::Model;
pub use save::Checkpoint;
pub use slice::Slice;
pub use weights::{Tensor, Weights};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;
