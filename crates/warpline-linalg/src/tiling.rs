//! How large a job's tiles are, and where its tasks run.

use std::ops::Range;

use warpline::device::{Device, Library};
use warpline::{Place, Runtime};

use crate::distribution::{rank_grid, squarest_grid};
use crate::norms::is_f32;
use crate::{Method, Scalar};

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
    /// Where tasks run, or the first of the devices that they are spread over.
    pub place: Place,
    /// Over how many devices that is.
    pub spread: usize,
}

/// The `f64` operations that a core does in a second. In `f32` it does twice as many.
const CORE_FLOPS: f64 = 4e10;
/// How much of its peak rate a GPU reaches on tiles.
const GPU_EFFICIENCY: f64 = 0.8;
/// The seconds that it takes to start CUDA and its libraries.
const STARTUP_SECONDS: f64 = 1.0;
/// The seconds that a job's first copies and launches take on a GPU that is running already.
const LATENCY_SECONDS: f64 = 5e-3;
/// A job gets one GPU for this many operations, which is about what a GPU does while another
/// starts.
const FLOPS_PER_EXTRA_GPU: f64 = 2e13;
/// With less memory than this, a job that does not fit is bound by the bus.
const MIN_USEFUL_BYTES: f64 = 256e6;

/// A device hands out its memory in multiples of this many bytes.
const ALLOCATION_GRANULARITY: f64 = 256.0;
/// A budget should hold blocks of tiles, and what passes through them.
const MIN_TILES: usize = 48;
const MIN_TILE_SIZE: usize = 32;
/// The same for the block columns of LU.
const MIN_COLUMNS: usize = 12;
const MIN_WIDTH: usize = 4;
/// The most square tiles that one of right-hand sides spans.
const WIDENING: usize = 4;
/// A thread of a rank gets as many tiles as this many threads of one process would.
const RANK_OVERSUBSCRIPTION: usize = 3;

/// The size of a job.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    flops: f64,
    bytes: f64,
    /// The side of a square matrix with as many elements as the result.
    side: usize,
    element: usize,
    /// Whether most operations are in `f32`, whatever the elements.
    is_f32: bool,
    /// `None` for a product.
    method: Option<Method>,
    /// How many ranks share it. The operations and the bytes are those of one.
    ranks: usize,
}

impl Tiling {
    /// Tiles of this size at this place.
    pub fn new(size: usize, place: Place) -> Self {
        Self { size, place, spread: 1 }
    }

    /// Distributes the tiles over this many devices, from [`place`](Self::place) on. The CPU is one
    /// place.
    ///
    /// ```
    /// use warpline::Place::Device;
    ///
    /// let tiling = warpline_linalg::Tiling::new(512, Device(0)).spread_over(3);
    /// assert_eq!([0, 1, 2, 3].map(|row| tiling.place_of(row, 0)), [0, 1, 2, 2].map(Device));
    /// ```
    #[must_use]
    pub fn spread_over(self, devices: usize) -> Self {
        Self { spread: if self.place == Place::Cpu { 1 } else { devices.max(1) }, ..self }
    }

    /// Where the tasks run that write the tile in this row and column of the grid.
    ///
    /// The devices form a grid that is as square as it can be, so that each needs few tiles of the
    /// others. Rows and columns are distributed forwards and backwards in turn, since in a triangle
    /// the later ones have more work.
    pub fn place_of(self, row: usize, col: usize) -> Place {
        let Place::Device(first) = self.place else { return Place::Cpu };
        let (down, across) = self.device_grid();
        let snake = |index: usize, owners: usize| match index / owners % 2 {
            0 => index % owners,
            _ => owners - 1 - index % owners,
        };
        Place::Device(first.saturating_add(snake(row, down) + down * snake(col, across)))
    }

    fn device_grid(self) -> (usize, usize) {
        let (across, down) = squarest_grid(self.spread);
        (down, across)
    }

    /// The devices that the tiles are spread over. For the CPU there are none, and the driver is
    /// not started.
    pub(crate) fn devices(self, rt: &Runtime) -> impl Iterator<Item = Device> {
        let (all, first) = match self.place {
            Place::Device(first) => (rt.devices(), first),
            _ => (Vec::new(), 0),
        };
        all.into_iter().skip(first).take(self.spread.max(1))
    }

    /// About how many bytes a job may take on each of its devices. Opens their contexts.
    pub(crate) fn room(self, rt: &Runtime) -> f64 {
        self.devices(rt).map(|device| available_bytes(rt, &device)).fold(f64::INFINITY, f64::min)
    }

    /// The place of one of many independent pieces of work, which the devices get in turn.
    pub(crate) fn place_in_turn(self, index: usize) -> Place {
        match self.place {
            Place::Device(first) => Place::Device(first + index % self.spread.max(1)),
            _ => Place::Cpu,
        }
    }

    /// How many tiles of `T` each of its devices has room for. Opens their contexts.
    pub(crate) fn tiles_that_fit<T>(self, rt: &Runtime) -> usize {
        self.columns_that_fit::<T>(rt, self.size)
    }

    /// The same for block columns of this height.
    pub(crate) fn columns_that_fit<T>(self, rt: &Runtime, rows: usize) -> usize {
        let room = self.room(rt);
        let bytes = self.size.min(rows) as f64 * rows as f64 * size_of::<T>() as f64;
        (room / ((bytes / ALLOCATION_GRANULARITY).ceil() * ALLOCATION_GRANULARITY)) as usize
    }

    /// Whether the devices hold all that they need of the triangle of an `n` by `n` matrix. A tile's
    /// updates read its whole row, so only the rows of the devices' grid divide that.
    pub(crate) fn triangle_fits<T>(self, rt: &Runtime, n: usize) -> bool {
        let (count, within) = (self.count(n), Self { size: self.size.min(n), ..self });
        let tiles = count.saturating_mul(count.saturating_add(1)) / 2;
        tiles.div_ceil(self.device_grid().0) < within.tiles_that_fit::<T>(rt)
    }

    /// The columns in a tile of the right-hand sides for an `n` by `n` Cholesky factor. cuBLAS takes the host as long
    /// to launch a triangular solve as the device takes for thousands of columns, so with room to spare they are wide.
    pub(crate) fn width_for<T>(self, rt: &Runtime, n: usize, cols: usize) -> usize {
        let (count, across) = (self.count(n), self.count(cols));
        let is_roomy = || 4 * count.saturating_mul(count + across) < self.tiles_that_fit::<T>(rt);
        if across > 1 && self.place != Place::Cpu && self.spread <= 1 && is_roomy() {
            across.min(WIDENING) * self.size
        } else {
            self.size
        }
    }

    /// The side of a square block of result tiles that can stay on the devices while the tiles that
    /// update it pass through. Each of those then serves as many products.
    pub(crate) fn block_side<T>(self, rt: &Runtime) -> usize {
        // A device's r by c tiles of it need a row and a column of operands, and the next ones on
        // their way. This is the side at which r c + 2 r + 2 c tiles fill the device.
        let ((down, across), room) = (self.device_grid(), self.tiles_that_fit::<T>(rt));
        let square = room.saturating_mul(down * across).saturating_add((down + across).pow(2));
        (square.isqrt() - (down + across)).max(1)
    }

    /// What suits the Cholesky factorisation of an `n` by `n` matrix.
    ///
    /// A runtime with named devices uses them all. One with `Devices::Auto` uses only GPUs that
    /// can start, have the libraries that the job needs, and would end it sooner than the threads. That
    /// goes by their rate in `T`, and by whether CUDA is running already. Tiles are smaller under a
    /// small budget.
    pub fn for_cholesky<T: Scalar>(rt: &Runtime, n: usize) -> Self {
        Job::factorisation::<T>(Method::Cholesky, n).tiling(rt, rt.is_auto())
    }

    /// The same for [`Lu`](crate::Lu), whose block columns are as wide as the tiles.
    pub fn for_lu<T: Scalar>(rt: &Runtime, n: usize) -> Self {
        Job::factorisation::<T>(Method::Lu, n).tiling(rt, rt.is_auto())
    }

    /// The same as [`for_cholesky`](Self::for_cholesky), for the product of an `m` by `k` and a `k`
    /// by `n` matrix.
    pub fn for_product<T: Scalar>(rt: &Runtime, m: usize, n: usize, k: usize) -> Self {
        Job::product::<T>(m, n, k).tiling(rt, rt.is_auto())
    }

    /// The same for any work of this many operations on this many bytes. Only its place means anything.
    pub fn for_work<T: Scalar>(rt: &Runtime, flops: f64, bytes: f64) -> Self {
        Job::of_size::<T>(flops, bytes).tiling(rt, rt.is_auto())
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
    pub fn factorisation<T: Scalar>(method: Method, n: usize) -> Self {
        let (elements, element) = ((n as f64).powi(2), size_of::<T>());
        let (terms, share) = if method == Method::Lu { (1.0 / 3.0, 1.0) } else { (1.0 / 6.0, 0.6) };
        Self {
            flops: flops_per_term::<T>() * terms * elements * n as f64,
            bytes: share * elements * element as f64,
            side: n,
            element,
            is_f32: is_f32::<T>(),
            method: Some(method),
            ranks: 1,
        }
    }

    /// A job that needs all that LU does of a GPU, with operations as they would be on large tiles.
    pub fn of_size<T: Scalar>(flops: f64, bytes: f64) -> Self {
        let side = (bytes / size_of::<T>() as f64).sqrt() as usize;
        Self { flops, bytes, ..Self::factorisation::<T>(Method::Lu, side) }
    }

    /// The same job in mixed precision.
    pub fn in_f32(self) -> Self {
        Self { is_f32: true, ..self }
    }

    pub fn product<T: Scalar>(m: usize, n: usize, k: usize) -> Self {
        let (m, n, k) = (m as f64, n as f64, k as f64);
        let bytes = (m * k + k * n + m * n) * size_of::<T>() as f64;
        let (side, element) = ((m * n).sqrt() as usize, size_of::<T>());
        Self {
            flops: flops_per_term::<T>() * m * n * k,
            bytes,
            side,
            element,
            is_f32: is_f32::<T>(),
            method: None,
            ranks: 1,
        }
    }

    pub fn shared_by(self, ranks: usize) -> Self {
        Self { flops: self.flops / ranks as f64, bytes: self.bytes / ranks as f64, ranks, ..self }
    }

    pub fn tiling(self, rt: &Runtime, only_if_faster: bool) -> Tiling {
        let used = if only_if_faster { self.worthwhile_gpus(rt) } else { 0..rt.devices().len() };
        self.tiling_on(rt, used)
    }

    /// The tiling for these devices, or without any for the CPU.
    pub fn tiling_on(self, rt: &Runtime, used: Range<usize>) -> Tiling {
        // Ranks cannot take work from each other, so they need more tiles than threads do.
        let workers =
            rt.threads() * if self.ranks > 1 { RANK_OVERSUBSCRIPTION * self.ranks } else { 1 };
        if used.is_empty() {
            return Tiling::new(self.cpu_tile(workers), Place::Cpu);
        }
        let spread = used.len();
        let mut size = if rt.devices()[used.start].is_cuda() {
            self.gpu_tile()
        } else {
            self.cpu_tile(workers)
        };
        let is_lu = self.method == Some(Method::Lu);
        let exceeds_budget = |size: usize| {
            let rows = if is_lu { MIN_COLUMNS * self.side } else { MIN_TILES * size };
            let most = rows as f64 * (size * self.element) as f64;
            rt.device_memory().is_some_and(|budget| (budget as f64) < most.min(2.0 * self.bytes))
        };
        let owners = spread * rank_grid(self.ranks).1;
        while size > if is_lu { MIN_WIDTH } else { MIN_TILE_SIZE }
            && (exceeds_budget(size) || owners > 1 && self.side < 2 * owners * size)
        {
            size = if is_lu { 1 << (size - 1).ilog2() } else { size / 2 };
        }
        Tiling::new(size, Place::Device(used.start)).spread_over(spread)
    }

    /// Large enough for cuBLAS to fill the device, and small enough for work to start early.
    fn gpu_tile(self) -> usize {
        match (self.method, self.side / self.ranks.isqrt()) {
            (Some(Method::Lu), ..6000) => 512,

            (Some(Method::Lu), 24_000..) => 1536,
            (Some(Method::Lu), _) | (_, ..12_000) => 1024,
            _ => 2048,
        }
    }

    /// Larger tiles multiply faster, but the critical path needs enough of them to keep all cores busy.
    /// faer's kernels work on 48 rows at a time.
    fn cpu_tile(self, threads: usize) -> usize {
        let (per_side, least, most) =
            if self.method == Some(Method::Lu) { (11.0, 96, 384) } else { (7.2, 192, 960) };
        (self.side / (per_side * (threads as f64).sqrt()) as usize)
            .next_multiple_of(48)
            .clamp(least, most)
    }

    /// The GPU that would end the job soonest, and those of its neighbours that save more than
    /// their start-up costs.
    fn worthwhile_gpus(self, rt: &Runtime) -> Range<usize> {
        let core = if self.is_f32 { 2.0 * CORE_FLOPS } else { CORE_FLOPS };
        let on_cpu = self.flops / (core * rt.threads() as f64);
        // A core does tens of operations in the time that the bus takes for a byte.
        if on_cpu <= LATENCY_SECONDS || self.flops <= 20.0 * self.bytes {
            return 0..0;
        }
        // Looking for GPUs starts the driver, which takes longer than a short job.
        let live = Device::live_cuda();
        if live.is_empty() && on_cpu <= STARTUP_SECONDS {
            return 0..0;
        }
        let devices = rt.devices();
        let compute_time = |index: usize| {
            let info = devices[index].cuda_info();
            let peak = info.map_or(0.0, |it| if self.is_f32 { it.f32_flops } else { it.f64_flops });
            self.flops / (GPU_EFFICIENCY * peak)
        };
        let finish_time = |index: usize| {
            compute_time(index)
                + if live.contains(&devices[index].id()) {
                    LATENCY_SECONDS
                } else {
                    STARTUP_SECONDS
                }
        };
        let can_run = |&index: &usize| self.can_run_on(rt, index, &devices[index]);

        let mut sooner: Vec<_> =
            (0..devices.len()).filter(|&index| finish_time(index) < on_cpu).collect();
        sooner.sort_by(|&one, &other| finish_time(one).total_cmp(&finish_time(other)));
        let Some(first) = sooner.into_iter().find(can_run) else { return 0..0 };
        // Tiles are distributed evenly, so a card of less than half the rate would hold the first
        // up.
        let helps =
            |index: &usize| compute_time(*index) < 2.0 * compute_time(first) && can_run(index);
        let max_extra = ((self.flops / FLOPS_PER_EXTRA_GPU) as usize).saturating_sub(1);
        let after = (first + 1..devices.len()).take(max_extra).take_while(helps).count();
        let before = (0..first).rev().take(max_extra - after).take_while(helps).count();
        first - before..first + 1 + after
    }

    /// Opens the GPU's context, unless it lacks a library.
    fn can_run_on(self, rt: &Runtime, index: usize, gpu: &Device) -> bool {
        Library::Cublas.load_for(gpu).is_ok()
            && (self.method.is_none() || Library::Cusolver.load_for(gpu).is_ok())
            && (self.method != Some(Method::Lu) || Library::Nvrtc.load_for(gpu).is_ok())
            && rt.can_start(index)
            && self.bytes.min(MIN_USEFUL_BYTES) < available_bytes(rt, gpu)
    }
}

/// The real operations in adding one product to a sum.
pub(crate) fn flops_per_term<T: Scalar>() -> f64 {
    if T::IS_COMPLEX { 8.0 } else { 2.0 }
}

/// About how many bytes a job may take on a device. Opens its context.
pub(crate) fn available_bytes(rt: &Runtime, device: &Device) -> f64 {
    // What the runtime's pool took for earlier jobs is not free, but is ours to use.
    let room = device.memory().map_or(0, |memory| memory.free + device.data_bytes());
    (0.9 * room as f64).min(rt.device_memory().map_or(f64::INFINITY, |budget| budget as f64))
}
