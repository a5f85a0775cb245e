//! Warpline runs a plain sequence of tasks in parallel on CPU cores and NVIDIA GPUs.
//!
//! Each task says which data it reads and writes. The runtime works out the order, moves the data
//! and picks the streams. The result is that of running the tasks one by one, as submitted.
//!
//! ```
//! use warpline::{CudaKernel, Runtime};
//!
//! static AXPY: CudaKernel = CudaKernel::from_source(
//!     "axpy",
//!     r#"extern "C" __global__ void axpy(float a, const float* x, float* y, size_t n) {
//!         size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
//!         if (i < n) y[i] += a * x[i];
//!     }"#,
//! );
//!
//! let rt = Runtime::new()?; // touches no GPU
//! let n = 1000;
//! let x = rt.data(vec![1.0f32; n]);
//! let y = rt.data(vec![2.0f32; n]);
//!
//! rt.task((x.read(), y.update()))
//!     .cpu(|(x, y)| y.iter_mut().zip(x).for_each(|(y, x)| *y += 3.0 * x))
//!     .gpu(move |gpu, (x, y)| unsafe { gpu.launch(&AXPY, n, (3.0f32, x, y, n)) })
//!     .submit()?;
//!
//! assert_eq!(y.to_vec()?, vec![5.0; n]); // waits for y's writers only
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! Start at [`Runtime`], then [`Data`], [`Region`] and [`TaskBuilder`]. For several machines, see
//! [`cluster`].

mod api;
mod bulk;
pub mod cluster;
mod collection;
mod copy;
mod cpu;
mod error;
mod exclusion;
mod gpu;
mod graph;
mod memory;
mod nested;
mod reduction;
mod replay;
mod sync;
mod trace;

pub use api::{
    AnyData, Builder, CurrentTask, Data, Devices, Interrupt, Kernel, Lease, Place, Region,
    RegionMut, RegionRef, Runtime, Scope, Submitter, TaskBuilder, Value,
};
pub use bulk::{Buffer, Packing, Stored};
pub use collection::{Collection, CollectionMut, CollectionRef, Span};
#[doc(hidden)]
pub use cpu::{address_space_left, map_scratch_once};
pub use error::{BodyError, Cause, Error, Nested, TaskError, Unrecordable};
pub use gpu::Gpu;
pub use graph::Outcome;
#[doc(hidden)]
pub use memory::advise_huge_pages;
pub use reduction::{Number, Reduction};
pub use replay::{Graph, Recorder};
pub use trace::Trace;
pub use warpline_device as device;
pub use warpline_device::{CudaKernel, Launch, Stats};

pub mod access {
    //! Declaring which data a task reads and writes.
    //!
    //! `read`, `write`, `update`, `commute` and `reduce` on a [`Data`](crate::Data) or a
    //! [`Region`](crate::Region) each give one access. A task takes one, or any nesting of tuples,
    //! `Vec`s and `Option`s of them, and its body gets views in the same shape. A
    //! [`Value`](crate::Value), an [`AnyData`](crate::AnyData) and a
    //! [`Collection`](crate::Collection) have accesses too.

    pub use crate::api::{
        Access, Commute, InBytes, Read, ReadRegion, ReadValue, Reduce, Write, WriteRegion,
        WriteValue,
    };
    pub use crate::collection::{ReadAll, UpdateAll};
}

/// The result of the runtime's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;
