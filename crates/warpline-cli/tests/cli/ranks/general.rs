//! LU, inverses, complex values and text on several ranks.

use super::Ranks;
use crate::complex::{Parts, assert_determinant};
use crate::folder::{Folder, number};
use crate::matrices::Rows;

test_on_each_device!(
    any_real_matrix_is_solved_and_inverted,
    complex_matrices_are_multiplied_solved_and_inverted,
);

const N: usize = 31;

/// Only Cholesky shows that the indefinite matrix needs LU, and it overwrites the matrix.
fn any_real_matrix_is_solved_and_inverted(device: &str) {
    let (folder, flags) = (Folder::new(), format!("--tile 8 --device {device}"));
    let (ranks, x) = (Ranks(&folder, 3), Rows::integers(N, 5));
    for (a, method, sign) in [
        (Rows::definite(N), "cholesky", 1.0),
        (Rows::indefinite(N), "lu", -1.0),
        (Rows::general(N), "lu", -1.0),
    ] {
        folder.write("a.npy", a.npy()).write("b.mtx", a.times(&x).market());
        for line in ["solve a.npy b.mtx -o x.npy", "inv a.npy -o inverse.npy"] {
            let result = ranks.json(&format!("{line} {flags}"));
            assert!(result["method"] == method && result["sign"] == sign, "{result}");
            assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() < 1e-11, "{result}");
            assert!(number(&result["residual"]) < 1e-15 && result["device"] == device, "{result}");
        }
        Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
        a.times(&Rows::read(&folder, "inverse.npy")).assert_within(1e-14, &Rows::identity(N));
    }
}

fn complex_matrices_are_multiplied_solved_and_inverted(device: &str) {
    let (folder, flags) = (Folder::new(), format!("--tile 8 --device {device}"));
    let (ranks, x) = (Ranks(&folder, 3), Parts::integers(N, 5));
    for (a, method, sign) in
        [(Parts::hermitian(N), "cholesky", (1.0, 0.0)), (Parts::general(N), "lu", (0.6, 0.8))]
    {
        folder.write("a.npy", a.npy()).write("x.npy", x.npy());
        ranks.json(&format!("matmul a.npy x.npy -o b.csv {flags}"));
        Parts::read(&folder, "b.csv").assert_within(1e-10, &a.times(&x));
        for line in ["solve a.npy b.csv -o y.mtx", "inv a.npy -o inverse.npy"] {
            let result = ranks.json(&format!("{line} {flags}"));
            assert!(result["method"] == method && number(&result["residual"]) < 1e-15, "{result}");
            assert_determinant(&result, sign, Rows::logdet(N), 1e-11);
        }
        Parts::read(&folder, "y.mtx").assert_within(1e-12, &x);
        let identity = Parts::real(Rows::identity(N));
        a.times(&Parts::read(&folder, "inverse.npy")).assert_within(1e-14, &identity);
    }
}

#[test]
fn text_with_column_numbers_is_read_the_same_way_each_time() {
    let folder = Folder::new();
    folder.write("a.csv", "0,1\n1.0,2.0\n2.0,0.0\n").write("b.csv", "0\n1+2j\n2+0j\n");
    let result = Ranks(&folder, 3).json("solve a.csv b.csv -o x.txt --tile 1");
    assert!(result["sign"] == -1.0 && number(&result["residual"]) < 1e-15, "{result}");
    let x = Parts(Rows(vec![vec![1.0], vec![0.0]]), Rows(vec![vec![0.0], vec![1.0]]));
    Parts::read(&folder, "x.txt").assert_within(1e-15, &x);
    Ranks(&folder, 3).json("inv a.csv -o x.csv --tile 1");
    assert_eq!(Rows::read(&folder, "x.csv").0, [[0.0, 0.5], [0.5, -0.25]]);
}

#[test]
fn lu_refuses_with_one_message() {
    let folder = Folder::new();
    folder.write("nan.npy", Rows::general(20).with(18, 7, f64::NAN).npy());
    folder.write("singular.npy", Rows::integers(20, 20).npy());
    for (line, status, words) in [
        ("solve nan.npy --assume general", 1, "nan.npy: the matrix holds NaN at row 18, column 7"),
        ("inv singular.npy -o x.npy", 1, "singular.npy: the matrix is singular"),
        ("inv nan.npy -o nan.npy", 2, "same file"),
        ("solve nan.npy --assume general --factor l.npy", 2, "--factor"),
    ] {
        Ranks(&folder, 3).fails(&format!("{line} --tile 4"), status, &[words]);
    }
}
