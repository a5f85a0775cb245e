//! How scores are spelt in comments.

use warpline_chess::{Extraction, Viewpoint};

use crate::extract::{scores_in, with};

/// White's score of each position that is written.
fn scores_for(viewpoint: Viewpoint, moves: &str) -> Vec<Option<i16>> {
    scores_in(&with(&Extraction::new().scores_for(viewpoint), format!("{moves} 1-0")).0)
}

fn scores(moves: &str) -> Vec<Option<i16>> {
    scores_for(Viewpoint::Mover, moves)
}

#[test]
fn a_runners_score_is_of_the_position_before() {
    for comment in [
        "-0.31/12 0.5s",
        "-0.31/12",
        "-0.31/12 0.512s, tl=9.1s, n=8123",
        "-0.31 12/20 500 81234",
        " -0.31/12\n0.5s, White wins by adjudication",
        "-0.31",
        "-0.31 [%clk 0:03:00]",
        "-31/12 500",
        "(g3) -0.31/24 12s",
        "(1.e4 e5\n2.Nf3) -0.31/24 12",
        " ev=-0.31, d=20, pv=e8=Q, R50=49, ",
    ] {
        let found = scores(&format!("e4 {{{comment}}} e5 {{{comment}}}"));
        assert_eq!(found, [Some(-31), Some(31)], "{comment}");
    }
    assert_eq!(scores("e4 {0.00/9 1s} e5 {0.00 9/9 1 1}"), [Some(0); 2]);
}

#[test]
fn whites_value_comes_before_the_engines_own() {
    let moves =
        "e4 {d=20, sd=31, mt=900, n=12000, wv=0.90,} e5 {ev=-0.80, wv=0.80,} a3 {wv=M4,} a6";
    assert_eq!(scores_for(Viewpoint::White, moves), [Some(90), Some(80), None]);
}

#[test]
fn whites_eval_is_of_the_position_after() {
    let scores = |moves| scores_for(Viewpoint::White, moves);
    let moves =
        "e4 { [%eval 0.31] [%clk 0:03:00] } e5 { Odd. } { [%eval -1.5,20] } a3 {[%eval 7,20]} a6";
    assert_eq!(scores(moves), [None, Some(31), Some(-150), Some(7)]);
    assert_eq!(scores("[Round \"1\"] {[%eval 0.2]} e4"), [Some(20)]);
    assert_eq!(scores("e4 {[%eval #3]} e5 {[%eval 0.01]} a3"), [None, Some(1)]);
    assert_eq!(
        scores("e4 {+0.10/9 [%eval 0.20]} e5 {+0.30/9 [%eval 0.40]} a3"),
        [10, 30, 40].map(Some)
    );
}

#[test]
fn times_prose_and_variations_hold_no_score() {
    for comment in [
        "0.5s",
        "12.5",
        "unknown",
        "1/2",
        "2/3 of all games",
        "50/50 whether this works",
        "50/50",
        "6.5/9 before this round",
        "6.5/9",
        "12/05/2020",
        "+1 for style",
        "-",
        "",
    ] {
        assert_eq!(scores(&format!("e4 {{{comment}}} e5 {{{comment}}}")), [None; 2], "{comment}");
    }
    assert_eq!(scores("e4 (d4 {+0.31/12} {[%eval 0.31]} {book}) e5"), [None; 2]);
}

#[test]
fn a_number_that_prose_might_have_is_a_score_if_most_moves_have_one() {
    assert_eq!(
        scores("e4 {0.3/9} e5 {-0.2/9} a3 {50/50} a6"),
        [Some(30), Some(20), Some(50), None]
    );
}

#[test]
fn book_moves_and_mate_scores_leave_their_positions_out() {
    let books = ["book", "+0.00/1 0s", "[%eval 0,1]", "ev=0.00, d=1,"];
    let mates = ["+M5/20 1s", "-M4 20/9 1 1", "M3/9", "#-3", "+199.98/30 1s", "-31995/9"];
    for comment in books.into_iter().chain(mates) {
        assert_eq!(scores(&format!("e4 {{{comment}}} e5 {{+0.01/1}}")), [Some(-1)], "{comment}");
    }
}

#[test]
fn a_move_without_a_search_has_no_score() {
    assert_eq!(scores("e4 {+0.31/9} e5 {0.00/1 0s} a3 {0.00/2}"), [Some(31), None, Some(0)]);
}

#[test]
fn comments_that_look_like_scores_and_are_not_read_are_counted() {
    let unread = |comment: &str| {
        let extracted = with(&Extraction::new(), format!("e4 {{{comment}}} e5 1-0")).1;
        assert_eq!(extracted.first_unread, (extracted.unread > 0).then(|| comment.into()));
        extracted.unread
    };
    for comment in
        ["+31", "Stockfish: 0.31", "depth 9, score 31", "eval=31", "[%eval ?]", "+0,31/9"]
    {
        assert_eq!(unread(comment), 1, "{comment}");
    }
    for comment in ["0.52s", "[%clk 0:03:00.05]", "book, mb=+0+0,", "A fine score.", "+0.31/9"] {
        assert_eq!(unread(comment), 0, "{comment}");
    }
    assert_eq!(unread("(0.32 to -1.50) Mistake.} {[%eval -1.5]"), 0);
}
