//! Matrices to try a solver on.

use warpline::Runtime;

use crate::{Dense, Error, Layout, Result, Scalar};

/// The elements that one task makes.
const ELEMENTS_PER_TASK: usize = 1 << 20;

/// A dense symmetric positive definite matrix, row-major, which depends only on `n` and `seed`.
///
/// It is the Cauchy kernel `1 / (1 + 4 d²)` of random points in the unit cube, with `n / 100,000`
/// added to the diagonal. From a few hundred rows on, its condition number is about 40,000.
///
/// ```
/// let a = warpline_linalg::random_spd::<f64>(&warpline::Runtime::new()?, 100, 7)?;
/// assert_eq!(a[(3, 80)], a[(80, 3)]);
/// # Ok::<(), warpline_linalg::Error>(())
/// ```
pub fn random_spd<T: Scalar>(rt: &Runtime, n: usize, seed: u64) -> Result<Dense<T>> {
    let mut matrix = Dense::zeros(n, n, Layout::RowMajor)?;
    let cloud = &PointCloud::new(n, seed);
    let fill_row = move |(i, row): (usize, &mut [T])| cloud.fill(i, 0, row);
    let rows_each = ELEMENTS_PER_TASK.div_ceil(n.max(1));
    rt.scope(|scope| {
        for (first, rows) in
            (0..).step_by(rows_each).zip(matrix.values.chunks_mut(rows_each * n.max(1)))
        {
            scope
                .task(())
                .name("random rows")
                .cpu(move |()| (first..).zip(rows.chunks_mut(n)).for_each(fill_row))
                .submit()?;
        }
        Ok::<_, Error>(())
    })?;
    Ok(matrix)
}

/// The points behind a matrix of [`random_spd`].
pub(crate) struct PointCloud(Vec<[f64; 3]>);

impl PointCloud {
    pub fn new(n: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self((0..n).map(|_| [rng.f64(), rng.f64(), rng.f64()]).collect())
    }

    /// Fills in a row, which is also a column, from the element `first` on.
    pub fn fill<T: Scalar>(&self, line: usize, first: usize, values: &mut [T]) {
        let [x, y, z] = self.0[line];
        for (value, [u, v, w]) in values.iter_mut().zip(&self.0[first..]) {
            *value = T::from_f64(
                1.0 / (1.0 + 4.0 * ((x - u).powi(2) + (y - v).powi(2) + (z - w).powi(2))),
            );
        }
        if let Some(diagonal) = line.checked_sub(first).and_then(|at| values.get_mut(at)) {
            *diagonal = T::from_f64(1.0 + 1e-5 * self.0.len() as f64);
        }
    }
}
