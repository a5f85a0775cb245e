//! Sources that cannot take the weights.

use warpline_chess::Source;

use crate::{parameters, rewrite, rewrite_all};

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
        ("int t[2] = {[PAWN] = 1};", "`PAWN`, which no source defines"),
        ("int t[2] = {[0 ... 1] = 1};", "`0 ... 1`"),
        ("int t[2] = {x::A, 1}; namespace y { int A = 1; }", "`x::A`, which no source"),
        ("int t[2] = {A, 1};\n#ifdef X\n#define A 1\n#else\n#define A 2\n#endif", "several"),
        ("int t[2] = {A, 1}, A = B, B = A;", "neither a number nor a constant"),
        ("int t[2] = {A, 1}, A = 2 * 3;", "`2 * 3`"),
        ("Table t = {};", "has no numbers"),
        ("int t[2] = {1, 2};\nint t[2] = {3, 4};", "here or at a.h, line 3"),
        ("int T[2] = {1, 2}, kT[2] = {3, 4};", "here or at a.h, line 2"),
    ] {
        assert_refused("a.h", "numbers t[2]", text, 1, words);
    }
    assert_refused("a.rs", "pairs t", "const T: S = S { x: 1, y: 2 };", 1, "`x: 1`");
    assert_refused("a.rs", "pairs t", "const T: S = S(1, 2).neg();", 1, "`S(1, 2).neg()`");
    assert_refused("a.h", "numbers a_b, numbers aB", "int AB = 1;", 1, "both the table a_b and");
}

#[test]
fn what_would_change_with_a_table_is_refused() {
    assert_refused("a.h", "numbers t", "enum { t = 1, next };", 1, "the next enumerator");
    assert_refused(
        "a.h",
        "numbers t, numbers u",
        "int t = 1, u = t;",
        1,
        "u is made from the table t",
    );
    let rows = "array<int, 1> R = {1}; array<array<int, 1>, 2> t = {R, R};";
    assert_refused("a.h", "numbers t[2][1]", rows, 1, "the list `R`, which is used twice");
}

#[test]
fn all_faults_are_reported_at_once() {
    let parameters = parameters("numbers a[2], numbers b[2], numbers c, numbers d");
    let lines = |files: [&str; 2], value| {
        let files = [("x.c", files[0]), ("y.c", files[1])];
        let message = rewrite_all(&files, &parameters, &[value; 6]).unwrap_err();
        Vec::from_iter(message.lines().map(|line| line.split(": ").next().unwrap().to_owned()))
    };
    let flawed = lines(["int a[2] = {1 + 1,\nX};\nint c = {1, 2};", "int b[] = {1};"], 1.0);
    assert_eq!(flawed, ["x.c, line 1", "x.c, line 2", "y.c, line 1", "x.c, line 3", "x.c, y.c"]);
    let narrow = lines(["int a[2] = {}, b[2] = {};\nchar c = 1;", "char d = 1;"], 300.0);
    assert_eq!(narrow, ["x.c, line 2", "y.c, line 1"]);
}

#[test]
fn another_shape_is_refused() {
    for (file, text, words) in [
        ("a.h", "int t[2][3] = {1, 2, 3, 4, 5, 6};", "[3][2] numbers, and here it is declared as"),
        ("a.h", "int t[A][B] = {{1, 2, 3}, {4, 5, 6}};", "a list of 3"),
        ("a.h", "int t[N] = {1, 2, 3, 4, 5, 6};", "a list of 6"),
        ("a.h", "int t[][2] = {{1, 2}, {3, 4}};", "a list of 2"),
        ("a.h", "vector<int> t[3] = {{1, 2}, {3}, {5, 6}};", "a list of 1"),
        ("a.h", "enum { A, B, N }; int t[N][2] = {{1, 2}};", "declared as [2][2]"),
        ("a.h", "int t[3][4] = {1, 2, 3, 4, 5, 6};", "declared as [3][4]"),
        ("a.h", "int t[3][2] = {[3] = {1, 2}};", "an index does not fit"),
        ("a.h", "int t[3][2] = {{1, 2}, [0] = {1, 2}};", "given twice"),
        ("a.rs", "const T: [[i32; 2]; N] = [[1, 2]];", "a list of 1"),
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
