//! Products and triangular solves with complex factors, and with adjoints.

use warpline_linalg::{
    Layout, Matrix, Op, Scalar, Solver, Tiling, Triangle, c32, c64, gemm, matmul, solve_triangular,
};

use super::LAYOUTS;
use super::wide::Wide;
use crate::site::TILE;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]: every_operand_may_be_stored_in_any_form);
test_scalars_on!([cpu, cuda]: products_of_large_tiles_and_of_vectors_are_right);

/// A layout, and whether the matrix is the adjoint of what is stored.
const FORMS: [(Layout, bool); 4] =
    [(LAYOUTS[0], false), (LAYOUTS[0], true), (LAYOUTS[1], false), (LAYOUTS[1], true)];

fn every_operand_may_be_stored_in_any_form<T: Scalar>(target: &Target) {
    let (rt, n) = (&target.runtime(), 2 * TILE + 3);
    let tiles = |wide: &Wide, (layout, is_adjoint): (Layout, bool)| {
        let stored = wide.op(if is_adjoint { Op::C } else { Op::N }).dense::<T>(layout);
        let stored = Matrix::from_dense(rt, stored, Tiling::new(TILE, target.place())).unwrap();
        if is_adjoint { stored.adjoint() } else { stored }
    };
    let [alpha, beta] = [c64::new(0.5, -2.0), c64::new(-1.5, 0.25)].map(T::from_c64);
    let a = Wide::random::<T>(n, n, 1)
        .map(|i, j, value| value + 8.0 * f64::from(i == j))
        .rounded::<T>();
    for (index, width) in
        (0..64).zip([1, TILE + 1, 2 * TILE].into_iter().cycle().skip(target.seed as usize))
    {
        let forms @ [of_a, of_b, of_c] =
            [index / 16, index / 4 % 4, index % 4].map(|form| FORMS[form]);
        let (b, c) = (Wide::random::<T>(n, width, 2), Wide::random::<T>(n, width, 3));
        for alpha in [alpha, T::zeroed()] {
            let sum = tiles(&c, of_c);
            gemm(alpha, &tiles(&a, of_a), &tiles(&b, of_b), beta, &sum).unwrap();
            let expected =
                a.times(&b).map(|i, j, value| alpha.to_c64() * value + beta.to_c64() * c.at(i, j));
            Wide::of(&sum.to_dense().unwrap()).assert_near::<T>(&expected, forms);
        }

        let (x, triangle) = (tiles(&b, of_b), [Triangle::Lower, Triangle::Upper][index % 2]);
        let alpha = if index % 4 < 2 { alpha } else { T::from_f64(1.0) };
        solve_triangular(triangle, alpha, &tiles(&a, of_a), &x).unwrap();
        let half = a.map(|i, j, value| {
            value * f64::from(i == j || (i > j) == (triangle == Triangle::Lower))
        });
        half.assert_solves(
            &x.to_dense().unwrap(),
            &b.map(|_, _, value| alpha.to_c64() * value),
            forms,
        );
    }
}

fn products_of_large_tiles_and_of_vectors_are_right<T: Scalar>(target: &Target) {
    let rt = &target.runtime();
    for ((m, k, n), layout) in [(300, 290, 200), (1, 300, 70), (70, 300, 1), (5, 3, 1100)]
        .into_iter()
        .flat_map(|shape| LAYOUTS.map(|it| (shape, it)))
    {
        let (a, b) = (Wide::random::<T>(m, k, 1), Wide::random::<T>(k, n, 2));
        let tiling = Some(Tiling::new(2048, target.place()));
        let product =
            matmul(rt, a.dense::<T>(layout).view(), b.dense(layout).view(), tiling).unwrap();
        Wide::of(&product).assert_near::<T>(&a.times(&b), (m, k, n, layout));
    }
}

#[test]
fn a_long_complex_sum_in_single_precision_keeps_its_terms() {
    let (rt, len) = (&Target::cpu().runtime(), 20_000_000);
    let values = vec![c32::I; len];
    let [row, column] = [(1, len), (len, 1)]
        .map(|(m, n)| warpline_linalg::DenseRef::new(&values, m, n, LAYOUTS[0]).unwrap());
    assert_eq!(matmul(rt, row, column, None).unwrap().as_slice(), [c32::new(-2e7, 0.0)]);
}

#[test]
fn the_residual_of_a_complex_system_counts_both_parts() {
    let [a, x, b] = [c64::new(0.0, 2.0), c64::new(1.0, 0.0), c64::new(3.0, 6.0)]
        .map(|value| Wide::new(1, 1, |_, _| value).dense::<c64>(LAYOUTS[0]));
    assert_eq!(
        Solver::new().residual(&Target::cpu().runtime(), a.view(), x.view(), b.view()).unwrap(),
        2.5
    );
}
