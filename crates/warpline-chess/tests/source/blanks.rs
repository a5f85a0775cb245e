//! Lists whose numbers are not written out.

use crate::rewrite;

#[test]
fn a_list_stays_short_while_it_has_the_values() {
    for (file, text, values) in [
        ("a.rs", "const T: [[Score; 3]; 2] = [[S(1, 2); 3]; N];", [1, 2]),
        ("a.h", "Score t[2][3] = {};", [0, 0]),
        ("a.h", "Score t[][3] = {{0}, {S(0, 0)}};", [0, 0]),
    ] {
        assert_eq!(rewrite(file, "pairs t[2][3]", text, &values).unwrap(), text);
    }
}

#[test]
fn a_repeat_is_written_out_in_the_form_of_its_entry() {
    for (old, new) in [
        ("[s!(0, 0); 2]", "[s!(1, 2), s!(3, 4)]"),
        ("&[[0.0; 2]; 2]", "&[[1.0, 2.0], [3.0, 4.0]]"),
        ("[[0; 2], [3, 0]]", "[[1, 2], [3, 4]]"),
        ("[/* new */ (0i16, 0); N]", "/* new */ [(1i16, 2), (3i16, 4)]"),
    ] {
        let file = |value| format!("const T: Table = {value};");
        assert_eq!(rewrite("a.rs", "pairs t[2]", &file(old), &[1, 2, 3, 4]), Ok(file(new)));
    }
}

#[test]
fn empty_braces_are_filled() {
    for (table, old, new) in [
        ("numbers t[2]", "int t[N] = {0};", "int t[N] = {1, 2};"),
        ("numbers t", "int t{};", "int t{1};"),
        ("pairs t[1]", "int t[1][2] = {};", "int t[1][2] = {{1, 2}};"),
        ("pairs t[1]", "std::array<Score, 1> t{};", "std::array<Score, 1> t{{{1, 2}}};"),
        ("pairs t", "int u = S(5, 6), t{};", "int u = S(5, 6), t{S(1, 2)};"),
        ("pairs t", "T u = a::S(5, 6), t{};", "T u = a::S(5, 6), t{a::S(1, 2)};"),
        ("pairs t[1]", "int u = S(5, 6), t[1]{};", "int u = S(5, 6), t[1]{S(1, 2)};"),
    ] {
        assert_eq!(rewrite("a.h", table, old, &[1, 2]).unwrap(), new);
    }
}

#[test]
fn new_lines_take_the_files_ending_and_indentation() {
    let new = rewrite("a.h", "numbers t[2][1]", "\r\n\tint t[2][1] = {};", &[1, 2]).unwrap();
    assert_eq!(new, "\r\n\tint t[2][1] = {\r\n\t    {1},\r\n\t    {2}\r\n\t};");
}
