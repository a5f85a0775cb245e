//! The check: what it allows, and what it catches.

use warpline_chess::{Check, Findings, LinkedEngine};
use warpline_eval::{Engine, Number, Pair, S, Score, View, weights};

use super::read;
use super::toy::{Board, Toy, terms};
use crate::games::TRUE_K;
use crate::games::{fold, plain, position, positions, runtime};

fn check<E: Engine>(check: Check, threads: usize) -> Findings {
    let (rt, engine) = (runtime("cpu", threads), LinkedEngine::new::<E>().unwrap());
    check.engine(&rt, &engine, &positions(2000, 3), |_, _| ()).unwrap()
}

fn check_terms(check: Check, text: &str) -> Findings {
    let (model, terms) = read(text).unwrap();
    check.terms(&runtime("cpu", 2), &model, &terms.positions).unwrap()
}

#[test]
fn a_sound_engine_passes_although_its_integers_round() {
    let findings = check::<Toy<false>>(Check::new(), 2);
    let Findings { positions, compared, mismatches, asymmetric, .. } = findings;
    assert_eq!((positions, compared, mismatches, asymmetric), (2000, 2000, 0, Some(0)));
    let worst = &findings.worst[0];
    assert!(
        (worst.own - worst.recorded).abs() > 1.0 && findings.widest_allowance < 6.0,
        "{findings:?}"
    );
}

#[test]
fn a_term_that_play_counts_twice_is_caught_on_any_number_of_threads() {
    let findings = check::<Toy<true>>(Check::new(), 1);
    assert!(findings.mismatches > 200, "{findings:?}");
    assert!(findings.worst.len() == 5 && findings.worst.iter().all(|worst| worst.is_mismatch()));
    let board = Toy::<true>::board(&findings.worst[0].position).unwrap();
    assert_eq!(findings.worst[0].own, f64::from(Toy::<true>::play(&board)));
    assert_eq!(findings, check::<Toy<true>>(Check::new(), 3));
}

#[test]
fn a_file_is_checked_as_its_engine_is_and_names_its_lines() {
    let text = terms(&positions(2000, 3), Toy::<true>::play);
    let (ours, linked) = (check_terms(Check::new(), &text), check::<Toy<true>>(Check::new(), 2));
    assert_eq!(
        (ours.mismatches, &ours.unused, ours.asymmetric),
        (linked.mismatches, &linked.unused, None)
    );
    let line: usize =
        ours.worst[0].position.split_once(".terms, line ").unwrap().1.parse().unwrap();
    assert!(text.lines().nth(line - 1).unwrap().contains(&linked.worst[0].position));
}

#[test]
fn a_tolerance_adds_to_the_allowance_for_rounding() {
    assert_eq!(check::<Toy<true>>(Check::new().tolerance(40.0), 2).mismatches, 0);
    let [plain, wider] =
        [0.0, 0.25].map(|more| check::<Toy<false>>(Check::new().tolerance(more), 2));
    assert_eq!((plain.mismatches, wider.mismatches), (0, 0));
    assert!((wider.widest_allowance - plain.widest_allowance - 0.25).abs() < 1e-9);

    // 7 / 2 may round to 3 or 4.
    let head = "warpline-terms 1\nnumbers n 7\nformula n / 2\n";
    let records = (0..8).map(|own| format!("position\nresult 1\neval {own}\nend\n"));
    let text = head.to_owned() + &String::from_iter(records);
    let mismatches = |more: f64| check_terms(Check::new().tolerance(more), &text).mismatches;
    assert_eq!([0.0, 1.0, 2.0].map(mismatches), [6, 4, 2]);
}

#[test]
fn a_sample_is_no_larger_than_was_asked() {
    assert_eq!(check::<Toy<false>>(Check::new().sample(300), 2).positions, 286);
}

#[test]
fn the_loss_is_the_one_that_a_fit_starts_from() {
    let (findings, model) = (
        check::<Toy<false>>(Check::new().k(TRUE_K), 2),
        LinkedEngine::new::<Toy<false>>().unwrap(),
    );
    let weights = warpline_fit::Model::parameters(&model).values().to_vec();
    let loss = fold(&plain(), model, &positions(2000, 3)).objective().loss(&weights).unwrap();
    assert!((findings.loss - loss).abs() < 1e-7, "{} {loss}", findings.loss);
}

#[test]
fn an_evaluation_without_division_must_match_exactly() {
    let record = |own| format!("position\nresult 1\nsum score w:3\neval {own}\nend\n");
    let text = format!("warpline-terms 1\nnumbers w 7\n{}", [21, 22, 20].map(record).concat());
    assert_eq!(check_terms(Check::new(), &text).mismatches, 2);
}

#[test]
fn a_recording_that_is_not_finite_is_a_mismatch_even_without_an_eval_line() {
    let text = "warpline-terms 1\nnumbers w 0\nformula 1 / w\nposition\nresult 1\nend";
    let findings = check_terms(Check::new(), text);
    assert_eq!((findings.compared, findings.mismatches), (0, 1));
}

weights! {
    static FLAWED: Flawed {
        pawn: [Score; 2] = [S(80, 110), S(0, 0)];
        dropped: [[Score; 2]; 2] = [[S(1, 1); 2]; 2];
        early: [Score; 2] = [S(5, 9); 2];
        partly: [[i32; 2]; 3] = [[1; 2]; 3];
    }
}

/// `WHITES` is the entry of `pawn` that only White's knights get, if below 2.
struct Lopsided<const WHITES: usize>;

impl<const WHITES: usize> Engine for Lopsided<WHITES> {
    const NAME: &str = "lopsided";
    const VIEW: View = View::Mover;
    type Weights = Flawed;
    type Board = Board;
    type Error = warpline_chess::Flaw;

    fn board(fen: &str) -> Result<Board, Self::Error> {
        Toy::<false>::board(fen)
    }

    fn evaluate<N: Number>(weights: &Flawed<N>, board: &Board) -> N {
        let lead = board.men[0][0] - board.men[0][1];
        let _forgotten = weights.dropped[0][0] * lead + weights.dropped[1][1];
        let mut score = weights.pawn[0] * lead;
        if let (Some(&bonus), true) = (weights.pawn.get(WHITES), board.is_white_to_move) {
            score += bonus * board.men[1][0];
        }
        #[expect(clippy::erasing_op, reason = "a count of zero does not use its weight")]
        let rest = weights.partly[0][1] + weights.partly[1][0] * 0 + weights.early[1].mg();
        score.taper(12, 24) + rest * lead
    }
}

#[test]
fn weights_that_never_reach_the_result_are_named_in_few_words() {
    let findings = check::<Lopsided<2>>(Check::new(), 2);
    let expected =
        ["pawn[1]", "dropped", "early.eg", "early[0]", "partly[0][0]", "partly[1]", "partly[2]"];
    assert_eq!((findings.unused, findings.unused_weights), (expected.map(String::from).into(), 18));
}

#[test]
fn a_term_for_one_colour_is_found_even_while_its_weight_is_zero() {
    let [plain, latent] =
        [check::<Lopsided<0>>(Check::new(), 2), check::<Lopsided<1>>(Check::new(), 2)];
    assert!(plain.asymmetric > Some(1000) && latent.asymmetric == plain.asymmetric);
    assert_eq!((plain.mismatches, latent.mismatches), (0, 0));
    assert!(!plain.least_symmetric[0].is_latent() && latent.least_symmetric[0].is_latent());
}

#[test]
fn a_mirror_image_has_the_other_sides_rights() {
    static SEEN: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    struct Spy;

    impl Engine for Spy {
        const NAME: &str = "spy";
        const VIEW: View = View::White;
        type Weights = Flawed;
        type Board = ();
        type Error = String;

        fn board(fen: &str) -> Result<(), String> {
            SEEN.lock().unwrap().push(fen.into());
            Ok(())
        }

        fn evaluate<N: Number>(_: &Flawed<N>, (): &()) -> N {
            N::ZERO
        }
    }

    let fens =
        ["r3k2r/8/8/3pP3/8/8/1N6/R3K2R w KQq d6 0 1", "r3k2r/1n6/8/8/3Pp3/8/8/R3K2R b Qkq d3 0 1"];
    let (engine, positions) =
        (LinkedEngine::new::<Spy>().unwrap(), [position(&format!("{} [1.0]", fens[0]))]);
    Check::new().engine(&runtime("cpu", 1), &engine, &positions, |_, _| ()).unwrap();
    assert_eq!(*SEEN.lock().unwrap(), fens);
}
