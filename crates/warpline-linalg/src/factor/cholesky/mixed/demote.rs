//! Scaling the matrix and rounding it to `f32`, tile by tile, and computing its norms in the same
//! pass.

use warpline::{CudaKernel, Data, Launch, Region};

use crate::kernels::TileTasks;
use crate::refine::Scaling;
use crate::{Matrix, Result};

static DEMOTE: CudaKernel = CudaKernel::from_source("demote", include_str!("kernels.cu"));

pub(super) struct Demotion {
    /// For each row of tiles, its part of the diagonal of `D` and then the least of all. They are powers of
    /// two, such that the diagonal of `D A D` lies between 1 and 4.
    scales: Vec<Data<'static, f64>>,
    roots: Data<'static, f64>,
    /// The squares of the two norms, over the tiles so far.
    squares: Data<'static, f64>,
}

impl Demotion {
    pub fn new(a: &Matrix<'_, f64>) -> Result<Self> {
        let rt = a.runtime();
        let tiles = (0..a.grid_shape().0).map(|j| a.at(j, j).region);
        let scales = tiles.clone().map(|tile| rt.zeros(tile.rows() + 1));
        let scales = scales.collect::<Result<Vec<_>, _>>()?;
        let accesses = tiles.zip(&scales).map(|(tile, scales)| (tile.read(), scales.write()));
        let roots = rt.zeros(a.rows())?;
        let task = rt.task((accesses.collect::<Vec<_>>(), roots.write())).name("scales");
        let task = task.cpu(|(mut parts, roots)| {
            let (mut min_scale, mut roots) = (f64::INFINITY, roots.iter_mut());
            for (tile, scales) in &mut parts {
                for (i, root) in (0..tile.rows()).zip(&mut roots) {
                    *root = tile[(i, i)].sqrt();
                    scales[i] = scale_for(tile[(i, i)]);
                    min_scale = min_scale.min(scales[i]);
                }
            }
            parts.into_iter().for_each(|(tile, scales)| scales[tile.rows()] = min_scale);
        });
        task.submit()?;
        Ok(Self { scales, roots, squares: rt.zeros(2)? })
    }

    /// Sets `demoted` to tile `(i, j)` of `D A D`, or adds that to it with `accumulate`. `source`
    /// is the tile of `A`.
    pub fn submit(
        &self,
        tasks: TileTasks,
        (i, j): (usize, usize),
        (source, demoted): (&Region<'_, f64>, &Region<'_, f32>),
        accumulate: bool,
    ) -> Result<()> {
        let (rt, is_diagonal) = (source.runtime(), i == j);
        let by_column = rt.zeros::<[f64; 2]>(source.cols())?;
        let target = if accumulate { demoted.update() } else { demoted.write() };
        let scales = (self.scales[i].read(), self.scales[j].read());
        let task = tasks.begin(demoted, (source.read(), scales, target, by_column.write()));
        let task =
            task.name("narrow").cpu(move |(source, (down, across), mut demoted, squares)| {
                let min_scale = down[source.rows()];
                for (col, (from, to)) in source.columns().zip(demoted.columns_mut()).enumerate() {
                    let first = if is_diagonal { col } else { 0 };
                    to[..first].fill(0.0);
                    let mut sums = [0.0; 2];
                    for row in first..from.len() {
                        let scaled = from[row] * down[row] * across[col];
                        to[row] = (scaled + if accumulate { to[row].into() } else { 0.0 }) as f32;
                        let copies = if is_diagonal && row == col { 1.0 } else { 2.0 };
                        sums[0] += copies * scaled.powi(2);
                        sums[1] += copies * (from[row] * min_scale * min_scale).powi(2);
                    }
                    squares[col] = sums;
                }
            });
        let task = task.gpu(move |gpu, (source, (down, across), demoted, squares)| {
            let launch = Launch::new([source.cols(), 1, 1], [256, 1, 1]);
            let sizes = [source.rows(), source.pitch(), demoted.pitch()];
            let flags = [is_diagonal, accumulate].map(i32::from);
            // SAFETY: the tiles have one shape, and each row and column has its scale and its sums.
            unsafe {
                gpu.launch(&DEMOTE, launch, (source, demoted, sizes, down, across, squares, flags))
            }
        });
        task.submit()?;

        let task = rt.task((by_column.read(), self.squares.update())).name("norms");
        let task = task.cpu(|(by_column, squares)| {
            (0..2).for_each(|k| squares[k] += by_column.iter().map(|sums| sums[k]).sum::<f64>());
        });
        Ok(task.submit()?)
    }

    /// Waits for all the tiles. The square roots of the diagonal of `A` come too.
    pub fn scaling(&self) -> Result<(Scaling, Vec<f64>)> {
        let parts: Vec<_> = self.scales.iter().map(Data::read).collect();
        let accesses = (parts, self.roots.read(), self.squares.read());
        Ok(self.squares.runtime().host(accesses, |(parts, roots, squares)| {
            let own: Vec<_> = parts.iter().map(|part| &part[..part.len() - 1]).collect();
            let scaling = Scaling {
                rows: own.concat(),
                cols: own.concat(),
                least: [parts.first().map_or(1.0, |part| part[part.len() - 1]); 2],
                scaled_norm: squares[0].sqrt(),
                unscaled_norm: squares[1].sqrt(),
            };
            (scaling, roots.to_vec())
        })?)
    }
}

/// A diagonal element that is not positive is left for the factorisation to find.
fn scale_for(element: f64) -> f64 {
    let exponent = (element.log2() / 2.0).floor();
    if exponent.is_finite() { 2f64.powi(-exponent as i32) } else { 1.0 }
}
