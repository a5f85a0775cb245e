//! `warpline.hpp`, through the evaluations of `cases.cpp`.

use std::collections::BTreeSet;
use std::process::{Command, Output};

use super::{command, complaint, cxx, feed, folder_with, lines};
use crate::folder::{Folder, finish, succeeded};

const OPERATIONS: &str = "sums constant weight products quotients shifts limits clamp select \
    sigmoid taper unsigned tuned_phase halves pair_of_numbers pair_products pair_quotients pair_select \
    derived initialised arrays assignments shared doubling chain wide one_formula";

/// Both builds of `cases.cpp`.
struct Cases(Folder);

impl Cases {
    fn build() -> Self {
        let folder = folder_with(100);
        folder.write("cases.cpp", include_str!("cases.cpp"));
        let checked = "cases.cpp -D_GLIBCXX_ASSERTIONS";
        succeeded(finish(cxx(&folder, &format!("{checked} -O1 -DWARPLINE_TUNE -o tuner"))));
        succeeded(finish(cxx(&folder, &format!("{checked} -o player"))));
        Self(folder)
    }

    fn check(&self, case: &str, flags: &str) -> Command {
        let mut check = self.0.command(&format!("tune check games.book --engine ./tuner {flags}"));
        check.env("CASE", case);
        check
    }

    fn run(&self, program: &str, case: &str, variables: &[&str]) -> Output {
        let mut run = command(&self.0, self.0.path(program), "");
        run.env("CASE", case).envs(variables.iter().map(|name| (name, "1")));
        feed(&self.0, run)
    }

    fn terms(&self, case: &str) -> String {
        succeeded(self.run("tuner", case, &[]))
    }
}

/// One build serves them all, and is removed with its folder.
#[test]
#[ignore = "needs WARPLINE_DATA and g++"]
fn the_header_keeps_its_promises() {
    let cases = Cases::build();
    for case in OPERATIONS.split(' ') {
        println!("case {case}");
        the_tuning_build_carries_the_playing_integers(&cases, case);
        the_recording_matches_the_playing_build(&cases, case);
        the_recording_is_the_same_for_other_weights(&cases, case);
    }
    the_head_has_each_shape_and_value(&cases);
    what_a_static_initialiser_computes_is_tuned(&cases);
    empty_sums_and_other_constants_give_the_same_formula(&cases);
    a_record_grows_no_faster_than_its_evaluation(&cases);
    cout_goes_to_standard_error(&cases);
    a_second_callback_gives_the_integer_evaluation(&cases);
    a_half_that_overflows_fails_the_check(&cases);
    misuse_ends_the_program_with_a_reason(&cases);
}

fn the_tuning_build_carries_the_playing_integers(cases: &Cases, case: &str) {
    let played = succeeded(cases.run("player", case, &[]));
    assert_eq!(lines(&cases.terms(case), &["eval"]), Vec::from_iter(played.lines()));
}

fn the_recording_matches_the_playing_build(cases: &Cases, case: &str) {
    succeeded(finish(cases.check(case, "--player ./player")));
}

/// So the match is not owed to a weight's value that slipped into a constant.
fn the_recording_is_the_same_for_other_weights(cases: &Cases, case: &str) {
    let (ours, other) =
        (cases.terms(case), succeeded(cases.run("tuner", case, &["OTHER_WEIGHTS"])));
    let recording = ["sum", "const", "formula"];
    assert!(lines(&ours, &recording) == lines(&other, &recording));
    assert_ne!(lines(&ours, &["numbers"]), lines(&other, &["numbers"]));
}

fn the_head_has_each_shape_and_value(cases: &Cases) {
    let terms = cases.terms("arrays");
    assert!(terms.starts_with("warpline-terms 1\nname cases\nview mover\n"));
    let expected = [
        "kPair 15 -10",
        "kNumber 37",
        "kGrid[2][3] 1 2 30 40 -50 60 70 -80 90 10 11 12",
        "kMixed[2][1][2] 21 42 -63 84",
    ];
    assert_eq!(lines(&terms, &["pairs", "numbers"])[..4], expected);
}

fn what_a_static_initialiser_computes_is_tuned(cases: &Cases) {
    let terms = cases.terms("initialised");
    let sums = lines(&terms, &["sum"]).into_iter().flat_map(|sum| sum.split(' ').skip(1));
    assert_eq!(BTreeSet::from_iter(sums), BTreeSet::from(["0.mg:2", "1"]));
}

fn empty_sums_and_other_constants_give_the_same_formula(cases: &Cases) {
    let terms = cases.terms("one_formula");
    assert_eq!(BTreeSet::from_iter(lines(&terms, &["formula"])).len(), 1);
}

fn a_record_grows_no_faster_than_its_evaluation(cases: &Cases) {
    for (case, most_bytes) in [("chain", 200), ("doubling", 200 * 100), ("wide", 500 * 150)] {
        let longest = cases.terms(case).split("end\n").skip(1).map(str::len).max().unwrap();
        assert!(longest < most_bytes, "{case}: {longest}");
    }
}

fn cout_goes_to_standard_error(cases: &Cases) {
    let output = cases.run("tuner", "chatter", &[]);
    assert_eq!(output.stderr, b"info string hello\n".repeat(100));
    assert!(output.status.success() && !String::from_utf8(output.stdout).unwrap().contains("info"));
}

fn a_second_callback_gives_the_integer_evaluation(cases: &Cases) {
    let playing_more = |centipawns| {
        let mut check = cases.check("taper", "");
        check.env("PLAY_MORE", centipawns);
        check
    };
    succeeded(finish(playing_more("0")));
    assert!(complaint(playing_more("5")).contains(super::MISMATCH));
}

fn a_half_that_overflows_fails_the_check(cases: &Cases) {
    assert!(complaint(cases.check("overflow", "")).contains(super::MISMATCH));
}

fn misuse_ends_the_program_with_a_reason(cases: &Cases) {
    for (case, variables, records, words) in [
        ("cached", &[][..], 1, "kept from an earlier position"),
        ("by_zero", &[], 0, "divides by zero"),
        ("sums", &["ADD_TWICE"], 0, "kAgain is added twice"),
    ] {
        let output = cases.run("tuner", case, variables);
        let [terms, message] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert!(output.status.code() == Some(1) && message.contains(words), "{message}");
        assert_eq!(lines(&terms, &["eval"]).len(), records, "{case}");
    }
    assert!(complaint(cases.check("cached", "")).contains("pawn hash"));
}

#[test]
#[ignore = "needs g++"]
fn tables_of_several_files_are_each_found_once_and_in_their_groups() {
    let folder = Folder::new();
    let shared = "#include \"warpline.hpp\"\nusing warpline::Number;
        WARPLINE_TABLE(a, Number) = 1;
        WARPLINE_GROUP(king);
        namespace eval { WARPLINE_TABLE(b, Number[2]) = {2, 3}; }
        WARPLINE_GROUP();
        WARPLINE_TABLE(c, Number) = 4;
        WARPLINE_GROUP(pawns);
        WARPLINE_TABLE(d, Number) = Number(10) / 2;";
    let other = "#include \"./shared.hpp\"\n\n\n\n\n\n\n\n\n\n\nWARPLINE_TABLE(e, Number) = 6;";
    let main = r#"#include "shared.hpp"
        struct Member { static WARPLINE_WEIGHTS Number f = 7; };
        int main() {
            warpline::Tuner tuner("files", warpline::View::White);
            tuner.group("king");
            tuner.add("f", Member::f);
            return tuner.serve([](const std::string&) { return a + d * 2; });
        }"#;
    folder.write("shared.hpp", shared).write("other.cpp", other).write("main.cpp", main);
    folder.write("games.book", "4k3/8/8/8/8/8/8/4K3 w - - 0 1\n");
    succeeded(finish(cxx(&folder, "-DWARPLINE_TUNE main.cpp other.cpp -o tuner")));
    let terms = succeeded(feed(&folder, command(&folder, folder.path("tuner"), "")));
    let mut group = "";
    let mut tables = Vec::from_iter(terms.lines().filter_map(|line| {
        group = line.strip_prefix("group").unwrap_or(group);
        line.strip_prefix("numbers ").map(|table| table.to_owned() + group)
    }));
    tables.sort();
    assert_eq!(tables, ["a 1", "b[2] 2 3 king", "c 4", "d 5 pawns", "e 6", "f 7 king"]);
    assert_eq!(lines(&terms, &["sum"])[0].split(' ').count(), 3, "{terms}");
}

#[test]
#[ignore = "needs g++"]
fn what_cannot_be_recorded_plays_but_does_not_compile_for_tuning() {
    const ADVICE: &str = "use warpline::select, min or max";
    const TYPE: &str = "use_select_min_max_or_value";
    let mistakes = [
        ("return x > 0;", ADVICE),
        ("return 3 == x;", ADVICE),
        ("return warpline::S(x, 0) != warpline::S(1, 0);", ADVICE),
        ("return warpline::value(std::max(x, x));", ADVICE),
        ("return x ? 1 : 2;", ADVICE),
        ("return static_cast<int>(x);", ADVICE),
        ("return x;", TYPE),
        ("int sum = 0; return sum += x;", TYPE),
        ("const int table[2] = {}; return table[x];", TYPE),
        ("return warpline::value(x * 2u / 5);", "cast an unsigned count"),
        ("return warpline::value(x * 0.5);", "write x * 3 / 4"),
    ];
    let folder = Folder::new();
    let compile = |body: &str, flags: &str| {
        let head = "#include <algorithm>\n#include \"warpline.hpp\"";
        folder.write("mistake.cpp", format!("{head}\nint f(warpline::Number x) {{ {body} }}\n"));
        cxx(&folder, &format!("-fsyntax-only -w mistake.cpp {flags}"))
    };
    for (body, words) in mistakes {
        succeeded(finish(compile(body, "")));
        let message = complaint(compile(body, "-DWARPLINE_TUNE"));
        assert!(message.contains(words), "{body}: {message}");
    }
    let adds_ints = r#"int t[2]; warpline::Tuner("", {}).add("t", t); return 0;"#;
    let message = complaint(compile(adds_ints, "-DWARPLINE_TUNE"));
    assert!(message.contains("define the table with WARPLINE_TABLE"), "{message}");
}
