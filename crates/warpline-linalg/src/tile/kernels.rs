//! The tile operations that can be batched and recorded, each with its three bodies.

use warpline::Kernel;
use warpline::access::{ReadRegion, WriteRegion};

use super::operation::{Add, Gemm, Syrk, Trsm};
use super::{batch, gpu};
use crate::Real;

type Unary<T> = (ReadRegion<'static, T>, WriteRegion<'static, T>);
type Binary<T> = (ReadRegion<'static, T>, ReadRegion<'static, T>, WriteRegion<'static, T>);

pub(super) trait Kernels: Real {
    const ADD: &Kernel<Add, Unary<Self>> = &Kernel::<Add, Unary<Self>>::new("add")
        .cpu(|params, (a, b)| {
            if params.accumulate {
                Self::add((a, params.ta), b)
            } else {
                Self::copy((a, params.ta), b)
            };
            Ok(())
        })
        .gpu(|params, gpu, task| gpu::add(params, gpu, &task))
        .batched(batch::add);

    const GEMM: &Kernel<Gemm, Binary<Self>> = &Kernel::<Gemm, Binary<Self>>::new("gemm")
        .cpu(|params, (a, b, c)| {
            Self::gemm(params.alpha, (a, params.ta), (b, params.tb), params.beta, c);
            Ok(())
        })
        .gpu(|params, gpu, task| {
            gpu::with_tf32(gpu, params.tf32, |gpu| gpu::gemm(params, gpu, &task))
        })
        .batched(|params, gpu, tasks| {
            gpu::with_tf32(gpu, params.tf32, |gpu| batch::gemm(params, gpu, tasks))
        });

    const SYRK: &Kernel<Syrk, Unary<Self>> = &Kernel::<Syrk, Unary<Self>>::new("syrk")
        .cpu(|params, (a, c)| {
            Self::syrk((a, params.ta), (c, params.tc));
            Ok(())
        })
        .gpu(|params, gpu, task| gpu::syrk(params, gpu, &task))
        .batched(batch::syrk);

    const TRSM: &Kernel<Trsm, Unary<Self>> = &Kernel::<Trsm, Unary<Self>>::new("trsm")
        .cpu(|params, (a, b)| {
            Self::trsm(params.lower, params.alpha, (a, params.ta), (b, params.tb));
            Ok(())
        })
        .gpu(|params, gpu, task| gpu::trsm(params, gpu, &task))
        .batched(batch::trsm);
}

impl<T: Real> Kernels for T {}
