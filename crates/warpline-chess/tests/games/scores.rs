//! Scores in comments.

use warpline_chess::Position;

use crate::extract::text;

/// White's score of each position that is written.
fn scores(moves: &str) -> Vec<Option<i16>> {
    let text = text(format!("{moves} 1-0"));
    text.lines().map(|line| line.parse::<Position>().unwrap().score()).collect()
}

#[test]
fn a_runners_score_is_the_movers_and_of_the_position_before() {
    for comment in [
        "-0.31/12 0.5s",
        "-0.31/12",
        "-0.31/12 0.512s, tl=9.1s, n=8123",
        "-0.31 12/20 500 81234",
        " -0.31/12\n0.5s, White wins by adjudication",
        "-0.31",
        "-31/12 500",
    ] {
        assert_eq!(scores(&format!("e4 {{{comment}}} e5 {{{comment}}}")), [Some(-31), Some(31)]);
    }
    assert_eq!(scores("e4 {0.00/9 1s} e5 {0.00 9/9 1 1}"), [Some(0); 2]);
}

#[test]
fn an_eval_is_whites_and_of_the_position_after() {
    let moves =
        "e4 { [%eval 0.31] [%clk 0:03:00] } e5 { Odd. } { [%eval -1.5,20] } a3 {[%eval 7,20]} a6";
    assert_eq!(scores(moves), [None, Some(31), Some(-150), Some(7)]);
    assert_eq!(scores("[Round \"1\"] {[%eval 0.2]} e4"), [Some(20)]);
}

#[test]
fn times_prose_and_variations_hold_no_score() {
    for comment in ["0.5s", "12.5", "unknown", "1/2", "2/3 of all games", "+1 for style", "-", ""] {
        assert_eq!(scores(&format!("e4 {{{comment}}}")), [None], "{comment}");
    }
    assert_eq!(scores("e4 (d4 {+0.31/12} {[%eval 0.31]} {book}) e5"), [None; 2]);
}

#[test]
fn book_moves_and_mate_scores_leave_their_positions_out() {
    for comment in ["book", "+M5/20 1s", "-M4 20/9 1 1", "M3/9", "#-3", "+199.98/30 1s", "-31995/9"]
    {
        assert_eq!(scores(&format!("e4 {{{comment}}} e5 {{+0.01/1}}")), [Some(-1)], "{comment}");
    }
    assert_eq!(scores("e4 {[%eval #-3]} e5 {[%eval 0.01]} a3"), [None, Some(1)]);
}
