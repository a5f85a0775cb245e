//! The passes over folded samples on a device.

mod image;
mod kernels;
mod source;

use std::sync::Arc;

use image::Image;
use kernels::{JACOBIAN, Job, Kernels, SUM};
use warpline::{Data, Place, Runtime};
use warpline_linalg::{Matrix, Tiling, gemm};

use crate::fold::{FoldedSamples, LANES, Term};
use crate::samples::{Inputs, Part, Selection, Totals};
use crate::{Error, Result};

/// The blocks that a thread block takes at once, as in the kernels.
const ROUND: usize = 8;
/// About one for each multiprocessor of a large GPU. It is a constant because the result's bits
/// depend on it.
const MAX_SHARDS: usize = 128;
/// Each program is a case of the kernel's `switch`, and many take minutes to compile.
const MAX_PROGRAMS: usize = 256;
/// The rounds of one product for Gauss-Newton.
const PRODUCT_ROUNDS: usize = 32;
/// Under a set budget, the shards' buffers and the Jacobian each take at most one part in this many
/// of it.
const SCRATCH_SHARE: usize = 8;

pub struct DeviceSamples {
    rt: Runtime,
    place: Place,
    kernels: Arc<Kernels>,
    dictionary: Data<'static, Term>,
    image: Image,
}

impl DeviceSamples {
    pub fn new(rt: &Runtime, index: usize, folded: Arc<FoldedSamples>) -> Result<Self> {
        let place = Place::Device(index);
        // This refuses a device that the runtime does not have.
        drop(rt.staging::<u8>(0, place)?);
        let device = &rt.devices()[index];
        if folded.programs.len() > MAX_PROGRAMS {
            return Err(Error::TooManyPrograms {
                found: folded.programs.len(),
                most: MAX_PROGRAMS,
            });
        }
        let free = device.memory().map_err(warpline::Error::from)?.free / 10 * 9;
        let budget = rt.device_memory().map_or(free, |budget| budget.min(free));
        let image = Image::new(rt, place, &folded, budget / 3 * 2)?;
        let shared_kib = match device.cuda_info().map(|info| info.capability) {
            Some((8, 0) | (9..=10, _)) => 160,
            Some((8.., _)) => 96,
            _ => 47,
        };
        let dictionary = rt.data(folded.dictionary.clone());
        let kernels = Arc::new(Kernels::new(folded, shared_kib << 10));
        Ok(Self { rt: rt.clone(), place, kernels, dictionary, image })
    }

    /// Fails unless the kernel compiles and runs.
    pub fn smoke_test(self) -> Result<Self> {
        let folded = &self.kernels.folded;
        let (count, weights) = (folded.directory[0].len(), vec![0.0; folded.weights]);
        let buffer = self.rt.zeros(Totals::LEN + folded.weights)?;
        let one = Selection { part: Part::Training, count, range: 0..1, key: 0 };
        self.submit_sum(&one, &Inputs::new(&self.rt, &weights, 0), &buffer, false)?;
        buffer.to_vec()?;
        Ok(self)
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn is_resident(&self) -> bool {
        matches!(self.image, Image::Resident(_))
    }

    /// How many vectors of about as many `f64` as there are weights may serve as scratch.
    fn scratch_vectors(&self) -> usize {
        let bytes = self.rt.device_memory().map_or(1 << 30, |budget| budget / SCRATCH_SHARE);
        bytes / size_of::<f64>() / (Totals::LEN + self.kernels.folded.weights)
    }

    /// The buffers for batches of this many blocks.
    pub fn shards(&self, blocks: usize) -> usize {
        blocks.div_ceil(ROUND).min(MAX_SHARDS).min(self.scratch_vectors()).max(1)
    }

    pub fn submit_sum(
        &self,
        batch: &Selection,
        inputs: &Inputs,
        buffers: &Data<'static, f64>,
        with_gradient: bool,
    ) -> Result<()> {
        self.image.for_each_window(&self.kernels.folded, batch, usize::MAX, |image, window| {
            let shared = (image.read(), self.dictionary.read(), inputs.weights.read());
            let buffers = if window.done == 0 { buffers.write() } else { buffers.update() };
            let job = Job { kernels: self.kernels.clone(), window, with_gradient };
            let task = self.rt.task((shared, inputs.key.read(), buffers)).place(self.place);
            Ok(task.kernel(&SUM, job).submit()?)
        })
    }

    /// The Gauss-Newton matrix `JᵀJ`, not yet divided by the total weight. A GPU multiplies a dense
    /// Jacobian faster than it adds sparse products atomically, and in a fixed order.
    pub fn curvature(&self, all: &Selection, weights: &[f64]) -> Result<Vec<f64>> {
        let (n, weights) = (weights.len(), self.rt.data(weights.to_vec()));
        let rounds = all.range.len().div_ceil(ROUND).min(self.scratch_vectors() / (ROUND * LANES));
        let blocks = rounds.clamp(1, PRODUCT_ROUNDS) * ROUND;
        let one_tile = Tiling::new(n.max(blocks * LANES), self.place);
        let jacobian = Matrix::<f64>::zeros(&self.rt, n, blocks * LANES, one_tile)?;
        let sum = Matrix::zeros(&self.rt, n, n, one_tile)?;
        self.image.for_each_window(&self.kernels.folded, all, blocks, |image, window| {
            for tile in jacobian.tiles() {
                let shared = (image.read(), self.dictionary.read(), weights.read());
                let job = Job { kernels: self.kernels.clone(), window, with_gradient: true };
                let task = self.rt.task((shared, tile.region.write())).place(self.place);
                task.kernel(&JACOBIAN, (job, all.key)).submit()?;
            }
            Ok(gemm(1.0, &jacobian, &jacobian.t(), 1.0, &sum)?)
        })?;
        Ok(sum.to_dense()?.into_vec())
    }
}
