//! Gaussian-process regression through noisy samples of a curve.
//!
//! The covariance matrix is made from the points, tile by tile, where it is factored. On a GPU it
//! never exists on the host.
//!
//! `cargo run --release --example gaussian_process -- [POINTS] [DEVICE]`

use std::time::Instant;

use warpline::{CudaKernel, Runtime};
use warpline_linalg::{CholeskyOptions, Dense, Layout, Matrix, Tiling, gemm};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

static COVARIANCE: CudaKernel =
    CudaKernel::from_source("covariance", include_str!("gaussian_process.cu"));

const LENGTH_SCALE: f64 = 1.0;
const NOISE_VARIANCE: f64 = 0.01;

fn curve(x: f64) -> f64 {
    x.sin() + 0.5 * (0.7 * x).cos()
}

/// The covariance between two sets of points. With `noise`, they are the same set, and only the
/// lower triangle is made.
fn covariance(
    rt: &Runtime,
    rows: &[f64],
    cols: &[f64],
    noise: Option<f64>,
    tiling: Tiling,
) -> Result<Matrix<'static, f64>> {
    let matrix = Matrix::zeros(rt, rows.len(), cols.len(), tiling)?;
    let rows = rt.data(rows.to_vec()).chunks(tiling.size)?;
    let cols = rt.data(cols.to_vec()).chunks(tiling.size)?;
    for tile in matrix.tiles().filter(|tile| noise.is_none() || tile.row >= tile.col) {
        let noise = noise.filter(|_| tile.row == tile.col).unwrap_or(0.0);
        let (rows, cols) = (&rows[tile.row / tiling.size], &cols[tile.col / tiling.size]);
        rt.task((rows.read(), cols.read(), tile.region.write()))
            .name("covariance")
            .place(tiling.place)
            .cpu(move |(rows, cols, mut tile)| {
                for (col, column) in tile.columns_mut().enumerate() {
                    for (row, value) in column.iter_mut().enumerate() {
                        let distance = (rows[row] - cols[col]) / LENGTH_SCALE;
                        *value = (-0.5 * distance * distance).exp()
                            + if row == col { noise } else { 0.0 };
                    }
                }
            })
            .gpu(move |gpu, (rows, cols, tile)| {
                let args = (
                    rows,
                    cols,
                    &tile,
                    tile.rows(),
                    tile.cols(),
                    tile.pitch(),
                    LENGTH_SCALE,
                    noise,
                );
                // SAFETY: the kernel takes these arguments, and stays within the tile.
                unsafe { gpu.launch(&COVARIANCE, tile.rows() * tile.cols(), args) }
            })
            .submit()?;
    }
    Ok(matrix)
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let n: usize = args.next().map_or(Ok(4000), |n| n.parse())?;
    let rt =
        Runtime::builder().devices(args.next().as_deref().unwrap_or("auto").parse()?).build()?;

    let mut rng = fastrand::Rng::with_seed(1);
    let xs: Vec<f64> = (0..n).map(|_| 10.0 * rng.f64()).collect();
    let mut noise = || (12.0 * NOISE_VARIANCE).sqrt() * (rng.f64() - 0.5);
    let ys: Vec<f64> = xs.iter().map(|&x| curve(x) + noise()).collect();
    let queries: Vec<f64> = (1..10).map(f64::from).collect();

    let began = Instant::now();
    let tiling = Tiling::for_cholesky::<f64>(&rt, n);
    let k = covariance(&rt, &xs, &xs, Some(NOISE_VARIANCE), tiling)?;
    let cholesky = CholeskyOptions::new().assume_symmetric().factor_in_place(&k)?;

    // The posterior mean is K(queries, xs) K⁻¹ y.
    let weights =
        Matrix::from_dense(&rt, Dense::new(ys.clone(), n, 1, Layout::ColumnMajor)?, tiling)?;
    cholesky.solve_in_place(&weights)?;
    let mean = Matrix::zeros(&rt, queries.len(), 1, tiling)?;
    gemm(1.0, &covariance(&rt, &queries, &xs, None, tiling)?, &weights, 0.0, &mean)?;
    let (mean, weights) = (mean.to_dense()?, weights.to_dense()?);
    let seconds = began.elapsed().as_secs_f64();

    println!("   x   predicted       true");
    for (&x, predicted) in queries.iter().zip(mean.as_slice()) {
        println!("{x:4} {predicted:11.4} {:10.4}", curve(x));
    }
    let fit: f64 = ys.iter().zip(weights.as_slice()).map(|(y, weight)| y * weight).sum();
    let likelihood = -0.5 * (fit + cholesky.logdet() + n as f64 * std::f64::consts::TAU.ln());
    println!("log marginal likelihood {likelihood:.3}");
    println!(
        "{n} points on {} in {seconds:.2} s, {} bytes uploaded",
        tiling.place,
        rt.stats().bytes_to_device
    );
    Ok(())
}
