//! The passes over folded samples on a device.

mod image;
mod kernels;
mod source;

use std::sync::Arc;

use image::Image;
use kernels::{Generated, Job, SLOPES, SUM};
use warpline::{Data, Place, Runtime};
use warpline_linalg::{Matrix, Tiling, gemm};

use crate::fold::{LANES, Rows, Term};
use crate::samples::{Inputs, Part, Selection, Totals};
use crate::{Error, Result};

/// The blocks that a thread block takes at once, as in the kernels.
const ROUND: usize = 8;
/// About one for each multiprocessor of a large GPU. The bits depend on it, so the card does not.
const MOST_SHARDS: usize = 128;
/// Each is a case of the kernel, which soon takes minutes to compile.
const MOST_PROGRAMS: usize = 256;
/// The rounds of one product for Gauss-Newton.
const PRODUCT_ROUNDS: usize = 32;
/// Under a set budget, the shards' buffers and a product's factor each take at most this part.
const SCRATCH_SHARE: usize = 8;

pub struct OnDevice {
    rt: Runtime,
    place: Place,
    generated: Arc<Generated>,
    dictionary: Data<'static, Term>,
    image: Image,
}

impl OnDevice {
    pub fn new(rt: &Runtime, index: usize, rows: Arc<Rows>) -> Result<Self> {
        let place = Place::Device(index);
        // This refuses a device that the runtime does not have.
        drop(rt.staging::<u8>(0, place)?);
        let device = &rt.devices()[index];
        if rows.programs.len() > MOST_PROGRAMS {
            return Err(Error::TooManyPrograms { found: rows.programs.len(), most: MOST_PROGRAMS });
        }
        let free = device.memory().map_err(warpline::Error::from)?.free / 10 * 9;
        let budget = rt.device_memory().map_or(free, |budget| budget.min(free));
        let image = Image::new(rt, place, &rows, budget / 3 * 2)?;
        let shared_kib = match device.cuda_info().map(|info| info.capability) {
            Some((8, 0) | (9..=10, _)) => 160,
            Some((8.., _)) => 96,
            _ => 47,
        };
        let dictionary = rt.data(rows.dictionary.clone());
        let generated = Arc::new(Generated::new(rows, shared_kib << 10));
        Ok(Self { rt: rt.clone(), place, generated, dictionary, image })
    }

    /// Fails unless the kernel compiles and runs.
    pub fn proven(self) -> Result<Self> {
        let rows = &self.generated.rows;
        let (count, weights) = (rows.directory[0].len(), vec![0.0; rows.weights]);
        let buffer = self.rt.zeros(Totals::LEN + rows.weights)?;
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
        bytes / size_of::<f64>() / (Totals::LEN + self.generated.rows.weights)
    }

    /// The buffers for batches of this many blocks.
    pub fn shards(&self, blocks: usize) -> usize {
        blocks.div_ceil(ROUND).min(MOST_SHARDS).min(self.scratch_vectors()).max(1)
    }

    pub fn submit_sum(
        &self,
        batch: &Selection,
        inputs: &Inputs,
        buffers: &Data<'static, f64>,
        with_gradient: bool,
    ) -> Result<()> {
        self.image.for_each_piece(&self.generated.rows, batch, usize::MAX, |image, window| {
            let given = (image.read(), self.dictionary.read(), inputs.weights.read());
            let buffers = if window.done == 0 { buffers.write() } else { buffers.update() };
            let job = Job { generated: self.generated.clone(), window, with_gradient };
            let task = self.rt.task((given, inputs.key.read(), buffers)).place(self.place);
            Ok(task.kernel(&SUM, job).submit()?)
        })
    }

    /// The sum of Gauss-Newton's products. A GPU multiplies dense slopes faster than it adds sparse
    /// ones atomically, and in a fixed order.
    pub fn curvature(&self, all: &Selection, weights: &[f64]) -> Result<Vec<f64>> {
        let (n, weights) = (weights.len(), self.rt.data(weights.to_vec()));
        let rounds = all.range.len().div_ceil(ROUND).min(self.scratch_vectors() / (ROUND * LANES));
        let blocks = rounds.clamp(1, PRODUCT_ROUNDS) * ROUND;
        let one_tile = Tiling::new(n.max(blocks * LANES), self.place);
        let slopes = Matrix::<f64>::zeros(&self.rt, n, blocks * LANES, one_tile)?;
        let sum = Matrix::zeros(&self.rt, n, n, one_tile)?;
        self.image.for_each_piece(&self.generated.rows, all, blocks, |image, window| {
            for tile in slopes.tiles() {
                let given = (image.read(), self.dictionary.read(), weights.read());
                let job = Job { generated: self.generated.clone(), window, with_gradient: true };
                let task = self.rt.task((given, tile.region.write())).place(self.place);
                task.kernel(&SLOPES, (job, all.key)).submit()?;
            }
            Ok(gemm(1.0, &slopes, &slopes.t(), 1.0, &sum)?)
        })?;
        Ok(sum.to_dense()?.into_vec())
    }
}
