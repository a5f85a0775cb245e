//! The choice between Cholesky and LU.

use warpline_linalg::{Assume, Error, Method, Op, Scalar, Solver, c64};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::target::Target;

const N: usize = 45;

test_scalars_on!([cpu, sim, cuda]: lu_takes_over_wherever_cholesky_fails);

fn lu_takes_over_wherever_cholesky_fails<T: Scalar>(target: &Target) {
    let (rt, definite, b) =
        (&target.runtime(), Wide::conditioned::<T>(N, 10.0, [1; 2]), Wide::random::<T>(N, 2, 2));
    let indefinite = definite.map(|i, j, value| value - 0.107 * f64::from(i == j)).rounded::<T>();
    let lopsided =
        definite.map(|i, j, value| value + 0.05 * f64::from((i, j) == (3, 30))).rounded::<T>();
    for (a, layout) in [indefinite, lopsided].into_iter().zip(LAYOUTS) {
        let (dense, given) = (a.dense::<T>(layout), b.dense::<T>(layout));
        assert_eq!(solver().first_method(dense.view()), Method::Cholesky);
        let solution = solver().solve(rt, dense.view(), given.view()).unwrap();
        assert_eq!(solution.method, Method::Lu);
        a.assert_solves(&solution.x, &b, layout);
        assert!((solution.sign.to_c64() - a.determinant().0).norm() < 1e-2);
        a.assert_solves(&solver().inverse(rt, dense.view()).unwrap().x, &Wide::identity(N), layout);
        for strict in [solver().assume(Assume::PositiveDefinite), solver().keep_factor(true)] {
            let error = strict.solve(rt, dense.view(), given.view()).unwrap_err();
            assert!(matches!(
                error,
                Error::NotPositiveDefinite { .. }
                    | Error::NotSymmetric { .. }
                    | Error::NotHermitian { .. }
            ));
        }
        rt.wait().unwrap();
    }
}

#[test]
fn a_general_matrix_costs_no_task_of_cholesky() {
    let (a, b) = (
        Wide::random::<f64>(N, N, 1).map(|i, j, value| value + 9.0 * f64::from(i == j)),
        Wide::random::<f64>(N, 1, 2),
    );
    let tasks = |assume| {
        let rt = Target::cpu().runtime();
        solver()
            .assume(assume)
            .solve(&rt, a.dense::<f64>(LAYOUTS[0]).view(), b.dense(LAYOUTS[0]).view())
            .unwrap();
        rt.stats().tasks
    };
    assert_eq!(tasks(Assume::Auto), tasks(Assume::General));
}

#[test]
fn complex_symmetric_is_not_hermitian() {
    let (rt, b) = (&Target::cpu().runtime(), Wide::random::<c64>(N, 1, 2));
    let hermitian = Wide::conditioned::<c64>(N, 10.0, [1; 2]);
    let symmetric = hermitian.map(|i, j, _| hermitian.at(i.max(j), i.min(j)));
    let imaginary_diagonal =
        hermitian.map(|i, j, value| value + c64::new(0.0, f64::from((i, j) == (9, 9))));
    for (a, at) in [(symmetric, (1, 0)), (imaginary_diagonal, (9, 9))] {
        let dense = a.dense::<c64>(LAYOUTS[0]);
        a.assert_solves(
            &solver().solve(rt, dense.view(), b.dense(LAYOUTS[0]).view()).unwrap().x,
            &b,
            at,
        );
        let error = solver().factor(rt, dense.view()).unwrap_err();
        assert!(
            matches!(error, Error::NotHermitian { row, col, .. } if (row, col) == at),
            "{error}"
        );
    }
}

#[test]
fn cholesky_takes_the_asymmetry_of_an_inverse_and_of_a_posterior_covariance() {
    let (rt, n) = (&Target::cpu().runtime(), 60);
    let kernel = |rows: f64, cols: f64, noise: f64| {
        Wide::new(n, n, |i, j| {
            (-((i as f64 + rows - j as f64 - cols) / 8.0).powi(2)).exp() + noise * f64::from(i == j)
        })
    };
    let general = Solver::new().assume(Assume::General);
    let prior = kernel(0.0, 0.0, 1e-5).dense::<f64>(LAYOUTS[0]);
    let inverse = Wide::of(&general.inverse(rt, prior.view()).unwrap().x);
    let weights =
        general.solve(rt, prior.view(), kernel(0.0, 0.5, 0.0).dense(LAYOUTS[0]).view()).unwrap().x;
    let posterior = kernel(0.5, 0.5, 1e-8).minus(&kernel(0.5, 0.0, 0.0).times(&Wide::of(&weights)));
    for a in [inverse, posterior] {
        assert!(a.minus(&a.op(Op::T)).norm() > 1000.0 * f64::EPSILON * a.norm());
        let (dense, b) = (a.dense::<f64>(LAYOUTS[0]), Wide::random::<f64>(n, 1, 1));
        let cholesky = Solver::new().factor(rt, dense.view()).unwrap();
        assert!((cholesky.logdet() - a.determinant().1).abs() < 1e-5);
        let (x, exact) = (
            cholesky.solve(b.dense(LAYOUTS[0]).view()),
            general.solve(rt, dense.view(), b.dense(LAYOUTS[0]).view()),
        );
        let (x, exact) = (Wide::of(&x.unwrap()), Wide::of(&exact.unwrap().x));
        assert!(x.minus(&exact).norm() < 1e-6 * exact.norm());
        let lower = Wide::of(&cholesky.to_dense().unwrap());
        lower
            .times(&lower.op(Op::T))
            .assert_near::<f64>(&a.map(|i, j, value| (value + a.at(j, i)) / 2.0), ());
        a.assert_solves(
            &Solver::new().solve(rt, dense.view(), b.dense(LAYOUTS[0]).view()).unwrap().x,
            &b,
            (),
        );
        a.assert_solves(
            &Solver::new().inverse(rt, dense.view()).unwrap().x,
            &Wide::identity(n),
            (),
        );
    }
}
