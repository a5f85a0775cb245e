//! What a kept factor can do.

use warpline_linalg::{
    CholeskyOptions, Error, Layout, Lu, Matrix, Op, Scalar, Tiling, Triangle, c64,
};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::site::TILE;
use crate::target::Target;

const N: usize = 3 * TILE + 5;
const OPS: [Op; 3] = [Op::N, Op::T, Op::C];

test_scalars_on!([cpu, sim, cuda]:
    lu_solves_with_the_matrix_or_either_factor_in_every_form,
    cholesky_solves_with_the_matrix_or_either_factor_in_every_form,
    lu_takes_tiles_of_any_size_and_form,
    right_hand_sides_that_are_not_finite_are_named,
);
test_scalars_on!([sim, cuda]: a_solve_with_kept_factors_moves_only_its_vectors);

fn cases<T: Scalar>() -> impl Iterator<Item = (Op, Wide, Layout)> {
    let shapes = [(1, LAYOUTS[0]), (3, LAYOUTS[1]), (TILE + 2, LAYOUTS[0])];
    OPS.into_iter().flat_map(move |op| {
        shapes.map(|(width, layout)| (op, Wide::random::<T>(N, width, 9), layout))
    })
}

fn lu_solves_with_the_matrix_or_either_factor_in_every_form<T: Scalar>(target: &Target) {
    let a = Wide::random::<T>(N, N, target.seed)
        .map(|i, j, value| value * 2f64.powi((i % 3 + j % 2) as i32));
    for layout in LAYOUTS {
        let lu = solver().lu(&target.runtime(), a.dense::<T>(layout).view()).unwrap();
        let (lower, upper) =
            lu.to_dense().map(|(lower, upper)| (Wide::of(&lower), Wide::of(&upper))).unwrap();
        lower.times(&upper).assert_near::<T>(&a, layout);
        let is_triangular =
            |factor: Wide| (0..N).all(|i| (0..i).all(|j| factor.at(i, j) == c64::ZERO));
        assert!(is_triangular(upper.clone()) != is_triangular(lower.op(Op::T)));

        let (sign, logdet) = a.determinant();
        assert!(
            (lu.sign().to_c64() - sign).norm().max((lu.logdet() - logdet).abs()) < 1e4 * T::EPSILON
        );
        a.assert_solves(&lu.inverse().unwrap(), &Wide::identity(N), layout);
        for (op, b, of_b) in cases::<T>() {
            let (given, case) = (b.dense::<T>(of_b), (layout, op, of_b, b.cols));
            a.op(op).assert_solves(&lu.solve_with(op, given.view()).unwrap(), &b, case);
            for (factor, which) in [(&lower, Triangle::Lower), (&upper, Triangle::Upper)] {
                factor.op(op).assert_solves(
                    &lu.solve_triangular(which, op, given.view()).unwrap(),
                    &b,
                    (case, which),
                );
            }
        }
    }
}

fn cholesky_solves_with_the_matrix_or_either_factor_in_every_form<T: Scalar>(target: &Target) {
    let (rt, a) = (&target.runtime(), Wide::conditioned::<T>(N, 30.0, [target.seed; 2]));
    let tiles = |layout| {
        Matrix::from_dense(rt, a.dense::<T>(layout), Tiling::new(TILE, target.place())).unwrap()
    };
    let factors = [
        solver().factor(rt, a.dense::<T>(Layout::RowMajor).view()),
        CholeskyOptions::new().factor(&tiles(Layout::ColumnMajor).adjoint()),
        CholeskyOptions::new().factor_in_place(&tiles(Layout::RowMajor)),
        CholeskyOptions::new().factor_in_place(&tiles(Layout::RowMajor).adjoint()),
    ];
    for (kind, cholesky) in factors.into_iter().map(Result::unwrap).enumerate() {
        let lower = Wide::of(&cholesky.to_dense().unwrap());
        lower.times(&lower.op(Op::C)).assert_near::<T>(&a, kind);
        assert_eq!(cholesky.sign(), T::from_f64(1.0));
        assert!((cholesky.logdet() - a.determinant().1).abs() < 1e4 * T::EPSILON);
        assert!((1.0 / 40.0..0.5).contains(&cholesky.rcond()), "{}", cholesky.rcond());
        a.assert_solves(&cholesky.inverse().unwrap(), &Wide::identity(N), kind);
        for (op, b, of_b) in cases::<T>() {
            let (given, case) = (b.dense::<T>(of_b), (kind, op, of_b, b.cols));
            a.op(op).assert_solves(&cholesky.solve_with(op, given.view()).unwrap(), &b, case);
            for (factor, which) in
                [(lower.clone(), Triangle::Lower), (lower.op(Op::C), Triangle::Upper)]
            {
                factor.op(op).assert_solves(
                    &cholesky.solve_triangular(which, op, given.view()).unwrap(),
                    &b,
                    (case, which),
                );
            }
            Wide::of(&cholesky.multiply_lower(given.view()).unwrap())
                .assert_near::<T>(&lower.times(&b), case);
        }
    }
}

fn lu_takes_tiles_of_any_size_and_form<T: Scalar>(target: &Target) {
    let (rt, a, b) = (&target.runtime(), Wide::random::<T>(N, N, 1), Wide::random::<T>(N, 13, 2));
    let adjoint_of = |wide: &Wide, layout, size| {
        Matrix::from_dense(rt, wide.op(Op::C).dense::<T>(layout), Tiling::new(size, target.place()))
            .unwrap()
            .adjoint()
    };
    for (layout, sizes) in LAYOUTS.into_iter().zip([[5, 12], [12, 5]]) {
        let (lu, x) =
            (Lu::new(&adjoint_of(&a, layout, sizes[0])).unwrap(), adjoint_of(&b, layout, sizes[1]));
        lu.solve_in_place(&x).unwrap();
        a.assert_solves(&x.to_dense().unwrap(), &b, layout);
        assert!((lu.sign().to_c64() - a.determinant().0).norm() < 1e4 * T::EPSILON);
        let (lower, upper) = lu.to_dense().unwrap();
        Wide::of(&lower).times(&Wide::of(&upper)).assert_near::<T>(&a, layout);
    }
}

fn right_hand_sides_that_are_not_finite_are_named<T: Scalar>(target: &Target) {
    let b = Wide::random::<T>(N, 40, 1)
        .map(|i, j, value| if (i, j) == (20, 37) { f64::NAN.into() } else { value });
    for (seeds, layout) in [[1, 1], [1, 2]].into_iter().zip(LAYOUTS) {
        let (a, b) =
            (Wide::conditioned::<T>(N, 5.0, seeds).dense::<T>(layout), b.dense::<T>(layout));
        let error = solver().solve(&target.runtime(), a.view(), b.view()).unwrap_err();
        assert!(matches!(error, Error::NotFinite { row: 20, col: 37, .. }), "{error}");
    }
}

fn a_solve_with_kept_factors_moves_only_its_vectors<T: Scalar>(target: &Target) {
    let (rt, n) = (&target.runtime(), 96);
    let (a, b) = (Wide::random::<T>(n, n, 1), Wide::random::<T>(n, 1, 2));
    let lu = solver().lu(rt, a.dense::<T>(Layout::RowMajor).view()).unwrap();
    let (before, vector) = (rt.stats(), (n * size_of::<T>()) as u64);
    a.assert_solves(&lu.solve(b.dense(Layout::RowMajor).view()).unwrap(), &b, ());
    let moved = rt.stats().since(&before);
    assert_eq!((moved.bytes_to_device, moved.bytes_to_host), (vector, vector));
}
