//! The reference: matrices of `f64`, and the textbook's loops.

use std::ops::{Index, IndexMut};

use warpline_linalg::{Dense, Layout, Matrix, Real};

#[derive(Clone, Debug, PartialEq)]
pub struct Plain {
    pub rows: usize,
    pub cols: usize,
    by_rows: Vec<f64>,
}

impl Plain {
    pub fn new(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, by_rows: (0..rows * cols).map(|k| value(k / cols, k % cols)).collect() }
    }

    /// Values between -1 and 1 that `f32` holds exactly.
    pub fn random(rows: usize, cols: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self::new(rows, cols, |_, _| (2.0 * rng.f32() - 1.0).into())
    }

    /// Symmetric and positive definite with a condition number below 10, and exact in `f32`.
    pub fn definite(n: usize, seed: u64) -> Self {
        let (noise, diagonal) = (Self::random(n, n, seed), 2 * n.isqrt() + 4);
        Self::new(n, n, |i, j| {
            if i == j { (diagonal + i % 3) as f64 } else { noise[(i.max(j), i.min(j))] }
        })
    }

    pub fn of<T: Real>(dense: &Dense<T>) -> Self {
        Self::new(dense.rows(), dense.cols(), |i, j| dense[(i, j)].to_f64())
    }

    pub fn fetch<T: Real>(matrix: &Matrix<'_, T>) -> Self {
        Self::of(&matrix.to_dense().unwrap())
    }

    pub fn dense<T: Real>(&self, layout: Layout) -> Dense<T> {
        let lines = if layout == Layout::RowMajor { self } else { &self.t() };
        let values = lines.by_rows.iter().map(|&value| T::from_f64(value)).collect();
        Dense::new(values, self.rows, self.cols, layout).unwrap()
    }

    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self[(j, i)])
    }

    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self::new(self.rows, self.cols, |i, j| f(self[(i, j)]))
    }

    /// The lower triangle, with `above` in the rest.
    pub fn lower(&self, above: f64) -> Self {
        Self::new(self.rows, self.cols, |i, j| if i >= j { self[(i, j)] } else { above })
    }

    pub fn times(&self, other: &Self) -> Self {
        let columns = other.t();
        Self::new(self.rows, other.cols, |i, j| dot(self.row(i), columns.row(j)))
    }

    /// `alpha self + beta other`
    pub fn combined(&self, alpha: f64, beta: f64, other: &Self) -> Self {
        Self::new(self.rows, self.cols, |i, j| alpha * self[(i, j)] + beta * other[(i, j)])
    }

    pub fn norm(&self) -> f64 {
        dot(&self.by_rows, &self.by_rows).sqrt()
    }

    /// The factor of the lower triangle.
    pub fn cholesky(&self) -> Self {
        let mut l = self.lower(0.0);
        for i in 0..self.rows {
            for j in 0..=i {
                let rest = l[(i, j)] - dot(&l.row(i)[..j], &l.row(j)[..j]);
                l[(i, j)] = if i == j { rest.sqrt() } else { rest / l[(j, j)] };
            }
        }
        l
    }

    /// That of the matrix whose factor this is.
    pub fn logdet_of_square(&self) -> f64 {
        (0..self.rows).map(|i| 2.0 * self[(i, i)].ln()).sum()
    }

    /// Panics unless this is `expected` but for rounding in `T`. A NaN is never close.
    #[track_caller]
    pub fn assert_close<T: Real>(&self, expected: &Self, case: impl std::fmt::Debug) {
        assert_eq!((self.rows, self.cols), (expected.rows, expected.cols), "{case:?}");
        let largest = expected.by_rows.iter().fold(1.0, |most: f64, value| most.max(value.abs()));
        for (k, (found, expected)) in self.by_rows.iter().zip(&expected.by_rows).enumerate() {
            assert!(
                (found - expected).abs() <= 100.0 * T::EPSILON * largest,
                "{found} for {expected} at {:?} in {}, {case:?}",
                (k / self.cols, k % self.cols),
                std::any::type_name::<T>(),
            );
        }
    }

    fn row(&self, i: usize) -> &[f64] {
        &self.by_rows[i * self.cols..][..self.cols]
    }
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

impl Index<(usize, usize)> for Plain {
    type Output = f64;

    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.by_rows[i * self.cols + j]
    }
}

impl IndexMut<(usize, usize)> for Plain {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.by_rows[i * self.cols + j]
    }
}
