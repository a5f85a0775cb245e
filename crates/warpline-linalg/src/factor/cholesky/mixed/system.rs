//! A matrix with its `f32` factor: the two operators that refinement applies in turn.
//!
//! Devices with room for it keep the `f64` triangle that they were sent, for the products. Otherwise
//! each tile passes through a spare one on its way to `f32`, and the products read the user's matrix.

use std::collections::HashMap;

use warpline::Place;

use super::demote::Demotion;
use super::fused::{self, Fused};
use crate::factor::cholesky::asymmetry::Asymmetry;
use crate::factor::cholesky::factor::{self, UpdatePrecision};
use crate::factor::cholesky::options::wait;
use crate::factor::cholesky::upload::{RegionRing, Uploader};
use crate::factor::cholesky::{logdet, substitute};
use crate::kernels::TileTasks;
use crate::refine::{Scaling, System};
use crate::{CholeskyOptions, Dense, Matrix, Result};

/// With fewer vectors than this, multiplying by a tile on the host is faster than uploading it.
const MIN_VECTORS_FOR_UPLOAD: usize = 32;

pub(super) struct CholeskySystem<'a> {
    pub scaling: Scaling,
    /// The square roots of the diagonal of `A`.
    pub roots: Vec<f64>,
    /// The log-determinant of `L Lᵀ`, with the scaling undone.
    pub logdet: f64,
    pub asymmetry: Asymmetry,
    lower: Matrix<'static, f32>,
    /// Only its lower triangle counts.
    a: Matrix<'a, f64>,
    is_resident: bool,
    fused: Option<Fused>,
}

impl<'a> CholeskySystem<'a> {
    /// Checks and factors `a`, for steps with at most this many vectors.
    pub fn new(a: Matrix<'a, f64>, vectors: usize, checks: CholeskyOptions) -> Result<Self> {
        let (rt, n, tiling, count) = (a.runtime(), a.rows(), a.tiling(), a.grid_shape().0);
        let lower = Matrix::zeros(rt, n, n, tiling)?;
        let resident =
            has_room_for_both(&a).then(|| Matrix::zeros(rt, n, n, tiling)).transpose()?;
        let demotion = &Demotion::new(&a)?;
        let mut uploader =
            checks.symmetry_check(&a)?.map(|symmetry_check| Uploader::new(&a, symmetry_check));
        let stop = uploader
            .as_ref()
            .map(|uploader| uploader.symmetry_check.stop.clone())
            .unwrap_or_default();
        let mut spares = HashMap::new();

        let diagonal =
            factor::submit(&lower, &|_, _| Ok(()), UpdatePrecision::Tf32, &stop, &mut |i, j| {
                let (tile, place) = (lower.at(i, j).region, lower.tasks_for(i, j).place);
                let tile_f64 = match &resident {
                    Some(resident) => resident.at(i, j).region.clone(),
                    None => {
                        let len = if place == Place::Cpu { 2 * rt.threads() } else { 2 };
                        let spares =
                            spares.entry(place).or_insert(RegionRing::new(len, Place::Cpu));
                        spares.next(rt, tile.rows(), tile.cols())?
                    }
                };
                match &mut uploader {
                    Some(uploader) => uploader.upload(&a, (i, j), &tile_f64, place)?,
                    None => TileTasks::at(place).copy(a.at(i, j), &tile_f64)?,
                }
                if resident.is_none() || j == 0 {
                    let priority = if place == Place::Cpu { 0 } else { 2 };
                    let tasks = TileTasks { priority, ..TileTasks::at(place) };
                    return demotion.submit(tasks, (i, j), (&tile_f64, tile), false).map(|()| None);
                }
                Ok(Some(Box::new(move |tasks| {
                    demotion.submit(tasks, (i, j), (&tile_f64, tile), true)
                })))
            })?;

        let is_fused = tiling.spread <= 1
            && vectors <= fused::MAX_VECTORS
            && (1..=fused::MAX_TILES).contains(&count);
        let fused =
            resident.as_ref().filter(|_| is_fused).map(|resident| Fused::new(&lower, resident));
        let (fused, scaling) = (fused.transpose()?, demotion.scaling());
        let symmetry_check = uploader.map(|uploader| uploader.symmetry_check);
        let factored = wait(&diagonal, symmetry_check)
            .and_then(|(pivots, asymmetry)| Ok((logdet(&pivots)?, asymmetry)));
        let (logdet, asymmetry) = match factored {
            Ok(found) => found,
            Err(error) => {
                fused.into_iter().for_each(Fused::abandon);
                return Err(error);
            }
        };
        let (scaling, roots) = scaling?;
        let halvings = scaling.rows.iter().map(|scale| scale.log2()).sum::<f64>();
        let logdet = logdet - 2.0 * std::f64::consts::LN_2 * halvings;
        let is_resident = resident.is_some();
        Ok(Self {
            scaling,
            roots,
            logdet,
            asymmetry,
            lower,
            a: resident.unwrap_or(a),
            is_resident,
            fused,
        })
    }
}

impl System<f64> for CholeskySystem<'_> {
    fn scaling(&self) -> &Scaling {
        &self.scaling
    }

    fn substitute(&self, vectors: Dense<f32>) -> Result<Dense<f32>> {
        if let Some(fused) = &self.fused {
            return fused.substitute(vectors);
        }
        let vectors = Matrix::from_dense(self.a.runtime(), vectors, self.a.tiling())?;
        substitute(&self.lower, &vectors)?;
        vectors.to_dense()
    }

    fn multiply(&self, vectors: Dense<f64>) -> Result<Dense<f64>> {
        if let Some(fused) = &self.fused {
            return fused.multiply(vectors);
        }
        let (a, rt) = (&self.a, self.a.runtime());
        let x = Matrix::from_dense(rt, vectors, a.tiling())?;
        let y = Matrix::zeros(rt, x.rows(), x.cols(), a.tiling())?;
        let is_on_host = !self.is_resident && x.cols() < MIN_VECTORS_FOR_UPLOAD;
        let (count, across) = x.grid_shape();
        for (i, j) in (0..count).flat_map(|j| (j..count).map(move |i| (i, j))) {
            let tasks =
                if is_on_host { TileTasks::at(Place::Cpu) } else { self.lower.tasks_for(i, j) };
            for k in 0..across {
                if i == j {
                    tasks.symm(a.at(j, j), x.at(j, k).region, y.at(j, k).region)?;
                } else {
                    tasks.gemm(1.0, a.at(i, j), x.at(j, k), 1.0, y.at(i, k))?;
                    tasks.gemm(1.0, a.at(i, j).t(), x.at(i, k), 1.0, y.at(j, k))?;
                }
            }
        }
        y.to_dense()
    }
}

/// Whether the devices hold their shares of the `f64` triangle and of the factor, with the factor's
/// tiles that they get from each other, and a fifth of their room to spare.
fn has_room_for_both(a: &Matrix<'_, f64>) -> bool {
    let (tiling, count) = (a.tiling(), a.grid_shape().0);
    let tiling = tiling.or_size(Some(tiling.size.min(a.rows()).max(1)));
    // Two more rows stand for the inverses, the strips on their way and the vectors.
    let triangle = count * (count + 5) / 2;
    let f32_tiles = (2 * triangle).div_ceil(tiling.spread.max(1)) + triangle;
    tiling.place != Place::Cpu && f32_tiles * 5 / 4 < tiling.tiles_that_fit::<f32>(a.runtime())
}
