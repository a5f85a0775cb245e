//! What stays as it was.

use warpline_chess::Source;

use crate::{parameters, rewrite};

#[track_caller]
fn assert_becomes(table: &str, values: &[i64], old: &str, new: &str) {
    let file = |value| format!("T t = {value};");
    assert_eq!(rewrite("a.h", table, &file(old), values).unwrap(), file(new));
}

#[test]
fn a_bom_line_endings_and_other_encodings_stay() {
    let text = |n: &[u8]| [b"\xef\xbb\xbfint t[] = {\r\n\t", n, b", // caf\xe9\r\t2\n};"].concat();
    let sources = [Source::new("a.h", text(b"1")).unwrap()];
    let rewritten = Source::rewrite(&sources, &parameters("numbers t[2]"), &[-70.0, 2.0]).unwrap();
    assert_eq!(rewritten[0].text, text(b"-70"));
}

#[test]
fn columns_that_are_aligned_right_stay_so() {
    assert_becomes(
        "pairs t[4]",
        &[100, -5, 7, 281, 1, 22, -33, 4],
        "{\n  S( 82,  94), S(337, 281),\n  S(  0,   0), S(  0, -10),\n}",
        "{\n  S(100,  -5), S(  7, 281),\n  S(  1,  22), S(-33,   4),\n}",
    );
    assert_becomes(
        "numbers t[4]",
        &[-100, 1, 2, 30],
        "{\n      5, 10,\n    -20, 20,\n}",
        "{\n   -100,  1,\n      2, 30,\n}",
    );
}

#[test]
fn columns_that_are_aligned_left_stay_so() {
    assert_becomes(
        "numbers t[2][3]",
        &[100, 1, 5, 2, -30, 66],
        "{\n  {1,   20,  3},\n  {400, 5,   6},\n}",
        "{\n  {100, 1,   5},\n  {2,   -30, 66},\n}",
    );
    assert_becomes(
        "pairs t[4]",
        &[10, 20, 3, 4, 5, -6, 70, 8],
        "{\n  S(1, 2),   S(3, 4),\n  S(10, 20), S(5, 6),\n}",
        "{\n  S(10, 20), S(3, 4),\n  S(5, -6),  S(70, 8),\n}",
    );
}

#[test]
fn a_number_too_wide_for_its_column_borrows_from_the_next() {
    assert_becomes("numbers t[3]", &[1, -1000, 3], "{  1,   2,   3}", "{  1, -1000, 3}");
}

#[test]
fn a_table_without_padding_gets_none() {
    for (old, new) in [
        ("{10, 20}", "{1, -300}"),
        ("{ 10, 20 }", "{ 1, -300 }"),
        ("{10,20}", "{1,-300}"),
        ("{\n    10,\n    2,\n}", "{\n    1,\n    -300,\n}"),
        ("{\t10,\t20}", "{\t1,\t-300}"),
    ] {
        assert_becomes("numbers t[2]", &[1, -300], old, new);
    }
}
