//! Whose side scores are from, and which position each is of.

use warpline_chess::{Extraction, Viewpoint};

use crate::extract::{on, runtime, scores_in, text, with};

const QUEEN_UP: &str = "[FEN \"rnb1kbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1\"]";
const QUEEN_DOWN: &str = "[FEN \"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNB1KBNR w KQkq - 0 1\"]";
const DRAW: &str = "1/2-1/2";

/// What White's score is multiplied by after White's moves, and after Black's. 0 is no comment.
type Signs = [i16; 2];
const WHITES: Signs = [1, 1];
const MOVERS: Signs = [1, -1];
const OF_THE_SIDE_TO_MOVE: Signs = [-1, 1];

/// Knights go out and back. `<p>` in the `comment` stands for pawns, and `<c>` for centipawns.
fn game(tags: &str, comment: &str, signs: Signs, scores: &[i16], result: &str) -> String {
    let plies = ["Nf3", "Nf6", "Ng1", "Ng8"].iter().cycle().zip(signs.iter().cycle()).zip(scores);
    let moves = plies.map(|((played, sign), score)| {
        let comment = comment.replace("<p>", &format!("{:.2}", f32::from(sign * score) / 100.0));
        let comment = comment.replace("<c>", &(sign * score).to_string());
        if *sign == 0 { format!("{played} ") } else { format!("{played} {{{comment}}} ") }
    });
    format!("{tags}\n\n{}{result}\n\n", String::from_iter(moves))
}

/// A game that shows its convention beyond doubt, and one whose scores are too small to show it.
fn clear(tags: &str, signs: Signs) -> String {
    game(&format!("{tags}{QUEEN_UP}"), "<p>/20", signs, &[900; 8], "1-0")
}

fn faint(tags: &str, signs: Signs) -> String {
    game(tags, "<p>/20", signs, &[5; 4], DRAW)
}

#[track_caller]
fn scores(pgn: impl AsRef<[u8]>) -> Vec<Option<i16>> {
    scores_in(&text(pgn))
}

#[test]
fn every_notation_may_have_every_point_of_view() {
    let comments = ["<p>/20 1s", "<p>", "<c>/20 500", "ev=<p>,", "[%eval <p>]", "[%eval <c>,18]"];
    for comment in comments {
        for signs in [WHITES, MOVERS, OF_THE_SIDE_TO_MOVE] {
            for (fen, score, result) in [(QUEEN_UP, 900, "1-0"), (QUEEN_DOWN, -900, "0-1")] {
                let pgn = game(fen, comment, signs, &[score; 8], result);
                let found = scores(&pgn);
                // A score of the position after its move leaves the first without one.
                assert!(found[0].is_none_or(|it| it == score), "{pgn}");
                assert_eq!(found[1..], [Some(score); 7], "{pgn}");
            }
        }
    }
}

#[test]
fn the_movers_eval_is_of_the_position_before() {
    let rising = [900, 901, 902, 903, 904, 905];
    let pgn = game(QUEEN_UP, "(Nf3) [%eval <c>,18] [%emt 00:00:05]", MOVERS, &rising, "1-0");
    assert_eq!(scores(pgn), rising.map(Some));
}

#[test]
fn unsigned_bare_numbers_are_scores_only_if_they_follow_the_results() {
    let [lost, won] = [(QUEEN_DOWN, -900, "0-1"), (QUEEN_UP, 900, "1-0")]
        .map(|(fen, score, result)| game(fen, " <p> ", WHITES, &[score; 8], result));
    assert_eq!(scores(lost + &won), [[Some(-900); 8], [Some(900); 8]].concat());
    let times = ["1-0", "0-1"].map(|result| game("", "<p>", WHITES, &[412, 630, 395, 520], result));
    assert_eq!(scores(times.concat()), [None; 8]);
}

#[test]
fn one_sides_scores_are_judged_by_the_material_and_the_result() {
    for sign in [1, -1] {
        let pgn = game(QUEEN_UP, "<p>/20", [0, sign], &[900; 4], "1-0");
        assert_eq!(scores(pgn), [None, Some(900), None, Some(900)]);
    }
}

#[test]
fn a_sacrifice_does_not_turn_the_scores_round() {
    let pgn = game(QUEEN_DOWN, "<p>/20", MOVERS, &[500; 8], "1-0");
    assert_eq!(scores(pgn), [Some(500); 8]);
    // Only Black sees enough for the queen, and the game is drawn.
    let unsure = [20, -150, 20, -150, 20, -150];
    let pgn = game(QUEEN_UP, "<p>/20", MOVERS, &unsure, DRAW) + &clear("", MOVERS).repeat(3);
    assert_eq!(scores(pgn)[..6], unsure.map(Some));
}

#[test]
fn scores_are_left_out_and_counted_where_the_evidence_is_weak() {
    let (written, extracted) = with(&Extraction::new(), faint("", MOVERS));
    assert_eq!((scores_in(&written), extracted.scored, extracted.unclear), (vec![None; 4], 0, 4));
    for (viewpoint, signs) in [(Viewpoint::White, WHITES), (Viewpoint::Mover, MOVERS)] {
        let (written, _) = with(&Extraction::new().scores_for(viewpoint), faint("", signs));
        assert_eq!(scores_in(&written), [Some(5); 4]);
    }
}

#[test]
fn two_hopeful_engines_are_not_taken_for_whites_view() {
    assert_eq!(scores(game("", "<p>/20", MOVERS, &[30; 4], DRAW)), [Some(30); 4]);
    let hopeful = game("", "<p>/20", MOVERS, &[30, -30, 30, -30], DRAW);
    assert_eq!(scores(&hopeful), [None; 4]);
    assert_eq!(scores(hopeful + &clear("", MOVERS).repeat(3))[..4], [30, -30, 30, -30].map(Some));
}

#[test]
fn a_faint_game_follows_its_player_or_else_its_event() {
    for [one, other] in [
        ["[Event \"a\"]", "[Event \"b\"]"],
        ["[White \"x\"][Black \"y\"]", "[White \"y\"][Black \"x\"]"],
    ] {
        let pgn = [
            faint(one, WHITES),
            faint(other, MOVERS),
            clear(other, MOVERS).repeat(3),
            clear(one, WHITES).repeat(3),
        ];
        assert_eq!(scores(pgn.concat()), [&[Some(5); 8][..], &[Some(900); 48]].concat(), "{one}");
        // A third has nothing to go by, since the others disagree.
        assert_eq!(scores(faint("[Event \"c\"]", MOVERS) + &pgn.concat())[..4], [None; 4]);
    }
    let pgn = faint("[Event \"a\"]", WHITES) + &clear("[Event \"b\"]", WHITES);
    assert_eq!(scores(pgn)[..4], [Some(5); 4]);
}

#[test]
fn one_game_does_not_speak_for_a_player_in_an_event_of_two_conventions() {
    let pgn = [faint("[Black \"x\"]", MOVERS), clear("[Black \"x\"]", WHITES), clear("", MOVERS)];
    assert_eq!(scores(pgn.concat())[..4], [None; 4]);
}

#[test]
fn a_clear_game_keeps_its_own_convention_among_others() {
    let pgn = clear("", MOVERS).repeat(50) + &clear("", WHITES);
    assert_eq!(scores(pgn), [Some(900); 408]);
}

#[test]
fn evidence_stays_within_its_file_and_its_notation() {
    let (clear, faint) = (clear("", WHITES), faint("", MOVERS));
    let files = [clear.as_bytes(), faint.as_bytes()];
    assert_eq!(on(&runtime(1), &Extraction::new(), &files).unwrap().1.unclear, 4);
    let evals = game(QUEEN_UP, "[%eval <p>]", WHITES, &[900; 8], "1-0");
    assert_eq!(scores(faint + &evals)[..4], [None; 4]);
}

#[test]
fn evidence_reaches_across_pieces_alike_on_any_threads() {
    // Some 50 KiB of games that show nothing, so that the window has to move on.
    let filler = faint("", WHITES).replace("Ng8", &format!("Ng8 {{{}}}", "x".repeat(50_000)));
    let pgn = filler.repeat(120) + &clear("", WHITES) + &filler.repeat(120);
    let [one, three] =
        [1, 3].map(|threads| on(&runtime(threads), &Extraction::new(), &[pgn.as_bytes()]).unwrap());
    assert!(one == three);
    let found = scores_in(&one.0);
    assert_eq!((found.len(), found[0], found[967]), (968, None, None));
    assert_eq!(found[200..768], [&[Some(5); 280][..], &[Some(900); 8], &[Some(5); 280]].concat());
}

#[test]
fn blunders_show_whether_a_score_is_of_the_position_before_or_after() {
    // Black's third move is the blunder. An analysis shows that at once, and a search at the reply.
    let (analysed, searched) =
        ([5, 5, 5, 5, 5, 400, 400, 400, 400, 400], [5, 5, 5, 5, 5, 5, 400, 400, 400, 400]);
    for comment in ["<p>", "<p>/20", "[%eval <p>]"] {
        for written in [analysed, searched] {
            let found = scores(game("", comment, WHITES, &written, "1-0").repeat(10));
            assert_eq!(found[1..10], searched.map(Some)[1..], "{comment}, {written:?}");
        }
    }
}

#[test]
fn a_loss_from_a_winning_score_is_a_forfeit() {
    let forfeits = |settings: Extraction, signs, score, result| {
        let pgn = game("", "<p>/20", signs, &[score; 8], result) + &clear("", signs);
        let counts = with(&settings, pgn).1.counts;
        assert_eq!(counts.all(), 2);
        counts.forfeits
    };
    for signs in [WHITES, MOVERS] {
        for (score, result, expected) in
            [(900, "0-1", 1), (-900, "1-0", 1), (900, "1-0", 0), (900, DRAW, 0), (150, "0-1", 0)]
        {
            assert_eq!(
                forfeits(Extraction::new(), signs, score, result),
                expected,
                "{score} {result}"
            );
        }
        assert_eq!(forfeits(Extraction::new().keep_forfeits(true), signs, 900, "0-1"), 0);
    }
    // A mate is no forfeit, whatever its victim thought.
    let mated = "f3 {+5.00/2} e5 {-5.00/2} g4 {+5.00/2} Qh4# 0-1";
    assert_eq!(text(mated).lines().count(), 3);
}

#[test]
fn a_forfeit_without_a_tag_does_not_turn_its_own_scores_round() {
    let pgn = "e4 {+0.30/12} e5 {-0.30/12} Nf3 {+0.35/12} Qh4 {-9.00/12} Nxh4 {+9.10/12} \
               d6 {-9.10/12} Nf3 {+9.20/12} Nc6 {-9.20/12} Nc3 {+9.30/12} 0-1";
    crate::extract::is_refused(pgn, "no position to write: 1 game forfeited");
    let (written, _) = with(&Extraction::new().keep_forfeits(true), pgn);
    assert_eq!(scores_in(&written).last(), Some(&Some(930)));
}
