//! The reference: matrices of `c64`, LAPACK's kinds of test matrix, and its ratios.

use warpline_linalg::{Dense, Layout, Op, Scalar, c64};

/// LAPACK's tests pass a ratio below this.
const THRESHOLD: f64 = 30.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Wide {
    pub rows: usize,
    pub cols: usize,
    by_rows: Vec<c64>,
}

impl Wide {
    pub fn new<V: Into<c64>>(
        rows: usize,
        cols: usize,
        mut value: impl FnMut(usize, usize) -> V,
    ) -> Self {
        Self {
            rows,
            cols,
            by_rows: (0..rows * cols).map(|k| value(k / cols, k % cols).into()).collect(),
        }
    }

    pub fn identity(n: usize) -> Self {
        Self::new(n, n, |i, j| f64::from(i == j))
    }

    /// Parts between -1 and 1 that `T` holds exactly.
    pub fn random<T: Scalar>(rows: usize, cols: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self::new(rows, cols, |_, _| c64::new(2.0 * rng.f64() - 1.0, 2.0 * rng.f64() - 1.0))
            .rounded::<T>()
    }

    /// Singular values that fall geometrically from 1 to `1 / condition`. With equal seeds it is Hermitian
    /// and positive definite.
    pub fn conditioned<T: Scalar>(n: usize, condition: f64, seeds: [u64; 2]) -> Self {
        let [left, right] = seeds.map(|seed| Self::random::<T>(n, n, seed).orthonormal_rows());
        let scaled =
            right.map(|i, _, value| value * condition.powf(-(i as f64) / (n.max(2) - 1) as f64));
        let a = left.op(Op::C).times(&scaled);
        a.map(
            |i, j, value| {
                if seeds[0] == seeds[1] { (value + a.at(j, i).conj()) / 2.0 } else { value }
            },
        )
        .rounded::<T>()
    }

    fn orthonormal_rows(mut self) -> Self {
        for i in 0..self.rows {
            let (earlier, rest) = self.by_rows.split_at_mut(i * self.cols);
            let row = &mut rest[..self.cols];
            for other in earlier.chunks(self.cols).chain(earlier.chunks(self.cols)) {
                let overlap: c64 = other.iter().zip(&*row).map(|(x, y)| x.conj() * y).sum();
                row.iter_mut().zip(other).for_each(|(value, x)| *value -= overlap * x);
            }
            let norm = row.iter().map(c64::norm_sqr).sum::<f64>().sqrt();
            row.iter_mut().for_each(|value| *value /= norm);
        }
        self
    }

    pub fn of<T: Scalar>(dense: &Dense<T>) -> Self {
        Self::new(dense.rows(), dense.cols(), |i, j| dense[(i, j)].to_c64())
    }

    pub fn dense<T: Scalar>(&self, layout: Layout) -> Dense<T> {
        let lines = self.op(if layout == Layout::RowMajor { Op::N } else { Op::T });
        Dense::new(
            lines.by_rows.into_iter().map(T::from_c64).collect(),
            self.rows,
            self.cols,
            layout,
        )
        .unwrap()
    }

    pub fn at(&self, i: usize, j: usize) -> c64 {
        self.by_rows[i * self.cols + j]
    }

    pub fn map(&self, f: impl Fn(usize, usize, c64) -> c64) -> Self {
        Self::new(self.rows, self.cols, |i, j| f(i, j, self.at(i, j)))
    }

    pub fn rounded<T: Scalar>(&self) -> Self {
        self.map(|_, _, value| T::from_c64(value).to_c64())
    }

    pub fn op(&self, op: Op) -> Self {
        match op {
            Op::N => self.clone(),
            Op::T => Self::new(self.cols, self.rows, |i, j| self.at(j, i)),
            Op::C => Self::new(self.cols, self.rows, |i, j| self.at(j, i).conj()),
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::new(self.rows, other.cols, |i, j| {
            (0..self.cols).map(|k| self.at(i, k) * other.at(k, j)).sum::<c64>()
        })
    }

    pub fn minus(&self, other: &Self) -> Self {
        assert_eq!((self.rows, self.cols), (other.rows, other.cols));
        self.map(|i, j, value| value - other.at(i, j))
    }

    fn column_norm(&self, j: usize) -> f64 {
        (0..self.rows).map(|i| self.at(i, j).norm()).sum()
    }

    /// The 1-norm, which a NaN makes NaN.
    pub fn norm(&self) -> f64 {
        (0..self.cols).map(|j| self.column_norm(j)).max_by(f64::total_cmp).unwrap_or(0.0)
    }

    /// The sign of the determinant and the logarithm of its magnitude, by the textbook's elimination.
    pub fn determinant(&self) -> (c64, f64) {
        let mut rows = Vec::from_iter(self.by_rows.chunks(self.cols.max(1)).map(Vec::from));
        let (mut sign, mut log) = (c64::ONE, 0.0);
        for k in 0..self.rows {
            let best = (k..self.rows)
                .max_by(|&i, &j| rows[i][k].norm().total_cmp(&rows[j][k].norm()))
                .unwrap();
            rows.swap(k, best);
            let pivot = rows[k].clone();
            sign *= pivot[k] / pivot[k].norm() * if best == k { 1.0 } else { -1.0 };
            log += pivot[k].norm().ln();
            for row in &mut rows[k + 1..] {
                let factor = row[k] / pivot[k];
                row.iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
            }
        }
        (sign, log)
    }

    /// The ratio of `xGET02`, for each column.
    #[track_caller]
    pub fn assert_solves<T: Scalar>(&self, x: &Dense<T>, b: &Self, case: impl std::fmt::Debug) {
        let x = Self::of(x);
        let (residual, norm) = (self.times(&x).minus(b), self.norm());
        for j in 0..if self.rows == 0 { 0 } else { b.cols } {
            let ratio = residual.column_norm(j) / norm / x.column_norm(j) / (T::EPSILON / 2.0);
            assert!(ratio < THRESHOLD, "a ratio of {ratio} in column {j} in {}, {case:?}", T::NAME);
        }
    }

    /// The ratio of `xGET01`, which holds for any product.
    #[track_caller]
    pub fn assert_near<T: Scalar>(&self, expected: &Self, case: impl std::fmt::Debug) {
        let (error, scale) =
            (self.minus(expected).norm(), expected.norm() * self.rows.max(self.cols) as f64);
        assert!(
            error <= THRESHOLD * scale * T::EPSILON / 2.0,
            "{error:e} of {scale:e} in {}, {case:?}",
            T::NAME
        );
    }
}
