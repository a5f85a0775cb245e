//! What `lstsq`, `eigh` and `svd` refuse. They also stand among the other commands in the tests of
//! damaged inputs and of outputs.

use crate::folder::Folder;
use crate::matrices::{Rows, nearly_empty};

test_on_each_device!(a_nan_is_refused_with_its_file_and_position);

fn a_nan_is_refused_with_its_file_and_position(device: &str) {
    let (folder, a) = (Folder::new(), Rows::definite(19));
    folder.write("a.npy", a.npy()).write("nan.npy", a.with(3, 17, f64::NAN).npy());
    for command in ["lstsq nan.npy a.npy", "lstsq a.npy nan.npy", "eigh nan.npy", "svd nan.npy"] {
        let words = ["error: nan.npy: ", "NaN at row 3, column 17"];
        folder.fails(&format!("{command} -o x.npy --device {device}"), &words);
    }
}

/// The values are missing, so an error about anything else shows that none was read.
#[test]
fn shapes_and_sizes_are_checked_before_any_value_is_read() {
    let (folder, n) = (Folder::new(), 1 << 26);
    for (name, rows, cols) in [("odd", 4, 3), ("b", 5, 2), ("vast", n, n), ("row", 1, n)] {
        folder.write(name, nearly_empty(rows, cols).replace("1 1 1\n", "no values\n"));
    }
    for (line, start) in [
        ("eigh odd", "odd: the matrix is 4 x 3, not square"),
        ("lstsq odd b", "b: shapes do not match: the right-hand side is 5 x 2, and must be 4 x 2"),
        ("eigh vast", "vast: not enough memory"),
        ("svd vast", "vast: not enough memory"),
        ("lstsq row row", "row: not enough memory"),
    ] {
        folder.fails(&format!("{line} -o x.npy"), &[&format!("error: {start}")]);
    }
}

#[test]
fn a_result_beyond_the_range_of_the_type_is_refused() {
    let folder = Folder::new();
    folder.write("huge.npy", Rows::new(3, 3, |_, _| 1e308).npy());
    folder.write("tiny.npy", Rows::identity(3).scaled(1e-300).npy());
    for line in ["eigh huge.npy", "svd huge.npy", "lstsq tiny.npy huge.npy"] {
        folder.fails(&format!("{line} -o x.npy"), &["huge.npy: ", "overflows"]);
    }
}

#[test]
fn two_outputs_cannot_be_one_file() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(3).npy());
    for line in [
        "eigh a.npy -o x.npy --vectors ./x.npy",
        "svd a.npy --u x.npy --vt x.npy",
        "svd a.npy -o - --vt -",
        "lstsq a.npy a.npy -o x.npy --trace x.npy",
    ] {
        folder.is_misused(&format!("{line} --force"), &["same file"]);
    }
}

/// The work would fail, since the matrix holds NaN.
#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_work() {
    let folder = Folder::new();
    folder.write("a.txt", "nan\n");
    for command in ["lstsq a.txt a.txt -o", "eigh a.txt -o w.npy --vectors", "svd a.txt --vt"] {
        folder.fails(&format!("{command} absent/x.npy"), &["no folder absent"]);
        folder.fails(&format!("{command} x.doc"), &["x.doc: ", ".npy"]);
    }
}

#[test]
fn rcond_is_a_fraction() {
    for command in ["lstsq a.npy b.npy -o x.npy", "svd a.npy"] {
        for value in ["-1", "-1e-9", "1", "1e12", "nan", "small"] {
            let line = format!("{command} --rcond {value}");
            Folder::new().is_misused(&line, &["--rcond", "less than 1"]);
        }
    }
}
