//! The reductions that are built in.

use std::ops::Add;

use bytemuck::Pod;
use warpline_device::{CudaKernel, DeviceRegionMut};

use super::{MAX_BUFFERS, OnGpu, Reduction};
use crate::Gpu;
use crate::error::BodyResult;

/// The types with built-in reductions: `f32`, `f64`, and integers of 32 and 64 bits.
pub trait Number: sealed::Number {}

mod sealed {
    pub trait Number: super::Pod + Send + Sync {
        /// By operation.
        const IDENTITIES: [Self; 3];
        fn apply(self, operation: i32, other: Self) -> Self;
        fn kernel() -> &'static super::CudaKernel;
    }
}

const SUM: i32 = 0;
const MIN: i32 = 1;
const MAX: i32 = 2;

macro_rules! numbers {
    ($($type:ident: $add:ident, $greatest:ident, $least:ident;)*) => {$(
        impl Number for $type {}
        impl sealed::Number for $type {
            const IDENTITIES: [Self; 3] = [0 as Self, Self::$greatest, Self::$least];

            #[inline]
            fn apply(self, operation: i32, other: Self) -> Self {
                match operation {
                    SUM => self.$add(other),
                    MIN => self.min(other),
                    _ => self.max(other),
                }
            }

            fn kernel() -> &'static CudaKernel {
                static KERNEL: CudaKernel = CudaKernel::from_source(
                    concat!("combine_", stringify!($type)),
                    include_str!("number.cu"),
                );
                &KERNEL
            }
        }
    )*};
}

numbers! {
    f32: add, INFINITY, NEG_INFINITY;
    f64: add, INFINITY, NEG_INFINITY;
    i32: wrapping_add, MAX, MIN;
    u32: wrapping_add, MAX, MIN;
    i64: wrapping_add, MAX, MIN;
    u64: wrapping_add, MAX, MIN;
}

impl<T: Number> Reduction<T> {
    /// The sum. Integers wrap.
    pub const fn sum() -> Self {
        Self::built_in::<SUM>()
    }

    /// The least value. NaN is ignored.
    pub const fn min() -> Self {
        Self::built_in::<MIN>()
    }

    /// The greatest value. NaN is ignored.
    pub const fn max() -> Self {
        Self::built_in::<MAX>()
    }

    const fn built_in<const OPERATION: i32>() -> Self {
        let gpu = Some(OnGpu::AllAtOnce(on_gpu::<T, OPERATION>));
        Self { identity: T::IDENTITIES[OPERATION as usize], cpu: on_cpu::<T, OPERATION>, gpu }
    }
}

fn on_cpu<T: Number, const OPERATION: i32>(into: &mut [T], from: &[T]) {
    into.iter_mut().zip(from).for_each(|(into, &from)| *into = into.apply(OPERATION, from));
}

fn on_gpu<T: Number, const OPERATION: i32>(
    gpu: &mut Gpu<'_>,
    into: DeviceRegionMut<'_, T>,
    buffers: &[u64],
) -> BodyResult {
    let (rows, count, mut from) = (into.rows(), into.rows() * into.cols(), [0; MAX_BUFFERS]);
    from[..buffers.len()].copy_from_slice(buffers);
    let args = (OPERATION, &into, into.pitch(), from, rows, count);
    // SAFETY: the kernel is for this type, and each buffer has as many elements as the region.
    unsafe { gpu.launch(T::kernel(), count, args) }
}
