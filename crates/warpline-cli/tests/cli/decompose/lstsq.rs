//! `warpline lstsq`.

use super::{C64, F32, F64, TYPES, descending, diagonal, table};
use crate::complex::Parts;
use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy, npy_header};

test_on_each_device!(
    any_shape_and_rank_gives_the_solution_of_least_norm_and_its_residual,
    a_repeated_column_shares_its_coefficient,
    a_polynomial_of_degree_12_is_recovered,
    empty_problems_give_zeros_or_nothing,
);

/// B is the first columns of U, so X is those of V over their singular values. A column beyond the
/// rank is out of reach: its solution is 0, and its residual 1.
fn any_shape_and_rank_gives_the_solution_of_least_norm_and_its_residual(device: &str) {
    let folder = Folder::new();
    for of in TYPES {
        for (m, n, rank, k) in
            [(90, 11, 11, 13), (24, 24, 17, 20), (13, 40, 13, 13), (13, 40, 9, 10)]
        {
            let values = descending(rank);
            let inverse = Rows::new(rank, k, |i, j| f64::from(i == j) / values[i]);
            folder.write("a.npy", of.npy(&of.with_values((m, n), &values)));
            folder.write("b.npy", of.npy(&of.orthonormal(m, k)));
            let result = of.json(&folder, "lstsq a.npy b.npy -o x.npy", device);
            assert_eq!(["m", "n", "k", "rank"].map(|key| &result[key]), [m, n, k, rank]);
            of.assert_near(&result, "residual", ((k - rank) as f64).sqrt());
            of.assert_near(&result, "largest", 2.0);
            let x = of.orthonormal(n, rank).times(&Parts::real(inverse));
            of.read(&folder, "x.npy").assert_within(of.tolerance, &x);
        }
    }
}

fn a_repeated_column_shares_its_coefficient(device: &str) {
    let (folder, a) = (Folder::new(), Rows::new(50, 3, |i, j| [1.0, i as f64 / 7.0][j.min(1)]));
    let x = Rows(vec![vec![3.0], vec![-1.0], vec![-1.0]]);
    folder.write("a.mtx", a.market()).write("b.npy", a.times(&x).npy_vector());
    assert_eq!(F64.json(&folder, "lstsq a.mtx b.npy -o x.npy", device)["rank"], 2);
    Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
}

/// The condition number is 7e8, so the normal equations would leave no digit.
fn a_polynomial_of_degree_12_is_recovered(device: &str) {
    let (folder, x) = (Folder::new(), Rows::integers(13, 1));
    let a = Rows::new(200, 13, |i, j| (i as f64 / 199.0).powi(j as i32));
    folder.write("a.npy", a.npy()).write("b.npy", a.times(&x).npy_vector());
    let result = F64.json(&folder, "lstsq a.npy b.npy -o x.npy", device);
    assert!(result["rank"] == 13 && number(&result["residual"]) < 1e-12, "{result}");
    Rows::read(&folder, "x.npy").assert_within(1e-5, &x);
}

fn empty_problems_give_zeros_or_nothing(device: &str) {
    let folder = Folder::new();
    for ((m, n, k), residual) in [((0, 3, 2), 0.0), ((4, 0, 1), 2.0), ((4, 3, 0), 0.0)] {
        let ones = |cols| npy("<f8", false, 1, &format!("({m}, {cols})"), &vec![1.0; m * cols]);
        folder.write("a.npy", ones(n)).write("b.npy", ones(k));
        let result = folder.json(&format!("lstsq a.npy b.npy -o x.npy --device {device}"));
        F64.assert_near(&result, "residual", residual);
        assert!(npy_header(&folder.bytes("x.npy")).contains(&format!("({n},{k})")));
        assert_eq!(Rows::read(&folder, "x.npy"), Rows::new(n, k, |_, _| 0.0));
    }
}

#[test]
fn one_column_and_one_row_are_vectors() {
    let folder = Folder::new();
    folder.write("a.csv", "one,t\n1,0\n1,1\n1,2\n");
    for b in ["1\n3\n2\n", "1,3,2\n", "0,1,2\n1,3,2\n"] {
        folder.write("b.csv", b).text("lstsq a.csv b.csv -o x.npy");
        Rows::read(&folder, "x.npy").assert_within(1e-14, &Rows(vec![vec![1.5], vec![0.5]]));
        assert!(npy_header(&folder.bytes("x.npy")).contains("'shape':(2)"));
    }
    let text = table(&folder, "lstsq a.csv b.csv -o x.npy");
    let start = "m         3\nn         2\nk         1\nrank      2\nresidual  1.22474\nsmallest";
    assert!(text.starts_with(start), "{text}");
}

#[test]
fn a_real_matrix_meets_a_complex_one() {
    let folder = Folder::new();
    let (real, complex) = (F64.orthonormal(9, 4), C64.orthonormal(9, 3));
    folder.write("real.npy", F64.npy(&real)).write("complex.npy", complex.npy());
    for (inputs, a, b) in
        [("real.npy complex.npy", &real, &complex), ("complex.npy real.npy", &complex, &real)]
    {
        folder.text(&format!("lstsq {inputs} -o x.npy"));
        C64.read(&folder, "x.npy").assert_within(1e-14, &a.adjoint().times(b));
    }
}

#[test]
fn rcond_leaves_small_singular_values_out() {
    let folder = Folder::new();
    folder.write("a.npy", diagonal(&[1.0, 1e-8]).0.npy()).write("b.txt", "1\n1\n");
    for (flag, rank, second) in [("", 2, 1e8), ("--rcond 1e-6", 1, 0.0)] {
        let result = folder.json(&format!("lstsq a.npy b.txt -o x.txt {flag}"));
        assert_eq!(result["rank"], rank);
        F64.assert_near(&result, "residual", f64::from(2 - rank));
        Rows::read(&folder, "x.txt").assert_within(1e-7, &Rows(vec![vec![1.0], vec![second]]));
    }
}

#[test]
fn a_residual_is_reported_where_its_square_is_out_of_range() {
    let folder = Folder::new();
    folder.write("a.txt", "1\n0\n");
    for (of, size) in [(F64, 1e200), (F64, 1e-200), (F32, 1e25), (F32, 1e-25)] {
        folder.write("b.txt", format!("{size:e}\n{size:e}\n"));
        let result = of.json(&folder, "lstsq a.txt b.txt -o x.txt", "cpu");
        assert!((number(&result["residual"]) / size - 1.0).abs() < of.tolerance, "{result}");
    }
}
