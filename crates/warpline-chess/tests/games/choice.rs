//! Which positions are written.

use std::num::NonZeroUsize;

use warpline_chess::{Extraction, Viewpoint};

use crate::extract::{GAME, from, text, with};

/// Whether the first position of a game is written.
#[track_caller]
fn is_quiet(fen: &str, word: &str) -> bool {
    text(from(fen, word) + GAME).lines().count() == 5
}

#[test]
fn checks_captures_and_promotions_are_not_quiet() {
    assert!(!is_quiet("k3r3/8/8/8/8/8/8/4K3 w - -", "Kd1"));
    assert!(is_quiet("k7/8/2p5/3p4/4P3/8/8/K7 w - -", "e5"));
    assert!(!is_quiet("k7/8/2p5/3p4/4P3/8/8/K7 w - -", "exd5"));
    assert!(!is_quiet("k7/2p5/8/3pP3/8/8/8/K7 w - d6", "exd6"));
    assert!(is_quiet("k6r/4P3/8/8/8/8/8/K7 w - -", "Kb1"));
    assert!(!is_quiet("k6r/4P3/8/8/8/8/8/K7 w - -", "e8=N"));
}

#[test]
fn material_that_can_be_won_is_not_quiet_even_if_it_is_left() {
    for (fen, why) in [
        ("k7/8/8/3p4/4P3/8/8/K7 w - -", "a loose pawn"),
        ("k7/8/2p5/3n4/4P3/8/8/K7 w - -", "a defended knight, for a pawn"),
        ("k7/8/8/3pP3/8/8/8/K7 w - d6", "en passant"),
        ("k7/4P3/8/8/8/8/8/K7 w - -", "a promotion"),
        ("k2r4/8/8/3p4/8/8/3R4/K2R4 w - -", "a rook behind a rook"),
        ("2k5/8/2p5/3p4/5N2/8/8/K1R5 w - -", "a pinned defender"),
    ] {
        assert!(!is_quiet(fen, "Kb1"), "{why}");
    }
}

#[test]
fn captures_that_win_nothing_leave_a_position_quiet() {
    for (fen, why) in [
        ("k7/8/2p5/3p4/8/8/8/K2Q4 w - -", "a defended pawn, for a queen"),
        ("k7/8/2p5/3b4/5N2/8/8/K7 w - -", "a bishop, for a knight"),
        ("k2r4/3r4/8/3p4/8/8/3R4/K2R4 w - -", "as many rooks on each side"),
        ("r6k/8/8/8/1p6/8/N7/K7 w - -", "a pinned attacker"),
    ] {
        assert!(is_quiet(fen, "Kb1"), "{why}");
    }
}

#[test]
fn a_mate_and_the_position_before_it_are_left_out() {
    assert_eq!(text("1. f3 e5 2. g4 Qh4# 0-1").lines().count(), 3);
}

#[test]
fn an_en_passant_square_is_written_only_if_a_pawn_can_take() {
    let text = text(from("k7/2pp4/8/4P3/8/8/8/K7 b - -", "d5 Kb1"));
    assert!(text.ends_with("k7/2p5/8/3pP3/8/8/8/K7 w - d6 0 1 [1.0]\n"), "{text}");
}

const SHUFFLE: &str = "Nf3 {+0.01/1} Nf6 {-0.02/1} Ng1 {+0.03/1} Ng8 {-0.04/1} \
                       Nf3 {-0.05/1} Nf6 {-0.06/1} Ng1 {+0.07/1} Ng8 {-0.08/1} e4 1/2-1/2\n";

/// The scores of the positions of [`SHUFFLE`] that are written.
fn scores(settings: Extraction) -> String {
    let text = with(&settings.scores_for(Viewpoint::Mover), SHUFFLE).0;
    text.lines().map(|line| line.split_once(']').unwrap().1).collect::<Vec<_>>().join(",")
}

#[test]
fn settings_thin_a_game_out() {
    let plain = Extraction::default;
    assert_eq!(scores(plain()), " 1, 2, 3, 4, -5, 6, 7, 8,");
    assert_eq!(scores(plain().skip_plies(6)), " 7, 8,");
    assert_eq!(scores(plain().per_game(NonZeroUsize::new(3))), " 2, -5, 8");
    assert_eq!(scores(plain().per_game(NonZeroUsize::new(99))), scores(plain()));
    assert_eq!(scores(plain().max_score(4)), " 1, 2, 3, 4,");
}

#[test]
fn a_repeat_is_told_across_games_and_move_orders() {
    let settings = Extraction::new().unique(true);
    let (text, extracted) = with(&settings, "e4 a6 d4 h6 1-0 d4 a6 e4 h6 0-1");
    assert_eq!((text.lines().count(), extracted.positions, extracted.repeats), (6, 6, 2));
    assert_eq!(text.matches("[0.0]").count(), 2);
    assert_eq!(scores(settings), " 1, 2, 3, 4");
}
