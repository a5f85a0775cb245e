//! Kernels that are written once, in safe Rust, and run on every core and on GPUs.
//!
//! A [`#[kernel]`](macro@crate::kernel) is a function of an index. Calling it with data gives a [`Call`],
//! which [`for_each`](crate::Runtime::for_each) submits as one task.
//!
//! ```
//! use warpline::kernel::{Sum, View};
//!
//! #[warpline::kernel]
//! fn smooth([y, x]: [usize; 2], old: &View<f32, 2>, new: &mut f32, change: &mut Sum<f32>) {
//!     *new = 0.25 * (old[[y - 1, x]] + old[[y + 1, x]] + old[[y, x - 1]] + old[[y, x + 1]]);
//!     change.add((*new - old[[y, x]]).abs());
//! }
//!
//! let rt = warpline::Runtime::new()?;
//! let old = rt.data(vec![0.0, 4.0, 0.0, 4.0, 1.0, 4.0, 0.0, 4.0, 0.0]).reshape([3, 3])?;
//! let (new, change) = (rt.zeros(9)?.reshape([3, 3])?, rt.zeros(1)?);
//! rt.for_each(smooth(&old, &new, &change).over([1..2, 1..2]))?;
//! assert_eq!((new.to_vec()?[4], change.to_vec()?[0]), (4.0, 3.0));
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! | Parameter | The caller passes | The kernel may |
//! |---|---|---|
//! | the first: `usize`, `[usize; 2]` or `[usize; 3]` | nothing | |
//! | a [`Portable`] value | the value | |
//! | `&[T]` | a `&Data<T>` | read any element |
//! | `&`[`View<T, D>`](View) | an `&Array<T, D>` | read any element |
//! | `&mut T` | an [`Output`] | read and write the element at its index |
//! | `&mut` [`Sum<T>`], [`Min<T>`] or [`Max<T>`] | a `&Data<T>` of one element | add values |
//! | `&mut` [`Histogram<T>`] | a `&Data<T>` of bins | add to any bin |
//!
//! The manual's page on kernels lists what a body may contain.

#![allow(missing_docs, reason = "only `support` has such items")]

// What a caller has.
mod array;
mod call;

// What a body has.
mod accumulate;
mod operators;
mod portable;
mod view;

// What the macro says about a kernel, and one task of it.
mod body;
mod bounds;
mod definition;
mod frame;

// Running that task.
mod cpu;
mod cuda;

pub use accumulate::{Histogram, Max, Min, Sum};
pub use array::Array;
pub(crate) use body::KernelBody;
pub use bounds::Ranges;
pub use call::{Call, Output};
pub(crate) use cuda::{Program, launch_together};
pub use portable::Portable;
pub use view::View;
pub use warpline_macros::Portable;

/// What the macros' code calls. It may change in any release.
#[doc(hidden)]
pub mod support {
    pub use super::accumulate::Lanes;
    pub use super::bounds::{Row, Rows, SafeBounds};
    pub use super::call::Arguments;
    pub use super::cuda::{Function, Source, Unmarked};
    pub use super::definition::{Definition, Parameter};
    pub use super::frame::{Frame, Placement, Slice, Total};
    pub use super::operators::*;
    pub use super::view::{Extended, Indexed, len};
}
