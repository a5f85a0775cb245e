//! Sources that cannot take the weights.

use warpline_chess::Source;

use crate::rewrite;

#[track_caller]
fn assert_refused(file: &str, table: &str, text: &str, value: i64, words: &str) {
    let message = rewrite(file, table, &format!("\r\n{text}"), &[value]).unwrap_err();
    assert!(message.starts_with(&format!("{file}, line 2: ")), "{text}: {message}");
    assert!(message.contains(words), "{text}: {message}");
}

#[test]
fn what_is_not_plain_numbers_is_refused() {
    for (text, words) in [
        ("int t[2] = {1, 2 + 3};", "`2 + 3`"),
        ("int t[2] = {kPawn, 2};", "`kPawn`"),
        ("int t[2] = {twice(1), 2};", "`twice(1)`"),
        ("int t[2] = {-(1), 2};", "`-(1)`"),
        ("int t[2] = {1_cp, 'a'};", "`1_cp`"),
        ("auto t = flipped({1, 2});", "`flipped({1, 2})`"),
        ("int t[2] = {1, 2", "`{1, 2`"),
        ("int t[2] = {1, #ifdef A\n2\n#endif\n};", "preprocessor"),
        ("Table t = {};", "has no numbers"),
        ("int t[2] = {1, 2};\nint t[2] = {3, 4};", "here or at a.h, line 3"),
        ("int T[2] = {1, 2}, kT[2] = {3, 4};", "here or at a.h, line 2"),
    ] {
        assert_refused("a.h", "numbers t[2]", text, 1, words);
    }
    assert_refused("a.rs", "pairs t", "const T: S = S { eg: 1, mg: 2 };", 1, "`eg: 1`");
    assert_refused("a.rs", "pairs t", "const T: S = S(1, 2).neg();", 1, "`S(1, 2).neg()`");
    assert_refused("a.h", "numbers a_b, numbers aB", "int AB = 1;", 1, "both the table a_b and");
}

#[test]
fn another_shape_is_refused() {
    for (file, text, words) in [
        ("a.h", "int t[2][3] = {1, 2, 3, 4, 5, 6};", "[3][2] numbers, and here it is declared as"),
        ("a.h", "int t[A][B] = {{1, 2, 3}, {4, 5, 6}};", "a list of 2"),
        ("a.h", "int t[N] = {1, 2, 3, 4, 5, 6};", "a list of 6"),
        ("a.h", "int t[3][2] = {{1, 2}, {3, 4}};", "a list of 2"),
        ("a.h", "int t[3][2] = {{1, 2}, {3}, {5, 6}};", "a list of 1"),
        ("a.h", "const int N = 4; int t[N][2] = {};", "declared as [4][2]"),
        ("a.h", "int t[][2] = {0};", "a list of 1"),
        ("a.h", "Score t[3] = {S(1, 2), S(3, 4), S(5, 6)};", "a pair"),
        ("a.rs", "const T: Table = [[0; 3]; 2];", "a list of 2"),
        ("a.rs", "const T: &[i32] = &[1, 2, 3];", "a single number"),
    ] {
        assert_refused(file, "numbers t[3][2]", text, 1, words);
    }
    assert_refused("a.h", "pairs t", "Score t{1};", 1, "one pair, and here is a single number");
}

#[test]
fn a_value_beyond_its_type_is_refused() {
    for (file, table, text, least, most) in [
        ("a.rs", "pairs t", "const T: u32 = S(0, 0);", -32768, 32767),
        ("a.rs", "pairs t[2]", "const T: [Score; 2] = [S(0, 0); 2];", -32768, 32767),
        ("a.rs", "pairs t", "const T: (i8, i8) = (0, 0);", -128, 127),
        ("a.rs", "numbers t", "const T: Other = 0u8;", 0, 255),
        ("a.rs", "numbers t[1]", "type V = i8; const T: [V; N as usize] = [0];", -128, 127),
        ("a.h", "pairs t", "Score t{1, 2};", -32768, 32767),
        ("a.h", "numbers t", "Number t = 0;", i32::MIN.into(), i32::MAX.into()),
        ("a.h", "numbers t", "unsigned short int t = 0;", 0, 65535),
        (
            "a.h",
            "numbers t[1]",
            "typedef short A; using B = A; std::array<B, 1> t{1};",
            -32768,
            32767,
        ),
        ("a.h", "numbers t", "using V = double; using V = std::int8_t; V t = 0;", -128, 127),
    ] {
        for (fits, beyond) in [(least, least - 1), (most, most + 1)] {
            rewrite(file, table, text, &[fits]).unwrap();
            let words = format!("would be {beyond}, and its type holds only {least} to {most}");
            assert_refused(file, table, text, beyond, &words);
        }
    }
}

#[test]
fn a_source_may_have_a_million_tokens_besides_comments_and_directives() {
    let (words, marks) = (" a".repeat(1_000_000), ";".repeat(999_994));
    let text = |value| format!("#if 0 ||{words}\nint t = {value};{marks} //{words}");
    assert!(rewrite("a.h", "numbers t", &text(1), &[2]) == Ok(text(2)));
    let message = rewrite("a.h", "numbers t", &text(-1), &[2]).err().unwrap();
    assert!(message.starts_with("a.h, line 2: a source may have at most a million tokens"));
}

#[test]
fn a_file_that_is_no_source_is_refused() {
    let message = |source: Result<Source, _>| format!("{}", source.unwrap_err());
    assert!(message(Source::new("a.py", "")).starts_with("a.py: a source must be Rust or C++"));
    assert!(message(Source::new("a.h", b"\xff\xfei\0")).starts_with("a.h: this is UTF-16"));
    assert!(message(Source::read("src")).starts_with("src: this is not a regular file"));
}
