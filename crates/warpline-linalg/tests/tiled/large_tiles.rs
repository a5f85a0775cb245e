//! Tiles that are large enough to be packed on the CPU, with edges in every dimension.

use warpline::{Devices, Place, Runtime};
use warpline_linalg::{CholeskyOptions, Layout, Matrix, Tiling, Triangle, gemm, solve_triangular};

use crate::plain::Plain;

const LAYOUTS: [Layout; 2] = [Layout::RowMajor, Layout::ColumnMajor];

fn tiled(rt: &Runtime, plain: &Plain, layout: Layout, tile: usize) -> Matrix<'static, f64> {
    Matrix::from_dense(rt, plain.dense(layout), Tiling::new(tile, Place::Cpu)).unwrap()
}

#[test]
fn products_are_right_in_every_layout() {
    let rt = Runtime::builder().devices(Devices::Cpu).build().unwrap();
    for (m, n, k) in [(192, 192, 192), (217, 203, 395), (193, 1031, 197)] {
        let [a, b, c] =
            [(m, k), (k, n), (m, n)].map(|(rows, cols)| Plain::random(rows, cols, cols as u64));
        let (product, garbage) = (a.times(&b), c.map(|_| f64::NAN));
        for case in 0..8 {
            let [of_a, of_b, of_c] = [0, 1, 2].map(|bit| LAYOUTS[case >> bit & 1]);
            let (a, b) = (tiled(&rt, &a, of_a, 2000), tiled(&rt, &b, of_b, 2000));
            for (beta, before) in [(0.0, &garbage), (-0.5, &c)] {
                let found = tiled(&rt, before, of_c, 2000);
                gemm(3.0, &a, &b, beta, &found).unwrap();
                Plain::fetch(&found)
                    .assert_close::<f64>(&product.combined(3.0, beta, &c), (m, case));
            }
        }
    }
}

#[test]
fn triangular_solves_are_right_in_every_layout_and_read_one_half() {
    let rt = Runtime::builder().devices(Devices::Cpu).build().unwrap();
    for (n, width) in [(192, 192), (203, 299)] {
        let (l, x) = (Plain::definite(n, 2).cholesky(), Plain::random(n, width, 3));
        let b = l.times(&x).map(|value| value / 2.0);
        for case in 0..4 {
            let a = tiled(&rt, &l.lower(f64::NAN), LAYOUTS[case % 2], 2000);
            let found = tiled(&rt, &b, LAYOUTS[case / 2], 2000);
            solve_triangular(Triangle::Lower, 2.0, &a, &found).unwrap();
            Plain::fetch(&found).assert_close::<f64>(&x, (n, case));
        }
    }
}

#[test]
fn a_factorisation_is_right_and_leaves_the_upper_triangle_alone() {
    let rt = Runtime::builder().devices(Devices::Cpu).build().unwrap();
    let a = Plain::definite(610, 1);
    for layout in LAYOUTS {
        let matrix = tiled(&rt, &a.lower(7.0), layout, 205);
        CholeskyOptions::new().assume_symmetric().factor_in_place(&matrix).unwrap();
        Plain::fetch(&matrix).assert_close::<f64>(&a.cholesky().lower(7.0), layout);
    }
}
