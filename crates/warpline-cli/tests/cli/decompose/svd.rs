//! `warpline svd`.

use super::{F32, F64, TYPES, descending, diagonal, table};
use crate::complex::Parts;
use crate::folder::Folder;
use crate::matrices::{Rows, npy, npy_header};

test_on_each_device!(
    the_thin_factors_of_any_shape_and_rank_multiply_to_the_matrix,
    values_alone_are_real_and_descending,
    empty_and_zero_matrices_have_rank_zero,
);

fn the_thin_factors_of_any_shape_and_rank_multiply_to_the_matrix(device: &str) {
    let folder = Folder::new();
    for of in TYPES {
        for (m, n, rank) in [(90, 11, 11), (24, 24, 17), (13, 40, 9)] {
            let mut values = descending(rank);
            let a = of.with_values((m, n), &values);
            folder.write("a.npy", of.npy(&a));
            let result = of.json(&folder, "svd a.npy -o s.npy --u u.npy --vt vt.npy", device);
            assert_eq!([&result["m"], &result["n"], &result["rank"]], [m, n, rank]);
            values.resize(m.min(n), 0.0);
            of.assert_values(&folder, "s.npy", &result, &values);

            let (u, vt) = (of.read(&folder, "u.npy"), of.read(&folder, "vt.npy"));
            assert_eq!([u.0.shape(), vt.0.shape()], [(m, m.min(n)), (m.min(n), n)]);
            of.assert_orthonormal(&u);
            of.assert_orthonormal(&vt.adjoint());
            u.times(&diagonal(&values)).times(&vt).assert_within(of.tolerance, &a);
        }
    }
}

fn values_alone_are_real_and_descending(device: &str) {
    let (folder, values) = (Folder::new(), descending(7));
    for (of, shape) in TYPES.into_iter().zip([(50, 7), (7, 7), (7, 50), (9, 7)]) {
        folder.write("a.npy", of.npy(&of.with_values(shape, &values)));
        let result = of.json(&folder, "svd a.npy -o s.npy", device);
        of.assert_values(&folder, "s.npy", &result, &values);
    }
}

fn empty_and_zero_matrices_have_rank_zero(device: &str) {
    let folder = Folder::new();
    for (shape, zeros, written) in [
        ("(3, 0)", 0, ["(0)", "(3,0)", "(0,0)"]),
        ("(0, 3)", 0, ["(0)", "(0,0)", "(0,3)"]),
        ("(3, 2)", 6, ["(2)", "(3,2)", "(2,2)"]),
    ] {
        folder.write("a.npy", npy("<f8", false, 1, shape, &vec![0.0; zeros]));
        let result =
            folder.json(&format!("svd a.npy -o s.npy --u u.npy --vt v.npy --device {device}"));
        assert_eq!(result["rank"], 0);
        assert_eq!(result["largest"].as_f64(), (zeros > 0).then_some(0.0));
        for (name, shape) in ["s.npy", "u.npy", "v.npy"].into_iter().zip(written) {
            assert!(npy_header(&folder.bytes(name)).contains(shape), "{name} is not {shape}");
        }
    }
}

#[test]
fn either_factor_can_be_written_alone() {
    let folder = Folder::new();
    folder.write("a.npy", F64.npy(&F64.with_values((9, 5), &descending(5))));
    for line in ["--u u.mtx --vt vt.csv", "--u alone.mtx", "--vt alone.csv"] {
        folder.text(&format!("svd a.npy {line}"));
    }
    for (alone, both) in [("alone.mtx", "u.mtx"), ("alone.csv", "vt.csv")] {
        Parts::read(&folder, alone).assert_within(1e-14, &Parts::read(&folder, both));
    }
}

#[test]
fn the_rank_counts_the_values_above_a_fraction_of_the_largest() {
    let folder = Folder::new();
    folder.write("a.npy", F64.npy(&F64.with_values((6, 4), &[1e3, 1.0, 1e-7])));
    for (flag, rank) in [("", 3), ("--rcond 1e-6", 2), ("--rcond 0.01", 1)] {
        assert_eq!(folder.json(&format!("svd a.npy {flag}"))["rank"], rank, "{flag}");
    }
    assert_eq!(F32.json(&folder, "svd a.npy", "cpu")["rank"], 2);
}

#[test]
fn the_table_shows_the_rank_and_the_values_at_both_ends() {
    let folder = Folder::new();
    folder.write("a.npy", Rows(vec![vec![3.0, 0.0, 4.0], vec![0.0, -2.0, 0.0]]).npy());
    let expected =
        "m         2\nn         3\nrank      2\nsmallest  2.0  5.0\nlargest   5.0  2.0\n";
    assert_eq!(table(&folder, "svd a.npy"), expected);
}
