//! Matrices that LU solvers have got wrong.

use warpline_linalg::{
    Assume, CholeskyOptions, Dense, Error, Layout, Method, Op, Scalar, Solution, Solver, c64,
};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::site::TILE;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]:
    a_permutation_with_zeros_on_its_diagonal_has_the_sign_of_its_swaps,
    the_units_of_rows_and_columns_do_not_matter,
    the_matrix_of_wilkinson_is_solved_or_refused,
    a_value_that_is_not_finite_is_named,
);
test_scalars_on!([cpu, cuda]: singular_matrices_are_refused, the_condition_estimate_is_near);

/// Solves for the `x` given.
fn solve<T: Scalar>(
    target: &Target,
    solver: Solver,
    (a, x): (&Wide, &Wide),
    layout: Layout,
) -> Result<Solution<T>, Error> {
    solver.solve(&target.runtime(), a.dense::<T>(layout).view(), a.times(x).dense(layout).view())
}

fn a_permutation_with_zeros_on_its_diagonal_has_the_sign_of_its_swaps<T: Scalar>(target: &Target) {
    // Each column of a cycle has its pivot in the last row, and so in the last tile.
    for (n, layout) in
        [2, 3 * TILE + 1, 3 * TILE + 2].into_iter().flat_map(|n| LAYOUTS.map(|it| (n, it)))
    {
        let (cycle, x) =
            (Wide::new(n, n, |i, j| f64::from(j == (i + 1) % n)), Wide::random::<T>(n, 1, 1));
        let solution = solve::<T>(target, solver(), (&cycle, &x), layout).unwrap();
        assert_eq!(Wide::of(&solution.x), x);
        assert_eq!(
            (solution.sign, solution.logdet),
            (T::from_f64(if n % 2 == 0 { -1.0 } else { 1.0 }), 0.0)
        );
    }
}

fn the_units_of_rows_and_columns_do_not_matter<T: Scalar>(target: &Target) {
    let (n, decades) = (40, if T::EPSILON > 1e-10 { 8.0 } else { 140.0 });
    let dense = Wide::conditioned::<T>(n, 10.0, [1, 2]);
    let banded =
        dense.map(|i, j, value| value * f64::from(i.abs_diff(j) == 1) + f64::from(i == j) * -0.75);
    let mut rng = fastrand::Rng::with_seed(target.seed);
    let mut units =
        |is_used: bool| {
            Vec::from_iter((0..n).map(|_| {
                10f64.powf(f64::from(is_used) * decades * f64::from(rng.i8(-2..=2)) / 2.0)
            }))
        };
    let cases = [
        (&dense, true, false),
        (&dense, false, true),
        (&dense, true, true),
        (&banded, true, false),
        (&banded, false, true),
    ];
    for (index, (plain, by_rows, by_cols)) in cases.into_iter().enumerate() {
        let (rows, cols, x) = (units(by_rows), units(by_cols), Wide::random::<T>(n, 1, 3));
        let a = plain.map(|i, j, value| rows[i] * value * cols[j]).rounded::<T>();
        let logdet =
            plain.determinant().1 + rows.iter().chain(&cols).map(|unit| unit.ln()).sum::<f64>();
        for layout in LAYOUTS {
            let solution =
                solve::<T>(target, solver(), (&a, &x.map(|i, _, value| value / cols[i])), layout)
                    .unwrap();
            Wide::of(&solution.x)
                .map(|i, _, value| value * cols[i])
                .assert_near::<T>(&x, (index, layout));
            assert!(solution.rcond > 1e-3, "{} in {}, {index} {layout:?}", solution.rcond, T::NAME);
            assert!((solution.logdet - logdet).abs() < 1e5 * T::EPSILON);
        }
    }
}

fn the_matrix_of_wilkinson_is_solved_or_refused<T: Scalar>(target: &Target) {
    let n = 100;
    let growing =
        Wide::new(n, n, |i, j| if i == j || j == n - 1 { 1.0 } else { -f64::from(i > j) });
    for (op, layout) in [Op::N, Op::T].into_iter().flat_map(|op| LAYOUTS.map(|it| (op, it))) {
        let x = Wide::random::<T>(n, 1, 1);
        let solution = solve::<T>(target, solver(), (&growing.op(op), &x), layout).unwrap();
        Wide::of(&solution.x).assert_near::<T>(&x, (op, layout));
        assert!((solution.logdet / 2f64.ln() - 99.0).abs() < 1e-3);
    }
    let both = Wide::new(2 * n, 2 * n, |i, j| match (i < n, j < n) {
        (true, true) => growing.at(i, j),
        (false, false) => growing.at(j - n, i - n),
        _ => c64::ZERO,
    });
    let error = solve::<T>(
        target,
        Solver::new().tile(Some(50)),
        (&both, &Wide::random::<T>(2 * n, 1, 1)),
        LAYOUTS[0],
    )
    .unwrap_err();
    assert!(matches!(error, Error::Unstable { growth, .. } if growth > 1e29), "{error}");
}

fn a_value_that_is_not_finite_is_named<T: Scalar>(target: &Target) {
    let (rt, n) = (&target.runtime(), 3 * TILE);
    for (bad, layout) in [f64::NAN, f64::NEG_INFINITY].into_iter().zip(LAYOUTS) {
        let bad = if T::IS_COMPLEX { c64::new(1.0, bad) } else { bad.into() };
        let a = Wide::random::<T>(n, n, 1)
            .map(|i, j, value| if (i, j) == (5, 20) { bad } else { value });
        let error = solver().lu(rt, a.dense::<T>(layout).view()).unwrap_err();
        assert!(matches!(error, Error::NotFinite { row: 5, col: 20, .. }), "{error}");
        rt.wait().unwrap();
    }
}

fn singular_matrices_are_refused<T: Scalar>(target: &Target) {
    let rt = &target.runtime();
    let sizes = (2..40).chain([64, 100, 150]);
    for (n, layout) in sizes.zip(LAYOUTS.into_iter().cycle()) {
        let (a, seed) = (Wide::random::<T>(n, n, n as u64), n as u64 + 100);
        let whole =
            a.map(|_, _, value| c64::new((8.0 * value.re).round(), (8.0 * value.im).round()));
        let row_sum = |i| (1..n).map(|j| whole.at(i, j)).sum::<c64>();
        let kinds = [
            a.map(|i, j, value| if i == n - 1 { a.at(0, j) } else { value }),
            a.map(|i, j, value| if j == n / 2 { a.at(i, 0) * 0.5 } else { value }),
            a.map(|i, _, value| value * f64::from(i != 1)),
            whole.map(|i, j, value| if j == 0 { -row_sum(i) } else { value }),
            Wide::random::<T>(n, n - 1, seed).times(&Wide::random::<T>(n - 1, n, seed + 1)),
            Wide::random::<T>(n, 1, seed).times(&Wide::random::<T>(1, n, seed + 1)),
            a.map(|i, j, _| f64::from((i * n + j) as u32 * u32::from(n > 2)).into()),
        ];
        for (kind, a) in kinds.iter().enumerate() {
            let lu = Solver::new().tile(Some(32)).lu(rt, a.dense::<T>(layout).view()).unwrap();
            let refusal = lu.solve(Wide::random::<T>(n, 1, 1).dense(layout).view());
            assert!(
                matches!(refusal, Err(Error::Singular { .. })),
                "{:e} in {}, {n} {kind}",
                lu.rcond(),
                T::NAME
            );
            assert!(lu.logdet().is_nan());
        }
    }
}

fn the_condition_estimate_is_near<T: Scalar>(target: &Target) {
    for (condition, layout) in
        [1.0, 1e2, 1e4].into_iter().flat_map(|it| LAYOUTS.map(|layout| (it, layout)))
    {
        let a = Wide::conditioned::<T>(80, condition, [3, 4]).dense::<T>(layout);
        let ratio = solver().lu(&target.runtime(), a.view()).unwrap().rcond() * condition;
        assert!((0.25..4.0).contains(&ratio), "{ratio} at {condition} in {}", T::NAME);
    }
}

test_on!([cpu, sim, cuda]: scaling_takes_no_value_out_of_range);

fn scaling_takes_no_value_out_of_range(target: &Target) {
    fn check<T: Scalar>(target: &Target, a: [[f64; 2]; 2], b: [f64; 2], x: [f64; 2]) {
        let (a, b) = (Wide::new(2, 2, |i, j| a[i][j]), Wide::new(2, 1, |i, _| b[i]));
        for layout in LAYOUTS {
            let found = solver()
                .solve(&target.runtime(), a.dense::<T>(layout).view(), b.dense(layout).view())
                .unwrap()
                .x;
            let errors = [0, 1].map(|i| (found[(i, 0)].to_c64() - x[i]).norm());
            assert!((0..2).all(|i| errors[i] < 100.0 * T::EPSILON * if x[i] == 0.0 { x[1] } else { x[i] }), "{found:?}");
        }
    }
    check::<f32>(target, [[1e22, 3e-23], [1e26, -5e-19]], [2.0, 1e4], [1.625e-22, 1.25e22]);
    check::<f32>(target, [[1e15, 1e-15], [1e19, -1e-11]], [1e-29, -1e-25], [0.0, 1e-14]);
    check::<f64>(target, [[1e100, 1e-100], [1e104, -1e-96]], [1e-230, -1e-226], [0.0, 1e-130]);
}

#[test]
fn a_singular_matrix_is_solved_on_request_unless_a_pivot_is_zero() {
    let solver = solver().assume(Assume::General).checks(CholeskyOptions::new().allow_singular());
    let x = Wide::new(2, 1, |_, _| 1.0);
    let near = Wide::new(2, 2, |i, j| 1.0 + f64::EPSILON * 2.0 * (i * j) as f64);
    assert!(
        solve::<f64>(&Target::cpu(), solver, (&near, &x), LAYOUTS[0]).unwrap().rcond
            < 4.0 * f64::EPSILON
    );
    let error =
        solve::<f64>(&Target::cpu(), solver, (&Wide::new(2, 2, |_, _| 1.0), &x), LAYOUTS[0])
            .unwrap_err();
    assert!(matches!(error, Error::Singular { rcond: 0.0, .. }), "{error}");
}

/// The matrix takes 8.6 GB.
#[test]
#[ignore = "needs a GPU"]
fn cuda_solves_a_matrix_of_more_than_two_to_the_31_elements() {
    let n = 46_400;
    let mut a = Dense::<f32>::zeros(n, n, Layout::RowMajor).unwrap();
    (0..n).for_each(|i| (a[(i, n - 1 - i)], a[(i, (n + 7 - i) % n)]) = (4.0, 1.0));
    let x = |i: usize| (i % 100) as f32;
    let b = Dense::new(
        (0..n).map(|i| 4.0 * x(n - 1 - i) + x((n + 7 - i) % n)).collect(),
        n,
        1,
        Layout::RowMajor,
    )
    .unwrap();
    let solution = Solver::new().solve(&Target::cuda().runtime(), a.view(), b.view()).unwrap();
    assert_eq!(solution.method, Method::Lu);
    assert!((0..n).all(|i| (solution.x[(i, 0)] - x(i)).abs() < 1e-3));
}
