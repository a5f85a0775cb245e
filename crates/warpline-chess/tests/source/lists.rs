//! Lists that leave entries out or name their places, and pairs that are laid out otherwise.

use warpline_chess::Source;

use crate::{assert_rewrites, assert_writes, parameters, rewrite, rewrite_all};

#[test]
fn a_list_that_stops_short_grows_as_far_as_it_must() {
    let text = |row| format!("int t[2][3] = {{ {{ {row} }}, {{ S(5,6), S(7,8), S(9,1) }} }};");
    let (old, table) = (text("S(1,2)"), "pairs t[2][3]");
    for (row, new) in [
        ([1, 2, 0, 0, 0, 0], "S(1,2)"),
        ([1, 3, 0, 4, 0, 0], "S(1,3), S(0,4)"),
        ([1, 2, 0, 0, -1, 0], "S(1,2), S(0,0), S(-1,0)"),
    ] {
        assert_writes("a.c", table, &[row, [5, 6, 7, 8, 9, 1]].concat(), &old, &text(new));
    }
    for (table, old, new) in [
        ("numbers t[2][2]", "int t[2][2] = {{1}, };", "int t[2][2] = {{1, 2},\n{3, 4}, };"),
        (
            "numbers t[2][2]",
            "int t[2][2] = {1, 2, 9 /* x */};",
            "int t[2][2] = {1, 2, 3, 4 /* x */};",
        ),
        ("pairs t[2]", "int t[2][2] = {{1, 2}, {9}};", "int t[2][2] = {{1, 2}, {3, 4}};"),
        ("pairs t[2]", "Score t[N] = {{1, 2}};", "Score t[N] = {{1, 2}, {3, 4}};"),
        ("pairs t[2]", "array<T, 2> t{{P( 1,  2)}};", "array<T, 2> t{{P( 1,  2), P(3, 4)}};"),
        ("numbers t[2][2]", "int t[4][8] = {{1}, {3, 4}};", "int t[4][8] = {{1, 2}, {3, 4}};"),
    ] {
        assert_writes("a.c", table, &[1, 2, 3, 4], old, new);
    }
}

#[test]
fn a_zero_for_a_pair_becomes_a_pair_once_it_must() {
    let text = |items| format!("int t[3] = {{ {items} }};");
    let old = text("0, S(1,2), 0");
    assert_writes("a.c", "pairs t[3]", &[0, 0, 3, 4, 0, 0], &old, &text("0, S(3,4), 0"));
    assert_writes("a.c", "pairs t[3]", &[5, 0, 1, 2, 0, 0], &old, &text("S(5,0), S(1,2), 0"));
    assert_writes(
        "a.h",
        "pairs t[2]",
        &[1, 2, 3, 4],
        "T t[] = {T(0), S(3, 4)};",
        "T t[] = {S(1, 2), S(3, 4)};",
    );
    let flat = "int t[2][1] = {0, S(3, 4)};";
    assert_writes("a.c", "pairs t[2][1]", &[1, 2, 3, 4], flat, &flat.replace('0', "S(1, 2)"));

    let files = [("a.c", "int t = 0;"), ("a.h", "#define S(mg, eg) ((eg) * 65536 + (mg))")];
    let written = |files| rewrite_all(files, &parameters("pairs t"), &[1.0, 2.0]);
    assert_eq!(written(&files).unwrap()[0], "int t = S(1, 2);");
    assert!(written(&files[..1]).unwrap_err().contains("does not show how to write them"));
}

#[test]
fn designated_entries_go_to_their_places() {
    let head = "enum { PAWN, KNIGHT, BISHOP = 2, ROOK }; enum { MG, EG };";
    for (table, old, new) in [
        (
            "numbers t[4]",
            "t[] = {[BISHOP] = 9, 9, [PAWN] = 9, 9}",
            "t[] = {[BISHOP] = 3, 4, [PAWN] = 1, 2}",
        ),
        (
            "numbers t[4]",
            "t[4] = {[KNIGHT] = 9,}",
            "t[4] = {[KNIGHT] = 2, [0] = 1, [2] = 3, [3] = 4,}",
        ),
        ("pairs t[2]", "t[2] = {[1] = S(9, 9)}", "t[2] = {[1] = S(3, 4), [0] = S(1, 2)}"),
        ("pairs t[2]", "t[2][2] = {{[EG] = 9}, {9, 9}}", "t[2][2] = {{[EG] = 2, [0] = 1}, {3, 4}}"),
        (
            "numbers t[2][2]",
            "t[2][2] = {[0][1] = 9, 9, 9}",
            "t[2][2] = {[0][1] = 2, 3, 4, [0][0] = 1}",
        ),
    ] {
        let file = |table| format!("{head} int {table};");
        assert_writes("a.c", table, &[1, 2, 3, 4], &file(old), &file(new));
    }
}

#[test]
fn the_halves_of_pairs_may_be_apart_or_in_the_other_order() {
    for (file, text) in [
        ("a.c", "int pawn_sq[2][3] = {{a, c, e}, {b, d, f}};"),
        ("a.c", "int mg_pawn_sq[3] = {a, c, e}, eg_pawn_sq[3] = {b, d, f};"),
        ("a.c", "int PawnEndgameSq[] = {b, d, f}; int PawnOpeningSq[] = {a, c, e};"),
        ("a.rs", "const PAWN_SQ_MG: T = [a, c, e]; const PAWN_SQ_EG: T = [b, d, f];"),
        ("a.rs", "const PAWN_SQ: T = [S { eg: b, mg: a }, S(c, d), S(e, f)];"),
        ("a.c", "Score pawn_sq[3] = {{.eg = b, .mg = a}, {c, d}, {e, f}};"),
        ("a.h", "inline Curve<32> pawn_sq(a, b, c, d, e, f);"),
    ] {
        let with = |first: u8| {
            let part = |part: &str| match part.as_bytes() {
                &[letter @ b'a'..=b'f', mark] => {
                    format!("{}{}", first + letter - b'a', mark as char)
                }
                _ => part.into(),
            };
            text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_')
                .map(part)
                .collect::<String>()
        };
        assert_writes(file, "pairs pawn_sq[3]", &[1, 2, 3, 4, 5, 6], &with(4), &with(1));
    }
    assert_rewrites("a.h", "pairs pawn", "enum { PawnMg = @, PawnEg = @ };");
    assert!(rewrite("a.c", "pairs t[3]", "Score t[2][3] = {};", &[1]).is_err());
}

#[test]
fn the_engines_values_tell_which_side_has_the_halves() {
    let written = |engines: [f64; 4]| {
        let mut parameters = parameters("pairs t[2]");
        parameters.set_values(&engines).unwrap();
        let text = "int t[2][2] = {{1, 2}, {3, 4}};";
        Source::survey(&[Source::new("a.c", text).unwrap()], &parameters, Some(&engines)).unwrap();
        rewrite_all(&[("a.c", text)], &parameters, &[5.0, 6.0, 7.0, 8.0]).unwrap()
    };
    assert_eq!(written([1.0, 2.0, 3.0, 4.0]), ["int t[2][2] = {{5, 6}, {7, 8}};"]);
    assert_eq!(written([1.0, 3.0, 2.0, 4.0]), ["int t[2][2] = {{5, 7}, {6, 8}};"]);
}
