//! Games that are counted and left out.

use warpline_chess::Extraction;

use crate::extract::{GAME, on, runtime, skipping, text, with};

/// The count that a game goes to when it follows a good one, which is all that is written.
#[track_caller]
fn fate(pgn: &str) -> &'static str {
    let (written, extracted) = with(&Extraction::default(), format!("{GAME}{pgn}"));
    assert_eq!((written, extracted.counts.all()), (text(GAME), 2), "{pgn}");
    extracted.counts.named().skip(1).find(|(_, count)| *count == 1).unwrap().0
}

const FORFEITS: [&str; 8] = [
    "[Termination \"time\"] 1. d4 1-0",
    "[TerminationDetails \"Black disconnects\"] [Termination \"normal\"] 1. d4 1-0",
    "[Termination \"time forfeit\"] 1. d4 1-0",
    "[Termination \"stalled connection\"] 1. d4 1-0",
    "[Termination \"illegal move\"] 1. d4 a1a1 1-0",
    "1. d4 {+0.31/12 0.5s, Black loses\non time} 1-0",
    "1. d4 {Black disconnects} 1-0",
    "1. d4 1-0 {Black makes an illegal move: a1a1}",
];

#[test]
fn forfeits_are_left_out_unless_they_are_wanted() {
    let keeping = Extraction::new().keep_forfeits(true);
    for pgn in FORFEITS {
        assert_eq!(fate(pgn), "forfeits");
        assert_eq!(with(&keeping, pgn).1.positions, 1, "{pgn}");
    }
    let played_out = "[Termination \"adjudication\"] 1. d4 {He often loses on time} d5 1-0";
    assert_eq!(text(played_out).lines().count(), 2);
}

#[test]
fn unfinished_games_and_other_variants_are_counted() {
    assert_eq!(fate("[Result \"*\"] 1. d4 *"), "no_result");
    assert_eq!(fate("[Variant \"Crazyhouse\"] [FEN \"8/8[] w\"] 1. N@f3 1-0"), "variants");
    assert_eq!(fate("[Variant \"Antichess\"] 1. e3 1-0"), "variants");
}

#[test]
fn a_game_that_was_not_played_has_no_result() {
    for result in ["0-0", "-/-", "+/-", "--+", "1/2-0"] {
        for moves in ["", "1. e4", "1. Nf3 a6 2. g3 a5 3. Bg2 a4 4. 0-0 a3"] {
            let unplayed = format!("[Event \"?\"]\n[Result \"{result}\"]\n\n{moves} {result}\n\n");
            assert_eq!(fate(&unplayed), "no_result");
            let (written, extracted) =
                with(&Extraction::default(), format!("{GAME}{unplayed}{GAME}"));
            assert_eq!((written, extracted.counts.all()), (text(GAME).repeat(2), 3), "{unplayed}");
        }
    }
}

#[test]
fn a_result_ends_one_game_however_it_is_spaced() {
    for (spaced, plain) in
        [("1/2 - 1/2", "1/2-1/2"), ("½ -½", "1/2-1/2"), ("1 - 0", "1-0"), ("0 : 1", "0-1")]
    {
        let game = |result| format!("[Result \"{result}\"] 1. e4 {result}\n").repeat(2);
        assert_eq!(
            with(&Extraction::default(), game(spaced)),
            with(&Extraction::default(), game(plain))
        );
    }
    assert_eq!(with(&Extraction::default(), "1. e4 1-0 1-0").1.counts.all(), 1);
}

#[test]
fn a_file_of_bad_games_names_the_first() {
    let pgn = GAME.replace("[Result \"1-0\"]", "[Result \"*\"]");
    let error = on(&runtime(1), &skipping(), &[pgn.as_bytes()]).unwrap_err().to_string();
    assert!(error.contains("1 game bad; line 5, game 1: the Result tag is `*`, but"), "{error}");
}

#[test]
fn a_last_game_may_be_cut_off_anywhere() {
    let pgn = "[Event \"?\"]\n[Result \"0-1\"]\n\n1. Nf3 {+0.31/12 0.5s} (1. d4) d5 2. g3 a6 3. Bg2 a5 4. O-O 0-1";
    for len in 1..pgn.len() {
        assert_eq!(fate(&pgn[..len]), "cut_off", "{}", &pgn[..len]);
    }
}

#[test]
fn the_tag_is_the_result_of_a_game_that_the_next_one_ends() {
    assert_eq!(text(GAME.replace(" 1-0\n", "\n") + GAME), text(GAME).repeat(2));
    let (written, extracted) =
        with(&Extraction::default(), format!("[Event \"?\"] [FEN \"x\"]\n{GAME}"));
    assert_eq!((written, extracted.counts.no_result), (text(GAME), 1));
}

#[test]
fn a_bad_game_is_skipped_whole_and_the_first_is_named() {
    let (written, extracted) =
        with(&skipping(), format!("{GAME}1. d4 d4 1-0\n[Round \"3\"] 1. d4 (1. e4 0-1\n{GAME}"));
    assert_eq!((written, extracted.counts.skipped), (text(GAME).repeat(2), 2));
    assert_eq!(extracted.first_skipped.map(|bad| (bad.line, bad.game)), Some((7, 2)));
}

#[test]
fn a_file_without_positions_is_passed_only_when_skipping() {
    let (rt, files) = (runtime(1), [GAME.as_bytes(), b"1. e4 *"]);
    let error = on(&rt, &Extraction::default(), &files).unwrap_err().to_string();
    assert!(error.ends_with("b.pgn: no position to write: 1 game without a result"), "{error}");
    assert_eq!(on(&rt, &skipping(), &files).unwrap().1.positions, 4);
    assert!(on(&rt, &skipping(), &files[1..]).is_err());
}
