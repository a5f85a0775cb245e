//! LU in mixed precision.

use warpline_linalg::{Assume, Double, Error, Fallback, Method, Solution, Solver, c64};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::target::Target;

test_on!([cpu, sim, cuda]: general_systems_are_refined_to_double_precision, doubtful_matrices_are_left_to_double_precision);
test_on!([sim, cuda]: devices_without_room_for_the_matrix_refine_too);
test_on!([cpu, cuda]: a_large_random_system_takes_few_steps);

fn check<T: Double>(rt: &warpline::Runtime, solver: Solver, a: &Wide, width: usize) -> Solution<T> {
    let (b, (sign, logdet)) = (a.times(&Wide::random::<T>(a.rows, width, 3)), a.determinant());
    let [_, last] = LAYOUTS.map(|layout| {
        let (dense, given) = (a.dense::<T>(layout), b.dense::<T>(layout));
        let solution = solver.solve_mixed(rt, dense.view(), given.view()).unwrap();
        assert_eq!(
            (solution.method, solution.fallback),
            (Method::Lu, None),
            "{} {width} {layout:?}",
            a.rows
        );
        assert!(
            solver.residual(rt, dense.view(), solution.x.view(), given.view()).unwrap() < 1e-14
        );
        let error = solution.logdet_error.unwrap();
        assert!(
            (solution.logdet - logdet).abs() <= error,
            "{} for {logdet}, within {error}",
            solution.logdet
        );
        assert!((solution.sign.to_c64() - sign).norm() <= error.min(1.0));
        solution
    });
    last
}

fn general_systems_are_refined_to_double_precision(target: &Target) {
    let (rt, solver) = (&target.runtime(), solver().assume(Assume::General));
    for (n, width, condition) in [(1, 1, 1.0), (30, 1, 1e5), (41, 0, 10.0), (41, 7, 1e3)] {
        let rcond = check::<f64>(
            rt,
            solver,
            &Wide::conditioned::<f64>(n, condition, [target.seed, 9]),
            width,
        )
        .rcond;
        assert!((0.1..10.0).contains(&(rcond * condition)), "{rcond} at {condition}");
        check::<c64>(rt, solver, &Wide::conditioned::<c64>(n, condition, [target.seed, 9]), width);
    }
    let beyond_f32 =
        Wide::random::<f64>(30, 30, 1).map(|i, _, value| value * 1e50f64.powi(i as i32 % 3 - 1));
    check::<f64>(rt, solver, &beyond_f32, 2);
}

fn devices_without_room_for_the_matrix_refine_too(target: &Target) {
    for (count, budget) in [(1, 20_000), (2, 1 << 20)] {
        let rt = &target.times(count).builder().device_memory(budget).build().unwrap();
        check::<f64>(rt, solver(), &Wide::random::<f64>(70, 70, 5), 2);
    }
}

fn a_large_random_system_takes_few_steps(target: &Target) {
    let solution = check::<f64>(
        &target.runtime(),
        Solver::new().tile(Some(128)),
        &Wide::random::<f64>(500, 500, 1),
        1,
    );
    assert!(solution.refinement_steps <= 5, "{}", solution.refinement_steps);
}

fn doubtful_matrices_are_left_to_double_precision(target: &Target) {
    let (rt, n) = (&target.runtime(), 40);
    let b = Wide::random::<f64>(n, 1, 1);
    let a = Wide::conditioned::<f64>(n, 1e13, [1, 2]);
    let solution = solver()
        .solve_mixed(rt, a.dense::<f64>(LAYOUTS[0]).view(), b.dense(LAYOUTS[0]).view())
        .unwrap();
    assert!(matches!(solution.fallback, Some(Fallback::Stalled | Fallback::IllConditioned)));
    a.assert_solves(&solution.x, &b, ());

    let singular = Wide::random::<f64>(n, n - 1, 1).times(&Wide::random::<f64>(n - 1, n, 2));
    let error = solver().solve_mixed(
        rt,
        singular.dense::<f64>(LAYOUTS[1]).view(),
        singular.times(&b).dense(LAYOUTS[1]).view(),
    );
    assert!(matches!(error, Err(Error::Singular { .. })));

    let (hermitian, b) =
        (Wide::conditioned::<c64>(n, 10.0, [1; 2]).dense::<c64>(LAYOUTS[0]), b.dense(LAYOUTS[0]));
    let strict = solver()
        .assume(Assume::PositiveDefinite)
        .solve_mixed(rt, hermitian.view(), b.view())
        .unwrap();
    assert_eq!(
        (strict.method, strict.fallback),
        (Method::Cholesky, Some(Fallback::ComplexCholesky))
    );
}

#[test]
fn a_sign_that_single_precision_gets_wrong_is_never_reported() {
    let (rt, n) = (&Target::cpu().runtime(), 20);
    for seed in 0..200 {
        let singular =
            Wide::random::<f64>(n, n - 1, seed).times(&Wide::random::<f64>(n - 1, n, seed + 1000));
        let a = singular.map(|i, j, value| value + 1e-7 * f64::from(i == j));
        let b = Wide::random::<f64>(n, 1, 1).dense(LAYOUTS[0]);
        let solution =
            solver().solve_mixed(rt, a.dense::<f64>(LAYOUTS[0]).view(), b.view()).unwrap();
        let (sign, logdet) = a.determinant();
        assert_eq!(solution.sign, sign.re, "{seed}");
        assert!(
            (solution.logdet - logdet).abs() <= solution.logdet_error.unwrap_or(1e-4),
            "{seed}"
        );
    }
}
