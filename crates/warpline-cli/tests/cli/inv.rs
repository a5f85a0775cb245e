//! `warpline inv`.

use crate::folder::{Folder, number};
use crate::matrices::{Rows, nearly_empty, npy, npy_header};
use crate::numbers::hilbert;

test_on_each_device!(
    the_inverse_times_the_matrix_is_the_identity,
    the_inverse_of_hilberts_matrix_has_its_known_integers,
);

const N: usize = 31;

fn with_matrix(a: &Rows) -> Folder {
    let folder = Folder::new();
    folder.write("a.npy", a.npy());
    folder
}

fn the_inverse_times_the_matrix_is_the_identity(device: &str) {
    for (a, method, sign) in [
        (Rows::definite(N), "cholesky", 1.0),
        (Rows::indefinite(N), "lu", -1.0),
        (Rows::general(N), "lu", -1.0),
    ] {
        let folder = with_matrix(&a);
        for (precision, descr, tolerance) in [("f64", "'<f8'", 1e-14), ("f32", "'<f4'", 1e-5)] {
            let flags = format!("--precision {precision} --tile 8 --device {device}");
            let result = folder.json(&format!("inv a.npy -o x.npy {flags}"));
            assert!(result["method"] == method && result["sign"] == sign, "{result}");
            assert!(result["precision"] == precision && result["device"] == device, "{result}");
            let miss = number(&result["logdet"]) - Rows::logdet(N);
            assert!(miss.abs() < 100.0 * tolerance, "{result}");
            let rounding = tolerance / 1e5..tolerance / 10.0;
            assert!(rounding.contains(&number(&result["residual"])), "{result}");
            a.times(&Rows::read(&folder, "x.npy")).assert_within(tolerance, &Rows::identity(N));
            assert!(npy_header(&folder.bytes("x.npy")).contains(descr));
        }
    }
}

fn the_inverse_of_hilberts_matrix_has_its_known_integers(device: &str) {
    let folder = with_matrix(&hilbert(3));
    let inverse = [[9.0, -36.0, 30.0], [-36.0, 192.0, -180.0], [30.0, -180.0, 180.0]];
    for assume in ["pos", "general"] {
        folder.text(&format!("inv a.npy -o x.mtx --assume {assume} --device {device}"));
        Rows::read(&folder, "x.mtx").assert_within(1e-10, &Rows::new(3, 3, |i, j| inverse[i][j]));
    }
}

#[test]
fn the_report_has_the_keys_and_the_rows_of_a_solve() {
    let folder = with_matrix(&Rows::general(N));
    let [solve, inv] = ["solve a.npy", "inv a.npy -o x.npy"].map(|line| {
        let keys = Vec::from_iter(folder.json(line).as_object().unwrap().keys().cloned());
        (keys, Vec::from_iter(folder.text(line).lines().map(|row| row[..9].to_owned())))
    });
    assert_eq!(solve, inv);
}

#[test]
fn the_residual_is_small_however_ill_conditioned_the_matrix() {
    for a in [hilbert(10), Rows::new(2, 2, |i, j| 1.0 + 1e-10 * f64::from(i == j))] {
        let result = with_matrix(&a).json("inv a.npy -o x.npy");
        assert!(number(&result["residual"]) < 1e-14 && number(&result["rcond"]) < 1e-9, "{result}");
    }
}

#[test]
fn the_factor_is_written_beside_the_inverse() {
    let folder = Folder::new();
    folder.text("inv --random 20 -o x.npy --factor l.npy --tile 8");
    let (l, x) = (Rows::read(&folder, "l.npy"), Rows::read(&folder, "x.npy"));
    l.times(&l.t()).times(&x).assert_within(1e-10, &Rows::identity(20));
}

#[test]
fn a_single_number_and_an_empty_matrix_have_inverses() {
    let folder = Folder::new();
    folder.write("four.txt", "-4\n").write("empty.npy", npy("<f8", false, 1, "(0, 0)", &[]));
    folder.text("inv four.txt -o x.npy");
    assert_eq!(Rows::read(&folder, "x.npy").0, [[-0.25]]);
    assert!(npy_header(&folder.bytes("x.npy")).contains("(1,1)"));
    assert_eq!(folder.json("inv empty.npy -o x.npy")["residual"], 0.0);
    assert_eq!(Rows::read(&folder, "x.npy").shape(), (0, 0));
}

#[test]
fn a_matrix_without_an_inverse_is_refused() {
    let folder = with_matrix(&Rows::integers(4, 3));
    folder.write("hilbert.npy", hilbert(13).npy()).write("tiny.txt", "1e-310\n");
    folder.write("vast.mtx", nearly_empty(1 << 26, 1 << 26));
    for (name, cause) in [
        ("a.npy", "4 x 3, not square"),
        ("hilbert.npy", "singular"),
        ("tiny.txt", "overflows"),
        ("vast.mtx", "not enough memory"),
    ] {
        folder.fails(&format!("inv {name} -o x.npy"), &[&format!("error: {name}: "), cause]);
    }
}
