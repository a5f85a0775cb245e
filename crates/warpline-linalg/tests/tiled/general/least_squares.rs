//! Least squares of every shape and rank.

use warpline::Runtime;
use warpline_linalg::{Error, Layout, Op, Scalar, c64, lstsq};

use super::stacked::{MEMORIES, Memory};
use super::wide::Wide;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]: the_solution_is_that_of_least_norm_at_any_rank);
test_scalars_on!([cpu, cuda]: large_problems_with_many_right_hand_sides_are_solved);
test_on!([cpu, sim, cuda]: a_polynomial_of_degree_12_is_fitted, a_right_hand_side_must_be_finite);
test_on!([sim, cuda]: a_tall_problem_crosses_the_bus_once);

/// `A = L R` has this rank. The solution `Rᴴ y` has no part in its null space, and the rows of `L`
/// repeat in pairs, so that their differences are residuals.
fn check<T: Scalar>(
    rt: &Runtime,
    memory: Memory,
    (m, n, k): (usize, usize, usize),
    rank: usize,
    count: usize,
) {
    let has_residual = m >= 2 * rank;
    let whole = |rows, cols, seed| {
        Wide::random::<T>(rows, cols, seed)
            .map(|_, _, it| c64::new((4.0 * it.re).round(), (4.0 * it.im).round()))
    };
    let (left, right) = (whole(m, rank, 1), whole(rank, n, 2));
    let right = right.map(|i, j, value| value + 16.0 * f64::from(i == j));
    let a = left.map(|i, j, _| left.at(if has_residual { i / 2 } else { i }, j)).times(&right);
    let x = right.op(Op::C).times(&whole(rank, k, 3));
    let b = a.times(&x);
    let size = b.norm().max(1.0) / m.max(1) as f64 * f64::from(has_residual);
    let b = b.map(|i, _, value| value + if i % 2 == 0 { size } else { -size });
    let (all, shapes) = ([vec![a; count], vec![b; count]], (&[(n, k)][..], &[k, m.min(n)][..]));
    let found = memory.run::<T>(rt, &[&all[0], &all[1]], shapes, &|from, x, reals| {
        let ranks = from[0].lstsq(&from[1], None, &x[0], &reals[0], &reals[1])?;
        assert_eq!(ranks, vec![rank; count], "{} {m} {n}", T::NAME);
        Ok(())
    });
    for found in found.unwrap() {
        let (case, tolerance) = ((T::NAME, m, n, k, rank, count, memory), 5000.0 * T::EPSILON);
        assert!(found[0].minus(&x).norm() <= tolerance * x.norm(), "{case:?}");
        let residuals = Wide::new(1, k, |_, _| size * (m as f64).sqrt());
        assert!(found[1].minus(&residuals).norm() <= tolerance * all[1][0].norm(), "{case:?}");
    }
}

fn the_solution_is_that_of_least_norm_at_any_rank<T: Scalar>(target: &Target) {
    let cases = [
        ((0, 3, 2), 0),
        ((4, 0, 2), 0),
        ((10, 2, 0), 2),
        ((6, 3, 1), 0),
        ((20, 4, 1), 4),
        ((20, 8, 3), 3),
        ((20, 4, 30), 4),
        ((4, 20, 2), 4),
        ((12, 50, 2), 3),
        ((8, 8, 20), 2),
    ];
    let rt = &target.runtime();
    for (case, (shape, rank)) in (target.seed as usize..).zip(cases) {
        [1, 3].into_iter().for_each(|count| check::<T>(rt, MEMORIES[case % 3], shape, rank, count));
    }
}

fn large_problems_with_many_right_hand_sides_are_solved<T: Scalar>(target: &Target) {
    let cases = [
        ((30_000, 12, 2), 12),
        ((30_000, 12, 20), 5),
        ((500, 200, 3), 20),
        ((300, 20, 400), 20),
        ((10, 9000, 2), 4),
    ];
    for (case, (shape, rank)) in cases.into_iter().enumerate() {
        check::<T>(&target.runtime(), MEMORIES[case % 3], shape, rank, 1);
    }
}

/// The condition number is 7e8, so the normal equations would leave no digit.
fn a_polynomial_of_degree_12_is_fitted(target: &Target) {
    let a = Wide::new(2000, 13, |i, j| (i as f64 / 1999.0).powi(j as i32));
    let ones = Wide::new(13, 1, |_, _| 1.0);
    let [a, b] = [&a, &a.times(&ones)].map(|each| each.dense::<f64>(Layout::RowMajor));
    let fit = lstsq(&target.runtime(), a.view(), b.view(), None).unwrap();
    assert!(fit.rank == 13 && Wide::of(&fit.x).minus(&ones).norm() < 1e-5, "{fit:?}");
}

fn a_right_hand_side_must_be_finite(target: &Target) {
    for (m, n) in [(30, 3), (3, 30)] {
        let b = Wide::new(m, 2, |i, j| 1.0 / f64::from((i, j) != (2, 1)));
        let [a, b] =
            [Wide::random::<f64>(m, n, 1), b].map(|each| each.dense::<f64>(Layout::RowMajor));
        let error = lstsq(&target.runtime(), a.view(), b.view(), None).unwrap_err();
        assert!(matches!(error, Error::NotFinite { row: 2, col: 1, .. }), "{error}");
    }
}

fn a_tall_problem_crosses_the_bus_once(target: &Target) {
    let m = if target.simulator().is_some() { 20_000 } else { 400_000 };
    let bytes = (m * 11 * size_of::<f64>()) as u64;
    let rt = &target.builder().device_memory(bytes as usize / 8).build().unwrap();
    check::<f64>(rt, MEMORIES[0], (m, 10, 1), 10, 1);
    let moved = rt.stats();
    assert!((bytes..bytes + bytes / 10).contains(&moved.bytes_to_device), "{moved:?}");
    assert!(moved.bytes_to_host < bytes / 2, "{moved:?}");
}
