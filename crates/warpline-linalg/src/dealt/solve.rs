//! Solving a distributed system by the method that suits it.

use super::{Deal, column_max_abs, copy, plan, zeros};
use crate::error::{check_shape, check_square};
use crate::factor::stream::{Ends, check_range};
use crate::{Error, Layout, Lu, Matrix, Method, Result, Scalar, Solution, Solver};

/// Makes the matrix of a system, [dealt symmetrically](Deal::Symmetric).
type Load<'l, T, E> = &'l mut dyn FnMut() -> Result<Matrix<'static, T>, E>;

/// [`Solver::solve`] for distributed matrices. `b` is only read.
///
/// Cholesky overwrites the matrix, so that a rank holds little more than its share of it. So `load` is called
/// a second time if the matrix is Hermitian but proves not to be definite. LU takes a copy. Of a kept factor,
/// only the lower triangle counts.
pub fn solve<T: Scalar, E: From<Error>>(
    solver: Solver,
    load: Load<'_, T, E>,
    b: &Matrix<'_, T>,
) -> Result<Solution<T, Matrix<'static, T>>, E> {
    let a = load()?;
    check_square(a.shape())?;
    check_shape("the right-hand side", b.shape(), (a.rows(), b.cols()))?;
    solve_for(solver, a, load, &|| copy(b))
}

/// [`Solver::inverse`] for a distributed matrix, which `load` makes as for [`solve`].
pub fn inverse<T: Scalar, E: From<Error>>(
    solver: Solver,
    load: Load<'_, T, E>,
) -> Result<Solution<T, Matrix<'static, T>>, E> {
    let a = load()?;
    check_square(a.shape())?;
    let (rt, n, tiling) = (a.runtime().clone(), a.rows(), a.tiling());
    solve_for(solver, a, load, &|| {
        let identity = zeros(&rt, (n, n), Layout::ColumnMajor, tiling, Deal::Cyclic)?;
        identity.update_local(|local| {
            (0..n).for_each(|i| {
                local.get_mut(i, i).into_iter().for_each(|one| *one = T::from_f64(1.0))
            });
        })?;
        Ok(identity)
    })
}

fn solve_for<T: Scalar, E: From<Error>>(
    solver: Solver,
    mut a: Matrix<'static, T>,
    load: Load<'_, T, E>,
    new_b: &dyn Fn() -> Result<Matrix<'static, T>>,
) -> Result<Solution<T, Matrix<'static, T>>, E> {
    if solver.forced_method() != Some(Method::Lu) {
        let unless_left_to_lu =
            |error| if solver.leaves_to_lu(&error) { Ok(()) } else { Err(error) };
        match solver.checks.check(&a) {
            Ok(asymmetry) => {
                let x = new_b()?;
                match solver.checks.solve_checked(asymmetry, a, &x) {
                    Ok(cholesky) if solver.is_misled_by(&cholesky) => {}
                    Ok(cholesky) => {
                        let factor = solver.keep_factor.then(|| cholesky.lower().clone());
                        return Ok(Solution { factor, ..Solution::by_cholesky(x, &cholesky) });
                    }
                    Err(error) => unless_left_to_lu(error)?,
                }
                a = load()?;
            }
            Err(error) => unless_left_to_lu(error)?,
        }
    }
    Ok(by_lu(solver, &a, new_b()?)?)
}

fn by_lu<T: Scalar>(
    solver: Solver,
    a: &Matrix<'_, T>,
    x: Matrix<'static, T>,
) -> Result<Solution<T, Matrix<'static, T>>> {
    let (tiling, given) =
        (plan::plan_lu::<T>(a.runtime(), a.rows(), solver.tile)?, column_max_abs(&x)?);
    let lu = Lu::factor(a, tiling, solver.checks.allows_singular(), Some((&x, &Ends::NONE)))?;
    lu.check()?;
    check_range::<T>(&column_max_abs(&x)?, &given, lu.min_pivot())?;
    Ok(Solution::by_lu(x, &lu))
}
