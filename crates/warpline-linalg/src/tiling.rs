//! How large a job's tiles are, and where its tasks run.

use warpline::device::{Device, Library};
use warpline::{Place, Runtime};

use crate::Real;

/// The size of a matrix's square tiles, and the place of the tasks that write them.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::Tiling;
///
/// let rt = Runtime::new()?;
/// // Too small to gain from a GPU, so none is looked for.
/// assert_eq!(Tiling::for_cholesky::<f64>(&rt, 500).place, Place::Cpu);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tiling {
    /// The rows and columns of a tile. Those at the far edges are smaller.
    pub size: usize,
    /// Where tasks run.
    pub place: Place,
}

/// Starting CUDA and its libraries takes about a second, and one core does about this much in it.
const FLOPS_TO_REPAY_START: f64 = 4e10;
/// A GPU that is running already repays the copies from about here.
const FLOPS_TO_REPAY_COPIES: f64 = 2e8;

/// The size of a job.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    flops: f64,
    bytes: f64,
    /// The side of a square matrix with as many elements as the result.
    side: usize,
    factors: bool,
}

impl Tiling {
    /// Tiles of this size at this place.
    pub fn new(size: usize, place: Place) -> Self {
        Self { size, place }
    }

    /// What suits the factorisation of an `n` by `n` matrix.
    ///
    /// A runtime with named devices uses its first. One with `Devices::Auto` uses a GPU only if
    /// the job gains from it, fits it, and finds the libraries that it needs.
    pub fn for_cholesky<T: Real>(rt: &Runtime, n: usize) -> Self {
        let elements = (n as f64).powi(2);
        let job = Job {
            flops: elements * n as f64 / 3.0,
            bytes: 0.6 * elements * size_of::<T>() as f64,
            side: n,
            factors: true,
        };
        job.tiling(rt, rt.is_auto())
    }

    /// The same as [`for_cholesky`](Self::for_cholesky), for the product of an `m` by `k` and a `k`
    /// by `n` matrix.
    pub fn for_product<T: Real>(rt: &Runtime, m: usize, n: usize, k: usize) -> Self {
        Job::product::<T>(m, n, k).tiling(rt, rt.is_auto())
    }

    /// The same place, with another size if one is given.
    #[must_use]
    pub fn or_size(self, size: Option<usize>) -> Self {
        Self { size: size.unwrap_or(self.size), ..self }
    }

    /// How many tiles cover `len` rows or columns.
    pub fn count(self, len: usize) -> usize {
        len.div_ceil(self.size.max(1))
    }
}

impl Job {
    pub fn product<T>(m: usize, n: usize, k: usize) -> Self {
        let (m, n, k) = (m as f64, n as f64, k as f64);
        let bytes = (m * k + k * n + m * n) * size_of::<T>() as f64;
        Self { flops: 2.0 * m * n * k, bytes, side: (m * n).sqrt() as usize, factors: false }
    }

    pub fn tiling(self, rt: &Runtime, only_if_it_gains: bool) -> Tiling {
        let on_device =
            if only_if_it_gains { self.gains_from_gpu(rt) } else { !rt.devices().is_empty() };
        if on_device && rt.devices()[0].as_sim().is_none() {
            return Tiling::new(gpu_tile(self.side), Place::Device(0));
        }
        Tiling::new(
            cpu_tile(self.side, rt.threads()),
            if on_device { Place::Device(0) } else { Place::Cpu },
        )
    }

    fn gains_from_gpu(self, rt: &Runtime) -> bool {
        let is_running = rt.stats().contexts_created > 0;
        let threshold = if is_running { FLOPS_TO_REPAY_COPIES } else { FLOPS_TO_REPAY_START };
        // A core does tens of operations in the time that the bus takes for a byte.
        let is_worth_it = self.flops > (threshold * rt.threads() as f64).max(20.0 * self.bytes);
        let has_libraries = || {
            Library::Cublas.load().is_ok() && (!self.factors || Library::Cusolver.load().is_ok())
        };
        is_worth_it
            && rt.devices().first().is_some_and(|gpu| {
                gpu.cuda_info().is_some() && has_libraries() && self.bytes < room_on(rt, gpu)
            })
    }
}

/// About how many bytes a job may take on a device. Opens its context.
pub(crate) fn room_on(rt: &Runtime, device: &Device) -> f64 {
    // What the runtime's pool took for earlier jobs is not free, but is ours to use.
    let room =
        device.memory().map_or(0, |memory| memory.free as u64 + device.stats().peak_device_bytes);
    (0.9 * room as f64).min(rt.device_memory().map_or(f64::INFINITY, |budget| budget as f64))
}

/// Large enough for cuBLAS to fill the device, and small enough for work to start early.
fn gpu_tile(side: usize) -> usize {
    if side < 12_000 { 1024 } else { 2048 }
}

/// Larger tiles multiply faster, but the critical path needs enough of them to keep all cores busy.
/// faer's kernels work on 48 rows at a time.
fn cpu_tile(side: usize, threads: usize) -> usize {
    let tiles_a_side = (7.2 * (threads as f64).sqrt()) as usize;
    (side / tiles_a_side).next_multiple_of(48).clamp(192, 960)
}
