//! `warpline tune extract`.

use crate::folder::{Folder, finish};

const GAMES: &str = "[Result \"1-0\"]\n\n\
    1. e4 {book} e5 {-0.20/9 1s} 2. Nf3 {+0.90/9 1s} Nc6 {-0.30/9 1s} 1-0\n\n\
    1. e4 c5 0-1\n\n1. d4 {Black loses on time} 1-0\n\n1. c4 *\n";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("a.pgn", GAMES).write("bad.pgn", format!("{GAMES}1. e5 1-0\n"));
    folder.write("old.book", "4k3/8/8/8/8/8/P7/R3K3 w - - 0 1 [1.0]\n");
    folder
}

#[test]
fn inspect_and_fit_read_what_is_written() {
    let folder = folder();
    let result = folder.json("tune extract a.pgn -o old.book --threads 2 --trace trace.json");
    let counts = ["games", "positions", "scored", "forfeits", "no_result"].map(|key| &result[key]);
    assert_eq!(counts, [2, 5, 3, 1, 1]);
    assert!(String::from_utf8(folder.bytes("trace.json")).unwrap().contains("\"extract\""));
    let result = folder.json("tune inspect old.book");
    assert_eq!(["wins", "losses", "scored"].map(|key| &result[key]), [3, 2, 3]);
    let loss = |blend| {
        folder.json(&format!("tune fit old.book --k 1 --epochs 0 --blend {blend}"))["loss"].as_f64()
    };
    assert!(loss(1) < loss(0));
}

#[test]
fn each_flag_has_its_effect() {
    let folder = folder();
    for (flag, positions) in [
        ("--skip-plies 2", 2),
        ("--per-game 1", 2),
        ("--max-score 50", 4),
        ("--unique", 4),
        ("--keep-forfeits", 6),
    ] {
        let result = folder.json(&format!("tune extract a.pgn -o new.book {flag}"));
        assert_eq!(result["positions"], positions, "{flag}");
    }
}

#[test]
fn a_failure_leaves_the_output_untouched() {
    let folder = folder();
    let words = ["bad.pgn, line 10, game 5: the move `e5` is illegal", "--skip-bad"];
    folder.fails("tune extract a.pgn bad.pgn -o old.book", &words);
    folder.fails("tune extract bad.pgn missing.pgn -o old.book", &["error: missing.pgn: "]);
    folder.fails("tune extract old.book -o new.book --skip-bad", &["old.book: this is not PGN"]);
    folder.fails("tune extract a.pgn -o old.book --skip-plies 9", &["no position to write"]);
    folder.fails("tune extract a.pgn -o nowhere/new.book", &["nowhere"]);
}

#[test]
fn the_table_names_the_first_skipped_game() {
    let text = folder().text("tune extract bad.pgn -o new.book --skip-bad");
    for line in ["first skipped: bad.pgn, line 10, game 5", "skipped   1\n", "positions 5\n"] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn scores_that_are_left_out_are_warned_of() {
    let folder = folder();
    folder.write("faint.pgn", "1. e4 {+0.03/9} e5 {-0.02/9} 2. a3 {Stockfish: 0.31} 1/2-1/2\n");
    let output = finish(folder.command("tune extract faint.pgn -o new.book --json"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("--scores-for") && said.contains("{Stockfish: 0.31}"), "{said}");
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(["scored", "unclear", "unread"].map(|key| &found[key]), [0, 2, 1]);
    assert_eq!(found["first_unread"], "Stockfish: 0.31");

    folder.write("faint.pgn", "1. e4 {+0.03/9} e5 {-0.02/9} 1/2-1/2\n");
    for (side, end) in [("white", "[0.5] -2\n"), ("mover", "[0.5] 2\n")] {
        folder.json(&format!("tune extract faint.pgn -o new.book --scores-for {side}"));
        assert!(folder.bytes("new.book").ends_with(end.as_bytes()), "{side}");
    }
}

#[test]
fn no_output_may_be_an_input() {
    let folder = folder();
    folder.is_misused("tune extract a.pgn -o ./a.pgn", &["a.pgn"]);
    folder.is_misused("tune extract a.pgn -o new.book --trace new.book", &["new.book"]);
    folder.is_misused("tune extract a.pgn", &["--output"]);
}

#[cfg(unix)]
#[test]
fn games_may_come_through_a_pipe() {
    let folder = folder();
    let command = folder.command("tune extract /dev/stdin -o piped.book");
    assert_cmd::Command::from_std(command).write_stdin(GAMES).assert().success();
    folder.json("tune extract a.pgn -o new.book");
    assert_eq!(folder.bytes("piped.book"), folder.bytes("new.book"));
}
