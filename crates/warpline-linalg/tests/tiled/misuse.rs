//! Calls that are refused before they change anything.

use warpline::{Place, Runtime};
use warpline_linalg::Layout::RowMajor;
use warpline_linalg::Triangle::Lower;
use warpline_linalg::{
    Cholesky, CholeskyOptions, Error, Matrix, Solver, Tiling, gemm, matmul, plan_matmul,
    random_spd, solve_triangular,
};

use crate::plain::Plain;
use crate::site::Site;
use crate::target::Target;

fn runtime() -> Runtime {
    Target::cpu().runtime()
}

fn zeros(rt: &Runtime, rows: usize, cols: usize, tile: usize) -> Matrix<'static, f64> {
    Matrix::zeros(rt, rows, cols, Tiling::new(tile, Place::Cpu)).unwrap()
}

#[track_caller]
fn assert_says<T>(outcome: Result<T, Error>, words: &str) {
    let message = outcome.err().expect("the call is refused").to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn a_product_of_the_wrong_shapes_gives_both_shapes() {
    let rt = runtime();
    let (a, c) = (zeros(&rt, 2, 3, 2), zeros(&rt, 2, 2, 2));
    assert_says(gemm(1.0, &a, &a, 0.0, &c), "the second factor is 2 x 3, and must be 3 x 3");
    assert_says(gemm(1.0, &a.t(), &a, 0.0, &c), "the product is 2 x 2, and must be 3 x 3");
    assert_says(gemm(0.0, &a.t(), &a, 1.0, &c), "the product is 2 x 2");
    let a = a.to_dense().unwrap();
    assert_says(matmul(&rt, a.view(), a.view(), None), "the second factor is 2 x 3");
    assert_says(plan_matmul::<f64>((2, 3), (2, 3)), "the second factor is 2 x 3");
}

#[test]
fn a_matrix_that_is_not_square_is_neither_factored_nor_solved() {
    let rt = runtime();
    let (a, b) = (zeros(&rt, 2, 3, 2), zeros(&rt, 2, 1, 2));
    assert_says(Cholesky::new(&a), "2 x 3, not square");
    assert_says(CholeskyOptions::new().factor_in_place(&a.t()), "3 x 2, not square");
    assert_says(solve_triangular(Lower, 1.0, &a, &b), "2 x 3, not square");
    assert_says(Solver::new().plan::<f64>(&rt, (0, 3), (0, 1)), "0 x 3, not square");
    assert_eq!(rt.stats().tasks, 0);
}

#[test]
fn a_right_hand_side_of_the_wrong_height_is_refused() {
    let (site, plain) = (Site::of(&Target::cpu()), Plain::definite(3, 0));
    let (a, b) = (site.matrix::<f64>(&plain, 2), zeros(&site.rt, 4, 2, 2));
    let words = "the right-hand side is 4 x 2, and must be 3 x 2";
    assert_says(solve_triangular(Lower, 1.0, &a, &b), words);
    assert_says(Cholesky::new(&a).unwrap().solve_in_place(&b), words);
    let (a, b) = (plain.dense::<f64>(RowMajor), b.to_dense().unwrap());
    assert_says(Solver::new().solve(&site.rt, a.view(), b.view()), words);
    assert_says(Solver::new().residual(&site.rt, a.view(), b.view(), b.view()), "4 x 2");
}

#[test]
fn tiles_of_different_sizes_do_not_mix() {
    let rt = runtime();
    let [a, b, odd] = [2, 2, 3].map(|tile| zeros(&rt, 6, 6, tile));
    assert_says(gemm(1.0, &odd, &a, 0.0, &b), "tiles of 3 and of 2");
    assert_says(gemm(1.0, &a, &odd, 0.0, &b), "tiles of 3 and of 2");
    assert_says(solve_triangular(Lower, 1.0, &a, &odd), "tiles of 2 and of 3");
    assert_eq!(rt.stats().tasks, 0);
}

#[test]
fn tiles_that_are_too_small_are_refused_with_a_size_that_works() {
    let (rt, on_cpu) = (runtime(), |size| Tiling::new(size, Place::Cpu));
    for (rows, cols, size, expected) in [(4, 4, 0, 1), (0, 0, 0, 1), (100_000, 100_000, 8, 98)] {
        let error = Matrix::<f32>::zeros(&rt, rows, cols, on_cpu(size)).unwrap_err();
        assert!(
            matches!(error, Error::TilesTooSmall { least, .. } if least == expected),
            "{error}"
        );
    }
    let a = Plain::definite(3, 0).dense::<f64>(RowMajor);
    assert_says(Solver::new().tile(Some(0)).solve(&rt, a.view(), a.view()), "tiles of 0");
    assert_says(matmul(&rt, a.view(), a.view(), Some(on_cpu(0))), "tiles of 0");
    assert_says(Matrix::from_dense(&rt, a, on_cpu(0)), "tiles of 0");
}

#[test]
fn a_result_may_not_be_an_input() {
    let (site, plain) = (Site::of(&Target::cpu()), Plain::definite(4, 0));
    let [a, b] = [(); 2].map(|()| site.matrix::<f64>(&plain, 2));
    let cholesky = Cholesky::new(&a).unwrap();
    for outcome in [
        gemm(1.0, &a, &b, 0.0, &a),
        gemm(1.0, &b, &a.t(), 0.0, &a.clone()),
        solve_triangular(Lower, 1.0, &a, &a.t()),
        cholesky.solve_in_place(cholesky.lower()),
    ] {
        assert!(matches!(outcome, Err(Error::Aliased)), "{outcome:?}");
    }
    assert_eq!(Plain::fetch(&a), plain);
}

#[test]
fn a_matrix_that_was_lent_for_reading_is_not_written() {
    let (rt, plain) = (runtime(), Plain::definite(4, 0));
    let (dense, other) = (plain.dense::<f64>(RowMajor), zeros(&rt, 4, 4, 2));
    let outcome = rt.scope(|scope| {
        let a = Matrix::borrow(scope, dense.view(), other.tiling())?;
        assert_says(gemm(1.0, &other, &other, 0.0, &a), "reading only");
        assert_says(solve_triangular(Lower, 1.0, &other, &a), "reading only");
        assert_says(CholeskyOptions::new().factor_in_place(&a), "reading only");
        Ok::<_, Error>(())
    });
    outcome.unwrap();
    assert_eq!(Plain::of(&dense), plain);
}

#[test]
fn matrices_of_two_runtimes_do_not_mix() {
    let [a, b] = [(); 2].map(|()| zeros(&runtime(), 4, 4, 2));
    assert_says(gemm(1.0, &a, &a, 0.0, &b), "another runtime");
    assert_says(solve_triangular(Lower, 1.0, &a, &b), "another runtime");
}

#[test]
fn a_place_that_the_runtime_lacks_is_an_error() {
    let a = Plain::definite(4, 0).dense::<f64>(RowMajor);
    let a = Matrix::from_dense(&runtime(), a, Tiling::new(2, Place::Device(0))).unwrap();
    assert_says(Cholesky::new(&a), "no device 0");
}

#[test]
fn sizes_beyond_any_memory_are_errors() {
    let rt = runtime();
    for n in [1 << 26, usize::MAX] {
        assert_says(Solver::new().plan::<f64>(&rt, (n, n), (n, 1)), "not enough memory");
        assert_says(plan_matmul::<f32>((n, 1), (1, n)), "not enough memory");
        assert_says(random_spd::<f32>(&rt, n, 0), "not enough memory");
    }
}

#[test]
fn messages_count_rows_and_columns_from_one() {
    let (row, col) = (4, 2);
    assert_says::<()>(Err(Error::NotPositiveDefinite { col }), "at column 3");
    assert_says::<()>(
        Err(Error::NotFinite { row, col, value: f64::NAN }),
        "NaN at row 5, column 3",
    );
    assert_says::<()>(
        Err(Error::NotSymmetric { row, col, below: 1.0, above: 1e-300 }),
        "1.0 at row 5, column 3, but 1e-300 at row 3, column 5",
    );
}
