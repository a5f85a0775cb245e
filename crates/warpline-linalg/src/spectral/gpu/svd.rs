//! cuSOLVER's singular value decompositions, and their check.

use warpline::BodyError;

use super::{SOURCES, Scaled};
use crate::Scalar;
use crate::kernels::cuda::BodyResult;
use crate::spectral::probe_tolerance;
use crate::stack::batch::OnGpu;
use crate::stack::copy::Part;
use crate::stack::cusolver::{cusolver, cusolver_x, data_type, letter};
use crate::stack::device::{DeviceStack, Queue, kernel};

/// If one of the first two fails its check, the verdict is that it did not converge.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    /// For many small matrices.
    Jacobi,
    /// The fastest for a large one. It perturbs a singular matrix by up to 1e-6 of its norm.
    Polar,
    /// Several times slower, and right for any matrix.
    QrIterations,
}

/// The matrices are not wide. Only `Jacobi` takes more than one.
pub(crate) fn svd<T: Scalar>(
    queue: &mut Queue<'_, '_, T>,
    method: Method,
    chunk: &OnGpu,
    verdicts: u64,
) -> BodyResult {
    let all = Scaled::new(queue, (chunk.inputs[0], Part::All))?;
    let DeviceStack { count, rows, cols, .. } = all.a;
    let wanted = chunk.outputs.first().map_or(cols, |u| u.cols);
    let u =
        queue.reserve_stack(count, (rows, if method == Method::Jacobi { rows } else { wanted }));
    let (v, probes) =
        (queue.reserve_stack(count, (cols, cols)), queue.reserve_stack(count, (rows, 8)));
    let is_exact = decompose(queue, method, &all, !chunk.outputs.is_empty(), [u, v])?;
    let vt = if method == Method::QrIterations { v } else { v.adjoint() };
    if method != Method::QrIterations {
        queue.copy((chunk.inputs[0], Part::All), all.a, [0, all.surveys])?;
        let tolerance = if is_exact { probe_tolerance::<T>(rows) } else { -1.0 };
        check(queue, &all, [u, v, probes], tolerance)?;
    }
    let mut vectors = [u, vt].into_iter().zip(&chunk.outputs);
    vectors.try_for_each(|(from, &to)| queue.copy((from, Part::All), to, [0, 0]))?;
    all.finish(queue, chunk.reals[0], verdicts)
}

/// Returns whether cuSOLVER has left the matrix unperturbed.
fn decompose<T: Scalar>(
    queue: &mut Queue<'_, '_, T>,
    method: Method,
    all: &Scaled,
    has_vectors: bool,
    [u, v]: [DeviceStack; 2],
) -> Result<bool, BodyError> {
    const VECTORS: i32 = 1;
    let (kind, real, m, n) =
        (data_type::<T>(), data_type::<T::Real>(), u.rows as i64, v.rows as i64);
    let (thin, mut perturbation) = (i32::from(u.cols == v.rows), 0f64);
    let (a, s, u, v) = (all.a.address, all.values, u.address, v.address);
    match method {
        Method::Jacobi => {
            let (prefix, settings, mut len) = (letter::<T>(), queue.settings()?.jacobi, 0i32);
            let (m, n, count) = (m as i32, n as i32, all.a.count as i32);
            cusolver!(
                queue,
                prefix,
                "gesvdjBatched_bufferSize",
                VECTORS,
                m,
                n,
                a,
                m,
                s,
                u,
                m,
                v,
                n,
                &raw mut len,
                settings,
                count
            );
            if let Some(work) = queue.library_workspace(usize::try_from(len)? * size_of::<T>())? {
                cusolver!(
                    queue,
                    prefix,
                    "gesvdjBatched",
                    VECTORS,
                    m,
                    n,
                    a,
                    m,
                    s,
                    u,
                    m,
                    v,
                    n,
                    work,
                    len,
                    all.infos,
                    settings,
                    count
                );
            }
        }
        Method::Polar => {
            cusolver_x!(queue, "gesvdp"(VECTORS, thin, m, n, kind, a, m, real, s, kind, u, m, kind, v, n, kind), all.infos, last &raw mut perturbation);
            queue.gpu.stream().synchronize()?;
        }
        Method::QrIterations => {
            let job = if has_vectors { b"AS"[thin as usize] } else { b'N' }.cast_signed();
            cusolver_x!(
                queue,
                "gesvd"(job, job, m, n, kind, a, m, real, s, kind, u, m, kind, v, n, kind),
                all.infos
            );
        }
    }
    Ok(perturbation == 0.0)
}

/// Multiplies one vector `x` by both sides of the identities that an SVD satisfies.
fn check<T: Scalar>(
    queue: &mut Queue<'_, '_, T>,
    all: &Scaled,
    [u, v, probes]: [DeviceStack; 3],
    tolerance: f64,
) -> BodyResult {
    let [x, sx, vx, ux, vvx, uux, avx, usx] = std::array::from_fn(|col| col);
    let (launch, n) = (all.warp_for_each(), v.rows);
    // SAFETY: see the top of `stack/device.rs`.
    unsafe { queue.launch(kernel!("make_probes" in SOURCES), launch, (probes, all.values, n)) }?;
    for (to, matrix, from) in [
        (vx, v, x),
        (ux, u, x),
        (vvx, v.adjoint(), vx),
        (uux, u.adjoint(), ux),
        (avx, all.a, vx),
        (usx, u, sx),
    ] {
        let column = |len, col| probes.block::<T>(0..len, col..col + 1);
        queue.multiply(matrix, column(matrix.cols, from), column(matrix.rows, to))?;
    }
    let args = (probes, all.values, n, u.cols, tolerance, all.infos);
    // SAFETY: as above.
    unsafe { queue.launch(kernel!("compare_probes" in SOURCES), launch, args) }
}
