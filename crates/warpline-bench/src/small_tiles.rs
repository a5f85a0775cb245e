//! Large jobs in small tiles, a task for each operation, against one call to NVIDIA's library. The
//! matrices are on the GPU before the clock starts, and stay there.

use cudarc::cublas::sys::{self, cublasOperation_t::CUBLAS_OP_N};
use warpline::device::{Device, Direction, Extent};
use warpline::{Place, Runtime};
use warpline_linalg::{CholeskyOptions, Dense, Layout, Matrix, Tiling, gemm, random_spd};

use crate::cusolver::ResidentPotrf;
use crate::measure::{Measurement, check_count, check_logdet, compare, timed};
use crate::{Result, Settings};

const TILE: usize = 256;

pub fn cholesky(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = settings.gpu_runtime()?;
    let a = random_spd::<f64>(&rt, n, 1)?;
    let mut resident = ResidentPotrf::new(&a)?;
    let (logdet, _) = resident.factor()?;
    let (original, factor) = (on_gpu(&rt, a.as_slice(), n)?, Matrix::zeros(&rt, n, n, tiling())?);

    let ours = || {
        copy(&original, &factor)?;
        let options = CholeskyOptions::new().assume_symmetric();
        let before = rt.stats().tasks;
        let (found, seconds) = timed(|| Ok(options.factor_in_place(&factor)?.logdet()))?;
        let side = n / TILE;
        // The probe substitutes both ways, and multiplies by the first 1,024 columns.
        let (triangle, leading) = (|side| side * (side + 1) / 2, side.min(1024 / TILE));
        let probe =
            2 * triangle(side) + triangle(leading) + triangle(side) - triangle(side - leading);
        // Each row of tiles also copies its diagonal, starts the probe, and fetches that and its pivots.
        check_count(rt.stats().tasks - before, triangle(side) * (side + 2) / 3 + probe + 4 * side)?;
        check_logdet(found, logdet).map(|()| seconds)
    };
    compare(&rt, settings.effort, ours, || Ok(resident.factor()?.1))
}

pub fn product(n: usize, settings: Settings) -> Result<Measurement> {
    let rt = settings.gpu_runtime()?;
    let (a, b) = (random_spd::<f64>(&rt, n, 1)?, random_spd::<f64>(&rt, n, 2)?);

    let (device, side) = (Device::cuda(0)?, i32::try_from(n)?);
    let stream = device.stream()?;
    let [mut left, mut right, expected] =
        [device.alloc(n * n)?, device.alloc(n * n)?, device.alloc(n * n)?];
    left.upload(&stream, a.as_slice())?;
    right.upload(&stream, b.as_slice())?;
    let baseline = || {
        let (a, b, c) = (left.address() as _, right.address() as _, expected.address() as _);
        let (plain, n) = (CUBLAS_OP_N, side);
        let multiply = || {
            // SAFETY: all three matrices have this size.
            stream.cublas("gemm", |handle| unsafe {
                sys::cublasDgemm_v2(
                    handle.cast(),
                    plain,
                    plain,
                    n,
                    n,
                    n,
                    &1.0,
                    a,
                    n,
                    b,
                    n,
                    &0.0,
                    c,
                    n,
                ) as u32
            })?;
            Ok(stream.synchronize()?)
        };
        Ok(timed(multiply)?.1)
    };

    let (a, b) = (on_gpu(&rt, a.as_slice(), n)?, on_gpu(&rt, b.as_slice(), n)?);
    let c = Matrix::zeros(&rt, n, n, tiling())?;
    let ours = || {
        let before = rt.stats().tasks;
        let ((), seconds) = timed(|| {
            gemm(1.0, &a, &b, 0.0, &c)?;
            Ok(rt.wait()?)
        })?;
        check_count(rt.stats().tasks - before, (n / TILE).pow(3)).map(|()| seconds)
    };
    let measurement = compare(&rt, settings.effort, ours, baseline)?;

    let expected: Vec<f64> = expected.download(&stream)?;
    let tolerance = 1e-13 * expected.iter().fold(0.0, |most, x| x.abs().max(most));
    let agree =
        c.to_dense()?.as_slice().iter().zip(&expected).all(|(x, y)| (x - y).abs() <= tolerance);
    if agree { Ok(measurement) } else { Err("the product differs from cuBLAS's".into()) }
}

fn tiling() -> Tiling {
    Tiling::new(TILE, Place::Device(0))
}

fn on_gpu(rt: &Runtime, values: &[f64], n: usize) -> Result<Matrix<'static, f64>> {
    let dense = Dense::new(values.to_vec(), n, n, Layout::ColumnMajor)?;
    let matrix = Matrix::from_dense(rt, dense, tiling())?;
    for tile in matrix.tiles() {
        rt.task(tile.region.read()).name("upload").gpu(|_, _| Ok(())).submit()?;
    }
    rt.wait()?;
    Ok(matrix)
}

fn copy(from: &Matrix<'_, f64>, to: &Matrix<'_, f64>) -> Result<()> {
    let whole = Extent { width: TILE * TILE * size_of::<f64>(), runs: 1 };
    for (from, to) in from.tiles().zip(to.tiles()) {
        let task = to.region.runtime().task((from.region.read(), to.region.write())).name("reset");
        let task = task.gpu(move |gpu, (from, to)| {
            let [from, to] = [from.ptr(), to.ptr()].map(|first| whole.packed_at(first as u64));
            // SAFETY: each tile came to the device alone, so it has no gaps.
            Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, whole) }?)
        });
        task.submit()?;
    }
    Ok(to.runtime().wait()?)
}
