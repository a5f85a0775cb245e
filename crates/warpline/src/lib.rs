//! Warpline runs a plain sequence of tasks in parallel on CPU cores and NVIDIA GPUs.
//!
//! Each task says which data it reads and writes. The runtime works out the order, moves the data
//! and picks the streams. The result is that of running the tasks one by one, as submitted.
//!
//! ```
//! #[warpline::kernel]
//! fn axpy(i: usize, a: f32, x: &[f32], y: &mut f32) {
//!     *y += a * x[i];
//! }
//!
//! let rt = warpline::Runtime::new()?; // touches no GPU
//! let n = 1000;
//! let (x, y) = (rt.data(vec![1.0; n]), rt.data(vec![2.0; n]));
//!
//! rt.for_each(axpy(3.0, &x, &y))?; // on a GPU if there is one
//! rt.task(y.update()).cpu(|y| y.reverse()).submit()?; // any closure, on the CPU
//!
//! assert_eq!(y.to_vec()?, vec![5.0; n]); // waits for y's writers only
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! Start at [`Runtime`], then [`Data`], [`Region`] and [`TaskBuilder`]. For code that runs on both
//! CPUs and GPUs, see [`kernel`](mod@kernel), and for several machines, [`cluster`].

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
pub mod kernel;
mod memory;
mod nested;
mod reduction;
mod replay;
mod sync;
mod trace;

pub use api::{
    AnyData, AnyRegion, Builder, CurrentTask, Data, Devices, Interrupt, Kernel, Lease, Memory,
    Place, Region, RegionMut, RegionRef, Runtime, Scope, Submitter, TaskBuilder, Value,
};
pub use bulk::{Buffer, Existing, Packing, Stored};
pub use collection::{Collection, CollectionMut, CollectionRef, Span};
#[doc(hidden)]
pub use cpu::{address_space_left, map_scratch_once};
pub use error::{BodyError, Cause, Error, Nested, Refusal, TaskError, Unrecordable};
pub use gpu::{Argument, CudaCall, Gpu};
pub use graph::Outcome;
pub use kernel::Array;
#[doc(hidden)]
pub use memory::advise_huge_pages;
pub use reduction::{AnyReduction, Number, Reduction};
pub use replay::{Graph, Recorder};
pub use trace::Trace;
pub use warpline_device as device;
pub use warpline_device::{CudaKernel, Launch, Stats};
pub use warpline_macros::{function, kernel};

pub mod access {
    //! Declaring which data a task reads and writes.
    //!
    //! `read`, `write`, `update`, `commute` and `reduce` on a [`Data`](crate::Data) or a
    //! [`Region`](crate::Region) each give one access. A task takes one, or any nesting of tuples,
    //! slices, `Vec`s and `Option`s of them, and its body gets views in the same shape. A
    //! [`Value`](crate::Value), an [`AnyData`](crate::AnyData) and a
    //! [`Collection`](crate::Collection) have accesses too. Those of an [`AnyRegion`](crate::AnyRegion)
    //! have a [`Mode`] that is chosen at run time.

    pub use crate::api::{
        Access, AnyAccess, AnyView, Commute, InBytes, Mode, Read, ReadRegion, ReadValue, Reduce,
        Views, Write, WriteRegion, WriteValue,
    };
    pub use crate::collection::{ReadAll, UpdateAll};
}

/// The result of the runtime's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;
