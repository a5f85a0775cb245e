//! The tile operations that can be batched and recorded, each with its three bodies.

use warpline::Kernel;
use warpline::access::{ReadRegion, WriteRegion};

use super::cpu::{self, input, output};
use super::cuda::{self, batch};
use super::operation::{Add, Form, Gemm, Herk, Trsm};
use crate::Scalar;

type Unary<T> = (ReadRegion<'static, T>, WriteRegion<'static, T>);
type Binary<T> = (ReadRegion<'static, T>, ReadRegion<'static, T>, WriteRegion<'static, T>);

pub(super) trait Batched: Scalar {
    const ADD: &Kernel<Add, Unary<Self>> = &Kernel::<Add, Unary<Self>>::new("add")
        .cpu(|params, (a, b)| {
            let operation = if params.accumulate { cpu::add } else { cpu::copy };
            operation(input(a, params.a), output(b, false));
            Ok(())
        })
        .gpu(|params, gpu, task| cuda::add(params, gpu, &task))
        .batched(batch::add);

    const GEMM: &Kernel<Gemm, Binary<Self>> = &Kernel::<Gemm, Binary<Self>>::new("gemm")
        .cpu(|params, (a, b, c)| {
            let (a, b) = (input(a, params.a), input(b, params.b));
            cpu::gemm(params.alpha, a, b, params.beta, output(c, false));
            Ok(())
        })
        .gpu(|params, gpu, task| {
            cuda::with_tf32(gpu, params.tf32, &mut |gpu| cuda::gemm(params, gpu, &task))
        })
        .batched(|params, gpu, tasks| {
            cuda::with_tf32(gpu, params.tf32, &mut |gpu| batch::gemm(params, gpu, tasks))
        });

    const HERK: &Kernel<Herk, Unary<Self>> =
        &Kernel::<Herk, Unary<Self>>::new(if Self::IS_COMPLEX { "herk" } else { "syrk" })
            .cpu(|&Herk { transposed }, (a, c)| {
                Self::herk(
                    input(a, Form { transposed, ..Form::PLAIN }).values,
                    output(c, transposed),
                );
                Ok(())
            })
            .gpu(|params, gpu, task| cuda::herk(params, gpu, &task))
            .batched(batch::herk);

    const TRSM: &Kernel<Trsm, Unary<Self>> = &Kernel::<Trsm, Unary<Self>>::new("trsm")
        .cpu(|params, (a, b)| {
            let b = cpu::scaled(params.alpha, output(b, params.tb));
            Self::trsm(params.shape, input(a, params.a), b);
            Ok(())
        })
        .gpu(|params, gpu, task| cuda::trsm(params, gpu, &task))
        .batched(batch::trsm);
}

impl<T: Scalar> Batched for T {}
