//! The ways in which people write tables.

use warpline_chess::{Classic, SavedWeights, Source, WeightsFormat};
use warpline_fit::Model;

use crate::{assert_rewrites, rewrite};

#[test]
fn the_tables_of_the_weights_macro_are_rewritten() {
    let text = "warpline_eval::weights! {
        /// Since version 2.
        pub static WEIGHTS: Weights {
            material: [Score; 2] = [S(@, @), S(@, @)];
            #[doc = \"tempo: Score = S(1, 2);\"]
            squares: [[Score; 1]; 2] = [[S(@, @)], [S(@, @),],];
            pub tempo: Score = S(@, @);
            danger: [i32; 2] = [@, @];
        }
    }";
    let tables = "pairs material[2], pairs squares[2][1], pairs tempo, numbers danger[2]";
    assert_rewrites("a.rs", tables, text);
}

#[test]
fn the_tables_of_the_cpp_header_are_rewritten() {
    let text = "#pragma once
        WARPLINE_TABLE(kTempo, Score) = S(@, @);
        WARPLINE_GROUP(king);
        WARPLINE_TABLE(kDanger, warpline::Number[2][1]) = {{@}, {@}};
        WARPLINE_TABLE(kShelter, std::array<Score, 2>[1]){{S(@, @), S(@, @)}};";
    assert_rewrites("a.hpp", "pairs kTempo, numbers kDanger[2][1], pairs kShelter[1][2]", text);
    let other_shape = "WARPLINE_TABLE(t, Number[3][2]) = {1, 2, 3, 4, 5, 6};";
    assert!(rewrite("a.hpp", "numbers t[2][3]", other_shape, &[1]).is_err());
}

#[test]
fn rust_items_are_rewritten() {
    for text in [
        "pub(crate) const T: [Score; Piece::COUNT as usize] = [s!(@, @), s!(@, @)];",
        "static mut T: [Score; N] = [Score::new(@, @), crate::Score::<i16>::new(@, @)];",
        "const T: &'static [(i16, i16)] = &[(@i16, @_i16), (@, @,)];",
        "const T: [[f32; 2]; 2] = [[@.0, @.0f32], [@f32, @.0]];",
        "impl Eval { const T: Table = [Score { mg: @, eg: @ }, S(@, @)]; }",
        "type Row = [i32; 2]; const N: usize = 2; const T: [Row; N] = [[@, @], [@, @]];",
        "fn eval() { const T: [Score; 2] = [S(@, /* 1 /* 2 */ 3 */ @), S(@, @)]; }",
    ] {
        assert_rewrites("a.rs", "pairs t[2]", text);
    }
}

#[test]
fn cpp_arrays_are_rewritten() {
    for text in [
        "WARPLINE_WEIGHTS Score kT[2][1] = {{S(@, @)}, {S(@, @)}};",
        "constexpr int kT[2][1][2] = {{{@, @}}, {{@, @}}};",
        "static const int16_t t[][1][2] = {@, @, @, @,};",
        "alignas(64) inline Score T[SIDES][1]{make_score(@, @), make_score(@, @)};",
        "std::array<std::array<Score, 1>, 2> t = {{{{S(@, @)}}, {{S(@, @)}}}};",
        "std::array<std::array<Score, 1>, 2> t = {S(@, @), S(@, @)};",
        "using Row = std::array<Score, 1>; Row t[2] = {{Score{@, @}}, {{{@, @}}}};",
        "typedef Score Row[1]; extern const Row t[2] = {{{.mg = @, .eg = @}}, {{@, @}}};",
        "auto t = std::array<Row, 2>{{{S(@, @)}, {S(@, @)}}};",
        "namespace a::b { extern \"C\" { Score u = S(1, 2), t[2][1] = {S(@, @), S(@, @)}; } }",
        "class E { public: static constexpr Score t[2][1] = {{S(@, @)}, {S(@, @)}}; };",
        "const float Eval::t[2][1][2] = {{{@.0f, @.0}}, {{@, @}}};",
    ] {
        assert_rewrites("a.cpp", "pairs t[2][1]", text);
    }
}

#[test]
fn single_cpp_entries_are_rewritten() {
    for value in ["(@, @)", "{@, @}", " = {@, @}", " = S(@, @)", "{S(@, @)}", "(S(@, @))"] {
        assert_rewrites("a.h", "pairs tempo", &format!("constexpr Score tempo{value};"));
    }
    for value in ["(@)", "{@}", " = @", " = Value(@)", " = (@)", " = @L"] {
        assert_rewrites("a.h", "numbers tempo", &format!("constexpr Value tempo{value};"));
    }
}

#[test]
fn a_board_may_be_64_or_8_by_8() {
    let rank = "@, ".repeat(8);
    let (flat, nested) = (rank.repeat(8), format!("{{{rank}}},\n").repeat(8));
    assert_rewrites("a.h", "numbers t[64]", &format!("int t[RANKS][FILES] = {{{nested}}};"));
    assert_rewrites("a.h", "numbers t[64]", &format!("int t[8][8] = {{{flat}}};"));
    assert_rewrites("a.rs", "numbers t[8][8]", &format!("const T: [i32; 8 * 8] = [{flat}];"));
}

#[test]
fn an_unchanged_value_keeps_its_spelling_and_a_changed_one_its_style() {
    let text = "int t[] = {- 5, +5, 1'000, 0x10, 010, 1e1, 2.f, -0};";
    let written = |values| rewrite("a.h", "numbers t[8]", text, values).unwrap();
    assert_eq!(written(&[-5, 5, 1000, 16, 8, 10, 2, 0]), text);
    assert_eq!(
        written(&[-6, 6, -1234567, 17, -9, 11, -3, 4]),
        "int t[] = {- 6, +6, -1'234'567, 17, -9, 11.0, -3.0f, 4};"
    );
}

#[test]
fn the_code_that_warpline_writes_is_rewritten_to_what_it_would_write() {
    let (schema, parameters) = (Classic::new().schema(), Classic::new().parameters().clone());
    let values = Vec::from_iter((0..parameters.len()).map(|index| 700.4 - index as f64));
    for (file, format) in [("a.rs", WeightsFormat::Rust), ("a.h", WeightsFormat::Cpp)] {
        let code =
            |values: &[f64]| schema.write(format, &SavedWeights::new(values.into(), None)).unwrap();
        let sources = [Source::new(file, code(parameters.values())).unwrap()];
        let rewritten = Source::rewrite(&sources, &parameters, &values).unwrap().remove(0);
        assert_eq!(String::from_utf8(rewritten.text).unwrap(), code(&values));
    }
}
