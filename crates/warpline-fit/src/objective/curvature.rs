//! Gauss-Newton's matrix: the mean of each sample's curvature times the outer product of its
//! derivatives.

use warpline::Place;

use super::Objective;
use crate::Result;
use crate::samples::{JacobianEntry, Part, Selection, key_of};

/// A shard's sums are `f32`, and are added to the total after this many samples.
const SHARD_SAMPLES: usize = 1 << 15;
/// For all the shards' buffers together.
const MAX_BYTES: usize = 2 << 30;

impl Objective {
    /// The whole symmetric matrix, for about this share of the training samples.
    pub(crate) fn curvature(&self, weights: &[f64], share: f64) -> Result<Vec<f64>> {
        let mut some = self.all(Part::Training);
        if share < 1.0 {
            (some.range.end, some.key) =
                ((some.count as f64 * share).ceil() as usize, key_of(0, 0));
        }
        let total = self.total(&some, false, weights)?.0.weight;
        let own = match &self.device {
            Some(device) => device.curvature(&some, weights)?,
            None => self.curvature_on_cpu(&some, weights)?,
        };
        let mut matrix = self.all_reduce_sum(own)?;
        matrix.iter_mut().for_each(|sum| *sum /= total.max(f64::MIN_POSITIVE));
        Ok(matrix)
    }

    /// The sums are 2 × 2 tiles, one for each two cells, so two pairs take one short vector's work.
    fn curvature_on_cpu(&self, all: &Selection, weights: &[f64]) -> Result<Vec<f64>> {
        let (units, side) = (all.range.len(), weights.len().div_ceil(2));
        let buffers = self.cpu_shards(units).min(self.rt.threads());
        let buffers = buffers.min(MAX_BYTES / (side * side * size_of::<[f32; 4]>())).max(1);
        let shards =
            (units * self.samples.unit()).div_ceil(SHARD_SAMPLES).next_multiple_of(buffers);
        let mut tiles = vec![[0.0f64; 4]; side * side];
        self.rt.scope(|scope| {
            let total = scope.borrow_mut(&mut tiles);
            let buffers = (0..buffers).map(|_| self.rt.zeros::<[f32; 4]>(side * side));
            let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
            (0..shards).zip(buffers.iter().cycle()).try_for_each(|(index, buffer)| {
                let (shard, samples) = (all.share(index, shards), &self.samples);
                let task = scope.task(buffer.write()).name("curvature").place(Place::Cpu);
                task.cpu(move |tiles| {
                    tiles.fill([0.0; 4]);
                    samples.jacobian(&shard, weights, &mut |jacobian, curvature| {
                        add_half_product(tiles, side, jacobian, curvature);
                    });
                })
                .submit()?;
                let task = scope.task((buffer.read(), total.update())).name("add curvature");
                task.cpu(|(tiles, total)| {
                    let terms = total.as_flattened_mut().iter_mut().zip(tiles.as_flattened());
                    terms.for_each(|(sum, &term)| *sum += f64::from(term));
                })
                .submit()
            })
        })?;
        let at = |i: usize, j: usize| tiles[i / 2 * side + j / 2][i % 2 * 2 + j % 2];
        let n = weights.len();
        Ok((0..n).flat_map(|i| (0..n).map(move |j| at(i, j) + at(j, i))).collect())
    }
}

/// Adds `H` such that `H + Hᵀ` is the curvature times the outer product of `jacobian`.
fn add_half_product(
    tiles: &mut [[f32; 4]],
    side: usize,
    jacobian: &[JacobianEntry],
    curvature: f32,
) {
    for (index, first) in jacobian.iter().enumerate() {
        let row = &mut tiles[first.cell as usize * side..][..side];
        let mut add = |second: &JacobianEntry, [a, b]: [f32; 2]| {
            let (tile, [c, d]) = (&mut row[second.cell as usize], second.by);
            *tile = [tile[0] + a * c, tile[1] + a * d, tile[2] + b * c, tile[3] + b * d];
        };
        let scaled = first.by.map(|by| by * curvature);
        add(first, scaled.map(|by| by / 2.0));
        jacobian[..index].iter().for_each(|second| add(second, scaled));
    }
}
