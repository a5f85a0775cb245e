//! The tasks that LU has beyond those on tiles. They work on ranges of the rows of whole block columns,
//! which are never cut on a device, so that each stays one allocation.

mod copy;
mod panel;
mod rows;
mod split;
mod survey;

use bytemuck::{Pod, Zeroable};

pub(super) use copy::{copy_in, copy_out, narrow};
pub(super) use panel::{factor, factor_panel};
pub(super) use rows::{Block, Panel, invert_diagonal, permute, solve_diagonal, subtract};
pub(super) use split::{split_panel, subtract_split};
pub(super) use survey::{ColumnSurvey, RowSurvey, survey};

use crate::kernels::cuda::Typed;

const SOURCE: &str =
    concat!(include_str!("../../../kernels/cuda/scalar.cuh"), include_str!("kernels.cuh"));
const THREADS: u32 = 256;

/// A row's move in a panel's permutation, counted from the panel's diagonal. A panel has two for each
/// column, of which some may repeat or move nothing. All are made at once.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Move {
    pub to: u32,
    pub from: u32,
}

/// What the host needs of a factored column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pivot {
    /// The diagonal element of `U`, negated if it came from another row.
    pub value: crate::c64,
    /// The largest size in the column of `U`.
    pub largest: f64,
}

macro_rules! typed {
    ($name:literal) => {
        typed!($name, "f32" "f64" "c32" "c64")
    };
    ($name:literal, $($scalar:literal)*) => {
        Typed([$(warpline::CudaKernel::from_source(concat!($name, "_", $scalar), super::SOURCE)),*])
    };
}

use typed;

#[cfg(test)]
mod nvrtc {
    #[test]
    #[ignore = "needs NVRTC"]
    fn the_kernels_compile_with_nvrtc() {
        let kernel = warpline::CudaKernel::from_source("narrow", super::SOURCE);
        for capability in [(7, 5), (9, 0)] {
            assert!(kernel.compile(capability).unwrap().starts_with(b"\x7fELF"));
        }
    }
}
