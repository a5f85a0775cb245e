//! Numbers that are named, cast or wrapped in macros.

use warpline_chess::Source;

use crate::{assert_rewrites, assert_writes, parameters, rewrite, rewrite_all};

#[test]
fn a_constant_that_holds_one_weight_takes_its_number() {
    for text in [
        "enum { A = @, B = @ }; int t[1] = {S(A, B)};",
        "typedef enum V { X = 1 << 2, A = @, B = @, } V; int t[] = {S(A, B)};",
        "enum class V : short { A = @, B = @ }; Score t[1] = {S(int(V::A), (int) V::B)};",
        "#define A @ // mg\r\n#define B \\\n (@)\nint t[1] = {S(A, B)};",
        "int t[1] = {P};\n#define P S(@, @)",
        "namespace n { constexpr int A = @, C = @; } const int B = n::C; T t[1] = {S(::n::A, B)};",
        "constexpr Score P{@, @}; Score t[1] = {P};",
        "const int A = @; const int P = S(A, @); const int t[1] = {P};",
        "#if 0\n#define A 1\n#else\n#define A @\n#endif\nint t[1][2] = {A, @};",
        "#define T {S(@, @)}",
    ] {
        assert_rewrites("a.c", "pairs t[1]", text);
    }
    for text in [
        "const A: i32 = @; const T: [Score; 1] = [S(A as i16, @)];",
        "impl Piece { const A: Score = S(@, @); } impl X { const A: i8 = 1; } const T: R = [Piece::A];",
        "const ROW: [Score; 1] = [S(@, @)]; const T: &[Score] = &ROW;",
    ] {
        assert_rewrites("a.rs", "pairs t[1]", text);
    }
}

#[test]
fn a_single_weight_may_be_a_macro_or_an_enumerator() {
    assert_rewrites("a.h", "pairs a, numbers b", "#define A S(@, @)\nenum { X, B = @ };");
    assert_rewrites("a.h", "numbers t[1]", "#define T 1\nenum { t = 3 }; int kT[1] = {@};");
}

#[test]
fn a_negated_constant_takes_the_negative() {
    let text = |value| format!("const unsigned char A = {value}; int t[1] = {{-A}};");
    assert_writes("a.c", "numbers t[1]", &[-9], &text(5), &text(9));
    let message = rewrite("a.c", "numbers t[1]", &text(5), &[1]).unwrap_err();
    assert!(message.ends_with("t[0] would be 1, and its type holds only -255 to 0"), "{message}");
}

#[test]
fn a_constant_that_means_more_than_one_weight_stays_and_gives_way_to_numbers() {
    for (head, old, new) in [
        ("enum { A = 1 };", "S(A, A), S(-A, 4)", "S(A, 2), S(3, 4)"),
        ("enum { A = 9, B };", "S(A, B), S(3, 4)", "S(1, 2), S(3, 4)"),
        ("#define P S(1, 2)\n", "P, P", "P, S(3, 4)"),
        ("const int A = 7; const Score P = make(A, 2);", "P, P", "make(1, 2), make(3, 4)"),
        ("const Score P(5, 6);", "P, P", "{1, 2}, {3, 4}"),
        ("enum Score { SCORE_ZERO };", "SCORE_ZERO, S(3, 4)", "S(1, 2), S(3, 4)"),
        ("const Score NONE = S(0, 0);", "S(1, 2), NONE", "S(1, 2), S(3, 4)"),
    ] {
        let file = |items| format!("{head} Score t[2] = {{{items}}};");
        assert_writes("a.h", "pairs t[2]", &[1, 2, 3, 4], &file(old), &file(new));
    }
    for (head, old, new) in [
        ("const Z: Score = s!(0, 0);", "[[Z; 1]; 2]", "[\n    [s!(1, 2)],\n    [s!(3, 4)]\n]"),
        ("const R: [Score; 1] = [S(1, 2)];", "[R, R]", "[R, [S(3, 4)]]"),
    ] {
        let file = |value| format!("{head} const T: [[Score; 1]; 2] = {value};");
        assert_writes("a.rs", "pairs t[2][1]", &[1, 2, 3, 4], &file(old), &file(new));
    }
    let file = |value| format!("const A: f32 = 5.0; const T: [f32; 2] = {value};");
    for old in ["[A, A]", "[A; 2]"] {
        assert_writes("a.rs", "numbers t[2]", &[1, 2], &file(old), &file("[1.0, 2.0]"));
    }
}

#[test]
fn what_is_frozen_keeps_its_value_however_it_is_written() {
    let mut parameters = parameters("numbers t[3], numbers u[2]");
    parameters.freeze_except(&["t[0..2]"]).unwrap();
    let head = "#define TWICE(x) (x * B)\nenum { A = 1, B = 2 }; int u[9] = {f(A)}, t[3] = ";
    let text = |items| format!("{head}{{{items}, TWICE(2)}};");
    let new = rewrite_all(&[("a.c", &text("A, B"))], &parameters, &[5.0, 6.0, 7.0, 8.0, 9.0]);
    assert_eq!(new, Ok(vec![text("5, 6")]));

    // It may stand for several entries, which would move those after it.
    parameters = crate::parameters("numbers t[3]");
    parameters.freeze("t[0]").unwrap();
    let message = rewrite_all(&[("a.c", "int t[3] = {TWO, 3};")], &parameters, &[0.0; 3]);
    assert!(message.unwrap_err().contains("`TWO`"));
}

#[test]
fn a_constant_may_be_in_another_file_whose_columns_stay() {
    let table = ("eval.c", "const int t[N] = {S(A, B), S(C, D)};");
    let other = ("search.c", "static const int A = 1;\n#define B 2\n");
    let header = ("types.h", "enum {\n  A =  104, B =  204,\n  C = 1485, D = 1963\n};");
    let (parameters, values) = (parameters("pairs t[2]"), [95.0, 1204.0, 985.0, 1963.0]);
    let new = rewrite_all(&[table, other, header], &parameters, &values).unwrap();
    assert_eq!(new, [table.1, other.1, "enum {\n  A =   95, B = 1204,\n  C =  985, D = 1963\n};"]);

    let message = rewrite_all(&[table, other], &parameters, &values).unwrap_err();
    assert_eq!(message.matches("which no source defines").count(), 4, "{message}");
}

#[test]
fn casts_and_macros_that_only_convert_are_written_through() {
    for value in ["(int) @", "static_cast<std::int16_t>(@)", "Value{@}", "Other(@)", "V(@)", "(@)"]
    {
        let head = "using Other = int;\n#define V(x) Holder::make((x))\n";
        assert_rewrites("a.h", "numbers t[1]", &format!("{head}Value t[1] = {{{value}}};"));
    }
    assert_rewrites("a.c", "pairs t[1]", "Score t[1] = {(Score){@, @}};");
    assert_rewrites("a.h", "numbers t[2]", "auto t = std::to_array<int>({@, @});");
    assert!(rewrite("a.c", "numbers t", "int t = (int8_t) 1;", &[200]).is_err());
}

#[test]
fn an_unknown_macro_is_written_through_if_the_engine_has_its_number() {
    let written = |text: &str, engines: [f64; 2]| {
        let mut parameters = parameters("numbers t[2]");
        parameters.set_values(&engines).unwrap();
        let new = rewrite_all(&[("a.c", text)], &parameters, &[1.0, 2.0]);
        new.map(|mut files| files.remove(0))
    };
    assert_eq!(
        written("T t[2] = {cps(7), cps(0)};", [7.0, 0.0]).unwrap(),
        "T t[2] = {cps(1), cps(2)};"
    );
    assert_eq!(written("T t[2] = {V(0)};", [0.0; 2]).unwrap(), "T t[2] = {V(1), V(2)};");
    for (text, engines) in [
        ("T t[2] = {V(7), 0};", [14.0, 0.0]),
        ("T t[2] = {negated(0), 1};", [0.0, 1.0]),
        ("T t[2] = {(PAWN) - 5, 1};", [95.0, 1.0]),
        ("#define V(x) x * x\nT t[2] = {V(1), 0};", [1.0, 0.0]),
    ] {
        assert!(written(text, engines).is_err(), "{text}");
    }
}

#[test]
fn the_constants_that_other_code_uses_are_named() {
    let text = "enum { A = 1, B = 2 }; int t[2] = {A, B}; int margin() { return 2 * B; }";
    let survey =
        Source::survey(&[Source::new("a.c", text).unwrap()], &parameters("numbers t[2]"), None);
    assert_eq!(survey.unwrap().constants, ["B"]);
}
