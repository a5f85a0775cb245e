//! Telling a table's definition from all else that has its name.

use warpline_chess::Source;

use crate::{assert_rewrites, parameters};

#[test]
fn only_the_definition_changes_in_rust() {
    let text = r####"
        // const TEMPO: i32 = 1;
        /* /* nested */ const TEMPO: i32 = 2; */
        const HELP: &str = "\" const TEMPO: i32 = 3;";
        const RAW: &str = r##""# const TEMPO: i32 = 4;"##;
        const MARKS: [char; 4] = ['"', '\'', '{', 'é'];
        struct Trace<'a, const TEMPO: usize = 5> { tempo: &'a i32 }
        fn eval<'a>(tempo: &'a i32) -> i32 { let tempo: i32 = 6; const TEMPO: i32 = 7; tempo }
        pub const TEMPO: i32 = @; // 8
    "####;
    assert_rewrites("a.rs", "numbers tempo", text);
}

#[test]
fn only_the_definition_changes_in_cpp() {
    let text = r#"
        #define OLD \
            int tempo = 1;
        // C:\
        int tempo = 2;
        #if 0
        #ifdef IT_DOESN'T
        #endif
        int tempo = 3;
        #endif
        extern int kTempo;
        int tempo(const Board& board);
        const char* help = R"x()" int tempo = 4;)x";
        char brace = '{', quote = '"';
        struct Trace { int tempo = 0; bool operator==(Trace) const { int tempo = 5; } };
        template <class T = int> T eval(int tempo = 6) { int tempo = 7; kTempo = 8; }
        auto lambda = [] { int tempo = 9; };
        Board::Board() : tempo{1}, other(2) { static int tempo = 3; }
        /* /* */ int kTempo = @;
        const int& tempo = kTempo;
    "#;
    assert_rewrites("a.cpp", "numbers tempo", text);
}

#[test]
fn a_name_may_be_in_another_style_but_the_very_name_comes_first() {
    for name in ["BISHOP_PAIR", "kBishopPair", "BishopPair", "bishopPair"] {
        assert_rewrites("a.h", "numbers bishop_pair", &format!("int {name} = @, pair = 1;"));
    }
    assert_rewrites("a.h", "numbers kPair", "int PAIR = @;");
    assert_rewrites("a.h", "numbers pair", "int kPair = 1, pair = @, PAIR = 2;");
}

#[test]
fn tables_may_be_spread_over_files_and_frozen_ones_absent() {
    let mut parameters = parameters("numbers a, pairs b, numbers c");
    let sources = [("x.h", "int c = 3;"), ("y.rs", "const A: i32 = 0;")];
    let sources = sources.map(|(file, text)| Source::new(file, text).unwrap());
    parameters.freeze("b.mg").unwrap();
    let message = Source::survey(&sources, &parameters, None).unwrap_err().to_string();
    assert!(message.starts_with("x.h, y.rs: found no definition with a value for b;"), "{message}");

    parameters.freeze("b").unwrap();
    let rewritten = Source::rewrite(&sources, &parameters, &[0.6, 0.0, 0.0, 3.4]).unwrap();
    let found = Vec::from_iter(rewritten.iter().map(|file| (&*file.tables[0], file.changed)));
    assert_eq!(found, [("c", 0), ("a", 1)]);
    assert_eq!(rewritten[1].text, b"const A: i32 = 1;");
}
