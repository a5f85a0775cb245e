//! `warpline_tune.h`, through small programs that each use a part of it.

use std::process::{Command, Output};

use super::{cc, command, complaint, cxx, feed, lines};
use crate::folder::{Folder, finish, succeeded};

const FENS: &str = "4k3/8/8/8/8/8/8/4K3 w - - 0 1 [1.0]\r\n\n 4k3/8/8/8/8/8/8/4K3 b - - 0 1 [0.5]";

/// A tuner whose sum `s` is its formula, unless `head` gives another.
#[derive(Clone, Copy)]
struct Tuner<'a> {
    /// The view and White's index.
    new: &'a str,
    head: &'a str,
    /// For each position. It may set `eval`.
    record: &'a str,
}

const PLAIN: Tuner<'_> = Tuner { new: "WARPLINE_WHITE, 0", head: "", record: "" };
const ONE: &str = "static const int n[2] = {3, 5}; static int c[2][2];
    WARPLINE_NUMBERS(s, n, 1, c, WARPLINE_COLOR_LAST);";

impl Tuner<'_> {
    fn folder(self) -> Folder {
        let (folder, Self { new, head, record }) = (Folder::new(), self);
        let source = format!(
            r#"#include "warpline_tune.h"
            int main(void) {{
                Warpline *w = warpline_new("case", {new});
                WarplineSum *s = warpline_sum(w, "s");
                warpline_formula(w, "s");
                {head}
                for (const char *fen; (fen = warpline_next(w));) {{
                    double eval = 0;
                    {record}
                    warpline_record(w, eval);
                }}
                return (void)s, warpline_finish(w);
            }}"#
        );
        folder.write("case.c", source + "\n").write("games.book", FENS);
        folder
    }

    fn run_with(self, compiler: fn(&Folder, &str) -> Command) -> Output {
        let folder = self.folder();
        succeeded(finish(compiler(&folder, "case.c -o tuner")));
        feed(&folder, command(&folder, folder.path("tuner"), ""))
    }

    fn terms(self) -> String {
        succeeded(self.run_with(cc))
    }

    /// Warpline reads the records, and finds each `eval` in them.
    fn checked_terms(self) -> String {
        let (folder, terms) = (Folder::new(), self.terms());
        let found = folder.write("a.terms", &terms).json("tune check --terms a.terms --k 1");
        assert_eq!(found["compared"], 2);
        terms
    }
}

#[test]
#[ignore = "needs gcc"]
fn every_layout_and_type_of_counts_gives_the_same_sums() {
    let layouts = [
        ("[3][7][2]", "[i][j][side]", "ADD(c, WARPLINE_COLOR_LAST);"),
        ("[2][3][7]", "[side][i][j]", "ADD(c, WARPLINE_COLOR_FIRST);"),
        (
            "[2][3][7]",
            "[side][i][j]",
            "ADD(c[W], WARPLINE_WHITE_ONLY); ADD(c[!W], WARPLINE_BLACK_ONLY);",
        ),
    ];
    let types = [("int8_t", -3), ("uint8_t", 200), ("int16_t", -300), ("uint16_t", 40000)];
    let types =
        types.into_iter().chain([("int", -3), ("int64_t", -3), ("float", 3), ("double", 3)]);
    for ((kind, count), white) in types.zip([0, 1, 1].into_iter().cycle()) {
        for (shape, index, add) in layouts {
            let head = format!(
                "#define ADD(counts, layout) WARPLINE_NUMBERS(s, n, 2, counts, layout)
                #define AT(i, j, side) c{index}
                enum {{ W = {white} }}; static int n[3][7]; static {kind} c{shape}; {add}
                warpline_formula(w, \"s + s_white * s_black\");"
            );
            let record =
                format!("AT(0, 1, W)++, AT(0, 1, !W)++, AT(1, 2, !W)++; AT(2, 6, W) = {count};");
            let new = format!("WARPLINE_WHITE, {white}");
            let terms = Tuner { new: &new, head: &head, record: &record }.terms();
            let sorted = |sum: &str| {
                let mut words = Vec::from_iter(sum.split(' '));
                // A table that is added once for each side does not cancel until it is read.
                words.retain(|word| !(sum.starts_with("s ") && ["1", "1:-1"].contains(word)));
                words.sort_unstable();
                words.join(" ")
            };
            let expected = [
                format!("20:{count} 9:-1 s"),
                format!("1 20:{count} s_white"),
                "1 9 s_black".to_owned(),
            ];
            let sums = Vec::from_iter(lines(&terms, &["sum"]).into_iter().map(sorted));
            assert_eq!(sums, [expected.clone(), expected].concat(), "{kind} {add}");
        }
    }
}

#[test]
#[ignore = "needs gcc and g++"]
fn the_head_has_each_shape_packing_and_group_in_c_and_in_cpp() {
    let head = r#"
        static const struct { short mg, eg; } halves[2] = {{1, -2}, {-3, 4}};
        static const int64_t wide = 5 * ((int64_t)1 << 32) + 70000;
        static const struct { double deep[1][2][1][2]; } params = {{{{{0.5, -1}}, {{1e10, 0}}}}};
        #define WARPLINE_MG(pair) (pair).mg
        #define WARPLINE_EG(pair) (pair).eg
        WARPLINE_UNTRACED_PAIRS(w, halves, 1);
        #undef WARPLINE_MG
        #undef WARPLINE_EG
        #define WARPLINE_MG(pair) ((pair) >> 32)
        #define WARPLINE_EG(pair) ((int32_t)(pair))
        static int net;
        warpline_group(w, "king");
        WARPLINE_PAIRS(s, wide, 0, net, WARPLINE_NET);
        warpline_group(w, NULL);
        WARPLINE_UNTRACED_NUMBERS(w, params.deep, 4);
        warpline_formula(w, "a = s.mg;\n a");"#;
    let expected = "warpline-terms 1\nname case\nview white\npairs halves[2] 1 -2 -3 4\ngroup king\n\
        pairs wide 5 70000\ngroup\nnumbers deep[1][2][1][2] 0.5 -1 1e+10 0\nformula a = s.mg;  a\n";
    let tuner = Tuner { head, record: "net -= 2, eval = -10;", ..PLAIN };
    let terms = tuner.checked_terms();
    assert!(terms.starts_with(expected), "{terms}");
    let as_cpp = tuner.run_with(|folder, line| cxx(folder, &format!("-x c++ {line}")));
    assert_eq!(succeeded(as_cpp), terms);
}

#[test]
#[ignore = "needs gcc"]
fn a_formula_is_for_white_in_either_view_and_knows_the_turn() {
    let head = &format!(r#"{ONE} warpline_formula(w, "a = s * half; a + n[0] * turn");"#);
    for (new, sign) in [("WARPLINE_WHITE, 0", "1"), ("WARPLINE_MOVER, 0", "turn")] {
        let record = &format!(
            r#"const int turn = strstr(fen, " w ") ? 1 : -1;
            c[1][0] += 8, warpline_term(s, &n[0], 4), warpline_const(w, "half", 0.5);
            eval = {sign} * (26 + 3 * turn);"#
        );
        Tuner { new, head, record }.checked_terms();
    }
}

#[test]
#[ignore = "needs gcc"]
fn a_positions_own_formula_leaves_out_what_it_does_not_name() {
    let record = r#"c[0][0]++, eval = 3;
        if (strstr(fen, " w ")) {
            warpline_const(w, "phase", 1), warpline_const(w, "seven", eval = 7);
            warpline_formula(w, "seven");
        }"#;
    let terms = Tuner { head: ONE, record, ..PLAIN }.checked_terms();
    assert_eq!(lines(&terms, &["sum", "const"]), ["seven 7", "s 0"]);
}

#[test]
#[ignore = "needs gcc"]
fn misuse_ends_the_program_with_a_reason() {
    let in_head = [
        (
            "static int p[4], t[8][2]; WARPLINE_NUMBERS(s, p, 1, t, WARPLINE_COLOR_LAST);",
            "the counts of `p[4]` must be [4][2] in this layout, but `t` is [8][2]",
        ),
        (
            "static int p[4], t[4][2]; WARPLINE_NUMBERS(s, p, 1, t, WARPLINE_COLOR_FIRST);",
            "be [2][4]",
        ),
        ("const int *p = n; WARPLINE_UNTRACED_NUMBERS(w, p, 1);", "`p` is or holds a pointer"),
        ("int *t = c[0]; WARPLINE_NUMBERS(s, n, 1, t, WARPLINE_NET);", "`t` is or holds a pointer"),
        ("WARPLINE_UNTRACED_NUMBERS(w, c[0], 1);", "`c[0]` is not a name"),
        ("WARPLINE_NUMBERS(s, n, 1, c, WARPLINE_COLOR_LAST);", "`n` is added twice with `c`"),
        (r#"warpline_sum(w, "s");"#, "two sums are named `s`"),
        (r#"warpline_sum(w, "s2");"#, "does not name the sum `s2`"),
        (r#"warpline_group(w, "a\nb");"#, "is not a name"),
        (r#"warpline_const(w, "a", 1);"#, "between warpline_next and warpline_record"),
        ("warpline_finish(w);", "before the end of the input"),
        (
            r#"static int t[2]; WARPLINE_NUMBERS(s, n, 1, t, WARPLINE_NET);
            warpline_formula(w, "s_white");"#,
            "net counts have no sides",
        ),
    ];
    let in_record = [
        ("warpline_term(s, &eval, 1);", "not the address of an entry of a table\n  in 4k3/"),
        ("WARPLINE_UNTRACED_NUMBERS(w, eval, 0);", "before the first warpline_next"),
        ("continue;", "warpline_record was not called"),
    ];
    let in_head = in_head.map(|(head, words)| (head, "", words));
    let in_record = in_record.map(|(record, words)| ("", record, words));
    for (head, record, words) in in_head.into_iter().chain(in_record) {
        let output = Tuner { head: &format!("{ONE}{head}"), record, ..PLAIN }.run_with(cc);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(words), "{words}: {message}");
    }
}

#[test]
#[ignore = "needs gcc"]
fn a_wrong_rank_does_not_compile() {
    for (rank, compiles) in [(0, false), (1, false), (2, true), (3, false)] {
        let head = &format!(
            "#define WARPLINE_MG(pair) ((int16_t)(pair))\n#define WARPLINE_EG(pair) 0
            static int p[2][2], t[2][2][2]; WARPLINE_PAIRS(s, p, {rank}, t, WARPLINE_COLOR_LAST);"
        );
        let folder = Tuner { head, ..PLAIN }.folder();
        let compile = cc(&folder, "-fsyntax-only -w case.c");
        _ = if compiles { succeeded(finish(compile)) } else { complaint(compile) };
    }
}
