//! `warpline solve --precision mixed`.

use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy_header};

test_on_each_device!(
    the_solution_is_refined_and_the_logdet_comes_with_its_error,
    a_fallback_says_why_and_gives_all_digits,
    the_factor_is_written_in_full_precision,
    a_bad_matrix_is_refused_in_the_words_of_f64,
);

const N: usize = 31;

fn with_matrix(a: &Rows) -> Folder {
    let folder = Folder::new();
    folder.write("a.npy", a.npy());
    folder
}

/// Its rows are equal in `f32`.
fn nearly_singular() -> Rows {
    Rows::new(2, 2, |_, _| 1.0).with(2, 2, 1.0 + 0.5f64.powi(40))
}

fn the_solution_is_refined_and_the_logdet_comes_with_its_error(device: &str) {
    let (folder, x) = (with_matrix(&Rows::definite(N)), Rows::integers(N, 3));
    folder.write("b.npy", Rows::definite(N).times(&x).npy());
    let result = folder
        .json(&format!("solve a.npy b.npy -o x.npy --precision mixed --tile 8 --device {device}"));
    assert!(result["precision"] == "mixed" && result["fallback"].is_null(), "{result}");
    assert!(number(&result["refinement_steps"]) >= 2.0 && number(&result["residual"]) < 1e-14);
    let error = number(&result["logdet_error"]);
    assert!(
        (number(&result["logdet"]) - Rows::logdet(N)).abs() <= error && error < 0.1,
        "{result}"
    );
    Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
    assert!(npy_header(&folder.bytes("x.npy")).contains("'<f8'"));
}

fn a_fallback_says_why_and_gives_all_digits(device: &str) {
    let result = with_matrix(&nearly_singular())
        .json(&format!("solve a.npy --precision mixed --device {device}"));
    assert_eq!(result["fallback"], "the f32 factorisation broke down at column 2");
    assert!(result["precision"] == "f64" && result["logdet_error"].is_null(), "{result}");
    assert!((number(&result["logdet"]) - 40.0 * 0.5f64.ln()).abs() < 1e-12, "{result}");
    assert!(number(&result["residual"]) < 1e-14, "{result}");
}

fn the_factor_is_written_in_full_precision(device: &str) {
    let folder = with_matrix(&Rows::definite(N));
    let result =
        folder.json(&format!("solve a.npy --factor l.npy --precision mixed --device {device}"));
    assert!(result["fallback"].as_str().unwrap().contains("factor was asked for"), "{result}");
    assert_eq!(result["precision"], "f64");
    Rows::read(&folder, "l.npy").assert_within(1e-12, &Rows::factor(N));
}

fn a_bad_matrix_is_refused_in_the_words_of_f64(device: &str) {
    let a = || Rows::definite(N);
    for (a, words) in [
        (a().with(3, 20, f64::NAN), "NaN at row 3, column 20"),
        (a().with(20, 3, a().0[19][2] + 0.1), "not symmetric"),
        (a().with(12, 12, -1.0), "not positive definite at column 12"),
    ] {
        let folder = with_matrix(&a);
        let refusal = |precision| {
            let line =
                format!("solve a.npy -o x.npy --assume pos --tile 8 --precision {precision}");
            folder.refuses(folder.command(&format!("{line} --device {device}")), 1, &[words])
        };
        assert_eq!(refusal("mixed"), refusal("f64"));
    }
}

#[test]
fn the_table_says_what_served() {
    let text =
        with_matrix(&Rows::definite(1).with(1, 1, 4.0)).text("solve a.npy --precision mixed");
    assert!(text.contains("logdet    1.386294 ± 0.000001\n"), "{text}");
    assert!(text.contains("precision mixed\nsteps     1\ndevice"), "{text}");
    let text = with_matrix(&nearly_singular()).text("solve a.npy --precision mixed");
    assert!(text.contains("precision f64\nsteps     0\nfallback  the f32 factorisation"), "{text}");
    assert!(!text.contains('±'), "{text}");
}

#[test]
fn the_other_precisions_name_themselves() {
    for precision in ["f64", "f32"] {
        let result = Folder::new().json(&format!("solve --random 9 --precision {precision}"));
        assert!(result["precision"] == precision && result["refinement_steps"] == 0, "{result}");
        assert!(result["fallback"].is_null() && result["logdet_error"].is_null(), "{result}");
    }
}

#[test]
fn a_product_has_no_mixed_precision() {
    with_matrix(&Rows::definite(3))
        .is_misused("matmul a.npy a.npy -o c.npy --precision mixed", &["--precision", "f64, f32"]);
}
