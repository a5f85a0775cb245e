//! `warpline solve` on several ranks.
//!
//! The factor replaces A, so that a rank holds little more than its share of one matrix. For the
//! residual, A is read a second time.

use std::time::Instant;

use warpline::{Place, Runtime};
use warpline_linalg::dealt::{self, Deal};
use warpline_linalg::{Error, Fallback, Matrix, Real, Tiling, Triangle};

use super::{Figures, Precision, Solve, System};
use crate::failure::{Failure, Result};
use crate::matrices::{self, Input};
use crate::outputs::Outputs;
use crate::report::Report;

impl Solve {
    pub(super) fn run_distributed<T: Real>(
        &self,
        rt: &Runtime,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let System { a, b, x_file, factor_file, shapes, checks, names } = self.open(rt)?;
        let (n, with_inputs) = (shapes.0.0, |error| names.with_inputs(error));
        let tiling = dealt::plan_solve::<T>(rt, shapes.0, shapes.1, self.tiles.size())
            .map_err(with_inputs)?;
        let load = |input: Option<Input>, tiling| match input {
            Some(input) => input.read_distributed::<T>(rt, tiling, Deal::Symmetric),
            None => dealt::random_spd(rt, n, 0, tiling).map_err(with_inputs),
        };

        let b = b.map(|b| b.read_distributed::<T>(rt, tiling, Deal::Cyclic)).transpose()?;
        b.iter().try_for_each(dealt::check_finite).map_err(Failure::about(&names.b))?;
        let a = load(a, tiling)?;
        let b = b.map_or_else(|| default_right_hand_side(&a, &names.a), Ok)?;
        let x = dealt::copy(&b).map_err(with_inputs)?;
        rt.barrier()?;

        let began = Instant::now();
        let cholesky = checks.solve_in_place(a, &x).map_err(with_inputs)?;
        let (logdet, rcond, time) = (cholesky.logdet(), cholesky.rcond(), began.elapsed());
        let factor = Some(cholesky).filter(|_| self.factor.is_some());

        // Uploading all of A for a few columns would take longer than the product.
        let again = self.a_path().map(Input::open).transpose()?;
        let a = load(again, Tiling::new(tiling.size, Place::Cpu))?;
        let residual = names.check::<T>(dealt::residual(&a, &x, &b).map_err(with_inputs)?)?;
        drop(a);
        if self.output.is_some() {
            matrices::write_distributed(outputs, x_file, &x, None)?;
        }
        if let Some(factor) = &factor {
            matrices::write_distributed(
                outputs,
                factor_file,
                factor.lower(),
                Some(Triangle::Lower),
            )?;
        }

        let fallback = (self.precision == Precision::Mixed).then_some(Fallback::SeveralRanks);
        let (logdet_error, refinement_steps) = (None, 0);
        let found =
            Figures { n, logdet, logdet_error, rcond, refinement_steps, fallback, residual };
        self.print::<T>(
            &Report { rt, place: tiling.place, spread: tiling.spread, time },
            tiling,
            found,
        )
    }
}

fn default_right_hand_side<T: Real>(a: &Matrix<'_, T>, name: &str) -> Result<Matrix<'static, T>> {
    let sums = dealt::row_sums(a).map_err(Failure::about(name))?;
    let is_finite = |matrix| match dealt::check_finite(matrix) {
        Err(Error::NotFinite { .. }) => Ok(false),
        result => result.map(|()| true).map_err(Failure::about(name)),
    };
    // The solver will refuse an `a` that is not finite, before it looks at the sums.
    if !is_finite(&sums)? && is_finite(a)? {
        return Err(Failure::RowSumOverflows(name.into()));
    }
    Ok(sums)
}
