//! Inputs that have no answer. Each run is asked for a file that exists and one that does not.

use crate::folder::Folder;
use crate::matrices::{Rows, nearly_empty, npy};

test_on_each_device!(
    a_matrix_that_is_not_positive_definite_is_refused_with_the_column,
    a_matrix_that_is_not_symmetric_is_refused_with_both_values,
);

const N: usize = 19;

/// Holds a sound `a.npy`, and this file.
fn folder_with(name: &str, contents: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(N).npy()).write("old.npy", Rows::definite(2).npy());
    folder.write(name, contents);
    folder
}

#[track_caller]
fn solve_fails(folder: &Folder, args: &str, words: &[&str]) {
    folder.fails(&format!("solve {args} -o old.npy --factor new.mtx --json"), words);
}

#[track_caller]
fn matmul_fails(folder: &Folder, args: &str, words: &[&str]) {
    for output in ["old.npy", "new.mtx"] {
        folder.fails(&format!("matmul {args} -o {output}"), words);
    }
}

/// The file is refused in each of the places where it can stand.
#[track_caller]
fn assert_refused_anywhere(name: &str, contents: impl AsRef<[u8]>, words: &[&str]) {
    let (folder, subject) = (folder_with(name, contents), format!("error: {name}"));
    let words = &[&[subject.as_str()], words].concat();
    solve_fails(&folder, name, words);
    for command in ["inv", "eigh", "svd"] {
        folder.fails(&format!("{command} {name} -o old.npy"), words);
    }
    for args in [format!("{name} a.npy"), format!("a.npy {name}")] {
        solve_fails(&folder, &args, words);
        matmul_fails(&folder, &args, words);
        folder.fails(&format!("lstsq {args} -o old.npy"), words);
    }
}

fn a_matrix_that_is_not_positive_definite_is_refused_with_the_column(device: &str) {
    let folder = folder_with("bad.npy", Rows::definite(N).with(12, 12, 0.5).npy());
    let words = ["bad.npy: ", "not positive definite at column 12 (without --factor"];
    solve_fails(&folder, &format!("bad.npy --tile 8 --device {device}"), &words);
}

fn a_matrix_that_is_not_symmetric_is_refused_with_both_values(device: &str) {
    let folder = folder_with("bad.npy", Rows::definite(N).with(3, 17, 0.5).with(17, 3, 2.5).npy());
    let words =
        ["bad.npy: ", "not symmetric", "2.5 at row 17, column 3", "0.5 at row 3, column 17"];
    solve_fails(&folder, &format!("bad.npy --tile 8 --device {device}"), &words);
}

#[test]
fn one_triangle_of_a_general_matrix_is_not_taken_for_the_whole() {
    let folder = folder_with("half.mtx", Rows::factor(N).market());
    solve_fails(&folder, "half.mtx", &["half.mtx: ", "not symmetric"]);
}

#[test]
fn nan_and_infinity_are_refused_with_their_position() {
    let a = Rows::definite(N);
    assert_refused_anywhere(
        "bad.npy",
        a.clone().with(3, 17, f64::NAN).npy(),
        &["NaN at row 3, column 17"],
    );
    assert_refused_anywhere(
        "bad.mtx",
        a.with(9, 2, f64::INFINITY).market(),
        &["inf at row 9, column 2"],
    );
}

#[test]
fn of_several_nans_the_same_one_is_named_whatever_the_order_of_the_file() {
    let a = Rows::definite(N).with(3, 17, f64::NAN).with(17, 3, f64::NAN);
    for fortran in [false, true] {
        let folder = folder_with("bad.npy", a.npy_as("<f8", fortran, 1));
        for args in ["bad.npy", "bad.npy a.npy"] {
            solve_fails(&folder, args, &["bad.npy: ", "NaN at row 17, column 3"]);
        }
    }
}

#[test]
fn wrong_shapes_are_refused_with_the_file_that_has_them() {
    let folder = folder_with("odd.npy", Rows::integers(4, 3).npy());
    solve_fails(&folder, "odd.npy", &["odd.npy: ", "4 x 3, not square"]);
    solve_fails(&folder, "odd.npy a.npy", &["odd.npy: ", "4 x 3, not square"]);
    solve_fails(&folder, "a.npy odd.npy", &["odd.npy: ", "is 4 x 3, and must be 19 x 3"]);
    solve_fails(&folder, "--random 5 odd.npy", &["odd.npy: ", "is 4 x 3, and must be 5 x 3"]);
    matmul_fails(&folder, "a.npy odd.npy", &["a.npy", "odd.npy", "is 4 x 3, and must be 19 x 3"]);
    assert_refused_anywhere(
        "cube.npy",
        npy("<f8", false, 1, "(1, 1, 1)", &[1.0]),
        &["3 dimensions"],
    );
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let (npy, market) = (Rows::definite(N).npy(), Rows::definite(N).market());
    assert_refused_anywhere("cut.npy", &npy[..npy.len() - 1], &["cut off"]);
    assert_refused_anywhere("cut.npy", &npy[..30], &["header"]);
    assert_refused_anywhere(
        "cut.mtx",
        market.trim_end().rsplit_once('\n').unwrap().0,
        &["cut off"],
    );
    assert_refused_anywhere("cut.mtx", "", &["empty"]);
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let text = "%%MatrixMarket matrix coordinate real symmetric\n19 19 2\n1 1 4\n2 2 four\n";
    assert_refused_anywhere("typo.mtx", text, &["line 4", "four"]);
}

#[test]
fn files_that_hold_no_matrix_are_refused() {
    assert_refused_anywhere("table.csv", "1.5,2\n2,five\n", &["line 2", "five"]);
    assert_refused_anywhere("words.npy", npy("|S8", false, 1, "(1, 1)", &[1.0]), &["dtype"]);
}

#[test]
fn a_missing_file_or_a_folder_is_refused() {
    let folder = folder_with("b.npy", "");
    std::fs::create_dir(folder.path("inner")).unwrap();
    for name in ["absent.npy", "inner"] {
        solve_fails(&folder, name, &[name]);
        solve_fails(&folder, &format!("a.npy {name}"), &[name]);
        matmul_fails(&folder, &format!("{name} a.npy"), &[name]);
    }
}

#[test]
fn a_size_beyond_memory_is_refused() {
    let n = 1 << 26;
    let folder = folder_with("vast.mtx", nearly_empty(n, n));
    folder.write("tall.mtx", nearly_empty(n, 1)).write("wide.mtx", nearly_empty(1, n));
    folder.write("many.mtx", nearly_empty(N as u64, n * n));
    for device in ["auto", "sim:1"] {
        solve_fails(
            &folder,
            &format!("vast.mtx --device {device}"),
            &["vast.mtx: not enough memory"],
        );
    }
    solve_fails(&folder, "a.npy many.mtx", &["many.mtx", "not enough memory"]);
    for n in [n, u64::MAX] {
        solve_fails(&folder, &format!("--random {n}"), &["--random", "not enough memory"]);
    }
    matmul_fails(&folder, "tall.mtx wide.mtx", &["tall.mtx", "wide.mtx", "not enough memory"]);
}

#[test]
fn tiles_too_small_for_the_matrix_are_refused_with_a_size_that_works() {
    let folder = folder_with("big.mtx", nearly_empty(1100, 1100));
    solve_fails(&folder, "big.mtx --tile 1", &["big.mtx", "the least is 2"]);
    matmul_fails(&folder, "big.mtx big.mtx --tile 1", &["big.mtx", "the least is 2"]);
}

#[test]
fn values_beyond_the_range_of_the_type_are_refused() {
    let folder = folder_with(
        "huge.npy",
        Rows::new(2, 2, |i, j| [1e308, 1.5e308][usize::from(i == j)]).npy(),
    );
    folder.write("tiny.npy", Rows::new(2, 2, |i, j| f64::from(i == j) * 1e-300).npy());
    solve_fails(&folder, "huge.npy --precision f32", &["huge.npy: ", "too large for f32"]);
    solve_fails(&folder, "huge.npy", &["huge.npy: ", "no default right-hand side"]);
    solve_fails(&folder, "tiny.npy huge.npy", &["tiny.npy", "overflows"]);
    matmul_fails(&folder, "huge.npy huge.npy", &["huge.npy", "overflows"]);
}

/// Its residual would be infinite, which JSON cannot say.
#[test]
fn a_solution_that_vanishes_in_the_type_is_refused() {
    let folder = folder_with("huge.npy", Rows(vec![vec![1e300]]).npy());
    folder.write("tiny.npy", Rows(vec![vec![1e-300]]).npy());
    solve_fails(&folder, "huge.npy tiny.npy", &["huge.npy", "beyond the range of f64"]);
}
