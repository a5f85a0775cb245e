//! Mixed precision: its residual, its log-determinant, and when it leaves a system to `f64`.

use warpline::{Place, Runtime};
use warpline_linalg::Layout::{ColumnMajor, RowMajor};
use warpline_linalg::{CholeskyOptions, Fallback, Solution, Solver, random_spd};

use crate::plain::Plain;
use crate::site::{SIZES, TILE};
use crate::stored::{FORMS, Stored};
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    any_number_of_right_hand_sides_is_refined_in_any_layout,
    an_ill_conditioned_matrix_is_refined_and_its_logdet_has_only_true_digits,
    values_beyond_the_range_of_f32_are_scaled_into_it,
    right_hand_sides_of_any_size_are_each_refined,
    an_upper_triangle_that_is_unchecked_or_rounded_does_no_harm,
    a_breakdown_falls_back_and_leaves_no_failure_behind,
    a_stall_falls_back,
    a_factor_that_is_asked_for_is_that_of_f64,
    every_error_is_that_of_f64,
    a_singular_matrix_never_passes_on_a_right_hand_side_in_its_range,
    every_run_gives_the_same_bits,
);
test_on!([sim, cuda]:
    the_triangle_goes_up_once_and_stays_for_the_residuals,
    a_budget_below_the_f32_triangle_is_kept,
    every_budget_around_the_room_for_both_triangles_serves,
    f32_solves_keep_their_accuracy_after_tensor_cores_were_used,
);

fn solver(tile: usize) -> Solver {
    Solver::new().tile(Some(tile))
}

/// In mixed precision, and in `f64`.
fn both(
    rt: &Runtime,
    solver: Solver,
    a: &Plain,
    b: &Plain,
) -> [warpline_linalg::Result<Solution<f64>>; 2] {
    let (a, b) = (a.dense(RowMajor), b.dense(ColumnMajor));
    [solver.solve_mixed(rt, a.view(), b.view()), solver.solve(rt, a.view(), b.view())]
}

/// Panics unless mixed precision serves, and keeps what it promises.
#[track_caller]
pub fn refined(rt: &Runtime, solver: Solver, a: &Plain, b: &Plain) -> Solution<f64> {
    let [mixed, exact] = both(rt, solver, a, b).map(Result::unwrap);
    let (a, b) = (a.dense(RowMajor), b.dense(RowMajor));
    let residual = Solver::new().residual(rt, a.view(), mixed.x.view(), b.view()).unwrap();
    assert!(mixed.fallback.is_none() && residual < 1e-14, "{:?}, {residual}", mixed.fallback);
    let (logdet, error) = (mixed.logdet, mixed.logdet_error.unwrap());
    assert!((logdet - exact.logdet).abs() <= error, "{logdet} ± {error} for {}", exact.logdet);
    mixed
}

/// Panics unless the result is that of `f64`.
#[track_caller]
fn fallen_back(rt: &Runtime, solver: Solver, a: &Plain) -> Solution<f64> {
    let b = Plain::random(a.rows, 1, 3);
    let [mixed, exact] = both(rt, solver, a, &b).map(Result::unwrap);
    assert!(mixed.fallback.is_some() && mixed.logdet_error.is_none(), "{mixed:?}");
    assert!((mixed.logdet - exact.logdet).abs() < 1e-3);
    let (a, b) = (a.dense(RowMajor), b.dense(RowMajor));
    assert!(solver.residual(rt, a.view(), mixed.x.view(), b.view()).unwrap() < 1e-15);
    mixed
}

fn any_number_of_right_hand_sides_is_refined_in_any_layout(target: &Target) {
    let (rt, mut forms) = (target.runtime(), (0..16).map(|k| (FORMS[k % 4], FORMS[k / 4])).cycle());
    for (n, cols) in SIZES.into_iter().flat_map(|n| [0, 1, 2, 5, TILE + 1].map(|cols| (n, cols))) {
        let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, cols, 9));
        let forms = forms.next().unwrap();
        let (b, a) = (Stored::<f64>::new(&a.times(&x), forms.1), Stored::new(&a, forms.0));
        let solution = solver(TILE).solve_mixed(&rt, a.view(), b.view()).unwrap();
        Plain::of(&solution.x).assert_close::<f64>(&x, (n, cols, forms));
        assert_eq!((solution.fallback, solution.x.layout()), (None, forms.1.layout));
        assert_eq!(solution.tiling.place, target.place());
        assert_eq!(solution.refinement_steps == 0, n == 0);
    }
}

fn an_ill_conditioned_matrix_is_refined_and_its_logdet_has_only_true_digits(target: &Target) {
    let rt = target.runtime();
    // A GPU's kernels cut larger tiles into patches.
    let is_gpu = target.devices.iter().any(|device| device.cuda_info().is_some());
    let large = is_gpu.then_some([(1501, 601), (1200, 256)]).into_iter().flatten();
    // TF32 has fewer digits.
    let (most_steps, most_error) = if is_gpu { (20, 10.0) } else { (8, 1.0) };
    for (n, tile) in large.chain([(5, usize::MAX), (40, 7), (301, 64)]) {
        let a = Plain::of(&random_spd::<f64>(&rt, n, target.seed).unwrap());
        for cols in [1, 7] {
            let solution = refined(&rt, solver(tile), &a, &Plain::random(n, cols, 1));
            let (logdet, error) = (solution.logdet, solution.logdet_error.unwrap());
            assert!(
                (2..=most_steps).contains(&solution.refinement_steps),
                "{}",
                solution.refinement_steps
            );
            assert!(error <= most_error, "{logdet} ± {error}");
            assert!((logdet / error - (logdet / error).round()).abs() < 1e-6, "{logdet} ± {error}");
        }
    }
}

fn values_beyond_the_range_of_f32_are_scaled_into_it(target: &Target) {
    let (rt, n) = (target.runtime(), 3 * TILE + 7);
    let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, 2, 1));
    let scalings: [fn(usize) -> f64; 3] =
        [|_| 1e150, |_| 1e-150, |row| 10f64.powi(row as i32 * 37 % 200 - 100)];
    for scale in scalings {
        let scaled = Plain::new(n, n, |i, j| a[(i, j)] * (scale(i) * scale(j)));
        let b = a.times(&x);
        let b = Plain::new(n, 2, |i, j| b[(i, j)] * scale(i));
        let found = refined(&rt, solver(TILE), &scaled, &b).x;
        // Small rows are solved as well as large ones.
        Plain::new(n, 2, |i, j| found[(i, j)] * scale(i)).assert_close::<f64>(&x, scale(1));
    }
}

fn right_hand_sides_of_any_size_are_each_refined(target: &Target) {
    let (n, sizes) = (2 * TILE + 1, [1e-250, 0.0, 1.0, 1e250]);
    let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, 4, 1));
    let b = a.times(&Plain::new(n, 4, |i, j| x[(i, j)] * sizes[j]));
    let found = refined(&target.runtime(), solver(TILE), &a, &b).x;
    for (i, j) in (0..n).flat_map(|i| (0..4).map(move |j| (i, j))) {
        assert!((found[(i, j)] - x[(i, j)] * sizes[j]).abs() <= 1e-13 * sizes[j], "{i}, {j}");
    }
}

fn an_upper_triangle_that_is_unchecked_or_rounded_does_no_harm(target: &Target) {
    let (rt, n) = (target.runtime(), 2 * TILE + 3);
    let unchecked = solver(TILE).checks(CholeskyOptions::new().assume_symmetric());
    let lenient = solver(TILE).checks(CholeskyOptions::new().epsilon(1e-7));
    for (form, cols) in FORMS.into_iter().zip([1, 1, 9, 9]) {
        let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, cols, 1));
        // Too little to change a digit that values of this ε have.
        let rounded = Plain::new(n, n, |i, j| a[(i, j)] + if i < j { 1e-8 } else { 0.0 });
        for (solver, given, error) in
            [(unchecked, a.lower(f64::NAN), 1e-13), (lenient, rounded, 1e-7)]
        {
            let (given, b) = (Stored::<f64>::new(&given, form), a.times(&x).dense(RowMajor));
            let solution = solver.solve_mixed(&rt, given.view(), b.view()).unwrap();
            assert_eq!(solution.fallback, None);
            assert!(Plain::of(&solution.x).combined(1.0, -1.0, &x).norm() < error, "{form:?}");
        }
    }
}

/// The identity, but for blocks `[1, c; c, d]` in these rows and the next.
fn with_blocks(n: usize, blocks: impl IntoIterator<Item = (usize, f64, f64)>) -> Plain {
    let mut a = Plain::new(n, n, |i, j| f64::from(i == j));
    for (at, c, d) in blocks {
        (a[(at + 1, at)], a[(at, at + 1)], a[(at + 1, at + 1)]) = (c, c, d);
    }
    a
}

fn a_breakdown_falls_back_and_leaves_no_failure_behind(target: &Target) {
    let rt = target.runtime();
    for col in [1, TILE + 1, 2 * TILE + 3, 3 * TILE + 6] {
        let a = with_blocks(3 * TILE + 7, [(col - 1, 1.0, 1.0 + 1e-10)]);
        let solution = fallen_back(&rt, solver(TILE), &a);
        assert_eq!(solution.fallback, Some(Fallback::Breakdown { col }));
        assert_eq!(solution.refinement_steps, 0);
        rt.wait().unwrap();
    }
}

fn a_stall_falls_back(target: &Target) {
    // Each block's pivot is 2⁻²³ in `f32`, and in truth anything down to a millionth of that.
    let ulp = f64::from(f32::EPSILON);
    let blocks = (0..60).map(|k| {
        let (c, pivot) = (1.0 + 0.4 * ulp, ulp * 0.8f64.powi(k + 3));
        (2 * k as usize, c, c * c + pivot)
    });
    let solution = fallen_back(&target.runtime(), solver(4 * TILE), &with_blocks(120, blocks));
    assert_eq!(solution.fallback, Some(Fallback::Stalled));
    assert!(solution.refinement_steps > 1);
}

fn a_factor_that_is_asked_for_is_that_of_f64(target: &Target) {
    let a = Plain::definite(2 * TILE + 1, target.seed);
    let solution = fallen_back(&target.runtime(), solver(TILE).keep_factor(true), &a);
    assert_eq!(solution.fallback, Some(Fallback::FactorWanted));
    Plain::of(&solution.factor.unwrap()).assert_close::<f64>(&a.cholesky(), ());
}

fn every_error_is_that_of_f64(target: &Target) {
    let (rt, n) = (target.runtime(), 2 * TILE + 5);
    let (a, b) = (Plain::definite(n, target.seed), Plain::random(n, 1, 1));
    let with = |plain: &Plain, values: &[((usize, usize), f64)]| {
        let mut plain = plain.clone();
        values.iter().for_each(|&(at, value)| plain[at] = value);
        plain
    };
    let ulp = f64::from(f32::EPSILON);
    let hidden = with_blocks(n, [(10, 1.0 + 0.4 * ulp, 1.0 + 0.6 * ulp)]);
    for (a, b, words) in [
        (with(&a, &[((3, 17), f64::NAN)]), b.clone(), "NaN at row 4, column 18"),
        (with(&a, &[((9, 9), f64::INFINITY)]), b.clone(), "inf at row 10, column 10"),
        (with(&a, &[((12, 2), a[(12, 2)] + 1e-3)]), b.clone(), "not symmetric"),
        (with(&a, &[((11, 11), -1.0)]), b.clone(), "definite at column 12"),
        (with(&a, &[((0, 0), 0.0)]), b.clone(), "definite at column 1"),
        (with(&a, &[((19, 1), 1e60), ((1, 19), 1e60)]), b.clone(), "definite at column 20"),
        // `f32` breaks down earlier than `f64`, and then not at all.
        (with_blocks(n, [(2, 1.0, 1.0 + 1e-10), (14, 2.0, 1.0)]), b.clone(), "at column 16"),
        (hidden, b.map(|_| 0.0), "definite at column 12"),
        (a.map(|a| a * 1e-200), b.map(|b| b * 1e200), "overflows"),
        (a.map(|a| a * 1e-200), b.map(|b| b * 1e300), "overflows"),
        (a.clone(), with(&b, &[((5, 0), f64::NAN)]), "NaN at row 6, column 1"),
        (a.clone(), Plain::random(n + 1, 1, 1), "shapes do not match"),
    ] {
        let [mixed, exact] =
            both(&rt, solver(TILE).assume(warpline_linalg::Assume::PositiveDefinite), &a, &b)
                .map(|o| o.unwrap_err().to_string());
        assert!(mixed == exact && mixed.contains(words), "{mixed}; {exact}; {words}");
    }
}

fn a_singular_matrix_never_passes_on_a_right_hand_side_in_its_range(target: &Target) {
    let (rt, n) = (target.runtime(), TILE + 3);
    let mut unbroken = 0;
    for seed in 0..24 {
        let thin = Plain::random(n, n - 1, 100 * target.seed + seed);
        let a = thin.times(&thin.t());
        let b = a.times(&Plain::new(n, 1, |_, _| 1.0));
        // `f64` breaks down on about half of them, and rounding gives the others a pivot.
        let lenient = solver(TILE).checks(CholeskyOptions::new().allow_singular());
        assert!(both(&rt, solver(TILE), &a, &b).iter().all(Result::is_err));
        if let [Ok(mixed), _] = both(&rt, lenient, &a, &b) {
            assert!(mixed.fallback.is_some(), "{mixed:?}");
            unbroken += usize::from(mixed.fallback == Some(Fallback::Stalled));
        }
    }
    assert!(unbroken > 0);
}

fn every_run_gives_the_same_bits(target: &Target) {
    let rt = target.builder().deterministic(true).build().unwrap();
    let a = Plain::of(&random_spd::<f64>(&rt, 100, 0).unwrap());
    let [one, other] = [(); 2].map(|()| refined(&rt, solver(16), &a, &Plain::random(100, 1, 1)));
    assert_eq!((one.x.as_slice(), one.logdet), (other.x.as_slice(), other.logdet));
}

fn the_triangle_goes_up_once_and_stays_for_the_residuals(target: &Target) {
    let (rt, n, tile) = (target.runtime(), 512, 64);
    let a = Plain::definite(n, target.seed).dense::<f64>(RowMajor);
    let solution = solver(tile).solve_mixed(&rt, a.view(), a.view().row_sums().unwrap().view());
    assert_eq!(solution.unwrap().fallback, None);
    let (stats, triangle) = (rt.stats(), (8 * n * (n + tile) / 2) as u64);
    assert!((triangle..triangle * 9 / 8).contains(&stats.bytes_to_device), "{stats:?}");
    assert!(stats.bytes_to_host < triangle / 8, "{stats:?}");
}

fn a_budget_below_the_f32_triangle_is_kept(target: &Target) {
    let (n, budget) = (384, 160 << 10);
    let rt = target.builder().device_memory(budget).build().unwrap();
    let a = Plain::definite(n, target.seed);
    for cols in [1, 40] {
        let solution = refined(&rt, solver(32), &a, &Plain::random(n, cols, 1));
        assert_eq!(solution.tiling.place, Place::Device(0));
    }
    let stats = rt.stats();
    assert!(stats.evictions > 0 && stats.peak_device_bytes <= budget as u64, "{stats:?}");
}

fn every_budget_around_the_room_for_both_triangles_serves(target: &Target) {
    for (n, tile) in [(23, 3_usize), (100, 24), (40, 40)] {
        let (a, b) = (Plain::definite(n, target.seed), Plain::random(n, 1, 1));
        for tiles in [8, 12, 20, 30, 45, 70, 110, 150, 200] {
            let budget = tiles * (4 * tile * tile).next_multiple_of(256);
            refined(&target.builder().device_memory(budget).build().unwrap(), solver(tile), &a, &b);
        }
    }
}

fn f32_solves_keep_their_accuracy_after_tensor_cores_were_used(target: &Target) {
    let (rt, n) = (target.runtime(), 384);
    let a = Plain::definite(n, target.seed);
    let b = Plain::random(n, 1, 1);
    refined(&rt, solver(64), &a, &b);
    let (single, b) = (a.dense::<f32>(RowMajor), b.dense(RowMajor));
    let factor = solver(64).keep_factor(true).solve(&rt, single.view(), b.view()).unwrap().factor;
    let error = Plain::of(&factor.unwrap()).combined(1.0, -1.0, &a.cholesky()).norm();
    // TF32 would leave a hundred times as much.
    assert!(error < 5e-5, "{error}");
}
