//! Labels that are the mover's where they should be White's.

use cozy_chess::{Board, Color};

use crate::encode::{each, games};
use crate::files::{is_refused, read, text};

/// The side with more pieces wins. Scores and results are each the mover's, or else White's.
pub fn file(movers_scores: bool, movers_results: bool) -> String {
    let line = |board: &Board| {
        let [white, black] = Color::ALL.map(|color| board.colors(color).len() as i32);
        let lead = |is_movers| match board.side_to_move() {
            Color::Black if is_movers => black - white,
            _ => white - black,
        };
        let result = f64::from(lead(movers_results).signum() + 1) / 2.0;
        format!("{board:#} [{result:.1}] {}\n", 100 * lead(movers_scores))
    };
    each(&games(10), |board, _, _| board.clone()).iter().map(line).collect()
}

#[test]
fn the_movers_scores_become_whites() {
    let (whites, movers) = (read(file(false, false)), read(file(true, false)));
    assert!(!whites.files[0].scores_for_mover && movers.files[0].scores_for_mover);
    assert!(whites.positions == movers.positions);
}

#[test]
fn the_movers_results_are_refused() {
    for movers_scores in [false, true] {
        is_refused(file(movers_scores, true), &["the results are the mover's", "write White's"]);
    }
}

#[test]
fn a_few_boards_prove_nothing_however_often_they_repeat() {
    let data = read(text("<A> [1.0] 50\n<B> [1.0] -50\n").repeat(1000));
    assert_eq!((data.files[0].scores_for_mover, data.positions[1].score()), (false, Some(-50)));
}
