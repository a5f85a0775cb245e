//! Backward errors, against the thresholds of LAPACK's tests.

use warpline::Runtime;
use warpline_linalg::{Assume, CholeskyOptions, Method, Scalar, Solver};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::site::{SIZES, TILE};
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]:
    systems_at_the_edges_of_tiles_are_solved_in_either_layout,
    each_kind_of_test_matrix_is_solved,
);
test_scalars_on!([cpu, cuda]: a_system_with_the_default_tiles_is_solved);
test_scalars_on!([sim, cuda]: up_to_three_devices_solve_and_invert_within_tight_budgets);

fn check<T: Scalar>(rt: &Runtime, solver: Solver, a: &Wide, width: usize, method: Method) {
    let b = a.times(&Wide::random::<T>(a.rows, width, 3)).rounded::<T>();
    for (of_a, of_b) in LAYOUTS.into_iter().zip(LAYOUTS.into_iter().cycle().skip(width % 2)) {
        let case = (a.rows, width, of_a, of_b, method);
        let solution = solver.solve(rt, a.dense::<T>(of_a).view(), b.dense(of_b).view());
        let solution = solution.unwrap_or_else(|error| panic!("{error} in {}, {case:?}", T::NAME));
        assert_eq!((solution.method, solution.x.layout()), (method, of_b), "{case:?}");
        a.assert_solves(&solution.x, &b, case);
    }
}

fn systems_at_the_edges_of_tiles_are_solved_in_either_layout<T: Scalar>(target: &Target) {
    let rt = &target.runtime();
    for (n, width) in
        SIZES.into_iter().flat_map(|n| [0, 1, 2, 2 * TILE + 3].map(|width| (n, width)))
    {
        check::<T>(
            rt,
            solver().assume(Assume::General),
            &Wide::random::<T>(n, n, target.seed),
            width,
            Method::Lu,
        );
        check::<T>(
            rt,
            solver(),
            &Wide::conditioned::<T>(n, 50.0, [target.seed; 2]),
            width,
            Method::Cholesky,
        );
    }
}

fn each_kind_of_test_matrix_is_solved<T: Scalar>(target: &Target) {
    let (rt, n, seeds) = (&target.runtime(), 50, [target.seed, 77]);
    let plain = Wide::conditioned::<T>(n, 2.0, seeds);
    let part = |counts: fn(usize, usize) -> bool| {
        plain.map(|i, j, value| value * f64::from(counts(i, j)) - 2.0 * f64::from(i == j))
    };
    let extreme = if T::EPSILON > 1e-10 { 2f64.powi(100) } else { 2f64.powi(960) };
    let kinds = [
        part(|i, j| i == j),
        part(|i, j| i <= j),
        part(|i, j| i >= j),
        Wide::conditioned::<T>(n, (0.1 / T::EPSILON).sqrt(), seeds),
        Wide::conditioned::<T>(n, 0.1 / T::EPSILON, seeds),
        plain.map(|_, _, value| value * extreme),
        plain.map(|_, _, value| value / extreme),
    ];
    let solver = solver().checks(CholeskyOptions::new().allow_singular());
    kinds.iter().for_each(|a| check::<T>(rt, solver, &a.rounded::<T>(), 2, Method::Lu));
    check::<T>(
        rt,
        solver,
        &Wide::conditioned::<T>(n, (0.1 / T::EPSILON).sqrt(), [5; 2]),
        2,
        Method::Cholesky,
    );
}

/// Large enough for packed kernels, for products that several cores share, and for several panels on a GPU.
fn a_system_with_the_default_tiles_is_solved<T: Scalar>(target: &Target) {
    let (rt, n) = (&target.runtime(), 700);
    let a = Wide::random::<T>(n, n, 1);
    let definite =
        a.map(|i, j, value| value + a.at(j, i).conj() + 150.0 * f64::from(i == j)).rounded::<T>();
    for (tile, width) in [(None, 1), (Some(240), 40)] {
        check::<T>(rt, Solver::new().tile(tile), &a, width, Method::Lu);
        check::<T>(rt, Solver::new().tile(tile), &definite, width, Method::Cholesky);
    }
}

fn up_to_three_devices_solve_and_invert_within_tight_budgets<T: Scalar>(target: &Target) {
    let n = 72;
    let matrices = [
        (Wide::random::<T>(n, n, 4), Method::Lu),
        (Wide::conditioned::<T>(n, 50.0, [4; 2]), Method::Cholesky),
    ];
    let counts = if target.simulator().is_some() { vec![1 + target.seed % 3] } else { vec![1, 2] };
    for (count, share) in counts.into_iter().flat_map(|count| [(count, 2), (count, 80)]) {
        let (several, budget) = (target.times(count), n * n * size_of::<T>() * share / 4);
        let rt = &several.builder().device_memory(budget).build().unwrap();
        for (a, method) in &matrices {
            [1, 21].into_iter().for_each(|width| check::<T>(rt, solver(), a, width, *method));
            let inverse = solver().inverse(rt, a.dense::<T>(LAYOUTS[0]).view()).unwrap();
            a.assert_solves(&inverse.x, &Wide::identity(n), (count, share, method));
        }
        for stats in several.devices.iter().map(|device| device.stats()) {
            assert!(stats.launches > 0 && stats.peak_device_bytes <= budget as u64);
        }
        assert_eq!(rt.stats().evictions > 0, share == 2);
    }
}
