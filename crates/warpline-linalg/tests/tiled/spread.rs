//! Jobs on several devices.

use warpline::device::Device;
use warpline::{Place, Runtime};
use warpline_linalg::Layout::{ColumnMajor, RowMajor};
use warpline_linalg::{Cholesky, Error, Matrix, Solver, Tiling, matmul};

use crate::mixed::refined;
use crate::plain::Plain;
use crate::site::TILE;
use crate::stored::{FORMS, Stored};
use crate::target::{Target, watched};

/// Makes a test of each function for 1 to 4 simulated devices, or from `$least` on, and for two
/// contexts of a GPU.
macro_rules! test_on_several {
    ($least:literal: $($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::{Device, Target, watched};

            #[test]
            fn sim() {
                for count in $least..=4 {
                    let devices = (0..count).map(|index| Device::sim(4 * count + index)).collect();
                    watched(move || super::$test(&Target { devices, seed: count }));
                }
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                let devices = [0, 0].map(|gpu| Device::cuda_separate(gpu).unwrap()).into();
                watched(|| super::$test(&Target { devices, seed: 0 }));
            }
        }
    )+};
}

test_on_several!(1:
    solves_of_sizes_around_a_tile_are_right,
    products_of_sizes_around_a_tile_are_right,
    small_budgets_on_each_device_are_kept,
);
test_on_several!(2:
    a_bad_pivot_is_named_by_its_column_on_any_device,
    a_solve_on_the_second_device_gives_the_first_no_context,
    a_narrow_right_hand_side_moves_and_the_factor_does_not,
);

const SIZES: [usize; 4] = [1, TILE - 1, TILE + 1, 3 * TILE + 7];

fn everywhere(rt: &Runtime, size: usize) -> Tiling {
    Tiling::new(size, Place::Device(0)).spread_over(rt.devices().len())
}

fn assert_each_device_worked(target: &Target) {
    assert!(target.devices.iter().all(|device| device.stats().launches > 0));
}

fn solves_of_sizes_around_a_tile_are_right(target: &Target) {
    let (rt, solver) = (target.runtime(), Solver::new().tile(Some(TILE)));
    let shapes = SIZES.into_iter().flat_map(|n| [1, TILE - 1, 2 * TILE + 1].map(|cols| (n, cols)));
    for ((n, cols), form) in shapes.zip(FORMS.into_iter().cycle()) {
        let (plain, x) = (Plain::definite(n, target.seed), Plain::random(n, cols, 9));
        let [a, b] = [&plain, &plain.times(&x)].map(|plain| Stored::<f64>::new(plain, form));
        let solution = solver.keep_factor(true).solve(&rt, a.view(), b.view()).unwrap();
        assert_eq!(solution.tiling, everywhere(&rt, TILE));
        Plain::of(&solution.x).assert_close::<f64>(&x, (n, cols));
        Plain::of(&solution.factor.unwrap()).assert_close::<f64>(&plain.cholesky(), n);
        assert!((solution.logdet - plain.cholesky().logdet_of_square()).abs() < 1e-12);
        let mixed = refined(&rt, solver, &plain, &plain.times(&x));
        Plain::of(&mixed.x).assert_close::<f64>(&x, (n, cols));
    }
    assert_each_device_worked(target);
}

fn products_of_sizes_around_a_tile_are_right(target: &Target) {
    let rt = target.runtime();
    for case in 0..64 {
        let [m, n, k] = [case % 4, case / 4 % 4, case / 16].map(|index| SIZES[index]);
        let (a, b) = (Plain::random(m, k, target.seed), Plain::random(k, n, 9));
        let stored = [&a, &b].map(|plain| Stored::<f64>::new(plain, FORMS[case / 3 % 4]));
        let c = matmul(&rt, stored[0].view(), stored[1].view(), Some(everywhere(&rt, TILE)));
        Plain::of(&c.unwrap()).assert_close::<f64>(&a.times(&b), (m, n, k));
    }
    assert_each_device_worked(target);
}

fn small_budgets_on_each_device_are_kept(target: &Target) {
    let (tile, n, budget) = (16, 12 * 16 + 7, 14 * 16 * 16 * 8);
    let rt = target.builder().device_memory(budget).build().unwrap();
    let (a, solver) = (Plain::definite(n, target.seed), Solver::new().tile(Some(tile)));
    for cols in [1, 4 * tile + 1] {
        let x = Plain::random(n, cols, 9);
        let (dense, tiling) = (a.dense::<f64>(RowMajor), Some(everywhere(&rt, tile)));
        let b = matmul(&rt, dense.view(), x.dense(ColumnMajor).view(), tiling).unwrap();
        Plain::of(&b).assert_close::<f64>(&a.times(&x), cols);
        // `refined` solves in `f64` too, and holds the two log-determinants together.
        Plain::of(&refined(&rt, solver, &a, &Plain::of(&b)).x).assert_close::<f64>(&x, cols);
        let solution = solver.solve(&rt, dense.view(), b.view()).unwrap();
        Plain::of(&solution.x).assert_close::<f64>(&x, cols);
    }
    for stats in target.devices.iter().map(Device::stats) {
        assert!(stats.evictions > 0 && stats.peak_device_bytes <= budget as u64, "{stats:?}");
    }
}

fn a_bad_pivot_is_named_by_its_column_on_any_device(target: &Target) {
    let (rt, n, solver) = (
        target.runtime(),
        4 * TILE + 3,
        Solver::new().tile(Some(TILE)).assume(warpline_linalg::Assume::PositiveDefinite),
    );
    for bad in (3..n).step_by(TILE) {
        let mut a = Plain::definite(n, target.seed);
        a[(bad, bad)] = -1.0;
        let (a, b) = (a.dense::<f64>(RowMajor), Plain::random(n, 1, 1).dense(RowMajor));
        for solve in [Solver::solve, Solver::solve_mixed] {
            let error = solve(solver, &rt, a.view(), b.view()).unwrap_err();
            assert!(matches!(error, Error::NotPositiveDefinite { col } if col == bad), "{error}");
        }
    }
}

fn a_solve_on_the_second_device_gives_the_first_no_context(target: &Target) {
    let (rt, n, tiling) = (target.runtime(), 3 * TILE + 7, Tiling::new(TILE, Place::Device(1)));
    let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, 2, 9));
    let [a, b] = [&a, &a.times(&x)]
        .map(|plain| Matrix::from_dense(&rt, plain.dense::<f64>(RowMajor), tiling).unwrap());
    Cholesky::new(&a).unwrap().solve_in_place(&b).unwrap();
    Plain::fetch(&b).assert_close::<f64>(&x, ());
    for (index, device) in target.devices.iter().enumerate() {
        assert_eq!(device.stats().contexts_created, u64::from(index == 1), "device {index}");
    }
}

fn a_narrow_right_hand_side_moves_and_the_factor_does_not(target: &Target) {
    let (rt, tile, n) = (target.runtime(), 64, 6 * 64);
    let matrix = |plain: &Plain| {
        Matrix::from_dense(&rt, plain.dense::<f64>(RowMajor), everywhere(&rt, tile)).unwrap()
    };
    let (a, x) = (Plain::definite(n, target.seed), Plain::random(n, 1, 9));
    let (cholesky, b) = (Cholesky::new(&matrix(&a)).unwrap(), matrix(&a.times(&x)));
    let before = rt.stats();
    cholesky.solve_in_place(&b).unwrap();
    Plain::fetch(&b).assert_close::<f64>(&x, ());
    let stats = rt.stats().since(&before);
    // All the vectors' moves together come to less than two of the factor's 21 tiles.
    assert!(stats.bytes_to_device + stats.bytes_from_peers < 2 * 8 * 64 * 64, "{stats:?}");
}
