//! `warpline eigh`.

use super::{C64, F64, TYPES, Type, diagonal, table};
use crate::complex::Parts;
use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy, npy_header};

test_on_each_device!(
    eigenvalues_are_real_and_ascending_with_or_without_vectors,
    vectors_of_repeated_and_clustered_eigenvalues_are_orthonormal,
    a_matrix_that_is_not_hermitian_is_refused,
    a_single_number_and_an_empty_matrix_have_eigenvalues,
);

const N: usize = 37;

fn assert_decomposed(of: Type, values: &[f64], device: &str) -> Folder {
    let (folder, a) = (Folder::new(), of.with_values((N, N), values));
    folder.write("a.npy", of.npy(&a));
    let result = of.json(&folder, "eigh a.npy -o w.npy --vectors v.npy", device);
    assert_eq!(result["n"], N);
    of.assert_values(&folder, "w.npy", &result, values);
    let v = of.read(&folder, "v.npy");
    of.assert_orthonormal(&v);
    a.times(&v).assert_within(of.tolerance, &v.times(&diagonal(values)));
    folder
}

fn eigenvalues_are_real_and_ascending_with_or_without_vectors(device: &str) {
    let values = Vec::from_iter((0..N).map(|i| i as f64 / 16.0 - 1.5));
    for of in TYPES {
        let folder = assert_decomposed(of, &values, device);
        let result = of.json(&folder, "eigh a.npy -o alone.npy", device);
        of.assert_values(&folder, "alone.npy", &result, &values);
    }
}

fn vectors_of_repeated_and_clustered_eigenvalues_are_orthonormal(device: &str) {
    let value = |i| match i {
        ..12 => -1.0,
        12..18 => 0.0,
        _ => 1.0 + 1e-14 * i as f64,
    };
    for of in [F64, C64] {
        assert_decomposed(of, &Vec::from_iter((0..N).map(value)), device);
    }
}

fn a_matrix_that_is_not_hermitian_is_refused(device: &str) {
    let folder = Folder::new();
    for symmetry in ["symmetric", "hermitian"] {
        let text = format!("%%MatrixMarket matrix array complex {symmetry}\n2 2\n2 0\n0 1\n2 0\n");
        folder.write(symmetry, text);
    }
    let result = C64.json(&folder, "eigh hermitian -o w.npy", device);
    C64.assert_values(&folder, "w.npy", &result, &[1.0, 3.0]);

    folder.write("triangle.npy", Rows::identity(N).with(30, 2, 0.5).npy());
    folder.write("diagonal.npy", Parts(Rows::identity(2), Rows::identity(2)).npy());
    for (name, words) in [
        ("symmetric", ["symmetric: the matrix is not Hermitian", "row 2, column 1"]),
        ("triangle.npy", ["triangle.npy: the matrix is not symmetric", "0.5 at row 30, column 2"]),
        ("diagonal.npy", ["diagonal.npy: the matrix is not Hermitian", "on its diagonal"]),
    ] {
        for output in ["-o w.npy", "--vectors v.npy"] {
            folder.fails(&format!("eigh {name} {output} --device {device}"), &words);
        }
    }
}

fn a_single_number_and_an_empty_matrix_have_eigenvalues(device: &str) {
    let (folder, flags) = (Folder::new(), format!("-o w.npy --vectors v.npy --device {device}"));
    folder.write("four.txt", "-4\n").write("empty.npy", npy("<f8", false, 1, "(0, 0)", &[]));
    F64.assert_values(&folder, "w.npy", &folder.json(&format!("eigh four.txt {flags}")), &[-4.0]);
    assert!(npy_header(&folder.bytes("v.npy")).contains("(1,1)"));

    let result = folder.json(&format!("eigh empty.npy {flags}"));
    assert!(["smallest", "largest"].iter().all(|key| result.get(key).unwrap().is_null()));
    assert!(npy_header(&folder.bytes("w.npy")).contains("(0)"));
    assert!(npy_header(&folder.bytes("v.npy")).contains("(0,0)"));
    assert_eq!(table(&folder, "eigh empty.npy"), "n         0\n");
}

#[test]
fn triangles_may_differ_by_the_rounding_of_the_files_type() {
    let folder = Folder::new();
    let a = Rows(vec![vec![0.0, 1.0], vec![1.0 + f64::from(f32::EPSILON), 0.0]]);
    let result = folder.write("a.npy", a.npy_as("<f4", false, 1)).json("eigh a.npy");
    assert!((number(&result["largest"]) - 1.0).abs() < 2e-7, "{result}");
}

#[test]
fn the_table_shows_the_values_at_both_ends_and_no_file_is_needed() {
    let folder = Folder::new();
    folder.write("a.npy", diagonal(&[3.0, -2.5, 1e-7, 1.0 / 3.0, 1234567.8, 7.0]).0.npy());
    let smallest = "smallest  -2.5  1e-7  0.333333  3.0\n";
    let largest = "largest   1.23457e6  7.0  3.0  0.333333\n";
    assert_eq!(table(&folder, "eigh a.npy"), ["n         6\n", smallest, largest].concat());
    assert_eq!(folder.names(), ["a.npy"]);
}

#[test]
fn a_square_shape_tells_a_first_row_of_column_numbers_from_one_of_values() {
    let folder = Folder::new();
    for text in ["0 1\n1 0\n", "0,1\n0.0,1.0\n1.0,0.0\n"] {
        folder.write("a.csv", text).text("eigh a.csv -o w.csv");
        Rows::read(&folder, "w.csv").t().assert_within(1e-15, &Rows(vec![vec![-1.0, 1.0]]));
    }
}
