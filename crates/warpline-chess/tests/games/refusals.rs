//! Errors, and their places.

use crate::extract::{GAME, START, from, is_refused};

#[test]
fn a_bad_move_is_named_with_its_line_and_game() {
    for end in ["\n", "\r\n", "\r"] {
        let pgn = (GAME.repeat(9000) + "1. e4\n{\n} Ke7 1-0").replace('\n', end);
        is_refused(pgn, "a.pgn, line 54003, game 9001: the move `Ke7` is illegal in rnbqkbnr/");
    }
    is_refused("1. e4 e9 1-0", "line 1, game 1: `e9` is not a move");
    is_refused("1. d4 a6 2. Nf3 a5 3. Nd2 1-0", "`Nd2` is ambiguous");
}

#[test]
fn a_move_is_never_taken_for_another() {
    is_refused("1. e4 d5 2. d5 1-0", "`d5` is illegal");
    is_refused(from("k7/8/8/8/8/8/8/4K2R w K -", "Kh1"), "`Kh1` is illegal");
    is_refused(from("k7/8/8/8/8/8/8/4K2R w - -", "O-O"), "`O-O` is illegal");
    is_refused(from("k7/4P3/8/8/8/8/8/K7 w - -", "e8"), "`e8` is illegal");
    is_refused(from("k7/4P3/8/8/8/8/8/K7 w - -", "e8=K"), "`e8=K` is illegal");
    is_refused(from("kr6/8/8/8/8/8/8/1K6 w - -", "--"), "`--` is illegal");
    is_refused("1. Nf3=Q 1-0", "`Nf3=Q` is illegal");
}

#[test]
fn results_must_agree() {
    is_refused(GAME.replace("Nc6 1-0", "Nc6 0-1"), "line 5, game 1: the Result tag is `1-0`, but");
    is_refused(GAME.replace("Nc6 1-0", "Nc6 *"), "the Result tag is `1-0`, but");
    is_refused("[Result \"2-0\"] 1. e4 1-0", "the Result tag cannot be `2-0`");
}

#[test]
fn a_start_must_be_playable() {
    is_refused(from("k7/8 w - -", "Kb1"), "line 2, game 1: the FEN's board");
    is_refused(from("kK6/8/8/8/8/8/8/8 w - -", "Kxa8"), "the first position is not legal");
}

#[test]
fn an_open_bracket_does_not_swallow_games_in_silence() {
    is_refused(
        format!("{GAME}1. e4 {{ e5 1-0\n{GAME}"),
        "line 7, game 2: this `{` is never closed",
    );
    is_refused(
        format!("{GAME}1. e4 ( e5 1-0\n1. d4 0-1"),
        "line 7, game 2: this `(` is never closed",
    );
    is_refused(
        "1. Nf3 Nf6 {-0.2/1\n[Event \"\"]\n{start} 1. e3 e6 1-0",
        "line 1, game 1: this `{` is never closed",
    );
    is_refused("1. e4 ) e5 1-0", "`)` is not a move");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    is_refused(format!("{START} [1.0]\n").repeat(3), "a.pgn: this is not PGN");
    is_refused("Dear Ann,\nhere are the games.\n", "this is not PGN");
    is_refused([0, 1, 2, 3].repeat(99), "this is not PGN");
    is_refused("BZh91AY&SY", "bzip2");
    is_refused("", "there are no games");
}

#[test]
fn what_has_no_end_is_refused() {
    for (start, filler) in
        [("1. e4 ", "x"), ("1. e4 {", "x\n"), ("1. e4 ", "(\n"), ("1. e4 ", "{\n")]
    {
        let pgn = format!("{GAME}{start}{}", filler.repeat(5 << 20));
        is_refused(pgn, "line 7: a game, a comment or a line goes on for more than 4 MiB");
    }
    is_refused("Nf3 Nf6 Ng1 Ng8\n".repeat(5001) + "1-0", "more than 20000 half-moves");
}
