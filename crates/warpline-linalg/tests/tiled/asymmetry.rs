//! A difference between the triangles that changes the answer is not taken for rounding.

use warpline_linalg::Layout::{ColumnMajor, RowMajor};
use warpline_linalg::{Assume, CholeskyOptions, Error, Fallback, Solver};

use crate::plain::Plain;
use crate::site::Site;
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    a_solution_is_that_of_the_whole_matrix,
    a_factor_refuses_what_it_cannot_refine,
    a_matrix_that_its_asymmetry_makes_singular_is_refused,
    the_last_bits_of_a_well_conditioned_matrix_do_not_matter,
    a_short_type_excuses_only_its_last_bits,
);

const N: usize = 43;
const F32: f64 = f32::EPSILON as f64;

/// Ones, with `gap` more on the diagonal and `skew` more at one place above it.
fn nearly_flat(gap: f64, (row, col): (usize, usize), skew: f64) -> Plain {
    Plain::new(N, N, |i, j| 1.0 + gap * f64::from(i == j) + skew * f64::from((i, j) == (row, col)))
}

fn solver(epsilon: f64) -> Solver {
    Solver::new().tile(Some(19)).checks(CholeskyOptions::new().epsilon(epsilon))
}

/// In the check's fast path and at its rim, in tiles on and off the diagonal.
const PLACES: [(usize, usize); 4] = [(1, 5), (2, 18), (3, 21), (20, 42)];

fn a_solution_is_that_of_the_whole_matrix(target: &Target) {
    let (rt, x) = (target.runtime(), Plain::random(N, 2, 1));
    for (at, layout) in PLACES.into_iter().zip([RowMajor, ColumnMajor].into_iter().cycle()) {
        // The lower triangle's solution is off by 5%.
        let a = nearly_flat(1e-4, at, 5e-6);
        let (b, a) = (a.times(&x).dense(layout), a.dense::<f64>(layout));
        let mixed = solver(F32).solve_mixed(&rt, a.view(), b.view()).unwrap();
        assert!(matches!(
            mixed.fallback,
            Some(Fallback::Asymmetry | Fallback::Stalled | Fallback::Breakdown { .. })
        ));
        for solution in [solver(F32).solve(&rt, a.view(), b.view()).unwrap(), mixed] {
            let error = Plain::of(&solution.x).combined(1.0, -1.0, &x).norm();
            assert!(error < 1e-8, "{error:e} at {at:?}");
            assert!(solution.logdet_error.is_none_or(|error| error <= 1.0));
        }
    }
}

fn a_factor_refuses_what_it_cannot_refine(target: &Target) {
    let site = Site::of(target);
    for (epsilon, gap, skew) in [(F32, 1e-4, 5e-6), (0.0, 1e-11, 2e-13)] {
        let n = if epsilon == 0.0 { 2 } else { N };
        for at in PLACES.into_iter().filter(|_| n == N).chain([(0, 1)]) {
            let a = nearly_flat(gap, at, skew);
            let plain = Plain::new(n, n, |i, j| a[(i, j)]);
            let a = site.matrix::<f64>(&plain, 19);
            let options = CholeskyOptions::new().epsilon(epsilon);
            for factor in [options.factor(&a).unwrap(), options.factor_in_place(&a).unwrap()] {
                let Err(Error::Asymmetry { change, .. }) = factor.check() else { panic!("{at:?}") };
                assert!((0.4..1.1).contains(&(change * gap / skew)), "{change:e} at {at:?}");
                assert!(factor.logdet().is_nan());
            }
            // This one measures the change.
            let factor =
                solver(epsilon).factor(&site.rt, plain.dense::<f64>(RowMajor).view()).unwrap();
            assert!(matches!(factor.check(), Err(Error::Asymmetry { .. })), "{at:?}");
        }
    }
}

fn a_matrix_that_its_asymmetry_makes_singular_is_refused(target: &Target) {
    let near = 1.0 - 2f64.powi(-18);
    let a = Plain::new(2, 2, |i, _| if i == 0 { 1.0 } else { near }).dense(RowMajor);
    // Both columns are the same, so this is in the range.
    let b = Plain::new(2, 1, |i, _| a[(i, 0)]).dense::<f64>(RowMajor);
    let outcome = solver(F32).solve(&target.runtime(), a.view(), b.view());
    assert!(matches!(outcome, Err(Error::Singular { .. })), "{outcome:?}");
    let outcome =
        solver(F32).assume(Assume::PositiveDefinite).solve(&target.runtime(), a.view(), b.view());
    assert!(matches!(outcome, Err(Error::NotPositiveDefinite { col: 1 })), "{outcome:?}");
}

fn the_last_bits_of_a_well_conditioned_matrix_do_not_matter(target: &Target) {
    let (site, a) = (Site::of(target), Plain::definite(N, target.seed));
    for epsilon in [F32, f64::EPSILON] {
        let a = Plain::new(N, N, |i, j| a[(i, j)] * if i < j { 1.0 + epsilon } else { 1.0 });
        let factor = CholeskyOptions::new().epsilon(epsilon).factor(&site.matrix::<f64>(&a, 19));
        let mean = a.combined(0.5, 0.5, &a.t());
        assert!((factor.unwrap().logdet() - mean.cholesky().logdet_of_square()).abs() < 1e-11);
    }
}

fn a_short_type_excuses_only_its_last_bits(target: &Target) {
    let a = Plain::new(2, 2, |i, j| [[10.0, 0.9], [0.0, 10.0]][i][j]).dense::<f64>(RowMajor);
    let outcome = solver(2f64.powi(-10)).factor(&target.runtime(), a.view());
    assert!(matches!(outcome, Err(Error::NotSymmetric { row: 1, col: 0, .. })), "{outcome:?}");
}
