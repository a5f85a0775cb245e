//! `warpline solve` on matrices that have no Cholesky factor, and the choice of the method.

use crate::folder::{Folder, number};
use crate::matrices::Rows;

test_on_each_device!(
    a_general_matrix_is_solved_in_every_precision_and_order,
    the_method_suits_the_matrix_unless_it_is_assumed,
    a_pivot_is_found_in_the_last_tile_and_each_swap_changes_the_sign,
    rows_and_columns_may_have_any_units,
    wilkinsons_matrix_gets_the_right_answer,
    a_singular_general_matrix_is_refused,
);

const N: usize = 31;

/// Holds `a.npy`, and the `b.npy` whose solution is `x`.
fn system(a: &Rows, x: &Rows) -> Folder {
    let folder = Folder::new();
    folder.write("a.npy", a.npy()).write("b.npy", a.times(x).npy());
    folder
}

fn a_general_matrix_is_solved_in_every_precision_and_order(device: &str) {
    let (a, x) = (Rows::general(N), Rows::integers(N, 3));
    let folder = system(&a, &x);
    folder.write("fortran.npy", a.npy_as("<f8", true, 1));
    for name in ["a.npy", "fortran.npy"] {
        for (precision, tolerance) in [("f64", 1e-12), ("mixed", 1e-12), ("f32", 1e-4)] {
            let flags = format!("--precision {precision} --tile 8 --device {device}");
            let result = folder.json(&format!("solve {name} b.npy -o x.npy {flags}"));
            assert!(result["method"] == "lu" && result["precision"] == precision, "{result}");
            assert!(result["sign"] == -1.0 && result["device"] == device, "{result}");
            let error = result["logdet_error"].as_f64().unwrap_or(10.0 * tolerance);
            assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() <= error, "{result}");
            assert!(number(&result["residual"]) < tolerance / 100.0, "{result}");
            Rows::read(&folder, "x.npy").assert_within(tolerance, &x);
        }
    }
}

fn the_method_suits_the_matrix_unless_it_is_assumed(device: &str) {
    let x = Rows::integers(N, 2);
    for (a, assume, method, sign) in [
        (Rows::definite(N), "auto", "cholesky", 1.0),
        (Rows::definite(N), "pos", "cholesky", 1.0),
        (Rows::definite(N), "general", "lu", 1.0),
        (Rows::indefinite(N), "auto", "lu", -1.0),
        (Rows::definite(N).scaled(-1.0), "auto", "lu", -1.0),
    ] {
        let folder = system(&a, &x);
        let flags = format!("--assume {assume} --tile 8 --device {device}");
        let result = folder.json(&format!("solve a.npy b.npy -o x.npy {flags}"));
        assert!(result["method"] == method && result["sign"] == sign, "{assume}: {result}");
        assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() < 1e-11, "{result}");
        Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
    }
}

/// The diagonal is zero. A cycle of `n` rows takes `n - 1` swaps.
fn a_pivot_is_found_in_the_last_tile_and_each_swap_changes_the_sign(device: &str) {
    for (n, sign) in [(2, -1.0), (17, 1.0), (18, -1.0)] {
        let cycle = Rows::new(n, n, |i, j| 2.0 * f64::from((i + 1) % n == j));
        for a in [cycle.t(), cycle] {
            let folder = system(&a, &Rows::integers(n, 1));
            let result =
                folder.json(&format!("solve a.npy b.npy -o x.npy --tile 8 --device {device}"));
            assert!(result["sign"] == sign && number(&result["rcond"]) > 0.5, "{result}");
            assert!((number(&result["logdet"]) - n as f64 * 2f64.ln()).abs() < 1e-13, "{result}");
            assert_eq!(Rows::read(&folder, "x.npy"), Rows::integers(n, 1));
        }
    }
}

fn rows_and_columns_may_have_any_units(device: &str) {
    const N: usize = 20;
    let (a, x) = (Rows::general(N), Rows::integers(N, 1));
    let (b, unit) = (a.times(&x), |base: f64, i: usize| [base, base.recip()][i % 2]);
    for (rows, cols) in [(1e140, 1.0), (1.0, 1e140), (1e140, 1e-140)] {
        let folder = Folder::new();
        let scaled = Rows::new(N, N, |i, j| unit(rows, i) * a.0[i][j] * unit(cols, j));
        folder.write("a.npy", scaled.npy());
        folder.write("b.npy", Rows::new(N, 1, |i, _| unit(rows, i) * b.0[i][0]).npy());
        for precision in ["f64", "mixed"] {
            let flags = format!("--precision {precision} --tile 8 --device {device}");
            let result = folder.json(&format!("solve a.npy b.npy -o x.npy {flags}"));
            let error = result["logdet_error"].as_f64().unwrap_or(1e-10);
            assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() <= error, "{result}");
            let found = Rows::read(&folder, "x.npy");
            Rows::new(N, 1, |i, _| found.0[i][0] * unit(cols, i)).assert_within(1e-10, &x);
        }
    }
}

/// With partial pivoting, its last column doubles at every step.
fn wilkinsons_matrix_gets_the_right_answer(device: &str) {
    const N: usize = 100;
    let a = Rows::new(N, N, |i, j| if i == j || j == N - 1 { 1.0 } else { -f64::from(i > j) });
    let x = Rows::new(N, 1, |i, _| (i as f64).sin());
    let folder = system(&a, &x);
    folder.write("fortran.npy", a.npy_as("<f8", true, 1));
    for name in ["a.npy", "fortran.npy"] {
        for precision in ["f64", "mixed"] {
            let flags = format!("--precision {precision} --device {device}");
            let result = folder.json(&format!("solve {name} b.npy -o x.npy {flags}"));
            let error = result["logdet_error"].as_f64().unwrap_or(1e-11);
            assert!((number(&result["logdet"]) - 99.0 * 2f64.ln()).abs() <= error, "{result}");
            Rows::read(&folder, "x.npy").assert_within(1e-11, &x);
        }
    }
}

fn a_singular_general_matrix_is_refused(device: &str) {
    let folder = Folder::new();
    folder.write("near.csv", "0,1,0\n1,0,1\n1,0,1.0000000000000002\n");
    folder.write("zero.csv", "1,2\n0,0\n");
    for command in ["solve", "solve --precision mixed", "inv"] {
        let line = |name| format!("{command} {name} -o x.npy --device {device}");
        folder.fails(&line("near.csv"), &["near.csv: the matrix is singular", "--allow-singular"]);
        let result = folder.json(&line("near.csv --allow-singular"));
        assert!(number(&result["rcond"]) < 1e-15 && result["sign"] == -1.0, "{result}");
        for name in ["zero.csv", "zero.csv --allow-singular"] {
            let message = folder.refuses(folder.command(&line(name)), 1, &["is singular"]);
            assert!(!message.contains("--allow-singular"), "{message}");
        }
    }
}

#[test]
fn a_refusal_by_cholesky_names_the_flags_that_asked_for_it() {
    for (a, cause) in
        [(Rows::general(N), "not symmetric"), (Rows::indefinite(N), "not positive definite")]
    {
        let folder = system(&a, &Rows::integers(N, 1));
        for (flags, hint) in [
            ("--assume pos", "(without --assume pos, LU is used)"),
            ("--factor l.npy", "(without --factor, LU is used)"),
            ("--assume pos --factor l.npy", "(without --factor and --assume pos, LU is used)"),
        ] {
            for command in ["solve", "inv"] {
                folder
                    .fails(&format!("{command} a.npy -o x.npy {flags}"), &["a.npy: ", cause, hint]);
            }
        }
    }
}

#[test]
fn lu_has_no_factor_to_write() {
    for command in ["solve", "inv"] {
        let line = format!("{command} --random 4 -o x.npy --factor l.npy --assume general");
        Folder::new().is_misused(&line, &["--factor", "--assume general"]);
    }
}

#[test]
fn lu_names_a_nan_by_its_position() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::general(N).with(3, 17, f64::NAN).npy());
    for command in ["solve", "solve --precision mixed", "inv"] {
        folder.fails(&format!("{command} a.npy -o x.npy"), &["a.npy: ", "NaN at row 3, column 17"]);
    }
}

#[test]
fn an_empty_system_is_solved_by_lu_too() {
    for command in ["solve", "inv"] {
        let result = Folder::new().json(&format!("{command} --random 0 -o x.npy --assume general"));
        assert!(result["sign"] == 1.0 && result["logdet"] == 0.0, "{result}");
    }
}

#[test]
fn the_table_shows_the_method_and_the_sign() {
    let folder = Folder::new();
    folder.write("a.csv", "0,2\n1,1\n");
    let text = folder.text("solve a.csv");
    assert!(
        text.starts_with("n         2\nmethod    lu\nsign      -1\nlogdet    0.693147"),
        "{text}"
    );
}
