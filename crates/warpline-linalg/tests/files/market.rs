use warpline_linalg::file::{Cause, Reader};

use crate::samples::*;

const GENERAL: &str = "coordinate real general";
const SYMMETRIC: &str = "coordinate real symmetric";
const SKEW: &str = "coordinate real skew-symmetric";
const ARRAY: &str = "array real general";

fn scalar(word: &str) -> Vec<u8> {
    market(ARRAY, &format!("1 1\n{word}\n"))
}

#[test]
fn an_array_runs_down_the_columns() {
    assert_eq!(rows(&market(ARRAY, "2 3\n1\n2\n3\n4\n5\n6\n")), [[1., 3., 5.], [2., 4., 6.]]);
}

#[test]
fn a_symmetric_array_gives_the_lower_triangle() {
    let file = market("array double symmetric", "3 3\n1\n2\n3\n4\n5\n6\n");
    assert_eq!(rows(&file), [[1., 2., 3.], [2., 4., 5.], [3., 5., 6.]]);
}

#[test]
fn a_skew_array_leaves_out_the_diagonal() {
    let file = market("array integer skew-symmetric", "3 3\n1\n2\n3\n");
    assert_eq!(rows(&file), [[0., -1., -2.], [1., 0., -3.], [2., 3., 0.]]);
    assert_eq!(rows(&market("array real skew-symmetric", "1 1\n")), [[0.]]);
}

#[test]
fn missing_coordinates_are_zero_and_repeated_ones_are_summed() {
    let file = market(GENERAL, "2 3 3\n1 3 1.5\n2 1 4\n1 3 2\n");
    assert_eq!(rows(&file), [[0., 0., 3.5], [4., 0., 0.]]);
}

#[test]
fn a_symmetric_file_may_give_an_entry_in_either_triangle() {
    let file = market(SYMMETRIC, "3 3 5\n2 1 1\n1 3 2\n2 1 4\n2 2 3\n2 2 3\n");
    assert_eq!(rows(&file), [[0., 5., 2.], [5., 6., 0.], [2., 0., 0.]]);
}

#[test]
fn a_symmetric_file_may_not_give_an_entry_and_its_mirror() {
    for (kind, first) in [(SYMMETRIC, "7"), (SYMMETRIC, "0"), (SKEW, "-7")] {
        let file = market(kind, &format!("2 2 2\n2 1 {first}\n1 2 7\n"));
        assert_refused(&file, "line 4: both (1, 2) and (2, 1)");
    }
}

#[test]
fn a_skew_matrix_is_mirrored_negated_around_a_zero_diagonal() {
    assert_eq!(rows(&market(SKEW, "2 2 2\n2 1 3\n1 1 0\n")), [[0., -3.], [3., 0.]]);
    assert_refused(&market(SKEW, "2 2 1\n2 2 3\n"), "line 3: entry (2, 2) must be zero");
}

#[test]
fn pattern_entries_are_ones() {
    let file = market("coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n");
    assert_eq!(rows(&file), [[0., 1.], [1., 1.]]);
}

#[test]
fn an_integer_file_may_not_hold_fractions() {
    assert_eq!(rows(&market("array integer general", "2 1\n-3\n2.0\n")), [[-3.], [2.]]);
    assert_refused(&market("array integer general", "1 1\n2.5\n"), "line 3: expected an integer");
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "%%MatrixMarket matrix coordinate real symmetric\n% café\n2 2 2\n1 1 4\n2 1 -0.5\n";
    let marked = format!("\u{feff}{clean}");
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n\n\t\n  "),
        clean.replace('\n', "\n% note\n# note\n"),
        clean.replace('\n', " % note\n"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "\u{a0}"),
        clean.replace('-', "\u{2212}"),
        clean.replace("%%", "%"),
        clean.replace("1 1 4", "+1 01 +4."),
        clean.to_uppercase(),
        clean.trim_end().to_owned(),
        format!("\n% MatrixMarket export\n{clean}"),
        format!("{clean}\x1a"),
        marked.clone(),
    ];
    let encodings = [
        clean.chars().map(|c| c as u8).collect(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        gzip(&utf16(&marked, u16::to_le_bytes)),
        [gzip(&clean.as_bytes()[..9]), gzip(&clean.as_bytes()[9..])].concat(),
    ];
    for file in texts.map(String::into_bytes).iter().chain(&encodings) {
        assert_eq!(rows(file), [[4., -0.5], [-0.5, 0.]], "{}", file.escape_ascii());
    }
}

#[test]
fn lines_are_counted_alike_across_buffers_endings_and_encodings() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = format!("%%MatrixMarket matrix {ARRAY}\n99999 1\n{}x", "1\n".repeat(99_998));
        let text = text.replace('\n', ending);
        assert_refused(text.as_bytes(), "line 100001: expected a number");
        assert_refused(
            &utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
            "line 100001: expected a number",
        );
    }
}

#[test]
fn fortran_exponents_are_read() {
    for (word, value) in [("1.5D+02", 150.), ("-.25d1", -2.5), ("0.1-299", 1e-300)] {
        assert_eq!(rows(&scalar(word)), [[value]]);
    }
}

#[test]
fn nan_and_infinity_are_read_as_such() {
    assert!(rows(&scalar("NaN"))[0][0].is_nan());
    assert_eq!(rows(&scalar("inf")), [[f64::INFINITY]]);
    assert_eq!(rows(&scalar("-Infinity")), [[f64::NEG_INFINITY]]);
}

#[test]
fn a_finite_value_never_becomes_infinite() {
    assert_refused(&scalar("1e309"), "line 3: the value at row 1, column 1 is too large for f64");
    assert_refused(
        &market(GENERAL, "1 2 2\n1 2 1e308\n1 2 1e308\n"),
        "line 4: the value at row 1, column 2",
    );
    let error = read::<f32>(&scalar("-1e39")).unwrap_err();
    assert!(matches!(error.cause(), Cause::Overflow { target: "f32", .. }));
}

#[test]
fn a_number_is_never_read_in_part() {
    for word in ["1,5", "5%", "1.#INF", "1e", "0x10", "1_000", "1-2", "1.5d", "--1", "1\0"] {
        assert_refused(&scalar(word), "line 3: expected a number");
    }
}

#[test]
fn a_hermitian_matrix_of_real_values_is_symmetric() {
    assert_eq!(rows(&market("array real hermitian", "2 2\n4\n1\n3\n")), [[4., 1.], [1., 3.]]);
}

#[test]
fn utf16_without_a_mark_is_refused() {
    let text = format!("%%MatrixMarket matrix {ARRAY}\n1 1\n1\n");
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_refused(&utf16(&text, unit), "byte-order mark");
    }
}

#[test]
fn a_bad_header_is_refused_with_its_line() {
    for (kind, body, words) in [
        ("coordinate real", "1 1 0", "line 1: expected four words"),
        ("sparse real general", "1 1 0", "line 1: expected \"coordinate\""),
        ("array quaternion general", "1 1", "found \"quaternion\""),
        ("array pattern general", "1 1", "for an array"),
        ("array real lower", "1 1", "found \"lower\""),
        (GENERAL, "% note\n", "line 2: the file is cut off before"),
        (GENERAL, "2 2", "line 2: expected the numbers of rows, columns and entries"),
        (ARRAY, "2 2 4", "line 2: expected the numbers of rows and columns"),
        (ARRAY, "-2 2", "line 2: expected the number of rows"),
        (SYMMETRIC, "2 3 0", "line 2: a symmetric or skew-symmetric matrix must be square"),
    ] {
        assert_refused(&market(kind, body), words);
    }
}

#[test]
fn a_bad_entry_is_refused_with_its_line() {
    for (entry, words) in [
        ("0 1 1", "entry (0, 1) is outside the 2 x 3 matrix"),
        ("3 1 1", "entry (3, 1) is outside"),
        ("1 4 1", "entry (1, 4) is outside"),
        ("-1 1 1", "expected a row number"),
        ("1 1.5 1", "expected a column number"),
        ("1 1", "expected a row, a column and a value"),
        ("1 1 1 0", "expected a row, a column and a value"),
    ] {
        assert_refused(
            &market(GENERAL, &format!("2 3 1\n\n{entry}\n")),
            &format!("line 4: {words}"),
        );
    }
    assert_refused(&market(ARRAY, "2 2\n1 2\n3 4\n"), "line 3: expected one value");
}

#[test]
fn the_number_of_entries_must_be_as_declared() {
    assert_refused(&market(GENERAL, "2 2 2\n1 1 1\n"), "line 3: the file is cut off after 1 of 2");
    assert_refused(&market(ARRAY, "1 1\n1\n2\n"), "line 4: more entries than the 1 declared");
}

#[test]
fn more_entries_than_the_file_can_hold_are_refused_on_opening() {
    let error = Reader::open(saved(&market(ARRAY, "1000 1000\n1\n"))).unwrap_err();
    assert!(matches!(error.cause(), Cause::TooShort { expected: 1_000_000, .. }));
    assert_eq!(error.line(), Some(2));
}

#[test]
fn a_matrix_larger_than_memory_is_refused() {
    for side in [100_000_000, usize::MAX] {
        assert_refused(&market(SYMMETRIC, &format!("{side} {side} 0\n")), "not enough memory");
    }
}
