//! Choosing between Cholesky and LU.

use super::Solver;
use crate::scalar::Arithmetic;
use crate::{DenseRef, Error, Method, Result, Scalar};

/// The rows of which a few pairs of elements are compared.
const SAMPLED_ROWS: usize = 128;

/// What a [`Solver`] takes its matrix to be.
///
/// ```
/// use warpline_linalg::{Assume, DenseRef, Layout, Method, Solver};
///
/// let rt = warpline::Runtime::new()?;
/// let a = DenseRef::new(&[1.0, 2.0, 2.0, 1.0], 2, 2, Layout::RowMajor)?;
/// assert_eq!(Solver::new().inverse(&rt, a)?.method, Method::Lu);
/// assert!(Solver::new().assume(Assume::PositiveDefinite).inverse(&rt, a).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assume {
    /// Cholesky for a matrix that proves Hermitian and positive definite, and LU for any other.
    #[default]
    Auto,
    /// Cholesky, which refuses any other matrix.
    PositiveDefinite,
    /// LU, whatever the matrix.
    General,
}

impl Solver {
    /// The method, if the options leave no choice.
    pub(crate) fn forced_method(self) -> Option<Method> {
        match self.assume {
            _ if self.keep_factor || self.checks.assumes_symmetric() => Some(Method::Cholesky),
            Assume::Auto => None,
            Assume::PositiveDefinite => Some(Method::Cholesky),
            Assume::General => Some(Method::Lu),
        }
    }

    /// The method that is tried first on a square matrix. It goes by the diagonal and a few hundred other
    /// elements, which rule Cholesky out for most matrices that it would refuse.
    pub fn first_method<T: Scalar>(self, a: DenseRef<'_, T>) -> Method {
        let may_be_definite =
            || a.rows == a.cols && may_be_definite(a, self.checks.tolerance::<T>());
        self.forced_method()
            .unwrap_or_else(|| if may_be_definite() { Method::Cholesky } else { Method::Lu })
    }

    /// Whether LU should take over after this error of Cholesky's.
    pub(crate) fn leaves_to_lu(self, error: &Error) -> bool {
        use Error::{Asymmetry, NotHermitian, NotPositiveDefinite, NotSymmetric};
        self.forced_method().is_none()
            && matches!(
                error,
                NotSymmetric { .. }
                    | NotHermitian { .. }
                    | NotPositiveDefinite { .. }
                    | Asymmetry { .. }
            )
    }

    /// Runs `job` with the first method, and again with LU if Cholesky refuses the matrix.
    pub(super) fn choose<T: Scalar, R>(
        self,
        a: DenseRef<'_, T>,
        job: &dyn Fn(Method) -> Result<R>,
    ) -> Result<R> {
        match job(self.first_method(a)) {
            Err(error) if self.leaves_to_lu(&error) => job(Method::Lu),
            result => result,
        }
    }
}

fn may_be_definite<T: Scalar>(a: DenseRef<'_, T>, tolerance: f64) -> bool {
    let (n, mut rng) = (a.rows, fastrand::Rng::with_seed(0));
    let passes = |i: usize, j: usize| {
        let bound = a[(i, i)].real().sqrt() * a[(j, j)].real().sqrt();
        let difference = (a[(i, j)].to_c64() - a[(j, i)].to_c64().conj()).size();
        difference <= tolerance * bound && a[(i, j)].magnitude() <= (1.0 + tolerance) * bound
    };
    let mut rows = (1..n).rev().step_by(n.div_ceil(SAMPLED_ROWS).max(1));
    rows.all(|i| [i, i - 1, 0, rng.usize(..i)].into_iter().all(|j| passes(i, j)))
        && (0..n).all(|i| a[(i, i)].real() > 0.0)
}
